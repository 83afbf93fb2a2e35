"""Constants in a request's arguments that an agent has no way to know, as the 137 of `pay(u, 137)`.

`reachability.py` follows the cells that a task reads, and a constant is no cell. It counts as told if the
task's text, the role, a document, a tool's description or a tool's result has it. Prose cannot be read
exactly, so every doubt is settled in the spec's favour.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct, structs

from ...language import ir
from ...tables.schema import StoredRow
from ..episode import ServeAction, TaskKind, Visible
from ..world.outcome import TaskCase

_OBVIOUS = {0, 1}
_COMMON_FACTORS = {0.25, 0.5, 0.75, 2, 3, 4, 7, 10, 12, 24, 30, 52, 60, 100, 365, 1000}
"""What goes without saying in a product: halves, doubles, and the sizes of units."""
_SHORT_TABLE = 50
"""A shared table up to this size may be a list of fees. A longer one holds most numbers by coincidence."""

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ADDENDS = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **dict.fromkeys(("both", "pair", "couple", "twice"), 2),
    "week": 7,
    "fortnight": 14,
    "month": 30,
    "year": 12,
}
_MULTIPLIERS = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6}


class Constant(NamedTuple):
    action: str
    parameter: str
    value: Decimal | str
    is_factor: bool = False
    is_conditional: bool = False


class _Told:
    """The numbers and the text in some values."""

    def __init__(self, values: Iterable[object]) -> None:
        leaves = [leaf for leaf in _leaves(tuple(values)) if not isinstance(leaf, bool)]
        self._text = "\n".join(str(leaf) for leaf in leaves).casefold()
        self._numbers = {*_OBVIOUS, *_in_digits(self._text), *_in_words(self._text)}

    def has(self, constant: Constant) -> bool:
        value = constant.value
        if isinstance(value, str):
            return value.strip().casefold() in self._text
        forms = {value, value * 100, value / 100}  # as a percentage, or in cents
        if constant.is_factor:
            forms.add(abs(1 - value) * 100)  # `price * 0.9` is "10% off"
        forms -= _OBVIOUS - {value}
        return not self._numbers.isdisjoint(forms) or (constant.is_factor and value in _COMMON_FACTORS)


class UntoldConstants:
    """Finds them in the tasks of one world."""

    def __init__(self, visible: Visible) -> None:
        actions = {action.name: action for action in visible.actions}
        self._shown = {t.name: {field.name for field in t.fields if field.shown} for t in visible.tables}
        self._open = {kind.name: list(_constants(kind, actions)) for kind in visible.kinds}
        if any(self._open.values()):
            told = _Told(self._known_to_all(visible))
            self._open = {kind: [c for c in found if not told.has(c)] for kind, found in self._open.items()}

    def first(self, case: TaskCase, text: str, rows: Iterable[StoredRow]) -> Constant | None:
        """A constant that a task needs, and that neither its text nor these rows have."""
        needed = [constant for constant in self._open[case.kind.name] if _is_needed(constant, case)]
        if not needed:
            return None
        told = _Told([text, *map(self._cells, rows)])
        return next((constant for constant in needed if not told.has(constant)), None)

    def _known_to_all(self, visible: Visible) -> Iterator[object]:
        yield visible.role, visible.documents, visible.tools
        for table in visible.tables:
            yield table.about, [(field.about, field.says, field.computed) for field in table.fields]
        for action in visible.actions:
            yield action.name, action.about, action.result, [guard.message for guard in action.guards]
        sizes = Counter(row.table for row in visible.rows)
        yield [self._cells(row) for row in visible.rows if sizes[row.table] <= _SHORT_TABLE]

    def _cells(self, row: StoredRow) -> list[object]:
        return [cell for name, cell in row.cells.items() if name in self._shown.get(row.table, ())]


def _is_needed(constant: Constant, case: TaskCase) -> bool:
    """One in a branch of an `if` is known to be needed only where it is the argument's very value."""
    calls = [call for line in case.lines for call in line if call.action == constant.action]
    if not constant.is_conditional:
        return bool(calls)
    given = [str(call.arguments[constant.parameter]) for call in calls]
    if isinstance(constant.value, str):
        return constant.value in given
    return constant.value in _in_digits(" ".join(given))


def _constants(kind: TaskKind, actions: dict[str, ServeAction]) -> Iterator[Constant]:
    """Those in the arguments that an action writes down. A choice's words are in the tool's description."""
    for term in ir.walk(kind.request) if kind.request else ():
        if not (isinstance(term, ir.Host) and term.function == "call"):
            continue
        name, *arguments = term.arguments
        assert isinstance(name, ir.Const)
        action = actions[str(name.value)]
        effects = set(_leaves(action.steps[len(action.guards) :], keep=ir.Var))
        for parameter, argument in zip(action.parameters, arguments, strict=True):
            if parameter.kind.name in ("integer", "decimal", "text") and ir.Var(parameter.name) in effects:
                yield from _in_argument(argument, Constant(action.name, parameter.name, ""))


def _in_argument(term: ir.Term, place: Constant) -> Iterator[Constant]:
    match term:
        case ir.Const(str() as text):
            yield place._replace(value=text)
        case ir.Const(int() as number) | ir.Exact(number):
            yield place._replace(value=abs(Decimal(number)))
        case ir.If(_, then, otherwise):
            for branch in (then, otherwise):
                yield from _in_argument(branch, place._replace(is_conditional=True))
        case ir.Apply("*" | "/", parts):
            for part in parts:
                yield from _in_argument(part, place._replace(is_factor=True))
        case ir.Apply("+" | "-" | "negate" | "min" | "max", parts) | ir.Items(parts):
            for part in parts:
                yield from _in_argument(part, place)
        case ir.Apply("round", (rounded, *_)) | ir.Text((rounded,)):
            yield from _in_argument(rounded, place)


def _leaves(value: object, keep: type | tuple[()] = ()) -> Iterator[object]:
    """The plain values inside structs and collections. A struct of the type `keep` is left whole."""
    if isinstance(value, Struct) and not isinstance(value, keep):
        value = structs.astuple(value)
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple | list):
        for part in value:
            yield from _leaves(part, keep)
    elif value is not None:
        yield value


def _in_digits(text: str) -> set[Decimal]:
    """Each numeral under every reading: `1,500` may be 1500, 1.5, or a list of 1 and 500."""
    readings = []
    for numeral in re.findall(r"\d+(?:[., ]\d+)*", text):
        readings += re.findall(r"\d+(?:\.\d+)?", numeral)
        readings += (re.sub("[, ]", "", numeral), re.sub("[. ]", "", numeral).replace(",", "."))
    return {Decimal(reading) for reading in readings if reading.count(".") <= 1}


def _in_words(text: str) -> Iterator[int]:
    """The value of each run of English number words, and of each beginning of one."""
    thousands = rest = 0
    for word in re.findall(r"[a-z]+", text):
        if word in _ADDENDS:
            yield _ADDENDS[word]
            rest += _ADDENDS[word]
        elif word in _MULTIPLIERS:
            rest = (rest or 1) * _MULTIPLIERS[word]
            if rest >= 1000:
                thousands, rest = thousands + rest, 0
        elif word != "and":
            thousands = rest = 0
        yield thousands + rest
