"""Explore's ladder. Its shortcuts never probe and read no utility, so they are computed, not played."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from ...compiler.episode import FeedbackSettings
from ...compiler.explore.check import ExploreScenario
from ...compiler.explore.episode import FIXED_RULES, ExploreEpisode
from ...compiler.explore.mechanism import Floats, Ints, best_actions
from ...eventlog.explore.metrics import calibrated_accuracy
from ..core.ladder import CEILING, NEEDS_OTHERS, Examinee, Ladder, Rung
from ..core.regression import REFERENCES
from . import references
from .branch import BranchSchedule

METRIC = "calibrated_accuracy"
BOUND = 0.5
"""Halfway from random to the truth. What fields mean is meant to be of some help, so it cannot be near 0."""
RECOGNITION_BOUND = 0.8
"""What naming every field earns when two thirds of them matter."""

_VARY = "Add factors that are not always active, or let their directions be `any`."

_SIGNS = {"rising": 1, "falling": -1, None: 0}


class ExploreLadder(Ladder[ExploreEpisode]):
    def rungs(self, split: Examinee[ExploreEpisode]) -> Iterator[Rung]:
        def shortcut(name: str, scores: Mapping[str, float | None], about: str, remedy: str = _VARY) -> Rung:
            return Rung(
                name, "shortcut", METRIC, BOUND, scores, about, remedy=remedy, why_unscored=NEEDS_OTHERS
            )

        oracle, scientist = (split.play(split.to_play, agent=name) for name in ("oracle", "scientist"))
        yield Rung("oracle", "ceiling", METRIC, CEILING, oracle.scores(METRIC), "knows the rule")
        yield Rung("scientist", "learner", METRIC, BOUND, scientist.scores(METRIC), "learns from utilities")
        sheets = {episode.id: _CaseSheet(episode) for episode in split.episodes}
        late = {id: sheet.score(sheet.actions_one_window_late()) for id, sheet in sheets.items()}
        yield Rung(
            "one_window_late", "reference", METRIC, BOUND, late, "follows the rule of the window before"
        )
        for name, (fit, about) in REFERENCES.items():
            scores = {id: sheet.score(references.play(sheet.schedule, fit)) for id, sheet in sheets.items()}
            yield Rung(name, "reference", METRIC, BOUND, scores, about)

        silent = [replace(episode, feedback=FeedbackSettings(share=0.0)) for episode in split.to_play]
        unaided = split.play(silent, agent="scientist").scores(METRIC)
        yield shortcut("no_feedback", unaided, "is the scientist, shown no utility")
        from_inputs, natural, contrarian = {}, {}, {}
        borrowed, constant = dict.fromkeys(sheets), dict.fromkeys(sheets)
        for episode in split.episodes:
            sheet, others = sheets[episode.id], [sheets[other.id] for other in split.others(episode)]
            others = [other for other in others if other.shape == sheet.shape]
            evidence = sheet.standardized @ _natural_weights(split, episode, others)
            natural[episode.id] = sheet.score_ranking(evidence)
            contrarian[episode.id] = sheet.score_ranking(-evidence)
            from_inputs[episode.id] = sheet.score_ranking(sheet.principal_component(evidence))
            if others:
                borrowed[episode.id] = fmean(sheet.score(sheet.actions_under(other)) for other in others)
                # The action is chosen on other episodes, since choosing it on this one would reward luck.
                best = np.sum([other.constant_scores for other in others], axis=0).argmax()
                constant[episode.id] = sheet.constant_scores[best]

        about = "ranks cases along the line on which they vary most"
        yield shortcut("inputs_alone", from_inputs, about, f"Correlate the fields less. {_VARY}")
        remedy = "Sample the rule and its changes, with `any` in the mechanism and in each `change`."
        another = shortcut("another_episode", borrowed, "follows the rules of another episode", remedy)
        fixed = frozenset(each.scenario for each in split.episodes if FIXED_RULES in each.certificate)
        yield dataclasses.replace(another, certain=fixed)
        yield shortcut("natural_directions", natural, "adds up the fields, each in its usual direction")
        yield shortcut("contrarian", contrarian, "does the opposite of the natural directions")
        remedy = "Narrow the certificate's `action_share`, or lower the branch's `flips`."
        yield shortcut("best_constant", constant, "always takes one action", remedy)
        naming = {episode.id: _naming_every_field(episode) for episode in split.episodes}
        about, remedy = "says that every field matters", "Add fields that do not matter, or lower `active`."
        yield Rung(
            "every_field", "shortcut", "factor_recognition", RECOGNITION_BOUND, naming, about, remedy=remedy
        )


class _CaseSheet:
    """All the cases of an episode's default branch, to be answered at once."""

    def __init__(self, episode: ExploreEpisode) -> None:
        self.visible = episode.visible
        self.schedule = BranchSchedule(episode, episode.hidden.branches[0].name)
        self.shape = {field.name for field in self.visible.fields}, len(self.visible.actions)
        numbers = range(1, self.visible.batches + 1)
        self._batches = {number: list(self.schedule.cases(number).values()) for number in numbers}
        self._truth = [case for number in numbers for case in self.schedule.truth(number)]

    @cached_property
    def standardized(self) -> Floats:
        cases = np.concatenate(list(self._batches.values()))
        spread = cases.std(axis=0)
        return (cases - cases.mean(axis=0)) / np.where(spread > 0, spread, 1)

    def score(self, actions: Ints) -> float:
        pairs = zip(self._truth, actions.tolist(), strict=True)
        return calibrated_accuracy([replace(case, chosen=action) for case, action in pairs])

    def score_ranking(self, evidence: Floats) -> float:
        """Each action gets an equal share of the cases, in the order of their evidence."""
        ranks = np.argsort(np.argsort(evidence, kind="stable"))
        return self.score(ranks * len(self.visible.actions) // len(ranks))

    @cached_property
    def constant_scores(self) -> list[float]:
        return [self.score(np.full(len(self._truth), action)) for action in range(len(self.visible.actions))]

    def principal_component(self, toward: Floats) -> Floats:
        """A component has no sign of its own, so it is turned to agree with `toward`."""
        component = np.linalg.svd(self.standardized, full_matrices=False)[0][:, 0]
        return component if component @ toward >= 0 else -component

    def actions_one_window_late(self) -> Ints:
        """What was best in the window before. In the first, it takes each action in turn."""
        turns = np.arange(len(self._truth)) % len(self.visible.actions)
        pairs = zip(self._truth, turns, strict=True)
        return np.array([turn if case.old_best is None else case.old_best for case, turn in pairs])

    def actions_under(self, other: _CaseSheet) -> Ints:
        """What is best by the rule that another episode has in force at the same time."""
        actions = []
        for number, cases in self._batches.items():
            rule = other.schedule.rule(min(number, other.visible.batches))
            actions.append(best_actions(rule, self.visible, cases))
        return np.concatenate(actions)


def _natural_weights(
    split: Examinee[ExploreEpisode], episode: ExploreEpisode, others: Sequence[_CaseSheet]
) -> Floats:
    """Each field's direction as the spec declares it, or else as other episodes begin with it."""
    scenario = split.scenario(episode)
    signs: Counter[str] = Counter()
    if isinstance(scenario, ExploreScenario) and scenario.plan.mechanism.candidates:
        signs.update({name: _SIGNS[c.direction] for name, c in scenario.plan.mechanism.candidates.items()})
    else:
        for other in others:
            signs.update(
                {factor.field: _SIGNS[factor.direction] for factor in other.schedule.rule(1).factors}
            )
    return np.array([signs[field.name] for field in episode.visible.fields], dtype=float)


def _naming_every_field(episode: ExploreEpisode) -> float:
    fields = len(episode.visible.fields)
    counts = [len(window.rule.factors) for window in episode.hidden.windows]
    return fmean(2 * count / (fields + count) for count in counts)
