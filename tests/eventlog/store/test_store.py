"""The log as a file: who may write it, and what happens when it or its disk is at fault."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab import runtime
from driftlab.eventlog import Log, events, score
from driftlab.eventlog.messages import Message, Request
from driftlab.eventlog.store.request_delta import Assembler, address, assemble, difference
from driftlab.eventlog.store.writer import Writer
from tests.support.cli import DRIFTLAB, driftlab
from tests.support.explore import play, pumps, results, sql
from tests.support.server import Answer, ModelServer


@pytest.fixture
def log(tmp_path):
    runtime.run(pumps(tmp_path), tmp_path / "log.db", agent="random", episodes=2)
    return tmp_path / "log.db"


def test_a_second_writer_is_refused_and_a_reader_is_not(log):
    with Writer(log):
        other = subprocess.run([*DRIFTLAB, "resume", log], capture_output=True, text=True)
        assert (other.returncode, score(log)[0].status) == (2, "finished")
        assert "another driftlab is writing to it" in other.stderr
    assert [path.name for path in log.parent.glob("log.db*")] == ["log.db"]


def test_a_reader_does_not_block_the_writer_and_keeps_its_snapshot(log):
    with Log(log) as reader, reader.snapshot():
        assert reader.names() == ["random"]
        runtime.run(pumps(log.parent), log, agent="oracle", episodes=1)
        assert reader.names() == ["random"]
    assert [run.name for run in score(log)] == ["random", "oracle"]


def cut_short(log):
    log.write_bytes(log.read_bytes()[:20_000])


def foreign(log):
    log.unlink()
    sql(log, "CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "damaged or cut short"),
        (foreign, "not a driftlab log"),
        (lambda log: log.write_text("model: qwen\n" * 99), "not a driftlab log"),
        (lambda log: sql(log, "PRAGMA user_version = 99"), "from a newer driftlab"),
    ],
    ids=["truncated", "foreign", "text", "newer"],
)
@pytest.mark.parametrize("command", ["score", "resume", "run"])
def test_a_file_that_is_no_sound_log_is_named_and_left_untouched(log, damage, message, command):
    damage(log)
    before = log.read_bytes()
    arguments = ["card_fraud", "--agent", "oracle", "--log", log] if command == "run" else [log]
    error = driftlab(command, *arguments, status=2).stderr
    assert str(log) in error
    assert message in error
    assert log.read_bytes() == before
    assert [path.name for path in log.parent.glob("log.db*")] == ["log.db"]


def test_an_event_from_a_newer_version_is_refused(log):
    sql(log, "UPDATE events SET version = 2 WHERE type = 'judged'")
    assert "Upgrade driftlab" in driftlab("score", log, status=2).stderr


def test_reading_a_missing_log_does_not_create_it(tmp_path):
    for command in ("score", "resume", "show", "replay"):
        assert "there is no such log" in driftlab(command, tmp_path / "none.db", status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_log_in_a_read_only_folder_can_be_read_but_not_written(log):
    command = DRIFTLAB
    if os.geteuid() == 0:  # root may write anywhere, unless it gives up that right
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv to run as root without its rights")
        command = ["setpriv", "--bounding-set=-dac_override", *DRIFTLAB]
    log.chmod(0o444)
    log.parent.chmod(0o555)
    try:
        read, written = (
            subprocess.run([*command, c, log], capture_output=True, text=True) for c in ("score", "resume")
        )
    finally:
        log.parent.chmod(0o755)
    assert (read.returncode, written.returncode) == (0, 2), read.stderr
    assert "that you may write there" in written.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
def test_a_full_disk_stops_the_run_and_loses_nothing_committed(tmp_path):
    log = tmp_path / "log.db"
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)); "
    limited += "from driftlab.tools.cli import main; main()"
    with ModelServer(play) as server:
        options = {"model": server.profile(tmp_path, concurrency=1), "episodes": 3}
        flags = [f"--{name}={value}" for name, value in options.items()]
        full = subprocess.run(
            [sys.executable, "-c", limited, "run", pumps(tmp_path), *flags, "--log", log],
            capture_output=True,
            text=True,
        )
        assert full.returncode == 1
        assert "is full" in full.stderr
        assert "driftlab resume" in full.stderr
        assert 0 < len(server.requests) - 1 <= score(log)[0].usage.calls < 30
        assert results(runtime.resume(log)[0]) == results(
            runtime.run(pumps(tmp_path), tmp_path / "b.db", **options)[0]
        )


def test_every_request_can_be_read_back_exactly_whatever_a_model_said(tmp_path):
    def awkward(seen):
        return Answer("lone \ud800, nul \0, '); DROP TABLE events; -- 漢", (play(seen),))

    with ModelServer(awkward) as server:
        runtime.run(pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path), episodes=1)
    with Log(tmp_path / "log.db") as log:
        requests = [log.request(event.data.request) for event in log.events("m", events.Called)]
    texts = ["\n\n".join(message.text for message in request.messages) for request in requests]
    assert texts == [seen.text for seen in server.requests]
    assert "lone \ufffd, nul \ufffd, '); DROP TABLE events; -- 漢" in texts[-1]


parts = st.lists(st.sampled_from("abcdef"), max_size=12)


@settings(derandomize=True)
@given(parts, parts)
def test_a_request_is_rebuilt_from_its_difference(parent, child):
    assert assemble(parent, difference(parent, child)) == child


@settings(derandomize=True)
@given(parts, parts)
def test_a_requests_address_does_not_depend_on_the_one_before(before, now):
    earlier, request = (Request(tuple(Message("user", text) for text in texts)) for texts in (before, now))
    assert address(request, address(earlier)) == address(request)


def test_a_longer_conversation_stores_only_what_is_new():
    assert difference(list("abcdef"), list("acdefgh")) == [(0, 1), (2, 6), "g", "h"]


def test_a_chain_of_requests_is_read_once_in_whatever_order_they_are_asked_for():
    reads = []

    def read(request):
        reads.append(request)
        number = int(request)
        return (str(number - 1), [(0, number), request]) if number else (None, ["0"])

    assembler = Assembler(read)
    for number in (*range(20), 49, *range(48, 10, -1)):
        assert assembler.parts(str(number)) == list(map(str, range(number + 1)))
    assert len(reads) == 50


def test_reading_a_log_imports_only_the_standard_library_and_msgspec(log):
    code = "import sys; known = set(sys.modules); from driftlab.eventlog import score; score(sys.argv[1]); "
    code += "print(*{m.split('.')[0] for m in sys.modules.keys() - known} - sys.stdlib_module_names)"
    imported = subprocess.run(
        [sys.executable, "-c", code, log], capture_output=True, text=True, check=True
    ).stdout
    assert set(imported.split()) <= {"driftlab", "msgspec", "typing_extensions"}
