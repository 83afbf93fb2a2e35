"""Each protocol's records and scoring, side by side."""

from __future__ import annotations

from typing import Any

from .clarify.metrics import ClarifyScoring
from .clarify.records import ClarifyBriefing, ClarifyJudgement, ClarifyObservation
from .explore.metrics import ExploreScoring
from .explore.records import ExploreBriefing, ExploreJudgement, ExploreObservation
from .metrics.scorer import Scoring
from .serve.metrics import ServeScoring
from .serve.records import ServeBriefing, ServeJudgement, ServeObservation

Briefing = ExploreBriefing | ServeBriefing | ClarifyBriefing
Observation = ExploreObservation | ServeObservation | ClarifyObservation
Judgement = ExploreJudgement | ServeJudgement | ClarifyJudgement

SCORING: dict[str, Scoring[Any]] = {
    "explore": ExploreScoring(),
    "serve": ServeScoring(),
    "clarify": ClarifyScoring(),
}
