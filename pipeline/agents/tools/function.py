"""Makes a Tool of a Python function. Decorate it with `@tool`, and list it in `registry`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

from pydantic import BaseModel

from pipeline.agents import parsing
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import Tool, ToolError, ToolResult
from pipeline.agents.tools.schema import schema_of
from pipeline.rules.authority import Right, ToolRight
from pipeline.rules.events import Outcome

ToolFunction = Callable[[AgentContext, Any], str | ToolResult | Outcome]


@dataclass
class FunctionTool:
    """A Tool whose arguments a pydantic model describes and checks."""

    name: str
    description: str
    arguments: type[BaseModel]
    handler: Callable[[Any], str | ToolResult | Outcome]
    right: ToolRight
    repeatable: bool = True

    def __post_init__(self) -> None:
        self.schema = schema_of(self.arguments)

    def call(self, arguments: dict[str, Any]) -> str | ToolResult | Outcome:
        parsed = parsing.parse(self.arguments, arguments, parsing.BAD_ARGUMENTS)
        if isinstance(parsed, parsing.Flaw):
            raise ToolError(parsed.text)
        return self.handler(parsed)


@dataclass(frozen=True)
class Declaration:
    """What is known of a tool before any step, and how to make it for one."""

    name: str
    right: ToolRight
    arguments: type[BaseModel]
    make: Callable[[AgentContext], list[Tool]]


def tool(
    right: Right | ToolRight,
    description: str | Callable[[AgentContext], str],
    *,
    name: str | None = None,
    when: Callable[[AgentContext], bool] = lambda context: True,
    repeatable: bool = True,
) -> Callable[[ToolFunction], Declaration]:
    """Declare `function(context, call)` as a tool of that name, offered in the steps for which `when` holds.

    The annotation of `call`, a pydantic model, gives the tool's schema.
    """
    who = ToolRight(right) if isinstance(right, str) else right

    def declare(function: ToolFunction) -> Declaration:
        called, arguments = name or function.__name__, get_type_hints(function)["call"]

        def make(context: AgentContext) -> list[Tool]:
            text = description if isinstance(description, str) else description(context)
            made = FunctionTool(called, text, arguments, partial(function, context), who, repeatable)
            return [made] if when(context) else []

        return Declaration(called, who, arguments, make)

    return declare
