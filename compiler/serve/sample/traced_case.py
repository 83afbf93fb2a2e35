"""A task as the sampler judges it: once under each policy, with a record of the cells that were read."""

from __future__ import annotations

from collections.abc import Iterable

from ..episode import ServeTask
from ..world.outcome import Outcome, Referee, TaskCase
from ..world.policy import Policy
from .local_search import CellRef


class TracedCase(TaskCase):
    """Labelling and `reachability.py` ask about the same few policies, which must not change meanwhile."""

    def __init__(self, referee: Referee, task: ServeTask) -> None:
        rows, kind = referee.world.rows_of(task), referee.kinds[task.kind]
        with rows.watching(shallow=True) as self._request_reads:
            super().__init__(
                referee.world, kind, referee.terms[kind.name], rows, referee.arguments(task, rows)
            )
        self.task = task
        self._outcomes: dict[Policy, Outcome] = {}
        self._reads: dict[Policy, list[CellRef]] = {}

    def outcome(self, policy: Policy) -> Outcome:
        if policy not in self._outcomes:
            with self.rows.watching(shallow=True) as self._reads[policy]:
                self._outcomes[policy] = super().outcome(policy)
        return self._outcomes[policy]

    def deciding_cells(self, policies: Iterable[Policy]) -> list[CellRef]:
        """The cells that decide the task under any of the policies."""
        reads = self._request_reads.copy()
        for policy in policies:
            self.outcome(policy)
            reads += self._reads[policy]
        return list(dict.fromkeys(reads))
