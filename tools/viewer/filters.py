"""Narrowing a run to some of its episodes, or to one branch, and putting rows in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from ...eventlog import Event
from ...eventlog.events import Planned
from ...eventlog.metrics.aggregate import only
from ...eventlog.registry import scorer_of

Choices = dict[str, list[str]]
"""The values that each field of a `Filter` can take."""

FIRST = "(first)"
"""As a branch: each episode's first, on which a run's own figures rest."""

T = TypeVar("T")


class Filter(NamedTuple):
    """An empty field lets everything through."""

    scenario: str = ""
    branch: str = ""
    family: str = ""
    domain: str = ""

    def narrow(self, protocol: str, plans: Iterable[Event[Planned]]) -> list[Event[Planned]]:
        """The plans that match. With a branch, each is left with that branch as its only task."""
        wanted = {name: value for name, value in self._asdict().items() if value not in ("", FIRST)}
        return [
            only(plan, plan.data.tasks[0] if self.branch == FIRST else self.branch) if self.branch else plan
            for plan in plans
            if all(value in _values(protocol, plan.data, name) for name, value in wanted.items())
        ]


EVERYTHING = Filter()


def ranked(rows: Sequence[T], value: Callable[[T], Any], order: str) -> list[T]:
    """`lowest first`, or else highest first. Rows without a value come last either way."""
    known = sorted(
        (row for row in rows if value(row) is not None), key=value, reverse=order != "lowest first"
    )
    return known + [row for row in rows if value(row) is None]


def choices(protocol: str, plans: Sequence[Event[Planned]]) -> Choices:
    return {
        name: list(dict.fromkeys(value for plan in plans for value in _values(protocol, plan.data, name)))
        for name in Filter._fields
    }


def _values(protocol: str, planned: Planned, name: str) -> Sequence[str]:
    if name == "scenario":
        return (planned.scenario,)
    if name == "branch":
        return planned.tasks if scorer_of(protocol).has_branches else ()
    return (planned.labels[name],) if name in planned.labels else ()
