"""A checked explore scenario: what is fixed, what is sampled, and where each thing was written."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from ..language.attributes import Bounds
from ..language.diagnostics import Span
from ..language.ir import Term
from ..timeline.model import ChangeStep, Length, WindowPlan
from ..timeline.priors import Prior
from .episode import Branch, CaseField, Constraint, Direction, ExploreAction, Family, Settable

FAMILIES: tuple[Family, ...] = ("additive", "conjunctive", "disjunctive", "lexicographic")
MAX_WEIGHT = 0.8


class Interval(NamedTuple):
    """A closed range to sample from. A fixed value is a range of no width."""

    low: float
    high: float

    @classmethod
    def of(cls, bounds: Bounds) -> Interval:
        return cls(float(bounds.low), float(bounds.high))

    def sample(self, rng: random.Random, *, whole: bool = False) -> float:
        if whole:
            return float(rng.randint(int(self.low), int(self.high)))
        rounded = float(f"{rng.uniform(self.low, self.high):.6g}")
        return min(max(rounded, self.low), self.high)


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

    def shifted(self, typical: Mapping[str, tuple[float, float]]) -> CaseSpace:
        """The same space with other typical ranges for some fields."""
        fields = (replace(field, typical=typical.get(field.name, field.typical)) for field in self.fields)
        return dataclasses.replace(self, fields=tuple(fields))


@dataclass(frozen=True)
class Candidate:
    """A `factor` line. What is None is sampled. `active` says whether it is in force at the start."""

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
    """Its first value comes from `value`, or else from `prior`. `redraw` prefers `prior`."""

    value: Interval | None
    whole: bool
    prior: Prior | None = None

    @property
    def can_be_redrawn(self) -> bool:
        return self.prior is not None or (self.value is not None and self.value.low < self.value.high)

    def first(self, rng: random.Random) -> float:
        return self.value.sample(rng, whole=self.whole) if self.value else self.redrawn(rng)

    def redrawn(self, rng: random.Random) -> float:
        if self.prior is None:
            assert self.value is not None
            return self.value.sample(rng, whole=self.whole)
        number = self.prior.sample(rng)
        assert not isinstance(number, list | date)
        return float(number)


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
    irreversible: frozenset[str] = frozenset()
    """The factors that no change may reverse."""


class Setting(NamedTuple):
    """What a `set` step sets, and to what. The step's name is the param, or the factor that `what` is of."""

    what: Settable
    value: Interval | Formula


def is_shift(step: ChangeStep[Setting]) -> bool:
    """Whether a step moves the cases and leaves the rule."""
    return step.value is not None and step.value.what == "typical"


@dataclass(frozen=True)
class ExploreTimeline:
    """`lengths` has each window's batches. With `batches` None, it is as long as its windows turn out.

    `changes` bounds how many of the windows after the first an episode has, if not all.
    """

    batches: int | None
    cases: int
    probes: int
    windows: tuple[WindowPlan[Setting], ...]
    lengths: tuple[Length, ...]
    changes: Length | None


class Variant(NamedTuple):
    """A `branch` line. `flips` is the probability that a later case is a flip, or None for natural cases."""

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
    """All that is needed to sample an episode."""

    labels: dict[str, str]
    role: str
    brief: str
    show_ranges: bool
    world: CaseSpace
    actions: tuple[ExploreAction, ...]
    mechanism: Mechanism
    timeline: ExploreTimeline
    variants: tuple[Variant, ...]
    limits: ExploreBounds

    @property
    def has_fixed_rules(self) -> bool:
        """Whether every episode has the same factors and directions, or the same formula, in each window."""
        mechanism = self.mechanism
        possible = [each for each in mechanism.candidates.values() if each.active is not False]
        is_chosen = mechanism.active[0] < len(possible) and any(each.active is None for each in possible)
        if is_chosen or any(each.direction is None for each in mechanism.candidates.values()):
            return False
        if any(
            param.value is None or param.value.low < param.value.high for param in mechanism.params.values()
        ):
            return False
        return not any(map(_is_open, (step for window in self.timeline.windows for step in window.steps)))


def _is_open(step: ChangeStep[Setting]) -> bool:
    """Whether a step samples a factor, an earlier window, or the value of a param."""
    if step.value and step.value.what == "param" and isinstance(step.value.value, Interval):
        return step.value.value.low < step.value.value.high
    return step.name is None or step.verb == "redraw" or (step.verb == "replace" and step.target is None)
