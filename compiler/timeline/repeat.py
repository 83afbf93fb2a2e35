"""Writes out each `repeat` block of a timeline, so that nothing later needs to know of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, TypeGuard

from ..language.attributes import Attributes, whole_number
from ..language.blocks import Block, Form
from ..language.diagnostics import Report, spec_error
from ..language.syntax import Attribute, Declaration, Statement

_MAX_LINES = 2000
"""Of a timeline that is written out. Nested blocks multiply."""


class _RepeatAttributes(Attributes):
    times: Annotated[int, whole_number(1, _MAX_LINES)]
    """The number of repetitions."""


REPEAT = Form(
    "repeat { times = 3; change { … }; window w { … } }",
    needs="body",
    may="",
    repeats=True,
    about="Repeats the windows and changes inside it. The windows' names get the suffixes `_1`, `_2` and so "
    "on, and a `restore` that names one of them means the one in the same repetition.",
    attributes=_RepeatAttributes,
)


def written_out(lines: Sequence[Statement], report: Report) -> tuple[Statement, ...]:
    """The lines with each `repeat` replaced by its turns. One of the wrong form stays, to be reported."""
    result: list[Statement] = []
    for line in lines:
        if not _is(line, "repeat") or not _has_only_a_body(line):
            result.append(line)
            continue
        with report.gathering():
            result += _turns(line, _MAX_LINES - len(result), report)
    return tuple(result)


def _turns(block: Declaration, room: int, report: Report) -> list[Statement]:
    body = block.body or ()
    stated = tuple(line for line in body if isinstance(line, Attribute))
    times = Block(replace(block, body=stated), report).read(_RepeatAttributes).times
    lines = written_out([line for line in body if not isinstance(line, Attribute)], report)
    if len(stated) == len(body):
        raise spec_error("missing", block.kind.span, "this repeats nothing", f"Write `{REPEAT.example}`.")
    if times * len(lines) > room:
        message = f"this would give the timeline more than {_MAX_LINES:,} windows and changes"
        raise spec_error("too-many", block.kind.span, message, "Lower `times`.")
    windows = {line.label.id for line in lines if _is(line, "window")}
    return [_numbered(line, windows, turn) for turn in range(1, times + 1) for line in lines]


def _numbered(line: Statement, windows: Collection[str], turn: int) -> Statement:
    """A window takes the number of the turn, and so does a `restore` that names it."""
    if _is(line, "change") and line.body is not None:
        return replace(line, body=tuple(_numbered(step, windows, turn) for step in line.body))
    if _is(line, "window", "restore") and line.name and line.name.id in windows:
        return replace(line, name=replace(line.name, id=f"{line.name.id}_{turn}"))
    return line


def _is(line: Statement, *kinds: str) -> TypeGuard[Declaration]:
    return isinstance(line, Declaration) and line.kind.id in kinds


def _has_only_a_body(line: Declaration) -> bool:
    return line.body is not None and not (line.name or line.parameters or line.type or line.value)
