"""Faults of the machine, the terminal and the user's own code lose no paid call, and repeat none."""

import errno
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from driftlab import runtime
from driftlab.eventlog import LogError, score
from driftlab.eventlog.store.writer import Writer
from driftlab.runtime.engine.scheduler import Monitor
from tests.support.cli import DRIFTLAB
from tests.support.explore import play, pumps
from tests.support.serve import copycat, loans
from tests.support.server import ModelServer, Raw

on_linux = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")

METHOD = """
import asyncio
from driftlab.runtime import Method

class Lessons(Method):
    block = 4
    async def update(self, state, records):
        replies = await asyncio.gather(*(self.chat(f"{n} WORDING") for n in range(4)))
        assert [reply.message.text for reply in replies] == list("0123")
    def context(self, state, task):
        return []
"""


def test_a_methods_concurrent_calls_are_found_again_in_other_words(tmp_path):
    asked, method, log = [], tmp_path / "lessons.py", tmp_path / "log.db"

    def script(seen):
        if seen.tools:
            return Raw(401) if len(asked) == 4 and method.exists() else copycat(seen)
        asked.append(seen.last.text)
        return seen.last.text[0]

    method.write_text(METHOD.replace("WORDING", "old"))
    with ModelServer(script) as server:
        spec, model = loans(tmp_path, serve=8, test=4), server.profile(tmp_path)
        assert runtime.run(spec, log, model=model, method=f"{method}:Lessons")[0].stopped
        (reworded := tmp_path / "reworded.py").write_text(METHOD.replace("WORDING", "new"))
        method.unlink()
        (resumed,) = runtime.resume(log, method=f"{reworded}:Lessons")
    assert resumed.status == "finished"
    assert len(asked) == 16  # four blocks


@on_linux
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_log_that_is_moved_or_deleted_keeps_every_call(tmp_path, is_deleted):
    log, moved = tmp_path / "log.db", tmp_path / "moved.db"

    def script(seen):
        if len(server.requests) == 3:
            log.unlink() if is_deleted else log.rename(moved)
        return play(seen)

    with ModelServer(script) as server:
        with pytest.raises(LogError, match="moved or deleted"):
            runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path), episodes=1)
        (copy,) = tmp_path.glob("log*")
        kept = copy if is_deleted else moved
        assert score(kept)[0].usage.calls == len(server.requests) == 3
        assert runtime.resume(kept)[0].usage.calls == len(server.requests)


def test_a_disk_without_room_for_replies_gets_no_call(tmp_path, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with ModelServer(play) as server:
        (run,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path), episodes=1)
    assert "no room" in run.stopped
    assert server.requests == []


def test_a_reply_that_fills_the_disk_is_saved_in_the_reserved_space(tmp_path, monkeypatch):
    commit, release = Writer.commit, Writer.release_space
    released = []

    def commit_if_room(writer, batches):
        if len(server.requests) == 3 and not released:
            raise LogError("the disk is full")
        commit(writer, batches)

    monkeypatch.setattr(Writer, "commit", commit_if_room)
    monkeypatch.setattr(Writer, "release_space", lambda writer: released.append(True) or release(writer))
    with ModelServer(play) as server:
        (run,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path), episodes=1)
    assert (run.stopped, run.usage.calls, len(server.requests)) == ("the disk is full", 3, 3)


def test_a_broken_progress_display_does_not_end_the_run(tmp_path):
    class Broken(Monitor):
        def update(self, states):
            raise OverflowError

    (run,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", agent="random", episodes=1, monitor=Broken())
    assert run.status == "finished"


@on_linux
def test_a_closed_terminal_saves_the_call_in_flight(tmp_path):
    log, signalled = tmp_path / "log.db", threading.Event()

    def script(seen):
        process.send_signal(signal.SIGINT)
        assert any(b"Stopping" in line for line in process.stderr)
        process.send_signal(signal.SIGHUP)
        signalled.set()
        return play(seen)

    with ModelServer(script, latency=0.5) as server:
        flags = ["--model", server.profile(tmp_path), "--episodes", "1", "--log", log]
        command = ["env", "--default-signal", *DRIFTLAB, "run", pumps(tmp_path), *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            assert signalled.wait(60)
            assert process.wait(60) == 1
    assert score(log)[0].usage.calls == len(server.requests) == 1


@on_linux
def test_under_nohup_a_closed_terminal_changes_nothing(tmp_path):
    def script(seen):
        process.send_signal(signal.SIGHUP)
        return play(seen)

    log = tmp_path / "log.db"
    with ModelServer(script) as server:
        flags = ["--model", server.profile(tmp_path), "--episodes", "1", "--log", log]
        command = ["nohup", *DRIFTLAB, "run", pumps(tmp_path), *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            assert process.wait(60) == 0
    assert score(log)[0].status == "finished"


@on_linux
def test_output_to_a_full_disk_ends_in_one_line():
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([*DRIFTLAB, "--help"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert (ended.returncode, ended.stderr) == (2, b"error: No space left on device.\n")
