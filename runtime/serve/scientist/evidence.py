"""The recent trials as arrays, with one entry for each call."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

import numpy as np

from ....compiler.language.evaluate import Evaluator, evaluator
from ....compiler.language.ir import Term
from .seen_rows import UNKNOWABLE
from .trials import CallOutcome, Trial, TriedCall

REMEMBERED = 400
"""How many trials are kept. That bounds the cost of a task, however long the stream is."""

UNKNOWN = 0
"""The code of a word that was not seen. No set holds it."""


class CallTerm(NamedTuple):
    """A term on a call's arguments. Its values are numbers and flags, or else the codes of words."""

    term: Term
    is_coded: bool

    @property
    def name(self) -> str:
        return repr(tuple(self))


class CallEvidence:
    def __init__(self, outcomes: Sequence[CallOutcome]) -> None:
        self.outcomes = list(outcomes)
        self.words: list[Hashable] = [object()]
        """By code."""
        self.times = np.zeros(0, int)
        self.succeeded = np.zeros(0, bool)
        """These two have an entry for each trial."""
        self.trial_of = np.zeros(0, int)
        self.accepts = np.zeros((len(outcomes), 0), bool)
        """By outcome and call."""
        self.calls: list[TriedCall] = []
        self._actions = np.zeros(0, int)
        self._codes: dict[tuple[type, Hashable], int] = {}
        self._columns: dict[CallTerm, tuple[Evaluator, np.ndarray]] = {}

    def add(self, trial: Trial) -> None:
        if len(self.times) == REMEMBERED:
            self._drop_oldest()
        accepts = [[outcome in call.accepted for call in trial.calls] for outcome in self.outcomes]
        self.accepts = np.hstack([self.accepts, accepts])
        self.trial_of = np.append(self.trial_of, [len(self.times)] * len(trial.calls))
        self.times = np.append(self.times, trial.time)
        self.succeeded = np.append(self.succeeded, trial.succeeded)
        self.calls += trial.calls
        self._actions = np.append(self._actions, [self.code(call.action) for call in trial.calls])

    def _drop_oldest(self) -> None:
        dropped = int(np.searchsorted(self.trial_of, 1))
        self.times, self.succeeded = self.times[1:], self.succeeded[1:]
        self.trial_of = self.trial_of[dropped:] - 1
        self.accepts = self.accepts[:, dropped:]
        self.calls, self._actions = self.calls[dropped:], self._actions[dropped:]
        self._columns = {key: (term, values[dropped:]) for key, (term, values) in self._columns.items()}

    def code(self, word: Hashable) -> int:
        key = type(word), word  # `True` is not the word `1`
        if key not in self._codes:
            self._codes[key] = len(self.words)
            self.words.append(word)
        return self._codes[key]

    def on(self, actions: tuple[str, ...]) -> np.ndarray:
        """Whether each call is of one of some actions."""
        return reduce(np.logical_or, [self._actions == self.code(action) for action in actions])

    def column(self, column: CallTerm) -> np.ndarray:
        """A term's value on each call. Where it has none, that is NaN or `UNKNOWN`."""
        value_of, known = self._columns.get(column) or (evaluator(column.term), np.zeros(0, int))
        if len(known) < len(self.calls):
            more = []
            for call in self.calls[len(known) :]:
                try:
                    value = value_of(call.values)
                    more.append(self.code(value) if column.is_coded else _number(value))
                except UNKNOWABLE:
                    more.append(UNKNOWN if column.is_coded else math.nan)
            known = np.concatenate([known, more])
            self._columns[column] = value_of, known
        return known


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | Decimal) else math.nan
