"""Replies as small and open models write them."""

import json

import pytest
from pydantic import BaseModel

from pipeline.agents import parsing
from pipeline.agents.parsing import Flaw, from_call, from_text, with_calls_read
from pipeline.agents.phases import PLAN, REVIEW
from pipeline.agents.taizi import TRIAGE_ANSWERS
from pipeline.agents.thoughts import spoken
from pipeline.agents.tools.function import FunctionTool
from pipeline.agents.tools.protocol import Phase
from pipeline.model.protocol import Reply, TextPart, ToolCall, Usage
from pipeline.rules.authority import ToolRight
from storage.records.forms import AskForm, Prose, ReviewForm


class Write(BaseModel):
    path: str
    content: str


WRITE = FunctionTool("write_file", "", Write, str, ToolRight("read"))
REVIEWING = Phase("review", "", [WRITE, REVIEW], str)
TRIAGE = Phase("triage", "", TRIAGE_ANSWERS, str, prose=True)
YES, NO = '{"approve": true}', '{"approve": false, "reasons": ["No tests"]}'
VETO = ReviewForm(approve=False, reasons=["No tests"])

THOUGHTS = [
    "<think>%s</think>",
    "\n<THINKING>\n%s\n</THINKING>\n\n",
    "<thought>%s</thought>",
    "<reasoning>%s</reasoning>",
    "<seed:think>%s</seed:think>",
    "<mm:think>%s</mm:think>",
    "%s\n</think>\n\n",
    "%s</think_never_used_51bce0c785ca2f68081bfa7d91973934>",
    "<think>a<think>b</think>%s</think>",
    "<think>a</think><think>%s</think>",
    "<think>It writes `</think>` once. %s</think>",
    "<think>A stray ``` and {' here. %s</think>\n",
    "◁think▷%s◁/think▷",
    "[THINK]%s[/THINK]",
    "<|begin_of_thought|>%s<|end_of_thought|><|begin_of_solution|>",
    "<|START_THINKING|>%s<|END_THINKING|><|START_RESPONSE|>",
    "<|channel|>analysis<|message|>%s<|end|><|start|>assistant<|channel|>final<|message|>",
    "analysis%sassistantfinal",
    "<|channel>thought\n%s<channel|>",
    "Here is my thought process: %s Here is my response: ",
]


@pytest.mark.parametrize("thought", THOUGHTS)
def test_thoughts_are_hidden_and_are_never_an_answer(thought):
    assert from_text(TRIAGE, thought % "They greet me." + "Hello") == Prose(text="Hello")
    assert from_text(REVIEWING, thought % YES + f"```json\n{NO}\n```") == VETO
    assert isinstance(from_text(REVIEWING, thought % YES), Flaw)
    assert isinstance(from_text(TRIAGE, thought % "They greet me."), Flaw)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Hello <think>is that right?</think>there", "Hello there"),
        ("Hello\n<think>It was cut", "Hello"),
        ("<think>x</think>\n<answer>\nHello\n</answer>", "Hello"),
        ("用户在问好</think>你好", "你好"),
        ("<think>x</think>Write `<think>` first.", "Write `<think>` first."),
        ("Qwen writes a <think> tag first.", None),
        ("It reasons between <think> and </think>, and then answers.", None),
        ("Like so:\n```\n<think>\nx\n</think>\n```", None),
        ('{"content": "<think>x</think>"}', None),
        ("Thanks for asking. Here is my response: yes.", None),
    ],
)
def test_only_thoughts_are_removed(text, said):
    assert spoken(text) == (said or text)


def test_a_form_loses_the_thought_that_opens_one_of_its_texts():
    arguments = {"question": "<think>x</think>Which?", "options": []}
    assert from_call(TRIAGE, TRIAGE_ANSWERS[1], arguments) == AskForm(question="Which?", options=[])


def spellings(name, **arguments):
    def each(pattern):
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
        return "".join(pattern % pair for pair in texts.items())

    as_json, keywords = json.dumps(arguments), ", ".join(f"{k}={v!r}" for k, v in arguments.items())
    invoke = f'<invoke name="{name}">' + each('\n<parameter name="%s">%s</parameter>') + "\n</invoke>"
    qwen, glm = (
        each("<parameter=%s>\n%s\n</parameter>\n"),
        each("<arg_key>%s</arg_key><arg_value>%s</arg_value>"),
    )
    return [
        f"Very well.\n<minimax:tool_call>\n{invoke}\n</minimax:tool_call>",
        f"<function_calls>{invoke}</function_calls>",
        invoke.replace("invoke", "｜DSML｜invoke").replace("parameter", "｜DSML｜parameter"),
        f"<tool_call>\n<function={name}>\n{qwen}</function>\n</tool_call>",
        f"<tool_call>{name}\n{glm}</tool_call>",
        f"<function={name}>{as_json}</function>",
        f'Very well. <tool_call>{{"name": "{name}", "arguments": {as_json}}}</tool_call>',
        f"<tool_call>{ {'name': name, 'arguments': arguments} }</tool_call>",
        str({"name": name, "arguments": arguments}),
        f'<|python_tag|>{{"name": "{name}", "parameters": {as_json}}}',
        json.dumps({"tool_calls": [{"type": "function", "function": {"name": name, "arguments": as_json}}]}),
        json.dumps({name: arguments}),
        f'[TOOL_CALLS][{{"name": "{name}", "arguments": {as_json}}}]',
        f"[TOOL_CALLS]{name}[ARGS]{as_json}",
        f"<|tool_call_begin|>functions.{name}:0<|tool_call_argument_begin|>{as_json}<|tool_call_end|>",
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n{as_json}\n```<｜tool▁call▁end｜>",
        f"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
        f"<|channel|>commentary to=functions.{name} "
        f"<|constrain|>json<|message|>{as_json}<|call|>",
        f"[{name}({keywords})]",
        f"```tool_code\nprint(default_api.{name}({keywords}))\n```",
    ]


@pytest.mark.parametrize("number", range(len(spellings("x"))))
def test_a_call_in_the_text_is_read(number):
    asked = {"question": "Which one's it?", "options": ["a", "b"]}
    assert from_text(TRIAGE, spellings("ask_emperor", **asked)[number]) == AskForm(**asked)
    assert (
        from_text(REVIEWING, spellings("submit_review", approve=False, reasons=["No tests"])[number]) == VETO
    )
    assert from_text(REVIEWING, spellings("submit_review", approve=True)[number]).approve

    written = {"path": "a.py", "content": f"  x = {YES}  # <think>\n"}
    [*_, call] = read(spellings("write_file", **written)[number]).parts
    assert (call.name, call.arguments) == ("write_file", written)


def read(text, stop="finished"):
    return with_calls_read(REVIEWING, Reply([TextPart(text)], stop, Usage()))


def test_a_call_that_is_only_thought_of_quoted_or_cut_off_is_not_made():
    marked, *_, bare, _ = spellings("write_file", path="a", content="b")
    for text in (
        f"<think>{marked}</think>Done",
        f"The page says:\n```\n{marked}\n```",
        f"I could {bare} now.",
    ):
        assert read(text).parts == [TextPart(text)]
    assert read(marked, "cut_off").parts == [TextPart(marked)]


@pytest.mark.parametrize("name", ["functions.write_file", "Write_File", "write_file<|channel|>commentary"])
def test_a_tools_name_may_be_misspelt_in_the_usual_ways(name):
    reply = with_calls_read(REVIEWING, Reply([ToolCall("1", name, {})], "called", Usage()))
    assert reply.parts[0].name == "write_file"


@pytest.mark.parametrize(
    "text",
    [
        '<minimax:tool_call><invoke name="submit_edict"><parameter name="title">A',
        '<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>',
        '{"name": "submit_edict", "arguments": {"title": "A"}}',
        '{"name": "submit_edict", "arguments": {"title": "A", "summ',
        'Like so:\n```json\n{"name": "submit_edict", "arguments": {"title": "A", "summary": "B"}}\n```',
        "<submit_edict><title>A</title></submit_edict>",
        '<|tool_call>call:submit_edict{title:<|"|>A<|"|>}<tool_call|>',
        'submit_edict("A", "B")',
        'submit_edict(title=__import__("os").getcwd(), summary="B")',
    ],
)
def test_a_call_that_cannot_be_read_is_asked_for_again_and_never_said(text):
    assert isinstance(from_text(TRIAGE, text), Flaw)


@pytest.mark.parametrize(
    "text",
    ['Qwen writes `<tool_call>`:\n```\n<tool_call>{"name": "f", "arguments": {}}\n```', "print(end='')"],
)
def test_talk_about_calls_is_prose(text):
    assert from_text(TRIAGE, text) == Prose(text=text)


@pytest.mark.parametrize(
    "text",
    [
        f"{YES}\n{NO}",
        f"{NO}\nOn second thoughts:\n{YES}",
        f'{YES}\n{{"approve": "never"}}',
        f'{YES}\n{{"approve": false, "reasons": ["No',
        f"{YES}\nNo, I veto this plan.",
        f"{YES}\n再想想，还是封驳。",
        f"I cannot answer {YES} to this.",
        f"If it had tests, I would say:\n{YES}",
        f"Let me see. <think>{YES}",
        '{"approve": false, "approve": true}',
        '{"Approve": false, "approve": true}',
        '{"approve": "maybe"}',
        f'{{"thought": {YES}}}',
        '{"approve": ""}',
        f'{{"draft": {YES}, "final": {NO}, oops}}',
        spellings("submit_review", approve=True)[0] + spellings("submit_review", approve=False)[0],
        '<invoke name="submit_review"><parameter name="approve">false</parameter>'
        '<parameter name="approve">true</parameter></invoke>',
    ],
)
def test_a_verdict_that_is_in_doubt_is_asked_for_again(text):
    assert isinstance(from_text(REVIEWING, text), Flaw)


@pytest.mark.parametrize(
    "text", [f"It is sound.\n```json\n{YES}\n```", f"Verdict: {YES} Thanks.", f"{YES}\n{YES}"]
)
def test_a_plain_approval_in_the_text_counts(text):
    assert from_text(REVIEWING, text) == ReviewForm(approve=True)


CRITERION = {"id": "C1", "text": "[1, 2] is printed", "check": "true"}
SUBTASK = {"id": "T1", "assigned_to": "gongbu", "description": "{}", "paths": ["[ab].py"]}
SUBTASK |= {"acceptance_criteria": [CRITERION]}
SOUND = {"objective": "42", "approaches": ["One, two"], "subtasks": [SUBTASK], "rollback": "null"}


@pytest.mark.parametrize(
    "arguments",
    [
        SOUND | {"subtasks": json.dumps([SUBTASK])},
        SOUND | {"subtasks": json.dumps(json.dumps([SUBTASK]))},
        SOUND | {"subtasks": f"```json\n{json.dumps([SUBTASK])}\n```"},
        SOUND | {"subtasks": str([SUBTASK])},
        SOUND | {"subtasks": [json.dumps(SUBTASK)]},
        SOUND | {"subtasks": SUBTASK},
        SOUND | {"subtasks": {"item": [SUBTASK]}},
        SOUND | {"subtasks": [SUBTASK | {"acceptance_criteria": json.dumps(CRITERION), "paths": "[ab].py"}]},
        SOUND | {"subtasks": [{k.title().replace("_", ""): v for k, v in SUBTASK.items()}]},
        SOUND | {"approaches": "One, two", "risk_notes": "", "responses": "null", "changes_tests": None},
        {"arguments": json.dumps(SOUND)},
        {"plan": SOUND},
    ],
)
def test_arguments_are_decoded_by_the_schema(arguments):
    assert parsing.parse(PLAN.form, arguments, "{problems}") == PLAN.form.model_validate(SOUND)


def test_a_broken_list_is_not_taken_for_one_item():
    assert "approaches" in parsing.parse(PLAN.form, SOUND | {"approaches": '["One", "tw'}, "{problems}").text


@pytest.mark.parametrize(
    "piece", ['{"a": ', "<think>", "`<think>` ", "<invoke name=a>", "submit_review(a=", "<parameter ", "a."]
)
def test_a_model_that_repeats_itself_without_end_is_refused(piece):
    assert isinstance(from_text(REVIEWING, "</think>" + piece * 2000), Flaw)
