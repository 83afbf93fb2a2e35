"""A serve episode, as datasets and logs store it: one whole stream.

`world/` gives its tools, actions, rules and tasks their meaning.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from ..episode import BaseEpisode
from ..language.ir import Host, Term, walk
from ..tables.schema import Cell, Kind, StoredRow, Table

Phase = Literal["serve", "test"]
PHASES: tuple[Phase, ...] = ("serve", "test")

SAY = "say"
"""The tool that speaks to the customer, in a stream where a task has a brief or facts to tell."""

UNEARNED = "unearned"
"""In a certificate: the most informedness that an agent can expect without scores, if that was proved."""
MOST_UNEARNED = 0.2
"""Above this, `audit` fails a scenario, and its scores carry a note."""


class _Stored(Struct, frozen=True, omit_defaults=True):
    pass


class ActionParameter(_Stored, frozen=True):
    name: str
    kind: Kind


class TableTool(_Stored, frozen=True):
    """A way to read a table: a `find` by the fields in `keys` or, with none, a `lookup` by id."""

    name: str
    table: str
    keys: tuple[str, ...] = ()
    about: str = ""


class _Step(Struct, frozen=True, omit_defaults=True, tag_field="step"):
    pass


class LetStep(_Step, frozen=True, tag="let"):
    name: str
    value: Term


class RequireStep(_Step, frozen=True, tag="require"):
    condition: Term
    message: Term


class SetStep(_Step, frozen=True, tag="set"):
    """`path` leads from the field to the part of it that is set, by names, keys and positions."""

    row: Term
    field: str
    value: Term
    path: tuple[Term, ...] = ()


class CreateStep(_Step, frozen=True, tag="create"):
    row: Term


class IfStep(_Step, frozen=True, tag="if"):
    condition: Term
    then: tuple[ActionStep, ...]
    otherwise: tuple[ActionStep, ...] = ()


class ForStep(_Step, frozen=True, tag="for"):
    variable: str
    source: Term
    steps: tuple[ActionStep, ...]


ActionStep = LetStep | RequireStep | SetStep | CreateStep | IfStep | ForStep


def _has_step(step: ActionStep, *kinds: type[ActionStep]) -> bool:
    """Whether a step, or any inside it, is of one of these kinds."""
    match step:
        case IfStep(_, then, otherwise):
            return any(_has_step(inner, *kinds) for inner in (*then, *otherwise))
        case ForStep(_, _, steps):
            return any(_has_step(inner, *kinds) for inner in steps)
    return isinstance(step, kinds)


class ServeAction(_Stored, frozen=True):
    name: str
    parameters: tuple[ActionParameter, ...]
    about: str = ""
    steps: tuple[ActionStep, ...] = ()
    result: Term | None = None
    """What it returns. It reads the tables as the action leaves them."""
    params: tuple[str, ...] = ()
    """Those that it reads. They have their true values, whatever an agent believes."""

    @property
    def guards(self) -> list[RequireStep]:
        """The `require` lines that open it and read nothing but its parameters and params."""
        guards = []
        for step in self.steps:
            if not isinstance(step, RequireStep) or any(isinstance(t, Host) for t in walk(step.condition)):
                break
            guards.append(step)
        return guards

    @property
    def checks(self) -> tuple[ActionStep, ...]:
        """Its steps up to the last `require`: all that decides whether a call goes through."""
        counts = (count for count, step in enumerate(self.steps, 1) if _has_step(step, RequireStep))
        return self.steps[: max(counts, default=0)]

    @property
    def only_reads(self) -> bool:
        return not any(_has_step(step, SetStep, CreateStep) for step in self.steps)


class PolicyRule(_Stored, frozen=True):
    """A rule without a verdict is an exception: it allows the action, whatever later rules say."""

    name: str
    actions: tuple[str, ...]
    when: Term
    says: Term
    verdict: str = ""
    reason: str = ""


Feeling = Literal["loves", "likes", "dislikes", "red_lines"]
FEELINGS: tuple[Feeling, ...] = get_args(Feeling)


class ValueTaste(_Stored, frozen=True):
    """A feeling for an attribute on the sheets where `when` holds. `text` is that condition as written."""

    feeling: Feeling
    attribute: str
    when: Term
    text: str


class TasteProfile(_Stored, frozen=True):
    """One customer's taste, as attributes of a sheet. Those in `by_value` count only on some sheets."""

    name: str
    loves: tuple[str, ...] = ()
    likes: tuple[str, ...] = ()
    dislikes: tuple[str, ...] = ()
    red_lines: tuple[str, ...] = ()
    by_value: tuple[ValueTaste, ...] = ()


class Pitch(_Stored, frozen=True):
    """What a judged task asks for: so many words on the row that `subject` gives."""

    mechanism: str
    subject: Term
    words: tuple[int, int]


class TaskKind(_Stored, frozen=True):
    """A `task` declaration. It has a request, an answer or both; or else a refusal, or a pitch."""

    name: str
    parameters: tuple[ActionParameter, ...]
    request: Term | None = None
    """Gives the request's lines. Each is a list of alternative calls, best first."""
    answer: Term | None = None
    answer_kind: Kind | None = None
    refusal: tuple[str, str] | None = None
    """The verdict and reason that it always gets."""
    pitch: Pitch | None = None
    ordered: bool = False
    """Whether each line of the request is judged on the tables that the earlier ones leave."""
    labels: tuple[Cell, ...] = ()
    """If its answer is a *label*, a column of a file that nothing shows, the values which that can have."""

    @property
    def due(self) -> tuple[Term, ...]:
        """The terms in which a param can change what is due: the request and the answer."""
        return tuple(term for term in (self.request, self.answer) if term)


class GivenCall(_Stored, frozen=True):
    action: str
    arguments: dict[str, Cell]


class DueVerdict(_Stored, frozen=True):
    """Any of its `reasons` is right."""

    verdict: str
    reasons: tuple[str, ...]


class Intended(_Stored, frozen=True):
    """What a given task calls for, where no rules tell. The tables must end as its `calls` leave them."""

    calls: tuple[GivenCall, ...] = ()
    verdicts: tuple[DueVerdict, ...] = ()
    answer: Cell = None


class ServeTask(_Stored, frozen=True):
    """A model is shown only `text`. `kind` and `arguments` say the same, for agents that cannot read."""

    kind: str
    text: str
    arguments: dict[str, Cell]
    rows: tuple[StoredRow, ...] = ()
    """Its fresh rows."""
    id: str = ""
    """Only a given task has one."""
    request: tuple[tuple[GivenCall, ...], ...] = ()
    """What a given task asks for, line by line with the alternatives, if rules are to judge it."""
    answer: Cell = None
    """What such a task asks to be told, under any policy."""
    time: int | None = None
    """Its timestamp, if it came with one."""
    view: str = ""
    """Which of the `Visible.views` lies between the shared rows and its own."""
    tell: tuple[str, ...] = ()
    """The facts that the agent must say, under any policy."""
    ignores_verdicts: bool = False
    """A refusal and doing nothing are alike."""

    @property
    def is_replayed(self) -> bool:
        """Whether it is given, and no rules judge it."""
        return bool(self.id) and not self.request


class Document(_Stored, frozen=True):
    name: str
    text: str
    sections: dict[str, str] = {}
    """If it has any, an agent reads it one section at a time."""


class ToolSchema(_Stored, frozen=True):
    name: str
    about: str
    parameters: dict[str, Any]


class PublishedPlay(_Stored, frozen=True):
    """Marks an episode that is played by its publisher's rules, with `role` as the whole system prompt."""

    tools: tuple[ToolSchema, ...]


class Visible(_Stored, frozen=True):
    """`rules` and `values` are the documented policy: what `documents` say, as data."""

    role: str
    documents: tuple[Document, ...]
    verdicts: tuple[str, ...]
    reasons: tuple[str, ...]
    tables: tuple[Table, ...]
    tools: tuple[TableTool, ...]
    actions: tuple[ServeAction, ...]
    rules: tuple[PolicyRule, ...]
    values: dict[str, Term]
    kinds: tuple[TaskKind, ...]
    rows: tuple[StoredRow, ...] = ()
    """The shared rows."""
    tasks: tuple[ServeTask, ...] = ()
    """Window by window, the serving tasks and then the test tasks."""
    views: dict[str, tuple[StoredRow, ...]] = {}
    """Rows that take the place of shared ones for some tasks."""
    published: PublishedPlay | None = None
    """Its importer sets this, and nothing else in the compiler reads it."""


class PolicyState(_Stored, frozen=True):
    """The active rules, the value of each param, and the profile that each mechanism is on."""

    active: tuple[str, ...]
    values: dict[str, Term]
    profiles: dict[str, str]


class Edit(_Stored, frozen=True):
    """One step of a change with its choices made. `set` has a `value`, and `switch` a `profile`."""

    verb: Literal["set", "introduce", "remove", "restore", "switch"]
    name: str
    value: Term | None = None
    profile: str = ""
    expression: Term | None = None
    """What gave `value`, if that reads params. It is evaluated again on top of a fork's change."""


class ServeWindow(_Stored, frozen=True):
    """`serve` and `test` count its tasks. `edits` lead from the window before to its `state`."""

    name: str
    serve: int
    test: int
    state: PolicyState
    edits: tuple[Edit, ...] = ()
    notice: Term | None = None
    """What is posted at its start. `policy.notices` gives the text on show."""
    bulletin: str = ""
    """Its policy in words, where the tasks are given and no rules state it."""


class Tag(_Stored, frozen=True):
    """What the compiler found out about a task. What cannot be known of a given task is None."""

    hidden: bool | None = False
    """Hidden-Dependent: an agent that follows the documents is scored wrong. Else Fully Specified."""
    changed: bool | None = False
    """An agent that follows the previous window's policy is scored wrong."""
    components: tuple[str, ...] = ()
    """The rules, params or profiles that decide it. If it is hidden, those that the documents get wrong."""


class Hidden(_Stored, frozen=True):
    rules: tuple[PolicyRule, ...]
    """Every rule, in the order in which they are tried."""
    profiles: dict[str, tuple[TasteProfile, ...]]
    """By mechanism."""
    windows: tuple[ServeWindow, ...]
    tags: tuple[Tag, ...] = ()
    """One for each of `Visible.tasks`."""
    intended: dict[str, Intended] = {}
    """By id, for the given tasks that no rules judge."""
    idle: tuple[str, ...] = ()
    """The documented rules that no task could be made to meet."""
    briefs: dict[str, str] = {}
    """By id, what only the model that plays a given task's customer is told."""


class Placed(NamedTuple):
    """A task at its place in the stream."""

    window: int
    phase: Phase
    position: int
    """Among its window's tasks of that phase, from 0."""
    time: int
    """How many serving tasks come before it."""
    task: ServeTask
    tag: Tag


class ServeEpisode(BaseEpisode, frozen=True, kw_only=True, tag="serve"):
    visible: Visible
    hidden: Hidden

    def distinct_tests(self) -> list[int]:
        """How many of each window's tests differ, in more than wording, from its earlier tasks."""
        seen: list[dict[str, Phase]] = [{} for _ in self.hidden.windows]
        for window, phase, _, _, task, _ in self.stream():
            asked = replace(task, id="", text=task.id and task.text), self.hidden.briefs.get(task.id)
            seen[window].setdefault(repr(asked), phase)
        return [[*phases.values()].count("test") for phases in seen]

    def stream(self) -> Iterator[Placed]:
        """Every task, in order."""
        pairs, time = zip(self.visible.tasks, self.hidden.tags, strict=True), 0
        for index, window in enumerate(self.hidden.windows):
            for position in range(window.serve):
                yield Placed(index, "serve", position, time + position, *next(pairs))
            time += window.serve
            for position in range(window.test):
                yield Placed(index, "test", position, time, *next(pairs))
