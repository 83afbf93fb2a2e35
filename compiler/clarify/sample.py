"""Drawing episodes. A table serves many questions, but no target twice: then the next table is drawn."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from ..language.diagnostics import SpecError, mistake
from ..language.evaluate import EvaluationError, evaluator, written
from ..scenario import Draw
from ..tables.rows import Row
from ..tables.sample import RowSampler
from ..tables.schema import TableField
from .certificate import Certifier, RejectedQuestion, explained
from .episode import ClarifyEpisode, Column, Fact, Hidden, Library, Visible
from .model import CLUES, ClarifyPlan, ClarifyWindow, QuestionKind
from .pages import page_text

_PATIENCE = 2_000
"""Rows drawn, without one good question among them, before the search gives up."""
_MOST_TABLES = 200


class _Target(NamedTuple):
    visible: Visible
    library: Library
    page: int
    certificate: dict[str, float]


class QuestionSampler:
    """Gives each place in a dataset its window, its task and a target of its own."""

    def __init__(self, plan: ClarifyPlan) -> None:
        self._plan = plan
        self._turns: list[tuple[str, str, int]] = []
        self._counts: Counter[str] = Counter()
        self.firsts: list[int] = []
        """The index of each task's first episode."""
        for window, task in _schedule(plan.windows):
            self.firsts += [len(self._turns)] * (task not in self._counts)
            self._turns.append((window, task, self._counts[task]))
            self._counts[task] += 1
        self._stocks: dict[tuple[str, Draw], _Stock] = {}

    def episode(self, draw: Draw) -> ClarifyEpisode:
        """One certified episode. Raises `SpecError`, naming what rejected most draws, if there is none."""
        plan = self._plan
        cycle, turn = divmod(draw.index, len(self._turns))
        window, task, rank = self._turns[turn]
        if (key := (task, replace(draw, index=0))) not in self._stocks:
            self._stocks[key] = _Stock(plan, plan.tasks[task], draw)
        target = self._stocks[key].target(cycle * self._counts[task] + rank)
        facts = target.library.facts(target.page)
        values = {name: fact.value for name, fact in facts.items()}
        return ClarifyEpisode(
            id=draw.id,
            scenario=draw.scenario,
            labels={"domain": plan.domain, "window": window, "task": task},
            certificate={name: float(figure) for name, figure in target.certificate.items()},
            visible=target.visible,
            hidden=Hidden(target.library.titles[target.page], page_text(facts), values),
        )


def _schedule(windows: Sequence[ClarifyWindow]) -> Iterator[tuple[str, str]]:
    """Each question's window and task. Both take turns, so that the first few are a fair sample."""
    turns = sorted((Fraction(n, w.test), place, n) for place, w in enumerate(windows) for n in range(w.test))
    for _, place, n in turns:
        window = windows[place]
        yield window.name, window.tasks[n % len(window.tasks)]


class _Stock:
    """The certified targets of one task in one split, table after table."""

    def __init__(self, plan: ClarifyPlan, task: QuestionKind, draw: Draw) -> None:
        self._plan = plan
        self._task = task
        self._draw = draw
        self._tables = 0
        self._targets: list[_Target] = []
        self._evaluators = {"answer": evaluator(task.answer), "says": evaluator(task.says)}

    def target(self, position: int) -> _Target:
        while position >= len(self._targets):
            self._restock()
        return self._targets[position]

    def _restock(self) -> None:
        rejections: list[RejectedQuestion] = []
        drawn = 0
        for number in range(self._tables, self._tables + _MOST_TABLES):
            draw = replace(self._draw, index=number)
            rows = RowSampler(self._plan.catalog.plans, draw.stream("rows")).shared
            if targets := list(self._certified(rows.all(self._task.table), rejections)):
                draw.stream(f"targets/{self._task.name}").shuffle(targets)
                self._targets += targets
                self._tables = number + 1
                return
            # A task that has had good questions is only unlucky, so it gets every try.
            if (drawn := drawn + len(rows.own)) >= _PATIENCE and not self._targets:
                break
        raise self._failure(rejections)

    def _certified(self, rows: Sequence[Row], rejections: list[RejectedQuestion]) -> Iterator[_Target]:
        plan, task = self._plan, self._task
        titles = tuple(_line(self._value("answer", row)) for row in rows)
        phrases = [row.phrases() for row in rows]
        library = Library(titles, tuple(_column(field, rows, phrases) for field in task.fields))
        groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for page, said in enumerate(phrases):
            groups[tuple(_line(said[name]) for name in task.reveal)].append(page)
        certifier = Certifier(task, plan.rounds, library)
        for told, pages in groups.items():
            clues = dict(zip(task.reveal, told, strict=True))
            questions = {self._value("says", rows[page], _listed(told)) for page in pages}
            try:
                figures = certifier.certify(pages, clues, questions)
            except RejectedQuestion as rejected:
                rejections.append(rejected)
                continue
            visible = Visible(questions.pop(), plan.rounds, plan.role, clues, library)
            yield from (_Target(visible, library, page, figures) for page in pages)

    def _value(self, attribute: str, row: Row, clues: str = "") -> Any:
        try:
            return self._evaluators[attribute]({self._task.variable: row, CLUES: clues})
        except EvaluationError as error:
            message = f"for some rows this has no value: {error}"
            raise mistake("no-value", self._task.spans[attribute], message, "Guard it with `if`.") from None

    def _failure(self, rejections: Sequence[RejectedQuestion]) -> SpecError:
        task = self._task
        if not rejections:
            hint = "Give its parent at least one of them."
            return mistake("unsatisfiable", task.spans["reveal"], f"`{task.table}` has no rows", hint)
        # The wrong number of lookalikes is natural in many draws. It is to blame only if it is in all.
        later = [each for each in rejections if each.code != "lookalikes"]
        code = Counter(each.code for each in later or rejections).most_common(1)[0][0]
        alike = [each for each in rejections if each.code == code]
        cause, hint = explained(code, [each.figure for each in alike], task, self._plan.rounds)
        message = f"in {len(alike):,} of {len(rejections):,} draws of `{task.name}`, {cause}"
        return mistake(code, task.spans[alike[0].attribute], message, hint)


def _column(field: TableField, rows: Sequence[Row], phrases: Sequence[Mapping[str, str]]) -> Column:
    facts = [
        Fact(_line(row[field.name]), _line(said[field.name])) for row, said in zip(rows, phrases, strict=True)
    ]
    places = {fact: place for place, fact in enumerate(dict.fromkeys(facts))}
    choices = ("yes", "no") if field.kind.name == "flag" else field.kind.members
    kind = "number" if field.kind.name in ("integer", "decimal") else "choice" if choices else "text"
    positions = tuple(places[fact] for fact in facts)
    return Column(field.name, kind, tuple(places), positions, choices, field.unit, field.about)


def _line(value: Any) -> str:
    return " ".join(written(value).split())


def _listed(phrases: Sequence[str]) -> str:
    *first, last = [phrase for phrase in phrases if phrase] or [""]
    return f"{', '.join(first)} and {last}" if first else last
