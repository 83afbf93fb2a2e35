"""Reading text files as people save them. Every reader of a user's file starts here."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

from .errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str | Path, *, max_bytes: int | None = None) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with no byte-order mark and with `\\n` line ends."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(-1 if max_bytes is None else max_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}.") from None
    if max_bytes is not None and len(data) > max_bytes:
        raise InputError(f"{path}: is larger than the limit of {max_bytes:,} bytes.")

    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        lines = data[: error.start].decode(encoding, "replace").split("\n")
        raise InputError(
            f"{path}:{len(lines)}:{len(lines[-1]) + 1}: byte 0x{data[error.start]:02X} is not "
            f"{encoding.upper()} text. Save the file as UTF-8."
        ) from None
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file that may be too large to hold, stripped, and without the blank ones."""
    try:
        with Path(path).open("rb") as raw:
            encoding = _encoding(raw.peek(4))
            for number, line in enumerate(io.TextIOWrapper(raw, encoding), 1):
                if content := line.strip(" \t\n\ufeff\x1a"):
                    yield number, content
    except (OSError, ValueError):
        read_text(path)  # raises the error that names the place
        raise


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero half of its first character.
    if len(data) >= 2 and data[:2].count(0) == 1:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
