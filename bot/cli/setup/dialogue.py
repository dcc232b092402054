"""The setup wizard's prompts, on a terminal or from a pipe. At the end of input they raise EOFError."""

import re
import sys
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from getpass import getpass

from bot.commands.arguments import fold
from config.words import Words

_ASSIGNMENT = re.compile(r"\A(?:export\s+)?(?:[A-Z]+(?:_+[A-Z]+)+|api_key|token|app_secret)\s*=\s*")


@dataclass
class Dialogue:
    words: Words
    _early: str | None = None
    """An answer that was read before its question was asked."""

    def tell(self, key: str, /, **values: str | float) -> None:
        print(self.words.line(key, **values), flush=True)

    def ask(self, key: str, default: str = "") -> str:
        early, self._early = self._early, None
        prompt = self.words.line(key) + (f" [{default}]: " if default else ": ")
        return _cleaned(_read(prompt) if early is None else early) or default

    def url(self, key: str, default: str) -> str:
        while not re.fullmatch(r"https?://[^\s/]\S*", address := self.ask(key, default)):
            self.tell("setup.bad_url")
        return address

    def secret(self, key: str, *, known: bool) -> str:
        """Empty if the person keeps the known one, or gives none."""
        prompt = (
            f"{self.words.line(key)} {self.words.line('setup.keep_secret' if known else 'setup.hidden')}: "
        )
        typed = _cleaned(getpass(prompt) if sys.stdin.isatty() else _read(prompt))
        return "".join(typed.removeprefix("Bearer ").split())

    def choose(self, key: str, options: Mapping[str, str], default: str) -> str:
        """`options` are labels by name. The person may answer with a number, a name or a label."""
        return self.choose_some(key, options, [default], most=1)[0]

    def choose_some(self, key: str, options: Mapping[str, str], default: list[str], most: int) -> list[str]:
        numbers = {name: str(number) for number, name in enumerate(options, 1)}
        answers = {
            fold(answer): name for name, label in options.items() for answer in (label, name, numbers[name])
        }
        print(f"\n{self.words.line(key)}")
        for name, label in options.items():
            print(f"  {numbers[name]}. {label}")
        while True:
            typed = fold(self.ask("setup.choice", ",".join(numbers[name] for name in default)))
            parts = [typed] if typed in answers else re.split(r"[\s,、]+", typed)
            if len(parts) <= most and all(part in answers for part in parts):
                return list(dict.fromkeys(answers[part] for part in parts))
            self.tell("setup.bad_choice", count=len(options))

    def leave_for_fault(self, typed: str) -> bool:
        """Keep a piped answer for `after_fault` if it is one of that menu's, as a script may expect it."""
        labels = (fold(self.words.line(f"setup.{name}")) for name in ("retry", "keep"))
        if not sys.stdin.isatty() and fold(typed) in ("", "1", "2", "retry", "keep", *labels):
            self._early = typed
        return self._early is not None

    def after_fault(self, fault: str, *, skippable: bool) -> str:
        """Show the fault, and return "retry", "keep" or "skip"."""
        # The advice to edit the file and restart is for a bot that is running.
        sentences = re.split(r"(?<=\. )|(?<=。)", fault)
        self.tell(
            "setup.failed", fault="".join(each for each in sentences if "config.toml" not in each) or fault
        )
        names = ["retry", "keep", *(["skip"] if skippable else [])]
        return self.choose(
            "setup.what_now", {name: self.words.line(f"setup.{name}") for name in names}, "retry"
        )


def _read(prompt: str) -> str:
    typed = input(prompt)
    if not sys.stdin.isatty():
        print()
    return typed


def _cleaned(pasted: str) -> str:
    """Without what copying brings along: invisible marks, spaces, quotes, `export NAME=`."""
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", pasted))).strip()
    return _ASSIGNMENT.sub("", visible).strip(" \"'`“”‘’")
