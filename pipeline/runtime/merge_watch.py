"""Closes the offers that need no answer any more: those merged with git, and those left too long."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Timer

from config.settings import Settings
from pipeline.engine.engine import Engine
from pipeline.projects import ProjectError
from pipeline.projects.incoming import Incoming
from pipeline.projects.shell import HostShell
from pipeline.projects.sources import checkout
from storage import dockets, preferences
from storage.store import Store, Tx

LIMIT_S = 1
"""For all the git commands of one `look`, which blocks the supervisor. The next one checks the rest."""


class MergeWatch:
    """Polls the branches that open offers would merge into. It runs no git while no offer is open."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._unmerged_at: dict[int, str] = {}
        """By edict: the target's tip when it was last seen to lack the work."""

    def look(self) -> None:
        offers = [each for each in dockets.open_decisions(self._store) if each.kind == "offer"]
        oldest = time.time() - self._settings.limits.offer_days * 86_400
        for stale in [each for each in offers if each.asked_at < oldest]:
            self._store.transact(partial(self._expire, stale.id))
            offers.remove(stale)
        # Newest first, so that a follow-up closes the offers of the edicts that it builds on.
        ids = sorted({each.edict for each in offers if each.edict}, reverse=True)
        self._unmerged_at = {id: tip for id, tip in self._unmerged_at.items() if id in ids}
        if not ids:
            return
        host = HostShell(preferences.in_force(self._store, self._settings))
        timer = Timer(LIMIT_S, host.stop.set)
        timer.start()
        try:
            self._look_at(host, ids)
        finally:
            timer.cancel()
            timer.join()

    def _look_at(self, host: HostShell, ids: list[int]) -> None:
        tips: dict[tuple[Path, str], str | None] = {}
        for edict in self._store.many(dockets.EDICTS, ids):
            publication, name = edict.publication, edict.project or ""
            repo = checkout(host.settings, name) if name in host.settings.projects else None
            if not (repo and publication and publication.merge and (target := publication.merge.target)):
                continue
            with suppress(ProjectError, OSError):
                if (repo, target) not in tips:
                    tips[repo, target] = host.resolve(repo, f"refs/heads/{target}")
                if (tip := tips[repo, target]) is None or self._unmerged_at.get(edict.id) == tip:
                    continue
                incoming = Incoming.of(host, repo, target, publication.commit)
                if host.stop.is_set():
                    return
                if incoming and not incoming.paths:
                    self._store.transact(partial(self._close, edict.id))
                else:
                    self._unmerged_at[edict.id] = tip

    def _close(self, id: int, tx: Tx) -> None:
        Engine(tx, self._settings).merged_by_hand(id)

    def _expire(self, decision: int, tx: Tx) -> None:
        Engine(tx, self._settings).expire_offer(decision)
