"""`explain`: the truth of a run beside what its agent saw and did. It reads the log and calls nobody."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from ...compiler.encoding import decode_episode
from ...eventlog.events import Acted, Briefed, Event, Judged, Observed, Planned
from ...eventlog.metrics.aggregate import judged
from ...eventlog.registry import scorer_of
from ...eventlog.store.reader import EpisodeNames, Log, LogLike, Run, opened
from ..core.environment import TaskResult
from ..core.explainer import Decision, Explainer, Recovery, WindowSpan
from ..core.protocol import protocol_named
from ..engine.recording import task_result
from ..engine.run_config import logged_settings


class EpisodeExplanation(Struct, frozen=True):
    episode: str
    repeat: int
    eras: list[WindowSpan]
    recoveries: list[Recovery]
    decisions: list[Decision]


class ChangeSummary(Struct, frozen=True):
    """Of the episodes that met a change: how many `recovered`, and their median time to do so."""

    scenario: str
    window: str
    episodes: int
    recovered: int
    median: float | None


class Explanation(Struct, frozen=True):
    """`episodes` has the detail of those that were asked for. Time is counted in `unit`."""

    run: str
    unit: str
    mistakes: dict[str, int]
    changes: list[ChangeSummary]
    episodes: list[EpisodeExplanation]


def explain(
    log: LogLike, run: str | None = None, *, episode: EpisodeNames = (), task: str | None = None
) -> list[Explanation]:
    """Each run's kinds of mistake and its recovery after each change.

    Args:
        log: The path of a log, or an open `Log`.
        run: One run's name. By default, all.
        episode: Only these episodes, by id or by position from 0, with every decision in them.
        task: Only this task, or this place such as `b7`, with its decisions.
    """
    with opened(log) as reader:
        return [_explain(reader, each, episode, task) for each in reader.runs(run)]


def explainer(
    log: Log, run: Run, plan: Event[Planned], *, in_full: bool = True
) -> tuple[Explainer, list[str]]:
    """The explainer of one episode and repeat, and the tasks that are finished.

    Unless `in_full`, it gets only judgements. That is enough for recoveries, and far less to read.
    """
    protocol = run.started.protocol
    if in_full:
        tasks = log.tasks(plan, Briefed, Observed, Acted, Judged)
        results = {
            task: task_result(own, {}) for task, own in tasks.items() if isinstance(own[-1].data, Judged)
        }
    else:
        results = {each.task: TaskResult(None, (), each.judgement) for each in judged(log, run.name, plan)}
    episode = decode_episode(protocol, log.text(plan.data.content))
    return protocol_named(protocol).explainer(episode, results, logged_settings(run)), list(results)


def _explain(log: Log, run: Run, names: EpisodeNames, task: str | None) -> Explanation:
    unit, detail = "", []
    are_named = isinstance(names, int) or len(names) > 0
    mistakes: Counter[str] = Counter()
    recoveries: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for plan in log.episodes(run.name, names):
        own, finished = explainer(log, run, plan)
        unit, recovered = own.unit, own.recoveries()
        if task in plan.data.tasks:
            decisions = [decision for name in finished if name == task for decision in own.decisions(name)]
        else:
            # Branches are alternatives to each other, so only the first one counts.
            explained = finished[:1] if scorer_of(run.started.protocol).has_branches else finished
            decisions = [d for name in explained for d in own.decisions(name) if task in (None, d.place)]
        for decision in decisions:
            mistakes.update(decision.mistakes)
        for recovery in () if task else recovered:
            recoveries[plan.data.scenario, recovery.window].append(recovery.after)
        if are_named or (task and decisions):
            eras = [era for era in own.eras() if era.was_played and finished]
            detail.append(EpisodeExplanation(plan.episode, plan.repeat, eras, recovered, decisions))
    changes = [_summary(*key, times) for key, times in recoveries.items()]
    return Explanation(run.name, unit, dict(mistakes.most_common()), changes, detail)


def _summary(scenario: str, window: str, times: Sequence[int | None]) -> ChangeSummary:
    recovered = [time for time in times if time is not None]
    return ChangeSummary(
        scenario, window, len(times), len(recovered), median(recovered) if recovered else None
    )
