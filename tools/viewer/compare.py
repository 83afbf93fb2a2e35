"""Two runs compared, and their transcripts aligned from where they diverge."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

from ...eventlog import Comparison, LogError, compare
from ...eventlog.metrics.aggregate import only
from ...eventlog.metrics.compare import Divergence, first_divergence
from ..transcript import TranscriptEntry
from .episodes import entries_of
from .log_index import NotFound, Plan, RunView, Snapshot

Sides = tuple[TranscriptEntry | None, TranscriptEntry | None]


@dataclass(frozen=True)
class AlignedTranscripts:
    """The turns of one task in both runs, from the `divergence` on. `shared` turns came before it."""

    plan: Plan
    divergence: Divergence | None
    shared: int
    turns: list[Sides]


def likely_pair(snapshot: Snapshot, a: str, b: str) -> tuple[RunView, RunView] | None:
    """The named runs. For those left out, a fork goes with its parent, and else a run with its like."""
    if a and b:
        return snapshot.named(a), snapshot.named(b)
    given = snapshot.named(a or b) if a or b else None
    pairs = [
        (first, second)
        for index, second in enumerate(snapshot.runs)
        for first in snapshot.runs[:index]
        if first.protocol == second.protocol and (given is None or given is first or given is second)
    ]
    return next((pair for pair in pairs if _is_parent(*pair)), next(iter(pairs), None))


def _is_parent(first: RunView, second: RunView) -> bool:
    lineage = second.run.started.lineage
    return first.log is second.log and lineage is not None and lineage.parent == first.run.name


def comparison(a: RunView, b: RunView, branch: str) -> Comparison | str:
    """What `compare` finds, or why the runs cannot be paired."""

    def build() -> Comparison | str:
        try:
            return compare(a.log, a.run.name, b.run.name, log_b=b.log, branch=branch or None)
        except LogError as refusal:
            return str(refusal)

    return a.remember(("comparison", branch), build, b)


def aligned_transcripts(a: RunView, b: RunView, episode: str, repeat: int, task: str) -> AlignedTranscripts:
    """Without a `task`, it is the first one in which the runs diverge."""
    first, second = a.plan(episode, repeat), b.plan(episode, repeat)
    if task and not (task in first.data.tasks and task in second.data.tasks):
        raise NotFound(f"{a.name} and {b.name} do not both have the task {task} in {episode}.")

    def build() -> AlignedTranscripts:
        plans = (only(first, task), only(second, task)) if task else (first, second)
        found = first_divergence(a.log, plans[0], b.log, plans[1])
        if found is None:
            return AlignedTranscripts(first, None, 0, [])
        left, right = entries_of(a, first, found.task), entries_of(b, second, found.task)
        shared = next((n for n, entry in enumerate(left) if entry.place == found.place), 0)
        skipped = {entry.place for entry in left[:shared]}
        turns = _aligned(left[shared:], [entry for entry in right if entry.place not in skipped])
        return AlignedTranscripts(first, found, len(skipped), turns)

    return a.remember(("sides", episode, repeat, task), build, b, bulky=True)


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
