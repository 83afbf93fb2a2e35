"""Tasks that come with their intended calls, from a spec's file or from an importer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import suggest
from ..tables.json_cells import WrongCell, read_arguments
from ..tables.schema import Kind
from .episode import GivenCall, Intended, ServeTask, TaskKind
from .world import ToolError, World

TASK_HINT = "Repair that task. The manual has the form under `Given tasks`."


def kind_name(answer: Kind | None) -> str:
    return "given" if answer is None else f"given_{answer.name}"


def answer_kinds(answers: Iterable[Kind]) -> tuple[TaskKind, ...]:
    """Given tasks have one kind for each type of answer, and one for none."""
    return tuple(TaskKind(kind_name(kind), (), answer_kind=kind, ordered=True) for kind in (None, *answers))


def read_call(world: World, name: str, arguments: Mapping[str, Any]) -> GivenCall:
    """A call of an action, as JSON gives it. Raises `WrongCell`."""
    if name not in world.actions:
        raise WrongCell(f"there is no action `{name[:60]}`. {suggest(name, world.actions).rstrip('.')}")
    try:
        return GivenCall(name, read_arguments({p.name: p.kind for p in world.parameters(name)}, arguments))
    except WrongCell as error:
        raise WrongCell(f"in `{name}`, {error}") from None


def replay(world: World, task: ServeTask, intended: Intended) -> tuple[str, ...]:
    """What the intended calls change. Raises `WrongCell` if one of them fails."""
    workspace = world.open(task)
    for call in intended.calls:
        try:
            workspace.apply(call.action, call.arguments)
        except ToolError as error:
            raise WrongCell(f"the intended call of `{call.action}` fails: {str(error).rstrip('.')}") from None
    return workspace.changes()
