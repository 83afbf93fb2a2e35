"""What ends a task without a score. None of it is the agent's fault, and none of it is dropped."""

from __future__ import annotations


class ServiceError(Exception):
    """A model, judge or search engine gave no usable reply. The task is errored; resume retries it."""


class Paused(BaseException):
    """No new call may start: a key is bad, a quota or budget is spent, or the user asked to stop.

    It is no `Exception`, so that a user's agent cannot catch it by accident and play on.
    """


class Diverged(BaseException):
    """Play no longer matches what the log recorded of it. The message shows the difference."""


class CaughtUp(BaseException):
    """Verification against the log has reached the end of what was recorded."""


class PluginError(Exception):
    """A user's agent or method raised an exception, or broke its interface. The task is errored."""
