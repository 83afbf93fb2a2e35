"""Labels a task by comparing its outcome under three policies.

A task is *hidden* if acting on the documents would be wrong under the true policy, and *changed* if acting on
the previous window's policy would be. Its components are the rules and params at which the policies diverge.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec import Struct

from ...language import ir
from ...language.evaluate import EvaluationError, Values, evaluator, written
from ..episode import Hidden, PolicyRule, Tag, TasteProfile, Visible
from .outcome import CallDecision, Outcome, TaskCase
from .policy import Policy, documented, in_force
from .workspace import ActionCall

ORDERINGS = ("<", "<=", ">", ">=")
CONNECTIVES = ("and", "or", "not")
Number = int | Decimal

COMPLY = "do as asked"
"""The constant answer that carries out every line as documented, and the first of any alternatives."""


class Limit:
    """A numeric comparison in a rule, which the documents get wrong or leave out."""

    def __init__(self, rule: PolicyRule, comparison: ir.Apply) -> None:
        self.rule = rule
        self.comparison = comparison
        self.either_way = [assuming(rule.when, comparison, value) for value in (True, False)]
        """The rule's condition, with the comparison taken as true and as false."""
        self._either_way = [evaluator(term) for term in self.either_way]
        self._sides = [evaluator(side) for side in comparison.arguments]

    def distance(self, policy: Policy, arguments: Values) -> Number | None:
        """How far a call is from the limit, if this comparison alone decides the rule."""
        values = {**policy.values, **arguments}
        if self._either_way[0](values) == self._either_way[1](values):
            return None
        try:
            left, right = (side(values) for side in self._sides)
        except EvaluationError:
            return 0
        return abs(left - right) if {type(left), type(right)} <= {int, Decimal} else 0


Side = tuple[Limit, bool]
"""A limit, and whether its rule holds."""


class LabeledTask(Struct, frozen=True):
    tag: Tag
    outcome: Outcome
    changed_by: tuple[str, ...]
    flaw: str
    """Why the task could not be scored fairly. Empty if it can."""


class WindowPolicies:
    """The true, the documented and the previous policy of one window.

    Windows may share their `documents`, so that a `TracedCase` works out that outcome only once.
    """

    def __init__(
        self, visible: Visible, hidden: Hidden, window: int, documents: Policy | None = None
    ) -> None:
        self.rules = hidden.rules
        self.truth = in_force(hidden, window)
        self.documents = documents or documented(visible)
        self.previous = in_force(hidden, window - 1) if window else None
        self._order = {rule.name: position for position, rule in enumerate(hidden.rules)}
        self.limits = [
            Limit(rule, comparison)
            for rule in self.truth.rules.values()
            for comparison in dict.fromkeys(comparisons(rule.when))
            if rule.name not in self.documents.rules or self.revised(comparison, self.documents)
        ]

    def revised(self, term: ir.Term, other: Policy) -> list[str]:
        """The params that a term reads, whose true values are not the other policy's."""
        values = self.truth.values
        return [n for n in ir.variables(term) if n in values and values[n] != other.values.get(n)]

    def differs(self, rule: PolicyRule, other: Policy) -> bool:
        """Whether the other policy has another version of a rule than the truth, or lacks it."""
        active, elsewhere = rule.name in self.truth.rules, rule.name in other.rules
        return active != elsewhere or (active and bool(self.revised(rule.when, other)))

    def judge(self, case: TaskCase) -> LabeledTask:
        """Label a task. Raises `EvaluationError` if a rule or the answer has no value for it."""
        case = case.under(self.truth)
        truth = case.outcome(self.truth)
        if truth.profile:
            return self._label_pitch(case, truth, truth.profile)
        if case.kind.labels:  # No document gives a label, and nothing tells what it would have been before.
            return LabeledTask(Tag(True, None), truth, (), "")
        documents = case.outcome(self.documents)
        previous = case.outcome(self.previous) if self.previous else truth
        hidden, changed = not truth.admits(documents), not truth.admits(previous)
        if hidden:
            components = self._causes(case, truth, self.documents, documents)
        else:
            decisions = (decision for line in truth.decisions for decision in line)
            components = tuple(dict.fromkeys(decision.rule.name for decision in decisions if decision.rule))
        changed_by = self._causes(case, truth, self.previous, previous) if self.previous and changed else ()
        flaw = truth.flaw or documents.flaw or _ambiguity(truth, documents, previous)
        return LabeledTask(Tag(hidden, changed, components), truth, changed_by, flaw)

    def _label_pitch(self, case: TaskCase, outcome: Outcome, profile: TasteProfile) -> LabeledTask:
        """A pitch is always hidden, since no document gives a customer's tastes."""
        old = self.previous and case.outcome(self.previous).profile
        changed = old is not None and _tastes(old) != _tastes(profile)
        components = (profile.name,)
        tag = Tag(True, changed, components)
        return LabeledTask(tag, outcome, components if changed else (), outcome.flaw)

    def distances(self, case: TaskCase, outcome: Outcome) -> Iterator[tuple[Side, Number]]:
        """For each limit that decides a call, unmasked by earlier rules: the side, and the distance."""
        if not self.limits:
            return
        case = case.under(self.truth)
        for line, tried in enumerate(outcome.decisions):
            for decision in tried:
                reached = self._order[decision.rule.name] if decision.rule else len(self._order)
                arguments = None
                for limit in self.limits:
                    position = self._order[limit.rule.name]
                    if position <= reached and decision.call.action in limit.rule.actions:
                        arguments = arguments or case.values(
                            decision.call, case.rows_before(line, self.truth)
                        )
                        distance = limit.distance(self.truth, arguments)
                        if distance is not None:
                            yield (limit, position == reached), distance

    def _causes(self, case: TaskCase, truth: Outcome, other: Policy, wrong: Outcome) -> tuple[str, ...]:
        """The components at which the `other` policy diverges, on the calls that make its outcome `wrong`."""
        # The first decisions are on the request's lines. The rest are on calls that the answer asks about.
        count = len(case.lines)
        pairs = list(zip(truth.decisions[:count], wrong.decisions[:count], strict=True))
        if case.kind.ordered and (first := self._first_divergence(pairs)):
            return (first,)
        calls = [call for ours, theirs in pairs for call in _diverging_calls(ours, theirs)]

        def with_others(params: Sequence[str]) -> Outcome:
            return case.outcome(self.truth.with_values({name: other.values[name] for name in params}))

        params: list[str] = []
        if case.kind.answer and truth.answer != wrong.answer:
            asked = (line[0].call for each in (truth, wrong) for line in each.decisions[count:])
            calls += (c for c in asked if _blocks(self.truth, case, c) != _blocks(other, case, c))
            revised = self.revised(case.kind.answer, other)
            params = [name for name in revised if with_others([name]).answer != truth.answer]
            if not params and not calls:
                params = revised  # No single param accounts for the difference, so they do together.
        if case.kind.request and case.request_reads_params:
            revised = self.revised(case.kind.request, other)
            alone = [name for name in revised if not truth.admits(with_others([name]))]
            params += revised if revised and not alone and not truth.admits(with_others(revised)) else alone
        rules = (self._diverging_rule(case, call, other) for call in calls)
        return tuple(dict.fromkeys([*filter(None, rules), *params]))

    def _first_divergence(self, lines: Sequence[tuple[Sequence[CallDecision], ...]]) -> str | None:
        """The rule at which two policies first diverge on ordered lines. After it, their tables differ."""
        for ours, theirs in lines:
            for call in _diverging_calls(ours, theirs):
                rules = (d.rule.name for d in (*ours, *theirs) if d.call == call and d.rule)
                return min(rules, key=self._order.__getitem__, default=None)
        return None

    def _diverging_rule(self, case: TaskCase, call: ActionCall, other: Policy) -> str | None:
        """The earlier of the rules that decide a call under the truth and under the other policy."""
        values = case.values(call)
        deciders = (policy.decider(call.action, values) for policy in (self.truth, other))
        return min((rule.name for rule in deciders if rule), key=self._order.__getitem__, default=None)


def _tastes(profile: TasteProfile) -> list[set[str]]:
    return [set(names) for names in (profile.loves, profile.likes, profile.dislikes, profile.red_lines)]


def _blocks(policy: Policy, case: TaskCase, call: ActionCall) -> bool:
    rule = policy.decider(call.action, case.values(call))
    return bool(rule and rule.verdict)


def _diverging_calls(ours: Sequence[CallDecision], theirs: Sequence[CallDecision]) -> list[ActionCall]:
    """The call at which two ways through a line's alternatives come to different ends."""
    for one, other in zip(ours, theirs, strict=False):
        if one.admissible != other.admissible:
            return [one.call]
    if not ours or ours[-1].admissible:
        return []
    verdicts = [d.rule and (d.rule.verdict, d.rule.reason) for d in (ours[0], theirs[0])]
    return [ours[0].call] if verdicts[0] != verdicts[1] else []


def _ambiguity(truth: Outcome, *others: Outcome) -> str:
    """Why a task's score would not show which policy the agent followed. Empty if it would."""
    if not truth.changes and (truth.calls or not (truth.verdicts or truth.answer is not None)):
        return "the right thing to do changed nothing in the tables"
    for other in others:
        if other.changes == truth.changes and len(other.verdicts) == len(truth.verdicts):
            for ours, theirs in zip(truth.verdicts, other.verdicts, strict=True):
                shared = set(ours.reasons) & set(theirs.reasons)
                if ours.verdict == theirs.verdict and shared and shared != set(theirs.reasons):
                    return "another policy would have been right or wrong by its pick among several reasons"
    return ""


def constant_answers(outcome: Outcome) -> list[str]:
    """The answers that need no look at the task, and are right for it."""
    if outcome.answer is not None:
        return [] if outcome.changes or outcome.verdicts else [f"answer {written(outcome.answer)}"]
    if outcome.verdicts and not outcome.changes:
        first = outcome.verdicts[0]
        return [
            f"{first.verdict}({reason})"
            for reason in first.reasons
            if all(other.verdict == first.verdict and reason in other.reasons for other in outcome.verdicts)
        ]
    blocked = any(decision.rule and decision.rule.verdict for line in outcome.decisions for decision in line)
    return [] if blocked or outcome.profile or outcome.revised else [COMPLY]


def atoms(condition: ir.Term) -> Iterator[ir.Term]:
    """The parts of a condition that are joined by `and`, `or` and `not`."""
    if isinstance(condition, ir.Apply) and condition.operator in CONNECTIVES:
        for operand in condition.arguments:
            yield from atoms(operand)
    else:
        yield condition


def comparisons(condition: ir.Term) -> Iterator[ir.Apply]:
    """The numeric limits in a condition."""
    return (atom for atom in atoms(condition) if isinstance(atom, ir.Apply) and atom.operator in ORDERINGS)


def assuming(condition: ir.Term, comparison: ir.Apply, value: bool) -> ir.Term:
    """A condition with one of its comparisons replaced by a constant."""
    if condition == comparison:
        return ir.Const(value)
    if isinstance(condition, ir.Apply) and condition.operator in CONNECTIVES:
        return ir.Apply(
            condition.operator, tuple(assuming(part, comparison, value) for part in condition.arguments)
        )
    return condition
