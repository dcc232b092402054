"""/mcp: tries the MCP servers, and signs in to those that use OAuth."""

from bot.commands.arguments import fold
from bot.commands.call import Call, Refusal
from bot.commands.registry import command
from config.text import one_line
from pipeline.mcp import returned_address
from storage.records.tasks import CheckServers


@command()
def mcp(call: Call) -> None:
    typed, servers = call.arguments.rest.strip(), call.settings.mcp
    if not servers:
        raise Refusal(call.words("mcp.none"))
    address = returned_address(typed)
    server = next((name for name in servers if fold(name) == fold(typed)), None)
    if typed and not (address or server):
        raise Refusal(call.words("mcp.no_such_server", name=one_line(typed), names=", ".join(servers)))
    call.engine.check_servers(call.message.chat, CheckServers(server=server, address=address))
