"""/cost and /budget: show what the models have cost, and set the spending limits."""

from bot.commands.arguments import amount_in, fold, nearest
from bot.commands.call import Call, Refusal
from bot.commands.overview import paragraphs, section
from bot.commands.registry import command
from bot.commands.targets import agent_label, edict_named, label
from config.settings import Budget
from config.text import one_line
from config.words import Text, dollars, plain
from pipeline.rules.budgets import allowance, forget_raise
from storage import dockets, ledger
from storage.records.chat import Button
from storage.records.report import Spend

SCOPES = ("edict", "daily", "monthly", "answer")
_SYNONYMS = {"day": "daily", "month": "monthly"}
_CHINESE = {
    "每道旨意": "edict",
    "每道": "edict",
    "每日": "daily",
    "每天": "daily",
    "每月": "monthly",
    "每次查询": "answer",
}


@command()
def cost(call: Call) -> None:
    words = call.words
    if call.arguments or call.message.about is not None:
        edict = edict_named(call)
        heading = words("cost.edict", id=edict.id, spent=spent(call, ledger.edict_spend(call.tx, edict.id)))
        call.say(heading, *_by_agent(call, ledger.edict_account(edict.id)), edict=edict.id)
        return
    day, month = ledger.day(call.today), ledger.month(call.today)
    budget, court = call.settings.budget, dockets.court(call.tx)
    this_day, this_month, ever = ledger.totals(call.tx, [day, month, ledger.ALL_TIME])
    totals = words(
        "cost.totals",
        today=spent(call, this_day),
        daily=dollars(budget.daily_usd * allowance(court, budget, "daily", day)),
        month=spent(call, this_month),
        monthly=dollars(budget.monthly_usd * allowance(court, budget, "monthly", month)),
        ever=spent(call, ever),
    )
    call.say(paragraphs(totals, section(call, words("cost.by_agent"), _by_agent(call, month))))


def spent(call: Call, spend: Spend) -> Text:
    return plain(call.words.cost(spend.usd, spend.unpriced_tokens))


def _by_agent(call: Call, account: str) -> list[Text]:
    ranked = sorted(ledger.by_agent(call.tx, account).items(), key=lambda item: -item[1].usd)
    return [
        call.words("cost.agent", agent=agent_label(call, agent), spent=spent(call, each), calls=each.calls)
        for agent, each in ranked
    ]


@command()
def budget(call: Call) -> None:
    if not call.arguments:
        limits = call.settings.budget
        lines = [
            call.words(
                "budget_command.line",
                scope=call.words(f"budget_command.scope.{scope}"),
                usd=dollars(getattr(limits, f"{scope}_usd")),
            )
            for scope in SCOPES
        ]
        buttons = [call.button(f"budget_command.scope.{scope}", f"/budget {scope}") for scope in SCOPES]
        call.say(
            paragraphs(section(call, call.words("budget_command.heading"), lines), call.usage),
            buttons=buttons,
        )
        return
    name = _limit_named(call)
    if call.arguments.keyword("default", "reset", "默认"):
        call.preferences.budget.pop(name, None)
    else:
        call.preferences.budget[name] = _amount(call, name)
    call.save_preferences()
    _forget_raise(call, name)
    value = _shown(name, getattr(call.settings.budget, name))
    call.say(call.words("budget_command.set", name=_limit_label(call, name), value=value))
    call.wake("budget")


def _forget_raise(call: Call, name: str) -> None:
    scope = name.partition("_")[0]
    if scope == "edict":
        call.engine.forget_edict_raises()
    elif period := {"daily": ledger.day(call.today), "monthly": ledger.month(call.today)}.get(scope):
        call.engine.change_court(lambda court: forget_raise(court, period))


def _limit_named(call: Call) -> str:
    """The `[budget]` key: `daily` stands for `daily_usd`."""
    names = {scope: f"{scope}_usd" for scope in SCOPES} | {name: name for name in Budget.model_fields}
    if scope := next((scope for name, scope in _CHINESE.items() if call.arguments.prefix(name)), None):
        return names[scope]
    typed = call.arguments.word()
    if name := names.get(_SYNONYMS.get(fold(typed), fold(typed))):
        return name
    near = nearest(typed, names)
    offered = [near] if near else list(SCOPES)
    commands = [f"/budget {each} {call.arguments.rest if near else ''}".rstrip() for each in offered]
    raise Refusal(
        call.words("budget_command.unknown", typed=one_line(typed), names=", ".join(offered)),
        buttons=[Button(label=each, command=each) for each in commands],
    )


def _amount(call: Call, name: str) -> float:
    if not call.arguments:
        present = getattr(call.settings.budget, name)
        amounts = [present * factor for factor in (0.5, 2, 5)]
        buttons = [Button(label=_shown(name, each), command=f"/budget {name} {each:.4f}") for each in amounts]
        back = call.button("commands.default", f"/budget {name} default")
        ask = call.words(
            "budget_command.how_much", name=_limit_label(call, name), value=_shown(name, present)
        )
        raise Refusal(ask, buttons=[*buttons, back])
    amount = amount_in(call.arguments.rest)
    if name.endswith("_tokens"):
        amount = round(amount)
    if amount <= 0:
        raise Refusal(
            call.words("budget_command.bad_amount", typed=one_line(call.arguments.rest)), call.usage
        )
    return amount


def _limit_label(call: Call, name: str) -> Text:
    return label(call, name.removesuffix("_usd"), "budget_command.scope")


def _shown(name: str, amount: float) -> str:
    return dollars(amount) if name.endswith("_usd") else f"{amount:,.0f}"
