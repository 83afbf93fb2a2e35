"""The live viewer's pages: what each URL shows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from ...eventlog.registry import scorer_of
from . import compare, episodes
from .filters import Choices, Filter
from .leaderboard import boards
from .log_index import NotFound, Plan, RunView, Snapshot
from .protocol_charts import LOOKS
from .templating import render, url
from .timelines import timeline

T = TypeVar("T")

_EPISODES_A_PAGE, _TIMELINES_A_PAGE = 50, 6


@dataclass(frozen=True)
class Paged(Generic[T]):
    """One page of a long list. `number` counts from 1."""

    items: Sequence[T]
    number: int
    pages: int
    total: int


@dataclass(frozen=True)
class PageRequest:
    """One request for a page."""

    stock: Snapshot
    path: str
    query: Mapping[str, str]

    def __getitem__(self, name: str) -> str:
        return self.query.get(name, "")

    def number(self, name: str, default: int) -> int:
        try:
            return int(self[name] or default)
        except ValueError:
            raise NotFound(f"The {name} must be a whole number, not {self[name][:40]}.") from None

    @property
    def filter(self) -> Filter:
        return Filter(*(self[name] for name in Filter._fields))

    @property
    def run(self) -> RunView:
        return self.stock.named(self["run"]) if self["run"] else self.stock.runs[0]

    def choices(self, runs: Sequence[RunView]) -> Choices:
        """What is worth filtering by: whatever has several values, or is chosen already."""
        found = {
            name: list(dict.fromkeys(value for shown in runs for value in shown.choices()[name]))
            for name in Filter._fields
        }
        return {name: values for name, values in found.items() if len(values) > 1 or self[name]}

    def paged(self, items: Sequence[T], size: int) -> Paged[T]:
        pages = math.ceil(len(items) / size) or 1
        number = min(max(self.number("page", 1), 1), pages)
        return Paged(items[(number - 1) * size : number * size], number, pages, len(items))

    def again(self, **changes: object) -> str:
        """This page's URL, with some parameters changed."""
        return url(self.path, **{**self.query, **changes})

    def render(self, template: str, **variables: Any) -> str:
        return render(template, visit=self, stock=self.stock, **variables)


def page(visit: PageRequest) -> str:
    """Raises `NotFound` for a URL that names nothing."""
    if visit.path not in _PAGES:
        raise NotFound("There is no page at this address.")
    runs, build = visit.stock.runs, partial(_PAGES[visit.path], visit)
    if not runs:
        return visit.render("empty")
    if any(shown.running for shown in runs):  # its parts may be a little behind, and catch up unannounced
        return build()
    key = (visit.path, *visit.query.items(), *visit.stock.problems)
    return runs[0].remember(key, build, *runs[1:], bulky=True)


def _boards(template: str) -> Callable[[PageRequest], str]:
    return lambda visit: visit.render(
        template, boards=list(boards(visit.stock, visit.filter)), choices=visit.choices(visit.stock.runs)
    )


def _timelines(visit: PageRequest) -> str:
    shown = visit.run
    plans = shown.plans(visit.filter)
    timeless = bool(plans) and not LOOKS[shown.protocol].timeline(plans[0].data.tasks)
    paged = visit.paged([] if timeless else plans, _TIMELINES_A_PAGE)
    found = [(plan, timeline(shown, plan, plan.data.tasks[0], visit.stock.runs)) for plan in paged.items]
    return visit.render(
        "timelines", shown=shown, paged=paged, found=found, timeless=timeless, choices=visit.choices([shown])
    )


def _episodes(visit: PageRequest) -> str:
    shown, order = visit.run, visit["order"] if visit["order"] in episodes.ORDERS else episodes.ORDERS[0]
    return visit.render(
        "episodes",
        shown=shown,
        paged=visit.paged(episodes.rows(shown, visit.filter, order), _EPISODES_A_PAGE),
        metrics=scorer_of(shown.protocol).headline,
        orders=episodes.ORDERS,
        choices=visit.choices([shown]),
    )


def _episode(visit: PageRequest) -> str:
    shown = visit.run
    plan = shown.plan(visit["episode"], visit.number("repeat", 0))
    story = episodes.story(shown, plan, visit["task"] or plan.data.tasks[0])
    rivals = [
        other
        for other in visit.stock.by_protocol()[shown.protocol]
        if other is not shown and other.place(plan.episode, plan.repeat) is not None
    ]
    return visit.render(
        "episode",
        story=story,
        timeline=timeline(shown, plan, story.task),
        neighbours=_neighbours(shown, plan),
        rivals=rivals,
    )


def _neighbours(shown: RunView, plan: Plan) -> list[Plan | None]:
    plans, place = shown.plans(), shown.place(plan.episode, plan.repeat) or 0
    return [plans[n] if 0 <= n < len(plans) else None for n in (place - 1, place + 1)]


def _request(visit: PageRequest) -> str:
    shown = visit.run
    if not next(shown.log.query("SELECT 1 FROM requests WHERE hash = ?", visit["hash"]), None):
        raise NotFound("The log holds no request with this hash.")
    return visit.render("request", shown=shown, request=shown.log.request(visit["hash"]))


def _compare(visit: PageRequest) -> str:
    if (pair := compare.likely_pair(visit.stock, visit["a"], visit["b"])) is None:
        return visit.render("compare", pair=None, found="There is no other run of the protocol to compare.")
    (a, b), sides = pair, None
    if not isinstance(found := compare.comparison(a, b), str):
        if visit["episode"]:
            sides = compare.side_by_side(a, b, visit["episode"], visit.number("repeat", 0), visit["task"])
        elif found.parting:
            sides = compare.side_by_side(a, b, found.parting.episode, found.parting.repeat, "")
    return visit.render("compare", pair=pair, found=found, sides=sides)


_PAGES: dict[str, Callable[[PageRequest], str]] = {
    "/": _boards("overview"),
    "/diagnostics": _boards("diagnostics"),
    "/timeline": _timelines,
    "/episodes": _episodes,
    "/episode": _episode,
    "/request": _request,
    "/compare": _compare,
}
