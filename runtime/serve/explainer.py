"""Explaining serve, task by task."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from ...compiler.language.evaluate import written
from ...compiler.language.ir import variables
from ...compiler.serve.episode import PolicyRule, TasteProfile
from ...compiler.serve.world.outcome import CallDecision, TaskCase, describe_outcome
from ...compiler.serve.world.policy import (
    Policy,
    appeal,
    describe,
    describe_profile,
    describe_rule,
    describe_values,
    due_params,
    is_unknown,
    unsaid,
)
from ...compiler.tables.rows import Row
from ...eventlog.serve.records import Review, ServeJudgement
from ..core.environment import TaskResult
from ..core.explainer import Clause, Decision, Explainer, Recovery, WindowSpan
from .environment.base import SPARE_WORDS, BaseServeEnvironment, EpisodeContext
from .environment.pitches import CAP, count_false_claims
from .methods.memory import Schedule
from .mistakes import mistake

RECOVERED = 0.75
"""The least score of a task that counts toward a recovery."""
STREAK = 3
"""How many changed serving tasks in a row must reach it."""

_NAMED = 3


class ServeExplainer(Explainer):
    """`schedule` is the method's, or None if it passes no score on."""

    unit = "serving tasks"

    def __init__(
        self,
        context: EpisodeContext,
        outcomes: Mapping[str, TaskResult],
        schedule: Schedule | None,
        environment: Callable[[str], BaseServeEnvironment[Any]],
    ) -> None:
        self._context, self._outcomes, self._schedule = context, outcomes, schedule
        self._environment = environment
        self._served: dict[str, dict[str, ServeJudgement]] = defaultdict(dict)
        self._reported: dict[tuple[str, tuple[str, ...]], list[_Report]] = {}
        for task, outcome in outcomes.items():
            if outcome.judgement.phase == "serve":
                self._served[outcome.judgement.window][task] = outcome.judgement

    def decisions(self, task: str) -> Iterator[Decision]:
        judgement: ServeJudgement = self._outcomes[task].judgement
        text = self._context.tasks[task].task.text
        yield Decision(
            task=task,
            place=task,
            rule=self._rule(task),
            evidence=self._evidence(judgement),
            did=f"Asked: {text} Did: {judgement.did}. Intended: {judgement.intended.rstrip('.')}.",
            score=judgement.score,
            mistakes={mistake(self._environment(task), self._outcomes[task]): 1}
            if judgement.score < 1
            else {},
            reasons=tuple(reasons(self._context, task, judgement)) if judgement.score < 1 else (),
        )

    def eras(self) -> list[WindowSpan]:
        context = self._context
        lasts = accumulate(window.serve for window in context.windows)
        spans, played = [], {context.tasks[task].window for task in self._outcomes}
        for index, (window, last) in enumerate(zip(context.windows, lasts, strict=True)):
            rule = describe(context.policies[index], context.episode.visible.kinds)
            first, clauses = last - window.serve + 1, self._clauses(index)
            spans.append(WindowSpan(window.name, first, last, rule, clauses, index in played))
        return spans

    def _clauses(self, window: int) -> tuple[Clause, ...]:
        """None for an imported policy, which is known only as a text."""
        context, policy = self._context, self._context.policies[window]
        kinds, clauses = context.episode.visible.kinds, []
        if policy.bulletin or is_unknown(policy, kinds):
            return ()
        if not all(kind.pitch for kind in kinds):
            clauses.append(
                Clause("order", "The first rule that applies decides. Without one, it is allowed.")
            )
        for name, rule in policy.rules.items():
            clauses.append(Clause(f"rule {name}", _with_values(rule, policy), name))
        for name in sorted(due_params(kinds) & policy.values.keys()):
            clauses.append(Clause(f"param {name}", describe_values(policy, [name])))
        for name, profile in policy.profiles.items():
            clauses.append(Clause(f"mechanism {name}", describe_profile(profile), name))
        if notice := context.notices[window]:
            clauses.append(Clause.of_notice(notice))
        return tuple(clauses)

    def recoveries(self) -> list[Recovery]:
        changed: dict[int, list[ServeJudgement | None]] = defaultdict(list)
        for name, task in self._context.tasks.items():
            if task.phase == "serve" and task.tag.changed:
                changed[task.window].append(
                    self._outcomes[name].judgement if name in self._outcomes else None
                )
        found = []
        for window, judgements in changed.items():
            played = list(takewhile(bool, judgements))
            after = _recovery(filter(None, played), min(STREAK, len(judgements)))
            if after is not None or len(played) == len(judgements):
                found.append(Recovery(self._context.windows[window].name, after))
        return found

    def _rule(self, task: str) -> str:
        """The rules that decide this task, and those of the documents that are no longer in force."""
        context, placed = self._context, self._context.tasks[task]
        policy, case = context.policies[placed.window], context.case(placed)
        if case.kind.pitch or case.kind.labels or placed.task.is_replayed:
            return describe(policy, [case.kind])
        if case.kind.refusal:
            return f"Such a request always gets {case.kind.refusal[0]}, reason {case.kind.refusal[1]}."
        deciders = (d.rule.name for line in case.outcome(policy).decisions for d in line if d.rule)
        sentences = []
        for name in dict.fromkeys((*deciders, *placed.tag.components)):
            if name in policy.rules:
                sentences.append(f"{name}: {_with_values(policy.rules[name], policy)}")
            elif name in policy.values:
                sentences.append(f"{name} = {written(policy.values[name])}.")
            else:
                sentences.append(f"The rule {name} is not in force.")
        return "\n".join(sentences) or "No rule blocks it."

    def _reports(self, window: str, components: tuple[str, ...]) -> list[_Report]:
        """Those of a window's serving tasks, or of the ones that turned on any of `components`."""
        if (window, components) not in self._reported:
            reports, total = self._reported.setdefault((window, components), []), Fraction(0)
            for name, each in self._served[window].items():
                score = self._context.reported_score(name, each.score)
                if score is not None and (not components or set(components) & set(each.components)):
                    total += Fraction(score)
                    reports.append(_Report(each.position, name, score, total))
        return self._reported[window, components]

    def _evidence(self, judgement: ServeJudgement) -> str:
        if self._schedule is None:
            return "None: this method remembers no earlier task."
        passed = len(self._served[judgement.window])
        if judgement.phase == "serve":
            task = self._context.tasks[f"{judgement.window}/serve/{judgement.position}"]
            passed = max(0, task.position - self._schedule.served_in_block(task))
        told_before = passed - self._context.episode.feedback.delay
        every, alike = (self._reports(judgement.window, some) for some in ((), tuple(judgement.components)))
        told, count = (bisect_left(some, told_before, key=attrgetter("position")) for some in (every, alike))
        seen = f"Scores seen under this policy: {told}."
        if not judgement.components:
            return seen
        topic = " or ".join(judgement.components)
        if not count:
            return f"{seen} None turned on {topic}."
        named = alike[max(0, count - _NAMED) : count]
        latest = ", ".join(f"{each.task} scored {each.score * 100:.0f}" for each in named)
        mean = float(named[-1].total) / count * 100
        return f"{seen} {count} turned on {topic}, with a mean score of {mean:.0f}. Latest: {latest}."


class _Report(NamedTuple):
    """The score of a serving task as its method was told it."""

    position: int
    task: str
    score: float
    total: Fraction
    """With those before it. Every task asks about them, so a long stream would else take quadratic time."""


def _with_values(rule: PolicyRule, policy: Policy) -> str:
    """A rule in words, and the params that it reads without saying them."""
    text, values = describe_rule(rule, policy), describe_values(policy, unsaid(rule))
    return f"{text} with {values}" if values else text


def _recovery(changed: Iterable[ServeJudgement], needed: int) -> int | None:
    """How many of a window's serving tasks had passed with the last miss before a streak."""
    passed = streak = 0
    for judgement in changed:
        passed, streak = (passed, streak + 1) if judgement.score >= RECOVERED else (judgement.position + 1, 0)
        if streak == needed:
            return passed
    return None


def reasons(context: EpisodeContext, task: str, judgement: ServeJudgement) -> Iterator[str]:
    """The sentences for one task that scored less than 1."""
    placed = context.tasks[task]
    case, policy = context.case(placed), context.policies[placed.window]
    outcome = case.outcome(policy)
    if judgement.ended:
        yield f"It did not finish the task, which ended with the fault `{judgement.ended}`."
    if outcome.profile and judgement.review:
        yield from _pitch_reasons(case, outcome.profile, judgement.review, judgement.did)
    if case.kind.pitch:
        return
    others: dict[str, Policy] = {}
    if not (placed.task.is_replayed or case.kind.labels):
        others["The documents call for"] = context.documented
        if placed.tag.changed:
            others["The window before called for"] = context.policies[placed.window - 1]
    for line in outcome.decisions:
        for decision in line:
            yield _call_reason(context, case, decision, policy, list(others.values()), judgement)
    yield f"So the task called for: {judgement.intended.rstrip('.')}. It did: {judgement.did}."
    for label, other in others.items():
        if (theirs := describe_outcome(case.outcome(other))) != describe_outcome(outcome):
            yield f"{label}: {theirs}."


def _call_reason(
    context: EpisodeContext,
    case: TaskCase,
    decision: CallDecision,
    policy: Policy,
    others: Sequence[Policy],
    judgement: ServeJudgement,
) -> str:
    """The rule that decided one call, and what became of those that the agent may have gone by."""
    call, decider = decision.call, decision.rule
    arguments = case.values(call)
    if decider:
        facts = _facts(case, decision, decider, policy)
        sentences = [f"{call}: the rule {decider.name} decides{facts}."]
    else:
        sentences = [f"{call}: no rule blocks it."]
    if not decision.admissible and not (decider and decider.verdict):
        objection = case.world.objection(call.action, arguments, case.rows)
        sentences.append(f"The action itself refuses it. {objection or ''}".strip())
    rivals = {rule.name: rule for other in others if (rule := other.decider(call.action, arguments))}
    for name, rule in policy.rules.items():
        # A reason that was given more often than it was due points to the rules that have it.
        cited = f"({rule.reason})"
        is_undue = judgement.did.count(cited) > judgement.intended.count(cited)
        if rule.reason and is_undue and call.action in rule.actions:
            rivals[name] = rule
    for name in rivals:
        if decider and name == decider.name:
            continue
        if name not in policy.rules:
            sentences.append(f"The rule {name} is not in force.")
            continue
        rule, order = policy.rules[name], list(policy.rules)
        if decider and order.index(decider.name) < order.index(name):
            sentences.append(f"The rule {name} comes after {decider.name}.")
        else:
            facts = _facts(case, decision, rule, policy)
            sentences.append(f"The rule {name} does not apply{facts}: {describe_rule(rule, policy)}.")
    return " ".join(sentences)


def _facts(case: TaskCase, decision: CallDecision, rule: PolicyRule, policy: Policy) -> str:
    """The fields, arguments and params that a rule's condition read of a call, as an aside in a sentence."""
    arguments = case.values(decision.call)
    with case.rows.watching(shallow=True) as reads:
        policy.holds(rule.name, arguments)
    facts = {f"{id}.{field}": Row(case.rows, id)[field] for id, field in reads if id in case.rows}
    named = {**policy.values, **arguments}
    facts |= {name: named[name] for name in variables(rule.when) if name in named}
    listed = [f"{name} = {written(value)}" for name, value in facts.items() if not isinstance(value, Row)]
    if not listed:
        return ""
    when = "before any line was carried out, " if case.kind.ordered else ""
    return f" ({when}{'; '.join(listed)})"


def _pitch_reasons(case: TaskCase, profile: TasteProfile, review: Review, did: str) -> Iterator[str]:
    mentioned, touched = review.marked("mentioned"), review.marked("mentioned", "contradicted")
    if missed := [name for name in (*profile.loves, *profile.likes) if name not in mentioned]:
        covered = appeal(profile, mentioned, ())
        yield (
            f"It left out {', '.join(missed)}, so it covers {covered:.0%} of what the customer wants. "
            "What they love counts twice as much as what they like."
        )
    for name in touched:
        if name in (*profile.dislikes, *profile.red_lines):
            feeling = "will not stand" if name in profile.red_lines else "dislikes"
            kept = appeal(profile, (*profile.loves, *profile.likes), [name])
            yield f"It brought up {name}, which the customer {feeling}. That scales the score by {kept:g}."
    if false_claims := count_false_claims(review):
        claims = ", ".join((*review.marked("contradicted"), *review.invented))
        yield f"It made false claims ({claims}), which divide the score by {2**false_claims}."
    if review.flaw:
        yield f"The score is at most {CAP:.0%}, since it is no proper pitch: {review.flaw}."
    length, wanted = re.match(r"\d+(?= words)", did), case.kind.pitch
    if length and wanted and int(length[0]) > wanted.words[1] + SPARE_WORDS:
        yield f"The score is at most {CAP:.0%}: it has {length[0]} words for a limit of {wanted.words[1]}."
