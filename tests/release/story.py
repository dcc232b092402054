"""What the court was doing when the release was killed, and the model that plays it before and after."""

from tests.fakes.anthropic import call, calls
from tests.support import scripts
from tests.support.scripts import DONE, ScriptedCourt, plan, subtask, turns, write

DELIVERED, REFORM, OFFERED, VETOED, INSPECTING, AUDITING, CUT_OFF, QUEUED, SCHEDULED = range(1, 10)
# The chat chose English, and gongbu's one clerk keeps the edict QUEUED waiting.
CONFIG = {"language": "zh", "limits": {"clerks_per_ministry": 1}}
ORDERS = {
    DELIVERED: "给茶叶定价 (price the tea)",
    REFORM: "Have gongbu name its units",
    OFFERED: "in shop, price the cups",
    VETOED: "Price the pots",
    INSPECTING: "Price the trays",
    AUDITING: "Price the kettles",
    CUT_OFF: "Price the spoons",
    QUEUED: "Price the bowls",
    SCHEDULED: "Price the day's cakes",
}
ATTACHMENT = ("茶.csv", "名,价\n龙井,3\n".encode())
MEMORY = "The emperor counts in taels."
ADDITION = "Name the unit of every amount."
VETOES = ["It ignores an empty order.", "It names no currency.", "It has no rollback."]
MODEL = "claude-opus-5-6"
TEMPLATE = 'title = "Price list"\norder = "List the prices of {wares}."\n'
SHOP = {"README.md": "# Shop\n"}


def module(edict):
    return f"price{edict}.py"


def source(edict):
    return f"def price(count):\n    return {edict + 1} * count\n"


def priced(edict, name=None, id="T1", **fields):
    """A subtask whose check passes only for `source(edict)`."""
    name = name or module(edict)
    check = f'python -c "from {name.removesuffix(".py")} import price; assert price(2) == {2 * edict + 2}"'
    return subtask(id, name, check=check, **fields)


def court():
    def triage(request):
        order = max(ORDERS.values(), key=request.text.rfind)
        return scripts.edict(order, **({"project": "shop"} if order == ORDERS[OFFERED] else {}))

    def draft(request):
        return plan(priced(request.edict, assigned_to="libu_hr" if request.edict == REFORM else "gongbu"))

    return ScriptedCourt(triage=triage, plan=draft, work=_work)


def _work(request):
    name, text = module(request.edict), source(request.edict)
    if request.edict == DELIVERED:
        return turns(call("remember", text=MEMORY), write({name: text}), DONE)
    if request.edict == REFORM and len(request.messages) == 1:
        return call(
            "propose_change", agent="gongbu", change="prompt", text=ADDITION, reason="It was ordered."
        )
    if request.edict == CUT_OFF:
        return turns(
            write({name: text.replace("*", "+")}),
            calls(
                ("edit_file", {"path": name, "old": "+", "new": "*"}),
                ("run", {"command": "echo counted the spoons"}),
            ),
            DONE,
        )
    return scripts.writes({name: text})
