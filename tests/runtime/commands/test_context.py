"""What a setting gets wrong is never scored as the model's fault."""

import pytest

from driftlab import runtime
from driftlab.eventlog import Log
from driftlab.eventlog.events import Called
from tests.support.cli import driftlab
from tests.support.explore import play, pumps
from tests.support.serve import loans
from tests.support.server import Answer, Call, ModelServer, Raw, Usage

OVERFLOW = Raw(400, {"error": {"code": "context_length_exceeded"}})


def test_a_first_request_that_cannot_fit_pauses_the_run_until_it_has_more_context(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(play) as server:
        (paused,) = runtime.run(
            pumps(tmp_path), log, model=server.profile(tmp_path, context_tokens=50), episodes=2
        )
        assert (paused.coverage.scored, paused.faults.get("overflow", 0)) == (0, 0)
        assert "more context" in paused.stopped
        (resumed,) = runtime.resume(log, model=server.profile(tmp_path, context_tokens=500_000))
    assert (resumed.status, resumed.faults.get("overflow", 0)) == ("finished", 0)


def test_a_conversation_that_outgrows_the_context_is_scored(tmp_path):
    with ModelServer(lambda seen: OVERFLOW if server.answered else play(seen)) as server:
        (score,) = runtime.run(
            pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path), episodes=1
        )
    assert score.status == "finished" and score.faults["overflow"]


def test_notes_whose_writer_overflows_pause_the_run(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: Answer(calls=[Call("finish", {})]) if seen.tools else OVERFLOW) as server:
        (paused,) = runtime.run(loans(tmp_path, 4, 2), log, model=server.profile(tmp_path), method="notes")
    assert paused.coverage.scored == 0 and "the method's request" in paused.stopped


def test_a_server_that_counts_far_too_few_tokens_pauses_the_run_and_its_call_is_billed(tmp_path):
    log, price = tmp_path / "log.db", {"input": 10**6, "output": 0}
    with ModelServer(lambda seen: Answer(calls=[play(seen)], usage=Usage(64, 9))) as server:
        (paused,) = runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path, price=price), episodes=1)
        assert (paused.coverage.scored, paused.usage.cost) == (0, 64)
        assert "check_prompt_tokens: false" in paused.stopped
        trusted = server.profile(tmp_path, price=price, check_prompt_tokens=False)
        assert runtime.resume(log, model=trusted)[0].status == "finished"


@pytest.mark.parametrize(
    ("api", "refused", "error"),
    [
        ("openai-responses", "encrypted_content':", {"code": "invalid_encrypted_content"}),
        ("anthropic", "'signature'", {"message": "messages.1: Invalid `signature` in `thinking` block"}),
        ("openai-chat", "parallel_tool_calls", {"message": "Unsupported parameter: 'parallel_tool_calls'"}),
        ("openai-responses", "'include'", {"message": "Encrypted content is not supported with this model."}),
    ],
)
def test_a_part_that_the_provider_refuses_is_left_out(tmp_path, api, refused, error):
    def script(seen):
        if refused in str(seen.body):
            return Raw(400, {"error": error})
        return Answer(calls=[play(seen)], reasoning="" if server.answered else "Hm.")

    with ModelServer(script) as server:
        model = server.profile(tmp_path, api=api)
        (score,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", model=model, episodes=1)
    assert (score.status, score.usage.failed_attempts) == ("finished", 1)


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_the_provider_is_asked_for_one_call_at_a_time(tmp_path, api):
    with ModelServer(play) as server:
        runtime.run(pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path, api=api), episodes=1)
    for body in (seen.body for seen in server.requests):
        assert body.get("parallel_tool_calls") is False or body["tool_choice"]["disable_parallel_tool_use"]


def test_a_models_pitches_need_a_chosen_judge(tmp_path):
    log, short = tmp_path / "log.db", ["--episodes", 1, "--max-cost", 1e-9]
    with ModelServer(lambda seen: "A fine bike.") as server:
        flags = ["--model", server.profile(tmp_path, price={"input": 1, "output": 1}), "--log", log, *short]
        assert "--judge literal" in driftlab("run", "bike_pitch", *flags, status=2).stderr
        assert not server.requests
        assert "literal judge" in driftlab("run", "bike_pitch", *flags, "--judge", "literal", status=1).output
        assert (
            "no literal judge"
            in driftlab("run", "which_trail", *flags, "--judge", "literal", status=2).stderr
        )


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
