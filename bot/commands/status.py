"""The commands that show progress and change no edict: /status, /board, /plan, /audit and /page."""

from collections import Counter

from bot.commands.call import Call, Refusal
from bot.commands.money import spent
from bot.commands.overview import (
    LISTED,
    moment,
    open_headings,
    open_section,
    paragraphs,
    section,
    state_of,
    waiting_decisions,
    waiting_section,
)
from bot.commands.registry import command
from bot.commands.targets import agent_label, edict_buttons, edict_named, label
from config.text import one_line
from config.words import Text, bullets, code, flatten, join, markdown, own, plain
from pipeline.rules import pull_requests
from pipeline.rules.labels import subtask_label
from storage import audit as log
from storage import blobs, dockets, ledger, outbox
from storage.records.chat import ChannelName, Say, Send
from storage.records.edict import Edict, State
from storage.records.forms import Criterion, SubtaskSpec
from storage.records.report import AuditEntry

HANDOFFS = 30
AUDITED = 15
FAULT_SHOWN_S = 24 * 3600
DEAD_LETTERS_SHOWN_S = 7 * 24 * 3600


@command(guests=True)
def status(call: Call) -> None:
    if call.arguments or call.message.about is not None:
        _one(call, edict_named(call))
        return
    parts = [open_section(call), waiting_section(call, waiting_decisions(call))]
    if call.by_emperor:
        parts += [_dead_letters(call), join(_channel(call, name) for name in call.settings.channels())]
    call.say(paragraphs(*parts), buttons=edict_buttons("/status", open_headings(call, LISTED)))


@command()
def board(call: Call) -> None:
    counts = Counter(each.state.value for each in open_headings(call)) + dockets.endings(call.tx)
    lines = [
        call.words("overview.count", state=call.words(f"state.{state.value}"), count=counts[state.value])
        for state in State
        if counts[state.value]
    ]
    by_state = section(call, call.words("overview.board"), lines)
    waiting = waiting_section(call, waiting_decisions(call)) or call.words("commands.no_decisions")
    call.say(paragraphs(by_state, waiting, open_section(call), _login(call)))


@command(guests=True)
def plan(call: Call) -> None:
    words, edict = call.words, edict_named(call, closed_too=True)
    shown = edict.plan or (edict.versions[-1].plan if edict.versions else None)
    if shown is None:
        raise Refusal(words("plan_command.none", id=edict.id))
    review = None if edict.plan else edict.versions[-1].review
    heading = "plan_command.approved" if edict.plan else "plan_command.draft"

    def listed(key: str, items: list[str]) -> Text:
        return join([words(f"plan_command.{key}"), bullets(items)]) if items else []

    text = paragraphs(
        words(heading, id=edict.id, objective=shown.objective, version=len(edict.versions)),
        listed("approaches", shown.approaches),
        *(_subtask(call, each) for each in shown.subtasks),
        section(call, words("plan_command.criteria"), [_criterion(c) for c in shown.acceptance_criteria]),
        listed("risks", shown.risk_notes),
        words("plan_command.rollback", text=shown.rollback) if shown.rollback else [],
        listed("vetoed", review.reasons if review and not review.approve else []),
    )
    call.say(text, edict=edict.id)


@command()
def audit(call: Call) -> None:
    number = edict_named(call).id if call.arguments or call.message.about is not None else None
    entries = log.entries(call.tx, number, AUDITED + 1)
    if not entries:
        raise Refusal(call.words("audit_command.empty"))
    call.say(
        call.words("audit_command.all") if number is None else call.words("audit_command.edict", id=number),
        *(_entry(call, each, numbered=number is None) for each in entries[-AUDITED:]),
        call.words("audit_command.more", count=AUDITED) if len(entries) > AUDITED else [],
        edict=number,
    )


@command(guests=True)
def page(call: Call) -> None:
    edict = edict_named(call, closed_too=True)
    from bot.board.edict_page import standalone_page

    file = blobs.put_file(call.tx, f"edict-{edict.id}.html", standalone_page(call.tx, call.settings, edict))
    outbox.post(call.tx, call.message.chat, Send(file=file), edict.id)


@command(guests=True, listed=False)
def details(call: Call) -> None:
    text = outbox.details(call.tx, call.message.chat, call.arguments.number() or 0)
    if text is None:
        raise Refusal(call.words("overview.no_details"))
    call.say(code(text), edict=call.message.about)


@command(guests=True)
def resend(call: Call) -> None:
    """Another chat's message goes only to an emperor in private, since it may hold a login link."""
    chat, anywhere = call.message.chat, call.by_emperor and call.message.private
    kept = {
        each.number: each.outbound
        for each in outbox.dead_letters(call.tx)
        if each.number and each.outbound and (anywhere or each.outbound.chat == chat)
    }
    number = call.arguments.number() if call.arguments else max(kept, default=None)
    if number not in kept:
        raise Refusal(call.words("overview.nothing_to_resend"), call.usage)
    body, edict = kept[number].body, kept[number].edict
    if isinstance(body, Send):
        outbox.post(call.tx, chat, body, edict)
        return
    text = flatten(body.text if isinstance(body, Say) else body.outcome)
    file = blobs.put_file(call.tx, f"message-{number}.txt", text.encode())
    outbox.post(call.tx, chat, Send(file=file), edict)
    if isinstance(body, Say) and body.buttons:
        call.say(call.words("gateway.as_file"), buttons=body.buttons, edict=edict)


def _pull_request(call: Call, edict: Edict) -> Text:
    if not (pull := edict.pull_request):
        return []
    followed = pull_requests.is_followed(edict)
    state = pull.ci if followed else "unfollowed" if pull.state == "open" else pull.state
    shown = call.words(f"github.state_{state}")
    return join(
        [
            call.words("github.status", number=pull.link.number, state=shown, url=pull.link.url),
            call.words("github.rounds_left", count=pull.rounds_left) if pull.rounds_left else [],
        ]
    )


def _one(call: Call, edict: Edict) -> None:
    words = call.words
    state = state_of(call, edict)
    outcome = words(f"status.{edict.report.proof or edict.report.status}") if edict.report else []
    elapsed = words.duration((edict.closed_at or call.now) - edict.created_at)
    facts = [words.line("overview.urgent") if edict.priority == "P0" else "", edict.project or "", elapsed]
    subtasks = [
        words(
            "overview.subtask",
            what=markdown(one_line(each.spec.description)),
            agent=agent_label(call, each.assigned_to),
            state=words(f"subtask_state.{subtask_label(edict, each)}"),
        )
        for each in edict.subtasks.values()
    ]
    heading = [
        words("overview.title", id=edict.id, title=edict.title),
        join([state, outcome], " · "),
        join(
            [*(plain(fact) for fact in facts if fact), spent(call, ledger.edict_spend(call.tx, edict.id))],
            " · ",
        ),
    ]
    asked = [question.decision for question in edict.questions.values() if question.decision is not None]
    waiting = waiting_section(call, call.tx.many(dockets.DECISIONS, asked))
    offered = ["plan", "page", *([] if edict.open else ["files"])]
    call.say(
        paragraphs(join(heading), _pull_request(call, edict), join(subtasks), _chain(call, edict), waiting),
        buttons=[call.button(f"overview.{name}", f"/{name} {edict.id}") for name in offered],
        edict=edict.id,
    )


def _chain(call: Call, edict: Edict) -> Text:
    """Hand-offs that follow on from each other share a line."""
    handoffs = [each for each in log.entries(call.tx, edict.id) if each.action == "handoff"]
    chains: list[list[str]] = []
    for each in handoffs[-HANDOFFS:]:
        origin = each.origin or each.agent
        if not chains or chains[-1][-1] != origin:
            chains.append([origin])
        chains[-1].append(each.to or "")
    lines = [join((agent_label(call, agent) for agent in chain), " → ") for chain in chains]
    return section(
        call, call.words("overview.handoffs"), [own("…"), *lines] if len(handoffs) > HANDOFFS else lines
    )


def _dead_letters(call: Call) -> Text:
    recent = [each for each in outbox.dead_letters(call.tx) if each.at > call.now - DEAD_LETTERS_SHOWN_S]
    lines = [
        call.words(
            "overview.undelivered" if each.outbound else "overview.unread",
            when=moment(call, each.at),
            channel=each.channel.capitalize(),
            reason=one_line(each.reason, 160),
        )
        + (own(f" /resend {each.number}") if each.outbound and each.number else [])
        for each in recent[:-4:-1]
    ]
    return section(call, call.words("overview.aside", count=len(recent)), lines, len(recent))


def _channel(call: Call, name: ChannelName) -> Text:
    health, channel = outbox.health(call.tx, name), name.capitalize()
    if health is None:
        return call.words("overview.channel.absent", channel=channel)
    if health.fault_at is None or (health.ok and health.fault_at < call.now - FAULT_SHOWN_S):
        return call.words("overview.channel.well", channel=channel)
    return call.words(
        "overview.channel.recovered" if health.ok else "overview.channel.failing",
        channel=channel,
        when=moment(call, health.fault_at if health.ok else health.since),
        fault=one_line(health.fault, 200),
    )


def _login(call: Call) -> Text:
    if call.settings.board is None:
        return []
    if not call.message.private:
        return call.words("overview.login_in_private")
    from bot.board.login import login_link, why_no_link

    if fault := why_no_link(call.settings, call.words):
        return fault
    return call.words("overview.login", link=own(login_link(call.tx, call.settings, call.message.sender)))


def _subtask(call: Call, spec: SubtaskSpec) -> Text:
    agent = agent_label(call, spec.assigned_to)
    return join(
        [
            call.words("plan_command.subtask", id=spec.id, agent=agent, text=spec.description),
            call.words("plan_command.after", ids=", ".join(spec.depends_on)) if spec.depends_on else [],
            call.words("plan_command.paths", paths=", ".join(spec.paths)),
            *map(_criterion, spec.acceptance_criteria),
        ]
    )


def _criterion(criterion: Criterion) -> Text:
    return join([bullets([criterion.text]), code(criterion.check) if criterion.check else []])


def _entry(call: Call, entry: AuditEntry, *, numbered: bool) -> Text:
    reason = plain(one_line(entry.reason, 60))
    action = [agent_label(call, entry.agent), label(call, entry.action, "board.action")]
    ends = [each for each in (entry.origin, entry.to) if each]
    route = join((label(call, each, "state", "agent", "board.actor") for each in ends), " → ")
    if entry.action == "handoff":
        action, reason = [route], label(call, one_line(entry.reason, 60), "board.handed")
    elif entry.action in ("state", "park"):
        action = [route]
    elif entry.action == "state_rejected":
        action.append(route)
    number = plain(f"#{entry.task}") if numbered and entry.task else []
    return join(
        [join([plain(moment(call, entry.ts)), number, *action], " "), reason if entry.reason else []], ": "
    )
