"""A timeline as it is written, and as it is resolved for one episode."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from ..language.diagnostics import Span, SpecError, spec_error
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
