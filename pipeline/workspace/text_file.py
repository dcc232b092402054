"""Changes the text of a file, and keeps its encoding, byte order mark, line ends and untouched bytes."""

import re
from difflib import SequenceMatcher

from config.decoding import BOM, decode
from config.text import clean
from pipeline.workspace import WorkspaceError

NUMBER_MARK = "│"
NUMBERED = re.compile(rf"^ *\d+{NUMBER_MARK}", re.MULTILINE)
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
LINE_END = re.compile(r"\r\n?|\n")
# GB18030 reads every GBK file, but a program that expects GBK fails on the characters that it adds.
NARROWER = {"gb18030": "gbk"}


def split_lines(text: str) -> list[str]:
    """With their ends. `str.splitlines` would also break at form feeds and Unicode separators."""
    return LINE.findall(text)


def foreign_encoding(data: bytes) -> str | None:
    """The file's codec, unless it can be opened as UTF-8."""
    codec = decode(data).codec
    return None if codec == "utf-8" or data.isascii() else codec


class TextFile:
    """Its methods give the file's new bytes, or raise `WorkspaceError`.

    Old bytes are copied, never encoded again: some encodings have two spellings of one character.
    """

    def __init__(self, path: str, data: bytes) -> None:
        self._path = path
        self._codec = foreign_encoding(data) or "utf-8"
        self._errors = "surrogatepass" if self._codec.startswith("utf-16") else "surrogateescape"
        try:
            text = data.decode(self._codec, self._errors)
        except UnicodeError as error:
            raise WorkspaceError(f"{path} is damaged {self._codec} text. Mend it with a command.") from error
        self._text = text.removeprefix(BOM)
        mark = self._size(BOM) if text.startswith(BOM) else 0
        self._bom, self._body = data[:mark], data[mark:]

    def replace(self, old: str, new: str) -> bytes:
        """Put `new` in the one place where `old` stands, whichever line ends `old` is quoted with."""
        path, text = self._path, self._text
        old, new = clean(old).removeprefix(BOM), clean(new)
        if not old:
            raise WorkspaceError("The text to replace is empty. Quote some of the file, or write it whole.")
        if (NUMBERED.search(old) or NUMBERED.search(new)) and not NUMBERED.search(text):
            raise WorkspaceError(
                f"Line numbers such as 12{NUMBER_MARK} are not part of {path}. Leave them out."
            )
        any_end = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
        pattern = re.compile(any_end.join(map(re.escape, re.split(r"\r?\n", old))))
        found = pattern.search(text)
        if not found:
            raise WorkspaceError(f"That text is not in {path}. Read the file, and quote it exactly.")
        if pattern.search(text, found.start() + 1):
            raise WorkspaceError(f"That text is in {path} more than once. Quote more of the lines around it.")
        start = self._size(text[: found.start()])
        end = start + self._size(found[0])
        nearest = LINE_END.search(text, found.start())
        line_end = nearest[0] if nearest else self._usual_line_end()
        # Only an edit that quotes the file's own line ends can mean to change them.
        literal = "\r\n" in old + new and old == found[0] and "\n" in old
        new = new if literal else new.replace("\r\n", "\n")
        changed = self._merge(found[0], self._body[start:end], new, line_end, literal)
        return self._bom + self._body[:start] + changed + self._body[end:]

    def rewrite(self, content: str) -> bytes:
        """Replace the whole text. Content that has CRLF line ends is taken to mean the ends that it has."""
        content = clean(content)
        content = content.removeprefix(BOM) if self._bom else content
        literal = "\r\n" in content
        return self._bom + self._merge(self._text, self._body, content, self._usual_line_end(), literal)

    def _merge(self, old: str, old_bytes: bytes, new: str, line_end: str, literal: bool) -> bytes:
        """`new` as bytes, in which the lines that `old` has too are as they were."""
        self._check_encodable(new)
        before, after = split_lines(old), split_lines(new)
        keys = [clean(line if literal else LINE_END.sub("\n", line)) for line in before]
        offsets = [0]
        for line in before:
            offsets.append(offsets[-1] + self._size(line))
        pieces = []
        for change, first, last, start, end in SequenceMatcher(None, keys, after).get_opcodes():
            if change == "equal":
                pieces.append(old_bytes[offsets[first] : offsets[last]])
            else:
                added = "".join(after[start:end])
                pieces.append((added if literal else added.replace("\n", line_end)).encode(self._codec))
        return b"".join(pieces)

    def _check_encodable(self, new: str) -> None:
        codec, known = NARROWER.get(self._codec, self._codec), set(self._text)
        try:
            "".join(char for char in dict.fromkeys(new) if char not in known).encode(codec)
        except UnicodeEncodeError as error:
            raise WorkspaceError(
                f"Nothing was changed: {self._path} is saved as {codec}, which has no "
                f"{error.object[error.start]!r}. Do without it, or convert the file with a command."
            ) from error

    def _usual_line_end(self) -> str:
        crlf = self._text.count("\r\n")
        counts = {"\n": self._text.count("\n") - crlf, "\r\n": crlf, "\r": self._text.count("\r") - crlf}
        return max(counts, key=counts.__getitem__)

    def _size(self, text: str) -> int:
        return len(text.encode(self._codec, self._errors))
