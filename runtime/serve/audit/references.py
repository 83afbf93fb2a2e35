"""Plain learners on a serve stream. What they score shows how much of a benchmark needs no insight.

A learner gets what the scientist does: the documents and the request as data, the fields that tools show, and
its own scores as they are reported. For each call it predicts how far the documents are off, and takes the
likeliest outcome. A full score confirms its choices, and a zero passes their odds to the other outcomes.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ....compiler.language import ir
from ....compiler.language.evaluate import EvaluationError, Values, evaluator
from ....compiler.serve.episode import PolicyRule
from ....compiler.serve.world.labeling import Limit, comparisons
from ....compiler.serve.world.outcome import Conduct
from ....compiler.serve.world.policy import Policy
from ...core.regression import Array, Fit, Predict
from ..request_data import Handbook
from ..scientist.features import RuleSpace
from .exam import Exam

_REMEMBERED, _HALF_LIFE = 100, 20
"""In calls of one action."""


class _Decided(NamedTuple):
    """How one call was decided. `prior` and `belief` have a probability for each outcome."""

    action: str
    features: dict[object, float]
    prior: Array
    belief: Array


def one_window_late(exam: Exam) -> list[Conduct]:
    """Knows each policy only once the next is in force, and follows the documents until then."""
    return exam.following([exam.context.documented, *exam.context.policies])


def play(exam: Exam, fit: Fit) -> list[Conduct]:
    """What a learner does on each test task."""
    context, conducts = exam.context, []
    learner = _Learner(context.handbook, fit)
    waiting: deque[tuple[list[_Decided], float | None]] = deque()
    for task in exam.tasks:
        learner.choices = []
        conduct = exam.conduct(task.case, learner)
        if task.placed.phase == "test":
            conducts.append(conduct)
            continue
        waiting.append((learner.choices, context.reported_score(task.name, task.truth.accepts(conduct))))
        if len(waiting) > context.episode.feedback.delay:
            learner.learn(*waiting.popleft())
    return conducts


class _Learner(Policy):
    """It learns rules only, and takes amounts from the documents."""

    def __init__(self, handbook: Handbook, fit: Fit) -> None:
        super().__init__((), handbook.policy.terms)
        visible, always = handbook.visible, ir.Const(True)
        self._documents = handbook.policy
        self._outcomes = [("", ""), *((v, reason) for v in visible.verdicts for reason in visible.reasons)]
        self._rulings = [PolicyRule(reason, (), always, always, v, reason) for v, reason in self._outcomes]
        self._models = {action.name: _ActionModel(handbook, action.name, fit) for action in visible.actions}
        given = {rule.reason for rule in visible.rules} | {k.refusal[1] for k in visible.kinds if k.refusal}
        self._odds = np.array([0.1 if reason in given else 1.0 for _, reason in self._outcomes])
        self._odds[0] = 8
        self.choices: list[_Decided] = []

    def decider(self, action: str, arguments: Values) -> PolicyRule:
        model, written = self._models[action], self._documents.decider(action, arguments)
        documented = self._position(written)
        features, near = model.features(arguments)
        # If the documents are wrong, the call is allowed, or a rule that nearly held does, or a new one.
        odds = self._odds.copy()
        for weight, rules in ((1, model.rules), (4, near)):
            odds[list(map(self._position, rules))] += weight
        odds[documented] = 0
        prior = 0.3 * odds / (odds.sum() or 1)
        prior[documented] = 0.7
        features["documented", documented] = 1
        belief = np.maximum(prior + model.predict(features), prior / 20)
        self.choices.append(_Decided(action, features, prior, belief))
        return self._rulings[belief.argmax()]

    def _position(self, rule: PolicyRule | None) -> int:
        return self._outcomes.index((rule.verdict, rule.reason)) if rule and rule.verdict else 0

    def learn(self, choices: list[_Decided], score: float | None) -> None:
        if score is None:
            return
        for action, features, prior, belief in choices:
            is_chosen = np.arange(len(belief)) == belief.argmax()
            # Of several calls in a task that failed, any one may be to blame.
            posterior = belief * (is_chosen if score else 1 - is_chosen / len(choices)) + 1e-9
            self._models[action].add(features, posterior / posterior.sum() - prior)


class _ActionModel:
    """The recent calls of one action, and what has been fitted to them."""

    def __init__(self, handbook: Handbook, action: str, fit: Fit) -> None:
        self._documents, self._fit = handbook.policy, fit
        self.rules = [rule for rule in handbook.visible.rules if action in rule.actions]
        self._limits = [Limit(rule, test) for rule in self.rules for test in comparisons(rule.when)]
        unshown = {
            field.name for table in handbook.visible.tables for field in table.fields if not field.shown
        }
        self._terms = [
            (evaluator(term), is_coded)
            for (term, is_coded), _ in RuleSpace(handbook, action).features
            if not any(isinstance(part, ir.Get) and part.field in unshown for part in ir.walk(term))
        ]
        self._columns: dict[object, int] = {}
        self._inputs = np.zeros((0, 0))
        self._targets: deque[Array] = deque(maxlen=_REMEMBERED)
        self._predict: Predict | None = None

    def features(self, arguments: Values) -> tuple[dict[object, float], list[PolicyRule]]:
        """A call's fields and its distances from documented limits, with the rules that a limit decides."""
        features: dict[object, float] = {}
        near = []
        for position, (value_of, is_coded) in enumerate(self._terms):
            with suppress(EvaluationError, TypeError):  # The value, or a row on the way to it, may be `none`.
                value = value_of(arguments)
                features[(position, value) if is_coded else position] = 1 if is_coded else float(value)
        for limit in self._limits:
            with suppress(EvaluationError):
                if (distance := limit.distance(self._documents, arguments)) is not None:
                    holds = self._documents.holds(limit.rule.name, arguments)
                    features |= {(limit, holds): 1, (limit, holds, "by"): float(distance)}
                    near.append(limit.rule)
        return features, near

    def add(self, features: dict[object, float], target: Array) -> None:
        known = len(self._columns)
        for name in features:
            self._columns.setdefault(name, len(self._columns))
        earlier = self._inputs[1 - _REMEMBERED :]
        if known < len(self._columns):
            earlier = np.pad(earlier, ((0, 0), (0, len(self._columns) - known)))
        self._inputs = np.vstack([earlier, self._row(features)])
        self._targets.append(target)
        self._predict = None

    def predict(self, features: dict[object, float]) -> Array | float:
        if not self._targets:
            return 0
        if self._predict is None:
            ages = np.arange(len(self._targets))[::-1]
            self._predict = self._fit(self._inputs, np.array(self._targets), 0.5 ** (ages / _HALF_LIFE))
        return self._predict(self._row(features))[0]

    def _row(self, features: dict[object, float]) -> Array:
        return np.array([[features.get(name, 0.0) for name in self._columns]])
