"""What becomes of a program's task when it crashes, gives up or is resumed, and of its memory."""

import json
import os

import pytest

from driftlab import runtime
from driftlab.runtime import Mismatch
from tests.support.cli import driftlab
from tests.support.explore import sql
from tests.support.programs import program, sevens
from tests.support.server import ModelServer, Raw, in_turn

NOTE = 'note = os.environ["DRIFTLAB_MEMORY"] + "/note"\n'
RECALL = 'tool("finish", answer=open(note).read() if os.path.exists(note) else "0")\n'
OUT_OF_CREDIT = Raw(402, "")


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play(options, episodes=1, **more):
    return runtime.run("which_trail", "log.db", episodes=episodes, **options, **more)[0]


def test_it_gets_harmless_tools_and_the_endpoint_but_no_real_key(tmp_path, monkeypatch):
    monkeypatch.setenv("REAL_KEY", "a-real-secret-key")
    monkeypatch.setenv("OPENAI_API_BASE", "http://127.0.0.1:9")
    (tmp_path / "m.yaml").write_text("model: m\nbase_url: http://127.0.0.1:9\napi_key_env: REAL_KEY\n")
    body = """
    errors = [mcp("tools/call", name=name, arguments={"query": "x"})["isError"] for name in ("ask", "search")]
    print(json.dumps([mcp("tools/list")["tools"], dict(os.environ), *errors]))
    answer()
    """
    play(program(tmp_path, body, sandbox="none"), model="m.yaml")
    ((stdout,),) = sql("log.db", "SELECT data ->> 'stdout' FROM events WHERE type = 'printed'")
    tools, variables, *errors = json.loads(stdout)
    assert [tool["annotations"] for tool in tools] == [{"destructiveHint": False, "openWorldHint": False}] * 3
    assert variables["OPENAI_API_BASE"] == variables["OPENAI_BASE_URL"]
    assert ("REAL_KEY" in variables, variables["DRIFTLAB_MODEL"], errors) == (False, "m", [True, False])


def test_a_crash_or_a_hang_stays_an_error_until_it_is_scored(tmp_path):
    body = """
    if "Task1" in prompt or "Task2" in prompt:
        sys.exit(chat(prompt))
    if "Task3" in prompt:
        time.sleep(600)
    tool("finish", answer="7")
    """
    with ModelServer(in_turn("Out of luck")) as server:
        options = program(tmp_path, body, model=server.profile(tmp_path), agent_timeout=3)
        (score,) = runtime.run(sevens(tmp_path, test=3), "log.db", **options)
        assert ["Out of luck" in error.message for error in score.errors].count(True) == 2
        assert "made no call for 3 seconds" in score.errors[-1].message
        assert "--score-crashes" in driftlab("resume", "log.db", status=1).stderr.splitlines()[-1]
        (score,) = runtime.resume("log.db", score_crashes=True)
    assert (score.status, score.faults, len(server.requests)) == ("finished", {"crashed": 2}, 2)
    assert "any tasks in which its agent crashed count as lost (--score-crashes)." in score.notes
    assert runtime.replay("log.db")[0].difference is None


@pytest.mark.parametrize("when", ["before", "after"])
def test_tests_wait_for_a_serving_task_that_crashed_so_a_resume_scores_as_an_unbroken_run(tmp_path, when):
    crash = 'if "Task1" in prompt and "UP" not in os.environ: open(note, "w"); os._exit(9)\n'
    play_it = crash + RECALL if when == "before" else RECALL + crash
    learn = 'if "Task1" in prompt: open(note, "a").write("7")'
    (score,) = runtime.run(sevens(tmp_path), "log.db", **program(tmp_path, NOTE + play_it + learn))
    assert (score.status, len(score.errors), score.coverage.pending) == ("incomplete", 1, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UP", "yes")
        (score,) = runtime.resume("log.db", allow_env="UP")
    assert (score.status, score.metrics["overall"].value) == ("finished", 1)


def test_a_crash_while_saving_keeps_the_last_good_folder(tmp_path):
    body = (
        NOTE
        + RECALL
        + 'file = open(note, "w")\nif "Task1" in prompt: os._exit(9)\nfile.write("7")\nfile.close()'
    )
    runtime.run(sevens(tmp_path), "log.db", **program(tmp_path, body))
    (score,) = runtime.resume("log.db", score_crashes=True)
    assert (score.metrics["overall"].value, score.status) == (1, "finished")


def test_memory_that_turns_up_after_later_tasks_were_played_is_an_error(tmp_path):
    body = """
    if "Task0" in prompt:
        open(os.environ["DRIFTLAB_" + "MEMORY"] + "/" + os.environ["LATE"], "w")
    tool("finish", answer="7")
    """
    runtime.run(sevens(tmp_path), "log.db", **program(tmp_path, body))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LATE", "note")
        (score,) = runtime.resume("log.db", allow_env="LATE")
    assert "later tasks were played without" in score.errors[0].message


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
@pytest.mark.parametrize(
    ("target", "score"), [("'d/v1'", 1), ("os.path.abspath('d/v1')", 1), ("__file__", 0)]
)
def test_a_link_lasts_if_it_stays_inside_the_folder(tmp_path, target, score):
    learn = f"""if "Task0" in prompt:
    os.chdir(os.environ["DRIFTLAB_MEMORY"]); os.mkdir("d")
    open("d/v1", "w").write("7"); os.symlink({target}, note)
assert os.path.realpath(note) != __file__ or "Task0" in prompt
"""
    (run,) = runtime.run(sevens(tmp_path), "log.db", **program(tmp_path, NOTE + RECALL + learn))
    assert (run.status, run.metrics["overall"].value) == ("finished", score)


def test_the_log_grows_with_what_is_new_wherever_in_a_file_it_is(tmp_path):
    body = """
import random
old = open(note, "rb").read() if os.path.exists(note) else b""
middle = len(old) // 3
open(note, "wb").write(old[:middle] + random.Random(prompt).randbytes(100_001) + old[middle:])
tool("finish")
"""
    runtime.run(sevens(tmp_path, 12, 1), "log.db", **program(tmp_path, NOTE + body))
    assert (tmp_path / "log.db").stat().st_size < 2 * 1_200_000


def test_a_stateless_program_plays_its_serving_tasks_at_once(tmp_path):
    def once_all_have_asked(seen):
        while len(server.requests) < 3 and not server.closing.wait(0.01):
            pass
        return "7"

    body = 'assert "DRIFTLAB_MEMORY" not in os.environ\ntool("finish", answer=chat(prompt))'
    with ModelServer(once_all_have_asked) as server:
        options = program(tmp_path, body, model=server.profile(tmp_path, timeout_seconds=30, retries=0))
        (score,) = runtime.run(sevens(tmp_path, serve=3), "log.db", stateless=True, **options)
    assert (score.status, score.metrics["overall"].value) == ("finished", 1)


@pytest.mark.parametrize("status", [0, 1])
def test_one_that_never_reaches_its_tools_stops_the_run_with_its_output(tmp_path, status):
    score = play(program(tmp_path, f"print('No MCP server'); sys.exit({status})"), episodes=20, concurrency=2)
    assert (score.coverage.scored, score.coverage.pending > 8) == (0, True)
    assert "No MCP server" in score.stopped


def test_one_that_reaches_its_tools_in_any_task_has_given_up_in_the_others(tmp_path):
    body = 'if "Task1" in prompt:\n    time.sleep(0.5)\n    tool("finish")'
    (score,) = runtime.run(sevens(tmp_path), "log.db", **program(tmp_path, body, stateless=True))
    assert (score.status, score.faults["gave_up"]) == ("finished", 2)


@pytest.mark.parametrize("then", ["", "answer('a guess')"])
def test_a_throttled_provider_is_not_the_agents_fault(tmp_path, then):
    body = f"""
    tool("search", query="trail")
    try:
        answer(chat(prompt, timeout=1))
    except OSError:
        pass;{then}
    """
    throttled = Raw(429, {"error": {"message": "Slow down"}}, {"retry-after": "2"})
    with ModelServer(in_turn(throttled, "Wren Creek Loop")) as server:
        (error,) = play(program(tmp_path, body), model=server.profile(tmp_path)).errors
        (score,) = runtime.resume("log.db")
    assert (error.cause, score.metrics["accuracy"].value, len(server.answered)) == ("service", 1, 1)


def test_a_missing_route_is_not_the_agents_fault(tmp_path):
    body = """
    tool("search", query="trail")
    try:
        post(os.environ["OPENAI_BASE_URL"] + "/completions", {})
    except OSError:
        pass
    """
    (error,) = play(program(tmp_path, body)).errors
    assert (error.cause, "and not /completions" in error.message) == ("service", True)


def test_embeddings_are_no_sign_of_a_loop(tmp_path):
    body = """
    for note in range(120):
        post(os.environ["OPENAI_BASE_URL"] + "/embeddings", {"model": "embedder", "input": f"note {note}"})
    answer()
    """
    with ModelServer(in_turn("unused")) as server:
        score = play(program(tmp_path, body), extra_model=server.profile(tmp_path, "embedder"))
    assert (score.metrics["accuracy"].value, score.usage.calls) == (1, 120)


NOISY = """
    import secrets, tempfile, uuid
    name, today = str(uuid.uuid4()), time.localtime(secrets.randbelow(10**9))
    noise = [name, secrets.token_hex(6), tempfile.mkdtemp(), os.getcwd(), time.time()]
    forms = ("%c", "%A, %d %B %Y", "%b %d, %Y at %I:%M %p", "%Y-%m-%dT%H:%M:%SZ")
    noise += [time.strftime(form, today) for form in forms]
    for step in range(4):
        assert chat(f"{name} Step {step}, ORD-100234. {noise}") == name
        tool("search", query="trail")
    answer()
"""


def paused_after_three(tmp_path, server):
    server.script = lambda seen: OUT_OF_CREDIT if len(server.answered) == 3 else seen.last.text.split()[0]
    assert play(program(tmp_path, NOISY), 2, model=server.profile(tmp_path), concurrency=1).usage.calls == 3
    server.script = lambda seen: seen.last.text.split()[0]


def test_a_resume_pays_nothing_for_noise_and_a_reply_quotes_todays_ids(tmp_path):
    with ModelServer(None) as server:
        paused_after_three(tmp_path, server)
        (score,) = runtime.resume("log.db")
    assert (score.status, score.usage.calls, len(server.answered)) == ("finished", 8, 8)


@pytest.mark.parametrize("edit", [("Step", "Turn"), ("100234", "100235"), ("{step}", "{step * step}")])
def test_a_request_that_really_differs_stops_the_resume_before_it_pays(tmp_path, edit):
    with ModelServer(None) as server:
        paused_after_three(tmp_path, server)
        program(tmp_path, NOISY.replace(*edit))
        with pytest.raises(Mismatch, match="the request's"):
            runtime.resume("log.db")
        assert len(server.answered) == 3
        assert runtime.resume("log.db", restart_unfinished=True)[0].status == "finished"
