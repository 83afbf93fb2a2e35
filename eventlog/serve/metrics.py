"""The metrics of serve. `docs/serve.md` defines them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..metrics.scorer import Group, MetricTerm, Scored, Scorer
from .records import ServeBriefing, ServeJudgement, ServeObservation

STRETCH = 12
"""How many serving tasks make one point of the serving curve."""


class ServeScorer(Scorer[ServeJudgement]):
    briefing = ServeBriefing
    observation = ServeObservation
    judgement = ServeJudgement

    headline = ("hidden", "fully_specified", "stale")
    unit = "tasks"
    repeats_are_units = True
    listed_breakdowns = ("branches", "scenarios")  # the JSON has always had `branches`

    def has_memory(self, settings: Mapping[str, Any]) -> bool:
        return settings.get("method") not in (None, "blind")

    def covers(self, task: str) -> bool:
        return "/test/" in task

    def terms(self, scored: Scored[ServeJudgement]) -> Iterator[tuple[Iterable[Group], list[MetricTerm]]]:
        judgement = scored.judgement
        roots: list[Group] = [(), ("scenarios", scored.scenario)]

        def under(*path: str) -> list[Group]:
            return [(*root, *path) for root in roots]

        if judgement.phase == "serve":
            groups = under("serving", f"{judgement.window}/{judgement.position // STRETCH * STRETCH}")
        else:
            groups = roots + under("windows", judgement.window)
            groups += (group for name in judgement.components for group in under("components", name))
            if "domain" in scored.labels:
                groups.append(("domains", scored.labels["domain"]))

        amounts = {"hidden" if judgement.hidden else "fully_specified": judgement.score}
        if judgement.changed:
            amounts["stale"] = float(judgement.stale)
        amounts["overall"] = judgement.score
        # With each scenario as a part, a figure is the plain mean over scenarios, whatever their sizes.
        yield groups, [MetricTerm(metric, amount, part=scored.scenario) for metric, amount in amounts.items()]
