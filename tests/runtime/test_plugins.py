"""A user's own agent: how it is loaded, how it calls models, and what happens when it goes wrong."""

import asyncio
import sys
import threading

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog import Log, events
from tests.support.cli import driftlab
from tests.support.explore import play, pumps, sql
from tests.support.server import ModelServer, Raw


def write_agent(folder, body):
    path = folder / "mine.py"
    path.write_text(f"from driftlab.runtime import Action, Agent\n\nclass Mine(Agent):\n    {body}\n")
    return f"{path}:Mine"


def test_an_exception_errors_its_episode_shows_the_users_traceback_and_spares_the_rest(tmp_path):
    body = "built = []\n    def act(self, turn):\n        self.built += [] if turn.history else [1]\n"
    body += "        return Action('wait', {'x': 1 / (len(self.built) - 2)})"
    command = ["run", pumps(tmp_path), "--episodes", 3, "--concurrency", 1, "--log", tmp_path / "log.db"]
    result = driftlab(*command, "--agent", write_agent(tmp_path, body), status=1)
    assert "2 of 3" in result.stdout
    assert 'mine.py", line 7, in act' in result.stderr
    assert "ZeroDivisionError" in result.stderr
    assert "task.py" not in result.stderr


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("def act(self, turn) pass", 2, "SyntaxError"),
        ("def play(self, turn): pass", 2, "must be a class with the method `act`"),
        ("def act(self, turn): return 'approve'", 1, "Mine.act must return an Action, not 'approve'"),
        ("def act(self, turn): return Action('x', {'y': object()})", 1, "a dict of JSON data"),
        ("def act(self, turn): raise SystemExit(0)", 1, "SystemExit"),
        ("async def act(self, turn): return await turn.decide()", 1, "this run has none"),
    ],
)
def test_a_broken_plugin_is_told_what_it_got_wrong(tmp_path, body, status, message):
    command = ["run", pumps(tmp_path), "--episodes", 1, "--log", tmp_path / "log.db"]
    assert message in driftlab(*command, "--agent", write_agent(tmp_path, body), status=status).stderr


class Deliberate(runtime.Agent):
    async def act(self, turn):
        try:
            await turn.chat("Think first.")
            return await turn.decide()
        except Exception:
            return runtime.Action("request_next_batch")


def test_its_calls_go_through_the_gateway_even_from_a_running_event_loop(tmp_path):
    async def notebook(model):
        return runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=Deliberate, model=model, episodes=1)

    with ModelServer(lambda seen: play(seen) if seen.tools else "Hmm.") as server:
        (score,) = asyncio.run(notebook(server.profile(tmp_path)))
    assert score.usage.calls == len(server.requests) == 20
    with Log(tmp_path / "log.db") as log:
        first, second, *_ = log.events("Deliberate-m", events.Called)
        assert (first.place, second.place) == ("b1/probe/1", "b1/probe/1/agent/2")
        assert log.request(first.data.request).messages == (runtime.Message("user", "Think first."),)


def test_catching_a_services_failure_does_not_turn_it_into_a_score(tmp_path):
    with ModelServer(lambda seen: Raw(500, "down")) as server:
        model = server.profile(tmp_path, retries=0)
        (score,) = runtime.run(
            pumps(tmp_path), tmp_path / "log.db", agent=Deliberate, model=model, episodes=1
        )
    assert (score.coverage.errored, score.coverage.scored) == (1, 0)


class Polling(runtime.Agent):
    async def act(self, turn):
        (answer,) = await asyncio.gather(turn.decide(), return_exceptions=True)
        return answer if isinstance(answer, runtime.Action) else runtime.Action("request_next_batch")


def test_catching_a_pause_does_not_turn_it_into_an_action(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: Raw(401, "bad key")) as server:
        (score,) = runtime.run(
            pumps(tmp_path), log, agent=Polling, model=server.profile(tmp_path), episodes=1
        )
    assert (score.coverage.pending, bool(score.stopped)) == (1, True)
    assert sql(log, "SELECT * FROM events WHERE type = 'acted'") == []


def chat_or_play(seen):
    return play(seen) if seen.tools else f"On: {seen.last.text}"


class Debating(runtime.Agent):
    async def act(self, turn):
        async def argue(side):
            return await turn.chat((await turn.chat(side)).message.text)

        await asyncio.gather(argue("for"), argue("against"))
        return await turn.decide()


def test_calls_made_side_by_side_are_found_again_in_whatever_order_they_come(tmp_path):
    log, down = tmp_path / "log.db", ["Batch 2"]
    with ModelServer(lambda s: Raw(500, "") if any(d in s.text for d in down) else chat_or_play(s)) as server:
        runtime.run(
            pumps(tmp_path), log, agent=Debating, model=server.profile(tmp_path, retries=0), episodes=1
        )
        down.clear()
        (score,) = runtime.resume(log)
    assert (score.status, score.usage.calls, len(server.requests)) == ("finished", 50, 51)


class Hasty(runtime.Agent):
    heard = threading.Event()

    async def act(self, turn):
        call = asyncio.ensure_future(turn.chat("Think first."))
        await asyncio.to_thread(self.heard.wait)
        call.cancel()
        raise TimeoutError


def test_a_call_that_it_walks_away_from_is_still_logged(tmp_path):
    def slow(seen):
        Hasty.heard.set()
        server.closing.wait(0.3)
        return "Hmm."

    with ModelServer(slow) as server:
        model = server.profile(tmp_path)
        (score,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=Hasty, model=model, episodes=1)
    assert (score.coverage.errored, score.usage.calls) == (1, 1)


@pytest.mark.parametrize("error", [asyncio.CancelledError, KeyboardInterrupt, BaseException])
def test_whatever_it_raises_errors_only_its_own_episode(tmp_path, error):
    class Raising(runtime.Agent):
        errors = [error]

        def act(self, turn):
            if self.errors:
                raise self.errors.pop()
            return runtime.Action("wait")

    (score,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=Raising, episodes=3)
    assert (score.coverage.errored, score.coverage.scored) == (1, 2)


class Scribbling(runtime.Agent):
    def act(self, turn):
        turn.briefing.actions.clear()
        for tool in turn.tools:
            tool.parameters.clear()
        for step in turn.history:
            step.action.arguments["note"] = object()
        for case in turn.observation.cases:
            case.values.pop("heat")
        return runtime.Action("submit_action_batch")


def test_what_it_changes_in_its_turn_reaches_neither_the_log_nor_the_environment(tmp_path):
    (score,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=Scribbling, episodes=1)
    assert (score.status, runtime.replay(tmp_path / "log.db")[0].difference) == ("finished", None)


def always(tool):
    class Fixed(runtime.Agent):
        def act(self, turn):
            if Fixed.is_down:
                raise RuntimeError("outage")
            return runtime.Action(tool)

    Fixed.is_down = False
    return Fixed


def tools_called(log, run):
    with Log(log) as reader:
        return {event.data.action.tool for event in reader.events(run, events.Acted)}


def test_two_classes_of_one_name_are_two_agents(tmp_path):
    spec, log = pumps(tmp_path), tmp_path / "log.db"
    runtime.run(spec, log, agent=always("first"), name="a", episodes=1)
    runtime.run(spec, log, agent=always("second"), name="b", episodes=1)
    runtime.fork(log, "a", at="b2", name="again", seed=1)
    assert tools_called(log, "again") == {"first"}


def test_resume_gives_a_class_only_to_its_own_run(tmp_path):
    spec, log = pumps(tmp_path), tmp_path / "log.db"
    first, second = always("first"), always("second")
    first.is_down = second.is_down = True
    runtime.run(spec, log, agent=first, name="a", episodes=1)
    runtime.run(spec, log, agent=second, name="b", episodes=1)
    with pytest.raises(InputError, match="The runs a, b have different agents called `Fixed`"):
        runtime.resume(log, agent=always("third"))
    first.is_down = second.is_down = False
    runtime.resume(log, agent=first)
    assert (tools_called(log, "a"), tools_called(log, "b")) == ({"first"}, {"second"})


def test_an_agent_and_a_method_are_found_by_their_module(tmp_path, monkeypatch):
    (tmp_path / "lab_agents").mkdir()
    (tmp_path / "lab_agents" / "simple.py").write_text(
        "from driftlab.runtime import Action\n"
        "class Quitter:\n    def act(self, turn): return Action('finish', {'answer': turn.memory[0]})\n"
        "class Motto:\n    def update(self, state, records): pass\n"
        "    def context(self, state, task): return ['give up']\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = {"agent": "lab_agents.simple:Quitter", "method": "lab_agents.simple:Motto"}
    (score,) = runtime.run("card_desk", "log.db", **names)
    assert (score.name, score.status) == ("Quitter-Motto", "finished")
    with pytest.raises(InputError, match=r"There is no module `lab_agents\.absent`"):
        runtime.run("card_desk", "log.db", agent="lab_agents.absent:Quitter")


def test_a_file_that_is_edited_within_a_second_is_loaded_again(tmp_path):
    spec, log = pumps(tmp_path), tmp_path / "log.db"
    for tool in ("aa", "bb"):
        agent = write_agent(tmp_path, f"def act(self, turn): return Action('{tool}')")
        runtime.run(spec, log, agent=agent, name=tool, episodes=1)
        assert tools_called(log, tool) == {tool}


def causes(log, run):
    with Log(log) as reader:
        return {event.data.cause for event in reader.events(run, events.Errored)}


@pytest.mark.parametrize(
    "broken",
    [
        "driftlab.runtime.explore.environment.ExploreEnvironment.step",
        "driftlab.runtime.models.client.ModelClient.complete",
    ],
)
def test_a_bug_of_driftlabs_own_is_not_blamed_on_the_plugin(tmp_path, monkeypatch, broken):
    monkeypatch.setattr(broken, lambda *arguments: 1 / 0)
    log = tmp_path / "log.db"
    with ModelServer(chat_or_play) as server:
        model = server.profile(tmp_path)
        (score,) = runtime.run(pumps(tmp_path), log, agent=Deliberate, model=model, episodes=1, name="r")
    assert (causes(log, "r"), score.coverage.scored) == ({"internal"}, 0)


def test_a_plugin_that_misuses_its_turn_is_blamed(tmp_path):
    agent = write_agent(tmp_path, "async def act(self, turn): await turn.chat([{'role': 'user'}])")
    runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=agent, episodes=1)
    assert causes(tmp_path / "log.db", "Mine") == {"plugin"}
