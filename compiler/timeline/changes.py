"""Resolving the steps of a change to edits, and applying edits to a state."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from ..language.evaluate import EvaluationError
from .model import Change, ChangeStep, ResolvedWindow, StateT, ValueT, WindowPlan, impossible


class StoredEdit(Protocol):
    """What the timeline reads of a protocol's edits: it carries out `restore` itself."""

    @property
    def verb(self) -> str: ...

    @property
    def name(self) -> str: ...


EditT = TypeVar("EditT", bound=StoredEdit)


class Choices:
    """The randomness of one change. `any` passes over what the change names or has already chosen."""

    def __init__(self, rng: random.Random, named: Iterable[str]) -> None:
        self.rng = rng
        self._taken = set(named)

    def candidates(self, step: ChangeStep[ValueT], names: Sequence[str], noun: str, state: str) -> list[str]:
        """What `any` can mean among `names`, which are each a `noun` ("rule") in a `state` ("active")."""
        free = [name for name in names if name not in self._taken]
        if not free:
            hint = f"The {noun}s that are {state} there: {', '.join(names) or 'none'}."
            raise impossible(step, f"no other {noun} is {state}", hint)
        return free

    def pick(self, candidates: Sequence[str]) -> str:
        chosen = self.rng.choice(candidates)
        self.take(chosen)
        return chosen

    def take(self, *names: str) -> None:
        """Keep later steps' `any` away from these."""
        self._taken.update(names)


class Semantics(Protocol[StateT, EditT, ValueT]):
    """What the verbs mean in one protocol."""

    def resolve(self, step: ChangeStep[ValueT], state: StateT, choices: Choices) -> Sequence[EditT]:
        """A step's edits, with `any` and ranges settled. Raises `RejectedSample` if it cannot be done."""
        ...

    def apply(self, state: StateT, edit: EditT) -> StateT:
        """The state after an edit other than `restore`. Raises `EvaluationError` if a value is undefined.

        After a fork, this is not the state that the edit was resolved in. An edit that has nothing left
        to do there returns the state as it is.
        """
        ...

    def closing(self, change: Change[ValueT]) -> Sequence[EditT]:
        """The edits that follow the last step of a change, such as fitting a rule again."""
        ...

    def restoring(self, window: str) -> EditT:
        """`restore window`, as the protocol stores it."""
        ...


@dataclass(frozen=True)
class AppliedEdit(Generic[StateT, EditT, ValueT]):
    """One edit, with the step that it comes from and the states on both sides."""

    step: ChangeStep[ValueT]
    edit: EditT
    before: StateT
    after: StateT


def resolve_window(
    semantics: Semantics[StateT, EditT, ValueT],
    plan: WindowPlan[ValueT],
    state: StateT,
    earlier: Sequence[ResolvedWindow[StateT, EditT]],
    rng: random.Random,
    *,
    verify: Callable[[Change[ValueT], list[AppliedEdit[StateT, EditT, ValueT]]], None] | None = None,
) -> ResolvedWindow[StateT, EditT]:
    """The window that a plan's changes make of `state`. Raises `RejectedSample` if a step fails.

    `earlier` are the windows that `restore` can name. `verify` sees what each change did, and may reject it.
    """
    edits: list[EditT] = []
    for change in plan.changes:
        if change.is_only_a_notice:
            continue
        choices = Choices(rng, change.named)
        applied: list[AppliedEdit[StateT, EditT, ValueT]] = []
        for step in change.steps:
            try:
                if step.verb == "restore":
                    window = _restored(step, state, earlier, rng)
                    applied.append(AppliedEdit(step, semantics.restoring(window.name), state, window.state))
                    state = window.state
                    continue
                for edit in semantics.resolve(step, state, choices):
                    before, state = state, semantics.apply(state, edit)
                    applied.append(AppliedEdit(step, edit, before, state))
            except EvaluationError as error:
                raise impossible(step, str(error), "Look at the values that the params have there.") from None
        if verify:
            verify(change, applied)
        edits += (each.edit for each in applied)
        for edit in semantics.closing(change):
            state = semantics.apply(state, edit)
            edits.append(edit)
    return ResolvedWindow(plan.name, state, tuple(edits), plan.notice)


def _restored(
    step: ChangeStep[ValueT],
    state: StateT,
    earlier: Sequence[ResolvedWindow[StateT, EditT]],
    rng: random.Random,
) -> ResolvedWindow[StateT, EditT]:
    if step.name:
        return next(window for window in earlier if window.name == step.name)
    others = [window for window in earlier if window.state != state]
    if not others:
        raise impossible(step, "no earlier window differs from this one", "Put another change before it.")
    return rng.choice(others)
