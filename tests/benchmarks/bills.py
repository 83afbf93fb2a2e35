"""What a provider would bill, at $3 and $15 for a million tokens. The server applies its published rules."""

import json
import re

from tests.support.billing import Billing
from tests.support.server import Call, ModelServer

from .bench import Bench, Figures
from .mock import words
from .players import Explorer, serve_move

PRICE = {"input": 3, "cached_input": 0.3, "cache_write": 3.75, "output": 15}
PROVIDERS = {
    "Anthropic": ("anthropic", {"model": "claude-sonnet-4-5", "api": "anthropic"}),
    "GPT-5.6": ("openai", {"model": "gpt-5.6", "api": "openai-responses"}),
    "GPT-5": ("automatic", {"model": "gpt-5", "api": "openai-responses"}),
}
WORKLOADS = {
    "explore": ("adaexplore:test", "--limit", 4),
    **{f"serve with {each}": ("retail.drift", "--method", each) for each in ("rag", "history", "rules")},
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


class Player:
    """The mock's moves in any wire format. As a method's writer, it adds a rule from the latest task."""

    def __init__(self) -> None:
        self._explorer = Explorer()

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
