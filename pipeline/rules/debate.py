"""`/debate`: who speaks when, and the one message that ends it (rule B13).

Each speech is a step on the chat's desk. Its task carries all that has been said, so a restart goes on.
"""

from config.roles import AgentId
from config.text import one_line, shorten
from config.words import Text, flatten, join, markdown
from pipeline.rules import events as ev
from pipeline.rules import gist, triage
from pipeline.rules.plans import title_from
from pipeline.rules.turn import Turn
from storage.records import forms
from storage.records.chat import Say, UserMessage
from storage.records.docket import Desk, EdictRequest, Step
from storage.records.tasks import Debate, Speech

SPEAKERS: tuple[AgentId, ...] = ("zhongshu", "menxia", "hubu")
CHAIR: AgentId = "shangshu"
ROUNDS = 2
AT_ONCE = 3
SPEECH_CHARS = 600
RECOMMENDATION_CHARS = 1_000
SPEECHES_SHARE = 0.7
"""Of the debate's budget. The rest is kept for the recommendation."""


def begin(turn: Turn[Desk], message: UserMessage) -> None:
    desk = turn.docket
    if sum(isinstance(step.task, Debate) for step in desk.steps.values()) >= AT_ONCE:
        turn.say("debate.too_many", most=AT_ONCE)
        return
    turn.log(message.sender.role, "debate", one_line(message.text, 200))
    if desk.held:
        turn.say("desk.held", reason=turn.words(f"hold.{desk.held}"))
    else:
        turn.say("debate.begun")
    turn.assign(SPEAKERS[0], Debate(message=message, id=f"{desk.key}-debate-{turn.next_number()}"))


def may_speak(agent: AgentId, share_spent: float) -> bool:
    return share_spent < (1 if agent == CHAIR else SPEECHES_SHARE)


def ended(turn: Turn[Desk], step: Step, outcome: ev.Outcome) -> None:
    """An official who cannot answer is left out, and the debate goes on."""
    assert isinstance(step.task, Debate) and step.agent != "workshop"
    del turn.docket.steps[step.id]
    debate, agent = step.task.model_copy(deep=True), step.agent
    match outcome:
        case ev.Answered(forms.Prose(text=text)) if agent == CHAIR:
            _conclude(turn, debate, shorten(text.strip(), RECOMMENDATION_CHARS))
            return
        case ev.Answered(forms.Prose(text=text)):
            speech = Speech(agent=agent, round=debate.round, text=shorten(text.strip(), SPEECH_CHARS))
            debate.speeches.append(speech)
        case ev.Failed(_, detail):
            debate.absent[agent] = detail
        case _:
            debate.cut_short = True
    following = None if agent == CHAIR else _following(debate, agent)
    if following:
        turn.assign(following[1], debate.model_copy(update={"round": following[0]}))
    elif debate.speeches and agent != CHAIR:
        turn.assign(CHAIR, debate)
    else:
        _conclude(turn, debate, "")


def _following(debate: Debate, last: AgentId) -> tuple[int, AgentId] | None:
    """The round and the speaker of the next speech."""
    order = [(number, agent) for number in range(1, ROUNDS + 1) for agent in SPEAKERS]
    left = [] if debate.cut_short else order[order.index((debate.round, last)) + 1 :]
    return next((each for each in left if each[1] not in debate.absent), None)


def _conclude(turn: Turn[Desk], debate: Debate, recommendation: str) -> None:
    words, message = turn.words, debate.message
    if not debate.speeches:
        why = next(iter(debate.absent.values()), words.line("debate.cut_short"))
        turn.post(Say(text=words("debate.failed", why=gist.explained(why))))
        return
    last_words = {speech.agent: speech.text for speech in debate.speeches}
    positions = [
        words("debate.position", agent=words(f"agent.{agent}"), text=markdown(text))
        for agent, text in last_words.items()
    ]
    advice = words("debate.advice", text=markdown(recommendation)) if recommendation else []
    heading = words("debate.heading", question=one_line(message.text, 120))
    account = join([advice or words("debate.no_advice"), *positions], "\n\n")
    text = join([heading, account, _remarks(turn, debate)], "\n\n")
    triage.converse(turn, message, flatten(account))
    # The officials' words go in the summary, because the request is taken for the emperor's own.
    order = words.line("debate.order" if recommendation else "debate.order_open", question=message.text)
    form = forms.EdictForm(title=title_from(message.text), summary=flatten(account))
    triage.offer(turn, EdictRequest(message=message.model_copy(update={"text": order}), form=form), text)


def _remarks(turn: Turn[Desk], debate: Debate) -> Text:
    words = turn.words
    absences = [
        words("debate.absent", agent=words(f"agent.{agent}"), why=one_line(gist.gist(why), 120))
        for agent, why in debate.absent.items()
    ]
    return join([*absences, words("debate.cut_short") if debate.cut_short else []])
