"""Running a command, or saying why not."""

from bot.commands.arguments import Arguments
from bot.commands.call import Call, Refusal
from bot.commands.help import unknown
from bot.commands.parsing import Invocation
from bot.commands.registry import commands
from config.settings import Settings
from storage.records.chat import UserMessage
from storage.store import Tx


def execute(tx: Tx, settings: Settings, invocation: Invocation, message: UserMessage) -> None:
    """Carry out the command and post its replies. The sender is an emperor or a guest."""
    call = Call(tx, settings, invocation.name, Arguments(invocation.argument), message)
    command = commands().get(invocation.name)
    try:
        if command is None:
            raise unknown(call, invocation.name, call.arguments.rest)
        if not command.allows(message.sender.role):
            call.log("command_refused")
            raise Refusal(call.words("commands.emperors_only", name=command.name))
        command.run(call)
    except Refusal as refusal:
        call.say(*refusal.lines, buttons=refusal.buttons)
