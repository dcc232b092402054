"""Pictures, upright and small enough for any provider. A very long one is cut into readable pieces."""

import math
from collections.abc import Iterator
from io import BytesIO

import pi_heif
from PIL import Image as Pillow
from PIL import ImageOps, UnidentifiedImageError

from pipeline.documents.pages import Document, Image, Page, Unreadable

FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "HEIF")
SIDE = 2_000
KEPT_BYTES = 2_000_000
MOST_MEGAPIXELS = 120
LONG_RATIO = 3
"""Beyond this ratio of its sides, a picture that is shrunk whole cannot be read. A phone's screen has 2.2."""
PIECE_BREADTH = 1_200
OVERLAP = 80
PIECES_AT_ONCE = 10

pi_heif.register_heif_opener()
# MOST_MEGAPIXELS is checked instead, with a plainer message.
Pillow.MAX_IMAGE_PIXELS = None


def read(data: bytes) -> Document | None:
    """None if it is not a picture."""
    try:
        opened = Pillow.open(BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        return None
    _check_size(opened)
    frames = getattr(opened, "n_frames", 1)
    if opened.format == "TIFF" and frames > 1:
        return Document(lambda start: (_frame(opened, index) for index in range(start, frames)), frames)
    notes = [f"Only the first of its {frames} frames is shown."] if frames > 1 else []
    if max(opened.size) > max(SIDE, LONG_RATIO * min(opened.size)):
        return _in_pieces(ImageOps.exif_transpose(opened), notes)
    fits = max(opened.size) <= SIDE and len(data) <= KEPT_BYTES
    if fits and opened.format in ("JPEG", "PNG") and opened.mode in ("RGB", "L") and not opened.getexif():
        opened.load()
        picture = Image("", Pillow.MIME[opened.format], data)
    else:
        picture = as_jpeg(opened)
    return Document(lambda start: [Page(picture=picture)][start:], 1, notes)


def as_jpeg(picture: Pillow.Image) -> Image:
    if picture.mode.startswith("I;16"):
        picture = picture.convert("I").point(lambda value: value / 256).convert("L")
    elif picture.mode in ("1", "P"):
        # These shrink by dropping pixels, which breaks thin strokes.
        picture = picture.convert("L" if picture.mode == "1" else "RGBA")
    picture.thumbnail((SIDE, SIDE))
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    flat, out = Pillow.new("RGB", upright.size, "white"), BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(out, "JPEG", quality=85)
    return Image("", "image/jpeg", out.getvalue())


def _check_size(picture: Pillow.Image) -> None:
    if picture.width * picture.height > MOST_MEGAPIXELS * 10**6:
        size = f"{picture.width} by {picture.height} pixels"
        raise Unreadable(f"is {size}, over the limit of {MOST_MEGAPIXELS} megapixels.")


def _frame(opened: Pillow.Image, index: int) -> Page:
    opened.seek(index)
    _check_size(opened)
    return Page(picture=as_jpeg(opened.copy()))


def _in_pieces(picture: Pillow.Image, notes: list[str]) -> Document:
    breadth, length = sorted(picture.size)
    tall = picture.height > picture.width
    span = int(SIDE * max(1, breadth / PIECE_BREADTH))
    step = span - OVERLAP
    total = math.ceil((length - OVERLAP) / step)

    def pieces(start: int) -> Iterator[Page]:
        for index in range(start, total):
            near, far = index * step, min(index * step + span, length)
            box = (0, near, breadth, far) if tall else (near, 0, far, breadth)
            yield Page(picture=as_jpeg(picture.crop(box)))

    order = "top to bottom" if tall else "left to right"
    note = f"It is very long, so it is cut into {total} pages, {order}, which overlap a little."
    return Document(pieces, total, [*notes, note], PIECES_AT_ONCE)
