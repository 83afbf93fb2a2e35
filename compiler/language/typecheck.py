"""Syntax to typed terms. Names are resolved here, and a misspelt one suggests the right one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise
from typing import NoReturn

from ..errors import suggest
from . import dates, ir, syntax
from .descriptions import Described
from .diagnostics import Report, spec_error
from .ir import Term
from .library import BUILT_IN, check_call
from .types import (
    DATE,
    DATETIME,
    DECIMAL,
    FLAG,
    INTEGER,
    NONE,
    TEXT,
    UNKNOWN,
    Choice,
    ListOf,
    MapOf,
    Maybe,
    RecordOf,
    RowOf,
    Type,
    Typed,
    common,
    fits,
    required,
)

MAX_LOOPS = 3
"""How deep comprehensions may nest, since each multiplies the work."""

_NONE = ir.Const(None)
_NEVER_NONE = "Only what is declared with `optional = true` can be `none`."

Function = Callable[["Scope", syntax.Call], Typed]
"""Checks the calls of one function. It raises `spec_error(…)` for a bad one."""


@dataclass(frozen=True)
class DescribedFunction(Described):
    """A `Function` with its entry in the manual."""

    check: Function

    def __call__(self, scope: Scope, node: syntax.Call) -> Typed:
        return self.check(scope, node)


@dataclass(frozen=True)
class Scope:
    """What names mean at one place in a spec, and the checker of expressions written there."""

    report: Report
    variables: Mapping[str, Type] = field(default_factory=dict)
    tables: Mapping[str, Mapping[str, Type]] = field(default_factory=dict)
    """The fields of each table."""
    choices: Sequence[Choice] = ()
    """Every declared choice, whose words may be written bare."""
    functions: Mapping[str, Function] = field(default_factory=dict)
    """A protocol's own functions, beside the built-in ones."""
    library: Collection[str] = ()
    """The functions of `LIBRARY` that can be called here. Those in `functions` come first."""
    constants: Mapping[str, Typed] = field(default_factory=dict)
    """Names that stand for a fixed value, such as `today`."""
    present: frozenset[Term] = frozenset()
    """The optional values that are known not to be `none` here."""
    params: Collection[str] = ()
    """All that the scenario declares. Only those among the `variables` can be read here."""

    def assuming(self, condition: Term, holds: bool = True) -> Scope:
        """This scope, for what is evaluated only where a condition holds or, without `holds`, fails."""
        return replace(self, present=self.present | _present_if(condition, holds))

    def having(self, variables: Mapping[str, Type]) -> Scope:
        """This scope with more variables."""
        return replace(self, variables={**self.variables, **variables})

    def record(self, node: syntax.Node, likely: Type = UNKNOWN) -> None:
        """Let an editor know that a node stands in this scope. Checking an expression does so too."""
        focus = self.report.focus
        if focus and focus.is_in(node.span):
            focus.scopes[node.span] = self, likely

    def fields_of(self, kind: Type) -> Mapping[str, Type]:
        """What can follow a value of a type and a dot."""
        if isinstance(kind, RowOf):
            return self.tables[kind.table]
        return dict(kind.fields) if isinstance(kind, RecordOf) else {}

    def check(self, node: syntax.Expr, wanted: Type) -> Term:
        """The term for an expression that must have a given type."""
        term, found = self.infer(node, wanted)
        if not fits(found, wanted):
            self.report.error("wrong-type", node.span, *_mismatch(node, found, wanted))
        return term

    def infer(self, node: syntax.Expr, likely: Type = UNKNOWN) -> Typed:
        """The term and type of an expression. `likely` says which choice a bare word is from.

        An error goes to the report and gives `UNKNOWN`, so that it causes no further ones.
        """
        self.record(node, likely)
        with self.report.gathering():
            term, found = self._infer(node, likely)
            if isinstance(found, Maybe) and term in self.present:
                term, found = ir.Apply("present", (term,)), found.value
            return Typed(term, found)
        return Typed(ir.Const(False), UNKNOWN)

    def number(self, node: syntax.Expr) -> Typed:
        """An expression that must be a number, whole or not."""
        return self._as_number(node, self.infer(node))

    def _as_number(self, node: syntax.Expr, typed: Typed) -> Typed:
        if fits(typed.type, DECIMAL):
            return typed
        self.report.error("wrong-type", node.span, *_mismatch(node, typed.type, DECIMAL))
        return Typed(typed.term, UNKNOWN)

    def date(self, node: syntax.Expr) -> Typed:
        """An expression that must be a date, with a time or without."""
        typed = self.infer(node)
        if typed.type not in (DATE, DATETIME, UNKNOWN):
            _wrong_type(node, typed.type, DATE)
        return typed

    def list_of(self, node: syntax.Expr, item: Type = UNKNOWN) -> Typed:
        """An expression that must be a list of `item`: its term, and the type of its items."""
        term, found = self.infer(node, ListOf(item))
        if not fits(found, ListOf(item)):
            raise spec_error("wrong-type", node.span, *_mismatch(node, found, ListOf(item)))
        return Typed(term, found.item if isinstance(found, ListOf) else UNKNOWN)

    def _infer(self, node: syntax.Expr, expected: Type) -> Typed:
        likely = required(expected)
        match node:
            case syntax.Name(_, "none") if isinstance(expected, Maybe) and "none" not in self.variables:
                return Typed(_NONE, NONE)
            case syntax.String(_, [str(label)]) if isinstance(likely, Choice):
                if label not in likely.members:
                    message = f"`{node.span.text[:60]}` is not {likely}"
                    raise spec_error("unknown-name", node.span, message, suggest(label, likely.members))
                return Typed(ir.Const(label), Choice((label,)))
            case syntax.Number(_, Decimal() as value):
                return Typed(ir.Exact(value), DECIMAL)
            case syntax.Number(_, int(value)):
                return Typed(ir.Const(value), INTEGER)
            case syntax.String(_, parts):
                if all(isinstance(part, str) for part in parts):
                    return Typed(ir.Const("".join(map(str, parts))), TEXT)
                pieces = (ir.Const(p) if isinstance(p, str) else self.infer(p).term for p in parts)
                return Typed(ir.Text(tuple(pieces)), TEXT)
            case syntax.Name():
                return self._name(node, likely)
            case syntax.Member():
                return self._member(node)
            case syntax.Index():
                return self._index(node)
            case syntax.Call():
                return self._call(node, likely)
            case syntax.ListLiteral(_, items):
                each, item = self._alike(items, likely.item if isinstance(likely, ListOf) else UNKNOWN)
                return Typed(ir.Items(each), ListOf(item))
            case syntax.Comprehension():
                return self._comprehension(node, likely)
            case syntax.Unary(_, "not", operand):
                return Typed(ir.Apply("not", (self.check(operand, FLAG),)), FLAG)
            case syntax.Unary(_, _, operand):
                term, kind = self.number(operand)
                return Typed(ir.Apply("negate", (term,)), kind)
            case syntax.Binary():
                return self._binary(node)
            case syntax.Conditional(_, condition, then, otherwise):
                holds = self.check(condition, FLAG)
                scopes = (self.assuming(holds), self.assuming(holds, False))
                (yes, no), kind = self._alike((then, otherwise), expected, scopes)
                return Typed(ir.If(holds, yes, no), kind)
            case syntax.File(content=str(text)) if text.strip():
                return Typed(ir.Const(text.strip()), TEXT)
            case syntax.File():
                hint = "Save it as plain text or Markdown."
                raise spec_error("wrong-type", node.span, f"`{node.path}` holds no text", hint)
        hint = "Give one value, or test a value against the range: `x in 1..5`."
        raise spec_error("wrong-type", node.span, "a range cannot appear here", hint)

    def _name(self, node: syntax.Name, likely: Type) -> Typed:
        variable = self.variables.get(node.id)
        if isinstance(likely, Choice) and node.id in likely.members and not isinstance(variable, Choice):
            return Typed(ir.Const(node.id), Choice((node.id,)))
        if variable is not None:
            return Typed(ir.Var(node.id), variable)
        if node.id in self.constants:
            return self.constants[node.id]
        if node.id in ("true", "false"):
            return Typed(ir.Const(node.id == "true"), FLAG)
        if isinstance(likely, Choice):
            hint = _NEVER_NONE if node.id == "none" else suggest(node.id, likely.members)
            raise spec_error("unknown-name", node.span, f"`{node.id}` is not {likely}", hint)
        # With nothing to go by, a word has the type of its choice, so a param can be set to its siblings.
        siblings = [word for choice in self.choices if node.id in choice.members for word in choice.members]
        if siblings:
            return Typed(ir.Const(node.id), Choice(tuple(dict.fromkeys(siblings))))
        if node.id == "none":
            return Typed(_NONE, NONE)
        raise spec_error(
            "unknown-name", node.span, f"`{node.id}` is not defined here", self._advice(node, likely)
        )

    def _advice(self, node: syntax.Name, likely: Type) -> str:
        if node.id in self.params:
            return "That is a param, which cannot be read here. For a constant, use `let`."
        if node.id in self.functions:
            return f"Give it its arguments: `{node.id}(…)`."
        for variable, kind in self.variables.items():
            if isinstance(kind, RowOf) and node.id in self.tables.get(kind.table, ()):
                return f"Did you mean `{variable}.{node.id}`?"
        for variable, kind in self.variables.items():
            if isinstance(kind, RowOf) and kind.table == node.id:
                return f"That is a table. Its row is called `{variable}` here."
        if node.id == "today":
            return 'A serve scenario can say which day it is: `today = date("2024-05-15")`.'
        if likely == TEXT:
            return f'Text goes in double quotes: "{node.id}".'
        words = [word for choice in self.choices for word in choice.members]
        return suggest(node.id, [*self.variables, *words, "true", "false"])

    def _index(self, node: syntax.Index) -> Typed:
        term, found = self.infer(node.items)
        if isinstance(found, MapOf):
            return Typed(ir.Apply("at", (term, self.check(node.position, TEXT))), Maybe(required(found.item)))
        if not fits(found, ListOf(UNKNOWN)):
            _wrong_type(node.items, found, ListOf(UNKNOWN))
        item = found.item if isinstance(found, ListOf) else UNKNOWN
        position = self.infer(node.position).term if found == UNKNOWN else self.check(node.position, INTEGER)
        return Typed(ir.Apply("[]", (term, position)), item)

    def _member(self, node: syntax.Member) -> Typed:
        row, kind = self.infer(node.row)
        name = node.field.id
        if kind == UNKNOWN:
            return Typed(row, UNKNOWN)
        if name in (fields := self.fields_of(kind)):
            return Typed(ir.Get(row, name), fields[name])
        owner = node.row.span.text
        if isinstance(kind, RowOf | RecordOf):
            hint = suggest(name, fields)
            if isinstance(kind, RowOf) and name == "id":
                hint = f"A row stands for its own id: write `{owner}` alone."
            message = f"`{kind.table if isinstance(kind, RowOf) else owner}` has no field `{name}`"
            raise spec_error("unknown-name", node.field.span, message, hint)
        hint = "Only a row has fields."
        if isinstance(kind, Maybe):
            hint = _advise_test(node.row)
        if isinstance(kind, ListOf):
            hint = f"Take the field of each item: `[x.{name} for x in {owner}]`."
        raise spec_error("wrong-type", node.field.span, f"`{owner}` is {kind}", hint)

    def _comprehension(self, node: syntax.Comprehension, likely: Type) -> Typed:
        source, element = self.list_of(node.source)
        if node.variable.id in self.variables:
            message = f"`{node.variable.id}` already means something here"
            raise spec_error(
                "duplicate", node.variable.span, message, "Give the loop's variable another name."
            )
        inner = self.having({node.variable.id: element})
        condition = node.condition and inner.check(node.condition, FLAG)
        if condition:
            inner = inner.assuming(condition)
        item, kind = inner.infer(node.item, likely.item if isinstance(likely, ListOf) else UNKNOWN)
        each = ir.Each(item, node.variable.id, source, condition)
        if ir.loops(each) > MAX_LOOPS:
            message = f"comprehensions nest more than {MAX_LOOPS} deep"
            raise spec_error("too-deep", node.span, message, "Write it with fewer loops.")
        return Typed(each, ListOf(kind))

    def _alike(
        self, nodes: Sequence[syntax.Expr], likely: Type, scopes: Sequence[Scope] = ()
    ) -> tuple[tuple[Term, ...], Type]:
        """Expressions that share a type. `scopes` are theirs, where those differ from this one."""
        found: list[Term] = []
        shared: Type = UNKNOWN
        for node, scope in zip(nodes, scopes or [self] * len(nodes), strict=True):
            is_sibling = (
                isinstance(shared, Choice) and isinstance(node, syntax.Name) and node.id in shared.members
            )
            term, kind = scope.infer(node, shared if is_sibling and likely == UNKNOWN else likely)
            shared = common(shared, kind) or _wrong_type(node, kind, shared)
            found.append(term)
        return tuple(found), shared

    def _binary(self, node: syntax.Binary) -> Typed:
        operator = node.operator
        if operator in ("and", "or"):
            first = self.check(node.left, FLAG)
            second = self.assuming(first, operator == "and").check(node.right, FLAG)
            return Typed(ir.Apply(operator, (first, second)), FLAG)
        if operator in ("==", "!="):
            return Typed(ir.Apply(operator, self._comparable(node.left, node.right, listed=False)), FLAG)
        if operator in ("in", "not in"):
            test = self._membership(node.left, node.right)
            return Typed(test if operator == "in" else ir.Apply("not", (test,)), FLAG)
        if operator in ("<", "<=", ">", ">="):
            return Typed(self._ordered(operator, node.left, node.right)[0], FLAG)
        dates.refuse_unquoted(node)
        left = self.infer(node.left)
        if operator == "+" and isinstance(left.type, ListOf):
            right = self.infer(node.right, left.type)
            joined = common(left.type, right.type) or _wrong_type(node.right, right.type, left.type)
            return Typed(ir.Apply("+", (left.term, right.term)), joined)
        left, right = self._as_number(node.left, left), self.number(node.right)
        term = ir.Apply(operator, (left.term, right.term))
        if operator in ("+", "-", "*"):
            return Typed(term, common(left.type, right.type) or DECIMAL)
        return Typed(term, DECIMAL)

    def _ordered(self, operator: str, *nodes: syntax.Expr) -> list[Term]:
        """The comparison of each of some numbers, or dates, with the next."""
        sides = [self.infer(node) for node in nodes]
        are_dates = any(required(side.type) in (DATE, DATETIME) for side in sides)
        allowed = (DATE, DATETIME) if are_dates else (DECIMAL, INTEGER)
        for node, side in zip(nodes, sides, strict=True):
            if side.type not in (*allowed, UNKNOWN):
                self.report.error("wrong-type", node.span, *_mismatch(node, side.type, allowed[0]))
        pairs = list(pairwise(side.term for side in sides))
        if are_dates:
            # By the hours between them, so that a sampler can tell how near they are.
            pairs = [(ir.Apply("hours", (right, left)), ir.Const(0)) for left, right in pairs]
        return [ir.Apply(operator, pair) for pair in pairs]

    def _membership(self, item: syntax.Expr, items: syntax.Expr) -> Term:
        if not isinstance(items, syntax.Range):
            return ir.Apply("in", self._comparable(item, items, listed=True))
        return ir.Apply("and", tuple(self._ordered("<=", items.low, item, items.high)))

    def _comparable(self, left: syntax.Expr, right: syntax.Expr, *, listed: bool) -> tuple[Term, Term]:
        """Two sides that can be equal; with `listed`, the right one is a list of such."""
        is_word = isinstance(left, syntax.Name) and left.id not in self.variables
        if is_word or isinstance(left, syntax.String):
            second = self.list_of(right) if listed else self.infer(right)
            first = self.infer(left, second.type)
        else:
            first = self.infer(left)
            second = self.infer(right, ListOf(first.type) if listed else first.type)
            if listed and second.type != UNKNOWN:
                if not isinstance(second.type, ListOf):
                    _wrong_type(right, second.type, ListOf(first.type))
                second = Typed(second.term, second.type.item)
        for node, side, other in ((left, first, second), (right, second, first)):
            may_be_none = isinstance(side.type, Maybe) or side.type == UNKNOWN or is_tested(side.term)
            if other.term == _NONE and not may_be_none:
                raise spec_error("wrong-type", node.span, f"`{node.span.text}` is never `none`", _NEVER_NONE)
        match required(first.type), required(second.type):
            case Choice(some), Choice(others) if set(some).isdisjoint(others):
                _wrong_type(right, second.type, first.type)
        if common(first.type, second.type) is None:
            _wrong_type(right, second.type, first.type)
        return first.term, second.term

    def _call(self, node: syntax.Call, likely: Type) -> Typed:
        name = node.function.id
        if name in self.functions:
            return self.functions[name](self, node)
        if name == "file":
            hint = 'Write `rows = file("…")` in a table, or `document NAME = file("…")`.'
            raise spec_error("misplaced", node.function.span, "a file cannot be read here", hint)
        if name not in BUILT_IN and name not in self.library:
            hint = suggest(name, [*self.functions, *self.library, *BUILT_IN])
            raise spec_error("unknown-name", node.function.span, f"there is no function `{name}`", hint)
        return Typed(*check_call(self, node, likely))


def _present_if(condition: Term, holds: bool) -> frozenset[Term]:
    """The terms that cannot be `none` where a condition holds or, without `holds`, where it fails."""
    match condition:
        case ir.Apply("not", (inner,)):
            return _present_if(inner, not holds)
        case ir.Apply("and" | "or" as operator, (left, right)):
            first, second = _present_if(left, holds), _present_if(right, holds)
            both_are_known = (operator == "and") == holds
            return first | second if both_are_known else first & second
        case ir.Apply("==" | "!=" as operator, sides) if _NONE in sides and (operator == "!=") == holds:
            return frozenset(sides) - {_NONE}
    return frozenset()


def is_tested(term: Term) -> bool:
    """Whether a term is an optional value that an earlier condition has shown to be there."""
    return isinstance(term, ir.Apply) and term.operator == "present"


def _advise_test(node: syntax.Expr) -> str:
    text = node.span.text
    return f"Test it first: `{text} != none and …`, or `if {text} == none then … else …`."


def _wrong_type(node: syntax.Expr, found: Type, wanted: Type) -> NoReturn:
    raise spec_error("wrong-type", node.span, *_mismatch(node, found, wanted))


def _mismatch(node: syntax.Expr, found: Type, wanted: Type) -> tuple[str, str]:
    """The message and the hint."""
    text = node.span.text
    if found == NONE:
        hint = _NEVER_NONE
    elif isinstance(found, Maybe) and common(found.value, wanted):
        hint = _advise_test(node)
    elif found == TEXT and wanted in (DATE, DATETIME):
        hint = f"Write `{'date' if wanted == DATE else 'datetime'}({text})`."
    elif found in (DATE, DATETIME) and fits(wanted, DECIMAL):
        hint = "Measure time with `days(start, end)` or `hours(start, end)`."
    elif wanted == FLAG and fits(found, DECIMAL):
        hint = f"Compare it with something: `{text} > 0`."
    elif found == FLAG and fits(wanted, DECIMAL):
        hint = f"Turn it into a number: `(if {text} then 1 else 0)`."
    elif found == TEXT and (isinstance(wanted, Choice) or wanted in (FLAG, INTEGER, DECIMAL)):
        hint = "Numbers, flags and a choice's words are written without quotes."
    elif (found, wanted) == (DECIMAL, INTEGER):
        hint = f"Round it: `round({text})`."
    elif isinstance(wanted, ListOf) and fits(found, wanted.item):
        hint = f"Put it in brackets: `[{text}]`."
    else:
        hint = f"Write something that is {wanted}."
    return f"`{text}` is {found}, where {wanted} is needed", hint
