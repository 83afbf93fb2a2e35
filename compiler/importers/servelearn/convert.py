"""From a download of ServeLearnBench to one episode for each of its scenarios."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ...datasets.dataset import Dataset, Split
from ...errors import InputError
from ...files import read_text
from ...language import ir
from ...language.diagnostics import Report
from ...language.inheritance import flatten, lineage
from ...language.loader import load
from ...serve.check import check_base
from ...serve.episode import (
    ActionParameter,
    Document,
    DueVerdict,
    Hidden,
    Intended,
    Pitch,
    PolicyState,
    PublishedPlay,
    ServeEpisode,
    ServeTask,
    ServeWindow,
    Tag,
    TaskKind,
    ToolSchema,
)
from ...serve.sample.given import answer_kinds, kind_name, read_call, replay
from ...serve.world.documents import split_sections
from ...serve.world.workspace import World
from ...tables.json_cells import WrongCell
from ...tables.schema import Cell, Kind
from ..published import differences, facts
from .download import (
    TESTS,
    DueRefusal,
    DueValue,
    PublishedTool,
    PublishedWindow,
    TaskLine,
    WorldRows,
    altered_files,
    read_json,
    read_tasks,
)

BENCHMARK = "ServeLearnBench"
SCENARIOS = tuple(f"{domain}_l{tier}" for domain in ("retail", "banking", "pitch") for tier in (1, 2, 3))

_ANSWERS = {
    "float": Kind("decimal"),
    "int": Kind("integer"),
    "str_norm": Kind("text"),
    "set": Kind("list", item=Kind("text")),
}
_SLUGS = {"Order modifications": "modifications", "Refusal reasons": "refusals"}
"""Any other section is named by its heading, in lower case and with hyphens."""
_PITCH = TaskKind(
    "pitch",
    (ActionParameter("product", Kind("row", table="product")),),
    pitch=Pitch("taste", ir.Var("product"), (40, 80)),
)


def read_servelearn(folder: str | Path) -> Dataset:
    """A split for each scenario that a folder holds. Raises `InputError` at the first bad file or line."""
    root = Path(folder)
    if (root / "dataset" / "data").is_dir():  # a clone of the whole repository
        root /= "dataset"
    names = [
        name for name in SCENARIOS if any((root / part / name).exists() for part in ("data", "environments"))
    ]
    if not names:
        raise InputError(
            f"{folder}: holds no scenario of {BENCHMARK}. Give the folder with `data/` and `environments/`."
        )
    episodes, altered = {}, []
    for name in names:
        episode, files = _ScenarioReader(root, name).episode(), altered_files(root, facts(BENCHMARK)[name])
        episodes[name] = episode if files else replace(episode, labels=episode.labels | {"files": "whole"})
        altered += files
    found = {"it lacks": [name for name in SCENARIOS if name not in names], "it differs in": altered}
    splits = (Split(name, "serve", 1, partial(iter, [episode])) for name, episode in episodes.items())
    return Dataset(str(folder), tuple(splits), notes=differences(BENCHMARK, found))


class _ScenarioReader:
    def __init__(self, root: Path, name: str) -> None:
        self._name, self._domain = name, name.partition("_")[0]
        self._data, self._folder = root / "data" / name, root / "environments" / name
        scenarios = load(Path(__file__).with_name(f"{self._domain}.drift")).scenarios
        base, self._profiles = check_base(flatten(lineage(scenarios[name], scenarios), Report()))
        self._rows = WorldRows(self._folder / "world.json", base)
        self._visible = replace(
            base,
            role=self._system_prompt(),
            documents=() if self._profiles else tuple(map(self._document, ("policy", "workflow"))),
            kinds=(_PITCH,) if self._profiles else answer_kinds(_ANSWERS.values()),
            rows=self._rows.shared,
            views=self._rows.views,
        )
        self._world = World(self._visible)
        self._windows = read_json(self._folder / "windows.json", list[PublishedWindow])
        if [window.window for window in self._windows] != list(range(len(self._windows))):
            raise InputError(f"{self._folder / 'windows.json'}: the windows must count up from 0.")
        self._customers: dict[int, str] = {}

    def episode(self) -> ServeEpisode:
        tools = tuple(self._tools())
        published = sorted(self._published(), key=lambda each: (each[1].window, each[1].split == "test"))
        tasks, intended = [], {}
        for place, task in published:
            try:
                if task.task_id in intended:
                    raise WrongCell(f"the id `{task.task_id}` is that of another task too")
                tasks.append(self._task(task))
                intended[task.task_id] = self._intended(task)
                replay(self._world, tasks[-1], intended[task.task_id])
            except WrongCell as error:
                ending = "" if str(error).endswith((".", "?")) else "."
                raise InputError(f"{place}: {error}{ending}") from None
        sizes = Counter((task.window, task.split) for _, task in published)
        windows = tuple(self._window(window, sizes) for window in self._windows)
        tags = tuple(self._tag(task) for _, task in published)
        return ServeEpisode(
            id=f"{BENCHMARK}-{self._name}",
            scenario=self._name,
            labels={"domain": self._domain, "benchmark": BENCHMARK},
            certificate={},
            visible=replace(self._visible, tasks=tuple(tasks), published=PublishedPlay(tools)),
            hidden=Hidden((), self._profiles, windows, tags, intended={} if self._profiles else intended),
        )

    def _system_prompt(self) -> str:
        path = self._folder / "system_prompt.txt"
        text = read_text(path)
        if not text.strip():
            raise InputError(f"{path}: is empty. Download it again.")
        return text

    def _document(self, name: str) -> Document:
        path = self._folder / f"{name}.md"
        text = read_text(path)
        title, sections = split_sections(text)
        if not sections:
            raise InputError(f"{path}: has no section that begins with `## `.")
        # A document with a title has headings for people, which its sections keep. Otherwise they are slugs.
        if title:
            return Document(
                name, text, {_slug(heading): f"## {heading}\n{body}" for heading, body in sections}
            )
        return Document(name, text, dict(sections))

    def _tools(self) -> Iterator[ToolSchema]:
        path = self._folder / "tools.json"
        functions = [tool.function for tool in read_json(path, list[PublishedTool])]
        if "finish" not in (function.name for function in functions):
            raise InputError(f"{path}: has no tool `finish`.")
        for function in functions:
            name, takes = function.name, function.parameters.get("properties", {})
            action = self._world.actions.get(name)
            is_known = action is not None and set(takes) == {each.name for each in action.parameters}
            if not is_known and name not in ("read_docs", "finish"):
                raise InputError(
                    f"{path}: `{name}({', '.join(takes)})` is not a tool of {self._name} as we know it. "
                    "The download may be of a later version."
                )
            yield ToolSchema(name, function.description, function.parameters)

    def _published(self) -> Iterator[tuple[str, TaskLine]]:
        for split in ("serving", "test"):
            path = self._data / f"{split}.jsonl"
            tasks = list(read_tasks(path))
            if not tasks:
                raise InputError(f"{path}: holds no tasks.")
            for place, task in tasks:
                if (task.scenario, task.split) != (self._name, split):
                    raise InputError(
                        f"{place}: is a {task.split} task of {task.scenario}, in the wrong file."
                    )
                if task.window >= len(self._windows):
                    raise InputError(f"{place}: windows.json has no window {task.window}.")
            yield from tasks

    def _task(self, task: TaskLine) -> ServeTask:
        rows, answer = self._rows.of_task(task), task.evaluator.answer
        kind = kind_name(_ANSWERS[answer.compare] if isinstance(answer, DueValue) else None)
        arguments: dict[str, Cell] = {}
        if self._profiles:
            self._note_customer(task)
            kind, arguments["product"] = _PITCH.name, rows[0].id
        view = TESTS if task.split == "test" and self._rows.views else ""
        return ServeTask(
            kind, task.instruction, arguments, rows, id=task.task_id, time=task.timestamp, view=view
        )

    def _note_customer(self, task: TaskLine) -> None:
        customer = task.evaluator.metadata.customer_key
        known = [profile.name for profile in self._profiles["taste"]]
        if customer is None or customer not in known:
            raise WrongCell(f"`customer_key` must be one of {', '.join(known)}")
        if self._customers.setdefault(task.window, customer) != customer:
            raise WrongCell(
                f"the other tasks of its window have the customer `{self._customers[task.window]}`"
            )

    def _intended(self, task: TaskLine) -> Intended:
        truth = task.evaluator
        calls = tuple(read_call(self._world, c.name, c.kwargs) for c in truth.actions if c.name != "finish")
        match truth.answer:
            case DueRefusal(reasons):
                return Intended(calls, (DueVerdict("refuse", reasons or ()),))
            case DueValue(list(items)):
                return Intended(calls, answer=tuple(map(str, items)))
            case DueValue(value):
                return Intended(calls, answer=str(value))
        return Intended(calls)

    def _window(self, window: PublishedWindow, sizes: Counter[tuple[int, str]]) -> ServeWindow:
        number = window.window
        profiles = {"taste": self._customers[number]} if number in self._customers else {}
        serve, test = sizes[number, "serving"], sizes[number, "test"]
        return ServeWindow(
            f"w{number}", serve, test, PolicyState((), {}, profiles), bulletin=window.oracle_bulletin
        )

    def _tag(self, task: TaskLine) -> Tag:
        """The download gives a task's class. What the window before called for is known only of pitches."""
        customer, previous = self._customers.get(task.window), self._customers.get(max(task.window - 1, 0))
        changed = None if previous is None else previous != customer
        return Tag(task.category == "hidden", changed, (customer,) if customer else ())


def _slug(heading: str) -> str:
    return _SLUGS.get(heading, heading.lower().replace(" ", "-"))
