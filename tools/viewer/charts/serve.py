"""The charts of serve."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ....eventlog import Estimate
from ....eventlog.metrics.scorer import Group, MetricTerm, Scored
from ....eventlog.serve.metrics import STRETCH
from ....eventlog.serve.records import ServeJudgement
from .data import Chart, ChartedRun, ChartLine, breakdown_chart, by_group, groups, metrics_chart, names
from .protocol import DecisionSummary, ProtocolCharts


class ServeCharts(ProtocolCharts[ServeJudgement]):
    about = "The agent serves a stream of tasks and sees only its scores. The policy changes between windows."

    def main_charts(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        for scenario in names(runs, "scenarios"):
            tests, serving = (("scenarios", scenario, kind) for kind in ("windows", "serving"))
            changed = self._changed_windows(runs, tests, serving)
            windows = names(runs, *tests)
            yield Chart(
                "curve",
                f"Tests by window: {scenario}",
                "The score on test tasks that the documents get wrong.",
                "score on hidden tasks",
                windows,
                by_group(runs, tests, windows, "hidden"),
                along="window",
                changes=tuple(index for index, name in enumerate(windows) if name in changed),
            )
            yield self._serving_curve(runs, scenario, changed)

    def _serving_curve(self, runs: Sequence[ChartedRun], scenario: str, changed: set[str]) -> Chart:
        found = [run.regrouped(_stretch_terms) for run in runs]
        fullest_first = sorted(found, key=len, reverse=True)
        stretches = tuple(
            dict.fromkeys(name for each in fullest_first for of, name in each if of == scenario)
        )
        lines = (
            ChartLine(
                run.name, run.colour, tuple(own.get((scenario, name), Estimate()) for name in stretches)
            )
            for run, own in zip(runs, found, strict=True)
            if any(of == scenario for of, _ in own)
        )
        ticks = tuple(name.removesuffix("/0") if name.endswith("/0") else "" for name in stretches)
        return Chart(
            "curve",
            f"While serving: {scenario}",
            f"The score on all serving tasks, {STRETCH} at a time. A window's last point takes in the rest.",
            "score",
            stretches,
            tuple(lines),
            along="serving tasks, by window",
            ticks=ticks,
            changes=tuple(index for index, name in enumerate(ticks) if name in changed),
        )

    def _changed_windows(self, runs: Sequence[ChartedRun], *paths: Sequence[str]) -> set[str]:
        """Only a task that the window before would have treated otherwise counts toward `stale`."""
        found = (item for e in runs for path in paths for item in groups(e.score, *path).items())
        return {name.partition("/")[0] for name, group in found if "stale" in group.metrics}

    def diagnostics(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        note = "Stale is the share of changed tasks that were done the old way."
        yield metrics_chart(runs, "Kinds of task", note, "score", "hidden", "fully_specified", "stale")
        note = "Test tasks, by the part of the policy that they turn on."
        yield breakdown_chart(runs, "components", "overall", "Policy components", note)
        for kind in ("domains", "scenarios"):
            yield breakdown_chart(runs, kind, "hidden", kind.capitalize())

    def decision_scores(self, task: Scored[ServeJudgement]) -> list[float]:
        return [task.judgement.score]

    def decision_summaries(self, task: Scored[ServeJudgement]) -> list[DecisionSummary]:
        judgement = task.judgement
        labels = self.task_labels(task.task)
        if judgement.hidden is not None:
            labels["class"] = "hidden-dependent" if judgement.hidden else "fully specified"
        if judgement.changed is not None:
            labels["changed"] = "yes" if judgement.changed else "no"
        text = f"Did: {judgement.did.rstrip('.')}. Intended: {judgement.intended.rstrip('.')}."
        return [DecisionSummary(task.task, judgement.score, labels, text)]

    def task_labels(self, task: str) -> dict[str, str]:
        window, phase, _ = task.rsplit("/", 2)
        return {"window": window, "phase": phase}

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return [task for task in tasks if "/serve/" in task]


def _stretch_terms(
    planned: Sequence[str], judged: Sequence[Scored[ServeJudgement]]
) -> Iterator[tuple[Group, MetricTerm]]:
    """A point on a few tasks would spike. So a short stretch joins the last, and an unfinished one waits."""
    by_window, scored = defaultdict(list), {each.task: each for each in judged}
    for task in planned:
        window, is_serving, _ = task.partition("/serve/")
        if is_serving:
            by_window[window].append(task)
    for window, tasks in by_window.items():
        starts = range(0, max(len(tasks) - STRETCH, 0) + 1, STRETCH)
        for start, end in pairwise((*starts, len(tasks))):
            if all(task in scored for task in tasks[start:end]):
                for each in (scored[task] for task in tasks[start:end]):
                    yield (each.scenario, f"{window}/{start}"), MetricTerm("overall", each.judgement.score)
