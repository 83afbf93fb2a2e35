"""Keeping up the hypothesis with the shortest description, one score at a time, by local search."""

from __future__ import annotations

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
from .new_rules import LOOKBACK, refined, with_new_rule
from .trials import CallOutcome, Trial, possible_outcomes

_SETTLED = 30
"""After so many trials, a score that is still unexplained is taken for noise."""
_RECENT = 150
"""A score that is older than so many tasks no longer starts a search."""
_TAKEN_BACK = 1
"""How many of the latest guesses are in doubt, even if the latest score does not speak against them."""
_ROLLBACKS = (40, 110)
"""All guesses of the last so many tasks are also taken back together."""
_RULE_SEARCHES = 2
_SEEDS = 3
_CHEAPEST_RULE = 10.0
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
        settings = self._hypothesis.settings_on(actions)
        if fit.unexplained[-1]:
            fit = self._revised(self._refitted(fit, settings), actions)
        else:
            fit = self._refitted(fit, [each for each in settings if self._narrows(trial, each)])
        self._hypothesis = fit.hypothesis
        settled = fit.unexplained[:-_SETTLED]
        self._surprise = priors.surprise(int(settled.sum()), len(settled))

    def _narrows(self, trial: Trial, setting: PolicySetting) -> bool:
        """Whether the latest trial may rule out some of the values that a limit could have had."""
        if setting.kind != "number" or setting.column is None:
            return setting.kind == "number"
        low, high = self._hypothesis.edits[setting.name][-1].doubt
        return any(
            low <= value <= high for value in self._evidence.column(setting.column)[-len(trial.calls) :]
        )

    def _refitted(self, fit: PolicyFit, settings: list[PolicySetting]) -> PolicyFit:
        """Choose the latest value of each setting afresh, and drop the edits that no longer pay their way."""
        for setting in settings:
            edits = fit.hypothesis.edits[setting.name]
            if edits[-1].time >= self._evidence.times[0]:
                undone = fit.of(fit.hypothesis.without_last_edit(setting.name))
                fit = _cheapest(undone, with_next_edit(undone, setting))
            elif len(edits) == 1 and edits[0].cost:
                fit = with_first_value(fit, setting)
        in_use = fit.hypothesis.without_unused_rules()
        return fit if in_use is fit.hypothesis else fit.of(in_use)

    def _revised(self, fit: PolicyFit, actions: tuple[str, ...]) -> PolicyFit:
        """The best of adding to the hypothesis, and of taking back a recent guess before adding to it."""
        for rule in fit.hypothesis.rules:
            if not rule.is_documented and rule.is_on(actions):
                action = next(action for action in actions if action in rule.actions)
                fit = _cheapest(refined(fit, self._spaces[action], rule.name), fit)
        best = _cheapest(self._with_edits(fit, actions), self._with_rule(fit, actions, fit.cost))
        retracted = [fit.of(hypothesis) for hypothesis in self._retractions(fit, actions)]
        best = _cheapest(best, *(self._with_edits(each, actions) for each in retracted))
        # Looking for a rule is slow, so it is tried mainly where rules were taken back.
        for each in sorted(retracted, key=lambda each: len(each.hypothesis.rules))[:_RULE_SEARCHES]:
            best = _cheapest(best, self._with_rule(each, actions, best.cost))
        return best

    def _retractions(self, fit: PolicyFit, actions: tuple[str, ...]) -> list[PolicyHypothesis]:
        """The hypothesis without each guess that is in doubt, and as it was at some recent times."""
        hypothesis, now, oldest = fit.hypothesis, self._evidence.times[-1], self._evidence.times[0]
        names = [setting.name for setting in hypothesis.settings_on(actions)]
        last = {name: hypothesis.edits[name][-1].time for name in names}
        newest_first = sorted((name for name in names if last[name] >= oldest), key=lambda name: -last[name])
        retractions = []
        for age, name in enumerate(newest_first):
            without = hypothesis.before(last[name], [name])
            if age < _TAKEN_BACK or not fit.of(without).unexplained[-1]:
                retractions.append(without)
        retractions += [hypothesis.before(max(now - age, oldest), names) for age in _ROLLBACKS]
        inferred = [rule for rule in hypothesis.rules if not rule.is_documented and rule.is_on(actions)]
        for rule in inferred:
            if hypothesis.edits[rule.active.name][1].time > now - LOOKBACK:
                retractions.append(hypothesis.without_rule(rule))
        if inferred:  # a rule may have replaced a documented one that was wrongly taken to have lapsed
            retractions.append(hypothesis.before(max(now - LOOKBACK, oldest), names))

        distinct = {tuple(map(len, each.edits.values())): each for each in retractions}
        distinct.pop(tuple(map(len, hypothesis.edits.values())), None)
        return list(distinct.values())

    def _with_edits(self, fit: PolicyFit, actions: tuple[str, ...]) -> PolicyFit:
        """Add the best edit, for as long as that shortens the description."""
        settings = fit.hypothesis.settings_on(actions)
        while settings and len(self._suspects(fit, actions)):
            edited = {setting: with_next_edit(fit, setting) for setting in settings}
            best = _cheapest(fit, *edited.values())
            if best is fit:
                break
            fit, settings = best, [setting for setting in settings if edited[setting]]
        return fit

    def _with_rule(self, fit: PolicyFit, actions: tuple[str, ...], to_beat: float) -> PolicyFit:
        """Add the best rule for the latest unexplained score, and then any edits."""
        suspects = self._suspects(fit, actions)
        trials = self._evidence.trial_of[suspects]
        most_gained = fit.fitter.surprise * len(set(trials))
        if not len(suspects) or fit.cost - most_gained + _CHEAPEST_RULE >= to_beat:
            return fit
        seeds = suspects[trials == trials[-1]][:_SEEDS]
        fits = [with_new_rule(fit, self._spaces[self._evidence.calls[seed].action], seed) for seed in seeds]
        best = _cheapest(fit, *fits)
        return fit if best is fit else self._with_edits(best, actions)

    def _suspects(self, fit: PolicyFit, actions: tuple[str, ...]) -> np.ndarray:
        """The recent calls of some actions in tasks whose scores are unexplained."""
        evidence = self._evidence
        is_recent = fit.fitter.call_times > evidence.times[-1] - _RECENT
        return np.flatnonzero(evidence.on(actions) & is_recent & fit.unexplained[evidence.trial_of])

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
