"""Speech to text. It takes bytes and settings, and knows nothing of chats or the store."""


class SpeechError(Exception):
    """`cause` names a message under `voice.cause` in the locales, and `detail` is its variable."""

    def __init__(self, cause: str, detail: str = "", *, transient: bool = False) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause, self.detail, self.transient = cause, detail, transient
