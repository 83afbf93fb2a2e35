"""The error for anything that a person wrote and can put right."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

# What other languages call our words. By spelling alone, `bool` would be taken for a table named `book`.
_SYNONYMS = {
    "flag": ("bool", "boolean"),
    "decimal": ("float", "double", "real", "number", "money"),
    "text": ("str", "string"),
    "choice": ("enum", "category"),
    "count": ("len", "length", "size"),
    "rising": ("increasing", "up", "positive"),
    "falling": ("decreasing", "down", "negative"),
}


class InputError(Exception):
    """A file, a name or an option is wrong. The message names the place and the cause."""


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely misspells."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the likely word, or else the choices."""
    choices = list(dict.fromkeys(known))
    synonyms = [ours for ours in choices if name.casefold() in _SYNONYMS.get(ours, ())]
    match = synonyms[0] if synonyms else closest(name, choices)
    if match:
        return f"Did you mean `{match}`?"
    if not choices:
        return "There are none to choose from."
    more = f" and {len(choices) - 20} more" if len(choices) > 20 else ""
    return f"Choose from: {', '.join(choices[:20])}{more}."
