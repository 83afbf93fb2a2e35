"""`sampling = natural` and `shuffled`: tasks come as the rows do, and nothing is steered.

A task's *subject* is its first parameter that is a row of a file. Each row is the subject of one task at
most, in the file's order or in a shuffled one. A row is skipped if it meets no task's `require` lines, or
if its task could not be scored fairly. A task with no subject is sampled as its types say.

Tasks are labelled as in any stream. What the certificate would have demanded is counted, not enforced.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from ...episode import UNMET
from ...language.diagnostics import SpecError, spec_error
from ...scenario import SampleKey
from ...tables.catalog import Reference
from ...tables.sample import Unmet
from ..episode import ServeEpisode, ServeTask
from ..model import ServePlan, TaskPlan
from ..world.labeling import LabeledTask, WindowPolicies
from .certificate import figures
from .rejection import Rejections, SamplingContext

_ATTEMPTS = 500
"""How many candidates in a row may fail, for a task with no subject."""
_ATTEMPTS_PER_ROW = 10
"""The same for one subject, where the task has other parameters to sample."""

_Found = tuple[ServeTask, LabeledTask]

_DEMANDED_CHANGED = 1.0


def natural_stream(context: SamplingContext, key: SampleKey) -> ServeEpisode:
    """Raises `SpecError` if the rows run out before the windows are full."""
    plan, sampler = context.plan, _NaturalSampler(context)
    found: list[_Found] = []
    for index, window in enumerate(plan.hidden.windows):
        policies = WindowPolicies(context.visible, plan.hidden, index)
        for _ in range(window.serve + window.test):
            task = sampler.next_task(index, policies)
            if task is None:
                raise sampler.failure(index, len(found))
            found.append(task)
    labels = [labeled for _, labeled in found]
    return ServeEpisode(
        id=key.id,
        scenario=plan.name,
        labels=plan.labels,
        certificate=natural_certificate(plan, labels, sampler.skipped_rows),
        visible=replace(context.visible, tasks=tuple(task for task, _ in found)),
        hidden=replace(plan.hidden, tags=tuple(labeled.tag for labeled in labels)),
    )


def _subject(task: TaskPlan, plan: ServePlan) -> tuple[str, str]:
    """The name and the table of a task's subject. Both are empty if it has none."""
    for name, domain in task.arguments.domains.items():
        if isinstance(domain, Reference) and plan.tables[domain.table].file:
            return name, domain.table
    return "", ""


class _NaturalSampler:
    def __init__(self, context: SamplingContext) -> None:
        self._context, self._plan, self._stream = context, context.plan, context.stream
        self._subjects = {kind: _subject(task, self._plan) for kind, task in self._plan.tasks.items()}
        self._unused: dict[str, Iterator[str]] = {}
        self._rejections = Rejections()
        self.skipped_rows = 0

    def next_task(self, window: int, policies: WindowPolicies) -> _Found | None:
        """The shares of the kinds pick a table. Its next row goes to the first kind that it suits."""
        weights = self._plan.windows[window].weights
        kinds = sorted(weights, key=lambda kind: self._stream.expovariate(float(weights[kind])))
        _, table = self._subjects[kinds[0]]
        if not table:
            return self._try(kinds[0], policies, _ATTEMPTS)
        kinds = [kind for kind in kinds if self._subjects[kind][1] == table]
        for id in self._rows_of(table):
            for kind in kinds:
                arguments = self._plan.tasks[kind].arguments
                self._context.candidates.row_sampler.pin(arguments.table.name, self._subjects[kind][0], id)
                found = self._try(kind, policies, _ATTEMPTS_PER_ROW if len(arguments.domains) > 1 else 1)
                if found:
                    return found
            self.skipped_rows += 1
        return None

    def failure(self, window: int, count: int) -> SpecError:
        """Why the stream ends after `count` tasks."""
        windows = self._plan.hidden.windows
        needed = sum(each.serve + each.test for each in windows)
        message = f"the rows run out in `{windows[window].name}`, after {count:,} of {needed:,} tasks"
        hint = "Each row is used once. Shorten the windows, or add rows."
        if self._rejections:
            message += f": {self.skipped_rows:,} rows were skipped, and {self._rejections}"
            hint += f" What skipped them is at {self._rejections.span}."
        return spec_error("unsatisfiable", self._plan.windows[window].span, message, hint)

    def _rows_of(self, table: str) -> Iterator[str]:
        if table not in self._unused:
            ids = list(self._context.candidates.row_sampler.shared_ids[table])
            if self._plan.sampling == "shuffled":
                self._stream.shuffle(ids)
            self._unused[table] = iter(ids)
        return self._unused[table]

    def _try(self, kind: str, policies: WindowPolicies, attempts: int) -> _Found | None:
        for _ in range(attempts):
            try:
                return self._task(kind, policies)
            except Unmet as unmet:
                self._rejections.add(unmet)
        return None

    def _task(self, kind: str, policies: WindowPolicies) -> _Found:
        """Raises `Unmet` for a candidate that would not be a fair task."""
        context = self._context
        candidate = context.candidates.sample(kind, policies.truth.values)
        with context.judging(candidate) as case:
            labeled = policies.judge(case)
        if labeled.flaw:
            raise Unmet(candidate.plan.arguments.span, labeled.flaw)
        text = context.reachability.text(candidate, case, (policies.truth, policies.documents))
        context.candidates.row_sampler.keep(candidate.rows)
        return candidate.task(text), labeled


def natural_certificate(plan: ServePlan, tasks: Sequence[LabeledTask], skipped_rows: int) -> dict[str, float]:
    """`tasks` are those of the whole stream, in order."""
    found = figures(plan.hidden, tasks) | {"skipped_rows": float(skipped_rows)}
    if "best_constant" in found:
        found["demanded_constant"] = float(plan.bounds.constant)
    if "least_evidence" in found:
        found["demanded_evidence"] = float(plan.bounds.evidence)
    remaining, changed = iter(tasks), []
    before = plan.hidden.windows[0].state
    for window in plan.hidden.windows:
        serving, tests = list(islice(remaining, window.serve)), list(islice(remaining, window.test))
        if window.state != before:
            changed.append(sum(bool(task.tag.changed) for task in tests or serving))
        before = window.state
    if changed:
        found |= {"least_changed": float(min(changed)), "demanded_changed": _DEMANDED_CHANGED}
    return found | {UNMET: float(len(shortfalls(found)))}


def shortfalls(certificate: Mapping[str, float]) -> list[str]:
    """A sentence for each demand that a stream does not meet."""
    found = []
    if certificate.get("best_constant", 0) > certificate.get("demanded_constant", 1):
        found.append(
            f"One constant answer is right for {certificate['best_constant']:.0%} of the test tasks, "
            f"where a certified stream allows {certificate['demanded_constant']:.0%}."
        )
    if certificate.get("least_evidence", 0) < certificate.get("demanded_evidence", 0):
        found.append(
            "A test task depends on a hidden rule or param that the agent has too little feedback to learn. "
            f"It affects {certificate['least_evidence']:.0f} of that window's serving tasks, "
            f"and a certified stream needs at least {certificate['demanded_evidence']:.0f}."
        )
    if certificate.get("least_changed", 0) < certificate.get("demanded_changed", 0):
        found.append("A change goes untested: no test task in the window after it has a different outcome.")
    return found
