"""Inserting one more change into the windows of an episode that is already sampled."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import replace

from ..language import syntax
from ..language.diagnostics import Report, spec_error
from ..language.evaluate import EvaluationError
from .changes import EditT, Semantics, resolve_window
from .check import ChangeVocabulary, check_change
from .model import Change, RejectedSample, ResolvedWindow, StateT, ValueT, WindowPlan


def check_inserted(
    declaration: syntax.Declaration, vocabulary: ChangeVocabulary[ValueT], windows: Sequence[str]
) -> Change[ValueT]:
    """A fork's change for an episode with these windows. Raises `SpecError` with all of its errors."""
    report = Report()
    change = check_change(declaration, vocabulary, windows, report)
    report.raise_if_any()
    return change


def insert_change(
    semantics: Semantics[StateT, EditT, ValueT],
    windows: Sequence[ResolvedWindow[StateT, EditT]],
    position: int,
    change: Change[ValueT],
    rng: random.Random,
    *,
    episode: str,
) -> list[ResolvedWindow[StateT, EditT]]:
    """The windows with a change in force from the one at `position` on, and later edits applied on top.

    The change follows that window's own edits and is stored with them, so it survives a fork of the fork.
    Raises `SpecError`, naming the `episode`, if it cannot be made.
    """
    own, result = windows[position], list(windows[:position])
    try:
        _check_restores(change, windows[: position + 1])
        plan = WindowPlan(own.name, _without_restore_of(own.name, change))
        changed = resolve_window(semantics, plan, own.state, result, rng)
        notice = own.notice if change.notice is None else change.notice
        result.append(replace(changed, edits=own.edits + changed.edits, notice=notice))
        for window in windows[position + 1 :]:
            result.append(_reapplied(semantics, window, windows, result, change))
    except RejectedSample as rejection:
        message = f"in {episode}, {rejection.message}"
        raise spec_error(rejection.code, rejection.span, message, rejection.hint) from None
    return result


def _check_restores(change: Change[ValueT], begun: Sequence[ResolvedWindow[StateT, EditT]]) -> None:
    names = [window.name for window in begun]
    for step in change.steps:
        if step.verb == "restore" and step.name and step.name not in names:
            message = f"window `{step.name}` has not begun where this change goes"
            raise RejectedSample("bad-change", step.span, message, f"Choose from: {', '.join(names)}.")


def _without_restore_of(window: str, change: Change[ValueT]) -> tuple[Change[ValueT], ...]:
    """To restore the window that a change is inserted into only cancels the steps before that one."""
    steps = change.steps
    for index, step in enumerate(change.steps):
        if step.verb == "restore" and step.name == window:
            steps = change.steps[index + 1 :]
    if not steps and not change.flags:
        return ()
    return (replace(change, steps=steps),)


def _reapplied(
    semantics: Semantics[StateT, EditT, ValueT],
    window: ResolvedWindow[StateT, EditT],
    original: Sequence[ResolvedWindow[StateT, EditT]],
    earlier: Sequence[ResolvedWindow[StateT, EditT]],
    inserted: Change[ValueT],
) -> ResolvedWindow[StateT, EditT]:
    """A later window, with its edits applied to the windows as they now are."""
    source, edits = len(earlier) - 1, window.edits
    names = [each.name for each in earlier]
    for index, edit in enumerate(window.edits):
        if edit.verb == "restore":
            source, edits = names.index(edit.name), window.edits[index + 1 :]
    state = earlier[source].state
    # Applying an edit may estimate something anew, so a window that the fork does not reach is kept as is.
    if state == original[source].state:
        return window
    try:
        for edit in edits:
            state = semantics.apply(state, edit)
    except EvaluationError as error:
        message = f"the later change before `{window.name}` would have no value: {error}"
        raise RejectedSample("no-value", inserted.span, message, "Choose another value.") from None
    return replace(window, state=state)
