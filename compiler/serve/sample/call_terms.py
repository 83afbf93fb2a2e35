"""The calls that a candidate asks for, as terms over its arguments.

A rule's condition reads an action's parameters, while the search can only change a candidate's cells. So each
call is kept as a term, and substituted for the parameters. The resulting condition reads only the candidate,
and follows every cell that is changed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from ...language import ir
from ...language.evaluate import Evaluator, Values, evaluator
from ...language.ir import Apply, Const, Each, Host, If, Items, Term
from ...tables.check import of_row
from ..episode import ServeAction, TaskKind
from .ordered_lines import on_line

T = TypeVar("T")


class IdentityCache:
    """Memoizes by the identity of some objects, since hashing a term is slow."""

    def __init__(self) -> None:
        self._made: dict[tuple[int, ...], tuple[Any, object]] = {}

    def get(self, parts: tuple[object, ...], make: Callable[[], T]) -> T:
        key = tuple(map(id, parts))
        if key not in self._made:
            # Keeping `parts` alive stops their ids from being reused.
            self._made[key] = make(), parts
        return self._made[key][0]


class CallTerms:
    """All windows share one. It gives the same object for the same term, which they can memoize by."""

    def __init__(self, actions: Mapping[str, ServeAction]) -> None:
        self.actions = actions
        self._cached = IdentityCache().get

    def lines(self, kind: TaskKind, values: Values) -> list[list[Host]]:
        """The calls that a candidate asks for, and then those that it asks about, a line each.

        Raises `EvaluationError`.
        """
        lines = [
            [call for item in self._items(line, values) for call in self._calls(item, values)]
            for line in self._items(self.over_arguments(kind, kind.request), values)
        ]
        if kind.ordered:
            lines[1:] = ([self._on_line(c, n) for c in line] for n, line in enumerate(lines[1:], 1))
        if kind.answer:
            lines += ([call] for call in self._calls(self.over_arguments(kind, kind.answer), values))
        return lines

    def over_arguments(self, kind: TaskKind, term: Term | None) -> Term:
        """A term over a task's parameters, rewritten to read the row of its arguments."""
        names = (parameter.name for parameter in kind.parameters)
        return self._cached((kind, term), lambda: of_row(term or Items(()), list(names)))

    def bind(
        self, call: Host, condition: Term, params: Mapping[str, Term], judge: Mapping[str, Term]
    ) -> Term:
        """A condition on an action's parameters, rewritten over the candidate and a policy's `params`.

        `judge` is from `OrderedLines.under`.
        """
        read = self._cached((condition, ir.variables), lambda: ir.variables(condition))
        free = self._cached((call, ir.variables), lambda: ir.variables(call))
        # Only what is read goes into the key, since most conditions are the same under most policies.
        params = {name: params[name] for name in read if name in params}
        judge = {name: judge[name] for name in free if name in judge}

        def substitute() -> Term:
            names = (parameter.name for parameter in self.actions[action_of(call)].parameters)
            arguments = (ir.substitute(argument, judge) for argument in call.arguments[1:])
            return ir.substitute(condition, params | dict(zip(names, arguments, strict=True)))

        return self._cached((call, condition, *params.values(), *judge.values()), substitute)

    def _on_line(self, call: Host, line: int) -> Host:
        return self._cached((call, line), lambda: on_line(call, line))

    def _items(self, items: Term, values: Values) -> list[Term]:
        """The terms of a list's items, as far as the candidate's present values select them."""
        if isinstance(items, Items):
            return list(items.items)
        if isinstance(items, Each):
            unrolled = self._unrolled(items, values)
            return [item for item, condition in unrolled if self._evaluator(condition)(values)]
        return []

    def _calls(self, term: Term, values: Values) -> Iterator[Host]:
        """The calls in a term. Of an `if` that chooses a call, only the branch that is taken counts."""
        if isinstance(term, Host) and term.function == "call":
            yield term
        elif isinstance(term, If) and isinstance(term.then, Host) and term.then.function == "call":
            yield from self._calls(
                term.then if self._evaluator(term.condition)(values) else term.otherwise, values
            )
        elif isinstance(term, Each):
            for part in (term.source, *itertools.chain.from_iterable(self._unrolled(term, values))):
                yield from self._calls(part, values)
        else:
            for child in self._cached((term, Host), lambda: list(filter(has_call, ir.children(term)))):
                yield from self._calls(child, values)

    def _unrolled(self, each: Each, values: Values) -> list[tuple[Term, Term]]:
        """A comprehension's item and condition, for each position of its source."""

        def at(position: int) -> tuple[Term, Term]:
            meanings = {each.variable: Apply("[]", (each.source, Const(position)))}
            return ir.substitute(each.item, meanings), ir.substitute(each.condition or Const(True), meanings)

        made: list[tuple[Term, Term]] = self._cached((each, Each), list)
        count = len(self._evaluator(each.source)(values))
        made += map(at, range(len(made), count))
        return made[:count]

    def _evaluator(self, term: Term) -> Evaluator:
        return self._cached((term, evaluator), lambda: evaluator(term))


def action_of(call: Host) -> str:
    """The name of the action that a `call` term calls."""
    name = call.arguments[0]
    assert isinstance(name, Const)
    return str(name.value)


def has_call(term: Term) -> bool:
    """Whether a term calls an action, or asks whether one is allowed."""
    return any(isinstance(inner, Host) for inner in ir.walk(term))
