"""Putting one more change into an episode that is already drawn."""

from __future__ import annotations

import re
from itertools import count

from msgspec.structs import replace

from ..errors import InputError
from ..language.diagnostics import mistake
from ..scenario import Draw
from .changes import changed, rebalanced, reversed_factor
from .episode import ExploreEpisode, ExploreWindow, Factor, Hidden, HiddenRule
from .model import Change, ExplorePlan, Restore
from .population import Population
from .sample_rules import RejectedSample, RuleSampler


def batch_number(episode: ExploreEpisode, at: str) -> int:
    """The number of the batch that a place such as `b7` names."""
    found = re.fullmatch(r"b([0-9]{1,9})", at)
    if not (found and 1 <= int(found[1]) <= episode.visible.batches):
        raise InputError(f"`{at}` is not a batch of {episode.id}. Write b1 to b{episode.visible.batches}.")
    return int(found[1])


def with_change(plan: ExplorePlan, episode: ExploreEpisode, batch: int, change: Change) -> ExploreEpisode:
    """The episode with a change in force from a batch on, and its own later changes made on top of that."""
    hidden, place = _split(episode.hidden, batch, episode.visible.cases)
    earlier = {window.name: window.rule for window in hidden.windows[: place + 1]}
    for step in change.steps:
        if isinstance(step, Restore) and step.window not in earlier:
            message = f"window `{step.window}` has not begun by batch {batch} of {episode.id}"
            raise mistake("bad-change", step.span, message, f"Choose from: {', '.join(earlier)}.")

    draw = Draw(0, episode.id, None, batch)
    population = Population(plan.world, draw.entropy("population"))
    drafter = RuleSampler(plan.world, plan.mechanism, population, draw.stream("fork"), picky=True)
    windows = list(hidden.windows)
    try:
        windows[place] = replace(windows[place], rule=changed(drafter, change, windows[place].rule, earlier))
        for later in range(place + 1, len(windows)):
            origin = _origin(plan, windows, later)
            before, after, start = hidden.windows[origin].rule, windows[later].rule, windows[origin].rule
            if start != before:
                rule = _carried(before, after, start)
                rule = drafter.fitted(rule, change.span, recalibrate=before.knots != after.knots)
                windows[later] = replace(windows[later], rule=rule)
    except RejectedSample as rejection:
        message = f"in {episode.id}, {rejection.message}"
        raise mistake(rejection.code, rejection.span, message, rejection.hint) from None
    return replace(episode, certificate={}, hidden=replace(hidden, windows=tuple(windows)))


def _split(hidden: Hidden, batch: int, cases: int) -> tuple[Hidden, int]:
    """The same play with a window that starts at the batch, and that window's place."""
    place, played = 0, batch - 1
    while played >= hidden.windows[place].batches:
        played -= hidden.windows[place].batches
        place += 1
    if not played:
        return hidden, place
    whole, taken = hidden.windows[place], [window.name for window in hidden.windows]
    name = next(name for marks in count() if (name := f"from_b{batch}{'_' * marks}") not in taken)
    halves = (replace(whole, batches=played), ExploreWindow(name, whole.batches - played, whole.rule))
    hidden = replace(hidden, windows=(*hidden.windows[:place], *halves, *hidden.windows[place + 1 :]))
    if place == 0:
        kept, moved = hidden.first_cases[: played * cases], hidden.first_cases[played * cases :]
        later = {key: moved + rest for key, rest in hidden.later_cases.items()}
        hidden = replace(hidden, first_cases=kept, later_cases=later)
    return hidden, place + 1


def _origin(plan: ExplorePlan, windows: list[ExploreWindow], place: int) -> int:
    """The window whose rule the change before this one starts from: the last, unless it restores another."""
    changes = dict(
        zip((window.name for window in plan.timeline.windows[1:]), plan.timeline.changes, strict=True)
    )
    change = changes.get(windows[place].name)
    restored = [step.window for step in (change.steps if change else ()) if isinstance(step, Restore)]
    return [window.name for window in windows].index(restored[-1]) if restored else place - 1


def _carried(before: HiddenRule, after: HiddenRule, start: HiddenRule) -> HiddenRule:
    """`start`, changed as `before` was changed into `after`.

    An episode keeps its rules and not what each `any` chose, so a change is read off their difference.
    """
    if after == before:
        return start
    if after.family != before.family or start.family != before.family:
        return after
    if start.family == "formula":
        params = {name: value for name, value in after.params.items() if value != before.params[name]}
        source = start if after.evidence == before.evidence else after
        return replace(start, params=start.params | params, evidence=source.evidence, text=source.text)
    old, new = ({factor.field: factor for factor in rule.factors} for rule in (before, after))
    entrants = [factor for factor in after.factors if factor.field not in old]
    factors: list[Factor] = []
    for factor in start.factors:
        if factor.field in old and factor.field in new:
            factors.append(_carried_factor(old[factor.field], new[factor.field], factor))
        elif factor.field in old:
            factors += entrants[:1]
            entrants = entrants[1:]
        elif factor.field not in new:
            factors.append(factor)
    band = start.band if after.band == before.band else after.band
    return rebalanced(replace(start, factors=(*factors, *entrants) or after.factors, band=band))


def _carried_factor(before: Factor, after: Factor, start: Factor) -> Factor:
    if after.direction != before.direction:
        start = reversed_factor(start)
    if after.threshold != before.threshold:
        start = replace(start, threshold=after.threshold)
    if start.weight and before.weight and after.weight:
        start = replace(start, weight=start.weight * abs(after.weight / before.weight))
    return start
