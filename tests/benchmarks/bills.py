"""What a provider would bill, at $3 and $15 for a million tokens. The server applies its published rules."""

import json
import re
import subprocess
from random import Random
from statistics import fmean

from tests.support.billing import Billing
from tests.support.server import Call, ModelServer

from .bench import Bench, Figures
from .mock import words
from .players import Explorer, serve_move

PRICE = {"input": 3, "cached_input": 0.3, "cache_write": 3.75, "output": 15}
PROVIDERS = {
    "Anthropic": ("anthropic", {"model": "claude-sonnet-4-5", "api": "anthropic"}),
    "GPT-5.6": ("openai", {"model": "gpt-5.6", "api": "openai-responses"}),
}
WORKLOADS = {
    "explore": ("adaexplore:test", "--limit", 4),
    **{
        f"{name} with {method}": (source, "--method", method)
        for name, source in (("retail", "retail.drift"), ("card_desk", "card_desk"))
        for method in ("rag", "history", "rules")
    },
}
_RETAIL = """use "servelearn/retail_requests.drift"
scenario retail: retail_desk { timeline { sampling = natural; window only { serve = 96; test = 48 } } }
"""


def input_bills(bench: Bench, workloads=WORKLOADS, providers=PROVIDERS) -> Figures:
    (bench.folder / "retail.drift").write_text(_RETAIL, encoding="utf-8")
    for workload, arguments in workloads.items():
        for provider, (rules, settings) in providers.items():
            billing = Billing(Player(), rules, latency=0.02)
            with ModelServer(billing) as server:
                profile = server.profile(bench.folder, price=PRICE, **settings)
                run = ("run", *arguments, "--model", profile, "--log", f"{workload} {provider}.db")
                bench.driftlab(*run, "--dry-run", "--json")
                output = (bench.folder / "output.txt").read_text("utf-8")
                estimate = json.JSONDecoder().raw_decode(output[re.search("^{", output, re.M).start() :])[0][
                    "total"
                ]
                bench.driftlab(*run)
            bill = billing.input_bill * PRICE["input"] / 1e6
            estimated = estimate["cost"] - estimate["output_tokens"] * PRICE["output"] / 1e6
            yield f"Input bill, {workload}, {provider}, $", bill
            yield f"Its dry run, {workload}, {provider}, in times the bill", estimated / bill


def verdict(bench: Bench, seeds=range(3)) -> Figures:
    """Two models 0.15 apart on Anthropic's rules. The bill for the split is scaled up from 8 episodes."""
    source, sample = "adaexplore:test", 8
    stops_early = b"--until" in subprocess.check_output([bench.program, "run", "--help"])

    def bill(seed: int, *options: object) -> float:
        best = dict(_best_actions(source, seed)) if "--until" in options else {}
        billings = [Billing(Player(skill, best), "anthropic") for skill in (0.5, 0.65)]
        with ModelServer(billings[0]) as weak, ModelServer(billings[1]) as strong:
            servers = {"weak": weak, "strong": strong}
            models = [
                f"--model={each.profile(bench.folder, name, api='anthropic')}"
                for name, each in servers.items()
            ]
            bench.driftlab(
                "run", source, *models, "--seed", seed, "--log", f"{seed}{options[0]}.db", *options
            )
        tokens = sum(
            each.input_bill * PRICE["input"] + each.tokens["output"] * PRICE["output"] for each in billings
        )
        return tokens / 1e6

    yield "Bill for two models on all of adaexplore:test, $", bill(0, "--limit", sample) * 256 / sample
    if stops_early:
        yield "Their mean bill to a verdict, $", fmean(bill(seed, "--until", "verdict") for seed in seeds)


def _best_actions(source: str, seed: int):
    # A child's peak memory starts from its parent's, so the other benchmarks must not import these.
    from driftlab import compiler
    from driftlab.runtime.explore.branch import BranchSchedule

    for episode in compiler.compile(source, seed=seed).only_split():
        schedule = BranchSchedule(episode, episode.hidden.branches[0].name)
        for batch in range(1, episode.visible.batches + 1):
            for case, truth in zip(schedule.cases(batch).values(), schedule.truth(batch), strict=True):
                yield tuple(case), (episode.id, truth.best)


class Player:
    """The mock's moves in any wire format. As a method's writer, it adds a rule from the latest task.

    Of the cases in `best`, it knows a share of `skill`, give or take 0.1 in each episode.
    """

    def __init__(self, skill=0.0, best=None) -> None:
        self._skill, self._best = skill, best or {}
        self._explorer = Explorer(self._choose)

    def _choose(self, values: str, actions: int) -> int:
        episode, best = self._best.get(tuple(json.loads(values).values()), ("", 0))
        share, rng = (
            Random(f"{self._skill}{episode}").gauss(self._skill, 0.1),
            Random(f"{self._skill}{values}"),
        )
        return best if rng.random() < share else rng.randrange(actions)

    def __call__(self, seen):
        if not seen.tools:
            times = [int(time) for time in re.findall(r"at time (\d+)", seen.text)][-1:]
            return json.dumps({"add": [{"text": words(seen.text, 200), "evidence": times}]})
        offered = (each.get("function", each) for each in seen.body["tools"])
        tools = {each["name"]: each.get("parameters") or each["input_schema"] for each in offered}
        messages = []
        for said in seen.messages:
            if said.role == "user" and messages[-1]["role"] == "user":
                messages[-1]["content"] += said.text
            else:
                calls = [{"function": {"name": call.name}} for call in said.calls]
                messages.append({"role": said.role, "content": said.text, "tool_calls": calls})
        return Call(*(serve_move if "finish" in tools else self._explorer.move)(tools, messages))
