"""Checking a `timeline` block: the order and the lengths of its windows, and the steps of each change.

The unit of a length is the protocol's, such as explore's batches.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar, cast

from ..errors import closest
from ..language import attributes, syntax, types
from ..language.blocks import Block, Form, at_most
from ..language.diagnostics import Report, spec_error
from ..language.ir import Term
from ..language.typecheck import Scope
from .forms import CHANGE, REPEAT, VERBS, written_out
from .model import Change, ChangeStep, Length, ValueT, Verb, WindowPlan

MAX_WINDOWS = 200
MAX_STEPS = 1000
"""In one change."""

_ValueT_co = TypeVar("_ValueT_co", covariant=True)


class ChangeVocabulary(Protocol[_ValueT_co]):
    """What the steps of a change can name in one scenario. Each method raises `SpecError` for a bad name."""

    @property
    def flags(self) -> Collection[str]:
        """The true-or-false attributes that a change can have beside its steps."""
        ...

    @property
    def params(self) -> Mapping[str, types.Type] | None:
        """What the holes of a notice can read. None if the protocol shows no notices."""
        ...

    def operand(self, line: syntax.Declaration, name: syntax.Name) -> str | None:
        """What an `introduce`, `remove`, `replace`, `reverse` or `redraw` line names. None is `any`."""
        ...

    def alternative(self, line: syntax.Declaration, name: syntax.Name) -> str | None:
        """What a `switch` line puts the mechanism `line.label` on. None is `any`."""
        ...

    def assignment(self, line: syntax.Set, report: Report) -> tuple[str, _ValueT_co]:
        """The name that a `set` line sets, and its checked value."""
        ...


class TimelineBlock(Block):
    """The statements of a `timeline`. A protocol reads its attributes, and those of its `windows`.

    `example` is a window as the protocol writes it, for hints.
    """

    def __init__(self, declaration: syntax.Declaration, report: Report, example: str) -> None:
        errors = len(report)
        declaration = replace(declaration, body=written_out(declaration.body or (), report))
        super().__init__(declaration, report, {"window": Form(example), "change": CHANGE, "repeat": REPEAT})
        self._example = example
        self._well_formed_lines = len(report) == errors
        hint = "Shorten the timeline, and compile more episodes instead."
        self.windows = at_most(MAX_WINDOWS, self.all("window"), hint)

    def require_window(self) -> None:
        """Report a timeline with no window, for a protocol that has no default one."""
        if self._well_formed_lines and not self.windows:
            hint = f"Add one: `{self._example}`."
            self.report.error("missing", self.owner.label.span, "this timeline has no window", hint)

    def plans(self, vocabulary: ChangeVocabulary[ValueT]) -> tuple[WindowPlan[ValueT], ...]:
        """Each window with the changes that lead to it. Changes with errors are reported and left out."""
        self._check_ends()
        plans: list[WindowPlan[ValueT]] = []
        pending: list[Change[ValueT]] = []
        for line in self._lines():
            if line.kind.id == "window":
                plans.append(WindowPlan(line.label.id, tuple(pending)))
                pending = []
                continue
            with self.report.gathering():
                pending.append(check_change(line, vocabulary, self._windows_before(line), self.report))
        return tuple(plans)

    def _lines(self) -> list[syntax.Declaration]:
        return [line for line in self.statements if isinstance(line, syntax.Declaration)]

    def _windows_before(self, change: syntax.Declaration) -> list[str]:
        """Malformed windows count too, so that a `restore` of one is not blamed as well."""
        names = []
        for line in self.owner.body or ():
            if line is change:
                break
            if isinstance(line, syntax.Declaration) and line.name and closest(line.kind.id, ["window"]):
                names.append(line.name.id)
        return names

    def _check_ends(self) -> None:
        lines = self._lines()
        # A malformed line was left out, and may be the very window that seems to be missing.
        if not lines or not self._well_formed_lines:
            return
        if lines[0].kind.id == "change":
            hint = f"Start with a window: `{self._example}`."
            self.report.error("misplaced", lines[0].kind.span, "no window comes before this change", hint)
        if lines[-1].kind.id == "change" and self.windows:
            hint = "End with a window, or remove the change."
            self.report.error("misplaced", lines[-1].kind.span, "no window comes after this change", hint)


def check_change(
    declaration: syntax.Declaration,
    vocabulary: ChangeVocabulary[ValueT],
    earlier: Sequence[str],
    report: Report,
) -> Change[ValueT]:
    """A change that follows the `earlier` windows. Steps with errors are reported and left out."""
    if len(declaration.body or ()) > MAX_STEPS:
        message = f"a change has at most {MAX_STEPS:,} steps"
        raise spec_error("bad-change", declaration.label.span, message, "Split it into several changes.")
    steps: list[ChangeStep[ValueT]] = []
    flags: set[str] = set()
    notice: Term | None = None
    for line in Block(declaration, report, VERBS).statements:
        with report.gathering():
            if isinstance(line, syntax.Set):
                name, value = vocabulary.assignment(line, report)
                steps.append(ChangeStep("set", line.span, name, value=value))
            elif isinstance(line, syntax.Declaration):
                steps.append(_step(line, vocabulary, earlier))
            elif isinstance(line, syntax.Attribute) and line.name.id == "notice":
                notice = _notice(line, vocabulary.params, report)
            elif isinstance(line, syntax.Attribute) and _flag(line, vocabulary.flags):
                flags.add(line.name.id)
    return Change(tuple(steps), frozenset(flags), declaration.label.span, notice)


def name_or_any(name: syntax.Name, known: Collection[str], what: str) -> str | None:
    """One of the `known` names, or None for `any`. Something that is itself called `any` goes first."""
    if name.id == "any" and "any" not in known:
        return None
    return attributes.one_of(name, known, what)


def _step(
    line: syntax.Declaration, vocabulary: ChangeVocabulary[ValueT], earlier: Sequence[str]
) -> ChangeStep[ValueT]:
    verb = cast(Verb, line.kind.id)
    if verb == "restore":
        return ChangeStep(verb, line.span, name_or_any(line.label, earlier, "an earlier window"))
    if verb == "switch":
        assert line.link is not None
        return ChangeStep(verb, line.span, line.label.id, vocabulary.alternative(line, line.link.target))
    name = vocabulary.operand(line, line.label)
    return ChangeStep(verb, line.span, name, line.link and vocabulary.operand(line, line.link.target))


def _notice(line: syntax.Attribute, params: Mapping[str, types.Type] | None, report: Report) -> Term:
    if params is None:
        raise spec_error("misplaced", line.name.span, "this protocol shows no notices", "Remove it.")
    return Scope(report, params).check(line.value, types.TEXT)


def _flag(line: syntax.Attribute, known: Collection[str]) -> bool:
    name = line.name
    if name.id in known:
        return attributes.flag(line.value)
    if meant := closest(name.id, [*known, "notice"]):
        message = f"`change` has no attribute `{name.id}`"
        raise spec_error("unknown-attribute", name.span, message, f"Did you mean `{meant}`?")
    message = "each line of a change starts with a verb"
    raise spec_error("misplaced", name.span, message, f"Write `set {name.id} = …`.")


def read_length(node: syntax.Expr, unit: str, limit: int, *, least: int = 1) -> Length | None:
    """A number or a range of them, or None for `rest`."""
    if isinstance(node, syntax.Name):
        attributes.one_of(node, ["rest"], f"a number of {unit}, a range or `rest`")
        return None
    low, high = attributes.bounds(node, lambda end: attributes.whole(end, least, limit))
    return Length(int(low), int(high))


def fit_lengths(
    block: TimelineBlock,
    written: Mapping[str, Length | None],
    total: int | None,
    unit: str,
    *,
    noun: str = "",
) -> tuple[Length, ...]:
    """The windows' lengths, with `rest` as the range that the others leave of `total`.

    `unit` is the attribute that states a length, and `noun` what messages call it, if that differs.
    Raises `SpecError` if the lengths cannot add up.
    """
    noun = noun or unit
    rest = [window.label for window in block.windows if written[window.label.id] is None]
    if len(rest) > 1:
        message = f"`{rest[0].id}` and `{rest[1].id}` both take the rest of the {noun}"
        raise spec_error("bad-length", rest[1].span, message, f"Give all windows but one `{unit} = …`.")
    stated = [length for length in written.values() if length]
    if total is None and rest:
        message = f"`{rest[0].id}` takes the rest, but the timeline has no total"
        raise spec_error("bad-length", rest[0].span, message, f"Give the timeline `{unit} = …`.")
    if total is None:
        return tuple(stated)

    least = sum(length.least for length in stated)
    most = sum(length.most for length in stated)
    taken = f"{least}" if least == most else f"{least} to {most}"
    span = block.written[unit].value.span if unit in block.written else block.owner.label.span
    if rest and most >= total:
        message = f"the other windows take {taken} of {total} {noun}, leaving none for `{rest[0].id}`"
        hint = f"Shorten them, or give the timeline `{unit} = {most + 4}`."
        raise spec_error("bad-length", span, message, hint)
    if len(stated) == len(written) and not least <= total <= most:
        message = f"the timeline has {total} {noun}, but its windows have {taken}"
        hint = f"Make them agree, or give the last window `{unit} = rest`."
        raise spec_error("bad-length", span, message, hint)
    return tuple(length or Length(total - most, total - least) for length in written.values())
