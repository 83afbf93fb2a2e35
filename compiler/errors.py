"""The error for anything that a person wrote and can put right."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A file, a name or an option is wrong. The message names the place and the cause."""


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely misspells."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the likely spelling, or else the choices."""
    choices = list(dict.fromkeys(known))
    if match := closest(name, choices):
        return f"Did you mean `{match}`?"
    if not choices:
        return "There are none to choose from."
    more = f" and {len(choices) - 20} more" if len(choices) > 20 else ""
    return f"Choose from: {', '.join(choices[:20])}{more}."
