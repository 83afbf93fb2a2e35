"""Policies and outcomes in plain words."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...language.evaluate import evaluator, written
from ...language.ir import Text, Var, variables
from ..episode import FEELINGS, Edit, PolicyRule, TaskKind, TasteProfile
from .outcome import Outcome
from .policy import Policy

_ORDER = (
    "For each action, go through the rules on it in this order. The first that applies decides. "
    "An action that no rule blocks is allowed."
)


def describe_rule(rule: PolicyRule, policy: Policy) -> str:
    """A rule with the policy's values, the actions that it covers and what it decides."""
    effect = f"{rule.verdict}, reason {rule.reason}" if rule.verdict else "allowed, whatever later rules say"
    return f"{evaluator(rule.says)(policy.values)} [{', '.join(rule.actions)}: {effect}]"


def describe_rules(policy: Policy) -> str:
    if not policy.rules:
        return "No rule blocks any action."
    rules = (f"{n}. {describe_rule(rule, policy)}" for n, rule in enumerate(policy.rules.values(), 1))
    return "\n".join([_ORDER, *rules])


def describe_profile(profile: TasteProfile) -> str:
    verbs = (
        "loves to hear about",
        "likes to hear about",
        "dislikes any mention of",
        "will not stand any mention of",
    )
    parts = {
        verb: [*getattr(profile, feeling), *(t.text for t in profile.by_value if t.feeling == feeling)]
        for verb, feeling in zip(verbs, FEELINGS, strict=True)
    }
    tastes = (f"{verb} {', '.join(names)}" for verb, names in parts.items() if names)
    return f"The customer {'; '.join(tastes) or 'cares for nothing on this sheet'}."


def describe(policy: Policy, kinds: Iterable[TaskKind], *, rule_values: bool = True) -> str:
    """A whole policy: its rules, the values that they and the `kinds` of task read, and its profiles.

    Without `rule_values`, a rule's params appear only where its own text gives them.
    """
    if policy.bulletin:
        return policy.bulletin
    if policy.intended and not policy.rules:
        return "The tasks are given, and the rules behind them are not known."
    kinds = list(kinds)
    paragraphs = [describe_rules(policy)] if policy.rules or not all(kind.pitch for kind in kinds) else []
    quoted = due_params(kinds)
    if rule_values:
        quoted.update(name for rule in policy.rules.values() for name in unsaid(rule))
    if values := describe_values(policy, quoted):
        paragraphs.append(f"Values in force: {values}.")
    for mechanism, profile in policy.profiles.items():
        label = f"{mechanism}: " if len(policy.profiles) > 1 else ""
        paragraphs.append(label + describe_profile(profile))
    return "\n\n".join(paragraphs)


def describe_values(policy: Policy, names: Collection[str]) -> str:
    """Those of the names that are params, with their values."""
    return "; ".join(f"{name} = {written(value)}" for name, value in policy.values.items() if name in names)


def due_params(kinds: Iterable[TaskKind]) -> set[str]:
    """The names that decide what these kinds of task call for, apart from any rule."""
    return {name for kind in kinds for term in kind.due for name in variables(term)}


def unsaid(rule: PolicyRule) -> set[str]:
    """What a rule's condition reads and its text does not spell out, as when it points to a document."""
    holes = rule.says.parts if isinstance(rule.says, Text) else ()
    return {name for name in variables(rule.when) if Var(name) not in holes}


def describe_edit(edit: Edit) -> str:
    if edit.value:
        return f"set {edit.name} = {written(evaluator(edit.value)({}))}"
    return f"{edit.verb} {edit.name}" + (f" to {edit.profile}" if edit.profile else "")


def describe_outcome(outcome: Outcome) -> str:
    """What to do, on one line."""
    if outcome.profile:
        return describe_profile(outcome.profile)
    steps = [str(call) for call in outcome.calls]
    for verdict in outcome.verdicts:
        about = f" on {verdict.about[0]}" if verdict.about else ""
        steps.append(f"{verdict.verdict}({' or '.join(verdict.reasons)}){about}")
    if outcome.answer is not None:
        steps.append(f"answer {written(outcome.answer)}")
    return "; ".join(steps) or "nothing"
