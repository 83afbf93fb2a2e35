"""Sampling one episode: certified rules, the lengths of their windows, and each branch's cases.

This is rejection sampling, in three stages.

1. **Lengths.** Each window gets its number of batches.
2. **Rules.** A large population of cases is sampled, and a first rule is calibrated on it. The certifier
   measures the rule on that population: is every action needed, and does every factor matter? Each later
   window's changes are then resolved and certified in turn, which also bounds the share of cases that flip.
   A rejected change is sampled again a few times before the search goes back to a new first rule, and after
   many first rules to a new population. If nothing passes, the most frequent rejection is the diagnostic.
   The population is always the declared one: a shift of `typical` moves only the cases of stage 3.
3. **Cases.** Each window has a fresh pool of cases, and each branch takes from it the share of flips that it
   asks for.

Every stage has random streams of its own, named after their purpose. So one more branch, or other window
lengths, leave the rules of a seed as they were.
"""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..language.diagnostics import SpecError, spec_error
from ..scenario import SampleKey
from ..timeline.changes import resolve_window
from ..timeline.model import RejectedSample, ResolvedWindow, WindowPlan, check_notice, sample_lengths
from .certificate import Certified, Certifier, figures
from .changes import RuleSemantics
from .episode import (
    FIXED_RULES,
    Case,
    ExploreEpisode,
    ExploreWindow,
    Family,
    Hidden,
    HiddenRule,
    RuleEdit,
    Visible,
)
from .expressions import cost
from .mechanism import Floats, best_actions, exact_params
from .model import ExplorePlan, ExploreTimeline, Formula, Setting, Variant
from .population import Population, sample
from .sample_rules import RuleSampler

_STARTS = 40
"""First rules that are tried on one population. A fixed rule near a bound may pass on the next."""
_RETRIES = 6
"""Samples of one change before the search starts over."""
_PATIENCE = 3000
"""Rejected rules before the search gives up. A long formula gets fewer."""
_LARGEST_POOL = 50_000


class _CertifiedWindow(NamedTuple):
    resolved: ResolvedWindow[HiddenRule, RuleEdit]
    certified: Certified


def sample_episode(plan: ExplorePlan, sample_key: SampleKey) -> ExploreEpisode:
    """One certified episode. Raises `SpecError`, naming what rejected most samples, if there is none."""
    lengths = _sample_lengths(plan.timeline, sample_key.stream("windows"))
    found = _RuleSearch(plan, plan.timeline.windows[: len(lengths)], sample_key).run()
    rules = [window.certified for window in found]
    windows = tuple(
        ExploreWindow(window.name, length, window.state, window.edits, window.notice)
        for (window, _), length in zip(found, lengths, strict=True)
    )
    fields = list(plan.world.fields)
    sample_key.stream("fields").shuffle(fields)
    visible = Visible(
        role=plan.role,
        brief=plan.brief,
        fields=tuple(fields),
        actions=plan.actions,
        constraints=tuple(each.constraint for each in plan.world.requirements),
        show_ranges=plan.show_ranges,
        batches=sum(lengths),
        cases=plan.timeline.cases,
        probes=plan.timeline.probes,
        open_ended=plan.mechanism.formula is not None,
    )
    case_sampler = _CaseSampler(plan, sample_key, visible)
    hidden = Hidden(
        windows=windows,
        branches=tuple(variant.branch for variant in plan.variants),
        first_cases=_rows(case_sampler.pool(windows[0], lengths[0] * visible.cases)),
        later_cases=case_sampler.later_cases(windows, [certified.flips for certified in rules[1:]]),
    )
    return ExploreEpisode(
        id=sample_key.id,
        scenario=sample_key.scenario,
        labels=plan.labels | {"family": windows[0].rule.family},
        certificate=figures(rules) | ({FIXED_RULES: 1.0} if plan.has_fixed_rules else {}),
        visible=visible,
        hidden=hidden,
    )


def _sample_lengths(timeline: ExploreTimeline, rng: random.Random) -> list[int]:
    """The batches of each window that an episode has."""
    if timeline.changes is None:
        return sample_lengths(timeline.lengths, timeline.batches, rng)
    # The window that is sampled first tends to be the longest, which would crowd the changes to the end.
    order = list(range(rng.randint(*timeline.changes) + 1))
    rng.shuffle(order)
    lengths = sample_lengths([timeline.lengths[position] for position in order], timeline.batches, rng)
    return [length for _, length in sorted(zip(order, lengths, strict=True))]


class _RuleSearch:
    """Certifies window by window, so that a late change which fails does not waste the earlier ones."""

    def __init__(
        self, plan: ExplorePlan, windows: Sequence[WindowPlan[Setting]], sample_key: SampleKey
    ) -> None:
        self._plan = plan
        self._windows = windows
        self._sample_key = sample_key
        self._family: Family = plan.mechanism.families[sample_key.index % len(plan.mechanism.families)]
        self._rejections: list[RejectedSample] = []
        self._tried = 0

    def run(self) -> list[_CertifiedWindow]:
        plan, rng = self._plan, self._sample_key.stream("rules")
        budget = _budget(plan)
        for turn in range(_PATIENCE // (2 * _STARTS)):
            population = Population(plan.world, self._sample_key.entropy(f"population/{turn}"))
            sampler = RuleSampler(plan.world, plan.mechanism, population, rng, prefers_correlated=turn == 0)
            certifier = Certifier(plan, population)
            for _ in range(_STARTS):
                if found := self._attempt(sampler, certifier):
                    return found
                if self._tried >= budget:
                    raise self._failure()
        raise self._failure()

    def _attempt(self, sampler: RuleSampler, certifier: Certifier) -> list[_CertifiedWindow] | None:
        found: list[_CertifiedWindow] = []
        for window in self._windows:
            for _ in range(_RETRIES if found else 1):
                self._tried += 1
                try:
                    if found:
                        found.append(_later_window(sampler, certifier, window, found))
                    else:
                        found.append(self._first_window(sampler, certifier))
                    break
                except RejectedSample as rejection:
                    self._rejections.append(rejection.with_traceback(None))
            else:
                return None
        return found

    def _first_window(self, sampler: RuleSampler, certifier: Certifier) -> _CertifiedWindow:
        windows = self._plan.timeline.windows
        next_steps = next((window.steps for window in windows if window.changes), [])
        replaceable = any(step.verb == "replace" and not step.target for step in next_steps)
        rule = sampler.first(self._family, replaceable=replaceable)
        certified = certifier.certify(rule, windows[0].name, self._plan.mechanism.span, None)
        return _CertifiedWindow(ResolvedWindow(windows[0].name, rule), certified)

    def _failure(self) -> SpecError:
        by_cause: dict[tuple[str, int], list[RejectedSample]] = {}
        for rejection in self._rejections:
            by_cause.setdefault((rejection.code, id(rejection.span)), []).append(rejection)
        most = max(by_cause.values(), key=len)
        typical = sorted(most, key=lambda rejection: rejection.gap)[len(most) // 2]
        tally = (
            f"{len(most):,} of {len(self._rejections):,} samples for {self._sample_key.id} failed like this"
        )
        return spec_error(typical.code, typical.span, f"{typical.message} ({tally})", typical.hint)


def _later_window(
    sampler: RuleSampler, certifier: Certifier, plan: WindowPlan[Setting], found: Sequence[_CertifiedWindow]
) -> _CertifiedWindow:
    before = found[-1].certified
    if not plan.changes:
        return _CertifiedWindow(ResolvedWindow(plan.name, before.rule), before._replace(flips=None))
    span = plan.changes[-1].span
    earlier = [window.resolved for window in found]
    if any(edit.verb == "replace" for window in earlier for edit in window.edits):
        # A factor's correlated successor is the one that it replaced, so the rule would only swing back.
        sampler = dataclasses.replace(sampler, prefers_correlated=False)
    resolved = resolve_window(RuleSemantics(sampler, span), plan, before.rule, earlier, sampler.rng)
    check_notice(plan, exact_params(resolved.state))
    if _keeps_rule(plan, before.rule, resolved.state):
        return _CertifiedWindow(resolved, before._replace(rule=resolved.state, flips=None))
    return _CertifiedWindow(resolved, certifier.certify(resolved.state, plan.name, span, before))


def _keeps_rule(plan: WindowPlan[Setting], before: HiddenRule, after: HiddenRule) -> bool:
    """Whether a window's changes only post a notice or shift the cases, so that no case is meant to flip."""
    if all(change.is_only_a_notice for change in plan.changes):
        return True
    return after.typical != before.typical and replace(after, typical=before.typical) == before


def _budget(plan: ExplorePlan) -> int:
    """How many rules to try, so that failure takes seconds however costly a rule is to evaluate."""
    windows = plan.timeline.windows
    values = [step.value.value for window in windows for step in window.steps if step.value]
    formulas = [each for each in (plan.mechanism.formula, *values) if isinstance(each, Formula)]
    factors = len(plan.world.fields) if formulas else plan.mechanism.active[1]
    operations = max((3 * cost(formula.term) for formula in formulas), default=8 * factors)
    # The certifier evaluates a rule once as it is, and once more for each factor.
    affordable = 400_000 // (operations * (factors + 1))
    return min(_PATIENCE, max(20, affordable)) + len(windows) - 1


class _CaseSampler:
    """Samples each window's cases from a pool that does not depend on which branches there are."""

    def __init__(self, plan: ExplorePlan, sample_key: SampleKey, visible: Visible) -> None:
        self._plan = plan
        self._sample_key = sample_key
        self._visible = visible

    def pool(self, window: ExploreWindow, size: int) -> Floats:
        """Fresh cases, with their fields in the order that the agent sees."""
        world = self._plan.world
        cases = sample(
            world.shifted(window.rule.typical), self._sample_key.entropy(f"cases/{window.name}"), size
        )
        return cases[:, [world.fields.index(field) for field in self._visible.fields]]

    def later_cases(
        self, windows: Sequence[ExploreWindow], flips: Sequence[float | None]
    ) -> dict[str, tuple[Case, ...]]:
        """`flips` has each later window's share of flips, or None if no change leads to it."""
        variants = {variant.branch.cases: variant for variant in self._plan.variants}
        cases: dict[str, tuple[Case, ...]] = dict.fromkeys(variants, ())
        for before, window, rate in zip(windows, windows[1:], flips, strict=False):
            count = window.batches * self._visible.cases
            pool = self.pool(window, _pool_size(count, rate or 0.0))
            old, new = (best_actions(each.rule, self._visible, pool) for each in (before, window))
            for key, variant in variants.items():
                rng = self._sample_key.stream(f"cases/{window.name}/{key}")
                if variant.flips is None or rate is None:
                    rows = rng.sample(range(len(pool)), count)
                else:
                    rows = _with_flips(variant, old != new, count, rng, window.name)
                cases[key] += _rows(pool[rows])
        return cases


def _pool_size(count: int, flip_share: float) -> int:
    """Enough for a branch that takes all its cases from the rarer kind, flips or others."""
    rarer = max(min(flip_share, 1 - flip_share), 0.02)
    return min(int(3 * count / rarer) + 256, _LARGEST_POOL)


def _with_flips(
    variant: Variant, flipped: np.ndarray, count: int, rng: random.Random, window: str
) -> list[int]:
    """Rows of a pool. Each is a flip independently, so that no batch has a quota that an agent could use."""
    assert variant.flips is not None
    wanted = [rng.random() < variant.flips for _ in range(count)]
    chosen = {}
    for kind in (False, True):
        rows, needed = np.flatnonzero(flipped == kind).tolist(), wanted.count(kind)
        if needed and not rows:
            which = "no" if kind else "every"
            message = f"{which} case flips in window `{window}`, so this branch cannot be sampled"
            raise spec_error("flips", variant.span, message, "Remove its `flips`, or alter the change.")
        chosen[kind] = rng.sample(rows, needed) if needed <= len(rows) else rng.choices(rows, k=needed)
    return [chosen[kind].pop() for kind in wanted]


def _rows(cases: Floats) -> tuple[Case, ...]:
    return tuple(map(tuple, cases.tolist()))
