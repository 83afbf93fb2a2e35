"""`example` blocks: checking them, and testing the rules against them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from ...errors import suggest
from ...language import attributes, syntax, types
from ...language.attributes import Attributes, Expression
from ...language.blocks import Block, Form
from ...language.descriptions import Takes, words
from ...language.diagnostics import Span, spec_error
from ...language.evaluate import EvaluationError
from ...language.typecheck import Scope, Typed
from ...tables import field_types
from ...tables.catalog import Catalog, OneOf
from ...tables.rows import Row, Rows, stored
from ...tables.sample import RowSampler, Unmet
from ..episode import TaskKind
from ..world.outcome import CallDecision, KindTerms, TaskCase
from ..world.policy import Policy
from ..world.workspace import NewRow, World
from .actions import Signature
from .body import named_values, new_row
from .constants import serve_expression
from .rules import Vocabulary
from .tasks import REQUEST_FUNCTIONS, check_request, is_ordered, read_refusal

DOCUMENTS = "documents"
"""Written in place of a window's name, it selects the documented policy."""

_TRIALS = 100
_ALLOWED = "allowed"
_REQUEST = serve_expression("a request", "action", "table", functions=REQUEST_FUNCTIONS)


class _ExampleAttributes(Attributes):
    request: Annotated[Expression, _REQUEST]
    """The calls to try. A row is written with the fields that matter, as in `order(age = 40)`."""


_EXPECT = Form(
    "expect w0 = deny(over_limit)",
    needs="name value",
    may="",
    about="The outcome under a window's policy: `allowed`, or `verdict(reason)`. For a request of several "
    "lines, it is a list with an outcome for each. An inherited example skips the windows that the scenario "
    "no longer has.",
    parts={
        "name": Takes("a window", words(documents="The documented policy."), ("window",)),
        "value": Takes(
            "an outcome", words(allowed="No rule blocks the call."), ("verdicts", "reasons", "rule")
        ),
    },
)
EXAMPLE = Form(
    "example late { request = cancel(order(age = 40)); expect w0 = allowed }",
    needs="name body",
    about=f"A test of the rules. `driftlab check` samples the unstated fields {_TRIALS} times, and reports "
    "any other outcome with the rule that caused it.",
    attributes=_ExampleAttributes,
    forms={"expect": _EXPECT},
)


@dataclass(frozen=True)
class Expectation:
    window: str
    lines: tuple[str, ...]
    """For each line of the request, `allowed` or `verdict(reason)`."""
    span: Span


@dataclass(frozen=True)
class Example:
    kind: TaskKind
    expectations: tuple[Expectation, ...]
    span: Span


def check_example(
    declaration: syntax.Declaration,
    scenario: syntax.Declaration,
    catalog: Catalog,
    actions: Mapping[str, Signature],
    vocabulary: Vocabulary,
    windows: Sequence[str] | None,
) -> Example:
    """An inherited example keeps only what it expects of windows that the scenario still has."""
    report, label = catalog.scope.report, declaration.label
    block = Block(declaration, report, EXAMPLE.forms)
    is_own = (
        label.span.file is scenario.span.file and scenario.span.start <= label.span.start < scenario.span.end
    )
    expectations = []
    for expect in block.all("expect"):
        window = expect.label
        assert expect.value is not None
        with report.gathering():
            lines = attributes.items(expect.value, lambda node: _expected(node, vocabulary))
            if windows is None or window.id in (*windows, DOCUMENTS):
                expectations.append(Expectation(window.id, lines, expect.value.span))
            elif is_own:
                hint = suggest(window.id, [*windows, DOCUMENTS])
                report.error("unknown-name", window.span, f"`{window.id}` is not a window", hint)
    if not any(isinstance(statement, syntax.Declaration) for statement in declaration.body or ()):
        report.error("missing", label.span, f"`{label.id}` expects nothing", f"Add `{_EXPECT.example}`.")

    def row_or_call(scope: Scope, node: syntax.Call) -> Typed:
        table = node.function.id
        if table in actions and node.arguments:
            return actions[table](scope, node)
        values = named_values(table, node.written, catalog)
        terms = {
            field: scope.check(value, field_types.type_of(field.kind)) for field, value in values.items()
        }
        return Typed(new_row(table, terms), types.RowOf(table))

    scope = replace(catalog.scope, functions={**actions, **dict.fromkeys(catalog.plans, row_or_call)})
    written = block.read(_ExampleAttributes).request
    kind = TaskKind(label.id, (), check_request(written, scope), ordered=is_ordered(written, actions))
    return Example(kind, tuple(expectations), label.span)


def _expected(node: syntax.Expr, vocabulary: Vocabulary) -> str:
    if isinstance(node, syntax.Name) and node.id == _ALLOWED:
        return _ALLOWED
    if isinstance(node, syntax.Name):
        message = f"`{node.id}` is not an outcome"
        raise spec_error("wrong-type", node.span, message, "Write `allowed`, or `verdict(reason)`.")
    return "{}({})".format(*read_refusal(node, vocabulary))


def try_example(
    example: Example, world: World, row_sampler: RowSampler, policies: Mapping[str, Policy]
) -> list[tuple[Expectation, str]]:
    """The expectations that fail for some sample of the unstated fields, each with what happened instead."""
    failed: dict[Expectation, str] = {}
    terms, trials, flaw = KindTerms(example.kind), 0, None
    for _ in range(_TRIALS):
        example_rows = _ExampleRows(row_sampler)
        try:
            case = TaskCase(world, example.kind, terms, example_rows.rows, {"new()": example_rows.row})
            example_rows.finish()
            for expectation in example.expectations:
                decisions = case.outcome(policies[expectation.window]).decisions
                if tuple(map(_result, decisions)) != expectation.lines:
                    instead = ", ".join(_result(line, explained=True) for line in decisions)
                    failed.setdefault(expectation, instead or "no line at all")
            trials += 1
        except (Unmet, EvaluationError) as error:
            flaw = error
    if not trials:
        hint = "State values that the tables allow."
        raise spec_error("unsatisfiable", example.span, f"this example has no valid rows: {flaw}", hint)
    return list(failed.items())


def _result(line: Sequence[CallDecision], *, explained: bool = False) -> str:
    if line and line[-1].admissible:
        return _ALLOWED
    rule = line[0].rule if line else None
    result = f"{rule.verdict}({rule.reason})" if rule and rule.verdict else "a failed `require`"
    return f"{result} by the rule `{rule.name}`" if rule and explained else result


class _ExampleRows:
    """Samples the rows that an example describes, and puts the stated values into them."""

    def __init__(self, row_sampler: RowSampler) -> None:
        self._row_sampler = row_sampler
        self.rows: Rows = row_sampler.shared.over()
        self._stated: dict[str, dict[str, Any]] = {}

    def row(self, table: str, *pairs: Any) -> Row:
        row = self._row_sampler.fresh(self.rows, table)
        self._stated[row.id] = NewRow.of(table, *pairs).values
        for name, value in self._stated[row.id].items():
            field = self.rows.schema.fields[table][name]
            self.rows.write(row.id, name, stored(field.kind, value))
            if field.many:
                for child in value:
                    self.rows.write(child.id, table, row.id)
            elif name == row.table.parent:
                self._adopt(value, row)
        return row

    def finish(self) -> None:
        """Pick the unstated `one_of` fields again, from the stated rows. Raises `Unmet`."""
        for id, stated in self._stated.items():
            for name, domain in self._row_sampler.plans[self.rows.record(id).table].domains.items():
                if isinstance(domain, OneOf) and name not in stated:
                    self.rows.write(id, name, self._row_sampler.value(self.rows, id, name))
        for id in self._stated:
            flaw = self._row_sampler.violation(Row(self.rows, id))
            if flaw:
                raise flaw

    def _adopt(self, parent: Row, child: Row) -> None:
        """The child takes the place of a sampled one, so that their number stays as it was sampled."""
        field = next(f for f in parent.table.fields if f.many and f.kind.target == child.table.name)
        others = parent[field.name]
        if field.name not in self._stated.get(parent.id, ()):
            others = others[1:]
        self.rows.write(parent.id, field.name, stored(field.kind, [child, *others]))
