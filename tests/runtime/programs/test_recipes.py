"""The real Claude Code and Codex, where they are installed, with a model that is always right."""

import json
import re
import shutil

import pytest

from driftlab import runtime
from driftlab.eventlog import Log, events
from tests.support import explore
from tests.support.programs import needs_sandbox, sevens
from tests.support.server import Answer, Call, ModelServer, Raw, Usage
from tests.support.specs import ROOT
from tests.support.wires import WIRES

pytestmark = needs_sandbox


def for_claude(seen, tool, arguments):
    return Call("Bash", {"command": arguments}) if tool == "shell" else Call(f"mcp__task__{tool}", arguments)


def for_codex(seen, tool, arguments):
    call_id = f"call_{len(seen.body['input'])}"
    name, arguments = ("exec_command", {"cmd": arguments}) if tool == "shell" else (tool, arguments)
    item = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
    item |= {} if tool == "shell" else {"namespace": "mcp__task"}
    if seen.model.startswith("gpt"):  # for its own models, it has tools called from JavaScript
        name = name if tool == "shell" else f"mcp__task__{name}"
        item = {
            "type": "custom_tool_call",
            "name": "exec",
            "input": f"text(await tools.{name}({item['arguments']}))",
        }
    answer = Answer("Next.", usage=Usage(len(seen.text), 9))
    stream = WIRES[seen.api].events(answer, seen.model)
    stream[1]["item"] = stream[2]["response"]["output"][0] = item | {"call_id": call_id}
    return Raw(200, stream)


def installed(command, *values):
    return pytest.param(*values, marks=pytest.mark.skipif(not shutil.which(command), reason=f"no {command}"))


@pytest.fixture(
    params=[
        installed("claude", ("claude_code", "anthropic", "claude-opus-5", for_claude)),
        installed("codex", ("codex", "openai-responses", "local", for_codex)),
        installed("codex", ("codex", "openai-responses", "gpt-6.3-astra", for_codex)),
    ],
    ids=lambda param: param[2],
)
def play(request, tmp_path):
    """Plays with a pause after three calls. `calls(seen)` gives all that the model calls in a task."""
    recipe, api, name, reply = request.param

    def play(spec, calls, **options):
        def script(seen):
            if len(server.requests) == 4:
                return Raw(402, "")
            served.append(seen)
            made = len(re.findall(r'"type": "(?:tool_result|\w+_call_output)"', json.dumps(seen.body)))
            return reply(seen, *calls(seen)[made]) if made < len(calls(seen)) else "Done."

        served = []
        with ModelServer(script) as server:
            options |= {"agent_command": [ROOT / "docs" / "adapters" / f"{recipe}.sh"], "concurrency": 1}
            model = server.profile(tmp_path, name, api=api, effort="low")
            (paused,) = runtime.run(spec, tmp_path / "log.db", model=model, **options)
            assert (paused.status, paused.errors, paused.usage.calls) == ("incomplete", [], 3)
            (score,) = runtime.resume(tmp_path / "log.db")
        assert (score.status, score.errors, score.usage.calls) == ("finished", [], len(served))
        assert {*re.findall(r'"effort": "(\w+)"', json.dumps([seen.body for seen in served]))} == {"low"}
        return score, served

    return play


def test_it_plays_explore(tmp_path, play):
    spec = explore.pumps(tmp_path)
    runtime.run(spec, tmp_path / "oracle.db", agent="oracle", episodes=1)
    with Log(tmp_path / "oracle.db") as log:
        actions = [event.data.action for event in log.events("oracle", events.Acted)]
    right = [(action.tool, action.arguments) for action in actions if action.tool != "report_factors"]
    score, served = play(spec, lambda seen: right, episodes=1)
    assert (score.metrics["exact_accuracy"].value, len(served)) == (1, len(right) + 1)


def test_it_plays_a_stream_from_its_notes(tmp_path, play):
    def calls(seen):
        noted = re.search(r"It holds: (\d*)", seen.text)[1]
        return [("finish", {"answer": noted or "0"}), ("shell", "echo 7 > notes.md")]

    score, served = play(sevens(tmp_path), calls)
    assert (score.metrics["overall"].value, len(served)) == (1, 12)
