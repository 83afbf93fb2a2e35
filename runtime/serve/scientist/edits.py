"""The best edit of one setting, while all others stay as they are.

Many values and times explain the scores equally well. An edit stands for all of them: its cost comes from
their probabilities together, and its value is their median or, for a set, the likeliest.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import priors
from .conditions import PolicySetting
from .hypothesis import BEFORE, PolicyFit, SettingEdit


def with_next_edit(fit: PolicyFit, setting: PolicySetting) -> PolicyFit | None:
    """The fit with the best further edit of a setting. None if no edit explains more than it spoils."""
    edits = fit.hypothesis.edits[setting.name]
    alternatives = priors.changes_of(setting, edits, fit.fitter.evidence)
    times, counts = fit.gains_of(setting, alternatives.values, edits[-1].time)
    if counts.max(initial=0) <= 0:
        return None
    prior = np.outer(alternatives.prior, priors.change_probabilities(times, edits[-1].time))
    best = _best_group(counts, prior * (counts > 0), fit.fitter.surprise)
    probabilities = best.sum(axis=1)
    time = int(times[best[_choose(setting, probabilities)].argmax()])
    return fit.of(
        fit.hypothesis.with_edit(setting.name, _edit(setting, time, alternatives.values, probabilities))
    )


def with_first_value(fit: PolicyFit, setting: PolicySetting) -> PolicyFit:
    """The fit with the best value for a new rule's setting that has never changed."""
    (first,) = fit.hypothesis.edits[setting.name]
    alternatives = priors.first_values(setting, first.value, fit.fitter.evidence)
    _, counts = fit.gains_of(setting, alternatives.values, BEFORE)
    if not counts.size:
        return fit
    best = _best_group(counts[:, 0], alternatives.prior, fit.fitter.surprise)
    return fit.of(fit.hypothesis.with_edit(setting.name, _edit(setting, BEFORE, alternatives.values, best)))


def _edit(setting: PolicySetting, time: int, values: Sequence[Any], probabilities: np.ndarray) -> SettingEdit:
    edit = SettingEdit(time, values[_choose(setting, probabilities)], -math.log(probabilities.sum()))
    if setting.kind != "number":
        return edit
    fitting = np.flatnonzero(probabilities)
    return edit._replace(doubt=(values[fitting[0]], values[fitting[-1]]))


def _best_group(counts: np.ndarray, prior: np.ndarray, surprise: float) -> np.ndarray:
    """The prior of the alternatives that gain the most probable number of scores, and 0 for the others."""
    lowest = counts.min()
    masses = np.bincount((counts - lowest).ravel(), prior.ravel())
    possible = np.flatnonzero(masses)
    count = lowest + possible[np.argmax(np.log(masses[possible]) + surprise * possible)]
    return prior * (counts == count)


def _choose(setting: PolicySetting, probabilities: np.ndarray) -> int:
    if setting.kind != "number":
        return int(probabilities.argmax())
    cumulative = probabilities.cumsum()
    return int(np.searchsorted(cumulative, cumulative[-1] / 2))
