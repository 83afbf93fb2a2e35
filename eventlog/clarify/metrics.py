"""The metrics of clarify. `docs/clarify.md` defines them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..metrics.scorer import COUNT, Group, MetricTerm, Scored, Scorer
from .records import SAID, ClarifyBriefing, ClarifyJudgement, ClarifyObservation

_BINS = ("0-19", "20-39", "40-59", "60-79", "80-100")
_BREAKDOWNS = {"domain": "domains", "task": "tasks", "window": "windows"}


class ClarifyScorer(Scorer[ClarifyJudgement]):
    briefing = ClarifyBriefing
    observation = ClarifyObservation
    judgement = ClarifyJudgement

    headline = ("accuracy", "asks", "searches")
    ranges = dict.fromkeys(("asks", "searches", "rounds"), COUNT)
    balanced = ("task",)
    listed_breakdowns = ("branches", "scenarios")  # the JSON has always had `branches`

    def passes(self, scored: Scored[ClarifyJudgement]) -> Iterator[MetricTerm]:
        yield MetricTerm("pass", scored.judgement.correct)

    def terms(self, scored: Scored[ClarifyJudgement]) -> Iterator[tuple[Iterable[Group], list[MetricTerm]]]:
        judgement = scored.judgement
        groups: list[Group] = [(), ("scenarios", scored.scenario)]
        groups += [
            (kind, scored.labels[label]) for label, kind in _BREAKDOWNS.items() if label in scored.labels
        ]
        responses = judgement.responses
        terms = [
            MetricTerm("accuracy", judgement.correct),
            MetricTerm("asks", len(responses)),
            MetricTerm("searches", judgement.searches),
            MetricTerm("rounds", judgement.rounds),
            *(MetricTerm(f"{said}_share", responses.count(said), len(responses)) for said in SAID),
        ]
        if judgement.confidence is not None:
            probability = judgement.confidence / 100
            terms += (
                MetricTerm("confidence", probability),
                MetricTerm("brier", (probability - judgement.correct) ** 2),
            )
            groups.append(("confidence", _bin(judgement.confidence)))
        yield [("confidence", name) for name in _BINS], []  # every bin is listed, and in order
        yield groups, terms


def calibration_error(judgements: Iterable[ClarifyJudgement]) -> float | None:
    """How far confidence is from accuracy in each bin, averaged over answers. It is no ratio of sums."""
    gaps = defaultdict(list)
    for judgement in judgements:
        if judgement.confidence is not None:
            gaps[_bin(judgement.confidence)].append(judgement.confidence / 100 - judgement.correct)
    answers = sum(map(len, gaps.values()))
    return round(math.fsum(abs(math.fsum(each)) for each in gaps.values()) / answers, 12) if answers else None


def _bin(confidence: float) -> str:
    return _BINS[min(int(confidence // 20), len(_BINS) - 1)]
