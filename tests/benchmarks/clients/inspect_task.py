"""The peer: an Inspect AI task with a sample for each conversation."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import match
from inspect_ai.solver import Generate, Solver, TaskState, solver

CONVERSATIONS = json.loads(Path("conversations.json").read_bytes())


@solver
def talker() -> Solver:
    async def talk(state: TaskState, generate: Generate) -> TaskState:
        state = await generate(state)
        for line in CONVERSATIONS[state.sample_id - 1][1:]:
            state.messages.append(ChatMessageUser(content=line))
            state = await generate(state)
        return state

    return talk


@task
def conversations() -> Task:
    samples = [Sample(lines[0], target="yes", id=number) for number, lines in enumerate(CONVERSATIONS, 1)]
    return Task(samples, solver=talker(), scorer=match())
