"""`toy.compiler`: the keyword `lock`, on driftlab's own timeline."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from driftlab.compiler.language import attributes, syntax
from driftlab.compiler.language.attributes import Attributes, Positive
from driftlab.compiler.language.blocks import Block, Form
from driftlab.compiler.language.descriptions import Takes, words
from driftlab.compiler.language.diagnostics import Report, spec_error
from driftlab.compiler.protocol import ProtocolCompiler
from driftlab.compiler.scenario import Panel, SampleKey
from driftlab.compiler.timeline.changes import Choices, resolve_window
from driftlab.compiler.timeline.check import TimelineBlock
from driftlab.compiler.timeline.fork import check_inserted, insert_change
from driftlab.compiler.timeline.forms import EARLIER_WINDOW, change_form, timeline_forms, verb_form
from driftlab.compiler.timeline.model import Change, ChangeStep, ResolvedWindow, WindowPlan

from .episode import LockEdit, LockWindow, ToyEpisode


class _LockAttributes(Attributes):
    highest: Positive
    """The code is a number from 1 to this."""


class _WindowAttributes(Attributes):
    rounds: Positive
    """How often the agent must open the lock."""


_CODE = Takes("a part of a lock", words(code="The number that opens the lock."))
_CHANGE = change_form(
    verb_form("set", "Gives the lock another code.", name=_CODE)
    | verb_form("restore", "Brings back an earlier code.", name=EARLIER_WINDOW)
)
_WINDOW = Form("window first { rounds = 2 }", about="Rounds with one code.", attributes=_WindowAttributes)
_SCENARIO = Form(
    "scenario name: toy { … }",
    about="The agent guesses the code of a lock.",
    forms={
        "lock": Form(
            "lock { highest = 7 }", needs="body", about="What is to be opened.", attributes=_LockAttributes
        ),
        "timeline": Form(
            "timeline { window first { rounds = 2 } }",
            needs="body",
            about="Windows, with changes of the code between them.",
            forms=timeline_forms(_WINDOW, _CHANGE),
        ),
    },
)


@dataclass(frozen=True)
class Lock:
    """What a change can name (the timeline's `ChangeVocabulary`), and what it then does (its `Semantics`)."""

    highest: int
    example = "set code = 1"
    flags = ()
    params = None

    def operand(self, line: syntax.Declaration, name: syntax.Name) -> str:
        raise spec_error("bad-change", line.span, "a lock has only a code", f"Write `{self.example}`.")

    alternative = operand

    def assignment(self, line: syntax.Set, report: Report) -> tuple[str, int]:
        name = attributes.one_of(line.target, _CODE.words, _CODE.what)
        return name, attributes.whole(line.value, 1, self.highest)

    def resolve(self, step: ChangeStep[int], state: int, choices: Choices) -> list[LockEdit]:
        assert step.value is not None
        return [LockEdit("set", "code", step.value)]

    def apply(self, state: int, edit: LockEdit) -> int:
        return edit.code

    def closing(self, change: Change[int]) -> list[LockEdit]:
        return []

    def restoring(self, window: str) -> LockEdit:
        return LockEdit("restore", window)


@dataclass(frozen=True)
class ToyScenario:
    lock: Lock
    plans: tuple[WindowPlan[int], ...]
    rounds: dict[str, int]
    episodes = 3

    def sample(self, key: SampleKey) -> ToyEpisode:
        rng = key.stream("code")
        code = rng.randint(1, self.lock.highest)
        resolved: list[ResolvedWindow[int, LockEdit]] = []
        for plan in self.plans:
            resolved.append(resolve_window(self.lock, plan, code, resolved, rng))
            code = resolved[-1].state
        return ToyEpisode(
            id=key.id,
            scenario=key.scenario,
            labels={},
            certificate={"tries_needed": self.lock.highest.bit_length()},
            highest=self.lock.highest,
            windows=self._stored(resolved),
        )

    def examine(self, seed: int) -> None:
        """A lock has no `example` blocks."""

    def change(self, episode: ToyEpisode, at: str, change: syntax.Declaration) -> ToyEpisode:
        names = [window.name for window in episode.windows]
        checked = check_inserted(change, self.lock, names)
        windows = [ResolvedWindow(window.name, window.code, window.edits) for window in episode.windows]
        rng = random.Random(episode.id)
        changed = insert_change(self.lock, windows, names.index(at), checked, rng, episode=episode.id)
        return replace(episode, windows=self._stored(changed))

    def _stored(self, windows: Sequence[ResolvedWindow[int, LockEdit]]) -> tuple[LockWindow, ...]:
        return tuple(
            LockWindow(each.name, self.rounds[each.name], each.state, each.edits) for each in windows
        )


class ToyCompiler(ProtocolCompiler):
    episode_type = ToyEpisode
    starter = Path(__file__).with_name("starter.drift")
    task_keyword = "lock"

    def check(self, scenario: syntax.Declaration, report: Report) -> ToyScenario | None:
        block = Block(scenario, report, _SCENARIO.forms)
        block.read(Attributes)
        if not block.all("timeline"):
            return None
        declared = block.one("lock")
        if declared is None:
            return None
        lock = Lock(Block(declared, report).read(_LockAttributes).highest)
        timeline = TimelineBlock(block.all("timeline")[0], report, _WINDOW.example)
        timeline.require_window()
        rounds = {
            each.label.id: Block(each, report).read(_WindowAttributes).rounds for each in timeline.windows
        }
        return ToyScenario(lock, timeline.plans(lock), rounds)

    def scenario_form(self) -> Form:
        return _SCENARIO

    def preview(self, episode: ToyEpisode) -> list[Panel]:
        rows = [(window.name, window.rounds, window.code) for window in episode.windows]
        return [Panel("The hidden codes", columns=("window", "rounds", "code"), rows=rows)]
