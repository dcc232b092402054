"""Keeping long output short."""


def cut(text: str, limit: int) -> str:
    """At most `limit` characters: the head and the tail, with a note of how much lay between."""
    if len(text) <= limit:
        return text
    return _join(text, text, len(text), limit)


def _join(head: str, tail: str, total: int, limit: int) -> str:
    note = "\n[… {} characters cut …]\n"
    half = (limit - len(note.format(total))) // 2
    if half <= 0:
        return head[:limit]
    return head[:half] + note.format(total - 2 * half) + tail[-half:]


def printable(name: str) -> str:
    """A file's name, safe to store even when it is not UTF-8."""
    return name.encode(errors="replace").decode()


class Capture:
    """The first and last `keep` bytes of a stream of any length."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self.data = bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if (excess := len(self.data) - 2 * self._keep) > 0:
            del self.data[self._keep : self._keep + excess]
            self.dropped += excess

    def text(self, limit: int) -> str:
        text = self.data.decode(errors="replace")
        return _join(text, text, len(text) + self.dropped, limit) if self.dropped else cut(text, limit)
