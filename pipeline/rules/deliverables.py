"""Which of an edict's files follow its report into the chat, and in what order."""

import re

from storage.records.chat import File
from storage.records.edict import Edict

DOCUMENTS = (".pdf", ".docx", ".pptx", ".xlsx")
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
DATA = (".md", ".txt", ".csv", ".tsv", ".json", ".svg")
SCRIPTS = (".py", ".sh", ".r")
ASKS_FOR_CODE = re.compile(
    r"\b(scripts?|code|programs?|tool|app|game|python)\b|\.py\b|脚本|代码|程序|源码|工具|游戏", re.IGNORECASE
)


def _is(file: File, suffixes: tuple[str, ...]) -> bool:
    return file.name.lower().endswith(suffixes)


def scripts_behind(edict: Edict, files: list[File]) -> list[File]:
    """The scripts that only served to make documents or pictures. If code may be what is wanted, none."""
    made = DOCUMENTS + PICTURES
    if (
        ASKS_FOR_CODE.search("\n".join([edict.request, *edict.instructions]))
        or not any(_is(file, made) for file in files)
        or not all(_is(file, made + DATA + SCRIPTS) for file in files)
    ):
        return []
    given = {file.name for file in edict.attachments + edict.late_files}
    return [file for file in files if _is(file, SCRIPTS) and file.name not in given]


def with_report(edict: Edict, files: list[File]) -> list[File]:
    """Documents first, then pictures."""
    behind = scripts_behind(edict, files)
    sent = [file for file in files if file not in behind]
    return sorted(sent, key=lambda file: (not _is(file, DOCUMENTS), not _is(file, PICTURES)))


def more_on_request(edict: Edict, files: list[File]) -> bool:
    """Whether `/files` brings more than the report did: a script, or a picture that a chat compresses."""
    return bool(scripts_behind(edict, files)) or any(_is(file, PICTURES) for file in files)
