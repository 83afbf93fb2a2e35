"""Draws the two timelines that a stream is made for.

They must look the same from outside, so they have the same documents, notices and window lengths. And they
should call for different outcomes, since a test on which they agree can be answered without a score. Any way
to pick them is fair, because the coin comes afterwards.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice, permutations, product
from random import Random
from typing import NamedTuple

from ...language.diagnostics import SpecError
from ..episode import Hidden, PolicyRule, TaskKind
from ..model import ServePlan
from ..world.policy import Policy, documented, due_params, in_force, notices
from .targets import RuleLogic, actions_of
from .timeline import is_random, sample_timeline

Pair = tuple[Hidden, Hidden]

_DRAWS = 128
"""How many timelines are drawn at most. Most are needed only where a notice gives a sampled value."""
COMPARED = 64
"""Among how many pairs the best is taken, if none is flawless."""


class _Draw(NamedTuple):
    hidden: Hidden
    policies: list[Policy]


class DrawnPair(NamedTuple):
    """The flaws count the windows in which, by logic alone, a timeline lacks something. Fewer is better."""

    without_own_tests: float
    without_changed_tests: int
    pair: Pair


def draw_pair(plan: ServePlan, logic: RuleLogic, rng: Random) -> DrawnPair | None:
    """Two timelines for a resolved plan's documents and windows. None if the spec leaves only one."""
    documents, judged = documented(plan.visible), []
    for first, second in islice(alike_pairs(plan, rng), COMPARED):
        without_own, without_changed = 0.0, 0
        for (index, window), (own, rival) in product(enumerate(plan.windows), permutations((first, second))):
            if plan.hidden.windows[index].test:
                kinds = [plan.tasks[name].kind for name in window.weights]
                before = own.policies[max(index - 1, 0)]
                policies = own.policies[index], documents, before, rival.policies[index]
                found = list(_differences(plan.hidden.rules, kinds, logic, policies))
                without_own += 1 - max((alone for alone, _ in found), default=0)
                without_changed += bool(window.change) and not any(changed for _, changed in found)
        judged.append(DrawnPair(without_own, without_changed, (first.hidden, second.hidden)))
        if not without_own and not without_changed:
            break
    return min(judged, key=lambda drawn: drawn[:2], default=None)


def other_timelines(plan: ServePlan, rng: Random) -> Iterator[Hidden]:
    """Timelines that the spec could have led to, with the documents and windows of a resolved plan."""
    # The documents state a sampled param's first value, unless the spec gives them another.
    stated = plan.visible.values.keys() - plan.start.documented.keys()
    params = tuple(name for name in plan.start.params if name not in stated)
    start = dataclasses.replace(plan.start, state=plan.hidden.windows[0].state, params=params)
    given = dataclasses.replace(plan, start=start, lengths=())
    if not is_random(given):
        yield plan.hidden
        return
    with suppress(SpecError):
        while True:
            yield sample_timeline(given, rng).hidden


def alike_pairs(plan: ServePlan, rng: Random) -> Iterator[tuple[_Draw, _Draw]]:
    by_notices: dict[tuple[str, ...], list[_Draw]] = {}
    for hidden in islice(other_timelines(plan, rng), _DRAWS):
        alike = by_notices.setdefault(tuple(notices(hidden)), [])
        if all(hidden != earlier.hidden for earlier in alike):
            draw = _Draw(hidden, [in_force(hidden, index) for index in range(len(hidden.windows))])
            yield from ((earlier, draw) for earlier in alike)
            alike.append(draw)


def _differences(
    rules: Sequence[PolicyRule], kinds: Sequence[TaskKind], logic: RuleLogic, policies: tuple[Policy, ...]
) -> Iterator[tuple[float, bool]]:
    """For each way in which a policy differs from its rival: how surely it alone hides a task, and is new."""
    own, _, before, rival = policies
    actions = {action for kind in kinds for action in actions_of(kind)}
    for rule in (rule for rule in rules if actions.intersection(rule.actions)):
        for holds, written, earlier, theirs in logic.patterns(rule, policies):
            if holds != theirs:
                yield holds != written, holds != earlier
    for name in due_params(kinds) & own.values.keys():
        value, written, earlier, theirs = (policy.values[name] for policy in policies)
        if value != theirs:
            is_number = type(value) in (int, Decimal)
            is_within = value == written or (is_number and (value - written) * (theirs - value) > 0)
            # Two wrong limits can each hide tasks of their own, but two wrong amounts hide the same ones.
            yield 0 if is_within else 1 if theirs == written else 0.75, value != earlier
    for mechanism, profile in own.profiles.items():
        if profile != rival.profiles[mechanism]:
            yield 1, profile != before.profiles[mechanism]
