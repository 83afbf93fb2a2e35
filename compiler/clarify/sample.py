"""Samples clarify episodes.

One sampled table yields many questions, each about another row, its *target*. When all the certified targets
of a table have been used, the next table is sampled.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

from ..errors import InputError
from ..language.diagnostics import Report, SpecError, spec_error
from ..language.evaluate import evaluator, needing_value, written
from ..language.syntax import Declaration
from ..scenario import SampleKey
from ..tables.rows import Row
from ..tables.sample import RowSampler
from ..tables.schema import TableField
from .certificate import Certifier, RejectedQuestion, explained
from .episode import ClarifyEpisode, Column, Fact, Hidden, Library, Visible
from .library import page_text
from .model import CLUES, NO_CHANGE, ClarifyPlan, ClarifyWindow, QuestionKind

_MAX_ROWS = 2_000
"""Rows sampled, without one good question among them, before the search gives up."""
_MAX_TABLES = 200


class _Target(NamedTuple):
    visible: Visible
    library: Library
    page: int
    certificate: dict[str, float]


class ClarifyScenario:
    """A checked `Scenario`. It gives each episode of a dataset its window, its task and its own target."""

    def __init__(self, plan: ClarifyPlan, name: str) -> None:
        self._plan, self._name = plan, name
        self._schedule: list[tuple[str, str, int]] = []
        """For each episode of one cycle: its window, its task, and its rank among that task's episodes."""
        self._counts: Counter[str] = Counter()
        for window, task in _schedule(plan.windows):
            self._schedule.append((window, task, self._counts[task]))
            self._counts[task] += 1
        self._pools: dict[tuple[str, SampleKey], _TargetPool] = {}
        self.episodes = len(self._schedule)

    def sample(self, key: SampleKey) -> ClarifyEpisode:
        """One certified episode. Raises `SpecError`, naming what rejected most samples, if there is none."""
        plan = self._plan
        cycle, position = divmod(key.index, len(self._schedule))
        window, task, rank = self._schedule[position]
        pool_key = (task, replace(key, index=0))  # The episodes of a split share a pool.
        if pool_key not in self._pools:
            self._pools[pool_key] = _TargetPool(plan, plan.tasks[task], key)
        target = self._pools[pool_key].target(cycle * self._counts[task] + rank)
        facts = target.library.facts(target.page)
        values = {name: fact.value for name, fact in facts.items()}
        return ClarifyEpisode(
            id=key.id,
            scenario=key.scenario,
            labels={"domain": plan.domain, "window": window, "task": task},
            certificate={name: float(figure) for name, figure in target.certificate.items()},
            visible=target.visible,
            hidden=Hidden(target.library.titles[target.page], page_text(facts), values),
        )

    def examine(self, seed: int) -> None:
        """Clarify has no examples. But one trial sample would meet only the first of several tasks."""
        report = Report()
        for index, (_, _, rank) in enumerate(self._schedule):
            if rank == 0:
                with report.gathering():
                    self.sample(SampleKey(seed, self._name, None, index))
        report.raise_if_any()

    def change(self, episode: ClarifyEpisode, at: str, change: Declaration) -> NoReturn:
        raise InputError(f"--change does not apply to clarify: {NO_CHANGE}.")


def _schedule(windows: Sequence[ClarifyWindow]) -> Iterator[tuple[str, str]]:
    """Each question's window and task. Both take turns, so that the first few are a fair sample."""
    by_progress = sorted(
        (Fraction(question, window.test), index, question)
        for index, window in enumerate(windows)
        for question in range(window.test)
    )
    for _, index, question in by_progress:
        window = windows[index]
        yield window.name, window.tasks[question % len(window.tasks)]


class _TargetPool:
    """The certified targets of one task in one split, table after table."""

    def __init__(self, plan: ClarifyPlan, task: QuestionKind, key: SampleKey) -> None:
        self._plan = plan
        self._task = task
        self._key = key
        self._tables = 0
        self._targets: list[_Target] = []
        self._evaluators = {"answer": evaluator(task.answer), "says": evaluator(task.says)}

    def target(self, position: int) -> _Target:
        while position >= len(self._targets):
            self._add_table()
        return self._targets[position]

    def _add_table(self) -> None:
        rejections: list[RejectedQuestion] = []
        rows_sampled = 0
        for number in range(self._tables, self._tables + _MAX_TABLES):
            key = replace(self._key, index=number)
            rows = RowSampler(self._plan.catalog.plans, key.stream("rows")).shared
            targets = list(self._certified(rows.all(self._task.table), rejections))
            if targets:
                key.stream(f"targets/{self._task.name}").shuffle(targets)
                self._targets += targets
                self._tables = number + 1
                return
            rows_sampled += len(rows.own)
            # A task that has had good questions is only unlucky, so it gets every try.
            if rows_sampled >= _MAX_ROWS and not self._targets:
                break
        raise self._failure(rejections)

    def _certified(self, rows: Sequence[Row], rejections: list[RejectedQuestion]) -> Iterator[_Target]:
        plan, task = self._plan, self._task
        titles = tuple(_line(self._value("answer", row)) for row in rows)
        phrases = [row.phrases() for row in rows]
        library = Library(titles, tuple(_column(field, rows, phrases) for field in task.fields))
        groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for page, row_phrases in enumerate(phrases):
            groups[tuple(_line(row_phrases[name]) for name in task.reveal)].append(page)
        certifier = Certifier(task, plan.rounds, library)
        for clue_phrases, pages in groups.items():
            clues = dict(zip(task.reveal, clue_phrases, strict=True))
            questions = {self._value("says", rows[page], _listed(clue_phrases)) for page in pages}
            try:
                figures = certifier.certify(pages, clues, questions)
            except RejectedQuestion as rejected:
                rejections.append(rejected)
                continue
            visible = Visible(questions.pop(), plan.rounds, plan.role, clues, library)
            yield from (_Target(visible, library, page, figures) for page in pages)

    def _value(self, attribute: str, row: Row, clues: str = "") -> Any:
        span = self._task.spans[attribute]
        with needing_value(span, "for some rows this has no value", "Guard it with `if`."):
            return self._evaluators[attribute]({self._task.variable: row, CLUES: clues})

    def _failure(self, rejections: Sequence[RejectedQuestion]) -> SpecError:
        task = self._task
        if not rejections:
            hint = "Give its parent at least one of them."
            return spec_error("unsatisfiable", task.spans["reveal"], f"`{task.table}` has no rows", hint)
        # The wrong number of lookalikes is natural in many samples. It is to blame only if it is in all.
        later = [each for each in rejections if each.code != "lookalikes"]
        code = Counter(each.code for each in later or rejections).most_common(1)[0][0]
        alike = [each for each in rejections if each.code == code]
        cause, hint = explained(code, [each.figure for each in alike], task, self._plan.rounds)
        message = f"in {len(alike):,} of {len(rejections):,} samples of `{task.name}`, {cause}"
        return spec_error(code, task.spans[alike[0].attribute], message, hint)


def _column(field: TableField, rows: Sequence[Row], phrases: Sequence[Mapping[str, str]]) -> Column:
    facts = [
        Fact(_line(row[field.name]), _line(row_phrases[field.name]))
        for row, row_phrases in zip(rows, phrases, strict=True)
    ]
    places = {fact: place for place, fact in enumerate(dict.fromkeys(facts))}
    choices = ("yes", "no") if field.kind.name == "flag" else field.kind.members
    if field.kind.optional:  # `none` is neither above a number nor below it
        choices = choices and tuple(dict.fromkeys((*choices, written(None))))
    if field.kind.name in ("integer", "decimal") and not field.kind.optional:
        kind = "number"
    elif choices:
        kind = "choice"
    else:
        kind = "text"
    positions = tuple(places[fact] for fact in facts)
    return Column(field.name, kind, tuple(places), positions, choices, field.unit, field.about)


def _line(value: Any) -> str:
    return " ".join(written(value).split())


def _listed(phrases: Sequence[str]) -> str:
    *first, last = [phrase for phrase in phrases if phrase] or [""]
    return f"{', '.join(first)} and {last}" if first else last
