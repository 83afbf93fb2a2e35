"""Checking an explore scenario. The parts are checked in the modules beside this one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from ...episode import FeedbackSettings
from ...language import attributes, syntax
from ...language.attributes import Attributes, Flag, Positive, Share, Text, reader
from ...language.blocks import Block, Form
from ...language.diagnostics import Diagnostic, Report, spec_error, spec_warning
from ...scenario import SampleKey
from ...timeline.feedback import FEEDBACK, check_feedback, with_feedback
from ...timeline.fork import check_inserted
from ..changes import batch_number, with_change
from ..episode import ExploreEpisode
from ..mechanism import best_at, scores
from ..model import ExploreBounds, ExplorePlan, Interval
from ..population import Population, check_feasible
from ..sample import sample_episode
from .changes import RuleVocabulary, pin_factors
from .fields import ACTION, CORRELATE, FIELD, REQUIRE, check_actions, check_world, declared
from .mechanism import MECHANISM, PARAM, MechanismChecker
from .timeline import BRANCH, TIMELINE, check_branches, check_timeline, switches


def _shares(node: syntax.Expr) -> Interval:
    low, high = bounds = attributes.bounds(node, attributes.share)
    if low == high:
        raise spec_error("empty-range", node.span, "this bound needs a range", "Write both ends: `10%..90%`.")
    return Interval.of(bounds)


_Shares = Annotated[Interval, reader(_shares, "a range of shares")]


class _ExploreAttributes(Attributes):
    domain: Text = "general"
    """A label to break scores down by."""
    level: Positive | None = None
    """Another such label, for how hard the scenario is."""
    role: Text = ""
    """What the agent is told about its job."""
    brief: Text = ""
    """What the agent is told about a case."""
    show_ranges: Flag = True
    """Whether the agent sees the fields' ranges, their `typical` ranges and the requirements."""
    episodes: Positive = 16
    """How many episodes to compile unless a dataset or `--episodes` gives a number."""


class _Certificate(Attributes):
    action_share: _Shares | None = None
    """The share of cases for which each action is best. By default, it is 0.6/k to 1.4/k with k actions,
    which is `15%..35%` with 4."""
    flips: _Shares | None = None
    """The share of cases whose best action each change alters. By default, it runs from (1 − 1/k)/3, but at
    most 25%, to 1 − 1/k, but at least 75%. With 4 actions that is `25%..75%`."""
    factor_share: Share | None = None
    """For each factor, the least share of cases whose best action changes when they take that field's value
    from another case. By default, it is the lesser of 10% and 30%/f with f factors, and less with under 4
    actions."""


_CERTIFICATE = Form(
    "certificate { flips = 10%..90% }",
    needs="body",
    may="",
    about="The bounds that every window must meet on a population of 2,048 cases. Rules are sampled again "
    "until they do.",
    attributes=_Certificate,
)
_FORMS = {
    "field": FIELD,
    "require": REQUIRE,
    "correlate": CORRELATE,
    "action": ACTION,
    "param": PARAM,
    "mechanism": MECHANISM,
    "timeline": TIMELINE,
    "feedback": FEEDBACK,
    "branch": BRANCH,
    "certificate": _CERTIFICATE,
}
SCENARIO = Form(
    "scenario name: explore { … }",
    about="The agent designs probes to find a hidden numeric rule, and acts on batches of cases.",
    attributes=_ExploreAttributes,
    forms=_FORMS,
)


@dataclass(frozen=True)
class ExploreScenario:
    """A checked explore scenario. Its methods are those of `Scenario`."""

    plan: ExplorePlan
    episodes: int
    declared: Block
    vocabulary: RuleVocabulary
    feedback: FeedbackSettings

    def sample(self, key: SampleKey) -> ExploreEpisode:
        return with_feedback(sample_episode(self.plan, key), self.feedback, key)

    def warnings(self, episode: ExploreEpisode) -> list[Diagnostic]:
        """An action may be out of use for a window, but one that no window calls for is an oversight."""
        if episode.certificate["least_action_share"] > 0:
            return []
        population, actions = Population(self.plan.world, 0), self.plan.actions
        used: set[str] = set()
        for window in episode.hidden.windows:
            best = best_at(scores(window.rule, population.fields, population.cases), len(actions))
            used.update(actions[index].name for index in set(best.tolist()))
        hint = (
            "Evidence is no action's number: it is cut into actions at its quartiles, so a value that most "
            "cases share crowds an action out. Let it take more distinct values, or remove the action."
        )
        return [
            spec_warning("never-best", name.span, f"`{name.id}` is best for no case of {episode.id}", hint)
            for name in (line.label for line in self.declared.all("action"))
            if name.id not in used
        ]

    @property
    def variants(self) -> int:
        return len(self.plan.mechanism.families)

    def examine(self, seed: int) -> None:
        """Explore has no examples. But one trial episode would meet only the first of several families."""
        if len(families := self.plan.mechanism.families) > 1:
            for index in range(len(families)):
                self.sample(SampleKey(seed, self.declared.owner.label.id, None, index))

    def change(self, episode: ExploreEpisode, at: str, change: syntax.Declaration) -> ExploreEpisode:
        """`at` is a batch, such as `b7`."""
        batch = batch_number(episode, at)
        windows = [window.name for window in episode.hidden.windows]
        checked = check_inserted(change, self.vocabulary, windows)
        return with_change(self.plan, episode, batch, checked)


def check(scenario: syntax.Declaration, report: Report) -> ExploreScenario | None:
    """The checked scenario. None if it has errors, which go to the report, or if it is only a base."""
    errors = len(report)
    block = Block(scenario, report, _FORMS)
    stated = block.read_or_default(_ExploreAttributes)
    world, scope = check_world(block)
    if len(report) == errors and world.requirements:
        with report.gathering():
            check_feasible(world)
    actions, limits, feedback = check_actions(block), _limits(block), check_feedback(block)

    written = next(iter(block.all("timeline")), None)
    if written:
        _check_complete(block)
    line = block.one("mechanism") if block.all("mechanism") else None
    checker = line and MechanismChecker(block, line, world, scope)
    mechanism = checker and checker.check(switches=written is None or switches(written))
    vocabulary = checker and RuleVocabulary(checker)
    timeline = written and check_timeline(written, vocabulary, report)
    variants = check_branches(block, timeline.probes if timeline else None)
    if mechanism and timeline:
        with report.gathering():
            mechanism = pin_factors(mechanism, timeline)
    if not (mechanism and vocabulary and timeline) or len(report) > errors:
        return None
    plan = ExplorePlan(
        {"domain": stated.domain} | ({"level": str(stated.level)} if stated.level else {}),
        stated.role,
        stated.brief,
        stated.show_ranges,
        world,
        actions,
        mechanism,
        timeline,
        variants,
        limits,
    )
    return ExploreScenario(plan, stated.episodes, block, vocabulary, feedback)


def _check_complete(block: Block) -> None:
    """A scenario with a timeline is meant to be played, so it needs all its parts."""
    for kind, least in (("field", 1), ("action", 2), ("mechanism", 1)):
        count = len(declared(block, kind))
        nameless = any(
            isinstance(s, syntax.Declaration) and s.kind.id == kind and not s.name
            for s in block.owner.body or ()
        )
        if count < least and not nameless:
            message = f"`{block.owner.title}` has {'only one' if count else 'no'} {kind}"
            hint = f"It needs at least {least}. Add one: `{_FORMS[kind].example}`."
            block.report.error("missing", block.owner.label.span, message, hint)


def _limits(scenario: Block) -> ExploreBounds:
    for line in scenario.all("certificate"):
        stated = Block(line, scenario.report).read_or_default(_Certificate)
        least = None if stated.factor_share is None else float(stated.factor_share)
        return ExploreBounds(stated.action_share, stated.flips, least)
    return ExploreBounds()
