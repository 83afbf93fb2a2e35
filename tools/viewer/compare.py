"""Two cells compared, and their transcripts aligned from where they diverge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile, zip_longest
from typing import NamedTuple

from ...eventlog import Comparison, LogError
from ...eventlog.metrics.aggregate import only
from ...eventlog.metrics.compare import Divergence, PairedRuns, Side, first_divergence
from ..transcript import TranscriptEntry
from .episodes import entries_of
from .log_index import CellView, NotFound, Plan, RunView, Snapshot
from .progress import progress

Sides = tuple[TranscriptEntry | None, TranscriptEntry | None]


class AlignedTranscripts(NamedTuple):
    """One task's `turns` in both runs, from the first that differs. `shared` are those just before it."""

    runs: list[RunView]
    plan: Plan
    divergence: Divergence | None
    shared: list[Sides]
    turns: list[Sides]


def _paired(a: CellView, b: CellView, branch: str = "") -> PairedRuns:
    return PairedRuns(Side(a.title, a.played()), Side(b.title, b.played()), branch)


def can_pair(a: CellView, b: CellView) -> bool:
    """Whether they are different runs, with the same episodes and a task that both have finished."""

    def check() -> bool:
        try:
            pairs = _paired(a, b).pairs
        except LogError:
            return False
        standing = {id(shown.run): progress(shown) for shown in (*a.runs, *b.runs)}
        return any(
            all(standing[id(each.run)].of_task(plans[0], task) == "scored" for each in runs)
            for runs, plans, _ in pairs
            for task in set(plans[0].data.tasks).intersection(plans[1].data.tasks)
        )

    return a.protocol == b.protocol and not {*a.runs} & {*b.runs} and a.remember("pairs", check, b)


def partners(snapshot: Snapshot, cell: CellView) -> Iterator[CellView]:
    """What it can be paired with. Those of one seed are single runs, and any other's are cells."""
    others = [shown.alone for shown in snapshot.runs] if cell.is_seed else snapshot.cells
    return (other for other in others if can_pair(cell, other))


def parent(snapshot: Snapshot, cell: CellView) -> CellView | None:
    """That of a fork or a rejudged run, if the two can be paired."""
    log, lineage = cell.runs[0].log, cell.runs[0].run.started.lineage
    runs = (r.alone for r in snapshot.runs if lineage and (r.log, r.run.name) == (log, lineage.parent))
    return next((each for each in runs if can_pair(each, cell)), None)


def likely_pair(snapshot: Snapshot, a: str, b: str) -> tuple[CellView, CellView] | None:
    """The named cells. For those left out, a fork goes with its parent, and else a cell with its like."""
    if a and b:
        return snapshot.named(a), snapshot.named(b)
    given = [snapshot.named(a or b)] if a or b else snapshot.cells
    forks = ((older, cell) for cell in given if not a and (older := parent(snapshot, cell)))
    likes = ((other, cell) if b else (cell, other) for cell in given for other in partners(snapshot, cell))
    return next(forks, None) or next(likes, None)


def peers(snapshot: Snapshot, shown: RunView, plan: Plan) -> Iterator[RunView]:
    """For each other cell, a run that met the same episode: that of the same seed, if there is one."""
    for cell in (cell for cell in snapshot.cells if shown not in cell.runs):
        met = [run for run in cell.runs if (own := run.like(plan)) and own.data.pairing == plan.data.pairing]
        yield from sorted(met, key=lambda each: each.run.seed != shown.run.seed)[:1]


def comparison(a: CellView, b: CellView, branch: str) -> Comparison | str:
    """What `compare` finds, or why they cannot be paired."""
    try:
        return a.remember(("comparison", branch), lambda: _paired(a, b, branch).compare(), b)
    except LogError as refusal:
        return str(refusal)


def aligned_transcripts(
    a: CellView, b: CellView, where: tuple[str, int, str], task: str
) -> AlignedTranscripts:
    """`where` is an episode, a repeat and any seed. The `task` is by default the first that diverges."""
    for pair in _paired(a, b).pairs:
        if where in ((pair.plans[0].episode, pair.plans[0].repeat, seed) for seed in ("", str(pair.seed))):
            break
    else:
        raise NotFound(f"{a.title} and {b.title} do not both have the episode {where[0]}.")
    if task and not all(task in plan.data.tasks for plan in pair.plans):
        raise NotFound(f"{a.title} and {b.title} do not both have the task {task} in {where[0]}.")
    runs = [next(shown for shown in (*a.runs, *b.runs) if shown.run is each.run) for each in pair.runs]
    first, second = (only(plan, task) if task else plan for plan in pair.plans)
    found = first_divergence(runs[0].log, first, runs[1].log, second)
    if found is None:
        return AlignedTranscripts(runs, first, None, [], [])
    rows = _aligned(entries_of(runs[0], first, found.task), entries_of(runs[1], second, found.task))
    start = next((n for n, row in enumerate(rows) if any(e and e.place == found.place for e in row)), 0)
    shared = list(takewhile(lambda row: row[0] and row[1] and row[0].text == row[1].text, rows[start:]))
    return AlignedTranscripts(runs, first, found, shared, rows[start + len(shared) :])


def _aligned(left: list[TranscriptEntry], right: list[TranscriptEntry]) -> list[Sides]:
    """Turns at the same place share a row, and so do the two judgements, wherever they came."""
    places: dict[str, tuple[list[TranscriptEntry], list[TranscriptEntry]]] = defaultdict(lambda: ([], []))
    order: list[str] = []
    for side, entries in enumerate((left, right)):
        at = 0
        for entry in entries:
            place = "" if entry.speaker == "judgement" else entry.place
            if place not in places:
                order.insert(at, place)
            at = order.index(place) + 1
            places[place][side].append(entry)
    order.sort(key=lambda place: not place)
    return [sides for place in order for sides in zip_longest(*places[place])]
