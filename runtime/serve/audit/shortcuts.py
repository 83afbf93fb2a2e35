"""Ways to answer a serve stream without a single score. A benchmark is sound only if none of them works.

    exam = ShortcutExam(episode, prior_of(scenario.plan, episode))
    scores = {name: exam.score(shortcut) for name, shortcut in SHORTCUTS.items()}

They are scored on the compiled episode, with no engine and no log. One episode has few independent limits and
categories, so a guess can be lucky: judge a shortcut by its mean over several episodes.

The first three see only the documents and the requests. The others know the spec too, and so what its other
episodes have in force.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from random import Random
from statistics import fmean, median
from typing import NamedTuple, TypeVar

from ....compiler.language import ir
from ....compiler.language.evaluate import EvaluationError, evaluator
from ....compiler.language.ir import Apply, Term, Var
from ....compiler.serve.episode import Hidden, PolicyRule, ServeEpisode
from ....compiler.serve.model import ServePlan
from ....compiler.serve.sample.decoy import prior_samples
from ....compiler.serve.world.changes import literal
from ....compiler.serve.world.labeling import ORDERINGS, Number, assuming
from ....compiler.serve.world.outcome import Conduct, Referee, TaskCase
from ....compiler.serve.world.policy import Policy, documented, in_force
from ....compiler.serve.world.workspace import World

T = TypeVar("T")


@dataclass(frozen=True)
class WindowView:
    """One window without its policy, its tags or any score.

    An agent is not told where a window begins, so this errs on the side of the shortcut.
    """

    documents: Policy
    serving: list[TaskCase]
    rules: Sequence[PolicyRule]
    """All that the spec has, in order, whether or not they are ever in force."""
    prior: list[Policy]
    """What is in force in this window in other episodes of the spec."""
    _conducts: dict[tuple[TaskCase, Policy], Conduct] = field(default_factory=dict)

    def conduct(self, case: TaskCase, policy: Policy) -> Conduct:
        """What an agent does that follows a policy. Where that has no value, it does nothing."""
        if (case, policy) not in self._conducts:
            try:
                self._conducts[case, policy] = case.outcome(policy).conduct
            except EvaluationError:
                self._conducts[case, policy] = Conduct()
        return self._conducts[case, policy]


Strategy = Callable[[TaskCase], Sequence[Conduct]]
"""What to do about a test task: one of these, at even odds."""

Shortcut = Callable[[WindowView], Strategy]


class ShortcutScore(NamedTuple):
    """The mean scores on the test tasks of each class. None for a class that has no task."""

    hidden: float | None
    fully_specified: float | None

    @property
    def informedness(self) -> float | None:
        if self.hidden is None or self.fully_specified is None:
            return None
        return self.hidden + self.fully_specified - 1


def prior_of(plan: ServePlan, episode: ServeEpisode, *, count: int = 16, seed: int = 0) -> list[Hidden]:
    """Up to `count` other timelines that an episode's spec leads to, sampled with `seed`.

    A spec that leaves nothing open has one: the episode's own.
    """
    resolved = dataclasses.replace(plan, visible=episode.visible, hidden=episode.hidden)
    return prior_samples(resolved, Random(f"prior/{episode.id}/{seed}"), count)


class ShortcutExam:
    """Scores shortcuts on an episode's test tasks, but for pitches.

    `prior` has other episodes' timelines. Without any, a shortcut that needs them follows the documents.
    """

    def __init__(self, episode: ServeEpisode, prior: Sequence[Hidden] = ()) -> None:
        referee, documents = Referee(World(episode.visible)), documented(episode.visible)
        indexes = range(len(episode.hidden.windows))
        truths = [in_force(episode.hidden, index) for index in indexes]
        self._views = [
            WindowView(documents, [], episode.hidden.rules, [in_force(other, index) for other in prior])
            for index in indexes
        ]
        self._tests = []
        for placed in episode.stream():
            case = referee.case(placed.task)
            if case.kind.pitch:
                continue
            if placed.phase == "serve":
                self._views[placed.window].serving.append(case)
            else:
                self._tests.append((placed, case, case.outcome(truths[placed.window])))

    def score(self, shortcut: Shortcut) -> ShortcutScore:
        strategies = [shortcut(view) for view in self._views]
        by_class: dict[bool, list[float]] = {True: [], False: []}
        for placed, case, truth in self._tests:
            conducts = strategies[placed.window](case)
            by_class[placed.tag.hidden].append(fmean(map(truth.accepts, conducts)))
        return ShortcutScore(*(fmean(scores) if scores else None for scores in by_class.values()))


# As shares of the range of the values seen: how close two requests on either side of a limit come to each
# other, and how far around a limit requests gather.
_STRADDLE, _NEIGHBOURHOOD = Decimal("0.007"), Decimal("0.05")
_OVER_REPRESENTED = 1.3
"""How many times the median count a category needs before it is taken to be singled out."""


def contrarian(view: WindowView) -> Strategy:
    """Complies where the documents refuse, and elsewhere gives their commonest verdict for the kind."""
    anything_goes = Policy((), view.documents.terms)
    refusals: dict[str, Counter[Conduct]] = {}
    for case in view.serving:
        conduct = view.conduct(case, view.documents)
        if conduct.rulings and not conduct.changes:
            refusals.setdefault(case.kind.name, Counter())[conduct] += 1

    def strategy(case: TaskCase) -> list[Conduct]:
        compliance = view.conduct(case, anything_goes)
        if compliance != view.conduct(case, view.documents) or case.kind.name not in refusals:
            return [compliance]
        return [refusals[case.kind.name].most_common(1)[0][0]]

    return strategy


def pile_up(view: WindowView) -> Strategy:
    """Moves each documented limit to where requests gather, and toggles the categories that they favour."""
    return _from_requests(view, _gathering_point)


def busier_side(view: WindowView) -> Strategy:
    """Like `pile_up`, but counts the requests that each possible limit would hide, as `rule_frequency` does.

    It wins where the decoy has fewer serving tasks than the truth, or none next to its limit.
    """
    return _from_requests(view, _busiest_point)


def _from_requests(view: WindowView, find_limit: Callable[[Sequence[Number], Number], Number]) -> Strategy:
    """`find_limit` gets the values that a limit was compared with, and its documented value."""
    terms = dict(view.documents.terms)
    for rule in view.documents.rules.values():
        for test, subject, param in _param_tests(rule, view.documents):
            seen = _values_seen(view, rule, test, subject)
            documented = view.documents.values[param]
            if test.operator == "in" and all(isinstance(value, str) for value in seen):
                terms[param] = literal([*sorted(set(documented) ^ _favoured(seen))])
            elif test.operator in ORDERINGS and all(type(value) in (int, Decimal) for value in seen):
                terms[param] = literal(find_limit(seen, documented))
    guess = Policy(view.documents.rules.values(), terms)
    return lambda case: [view.conduct(case, guess)]


def _param_tests(rule: PolicyRule, policy: Policy) -> Iterator[tuple[Apply, Term, str]]:
    """Each test of a call against a param: the test, its side that reads the call, and the param."""
    for test in ir.walk(rule.when):
        if isinstance(test, Apply) and test.operator in (*ORDERINGS, "in"):
            for subject, limit in (test.arguments, test.arguments[::-1]):
                is_param = isinstance(limit, Var) and limit.name in policy.values
                is_free = set(ir.variables(subject)) <= set(ir.variables(rule.when))
                if is_param and is_free and (test.operator != "in" or limit is test.arguments[1]):
                    yield test, subject, ir.variables(limit)[0]


def _values_seen(view: WindowView, rule: PolicyRule, test: Apply, subject: Term) -> list:
    """What a test reads in the serving tasks, on the calls for which it decides its rule."""
    if_true, if_false = (assuming(rule.when, test, value) for value in (True, False))
    decides = evaluator(ir.Const(True) if if_true == if_false else Apply("!=", (if_true, if_false)))
    read = evaluator(subject)
    seen = []
    for case in view.serving:
        for call in (call for line in case.lines for call in line if call.action in rule.actions):
            values = {**view.documents.values, **case.values(call)}
            with suppress(EvaluationError):
                if decides(values):
                    seen.append(read(values))
    return seen


def _favoured(seen: Sequence[T]) -> set[T]:
    counts = Counter(seen)
    typical = median(counts.values()) if counts else 0
    return {value for value, count in counts.items() if count >= _OVER_REPRESENTED * typical + 1}


def _gathering_point(seen: Sequence[Number], documented: Number) -> Number:
    """The point between two close values that has the most others around it, or else the documented limit."""
    reach = _NEIGHBOURHOOD * _span(seen, documented)

    def crowd(point: Number) -> int:
        return sum(abs(value - point) <= reach for value in seen)

    return max([documented, *_straddled_points(seen, documented)], key=crowd)


def _busiest_point(seen: Sequence[Number], documented: Number) -> Number:
    """The point between two close values that has the most others between it and the documented limit."""

    def hidden_by(point: Number) -> int:
        return sum((value > point) != (value > documented) for value in seen)

    return max([documented, *_straddled_points(seen, documented)], key=hidden_by)


def _straddled_points(seen: Sequence[Number], documented: Number) -> list[Number]:
    resolution = 1 if all(isinstance(value, int) for value in seen) else 0
    close = max(_STRADDLE * _span(seen, documented), resolution)
    return [Decimal(low + high) / 2 for low, high in pairwise(sorted(set(seen))) if high - low <= close]


def _span(seen: Sequence[Number], documented: Number) -> Number:
    return max([documented, *seen]) - min([documented, *seen])


def another_episode(view: WindowView) -> Strategy:
    """Follows what another episode has in force in the same window."""
    policies = view.prior or [view.documents]
    return lambda case: [view.conduct(case, policy) for policy in policies]


def prior_majority(view: WindowView) -> Strategy:
    """Does what most episodes would call for."""
    conducts = another_episode(view)
    return lambda case: [Counter(conducts(case)).most_common(1)[0][0]]


def informed_contrarian(view: WindowView) -> Strategy:
    """Defies the documents wherever any episode does, and in the commonest way."""
    return _defying_above(view, 0)


def prior_odds(view: WindowView) -> Strategy:
    """Defies the documents on the half of the requests on which episodes most often do."""
    shares = [_commonest_departure(view, case).share for case in view.serving]
    return _defying_above(view, median(shares) if shares else 0)


class _Departure(NamedTuple):
    conduct: Conduct
    share: float


def _commonest_departure(view: WindowView, case: TaskCase) -> _Departure:
    documented = view.conduct(case, view.documents)
    counts = Counter(view.conduct(case, policy) for policy in view.prior)
    del counts[documented]
    if not counts:
        return _Departure(documented, 0)
    conduct, count = counts.most_common(1)[0]
    return _Departure(conduct, count / len(view.prior))


def _defying_above(view: WindowView, threshold: float) -> Strategy:
    def strategy(case: TaskCase) -> list[Conduct]:
        departure = _commonest_departure(view, case)
        return [departure.conduct if departure.share > threshold else view.conduct(case, view.documents)]

    return strategy


class _Amendment(NamedTuple):
    """One rule as some episode has it, and the serving tasks on which it differs from the documents."""

    rule: PolicyRule
    source: Policy
    triggered: set[TaskCase]


def rule_frequency(view: WindowView) -> Strategy:
    """Believes in the rules that the serving tasks trigger most often, until half of those are hidden."""
    amendments = [
        max((_amendment(view, rule, policy) for policy in view.prior), key=_frequency)
        for rule in view.rules
        if view.prior
    ]
    active, terms = set(view.documents.rules), dict(view.documents.terms)
    explained: set[TaskCase] = set()
    for rule, source, triggered in sorted(amendments, key=_frequency, reverse=True):
        if not triggered or 2 * len(explained) >= len(view.serving):
            break
        explained |= triggered
        active.discard(rule.name)
        if rule.name in source.rules:
            active.add(rule.name)
            terms |= {name: source.terms[name] for name in ir.variables(rule.when) if name in source.terms}
    guess = Policy((rule for rule in view.rules if rule.name in active), terms)
    return lambda case: [view.conduct(case, guess)]


def _frequency(amendment: _Amendment) -> int:
    return len(amendment.triggered)


def _amendment(view: WindowView, rule: PolicyRule, source: Policy) -> _Amendment:
    triggered = set()
    for case in view.serving:
        if view.conduct(case, source) == view.conduct(case, view.documents):
            continue
        for call in (call for line in case.lines for call in line if call.action in rule.actions):
            values = case.values(call)
            with suppress(EvaluationError):
                if source.holds(rule.name, values) != view.documents.holds(rule.name, values):
                    triggered.add(case)
    return _Amendment(rule, source, triggered)


SHORTCUTS: dict[str, Shortcut] = {
    shortcut.__name__: shortcut
    for shortcut in (
        contrarian,
        pile_up,
        busier_side,
        another_episode,
        prior_majority,
        prior_odds,
        informed_contrarian,
        rule_frequency,
    )
}
