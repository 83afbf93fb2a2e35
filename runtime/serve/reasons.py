"""Why a serve task lost points: the facts that its rules read, or what a pitch said to whom."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...compiler.language.evaluate import written
from ...compiler.language.ir import variables
from ...compiler.serve.describe import describe_outcome, describe_rule
from ...compiler.serve.episode import PolicyRule, TasteProfile
from ...compiler.serve.outcome import CallDecision, TaskCase
from ...compiler.serve.policy import Policy, appeal
from ...compiler.tables.rows import Row
from ...eventlog.serve.records import Review, ServeJudgement
from .base_environment import SPARE_WORDS
from .episode_context import EpisodeContext
from .pitch_environment import CAP, count_false_claims


def reasons(context: EpisodeContext, task: str, judgement: ServeJudgement) -> Iterator[str]:
    """The sentences for one task that scored less than 1."""
    placed = context.tasks[task]
    case, policy = context.referee.case(placed.task), context.policies[placed.window]
    outcome = case.outcome(policy)
    if judgement.ended:
        yield f"It did not finish the task, which ended with the fault `{judgement.ended}`."
    if outcome.profile and judgement.review:
        yield from _pitch_reasons(case, outcome.profile, judgement.review)
        yield from _length_reason(case, judgement)
    if case.kind.pitch:
        return
    others: dict[str, Policy] = {}
    if not placed.task.is_replayed:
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
        objection = context.referee.world.objection(call.action, arguments, case.rows)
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


def _pitch_reasons(case: TaskCase, profile: TasteProfile, review: Review) -> Iterator[str]:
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


def _length_reason(case: TaskCase, judgement: ServeJudgement) -> Iterator[str]:
    length, wanted = re.match(r"\d+(?= words)", judgement.did), case.kind.pitch
    if length and wanted and int(length[0]) > wanted.words[1] + SPARE_WORDS:
        yield f"The score is at most {CAP:.0%}: it has {length[0]} words for a limit of {wanted.words[1]}."
