"""`sansheng doctor`: checks each part of an installation, whatever is wrong with the others."""

import shutil
import stat
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Event
from typing import Literal

from redis import RedisError

from bot.channels import registry
from bot.channels.protocol import ChannelError
from config import logs
from config.loading import (
    SettingsError,
    ignored_people,
    load_settings,
    secrets,
    settings_file,
    terminal_language,
)
from config.prompting import override_faults
from config.roles import AGENTS, AgentId
from config.settings import CODERS, Settings
from config.templates.library import load_library
from config.words import Words, flatten, message_of, words_for
from pipeline import skills
from pipeline.mcp import ServerError
from pipeline.mcp.servers import Servers, describe
from pipeline.model.endpoint import endpoint_of
from pipeline.model.prices import is_priced
from pipeline.model.protocol import ModelError
from pipeline.projects import ProjectError, check, head
from pipeline.sandbox.bubblewrap import apparmor_cure
from pipeline.sandbox.protocol import SandboxError
from pipeline.sandbox.registry import choose, passed_over
from pipeline.sandbox.self_test import SelfTest, self_test
from pipeline.speech.transcribers import can_run_locally
from storage import people, preferences
from storage.connection import opened, risks
from storage.relocation import probe
from storage.store import Store, StoreError

MARKS = {"ok": "✓", "note": "!", "fault": "✗"}


@dataclass(frozen=True)
class Diagnosis:
    level: Literal["ok", "note", "fault"]
    text: str
    """For a fault, with its cure. It may be a `Translatable`."""


def doctor() -> int:
    """1 if there is a fault. A note is no fault."""
    language = terminal_language()
    try:
        configured = load_settings()
    except SettingsError as error:
        words = words_for(language)
        print(f"{MARKS['fault']} {words.line('doctor.part.settings')}: {error.in_words(words)}")
        return 1
    settings, stored = _open_store(configured.model_copy(update={"language": language}))
    words, found = words_for(settings.language), Counter[str]()

    def findings() -> Iterator[tuple[str, Diagnosis]]:
        yield from (("settings", each) for each in settings_findings(settings, words))
        yield from stored
        for part, examine in CHECKS.items():
            yield from ((part, each) for each in examine(settings, words))

    for part, finding in findings():
        found[finding.level] += 1
        text = without_secrets(settings, words.translate(finding.text))
        print(f"{MARKS[finding.level]} {words.line(f'doctor.part.{part}')}: {text}", flush=True)
    summary = (
        "doctor.faults" if found["fault"] else "doctor.only_notes" if found["note"] else "doctor.healthy"
    )
    print("\n" + words.line(summary, count=found["fault"]))
    return 1 if found["fault"] else 0


def _open_store(configured: Settings) -> tuple[Settings, list[tuple[str, Diagnosis]]]:
    """The settings with the chat's choices in force, where the store can say what those are."""
    try:
        with opened(configured) as store:
            settings = preferences.in_force(store, configured)
            words = words_for(settings.language)
            unruled = [name for name in settings.channels() if not people.has_emperor(store, settings, name)]
            which = "doctor.external" if settings.redis.url else "doctor.embedded"
            unpaired = [words.line("doctor.unpaired", channel=_label(words, name)) for name in unruled]
            return settings, [
                ("store", Diagnosis("ok", words.line(which))),
                ("store", _files_finding(store, settings, words)),
                *(("store", Diagnosis("note", risk)) for risk in risks(store)),
                *(("channels", Diagnosis("note", text)) for text in unpaired),
            ]
    except StoreError as error:
        cure = message_of(error)
    except RedisError as error:
        cure = words_for(configured.language).line("doctor.store_failed", cause=str(error))
    return configured, [("store", Diagnosis("fault", cure))]


def _label(words: Words, channel: str) -> str:
    return words.line(f"doctor.channel.{channel}")


def _files_finding(store: Store, settings: Settings, words: Words) -> Diagnosis:
    backend = store.files.backend
    probe(backend)
    if settings.s3:
        return Diagnosis("ok", words.line("doctor.files_in_s3", place=backend.place))
    if not settings.redis.url:
        return Diagnosis("ok", words.line("doctor.files_in_home"))
    megabytes = round(sum(file.size or 0 for file in store.files.written()) / 1e6)
    return Diagnosis("note", words.line("doctor.files_in_redis", megabytes=megabytes))


def distinct_agents(settings: Settings) -> list[AgentId]:
    """One agent for each combination of model, address, format and key."""
    first: dict[object, AgentId] = {}
    for agent in AGENTS:
        own = settings.agent(agent)
        first.setdefault((settings.model_of(agent), own.base_url, own.api, own.api_key, own.effort), agent)
    return list(first.values())


def without_secrets(settings: Settings, text: str) -> str:
    logs.conceal(secrets(settings))
    return logs.redact(text)


def settings_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    yield from (Diagnosis("fault", fault) for fault in ignored_people(settings))
    path = settings_file()
    if not path.exists():
        yield Diagnosis("ok", words.line("doctor.no_file", file=str(path)))
        return
    yield Diagnosis("ok", str(path))
    if stat.S_IMODE(path.stat().st_mode) & 0o077:
        yield Diagnosis("note", words.line("doctor.exposed", file=str(path)))


def model_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    users: list[tuple[Settings, AgentId]] = [(settings, agent) for agent in distinct_agents(settings)]
    if settings.fallback:
        users.append((settings.on_fallback(), "zhongshu"))
    said = set()
    for finding in (each for pair in users for each in _one_model(*pair, words)):
        if finding not in said:
            said.add(finding)
            yield finding


def _one_model(settings: Settings, agent: AgentId, words: Words) -> Iterator[Diagnosis]:
    from pipeline.agents import fitness

    model = settings.model_of(agent)
    name = words.line("doctor.fallback", model=model) if settings.model is settings.fallback else model
    # One try cannot show that a model never manages it, so only the provider's refusal is a fault.
    match fitness.tool_loop(settings, agent):
        case ModelError(detail=cure):
            yield Diagnosis("fault", cure)
        case _ if fault := fitness.window_fault(settings, agent):
            yield Diagnosis("fault", fault.detail)
        case True:
            yield Diagnosis("ok", words.line("doctor.can_serve", model=name))
        case False:
            yield Diagnosis("ok", words.line("doctor.answers", model=name))
            yield Diagnosis("note", words.line("doctor.cannot_serve", model=model))
    if not is_priced(endpoint_of(settings, agent)):
        yield Diagnosis("note", words.line("doctor.unpriced", model=model))


def channel_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    if not settings.channels():
        yield Diagnosis("note", words.line("doctor.no_channel"))
    for name in settings.channels():
        try:
            yield Diagnosis("ok", f"{_label(words, name)}: {words.translate(registry.check(settings, name))}")
        except ChannelError as error:
            yield Diagnosis("fault", f"{_label(words, name)}: {words.translate(error)}")


def sandbox_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    def result(test: SelfTest) -> str:
        if test.trouble:
            return words.line("doctor.self_test_trouble", cause=test.trouble)
        names = (words.line(f"doctor.refusal.{name}") for name in test.allowed or test.refused)
        key = "doctor.self_test_passed" if test.passed else "doctor.self_test_failed"
        return words.line(key, tried=words.line("doctor.separator").join(names))

    def with_cure(name: str, cause: str) -> str:
        cure = apparmor_cure(cause) if name == "bubblewrap" else None
        said = words.translate(cause)
        return words.line("doctor.apparmor", cause=said.rstrip(".。"), command=cure) if cure else said

    try:
        sandbox = choose(settings.sandbox.mode)
    except SandboxError as error:
        yield Diagnosis("fault", with_cure(settings.sandbox.mode, message_of(error)))
        return
    if sandbox.confines:
        test = self_test(sandbox)
        text = words.line("doctor.self_tested", name=sandbox.name, result=result(test))
        yield Diagnosis("ok" if test.passed else "fault", text)
    else:
        yield Diagnosis("ok", sandbox.name)
    for name, why in passed_over(settings.sandbox.mode).items():
        cause = with_cure(name, why) if isinstance(why, str) else result(why)
        yield Diagnosis("note", words.line("doctor.passed_over", name=name, cause=cause))
    yield from (Diagnosis("note", gap) for gap in sandbox.describe())


def coder_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    """Each coding agent is tried once on each model that it is set to use."""
    users: dict[tuple[str, str, str], list[AgentId]] = {}
    for agent in settings.agents:
        if name := settings.coder_of(agent):
            endpoint = endpoint_of(settings, agent)
            users.setdefault((name, endpoint.model, endpoint.route), []).append(agent)
    for (name, model, _), agents in users.items():
        from pipeline.coders import CoderError
        from pipeline.coders.trial import try_coder

        values = {"coder": CODERS.get(name, name), "name": name, "model": model, "agents": ", ".join(agents)}
        try:
            if try_coder(settings, agents[0]):
                yield Diagnosis("ok", words.line("doctor.coder_works", **values))
            else:
                yield Diagnosis("note", words.line("doctor.coder_made_no_call", **values))
        except (CoderError, SandboxError) as error:
            yield Diagnosis("fault", words.translate(error).replace("\n", "\n    "))


def git_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    git = shutil.which("git")
    done = subprocess.run([git, "--version"], capture_output=True, text=True, check=False) if git else None
    if done and done.returncode == 0:
        yield Diagnosis("ok", done.stdout.strip())
    else:
        yield Diagnosis("fault", words.line("doctor.no_git"))


def project_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    if not settings.projects:
        yield Diagnosis("ok", words.line("doctor.none"))
    for name in settings.projects:
        fault = check(settings, name)
        yield Diagnosis("fault", fault) if fault else _tried(settings, words, name)


def _tried(settings: Settings, words: Words, name: str) -> Diagnosis:
    """Runs the project's commands, or those found in its files. Only the owner's own can be a fault."""
    from pipeline.rules.trial import cure, details, outcome
    from pipeline.sandbox.protocol import SandboxError
    from pipeline.steps.trial import find_commands, has_commands, try_commands, try_found
    from pipeline.workspace import WorkspaceError
    from pipeline.workspace.scope import Scope
    from storage.records.work import Snapshot

    try:
        commit = head(settings, name)
        with opened(settings) as store:
            scope, start = Scope(store, settings, Event(), None, name), Snapshot(commit=commit, base=commit)
            if has_commands(scope):
                trial = try_commands(scope, start, afresh=True)
            elif (found := find_commands(scope, commit)).tools:
                trial = try_found(scope, start, found, afresh=True)
            else:
                return Diagnosis("ok", words.line("doctor.no_commands", name=name))
    except ProjectError as error:
        return Diagnosis("fault", str(error))
    except (StoreError, RedisError, SandboxError, WorkspaceError, OSError) as error:
        return Diagnosis("note", words.line("doctor.untried", name=name, cause=message_of(error)))
    lines = [outcome(words, name, trial), *map(flatten, details(words, name, trial))]
    lines += [flatten(cure(words, name, trial))] if trial.problem else []
    lines += [words.line("doctor.found", name=name)] if trial.tools and not trial.problem else []
    text = "\n    ".join(lines)
    if trial.problem in ("setup", "test") and not trial.tools:
        return Diagnosis("fault", text)
    return Diagnosis(
        "note" if trial.problem or trial.missing or (trial.run and trial.run.exit_code) else "ok", text
    )


def prompt_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    faults = override_faults(settings.home)
    yield from [Diagnosis("fault", fault) for fault in faults] or [
        Diagnosis("ok", words.line("doctor.sound"))
    ]


def template_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    library = load_library(settings.home, settings.language)
    yield Diagnosis("ok", words.line("doctor.usable", count=len(library.templates)))
    yield from (Diagnosis("fault", flatten(fault)) for fault in library.faults.values())


def voice_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    """A service is not tried, because it would charge for a recording."""
    voice = settings.voice
    if voice.url:
        yield Diagnosis("ok", words.line("doctor.voice_service", url=voice.url))
    elif voice.model and can_run_locally():
        yield Diagnosis("ok", f"faster-whisper, {voice.model}")
    elif voice.model:
        yield Diagnosis("fault", words.line("voice.cause.not_installed"))
    elif voice.api_key:
        yield Diagnosis("fault", words.line("doctor.voice_no_url"))


def skill_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    libraries = [skills.load(settings, None, None, Event())]
    for name in settings.projects:
        # A project that cannot be fetched has its own finding.
        with suppress(ProjectError, OSError):
            libraries.append(skills.load(settings, name, head(settings, name), Event()))
    usable = {skill.folder.path for library in libraries for skill in library.skills.values()}
    yield Diagnosis("ok", words.line("doctor.usable", count=len(usable)))
    faults = (flatten(fault.text(words)) for library in libraries for fault in library.faults)
    yield from (Diagnosis("fault", text) for text in dict.fromkeys(faults))


def mcp_findings(settings: Settings, words: Words) -> Iterator[Diagnosis]:
    if not settings.mcp:
        yield Diagnosis("ok", words.line("doctor.none"))
        return
    try:
        with opened(settings) as store, closing(Servers(store, settings, Event())) as servers:
            for name in settings.mcp:
                listing = servers.listing(name, afresh=True)
                if listing.fault:
                    fault = ServerError(listing.fault, listing.detail)
                    yield Diagnosis("fault", flatten(fault.text(words, name)).replace("\n", "\n    "))
                    continue
                works, *advice = map(flatten, describe(settings, words, name, listing))
                yield from [Diagnosis("ok", works), *(Diagnosis("note", text) for text in advice)]
    except (StoreError, RedisError) as error:
        yield Diagnosis("note", words.line("mcp.not_checked", detail=message_of(error)))


CHECKS = {
    "model": model_findings,
    "channels": channel_findings,
    "sandbox": sandbox_findings,
    "coders": coder_findings,
    "git": git_findings,
    "projects": project_findings,
    "voice": voice_findings,
    "prompts": prompt_findings,
    "templates": template_findings,
    "skills": skill_findings,
    "mcp": mcp_findings,
}
