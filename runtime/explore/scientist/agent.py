"""An agent that learns the rule from what a model would see: it probes, fits, and starts over on a change.

Unlike a model with the default context, it keeps past cases. The work is done in `science/`.
"""

from __future__ import annotations

from collections.abc import Mapping

from ....eventlog.explore.records import Case, ExploreBriefing, ExploreObservation, Feedback
from ....eventlog.records import Action
from ...core.agent import Agent, Step, Turn
from ..baselines import probe, report, submit
from .belief import Result, Row, RuleBelief
from .probe_design import design


class ExploreScientist(Agent):
    """It learns from `turn.history` alone, so it can take over from any agent at any turn."""

    def __init__(self) -> None:
        self._student: _Student | None = None

    def act(self, turn: Turn) -> Action:
        briefing: ExploreBriefing = turn.briefing
        now: ExploreObservation = turn.observation
        student = self._student = self._student or _Student(briefing)
        student.catch_up(turn)
        if now.phase == "act":
            return submit(now, student.notebook.decide([student.row(case) for case in now.cases]))
        if now.phase == "assess":
            factors = student.notebook.factors()
            return report({briefing.fields[place].name: way for place, way in factors.items()})
        rows = design(briefing, student.notebook, turn.rng, careful=student.refused or not now.opens)
        if not rows:
            return Action("request_next_batch")
        return probe(
            {f.name: int(x) if f.type == "integer" else x for f, x in zip(briefing.fields, row, strict=True)}
            for row in rows
        )


class _Student:
    """Reads each observation once, and writes what it shows into the notebook."""

    def __init__(self, briefing: ExploreBriefing) -> None:
        self.notebook = RuleBelief(briefing)
        self.refused = False
        """Probes made up from seen cases were refused, so only those cases themselves are safe."""
        self._names = [field.name for field in briefing.fields]
        self._read = 0

    def row(self, case: Case) -> Row:
        return tuple(float(case.values[name]) for name in self._names)

    def catch_up(self, turn: Turn) -> None:
        observations = [*(step.observation for step in turn.history), turn.observation]
        for place in range(self._read, len(observations)):
            self._observe(observations[place], turn.history[place - 1] if place else None)
        self._read = len(observations)

    def _observe(self, now: ExploreObservation, before: Step | None) -> None:
        if now.fault and before and before.action.tool == "probe_batch" and self.notebook.seen:
            self.refused = True
        if now.feedback and before and not now.fault:
            self.notebook.record(self._earned(now.feedback, before))
        self.notebook.record([(self.row(each), each.utilities) for each in now.probes])
        if now.opens and now.cases:
            self.notebook.see([self.row(case) for case in now.cases])
        if now.phase != "probe":
            self.notebook.think()

    def _earned(self, feedback: Feedback, step: Step) -> list[Result]:
        rows = {case.id: self.row(case) for case in step.observation.cases}
        chosen: Mapping[str, str] = {
            choice["context_id"]: choice["action_id"] for choice in step.action.arguments.get("actions", ())
        }
        return [
            (rows[each.id], each.utilities or {chosen[each.id]: each.utility})
            for each in feedback.cases
            if each.id in chosen
        ]
