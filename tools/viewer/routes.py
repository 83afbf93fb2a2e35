"""The live viewer's pages: what each URL shows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

from ...runtime.commands.sent_request import sent_request
from ..transcript import transcripts
from . import compare, decisions, episodes
from .charts.protocol import charts_of
from .filters import Choices, Filter
from .leaderboard import boards
from .log_index import CellView, NotFound, Plan, RunView, Snapshot
from .progress import progress
from .templating import render, url
from .timelines import timeline

T = TypeVar("T")

_ROWS_A_PAGE, _TIMELINES_A_PAGE = 50, 6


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

    snapshot: Snapshot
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
    def cell(self) -> CellView:
        return self.snapshot.named(self["run"]) if self["run"] else self.snapshot.cells[0]

    @property
    def run(self) -> RunView:
        return self.cell.runs[0]

    @property
    def listing(self) -> dict[str, str]:
        """The parameters that say which episodes are listed, and in what order. Links pass them on."""
        return {name: self[name] for name in (*Filter._fields, "state", "order", "sort")}

    def choices(self, *cells: CellView) -> Choices:
        """What is worth filtering by: whatever has several values, or is chosen already."""
        found = {n: list(dict.fromkeys(v for cell in cells for v in cell.choices(n))) for n in Filter._fields}
        return {name: values for name, values in found.items() if len(values) > 1 or self[name]}

    def paged(self, items: Sequence[T], size: int) -> Paged[T]:
        pages = math.ceil(len(items) / size) or 1
        number = min(max(self.number("page", 1), 1), pages)
        return Paged(items[(number - 1) * size : number * size], number, pages, len(items))

    def again(self, **changes: object) -> str:
        """This page's URL, with some parameters changed."""
        return url(self.path, **{**self.query, **changes})

    def render(self, template: str, **variables: Any) -> str:
        return render(template, request=self, snapshot=self.snapshot, **variables)


def page(request: PageRequest) -> str:
    """Raises `NotFound` for a URL that names nothing."""
    if request.path not in _PAGES:
        raise NotFound("There is no page at this address.")
    runs, build = request.snapshot.runs, partial(_PAGES[request.path], request)
    if not runs:
        return request.render("empty")
    if request.snapshot.is_running:  # its parts may be a little behind, and catch up unannounced
        return build()
    key = (request.path, *request.query.items(), *request.snapshot.problems)
    return runs[0].remember(key, build, *runs[1:], bulky=True)


def _boards(template: str, request: PageRequest) -> str:
    found = list(boards(request.snapshot, request.filter, for_diagnostics=template == "diagnostics"))
    return request.render(template, boards=found, choices=request.choices(*request.snapshot.cells))


def _timelines(request: PageRequest) -> str:
    plays = request.cell.plays(request.filter)
    timeless = bool(plays) and not charts_of(request.cell.protocol).timeline(plays[0][1].data.tasks)
    paged = request.paged([] if timeless else plays, _TIMELINES_A_PAGE)
    found = [
        (shown, plan, timeline(shown, plan, plan.data.tasks[0], compare.peers(request.snapshot, shown, plan)))
        for shown, plan in paged.items
    ]
    return request.render("timelines", paged=paged, found=found, timeless=timeless)


def _listed(request: PageRequest) -> list[episodes.EpisodeRow]:
    rows = episodes.rows(request.cell, request.filter, request["order"], request["sort"])
    standing, state = {shown: progress(shown) for shown in request.cell.runs}, request["state"]
    return [row for row in rows if not state or standing[row.shown].of_episode(row.plan) == state]


def _episodes(request: PageRequest) -> str:
    return request.render("episodes", paged=request.paged(_listed(request), _ROWS_A_PAGE))


def _decisions(request: PageRequest) -> str:
    rows = decisions.rows(request.cell, request.filter)
    labels = decisions.label_choices(rows)
    wanted = {name: request[name] for name in labels}
    matching = decisions.matching(rows, request["outcome"], request["episode"], wanted)
    labels = {name: values for name, values in labels.items() if len(values) > 1 or request[name]}
    paged = request.paged(matching, _ROWS_A_PAGE)
    return request.render("decisions", paged=paged, labels=labels, outcomes=decisions.OUTCOMES)


def _episode(request: PageRequest) -> str:
    shown = request.run
    plan = shown.plan(request["episode"], request.number("repeat", 0))
    task = request["task"] or plan.data.tasks[0]
    others = [
        other
        for other in compare.peers(request.snapshot, shown, plan)
        if task in other.plan(plan.episode, plan.repeat).data.tasks
        and progress(other).of_task(plan, task) == progress(shown).of_task(plan, task) == "scored"
        and compare.can_pair(shown.alone, other.alone)
    ]
    return request.render(
        "episode",
        task_view=episodes.task_view(shown, plan, task),
        timeline=timeline(shown, plan, task),
        neighbours=_neighbours(request, plan),
        others=others,
    )


def _neighbours(request: PageRequest, plan: Plan) -> list[Plan | None]:
    """The episodes before and after, in the list that the reader came from if it still has this one."""
    listed = _listed(request) if any(request.listing.values()) else ()
    plans = [request.run.like(row.plan) for row in listed]
    plans = plans if plan in plans else request.run.plans()
    place = plans.index(plan)
    return [plans[n] if 0 <= n < len(plans) else None for n in (place - 1, place + 1)]


def _request(request: PageRequest) -> str:
    shown = request.run
    plan = shown.plan(request["episode"], request.number("repeat", 0))
    entries = chain(*transcripts(shown.log, plan, request["task"] or None).values())
    calls = {e.place: e.call for e in entries if e.call and e.call.data.request == request["hash"]}
    if not calls:
        raise NotFound(f"The run {shown.name} made no request with this hash in {plan.episode}.")
    call = calls.get(request["place"]) or calls.popitem()[1]  # several models can be sent the same request
    return request.render("request", shown=shown, sent=sent_request(shown.log, call))


def _compare(request: PageRequest) -> str:
    pair = compare.likely_pair(request.snapshot, request["a"], request["b"])
    if pair is None:
        return request.render("compare", pair=None, found="No two runs have finished the same episodes.")
    a, b = pair
    found, sides = compare.comparison(a, b, request["branch"]), None
    if not isinstance(found, str):
        where = request["episode"], request.number("repeat", 0), request["seed"]
        if not request["episode"] and (first := found.parting):
            where = first.episode, first.repeat, str(first.seed)
        if where[0]:
            sides = compare.aligned_transcripts(a, b, where, request["task"] or request["branch"])
    pairable = [cell for cell in request.snapshot.menu if any(compare.partners(request.snapshot, cell))]
    return request.render("compare", pair=pair, found=found, sides=sides, pairable=pairable)


_PAGES: dict[str, Callable[[PageRequest], str]] = {
    "/": partial(_boards, "overview"),
    "/diagnostics": partial(_boards, "diagnostics"),
    "/timeline": _timelines,
    "/episodes": _episodes,
    "/decisions": _decisions,
    "/episode": _episode,
    "/request": _request,
    "/compare": _compare,
}
