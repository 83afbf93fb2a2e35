"""Keeping up the hypothesis with the shortest description, one score at a time, by local search."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from ....compiler.language import ir
from ....compiler.serve.episode import PolicyRule
from ..request_data import Handbook
from . import priors
from .belief import Finding, Lapsed, NewRule, ParamValue
from .conditions import ArrayCondition, PolicySetting
from .edits import with_first_value, with_next_edit
from .evidence import CallEvidence
from .features import RuleSpace
from .hypothesis import BEFORE, BelievedRule, PolicyFit, PolicyFitter, PolicyHypothesis, SettingEdit
from .new_rules import refined, with_new_rule
from .trials import CallOutcome, Trial, possible_outcomes

_SETTLED = 30
"""After so many trials, a score that is still unexplained is taken for noise."""
_RECENT = 150
"""Guesses that are older than so many tasks are no longer taken back."""
_TAKEN_BACK = 3
_ADDITIONS = 3
_CHEAPEST_RULE = 6.0
"""Few new rules cost less, so none is looked for where less than this is to be gained."""


class PolicySearch:
    def __init__(self, handbook: Handbook) -> None:
        self._handbook = handbook
        self._evidence = CallEvidence(possible_outcomes(handbook.visible))
        self._spaces = {action.name: RuleSpace(handbook, action.name) for action in handbook.visible.actions}
        self._hypothesis = self._documented()
        self._surprise = priors.surprise(0, 0)

    def _documented(self) -> PolicyHypothesis:
        rules, edits = [], {}
        for stated in self._handbook.visible.rules:
            condition = ArrayCondition(stated.when, self._handbook.visible.values)
            outcome = CallOutcome(stated.verdict, stated.reason) if stated.verdict else CallOutcome()
            position = self._evidence.outcomes.index(outcome)
            rules.append(BelievedRule(stated.name, stated.actions, condition, position, is_documented=True))
            edits[rules[-1].active.name] = (SettingEdit(BEFORE, True),)
            for name, setting in condition.settings.items():
                value = self._coded(setting, self._handbook.policy.values[name])
                edits[name] = (SettingEdit(BEFORE, value),)
        return PolicyHypothesis(tuple(rules), edits)

    def learn(self, trial: Trial) -> None:
        self._evidence.add(trial)
        actions = tuple(dict.fromkeys(call.action for call in trial.calls))
        fit = PolicyFit(PolicyFitter(self._evidence, self._surprise), self._hypothesis)
        was_surprising = fit.unexplained[-1]
        fit = self._refitted(fit, actions)
        if was_surprising:
            fit = self._revised(fit, actions)
        self._hypothesis = fit.hypothesis
        settled = fit.unexplained[:-_SETTLED]
        self._surprise = priors.surprise(int(settled.sum()), len(settled))

    def _refitted(self, fit: PolicyFit, actions: tuple[str, ...]) -> PolicyFit:
        """Choose the latest value of each setting afresh, and drop the edits that no longer pay their way."""
        for setting in fit.hypothesis.settings_on(actions):
            edits = fit.hypothesis.edits[setting.name]
            if edits[-1].time >= self._evidence.times[0]:
                undone = fit.of(fit.hypothesis.without_last_edit(setting.name))
                fit = _cheapest(undone, with_next_edit(undone, setting))
            elif len(edits) == 1 and edits[0].cost:
                fit = with_first_value(fit, setting)
        for rule in fit.hypothesis.rules:
            if not rule.is_documented and len(fit.hypothesis.edits[rule.active.name]) == 1:
                fit = fit.of(fit.hypothesis.without_rule(rule))
        return fit

    def _revised(self, fit: PolicyFit, actions: tuple[str, ...]) -> PolicyFit:
        """The best of adding to the hypothesis, and of taking back a recent guess before adding to it."""
        for rule in fit.hypothesis.rules:
            if not rule.is_documented and rule.is_on(actions):
                action = next(action for action in actions if action in rule.actions)
                fit = _cheapest(refined(fit, self._spaces[action], rule.name), fit)
        best = self._extended(fit, actions, fit.cost)
        for hypothesis in self._retractions(fit.hypothesis, actions):
            best = _cheapest(best, self._extended(fit.of(hypothesis), actions, best.cost))
        return best

    def _retractions(
        self, hypothesis: PolicyHypothesis, actions: tuple[str, ...]
    ) -> Iterator[PolicyHypothesis]:
        """The hypothesis without each of its latest guesses, and without all of them."""
        since = max(self._evidence.times[-1] - _RECENT, self._evidence.times[0])
        last = {each.name: hypothesis.edits[each.name][-1].time for each in hypothesis.settings_on(actions)}
        recent = sorted((name for name in last if last[name] >= since), key=lambda name: -last[name])
        without_all = hypothesis
        for count, name in enumerate(recent[:_TAKEN_BACK]):
            yield _retracted(hypothesis, name)
            without_all = _retracted(without_all, name)
            if count:
                yield without_all

    def _extended(self, fit: PolicyFit, actions: tuple[str, ...], to_beat: float) -> PolicyFit:
        """Add the best edit or rule, for as long as that shortens the description."""
        evidence = self._evidence
        is_relevant = evidence.on(actions) & (fit.fitter.call_times > evidence.times[-1] - _RECENT)
        for _ in range(_ADDITIONS):
            suspects = np.flatnonzero(is_relevant & fit.unexplained[evidence.trial_of])
            if not len(suspects):
                break
            best = _cheapest(
                fit, *(with_next_edit(fit, each) for each in fit.hypothesis.settings_on(actions))
            )

            trials = evidence.trial_of[suspects]
            at_best = fit.cost - fit.fitter.surprise * len(set(trials)) + _CHEAPEST_RULE
            if at_best < min(best.cost, to_beat):
                for seed in suspects[trials == trials[-1]][:3]:
                    best = _cheapest(
                        best, with_new_rule(fit, self._spaces[evidence.calls[seed].action], seed)
                    )
            if best is fit:
                break
            fit = best
        return fit

    def findings(self) -> list[Finding]:
        """How the policy now differs from the documents."""
        edits = self._hypothesis.edits
        findings: list[Finding] = []
        settings: dict[str, PolicySetting] = {}
        position = 0
        for rule in self._hypothesis.rules:
            if not edits[rule.active.name][-1].value:
                findings += [Lapsed(rule.name)] if rule.is_documented else []
                continue
            if not rule.is_documented:
                outcome = self._evidence.outcomes[rule.outcome]
                stated = PolicyRule(rule.name, rule.actions, rule.condition.term, ir.Const(""), *outcome)
                findings.append(NewRule(stated, position))
            position += 1
            for name, setting in rule.condition.settings.items():
                if len(edits[name]) > 1 or not rule.is_documented:
                    settings[name] = setting
        values = [
            ParamValue(name, self._term(each, edits[name][-1].value)) for name, each in settings.items()
        ]
        return findings + values

    def _coded(self, setting: PolicySetting, value: Any) -> Any:
        match setting.kind:
            case "set":
                return frozenset(map(self._evidence.code, value))
            case "word":
                return frozenset([self._evidence.code(value)])
            case "number":
                return float(value)
        return value

    def _term(self, setting: PolicySetting, value: Any) -> ir.Term:
        if setting.kind == "flag":
            return ir.Const(bool(value))
        if setting.kind == "number":
            return ir.Const(int(value)) if float(value).is_integer() else ir.Exact(Decimal(str(value)))
        words = [self._evidence.words[code] for code in sorted(value)]
        items = tuple(ir.Exact(word) if isinstance(word, Decimal) else ir.Const(word) for word in words)
        return items[0] if setting.kind == "word" else ir.Items(items)


def _cheapest(first: PolicyFit, *others: PolicyFit | None) -> PolicyFit:
    return min([first, *filter(None, others)], key=lambda fit: fit.cost)


def _retracted(hypothesis: PolicyHypothesis, setting: str) -> PolicyHypothesis:
    """Without a setting's last edit. A rule that this leaves never active goes too."""
    if setting not in hypothesis.edits:
        return hypothesis
    hypothesis = hypothesis.without_last_edit(setting)
    for rule in hypothesis.rules:
        if rule.active.name == setting and not rule.is_documented and len(hypothesis.edits[setting]) == 1:
            return hypothesis.without_rule(rule)
    return hypothesis
