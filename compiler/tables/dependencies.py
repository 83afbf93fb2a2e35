"""Checks how tables depend on each other: that sampling a row, and working out a field, come to an end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from ..language import ir
from ..language.diagnostics import spec_error
from ..language.ir import Term
from ..language.typecheck import MAX_LOOPS
from .catalog import Children, OneOf, Reference, Several, TablePlan
from .schema import SELF

MAX_ROWS = 20_000
"""The most shared rows, children included."""
MAX_FRESH_ROWS = 1_000
"""The most rows that sampling one fresh row can bring with it."""
MAX_CHAIN = 8
"""The most fields in a chain, of which each is worked out from the next."""

Column = tuple[str, str]


def check_structure(plans: Mapping[str, TablePlan]) -> None:
    """Marks the shared tables, and raises at the first error."""
    parents = {name: [plan.table.parent] if plan.table.parent else [] for name, plan in plans.items()}
    try:
        parents_first = list(TopologicalSorter(parents).static_order())
    except CycleError as cycle:
        message = f"tables hold each other in a circle: {' -> '.join(cycle.args[1])}"
        raise spec_error("cycle", plans[cycle.args[1][0]].span, message, "Remove a `many` field.") from None
    roots: dict[str, str] = {}
    for name in parents_first:
        plan = plans[name]
        roots[name] = roots.get(plan.table.parent, name)
        plan.shared = plans[roots[name]].rows is not None
        if plan.rows and plan.table.parent and not plan.file:
            message = f"`{name}` cannot have `rows`: `{plan.table.parent}` says how many there are"
            raise spec_error(
                "misplaced", plan.span, message, f"Remove `rows`, or write `list({name}, 1..3)`."
            )
    _check_sizes(plans, roots)
    _check_computed(plans)


def _row_fields(plan: TablePlan) -> Iterator[tuple[str, str, int]]:
    """The fields that hold or refer to rows, each with its table and its most rows."""
    for name, domain in plan.domains.items():
        match domain:
            case Reference(table):
                yield name, table, 1
            case Several(Reference(table), _, high) | Children(table, _, high):
                yield name, table, high


def _check_sizes(plans: Mapping[str, TablePlan], roots: Mapping[str, str]) -> None:
    brings: dict[str, list[tuple[str, int]]] = {name: [] for name in plans}
    for name, plan in plans.items():
        for field, table, most in _row_fields(plan):
            if isinstance(plan.domains[field], Children):
                brings[name].append((table, most))
            elif plan.shared and not plans[table].shared:
                message = f"a shared `{name}` cannot refer to `{table}`, whose rows are fresh for each task"
                raise spec_error(
                    "wrong-type", plan.spans[field], message, f"Give `{roots[table]}` some `rows`."
                )
            elif not plans[table].shared:
                brings[name].append((roots[table], most))
    sizes: dict[str, int] = {}
    needs = {name: [table for table, _ in brought] for name, brought in brings.items()}
    try:
        for name in TopologicalSorter(needs).static_order():
            sizes[name] = 1 + sum(most * sizes[table] for table, most in brings[name])
    except CycleError as cycle:
        message = f"each of these rows needs a new row of the next: {' -> '.join(reversed(cycle.args[1]))}"
        hint = "Give one of the tables `rows`, or pick an existing row with `one_of(…)`."
        raise spec_error("cycle", plans[cycle.args[1][0]].span, message, hint) from None
    shared = 0
    for name, plan in plans.items():
        if not plan.file:
            shared += sizes[name] * (plan.rows or 0)
        count, most = (shared, MAX_ROWS) if plan.shared else (sizes[name], MAX_FRESH_ROWS)
        if count > most:
            message = f"`{name}` can bring the rows to {count:,}, and {most:,} is the most"
            raise spec_error("too-many", plan.span, message, "Ask for fewer rows, or fewer children.")


def _check_computed(plans: Mapping[str, TablePlan]) -> None:
    derived: dict[Column, Term] = {}
    for name, plan in plans.items():
        derived |= {(name, field.name): field.computed for field in plan.table.fields if field.computed}
        derived |= {(name, field): d.items for field, d in plan.domains.items() if isinstance(d, OneOf)}
    needs = {column: _columns(term, column[0], plans) for column, term in derived.items()}
    depths: dict[Column, int] = {}
    loops: dict[Column, int] = {}
    try:
        for column in TopologicalSorter(needs).static_order():
            depths[column] = 1 + max((depths[other] for other in needs.get(column, ())), default=0)
            below = max((loops[other] for other in needs.get(column, ())), default=0)
            loops[column] = below + ir.loops(derived[column]) if column in derived else 0
            if depths[column] > MAX_CHAIN or loops[column] > MAX_LOOPS + 1:
                message = f"`{column[1]}` ends too long a chain of computed fields"
                raise spec_error("too-deep", plans[column[0]].spans[column[1]], message, "Shorten the chain.")
    except CycleError as cycle:
        table, field = cycle.args[1][0]
        path = " -> ".join(".".join(column) for column in reversed(cycle.args[1]))
        hint = "Sample one of them instead."
        raise spec_error(
            "cycle", plans[table].spans[field], f"`{field}` needs itself: {path}", hint
        ) from None


def _columns(term: Term, table: str, plans: Mapping[str, TablePlan]) -> list[Column]:
    """The (table, field) pairs that a term of a table reads."""
    found: list[Column] = []

    def rows_of(term: Term, variables: Mapping[str, str]) -> str:
        """The table that the term's rows are from, or nothing if it gives none."""
        match term:
            case ir.Var(name):
                return variables.get(name, "")
            case ir.Get(row, name):
                owner = rows_of(row, variables)
                found.append((owner, name))
                return next(f.kind.target for f in plans[owner].table.fields if f.name == name)
            case ir.Each(item, variable, source, condition):
                inner = {**variables, variable: rows_of(source, variables)}
                rows_of(condition or ir.Const(True), inner)
                return rows_of(item, inner)
        return max([rows_of(part, variables) for part in ir.children(term)], default="")

    rows_of(term, {SELF: table})
    return found
