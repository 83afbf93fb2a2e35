"""The decoy: a second timeline of policies, which is never in force and gets tasks as the true one does.

A stream has to show where the truth departs from the documents, so its requests gather at those limits and
categories. If they gathered nowhere else, an agent could read the policy off them without a single score. So
the Fully Specified tasks are the ones that would be hidden under the decoy. The decoy is another sample of
the spec's own prior, which makes the two exchangeable: the requests show two policies, and only scores say
which is in force. It is one whole timeline, since a decoy that changed with every window would stand out from
a truth that lasts.

Where the prior always departs from the documents in the same way, as a fixed timeline does, another sample
would only repeat the truth. There the decoy is invented: a limit is mirrored at its documented value, and a
category is exchanged for another. That misleads an agent that reads requests, unless it knows the spec.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from random import Random

from msgspec.structs import replace

from ...language import ir
from ...language.diagnostics import SpecError
from ...language.evaluate import evaluator
from ...language.ir import Apply, Const, Exact, Items, Term
from ..episode import Hidden, PolicyRule, PolicyState, Visible
from ..model import ServePlan
from ..world.changes import literal
from ..world.labeling import ORDERINGS, Number
from .timeline import is_random, sample_timeline

_PRIOR_SAMPLES = 16

Departures = dict[str, frozenset[str]]
"""The components in which a policy departs from the documents, each with the ways in which it does."""


@dataclass(frozen=True)
class Decoy:
    """A decoy's timeline, with what the samples of the prior showed of the components."""

    hidden: Hidden
    uncertain: tuple[frozenset[str], ...]
    """By window, those of which the spec does not tell whether or how they depart from the documents."""
    hideable: frozenset[str]
    """Those that depart from the documents in some window of some sample."""


def sample_decoy(plan: ServePlan, rng: Random) -> Decoy:
    """A decoy for the timeline that a plan has been resolved to."""
    comparer = _Comparer(plan)
    truth = comparer.departures(plan.hidden)
    samples = [(hidden, comparer.departures(hidden)) for hidden in prior_samples(plan, rng, _PRIOR_SAMPLES)]
    uncertain, hideable = [], frozenset[str]()
    for window in zip(truth, *(departures for _, departures in samples), strict=True):
        names = frozenset().union(*window)
        hideable |= names
        uncertain.append(frozenset(name for name in names if len({each.get(name) for each in window}) > 1))

    # The first sample that is distinct enough, and not the most distinct, which would not be a typical one.
    hidden, _ = max(samples, key=lambda sample: sum(map(_are_distinct, truth, sample[1])))
    invented = _Inventor(plan.visible, rng).timeline(hidden, uncertain)
    return Decoy(invented, tuple(uncertain), hideable)


def prior_samples(plan: ServePlan, rng: Random, count: int) -> list[Hidden]:
    """Up to `count` timelines that the spec could have led to, given the documents of a resolved plan."""
    if not is_random(plan):
        return [plan.hidden]
    # The documents state a sampled param's first value, unless the spec gives them another.
    stated = plan.visible.values.keys() - plan.start.documented.keys()
    params = tuple(name for name in plan.start.params if name not in stated)
    start = dataclasses.replace(plan.start, state=plan.hidden.windows[0].state, params=params)
    given_documents = dataclasses.replace(plan, start=start)
    samples = []
    with suppress(SpecError):
        for _ in range(count):
            samples.append(sample_timeline(given_documents, rng).hidden)
    return samples or [plan.hidden]


def _are_distinct(first: Departures, second: Departures) -> bool:
    """Whether each of two policies departs from the documents in a way that the other does not."""
    ours, theirs = ({(name, way) for name, ways in each.items() for way in ways} for each in (first, second))
    return not (ours <= theirs or theirs <= ours)


class _Comparer:
    """Compares policies with the documents."""

    def __init__(self, plan: ServePlan) -> None:
        self._documented = {name: evaluator(term)({}) for name, term in plan.visible.values.items()}
        self._documented_rules = {rule.name for rule in plan.visible.rules}
        params = plan.hidden.windows[0].state.values
        self._reads = {
            rule.name: [name for name in ir.variables(rule.when) if name in params]
            for rule in plan.hidden.rules
        }
        answers = (kind.answer for kind in plan.visible.kinds if kind.answer)
        self._answer_params = [name for term in answers for name in ir.variables(term) if name in params]

    def departures(self, hidden: Hidden) -> list[Departures]:
        return [dict(self._departures(window.state)) for window in hidden.windows]

    def _departures(self, state: PolicyState) -> Iterator[tuple[str, frozenset[str]]]:
        for rule, params in self._reads.items():
            ways = set()
            if (rule in state.active) != (rule in self._documented_rules):
                ways.add("introduced or removed")
            if rule in state.active:
                ways.update(f"{name} {way}" for name in params for way in self._ways(name, state))
            if ways:
                yield rule, frozenset(ways)
        for name in self._answer_params:
            if self._ways(name, state):
                yield name, frozenset(self._ways(name, state))

    def _ways(self, param: str, state: PolicyState) -> set[str]:
        """How a value departs from the documented one. Numbers on one side of that count as alike."""
        value, documented = evaluator(state.values[param])({}), self._documented.get(param)
        if isinstance(value, list):
            return set(map(str, value)) ^ set(map(str, documented or ()))
        if value == documented:
            return set()
        if not _is_number(value):
            return {str(value)}
        if documented is None:
            return set()
        return {"above" if value > documented else "below"}


class _Inventor:
    """Puts other departures in the place of those that every sample of the prior has."""

    def __init__(self, visible: Visible, rng: Random) -> None:
        self._visible, self._rng = visible, rng
        self._invented: dict[tuple[str, Term], Term] = {}
        """By param and true value, so that the decoy changes and returns when the truth does."""
        self._other_word: dict[str, str] = {}
        typed = [field for table in visible.tables for field in table.fields]
        typed += [parameter for action in visible.actions for parameter in action.parameters]
        for members in dict.fromkeys((each.kind.item or each.kind).members for each in typed):
            cycle = rng.sample(members, len(members))
            self._other_word |= zip(cycle, cycle[1:] + cycle[:1], strict=True)

    def timeline(self, hidden: Hidden, uncertain: Sequence[frozenset[str]]) -> Hidden:
        kept_rules = {rule.name for rule in self._visible.rules}.union(*uncertain)
        rules = tuple(
            rule if rule.name in kept_rules else replace(rule, when=self._condition(rule.when))
            for rule in hidden.rules
        )
        windows = tuple(
            replace(window, state=self._state(window.state, hidden.rules, components))
            for window, components in zip(hidden.windows, uncertain, strict=True)
        )
        return replace(hidden, rules=rules, windows=windows)

    def _state(
        self, state: PolicyState, rules: Sequence[PolicyRule], uncertain: frozenset[str]
    ) -> PolicyState:
        kept = uncertain.union(*(ir.variables(rule.when) for rule in rules if rule.name in uncertain))
        values = dict(state.values)
        for name, term in state.values.items():
            if name not in kept and term != self._visible.values.get(name):
                if (name, term) not in self._invented:
                    self._invented[name, term] = self._value(term, self._visible.values.get(name))
                values[name] = self._invented[name, term]
        return replace(state, values=values)

    def _value(self, term: Term, documented_term: Term | None) -> Term:
        """A value that departs from the documented one about as far as `term` does, but elsewhere."""
        value = evaluator(term)({})
        documented = documented_term and evaluator(documented_term)({})
        if _is_number(value):
            return literal(self._number(value, documented))
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return literal([*_toggled(documented or [], value, self._other_word)])
        if isinstance(value, str):
            return Const(self._other_word.get(value, value))
        return documented_term or term

    def _number(self, value: Number, documented: Number | None) -> Number:
        stretch = Decimal(self._rng.randint(60, 110)) / 100
        if documented is None:
            other = value + self._rng.choice((-1, 1)) * value * stretch / 2
        else:
            other = documented + (documented - value) * stretch
            if other <= 0 < documented:
                other = Decimal(documented) * documented / value
        # A limit that is less round than the true one would be known for the decoy.
        places = min(int(Decimal(n).normalize().as_tuple().exponent) for n in (value, documented or value))
        unit = Decimal(1).scaleb(places)
        if abs(value - (documented or 0)) < 4 * unit and (places > 0 or isinstance(value, Decimal)):
            unit /= 2
        rounded = round(other / unit) * unit
        return int(rounded) if isinstance(value, int) else rounded

    def _condition(self, term: Term) -> Term:
        """An undocumented rule's condition, about other categories and with other limits."""
        match term:
            case Apply(operator, operands) if operator in ORDERINGS:
                return Apply(operator, tuple(map(self._limit, operands)))
            case Apply(operator, operands):
                return Apply(operator, tuple(map(self._condition, operands)))
            case Items(items):
                return Items(tuple(map(self._condition, items)))
            case Const(str() as word):
                return Const(self._other_word.get(word, word))
        return term

    def _limit(self, term: Term) -> Term:
        return self._value(term, None) if isinstance(term, Const | Exact) else term


def _is_number(value: object) -> bool:
    return type(value) in (int, Decimal)


def _toggled(documented: Sequence[str], true: Sequence[str], other_word: Mapping[str, str]) -> list[str]:
    """The documented words, with another added or dropped for each that the truth adds or drops."""
    toggled = {other_word.get(word, word) for word in set(documented) ^ set(true)}
    return sorted(set(documented) ^ toggled)
