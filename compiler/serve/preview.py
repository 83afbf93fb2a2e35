"""What an agent sees of a stream beside the truth, and what simple policies would score on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from ..episode import UNMET
from ..scenario import Panel
from .episode import Placed, ServeEpisode, ServeWindow
from .sample.natural import shortfalls
from .world.labeling import WindowPolicies, constant_answers
from .world.outcome import Outcome, Referee, TaskCase, describe_outcome
from .world.policy import appeal, describe, describe_edit, notices
from .world.workspace import World

_MENTION_ALL = "mention everything"
_OF_EACH_CLASS = 3
"""How many tasks of one kind and class are shown for a window."""
_TASK_COLUMNS = ("task", "class", "right", "decided by")


@dataclass(frozen=True)
class _PreviewTask:
    placed: Placed
    case: TaskCase
    policies: WindowPolicies
    truth: Outcome

    @property
    def constants(self) -> dict[str, float]:
        if self.truth.profile:
            return {_MENTION_ALL: float(appeal(self.truth.profile, (a.name for a in self.case.sheet())))}
        return dict.fromkeys(constant_answers(self.truth), 1.0)

    @property
    def by_documents(self) -> float | None:
        """The documents say nothing of a pitch or a label."""
        hidden = self.placed.tag.hidden
        return None if self.truth.profile or self.case.kind.labels or hidden is None else float(not hidden)

    @property
    def by_previous(self) -> float | None:
        if self.policies.previous is None or self.placed.tag.changed is None:
            return None
        old = self.case.outcome(self.policies.previous).profile
        if self.truth.profile and old:
            return float(appeal(self.truth.profile, (*old.loves, *old.likes)))
        return float(not self.placed.tag.changed)


def preview(episode: ServeEpisode) -> list[Panel]:
    visible, windows = episode.visible, episode.hidden.windows
    referee = Referee(World(visible))
    samples = _samples(episode, referee, episode.stream())
    pairs = list(zip(windows, samples, strict=True))
    scores = [_scores(window.name, some) for window, some in pairs]
    if len(windows) > 1:
        scores.append(_scores("all windows", list(chain(*samples))))
    return [
        Panel("The agent's role", visible.role),
        *_tools(referee.world),
        *(Panel(f"Document: {document.name}", document.text) for document in visible.documents),
        *(
            _window(window, some, describe(some[0].policies.truth, visible.kinds), notice)
            for (window, some), notice in zip(pairs, notices(episode.hidden), strict=True)
            if some
        ),
        Panel(
            "Tasks by window",
            columns=(
                "window",
                "serve",
                "test",
                "distinct tests",
                "hidden",
                "changed",
                "calls allowed",
                "kinds",
                "hidden by",
            ),
            rows=[_mix(*pair, count) for pair, count in zip(pairs, episode.distinct_tests(), strict=True)],
        ),
        Panel(
            "What simple policies score on the test tasks",
            "`stale` follows the policy of the window before.",
            ("window", "documents", "stale", "best constant", "which is"),
            scores,
        ),
        *_demands(episode),
    ]


def preview_task(episode: ServeEpisode, kind: str) -> list[Panel]:
    """For each window that has tasks of a kind, its true policy and the first few of each class."""
    of_kind = (placed for placed in episode.stream() if placed.task.kind == kind)
    samples = _samples(episode, Referee(World(episode.visible)), of_kind)
    panels = []
    for window, some in zip(episode.hidden.windows, samples, strict=True):
        if not some:
            continue
        counts = Counter(map(_class, some))
        rows = []
        for name in sorted(counts):
            shown = [sample for sample in some if _class(sample) == name][:_OF_EACH_CLASS]
            rows += (
                (f"{window.name}/{each.placed.phase}/{each.placed.position}", *_task_row(each))
                for each in shown
            )
        numbers = "; ".join(f"{count} {name}" for name, count in sorted(counts.items()))
        text = f"{describe(some[0].policies.truth, episode.visible.kinds)}\nTasks of this kind: {numbers}."
        panels.append(Panel(f"`{kind}` in {window.name}", text, ("place", *_TASK_COLUMNS), rows))
    return panels


def _samples(episode: ServeEpisode, referee: Referee, tasks: Iterable[Placed]) -> list[list[_PreviewTask]]:
    """Some of an episode's tasks with their outcomes, by window."""
    indexes = range(len(episode.hidden.windows))
    policies_by_window = [WindowPolicies(episode.visible, episode.hidden, index) for index in indexes]
    samples: list[list[_PreviewTask]] = [[] for _ in indexes]
    for placed in tasks:
        policies = policies_by_window[placed.window]
        case = referee.case(placed.task).under(policies.truth)
        samples[placed.window].append(_PreviewTask(placed, case, policies, case.outcome(policies.truth)))
    return samples


def _demands(episode: ServeEpisode) -> list[Panel]:
    if UNMET not in episode.certificate:
        return []
    lines = shortfalls(episode.certificate) or ["This stream meets every demand."]
    lines.append(f"Rows that made no task and were skipped: {episode.certificate['skipped_rows']:,.0f}.")
    return [Panel("What the certificate would have demanded", "\n".join(lines))]


def _tools(world: World) -> list[Panel]:
    visible = world.visible
    calls = (f"{n}({', '.join(p.name for p in world.parameters(n))})" for n in (*world.tools, *world.actions))
    lines = {"Tools": list(calls), "Verdicts": visible.verdicts, "Reasons": visible.reasons}
    text = "\n".join(f"{title}: {', '.join(items)}" for title, items in lines.items() if items)
    return [Panel("What the agent can do", text)] if text else []


def _window(window: ServeWindow, samples: Sequence[_PreviewTask], policy: str, notice: str) -> Panel:
    """A window's true policy, with the first task of each class as an example."""
    change = f"After: {'; '.join(map(describe_edit, window.edits))}\n" if window.edits else ""
    if notice:
        change += f"Notice: {notice}\n"
    shown = {_class(sample): sample for sample in reversed(samples)}
    rows = [_task_row(shown[name]) for name in sorted(shown)]
    return Panel(f"The truth in {window.name}", change + policy, _TASK_COLUMNS, rows)


def _task_row(sample: _PreviewTask) -> tuple[str, ...]:
    text = " ".join([sample.placed.task.text, *(f"[{a.phrase}]" for a in sample.case.sheet())])
    return text, _class(sample), describe_outcome(sample.truth), ", ".join(sample.placed.tag.components)


def _class(sample: _PreviewTask) -> str:
    tag = sample.placed.tag
    if tag.hidden is None:
        return "unknown"
    return ("hidden" if tag.hidden else "fully specified") + (", changed" if tag.changed else "")


def _mix(
    window: ServeWindow, samples: Sequence[_PreviewTask], distinct: int
) -> tuple[str | int | float | None, ...]:
    tags = [sample.placed.tag for sample in samples]
    return (
        window.name,
        window.serve,
        window.test,
        distinct,
        _mean(tag.hidden for tag in tags),
        _mean(tag.changed for tag in tags),
        _mean(decision.admissible for s in samples for line in s.truth.decisions for decision in line),
        _counts_text(sample.placed.task.kind for sample in samples),
        _counts_text(name for tag in tags if tag.hidden for name in tag.components),
    )


def _scores(name: str, samples: Sequence[_PreviewTask]) -> tuple[str | float | None, ...]:
    tests = [sample for sample in samples if sample.placed.phase == "test"]
    totals: Counter[str] = Counter()
    for sample in tests:
        totals.update(sample.constants)  # type: ignore
    answer, total = max(totals.items(), key=lambda pair: pair[1], default=(None, 0))
    documents, stale = _mean(s.by_documents for s in tests), _mean(s.by_previous for s in tests)
    return name, documents, stale, round(total / len(tests), 3) if tests else None, answer


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(sum(known) / len(known), 3) if known else None


def _counts_text(names: Iterable[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in Counter(names).most_common())
