"""Closed questions about a field, which can be answered exactly, and the most telling of them."""

from __future__ import annotations

import operator
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from .episode import FieldKind
from .pages import mentions, words

Values = Mapping[str, str]
"""A row's value of each field, as it is written."""

COMPARISONS = {
    "==": "equal to",
    "!=": "other than",
    "<": "less than",
    "<=": "at most",
    ">": "more than",
    ">=": "at least",
    "contains": "inclusive of",
}
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_NUMBER = re.compile(r"\s*([-+]?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?)[^0-9]*")
_SENTENCE = re.compile(rf"Is its (\w+) ({'|'.join(COMPARISONS.values())}) (.*)\?")


class Question(NamedTuple):
    field: str
    comparison: str
    value: str

    def __str__(self) -> str:
        return f"Is its {self.field} {COMPARISONS[self.comparison]} {self.value}?"

    @classmethod
    def read(cls, sentence: str) -> Question | None:
        """The question whose `str` this is, if there is one."""
        match = _SENTENCE.fullmatch(sentence)
        if not match:
            return None
        return cls(match[1], next(sign for sign, said in COMPARISONS.items() if said == match[2]), match[3])

    def problem(self, kind: FieldKind) -> str | None:
        """Why it cannot be asked of a field of this kind."""
        if kind != "number":
            return (
                f"`{self.field}` is not a number, so it has no order." if self.comparison in ORDERS else None
            )
        if self.comparison == "contains":
            return f"`{self.field}` is a number, so it contains nothing."
        return None if number(self.value) is not None else f"Compare `{self.field}` with one plain number."

    def holds(self, values: Values, kind: FieldKind) -> bool:
        """The answer for one row. The question must have no `problem`."""
        own = values[self.field]
        if self.comparison == "contains":
            return mentions(words(own), words(self.value))
        read = number if kind == "number" else words
        compare = {"==": operator.eq, "!=": operator.ne, **ORDERS}[self.comparison]
        return bool(compare(read(own), read(self.value)))


def number(text: str) -> Decimal | None:
    """The number in `1200`, `1,200.5` or `12 km`."""
    match = _NUMBER.fullmatch(text)
    return Decimal(match[1].replace(",", "")) if match else None


def most_telling(rows: Sequence[Values], kinds: Mapping[str, FieldKind]) -> Question | None:
    """The question that splits some rows most evenly. None if no question splits them.

    It does not depend on the order of the rows, so the certificate and an agent arrive at the same one.
    """
    splits = [
        (abs(2 * yes - len(rows)), question) for question, yes in _splits(rows, kinds) if yes < len(rows)
    ]
    return min(splits)[1] if splits else None


def _splits(rows: Sequence[Values], kinds: Mapping[str, FieldKind]) -> Iterator[tuple[Question, int]]:
    """Each question worth asking, with the number of rows for which it holds."""
    for field, kind in kinds.items():
        counts = Counter(row[field] for row in rows)
        if kind == "number":
            ordered = sorted(counts, key=Decimal)
            for value, at_most in zip(ordered, accumulate(counts[each] for each in ordered), strict=True):
                yield Question(field, "<=", value), at_most
        else:
            alike = Counter(map(words, counts.elements()))
            yield from ((Question(field, "==", value), alike[words(value)]) for value in counts)


def asks_needed(rows: Sequence[Values], kinds: Mapping[str, FieldKind]) -> int | None:
    """The most asks that `most_telling` takes to single out a row. None if two cannot be told apart."""
    if len(rows) == 1:
        return 0
    question = most_telling(rows, kinds)
    if question is None:
        return None
    worst = 0
    for answer in (True, False):
        left = [row for row in rows if question.holds(row, kinds[question.field]) == answer]
        further = asks_needed(left, kinds)
        if further is None:
            return None
        worst = max(worst, further)
    return 1 + worst
