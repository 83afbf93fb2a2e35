"""The arguments of agents and methods."""

import re

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog import Log
from tests.support.cli import driftlab
from tests.support.serve import loans

PLUGINS = """
from driftlab.runtime import Action, Agent, Method

class Echo(Agent):
    def __init__(self, tool="finish"):
        self.tool = tool

    def act(self, turn):
        print(self.tool, *turn.memory)
        return Action("finish")

class Slogan(Method):
    def __init__(self, words, times=1):
        words.append("!")
        self.text = " ".join(words) * times

    def update(self, state, records):
        pass

    def context(self, state, task):
        return [self.text]
"""


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(PLUGINS)


def test_they_come_from_flags_a_file_or_python_and_are_part_of_the_run(tmp_path, capsys):
    spec, who = loans(tmp_path, 4, 2), {"agent": "own.py:Echo", "method": "own.py:Slogan"}
    (tmp_path / "run.yaml").write_text("agent_args: {tool: hammer}\nmethod_args: {words: [go], times: 2}\n")
    flags = ["--agent-arg", "tool=hammer", "--method-arg", "times=2", "--method-arg", 'words=["go"]']
    driftlab("run", spec, "--agent", who["agent"], "--method", who["method"], "--name", "flags", *flags)
    capsys.readouterr()
    runtime.run(spec, config="run.yaml", name="file", episodes=2, **who)
    assert set(capsys.readouterr().out.splitlines()) == {"hammer go !go !"}
    runtime.fork("runs.db", "file", at="late", name="other", method_args={"words": ["stop"]})
    assert set(capsys.readouterr().out.splitlines()) == {"hammer stop !"}
    runtime.fork("runs.db", "file", at="late", name="blind", method="blind")
    with Log("runs.db") as log:
        flags, file, other = (log.run(name).started for name in ("flags", "file", "other"))
    assert flags.player == file.player != other.player
    assert flags.settings["method_args"] == {"times": 2, "words": ["go"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "own.py:Slogan"}, "missing a required argument: 'words'"),
        ({"agent": "own.py:Echo", "agent_args": {"tol": 1}}, "'tol'. It takes tool."),
        ({"agent_args": {"environment": 1}}, "The agent `docs` has no argument `environment`"),
        ({"method_args": ["times"]}, "NAME=VALUE"),
        ({"method_args": {"store": {"api_key": "hunter2"}}}, "`store` looks like a secret"),
        ({"method_args": {"header": "Bearer hunter2"}}, "`header` looks like a secret"),
        ({"method_args": {"store": object()}}, "`method_args` is not valid"),
    ],
)
def test_a_bad_one_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        runtime.run(loans(tmp_path, 4, 2), **{"agent": "docs"} | options)
    assert "hunter2" not in str(raised.value)
    assert not (tmp_path / "runs.db").exists()
