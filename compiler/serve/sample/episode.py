"""Samples one certified stream for two timelines, and then tosses the coin."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, islice

from msgspec.structs import replace

from ...language.diagnostics import SpecError
from ...scenario import SampleKey
from ...tables.sample import RowSampler
from ..episode import MOST_UNEARNED, PHASES, UNEARNED, Hidden, ServeEpisode, Visible
from ..model import QUOTAS, ServePlan
from ..world.labeling import WindowPolicies
from ..world.policy import documented
from ..world.workspace import World
from .certificate import check_constant, check_rules, check_tasks, figures, unearned
from .given import given_stream
from .natural import natural_stream
from .pair import Pair, draw_pair
from .rejection import SampledTask, SamplingContext
from .slots import EVEN, SlotAllocator, Tally
from .targets import RuleLogic
from .timeline import check_wording, resolved_plans
from .window import WindowSampler

_PAIRS = 6
"""How many pairs are tried, before a timeline is paired with itself."""
_WORLDS = 3
"""How often the shared rows are sampled, since by bad luck they may lack a row that some rule needs."""
_WASTED_WORK, _WASTED_WORK_PER_TASK = 500_000, 300
"""The `SamplingContext.work` that an episode's failed attempts may take: several times a whole stream's."""


def sample_episode(plan: ServePlan, key: SampleKey) -> ServeEpisode:
    """Raises `SpecError`, with what rejected most samples, if no stream meets the quotas and certificate."""
    if plan.given:
        episodes = _certified(plan, *given_stream(plan, plan.given, key), key)
    else:
        search = _StreamSearch(plan, key)
        episodes = search.for_a_pair() or search.for_one_timeline()
    # The coin comes last, so nothing that was sampled, certified or rejected can depend on it.
    return key.stream("coin").choice(episodes)


class _StreamSearch:
    """A faulty spec fails for every pair, timeline and world, so all failures share one budget."""

    def __init__(self, plan: ServePlan, key: SampleKey) -> None:
        self._plan, self._key, self._logic = plan, key, RuleLogic(World(plan.visible))
        tasks = sum(window.serve + window.test for window in plan.hidden.windows)
        self._budget = _WASTED_WORK + _WASTED_WORK_PER_TASK * tasks

    def for_a_pair(self) -> list[ServeEpisode]:
        """An episode for each of two timelines, with one visible half. Empty if no two can be certified."""
        plan = self._plan
        is_even = all(window.hidden in (None, EVEN) for window in plan.windows)
        found: list[list[ServeEpisode]] = []
        for attempt in range(_PAIRS if plan.sampling == QUOTAS else 0):
            rng = self._key.stream(f"pair/{attempt}")
            with suppress(SpecError):  # If the spec is at fault, one timeline alone shows that best.
                resolved = next(resolved_plans(plan, rng))
                if self._budget < 0 or not (drawn := draw_pair(resolved, self._logic, rng)):
                    break
                found.append(self._attempt(resolved, drawn.pair, RowSampler(plan.plans, rng)))
                # The rows may have no room for the tasks that logic promised, and another pair more luck.
                if _unearned(found[-1]) <= MOST_UNEARNED or drawn.without_own_tests or not is_even:
                    break
        return min(found, key=_unearned, default=[])

    def for_one_timeline(self) -> list[ServeEpisode]:
        plan = self._plan
        failures: list[SpecError] = []
        has_shared_rows = any(table.shared and not table.file for table in plan.tables.values())
        timelines = resolved_plans(plan, self._key.stream("timeline"))
        # Without quotas no choice is unlucky, and sampling again would only repeat the error.
        for resolved in islice(timelines, None if plan.sampling == QUOTAS else 1):
            for attempt in range(_WORLDS if has_shared_rows else 1):
                rows = RowSampler(plan.plans, self._key.stream(f"stream/{attempt}"))
                try:
                    return self._attempt(resolved, (resolved.hidden, resolved.hidden), rows)
                except SpecError as failure:
                    failures.append(failure)
                if self._budget < 0:
                    raise failures[0]
        raise failures[0]

    def _attempt(self, plan: ServePlan, pair: Pair, rows: RowSampler) -> list[ServeEpisode]:
        for hidden in pair:
            check_wording(plan, hidden)
        context = SamplingContext(plan, rows)
        try:
            if plan.sampling != QUOTAS:
                return [natural_stream(context, self._key)]
            return _episodes(context, pair, self._logic, self._key)
        except SpecError:
            self._budget -= context.work
            raise


def _unearned(episodes: list[ServeEpisode]) -> float:
    return episodes[0].certificate.get(UNEARNED, 0)


def _episodes(context: SamplingContext, pair: Pair, logic: RuleLogic, key: SampleKey) -> list[ServeEpisode]:
    plan, documents = context.plan, documented(context.visible)
    check_tasks(context)
    windows = []
    for index in range(len(plan.windows)):
        first, second = (WindowPolicies(context.visible, hidden, index, documents) for hidden in pair)
        windows.append(WindowSampler(context, index, (first, first if pair[0] is pair[1] else second), logic))
    idle = tuple(check_rules(windows))

    tallies = {phase: Tally(plan.bounds) for phase in PHASES}
    stream: list[SampledTask] = []
    while windows:
        window = windows.pop(0)  # The garbage collector need not go through what its search kept.
        serving = SlotAllocator(window, "serve", tallies["serve"]).sample()
        window.learn(serving)
        tests = SlotAllocator(window, "test", tallies["test"]).sample()
        window.check_kinds([*serving, *tests])
        stream += [*serving, *tests]
    check_constant(tallies["test"], plan.bounds)
    return _certified(plan, context.visible, [replace(hidden, idle=idle) for hidden in pair], stream, key)


def _certified(
    plan: ServePlan, visible: Visible, timelines: Sequence[Hidden], stream: list[SampledTask], key: SampleKey
) -> list[ServeEpisode]:
    """An episode for each timeline. With only one there is no coin, and so no bound."""
    visible = replace(visible, tasks=tuple(found.task for found in stream))
    are_tests = (is_test for w in timelines[0].windows for is_test in [False] * w.serve + [True] * w.test)
    # A tool that reads what the timelines disagree on may show the coin, so then nothing is proved.
    is_shown = any(len({repr(label.outcome.params) for label in found.labels}) > 1 for found in stream)
    bound = {UNEARNED: round(unearned([*compress(stream, are_tests)]), 4)}
    if is_shown or len(timelines) == 1:
        bound = {}
    return [
        ServeEpisode(
            id=key.id,
            scenario=plan.name,
            labels=plan.labels,
            certificate=figures(hidden, [found.labels[own] for found in stream]) | bound,
            visible=visible,
            hidden=replace(hidden, tags=tuple(found.labels[own].tag for found in stream)),
        )
        for own, hidden in enumerate(timelines)
    ]
