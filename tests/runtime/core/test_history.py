"""A run counts its recovered calls, and later requests show each call as it was carried out."""

import json

import pytest

from driftlab import runtime
from tests.support import clarify
from tests.support.server import Call, ModelServer
from tests.support.specs import write_spec

GUESS = {"answer": "a shed", "confidence": 50}


def play(folder, first_reply, **profile):
    """The score of one question, and the request that followed the first reply."""
    with ModelServer(lambda seen: Call("answer", GUESS) if len(seen.messages) > 2 else first_reply) as server:
        spec = write_spec(folder, clarify.SPEC, "sheds.drift")
        (score,) = runtime.run(spec, folder / "log.db", model=server.profile(folder, **profile), episodes=1)
    assert runtime.replay(folder / "log.db")[0].difference is None
    return score, server.requests[1]


@pytest.mark.parametrize(
    ("reply", "prose", "recovered"),
    [
        (
            'Let me see.\n<tool_call>{"name": "search", "arguments": {"query": 7}}</tool_call>',
            "Let me see.",
            1,
        ),
        (Call("search", json.dumps('{"query": "7"}')), "", 0),
        ([Call("functions.search", {"query": "7"}), Call("search", {"query": 7})], "", 0),
    ],
)
def test_the_history_shows_what_was_carried_out(tmp_path, reply, prose, recovered):
    score, seen = play(tmp_path, reply)
    said, result = seen.messages[-2:]
    assert (said.text, [(c.name, c.arguments) for c in said.calls]) == (prose, [("search", {"query": "7"})])
    assert (result.role, score.recovered_calls, score.faults) == ("tool", recovered, {"wrong": 1})


def test_a_profile_can_ask_for_strict_reading(tmp_path):
    score, seen = play(tmp_path, 'search(query="7")', strict_calls=True)
    assert (score.recovered_calls, score.faults["invalid"]) == (0, 1)
    assert seen.messages[-2].text == 'search(query="7")'
