"""The charts of serve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....eventlog.metrics.scorer import Scored
from ....eventlog.serve.records import ServeJudgement
from .data import Chart, ChartedRun, breakdown_chart, by_group, groups, metrics_chart, names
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
            stretches = names(runs, *serving)
            ticks = tuple(name.removesuffix("/0") if name.endswith("/0") else "" for name in stretches)
            yield Chart(
                "curve",
                f"While serving: {scenario}",
                "The score on all serving tasks, a short stretch of them at a time.",
                "score",
                stretches,
                by_group(runs, serving, stretches, "overall"),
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
        labels = self.task_labels(task.task) | {
            "class": "hidden-dependent" if judgement.hidden else "fully specified",
            "changed": "yes" if judgement.changed else "no",
        }
        text = f"Did: {judgement.did.rstrip('.')}. Intended: {judgement.intended.rstrip('.')}."
        return [DecisionSummary(task.task, judgement.score, labels, text)]

    def task_labels(self, task: str) -> dict[str, str]:
        window, phase, _ = task.rsplit("/", 2)
        return {"window": window, "phase": phase}

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return [task for task in tasks if "/serve/" in task]
