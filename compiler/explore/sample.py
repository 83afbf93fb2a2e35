"""Drawing one episode: certified rules, the lengths of their windows, and each branch's cases."""

from __future__ import annotations

import random
from collections.abc import Sequence

import numpy as np

from ..language.diagnostics import SpecError, mistake
from ..scenario import Draw
from .certificate import Certified, Certifier, figures
from .changes import changed
from .check.expressions import cost
from .episode import Case, ExploreEpisode, ExploreWindow, Family, Hidden, Visible
from .mechanism import Floats, best_actions
from .model import Assign, Change, ExplorePlan, ExploreTimeline, Formula, Move, Variant
from .population import Population, sample
from .sample_rules import RejectedSample, RuleSampler

_STARTS = 40
"""First rules that are tried on one population. A fixed rule near a bound may pass on the next."""
_RETRIES = 6
"""Draws of one change before the search starts over."""
_PATIENCE = 3000
"""Rejected rules before the search gives up. A long formula gets fewer."""
_LARGEST_POOL = 50_000


def draw_episode(plan: ExplorePlan, draw: Draw) -> ExploreEpisode:
    """One certified episode. Raises `SpecError`, naming what rejected most draws, if there is none."""
    rules = _Search(plan, draw).run()
    lengths = _lengths(plan.timeline, draw.stream("windows"))
    windows = tuple(
        ExploreWindow(stretch.name, length, certified.rule)
        for stretch, length, certified in zip(plan.timeline.windows, lengths, rules, strict=True)
    )
    fields = list(plan.world.fields)
    draw.stream("fields").shuffle(fields)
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
    dealer = _Dealer(plan, draw, visible)
    hidden = Hidden(
        windows=windows,
        branches=tuple(variant.branch for variant in plan.variants),
        first_cases=_rows(dealer.pool(windows[0], lengths[0] * visible.cases)),
        later_cases=dealer.later_cases(windows, [certified.flips or 0.0 for certified in rules[1:]]),
    )
    return ExploreEpisode(
        id=draw.id,
        scenario=draw.scenario,
        labels={"domain": plan.domain, "family": windows[0].rule.family},
        certificate=figures(rules),
        visible=visible,
        hidden=hidden,
    )


class _Search:
    """Certifies window by window, so that a late change which fails does not waste the earlier ones."""

    def __init__(self, plan: ExplorePlan, draw: Draw) -> None:
        self._plan = plan
        self._draw = draw
        self._family: Family = plan.mechanism.families[draw.index % len(plan.mechanism.families)]
        self._rejections: list[RejectedSample] = []
        self._tried = 0

    def run(self) -> list[Certified]:
        plan, rng = self._plan, self._draw.stream("rules")
        patience = _patience(plan)
        for turn in range(_PATIENCE // (2 * _STARTS)):
            population = Population(plan.world, self._draw.entropy(f"population/{turn}"))
            drafter = RuleSampler(plan.world, plan.mechanism, population, rng, picky=turn == 0)
            certifier = Certifier(plan, population)
            for _ in range(_STARTS):
                if found := self._attempt(drafter, certifier):
                    return found
                if self._tried >= patience:
                    raise self._failure()
        raise self._failure()

    def _attempt(self, drafter: RuleSampler, certifier: Certifier) -> list[Certified] | None:
        found: list[Certified] = []
        for change in (None, *self._plan.timeline.changes):
            for _ in range(_RETRIES if change else 1):
                self._tried += 1
                try:
                    found.append(self._next(drafter, certifier, change, found))
                    break
                except RejectedSample as rejection:
                    self._rejections.append(rejection.with_traceback(None))
            else:
                return None
        return found

    def _next(
        self, drafter: RuleSampler, certifier: Certifier, change: Change | None, found: list[Certified]
    ) -> Certified:
        timeline = self._plan.timeline
        name = timeline.windows[len(found)].name
        if change is None:
            steps = timeline.changes[0].steps if timeline.changes else ()
            replaceable = any(isinstance(s, Move) and s.verb == "replace" and not s.successor for s in steps)
            rule = drafter.first(self._family, replaceable=replaceable)
            return certifier.certify(rule, name, self._plan.mechanism.span, None)
        earlier = {window.name: each.rule for window, each in zip(timeline.windows, found, strict=False)}
        return certifier.certify(
            changed(drafter, change, found[-1].rule, earlier), name, change.span, found[-1]
        )

    def _failure(self) -> SpecError:
        alike: dict[tuple[str, int], list[RejectedSample]] = {}
        for rejection in self._rejections:
            alike.setdefault((rejection.code, id(rejection.span)), []).append(rejection)
        most = max(alike.values(), key=len)
        typical = sorted(most, key=lambda rejection: rejection.gap)[len(most) // 2]
        tally = f"{len(most):,} of {len(self._rejections):,} draws for {self._draw.id} failed like this"
        return mistake(typical.code, typical.span, f"{typical.message} ({tally})", typical.hint)


def _patience(plan: ExplorePlan) -> int:
    """How many rules to try, so that failure takes seconds however costly a rule is to evaluate."""
    values = [
        step.value for change in plan.timeline.changes for step in change.steps if isinstance(step, Assign)
    ]
    formulas = [each for each in (plan.mechanism.formula, *values) if isinstance(each, Formula)]
    factors = len(plan.world.fields) if formulas else plan.mechanism.active[1]
    steps = max((3 * cost(formula.term) for formula in formulas), default=8 * factors)
    return min(_PATIENCE, max(20, 400_000 // (steps * (factors + 1)))) + len(plan.timeline.changes)


def _lengths(timeline: ExploreTimeline, rng: random.Random) -> list[int]:
    """Each window's batches, within its range and such that the later ones can still make up the total."""
    lengths: list[int] = []
    for place, (_, (least, most)) in enumerate(timeline.windows):
        if timeline.batches is not None:
            left, later = timeline.batches - sum(lengths), timeline.windows[place + 1 :]
            least = max(least, left - sum(window.batches[1] for window in later))
            most = min(most, left - sum(window.batches[0] for window in later))
        lengths.append(rng.randint(least, most))
    return lengths


class _Dealer:
    """Deals each window's cases from a pool that does not depend on which branches there are."""

    def __init__(self, plan: ExplorePlan, draw: Draw, visible: Visible) -> None:
        self._plan = plan
        self._draw = draw
        self._visible = visible

    def pool(self, window: ExploreWindow, size: int) -> Floats:
        """Fresh cases, with their fields in the order that the agent sees."""
        world = self._plan.world
        cases = sample(world, self._draw.entropy(f"cases/{window.name}"), size)
        return cases[:, [world.fields.index(field) for field in self._visible.fields]]

    def later_cases(
        self, windows: Sequence[ExploreWindow], flips: Sequence[float]
    ) -> dict[str, tuple[Case, ...]]:
        variants = {variant.branch.cases: variant for variant in self._plan.variants}
        dealt: dict[str, tuple[Case, ...]] = dict.fromkeys(variants, ())
        for before, window, rate in zip(windows, windows[1:], flips, strict=False):
            count = window.batches * self._visible.cases
            pool = self.pool(
                window, min(int(3 * count / max(min(rate, 1 - rate), 0.02)) + 256, _LARGEST_POOL)
            )
            old, new = (best_actions(each.rule, self._visible, pool) for each in (before, window))
            for key, variant in variants.items():
                rng = self._draw.stream(f"cases/{window.name}/{key}")
                dealt[key] += _rows(pool[_deal(variant, old != new, count, rng, window.name)])
        return dealt


def _deal(variant: Variant, flipped: np.ndarray, count: int, rng: random.Random, window: str) -> list[int]:
    """Rows of a pool. Each is a flip by its own chance, so that no batch has a telltale quota."""
    if variant.flips is None:
        return rng.sample(range(len(flipped)), count)
    wanted = [rng.random() < variant.flips for _ in range(count)]
    hands = {}
    for kind in (False, True):
        rows, needed = np.flatnonzero(flipped == kind).tolist(), wanted.count(kind)
        if needed and not rows:
            message = (
                f"{'no' if kind else 'every'} case flips in window `{window}`, so this branch cannot be dealt"
            )
            raise mistake("flips", variant.span, message, "Remove its `flips`, or alter the change.")
        hands[kind] = rng.sample(rows, needed) if needed <= len(rows) else rng.choices(rows, k=needed)
    return [hands[kind].pop() for kind in wanted]


def _rows(cases: Floats) -> tuple[Case, ...]:
    return tuple(map(tuple, cases.tolist()))
