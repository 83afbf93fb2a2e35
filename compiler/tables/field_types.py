"""Reading the type after a colon: `decimal(5..1500)`, `choice(a = 80%, b)`, `many(item, 1..4)`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from msgspec import structs

from ..errors import suggest
from ..language import attributes, dates, syntax, types
from ..language.descriptions import Described, Takes
from ..language.diagnostics import SpecError, spec_error
from ..language.library import record_fields
from .catalog import (
    Children,
    Dates,
    Digits,
    Domain,
    Numbers,
    Plain,
    Records,
    Reference,
    Several,
    Weighted,
    Words,
)
from .schema import Kind

MAX_ITEMS = 50
MAX_NUMBER = 10**12

TYPES = {
    "integer": Described(
        "integer(0..60)",
        "A whole number, sampled uniformly. `integer(100..900, step = 50)` gives round ones. A bare "
        "`integer` is not sampled: it is for a field with a value after `=`, a file's column or an action's "
        "parameter.",
    ),
    "decimal": Described(
        "decimal(5..1500)",
        "A number that is exact to the cent, sampled uniformly. A bare `decimal` is not sampled.",
    ),
    "date": Described(
        'date("2024-01-01".."2024-06-30")', "A day, sampled uniformly. A bare `date` is not sampled."
    ),
    "datetime": Described(
        'datetime("2024-05-01 08:00".."2024-05-15 18:00")',
        "A minute, sampled uniformly. A bare `datetime` is not sampled.",
    ),
    "flag": Described(
        "flag(30%)", "True with this probability, and otherwise false. For a bare `flag`, it is 50%."
    ),
    "choice": Described(
        "choice(good = 85%, poor)",
        "One of the listed options. Those without a share divide the rest equally. An option at 0% is never "
        "sampled, but an action can set it. In a table from a file, a bare `choice` takes any label in its "
        "column.",
    ),
    "text": Described('text = "fixed words"', "Text. It is not sampled."),
    "words": Described(
        'words(["Ana", "Bo"], ["Ito", "Khan"])',
        "Text with one item of each part, joined by spaces. A part can also be one text or a range: "
        '`words(1..999, ["Oak", "Elm"], "Street")`.',
    ),
    "digits": Described("digits(5)", "Text of this many digits."),
    "list": Described(
        "list(product, 1..3)",
        f"A list of at most {MAX_ITEMS} items of any type but a list or `many`. Its items differ where they "
        "can. With `ordered = true`, their order counts when a task is judged.",
    ),
    "many": Described(
        "many(item, 1..4)",
        "Child rows. Each refers back in a field named after this table. A table has at most one parent.",
    ),
    "one_of": Described(
        "one_of([10, 20, 50])",
        "An item of a list, which may read the row's other fields and filter: "
        "`one_of(c for c in customer.cards if c.active)`.",
    ),
    "record": Described(
        "record(code = digits(4), age = integer(0..99))",
        "Named values with no id of their own. It can be sampled if each of its fields can.",
    ),
    "map": Described(
        "map(decimal)",
        'Values under keys of text, from an agent or a given row. `prices["basic"]` is `none` for a missing '
        "key.",
    ),
    "optional": Described(
        "optional(text)",
        "The value, or `none`. An agent or a request can leave it out, and a field starts as `none`.",
    ),
}
A_TYPE = Takes("a type", TYPES, ("table",))
EXAMPLES = {name: entry.example for name, entry in TYPES.items()}
LATER_TYPES = (*dates.TYPES, "record", "map", "optional")
"""Tables could have these names before they were types, and so still can."""
_SIMPLE = {
    "integer": types.INTEGER,
    "decimal": types.DECIMAL,
    "flag": types.FLAG,
    "text": types.TEXT,
    **dates.TYPES,
}


class Declared(NamedTuple):
    """A type as it is written. One such as a bare `decimal` has no domain: it cannot be sampled."""

    kind: Kind
    domain: Domain | None


def type_of(kind: Kind) -> types.Type:
    """The type that expressions give a value of this kind."""
    if kind.optional:
        return types.Maybe(type_of(structs.replace(kind, optional=False)))
    if kind.item:
        return types.ListOf(type_of(kind.item))
    if kind.value:
        return types.MapOf(type_of(kind.value))
    if kind.fields:
        return types.RecordOf(tuple((name, type_of(part)) for name, part in kind.fields))
    if kind.name == "choice":
        return types.Choice(kind.members)
    return types.RowOf(kind.table) if kind.name == "row" else _SIMPLE[kind.name]


def kind_of(found: types.Type) -> Kind | None:
    """The kind that holds values of a type, if a cell can."""
    match found:
        case types.Choice(members):
            return Kind("choice", members)
        case types.Maybe(value):
            inner = kind_of(value)
            return inner and structs.replace(inner, optional=True)
        case types.RowOf(table):
            return Kind("row", table=table)
        case types.ListOf(item):
            inner = kind_of(item)
            return Kind("list", item=inner) if inner and not inner.item else None
    return next((Kind(name) for name, simple in _SIMPLE.items() if simple == found), None)  # type: ignore


def is_call(node: syntax.Expr | None, function: str) -> bool:
    return isinstance(node, syntax.Call) and node.function.id == function


def read_type(node: syntax.Expr, tables: Collection[str], step: syntax.Expr | None = None) -> Declared:
    """Any type but `one_of`, which needs a scope. `step` spaces the numbers of a range."""
    name = node.function if isinstance(node, syntax.Call) else node
    if not isinstance(name, syntax.Name):
        hint = f"Write a type such as `{EXAMPLES['integer']}`, or a table's name."
        raise spec_error("wrong-type", node.span, f"`{node.span.text[:60]}` is not a type", hint)
    if name.id in tables and name is node:
        return Declared(Kind("row", table=name.id), Reference(name.id))
    if name.id not in EXAMPLES:
        hint = "Write its name alone." if name.id in tables else suggest(name.id, [*EXAMPLES, *tables])
        raise spec_error("unknown-name", name.span, f"`{name.id}` is not a type", hint)
    match name.id, node.written if isinstance(node, syntax.Call) else ():
        case (("integer" | "decimal" | "text" | "date" | "datetime") as simple, []):
            return Declared(Kind(simple), None)
        case (("date" | "datetime") as simple, [syntax.Range() as ends]):
            return Declared(Kind(simple), _dates(ends, simple))
        case (("integer" | "decimal") as simple, [syntax.Expr() as ends]):
            bounds = attributes.bounds(ends, lambda end: exact_number(end, simple))
            return Declared(Kind(simple, bounds=(bounds.low, bounds.high)), _numbers(bounds, simple, step))
        case "integer" | "decimal", [syntax.Expr(), syntax.Attribute(name=syntax.Name(id="step")) as own]:
            if step:
                raise spec_error(
                    "duplicate", step.span, "this range already has a `step`", "Keep one of the two."
                )
            assert isinstance(node, syntax.Call)
            return read_type(replace(node, written=node.arguments), tables, own.value)
        case "flag", []:
            return Declared(Kind("flag"), Weighted((True, False), (0.5, 0.5)))
        case "flag", [syntax.Expr() as probability]:
            share = attributes.share(probability)
            return Declared(Kind("flag"), _weighted({True: share, False: 1 - share}))
        case "choice", [_, *_] as members:
            return _choice(node, members)
        case "words", [_, *_] if isinstance(node, syntax.Call) and not node.keywords:
            return Declared(Kind("text"), Words(tuple(map(_word_part, node.arguments))))
        case "digits", [syntax.Expr() as length]:
            return Declared(Kind("text"), Digits(attributes.whole(length, 1, 30)))
        case "many", [syntax.Expr() as child, syntax.Expr() as length]:
            table = attributes.one_of(child, tables, "a table")
            low, high = _length(length)
            return Declared(Kind("list", item=Kind("row", table=table)), Children(table, low, high))
        case "record", _ if isinstance(node, syntax.Call):
            return _record(record_fields(node), tables)
        case "map", [syntax.Expr() as value]:
            return Declared(Kind("map", value=_part(value, tables)), None)
        case "optional", [syntax.Expr() as value]:
            return Declared(structs.replace(_part(value, tables), optional=True), None)
        case "list", [_, *_, syntax.Attribute(name=syntax.Name(id="ordered")) as ordered]:
            assert isinstance(node, syntax.Call)
            kind, domain = read_type(replace(node, written=node.written[:-1]), tables)
            return Declared(structs.replace(kind, ordered=attributes.flag(ordered.value)), domain)
        case "list", [syntax.Expr() as item, *rest] if len(rest) < 2:
            return _list(item, rest[0] if rest else None, tables)
        case "one_of", _:
            hint = "It samples the value of a field, or of a task's parameter."
            raise spec_error("misplaced", node.span, "`one_of` cannot appear here", hint)
    raise bad_arguments(node, name.id)


def _record(nodes: Mapping[str, syntax.Expr], tables: Collection[str]) -> Declared:
    """A record can be sampled if each of its fields is a number, a word, a date or text that can."""
    kind = Kind("record", fields=tuple((name, _part(node, tables)) for name, node in nodes.items()))
    domains = ((name, read_type(node, tables).domain) for name, node in nodes.items())
    plain = tuple((name, domain) for name, domain in domains if isinstance(domain, Plain))
    return Declared(kind, Records(plain) if len(plain) == len(nodes) else None)


def _part(node: syntax.Expr, tables: Collection[str]) -> Kind:
    refuse_many(node)
    return read_type(node, tables).kind


def refuse_many(node: syntax.Expr) -> None:
    if is_call(node, "many"):
        raise spec_error("misplaced", node.span, "only a table has `many` rows", "Write `list(…)` instead.")


def bad_arguments(node: syntax.Node, name: str) -> SpecError:
    hint = f"It is written like this: `{EXAMPLES[name]}`."
    return spec_error("bad-arguments", node.span, f"`{name}` cannot take these", hint)


def exact_number(node: syntax.Expr, kind: str) -> Decimal:
    """A number that an `integer` or a `decimal`, whichever `kind` names, can hold."""
    value = attributes.number(node)
    if abs(value) > MAX_NUMBER:
        message = f"{value} is beyond the limit of {MAX_NUMBER:,}"
        raise spec_error("out-of-range", node.span, message, "Use a larger unit.")
    if kind == "integer" and value != int(value):
        hint = "Round it to a whole number, or make the type `decimal`."
        raise spec_error("wrong-type", node.span, f"an `integer` cannot be {value}", hint)
    if value != round(value, 2):
        hint = "A `decimal` is exact to the cent. Use a finer unit, such as per cent or milligrams."
        raise spec_error("out-of-range", node.span, f"{value} has more than two decimal places", hint)
    return Decimal(int(value)) if kind == "integer" else value


def _numbers(bounds: attributes.Bounds, kind: str, step: syntax.Expr | None) -> Numbers:
    scale = 100 if kind == "decimal" else 1
    spacing = int(exact_number(step, kind) * scale) if step else 1
    if step and spacing <= 0:
        raise spec_error("out-of-range", step.span, "a step must be above 0", "Write a step such as `50`.")
    low, high = int(bounds.low * scale), int(bounds.high * scale)
    return Numbers(low, spacing, (high - low) // spacing + 1, kind == "decimal")


def _dates(ends: syntax.Range, kind: str) -> Dates:
    low, high = attributes.bounds(ends, lambda end: Dates.minutes(dates.read_literal(kind, end)))
    step = 24 * 60 if kind == "date" else 1
    return Dates(int(low), step, int(high - low) // step + 1, decimal=False, with_time=kind == "datetime")


def _weighted(shares: dict[str, Decimal] | dict[bool, Decimal]) -> Weighted:
    sampled = {cell: float(share) for cell, share in shares.items() if share}
    return Weighted(tuple(sampled), tuple(sampled.values()))


def _choice(node: syntax.Expr, members: Collection[syntax.Expr | syntax.Attribute]) -> Declared:
    """Words without a share divide what the others leave."""
    shares: dict[str, Decimal | None] = {}
    for member in members:
        weighed = isinstance(member, syntax.Attribute)
        word = member.name if weighed else _label(member)
        if word.id in shares or word.id in ("true", "false"):
            hint = "Remove it." if word.id in shares else "For true or false, use `flag`."
            raise spec_error("duplicate", word.span, f"`{word.id}` already has a meaning", hint)
        shares[word.id] = attributes.share(member.value) if weighed else None
    given = sum((share for share in shares.values() if share), Decimal(0))
    open_words = sum(share is None for share in shares.values())
    if given > Decimal("1.001") or (given < Decimal("0.99") and not open_words):
        hint = "Make them add up to 100%, or leave one word without a share to take the rest."
        raise spec_error("out-of-range", node.span, f"these shares add up to {given:.0%}", hint)
    rest = max(1 - given, Decimal(0)) / max(open_words, 1)
    domain = _weighted({word: rest if share is None else share for word, share in shares.items()})
    return Declared(Kind("choice", tuple(shares)), domain)


def _label(node: syntax.Expr) -> syntax.Name:
    """A choice's word. One that is no bare word is written as text."""
    if isinstance(node, syntax.String) and attributes.text(node).strip():
        return syntax.Name(node.span, attributes.text(node))
    return attributes.word(node)


def _word_part(node: syntax.Expr) -> tuple[str, ...] | range:
    if isinstance(node, syntax.Range):
        low, high = attributes.bounds(node, attributes.whole)
        return range(int(low), int(high) + 1)
    words = tuple(dict.fromkeys(attributes.items(node, attributes.text)))
    if not words:
        raise spec_error("empty-range", node.span, "this list is empty", 'Give it some words: `["a", "b"]`.')
    return words


def _length(node: syntax.Expr) -> tuple[int, int]:
    low, high = attributes.bounds(node, lambda end: attributes.whole(end, 0, MAX_ITEMS))
    return int(low), int(high)


def _list(item: syntax.Expr, length: syntax.Node | None, tables: Collection[str]) -> Declared:
    kind, domain = read_type(item, tables)
    if kind.item:
        raise spec_error(
            "wrong-type", item.span, "a list cannot hold lists", "Put the inner list in a table."
        )
    if length is None:
        return Declared(Kind("list", item=kind), None)
    if not isinstance(length, syntax.Expr):
        raise bad_arguments(length, "list")
    low, high = _length(length)
    several = Several(domain, low, high) if isinstance(domain, Plain | Records | Reference) else None
    return Declared(Kind("list", item=kind, bounds=(Decimal(low), Decimal(high))), several)
