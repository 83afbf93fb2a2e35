"""Lets a constraint on a line of `in_order` read the tables as the earlier lines leave them.

Those tables depend on the candidate's cells and on the policy, which may refuse an earlier line. So each
argument of a later call is wrapped in `after()`, which plays the earlier lines anew whenever it is evaluated.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...language.evaluate import Values
from ...language.ir import Const, Host, Term, Var, variables
from ...tables.rows import Row, stored
from ...tables.schema import SELF
from ..episode import ServeTask, TaskKind
from ..outcome import Referee
from ..policy import Policy

_POLICY = "policy()"
"""The variable that holds the policy's position in the `policies`. No spec can write its name."""


class OrderedLines:
    """`policies` are all those that a constraint can be about, the truth first."""

    def __init__(self, referee: Referee, policies: Sequence[Policy]) -> None:
        self._referee, self._policies = referee, policies

    def on_line(self, call: Host, line: int) -> Host:
        """A call whose arguments are read after the lines before `line`."""
        action, *arguments = call.arguments
        for position, argument in enumerate(arguments):
            if SELF in variables(argument):  # A constant must stay one, for `feasibility.py` to evaluate.
                place = (Const(line), action, Const(position))
                arguments[position] = Host("after", (Var(_POLICY), *place, argument))
        return Host(call.function, (action, *arguments))

    def under(self, policy: Policy) -> dict[str, Term]:
        """The substitution that has the earlier lines judged by a policy, in place of the truth."""
        return {_POLICY: Const(self._policies.index(policy))}

    def values(self, kind: TaskKind, candidate: Values) -> Values:
        """What the calls of `on_line` read beside a candidate's own values."""
        own: Row = candidate[SELF]

        def after(policy: int, line: int, action: str, position: int, value: Any) -> Any:
            arguments = {p.name: stored(p.kind, own[p.name]) for p in kind.parameters}
            case = self._referee.case(ServeTask(kind.name, "", arguments, ()), own.rows)
            rows = case.rows_before(line, self._policies[policy])
            rows.reads = own.rows.reads  # The search changes the cells that it sees being read.
            parameter = self._referee.world.actions[action].parameters[position]
            return rows.value(parameter.kind, stored(parameter.kind, value))

        return {"after()": after, _POLICY: 0}
