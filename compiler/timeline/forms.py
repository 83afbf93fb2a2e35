"""How a timeline is written. A protocol builds its forms from these, and says what each verb does there.

A `repeat` block is written out first, so that nothing later needs to know of it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, TypeGuard

from ..language.attributes import Attributes, Expression, whole_number
from ..language.blocks import Block, Form
from ..language.descriptions import ANY, Takes, expression, words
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


VERBS = {
    "set": Form("set limit = 60"),
    "redraw": Form("redraw limit", may="", repeats=True),
    "introduce": Form("introduce a", may="", repeats=True),
    "remove": Form("remove a", may="", repeats=True),
    "replace": Form("replace a with b", may="link", repeats=True),
    "reverse": Form("reverse a", may="", repeats=True),
    "switch": Form("switch a_mechanism to b", needs="name link", may="", link="to", repeats=True),
    "restore": Form("restore a_window", may="", repeats=True),
}
CHANGE = Form(
    "change { set limit = 60 }",
    needs="body",
    may="name",
    repeats=True,
    about="What happens between two windows. Its steps apply in order, and so do two changes in a row. Every "
    "verb but `set` accepts `any`, which samples a target that the same change has not named or chosen.",
)
REST = words(rest="The timeline's total, minus the lengths of the other windows.")
EARLIER_WINDOW = Takes("an earlier window", ANY, ("window",), only_earlier=True)


class ChangeAttributes(Attributes):
    """What a change can say beside its steps, in a protocol that shows notices."""

    notice: Annotated[Expression, expression("text", "param")] | None = None
    """Text that the agent sees until the next notice. `""` removes it. Expressions in braces read the params
    of the following window. A notice need not be true, and a change can consist of a notice alone."""


def verb_form(verb: str, about: str, **parts: Takes) -> dict[str, Form]:
    """One of the `VERBS`, with what it does in a protocol and what its `parts` take there."""
    return {verb: replace(VERBS[verb], about=about, parts=parts)}


def change_form(verbs: Mapping[str, Form], attributes: type[Attributes] = Attributes) -> Form:
    """A protocol's `change`, with the verbs that mean something in it."""
    return replace(CHANGE, forms=verbs, attributes=attributes)


def timeline_forms(window: Form, change: Form | None = None) -> dict[str, Form]:
    """What can stand in a protocol's timeline. The same can stand in a `repeat`, at any depth."""
    forms = {"window": window}
    if change:
        forms["change"] = change
    forms["repeat"] = replace(REPEAT, forms=forms)
    return forms
