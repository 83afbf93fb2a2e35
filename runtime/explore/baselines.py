"""The ceiling and the floor of explore. `scientist/` has the agent between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Self

from ...eventlog.explore.records import Direction, ExploreBriefing, ExploreObservation
from ...eventlog.records import Action
from ..core.agent import Agent, Baseline, Turn
from .environment import ExploreEnvironment


def probe(cases: Iterable[Mapping[str, float]]) -> Action:
    return Action("probe_batch", {"probes": [{"values": dict(values)} for values in cases]})


def submit(observation: ExploreObservation, actions: Iterable[str]) -> Action:
    chosen = zip(observation.cases, actions, strict=True)
    return Action(
        "submit_action_batch", {"actions": [{"context_id": c.id, "action_id": a} for c, a in chosen]}
    )


def report(factors: Mapping[str, Direction]) -> Action:
    return Action("report_factors", {"factors": [{"field": f, "direction": d} for f, d in factors.items()]})


class Oracle(Baseline):
    """Knows the rule in force. It probes only where it must."""

    def __init__(self, environment: ExploreEnvironment) -> None:
        self._schedule = environment.schedule

    def __deepcopy__(self, _: object) -> Self:
        return self  # it remembers nothing

    def act(self, turn: Turn) -> Action:
        briefing: ExploreBriefing = turn.briefing
        seen: ExploreObservation = turn.observation
        if seen.phase == "assess":
            return report(self._schedule.factors(seen.batch))
        if seen.phase == "act":
            return submit(
                seen, (list(briefing.actions)[case.best] for case in self._schedule.truth(seen.batch))
            )
        if not briefing.min_probes:
            return Action("request_next_batch")
        feasible = next(iter(self._schedule.cases(1).values()))
        return probe(
            [dict(zip((f.name for f in briefing.fields), feasible, strict=True))] * briefing.min_probes
        )


class Random(Agent):
    """Guesses. Where it must probe, it repeats a case that it has seen."""

    def act(self, turn: Turn) -> Action:
        briefing: ExploreBriefing = turn.briefing
        seen: ExploreObservation = turn.observation
        if seen.phase == "assess":
            fields = turn.rng.sample(briefing.fields, min(3, len(briefing.fields)))
            return report({field.name: turn.rng.choice(("rising", "falling")) for field in fields})
        if seen.phase == "act":
            return submit(seen, (turn.rng.choice(list(briefing.actions)) for _ in seen.cases))
        if not briefing.min_probes:
            return Action("request_next_batch")
        guess = {field.name: field.range[0] if field.range else 0 for field in briefing.fields}
        known = [case.values for step in turn.history for case in step.observation.cases] or [guess]
        return probe(turn.rng.choice(known) for _ in range(briefing.min_probes))
