"""Checking a clarify scenario. `check_task.py` checks its tasks."""

from __future__ import annotations

from typing import Annotated, NoReturn

from ..errors import InputError
from ..language import attributes, syntax
from ..language.attributes import Attributes, Text, Words, whole_number
from ..language.blocks import Block, Form
from ..language.descriptions import Takes
from ..language.diagnostics import Report, spec_error
from ..scenario import SampleKey
from ..tables.check import check_tables
from ..tables.forms import TABLE
from ..timeline.check import TimelineBlock
from ..timeline.forms import timeline_forms
from .check_task import TASK, check_task
from .episode import ROUNDS, ClarifyEpisode
from .model import ClarifyPlan, ClarifyWindow
from .sample import QuestionSampler

MAX_ROUNDS = 200
MAX_TASKS = 50
MAX_TEST = 10_000

NO_CHANGE = "every question is an episode of its own, so nothing lasts that could change"


class _ClarifyAttributes(Attributes):
    domain: Text = "general"
    """A label to break scores down by."""
    role: Text = ""
    """The text that opens the agent's system prompt."""
    rounds: Annotated[int, whole_number(1, MAX_ROUNDS)] = ROUNDS
    """How many rounds the agent has for each question."""


class _ClarifyWindowAttributes(Attributes):
    test: Annotated[int, whole_number(1, MAX_TEST)]
    """How many questions the window has. Each is an episode."""
    tasks: Annotated[Words, Takes("a list of tasks", names=("task",))] | None = None
    """The tasks that alternate in this window. By default, all of them."""


_WINDOW = Form(
    "window all { test = 100 }",
    about="A group of questions. A window only labels them.",
    attributes=_ClarifyWindowAttributes,
)
_TIMELINE = Form(
    "timeline { window all { test = 100 } }",
    needs="body",
    may="",
    about="The windows of questions. It has no `change`.",
    forms=timeline_forms(_WINDOW),
)
SCENARIO = Form(
    "scenario name: clarify { … }",
    about="A question fits several rows of a table, and the agent searches and asks until it knows which is "
    "meant.",
    attributes=_ClarifyAttributes,
    forms={"table": TABLE, "task": TASK, "timeline": _TIMELINE},
)


class ClarifyScenario:
    """A checked clarify scenario. Its methods are those of `Scenario`."""

    def __init__(self, plan: ClarifyPlan, name: str) -> None:
        self.episodes = sum(window.test for window in plan.windows)
        self._name = name
        self._sampler = QuestionSampler(plan)

    def sample(self, key: SampleKey) -> ClarifyEpisode:
        return self._sampler.episode(key)

    def examine(self, seed: int) -> None:
        """Clarify has no examples. But one trial sample would meet only the first of several tasks."""
        report = Report()
        for index in self._sampler.firsts:
            with report.gathering():
                self.sample(SampleKey(seed, self._name, None, index))
        report.raise_if_any()

    def change(self, episode: ClarifyEpisode, at: str, change: syntax.Declaration) -> NoReturn:
        raise InputError(f"--change does not apply to clarify: {NO_CHANGE}.")


def check(scenario: syntax.Declaration, report: Report) -> ClarifyScenario | None:
    """The checked scenario. None if it has errors, which go to the report, or if it is only a base."""
    errors_before = len(report)
    block, stated = Block(scenario, report, SCENARIO.forms), _ClarifyAttributes()
    well_formed = len(report) == errors_before
    with report.gathering():
        stated = block.read(_ClarifyAttributes)
    before = len(report)
    catalog = check_tables(block.all("table"), report)
    sound = len(report) == before
    rounds = block.written["rounds"].value.span if "rounds" in block.written else None
    tasks = {
        line.label.id: check_task(line, catalog, rounds, sound=sound)
        for line in _at_most(block, "task", MAX_TASKS)
    }
    if not block.all("timeline"):
        return None
    if not tasks and well_formed:
        hint = f"Add one: `{TASK.example}`."
        report.error("missing", scenario.label.span, f"`{scenario.title}` has no task", hint)
    windows = _windows(block.all("timeline")[0], list(tasks), report)
    if len(report) > errors_before:
        return None
    checked = {name: task for name, task in tasks.items() if task}
    plan = ClarifyPlan(stated.domain, stated.role, stated.rounds, catalog, checked, windows)
    return ClarifyScenario(plan, scenario.label.id)


def _at_most(block: Block, kind: str, most: int) -> list[syntax.Declaration]:
    lines = block.all(kind)
    for extra in lines[most:][:1]:
        hint = "Put some in another scenario."
        block.report.error("too-many", extra.label.span, f"there are over {most} {kind}s", hint)
    return lines[:most]


def _windows(timeline: syntax.Declaration, tasks: list[str], report: Report) -> tuple[ClarifyWindow, ...]:
    block, windows = TimelineBlock(timeline, report, _WINDOW.example), []
    with report.gathering():
        block.read(Attributes)
    for change in block.all("change"):
        message = "a clarify timeline has no changes"
        report.error("misplaced", change.kind.span, message, f"Remove it: {NO_CHANGE}.")
    if not block.all("change"):
        block.require_window()
    for line in block.windows:
        with report.gathering():
            windows.append(_window(Block(line, report), tasks))
    return tuple(windows)


def _window(block: Block, tasks: list[str]) -> ClarifyWindow:
    stated = block.read(_ClarifyWindowAttributes)
    if stated.tasks == ():
        hint = "Name some, or remove `tasks` to have them all."
        raise spec_error("missing", block.written["tasks"].value.span, "this window has no task", hint)
    named = [attributes.one_of(name, tasks, "a task") for name in stated.tasks or ()]
    return ClarifyWindow(block.owner.label.id, stated.test, tuple(named or tasks))
