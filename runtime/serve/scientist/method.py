"""The scientist's method: its memory from task to task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....eventlog.serve.records import ServeBriefing
from ...core.method import Record
from ..methods import BuiltIn
from ..request_data import RequestData
from .belief import as_texts
from .search import PolicySearch
from .tastes import TasteSearch
from .trials import read_trial


@dataclass
class Knowledge:
    policy: PolicySearch | None = None
    tastes: dict[str, TasteSearch] = field(default_factory=dict)
    """By mechanism."""
    texts: list[str] = field(default_factory=list)
    """What both have found."""


class ScientistMethod(BuiltIn):
    """It learns from what a record shows was done, so a fork can build it from another agent's tasks."""

    request_as_data = True

    def start(self) -> Knowledge:
        return Knowledge()

    def update(self, state: Knowledge, records: Sequence[Record]) -> Knowledge:
        for record in records:
            request: RequestData = record.request
            if request.kind.pitch:
                mechanism = request.kind.pitch.mechanism
                state.tastes.setdefault(mechanism, TasteSearch(mechanism)).learn(record)
            elif trial := read_trial(record):
                state.policy = state.policy or PolicySearch(request.handbook)
                state.policy.learn(trial)
        findings = state.policy.findings() if state.policy else []
        state.texts = as_texts([*findings, *(taste.plan() for taste in state.tastes.values())])
        return state

    def context(self, state: Knowledge, task: ServeBriefing) -> list[str]:
        return state.texts
