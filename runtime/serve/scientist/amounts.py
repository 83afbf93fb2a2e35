"""Guessing a param that sets what is due, such as a cap on a payment or a fee in a quote.

A score says only whether the amount was exactly right, so there is no direction to follow. It keeps a
probability for each round number, tries the likeliest, and allows for a change before each task.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from ....compiler.serve.world.outcome import TaskCase
from ....compiler.serve.world.policy import Policy
from ....eventlog.records import Action
from ..environment.tools import actions_for
from . import priors

_GUESSES = 40
_HAZARD = 0.02
"""The probability of a change between two tasks that depend on the param."""
_OTHER_FAILURE = 0.1
"""The probability of a failure although the amount was right: a rule was missed, or the score is noise."""
_OTHER_SUCCESS = 0.01


class AmountSearch:
    """The belief about one param, which starts at its documented value."""

    def __init__(self, name: str, documented: int | Decimal) -> None:
        self._name = name
        numbers, weights = priors.round_numbers_near(float(documented), isinstance(documented, int))
        likeliest = np.argsort(-weights, kind="stable")[:_GUESSES]
        others = [at for at in likeliest if numbers[at] != float(documented)]
        self._values = [Decimal(documented), *(Decimal(str(numbers[at])).normalize() + 0 for at in others)]
        self._prior = np.append(weights[others].sum(), weights[others]) / (2 * weights[others].sum())
        self._posterior = self._prior

    @property
    def value(self) -> Decimal:
        return self._values[int(self._posterior.argmax())]

    def learn(self, case: TaskCase, policy: Policy, done: Sequence[Action], succeeded: bool) -> bool:
        """Take in a task that was `done` under a policy. Gives whether this param is to blame."""
        taken = [str(action) for action in done]
        outcomes = (case.outcome(policy.with_values({self._name: value})) for value in self._values)
        fits = np.array([all(str(action) in taken for action in actions_for(each)) for each in outcomes])
        if fits.all() or not fits.any():
            return False
        before = (1 - _HAZARD) * self._posterior + _HAZARD * self._prior
        succeeds = np.where(fits, 1 - _OTHER_FAILURE, _OTHER_SUCCESS)
        after = before * (succeeds if succeeded else 1 - succeeds)
        self._posterior = after / after.sum()
        return not succeeded and self._posterior[fits].sum() < 0.5
