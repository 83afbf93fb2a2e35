"""Reading text files as people save them. Every reader of a user's file starts here.

`json.detect_encoding` tells UTF-8, UTF-16 and UTF-32 apart by a byte-order mark or by the zero bytes of the
first character. It never guesses a legacy code page, so such a file gives an error instead of wrong letters.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from functools import partial
from json import detect_encoding
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import InputError

MAX_DATA_BYTES = 200_000_000

_BYTE_ORDER_MARK = "\ufeff"
_DOS_END_OF_FILE = "\x1a"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""Of .xlsx, and of .xls and workbooks with a password, which the reader then asks to have saved again."""


class WrongEncoding(InputError):
    """A file is not text in the encoding that it was read in."""


def read_text(path: str | Path, *, max_bytes: int = MAX_DATA_BYTES) -> str:
    """The text of a file, with no byte-order mark and with `\\n` line ends.

    Raises `InputError` if the file cannot be read, is longer than `max_bytes`, or is not Unicode text.
    """
    return _decoded(path, _read_bytes(path, max_bytes))


def read_data(path: str | Path, encoding: str = "") -> str | bytes:
    """The text of a file as `read_text` gives it, or in a stated `encoding`. Of a workbook, its bytes."""
    data = _read_bytes(path, MAX_DATA_BYTES)
    return data if data.startswith(_WORKBOOK_SIGNATURES) else _decoded(path, data, encoding)


def _read_bytes(path: str | Path, max_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            size = _within(path, os.fstat(file.fileno()).st_size, max_bytes)
            data = file.read() if size else file.read(max_bytes + 1)  # a pipe or a device has no size
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}.") from None
    _within(path, len(data), max_bytes)
    return data


def _within(path: str | Path, size: int, max_bytes: int) -> int:
    if size > max_bytes:
        raise InputError(f"{path}: is larger than the limit of {max_bytes:,} bytes.")
    return size


def _decoded(path: str | Path, data: bytes, encoding: str = "") -> str:
    try:
        text = data.decode(encoding or detect_encoding(data))
    except UnicodeDecodeError as error:
        lines = normalized(error.object[: error.start].decode(encoding or error.encoding)).split("\n")
        raise WrongEncoding(
            f"{path}:{len(lines)}:{len(lines[-1]) + 1}: byte 0x{error.object[error.start]:02X} is not "
            f"{(encoding or error.encoding).upper()} text. Save the file as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise WrongEncoding(f"`{encoding}` is not an encoding of text.") from None
    return normalized(text)


def read_lines(path: str | Path, *, max_bytes: int = MAX_DATA_BYTES) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file that may be too large to hold, stripped, and without the blank ones."""
    try:
        with Path(path).open("rb") as file:
            _within(path, os.fstat(file.fileno()).st_size, max_bytes)
            text, read = io.TextIOWrapper(file, detect_encoding(file.peek(4))), 0
            for number, line in enumerate(iter(partial(text.readline, max_bytes + 1), ""), 1):
                read = _within(path, read + len(line), max_bytes)
                # Files that were concatenated have these marks in the middle too.
                content = line.strip(f" \t\n{_BYTE_ORDER_MARK}{_DOS_END_OF_FILE}")
                if content:
                    yield number, content
    except (OSError, ValueError):
        read_text(path, max_bytes=max_bytes)  # raises the error that names the place
        raise


def normalized(text: str) -> str:
    """The text with no byte-order mark and with `\\n` line ends."""
    text = text.lstrip(_BYTE_ORDER_MARK).removesuffix(_DOS_END_OF_FILE)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def scratch_folder(folder: Path) -> TemporaryDirectory[str]:
    """Where to write what will be moved into a folder, which need not be made until that has succeeded."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    return TemporaryDirectory(dir=nearest, prefix=".writing-")
