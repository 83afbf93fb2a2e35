"""`set PATH = VALUE` in a scenario, and `--set PATH=VALUE` on a command: one attribute changes in the syntax.

This runs before any protocol's checker, which then finds a misspelt attribute or a bad value where the `set`
was written. Each part of a path but the last names a block: by its name, by its kind if there is only one of
that kind, or by both, as in `rule.too_late`. The last part is an attribute, or a declaration with a value.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import closest, suggest
from .diagnostics import SourceFile, Span, SpecError, spec_error
from .parser import parse
from .syntax import Attribute, Call, Declaration, Expr, Member, Name, Set, Statement

OPTIONAL_BLOCKS = ("feedback", "certificate")
"""A path may lead into these even if the scenario does not write them."""
SEEN_THROUGH = {"repeat": "window", "mechanism": "param"}
"""Blocks that a path may leave out on its way to a declaration of this kind."""
_HOW = "Write PATH=VALUE, such as `feedback.noise=10%`. Text needs double quotes: 'role=\"…\"'."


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
    path = _path(line.target)
    first = path[0]
    if len(path) > 1 and first.id in OPTIONAL_BLOCKS and not _matching(scenario, first.id):
        empty = Declaration(first.span, first, None, None, None, None, None, ())
        scenario = replace(scenario, body=(*(scenario.body or ()), empty))
    return _set(scenario, path, line)


def _path(target: Expr) -> list[Name]:
    if isinstance(target, Name):
        return [target]
    if isinstance(target, Member):
        return [*_path(target.row), target.field]
    hint = "Write names with dots between them, such as `timeline.probes`."
    raise spec_error("bad-form", target.span, f"`{target.span.text[:60]}` is not a path", hint)


def _set(owner: Declaration, path: Sequence[Name], line: Set) -> Declaration:
    first, *rest = path
    if not rest:
        return _set_last(owner, first, line)
    found = _matching(owner, first.id)
    if named := [each for each in found if each.kind.id == first.id and each.label.id == rest[0].id]:
        found, rest = named, rest[1:]
    block = _only(owner, first, found)
    return _swapped(owner, block, _set(block, rest, line) if rest else _with_value(block, line))


def _set_last(owner: Declaration, name: Name, line: Set) -> Declaration:
    body, attribute = owner.body or (), Attribute(line.span, name, line.value)
    for statement in body:
        if isinstance(statement, Attribute) and statement.name.id == name.id:
            return _swapped(owner, statement, attribute)
    params = [each.label.id for each in _inside(owner) if each.kind.id == "param"]
    found = [each for each in _inside(owner) if each.label.id == name.id]
    if found:
        declaration = _only(owner, name, list(filter(_takes_a_value, found)) or found)
        return _swapped(owner, declaration, _with_value(declaration, line))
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


def _inside(owner: Declaration) -> Iterator[Declaration]:
    """The declarations that the next part of a path can name."""
    for statement in owner.body or ():
        if isinstance(statement, Declaration):
            yield statement
            if kind := SEEN_THROUGH.get(statement.kind.id):
                yield from (each for each in _inside(statement) if each.kind.id == kind)


def _matching(owner: Declaration, word: str) -> list[Declaration]:
    by_kind = [each for each in _inside(owner) if each.kind.id == word]
    return by_kind or [each for each in _inside(owner) if each.label.id == word]


def _only(owner: Declaration, name: Name, found: Sequence[Declaration]) -> Declaration:
    if not found:
        known = [each.label.id for each in _inside(owner)]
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
        if isinstance(statement, Declaration) and statement.kind.id in SEEN_THROUGH and statement.body:
            return _swapped(statement, old, new)
        return statement

    return replace(owner, body=tuple(map(swap, owner.body or ())))
