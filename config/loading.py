"""Reads the settings from the home folder and the environment, and says plainly what is wrong with them."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, reduce
from pathlib import Path
from typing import Any, get_args, get_origin
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from platformdirs import user_data_path
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from config.roles import AGENTS, MINISTRIES
from config.settings import CODERS, Api, KeyHeader, Language, Price, Section, Settings, language_code
from config.words import Translatable, Words, message_of, words_for

PREFIX = "SANSHENG_"
FALLBACKS = {"api_key": "ANTHROPIC_API_KEY", "base_url": "ANTHROPIC_BASE_URL"}
MISCONFIGURED = 2
"""The exit code of a process whose settings are wrong, so that restarting it would not help."""

LANGUAGE_LINE = re.compile(r"""^[ \t]*language[ \t]*=[ \t]*["'“‘]?([\w.-]+)""", re.M)

Location = tuple[str, ...]


class SettingsError(Exception):
    """The message names the key and the cure. Each argument is one line, about one fault."""

    def __str__(self) -> str:
        return "\n".join(self.args)

    def in_words(self, words: Words) -> str:
        return "\n".join(map(words.translate, self.args))


def home_folder() -> Path:
    named = os.environ.get("SANSHENG_HOME")
    return Path(named).expanduser().absolute() if named else user_data_path("sansheng")


def settings_file() -> Path:
    return home_folder() / "config.toml"


def terminal_language() -> str:
    """The language for the terminal: the setting, even in a file that does not parse, or else the locale."""
    named = [os.environ.get(f"{PREFIX}LANGUAGE", "")]
    with suppress(OSError):
        named += LANGUAGE_LINE.findall(settings_file().read_text(encoding="utf-8-sig", errors="replace"))
    named.append(next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), ""))
    return next((code for code in map(language_code, named) if code in get_args(Language)), "en")


def terminal_words() -> Words:
    return words_for(terminal_language())


def load_settings() -> Settings:
    return settings_from(_read(settings_file()))


def settings_from(written: dict[str, Any]) -> Settings:
    """The settings that this content of config.toml would give, with the environment laid over it."""
    if "home" in written:
        raise SettingsError(Translatable("settings.home", file=str(settings_file())))
    values = _without_blanks(written)
    variables = dict(_from_environment())
    for location, name in variables.items():
        _place(values, location, os.environ[name])
    model = values.setdefault("model", {})
    speaks_anthropic = isinstance(model, dict) and model.get("api", "anthropic") == "anthropic"
    for field, name in FALLBACKS.items():
        if os.environ.get(name, "").strip() and speaks_anthropic and field not in model:
            model[field] = os.environ[name]
            variables["model", field] = name
    try:
        settings = Settings.model_validate(values | {"home": home_folder()})
    except ValidationError as error:
        raise SettingsError(*(_explain(each, variables) for each in error.errors())) from None
    _check_together(settings)
    return settings


def normalise_proxy_variables() -> None:
    """Desktops write `socks://` where HTTP clients know only `socks5://`. Children inherit the change."""
    for name, value in list(os.environ.items()):
        scheme, _, rest = value.strip().partition("://")
        if name.lower() in ("all_proxy", "http_proxy", "https_proxy") and scheme.lower() == "socks":
            os.environ[name] = f"socks5://{rest}"


def expand_home(typed: str) -> Path:
    """Like `Path.expanduser`, which raises on a slip such as `~code/app`. Here that is a missing folder."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def may_use_proxy(url: str) -> bool:
    """False for a server on this machine, which the proxy in the environment may not reach."""
    return urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1")


def secrets(settings: BaseModel) -> list[str]:
    """Every secret in the settings, for redaction."""
    found = []
    for _, value in settings:
        for each in value.values() if isinstance(value, dict) else [value]:
            if isinstance(each, SecretStr):
                found.append(each.get_secret_value())
            elif isinstance(each, BaseModel):
                found += secrets(each)
    return found


def ignored_people(settings: Settings) -> list[str]:
    """A message for each entry under `emperors` or `guests` that is no id, and so lets nobody in."""
    return [
        Translatable("settings.username", key=f"{channel}.{key}", name=entry)
        for channel in settings.channels()
        for section in [getattr(settings, channel)]
        for key in ("emperors", "guests")
        for entry in getattr(section, key)
        if not section.is_id(entry)
    ]


def every_key() -> Iterator[Location]:
    """Each setting of config.toml, with NAME for an agent's, a model's or a project's name."""
    for name, field in Settings.model_fields.items():
        table = (name, "NAME") if get_origin(field.annotation) is dict else (name,)
        if section := _section(_type_at(table)):
            yield from ((*table, key) for key in section.model_fields)
        elif name != "home":
            yield table


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        # Notepad adds .txt to the name.
        if (misnamed := path.with_name(f"{path.name}.txt")).exists():
            raise SettingsError(
                Translatable("settings.misnamed", file=str(misnamed), name=path.name)
            ) from None
        return {}
    except UnicodeDecodeError:
        raise SettingsError(Translatable("settings.encoding", file=str(path))) from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(Translatable("settings.syntax", file=str(path), cause=str(error))) from None
    except OSError as error:
        raise SettingsError(
            Translatable("settings.unreadable", file=str(path), cause=str(error.strerror))
        ) from None


def _without_blanks(table: dict[str, Any]) -> dict[str, Any]:
    """People leave `token = ""` in a file to mean that there is none."""
    return {
        key: _without_blanks(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if not (isinstance(value, str) and not value.strip())
    }


def _from_environment() -> Iterator[tuple[Location, str]]:
    for name, value in os.environ.items():
        location = tuple(name.removeprefix(PREFIX).lower().split("__"))
        if not name.startswith(PREFIX) or not value.strip() or location == ("home",):
            continue
        if len(location) > 1 or location[0] in Settings.model_fields:
            yield location, name
        # Other tools may use the prefix too, so only a near miss of one of our keys is a fault.
        elif close := get_close_matches(location[0], map("__".join, every_key()), 1, cutoff=0.9):
            raise SettingsError(
                Translatable("settings.no_variable", name=name, meant=PREFIX + close[0].upper())
            )


def _place(values: dict[str, Any], location: Location, text: str) -> None:
    *tables, key = location
    for lowered in tables:
        # A variable's name has lost the capitals that a project's or a model's may have in the file.
        table = next((name for name in values if name.lower() == lowered), lowered)
        if not isinstance(values.get(table), dict):
            values[table] = {}
        values = values[table]
    wanted = _type_at(location)
    if text.lstrip().startswith(("[", "{")) and (_section(wanted) or get_origin(wanted) in (list, dict)):
        try:
            values[key] = json.loads(text)
        except ValueError:
            values[key] = text
    elif get_origin(wanted) is list:
        values[key] = [part for part in text.split(",") if part.strip()]
    else:
        values[key] = text


def _section(annotation: Any) -> type[BaseModel] | None:
    options = () if get_origin(annotation) is dict else (annotation, *get_args(annotation))
    return next((each for each in options if isinstance(each, type) and issubclass(each, BaseModel)), None)


def _type_at(location: Location) -> Any:
    annotation: Any = Settings
    for part in location:
        if get_origin(annotation) is dict:
            annotation = get_args(annotation)[1]
        elif (section := _section(annotation)) and part in section.model_fields:
            annotation = section.model_fields[part].annotation
        else:
            return None
    return annotation


def _explain(error: ErrorDetails, variables: Mapping[Location, str]) -> str:
    location = tuple(part for part in error["loc"] if isinstance(part, str) and part != "[key]")
    source = next(
        (name for at, name in variables.items() if at[: len(location)] == location), str(settings_file())
    )
    return Translatable("settings.fault", key=".".join(location), source=source, cure=_cure(error, location))


def _cure(error: ErrorDetails, location: Location) -> str:
    if error["type"] == "extra_forbidden":
        return Translatable("settings.no_setting", hint=_nearest(location))
    if location[0] == "agents" and "[key]" in error["loc"]:
        if close := get_close_matches(location[1].lower(), AGENTS, 1):
            return Translatable("settings.no_agent", hint=_meant(f"agents.{close[0]}"))
        return Translatable(
            "settings.no_agent", hint=Translatable("settings.agents", names=", ".join(AGENTS))
        )
    if location[0] == "projects" and "[key]" in error["loc"]:
        return Translatable("settings.project_name")
    if location[0] == "mcp" and "[key]" in error["loc"]:
        return Translatable("settings.mcp_name")
    if error["type"] == "list_type":
        return Translatable("settings.list")
    if error["type"] == "missing":
        return Translatable("settings.missing")
    if error["type"] == "string_pattern_mismatch" and location[-1].endswith("url"):
        return Translatable("settings.url")
    if error["type"] == "model_type":
        return Translatable("settings.section", name=".".join(location))
    cause = message_of(error["ctx"]["error"]) if error["type"] == "value_error" else error["msg"]
    return Translatable("settings.invalid", cause=cause)


def _meant(*names: str) -> str:
    either = reduce(lambda first, second: Translatable("settings.either", first=first, second=second), names)
    return Translatable("settings.meant", name=either)


def _nearest(location: Location) -> str:
    *table, key = location
    section = _section(_type_at(tuple(table)))
    known = [name for name in section.model_fields if name != "home"] if section else []
    if location == ("model", "model"):
        return _meant("model.name")
    if (location[0], key) == ("mcp", "args"):
        return Translatable("settings.mcp_args")
    if close := get_close_matches(key.lower(), known, 1):
        return _meant(".".join([*table, close[0]]))
    if key in ("language", "timezone"):
        return Translatable("settings.move_up", key=key)
    if elsewhere := [".".join(each) for each in every_key() if each[-1] == key]:
        return _meant(*elsewhere)
    return Translatable("settings.known", names=", ".join(known))


def _check_together(settings: Settings) -> None:
    if bool(settings.feishu.app_id) != bool(settings.feishu.app_secret):
        raise SettingsError(Translatable("settings.feishu_pair"))
    if settings.search.provider == "searxng" and not settings.search.base_url:
        raise SettingsError(Translatable("settings.no_searxng"))
    if settings.search.provider == "brave" and not settings.search.api_key:
        raise SettingsError(Translatable("settings.no_brave_key"))
    if settings.timezone:
        _check_zone(settings.timezone)
    _check_coders(settings)


def _check_coders(settings: Settings) -> None:
    for name, coder in settings.coders.items():
        if not (coder.command or name in CODERS):
            raise SettingsError(Translatable("settings.no_coder_command", name=name))
        if any("\0" in word for word in (*coder.command, *coder.read_only)):
            raise SettingsError(Translatable("settings.coder_nul", name=name))
    known = list(dict.fromkeys([*CODERS, *settings.coders]))
    for agent in settings.agents:
        chosen = settings.coder_of(agent)
        if chosen and agent not in MINISTRIES:
            raise SettingsError(Translatable("settings.coder_not_ministry", agent=agent))
        if chosen and chosen not in known:
            close = get_close_matches(chosen.lower(), known, 1)
            hint = _meant(close[0]) if close else Translatable("settings.choose_from", names=", ".join(known))
            raise SettingsError(Translatable("settings.no_coder", agent=agent, name=chosen, hint=hint))


def _check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        # Not Etc/GMT+8, which looks like "GMT+8" but lies eight hours west of Greenwich.
        zones = [zone for zone in available_timezones() if not zone.startswith(("Etc/", "GMT"))]
        example = (get_close_matches(name.title(), zones, 1, cutoff=0.7) or ["Asia/Shanghai"])[0]
        raise SettingsError(Translatable("settings.no_zone", name=name, example=example)) from None


class Provider(Section):
    """A preset: what `sansheng setup` offers, and what is known of the provider at an address."""

    label: str
    base_url: str
    api: Api = "anthropic"
    key_header: KeyHeader = "authorization"
    local: bool = False
    """A server that the owner runs. Its address says nothing, so setup writes its values to the file."""
    model: str | None = None
    """None where the default models apply, or the owner must name one."""
    triage_model: str | None = None
    context_tokens: int | None = None
    max_tokens: int | None = None
    images: bool | None = None
    max_completion_tokens: bool = False
    """Its Chat Completions take the output limit by that name."""
    prices: dict[str, Price] = {}


@cache
def providers() -> dict[str, Provider]:
    tables = tomllib.loads(Path(__file__).with_name("providers.toml").read_text(encoding="utf-8"))
    return {name: Provider.model_validate(table) for name, table in tables.items()}
