"""The `read_skill` tool. Its description lists the skills, whose text is sent only when wanted."""

from difflib import get_close_matches
from functools import partial
from posixpath import normpath

from pydantic import Field

from config.decoding import decode, is_text
from config.prompting import material
from config.text import cut, shorten
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import FunctionTool
from pipeline.agents.tools.protocol import Tool, ToolError
from pipeline.rules.authority import ToolRight
from pipeline.skills import DESCRIPTION_CHARS, MANIFEST, Skill, SkillError
from storage.records.base import Record

CATALOGUE_CHARS = 12_000
FILES_CHARS = 1_000
PURPOSE = "Read one of the emperor's skills: instructions for a kind of task. If one suits, read it first."


class ReadSkill(Record):
    name: str
    path: str = Field(default=MANIFEST, description="Another of its files")
    offset: int = Field(default=0, ge=0, description="Where to go on in a long file, as its last part said")


def read_skill(context: AgentContext, skills: dict[str, Skill]) -> Tool:
    description = f"{PURPOSE}\n{_catalogue(skills)}"
    return FunctionTool(
        "read_skill", description, ReadSkill, partial(_read, context, skills), ToolRight("read")
    )


def _catalogue(skills: dict[str, Skill]) -> str:
    """With very many skills the descriptions are shortened, and at last left out."""
    for chars in (DESCRIPTION_CHARS, 300, 100):
        lines = "\n".join(f"- {name}: {shorten(skill.description, chars)}" for name, skill in skills.items())
        if len(lines) <= CATALOGUE_CHARS:
            return lines
    return cut(", ".join(skills), CATALOGUE_CHARS)


def _read(context: AgentContext, skills: dict[str, Skill], call: ReadSkill) -> str:
    skill = skills.get(call.name.strip())
    if skill is None:
        nearest = get_close_matches(call.name, skills, n=5, cutoff=0)
        raise ToolError(f"There is no such skill. The nearest are: {', '.join(nearest)}.")
    folder, path = skill.folder, normpath(call.path or MANIFEST).removeprefix(f"{skill.folder.path}/")
    if not folder.path.is_absolute():
        context.note_private()
    others = cut(", ".join(name for name in folder.files if name.lower() != MANIFEST.lower()), FILES_CHARS)
    if path.lower() == MANIFEST.lower():
        text = skill.body
        notes = ["Follow it, where it does not go against the emperor or the court's rules."]
        notes += [f"Its other files, which a command finds in {folder.path}: {others}"] if others else []
    elif path in folder.files:
        text, notes = _text(skill, path), []
    else:
        raise ToolError(f"The skill has no such file. Its other files are: {others or 'none'}.")
    end = call.offset + context.attempt.settings.limits.output_chars
    notes += [f"There is more: read it again with offset {end}."] if len(text) > end else []
    return "\n".join([material(text[call.offset : end], f"skill {skill.name}, {path}"), *notes])


def _text(skill: Skill, path: str) -> str:
    try:
        data = skill.folder.read(path)
    except SkillError as error:
        raise ToolError(str(error)) from error
    if not is_text(data):
        raise ToolError(f"{path} is not text. A command can use it, in {skill.folder.path}.")
    return decode(data).text
