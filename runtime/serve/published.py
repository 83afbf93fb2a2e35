"""Play by the rules of ServeLearnBench's own harness, for the scenarios that are imported from it.

    turn --a tool, whatever its arguments--------------> next turn. After 50 calls, each gives an error
      |--no call, an unknown tool, a malformed finish--> next turn, with a correction
      |--finish----------------------------------------> judged by the tables and by what it says
      `--spent turns or tokens, or an overflow---------> judged 0

Nothing is read leniently: ids and codes match exactly.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ...compiler.serve.world.policy import Policy
from ...compiler.serve.world.workspace import ActionCall, ToolError
from ...compiler.tables.json_cells import WrongCell, read_arguments
from ...compiler.tables.schema import Cell, Kind
from ...eventlog.messages import Message, Tool
from ...eventlog.records import Action, Fault
from ...eventlog.serve.records import Review, ServeBriefing, ServeJudgement, ServeObservation
from ...prompts import Prompts
from ..core.environment import TaskResult, TimeStep, View
from ..core.method import Record
from ..core.prompt_builder import Conversation
from ..replies.reasoning import reasoning_of, said
from ..retrieval.bm25 import Bm25Index
from .environment.base import EpisodeContext
from .environment.pitches import judge_pitch
from .environment.requests import (
    MAX_CALLS,
    MAX_OUTPUT_TOKENS,
    MAX_TURNS,
    Next,
    ServeEnvironment,
    ServeState,
    read_section,
)
from .environment.tools import FINISH, READ_DOCS, Invalid, mended
from .harness import Harness
from .judges.model import Submission
from .methods.built_in import IndexedTasks, Rag

_READ_DOCS_TAKES = {"doc": Kind("text"), "section": Kind("text", optional=True)}


class PublishedHarness(Harness):
    def environment(self, context: EpisodeContext, task: str) -> type[PublishedEnvironment]:
        return PublishedEnvironment

    def method(self, registered: type) -> type:
        return PublishedRag if registered is Rag else registered

    def record_text(self, result: TaskResult, record: Record, prompts: Prompts) -> str:
        """Every turn in full: with its reasoning, and also where it read a document or was invalid."""
        turns = []
        for (action, observation), reply in zip(record.steps, result.replies, strict=True):
            message = reply or Message("assistant")
            consequence = prompts.render("serve/result.j2", observation=observation) if observation else ""
            turns.append(_RecordedTurn(reasoning_of(message), said(message), action, consequence))
        return prompts.render("serve/published_record.j2", task=record.task, turns=turns, score=record.score)

    def open_conversation(self, view: View, conversation: Conversation) -> None:
        conversation.whole_system(view.briefing.role, *view.memory)
        conversation.user(view.briefing.text)


class PublishedEnvironment(ServeEnvironment):
    pitch_argument = "pitch"

    def __init__(self, context: EpisodeContext, name: str, literal_cells: bool = True) -> None:
        super().__init__(context, name, literal_cells=True)  # its rules are the published ones
        published = context.episode.visible.published
        assert published is not None
        self._tools = {tool.name: Tool(tool.name, tool.parameters, tool.about) for tool in published.tools}
        self._offered = tuple(map(self._mended, self._tools.values()))

    def _mended(self, tool: Tool) -> Tool:
        action = self.context.referee.world.actions.get(tool.name)
        fields = tuple((each.name, each.kind) for each in action.parameters) if action else ()
        return replace(
            tool, parameters=mended(tool.parameters | {"type": "object"}, Kind("record", fields=fields))
        )

    @staticmethod
    def brief(context: EpisodeContext, name: str) -> ServeBriefing:
        briefing, stamp = ServeEnvironment.brief(context, name), context.tasks[name].task.time
        time = briefing.time if stamp is None else stamp
        return replace(briefing, time=time, notice="", verdicts=(), reads={}, published=True)

    def submission(self, pitch: str) -> Submission:
        return super().submission(pitch)._replace(fewest_words=0)

    def solution(self, policy: Policy) -> list[Action]:
        due = self.case.outcome(policy)
        finish = {} if due.answer is None else {"answer": due.answer}
        if due.verdicts:
            finish = {"decision": "refuse", "reason": next(iter(due.verdicts[0].reasons), "any")}
        return [*(Action(*call) for call in due.calls), Action(FINISH, finish)]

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
        return TimeStep(state, self._place(state.turns + 1), observation, self._offered)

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
        result = self.workspace(state).apply(action.tool, arguments).result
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
        right = fits and self.workspace(state).changes() == due.changes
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


_TEMPLATE_MARKUP = re.compile(r"</?(?:arg_key|arg_value|tool_call)>|<\|[a-z_]+\|>")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def problem_with(finish: Tool, arguments: Mapping[str, Any]) -> str:
    """Why a call does not end the task. Empty if it does."""
    schemas = finish.parameters.get("properties", {})
    for name in finish.parameters.get("required", ()):
        if name not in arguments:
            return f"It needs `{name}`."
    for name, value in arguments.items():
        if name not in schemas:
            return f"It does not take `{name[:60]}`. It takes {', '.join(schemas) or 'no arguments'}."
        if schemas[name].get("type") == "string" and not (isinstance(value, str) and value.strip()):
            return f"`{name}` must be text that is not empty."
        if isinstance(value, str) and _TEMPLATE_MARKUP.search(value):
            return f"`{name}` holds the markup of a tool call. Give each argument as a plain value."
        if value not in schemas[name].get("enum", [value]):
            return f"`{name}` must be one of {', '.join(map(str, schemas[name]['enum']))}."
    if "decision" in arguments and "reason" not in arguments:
        return "A refusal needs its code as `reason`."
    return ""


def is_answer(kind: Kind, given: Any, due: Cell) -> bool:
    if given is None:
        return False
    if kind.item:
        ours, theirs = (items if isinstance(items, Iterable) else () for items in (given, due))
        return set(map(_letters_and_digits, ours)) == set(map(_letters_and_digits, theirs))
    if kind.name == "text":
        return _letters_and_digits(given) == _letters_and_digits(due) != ""
    ours, theirs = _only_number(given), _only_number(due)
    if ours is None or theirs is None:
        return False
    if kind.name == "integer":
        return ours.is_integer() and ours == theirs
    return abs(ours - theirs) < 0.01  # in binary floats, as the source has it


def _letters_and_digits(value: object) -> str:
    return re.sub(r"[^a-z0-9]", "", str(value).lower())


def _only_number(value: object) -> float | None:
    found = _NUMBER.findall(re.sub(r"[$,]", "", str(value)))
    return float(found[0]) if len(found) == 1 else None


RECORD_CHARACTERS = 100_000

_TIMESTAMP = re.compile(r"\ACurrent timestamp: .*?\n\n", re.DOTALL)


class _RecordedTurn(NamedTuple):
    reasoning: str
    reply: str
    action: Action
    result: str


def _tokens(instruction: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _TIMESTAMP.sub("", instruction).lower())


class PublishedRag(Rag):
    """The best match comes first, ties go to the earlier task, and a repeated word counts each time."""

    def start(self) -> IndexedTasks:
        return Bm25Index(tokenize=_tokens), []

    def _entry(self, record: Record) -> tuple[str, str]:
        case = self._prompts.render("serve/published_case.j2", record=record, limit=RECORD_CHARACTERS)
        return record.task.text, case

    def context(self, state: IndexedTasks, task: ServeBriefing) -> list[str]:
        index, cases = state
        scores = index.scores(_tokens(task.text)).tolist()
        ranked = sorted(range(len(cases)), key=lambda number: -scores[number])
        best = [cases[number] for number in ranked[: self._retrieved] if scores[number] > 0]
        return [self._prompts.render("serve/published_cases.j2"), *best] if best else []
