"""How imperfectly an episode reports scores. It never touches a task or a judgement."""

from __future__ import annotations

import random

from msgspec import Struct


class FeedbackSettings(Struct, frozen=True):
    """A `feedback` block. What becomes of a score depends only on `seed` and its place.

    Each decision has a stream of its own. So the scores that are random at a `noise` of 5% are among those
    that are at 10%, whatever the `share`, and runs at several levels differ by no more than they must.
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
