"""A prompt cache that follows the providers' published rules, to wrap the script of a `ModelServer` in.

It is written from those rules, and shares no code with driftlab's marks or with its dry run.
"""

import json
import re
import threading
from collections import Counter
from functools import lru_cache
from itertools import accumulate

from tests.support.wires import Answer, Usage

LEAST_TOKENS = 1024
LOOK_BACK = 20
MOST_WRITES = 4
_TOKEN = re.compile(r" ?[A-Za-z]{1,9}| ?\d{1,3}| ?[^\sA-Za-z\d]{1,3}|\s+")
_MARKS = ("cache_control", "prompt_cache_breakpoint")


class Billing:
    """`rules` is `anthropic`, `openai` (from GPT-5.6) or `automatic`, as at OpenAI before that."""

    def __init__(self, script, rules, latency=0.0):
        self.script, self.rules, self.latency = script, rules, latency
        self.tokens = Counter()
        self._kept, self._lock = set(), threading.Lock()

    @property
    def input_bill(self):
        """In tokens at the plain price of input."""
        return self.tokens["input"] + 0.1 * self.tokens["cached"] + 1.25 * self.tokens["written"]

    @property
    def cached_share(self):
        return self.tokens["cached"] / (self.tokens["input"] + self.tokens["cached"] + self.tokens["written"])

    def __call__(self, seen):
        blocks = list(_blocks(seen.body))
        sizes = list(accumulate(_tokens(text) for text, _ in blocks))
        keys = list(accumulate((text for text, _ in blocks), lambda key, text: hash((key, text))))
        readable, writable = self._ends([n for n, (_, mark) in enumerate(blocks) if mark], len(blocks), seen)
        writable = [n for n in writable if sizes[n] >= LEAST_TOKENS]
        cached = max((sizes[n] for n in readable if keys[n] in self._kept), default=0)
        written = 0 if self.rules == "automatic" else max([cached, *(sizes[n] for n in writable)]) - cached
        threading.Event().wait(self.latency)  # an entry can be read only once its reply has begun
        with self._lock:
            self._kept.update(keys[n] for n in writable)
            reply = self.script(seen)
            answer = Answer(reply) if isinstance(reply, str) else Answer(calls=[reply])
            output = _tokens(answer.text + "".join(call.text for call in answer.calls))
            fresh = sizes[-1] - cached - written
            self.tokens.update(input=fresh, cached=cached, written=written, output=output)
        return Answer(answer.text, answer.calls, usage=Usage(fresh, output, cached, written))

    def _ends(self, marks, count, seen):
        """The blocks at which a prefix can be read, and those at which one is written."""
        if self.rules == "automatic":
            return range(count), range(count)
        if self.rules == "anthropic":
            assert len(marks) <= MOST_WRITES
            return [n for mark in marks for n in range(max(0, mark - LOOK_BACK + 1), mark + 1)], marks
        if seen.body.get("prompt_cache_options") != {"mode": "explicit"}:
            return range(count), [count - 1]
        return marks, marks[-MOST_WRITES:]


@lru_cache(maxsize=4096)
def _tokens(text):
    return len(_TOKEN.findall(text))


def _blocks(body):
    """Each block's text and whether it is marked, in the order of the prefix."""
    yield json.dumps(body.get("tools", []), separators=(",", ":")), False
    for message in [{"content": body.get("system", [])}, *body.get("messages", body.get("input"))]:
        content = message.get("content", message.get("output", message.get("arguments"))) or []
        for block in [{"text": content}] if isinstance(content, str) else content:
            text = block.get("text") or block.get("content") or json.dumps(block.get("input"))
            yield text, any(mark in block for mark in _MARKS)
        for call in message.get("tool_calls", ()):
            yield call["function"]["arguments"], False
