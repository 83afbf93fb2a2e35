"""Each protocol's records and scoring, side by side."""

from __future__ import annotations

from typing import Any

from .explore.metrics import ExploreScoring
from .explore.records import ExploreBriefing, ExploreJudgement, ExploreObservation
from .scoring import Scoring

Briefing = ExploreBriefing
Observation = ExploreObservation
Judgement = ExploreJudgement

SCORING: dict[str, Scoring[Any]] = {
    "explore": ExploreScoring(),
}
