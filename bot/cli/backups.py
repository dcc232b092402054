"""`sansheng backup` and `sansheng restore`."""

from pathlib import Path

from bot.supervisor import is_running
from config.loading import load_settings
from storage.backup import backup, restore
from storage.connection import opened
from storage.store import StoreError


def save(file: Path) -> None:
    with opened(load_settings()) as store:
        count = backup(store, file)
    print(f"Saved {count} keys to {file}. The settings in config.toml are not among them.")


def load(file: Path, replace: bool) -> None:
    settings = load_settings()
    if is_running(settings):
        raise StoreError("Sansheng is running. Stop it, then restore.")
    with opened(settings) as store:
        count = restore(store, file, replace=replace)
    print(f"Restored {count} keys from {file}. Open edicts go on at the next `sansheng run`.")
