"""A checked serve scenario."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from ...episode import FeedbackSettings
from ...errors import InputError, suggest
from ...language.diagnostics import Diagnostic, Report, spec_warning
from ...language.evaluate import needing_value
from ...language.syntax import Declaration
from ...scenario import SampleKey
from ...tables.sample import RowSampler
from ...timeline.feedback import with_feedback
from ...timeline.fork import check_inserted, insert_change
from ...timeline.model import ResolvedWindow
from ..episode import Hidden, ServeEpisode
from ..model import QUOTAS, ServePlan
from ..sample.episode import sample_episode
from ..sample.timeline import resolved_plans
from ..world.changes import PolicySemantics
from ..world.documents import with_sections
from ..world.labeling import WindowPolicies
from ..world.outcome import Referee
from ..world.policy import describe, documented, in_force, notices
from ..world.workspace import World
from .examples import DOCUMENTS, Example, try_example
from .giveaways import GIVES_AWAY, clues
from .given import survey
from .rules import idle_rules
from .timeline import PolicyVocabulary


@dataclass(frozen=True)
class ServeScenario:
    """Its methods are those of `Scenario`."""

    plan: ServePlan
    episodes: int
    examples: tuple[Example, ...]
    vocabulary: PolicyVocabulary
    feedback: FeedbackSettings
    sectioned: frozenset[str] = frozenset()
    """The documents that are read one section at a time."""

    def sample(self, key: SampleKey) -> ServeEpisode:
        if self.plan.given:
            _ = self._survey  # so that no episode is held in silence to the timelines that fit the file
        episode = with_sections(sample_episode(self.plan, key), self.sectioned)
        return with_feedback(episode, self.feedback, key)

    def warnings(self, episode: ServeEpisode) -> list[Diagnostic]:
        checks = self._if_one_class, self._if_repeated, self._if_idle, self._if_given_away
        return [warning for check in checks for warning in check(episode)]

    def _if_given_away(self, episode: ServeEpisode) -> Iterator[Diagnostic]:
        hint = "If it is filled in with the decision or after it, remove it."
        for table, field, clue in clues(episode):
            if clue.best >= GIVES_AWAY:
                plan = self.plan.tables[table]
                yield spec_warning("gives-away", plan.spans.get(field, plan.span), f"`{field}` {clue}", hint)

    @cached_property
    def _survey(self) -> list[Diagnostic]:
        return survey(self.plan)

    def _if_idle(self, episode: ServeEpisode) -> list[Diagnostic]:
        if self.plan.given:
            return self._survey
        if self.plan.sampling == QUOTAS:
            return idle_rules(self.plan, self.plan.rule_spans.keys() - episode.hidden.idle)
        return idle_rules(self.plan, {name for tag in episode.hidden.tags for name in tag.components})

    def _if_one_class(self, episode: ServeEpisode) -> list[Diagnostic]:
        tests = [placed.tag for placed in episode.stream() if placed.phase == "test"]
        classes = {tag.hidden for tag in tests or episode.hidden.tags}  # None is unknown
        name, span = self.plan.name, self.plan.windows[0].span
        if classes == {False}:
            message = (
                f"`{name}` tests no hidden task: an agent that follows the documents gets them all right, "
                "and has no informedness"
            )
            hint = "Add a `change`, a rule with `documented = false`, or a wrong `documented` value."
            return [spec_warning("nothing-hidden", span, message, hint)]
        if classes == {True} and not all(kind.pitch or kind.labels for kind in episode.visible.kinds):
            message = (
                f"`{name}` can have streams in which every test is hidden, and those have no informedness"
            )
            hint = "Add tasks that the documents get right under every policy, and keep `hidden` below 100%."
            return [spec_warning("all-hidden", span, message, hint)]
        return []

    def _if_repeated(self, episode: ServeEpisode) -> list[Diagnostic]:
        """Drawn tasks are meant to recur, so their author is always told how often."""
        tests, distinct = sum(w.test for w in episode.hidden.windows), sum(episode.distinct_tests())
        if tests - distinct <= (0 if self.plan.given and self.plan.given.are_drawn else distinct):
            return []
        message = f"{tests - distinct} of {tests} tests repeat another task of their window"
        hint = "Supply more rows or tasks, or give the windows fewer tests."
        return [spec_warning("repeated-tests", self.plan.windows[0].span, message, hint)]

    def examine(self, seed: int) -> None:
        """Where the timeline leaves choices open, the examples must hold in several samples of them."""
        if not self.examples:
            return
        key = SampleKey(seed, self.plan.name, None, 0)
        rows = RowSampler(self.plan.tables, key.stream("examples"))
        examples, start = self.examples, self.plan.start
        documents_vary = any(
            name in self.plan.visible.values for name in start.params - start.documented.keys()
        )
        for plan in resolved_plans(self.plan, key.stream("timeline")):
            self._try_examples(examples, plan, rows)
            if not documents_vary:
                # The documents are the same in every sample, so what is expected of them is tried once.
                examples = [e for e in examples if any(x.window != DOCUMENTS for x in e.expectations)]
            if not examples:
                return

    def _try_examples(self, examples: Sequence[Example], plan: ServePlan, rows: RowSampler) -> None:
        report, world = Report(), World(plan.visible)
        policies = {DOCUMENTS: documented(plan.visible)}
        for index, window in enumerate(plan.hidden.windows):
            policies[window.name] = in_force(plan.hidden, index)
        for example in examples:
            with report.gathering():
                for expectation, instead in try_example(example, world, rows, policies):
                    message = f"in `{expectation.window}`, `{example.kind.name}` can come out as {instead}"
                    hint = "Mend the rule or the example. A field that is not stated can take any value."
                    report.error("example-failed", expectation.span, message, hint)
        report.raise_if_any()

    def change(self, episode: ServeEpisode, at: str, change: Declaration) -> ServeEpisode:
        """`at` is a window's name. Every task is labelled again, so classes may leave their quotas."""
        stored = episode.hidden.windows
        names = [window.name for window in stored]
        if at not in names:
            raise InputError(f"`{episode.scenario}` has no window `{at}`. {suggest(at, names)}")
        checked = check_inserted(change, self.vocabulary, names)
        original = [
            ResolvedWindow(window.name, window.state, window.edits, window.notice) for window in stored
        ]
        position = names.index(at)
        rng = SampleKey.of_fork(episode, position).stream("fork")
        semantics = PolicySemantics(episode.hidden, self.plan.priors, self.plan.start.sampled)
        changed = insert_change(semantics, original, position, checked, rng, episode=episode.id)
        windows = tuple(
            replace(window, state=resolved.state, edits=resolved.edits, notice=resolved.notice)
            for window, resolved in zip(stored, changed, strict=True)
        )
        hint = "Choose another value."
        with needing_value(change.span, "after this change, a rule has no value for some task", hint):
            hidden = _relabeled(episode, replace(episode.hidden, windows=windows))
        with needing_value(change.span, "after this change, a notice has no value", hint):
            notices(hidden)
        return replace(episode, certificate={}, hidden=hidden)


def _relabeled(episode: ServeEpisode, hidden: Hidden) -> Hidden:
    referee = Referee(World(episode.visible))
    windows = [WindowPolicies(episode.visible, hidden, index) for index in range(len(hidden.windows))]
    for window in windows:  # A run may have to state the true policy, so its text must have a value.
        describe(window.truth, episode.visible.kinds)
    tags = (
        placed.tag if placed.task.is_replayed else windows[placed.window].judge(referee.case(placed.task)).tag
        for placed in episode.stream()
    )
    return replace(hidden, tags=tuple(tags))
