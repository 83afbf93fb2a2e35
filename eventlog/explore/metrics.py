"""The metrics of explore. `docs/explore.md` defines them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import Any

from ..metrics.scorer import COUNT, BriefingReader, Group, MetricTerm, Scored, Scorer, TaskTable
from .records import (
    Assessment,
    BatchResult,
    CaseResult,
    Direction,
    ExploreBriefing,
    ExploreJudgement,
    ExploreObservation,
)
from .tally import CaseTally

_BREAKDOWNS = {"family": "families", "domain": "domains", "level": "levels"}


def _case_rows(scored: Scored[ExploreJudgement]) -> Iterator[dict[str, object]]:
    action_names: dict[int | None, str] = dict(enumerate(scored.judgement.actions))
    for number, batch in enumerate(scored.judgement.batches, 1):
        for case in batch.cases:
            yield {
                "branch": scored.task,
                "batch": number,
                "window": batch.window,
                "case": case.id,
                "best_action": action_names[case.best],
                "chosen_action": action_names.get(case.chosen),
                "old_best_action": action_names.get(case.old_best),
                "correct": case.chosen == case.best,
                "utility": case.utility,
                "best_utility": case.utilities[case.best],
            }


CASES = TaskTable(
    columns={
        "branch": str,
        "batch": int,
        "window": int,
        "case": str,
        "best_action": str,
        "chosen_action": str,
        "old_best_action": str,
        "correct": bool,
        "utility": float,
        "best_utility": float,
    },
    rows=_case_rows,
)


class ExploreScorer(Scorer[ExploreJudgement]):
    briefing = ExploreBriefing
    observation = ExploreObservation
    judgement = ExploreJudgement

    headline = (
        "calibrated_accuracy",
        "exact_accuracy",
        "unique_probes",
        "reprobes",
        "factor_recognition",
        "change_recognition",
        "valid_assessments",
    )
    ranges = {
        # The widest ranges are those with two actions, whose utilities run from -1 to 1.
        "calibrated_accuracy": (-1.0, 1.0),
        "regret": (0.0, 2.0),
        **dict.fromkeys(("unique_probes", "reprobes", "probes"), COUNT),
    }
    balanced = ("family",)
    has_branches = True
    listed_breakdowns = ("branches", "scenarios")
    default_breakdown = "branches"
    tables = {"cases": CASES}

    _latest: tuple[ExploreJudgement, CaseTally, list[CaseTally]] | None = None

    def _tallies(self, judgement: ExploreJudgement) -> tuple[CaseTally, list[CaseTally]]:
        """The whole task's, and each batch's. Floors, terms and faults ask about one judgement in turn."""
        latest = self._latest
        if latest is None or latest[0] is not judgement:
            batches = [CaseTally.of(batch.cases) for batch in judgement.batches]
            latest = self._latest = (judgement, CaseTally.total(batches), batches)
        return latest[1:]

    def shard_identity(self, history: Sequence[Mapping[str, Any]]) -> dict[str, object]:
        """A resume can add branches, and a merged run must have the same ones in every episode."""
        return {"branch": sorted({name for settings in history for name in settings.get("branch", ())})}

    def passes(self, scored: Scored[ExploreJudgement]) -> Iterator[MetricTerm]:
        """Each case of the first branch passes with its best action."""
        for batch in scored.judgement.batches if scored.first else ():
            yield from (MetricTerm("pass", case.chosen == case.best) for case in batch.cases)

    def terms(
        self, scored: Scored[ExploreJudgement]
    ) -> Iterator[tuple[Iterable[Group], Iterable[MetricTerm]]]:
        judgement = scored.judgement
        roots: tuple[Group, ...] = (("branches", scored.task),)
        if scored.first:  # the run's own figures are those of its first branch
            roots += ((),)

        groups = roots + _under(roots, "scenarios", scored.scenario)
        for label, kind in _BREAKDOWNS.items():
            if label in scored.labels:
                groups += _under(roots, kind, scored.labels[label])
        whole, tallies = self._tallies(judgement)
        yield groups, [*whole.terms(), *_episode_terms(judgement)]

        changes = judgement.changes
        for number, (batch, tally) in enumerate(zip(judgement.batches, tallies, strict=True), 1):
            since_change = number - changes[0] if changes else None
            yield _batch_groups(roots, number, since_change), _batch_terms(batch, tally)

    def floor_terms(
        self, tasks: Sequence[Scored[ExploreJudgement]], briefing: BriefingReader
    ) -> Iterator[MetricTerm]:
        """The trivial agent acts at random, and gives every assessment the same answer: all the fields."""
        for scored in (scored for scored in tasks if scored.first):
            judgement, told = scored.judgement, briefing(scored.task)
            whole, _ = self._tallies(judgement)
            yield from whole.floor_terms(len(judgement.actions))
            if isinstance(told, ExploreBriefing):
                everything: dict[str, Direction] = {field.name: "rising" for field in told.fields}
                yield from _recognition_terms(
                    [Assessment(everything, each.truth) for each in judgement.assessments]
                )


def _under(roots: tuple[Group, ...], *path: str) -> tuple[Group, ...]:
    return tuple(root + path for root in roots)


@lru_cache(maxsize=4096)
def _batch_groups(roots: tuple[Group, ...], number: int, since_change: int | None) -> tuple[Group, ...]:
    groups = _under(roots, "batches", str(number))
    if since_change is None:
        return groups
    return groups + _under(roots, "since_change", str(since_change))


def _batch_terms(batch: BatchResult, tally: CaseTally) -> Iterator[MetricTerm]:
    yield from tally.terms()
    yield MetricTerm("probes", batch.probes)


def _episode_terms(judgement: ExploreJudgement) -> Iterator[MetricTerm]:
    yield MetricTerm("unique_probes", judgement.unique_probes)
    yield MetricTerm("reprobes", judgement.reprobes)
    yield MetricTerm("probes", sum(batch.probes for batch in judgement.batches))
    yield from _recognition_terms(judgement.assessments)
    valid = sum(assessment.named is not None for assessment in judgement.assessments)
    yield MetricTerm("valid_assessments", valid, len(judgement.assessments))


def _recognition_terms(assessments: Sequence[Assessment]) -> Iterator[MetricTerm]:
    """An invalid assessment says nothing of what the agent knew, so it is left out of both.

    Its terms have no weight. They only keep the metrics listed, as null, where no assessment is valid.
    """
    # Counting from the end puts every episode's last assessment in the same part.
    for from_end, assessment in enumerate(reversed(assessments)):
        named, truth = assessment.named, assessment.truth
        if named is None:
            yield MetricTerm("factor_recognition", 0, weight=0)
        else:
            hits = len(named.keys() & truth)
            yield MetricTerm("factor_recognition", 2 * hits, len(named) + len(truth), str(from_end))
    changes = [
        _f1(_atoms(before.named, after.named), _atoms(before.truth, after.truth))
        for before, after in pairwise(assessments)
        if before.named is not None and after.named is not None
    ]
    if changes:
        yield MetricTerm("change_recognition", fmean(changes))
    elif len(assessments) > 1:
        yield MetricTerm("change_recognition", 0, weight=0)


def calibrated_accuracy(cases: Sequence[CaseResult]) -> float:
    return CaseTally.of(cases).calibrated_accuracy()


def _f1(implied: set[tuple[str, ...]], true: set[tuple[str, ...]]) -> float:
    return 2 * len(implied & true) / (len(implied) + len(true)) if implied or true else 1.0


def _atoms(old: Mapping[str, Direction], new: Mapping[str, Direction]) -> set[tuple[str, ...]]:
    return {
        *(("left", field, old[field]) for field in old.keys() - new),
        *(("entered", field, new[field]) for field in new.keys() - old),
        *(
            ("reversed", field, old[field], new[field])
            for field in old.keys() & new
            if old[field] != new[field]
        ),
    }
