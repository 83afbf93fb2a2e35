"""A checked explore scenario: what is fixed, what is left to chance, and where each thing was written."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..language.attributes import Bounds
from ..language.diagnostics import Span
from ..language.ir import Term
from .episode import Branch, CaseField, Constraint, Direction, ExploreAction, Family

FAMILIES: tuple[Family, ...] = ("additive", "conjunctive", "disjunctive", "lexicographic")
MAX_WEIGHT = 0.8


class Interval(NamedTuple):
    """A closed range to draw from. A fixed value is a range of no width."""

    low: float
    high: float

    @classmethod
    def of(cls, bounds: Bounds) -> Interval:
        return cls(float(bounds.low), float(bounds.high))

    def draw(self, rng: random.Random, *, whole: bool = False) -> float:
        if whole:
            return float(rng.randint(int(self.low), int(self.high)))
        return min(max(float(f"{rng.uniform(*self):.6g}"), self.low), self.high)


class CaseRequirement(NamedTuple):
    constraint: Constraint
    span: Span


@dataclass(frozen=True)
class CaseSpace:
    """What cases are like. Fields are in the order of declaration."""

    fields: tuple[CaseField, ...]
    requirements: tuple[CaseRequirement, ...]
    correlations: dict[frozenset[str], float]

    def field(self, name: str) -> CaseField:
        return next(field for field in self.fields if field.name == name)


@dataclass(frozen=True)
class Candidate:
    """A `factor` line. What is None is drawn. `active` says whether it is in force at the start."""

    field: str
    direction: Direction | None
    active: bool | None
    weight: Interval | None
    threshold: Interval | None
    span: Span


class Formula(NamedTuple):
    term: Term
    span: Span


class ExploreParam(NamedTuple):
    value: Interval
    whole: bool


@dataclass(frozen=True)
class Mechanism:
    """Episodes take the `families` in turn. `active` bounds how many candidates are in force at the start."""

    name: str
    families: tuple[Family, ...]
    candidates: dict[str, Candidate]
    active: tuple[int, int]
    band: Interval | None
    formula: Formula | None
    params: dict[str, ExploreParam]
    span: Span


@dataclass(frozen=True)
class Move:
    """A step that brings a factor in, takes one out, does both, or turns one round. None is `any`."""

    verb: Literal["replace", "reverse", "introduce", "remove"]
    factor: str | None
    successor: str | None
    span: Span


@dataclass(frozen=True)
class Assign:
    """A `set` step. `owner` is the param, or the factor whose weight or threshold is set."""

    what: Literal["param", "weight", "threshold", "band", "evidence"]
    owner: str
    value: Interval | Formula
    span: Span


@dataclass(frozen=True)
class Restore:
    window: str
    span: Span


@dataclass(frozen=True)
class Switch:
    """A step to another family. None is `any`."""

    family: Family | None
    span: Span


Step = Move | Assign | Restore | Switch


@dataclass(frozen=True)
class Change:
    steps: tuple[Step, ...]
    recalibrate: bool
    span: Span

    @property
    def named(self) -> list[str]:
        """The factors that its steps name, and that an `any` therefore leaves alone."""
        moved = [name for s in self.steps if isinstance(s, Move) for name in (s.factor, s.successor) if name]
        return moved + [step.owner for step in self.steps if isinstance(step, Assign)]


class WindowPlan(NamedTuple):
    """A `window` line: its least and greatest number of batches."""

    name: str
    batches: tuple[int, int]


@dataclass(frozen=True)
class ExploreTimeline:
    """`changes` lie between the `windows`. With `batches` None, it is as long as its windows turn out."""

    batches: int | None
    cases: int
    probes: int
    windows: tuple[WindowPlan, ...]
    changes: tuple[Change, ...]


class Variant(NamedTuple):
    """A `branch` line. `flips` is the chance that a later case is a flip, or None for natural cases."""

    branch: Branch
    flips: float | None
    span: Span


@dataclass(frozen=True)
class ExploreBounds:
    """The certificate's bounds. What is None depends on the number of actions or factors."""

    action_share: Interval | None = None
    flips: Interval | None = None
    factor_share: float | None = None


@dataclass(frozen=True)
class ExplorePlan:
    """All that is needed to draw an episode."""

    domain: str
    role: str
    brief: str
    show_ranges: bool
    world: CaseSpace
    actions: tuple[ExploreAction, ...]
    mechanism: Mechanism
    timeline: ExploreTimeline
    variants: tuple[Variant, ...]
    limits: ExploreBounds
