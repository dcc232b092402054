"""Pairing codes, which give a new user access. Each works once and expires, and wrong guesses are limited."""

import secrets
import time
import unicodedata

from config.settings import Settings
from config.words import Text, Words, own
from storage import audit, people, preferences
from storage.people import Role
from storage.records.chat import Person
from storage.records.report import AuditEntry
from storage.store import Store, Tx, key

# No characters that look alike on a phone.
ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
LENGTH = 8
FIRST_CODE_S = 3600
INVITATION_S = 24 * 3600
ATTEMPTS = 5
LOCKOUT_S = 15 * 60

FIRST_CODE = key("pairing", "first")


def invite(tx: Tx, role: Role = "guest") -> str:
    """A code that makes whoever sends `/pair CODE` within `INVITATION_S` a guest or an emperor."""
    code = _new_code()
    tx.set(key("pairing", "invitation", code), role.encode(), INVITATION_S)
    return code


def announcement(store: Store, settings: Settings) -> str | None:
    """The line to print while a channel has no emperor. It repeats the live code, or makes one."""
    unruled = [name for name in settings.channels() if not people.has_emperor(store, settings, name)]
    if not unruled:
        return None

    def live_code(tx: Tx) -> str:
        code = tx.read(FIRST_CODE) or _new_code().encode()
        tx.set(FIRST_CODE, code, FIRST_CODE_S)
        return code.decode()

    return preferences.words(store, settings).line(
        "pairing.announcement",
        channels=", ".join(name.capitalize() for name in unruled),
        code=store.transact(live_code),
        minutes=FIRST_CODE_S // 60,
    )


def renew(store: Store, settings: Settings) -> None:
    """Print a new code, if the last was used or has expired and one is still needed."""
    if not store.read(FIRST_CODE) and (line := announcement(store, settings)):
        print(line, flush=True)


def pair(tx: Tx, settings: Settings, words: Words, applicant: Person, known: bool, typed: str) -> Text:
    """Answer `/pair`; an empty answer means silence. `applicant.role` counts only if they are `known`."""
    if known and applicant.role == "emperor":
        return words("pairing.already")
    code = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", typed))).upper()
    tries = key("pairing", "tries", applicant.key)
    failures = int(tx.read(tries) or 0)
    if failures > ATTEMPTS:
        return []
    role = _redeem(tx, settings, applicant, code) if failures < ATTEMPTS else None
    entry = AuditEntry(ts=time.time(), task=None, agent="gateway", action="paired", reason=applicant.key)
    if role is None:
        tx.set(tries, str(failures + 1).encode(), LOCKOUT_S)
        audit.append(tx, entry.model_copy(update={"action": "pairing_refused"}))
        if failures + 1 >= ATTEMPTS:
            return words("pairing.locked", minutes=LOCKOUT_S // 60)
        return words("pairing.wrong")
    tx.unset(tries)
    people.admit(tx, applicant.model_copy(update={"role": role}), entry.ts)
    audit.append(tx, entry.model_copy(update={"reason": f"{applicant.key} as {role}"}))
    return (
        words("pairing.emperor" if role == "emperor" else "pairing.guest") + own("\n") + words("pairing.next")
    )


def _redeem(tx: Tx, settings: Settings, applicant: Person, code: str) -> Role | None:
    if len(code) != LENGTH:
        return None
    first = secrets.compare_digest(tx.read(FIRST_CODE) or b"", code.encode())
    if first and not people.has_emperor(tx, settings, applicant.channel):
        tx.unset(FIRST_CODE)
        return "emperor"
    invitation = key("pairing", "invitation", code)
    if (role := tx.read(invitation)) is None:
        return None
    tx.unset(invitation)
    return "emperor" if role == b"emperor" else "guest"


def _new_code() -> str:
    return "".join(secrets.choice(ALPHABET) for _ in range(LENGTH))
