"""All that the viewer knows of each protocol: which charts tell its story, and what lies on its timeline."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar, Generic

from ...eventlog.clarify.records import ClarifyJudgement
from ...eventlog.explore.records import ExploreJudgement
from ...eventlog.metrics.scorer import J
from ...eventlog.serve.records import ServeJudgement
from .charts import Chart, Entrant, breakdown_chart, by_group, groups, metrics_chart, names, words

Entrants = Sequence[Entrant]


class Look(ABC, Generic[J]):
    about: ClassVar[str]
    has_branches: ClassVar[bool] = False
    """Whether an episode's tasks are other ways to play it, rather than parts of one play."""

    @abstractmethod
    def main_charts(self, entrants: Entrants) -> Iterator[Chart]: ...

    @abstractmethod
    def diagnostics(self, entrants: Entrants) -> Iterator[Chart]: ...

    @abstractmethod
    def scores(self, judgement: J) -> list[float]:
        """From 0 to 1, for each decision of a task."""

    @abstractmethod
    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        """The tasks whose decisions pass the time that an episode's eras count."""


class ExploreLook(Look[ExploreJudgement]):
    about = "The agent probes a hidden rule and acts on batches of cases. The rule may change unannounced."
    has_branches = True

    def main_charts(self, entrants: Entrants) -> Iterator[Chart]:
        yield self._curve(entrants, "Adaptation", "The share of cases given a best action.", "exact_accuracy")
        yield self._curve(entrants, "Probe use", "Probes made before each batch.", "probes", share=False)

    def _curve(self, entrants: Entrants, title: str, note: str, metric: str, *, share: bool = True) -> Chart:
        """Aligned on the first change, or by batch where no episode has one."""
        aligned = bool(names(entrants, "since_change"))
        kind = "since_change" if aligned else "batches"
        steps = tuple(sorted(names(entrants, kind), key=int))
        return Chart(
            "curve",
            title,
            note + " The ends may rest on fewer episodes." * aligned,
            words(metric),
            steps,
            by_group(entrants, [kind], steps, metric),
            along="batches since the change" if aligned else "batch",
            changes=(steps.index("0"),) if aligned else (),
            share=share,
        )

    def diagnostics(self, entrants: Entrants) -> Iterator[Chart]:
        note = "Whether the agent can name the fields that matter, and what changed about them."
        yield metrics_chart(entrants, "Recognition", note, "F1", "factor_recognition", "change_recognition")
        note = "A flip is a case whose best action has changed."
        shares = ("accuracy_before_change", "non_flip_accuracy", "flip_accuracy", "old_rule_rate")
        yield metrics_chart(entrants, "Before and after the change", note, "share of cases", *shares)
        unfiltered = [entrant._replace(score=entrant.all_branches) for entrant in entrants]
        note = "The branches of an episode share its first window."
        yield breakdown_chart(unfiltered, "branches", "calibrated_accuracy", "Branches", note)
        note = "Distinct probes before the change, plus distinct probes after it."
        probes = breakdown_chart(unfiltered, "branches", "unique_probes", "Probes by branch", note)
        yield replace(probes, share=False)
        for kind in ("families", "domains", "scenarios"):
            yield breakdown_chart(entrants, kind, "calibrated_accuracy", kind.capitalize())

    def scores(self, judgement: ExploreJudgement) -> list[float]:
        return [fmean(case.chosen == case.best for case in batch.cases) for batch in judgement.batches]

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return tasks[:1]


class ServeLook(Look[ServeJudgement]):
    about = "The agent serves a stream of tasks and sees only its scores. The policy changes between windows."

    def main_charts(self, entrants: Entrants) -> Iterator[Chart]:
        for scenario in names(entrants, "scenarios"):
            tests, serving = (("scenarios", scenario, kind) for kind in ("windows", "serving"))
            changed = self._changed_windows(entrants, tests, serving)
            windows = names(entrants, *tests)
            yield Chart(
                "curve",
                f"Tests by window: {scenario}",
                "The score on test tasks that the documents get wrong.",
                "score on hidden tasks",
                windows,
                by_group(entrants, tests, windows, "hidden"),
                along="window",
                changes=tuple(index for index, name in enumerate(windows) if name in changed),
            )
            stretches = names(entrants, *serving)
            ticks = tuple(name.removesuffix("/0") if name.endswith("/0") else "" for name in stretches)
            yield Chart(
                "curve",
                f"While serving: {scenario}",
                "The score on all serving tasks, a short stretch of them at a time.",
                "score",
                stretches,
                by_group(entrants, serving, stretches, "overall"),
                along="serving tasks, by window",
                ticks=ticks,
                changes=tuple(index for index, name in enumerate(ticks) if name in changed),
            )

    def _changed_windows(self, entrants: Entrants, *paths: Sequence[str]) -> set[str]:
        """Only a task that the window before would have treated otherwise counts toward `stale`."""
        found = (item for e in entrants for path in paths for item in groups(e.score, *path).items())
        return {name.partition("/")[0] for name, group in found if "stale" in group.metrics}

    def diagnostics(self, entrants: Entrants) -> Iterator[Chart]:
        note = "Stale is the share of changed tasks that were done the old way."
        yield metrics_chart(entrants, "Kinds of task", note, "score", "hidden", "fully_specified", "stale")
        note = "Test tasks, by the part of the policy that they turn on."
        yield breakdown_chart(entrants, "components", "overall", "Policy components", note)
        for kind in ("domains", "scenarios"):
            yield breakdown_chart(entrants, kind, "hidden", kind.capitalize())

    def scores(self, judgement: ServeJudgement) -> list[float]:
        return [judgement.score]

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return [task for task in tasks if "/serve/" in task]


class ClarifyLook(Look[ClarifyJudgement]):
    about = "A question fits several things. The agent searches, asks closed questions, and answers."

    def main_charts(self, entrants: Entrants) -> Iterator[Chart]:
        note = "What the agent does before it answers."
        yield metrics_chart(
            entrants, "Effort", note, "per question", "asks", "searches", "rounds", share=False
        )
        bins = tuple(sorted(names(entrants, "confidence")))
        lines = by_group(entrants, ["confidence"], bins, "accuracy")
        note = "How often an answer is right, by the confidence that came with it."
        yield Chart("curve", "Calibration", note, "accuracy", bins, lines, along="confidence")

    def diagnostics(self, entrants: Entrants) -> Iterator[Chart]:
        note = "Many unknowns mean questions that the asker cannot answer."
        shares = ("yes_share", "no_share", "unknown_share")
        yield metrics_chart(entrants, "What the asker said", note, "share of asks", *shares)
        for kind in ("windows", "tasks", "domains", "scenarios"):
            yield breakdown_chart(entrants, kind, "accuracy", kind.capitalize())

    def scores(self, judgement: ClarifyJudgement) -> list[float]:
        return [float(judgement.correct)]

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return ()


LOOKS: dict[str, Look[Any]] = {"explore": ExploreLook(), "serve": ServeLook(), "clarify": ClarifyLook()}
