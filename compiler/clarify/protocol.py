"""The entry point `clarify.compiler`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...specs import FOLDER
from ..protocol import ProtocolCompiler
from ..scenario import Panel, Scenario
from .episode import ClarifyEpisode

if TYPE_CHECKING:
    from ..language.blocks import Form
    from ..language.diagnostics import Report
    from ..language.syntax import Declaration


class ClarifyCompiler(ProtocolCompiler):
    episode_type = ClarifyEpisode
    starter = FOLDER / "starters" / "clarify.drift"
    task_keyword = "task"

    def check(self, scenario: Declaration, report: Report) -> Scenario | None:
        from .check import check

        return check(scenario, report)

    def scenario_form(self) -> Form:
        from .check import SCENARIO

        return SCENARIO

    def task_kinds(self, episode: ClarifyEpisode) -> list[str]:
        """An episode is one question. An imported one is of no kind."""
        return [episode.labels["task"]] if "task" in episode.labels else []

    def preview(self, episode: ClarifyEpisode) -> list[Panel]:
        from .preview import preview

        return preview(episode)
