"""/agents, /model and /roster: the agents' health and figures, their models, and changes made to them."""

import re
from dataclasses import replace

from bot.commands.arguments import fold, nearest
from bot.commands.call import Call, Refusal
from bot.commands.money import spent
from bot.commands.overview import LISTED, moment, paragraphs, section
from bot.commands.registry import command
from bot.commands.targets import agent_label, agent_named, last_number
from bot.officials import Official, ranking
from config.loading import providers
from config.roles import AGENTS, AgentId
from config.text import one_line
from config.words import Text, join, plain
from pipeline.model import prices
from pipeline.model.endpoint import endpoint_of, is_claude
from storage import roster as rosters
from storage.records.chat import Button
from storage.records.owner import Revision

# It goes into requests and commands as it is.
_MODEL_NAME = re.compile(r"[A-Za-z0-9][\w.:/@+\[\]-]{0,119}", re.ASCII)


@command()
def agents(call: Call) -> None:
    officials = ranking(call.tx, call.settings)
    unhealthy = [
        call.words(
            f"officials.{each.condition}",
            agent=agent_label(call, each.agent),
            fault=one_line(each.last_fault or "?", 120),
        )
        for each in officials
        if each.condition != "well"
    ]
    records = [_record(call, rank, each) for rank, each in enumerate(officials, 1)]
    call.say(
        paragraphs(
            join(unhealthy) or call.words("officials.well"),
            section(call, call.words("officials.ranking"), records),
        )
    )


def _record(call: Call, rank: int, official: Official) -> Text:
    words, spend, rate = call.words, official.spend, official.first_pass_rate
    figures = [
        words("officials.steps", count=official.answers),
        [] if rate is None else words("officials.first_pass", rate=rate),
        words("officials.tokens", count=spend.tokens),
        plain(words.duration(spend.seconds)),
        spent(call, spend),
    ]
    heading = words(
        "officials.line", rank=rank, agent=agent_label(call, official.agent), model=official.model
    )
    return join([heading, join(figures, " · ") if official.answers or spend.calls else []])


@command()
def model(call: Call) -> None:
    if not call.arguments:
        lines = [_assignment(call, agent) for agent in AGENTS]
        buttons = [call.button(f"agent.{each}", f"/model {each}") for each in AGENTS]
        raise Refusal(paragraphs(join(lines), call.usage), buttons=buttons)
    agent = agent_named(call)
    if call.arguments.keyword("default", "reset", "默认"):
        call.preferences.models.pop(agent, None)
    else:
        call.preferences.models[agent] = _checked_model(call, agent)
    call.save_preferences()
    call.say(
        call.words("model_command.set", agent=agent_label(call, agent), model=call.settings.model_of(agent))
    )
    call.wake("credentials")


def _assignment(call: Call, agent: AgentId) -> Text:
    return call.words(
        "model_command.line", agent=agent_label(call, agent), model=call.settings.model_of(agent)
    )


def _checked_model(call: Call, agent: AgentId) -> str:
    def choice(name: str) -> Button:
        return Button(label=name, command=f"/model {agent} {name}")

    in_use = [each.model_of(agent) for each in (call.settings, call.configured) for agent in AGENTS]
    same_family = prices.SHIPPED if is_claude(call.configured.model_of(agent)) else {}
    configured = list(dict.fromkeys([*in_use, *same_family, *call.settings.prices]))
    typed = call.arguments.word().strip("\"'“”`")
    if not typed:
        back = call.button("commands.default", f"/model {agent} default")
        how = call.words("model_command.how", agent=agent)
        raise Refusal(_assignment(call, agent), how, buttons=[*map(choice, configured), back])
    known = configured if typed in configured else [*configured, *_well_known_models(call)]
    confirmed = call.arguments.keyword("force")
    if not confirmed and (same := next((name for name in known if fold(name) == fold(typed)), None)):
        typed = same
    if call.arguments or not _MODEL_NAME.fullmatch(typed):
        raise Refusal(call.words("model_command.bad_name"), call.usage)
    # Prices match on part of a name, which suits dated names but would also let a slip of the thumb pass.
    slip = nearest(typed, (name for name in known if name in typed), cutoff=0.93)
    there = replace(endpoint_of(call.settings, agent), model=typed)
    if confirmed or typed in known or (not slip and prices.is_priced(there)):
        return typed
    near = nearest(typed, known, cutoff=0.7)
    anyway = f"/model {agent} {typed} force"
    raise Refusal(
        call.words("model_command.unknown", typed=typed),
        call.words("commands.did_you_mean", near=near) if near else [],
        call.words("model_command.anyway", command=anyway),
        buttons=[
            *map(choice, [near] if near else []),
            call.button("model_command.use", anyway),
        ],
    )


def _well_known_models(call: Call) -> list[str]:
    presets = [name for each in providers().values() for name in (each.model, each.triage_model) if name]
    return [*prices.priced_names(call.settings), *presets]


@command()
def roster(call: Call) -> None:
    if call.arguments.keyword("undo", "撤销") and call.arguments:
        number = last_number(call)
        if (undone := rosters.undo(call.tx, number)) is None:
            raise Refusal(call.words("roster_command.no_such", number=number))
        call.log()
        call.say(call.words("roster_command.undone"), _revision(call, undone))
        return
    revisions = sorted(rosters.revisions(call.tx), key=lambda each: (each.undone, -each.number))
    if not revisions:
        raise Refusal(call.words("roster_command.none"))
    shown = [each for index, each in enumerate(revisions) if index < LISTED or not each.undone]
    call.say(
        section(
            call,
            call.words("roster_command.heading"),
            [_revision(call, each) for each in shown],
            len(revisions),
        ),
        buttons=[
            call.button("roster_command.undo", f"/roster undo {each.number}", number=each.number)
            for each in shown[:LISTED]
            if not each.undone
        ],
    )


def _revision(call: Call, revision: Revision) -> Text:
    change = revision.change
    return call.words(
        "roster_command.struck" if revision.undone else "roster_command.line",
        number=revision.number,
        when=moment(call, revision.at),
        agent=agent_label(call, change.agent),
        what=call.words(
            f"roster_command.change.{change.change}", name=change.name, text=one_line(change.text, 200)
        ),
        reason=one_line(change.reason, 120),
    )
