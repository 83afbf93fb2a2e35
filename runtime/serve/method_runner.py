"""Finding a run's method, checking it, and choosing what runs it."""

from __future__ import annotations

from ...compiler.errors import InputError
from ..config import plugins
from ..core.method import StoreMethod
from .learner import Learner, block_problem
from .memory import Memory, Stream
from .methods import BuiltIn, Rag
from .published.memory import PublishedRag
from .settings import ServeSettings
from .store_learner import StoreLearner


def check_method(settings: ServeSettings) -> None:
    """Raise `InputError` unless the run's method can be played."""
    component = settings.find_method()
    method = component.load()
    component.check_arguments(settings.method_args)
    if not component.is_built_in:
        if problem := block_problem(getattr(method, "block", 1)):
            raise InputError(f"{plugins.describe(component.name)}: {problem}.")
    elif issubclass(method, BuiltIn):
        method.check(component.name, settings)


def block_of(settings: ServeSettings) -> int | None:
    """A method's block, or None if it does not learn. A plug-in is not loaded, and counts as 1."""
    try:
        component = settings.find_method()
    except InputError:  # its package is not installed here
        return 1
    return component.load().block if component.is_built_in else 1


def memory_for(stream: Stream) -> Memory:
    component = stream.settings.find_method()
    method = component.load()
    if component.is_built_in and issubclass(method, Memory):
        return method(stream)
    if method is Rag and stream.episode.visible.published:
        method = PublishedRag
    if isinstance(method, type) and issubclass(method, StoreMethod):
        return StoreLearner(stream, method)
    return Learner(stream, method, is_plugin=not component.is_built_in)
