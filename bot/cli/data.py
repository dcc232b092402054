"""The CLI commands on stored data: status, show, audit, backup and restore. Scripts rely on their JSON."""

import json
from datetime import datetime
from pathlib import Path

from bot.channels.terminal.screen import VISIBLE
from config.loading import load_settings
from config.settings import zone
from config.words import Translatable, dollars, flatten
from storage import audit, dockets, ledger
from storage.backup import backup, restore
from storage.connection import opened, reached
from storage.locks import is_running
from storage.repair import DamagedStore, set_aside
from storage.store import StoreError


def status(as_json: bool) -> None:
    with opened(load_settings()) as store:
        edicts, decisions = dockets.open_edicts(store), dockets.open_decisions(store)
    if as_json:
        _print_json(
            {
                "edicts": [{"id": e.id, "state": e.state, "title": e.title, "held": e.held} for e in edicts],
                "decisions": [
                    {"id": d.id, "edict": d.edict, "kind": d.kind, "options": [o.label for o in d.options]}
                    for d in decisions
                ],
            }
        )
        return
    for edict in edicts:
        _print(
            f"#{edict.id:<4} {edict.state:<15} {edict.title}"
            + (f" (held: {edict.held})" if edict.held else "")
        )
    if not edicts:
        _print("No edict is open.")
    for decision in decisions:
        _print(f"\n{flatten(decision.text)}")
        for button in decision.buttons:
            _print(f"  {button.command}  {button.label}")


def show(number: int, as_json: bool) -> None:
    with opened(load_settings()) as store:
        edict, memorial = store.get(dockets.EDICTS, number), store.get(dockets.MEMORIALS, number)
        cost = ledger.edict_spend(store, number).usd
    if edict is None:
        raise _no_edict(number)
    if as_json:
        subtasks = [
            {"id": s.id, "assigned_to": s.assigned_to, "state": s.state} for s in edict.subtasks.values()
        ]
        _print_json(
            edict.model_dump(mode="json", include={"id", "state", "title", "request", "project", "report"})
            | {"held": edict.held, "cost_usd": cost, "subtasks": subtasks}
        )
    elif memorial:
        _print(memorial.text)
    else:
        _print(f"#{edict.id} {edict.title}\n{edict.state} · {dollars(cost)}\n\n{edict.request}\n")
        for subtask in edict.subtasks.values():
            _print(f"{subtask.id}  {subtask.assigned_to}  {subtask.state}  {subtask.spec.description}")


def audit_log(number: int | None, as_json: bool) -> None:
    settings = load_settings()
    with opened(settings) as store:
        entries = audit.entries(store, number)
    if number is not None and not entries:
        raise _no_edict(number)
    if as_json:
        _print_json([entry.model_dump(exclude={"handoff"}) for entry in entries])
        return
    here = zone(settings)
    for entry in entries:
        route = f"{entry.origin or ''} → {entry.to}" if entry.to else ""
        words = [entry.task and f"#{entry.task}", entry.agent, entry.action, route, *entry.reason.split()]
        _print(f"{datetime.fromtimestamp(entry.ts, here):%F %T} {' '.join(word for word in words if word)}")


def _no_edict(number: int) -> StoreError:
    return StoreError(Translatable("store.no_edict", number=number))


def _print(text: str) -> None:
    print(text.translate(VISIBLE))


def _print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def save_backup(file: Path) -> None:
    with opened(load_settings()) as store:
        count = backup(store, file)
    print(f"Saved {count} keys and the stored files to {file}. It does not hold config.toml.")


def restore_backup(file: Path, replace: bool) -> None:
    settings = load_settings()
    if is_running(settings):
        raise StoreError(Translatable("store.stop_to_restore"))
    try:
        with reached(settings) as store:
            count = restore(store, file, replace=replace)
    except DamagedStore as damage:
        with set_aside(damage.data) as aside, reached(settings) as store:
            count = restore(store, file)
        print(f"The damaged data is kept in {aside}.")
    print(f"Restored {count} keys from {file}. Open edicts go on at the next `sansheng run`.")
