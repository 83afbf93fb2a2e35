"""The charts of explore."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from ....eventlog.explore.records import ExploreJudgement, ExploreObservation
from ....eventlog.metrics.aggregate import Selection
from ....eventlog.metrics.scorer import Scored
from .data import (
    Chart,
    ChartedRun,
    ChartLine,
    ValueTable,
    breakdown_chart,
    by_group,
    metrics_chart,
    names,
    words,
)
from .protocol import DecisionSummary, ProtocolCharts


class ExploreCharts(ProtocolCharts[ExploreJudgement]):
    about = "The agent probes a hidden rule and acts on batches of cases. The rule may change unannounced."
    main_figures = Selection(breakdowns=("since_change", "batches"), metrics=("exact_accuracy", "probes"))
    diagnostic_figures = Selection(
        ("branches", "families", "domains", "scenarios"), ("calibrated_accuracy", "unique_probes")
    )
    decision_noun = "batch"

    def main_charts(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        yield self._curve(runs, "Adaptation", "The share of cases given a best action.", "exact_accuracy")
        yield self._curve(runs, "Probe use", "Probes made before each batch.", "probes", share=False)

    def _curve(
        self, runs: Sequence[ChartedRun], title: str, note: str, metric: str, *, share: bool = True
    ) -> Chart:
        """Aligned on the first change, or by batch where no episode has one."""
        aligned = bool(names(runs, "since_change"))
        kind = "since_change" if aligned else "batches"
        steps = tuple(sorted(names(runs, kind), key=int))
        if aligned:
            steps = _well_covered(steps, by_group(runs, [kind], steps, metric))
            note += " Ends that under half of the episodes reach are left out."
        return Chart(
            "curve",
            title,
            note,
            words(metric),
            steps,
            by_group(runs, [kind], steps, metric),
            along="batches since the change" if aligned else "batch",
            changes=(steps.index("0"),) if aligned else (),
            share=share,
        )

    def diagnostics(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        note = "Whether the agent can name the fields that matter, and what changed about them."
        yield metrics_chart(runs, "Recognition", note, "F1", "factor_recognition", "change_recognition")
        note = "A flip is a case whose best action has changed."
        shares = ("accuracy_before_change", "non_flip_accuracy", "flip_accuracy", "old_rule_rate")
        yield metrics_chart(runs, "Before and after the change", note, "share of cases", *shares)
        unfiltered = [run._replace(score=run.all_branches) for run in runs]
        note = "The branches of an episode share its first window."
        yield breakdown_chart(unfiltered, "branches", "calibrated_accuracy", "Branches", note)
        note = "Distinct probes before the change, plus distinct probes after it."
        probes = breakdown_chart(unfiltered, "branches", "unique_probes", "Probes by branch", note)
        yield replace(probes, share=False)
        for kind in ("families", "domains", "scenarios"):
            yield breakdown_chart(runs, kind, "calibrated_accuracy", kind.capitalize())

    def decisions(self, task: Scored[ExploreJudgement]) -> list[DecisionSummary]:
        summaries, window = [], 1
        for number, batch in enumerate(task.judgement.batches, 1):
            window += number in task.judgement.changes
            has_flips = any(case.old_best not in (None, case.best) for case in batch.cases)
            labels = {"window": str(window), "class": "with flips" if has_flips else "without flips"}
            right = sum(case.chosen == case.best for case in batch.cases)
            text = f"{right} of {len(batch.cases)} cases were given a best action."
            summaries.append(DecisionSummary(f"batch {number}", right / len(batch.cases), labels, text))
        return summaries

    def laid_out(self, record: object, judgement: ExploreJudgement | None) -> Iterator[str | ValueTable]:
        if not isinstance(record, ExploreObservation):
            yield str(record)
            return
        if probes := record.probes:
            columns = ["probe", *probes[0].values, *(f"utility of {name}" for name in probes[0].utilities)]
            yield ValueTable(columns, [[p.id, *p.values.values(), *p.utilities.values()] for p in probes])
        yield str(msgspec.structs.replace(record, probes=(), cases=()))
        if record.opens and record.cases:
            yield _cases_table(record, judgement)

    def rule(self, text: str) -> list[str | ValueTable]:
        """Below its first line, a rule pairs actions with their cut points, and gives a formula's params."""
        family, *lines = text.replace("; ", "\n").splitlines()
        params = [line for line in lines if ": " not in line]
        cuts = [re.sub(" (?=and |or )", "\n", line).split(": ", 1) for line in lines if ": " in line]
        return ["\n".join((family, *params)), ValueTable((), cuts)]

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return tasks[:1]


def _cases_table(shown: ExploreObservation, judgement: ExploreJudgement | None) -> ValueTable:
    fields = list(shown.cases[0].values)
    if judgement is None:
        return ValueTable(["case", *fields], [[case.id, *case.values.values()] for case in shown.cases])
    results = judgement.batches[shown.batch - 1].cases
    names: dict[int | None, str] = dict(enumerate(judgement.actions))
    rows = [
        [case.id, names.get(result.chosen, "left out"), names[result.best], *case.values.values()]
        for case, result in zip(shown.cases, results, strict=True)
    ]
    wrong = [number for number, result in enumerate(results) if result.chosen != result.best]
    return ValueTable(["case", "chosen", "best", *fields], rows, wrong)


def _well_covered(steps: Sequence[str], lines: Sequence[ChartLine]) -> tuple[str, ...]:
    """The steps that at least half of the episodes reach. A point on the few others would spike."""
    episodes = [sum(line.estimates[index].n for line in lines) for index in range(len(steps))]
    return tuple(step for step, count in zip(steps, episodes, strict=True) if count >= max(episodes) / 2)
