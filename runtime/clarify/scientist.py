"""The clarify scientist: a baseline that solves a generated question by search and elimination.

The clues of a generated question fit several pages, and only the user knows which is meant. The scientist
shows that the observations are enough to find out, with no model and no access to the episode:

1. Search for pages that have every clue, excluding the titles already seen, until a search brings
   nothing new. The pages that fit the clues are the candidates.
2. Ask the yes-or-no question that splits the candidates most evenly, and drop those that the response
   rules out. An even split halves them, so n candidates take about log2(n) rounds.
3. Answer with a candidate that is left, and a confidence of one over their number.

Rounds are limited, so it stops searching when those that remain are needed for asking. The compiler's
certificate chooses questions with the same function, `most_telling`, so the number of asks that it certifies
holds for this agent.

It keeps no state. `belief.py` rebuilds the candidates from the history in each round, so it can take over
from any agent in a fork. It reads pages in the form that the compiler writes, so it cannot play imported
questions.
"""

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
        observation: ClarifyObservation = turn.observation
        # What came of each action is in the observation that follows it.
        outcomes = [*(step.observation for step in turn.history), observation][1:]
        actions = [step.action for step in turn.history]
        belief = CandidateBelief(briefing, list(zip(actions, outcomes, strict=True)))
        titles = sorted(belief.candidates)
        may_ask = "ask" in observation.allowed

        asks_needed = max(len(titles) - 1, 0).bit_length() if may_ask else 0  # log2, rounded up
        has_spare_round = briefing.rounds - observation.round > asks_needed
        if "search" in observation.allowed and has_spare_round and not belief.has_found_all:
            return search(belief.next_query)
        if may_ask:
            question = most_telling(list(belief.candidates.values()), belief.kinds)
            if question:
                return ask(question, briefing)
        if "answer" not in observation.allowed:
            return ask_anything(turn)
        if not titles:
            return answer(NO_IDEA, 0)
        return answer(turn.rng.choice(titles), round(100 / len(titles)))
