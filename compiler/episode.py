"""What the episodes of all protocols have in common."""

from __future__ import annotations

from msgspec import UNSET, Struct, UnsetType

from .timeline.feedback import PERFECT, FeedbackSettings

UNMET = "unmet_demands"
"""In a certificate that is only reported: how many of its demands the episode does not meet."""

PROTECTED = "protected"
"""The label of an episode that was published encrypted. Whatever writes out its text should warn first."""
PROTECTED_WARNING = (
    "Its authors encrypt it to keep it out of training data, so do not publish, share or commit it."
)


class BaseEpisode(Struct, frozen=True, kw_only=True, tag_field="protocol"):
    """What one agent memory lives through, as self-contained data.

    Each protocol adds `visible`, from which observations are built, and `hidden`, which judges them.
    No field here is shown to an agent.
    """

    id: str
    scenario: str
    labels: dict[str, str]
    """What scores can be broken down by, such as `domain` and `family`."""
    certificate: dict[str, float]
    """The figures that showed it to be valid and learnable. Empty for an imported episode."""
    feedback: FeedbackSettings | UnsetType = UNSET
    """Stored only if it is imperfect. Episodes that differ in nothing else have the same tasks."""

    @property
    def reporting(self) -> FeedbackSettings:
        """How scores are reported, whether or not that is stored."""
        return PERFECT if self.feedback is UNSET else self.feedback

    @property
    def protocol(self) -> str:
        return str(self.__struct_config__.tag)
