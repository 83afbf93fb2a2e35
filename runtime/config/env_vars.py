"""Variables from the environment and from `.env` in the working directory."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from ...compiler.errors import InputError, closest
from ...compiler.files import read_text

_DOTENV = Path(".env")
_MAX_BYTES = 1_000_000
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")


def variable(name: str) -> str | None:
    """A variable's value from the environment, or else from `.env`. An empty one counts as unset."""
    return os.environ.get(name, "").strip() or _from_dotenv(name)


def required_variable(name: str, purpose: str) -> str:
    """The value of a variable that holds a key or an address, and so must be set and be plain ASCII."""
    value = variable(name)
    if value is None:
        near = closest(name, dotenv_values(stream=io.StringIO(_dotenv_text())))
        hint = ""
        # A much longer name may be a key that was pasted without its `=`, and must not be shown.
        if near and near != name and len(near) <= len(name) + 4:
            hint = f" .env has `{near}`."
        raise InputError(f"The variable {name} ({purpose}) is not set in the environment or in .env.{hint}")
    if odd := re.search(r"[^ -~]", value):
        raise InputError(
            f"The variable {name} ({purpose}) holds the character U+{ord(odd[0]):04X} at position "
            f"{odd.start() + 1}. Type or paste it again as plain text, without curly quotes."
        )
    return value


def _dotenv_text() -> str:
    # `.env` is also a common name for the folder of a virtual environment.
    return _INVISIBLE.sub("", read_text(_DOTENV, max_bytes=_MAX_BYTES)) if _DOTENV.is_file() else ""


def _from_dotenv(name: str) -> str | None:
    """The file is shared with other programs, so a broken line matters only if it holds this name."""
    readable = []
    for binding in parse_stream(io.StringIO(_dotenv_text())):
        line = binding.original.string
        if not binding.error:
            readable.append(line)
        elif found := re.search(rf"\b{re.escape(name)}\b", line):
            number = binding.original.line + line.count("\n", 0, found.start())
            raise InputError(f".env:{number}:1: write this line as {name}=value, and close any quote.")
    value = dotenv_values(stream=io.StringIO("".join(readable))).get(name)
    return (value or "").strip() or None
