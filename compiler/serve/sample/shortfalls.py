"""The certificate of a stream without quotas: its figures, beside what is usually demanded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from ...episode import UNMET
from ..model import ServePlan
from ..world.labeling import LabeledTask, constant_answers

_DEMANDED_CHANGED = 1


def natural_certificate(plan: ServePlan, tasks: Sequence[LabeledTask], skipped_rows: int) -> dict[str, float]:
    """`tasks` are those of the whole stream, in order."""
    remaining = iter(tasks)
    all_tests: list[LabeledTask] = []
    evidence: list[int] = []
    changed: list[int] = []
    before = plan.hidden.windows[0].state
    for window in plan.hidden.windows:
        serving, tests = list(islice(remaining, window.serve)), list(islice(remaining, window.test))
        all_tests += tests
        taught = _hidden_components(serving)
        evidence += (taught[component] for component in _hidden_components(tests))
        if window.state != before:
            changed.append(sum(bool(task.tag.changed) for task in tests or serving))
        before = window.state

    figures: dict[str, float] = {
        "hidden": sum(bool(task.tag.hidden) for task in tasks) / len(tasks),
        "changed": sum(bool(task.tag.changed) for task in tasks) / len(tasks),
        "skipped_rows": skipped_rows,
    }
    right = Counter(answer for task in all_tests for answer in constant_answers(task.outcome))
    if right:
        figures["best_constant"] = max(right.values()) / len(all_tests)
        figures["demanded_constant"] = float(plan.bounds.constant)
    if evidence:
        figures["least_evidence"] = min(evidence)
        figures["demanded_evidence"] = plan.bounds.evidence
    if changed:
        figures["least_changed"] = min(changed)
        figures["demanded_changed"] = _DEMANDED_CHANGED
    figures = {name: round(float(figure), 4) for name, figure in figures.items()}
    return figures | {UNMET: float(len(shortfalls(figures)))}


def _hidden_components(tasks: Sequence[LabeledTask]) -> Counter[str]:
    return Counter(name for task in tasks if task.tag.hidden for name in task.tag.components)


def shortfalls(certificate: Mapping[str, float]) -> list[str]:
    """A sentence for each demand that a stream does not meet."""
    found = []
    if certificate.get("best_constant", 0) > certificate.get("demanded_constant", 1):
        found.append(
            f"One constant answer is right for {certificate['best_constant']:.0%} of the test tasks, "
            f"where a certified stream allows {certificate['demanded_constant']:.0%}."
        )
    if certificate.get("least_evidence", 0) < certificate.get("demanded_evidence", 0):
        found.append(
            "A test task depends on a hidden rule or param that the agent has too little feedback to learn. "
            f"It affects {certificate['least_evidence']:.0f} of that window's serving tasks, "
            f"and a certified stream needs at least {certificate['demanded_evidence']:.0f}."
        )
    if certificate.get("least_changed", 0) < certificate.get("demanded_changed", 0):
        found.append("A change goes untested: no test task in the window after it has a different outcome.")
    return found
