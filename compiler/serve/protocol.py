"""The entry point `serve.compiler`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...specs import FOLDER
from ..protocol import ProtocolCompiler
from ..scenario import Panel, Scenario
from .episode import ServeEpisode

if TYPE_CHECKING:
    from ..language.blocks import Form
    from ..language.diagnostics import Diagnostic, Report
    from ..language.syntax import Declaration
    from .check.scenario import ServeScenario


class ServeCompiler(ProtocolCompiler):
    episode_type = ServeEpisode
    starter = FOLDER / "starters" / "serve.drift"
    task_keyword = "task"
    task_attribute = "tasks"

    def check(self, scenario: Declaration, report: Report) -> Scenario | None:
        from .check import check

        return check(scenario, report)

    def scenario_form(self) -> Form:
        from .check import SCENARIO

        return SCENARIO

    def warnings(self, scenario: ServeScenario, episode: ServeEpisode) -> list[Diagnostic]:
        return scenario.warnings(episode)

    def preview(self, episode: ServeEpisode) -> list[Panel]:
        from .preview import preview

        return preview(episode)

    def task_kinds(self, episode: ServeEpisode) -> list[str]:
        return list(dict.fromkeys(placed.task.kind for placed in episode.stream()))

    def preview_task(self, episode: ServeEpisode, kind: str) -> list[Panel]:
        from .preview import preview_task

        return preview_task(episode, kind)
