"""The evaluator's arithmetic for many cases at once: each variable is a column of floats.

Only operations that IEEE 754 rounds exactly are used, so results are the same on every machine.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .evaluate import EXACT, Arithmetic, Values, evaluator
from .ir import Each, Term, walk

SLACK = 1e-9
"""Floats this close are equal, so that 0.1 + 0.2 <= 0.3 holds as it does in exact arithmetic."""

_LEAST_DIVISOR = 1e-12


def _equal(left: Any, right: Any) -> Any:
    if isinstance(left, str | list):
        return EXACT.operators["=="](left, right)
    return np.abs(np.subtract(left, right, dtype=float)) <= SLACK


def _round(value: Any, places: Any = 0) -> Any:
    scale = np.power(10.0, places)
    return np.sign(value) * np.floor(np.abs(value) * scale + 0.5 + SLACK) / scale


def _item(items: list[Any], position: Any) -> Any:
    chosen = [np.isin(position, (index, index - len(items))) for index in range(len(items))]
    return np.select(chosen, items, np.nan) if items else np.nan


_COLUMNS = Arithmetic(
    number=float,
    choose=lambda condition, then, otherwise, values: np.where(condition, then(values), otherwise(values)),
    operators={
        **EXACT.operators,
        "*": lambda left, right: np.multiply(left, right, dtype=float),
        "/": lambda left, right: np.divide(left, np.where(np.abs(right) > _LEAST_DIVISOR, right, np.nan)),
        "==": _equal,
        "!=": lambda left, right: np.logical_not(_equal(left, right)),
        "<": lambda left, right: left < right - SLACK,
        "<=": lambda left, right: left <= right + SLACK,
        ">": lambda left, right: left > right + SLACK,
        ">=": lambda left, right: left >= right - SLACK,
        "not": np.logical_not,
        "in": lambda item, items: reduce(np.logical_or, (_equal(item, other) for other in items), False),
        "[]": _item,
        "round": _round,
        "min": lambda items: reduce(np.minimum, items) if items else np.nan,
        "max": lambda items: reduce(np.maximum, items) if items else np.nan,
        "any": lambda items: reduce(np.logical_or, items, False),
        "all": lambda items: reduce(np.logical_and, items, True),
    },
)


def column_evaluator(term: Term) -> Callable[[Values, int], NDArray[Any]]:
    """A function from columns (or single numbers) and their length to a column of results.

    Where a case has no value, as after a division by zero, it gets NaN, and comparisons with it fail.
    """
    evaluate = evaluator(term, _COLUMNS)
    # A filter gives each case a list of its own length, which columns cannot hold.
    ragged = any(isinstance(inner, Each) and inner.condition for inner in walk(term))

    def of_columns(values: Values, size: int) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            if not ragged:
                return np.broadcast_to(evaluate(values), size)
            columns = {name: np.broadcast_to(value, size) for name, value in values.items()}
            return np.array([evaluate({name: c[row] for name, c in columns.items()}) for row in range(size)])

    return of_columns
