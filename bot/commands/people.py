"""/whoami, /invite, /revoke and /pair: who has access to the bot (rule F6)."""

from bot import pairing
from bot.commands.arguments import fold
from bot.commands.call import Call, Refusal
from bot.commands.registry import command
from config.text import one_line
from config.words import code, own, plain
from pipeline.rules.court import replace_emperor
from storage import people, schedules
from storage.people import Role
from storage.records.chat import Button, Person


@command(guests=True)
def whoami(call: Call) -> None:
    sender = call.message.sender
    call.say(
        call.words(
            "people.whoami",
            role=call.words(f"people.role.{sender.role}"),
            channel=sender.channel.capitalize(),
            id=sender.id,
            chat=call.message.chat.id,
        )
    )


@command()
def invite(call: Call) -> None:
    role: Role = "emperor" if call.arguments.keyword("emperor", "皇上", "皇帝") else "guest"
    call.arguments.keyword("guest", "访客")
    if call.arguments:
        raise Refusal(call.usage)
    if role == "emperor" and not call.message.private:
        raise Refusal(call.words("people.in_private"))
    call.log()
    call.say(
        call.words(f"people.invited.{role}", hours=pairing.INVITATION_S // 3600),
        code(f"/pair {pairing.invite(call.tx, role)}"),
    )


@command()
def revoke(call: Call) -> None:
    typed = call.arguments.rest.strip()
    others = [each for each in people.paired(call.tx) if each.key != call.message.sender.key]
    configured = [
        each for name in call.settings.channels() for each in people.configured(call.settings, name)
    ]
    if _named([call.message.sender], typed) and not _named(others, typed):
        raise Refusal(call.words("people.not_yourself"))
    named = _named(others, typed)
    if fixed := _named(configured, named[0].key if len(named) == 1 else typed):
        raise Refusal(call.words("people.configured", id=fixed[0].id, section=fixed[0].channel))
    if len(named) != 1:
        choices = named or others
        raise Refusal(
            call.words("people.unknown", typed=one_line(typed)) if typed and not named else [],
            call.words("people.which" if choices else "people.nobody"),
            *(own("• ") + plain(f"{_label(call, each)} {each.key}") for each in choices),
            buttons=[
                Button(label=_label(call, each), command=f"/revoke {each.key}") for each in choices[:20]
            ],
        )
    _revoke(call, named[0])
    call.log()
    call.say(call.words("people.revoked", name=_label(call, named[0])))


@command(guests=True)
def pair(call: Call) -> None:
    """Only for /help and the menus: strangers may pair too, so the gateway answers before this is reached."""
    call.say(call.usage)


def _named(among: list[Person], typed: str) -> list[Person]:
    wanted = fold(typed).lstrip("@")
    return [each for each in among if wanted and wanted in map(fold, (each.key, each.id, each.name))]


def _label(call: Call, person: Person) -> str:
    return f"{one_line(person.name or person.id, 30)} ({call.words.line(f'people.role.{person.role}')})"


def _revoke(call: Call, person: Person) -> None:
    """Nothing more may run in their name, and the court's reports must not go on reaching them."""
    people.revoke(call.tx, person.key)
    for schedule in schedules.listed(call.tx):
        if schedule.message.sender.key == person.key:
            call.engine.remove_schedule(schedule)
    call.engine.change_court(lambda court: replace_emperor(court, person.key, call.message))
