"""`sansheng doctor`: every part is checked, whatever is wrong with the others."""

from collections.abc import Iterator

from redis import RedisError

from bot.cli import checks
from bot.cli.checks import Diagnosis
from config.loading import SettingsError, load_settings
from config.settings import Settings
from config.words import words_for
from storage import people, preferences
from storage.connection import opened, risks
from storage.store import StoreError

MARKS = {"ok": "✓", "note": "!", "fault": "✗"}
CHECKS = {
    "model": checks.model_findings,
    "channels": checks.channel_findings,
    "sandbox": checks.sandbox_findings,
    "git": checks.git_findings,
    "projects": checks.project_findings,
    "prompts": checks.prompt_findings,
    "templates": checks.template_findings,
}


def doctor() -> int:
    """1 if there is a fault. A note is no fault."""
    try:
        configured = load_settings()
    except SettingsError as error:
        print(f"{MARKS['fault']} {words_for('en').line('doctor.part.settings')}: {error}")
        return 1
    settings, stored = _open_store(configured)
    words, faults = words_for(settings.language), 0

    def findings() -> Iterator[tuple[str, Diagnosis]]:
        yield from (("settings", each) for each in checks.settings_findings(settings, words))
        yield from stored
        for part, check in CHECKS.items():
            yield from ((part, each) for each in check(settings, words))

    for part, finding in findings():
        faults += finding.level == "fault"
        text = checks.without_secrets(settings, finding.text)
        print(f"{MARKS[finding.level]} {words.line(f'doctor.part.{part}')}: {text}", flush=True)
    print("\n" + words.line("doctor.faults" if faults else "doctor.healthy", count=faults))
    return 1 if faults else 0


def _open_store(configured: Settings) -> tuple[Settings, list[tuple[str, Diagnosis]]]:
    """The settings with the chat's choices in force, where the store can say what those are."""
    try:
        with opened(configured) as store:
            settings = preferences.in_force(store, configured)
            words = words_for(settings.language)
            unruled = [name for name in settings.channels() if not people.has_emperor(store, settings, name)]
            which = "doctor.external" if settings.redis.url else "doctor.embedded"
            unpaired = [words.line("doctor.unpaired", channel=name.capitalize()) for name in unruled]
            return settings, [
                ("store", Diagnosis("ok", words.line(which))),
                *(("store", Diagnosis("note", risk)) for risk in risks(store)),
                *(("channels", Diagnosis("note", text)) for text in unpaired),
            ]
    except StoreError as error:
        cure = str(error)
    except RedisError as error:
        cure = words_for(configured.language).line("doctor.store_failed", cause=str(error))
    return configured, [("store", Diagnosis("fault", cure))]
