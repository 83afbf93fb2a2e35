"""Ways to answer a serve stream without a single score, for an agent that knows the spec.

Where a coin chose the policy, the certificate bounds what any of them can expect, and they only check that
proof. Elsewhere they are all the evidence there is. One stream has few independent limits and categories, so
a guess can be lucky: judge a shortcut by its mean over several.
"""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, reduce
from itertools import chain
from operator import or_
from random import Random
from statistics import fmean

from ....compiler.language import ir
from ....compiler.language.evaluate import EvaluationError, Values, evaluator
from ....compiler.serve.episode import Hidden, PolicyRule, PolicyState
from ....compiler.serve.world.outcome import Conduct
from ....compiler.serve.world.policy import Policy, in_force
from .exam import Exam

Shortcut = Callable[[Exam, Sequence[Hidden]], list[Conduct]]
"""From an exam and the timelines of other episodes, what to do on each test.

It is told where the windows begin, which an agent is not, so this errs on the side of the shortcut.
"""

_Calls = dict[tuple[int, str], list[tuple[int, Values]]]
"""By window and action, the serving tasks' calls: each as its task and its arguments."""

_VOTERS = 8
"""Each is one more policy to judge every test under."""
_STARTS = 6


def another_episode(exam: Exam, prior: Sequence[Hidden]) -> list[Conduct]:
    """Follows what another episode has in force in the same window."""
    return exam.following([in_force(prior[0], window) for window in range(len(prior[0].windows))])


def prior_odds(exam: Exam, prior: Sequence[Hidden]) -> list[Conduct]:
    """Does what would earn the most informedness over other episodes, in which a rare class weighs more."""
    written = exam.following([exam.context.documented] * len(exam.context.windows))
    voters = (another_episode(exam, [other]) for other in prior[:_VOTERS])
    votes = list(map(Counter, zip(*voters, strict=True)))
    specified = fmean(each[conduct] / each.total() for each, conduct in zip(votes, written, strict=True))

    def best(votes: Counter[Conduct], written: Conduct) -> Conduct:
        return max(votes, key=lambda each: votes[each] * (1 - specified if each == written else specified))

    return list(map(best, votes, written))


def count_by_kind(exam: Exam, prior: Sequence[Hidden]) -> list[Conduct]:
    """Believes in the rules that would hide half of each window's serving tasks, evenly over their kinds.

    It takes each rule's history from whichever episode fits best. A set of tasks is the bits of a number.
    """
    rules, documents = exam.context.episode.hidden.rules, exam.context.documented
    windows: list[Counter[str]] = [Counter() for _ in exam.context.windows]
    calls: _Calls = defaultdict(list)
    for position, (_, placed, case, _) in enumerate(exam.tasks):
        if placed.phase == "serve":
            windows[placed.window][case.kind.name] |= 1 << position
            for decision in chain(*case.outcome(documents).decisions):
                calls[placed.window, decision.call.action].append((1 << position, case.values(decision.call)))
    options = [_histories(rule, calls, documents, prior) for rule in rules]

    @cache
    def misfit(hidden: int) -> float:
        total = 0.0
        for kinds in windows:
            counts = [(hidden & tasks).bit_count() for tasks in kinds.values()]
            half, busy = (kinds.total().bit_count() + 1) // 2, [count for count in counts if count > 1]
            total += abs(sum(counts) - half) + sum(abs(count - half / len(busy)) for count in busy)
        return total

    def improved(choice: list[int]) -> list[int]:
        for position in 3 * list(range(len(rules))):
            rest = reduce(or_, choice[:position] + choice[position + 1 :], 0)
            choice[position] = min(options[position], key=lambda hidden: misfit(rest | hidden))
        return choice

    rng = Random(0)
    starts = ([rng.choice(list(each)) for each in options] for _ in range(_STARTS))
    best = min(map(improved, starts), key=lambda choice: misfit(reduce(or_, choice, 0)))
    guesses = []
    for window in range(len(windows)):
        states = [each[hidden].windows[window].state for each, hidden in zip(options, best, strict=True)]
        active = [
            (rule, state) for rule, state in zip(rules, states, strict=True) if rule.name in state.active
        ]
        terms = ChainMap(*(_read(rule, state.values) for rule, state in active), dict(documents.terms))
        guesses.append(Policy((rule for rule, _ in active), terms))
    return exam.following(guesses)


def _histories(
    rule: PolicyRule, calls: _Calls, documents: Policy, prior: Sequence[Hidden]
) -> dict[int, Hidden]:
    """Other episodes' timelines, by the tasks on which their version of a rule is not the documented one."""
    condition, documented = evaluator(rule.when), tuple(_read(rule, documents.terms).items())

    @cache
    def holding(window: int, params: tuple[tuple[str, ir.Term], ...]) -> int:
        tasks, values = 0, {name: evaluator(term)({}) for name, term in params}
        for task, arguments in chain(*(calls[window, action] for action in rule.actions)):
            with suppress(EvaluationError):
                tasks |= task * condition({**values, **arguments})
        return tasks

    def departing(window: int, state: PolicyState) -> int:
        written = holding(window, documented) if rule.name in documents.rules else 0
        if rule.name not in state.active:
            return written
        return written ^ holding(window, tuple(_read(rule, state.values).items()))

    return {sum(departing(n, each.state) for n, each in enumerate(other.windows)): other for other in prior}


def _read(rule: PolicyRule, terms: Mapping[str, ir.Term]) -> dict[str, ir.Term]:
    return {name: terms[name] for name in ir.variables(rule.when) if name in terms}


SHORTCUTS: dict[Shortcut, str] = {
    another_episode: "follows the policy of another episode",
    prior_odds: "defies the documents where other episodes most often do",
    count_by_kind: "counts the requests of each kind, and believes the rules that fit",
}
"""Each with what it does."""
