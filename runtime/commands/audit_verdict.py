"""From the scores on a ladder to a verdict that respects sampling noise.

Each rung is held to its bound over the whole split, and in each scenario, since one leaky scenario would
vanish in a mean of many. A rung

- *fails* where its interval lies wholly on the wrong side. A split takes many such tests, so these intervals
  are widened by Bonferroni's rule: a sound split fails at most one audit in twenty. A rung that is `certain`
  needs no interval, and neither does a ceiling, which no luck holds down.
- *passes* if its 95% interval over the split lies wholly on the right side, and no scenario is in doubt.
- is *undecided* otherwise: there are too few episodes to tell.

A reference has no bound and always passes. A rung that only checks a proof passes unless it fails.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from ...eventlog.metrics.intervals import CONFIDENCE, Estimate, estimate, joint_confidence
from ...eventlog.metrics.scorer import Limits, MetricTerm, Stratum
from ...eventlog.metrics.series import Series
from ...eventlog.registry import scorer_of
from ...eventlog.wording import counted
from ..core.ladder import Rung, RungRole

Finding = Literal["pass", "undecided", "fail"]

_WORST_FIRST: tuple[Finding, ...] = ("fail", "undecided", "pass")
_FAILURES: dict[RungRole, str] = {
    "ceiling": "even the truth does not score",
    "learner": "nothing can learn",
    "shortcut": "a shortcut scores",
}
_REMEDIES: dict[RungRole, str] = {
    "ceiling": "Run it, and see with `driftlab explain` where it loses points.",
    "learner": "Lengthen the windows, cut the noise, or simplify rules that are beyond this learner.",
    "shortcut": "Sample what it relies on anew for each episode.",
}
_MOST_NAMED = 5


class RungAudit(Struct, frozen=True):
    """A row of the table. `scenarios` has the score in each, and a reference has no `bound`."""

    name: str
    role: RungRole
    about: str
    metric: str
    bound: float | None
    score: Estimate
    scenarios: dict[str, Estimate]
    verdict: Finding
    reasons: list[str]


class SplitAudit(Struct, frozen=True):
    """`reasons` say, in sentences, why the verdict is not `pass`, and `notes` which episodes had no score."""

    name: str
    protocol: str
    episodes: int
    rungs: list[RungAudit]
    verdict: Finding
    reasons: list[str]
    notes: list[str]


def worst(findings: Iterable[Finding]) -> Finding:
    return _WORST_FIRST[min(map(_WORST_FIRST.index, findings), default=-1)]


def conclude(
    name: str, protocol: str, given: Sequence[Rung], strata: Mapping[str, Stratum], played: Iterable[str]
) -> SplitAudit:
    """`strata` has each episode's by its id, and `played` the ids that agents were given."""
    scenario_of = {id: stratum[-1] for id, stratum in strata.items()}
    rungs = [replace(rung, scores=scores) for rung in given if (scores := _scored(rung))]
    tests = 0
    for rung in (rung for rung in rungs if rung.role != "reference"):
        scenarios = len({scenario_of[id] for id in rung.scores})
        tests += scenarios + 1 if scenarios > 1 else 1
    strict, scorer = joint_confidence(tests), scorer_of(protocol)
    rows = [_judged(rung, strata, scorer.limits(rung.metric), strict) for rung in rungs]
    findings: list[Finding] = [row.verdict for row in rows]
    reasons = [reason for row in rows if row.verdict == worst(findings) for reason in row.reasons]

    learned = {scenario for row in rows if row.role == "learner" for scenario in row.scenarios}
    unscored = dict.fromkeys(scenario_of[id] for id in played if scenario_of[id] not in learned)
    if unscored:
        findings.append("fail")
        why = next((rung.why_unscored for rung in given if rung.role == "learner"), "")
        failure = f"{_FAILURES['learner']}: no learner gets a score in {', '.join(unscored)}. {why}"
        reasons.insert(0, failure.strip())
    return SplitAudit(name, protocol, len(scenario_of), rows, worst(findings), reasons, _left_out(given))


def _scored(rung: Rung) -> dict[str, float]:
    return {id: score for id, score in rung.scores.items() if score is not None}


def _left_out(rungs: Sequence[Rung]) -> list[str]:
    """A sentence for each cause that left episodes without a score."""
    by_cause: dict[tuple[str, str], dict[str, None]] = {}
    for rung in rungs:
        for id in (id for id, score in rung.scores.items() if score is None):
            by_cause.setdefault((rung.metric, rung.why_unscored), {})[id] = None
    notes = []
    for (metric, why), ids in by_cause.items():
        named = ", ".join([*sorted(ids)[:_MOST_NAMED], *["…"] * (len(ids) > _MOST_NAMED)])
        notes.append(f"no `{metric}` for {counted(len(ids), 'episode')} ({named}). {why}".strip())
    return notes


def _judged(rung: Rung, strata: Mapping[str, Stratum], limits: Limits, strict: float) -> RungAudit:
    """`strict` is the confidence that a failure needs."""
    scores = _scored(rung)

    def measured(ids: Sequence[str], confidence: float = CONFIDENCE) -> Estimate:
        series = Series()
        for unit, id in enumerate(ids):
            series.add(unit, MetricTerm(rung.metric, scores[id]))
        return estimate(series, [strata[id] for id in ids], limits, confidence)

    members: dict[str, list[str]] = {}
    for id in rung.scores:
        members.setdefault(strata[id][-1], []).append(id)
    whole = measured(list(rung.scores))
    scenarios = {name: measured(ids) for name, ids in members.items()}

    if rung.role == "reference":
        return RungAudit(rung.name, rung.role, rung.about, rung.metric, None, whole, scenarios, "pass", [])

    failed: dict[str, Estimate] = {}
    doubtful: dict[str, Estimate] = {}
    for name, found in scenarios.items():
        is_wrong = _side(rung, found.value) == "fail"
        if is_wrong and (name in rung.certain or _finding(rung, measured(members[name], strict)) == "fail"):
            failed[name] = found
        # With no interval, a shortcut may well be lucky in one scenario of many. A learner seldom is unlucky.
        elif is_wrong and (found.low is not None or rung.role != "shortcut"):
            doubtful[name] = found
    if not failed and _finding(rung, measured(list(rung.scores), strict)) == "fail":
        failed["the split"] = whole
    if not doubtful and _finding(rung, whole) != "pass":
        doubtful["the split"] = whole

    verdict: Finding = "pass"
    reasons = []
    if failed:
        remedy = rung.remedy or _REMEDIES[rung.role]
        verdict, reasons = "fail", [f"{_FAILURES[rung.role]}: {_told(rung, failed)} {remedy}"]
    elif doubtful and not rung.is_check:
        verdict, reasons = "undecided", [f"too few episodes to tell: {_told(rung, doubtful)}"]
    return RungAudit(
        rung.name, rung.role, rung.about, rung.metric, rung.bound, whole, scenarios, verdict, reasons
    )


def _side(rung: Rung, score: float | None) -> Finding:
    if score is None:
        return "undecided"
    must_be_above = rung.role != "shortcut"
    return "pass" if (score > rung.bound) == must_be_above else "fail"


def _finding(rung: Rung, found: Estimate) -> Finding:
    """What both ends of an interval agree on."""
    if rung.role == "ceiling":
        return _side(rung, found.value)
    low, high = _side(rung, found.low), _side(rung, found.high)
    return low if low == high else "undecided"


def _told(rung: Rung, places: Mapping[str, Estimate]) -> str:
    scores = ", ".join(f"{found.value:z.2f} in {place} (n = {found.n})" for place, found in places.items())
    return f"`{rung.name}` {rung.about}. Its `{rung.metric}` is {scores}, and the bound is {rung.bound:g}."
