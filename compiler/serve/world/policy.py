"""Policies: the one that the documents state, and the one in force in each window."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from decimal import Decimal

from ...language.evaluate import Evaluator, Values, evaluator
from ...language.ir import Term
from ...tables.rows import Row
from ...tables.schema import SELF
from ...timeline.notices import shown_notices
from ..episode import FEELINGS, Feeling, Hidden, Intended, PolicyRule, TasteProfile, Visible


class Policy:
    """Rules in the order in which they are tried, the values of params, and each mechanism's profile."""

    def __init__(
        self,
        rules: Iterable[PolicyRule],
        terms: Mapping[str, Term],
        profiles: Mapping[str, TasteProfile] | None = None,
        intended: Mapping[str, Intended] | None = None,
        bulletin: str = "",
    ) -> None:
        self.rules = {rule.name: rule for rule in rules}
        self.terms = terms
        self.values = {name: evaluator(term)({}) for name, term in terms.items()}
        self.profiles = profiles or {}
        self.intended = intended or {}
        """What given tasks call for, by id. Only a true policy knows."""
        self.bulletin = bulletin
        self._conditions = {name: evaluator(rule.when) for name, rule in self.rules.items()}
        self._by_action: dict[str, list[tuple[PolicyRule, Evaluator]]] = {}
        for name, rule in self.rules.items():
            for action in rule.actions:
                self._by_action.setdefault(action, []).append((rule, self._conditions[name]))

    def decider(self, action: str, arguments: Values) -> PolicyRule | None:
        """The first rule on an action that holds for these arguments."""
        values = {**self.values, **arguments}
        for rule, holds in self._by_action.get(action, ()):
            if holds(values):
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
    return Policy(rules, state.values, profiles, hidden.intended, hidden.windows[window].bulletin)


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
