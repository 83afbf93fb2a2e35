"""A hypothesis about the policy and its history, and how well it explains the evidence."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .conditions import ArrayCondition, PolicySetting
from .evidence import CallEvidence

BEFORE = -1
"""The time of a setting's first value."""

SettingValue = float | bool | frozenset[int]


class SettingEdit(NamedTuple):
    """From `time` on, a setting has `value`. `cost` is how unlikely that was, in nats."""

    time: int
    value: Any
    cost: float = 0.0
    doubt: tuple[float, float] = (-math.inf, math.inf)
    """For a number, the least and the greatest value that explain the scores as well."""


@dataclass(frozen=True, eq=False)
class BelievedRule:
    """`outcome` is a position in `CallEvidence.outcomes`. The costs are those of a rule that was inferred."""

    name: str
    actions: tuple[str, ...]
    condition: ArrayCondition
    outcome: int
    is_documented: bool = False
    condition_cost: float = 0.0
    outcome_cost: float = 0.0

    @cached_property
    def active(self) -> PolicySetting:
        return PolicySetting(f"{self.name}.active", "flag")

    @cached_property
    def settings(self) -> dict[str, PolicySetting]:
        return {self.active.name: self.active, **self.condition.settings}

    def is_on(self, actions: Iterable[str]) -> bool:
        return not set(self.actions).isdisjoint(actions)


@dataclass(frozen=True)
class PolicyHypothesis:
    """The rules in the order in which they are tried, and each setting's edits in the order of time."""

    rules: tuple[BelievedRule, ...]
    edits: Mapping[str, tuple[SettingEdit, ...]]

    @property
    def cost(self) -> float:
        of_rules = sum(rule.condition_cost + rule.outcome_cost for rule in self.rules)
        return of_rules + sum(edit.cost for edits in self.edits.values() for edit in edits)

    def settings_on(self, actions: Iterable[str]) -> list[PolicySetting]:
        rules = (rule for rule in self.rules if rule.is_on(actions))
        return list({name: each for rule in rules for name, each in rule.settings.items()}.values())

    def with_edit(self, setting: str, edit: SettingEdit) -> PolicyHypothesis:
        """The edit supersedes those of its setting that are not earlier."""
        earlier = (each for each in self.edits[setting] if each.time < edit.time)
        return replace(self, edits={**self.edits, setting: (*earlier, edit)})

    def without_last_edit(self, setting: str) -> PolicyHypothesis:
        return replace(self, edits={**self.edits, setting: self.edits[setting][:-1]})

    def before(self, time: int, settings: Iterable[str]) -> PolicyHypothesis:
        """Without some settings' edits from a time on. A rule that this leaves never active goes too."""
        kept = {name: tuple(edit for edit in self.edits[name] if edit.time < time) for name in settings}
        shorter = {name: edits for name, edits in kept.items() if edits != self.edits[name]}
        return replace(self, edits={**self.edits, **shorter}).without_unused_rules()

    def without_unused_rules(self) -> PolicyHypothesis:
        hypothesis = self
        for rule in self.rules:
            if not rule.is_documented and len(self.edits[rule.active.name]) == 1:
                hypothesis = hypothesis.without_rule(rule)
        return hypothesis

    def with_rule(self, rule: BelievedRule, position: int) -> PolicyHypothesis:
        """`position` counts the other rules before it. It replaces any rule of its name."""
        others = [other for other in self.rules if other.name != rule.name]
        return replace(self, rules=(*others[:position], rule, *others[position:]))

    def without_rule(self, rule: BelievedRule) -> PolicyHypothesis:
        edits = {name: edits for name, edits in self.edits.items() if name not in rule.settings}
        return PolicyHypothesis(tuple(other for other in self.rules if other.name != rule.name), edits)


class PolicyFitter:
    """Fits hypotheses to the evidence as it is now. `surprise` is the cost of one unexplained score."""

    def __init__(self, evidence: CallEvidence, surprise: float) -> None:
        self.evidence, self.surprise = evidence, surprise
        self.call_times = evidence.times[evidence.trial_of]
        self._decided: dict[object, np.ndarray] = {}

    def holds(self, hypothesis: PolicyHypothesis, rule: BelievedRule) -> np.ndarray:
        """Whether a rule applies to each call, whatever earlier rules say."""
        key = (rule.condition, rule.actions, *(hypothesis.edits[name] for name in rule.settings))
        if key not in self._decided:
            self._decided[key] = self.holds_if(hypothesis, rule, slice(None), {})
        return self._decided[key]

    def holds_if(
        self, hypothesis: PolicyHypothesis, rule: BelievedRule, calls: Any, supposed: Mapping[str, Any]
    ) -> np.ndarray:
        """The same for some of the calls, where the `supposed` settings have other values."""
        values = {name: self.evidence.column(each)[calls] for name, each in rule.condition.columns.items()}
        for name, setting in rule.settings.items():
            if name in supposed:
                values[name] = supposed[name]
            else:
                values[name] = self._over_time(setting, hypothesis.edits[name], self.call_times[calls])
        is_in_force = values[rule.active.name] & self.evidence.on(rule.actions)[calls]
        return is_in_force & (rule.condition.holds(values) == 1)

    def _over_time(self, setting: PolicySetting, edits: Sequence[SettingEdit], times: np.ndarray) -> Any:
        if len(edits) == 1 and setting.kind in ("number", "flag"):
            return edits[0].value
        in_force = np.searchsorted([edit.time for edit in edits], times, side="right") - 1
        if setting.kind in ("number", "flag"):
            return np.array([edit.value for edit in edits])[in_force]
        members = self._members([edit.value for edit in edits])
        return lambda codes: members[in_force, codes]

    def each_of(self, setting: PolicySetting, values: Any) -> np.ndarray | Callable[[np.ndarray], np.ndarray]:
        """Some values of a setting, in the form that gives a condition's result one row for each."""
        if setting.kind in ("number", "flag"):
            return np.asarray(values)[:, None]
        members = self._members(values)
        return lambda codes: members[:, codes]

    def _members(self, sets: Sequence[frozenset[int]]) -> np.ndarray:
        members = np.zeros((len(sets), len(self.evidence.words)), bool)
        rows = np.repeat(np.arange(len(sets)), [len(codes) for codes in sets])
        members[rows, [code for codes in sets for code in codes]] = True
        return members


class Gains(NamedTuple):
    """How many more scores each of some alternatives explains, if it holds from each of some `times` on."""

    times: np.ndarray
    counts: np.ndarray
    """By alternative and time."""


class PolicyFit:
    """A hypothesis against the evidence. `cost` is its description length."""

    def __init__(self, fitter: PolicyFitter, hypothesis: PolicyHypothesis) -> None:
        self.fitter, self.hypothesis = fitter, hypothesis
        evidence = fitter.evidence
        self.holds = [fitter.holds(hypothesis, rule) for rule in hypothesis.rules]
        self.right = evidence.accepts[0].copy()
        """Whether each call was handled as the hypothesis calls for."""
        for rule, holds in zip(hypothesis.rules[::-1], self.holds[::-1], strict=True):
            np.copyto(self.right, evidence.accepts[rule.outcome], where=holds)
        self._mishandled = np.bincount(evidence.trial_of[~self.right], minlength=len(evidence.times))
        self.unexplained = (self._mishandled == 0) != evidence.succeeded
        """By trial."""
        self.surprises = int(np.count_nonzero(self.unexplained))
        self.cost = fitter.surprise * self.surprises + hypothesis.cost

    def of(self, hypothesis: PolicyHypothesis) -> PolicyFit:
        """The fit of another hypothesis. The fitter does not evaluate a rule that they share again."""
        return PolicyFit(self.fitter, hypothesis)

    def gains_of(self, setting: PolicySetting, values: Any, after: int) -> Gains:
        """What each of some values of a setting would gain, from each time `after` a given one."""
        fitter, hypothesis, evidence = self.fitter, self.hypothesis, self.fitter.evidence
        actions = tuple(a for rule in hypothesis.rules if setting.name in rule.settings for a in rule.actions)
        calls = np.flatnonzero(evidence.on(actions) & (fitter.call_times > after))
        supposed = {setting.name: fitter.each_of(setting, values)}
        right = evidence.accepts[0, calls]
        for rule, holds in zip(hypothesis.rules[::-1], self.holds[::-1], strict=True):
            if setting.name in rule.settings:
                holds = fitter.holds_if(hypothesis, rule, calls, supposed)
            elif rule.is_on(actions):
                holds = holds[calls]
            else:
                continue
            right = (holds & evidence.accepts[rule.outcome, calls]) | (~holds & right)
        return self.gains(calls, right)

    def gains(self, calls: np.ndarray, right: np.ndarray) -> Gains:
        """What alternatives gain, given whether each of some calls was handled `right` under each of them."""
        evidence = self.fitter.evidence
        differs = (right != self.right[calls]).any(axis=0)
        calls, right = calls[differs], right[:, differs]
        trials, firsts = np.unique(evidence.trial_of[calls], return_index=True)
        if not len(trials):
            return Gains(trials, np.zeros((len(right), 0), int))
        more_mishandled = self.right[calls].astype(np.int8) - right
        if len(trials) < len(calls):
            more_mishandled = np.add.reduceat(more_mishandled, firsts, axis=1, dtype=np.int8)
        succeeds = more_mishandled == -self._mishandled[trials]
        gained = self.unexplained[trials].astype(np.int8) - (succeeds != evidence.succeeded[trials])
        return Gains(evidence.times[trials], np.cumsum(gained[:, ::-1], axis=1, dtype=np.int16)[:, ::-1])
