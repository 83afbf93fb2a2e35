"""The charts of serve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....eventlog.metrics.scorer import Scored
from ....eventlog.serve.metrics import STRETCH
from ....eventlog.serve.records import ServeJudgement
from .data import Chart, ChartedRun, breakdown_chart, by_group, groups, metrics_chart, names
from .protocol import DecisionSummary, ProtocolCharts


class ServeCharts(ProtocolCharts[ServeJudgement]):
    about = "The agent serves a stream of tasks and sees only its scores. The policy changes between windows."
    covered_labels = {"phase": "test"}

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
        path = ("scenarios", scenario, "serving")
        planned = {task for run in runs for task in run.tasks.get(scenario, ())}
        stretches = tuple(name for name in names(runs, *path) if _is_long_enough(name, planned))
        ticks = tuple(name.removesuffix("/0") if name.endswith("/0") else "" for name in stretches)
        return Chart(
            "curve",
            f"While serving: {scenario}",
            f"The score on all serving tasks, {STRETCH} at a time. A window's last few are left out.",
            "score",
            stretches,
            by_group(runs, path, stretches, "overall"),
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

    def decisions(self, task: Scored[ServeJudgement]) -> list[DecisionSummary]:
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

    def contrast(self, judgement: ServeJudgement) -> tuple[str, str] | None:
        if judgement.review:
            return None
        return judgement.did.replace("; ", "\n"), judgement.intended.replace("; ", "\n")

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return [task for task in tasks if "/serve/" in task]


def _is_long_enough(stretch: str, planned: set[str]) -> bool:
    """A point on the few tasks that end a window would spike."""
    window, _, start = stretch.rpartition("/")
    return start == "0" or f"{window}/serve/{int(start) + STRETCH // 2}" in planned
