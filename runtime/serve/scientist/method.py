"""The scientist's method: its memory from task to task."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ....compiler.language import ir
from ....compiler.serve.world.outcome import TaskCase
from ....eventlog.serve.records import ServeBriefing
from ...core.method import Record
from ..methods.built_in import BuiltIn
from ..request_data import Handbook, RequestData
from .amounts import AmountSearch
from .belief import BelievedPolicy, Finding, ParamValue, as_texts
from .conditions import kind_of
from .search import PolicySearch
from .seen_rows import UNSEEN, seen_case
from .tastes import TasteSearch
from .trials import Trial, read_trial


class Knowledge:
    """All that one stream has taught so far."""

    def __init__(self) -> None:
        self.policy: PolicySearch | None = None
        self.amounts: dict[str, AmountSearch] = {}
        """By param."""
        self.tastes: dict[str, TasteSearch] = {}
        """By mechanism."""
        self.findings: list[Finding] = []

    def learn(self, record: Record) -> None:
        request: RequestData = record.request
        if request.kind.pitch:
            mechanism = request.kind.pitch.mechanism
            self.tastes.setdefault(mechanism, TasteSearch(mechanism)).learn(record)
        elif not request.kind.refusal and record.score in (0, 100):
            trial = None
            with suppress(*UNSEEN):  # a task whose rows were not looked up teaches nothing
                trial = self._trial_of(record, seen_case(request, record.steps))
            if trial:
                self.policy = self.policy or PolicySearch(request.handbook)
                self.policy.learn(trial)

        self.findings = [
            *(self.policy.findings() if self.policy else []),
            *(ParamValue(name, ir.Exact(amount.value)) for name, amount in self.amounts.items()),
            *(taste.plan() for taste in self.tastes.values()),
        ]

    def _trial_of(self, record: Record, case: TaskCase) -> Trial | None:
        """What a task says about the rules, after its amounts have been learned from."""
        handbook: Handbook = record.request.handbook
        believed = BelievedPolicy(handbook, self.findings)
        done = [action for action, _ in record.steps]
        is_explained = False
        for name in _amounts_in(record.request):
            if name not in self.amounts:
                self.amounts[name] = AmountSearch(name, handbook.policy.values[name])
            is_explained |= self.amounts[name].learn(case, believed, done, record.score == 100)
        return None if is_explained else read_trial(record, case, believed.values)


def _amounts_in(request: RequestData) -> list[str]:
    """The numeric params that a task's request or answer reads. One that a rule reads too is a limit."""
    values = request.handbook.policy.values
    limits = {name for rule in request.handbook.visible.rules for name in ir.variables(rule.when)}
    read = dict.fromkeys(name for term in request.kind.due for name in ir.variables(term))
    return [name for name in read if kind_of(values.get(name)) == "number" and name not in limits]


class ScientistMethod(BuiltIn):
    """It learns from what a record shows was done, so a fork can build it from another agent's tasks."""

    request_as_data = True

    def start(self) -> Knowledge:
        return Knowledge()

    def update(self, state: Knowledge, records: Sequence[Record]) -> Knowledge:
        for record in records:
            state.learn(record)
        return state

    def context(self, state: Knowledge, task: ServeBriefing) -> list[str]:
        return as_texts(state.findings)
