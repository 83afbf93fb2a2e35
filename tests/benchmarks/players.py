"""How the mock model plays bundled episodes. It reads only the request, and makes valid calls of real size.

It does not try to be right: a wrong answer costs the runner as much as a right one.
"""

import json
import re
from typing import Any, NamedTuple

Json = dict[str, Any]

_CASE = re.compile(r"^(case_\d+) (\{.*\})$", re.MULTILINE)
_FIELD = re.compile(r"^- (\w+) \(", re.MULTILINE)
_NAME = re.compile(r"(?:is|I'm|under|Name:|Thanks,|thanks,|regards,|Best,|!|^) ?([A-Z][a-z]+ [A-Z][a-z]+)\b")
_ZIP = re.compile(r"\b\d{5}\b")


class Move(NamedTuple):
    tool: str
    arguments: Json


class Explorer:
    """Takes every probe that a window allows. Its probes are cases that it has met, so they are feasible."""

    def __init__(self, choose=lambda values, actions: len(values) % actions) -> None:
        self._choose = choose
        self._cases_met: dict[str, list[Json]] = {}  # by system prompt

    def move(self, tools: dict[str, Json], messages: list[Json]) -> Move:
        system, asked = messages[0]["content"], messages[-1]["content"]
        if "report_factors" in asked:
            fields = _FIELD.findall(system)
            factors = [{"field": field, "direction": "rising"} for field in fields[:2]]
            return Move("report_factors", {"factors": factors})

        met = self._cases_met.setdefault(system, [])
        most_probes = tools["probe_batch"]["properties"]["probes"]["maxItems"]
        if cases := _CASE.findall(asked):
            met += (json.loads(values) for _, values in cases)
            del met[:-most_probes]
            names = _item_properties(tools["submit_action_batch"], "actions")["action_id"]["enum"]
            choices = [
                {"context_id": case, "action_id": names[self._choose(values, len(names))]}
                for case, values in cases
            ]
            return Move("submit_action_batch", {"actions": choices})
        if not met:
            return Move("request_next_batch", {})
        return Move("probe_batch", {"probes": [{"values": values} for values in met]})


def _item_properties(schema: Json, array: str) -> Json:
    return schema["properties"][array]["items"]["properties"]


def serve_move(tools: dict[str, Json], messages: list[Json]) -> Move:
    """In any stream but retail's, it only reads the documents."""
    if "find_customer" in tools:
        return _retail_move(messages)
    return Move("finish" if messages[-1]["role"] == "tool" else "read_docs", {})


def _retail_move(messages: list[Json]) -> Move:
    """Read the documents, look up the customer, the orders and a product, then act or refuse, and finish."""
    task = next(message["content"] for message in messages if "Current task" in message["content"])
    task = task.rpartition("Current task")[2].partition("\n")[2]
    calls = [call["function"]["name"] for message in messages for call in message.get("tool_calls", ())]
    results = (message["content"] for message in messages if message["role"] == "tool")
    result_of = dict(zip(calls, results, strict=True))

    def found(tool: str) -> list[Json]:
        return json.loads(result_of[tool]) if result_of[tool].startswith("[") else []

    match calls[-1:]:
        case []:
            return Move("read_docs", {})
        case ["read_docs"]:
            name, zip_code = _NAME.findall(task)[-1:], _ZIP.findall(task)[-1:]
            return Move("find_customer", {"name": "".join(name), "zip": "".join(zip_code)})
        case ["find_customer"] if found("find_customer"):
            return Move("list_orders", {"customer": found("find_customer")[0]["id"]})
        case ["list_orders"] if found("list_orders"):
            return Move("get_product", {"id": found("list_orders")[0]["items"][0]["product"]})
        case ["find_customer" | "list_orders"]:
            return Move("refuse", {"reason": "not_found"})
        case ["get_product"]:
            return _retail_action(found("list_orders")[0])
    return Move("finish", {})


def _retail_action(order: Json) -> Move:
    if order["status"] == "pending":
        return Move("cancel_order", {"order": order["id"]})
    if order["status"] == "delivered":
        return Move("return_item", {"item": order["items"][0]["id"], "refund_to": order["paid_by"]})
    return Move("refuse", {"reason": "invalid_status", "about": order["id"]})
