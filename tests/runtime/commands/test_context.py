"""What a run makes of a context that is too small."""

import pytest

from driftlab import runtime
from driftlab.eventlog import Log
from driftlab.eventlog.events import Called, Event, Recalled
from driftlab.runtime.engine.run_state import RunState
from tests.support.cli import driftlab
from tests.support.explore import play, pumps
from tests.support.server import Answer, ModelServer, Raw, Usage


def test_a_first_request_that_cannot_fit_is_announced_once(tmp_path):
    with ModelServer(play) as server:
        model = server.profile(tmp_path, context_tokens=50)
        flags = ["--episodes", 1, "--repeats", 2, "--log", tmp_path / "log.db"]
        run = driftlab("run", pumps(tmp_path), "--model", model, *flags)
    assert run.stderr.count("the first request of a task does not fit") == 1


@pytest.mark.parametrize("earlier", [Recalled("notes"), Called("agent", "m", "", "", 0)])
def test_an_overflow_after_memory_or_a_reply_is_not_blamed_on_the_setup(earlier):
    state, overflow = RunState("run"), Called("agent", "m", "", "", 0, "overflow")
    state.begin(2, [Event("run", "episode", 0, "grown", "", 0, earlier)])
    state.count(Event("run", "episode", 0, "grown", "", 0, overflow))
    assert not state.warnings
    state.count(Event("run", "episode", 0, "new", "", 0, overflow))
    assert len(state.warnings) == 1


def test_a_resume_notices_the_same_silent_cut_as_one_run(tmp_path):
    """The server's tokenizer is so fine that only a calibrated estimate shows the cut."""
    context, cut_at = 20_000, 8

    def finishes(log, pauses_at):
        spent = [Raw(402)]

        def script(seen):
            turn = len(server.answered)
            if turn == pauses_at and spent:
                return spent.pop()
            read = context - 1 if turn == cut_at else context * (turn + 2) // (cut_at + 1) * 3 // 4
            prose = "So. " * (2000 if turn == cut_at - 1 else 150)
            return Answer(prose, [play(seen)], usage=Usage(read, 1))

        with ModelServer(script) as server:
            model = str(server.profile(tmp_path, context_tokens=context))
            (run,) = runtime.run(pumps(tmp_path), log, model=model, episodes=1)
            runtime.resume(log)
        with Log(log) as reader:
            return [event.data.finish for event in reader.events(run.name, Called)][: cut_at + 1]

    expected = ["stop"] * cut_at + ["overflow"]
    assert finishes(tmp_path / "whole.db", None) == expected
    assert finishes(tmp_path / "resumed.db", cut_at) == expected
