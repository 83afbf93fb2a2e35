"""How a `table` and its fields are written, and checking that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated

from msgspec.structs import replace

from ..language import attributes, ir, syntax, types
from ..language.attributes import Attributes, Expression, Flag, Text, Word, reader
from ..language.blocks import Block, Form, at_most
from ..language.descriptions import FLAGS, Takes, expression
from ..language.diagnostics import Report, Span, spec_error
from ..language.evaluate import evaluator, needing_value
from ..language.ir import Term
from ..language.library import FILE, LIBRARY
from ..language.typecheck import Scope, Typed
from . import field_types
from .catalog import Catalog, Children, FileRows, Numbers, OneOf, Plain, RowRequirement, TablePlan
from .dependencies import MAX_ROWS, check_structure
from .field_types import A_TYPE
from .from_file import ColumnAttributes, TableFile, link_files
from .rows import stored
from .schema import SELF, Kind, StoredRow, Table, TableField

USUALLY_EMPTY = 0.2

_ROWS = Takes(f"a whole number from 1 to {MAX_ROWS:,}, or a file", FILE)

MAX_TABLES = 50
MAX_FIELDS = 100
ORDERED = ("integer", "decimal", "date", "datetime")


def _over_fields(what: str) -> Takes:
    return expression(what, "field", "let", functions=LIBRARY)


def _rows(node: syntax.Expr) -> int | syntax.File:
    return node if isinstance(node, syntax.File) else attributes.whole(node, 1, MAX_ROWS)


class TableAttributes(Attributes):
    rows: Annotated[int | syntax.File | None, reader(_rows, _ROWS)] = None
    """Makes the table shared: its rows are sampled once for the stream, with their children, or read from a
    file. Any other table gets fresh rows for each task. A shared row can refer only to shared rows."""
    key: Annotated[Word, Takes("a field of text", names=("field",))] | None = None
    """For a table whose rows come with given tasks, the field that holds their ids."""
    order: Annotated[Word, Takes("a field", names=("field",))] | None = None
    """A date or a number that sorts a file's rows. Ties keep the file's order, and `none` is last."""
    about: Text = ""
    """A note for the agent."""
    prefix: Text | None = None
    """What each row's random id starts with. By default, the ids of a table `order` are like
    `ORD-4821937`."""


def _empty_share(node: syntax.Expr) -> float | None:
    """`optional = true`, or the share of sampled rows that have `none`. None if it is not optional."""
    if isinstance(node, syntax.Number):
        return float(attributes.share(node))
    return USUALLY_EMPTY if attributes.flag(node) else None


class FieldAttributes(ColumnAttributes):
    optional: Annotated[float | None, reader(_empty_share, Takes("true, false or a share", FLAGS))] = None
    """The field can be `none`, which it is in 20% of sampled rows unless you give another share. If its type
    has nothing to sample from, it starts as `none`. In a file an empty cell is `none`, and so is `N/A`,
    `NULL` or `-` among numbers, dates and flags."""
    about: Text = ""
    """A note for the agent."""
    unit: Text = ""
    """The unit that the agent is told."""
    says: Annotated[Expression, _over_fields("text")] | None = None
    """The field in words, such as `"weighs {weight} kg"`. It puts the field on a pitch's sheet or a clarify
    page. A flag needs both sides: `if lit then "has lights" else "has no lights"`."""
    step: Annotated[Expression, Takes("a number")] | None = None
    """The spacing of the numbers that are sampled from a range, starting at its low end."""
    unique: Flag = False
    """No two shared rows, and no two rows of one task, have the same value."""
    shown: Flag = True
    """With `false`, no tool or page shows the field. Use it for the parts of a computed field."""


_FIELD = Form(
    "field price: decimal(8..400)",
    needs="name type",
    may="value body",
    about="A value of each row, which is sampled from its type or read from a file's column. A value after "
    "`=` is what every row starts with or, if it reads other fields, is computed whenever it is read. A "
    "table's name as the type makes a reference: to any row of a shared table, or to a new row of a fresh "
    "one.",
    attributes=FieldAttributes,
    parts={"type": A_TYPE, "value": _over_fields("a value")},
)
_REQUIRE = Form(
    "require balance <= limit",
    about="A condition that every sampled row meets. A file's row that fails it is an error.",
    parts={"value": _over_fields("a condition")},
)
TABLE = Form(
    "table product { field price: decimal(8..400) }",
    needs="name body",
    about="A table of rows. Every row has an `id` as well as its fields.",
    attributes=TableAttributes,
    forms={"field": _FIELD, "require": _REQUIRE},
)


def check_tables(
    declarations: Sequence[syntax.Declaration],
    report: Report,
    constants: Mapping[str, Typed] | None = None,
    params: Sequence[str] = (),
) -> Catalog:
    """The tables of a scenario, whose expressions may name the `constants`. Errors go to the report."""
    at_most(MAX_TABLES, declarations, "Merge some.")
    before = len(report)
    scope = Scope(
        report,
        tables={declaration.label.id: {} for declaration in declarations},
        choices=[],
        library=LIBRARY,
        constants=constants or {},
        params=params,
    )
    checkers = {declaration.label.id: _TableChecker(declaration, scope) for declaration in declarations}
    for checker in checkers.values():
        for name, domain in checker.plan.domains.items():
            if isinstance(domain, Children):
                with report.gathering():
                    checkers[domain.table].belong_to(checker.plan.table.name, checker.plan.spans[name])
    for checker in checkers.values():
        checker.read_picks()
    plans = {name: checker.finish() for name, checker in checkers.items()}
    if len(report) == before:
        link_files({name: checker.file for name, checker in checkers.items() if checker.file}, plans, report)
    if len(report) == before:
        with report.gathering():
            for checker in checkers.values():
                checker.sort_rows()
            check_structure(plans)
    return Catalog(plans, scope)


def of_row(term: Term, fields: Sequence[str]) -> Term:
    """A term that names a row's fields bare, as one that reads them from `SELF`."""
    return ir.substitute(term, {name: ir.Get(ir.Var(SELF), name) for name in fields})


def read_one_of(node: syntax.Expr, scope: Scope) -> field_types.Declared | None:
    """`one_of(items)`, where the scope's variables are a row's fields. None after an error in `items`."""
    assert isinstance(node, syntax.Call)
    if len(node.written) != 1 or node.keywords:
        raise field_types.bad_arguments(node, "one_of")
    before = len(scope.report)
    term, item = scope.list_of(node.arguments[0])
    kind = field_types.kind_of(item)
    if kind and not kind.item:
        return field_types.Declared(kind, OneOf(of_row(term, list(scope.variables))))
    if len(scope.report) == before and (item != types.UNKNOWN or term == ir.Items(())):
        raise field_types.bad_arguments(node, "one_of")
    return None


def membership(name: str, domain: OneOf, span: Span, optional: bool = False) -> RowRequirement:
    """That a `one_of` field stays among its items, whatever is sampled again around it."""
    value = ir.Get(ir.Var(SELF), name)
    condition = ir.Apply("in", (value, domain.items))
    if optional:
        condition = ir.Apply("or", (ir.Apply("==", (value, ir.Const(None))), condition))
    return RowRequirement(condition, span)


def learn_words(scope: Scope, kind: Kind) -> None:
    """Let the words of a choice be written bare in a catalog's scope."""
    assert isinstance(scope.choices, list)
    members = (kind.item or kind.value or kind).members
    if members:
        scope.choices.append(types.Choice(members))
    for _, part in (kind.item or kind.value or kind).fields:
        learn_words(scope, part)


class _TableChecker:
    """Reads one table in steps, since its expressions need the types of all tables' fields."""

    def __init__(self, declaration: syntax.Declaration, scope: Scope) -> None:
        name = declaration.label.id
        self._scope, self._report = scope, scope.report
        self._block = Block(declaration, scope.report, TABLE.forms)
        self._types: dict[str, types.Type] = scope.tables[name]  # type: ignore
        fields = at_most(MAX_FIELDS, self._block.all("field"), "Split it into several tables.")
        self._declared = {field.label.id: field for field in fields}
        self._fields: dict[str, TableField] = {}
        self._given: dict[str, FieldAttributes] = {}
        given = self._block.read_or_default(TableAttributes)
        prefix = f"{name[:3].upper()}-" if given.prefix is None else given.prefix
        self.plan = TablePlan(Table(name, prefix, (), given.about), declaration.label.span)
        if name in field_types.EXAMPLES and name not in field_types.LATER_TYPES:
            self._report.error("reserved", self.plan.span, f"`{name}` is a type", "Choose another name.")
        for field in self._declared.values():
            self._read_attributes(field, from_file=isinstance(given.rows, syntax.File))
        self.file: TableFile | None = None
        if isinstance(given.rows, syntax.File):
            self.file = TableFile(given.rows, self._declared, self._given, given.prefix or "", self._report)
        else:
            self.plan.rows = given.rows
        for field in self._declared.values():
            with self._report.gathering():
                self._read_type(field)
        self._order = given.order
        if given.key:
            with self._report.gathering():
                texts = [name for name, kind in self._types.items() if kind == types.TEXT]
                key = attributes.one_of(given.key, texts, "a field of text")
                self.plan.table = replace(self.plan.table, key=key, own_ids=True)

    def sort_rows(self) -> None:
        if self._order is None:
            return
        file = self.plan.file
        kinds = {
            f.name: f.kind.name for f in self._fields.values() if f.kind.name in ORDERED and not f.computed
        }
        name = attributes.one_of(self._order, kinds if file else (), "a date or a number from a file")
        assert file

        def key(row: tuple[StoredRow, int]) -> tuple[bool, Decimal | str]:
            cell = row[0].cells[name]
            return cell is None, str(cell) if kinds[name].startswith("date") else Decimal(str(cell or 0))

        records, lines = zip(*sorted(zip(file.records, file.lines, strict=True), key=key), strict=True)
        self.plan.file = FileRows(file.path, list(records), list(lines))

    def belong_to(self, parent: str, span: Span) -> None:
        """Make these rows the children of another table's, with a field that refers back."""
        table, back = self.plan.table, Kind("row", table=parent)
        if table.parent:
            hint = f"A row has one parent. To refer to such rows, write `list({table.name}, 1..3)`."
            raise spec_error("duplicate", span, f"`{table.name}` already belongs to `{table.parent}`", hint)
        if parent in self._fields and (self._fields[parent].kind != back or self._declared[parent].value):
            message = f"`{table.name}.{parent}` is how a row refers back to its `{parent}`"
            raise spec_error("duplicate", self.plan.spans[parent], message, "Give this field another name.")
        self.plan.table = replace(table, parent=parent)
        self.plan.domains.pop(parent, None)
        self.plan.spans.setdefault(parent, span)
        self._fields.setdefault(parent, TableField(parent, back))
        self._types[parent] = types.RowOf(parent)

    def read_picks(self) -> None:
        """Read the `one_of` fields, whose types are those of their lists' items."""
        for name, field in self._declared.items():
            is_column = self.file and not field.value
            if field.type and field_types.is_call(field.type, "one_of") and not is_column:
                with self._report.gathering():
                    if declared := read_one_of(field.type, self._scope.having(self._types)):
                        self._add(name, declared)

    def finish(self) -> TablePlan:
        """Read the table's expressions."""
        scope, plan = self._scope.having(self._types), self.plan
        for name, field in self._declared.items():
            if name in self._fields:
                with self._report.gathering():
                    self._fields[name] = self._finish_field(self._fields[name], field, scope)
        for require in self._block.requires:
            condition = of_row(scope.check(require.condition, types.FLAG), list(self._types))
            plan.requirements.append(RowRequirement(condition, require.condition.span))
        ordered = (self._fields[name] for name in self._types if name in self._fields)
        plan.table = replace(plan.table, fields=tuple(ordered))
        return plan

    def _read_attributes(self, field: syntax.Declaration, from_file: bool) -> None:
        name = field.label.id
        self.plan.spans[name] = field.label.span
        if name == "id" and not from_file:
            self._report.error("reserved", field.label.span, "every row has an `id` already", "Remove it.")
        block = Block(field, self._report)
        self._given[name] = block.read_or_default(FieldAttributes)
        for word, attribute in block.written.items():
            if word in ColumnAttributes.model_fields and (field.value or not from_file):
                hint = 'It is for a field with no value after `=`, in a table with `rows = file("…")`.'
                self._report.error("misplaced", attribute.name.span, f"`{name}` cannot have `{word}`", hint)

    def _read_type(self, field: syntax.Declaration) -> None:
        name = field.label.id
        if name == "id":
            return
        self._types[name] = types.UNKNOWN
        if self.file and not field.value:
            if declared := self.file.read_type(field, self._scope.tables):
                self._add(name, declared)
        elif field.type and not field_types.is_call(field.type, "one_of"):
            self._add(name, field_types.read_type(field.type, self._scope.tables, self._given[name].step))

    def _add(self, name: str, declared: field_types.Declared) -> None:
        given, many = self._given[name], isinstance(declared.domain, Children)
        if given.optional is not None:
            if declared.kind.item:
                hint = "Remove `optional`: a list can be empty as it is."
                raise spec_error("misplaced", self.plan.spans[name], "a list cannot be `none`", hint)
            declared = declared._replace(kind=replace(declared.kind, optional=True))
            self.plan.empty[name] = given.optional
        self._fields[name] = TableField(name, declared.kind, given.about, given.unit, given.shown, many)
        self._types[name] = field_types.type_of(declared.kind)
        learn_words(self._scope, declared.kind)
        if declared.domain and (many or not self._declared[name].value):
            self.plan.domains[name] = declared.domain

    def _finish_field(self, field: TableField, written: syntax.Declaration, scope: Scope) -> TableField:
        given, domain = self._given[field.name], self.plan.domains.get(field.name)
        if given.says:
            field = replace(field, says=of_row(scope.check(given.says, types.TEXT), list(self._types)))
            if field.kind.name == "flag" and domain and _is_fixed_text(given.says):
                message = f"this would be said even where `{field.name}` is false"
                hint = f'Give both sides: `says = if {field.name} then {given.says.span.text[:60]} else "…"`.'
                raise spec_error("constant", given.says.span, message, hint)
        if given.step and not isinstance(domain, Numbers):
            raise spec_error("misplaced", given.step.span, "only sampled numbers have a `step`", "Remove it.")
        if self.file and not written.value:
            if given.unique:
                self.plan.unique.append(field.name)
            return field
        if given.unique:
            self._make_unique(field.name)
        if isinstance(domain, OneOf) and written.type:
            self.plan.requirements.append(
                membership(field.name, domain, written.type.span, field.kind.optional)
            )
        if written.value:
            return self._with_value(field, written.value, scope)
        if (
            domain is None
            and field.name != self.plan.table.parent
            and written.type
            and not field.kind.optional
            and not self.plan.table.given
        ):
            example = field_types.EXAMPLES["words" if field.kind.name == "text" else field.kind.name]
            hint = f"Say what to sample, as in `{example}`, or give a value after `=`."
            raise spec_error(
                "missing", written.type.span, f"`{field.name}` has nothing to be sampled from", hint
            )
        return field

    def _make_unique(self, name: str) -> None:
        domain, span = self.plan.domains.get(name), self.plan.spans[name]
        if not isinstance(domain, Plain):
            hint = "Only sampled numbers, words, digits and choices can be."
            raise spec_error("misplaced", span, f"`{name}` cannot be `unique`", hint)
        if domain.size < (self.plan.rows or 0):
            message = f"`{name}` has {domain.size:,} values, too few for {self.plan.rows:,} unique rows"
            raise spec_error("unsatisfiable", span, message, "Give it more values, or the table fewer rows.")
        self.plan.unique.append(name)

    def _with_value(self, field: TableField, value: syntax.Expr, scope: Scope) -> TableField:
        if field.many:
            raise spec_error("bad-form", value.span, "a `many` field cannot have a value", "Remove it.")
        before = len(self._report)
        term = scope.check(value, self._types[field.name])
        if len(self._report) > before or ir.variables(term):
            return replace(field, computed=of_row(term, list(self._types)))
        with needing_value(value.span, "this has no value", "Write the value."):
            return replace(field, fixed=stored(field.kind, evaluator(term)({})))


def _is_fixed_text(node: syntax.Expr) -> bool:
    return isinstance(node, syntax.String) and all(isinstance(part, str) for part in node.parts)
