"""The compiler's part of a protocol: what the entry point `NAME.compiler` gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from .episode import BaseEpisode
from .scenario import Panel, Scenario

if TYPE_CHECKING:
    from .language.blocks import Form
    from .language.diagnostics import Diagnostic, Report
    from .language.syntax import Declaration


class ProtocolCompiler(ABC):
    """Turns the scenarios of one protocol into episodes.

    Running a compiled dataset loads this class for `episode_type` alone. The built-in protocols
    therefore import their checkers, which are slow to load, only when a spec is checked.
    """

    episode_type: ClassVar[type[BaseEpisode]]
    """Its tag is the protocol's name."""

    starter: ClassVar[Path]
    """The commented spec that `driftlab new` copies. Its scenario is called `starter`."""

    task_keyword: ClassVar[str]
    """The declaration that a scenario needs, beside a timeline, before there is anything to run."""

    task_attribute: ClassVar[str | None] = None
    """An attribute that takes the place of those declarations, also of inherited ones."""

    schedule_keywords: ClassVar[frozenset[str]] = frozenset({"timeline", "certificate", "feedback"})
    """A scenario that declares nothing but these is a base, there for others to extend."""

    drafting_advice: ClassVar[tuple[str, ...]] = ()
    """What `driftlab draft` tells a model about a good scenario, beyond what the starter shows."""

    @abstractmethod
    def check(self, scenario: Declaration, report: Report) -> Scenario | None:
        """Check a scenario, with all that it inherits, and add its errors to `report`, or raise the last.

        Returns None if it has errors, or if it is only a base. A base comes without its timeline.
        """

    def scenario_form(self) -> Form | None:
        """The tree of forms and attributes that `check` goes by, for the language server and the reference.

        Without one, an editor shows the protocol's diagnostics but cannot complete its declarations.
        """
        return None

    def warnings(self, scenario: Any, episode: Any) -> list[Diagnostic]:
        """What a sampled episode shows to be amiss in its scenario. It is asked of each, so it must be quick.

        What the spec's text alone shows goes to `report.warn` in `check`.
        """
        return []

    @abstractmethod
    def preview(self, episode: Any) -> list[Panel]:
        """What an agent sees of an episode, beside the truth."""

    def task_kinds(self, episode: Any) -> list[str]:
        """The kinds of task that an episode has, for `preview --task`."""
        return []

    def preview_task(self, episode: Any, kind: str) -> list[Panel]:
        """What an agent sees of an episode's tasks of one kind, beside the truth."""
        return self.preview(episode)
