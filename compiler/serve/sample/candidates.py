"""Candidate tasks: sampling their arguments and rows, and rendering their text."""

from __future__ import annotations

from random import Random
from typing import Any

from msgspec import Struct

from ...language.evaluate import EvaluationError, Values, evaluator, written
from ...tables.rows import Row, Rows
from ...tables.sample import RowSampler, Unmet
from ...tables.schema import SELF
from ..episode import ServeTask
from ..model import ServePlan, TaskPlan
from .constraints import to_constraint
from .local_search import LocalSearch


class TaskCandidate(Struct, frozen=True):
    """A task that has been sampled but not yet accepted. `search` can still change its cells.

    `arguments` is a row among `rows`. So are the `absent_rows`, which the text may mention but which are left
    out of the task's tables, as when a customer quotes an order that does not exist.
    """

    plan: TaskPlan
    rows: Rows
    arguments: Row
    absent_rows: frozenset[str]
    search: LocalSearch

    def task(self, text: str = "") -> ServeTask:
        """The task as it would be stored, from the cells as they are now."""
        kind = self.plan.kind
        cells = self.rows.own[self.arguments.id].cells
        arguments = {parameter.name: cells[parameter.name] for parameter in kind.parameters}
        left_out = {self.arguments.id, *self.absent_rows}
        rows = tuple(record for id, record in self.rows.own.items() if id not in left_out)
        return ServeTask(kind.name, text, arguments, rows)


class CandidateSampler:
    """Makes the candidates of one episode."""

    def __init__(self, plan: ServePlan, row_sampler: RowSampler) -> None:
        self.row_sampler = row_sampler
        self.made = self._work = 0
        self._tasks = plan.tasks
        self._requirements = {
            name: [(to_constraint(each.condition), each.span) for each in task.arguments.requirements]
            for name, task in plan.tasks.items()
        }
        self._says = {name: evaluator(task.says) for name, task in plan.tasks.items()}
        self._phrases = {name: (p.parameters, evaluator(p.text)) for name, p in plan.phrases.items()}

    @property
    def work(self) -> int:
        """The rows sampled so far, and the tries at requirements: what a bounded search counts."""
        return self._work + self.row_sampler.resamples

    def sample(self, kind: str, params: Values) -> TaskCandidate:
        """A candidate that meets its own `require` lines and its tables'. Raises `Unmet`."""
        plan, row_sampler = self._tasks[kind], self.row_sampler
        rows = row_sampler.shared.over()
        try:
            arguments = row_sampler.fresh(rows, plan.arguments.table.name)
        finally:
            # A failed attempt counts too, or an impossible table would never exhaust the budget.
            self._work += 1 + len(rows.own)
        present = list(rows.own)
        for name, table in plan.missing.items():
            rows.write(arguments.id, name, row_sampler.fresh(rows, table).id)
        others = [id for id in rows.own if id != arguments.id]
        row_sampler.satisfy(rows, others)
        row_sampler.pick_again(rows)
        # The search only asks which calls there are, so stubs can take the place of their results.
        values = {**params, SELF: arguments, "call()": lambda *_: None, "allowed()": lambda _: True}
        search = LocalSearch(row_sampler, rows, values, others)
        for requirement, span in self._requirements[kind]:
            if not search.force(requirement):
                self._work += search.moves
                raise Unmet(span, f"`{span.text}` did not hold")
        self.made += 1
        absent_rows = frozenset(rows.own).difference(present)
        return TaskCandidate(plan, rows, arguments, absent_rows, search)

    def text(self, candidate: TaskCandidate, wording: int) -> str:
        """The task's text. The same `wording` makes the same picks among variants. Raises `Unmet`."""
        stream = Random(wording)

        def phrase(name: str, *arguments: Any) -> str:
            parameters, text = self._phrases[name]
            values = functions.copy()
            values.update(zip(parameters, arguments, strict=True))
            return text(values)

        functions: dict[str, Any] = {
            "one_in()": lambda count: not stream.randrange(count),
            "join()": lambda items, separator: separator.join(map(written, items)),
            "phrase()": phrase,
        }
        try:
            return self._says[candidate.plan.kind.name]({**functions, SELF: candidate.arguments}).strip()
        except EvaluationError as error:
            raise Unmet(candidate.plan.says_span, f"the text had no value, as {error},") from None
        finally:
            functions.clear()  # `phrase` refers back to it, and a cycle would wait for the garbage collector.
