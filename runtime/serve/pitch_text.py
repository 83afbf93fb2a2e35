"""Writing a pitch without a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import cycle

from ...eventlog.records import Action
from ...eventlog.serve.records import ServeBriefing
from .tools import FINISH

_FILLERS = (
    "Do consider whether this might suit you.",
    "We would gladly tell you more whenever you wish.",
    "Please ask us whatever you would like.",
    "Thank you kindly for listening.",
)


def sentence(phrase: str) -> str:
    """How a pitch says one phrase of a sheet."""
    return " ".join(f"It {phrase.rstrip('.')}.".split())


def write_pitch(
    briefing: ServeBriefing, attributes: Iterable[str], says_nothing: Callable[[str], bool]
) -> Action:
    """The attributes in the sheet's words, filled up with sentences that pass `says_nothing`."""
    fewest, _ = briefing.words or (0, 0)
    words = " ".join(sentence(briefing.sheet[name]) for name in attributes).split()
    for filler in cycle(filter(says_nothing, _FILLERS)):
        if len(words) >= fewest:
            break
        words += filler.split()
    return Action(FINISH, {"answer": " ".join(words)})
