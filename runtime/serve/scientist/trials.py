"""Reading a scored task as a test of the policy: which outcomes would have made what was done right?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ....compiler.language.evaluate import Values, written
from ....compiler.language.ir import Const
from ....compiler.serve.episode import PolicyRule, Visible
from ....compiler.serve.world.outcome import Ruling, TaskCase
from ....compiler.serve.world.policy import Policy
from ....compiler.serve.world.workspace import ActionCall, ToolError, Workspace
from ....compiler.tables.rows import Rows
from ....eventlog.records import Action
from ...core.method import Record
from ...replies.calls import as_logged
from ..environment.tools import FINISH
from ..request_data import LABEL, Handbook, RequestData

_MAX_ASKED = 6
"""An answer that asks about more calls than this is not learned from, since all their outcomes are tried."""


class CallOutcome(NamedTuple):
    """What a policy says of a call. With no verdict, the call is allowed."""

    verdict: str = ""
    reason: str = ""


ALLOWED = CallOutcome()


def possible_outcomes(visible: Visible) -> list[CallOutcome]:
    """`ALLOWED` comes first."""
    return [ALLOWED, *(CallOutcome(*pair) for pair in product(visible.verdicts, visible.reasons))]


@dataclass(frozen=True)
class TriedCall:
    """A call, and the outcomes under which it was handled right."""

    action: str
    values: Values
    accepted: frozenset[CallOutcome]


@dataclass(frozen=True)
class Trial:
    """A task that `succeeded` exactly if each of its calls had an accepted outcome."""

    time: int
    calls: tuple[TriedCall, ...]
    succeeded: bool


def read_trial(record: Record, case: TaskCase, params: Values) -> Trial | None:
    """None if the task says nothing about the rules. `params` are those that its amounts were taken from."""
    request: RequestData = record.request
    if record.steps[-1][0].tool != FINISH:
        return None
    if case.kind.labels:
        return _label_trial(record, case)
    try:
        reader = _TrialReader(request.handbook, case, params, [action for action, _ in record.steps])
        accepted: dict[tuple[str, Rows], TriedCall] = {}
        for call, rows, outcomes in [*reader.lines(record.score == 100), *reader.answer()]:
            values = case.values(call, rows)
            if request.handbook.referee.world.objection(call.action, values, rows) is None:
                earlier = accepted.get((str(call), rows))
                both = outcomes & earlier.accepted if earlier else outcomes
                accepted[str(call), rows] = TriedCall(call.action, values, both)
    except (ToolError, _FollowsNoPolicy):
        return None
    return Trial(record.task.time, tuple(accepted.values()), record.score == 100) if accepted else None


def _label_trial(record: Record, case: TaskCase) -> Trial | None:
    """The first label is what no rule blocks, and each of the others a reason."""
    first, *others = map(written, case.kind.labels)
    outcomes = {first: ALLOWED} | {label: CallOutcome(LABEL, label) for label in others}
    given = outcomes.get(written(record.steps[-1][0].arguments.get("answer", "")))
    if given is None:
        return None
    call = TriedCall(case.kind.name, case.arguments, frozenset([given]))
    return Trial(record.task.time, (call,), record.score == 100)


class _FollowsNoPolicy(Exception):
    """What was done is wrong under any policy, so its score tells nothing."""


Demand = tuple[ActionCall, Rows, frozenset[CallOutcome]]
"""A call, the tables that it is judged on, and the outcomes that it must have."""


class _TrialReader:
    def __init__(self, handbook: Handbook, case: TaskCase, params: Values, actions: Sequence[Action]) -> None:
        self._params = params
        self._handbook, self._case, self._actions = handbook, case, actions
        self._allowed = frozenset([ALLOWED])
        self._refused = frozenset(possible_outcomes(handbook.visible)) - self._allowed
        self._rulings = [
            Ruling(action.tool, str(action.arguments.get("reason")), str(action.arguments.get("about", "")))
            for action in actions
            if action.tool in handbook.visible.verdicts
        ]

    def lines(self, succeeded: bool) -> Iterator[Demand]:
        taken = {str(action) for action in self._actions}
        # A policy that refuses everything goes through every alternative, and gives a verdict on each line.
        refusing = self._case.outcome(_Stipulated(self._params, {}, otherwise=False))
        subjects = [verdict.about for verdict in refusing.verdicts]
        requested = refusing.decisions[: len(self._case.lines)]
        lines = [[decision.call for decision in line] for line in requested if line]
        rows = self._case.rows
        for line, about in zip(lines, subjects, strict=True):
            made = [call for call in line if str(as_logged(Action(*call))) in taken]
            if made:
                yield from ((call, rows, self._refused) for call in line[: line.index(made[0])])
                yield made[0], rows, self._allowed
                if self._case.kind.ordered:
                    workspace = Workspace(self._handbook.referee.world, rows)
                    workspace.apply(*made[0])
                    rows = workspace.rows
                continue
            ruling = next((each for each in self._rulings if not about or each.about in about), None)
            if ruling is None or CallOutcome(ruling.verdict, ruling.reason) not in self._refused:
                raise _FollowsNoPolicy
            first = {CallOutcome(ruling.verdict, ruling.reason)}
            if succeeded and len(line) > 1:  # the reason may have been that of another alternative
                first = {outcome for outcome in self._refused if outcome.verdict == ruling.verdict}
            yield line[0], rows, frozenset(first)
            yield from ((call, rows, self._refused) for call in line[1:])

    def answer(self) -> Iterator[Demand]:
        """The calls that the answer asks about, where only one of their outcomes gives the answer given."""
        if self._case.kind.answer is None:
            return
        asked: dict[str, ActionCall] = {}
        for otherwise in (True, False):
            decisions, _ = self._case.consider(_Stipulated(self._params, {}, otherwise))
            for (decision,) in decisions[len(self._case.lines) :]:
                asked[_key(decision.call.action, self._case.values(decision.call))] = decision.call
        if len(asked) > _MAX_ASKED:
            raise _FollowsNoPolicy

        given = str(self._actions[-1].arguments.get("answer"))
        fitting = []
        for allowed in product((True, False), repeat=len(asked)):
            policy = _Stipulated(self._params, dict(zip(asked, allowed, strict=True)), otherwise=True)
            if str(self._case.consider(policy)[1]) == given:
                fitting.append(allowed)
        if not fitting:
            raise _FollowsNoPolicy
        for call, options in zip(asked.values(), zip(*fitting, strict=True), strict=True):
            if len(set(options)) == 1:
                yield call, self._case.rows, self._allowed if options[0] else self._refused


class _Stipulated(Policy):
    """Allows or refuses each call as it is told to."""

    _REFUSAL = PolicyRule("", (), Const(True), Const(""), verdict="refused")

    def __init__(self, params: Values, allowed: dict[str, bool], otherwise: bool) -> None:
        super().__init__((), {})
        self.values = dict(params)
        self._allowed, self._otherwise = allowed, otherwise

    def decider(self, action: str, arguments: Values) -> PolicyRule | None:
        return None if self._allowed.get(_key(action, arguments), self._otherwise) else self._REFUSAL


def _key(action: str, arguments: Values) -> str:
    return f"{action}({written(list(arguments.values()))})"
