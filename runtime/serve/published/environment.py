"""The environment of a published task, as a state machine.

    turn --a tool, whatever its arguments--------------> next turn. After 50 calls, each gives an error
      |--no call, an unknown tool, a malformed finish--> next turn, with a correction
      |--finish----------------------------------------> judged by the tables and by what it says
      `--spent turns or tokens, or an overflow---------> judged 0

Nothing is read leniently: ids and codes match exactly.
"""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec
from msgspec.structs import replace

from ....compiler.serve.world import ActionCall, ToolError
from ....compiler.tables.json_cells import WrongCell, read_arguments
from ....compiler.tables.schema import Kind
from ....eventlog.messages import Tool
from ....eventlog.records import Action, Fault
from ....eventlog.serve.records import Review, ServeJudgement, ServeObservation
from ...core.environment import TimeStep
from ..environment import MAX_CALLS, MAX_OUTPUT_TOKENS, MAX_TURNS, Next, ServeEnvironment, ServeState
from ..episode_context import EpisodeContext
from ..model_judge import Submission
from ..pitch_environment import judge_pitch
from ..sections import read_section
from ..tools import FINISH, READ_DOCS, Invalid
from .finish import is_answer, problem_with

_READ_DOCS_TAKES = {"doc": Kind("text"), "section": Kind("text", optional=True)}


class PublishedEnvironment(ServeEnvironment):
    pitch_argument = "pitch"

    def __init__(self, context: EpisodeContext, name: str) -> None:
        super().__init__(context, name)
        published = context.episode.visible.published
        assert published is not None
        self._tools = {tool.name: Tool(tool.name, tool.parameters, tool.about) for tool in published.tools}

    def query(self, state: ServeState, action: Action) -> Submission | None:
        if self.case.kind.pitch and action.tool == FINISH and not self._fault(action):
            return self.submission(action.arguments[self.pitch_argument].strip())
        return None

    def step(self, state: ServeState, action: Action, answer: Any = None) -> Next:
        state = replace(state, turns=state.turns + 1, tokens=state.tokens + action.output_tokens)
        if fault := self._fault(action):
            return self._report_fault(state, Invalid(fault))
        if action.tool == FINISH:
            if self.case.kind.pitch:
                return self._judge_pitch(state, action.arguments[self.pitch_argument], answer)
            return self._judge(state, action.arguments)
        state = replace(state, calls=state.calls + 1)
        try:
            state, result = self._call(state, action)
        except (ToolError, WrongCell) as error:
            return self._next_turn(state, ServeObservation(error=str(error)))
        return self._next_turn(state, ServeObservation(result=result))

    def _time_step(self, state: ServeState, observation: ServeObservation) -> TimeStep[ServeState]:
        return TimeStep(state, self._place(state.turns + 1), observation, tuple(self._tools.values()))

    def _next_turn(self, state: ServeState, observation: ServeObservation) -> Next:
        if state.turns >= MAX_TURNS or state.tokens >= MAX_OUTPUT_TOKENS:
            return self._abandon(state, "out_of_budget")
        return self._time_step(state, observation)

    def _fault(self, action: Action) -> Fault | None:
        if action.fault:
            return action.fault
        if action.tool not in self._tools:
            return Fault("invalid", f"There is no tool `{action.tool}`.")
        if action.tool == FINISH and (problem := problem_with(self._tools[FINISH], action.arguments)):
            return Fault("invalid", f"Bad arguments for {FINISH}. {problem}")
        return None

    def _call(self, state: ServeState, action: Action) -> tuple[ServeState, str]:
        world = self.context.referee.world
        if state.calls > MAX_CALLS:
            raise ToolError(f"All {MAX_CALLS} tool calls are spent. Only `{FINISH}` is left.")
        if action.tool == READ_DOCS:
            doc, section = read_arguments(_READ_DOCS_TAKES, action.arguments).values()
            return state, read_section(world.visible.documents, str(doc), str(section or ""), exact=True)
        arguments = read_arguments({p.name: p.kind for p in world.parameters(action.tool)}, action.arguments)
        result = self._workspace(state).perform(action.tool, arguments).result
        if not world.actions[action.tool].only_reads:
            state = replace(state, applied=(*state.applied, ActionCall(action.tool, arguments)))
        return state, result if isinstance(result, str) else json.dumps(result, default=float)

    def _judge(self, state: ServeState, said: dict[str, Any]) -> ServeJudgement:
        due, refuses = self.case.outcome(self.policy), "decision" in said
        if due.verdicts:
            reasons = due.verdicts[0].reasons
            fits = refuses and (not reasons or said["reason"] in reasons)
        elif due.answer_kind:
            fits = not refuses and is_answer(due.answer_kind, said.get("answer"), due.answer)
        else:
            fits = not refuses
        right = fits and self._workspace(state).changes() == due.changes
        did = "; ".join(map(str, (*state.applied, Action(FINISH, said))))
        return self.judgement(state.faults, float(right), did)

    def _judge_pitch(self, state: ServeState, pitch: str, answer: Any) -> ServeJudgement:
        review = msgspec.convert(answer, Review)
        # Claims that differ only in case or punctuation count once.
        claims = {
            " ".join(re.sub(r"[^a-z0-9 ]", "", each.casefold()).split()): each for each in review.invented
        }
        distinct = tuple(claim for key, claim in claims.items() if key)
        return judge_pitch(self, pitch, replace(review, invented=distinct), state.faults)
