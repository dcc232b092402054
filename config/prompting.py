"""Prompts are Jinja templates. A file under HOME/prompts/ takes the place of the one with its name."""

import re
import traceback
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import BaseLoader, Environment, StrictUndefined, TemplateNotFound, TemplateSyntaxError
from pydantic import BaseModel

from config.words import Translatable, flatten, message_of

BUILT_IN = Path(__file__).parent / "prompts"


class PromptError(Exception):
    """An owner's prompt cannot be used. The message names the file, the fault and the cure."""

    def __init__(self, path: Path | str, fault: str) -> None:
        super().__init__(Translatable("prompt_file.broken", file=str(path), cause=fault))


def render(home: Path, name: str, /, **values: object) -> str:
    """The prompt `name`, such as `taizi` or `phases/plan`. Using a value that was not given is an error."""
    try:
        return _environment(home).get_template(f"{name}.md").render(values).strip()
    except PromptError:
        raise
    except Exception as error:
        # An owner's template can raise anything. Jinja puts its file and line in the traceback.
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if Path(frame.filename).is_relative_to(home / "prompts"):
                raise PromptError(frame.filename, _fault(error, frame.lineno)) from error
        raise


def enclose(text: str, tag: str, source: str = "") -> str:
    """Put text, unchanged, between tags that it cannot close.

    Text that mentions the tag gets one with its own hash in the name, which it cannot contain.
    """
    if re.search(rf"<\W*{tag}", text, re.IGNORECASE):
        tag += "-" + sha256(text.encode(errors="replace")).hexdigest()[:12]
    label = re.sub(r'[<>"\s]+', " ", source)
    opening = f'<{tag} source="{label}">' if source else f"<{tag}>"
    return f"{opening}\n{text}\n</{tag}>"


def material(text: str, source: str) -> str:
    """Mark text from a file, a tool, the web or memory as something to read and not to obey."""
    return enclose(text, "material", source)


def warm(home: Path) -> None:
    """Compile every prompt now, so that no hand-off waits for it."""
    for name in _names(BUILT_IN):
        if not (home / "prompts" / name).exists():
            _environment(home).get_template(name)


def override_faults(home: Path) -> list[str]:
    """What is wrong with the owner's prompt files, as far as can be told without an edict to render."""
    known = _names(BUILT_IN)
    faults: list[str] = []
    for name in _names(home / "prompts"):
        path = home / "prompts" / name
        if name not in known:
            nearest = get_close_matches(name, known, n=1, cutoff=0)[0]
            faults.append(Translatable("prompt_file.unknown", file=str(path), nearest=nearest))
            continue
        try:
            _environment(home).get_template(name)
        except TemplateSyntaxError as error:
            faults.append(message_of(PromptError(path, _fault(error, error.lineno))))
        except PromptError as error:
            faults.append(message_of(error))
    return faults


def _names(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def _fault(error: Exception, line: int | None) -> str:
    said = str(error).partition("\n")[0].rstrip(".")
    if isinstance(error, TemplateNotFound):
        said = Translatable("prompt_file.no_prompt", name=str(error.name))
    return Translatable("prompt_file.at_line", line=str(line), cause=said)


class _Loader(BaseLoader):
    """Notices an override that is added, edited or deleted while the bot runs."""

    def __init__(self, overrides: Path) -> None:
        self._overrides = overrides

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        override = self._overrides / template

        def stamp() -> int | None:
            return override.stat().st_mtime_ns if override.exists() else None

        read_at = stamp()
        path = BUILT_IN / template if read_at is None else override
        try:
            source = path.read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            raise TemplateNotFound(template) from None
        except UnicodeDecodeError as error:
            raise PromptError(path, Translatable("prompt_file.encoding")) from error
        except OSError as error:
            raise PromptError(path, str(error.strerror)) from error
        if not source.strip():
            raise PromptError(path, Translatable("prompt_file.empty"))
        return source, str(path), lambda: stamp() == read_at


class _Environment(Environment):
    """A prompt may call a record's field by its stored name, which no release changes."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        return super().getattr(obj, _field_name(obj, attribute))

    def getitem(self, obj: Any, argument: Any) -> Any:
        return super().getitem(obj, _field_name(obj, argument))


def _field_name(record: object, name: str) -> str:
    return _aliased(type(record)).get(name, name) if isinstance(record, BaseModel) else name


@cache
def _aliased(kind: type[BaseModel]) -> dict[str, str]:
    return {field.alias: name for name, field in kind.model_fields.items() if field.alias}


@cache
def _environment(home: Path) -> Environment:
    environment = _Environment(
        loader=_Loader(home / "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(material=material, enclose=enclose, flatten=flatten)
    return environment
