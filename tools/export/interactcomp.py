"""InteractComp's published outputs, from the clarify runs of a log."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import msgspec

from ...compiler.clarify.episode import ClarifyEpisode
from ...compiler.encoding import decode_episode
from ...compiler.episode import PROTECTED
from ...compiler.errors import InputError
from ...eventlog import Event, Log, events
from ...eventlog.clarify.metrics import calibration_error
from ...eventlog.clarify.records import SAID, ClarifyJudgement, ClarifyObservation
from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Reply
from ...eventlog.metrics.run_score import score
from ...eventlog.metrics.usage import paid, usage
from ...eventlog.store.reader import Run
from ...runtime.clarify.modes import DEFAULT_MODE
from ...runtime.clarify.queries import READERS
from ...runtime.replies.verdicts import Unreadable
from ..atomic_write import saving
from ..protected import without_text
from ..transcript import message_text, standing_events
from .formats import Cell, write_csv

_ROLES = ("agent", "responder", "judge")
_METRICS = ("asks", "searches", "yes_share", "no_share", "unknown_share", "confidence", "brier")


class TaskRow(NamedTuple):
    """A row of `tasks.csv`. A task that is not scored has no score, rather than 0."""

    run: str
    id: str
    repeat: int
    domain: str
    status: str
    question: str
    correct_answer: str
    prediction: str | None
    confidence: float | None
    score: int | None
    cost: float | None
    searches: int
    asks: int
    answers: int
    invalid_replies: int
    history: str


class MismatchRow(NamedTuple):
    """A row of `mismatches.csv`."""

    run: str
    id: str
    repeat: int
    place: str
    kind: str
    found: str
    """The answer or the reply."""
    expected: str = ""
    cause: str = ""


R = TypeVar("R", TaskRow, MismatchRow)


def clarify_runs(log: Log, name: str | None) -> list[Run]:
    """The log's clarify runs, or the named one."""
    if runs := [run for run in log.runs(name) if run.started.protocol == "clarify"]:
        return runs
    which = f"`{name}` is not a clarify run" if name else "it has no clarify run"
    raise InputError(f"{log.path}: {which}, and only those have a summary. Try `driftlab score`.")


def write_summary(
    log: Log, runs: Sequence[Run], folder: Path, *, include_protected: bool
) -> list[dict[str, Cell]]:
    """Write `tasks.csv`, `mismatches.csv` and `models_summary.csv` and `.json`. Returns the last's rows."""
    tasks, mismatches, models = [], [], []
    for run in runs:
        own, judgements = [], []
        for plan in log.plan(run.name):
            play = _Play(log, run, plan)
            shown = _withheld if PROTECTED in plan.data.labels and not include_protected else lambda row: row
            own.append(shown(play.row()))
            mismatches += map(shown, play.mismatches())
            judgements += [play.judgement] if play.judgement else []
        tasks += own
        models.append(_model_row(log, run, own, judgements))
    tables = {
        "tasks.csv": (TaskRow._fields, tasks),
        "mismatches.csv": (MismatchRow._fields, mismatches),
        "models_summary.csv": (list(models[0]), [list(row.values()) for row in models]),
    }
    with ExitStack() as files:
        for name, (columns, rows) in tables.items():
            write_csv(files.enter_context(saving(folder / name, [log.path])), columns, rows)
        path = files.enter_context(saving(folder / "models_summary.json", [log.path]))
        path.write_bytes(msgspec.json.format(encode({"schema": 1, "runs": models})) + b"\n")
    return models


def _withheld(row: R) -> R:
    return row._replace(**without_text(row._asdict()))


def _model_row(
    log: Log, run: Run, tasks: Sequence[TaskRow], judgements: Sequence[ClarifyJudgement]
) -> dict[str, Cell]:
    (result,) = score(log, run.name)
    accuracy, coverage, by_role = result.metrics["accuracy"], result.coverage, result.usage.by_role or {}
    costs = [task.cost for task in tasks if task.status == "scored"]
    known = [cost for cost in costs if cost is not None]
    return {
        "run": run.name,
        "model": result.agent,
        "mode": run.settings.get("mode") or DEFAULT_MODE,
        **{count: getattr(coverage, count) for count in ("planned", "scored", "errored", "pending")},
        "average_score": accuracy.value,
        "score_low": accuracy.low,
        "score_high": accuracy.high,
        "average_cost": round(math.fsum(known) / len(known), 12) if known and known == costs else None,
        "total_cost": result.usage.cost,
        **{f"{role}_cost": by_role[role].cost if role in by_role else 0.0 for role in _ROLES},
        **{name: result.metrics[name].value if name in result.metrics else None for name in _METRICS},
        "calibration_error": calibration_error(judgements),
    }


class _Play:
    """One question and repeat of a run, as far as it has got."""

    def __init__(self, log: Log, run: Run, plan: Event[events.Planned]) -> None:
        self._log = log
        self._key = (run.name, plan.episode, plan.repeat)
        episode = decode_episode(run.started.protocol, log.text(plan.data.content))
        self._episode = cast(ClarifyEpisode, episode)
        self._cost = usage(paid(log, run.name, episode=plan.episode, repeat=plan.repeat)).cost
        self._events = [event for own in standing_events(log, plan).values() for event in own]
        self._of: dict[type, list[Event]] = defaultdict(list)
        for event in self._events:
            self._of[type(event.data)].append(event)
        judged = self._of[events.Judged]
        self.judgement: ClarifyJudgement | None = judged[0].data.judgement if judged else None
        self._errors = [] if judged else [event for event in self._of[events.Errored] if event.id > run.began]

    def _turns(self) -> Iterator[tuple[Event[events.Acted], ClarifyObservation | None]]:
        """Each action, and what came of it unless it was the last."""
        outcomes = (event.data.observation for event in self._of[events.Observed][1:])
        return ((acted, next(outcomes, None)) for acted in self._of[events.Acted])

    def _fault(self, outcome: ClarifyObservation | None, acted: events.Acted) -> str | None:
        if outcome:
            return outcome.fault and outcome.fault.message
        if self.judgement and self.judgement.answer is None:
            return (
                acted.action.fault.message if acted.action.fault else "The last try was not a valid answer."
            )
        return None

    def row(self) -> TaskRow:
        episode, judgement, turns = self._episode, self.judgement, list(self._turns())
        return TaskRow(
            *self._key,
            domain=episode.labels.get("domain", ""),
            status="scored" if judgement else "errored" if self._errors else "pending",
            question=episode.visible.question,
            correct_answer=episode.hidden.answer,
            prediction=judgement.answer if judgement else None,
            confidence=judgement.confidence if judgement else None,
            score=int(judgement.correct) if judgement else None,
            cost=self._cost,
            searches=sum(outcome.hits is not None for _, outcome in turns if outcome),
            asks=sum(outcome.response is not None for _, outcome in turns if outcome),
            answers=int(judgement is not None and judgement.answer is not None),
            invalid_replies=sum(self._fault(outcome, acted.data) is not None for acted, outcome in turns),
            history="\n".join(f"{acted.data.action}{_result(outcome)}" for acted, outcome in turns),
        )

    def mismatches(self) -> Iterator[MismatchRow]:
        """Replies that could not be used, errors, and an answer that was graded wrong or never given."""
        for acted, outcome in self._turns():
            if fault := self._fault(outcome, acted.data):
                reply = acted.data.reply
                said = message_text(self._log.load(reply, Message)) if reply else str(acted.data.action)
                yield MismatchRow(*self._key, acted.place, "invalid_reply", said, cause=fault)
        for event in self._of[events.Called]:
            if (called := event.data).role in READERS:
                message = self._log.load(called.reply, Message)
                try:
                    READERS[called.role](Reply(message, called.finish))
                except Unreadable as why:
                    kind = f"unreadable_{called.role}"
                    yield MismatchRow(*self._key, event.place, kind, message.text, cause=str(why))
        for event in self._errors:
            yield MismatchRow(*self._key, event.place, "error", "", cause=event.data.message)
        if (judgement := self.judgement) and not judgement.correct:
            kind, place = "no_answer" if judgement.answer is None else "wrong_answer", self._events[-1].place
            yield MismatchRow(*self._key, place, kind, judgement.answer or "", judgement.expected)


def _result(outcome: ClarifyObservation | None) -> str:
    if outcome is None:
        return ""
    if outcome.hits is not None:
        return f" -> {' | '.join(hit.title for hit in outcome.hits) or 'nothing'}"
    return f" -> {SAID[outcome.response] if outcome.response else outcome.fault}"
