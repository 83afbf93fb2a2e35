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

It keeps no state. `CandidateBelief` rebuilds the candidates from the history in each round, so it can
take over from any agent in a fork. It reads pages in the form that the compiler writes, so it cannot play
imported questions.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...compiler.clarify.episode import FieldKind
from ...compiler.clarify.library import RESULTS, Question, Values, fits, most_telling, number, read_page
from ...eventlog.clarify.records import ClarifyBriefing, ClarifyObservation, Response
from ...eventlog.records import Action, Hit
from ..core.agent import Agent, Turn
from .baselines import NO_IDEA, answer, ask, ask_anything, search
from .tools import read_question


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


class CandidateBelief:
    """`turns` pairs each action with what came of it. They may be another agent's."""

    def __init__(self, briefing: ClarifyBriefing, turns: Sequence[tuple[Action, ClarifyObservation]]) -> None:
        self._briefing = briefing
        self.kinds: dict[str, FieldKind] = {field.name: field.kind for field in briefing.fields}
        """The fields that are worth asking about."""
        self.candidates: dict[str, Values] = {}
        """The pages that fit the clues and every response, by title."""
        self.has_found_all = False
        self._seen: dict[str, None] = {}
        for action, outcome in turns:
            if outcome.hits is not None:
                self._read(action.arguments["query"], outcome.hits)
        for action, outcome in turns:
            if outcome.response:
                self._narrow(action, outcome.response)

    @property
    def next_query(self) -> str:
        """A search for the pages that have every clue and have not been seen."""
        clues = (f'"{_unquoted(clue)}"' for clue in self._briefing.clues.values())
        return " ".join((*clues, *(f'-"{_unquoted(title)}"' for title in self._seen)))

    def _read(self, query: str, hits: Sequence[Hit]) -> None:
        nothing_new = len(hits) < RESULTS or all(hit.title in self._seen for hit in hits)
        self.has_found_all |= query == self.next_query and nothing_new
        for hit in hits:
            self._seen[hit.title] = None
            facts = read_page(hit.text, list(self.kinds))
            if not facts or not fits(facts, self._briefing.clues):
                continue
            values = {name: fact.value for name, fact in facts.items()}
            numeric_fields = [name for name, kind in self.kinds.items() if kind == "number"]
            if all(number(values[name]) is not None for name in numeric_fields):
                self.candidates[hit.title] = values

    def _narrow(self, action: Action, response: Response) -> None:
        """Drop the candidates that a response rules out. A question that cannot be parsed is ignored."""
        if self._briefing.exact_asks:
            question = read_question(action.arguments, self._briefing)[0]
        else:
            question = Question.read(action.arguments["question"])
        if question is None:
            return
        kind = self.kinds.get(question.field)
        if kind is None or question.problem(kind):
            return
        if response == "unknown":
            del self.kinds[question.field]
            return
        holds = response == "yes"
        left = {title: row for title, row in self.candidates.items() if question.holds(row, kind) == holds}
        # A responder model can be wrong, so a response that rules out every candidate is ignored.
        if left:
            self.candidates = left


def _unquoted(text: str) -> str:
    return text.translate(dict.fromkeys(map(ord, '"“”'), " "))
