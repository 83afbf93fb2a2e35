"""Keys: reading them from the environment or `.env`, telling them from words, and masking them."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from dotenv import dotenv_values
from dotenv.parser import parse_stream

from ...compiler.errors import InputError, closest
from ...compiler.files import read_text
from ...eventlog.encoding import encode

T = TypeVar("T")

MASK = "[redacted]"

_RUN = re.compile(r"[A-Za-z0-9]{20,}")
_PREFIX = re.compile(r"\b(sk-|Bearer\s)\S{4}")
_SECRET_NAME = re.compile(r"(^|[-_])(api_?key|key|token|secret|password|authorization|cookie)$", re.I)
_KEY_VALUE = re.compile(r"(?![/~.$])(?=.*\d|.{20})[!-~]{12,}")
"""Not a path, a reference to another variable, or a plain word."""
_PLAIN_WORDS = re.compile(r"[a-z_ -]+|[A-Z_ -]+")


def looks_like_key(text: str) -> bool:
    """Whether text has the shape of a credential: a known prefix, or a long and random-looking run."""
    return bool(_PREFIX.search(text)) or any(
        not (run.isalpha() and (run.islower() or run.isupper())) for run in _RUN.findall(text)
    )


def names_a_key(name: str) -> bool:
    """Whether a header or a setting of this name usually holds a credential."""
    return bool(_SECRET_NAME.search(name))


def known_keys(*names: str | None) -> list[str]:
    """The values, in the environment and in `.env`, of these variables and of all named like a key."""
    variables = list(os.environ.items())
    with suppress(InputError):  # whoever needs a key from it will say why it cannot be read
        variables += (
            (each.key or "", each.value or "") for each in parse_stream(io.StringIO(_dotenv_text()))
        )
    return [
        value.strip()
        for name, value in variables
        if name in names or (names_a_key(name) and _KEY_VALUE.fullmatch(value.strip()))
    ]


def masked_command(command: Sequence[str]) -> list[str]:
    """A command without the keys that are known, that look like one, or that follow a flag for one."""
    masked, redactor = [], Redactor(known_keys())
    for before, word in pairwise(["", *command]):
        name, is_pair, value = word.rpartition("=")
        is_named = names_a_key(name if is_pair else before if before.startswith("-") else "")
        is_key = _PREFIX.search(word) or (is_named and _KEY_VALUE.fullmatch(value))
        masked.append(f"{name}{is_pair}{MASK}" if is_key else redactor.reply(word))
    return masked


class Redactor:
    """Masks some keys, as they are and as JSON or a URL would write them."""

    def __init__(self, keys: Iterable[str | None] = ()) -> None:
        self._forms: list[str] = []
        self._placeholders: list[str] = []
        for key in sorted(set(filter(None, keys)), key=len, reverse=True):
            escaped = json.dumps(key)[1:-1]
            # Local servers are given keys such as "x", "EMPTY" or "1234", which a model may well write.
            is_placeholder = len(key) < 8 or (len(key) < 12 and _PLAIN_WORDS.fullmatch(key))
            forms = self._placeholders if is_placeholder else self._forms
            forms += dict.fromkeys((key, escaped, escaped.replace("/", "\\/"), quote(key, safe="")))
        self._encoded = [form.encode(errors="replace") for form in self._forms]

    def finds(self, data: bytes) -> bool:
        return any(form in data for form in self._encoded)

    def error(self, text: str) -> str:
        """An error message without the keys. A placeholder is masked only where it stands alone."""
        for form in self._placeholders:
            text = re.sub(rf"(?<![\w.-]){re.escape(form)}(?![\w-])", MASK, text)
        return self.reply(text)

    def reply(self, value: Any) -> Any:
        """Plain data without the keys. A placeholder stays, since masking it would change answers."""
        if not self._forms:
            return value
        if isinstance(value, str):
            for form in self._forms:
                value = value.replace(form, MASK)
        elif isinstance(value, dict):
            return {self.reply(name): self.reply(item) for name, item in value.items()}
        elif isinstance(value, list | tuple):
            return [self.reply(item) for item in value]
        return value

    def record(self, record: T) -> T:
        """A struct of the log without the keys."""
        if not self._forms or not self.finds(encode(record)):
            return record
        return msgspec.convert(self.reply(msgspec.to_builtins(record)), type(record))

    def file(self, data: bytes) -> bytes:
        """A file's bytes without the keys. Its length stays, so that a database is still whole."""
        for form in self._encoded:
            data = data.replace(form, b"*" * len(form))
        return data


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
