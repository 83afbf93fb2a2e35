"""Telling keys from ordinary words, and keeping them out of what is shown or stored."""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import quote

MASK = "[redacted]"

_RUN = re.compile(r"[A-Za-z0-9]{20,}")
_PREFIX = re.compile(r"\b(sk-|Bearer\s)\S{4}")
_SECRET_NAME = re.compile(r"(^|[-_])(api_?key|key|token|secret|password|authorization|cookie)$", re.I)
_PLAIN_WORDS = re.compile(r"[a-z_ -]+|[A-Z_ -]+")


def looks_like_key(text: str) -> bool:
    """Whether text has the shape of a credential: a known prefix, or a long and random-looking run."""
    return bool(_PREFIX.search(text)) or any(
        not (run.isalpha() and (run.islower() or run.isupper())) for run in _RUN.findall(text)
    )


def names_a_key(name: str) -> bool:
    """Whether a header or a setting of this name usually holds a credential."""
    return bool(_SECRET_NAME.search(name))


class Redactor:
    """Masks one key wherever a server repeats it."""

    def __init__(self, key: str | None) -> None:
        key = key or ""
        escaped = json.dumps(key)[1:-1]
        forms = (key, escaped, escaped.replace("/", "\\/"), quote(key, safe=""))
        self._forms = tuple(dict.fromkeys(forms)) if key else ()
        # Local servers are given keys such as "x", "EMPTY" or "1234", which a model may well write.
        self._placeholder = len(key) < 8 or (len(key) < 12 and bool(_PLAIN_WORDS.fullmatch(key)))

    def error(self, text: str) -> str:
        """An error message without the key. A placeholder is masked only where it stands alone."""
        if not self._placeholder:
            return self.reply(text)
        for form in self._forms:
            text = re.sub(rf"(?<![\w.-]){re.escape(form)}(?![\w-])", MASK, text)
        return text

    def reply(self, value: Any) -> Any:
        """Plain data without the key. A placeholder stays, since masking it would change answers."""
        if self._placeholder:
            return value
        if isinstance(value, str):
            for form in self._forms:
                value = value.replace(form, MASK)
        elif isinstance(value, dict):
            return {self.reply(name): self.reply(item) for name, item in value.items()}
        elif isinstance(value, list):
            return [self.reply(item) for item in value]
        return value
