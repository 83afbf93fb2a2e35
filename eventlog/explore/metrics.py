"""The metrics of explore. `docs/explore.md` defines them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from ..metrics.scorer import COUNT, Group, MetricTerm, Scored, Scorer
from .records import Assessment, CaseResult, Direction, ExploreBriefing, ExploreJudgement, ExploreObservation
from .tables import CASES

_BREAKDOWNS = {"family": "families", "domain": "domains"}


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
    )
    ranges = {
        "calibrated_accuracy": (-math.inf, 1.0),
        **dict.fromkeys(("unique_probes", "reprobes", "probes", "regret"), COUNT),
    }
    has_branches = True
    listed_breakdowns = ("branches", "scenarios")
    default_breakdown = "branches"
    tables = {"cases": CASES}

    def shard_identity(self, history: Sequence[Mapping[str, Any]]) -> dict[str, object]:
        """A resume can add branches, and a merged run must have the same ones in every episode."""
        return {"branch": sorted({name for settings in history for name in settings.get("branch", ())})}

    def terms(self, scored: Scored[ExploreJudgement]) -> Iterator[tuple[Iterable[Group], list[MetricTerm]]]:
        judgement = scored.judgement
        roots: list[Group] = [("branches", scored.task)]
        if scored.first:  # the run's own figures are those of its first branch
            roots.append(())

        def under(*path: str) -> list[Group]:
            return [(*root, *path) for root in roots]

        groups = roots + under("scenarios", scored.scenario)
        for label, kind in _BREAKDOWNS.items():
            if label in scored.labels:
                groups += under(kind, scored.labels[label])
        yield groups, list(_episode_terms(judgement))

        changes = judgement.changes
        for number, batch in enumerate(judgement.batches, 1):
            groups = under("batches", str(number))
            if changes:
                groups += under("since_change", str(number - changes[0]))
            yield groups, [*_case_terms(batch.cases), MetricTerm("probes", batch.probes)]


def _episode_terms(judgement: ExploreJudgement) -> Iterator[MetricTerm]:
    yield from _case_terms([case for batch in judgement.batches for case in batch.cases])
    yield MetricTerm("unique_probes", judgement.unique_probes)
    yield MetricTerm("reprobes", judgement.reprobes)
    yield MetricTerm("probes", sum(batch.probes for batch in judgement.batches))

    # Counting from the end puts every episode's last assessment in the same part.
    for from_end, assessment in enumerate(reversed(judgement.assessments)):
        named, truth = assessment.named or {}, assessment.truth
        yield MetricTerm(
            "factor_recognition", 2 * len(named.keys() & truth), len(named) + len(truth), str(from_end)
        )
    if changes := list(pairwise(judgement.assessments)):
        yield MetricTerm("change_recognition", fmean(_change_f1(*pair) for pair in changes))


def _case_terms(cases: Sequence[CaseResult]) -> Iterator[MetricTerm]:
    yield MetricTerm("calibrated_accuracy", _calibrated_accuracy(cases))
    yield MetricTerm("regret", fmean([case.utilities[case.best] - case.utility for case in cases]))
    flips = [case for case in cases if case.old_best not in (None, case.best)]
    accuracies = {
        "exact_accuracy": cases,
        "accuracy_before_change": [case for case in cases if case.old_best is None],
        "accuracy_after_change": [case for case in cases if case.old_best is not None],
        "flip_accuracy": flips,
        "non_flip_accuracy": [case for case in cases if case.old_best == case.best],
    }
    for metric, chosen in accuracies.items():
        if chosen:
            yield MetricTerm(metric, sum([case.chosen == case.best for case in chosen]) / len(chosen))
    if flips:
        yield MetricTerm("old_rule_rate", sum([case.chosen == case.old_best for case in flips]) / len(flips))


def _calibrated_accuracy(cases: Sequence[CaseResult]) -> float:
    """1 for best actions throughout, and 0 in expectation for random ones."""
    # With two actions, a case on the boundary has equal utilities, and so tells nothing.
    cases = [case for case in cases if max(case.utilities) > min(case.utilities)]
    earned = expected_at_random = 0.0
    for case in cases:
        low, spread = min(case.utilities), max(case.utilities) - min(case.utilities)
        earned += 0.0 if case.chosen is None else (case.utility - low) / spread
        expected_at_random += (fmean(case.utilities) - low) / spread
    return (earned - expected_at_random) / (len(cases) - expected_at_random) if cases else 0.0


def _change_f1(before: Assessment, after: Assessment) -> float:
    if before.named is None or after.named is None:
        return 0.0
    implied, true = _atoms(before.named, after.named), _atoms(before.truth, after.truth)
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
