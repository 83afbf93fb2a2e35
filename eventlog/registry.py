"""Each protocol's records and scoring, side by side."""

from __future__ import annotations

from typing import Any

from .clarify.metrics import ClarifyScorer
from .clarify.records import ClarifyBriefing, ClarifyJudgement, ClarifyObservation
from .explore.metrics import ExploreScorer
from .explore.records import ExploreBriefing, ExploreJudgement, ExploreObservation
from .metrics.scorer import Scorer
from .serve.metrics import ServeScorer
from .serve.records import ServeBriefing, ServeJudgement, ServeObservation

Briefing = ExploreBriefing | ServeBriefing | ClarifyBriefing
Observation = ExploreObservation | ServeObservation | ClarifyObservation
Judgement = ExploreJudgement | ServeJudgement | ClarifyJudgement

SCORING: dict[str, Scorer[Any]] = {
    "explore": ExploreScorer(),
    "serve": ServeScorer(),
    "clarify": ClarifyScorer(),
}
