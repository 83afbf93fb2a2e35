"""A timeline as it is written, and as it is resolved for one episode."""

from __future__ import annotations

import random
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, Literal, NamedTuple, TypeVar

from ..language.diagnostics import Span, SpecError, spec_error
from ..language.evaluate import EvaluationError, Values, evaluator, written
from ..language.ir import Term

Verb = Literal["set", "introduce", "remove", "replace", "reverse", "switch", "restore", "redraw"]

ValueT = TypeVar("ValueT")
StateT = TypeVar("StateT")
EditT = TypeVar("EditT")


@dataclass(frozen=True)
class ChangeStep(Generic[ValueT]):
    """One line: `verb name`, `verb name with target`, `verb name to target` or `set name = value`.

    A name or target of None stands for `any`. `value` is the protocol's checked form of what is set.
    """

    verb: Verb
    span: Span
    name: str | None
    target: str | None = None
    value: ValueT | None = None


@dataclass(frozen=True)
class Change(Generic[ValueT]):
    """A `change` block. `flags` are the attributes that it sets to true, such as `recalibrate`."""

    steps: tuple[ChangeStep[ValueT], ...]
    flags: frozenset[str]
    span: Span
    notice: Term | None = None

    @property
    def is_only_a_notice(self) -> bool:
        return self.notice is not None and not self.steps and not self.flags

    @property
    def named(self) -> list[str]:
        """The parts of the state that its steps name, and that an `any` therefore leaves alone."""
        steps = [step for step in self.steps if step.verb not in ("switch", "restore")]
        return [name for step in steps for name in (step.name, step.target) if name]


@dataclass(frozen=True)
class WindowPlan(Generic[ValueT]):
    """A `window` line, with the changes written between it and the window before."""

    name: str
    changes: tuple[Change[ValueT], ...] = ()

    @property
    def steps(self) -> list[ChangeStep[ValueT]]:
        return [step for change in self.changes for step in change.steps]

    @property
    def notice(self) -> Term | None:
        """The last that its changes post."""
        return next((change.notice for change in reversed(self.changes) if change.notice is not None), None)


@dataclass(frozen=True)
class ResolvedWindow(Generic[StateT, EditT]):
    """A window of one episode. Its `edits` lead from the state of the window before to its own."""

    name: str
    state: StateT
    edits: tuple[EditT, ...] = ()
    notice: Term | None = None
    """What is posted at its start."""


class RejectedSample(Exception):
    """What was sampled is not valid, though another sample may be.

    `gap` says by how much it missed a bound, so that a typical miss can be the one reported.
    """

    def __init__(self, code: str, span: Span, message: str, hint: str, gap: float = 0.0) -> None:
        self.code, self.span, self.message, self.hint, self.gap = code, span, message, hint, gap

    def as_error(self) -> SpecError:
        """The diagnostic for when no other sample is left to try."""
        return spec_error(self.code, self.span, self.message, self.hint)


def impossible(step: ChangeStep[ValueT], cause: str, hint: str) -> RejectedSample:
    """The rejection of a step that cannot be carried out in the state that it meets."""
    return RejectedSample("bad-change", step.span, f"`{step.span.text}` cannot be done: {cause}", hint)


def shown_notices(windows: Iterable[tuple[Term | None, Values]]) -> list[str]:
    """The text on show in each window, given what each posts and its params. Empty where there is none.

    A notice is stored as a template, so that a true one stays true after a fork has changed the params.
    """
    texts: list[str] = []
    text = ""
    for posted, params in windows:
        if posted is not None:
            text = written(evaluator(posted)(params))
        texts.append(text)
    return texts


def check_notice(plan: WindowPlan[ValueT], params: Values) -> None:
    """Raise `RejectedSample` if a window's notice has no text with these params."""
    try:
        shown_notices([(plan.notice, params)])
    except EvaluationError as error:
        span = next(change.span for change in reversed(plan.changes) if change.notice is not None)
        message = f"the notice before `{plan.name}` has no value: {error}"
        raise RejectedSample("no-value", span, message, "Correct the expression in braces.") from None


class Length(NamedTuple):
    """The least and the greatest length of a window."""

    least: int
    most: int


def sample_lengths(ranges: Sequence[Length], total: int | None, rng: random.Random) -> list[int]:
    """Each window's length, within its range and such that the later ones can still make up the total."""
    lengths: list[int] = []
    for position, (least, most) in enumerate(ranges):
        if total is not None:
            left, later = total - sum(lengths), ranges[position + 1 :]
            least = max(least, left - sum(length.most for length in later))
            most = min(most, left - sum(length.least for length in later))
        lengths.append(rng.randint(least, most))
    return lengths


def locate(lengths: Sequence[int], offset: int) -> tuple[int, int]:
    """The position of the window that an offset falls in, and the offset within it. All count from 0."""
    starts = list(accumulate(lengths[:-1], initial=0))
    position = bisect_right(starts, offset) - 1
    return position, offset - starts[position]
