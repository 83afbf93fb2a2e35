"""Checks a `mechanism`: the profiles of taste that pitches are judged by."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Word, reader
from ...language.blocks import Block, Form
from ...language.descriptions import ANY, Described, Takes, expression
from ...language.diagnostics import Report, spec_error
from ...language.ir import Term
from ...tables.catalog import Catalog
from ...tables.check import of_row
from ...timeline.check import name_or_any
from ..episode import FEELINGS, Feeling, TasteProfile, ValueTaste


@dataclass(frozen=True)
class ServeMechanism:
    table: str
    profiles: tuple[TasteProfile, ...]
    start: str | None
    """The first window's profile, or None if each episode samples one."""


class _MechanismAttributes(Attributes):
    start: Annotated[Word, Takes("a profile, or `any`", ANY, ("profile",))] | None = None
    """The profile of the first window. By default, it is the first that is declared."""


_Tastes = Annotated[
    tuple[syntax.Expr, ...],
    reader(lambda node: attributes.items(node, lambda item: item)),
    expression("a list of fields, or of conditions on one field", "field"),
]


class _ProfileAttributes(Attributes):
    loves: _Tastes = ()
    """Mentioning one of these earns a pitch a weight of 2."""
    likes: _Tastes = ()
    """Mentioning one of these earns a pitch a weight of 1."""
    dislikes: _Tastes = ()
    """Each of these that a pitch mentions halves its score."""
    red_lines: _Tastes = ()
    """Each of these that a pitch mentions multiplies its score by 0.3."""


_PROFILE = Form(
    "profile thrifty { loves = [price]; dislikes = [weight] }",
    needs="name body",
    about="One customer's taste, which loves or likes at least one field. It names a field once, whatever "
    "its value, or else in conditions such as `price < 900`, of which the first that holds counts.",
    attributes=_ProfileAttributes,
)
_PREFERENCE = {"preference": Described("preference(product)", "A taste in the rows of a table.")}
MECHANISM = Form(
    "mechanism taste: preference(product) { profile … }",
    needs="name type body",
    about="The hidden taste that pitches are judged by. One of its profiles is in force in each window.",
    attributes=_MechanismAttributes,
    forms={"profile": _PROFILE},
    parts={"type": Takes("a mechanism", _PREFERENCE, ("table",))},
)


def check_mechanism(declaration: syntax.Declaration, catalog: Catalog) -> ServeMechanism:
    report, node = catalog.scope.report, declaration.type
    assert node is not None
    is_call = isinstance(node, syntax.Call)
    if not is_call or node.function.id not in _PREFERENCE or len(node.written) != 1 or node.keywords:
        message = f"`{node.span.text[:60]}` is not a mechanism of serve"
        raise spec_error("unknown-name", node.span, message, "Write `preference(table)`.")
    table = attributes.one_of(node.arguments[0], catalog.plans, "a table")
    block = Block(declaration, report, MECHANISM.forms)
    profiles = []
    given = block.read_or_default(_MechanismAttributes)
    for profile in block.all("profile"):
        # If the profile has an error, an empty one keeps its name known to the timeline.
        profiles.append(TasteProfile(profile.label.id))
        with report.gathering():
            profiles[-1] = _profile(profile, table, catalog)
    if all(isinstance(line, syntax.Attribute) for line in declaration.body or ()):
        raise spec_error(
            "missing", declaration.label.span, "this has no profile", f"Add `{_PROFILE.example}`."
        )
    names = [profile.name for profile in profiles]
    start = name_or_any(given.start, names, "a profile") if given.start else next(iter(names), "")
    return ServeMechanism(table, tuple(profiles), start)


def _profile(declaration: syntax.Declaration, table: str, catalog: Catalog) -> TasteProfile:
    given = Block(declaration, catalog.scope.report).read(_ProfileAttributes)
    plain: dict[str, Feeling] = {}
    by_value: list[ValueTaste] = []
    for feeling in FEELINGS:
        for node in getattr(given, feeling):
            name, when = _taste(node, table, catalog)
            conditions = [taste.when for taste in by_value if taste.attribute == name]
            if name in plain or when in conditions or (conditions and when is None):
                raise spec_error(
                    "duplicate", node.span, f"`{name}` appears twice in this profile", "Keep one."
                )
            if when is None:
                plain[name] = feeling
            else:
                by_value.append(ValueTaste(feeling, name, when, node.span.text))
    if not given.loves and not given.likes:
        message = f"`{declaration.label.id}` likes nothing, so no pitch could score"
        raise spec_error("missing", declaration.label.span, message, "Add `loves = […]` or `likes = […]`.")
    loves, likes, dislikes, red_lines = (
        tuple(name for name, felt in plain.items() if felt == feeling) for feeling in FEELINGS
    )
    return TasteProfile(declaration.label.id, loves, likes, dislikes, red_lines, tuple(by_value))


def _taste(node: syntax.Expr, table: str, catalog: Catalog) -> tuple[str, Term | None]:
    """The attribute that an item of a profile is about, and its condition if it is not a bare name."""
    fields, when = catalog.scope.tables[table], None
    if isinstance(node, syntax.Binary | syntax.Unary):
        report = Report(catalog.scope.report.focus)
        condition = replace(catalog.scope, report=report).having(fields).check(node, types.FLAG)
        report.raise_if_any()
        read = ir.variables(condition)
        if len(read) != 1:
            message = f"a taste is about one attribute, and this reads {len(read)}"
            raise spec_error("wrong-type", node.span, message, "Write a condition such as `price < 500`.")
        name, when = read[0], of_row(condition, read)
    else:
        name = attributes.one_of(node, fields, f"a field of `{table}`")
    if any(field.name == name and not field.says for field in catalog.plans[table].table.fields):
        hint = 'Give the field a phrase: `{ says = "…" }`.'
        raise spec_error("missing", node.span, f"`{name}` is not on the sheet", hint)
    return name, when
