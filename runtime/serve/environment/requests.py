"""The environment of a task with tools, as a state machine.

    turn --read_docs | a lookup | an action | a verdict--> next turn
      |--say, or plain text, where there are customers---> next turn, with the customer's reply
      |--a reply that is no well-formed call-------------> next turn, with a message
      |--finish------------------------------------------> judged by the tables, verdicts, answer and facts
      `--a spent budget, or an overflowing context-------> judged 0

The rules are consulted only for the judgement. An observation can show no more than an action's params.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ....compiler.language.evaluate import written
from ....compiler.serve.episode import SAY, Document
from ....compiler.serve.world.outcome import Conduct, Ruling
from ....compiler.serve.world.workspace import ActionCall, ToolError, Workspace
from ....compiler.tables.schema import Cell
from ....eventlog.encoding import encode
from ....eventlog.records import Action, FaultKind
from ....eventlog.serve.records import ServeJudgement, ServeObservation
from ...core.environment import TimeStep
from ...replies.written_calls import calls_in
from ..judges.model import Submission
from .base import BaseServeEnvironment
from .cells import InvalidArgument, shown
from .customer import GOODBYE, Dialogue, untold
from .tools import FINISH, READ_DOCS, Invalid, Toolbox, bad_argument

MAX_CALLS = 50
MAX_TURNS = 100
MAX_OUTPUT_TOKENS = 256_000


class ServeState(Struct, frozen=True):
    turns: int = 0
    calls: int = 0
    """The well-formed ones."""
    tokens: int = 0
    applied: tuple[ActionCall, ...] = ()
    rulings: tuple[Ruling, ...] = ()
    faults: tuple[FaultKind, ...] = ()
    asked_again: bool = False
    """An answer could not be read. A second such answer is simply wrong."""
    lines: tuple[str, ...] = ()
    """What was said, by turns by the agent and the customer."""


Next = TimeStep[ServeState] | ServeJudgement


class ServeEnvironment(BaseServeEnvironment[ServeState]):
    @property
    def _toolbox(self) -> Toolbox:
        return self.context.toolbox(self.literal_cells)

    def start(self) -> TimeStep[ServeState]:
        return self._time_step(ServeState(), ServeObservation())

    def query(self, state: ServeState, action: Action) -> Dialogue | Submission | None:
        task = self.placed.task
        brief = self.context.episode.hidden.briefs.get(task.id)
        if not brief or any(GOODBYE in reply for reply in state.lines[1::2]):
            return None
        if action.tool != SAY and not self._is_speech(action):
            return None
        following = self.step(state, action, "")  # nobody is asked about a bad call, or the budget's last
        if not isinstance(following, TimeStep) or following.state.lines == state.lines:
            return None
        return Dialogue(brief, task.text, following.state.lines[:-1])

    def step(self, state: ServeState, action: Action, answer: Any = None) -> Next:
        if self._is_speech(action):
            action = Action(SAY, {"message": action.text}, output_tokens=action.output_tokens)
        state = replace(state, turns=state.turns + 1, tokens=state.tokens + action.output_tokens)
        if state.tokens > MAX_OUTPUT_TOKENS:
            return self._abandon(state, "out_of_budget")
        try:
            arguments = self._toolbox.arguments(action)
            if action.tool == FINISH:
                return self._finish(state, arguments.get("answer"))
            counted = replace(state, calls=state.calls + 1)
            if action.tool == SAY and self.context.talks:
                return self._next_turn(*_converse(counted, arguments["message"], answer))
            return self._next_turn(*self._execute(counted, action.tool, arguments))
        except ToolError as error:
            return self._next_turn(replace(state, calls=state.calls + 1), ServeObservation(error=str(error)))
        except Invalid as invalid:
            return self._report_fault(state, invalid)

    def _is_speech(self, action: Action) -> bool:
        """Plain text is for the customer, unless it is a call that went wrong."""
        if not (self.context.talks and action.text) or action.text.lstrip().startswith(("{", "<", "```")):
            return False
        return not any(calls_in(action.text, [tool.name for tool in self._toolbox.tools]))

    def _time_step(self, state: ServeState, observation: ServeObservation) -> TimeStep[ServeState]:
        return TimeStep(state, self._place(state.turns + 1), observation, self._toolbox.tools)

    def _next_turn(self, state: ServeState, observation: ServeObservation) -> Next:
        if state.calls >= MAX_CALLS or state.turns >= MAX_TURNS or state.tokens >= MAX_OUTPUT_TOKENS:
            return self._abandon(state, "out_of_budget")
        return self._time_step(state, observation)

    def _report_fault(self, state: ServeState, invalid: Invalid) -> Next:
        fault = invalid.fault
        if fault.is_final:
            return self._abandon(state, fault.kind)
        return self._next_turn(
            replace(state, faults=(*state.faults, fault.kind)), ServeObservation(fault=fault)
        )

    def workspace(self, state: ServeState) -> Workspace:
        """The task's tables, rebuilt from the calls in the state, so that `step` stays pure."""
        workspace = Workspace(self.case.world, self.case.rows)
        for call in state.applied:
            workspace.apply(*call)
        return workspace

    def _execute(
        self, state: ServeState, tool: str, arguments: dict[str, Any]
    ) -> tuple[ServeState, ServeObservation]:
        world = self.context.referee.world
        if tool == READ_DOCS:
            documents = world.visible.documents
            names = [arguments["doc"]] if "doc" in arguments else [document.name for document in documents]
            texts = {name: read_section(documents, name, arguments.get("section", "")) for name in names}
            return state, ServeObservation(documents=texts)
        if tool in world.tools:
            result = self.workspace(state).read(tool, arguments)
        elif tool in world.actions:
            state, result = self._act(state, tool, arguments)
        else:
            ruling = Ruling(tool, arguments["reason"], self._subject(tool, arguments.get("about", "")))
            state = replace(state, rulings=(*state.rulings, ruling))
            result = {"recorded": _ruling_text(ruling)}
        return state, ServeObservation(result=encode(result).decode())

    def _act(self, state: ServeState, tool: str, arguments: dict[str, Any]) -> tuple[ServeState, Any]:
        action = self.context.referee.world.actions[tool]
        created, returned = self.workspace(state).apply(tool, arguments)
        if action.only_reads:
            return state, returned
        result: dict[str, Any] = {"done": tool}
        if created:
            result["created"] = created
        if action.result:
            result["result"] = returned
        call = ActionCall(tool, {p.name: arguments.get(p.name) for p in action.parameters})
        return replace(state, applied=(*state.applied, call)), result

    def _subject(self, tool: str, about: str) -> str:
        """The id that a verdict names. It counts only in a request of several lines, each with ids."""
        lines = self.case.lines
        if len(lines) < 2 or not all(map(self.case.ids, lines)):
            return ""
        reader, rows = self._toolbox.reader, self.case.rows
        named = reader.ids(about)
        if len(named) != 1:
            problem = "must give one id: this request has several lines, and each gets its own verdict."
            raise bad_argument(tool, "about", problem)
        # Digits with no prefix could be an id from any table.
        possible_ids = (*named, *(id for table in rows.schema.tables for id in reader.ids(about, table)))
        for id in possible_ids:
            if id in rows:
                return id
        raise ToolError(f"Nothing has the id {shown(named[0])}, so no verdict was recorded.")

    def _finish(self, state: ServeState, given: Any) -> Next:
        kind, answer = self.case.kind.answer_kind, None
        try:
            if kind is not None and given is not None:
                answer = self._toolbox.reader.read(kind, given)
        except InvalidArgument as problem:
            if not state.asked_again:
                return self._report_fault(
                    replace(state, asked_again=True), bad_argument(FINISH, "answer", problem)
                )
            state = replace(state, faults=(*state.faults, "invalid"))
        outcome = self.case.outcome(self.policy)
        if not outcome.accepts_answer(answer):  # marks may be a part of the right answer
            answer = self._toolbox.reader.unmarked(answer)
        conduct = Conduct(state.rulings, self.workspace(state).changes(), answer)
        said = [*state.lines[::2], "" if given is None else str(given)]
        right, missing = outcome.accepts(conduct), untold(outcome.tell, said)
        return self.judgement(
            state.faults,
            float(right and not missing),
            _conduct_text(state, answer),
            stale=not right and self.placed.tag.changed and self.case.outcome(self.previous).accepts(conduct),
            by_documents=not right and self.case.outcome(self.context.documented).accepts(conduct),
            untold=missing,
        )

    def _abandon(self, state: ServeState, why: FaultKind) -> ServeJudgement:
        return self.judgement(
            (*state.faults, why), 0.0, f"{_conduct_text(state)}; unfinished ({why})", ended=why
        )


def _converse(state: ServeState, message: str, reply: str | None) -> tuple[ServeState, ServeObservation]:
    """The `reply` is None or empty where nobody plays the customer, or they have left."""
    if not message:
        raise bad_argument(SAY, "message", "is empty.")
    reply = reply or GOODBYE
    heard = ServeObservation(reply=reply.replace(GOODBYE, "").strip(), has_left=GOODBYE in reply)
    return replace(state, lines=(*state.lines, message, reply)), heard


def _ruling_text(ruling: Ruling) -> str:
    text = f"{ruling.verdict}({ruling.reason})"
    return f"{text} on {ruling.about}" if ruling.about else text


def _conduct_text(state: ServeState, answer: Cell | None = None) -> str:
    answered = [] if answer is None else [f"answer {written(answer)}"]
    return "; ".join([*map(str, state.applied), *map(_ruling_text, state.rulings), *answered]) or "nothing"


def read_section(documents: Iterable[Document], name: str, section: str, *, exact: bool = False) -> str:
    """One section or, without `section`, the names of all. A document that has none is given whole.

    Unless `exact`, a section can be named in any case, as a choice's word can.
    """
    by_name = {document.name: document for document in documents}
    if name not in by_name:
        raise ToolError(f"There is no such document. There are: {', '.join(by_name)}.")
    sections = by_name[name].sections
    if not sections:
        return by_name[name].text
    if not section:
        return json.dumps(list(sections), ensure_ascii=False)
    if section not in sections and not exact:
        wanted = section.strip().casefold()
        section = next((heading for heading in sections if heading.casefold() == wanted), section)
    if section not in sections:
        raise ToolError(f"`{name}` has no such section. It has: {', '.join(sections)}.")
    return sections[section]
