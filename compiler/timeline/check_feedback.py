"""Checking a scenario's `feedback` block, and giving its settings to an episode."""

from __future__ import annotations

from decimal import Decimal
from typing import TypeVar

from msgspec.structs import replace

from ..episode import BaseEpisode
from ..language.attributes import Attributes, Count, Share
from ..language.blocks import Block, Form
from ..scenario import SampleKey
from .feedback import PERFECT, FeedbackSettings

FEEDBACK = Form("feedback { noise = 10%; delay = 2; share = 80% }", needs="body", may="")

EpisodeT = TypeVar("EpisodeT", bound=BaseEpisode)


class _FeedbackAttributes(Attributes):
    noise: Share = Decimal(0)
    delay: Count = 0
    share: Share = Decimal(1)


def check_feedback(scenario: Block) -> FeedbackSettings:
    """The settings that a scenario states. Errors go to its report."""
    for declaration in scenario.all("feedback"):
        with scenario.report.gathering():
            stated = Block(declaration, scenario.report).read(_FeedbackAttributes)
            return FeedbackSettings(float(stated.noise), stated.delay, float(stated.share))
    return PERFECT


def with_feedback(episode: EpisodeT, settings: FeedbackSettings, key: SampleKey) -> EpisodeT:
    """Perfect feedback is not stored, so it gives the same bytes whether or not it is written."""
    if settings == PERFECT:
        return episode
    # Every reader of JSON keeps an integer of this size exact.
    return replace(episode, feedback=replace(settings, seed=key.entropy("feedback") % 2**53))
