"""A checked serve scenario."""

from __future__ import annotations

from dataclasses import dataclass, replace

from msgspec import structs

from ..errors import InputError, suggest
from ..language.diagnostics import Report, mistake
from ..language.evaluate import EvaluationError
from ..language.syntax import Declaration
from ..scenario import Draw
from ..tables.sample import RowSampler
from .check.timeline import Changeable, lines_of
from .describe import describe
from .episode import Hidden, ServeEpisode, ServeWindow
from .examples import DOCUMENTS, Example, try_example
from .labeling import WindowPolicies
from .model import ServePlan
from .outcome import Referee
from .policy import documented, edited, in_force
from .sample.episode import draw_episode
from .world import World


@dataclass(frozen=True)
class ServeScenario:
    blueprint: ServePlan
    episodes: int
    examples: tuple[Example, ...]
    changeable: Changeable

    def draw(self, draw: Draw) -> ServeEpisode:
        return draw_episode(self.blueprint, draw)

    def examine(self, seed: int) -> None:
        blueprint, report = self.blueprint, Report()
        if not self.examples:
            return
        drawer = RowSampler(blueprint.tables, Draw(seed, blueprint.name, None, 0).stream("examples"))
        world = World(blueprint.visible)
        policies = {DOCUMENTS: documented(blueprint.visible)}
        policies |= {w.name: in_force(blueprint.hidden, n) for n, w in enumerate(blueprint.hidden.windows)}
        for example in self.examples:
            with report.gathering():
                for expectation, instead in try_example(example, world, drawer, policies):
                    message = f"in `{expectation.window}`, `{example.kind.name}` can come out as {instead}"
                    hint = "Mend the rule or the example. A field that is not stated can take any value."
                    report.error("example-failed", expectation.span, message, hint)
        report.raise_if_any()

    def change(self, episode: ServeEpisode, at: str, change: Declaration) -> ServeEpisode:
        """`at` is a window's name. Every task is judged afresh, so classes may leave their quotas."""
        windows = list(episode.hidden.windows)
        names = [window.name for window in windows]
        if at not in names:
            raise InputError(f"`{episode.scenario}` has no window `{at}`. {suggest(at, names)}")
        first = names.index(at)
        windows[first] = self._with_change(windows[first], change, windows[:first])
        for index in range(first + 1, len(windows)):
            state = windows[index - 1].state
            for edit in windows[index].edits:
                state = edited(state, edit, windows[:index])
            windows[index] = structs.replace(windows[index], state=state)
        hidden = structs.replace(episode.hidden, windows=tuple(windows))
        if hidden == episode.hidden:
            return episode
        try:
            return structs.replace(episode, certificate={}, hidden=_judged_afresh(episode, hidden))
        except EvaluationError as error:
            message = f"after this change, a rule has no value for some task: {error}"
            raise mistake("no-value", change.span, message, "Choose another value.") from None

    def _with_change(
        self, window: ServeWindow, change: Declaration, earlier: list[ServeWindow]
    ) -> ServeWindow:
        report = Report()
        names = replace(self.changeable, scope=replace(self.changeable.scope, report=report))
        state, edits = window.state, list(window.edits)
        for line in lines_of(change, report):
            with report.gathering():
                for edit in names.edits(line, state, earlier):
                    edits.append(edit)
                    state = edited(state, edit, earlier)
        report.raise_if_any()
        return structs.replace(window, state=state, edits=tuple(edits))


def _judged_afresh(episode: ServeEpisode, hidden: Hidden) -> Hidden:
    referee = Referee(World(episode.visible))
    benches = [WindowPolicies(episode.visible, hidden, index) for index in range(len(hidden.windows))]
    for bench in benches:  # A run may have to tell the true policy, so it must come to words.
        describe(bench.truth, episode.visible.kinds)
    tags = (benches[placed.window].judge(referee.case(placed.task)).tag for placed in episode.stream())
    return structs.replace(hidden, tags=tuple(tags))
