"""Params in a request. They may change what is due, such as an amount, but not what is asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...language import ir, types
from ...language.diagnostics import Span, spec_error
from ...language.ir import Term
from .actions import Signature


def check_request_params(
    request: Term, params: Mapping[str, types.Type], actions: Mapping[str, Signature], span: Span
) -> None:
    """A request has the same calls on the same rows under every policy, since its text cannot follow one."""
    for name in _read_outside_values(request, actions):
        if name in params:
            message = f"the param `{name}` would decide which calls are asked for, or on which rows"
            hint = "In a request, a param can only be part of an argument that is not a row. Write a rule."
            raise spec_error("misplaced", span, message, hint)


def _read_outside_values(term: Term, actions: Mapping[str, Signature]) -> Iterator[str]:
    parts = ir.children(term)
    match term:
        case ir.Var(name):
            yield name
        case ir.Host("call", (ir.Const(str(action)), *arguments)):
            wanted = actions[action].parameters.values()
            parts = (argument for argument, kind in zip(arguments, wanted, strict=False) if _has_rows(kind))
    for part in parts:
        yield from _read_outside_values(part, actions)


def _has_rows(kind: types.Type) -> bool:
    kind = types.required(kind)
    return _has_rows(kind.item) if isinstance(kind, types.ListOf) else isinstance(kind, types.RowOf)
