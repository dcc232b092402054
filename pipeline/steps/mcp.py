"""The step behind /mcp: it finishes a sign-in, or tries the servers and says how each is."""

from contextlib import closing

from config.words import Text, join
from pipeline.engine.attempt import Attempt
from pipeline.mcp import ServerError
from pipeline.mcp.servers import Servers, describe
from pipeline.rules.events import ServersChecked
from storage.records.tasks import CheckServers


def check_servers(attempt: Attempt, task: CheckServers) -> ServersChecked:
    from pipeline.mcp.client import finish_sign_in

    settings, words = attempt.settings, attempt.words
    names = [name for name in settings.mcp if task.server in (None, name)]
    lines: list[Text] = []
    if task.address:
        try:
            url = finish_sign_in(attempt.store, task.address, attempt.stop)
        except ServerError as error:
            return ServersChecked(words("mcp.not_signed_in", detail=error.detail))
        names = [name for name in names if settings.mcp[name].url == url]
        lines.append(words("mcp.signed_in"))
    with closing(Servers(attempt.store, settings, attempt.stop)) as servers:
        for name in names:
            listing = servers.listing(name, afresh=True)
            if listing.fault:
                lines.append(ServerError(listing.fault, listing.detail).text(words, name))
            else:
                lines += describe(settings, words, name, listing)
    return ServersChecked(join(lines))
