"""The entry point `explore.compiler`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...specs import FOLDER
from ..protocol import ProtocolCompiler
from ..scenario import Panel, Scenario
from .episode import ExploreEpisode

if TYPE_CHECKING:
    from ..language.diagnostics import Report
    from ..language.syntax import Declaration


class ExploreCompiler(ProtocolCompiler):
    episode_type = ExploreEpisode
    starter = FOLDER / "starters" / "explore.drift"
    task_keyword = "mechanism"
    schedule_keywords = ProtocolCompiler.schedule_keywords | {"branch"}

    def check(self, scenario: Declaration, report: Report) -> Scenario | None:
        from .check import check

        return check(scenario, report)

    def preview(self, episode: ExploreEpisode) -> list[Panel]:
        from .preview import preview

        return preview(episode)
