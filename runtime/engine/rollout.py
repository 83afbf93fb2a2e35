"""The task driver: the one place where an environment is stepped.

    rollout = Rollout(environment)
    while not rollout.done:
        action = choose(rollout.observe())
        query = rollout.query(action)
        rollout.step(action, None if query is None else answer(query))

It does no I/O, and it does not care where actions and answers come from. A run gets them from an agent and
the services, replay and export from the log, and Gymnasium from its caller. So all of them agree on what the
agent sees at each turn, and on the events that the environment's side of a task consists of.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from ...eventlog.events import Briefed, Judged, Observed
from ...eventlog.messages import Message, Tool
from ...eventlog.records import Action, BaseJudgement
from ..core.environment import Environment, Step, TaskResult, TimeStep, View

T = TypeVar("T")

Listener = Callable[[str, Briefed | Observed | Judged], None]
"""Is told each thing that the environment says, with its place, before any agent can see it."""


class Rollout:
    """One play of one task, a turn at a time.

    Args:
        environment: The task's rules of play.
        memory: The texts that a learning method supplies.
        listener: Gets the environment's events. What it raises ends the rollout.
        copies: Show the agent copies of all records, so that a plug-in cannot alter what is logged.
    """

    def __init__(
        self,
        environment: Environment[Any],
        memory: Sequence[str] = (),
        *,
        listener: Listener | None = None,
        copies: bool = False,
    ) -> None:
        self.memory = tuple(memory)
        self.judgement: BaseJudgement | None = None
        self._environment = environment
        self._listener = listener
        self._copies = copies
        self._replies: list[Message | None] = []
        self._steps: list[Step] = []
        # The agent's side. A side question is remembered only until the task itself goes on.
        self._history: list[Step] = []
        self._side_history: list[Step] = []
        self._task_tools: tuple[Tool, ...] = ()
        self._briefing = self._shown(environment.briefing)

        self._now = environment.start()
        self._emit(Briefed(environment.briefing))
        self._arrive(self._now)

    @property
    def done(self) -> bool:
        return self.judgement is not None

    @property
    def turns(self) -> int:
        """How many have been played."""
        return len(self._steps)

    @property
    def place(self) -> str:
        """The current turn's place. Once the task is done, it is that of the last turn."""
        return self._now.place

    @property
    def is_side_question(self) -> bool:
        """Whether the agent must not remember this turn, nor its answer."""
        return self._now.aside

    @property
    def progress(self) -> float:
        return self._now.progress

    @property
    def earned(self) -> float:
        """The part of the score that was certain at the current turn. The agent is not shown it."""
        return self._now.earned

    def observe(self) -> View:
        """All that the agent may see on this turn."""
        history = (*self._history, *self._side_history)
        task_tools = None if not self._now.aside else () if self._side_history else self._task_tools
        return View(self._briefing, self._observation, history, self._tools, self.memory, task_tools)

    def query(self, action: Action) -> object | None:
        """What a judge, responder or search engine must be asked before `step` can take this action."""
        return self._environment.query(self._now.state, action)

    def step(self, action: Action, answer: Any = None, *, message: Message | None = None) -> None:
        """Take an action, with the `answer` to its query and the model's `message` that it was read from."""
        now = self._now
        self._steps.append(Step(now.observation, action))
        self._replies.append(message)
        remembered = self._side_history if now.aside else self._history
        remembered.append(Step(self._observation, self._shown(action), message))

        following = self._environment.step(now.state, action, answer)
        if isinstance(following, TimeStep):
            self._arrive(following)
        else:
            recovered = sum(step.action.recovered for step in self._steps)
            self.judgement = replace(following, recovered_calls=recovered)
            self._emit(Judged(self.judgement))

    def result(self) -> TaskResult:
        """The finished task, with its side questions."""
        return TaskResult(
            self._environment.briefing, tuple(self._steps), self.judgement, tuple(self._replies)
        )

    def _arrive(self, now: TimeStep[Any]) -> None:
        self._now = now
        self._observation, self._tools = self._shown((now.observation, now.tools))
        if not now.aside:
            self._side_history, self._task_tools = [], self._tools
        self._emit(Observed(now.observation))

    def _emit(self, data: Briefed | Observed | Judged) -> None:
        if self._listener:
            self._listener(self._now.place, data)

    def _shown(self, records: T) -> T:
        """A copy through pickle is much quicker than `copy.deepcopy`."""
        return pickle.loads(pickle.dumps(records)) if self._copies else records
