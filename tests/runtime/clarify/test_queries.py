"""Models as agent, responder and grader."""

import threading
from collections import Counter

import pytest

from driftlab import runtime
from driftlab.compiler.datasets.dataset import imported
from driftlab.compiler.importers.interactcomp import read_interactcomp
from driftlab.runtime import Action
from tests.support.clarify import QUESTIONS, answer, diligent, play, questions, write_lines
from tests.support.server import Answer, ModelServer, Raw, in_turn
from tests.support.specs import outside_data

ASK = Action("ask", {"question": "Is it old?"})


def cast(server, folder, **settings):
    return {role: server.profile(folder, role, **settings) for role in ("model", "responder", "judge")}


def consulted(folder, responder=("yes",), judge=("yes",)):
    """One ask and an answer, with a responder and a grader that give these replies in turn."""
    scripts = {"responder": in_turn(*responder), "judge": in_turn(*judge)}
    with ModelServer(lambda seen: scripts[seen.model](seen)) as server:
        services = {role: server.profile(folder, role) for role in scripts}
        return *play(questions(folder), folder, ASK, answer("A guess"), mode="ask_only", **services), server


@pytest.mark.parametrize(
    ("reply", "response"),
    [
        ("I don't know", "unknown"),
        ("“I don’t know.”", "unknown"),
        ("I do not know", "unknown"),
        ("**No.**\n", "no"),
        ("<think>No, wait.</think> YES", "yes"),
    ],
)
def test_the_no_in_i_dont_know_is_not_a_no(tmp_path, reply, response):
    _, seen, _ = consulted(tmp_path, responder=[reply])
    assert seen[1].response == response


@pytest.mark.parametrize("reply", ["No idea", "yes and no", "", Answer("No", finish="length")])
def test_an_unreadable_responder_is_asked_again(tmp_path, reply):
    _, seen, server = consulted(tmp_path, responder=[reply, "yes"])
    assert seen[1].response == "yes"
    assert "could not be used" in server.requests[1].last.text


def test_a_yes_in_the_graders_reasoning_is_not_a_verdict(tmp_path):
    result, _, _ = consulted(tmp_path, judge=["Yes, both are bridges, but not the same one.", "no"])
    assert (result.metrics["accuracy"].value, result.usage.by_role["judge"].calls) == (0, 2)


@pytest.mark.parametrize("role", ["responder", "judge"])
def test_a_service_that_stays_unreadable_is_an_error_and_not_a_zero(tmp_path, role):
    result, _, _ = consulted(tmp_path, **{role: ["Perhaps yes."]})
    assert (result.metrics["accuracy"].value, result.coverage.errored) == (None, 1)
    assert result.usage.by_role[role].calls == 3


def test_with_the_grader_down_tasks_are_errored_and_resume_calls_only_the_grader(tmp_path):
    log, down = tmp_path / "runs.db", Raw(500, {"error": {"message": "down"}})
    corpus = write_lines(tmp_path / "pages.jsonl", [{"text": "a bridge"}])
    with ModelServer(lambda seen: down if seen.model == "judge" else diligent(seen)) as server:
        (result,) = runtime.run(questions(tmp_path), log, corpus=corpus, **cast(server, tmp_path, retries=0))
        assert (result.status, result.metrics["accuracy"].value) == ("incomplete", None)
        assert (result.coverage.errored, result.coverage.scored) == (2, 0)

        server.script, server.requests = diligent, []
        (result,) = runtime.resume(log)
    assert (result.status, result.metrics["accuracy"].value, result.usage.searches) == ("finished", 1, 2)
    assert [seen.model for seen in server.requests] == ["judge", "judge"]
    assert runtime.replay(log)[0].difference is None


def test_a_rejudge_asks_only_the_new_grader(tmp_path):
    log = tmp_path / "runs.db"
    runtime.run("which_trail", log, agent="scientist", episodes=2)
    with ModelServer(lambda seen: "no") as server:
        result = runtime.rejudge(log, judge=server.profile(tmp_path))
    assert (result.metrics["accuracy"].value, len(server.requests), result.usage.searches) == (0, 2, 0)


@pytest.mark.parametrize("output_format", ["tools", "json"])
@pytest.mark.parametrize("mode", ["ask_only", "full_with_context"])
def test_each_role_is_sent_only_what_it_may_know(tmp_path, mode, output_format):
    replies = in_turn(
        '{"tool": "ask", "arguments": {"question": "Is it old?"}}',
        '{"tool": "answer", "arguments": {"answer": "A guess", "confidence": 1}}',
    )
    corpus = write_lines(tmp_path / "pages.jsonl", [{"text": "a bridge"}])
    with ModelServer(lambda seen: replies(seen) if "JSON Schema" in seen.text else diligent(seen)) as server:
        players = cast(server, tmp_path, output_format=output_format)
        runtime.run(questions(tmp_path), tmp_path / "runs.db", mode=mode, limit=1, corpus=corpus, **players)
    sent = {
        (seen.model, part)
        for seen in server.requests
        for part in QUESTIONS[0]
        if part != "id" and QUESTIONS[0][part] in str(seen.body)
    }
    shown = {("model", "context")} if mode == "full_with_context" else set()
    assert sent == shown | {
        ("model", "question"),
        ("responder", "context"),
        ("judge", "question"),
        ("judge", "answer"),
    }


def test_models_side_by_side_each_keep_to_their_own_limit(tmp_path):
    limits, flying, peaks, lock = {"narrow": 1, "wide": 3}, Counter(), Counter(), threading.Lock()
    all_in_flight = threading.Barrier(sum(limits.values()), timeout=60)

    def script(seen):
        if seen.model in limits:
            with lock:
                flying[seen.model] += 1
                peaks[seen.model] = max(peaks[seen.model], flying[seen.model])
                peaks["calls"] += 1
                is_early = peaks["calls"] <= all_in_flight.parties
            if is_early:
                all_in_flight.wait()
            with lock:
                flying[seen.model] -= 1
        return diligent(seen)

    source = questions(tmp_path, [QUESTIONS[0] | {"id": n} for n in range(8)])
    with ModelServer(script, latency=0.01) as server:
        models = [server.profile(tmp_path, name, concurrency=limit) for name, limit in limits.items()]
        judge = server.profile(tmp_path, "judge")
        results = runtime.run(
            source, tmp_path / "runs.db", model=models, judge=judge, mode="answer_only", concurrency=8
        )
    assert [result.coverage.scored for result in results] == [8, 8]
    assert peaks == {**limits, "calls": 16}


def test_all_published_questions_import_and_play(tmp_path):
    source = imported("published", read_interactcomp(outside_data("InteractComp210.jsonl")))
    with ModelServer(diligent) as server:
        (result,) = runtime.run(source, tmp_path / "runs.db", mode="ask_only", **cast(server, tmp_path))
    assert (result.coverage.scored, len(result.by["domains"]), result.metrics["asks"].value) == (210, 9, 1)
