"""A scenario that names another as its kind gets that one's statements, merged with its own.

`set PATH = VALUE` in a scenario, and `--set PATH=VALUE` on a command, then change one attribute. Each part of
a path but the last names a block: by its name, by its kind if there is only one of that kind, or by both, as
in `rule.too_late`. The last part is an attribute, or a declaration with a value.

All this happens in the syntax, before any protocol's checker runs. That then finds a misspelt attribute or a
bad value where it was written.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from ...eventlog.registry import protocols
from ..errors import closest, suggest
from ..protocol import ProtocolCompiler
from ..registry import compiler_of
from . import attributes
from .attributes import Attributes, Word
from .blocks import Form, identity, report_duplicate
from .descriptions import Takes
from .diagnostics import Report, SourceFile, Span, SpecError, spec_error
from .parser import parse
from .syntax import Attribute, Call, Declaration, Expr, Member, Name, Set, Statement

OPTIONAL_BLOCKS = ("feedback", "certificate")
"""A path may lead into these even if the scenario does not write them."""
_SEEN_THROUGH = {"repeat": "window", "mechanism": "param"}
"""Blocks that a path may leave out on its way to a declaration of this kind."""
_HOW = "Write PATH=VALUE, such as `feedback.noise=10%`. Text needs double quotes: 'role=\"…\"'."


class PlacementAttributes(Attributes):
    """What any declaration of a scenario can say in its block. Inheritance reads it and takes it out."""

    before: Annotated[Word, Takes("a name of the same kind")] | None = None
    """Moves the declaration in front of the named one. By default, a new declaration goes last."""


OVERRIDE = Form(
    "set timeline.probes = 4",
    about="Changes one attribute of what is inherited, and keeps the rest of its block. Each part of the "
    "path names a block by its name, by its kind if there is only one, or by both. The last part is an "
    "attribute, a param, whose first value it sets, or `type`, for what follows the block's colon.",
)


def flatten(ancestors: Sequence[Declaration], report: Report) -> Declaration:
    """The first of a `lineage` with all that it inherits, and with its protocol as its type.

    A statement with an error is reported and left out.
    """
    scenario, kind = ancestors[0], ancestors[-1].type
    assert isinstance(kind, Name)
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


def parse_override(text: str) -> Set:
    """The statement that `--set PATH=VALUE` stands for."""
    file = SourceFile("--set", f"set {text}")
    try:
        statements = parse(file)
    except SpecError:
        statements = ()
    if len(statements) != 1 or not isinstance(statements[0], Set):
        span = Span(file, len("set "), len(file.text))
        raise spec_error("syntax", span, "this is not one path with one value", _HOW)
    line = statements[0]
    if isinstance(line.value, Call) and line.value.function.id == "file":
        hint = f"Write `{file.text}` in a scenario that extends this one."
        raise spec_error("misplaced", line.value.span, "`--set` cannot name a file", hint)
    return line


def overridden(scenario: Declaration, line: Set) -> Declaration:
    """The scenario with one `set` carried out. Raises `SpecError` if its path leads nowhere."""
    path = path_of(line.target)
    first = path[0]
    if len(path) > 1 and first.id in OPTIONAL_BLOCKS and not _matching(scenario, first.id):
        empty = Declaration(first.span, first, body=())
        scenario = replace(scenario, body=(*(scenario.body or ()), empty))
    return _set(scenario, path, line)


def path_of(target: Expr) -> list[Name]:
    """The parts of a `set` line's target."""
    if isinstance(target, Name):
        return [target]
    if isinstance(target, Member):
        return [*path_of(target.row), target.field]
    hint = "Write names with dots between them, such as `timeline.probes`."
    raise spec_error("bad-form", target.span, f"`{target.span.text[:60]}` is not a path", hint)


def step_into(owner: Declaration, path: Sequence[Name]) -> tuple[Declaration, Sequence[Name]]:
    """The block that a path starts with, and the rest of the path. Raises `SpecError` unless there is one."""
    first, *rest = path
    found = _matching(owner, first.id)
    if named := [each for each in found if rest and (each.kind.id, each.label.id) == (first.id, rest[0].id)]:
        found, rest = named, rest[1:]
    return _only(owner, first, found), rest


def _set(owner: Declaration, path: Sequence[Name], line: Set) -> Declaration:
    if len(path) == 1:
        return _set_last(owner, path[0], line)
    block, rest = step_into(owner, path)
    return _swapped(owner, block, _set(block, rest, line) if rest else _with_value(block, line))


def _set_last(owner: Declaration, name: Name, line: Set) -> Declaration:
    body, attribute = owner.body or (), Attribute(line.span, name, line.value)
    for statement in body:
        if isinstance(statement, Attribute) and statement.name.id == name.id:
            return _swapped(owner, statement, attribute)
    params = [each.label.id for each in reachable(owner) if each.kind.id == "param"]
    found = [each for each in reachable(owner) if each.label.id == name.id]
    if found:
        declaration = _only(owner, name, list(filter(_takes_a_value, found)) or found)
        return _swapped(owner, declaration, _with_value(declaration, line))
    if name.id == "type" and owner.kind.id != "scenario" and owner.type:
        return replace(owner, type=line.value)
    if closest(name.id, params):
        raise spec_error("unknown-name", name.span, f"`{name.id}` is not a param", suggest(name.id, params))
    return replace(owner, body=(*body, attribute))


def _with_value(declaration: Declaration, line: Set) -> Declaration:
    if not _takes_a_value(declaration):
        stated = (each.name.id for each in declaration.body or () if isinstance(each, Attribute))
        hint = f"Name one of its attributes, as in `{line.target.span.text}.{next(stated, 'NAME')}`."
        raise spec_error("bad-form", line.target.span, f"`{declaration.title}` has no value to set", hint)
    return replace(declaration, value=line.value)


def _takes_a_value(declaration: Declaration) -> bool:
    return declaration.kind.id == "param" or declaration.value is not None


def reachable(owner: Declaration) -> Iterator[Declaration]:
    """The declarations that the next part of a path can name."""
    for statement in owner.body or ():
        if isinstance(statement, Declaration):
            yield statement
            if kind := _SEEN_THROUGH.get(statement.kind.id):
                yield from (each for each in reachable(statement) if each.kind.id == kind)


def _matching(owner: Declaration, word: str) -> list[Declaration]:
    by_kind = [each for each in reachable(owner) if each.kind.id == word]
    return by_kind or [each for each in reachable(owner) if each.label.id == word]


def _only(owner: Declaration, name: Name, found: Sequence[Declaration]) -> Declaration:
    if not found:
        known = [each.label.id for each in reachable(owner)]
        if owner.kind.id == "scenario":
            known += OPTIONAL_BLOCKS
        hint = suggest(name.id, list(dict.fromkeys(known))) if known else "It has only attributes."
        raise spec_error("unknown-name", name.span, f"`{owner.title}` has no `{name.id}`", hint)
    if len(found) > 1:
        named = [f"`{each.kind.id}.{each.name.id}`" for each in found if each.name]
        hint = f"Write {' or '.join(named[:6])}." if named else "Declare the block around them again instead."
        raise spec_error("ambiguous", name.span, f"`{owner.title}` has several of `{name.id}`", hint)
    return found[0]


def _swapped(owner: Declaration, old: Statement, new: Statement) -> Declaration:
    def swap(statement: Statement) -> Statement:
        if statement is old:
            return new
        if isinstance(statement, Declaration) and statement.kind.id in _SEEN_THROUGH and statement.body:
            return _swapped(statement, old, new)
        return statement

    return replace(owner, body=tuple(map(swap, owner.body or ())))
