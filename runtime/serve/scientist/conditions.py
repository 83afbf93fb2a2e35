"""A rule's condition in a form that is evaluated on many calls, and for many values of a setting, at once.

The parts of a condition that read no param become columns of the evidence. What is left is a few operators
on those columns and the params, which numpy broadcasts. A param that is used in any other way, such as inside
a comprehension, keeps its documented value.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from ....compiler.language import ir
from ....compiler.language.evaluate import Arithmetic, evaluator
from .evidence import CallTerm

SettingKind = Literal["number", "flag", "set", "word"]
"""A word is treated as a set that always has one member."""


def _choose(condition: Any, then: Any, otherwise: Any, values: Any) -> Any:
    holds, yes, no = condition == 1, then(values), otherwise(values)
    if no is False:  # `and` and `or` are much faster so than by `where`
        return holds & (yes == 1)
    if yes is True:
        return holds | (no == 1)
    return np.where(holds, yes, no)


_ARRAYS = Arithmetic(
    number=float,
    choose=_choose,
    operators={
        "+": np.add,
        "-": np.subtract,
        "*": np.multiply,
        "/": lambda dividend, divisor: dividend / np.where(divisor == 0, np.nan, divisor),
        "negate": np.negative,
        "abs": np.abs,
        "==": np.equal,
        "!=": np.not_equal,
        "<": np.less,
        "<=": np.less_equal,
        ">": np.greater,
        ">=": np.greater_equal,
        "not": lambda flags: flags == 0,
        "in": lambda codes, contains: contains(codes),
    },
)
_BROADCAST = {*_ARRAYS.operators, "and", "or"} - {"in"}


@dataclass(frozen=True, eq=False)
class PolicySetting:
    """Something about a policy that can change. `column` is what it is compared with, if that is plain."""

    name: str
    kind: SettingKind
    column: CallTerm | None = None
    is_whole: bool = False


def kind_of(value: object) -> SettingKind | None:
    """None for a param whose changes the scientist does not look for, such as a date."""
    if isinstance(value, bool):
        return "flag"
    if isinstance(value, int | Decimal):
        return "number"
    if isinstance(value, str):
        return "word"
    if isinstance(value, list) and all(isinstance(item, str | int | Decimal) for item in value):
        return "set"
    return None


class ArrayCondition:
    """`holds` takes an array for each of its `columns` and `settings`. A set is a function of codes.

    Args:
        term: The condition, on params and on an action's parameters.
        params: The value of each param. A setting's gives only its kind.
    """

    def __init__(self, term: ir.Term, params: Mapping[str, ir.Term]) -> None:
        self.term = term
        self.columns: dict[str, CallTerm] = {}
        self.settings: dict[str, PolicySetting] = {}
        self._params = params
        self._values = {name: evaluator(params[name])({}) for name in ir.variables(term) if name in params}
        self.holds = evaluator(self._skeleton(term), _ARRAYS)

    def _skeleton(self, term: ir.Term, compared_with: ir.Term | None = None) -> ir.Term:
        if not self._reads_params(term):
            return self._column(term, is_coded=False)
        match term:
            case ir.Var(name) if self._kind(term) in ("number", "flag"):
                is_plain = compared_with is not None and not self._reads_params(compared_with)
                return self._setting(
                    name, CallTerm(compared_with, False) if compared_with and is_plain else None
                )
            case ir.Apply("in", (item, ir.Var(name) as param)) if self._kind(param) == "set":
                return self._membership(item, name)
            case ir.Apply("==" | "!=" as operator, (left, right)) if "word" in map(self._kind, (left, right)):
                param, item = (left, right) if self._kind(left) == "word" else (right, left)
                assert isinstance(param, ir.Var)
                is_equal = self._membership(item, param.name)
                return is_equal if operator == "==" else ir.Apply("not", (is_equal,))
            case ir.Apply(operator, arguments) if operator in _BROADCAST and self._can_split(term):
                is_comparison = operator in ("<", "<=", ">", ">=", "==", "!=")
                others = arguments[::-1] if is_comparison else [None] * len(arguments)
                return ir.Apply(operator, tuple(map(self._skeleton, arguments, others)))
            case ir.If(condition, then, otherwise):
                return ir.If(*map(self._skeleton, (condition, then, otherwise)))
        return self._column(term, is_coded=False)

    def _can_split(self, term: ir.Apply) -> bool:
        """Whether its parts are numbers and flags. A comparison with a date is not."""
        read = [name for name in ir.variables(term) if name in self._values]
        return term.operator in ("and", "or", "not") or all(kind_of(self._values[name]) for name in read)

    def _reads_params(self, term: ir.Term) -> bool:
        return not self._values.keys().isdisjoint(ir.variables(term))

    def _kind(self, term: ir.Term) -> SettingKind | None:
        return kind_of(self._values.get(term.name)) if isinstance(term, ir.Var) else None

    def _membership(self, item: ir.Term, param: str) -> ir.Term:
        codes = self._column(item, is_coded=True)
        return ir.Apply("in", (codes, self._setting(param, self.columns[codes.name])))

    def _column(self, term: ir.Term, is_coded: bool) -> ir.Var:
        column = CallTerm(ir.substitute(term, self._params), is_coded)
        self.columns[column.name] = column
        return ir.Var(column.name)

    def _setting(self, name: str, column: CallTerm | None) -> ir.Var:
        value = self._values[name]
        kind = kind_of(value)
        assert kind is not None
        self.settings.setdefault(name, PolicySetting(name, kind, column, is_whole=isinstance(value, int)))
        return ir.Var(name)
