"""Avatars, and the chunks of a PNG file."""

import re
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from companion.errors import BadInput

PNG = b"\x89PNG\r\n\x1a\n"
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
MEDIA_TYPES = {"png": "image/png", "jpg": "image/jpeg", "webp": "image/webp", "gif": "image/gif"}
_MOST_CHUNKS = 100_000
_MOST_PIXELS = 64_000_000
# No SVG, which can hold a script.
_OTHER_FORMATS = {
    "jpg": re.compile(rb"\xff\xd8\xff[\xc0-\xfe](?>.*?\xff\xda).*\xff\xd9", re.DOTALL),
    "webp": re.compile(rb"RIFF....WEBPVP8[ LX]", re.DOTALL),
    "gif": re.compile(rb"GIF8[79]a.{7,}\x00;\Z", re.DOTALL),
}

Chunk = tuple[bytes, bytes]


def read_chunks(content: bytes) -> list[Chunk]:
    """Some programs add their chunks after the last one, and others leave litter there."""
    chunks: list[Chunk] = []
    at, has_ended = len(PNG), False
    while len(chunks) < _MOST_CHUNKS:
        end = at + 8 + int.from_bytes(content[at : at + 4])
        is_whole = end + 4 <= len(content)
        if not is_whole or zlib.crc32(content[at + 4 : end]) != int.from_bytes(content[end : end + 4]):
            if has_ended:
                return chunks
            raise BadInput(f"The PNG is corrupt: {'a checksum is wrong' if is_whole else 'it is cut short'}.")
        chunks.append((content[at + 4 : at + 8], content[at + 8 : end]))
        at, has_ended = end + 4, has_ended or chunks[-1][0] == b"IEND"
    raise BadInput(f"A PNG can have at most {_MOST_CHUNKS:,} chunks.")


def write_chunks(chunks: Iterable[Chunk]) -> bytes:
    """With the closing chunk last, wherever it was."""
    ordered = [*(chunk for chunk in chunks if chunk[0] != b"IEND"), (b"IEND", b"")]
    return PNG + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4) for kind, body in ordered
    )


@dataclass(frozen=True, slots=True)
class Image:
    content: bytes
    extension: str

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.extension]


def as_image(content: bytes) -> Image | None:
    """Judged by its bytes, never by its name. A PNG loses its text, which can be a whole card."""
    if not content.startswith(PNG):
        return next((Image(content, name) for name, form in _OTHER_FORMATS.items() if form.match(content)), None)
    try:
        chunks = [chunk for chunk in read_chunks(content) if chunk[0] not in TEXT_CHUNKS]
    except BadInput:
        return None
    kind, header = chunks[0]
    if kind != b"IHDR" or len(header) != 13 or not any(kind == b"IDAT" for kind, _ in chunks):
        return None
    width, height = struct.unpack_from(">II", header)
    return Image(write_chunks(chunks), "png") if 0 < width * height <= _MOST_PIXELS else None


# The picture on a PNG card of a persona that has none: 64 by 64, grey.
BLANK = Image(
    write_chunks(
        [
            (b"IHDR", struct.pack(">IIBBBBB", 64, 64, 8, 0, 0, 0, 0)),
            (b"IDAT", zlib.compress((b"\0" + b"\xb8" * 64) * 64)),
        ]
    ),
    "png",
)
