"""What the episodes of all protocols have in common."""

from __future__ import annotations

import random

from msgspec import Struct

UNMET = "unmet_demands"
"""In a certificate that is only reported: how many of its demands the episode does not meet."""

PROTECTED = "protected"
"""The label of an episode that was published encrypted. No report or export quotes it unasked."""
PROTECTED_WARNING = (
    "Its authors encrypt it to keep it out of training data, so do not publish, share or commit it."
)


class FeedbackSettings(Struct, frozen=True):
    """How imperfectly an episode reports scores. It never touches a task or a judgement.

    What becomes of a score depends only on `seed` and its place, and each decision has a stream of its own.
    So the scores that are random at a `noise` of 5% are among those that are at 10%, whatever the `share`,
    and runs at several levels differ by no more than they must.
    """

    noise: float = 0.0
    """The probability that a reported score is a random one."""
    delay: int = 0
    """By how many serving tasks or batches a report is late."""
    share: float = 1.0
    """The probability that a score is reported at all."""
    seed: int = 0

    def is_reported(self, place: str) -> bool:
        return self.share == 1 or self._uniform("share", place) < self.share

    def random_value(self, place: str) -> float | None:
        """A number from 0 to 1 to make a random score of, or None if the true score is reported here."""
        if self.noise and self._uniform("noise", place) < self.noise:
            return self._uniform("value", place)
        return None

    def _uniform(self, purpose: str, place: str) -> float:
        return random.Random(f"{self.seed}/{purpose}/{place}").random()


PERFECT = FeedbackSettings()


class BaseEpisode(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True, tag_field="protocol"):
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
    feedback: FeedbackSettings = PERFECT
    """Episodes that differ in nothing else have the same tasks."""

    @property
    def protocol(self) -> str:
        return str(self.__struct_config__.tag)
