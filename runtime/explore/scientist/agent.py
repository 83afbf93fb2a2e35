"""The scientist as an agent: it reads the history into a belief, and answers each phase from that.

Unlike a model with the default context, it keeps past cases. `__init__.py` explains how it learns.
"""

from __future__ import annotations

from ....eventlog.explore.records import Case, ExploreBriefing, ExploreObservation, Feedback
from ....eventlog.records import Action
from ...core.agent import Agent, Turn
from ...core.environment import Step
from ..baselines import probe, report, submit
from .belief import Result, Row, RuleBelief
from .probe_design import design_probes


class ExploreScientist(Agent):
    """It learns from `turn.history` alone, so it can take over from any agent at any turn."""

    def __init__(self) -> None:
        self._reader: _HistoryReader | None = None

    def act(self, turn: Turn) -> Action:
        briefing: ExploreBriefing = turn.briefing
        observation: ExploreObservation = turn.observation
        if self._reader is None:
            self._reader = _HistoryReader(briefing)
        reader, belief = self._reader, self._reader.belief
        reader.catch_up(turn)

        if observation.phase == "act":
            return submit(observation, belief.decide([reader.row(case) for case in observation.cases]))
        if observation.phase == "assess":
            factors = belief.factors()
            return report({briefing.fields[index].name: direction for index, direction in factors.items()})
        rows = design_probes(briefing, belief, turn.rng, only_seen=reader.refused or not observation.opens)
        if not rows:
            return Action("request_next_batch")
        return probe(_field_values(briefing, row) for row in rows)


def _field_values(briefing: ExploreBriefing, row: Row) -> dict[str, float]:
    return {
        field.name: int(value) if field.type == "integer" else value
        for field, value in zip(briefing.fields, row, strict=True)
    }


class _HistoryReader:
    """Reads each of the environment's observations once, and updates the belief with it."""

    def __init__(self, briefing: ExploreBriefing) -> None:
        self.belief = RuleBelief(briefing)
        self.refused = False
        """Probes made up from seen cases were refused, so only those cases themselves are safe."""
        self._names = [field.name for field in briefing.fields]
        self._observations_read = 0
        self._awaited: dict[str, tuple[Row, str]] = {}
        """Each submitted case whose utility has not been reported, with the action chosen for it."""

    def row(self, case: Case) -> Row:
        return tuple(float(case.values[name]) for name in self._names)

    def catch_up(self, turn: Turn) -> None:
        observations = [*(step.observation for step in turn.history), turn.observation]
        for index in range(self._observations_read, len(observations)):
            self._observe(observations[index], turn.history[index - 1] if index else None)
        self._observations_read = len(observations)

    def _observe(self, observation: ExploreObservation, previous_step: Step | None) -> None:
        if previous_step and observation.fault:
            if previous_step.action.tool == "probe_batch" and self.belief.seen:
                self.refused = True
        elif previous_step and observation.feedback:
            self._note_choices(previous_step)
        if observation.feedback:
            self.belief.record(self._feedback_results(observation.feedback))
        self.belief.record([(self.row(each), each.utilities) for each in observation.probes])
        if observation.opens and observation.cases:
            self.belief.add_cases([self.row(case) for case in observation.cases])
        # Fitting is the slow part, so it waits until a decision needs it.
        if observation.phase != "probe":
            self.belief.refit()

    def _note_choices(self, step: Step) -> None:
        rows = {case.id: self.row(case) for case in step.observation.cases}
        for choice in step.action.arguments.get("actions", ()):
            if choice["context_id"] in rows:
                self._awaited[choice["context_id"]] = (rows[choice["context_id"]], choice["action_id"])

    def _feedback_results(self, feedback: Feedback) -> list[Result]:
        """The utilities that feedback shows: every action's if it has them, or else the chosen one's."""
        results: list[Result] = []
        for each in feedback.cases:
            if each.id in self._awaited:
                row, chosen = self._awaited.pop(each.id)
                results.append((row, each.utilities or {chosen: each.utility}))
        return results
