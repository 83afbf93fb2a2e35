"""Inserting a fork's change into an explore episode, before any of its batches."""

from __future__ import annotations

import re

from msgspec.structs import replace

from ..errors import InputError
from ..language.diagnostics import spec_error
from ..language.evaluate import EvaluationError
from ..scenario import SampleKey
from ..timeline.fork import insert_change
from ..timeline.model import Change, ResolvedWindow, locate
from .changes import RuleSemantics
from .episode import ExploreEpisode, ExploreWindow, Hidden
from .mechanism import notices
from .model import ExplorePlan, Setting, is_shift
from .population import Population
from .sample_rules import RuleSampler


def batch_number(episode: ExploreEpisode, at: str) -> int:
    """The number of the batch that a place such as `b7` names."""
    found = re.fullmatch(r"b([0-9]{1,9})", at)
    if not (found and 1 <= int(found[1]) <= episode.visible.batches):
        raise InputError(f"`{at}` is not a batch of {episode.id}. Write b1 to b{episode.visible.batches}.")
    return int(found[1])


def with_change(
    plan: ExplorePlan, episode: ExploreEpisode, batch: int, change: Change[Setting]
) -> ExploreEpisode:
    """The episode with a change in force from a batch on, and its own later changes made on top of that."""
    for step in filter(is_shift, change.steps):
        hint = "Put the shift in the spec's timeline, and run that."
        raise spec_error("bad-change", step.span, "a fork keeps its cases, so they cannot shift", hint)
    hidden, position = _split(episode.hidden, batch, episode.visible.cases)
    key = SampleKey(0, episode.id, None, batch)
    population = Population(plan.world, key.entropy("population"))
    rng = key.stream("fork")
    sampler = RuleSampler(plan.world, plan.mechanism, population, rng, prefers_correlated=True)

    original = [
        ResolvedWindow(window.name, window.rule, window.edits, window.notice) for window in hidden.windows
    ]
    semantics = RuleSemantics(sampler, change.span)
    changed = insert_change(semantics, original, position, change, rng, episode=episode.id)
    windows = tuple(
        replace(window, rule=resolved.state, edits=resolved.edits, notice=resolved.notice)
        for window, resolved in zip(hidden.windows, changed, strict=True)
    )
    try:
        notices(windows)
    except EvaluationError as error:
        message = f"after this change, a notice has no value: {error}"
        raise spec_error("no-value", change.span, message, "Choose another value.") from None
    return replace(episode, certificate={}, hidden=replace(hidden, windows=windows))


def _split(hidden: Hidden, batch: int, cases: int) -> tuple[Hidden, int]:
    """The same rules and cases with a window that starts at the batch, and that window's position."""
    windows = list(hidden.windows)
    position, played = locate([window.batches for window in windows], batch - 1)
    if not played:
        return hidden, position
    name = f"from_b{batch}"
    while any(window.name == name for window in windows):
        name += "_"
    whole = windows[position]
    windows[position] = replace(whole, batches=played)
    windows.insert(position + 1, ExploreWindow(name, whole.batches - played, whole.rule))
    hidden = replace(hidden, windows=tuple(windows))
    if position == 0:
        kept, moved = hidden.first_cases[: played * cases], hidden.first_cases[played * cases :]
        later = {branch: moved + rest for branch, rest in hidden.later_cases.items()}
        hidden = replace(hidden, first_cases=kept, later_cases=later)
    return hidden, position + 1
