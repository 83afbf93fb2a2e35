"""Drafts of tasks: drawing their arguments and rows, and putting them into words."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random
from typing import Any

from ...language.evaluate import EvaluationError, Values, evaluator, written
from ...tables.rows import Row, Rows
from ...tables.sample import RowSampler, Unmet
from ...tables.schema import SELF
from ..episode import ServeTask
from ..model import ServePlan, TaskPlan
from .constraints import goal
from .local_search import Steering


@dataclass(frozen=True)
class TaskCandidate:
    """`arguments` is a row among `rows`, and so are the `ghosts`: rows that the task's tables will lack."""

    plan: TaskPlan
    rows: Rows
    arguments: Row
    ghosts: frozenset[str]
    steering: Steering

    def task(self, text: str = "") -> ServeTask:
        cells = self.rows.own[self.arguments.id].cells
        kept = (r for id, r in self.rows.own.items() if id != self.arguments.id and id not in self.ghosts)
        kind = self.plan.kind
        return ServeTask(kind.name, text, {p.name: cells[p.name] for p in kind.parameters}, tuple(kept))


class CandidateSampler:
    """Makes the drafts of one episode."""

    def __init__(self, blueprint: ServePlan, drawer: RowSampler) -> None:
        self.drawer = drawer
        self._work = 0
        self._tasks = blueprint.tasks
        self._requirements = {
            name: [(goal(each.condition), each.span) for each in task.arguments.requirements]
            for name, task in blueprint.tasks.items()
        }
        self._says = {name: evaluator(task.says) for name, task in blueprint.tasks.items()}
        self._phrases = {name: (p.parameters, evaluator(p.text)) for name, p in blueprint.phrases.items()}

    @property
    def work(self) -> int:
        """The rows drawn so far, and the tries at requirements: what a bounded search counts."""
        return self._work + self.drawer.mends

    def draft(self, kind: str, params: Values) -> TaskCandidate:
        """A draft that meets its own `require` lines and its tables'. Raises `Unmet`."""
        plan, drawer = self._tasks[kind], self.drawer
        rows = drawer.shared.over()
        try:
            arguments = drawer.fresh(rows, plan.arguments.table.name)
        finally:
            self._work += 1 + len(rows.own)
        present = list(rows.own)
        for name, table in plan.missing.items():
            rows.write(arguments.id, name, drawer.fresh(rows, table).id)
        others = [id for id in rows.own if id != arguments.id]
        drawer.settle(rows, others)
        drawer.pick_again(rows)
        # Steering only asks which calls there are, so what they would come to does not matter.
        values = {**params, SELF: arguments, "call()": lambda *_: None, "allowed()": lambda _: True}
        steering = Steering(drawer, rows, values, others)
        for requirement, span in self._requirements[kind]:
            if not steering.force(requirement):
                self._work += steering.moves
                raise Unmet(span, f"`{span.text}` did not hold")
        return TaskCandidate(plan, rows, arguments, frozenset(rows.own).difference(present), steering)

    def text(self, draft: TaskCandidate, wording: int) -> str:
        """The task's text. The same `wording` makes the same picks among variants. Raises `Unmet`."""
        stream = Random(wording)

        def phrase(name: str, *arguments: Any) -> str:
            parameters, text = self._phrases[name]
            return text({**functions, **dict(zip(parameters, arguments, strict=True))})

        functions = {
            "one_in()": lambda count: not stream.randrange(count),
            "join()": lambda items, separator: separator.join(map(written, items)),
            "phrase()": phrase,
        }
        try:
            return self._says[draft.plan.kind.name]({**functions, SELF: draft.arguments}).strip()
        except EvaluationError as error:
            raise Unmet(draft.plan.says_span, f"the text had no value, as {error},") from None
