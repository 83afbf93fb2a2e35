"""A program sees what it needs and what it is granted, and nothing of the run."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
import venv
from pathlib import Path

import psutil
import pytest

from driftlab import compiler, runtime
from driftlab.compiler.errors import InputError
from tests.support.cli import driftlab
from tests.support.explore import sql
from tests.support.programs import needs_sandbox, program, sevens

LOOKING = """
    def works(attempt):
        try:
            return bool(attempt())
        except OSError:
            return False
"""


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(log="log.db"):
    return [
        json.loads(text)
        for (text,) in sql(log, "SELECT data ->> 'stdout' FROM events WHERE type = 'printed'")
    ]


def play(options, **more):
    return runtime.run("which_trail", "log.db", **{"episodes": 1, **options, **more})[0]


@needs_sandbox
@pytest.mark.parametrize("granted", [[], ["."], [".", Path(runtime.__file__).parents[1] / "specs"]])
def test_it_sees_no_answers_or_keys_even_in_a_folder_that_it_is_granted(tmp_path, monkeypatch, granted):
    spec = sevens(tmp_path)
    (tmp_path / ".env").write_text("A_KEY=dummy-0123456789")
    (tmp_path / "notes.txt").write_text("Mine.")
    monkeypatch.setenv("GEMINI_API_KEY", "dummy-9876543210")
    driftlab("compile", spec, "-o", "compiled")
    runtime.run(spec, "old.db", agent="oracle")
    ours = [compiler.__file__, *Path(runtime.__file__).parents[1].glob("specs/**/which_trail.drift")]
    names = (
        "log",
        "log-wal",
        "old.db",
        ".env",
        "sevens.drift",
        "tasks.jsonl",
        "compiled/manifest.json",
        "notes.txt",
    )
    paths = [str(tmp_path / name) for name in names] + list(map(str, ours))
    with socket.create_server(("127.0.0.1", 0)) as other:
        body = f"""
    import socket
    found = [path for path in {paths} if works(lambda: open(path, "rb").read(1))]
    found += [name for name in os.environ if "dummy" in os.environ[name]]
    found += ["server"] * works(lambda: socket.create_connection({other.getsockname()}, 2))
    found += ["processes"] * (sum(map(str.isdigit, os.listdir("/proc"))) > 2)
    print(json.dumps(found))
    tool("finish")
        """
        (score,) = runtime.run(spec, "log", **program(tmp_path, LOOKING + body), allow_path=granted)
    assert printed("log") == [[str(tmp_path / "notes.txt")] if granted else []] * 4
    assert (score.sandbox, any("is open to the path" in note for note in score.notes)) == (
        "bubblewrap",
        bool(granted),
    )


@needs_sandbox
def test_its_paths_are_the_same_in_every_task_and_its_neighbours_can_be_imported(tmp_path):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers" / "words.py").write_text("WORD = 'seven'")
    body = """
    from helpers.words import WORD
    print(json.dumps([WORD, os.getcwd(), os.listdir(), os.environ["HOME"], os.environ["DRIFTLAB_MEMORY"]]))
    open("scratch", "w").close()
    tool("finish")
    """
    runtime.run(sevens(tmp_path), "log.db", **program(tmp_path, body))
    assert printed() == [["seven", "/agent/work", [], "/agent/home", "/agent/memory"]] * 4


@needs_sandbox
def test_a_command_on_the_path_brings_its_environment_and_its_checkout(tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (tmp_path / "src" / "mine").mkdir(parents=True)
    (packages / "mine.pth").write_text(str(tmp_path / "src"))
    program(tmp_path, "answer()")
    (tmp_path / "agent.py").rename(tmp_path / "src" / "mine" / "main.py")
    script = tmp_path / "env" / "bin" / "my-agent"
    script.write_text(f"#!{tmp_path}/env/bin/python\nimport mine.main\n")
    script.chmod(0o755)
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "my-agent").symlink_to(script)
    monkeypatch.setenv("PATH", str(tmp_path / "links"), prepend=os.pathsep)
    for number, command in enumerate(["my-agent", "sh -c 'true; my-agent'", "env/bin/python -m mine.main"]):
        assert play({"agent_command": command}, name=str(number)).metrics["accuracy"].value == 1


@needs_sandbox
@pytest.mark.parametrize("lacking", ["allow_path", "allow_env", "allow_network"])
def test_an_error_names_the_grant_that_it_lacks_and_a_resume_takes_it(tmp_path, monkeypatch, lacking):
    (tmp_path / "words.txt").write_text("Hello")
    monkeypatch.setenv("MY_SETTING", "on")
    with socket.create_server(("127.0.0.1", 0)) as database:
        needs = {
            "allow_path": (f"open({str(tmp_path / 'words.txt')!r})", str(tmp_path / "words.txt")),
            "allow_env": ("os.environ['MY_SETTING']", "MY_SETTING"),
            "allow_network": (f"__import__('socket').create_connection({database.getsockname()})", True),
        }
        use, grant = needs[lacking]
        (error,) = play(program(tmp_path, f"{use}\nanswer()")).errors
        assert error.message.endswith(
            f"Resume with --{lacking.replace('_', '-')} {grant}".removesuffix(" True")
        )
        (score,) = runtime.resume("log.db", **{lacking: grant})
    assert (score.status, len(score.notes)) == ("finished", 1)


@needs_sandbox
def test_what_it_writes_beside_its_code_is_an_error_and_not_lost(tmp_path):
    (error,) = play(program(tmp_path, "open(__file__ + '.notes', 'w')\nanswer()")).errors
    assert "it can write only to" in error.message


def marked(marker):
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [""])[-1] == marker]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@needs_sandbox
@pytest.mark.parametrize("is_killed", [False, True])
def test_all_its_processes_end_with_its_task_or_with_the_runner(tmp_path, is_killed):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    then = "time.sleep(600)" if is_killed else "answer()"
    program(
        tmp_path,
        f"import subprocess\nsubprocess.Popen(['sleep', '{marker}'], start_new_session=True)\n{then}",
    )
    arguments = ["run", "which_trail", "--episodes", "1", "--agent-command", f"{sys.executable} agent.py"]
    with subprocess.Popen([Path(sys.executable).with_name("driftlab"), *arguments]) as runner:
        if is_killed:
            assert eventually(lambda: marked(marker))
            runner.kill()
    assert runner.returncode == (-9 if is_killed else 0)
    assert eventually(lambda: not marked(marker))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("bwrap", "message"),
    [
        (None, "apt install bubblewrap"),
        ("echo 'setting up uid map: Permission denied' >&2; exit 1", "uid map.*\n.*apparmor_restrict"),
        ('while [ "$2" != -I ]; do shift; done; exec "$@"', "does not hide"),
    ],
)
def test_a_run_is_refused_where_the_sandbox_is_missing_broken_or_open(tmp_path, monkeypatch, bwrap, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(InputError, match=f"(?s){message}.*--sandbox none"):
        play(program(tmp_path, "answer()", sandbox=None))
    assert not (tmp_path / "log.db").exists()
    score = play(program(tmp_path, "answer()", sandbox="none"))
    assert (score.sandbox, score.notes) == (
        "none",
        ("its program has no sandbox, so it can read the answers.",),
    )


@needs_sandbox
def test_a_score_remembers_any_part_that_was_played_without_a_sandbox(tmp_path):
    options = program(tmp_path, "tool('finish')", sandbox="none")
    runtime.run(sevens(tmp_path), "log.db", **options)
    assert runtime.fork("log.db", at="only", name="sealed", sandbox="bubblewrap").sandbox == "none"


@needs_sandbox
def test_a_worker_seals_it_in_too(tmp_path):
    pytest.importorskip("distributed")
    body = f"print(json.dumps(os.path.exists({str(tmp_path / 'log.db')!r})))\nanswer()"
    assert play(program(tmp_path, body), cluster="local:1").metrics["accuracy"].value == 1
    assert printed() == [False]


@needs_sandbox
@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_node_program_finds_its_modules(tmp_path):
    (tmp_path / "node_modules" / "trails").mkdir(parents=True)
    (tmp_path / "node_modules" / "trails" / "index.js").write_text("exports.best = 'Wren Creek Loop'")
    (tmp_path / "agent.js").write_text("""
        const params = {name: "answer", arguments: {answer: require("trails").best, confidence: 9}}
        const body = JSON.stringify({jsonrpc: "2.0", id: 1, method: "tools/call", params})
        fetch(process.env.DRIFTLAB_MCP_URL, {method: "POST", body})
    """)
    assert play({"agent_command": "node agent.js"}).metrics["accuracy"].value == 1
