"""Checking a scenario's `feedback` block, and giving its settings to an episode."""

from __future__ import annotations

from decimal import Decimal
from typing import TypeVar

from msgspec.structs import replace

from ..episode import PERFECT, BaseEpisode, FeedbackSettings
from ..language.attributes import Attributes, Count, Share
from ..language.blocks import Block, Form
from ..scenario import SampleKey

EpisodeT = TypeVar("EpisodeT", bound=BaseEpisode)


class _FeedbackAttributes(Attributes):
    noise: Share = Decimal(0)
    """The probability that a reported score is replaced by a random one: 0 or 100 for a request, 0 to 100 for
    a pitch, and in explore the utilities of a random score. So half the random scores of requests are right
    by luck."""
    delay: Count = 0
    """The delay of each report, in serving tasks or batches. Reports that are still pending at the end are
    never shown."""
    share: Share = Decimal(1)
    """The probability that a score is reported at all."""


FEEDBACK = Form(
    "feedback { noise = 10%; delay = 2; share = 80% }",
    needs="body",
    may="",
    about="Makes the agent's feedback noisy, delayed or partial. It changes no task and no judgement, so "
    "metrics use the true scores.",
    attributes=_FeedbackAttributes,
)


def check_feedback(scenario: Block) -> FeedbackSettings:
    """The settings that a scenario states. Errors go to its report."""
    for declaration in scenario.all("feedback"):
        stated = Block(declaration, scenario.report).read_or_default(_FeedbackAttributes)
        return FeedbackSettings(float(stated.noise), stated.delay, float(stated.share))
    return PERFECT


def with_feedback(episode: EpisodeT, settings: FeedbackSettings, key: SampleKey) -> EpisodeT:
    """Perfect feedback needs no seed, so an episode is the same whether or not its spec writes it."""
    if settings == PERFECT:
        return episode
    return replace(episode, feedback=replace(settings, seed=key.entropy("feedback")))
