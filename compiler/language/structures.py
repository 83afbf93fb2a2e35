"""Records, maps and binary floats as the evaluator holds them, and the operators on them and on lists."""

from __future__ import annotations

import operator
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any


class RecordValue(dict[str, Any]):
    """A record or a map. What it lacks reads as `none`."""

    def __missing__(self, key: str) -> None:
        return None


def _binary(operation: Callable[[float, float], float]) -> Callable[[float, Any], BinaryFloat]:
    return lambda own, other: BinaryFloat(operation(float(own), float(other)))


class BinaryFloat(float):
    """What `float(x)` gives. Unlike a plain float, it takes a `Decimal` as the other operand."""

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __sub__ = _binary(operator.sub)
    __rsub__ = _binary(lambda own, other: other - own)
    __truediv__ = _binary(operator.truediv)
    __rtruediv__ = _binary(lambda own, other: other / own)

    def __neg__(self) -> BinaryFloat:
        return BinaryFloat(-float(self))

    def __abs__(self) -> BinaryFloat:
        return BinaryFloat(abs(float(self)))


def _sort_key(value: Any) -> tuple[Any, ...]:
    """`none` comes first, records go by their fields in order, and rows by their ids."""
    if value is None:
        return (0,)
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return (1, *map(_sort_key, parts))
    return (1, value if isinstance(value, int | float | Decimal | date) else str(value))


def _distinct(items: list[Any]) -> list[Any]:
    return [item for position, item in enumerate(items) if item not in items[:position]]


OPERATORS: dict[str, Callable[..., Any]] = {
    "record": lambda names, values: RecordValue(zip(names, values, strict=True)),
    "at": operator.getitem,
    "values": lambda mapping: list(mapping.values()),
    "positions": lambda items: list(range(len(items))),
    "first": lambda items: items[0] if items else None,
    "sorted": lambda items: sorted(items, key=_sort_key),
    "distinct": _distinct,
    "lower": str.lower,
    "trim": str.strip,
    "float": BinaryFloat,
}
