"""What ends a task without a score, and telling a plug-in's exceptions from driftlab's own."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import traceback
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from ..eventlog.messages import Reply
from ..prompts import PromptError


class ServiceError(Exception):
    """A model, judge or search engine gave no usable reply. The task is errored; resume retries it."""


class Rejected(ServiceError):
    """The provider blames a call that an agent's own client wrote. The client gets that `reply`."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply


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


class CrashWithoutMemory(PluginError):
    """A program that keeps nothing has crashed, so the tasks after it need not wait."""


class Unfinished(Exception):
    """A task, or work that belongs to it, ended without a result. The log and the run already know why."""

    def __init__(self, cause: BaseException) -> None:
        super().__init__(str(cause))
        self.cause = cause


_OUR_FOLDERS = tuple(str(Path(__file__).parents[1] / name) for name in ("runtime", "eventlog", "compiler"))
_MACHINERY = ("<frozen importlib", importlib.__file__, contextlib.__file__)


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Within the block a plug-in runs, and whatever it raises becomes a `PluginError` with its traceback.

    What is raised outside such a block is driftlab's own bug, and is logged as that.
    """
    try:
        yield
    except BaseException as raised:
        error = first_cause(raised)
        if isinstance(error, ServiceError | Paused | Diverged | CaughtUp | PluginError | PromptError):
            raise
        if is_cancellation(raised):
            raise
        raise PluginError(own_traceback(error)) from error


def first_cause(error: BaseException) -> BaseException:
    """An exception, out of the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def is_cancellation(error: BaseException) -> bool:
    """A plug-in may raise anything, even a `CancelledError`. A true one was asked for from outside."""
    task = asyncio.current_task()
    return not isinstance(error, Exception) and task is not None and task.cancelling() > 0


def own_traceback(error: BaseException) -> str:
    """A traceback that begins at the user's code. If none of it is theirs, all of ours is shown."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((*_OUR_FOLDERS, *_MACHINERY)):
        frames = frames.tb_next
    if frames is None and not isinstance(error, SyntaxError):
        frames = error.__traceback__
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


class Remedy(Enum):
    """What to do about a failed attempt."""

    RETRY = auto()
    HOLD_OFF = auto()
    """Retry, and meanwhile start nothing else at this endpoint."""
    GIVE_UP = auto()
    """This request will never be accepted, though others may be."""
    PAUSE = auto()
    """No request will be accepted until the user has done something."""
    DROP_REASONING = auto()
    """The earlier reasoning that was sent back cannot be read there."""
    DROP_ONE_CALL = auto()
    """The model cannot be asked for one call at a time."""
    DROP_CACHE_MARKS = auto()
    """The server does not know the marks that ask for caching."""
    DROP_INCLUDE = auto()
    """The model has no encrypted reasoning to include."""


class PartRefused(ServiceError):
    """A request can be made again without a part that is only helpful."""

    def __init__(self, message: str, remedy: Remedy) -> None:
        super().__init__(message)
        self.remedy = remedy
