"""What can be known of a generated question from its observations alone."""

from __future__ import annotations

from collections.abc import Sequence

from ...compiler.clarify.episode import FieldKind
from ...compiler.clarify.pages import RESULTS, fits, read_page
from ...compiler.clarify.questions import Question, Values, number
from ...eventlog.clarify.records import ClarifyBriefing, ClarifyObservation, Response
from ...eventlog.records import Action, Hit
from .tools import read_question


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
