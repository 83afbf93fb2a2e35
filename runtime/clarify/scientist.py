"""An agent that needs no model: it finds every lookalike, then asks the most telling questions."""

from __future__ import annotations

from ...compiler.clarify.questions import most_telling
from ...eventlog.clarify.records import ClarifyBriefing, ClarifyObservation
from ...eventlog.records import Action
from ..core.agent import Agent, Turn
from .baselines import NO_IDEA, answer, ask, ask_anything, search
from .belief import CandidateBelief


class ClarifyScientist(Agent):
    """It sees what a model would, and keeps no state, so it can take over in any round."""

    def act(self, turn: Turn) -> Action:
        briefing: ClarifyBriefing = turn.briefing
        now: ClarifyObservation = turn.observation
        outcomes = [*(step.observation for step in turn.history), now][1:]
        known = CandidateBelief(
            briefing, [(s.action, seen) for s, seen in zip(turn.history, outcomes, strict=True)]
        )
        titles = sorted(known.candidates)

        # With too few rounds for everything, telling apart what it has found comes first.
        halvings = max(len(titles) - 1, 0).bit_length() if "ask" in now.allowed else 0
        if "search" in now.allowed and not known.has_found_all and briefing.rounds - now.round > halvings:
            return search(known.next_query)
        if "ask" in now.allowed and (question := most_telling(list(known.candidates.values()), known.kinds)):
            return ask(question, briefing)
        if "answer" not in now.allowed:
            return ask_anything(turn)
        return answer(turn.rng.choice(titles), round(100 / len(titles))) if titles else answer(NO_IDEA, 0)
