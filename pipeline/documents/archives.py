"""Zip archives, which the newer Office files are too: limits, listings, and taking out one file."""

import re
from io import BytesIO
from zipfile import ZipFile, ZipInfo

from pipeline.documents.pages import ENCRYPTED, Document, Unreadable, from_pages, paginate

MB = 2**20
UNPACKED_MB = 500
MEMBER_MB = 50
MOST_MEMBERS = 20_000
ENCRYPTED_FLAG, UTF8_FLAG = 0x1, 0x800
NAMED_PARTS = 6
UNSHOWN_PARTS = {
    "Pictures, audio or video": re.compile(r"(^|/)(media|Pictures)/."),
    "Embedded files": re.compile(r"/embeddings/."),
    "The look of charts": re.compile(r"/charts/chart\w*\.xml$"),
    "The look of diagrams": re.compile(r"/diagrams/data\d*\.xml$"),
    "Drawings and text boxes on sheets": re.compile(r"^xl/drawings/drawing\d*\.xml$"),
    "Macros": re.compile(r"/vbaProject\.bin$"),
}


def is_zip(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def open_zip(data: bytes) -> ZipFile:
    """Within the limits. `zipfile` never unpacks more than the sizes that are checked here."""
    archive = ZipFile(BytesIO(data))
    members = archive.infolist()
    if len(members) > MOST_MEMBERS:
        raise Unreadable(f"holds {len(members)} files, over the limit of {MOST_MEMBERS}.")
    if (size := sum(member.file_size for member in members)) > UNPACKED_MB * MB:
        raise Unreadable(f"unpacks to {size // MB} MB, over the limit of {UNPACKED_MB} MB.")
    return archive


def listing(archive: ZipFile) -> Document:
    files = _files(archive)
    rows = [
        f"{name} ({member.file_size} bytes{', encrypted' * (member.flag_bits & ENCRYPTED_FLAG)})"
        for name, member in files.items()
    ]
    notes = ["It is a zip archive, so its files are listed. To read or search one, add /NAME to the path."]
    if any(name != member.filename and not name.isascii() for name, member in files.items()):
        notes.append('A script must open it with metadata_encoding="gb18030", or it garbles the names.')
    return from_pages(paginate(rows or ["No files."]), notes, "the contents of its files")


def unpack(data: bytes, path: str) -> bytes:
    """A file in an archive. The path may go on into an archive in that one."""
    if not is_zip(data):
        raise Unreadable("does not exist: what should hold it is neither a folder nor a zip archive.")
    archive = open_zip(data)
    files = _files(archive)
    name = path if path in files else next((name for name in files if path.startswith(name + "/")), None)
    if name is None:
        raise Unreadable("is not in the archive. Read the archive itself to see what is.")
    member = files[name]
    if member.flag_bits & ENCRYPTED_FLAG:
        raise Unreadable(ENCRYPTED)
    if member.file_size > MEMBER_MB * MB:
        raise Unreadable(f"unpacks to {member.file_size // MB} MB, over the limit of {MEMBER_MB} MB.")
    try:
        with archive.open(member) as file:
            content = file.read(member.file_size + 1)
    except NotImplementedError as error:
        raise Unreadable("is packed by a method that cannot be read. Ask for a plain zip.") from error
    return content if name == path else unpack(content, path.removeprefix(name + "/"))


def unshown_parts(archive: ZipFile) -> list[str]:
    """Notes that name what an Office file holds besides its text."""
    notes = []
    for kind, pattern in UNSHOWN_PARTS.items():
        if names := list(filter(pattern.search, archive.namelist())):
            plain = [name for name in names if re.fullmatch(r"[\w./-]{1,60}", name, re.ASCII)][:NAMED_PARTS]
            how = f" To read one, add its name to the path: /{', /'.join(plain)}"
            readable = plain and kind.startswith(("Pictures", "Embedded"))
            notes.append(f"Left out: {kind.lower()} ({len(names)}).{how if readable else ''}")
    return notes


def _files(archive: ZipFile) -> dict[str, ZipInfo]:
    return {_true_name(member): member for member in archive.infolist() if not member.is_dir()}


def _true_name(member: ZipInfo) -> str:
    """Chinese Windows writes names in its own encoding, unflagged. `zipfile` has read those as cp437."""
    name = member.orig_filename
    if not member.flag_bits & UTF8_FLAG:
        # Not `metadata_encoding`, with which one name in another encoding makes the archive unreadable.
        name = name.encode("cp437").decode("gb18030", errors="replace")
    return name.replace("\\", "/").lstrip("/")
