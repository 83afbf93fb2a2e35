"""Faults that are not the agent's. They are never scored and never dropped."""

from __future__ import annotations


class ServiceError(Exception):
    """A model, judge or search engine gave no usable reply. The task is errored; resume retries it."""


class Paused(BaseException):
    """No new call may start: a key is bad, a quota or budget is spent, or the user asked to stop.

    It is no `Exception`, so that a user's agent cannot catch it by accident and play on.
    """
