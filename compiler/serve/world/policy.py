"""Policies, as data and in words: the one that the documents state, and the one in force in a window."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from functools import cached_property

from ...language.evaluate import Evaluator, Values, evaluator, written
from ...language.ir import Term, Text, Var, variables
from ...tables.rows import Row
from ...tables.schema import SELF
from ...timeline.model import shown_notices
from ..episode import FEELINGS, Edit, Feeling, Hidden, Intended, PolicyRule, TaskKind, TasteProfile, Visible

_ORDER = (
    "For each action, go through the rules on it in this order. The first that applies decides. "
    "An action that no rule blocks is allowed."
)


class Policy:
    """Rules in the order in which they are tried, the values of params, and each mechanism's profile."""

    def __init__(
        self,
        rules: Iterable[PolicyRule],
        terms: Mapping[str, Term],
        profiles: Mapping[str, TasteProfile] | None = None,
        intended: Mapping[str, Intended] | None = None,
        bulletin: str = "",
        is_true: bool = False,
    ) -> None:
        self.rules = {rule.name: rule for rule in rules}
        self.terms = terms
        self.values = {name: evaluator(term)({}) for name, term in terms.items()}
        self.profiles = profiles or {}
        self.intended = intended or {}
        """What given tasks call for, by id. Only a true policy knows."""
        self.bulletin = bulletin
        self.is_true = is_true

    @cached_property
    def _conditions(self) -> dict[str, Evaluator]:
        """Most policies are only drawn and compared, and never put to a call."""
        return {name: evaluator(rule.when) for name, rule in self.rules.items()}

    def with_values(self, values: Values) -> Policy:
        """A copy that evaluates with other values of some params."""
        other = copy.copy(self)
        other.values, other._conditions = {**self.values, **values}, self._conditions
        return other

    def decider(self, action: str, arguments: Values) -> PolicyRule | None:
        """The first rule on an action that holds for these arguments."""
        values = {**self.values, **arguments}
        for name, rule in self.rules.items():
            if action in rule.actions and self._conditions[name](values):
                return rule
        return None

    def holds(self, rule: str, arguments: Values) -> bool:
        """Whether a rule is active and its condition is met, whatever earlier rules say."""
        return rule in self.rules and self._conditions[rule]({**self.values, **arguments})


def documented(visible: Visible) -> Policy:
    """The policy that an agent gets from the documents. They name no profile."""
    return Policy(visible.rules, visible.values)


def in_force(hidden: Hidden, window: int) -> Policy:
    """The true policy in a window, by its position."""
    state = hidden.windows[window].state
    profiles = {
        mechanism: next(profile for profile in hidden.profiles[mechanism] if profile.name == name)
        for mechanism, name in state.profiles.items()
    }
    rules = (rule for rule in hidden.rules if rule.name in state.active)
    return Policy(
        rules, state.values, profiles, hidden.intended, hidden.windows[window].bulletin, is_true=True
    )


def on_sheet(profile: TasteProfile, row: Row) -> TasteProfile:
    """A profile as it applies to one row: by attribute alone. Of its conditions on one, the first decides."""
    feelings: dict[str, Feeling] = {}
    for taste in profile.by_value:
        if taste.attribute not in feelings and evaluator(taste.when)({SELF: row}):
            feelings[taste.attribute] = taste.feeling
    names = (
        (*getattr(profile, feeling), *(name for name, felt in feelings.items() if felt == feeling))
        for feeling in FEELINGS
    )
    loves, likes, dislikes, red_lines = names
    return TasteProfile(profile.name, loves, likes, dislikes, red_lines)


def notices(hidden: Hidden) -> list[str]:
    """The notice on show in each window, or an empty text."""
    return shown_notices((window.notice, Policy((), window.state.values).values) for window in hidden.windows)


def appeal(profile: TasteProfile, mentioned: Iterable[str], touched: Iterable[str] | None = None) -> Decimal:
    """How well a pitch suits a profile, from 0 to 1, before the penalties for untruth and length.

    `mentioned` attributes earn their weight. `touched` ones, by default the same, cost if they are unwelcome.
    """
    weights = dict.fromkeys(profile.likes, 1) | dict.fromkeys(profile.loves, 2)
    if not weights:
        return Decimal(0)
    mentioned = set(mentioned)
    touched = mentioned if touched is None else set(touched)
    covered = Decimal(sum(weight for name, weight in weights.items() if name in mentioned))
    penalty = Decimal("0.5") ** len(touched.intersection(profile.dislikes))
    penalty *= Decimal("0.3") ** len(touched.intersection(profile.red_lines))
    return covered / sum(weights.values()) * penalty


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


def is_unknown(policy: Policy, kinds: Iterable[TaskKind]) -> bool:
    """Whether the outcomes come from a file, with no rules behind them."""
    return not policy.rules and bool(policy.intended or any(kind.labels for kind in kinds))


def describe(policy: Policy, kinds: Iterable[TaskKind], *, rule_values: bool = True) -> str:
    """A whole policy: its rules, the values that they and the `kinds` of task read, and its profiles.

    Without `rule_values`, a rule's params appear only where its own text gives them.
    """
    if policy.bulletin:
        return policy.bulletin
    kinds = list(kinds)
    if is_unknown(policy, kinds):
        return "The tasks are given, and the rules behind them are not known."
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
