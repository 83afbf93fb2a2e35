"""The entry point `explore.compiler`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...specs import FOLDER
from ..protocol import ProtocolCompiler
from ..scenario import Panel, Scenario
from .episode import ExploreEpisode

if TYPE_CHECKING:
    from ..language.blocks import Form
    from ..language.diagnostics import Diagnostic, Report
    from ..language.syntax import Declaration
    from .check import ExploreScenario


class ExploreCompiler(ProtocolCompiler):
    episode_type = ExploreEpisode
    starter = FOLDER / "starters" / "explore.drift"
    task_keyword = "mechanism"
    schedule_keywords = ProtocolCompiler.schedule_keywords | {"branch"}
    drafting_advice = (
        "Give 8 numeric fields, each with a range, a `typical` range that spans at least a fifth of it, "
        "a unit where there is one, and an `about`.",
        "Give one to three `require` lines that every real case meets, and three or four `correlate` lines "
        "from 0.1 to 0.9 between fields of the same direction.",
        "Give 4 actions, the weakest first, and a `factor` line for every field. "
        "`rising` means that higher values call for a stronger action.",
    )

    def check(self, scenario: Declaration, report: Report) -> Scenario | None:
        from .check import check

        return check(scenario, report)

    def scenario_form(self) -> Form:
        from .check import SCENARIO

        return SCENARIO

    def warnings(self, scenario: ExploreScenario, episode: ExploreEpisode) -> list[Diagnostic]:
        return scenario.warnings(episode)

    def preview(self, episode: ExploreEpisode) -> list[Panel]:
        from .preview import preview

        return preview(episode)
