"""Lets a constraint on a line of `in_order` read the tables as the earlier lines leave them.

Those tables depend on the candidate's cells and on the policy, which may refuse an earlier line. So each
argument of a later call is wrapped in `after()`, which plays the earlier lines on the cells as they are then.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...language.evaluate import Values
from ...language.ir import Const, Host, Term, Var, variables
from ...tables.rows import Row, stored
from ...tables.schema import SELF, StoredRow
from ..episode import ServeTask, TaskKind
from ..world.outcome import Referee
from ..world.policy import Policy

_MOST_REMEMBERED = 4096
_POLICY = "policy()"
"""The variable that holds the policy's position in the `policies`. No spec can write its name."""


def on_line(call: Host, line: int) -> Host:
    """A call whose arguments are read after the lines before `line`."""
    action, *arguments = call.arguments
    for position, argument in enumerate(arguments):
        if SELF in variables(argument):  # A constant must stay one, for `feasibility.py` to evaluate.
            place = (Const(line), action, Const(position))
            arguments[position] = Host("after", (Var(_POLICY), *place, argument))
    return Host(call.function, (action, *arguments))


class OrderedLines:
    """`policies` are all those that a constraint can be about, the truth first."""

    def __init__(self, referee: Referee, policies: Sequence[Policy]) -> None:
        self._referee, self._policies = referee, policies
        self._substitutions: list[dict[str, Term]] = [{_POLICY: Const(n)} for n in range(len(policies))]
        self._written: dict[tuple[str, int, int, str], list[StoredRow]] = {}

    def under(self, policy: Policy) -> dict[str, Term]:
        """The substitution that has the earlier lines judged by a policy, in place of the truth."""
        return self._substitutions[self._policies.index(policy)]

    def values(self, kind: TaskKind, candidate: Values) -> Values:
        """What the calls of `on_line` read beside a candidate's own values."""
        own: Row = candidate[SELF]
        if len(self._written) > _MOST_REMEMBERED:
            self._written.clear()

        def after(policy: int, line: int, action: str, position: int, value: Any) -> Any:
            rows = own.rows.over(self._written_before(line, policy, kind, own))
            rows.reads = own.rows.reads  # The search changes the cells that it sees being read.
            parameter = self._referee.world.actions[action].parameters[position]
            return rows.value(parameter.kind, stored(parameter.kind, value))

        return {"after()": after, _POLICY: 0}

    def _written_before(self, line: int, policy: int, kind: TaskKind, own: Row) -> list[StoredRow]:
        """The rows that the earlier lines write. The search comes back to the same cells many times."""
        key = kind.name, line, policy, repr([record.cells for record in own.rows.own.values()])
        is_watched = own.rows.reads is not None  # Then the reads must really be made.
        if is_watched or key not in self._written:
            arguments = {p.name: stored(p.kind, own[p.name]) for p in kind.parameters}
            case = self._referee.case(ServeTask(kind.name, "", arguments, ()), own.rows)
            self._written[key] = list(case.rows_before(line, self._policies[policy]).own.values())
        return self._written[key]
