"""The environment of clarify, as a state machine.

    round 1 --search | ask--> round 2 --> ... --> the last round --answer--> judged
       `--------------------------answer------------------------------------^

An invalid reply stays in its round, up to three times. A fourth loses the round, and if that was the last,
the question. An imported question follows InteractComp, where a fourth always loses the question. So does
a conversation that no longer fits the model.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...compiler.clarify.episode import ClarifyEpisode
from ...compiler.clarify.library import words
from ...eventlog.clarify import records
from ...eventlog.clarify.records import ClarifyBriefing, ClarifyJudgement, ClarifyObservation, Response
from ...eventlog.records import Action, Fault, FaultKind, Hit
from ..core.environment import Environment, TimeStep
from ..replies.arguments import fault_of
from . import tools
from .modes import LOCAL, ModeRules, rules_of
from .queries import AskQuery, GradeQuery, Query, SearchQuery
from .settings import ClarifySettings

TASK = "question"
RETRIES = 3


class ClarifyState(Struct, frozen=True):
    round: int = 1
    retry: int = 0
    searches: int = 0
    responses: tuple[Response, ...] = ()
    faults: tuple[FaultKind, ...] = ()


Next = TimeStep[ClarifyState] | ClarifyJudgement


class ClarifyEnvironment(Environment[ClarifyState]):
    def __init__(self, episode: ClarifyEpisode, settings: ClarifySettings) -> None:
        self.hidden = episode.hidden
        self._rules = rules_of(episode, settings)
        self._can_lose_round = episode.visible.library is not None or settings.former.lost_rounds
        self._library = None if settings.former.unchecked_asks else episode.visible.library
        self._graded = settings.judge is not None
        self.briefing = self._briefing = _brief(episode, self._rules, settings)
        self._tools = tools.play_tools(self._briefing)

    def start(self) -> TimeStep[ClarifyState]:
        return self._time_step(ClarifyState())

    def query(self, state: ClarifyState, action: Action) -> Query | None:
        if self._fault(state, action):
            return None
        if action.tool == "search":
            return SearchQuery(action.arguments["query"])
        if action.tool == "ask" and not self._briefing.exact_asks:
            return AskQuery(self.hidden.context, action.arguments["question"])
        if action.tool == "answer" and self._graded:
            return GradeQuery(self._briefing.question, self.hidden.answer, action.arguments["answer"])
        return None

    def step(self, state: ClarifyState, action: Action, answer: Any = None) -> Next:
        fault = self._fault(state, action)
        if fault:
            return self._reject(replace(state, faults=(*state.faults, fault.kind)), fault)
        if action.tool == "answer":
            given = action.arguments["answer"]
            correct = answer if self._graded else _is_same(given, self.hidden.answer)
            return self._judge(state, correct, given, float(action.arguments["confidence"]))
        state = replace(state, round=state.round + 1, retry=0)
        if action.tool == "search":
            hits = msgspec.convert(answer, tuple[Hit, ...])
            return self._time_step(replace(state, searches=state.searches + 1), hits=hits)
        response = self._respond(action) if self._briefing.exact_asks else answer
        return self._time_step(replace(state, responses=(*state.responses, response)), response=response)

    def _allowed(self, state: ClarifyState) -> tuple[str, ...]:
        return self._rules.allowed(state.round, len(state.responses))

    def _fault(self, state: ClarifyState, action: Action) -> Fault | None:
        allowed = self._allowed(state)
        if action.tool in self._rules.actions and action.tool not in allowed:
            owed = self._rules.min_asks - len(state.responses)
            why = "This is the last round" if "answer" in allowed else f"You have {owed} more to ask first"
            return Fault("invalid", f"{why}, so {action.tool} cannot be called. Call {' or '.join(allowed)}.")
        fault = fault_of(action, self._tools)
        if fault:
            return fault
        problem = tools.problem_with(action, self._briefing, checks_choices=self._library is not None)
        return Fault("invalid", f"Bad arguments for {action.tool}. {problem}") if problem else None

    def _reject(self, state: ClarifyState, fault: Fault) -> Next:
        if not fault.is_final:
            if state.retry < RETRIES:
                return self._time_step(replace(state, retry=state.retry + 1), fault=fault)
            if self._can_lose_round and state.round < self._rules.rounds:
                return self._time_step(replace(state, round=state.round + 1, retry=0), fault=fault)
        return self._judge(state, False, None, None)

    def _respond(self, action: Action) -> Response:
        question, field = tools.read_question(action.arguments, self._briefing)
        if field is None:
            return "unknown"
        for column in self._library.columns if self._library and field.kind == "text" else ():
            # A no to a misspelt value would rule out the right answer.
            if column.name == field.name and not question.names_one_of(fact.value for fact in column.facts):
                return "unknown"
        return "yes" if question.holds(self.hidden.values, field.kind) else "no"

    def _time_step(self, state: ClarifyState, **details: Any) -> TimeStep[ClarifyState]:
        observation = ClarifyObservation(
            round=state.round, allowed=self._allowed(state), retry=state.retry, **details
        )
        place = f"{TASK}/r{state.round}/{state.retry + 1}"
        return TimeStep(
            state, place, observation, self._tools, progress=(state.round - 1) / self._rules.rounds
        )

    def _judge(
        self, state: ClarifyState, correct: bool, answer: str | None, confidence: float | None
    ) -> ClarifyJudgement:
        faults = Counter[FaultKind](state.faults)
        faults["wrong"] = int(answer is not None and not correct)
        return ClarifyJudgement(
            faults=dict(+faults),
            correct=correct,
            expected=self.hidden.answer,
            answer=answer,
            confidence=confidence,
            rounds=state.round,
            searches=state.searches,
            responses=state.responses,
        )


def _is_same(given: str, expected: str) -> bool:
    return words(given) in (words(expected), f"the {words(expected)}")


def _brief(episode: ClarifyEpisode, rules: ModeRules, settings: ClarifySettings) -> ClarifyBriefing:
    visible = episode.visible
    columns = visible.library.columns if visible.library else ()
    return ClarifyBriefing(
        question=visible.question,
        mode=rules.mode,
        actions=rules.actions,
        rounds=rules.rounds,
        role=visible.role,
        min_asks=rules.min_asks,
        context=episode.hidden.context if rules.mode == "full_with_context" else "",
        clues=visible.clues,
        fields=tuple(records.FieldInfo(c.name, c.kind, c.choices, c.unit, c.about) for c in columns),
        exact_asks=visible.library is not None and settings.responder is None,
        local_search=settings.search in (None, LOCAL),
    )
