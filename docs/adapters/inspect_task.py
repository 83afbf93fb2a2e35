"""A serve stream as a task of Inspect AI.

Inspect treats its samples as independent, so a whole stream, with its memory, has to be one sample.
This was tried on Inspect AI 0.3, for one stream with a scripted policy.
"""

from statistics import fmean

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model, messages_from_openai
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver

from driftlab.runtime import Session


@solver
def play():
    async def solve(state, generate):
        session = Session(state.input_text, seed=state.sample_id, method="rag", output_format="json")
        scores = []
        while session.open():
            scores.append(0)
            while not session.done:
                state.output = await get_model().generate(await messages_from_openai(session.messages))
                scores[-1] += session.step(state.output.completion).reward
        state.metadata["reward"] = fmean(scores)
        return state

    return solve


@scorer(metrics=[mean()])
def reward():
    async def score(state, target):
        return Score(value=state.metadata["reward"])

    return score


@task
def parcel_seasons():
    return Task([Sample("parcel_seasons", id=seed) for seed in (1, 2)], solver=play(), scorer=reward())
