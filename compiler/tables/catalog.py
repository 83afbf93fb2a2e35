"""Checked tables: what episodes store of them, and what each field or parameter is sampled from."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from random import Random

from ..language.diagnostics import Span
from ..language.ir import Term
from ..language.typecheck import Scope
from .schema import Scalar, StoredRow, Table

_CENT = Decimal("0.01")


@dataclass(frozen=True)
class Numbers:
    """`size` evenly spaced numbers. All are counted in cents if `decimal`."""

    low: int
    step: int
    size: int
    decimal: bool

    def at(self, position: int) -> Scalar:
        number = self.low + position * self.step
        return str(number * _CENT) if self.decimal else number

    def position(self, cell: object) -> int:
        places = 2 if self.decimal else 0
        return (int(Decimal(str(cell)).scaleb(places)) - self.low) // self.step

    def sample(self, stream: Random) -> Scalar:
        return self.at(stream.randrange(self.size))


@dataclass(frozen=True)
class Dates(Numbers):
    """Evenly spaced dates or, `with_time`, times. All are counted in minutes from the year 1."""

    with_time: bool

    @staticmethod
    def minutes(cell: object) -> int:
        return (datetime.fromisoformat(str(cell)) - datetime.min) // timedelta(minutes=1)

    def at(self, position: int) -> Scalar:
        moment = datetime.min + timedelta(minutes=self.low + position * self.step)
        return str(moment if self.with_time else moment.date())

    def position(self, cell: object) -> int:
        return (self.minutes(cell) - self.low) // self.step


@dataclass(frozen=True)
class Weighted:
    """The values of a flag or a choice that can be sampled."""

    cells: tuple[Scalar, ...]
    weights: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.cells)

    @cached_property
    def _totals(self) -> list[float]:
        return list(accumulate(self.weights))

    def sample(self, stream: Random) -> Scalar:
        totals = self._totals
        return self.cells[bisect(totals, stream.random() * totals[-1], 0, len(totals) - 1)]


@dataclass(frozen=True)
class Digits:
    length: int

    @property
    def size(self) -> int:
        return 10**self.length

    def sample(self, stream: Random) -> Scalar:
        return f"{stream.randrange(self.size):0{self.length}d}"


@dataclass(frozen=True)
class Words:
    """One item of each part, joined by spaces."""

    parts: tuple[Sequence[str] | range, ...]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.parts))

    def sample(self, stream: Random) -> Scalar:
        return " ".join(filter(None, [str(stream.choice(part)) for part in self.parts]))


@dataclass(frozen=True)
class Reference:
    """Any row of a shared table, or a new row of a fresh one."""

    table: str


@dataclass(frozen=True)
class Records:
    """A record, each of whose fields is sampled on its own."""

    fields: tuple[tuple[str, Plain], ...]

    def sample(self, stream: Random) -> dict[str, Scalar]:
        return {name: domain.sample(stream) for name, domain in self.fields}


@dataclass(frozen=True)
class Several:
    """A list, whose items differ where they can."""

    item: Plain | Records | Reference
    low: int
    high: int


@dataclass(frozen=True)
class Children:
    table: str
    low: int
    high: int


@dataclass(frozen=True)
class OneOf:
    """An item of a list that is worked out from the row's other fields."""

    items: Term


Plain = Numbers | Weighted | Digits | Words
"""The domains that need nothing but randomness."""

Domain = Plain | Records | Reference | Several | Children | OneOf


@dataclass(frozen=True)
class RowRequirement:
    """A condition on a row, which its term knows as `SELF`."""

    condition: Term
    span: Span


@dataclass(frozen=True)
class FileRows:
    """The rows of a file, in its order, and the line of each."""

    path: str
    records: list[StoredRow]
    lines: list[int]


@dataclass
class TablePlan:
    """How the rows of one table are sampled."""

    table: Table
    span: Span
    rows: int | None = None
    shared: bool = False
    """Whether its rows are sampled once an episode: it has `rows`, or its parent is shared."""
    domains: dict[str, Domain] = field(default_factory=dict)
    """The sampled fields. The others are fixed, computed, or refer to the parent."""
    empty: dict[str, float] = field(default_factory=dict)
    """How often each optional field is sampled as `none`."""
    unique: list[str] = field(default_factory=list)
    requirements: list[RowRequirement] = field(default_factory=list)
    spans: dict[str, Span] = field(default_factory=dict)
    """Where each field is declared."""
    file: FileRows | None = None
    """Its rows, if they are read and not sampled."""


@dataclass(frozen=True)
class Catalog:
    """A scenario's tables. After an error, only `scope` is sure to be whole."""

    plans: dict[str, TablePlan]
    scope: Scope
    """Knows every table's fields and every choice's words."""

    @property
    def tables(self) -> tuple[Table, ...]:
        return tuple(plan.table for plan in self.plans.values())
