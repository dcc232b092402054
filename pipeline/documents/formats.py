"""Tells a file's format from its content, and hands it to its parser. Only that parser is imported."""

from mimetypes import guess_type
from zipfile import ZipFile

from config.decoding import decode, is_text
from pipeline.documents import archives
from pipeline.documents.pages import ENCRYPTED, Document, Unreadable, from_pages, paginate

OLD_OFFICE = b"\xd0\xcf\x11\xe0"
ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
PDF, RTF = b"%PDF-", b"{\\rtf"
UNKNOWN = (
    "is damaged, or is binary data of a kind that cannot be read. Text, PDF, Word, Excel, PowerPoint, "
    "pictures and zip archives can."
)


def is_plain_text(data: bytes) -> bool:
    """PDF and RTF files can be all ASCII."""
    return is_text(data) and not data[:100].lstrip().startswith((PDF, RTF))


def is_media(name: str) -> bool:
    """By its name: a picture, a sound or a film, in which a search would find no words."""
    return (guess_type(name)[0] or "").startswith(("image/", "audio/", "video/"))


def open_document(data: bytes, *, sees: bool = False, draw: bool = False, layout: bool = False) -> Document:
    """The options are those of `pdf.read`."""
    if is_plain_text(data):
        return from_pages(paginate(decode(data).text.splitlines()), [])
    if archives.is_zip(data):
        return _packaged(data, archives.open_zip(data))
    if data.startswith(OLD_OFFICE) or data[:100].lstrip().startswith(RTF):
        return _packaged(data, None)
    if PDF in data[:1024]:
        from pipeline.documents import pdf

        return pdf.read(data, sees=sees, draw=draw, layout=layout)
    from pipeline.documents import pictures

    if document := pictures.read(data):
        return document
    raise Unreadable(UNKNOWN)


def _packaged(data: bytes, archive: ZipFile | None) -> Document:
    import anydoc

    from pipeline.documents import office

    kind = anydoc.format_from_bytes(data)
    if kind is None or kind == "pdf":
        if archive:
            return archives.listing(archive)
        raise Unreadable(ENCRYPTED if ENCRYPTED_OFFICE in data else UNKNOWN)
    if kind == "xlsx":
        from pipeline.documents import spreadsheets

        if workbook := spreadsheets.read_xlsx(data, archive) if archive else spreadsheets.read_xls(data):
            return workbook
    try:
        return office.read(data, kind, archive)
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"is too large or too deeply nested to read ({error.limit}).") from error
    except Exception as error:
        # office-oxide has one class for every fault.
        if "encrypted" in str(error).lower():
            raise Unreadable(ENCRYPTED) from error
        raise
