"""The metrics of explore. `docs/explore.md` defines them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ..metrics.scorer import COUNT, EpisodeReader, Group, MetricTerm, Scored, Scorer
from .records import Assessment, CaseResult, Direction, ExploreBriefing, ExploreJudgement, ExploreObservation
from .tables import CASES

_BREAKDOWNS = {"family": "families", "domain": "domains"}


class _StoredField(Struct):
    name: str


class _StoredVisible(Struct):
    fields: list[_StoredField]


class _StoredEpisode(Struct):
    visible: _StoredVisible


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
    has_branches = True
    listed_breakdowns = ("branches", "scenarios")
    default_breakdown = "branches"
    tables = {"cases": CASES}

    def shard_identity(self, history: Sequence[Mapping[str, Any]]) -> dict[str, object]:
        """A resume can add branches, and a merged run must have the same ones in every episode."""
        return {"branch": sorted({name for settings in history for name in settings.get("branch", ())})}

    def passes(self, scored: Scored[ExploreJudgement]) -> Iterator[MetricTerm]:
        """Each case of the first branch passes with its best action."""
        for batch in scored.judgement.batches if scored.first else ():
            yield from (MetricTerm("pass", case.chosen == case.best) for case in batch.cases)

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

    def floor_terms(
        self, tasks: Sequence[Scored[ExploreJudgement]], episode: EpisodeReader
    ) -> Iterator[MetricTerm]:
        """The trivial agent acts at random, and gives every assessment the same answer: all the fields."""
        for judgement in (scored.judgement for scored in tasks if scored.first):
            yield MetricTerm("calibrated_accuracy", 0.0)
            cases = [case for batch in judgement.batches for case in batch.cases]
            yield MetricTerm("regret", fmean([c.utilities[c.best] - fmean(c.utilities) for c in cases]))
            for metric in _accuracy_cases(cases):
                yield MetricTerm(metric, 1 / len(judgement.actions))
            fields = episode(_StoredEpisode).visible.fields
            everything: dict[str, Direction] = {field.name: "rising" for field in fields}
            yield from _recognition_terms([replace(each, named=everything) for each in judgement.assessments])


def _episode_terms(judgement: ExploreJudgement) -> Iterator[MetricTerm]:
    yield from _case_terms([case for batch in judgement.batches for case in batch.cases])
    yield MetricTerm("unique_probes", judgement.unique_probes)
    yield MetricTerm("reprobes", judgement.reprobes)
    yield MetricTerm("probes", sum(batch.probes for batch in judgement.batches))
    yield from _recognition_terms(judgement.assessments)
    valid = sum(assessment.named is not None for assessment in judgement.assessments)
    yield MetricTerm("valid_assessments", valid, len(judgement.assessments))


def _recognition_terms(assessments: Sequence[Assessment]) -> Iterator[MetricTerm]:
    """An invalid assessment says nothing of what the agent knew, so it is left out of both."""
    # Counting from the end puts every episode's last assessment in the same part.
    for from_end, assessment in enumerate(reversed(assessments)):
        named, truth = assessment.named, assessment.truth
        if named is not None:
            hits = len(named.keys() & truth)
            yield MetricTerm("factor_recognition", 2 * hits, len(named) + len(truth), str(from_end))
    changes = [
        _f1(_atoms(before.named, after.named), _atoms(before.truth, after.truth))
        for before, after in pairwise(assessments)
        if before.named is not None and after.named is not None
    ]
    if changes:
        yield MetricTerm("change_recognition", fmean(changes))


def _case_terms(cases: Sequence[CaseResult]) -> Iterator[MetricTerm]:
    yield MetricTerm("calibrated_accuracy", calibrated_accuracy(cases))
    yield MetricTerm("regret", fmean([case.utilities[case.best] - case.utility for case in cases]))
    accuracies = _accuracy_cases(cases)
    for metric, counted in accuracies.items():
        yield MetricTerm(metric, fmean([case.chosen == case.best for case in counted]))
    flips = accuracies.get("flip_accuracy")
    if flips:
        yield MetricTerm("old_rule_rate", fmean([case.chosen == case.old_best for case in flips]))


def _accuracy_cases(cases: Sequence[CaseResult]) -> dict[str, Sequence[CaseResult]]:
    """The cases that each exact accuracy counts, for those that have any."""
    accuracies = {
        "exact_accuracy": cases,
        "accuracy_before_change": [case for case in cases if case.old_best is None],
        "accuracy_after_change": [case for case in cases if case.old_best is not None],
        "flip_accuracy": [case for case in cases if case.old_best not in (None, case.best)],
        "non_flip_accuracy": [case for case in cases if case.old_best == case.best],
    }
    return {metric: counted for metric, counted in accuracies.items() if counted}


def calibrated_accuracy(cases: Sequence[CaseResult]) -> float:
    """1 for best actions throughout, and 0 in expectation for random ones.

    A case left out has utility 0 before it is scaled. That is about what a random action earns.
    """
    # With two actions, a case on the boundary has equal utilities, and so tells nothing.
    cases = [case for case in cases if max(case.utilities) > min(case.utilities)]
    earned = expected_at_random = 0.0
    for case in cases:
        low, spread = min(case.utilities), max(case.utilities) - min(case.utilities)
        earned += (case.utility - low) / spread
        expected_at_random += (fmean(case.utilities) - low) / spread
    return (earned - expected_at_random) / (len(cases) - expected_at_random) if cases else 0.0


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
