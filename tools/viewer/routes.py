"""The live viewer's pages: what each URL shows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from ...eventlog.registry import scorer_of
from ...runtime.commands.sent_request import sent_request
from . import compare, decisions, episodes
from .charts.protocol import charts_of
from .filters import Choices, Filter
from .leaderboard import boards
from .log_index import NotFound, Plan, RunView, Snapshot
from .progress import STATES, progress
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
    def run(self) -> RunView:
        return self.snapshot.named(self["run"]) if self["run"] else self.snapshot.runs[0]

    @property
    def listing(self) -> dict[str, str]:
        """The parameters that say which episodes are listed, and in what order. Links pass them on."""
        return {name: self[name] for name in (*Filter._fields, "state", "order")}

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
        return render(template, request=self, snapshot=self.snapshot, **variables)


def page(request: PageRequest) -> str:
    """Raises `NotFound` for a URL that names nothing."""
    if request.path not in _PAGES:
        raise NotFound("There is no page at this address.")
    runs, build = request.snapshot.runs, partial(_PAGES[request.path], request)
    if not runs:
        return request.render("empty")
    if any(shown.running for shown in runs):  # its parts may be a little behind, and catch up unannounced
        return build()
    key = (request.path, *request.query.items(), *request.snapshot.problems)
    return runs[0].remember(key, build, *runs[1:], bulky=True)


def _boards(template: str) -> Callable[[PageRequest], str]:
    return lambda request: request.render(
        template,
        boards=list(boards(request.snapshot, request.filter)),
        choices=request.choices(request.snapshot.runs),
    )


def _timelines(request: PageRequest) -> str:
    shown = request.run
    plans = shown.plans(request.filter)
    timeless = bool(plans) and not charts_of(shown.protocol).timeline(plans[0].data.tasks)
    paged = request.paged([] if timeless else plans, _TIMELINES_A_PAGE)
    found = [(plan, timeline(shown, plan, plan.data.tasks[0], request.snapshot.runs)) for plan in paged.items]
    return request.render(
        "timelines",
        shown=shown,
        paged=paged,
        found=found,
        timeless=timeless,
        choices=request.choices([shown]),
    )


def _listed(request: PageRequest) -> list[episodes.EpisodeRow]:
    order = request["order"] if request["order"] in episodes.ORDERS else episodes.ORDERS[0]
    rows = episodes.rows(request.run, request.filter, order)
    if not request["state"]:
        return rows
    standing = progress(request.run)
    return [row for row in rows if standing.of_episode(row.plan) == request["state"]]


def _episodes(request: PageRequest) -> str:
    shown = request.run
    return request.render(
        "episodes",
        shown=shown,
        paged=request.paged(_listed(request), _ROWS_A_PAGE),
        metrics=scorer_of(shown.protocol).headline,
        orders=episodes.ORDERS,
        states=STATES,
        choices=request.choices([shown]),
    )


def _decisions(request: PageRequest) -> str:
    shown = request.run
    rows = decisions.rows(shown, request.filter)
    labels = decisions.label_choices(rows)
    wanted = {name: request[name] for name in labels}
    matching = decisions.matching(rows, request["outcome"], request["episode"], wanted)
    return request.render(
        "decisions",
        shown=shown,
        paged=request.paged(matching, _ROWS_A_PAGE),
        choices=request.choices([shown]),
        labels={name: values for name, values in labels.items() if len(values) > 1 or request[name]},
        outcomes=decisions.OUTCOMES,
    )


def _episode(request: PageRequest) -> str:
    shown = request.run
    plan = shown.plan(request["episode"], request.number("repeat", 0))
    task_view = episodes.task_view(shown, plan, request["task"] or plan.data.tasks[0])
    other_runs = [
        other
        for other in request.snapshot.by_protocol()[shown.protocol]
        if other is not shown and other.place(plan.episode, plan.repeat) is not None
    ]
    return request.render(
        "episode",
        task_view=task_view,
        timeline=timeline(shown, plan, task_view.task),
        neighbours=_neighbours(request, plan),
        has_branches=scorer_of(shown.protocol).has_branches,
        other_runs=other_runs,
    )


def _neighbours(request: PageRequest, plan: Plan) -> list[Plan | None]:
    """The episodes before and after, in the list that the reader came from if it still has this one."""
    plans, place = request.run.plans(), request.run.place(plan.episode, plan.repeat) or 0
    if any(request.listing.values()):
        listed = [request.run.plan(row.plan.episode, row.plan.repeat) for row in _listed(request)]
        if plan in listed:
            plans, place = listed, listed.index(plan)
    return [plans[n] if 0 <= n < len(plans) else None for n in (place - 1, place + 1)]


def _request(request: PageRequest) -> str:
    shown = request.run
    where = {name: request[name] or None for name in ("episode", "task", "place")}
    repeat = request.number("repeat", 0) if request["episode"] else None
    sent = sent_request(shown.log, shown.run.name, request["hash"], repeat=repeat, **where)
    if sent is None:
        raise NotFound(f"The run {shown.name} made no request with this hash.")
    return request.render("request", shown=shown, sent=sent)


def _compare(request: PageRequest) -> str:
    pair = compare.likely_pair(request.snapshot, request["a"], request["b"])
    if pair is None:
        return request.render("compare", pair=None, found="There is no other run of the protocol to compare.")
    a, b = pair
    branch = request["branch"]
    found = compare.comparison(a, b, branch)
    sides = None
    if not isinstance(found, str):
        if request["episode"]:
            sides = compare.aligned_transcripts(
                a, b, request["episode"], request.number("repeat", 0), request["task"] or branch
            )
        elif found.parting:
            sides = compare.aligned_transcripts(a, b, found.parting.episode, found.parting.repeat, branch)
    branches = [name for name in a.choices()["branch"] if name in b.choices()["branch"]]
    return request.render("compare", pair=pair, found=found, sides=sides, branches=branches)


_PAGES: dict[str, Callable[[PageRequest], str]] = {
    "/": _boards("overview"),
    "/diagnostics": _boards("diagnostics"),
    "/timeline": _timelines,
    "/episodes": _episodes,
    "/decisions": _decisions,
    "/episode": _episode,
    "/request": _request,
    "/compare": _compare,
}
