"""A scenario that names another as its kind gets that one's statements, merged with its own."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

from ..errors import suggest
from ..protocol import ProtocolCompiler
from ..registry import compiler_of, protocols
from . import attributes
from .blocks import identity, report_duplicate
from .diagnostics import Report, spec_error
from .overrides import overridden
from .syntax import Attribute, Declaration, Name, Set, Statement


def flatten(scenario: Declaration, scenarios: Mapping[str, Declaration], report: Report) -> Declaration:
    """The scenario with all that it inherits, and with its protocol as its type.

    Errors are raised, and warnings are left in `report`.
    """
    ancestors = lineage(scenario, scenarios)
    kind = _kind(ancestors[-1], scenarios)
    body: list[Statement] = []
    compiler = compiler_of(kind.id)
    for generation in reversed(ancestors):
        if gives_tasks(generation.body or (), compiler):
            body = [
                s for s in body if not (isinstance(s, Declaration) and s.kind.id == compiler.task_keyword)
            ]
        _merge(body, generation, report)
        lines = [line for line in generation.body or () if isinstance(line, Set)]
        body = list(with_overrides(replace(generation, body=tuple(body)), lines, report).body or ())
    report.raise_if_any()
    return replace(scenario, type=kind, body=tuple(body))


def lineage(scenario: Declaration, scenarios: Mapping[str, Declaration]) -> list[Declaration]:
    """The scenario, the one that it extends, and so on up to the one that names a protocol."""
    found = [scenario]
    while (kind := _kind(found[-1], scenarios)).id not in protocols():
        if any(ancestor is scenarios[kind.id] for ancestor in found):
            path = " -> ".join([*(ancestor.label.id for ancestor in found), kind.id])
            hint = f"One of them must name a protocol instead: {', '.join(protocols())}."
            raise spec_error("cycle", kind.span, f"scenarios extend each other in a circle: {path}", hint)
        found.append(scenarios[kind.id])
    return found


def gives_tasks(body: Iterable[Statement], compiler: ProtocolCompiler) -> bool:
    """Whether statements give the tasks themselves, in place of declarations to sample them from."""
    return any(isinstance(s, Attribute) and s.name.id == compiler.task_attribute for s in body)


def with_overrides(scenario: Declaration, lines: Iterable[Set], report: Report) -> Declaration:
    """The scenario with each `set` carried out in order. One that fails is reported and left out."""
    for line in lines:
        with report.gathering():
            scenario = overridden(scenario, line)
    return scenario


def _kind(scenario: Declaration, scenarios: Mapping[str, Declaration]) -> Name:
    assert scenario.type is not None
    attributes.one_of(scenario.type, [*protocols(), *scenarios], "a protocol or a scenario")
    return attributes.word(scenario.type)


def _merge(body: list[Statement], scenario: Declaration, report: Report) -> None:
    """What is declared again replaces the original in its place. What is new goes last, or `before`."""
    own: dict[Hashable, Statement] = {}
    places = {identity(statement): place for place, statement in enumerate(body)}
    moves: list[tuple[Declaration, Attribute]] = []
    for statement in scenario.body or ():
        if isinstance(statement, Set):
            continue
        key = identity(statement)
        if key is not None and own.setdefault(key, statement) is not statement:
            report_duplicate(report, statement, own[key])
            continue
        if isinstance(statement, Declaration) and (before := _before(statement)):
            statement = replace(statement, body=tuple(s for s in statement.body or () if s is not before))
            moves.append((statement, before))
        if key is not None and key in places:
            _warn_of_dropped_changes(body[places[key]], statement, report)
            body[places[key]] = statement
        else:
            body.append(statement)
    for declaration, before in moves:
        with report.gathering():
            _move(body, declaration, attributes.word(before.value))


def _warn_of_dropped_changes(inherited: Statement, own: Statement, report: Report) -> None:
    """A timeline that is declared again replaces the whole, though it reads like an edit of one attribute."""
    if not isinstance(own, Declaration) or not _nested(inherited, "change") or _nested(own, "change"):
        return
    known = {window.label.id for window in _nested(inherited, "window")}
    if any(window.label.id not in known for window in _nested(own, "window")):
        return  # A window with a new name shows that a new timeline is meant.
    lines = "; ".join(_as_set_lines(own, own.kind.id)) or f"set {own.kind.id}.NAME = VALUE"
    message = f"this replaces the whole inherited {own.kind.id}, so every change in it is lost"
    hint = f"To keep them, write `{lines}` instead. If none is meant, declare a window with a new name."
    report.warn("dropped-changes", own.kind.span, message, hint)


def _nested(statement: Statement, kind: str) -> list[Declaration]:
    """The declarations of a kind inside a statement, at any depth."""
    body = statement.body if isinstance(statement, Declaration) else None
    inner = [each for each in body or () if isinstance(each, Declaration)]
    deeper = [found for each in inner for found in _nested(each, kind)]
    return [each for each in inner if each.kind.id == kind] + deeper


def _as_set_lines(block: Declaration, path: str) -> Iterator[str]:
    for statement in block.body or ():
        if isinstance(statement, Attribute):
            yield f"set {path}.{statement.name.id} = {statement.value.span.text}"
        elif isinstance(statement, Declaration):
            yield from _as_set_lines(statement, f"{path}.{statement.label.id}")


def _before(declaration: Declaration) -> Attribute | None:
    return next(
        (s for s in declaration.body or () if isinstance(s, Attribute) and s.name.id == "before"), None
    )


def _move(body: list[Statement], declaration: Declaration, before: Name) -> None:
    kind = declaration.kind.id
    siblings = {
        s.label.id: s
        for s in body
        if isinstance(s, Declaration) and s.kind.id == kind and s is not declaration
    }
    if before.id not in siblings:
        message = f"there is no other {kind} called `{before.id}`"
        raise spec_error("unknown-name", before.span, message, suggest(before.id, siblings))
    body.remove(declaration)
    body.insert(body.index(siblings[before.id]), declaration)
