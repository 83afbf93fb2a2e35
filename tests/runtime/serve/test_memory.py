"""Memory in a folder: a method's store, and a program's `DRIFTLAB_MEMORY`."""

import json
import os
import re
import sqlite3
import sys
import textwrap
import uuid
from collections import Counter

import httpx
import pytest

from driftlab import eventlog, runtime
from driftlab.eventlog import Log, events
from driftlab.runtime.core import saved_folders
from tests.support.explore import sql
from tests.support.serve import loans
from tests.support.server import Call, ModelServer, Raw


def recalled(log, run, episode=0):
    with Log(log) as reader:
        found = reader.events(run, events.Recalled, episode=reader.plan(run)[episode].episode)
        return {e.task: [message.text for message in reader.request(e.data.memory).messages] for e in found}


class Diary(runtime.StoreMethod):
    """Like a real store, it has a client and a database, is random, and hides its failed calls."""

    block = 2
    unclosed = set()

    def start(self):
        headers = {"authorization": f"Bearer {self.endpoint.api_key}"}
        self.client = httpx.Client(base_url=self.endpoint.base_url, headers=headers, verify=False)
        self.unclosed.add(self.folder)
        store = sqlite3.connect(self.folder / "diary.db", isolation_level=None)
        store.execute("PRAGMA synchronous = OFF")
        store.execute("CREATE TABLE IF NOT EXISTS entries (text)")
        return store

    def update(self, store, records):
        for record in records:
            body = {"model": "any", "messages": [{"role": "user", "content": record.text}]}
            reply = self.client.post("/chat/completions", json=body)
            store.execute("INSERT INTO entries VALUES (?)", [f"{record.task.text} {reply} {uuid.uuid4()}"])
        return store

    def context(self, store, task):
        entries = [text for (text,) in store.execute("SELECT text FROM entries")]
        store.execute("INSERT INTO entries VALUES ('written by a task')")
        return entries

    def close(self, store):
        self.unclosed.remove(self.folder)
        self.client.close()
        store.close()


def test_a_store_is_restored_by_resume_and_fork_and_no_task_or_stream_changes_it(tmp_path):
    log, allowed = tmp_path / "log.db", iter(range(7))
    with ModelServer(lambda seen: Raw(402, "") if next(allowed, None) is None else "Noted.") as server:
        options = {"agent": Finisher, "model": server.profile(tmp_path), "method": Diary, "name": "r"}
        (paused,) = runtime.run(loans(tmp_path, 4, 2), log, episodes=2, **options)
        assert paused.status != "finished"
        server.script = lambda seen: "Noted."
        assert runtime.resume(log)[0].status == "finished"
        assert len({seen.text for seen in server.answered}) == len(server.answered) == 16
        runtime.fork(log, at="late/serve/2", name="fork")
        assert len(server.answered) == 20

    first, second = (recalled(log, "r", episode) for episode in (0, 1))
    for stream in (first, second):
        whole = stream["late/test/1"]
        assert len(whole) == 8 and all("200 OK" in entry for entry in whole)
        assert all(entries == whole[: len(entries)] for entries in stream.values())
    assert not set(first["late/test/1"]) & set(second["late/test/1"])
    assert recalled(log, "fork")["late/test/1"][:6] == first["late/test/1"][:6]
    assert not Diary.unclosed
    assert [run.difference for run in runtime.replay(log)] == [None, None]


class Finisher(runtime.Agent):
    def act(self, turn):
        return runtime.Action("finish")


class Lines(runtime.StoreMethod):
    """Its state is in RAM, and is saved as one growing file."""

    is_down = False

    def start(self):
        self.asked = 0
        return []

    def load(self):
        self.asked = 0
        return (self.folder / "lines").read_text().split()

    def save(self, lines):
        (self.folder / "lines").write_text("\n".join(lines))

    def update(self, lines, records):
        assert not (self.is_down and len(lines) == 3)
        return [*lines, os.urandom(2000).hex()]

    def context(self, lines, task):
        self.asked += 1
        return [f"asked {self.asked}", *(line[:8] for line in lines[:3])]


def test_a_test_leaves_no_trace_even_in_what_is_not_saved_and_the_log_grows_with_what_is_new(tmp_path):
    sizes = []
    for serve in (10, 20):
        log = tmp_path / f"{serve}.db"
        runtime.run(loans(tmp_path, serve, 2), log, agent="docs", method=Lines, name="r")
        assert {texts[0] for texts in recalled(log, "r").values()} == {"asked 1"}
        sizes.append(sql(log, "SELECT sum(length(body)) FROM texts")[0][0])
    assert sizes[1] < 2.1 * sizes[0]


def test_a_store_resumes_from_merged_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(Lines, "is_down", True)
    shards, merged = [tmp_path / "1.db", tmp_path / "2.db"], tmp_path / "merged.db"
    for number, shard in enumerate(shards):
        options = {"agent": "docs", "method": Lines, "name": "r", "episodes": 2, "shard": f"{number}/2"}
        runtime.run(loans(tmp_path, 4, 2), shard, **options)
    eventlog.merge(shards, merged)
    monkeypatch.setattr(Lines, "is_down", False)
    assert runtime.resume(merged)[0].status == "finished"
    assert recalled(merged, "r")["late/test/0"] == recalled(merged, "r")["early/serve/3"]


def test_a_folder_comes_back_as_it_was_but_for_its_links(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "file").write_text("not the store's")
    restored = []

    class Untidy(Lines):
        def start(self):
            (self.folder / "empty folder").mkdir()
            (self.folder / "é 100%.sh").touch(0o755)
            (self.folder / "link").symlink_to(tmp_path / "outside")
            return super().start()

        def load(self):
            restored.append({path.name: os.access(path, os.X_OK) for path in self.folder.rglob("*")})
            return super().load()

    runtime.run(loans(tmp_path, 4, 2), tmp_path / "log.db", agent="docs", method=Untidy)
    assert restored[-1] == {"empty folder": True, "é 100%.sh": True, "lines": False}


def test_a_snapshot_cannot_write_outside_its_folder(tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("../escaped", tmp_path / "escaped"):
        with pytest.raises(Exception, match="outside the memory folder"):
            saved_folders._write_folder(tmp_path / "folder", [f"file {name}"], {})
    assert not (tmp_path / "escaped").exists()


def test_a_folder_that_is_too_large_errors_its_task(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_folders, "MAX_BYTES", 10_000)
    (score,) = runtime.run(loans(tmp_path, 4, 2), tmp_path / "log.db", agent="docs", method=Lines)
    assert "10,000 bytes, and with lines it holds more" in score.errors[0].message


PROGRAM = """
    import json, os, re, socket, sys

    time = re.search(r"Current task, at time (\\d+)", sys.stdin.read())[1]
    notes = open(os.path.join(os.environ["DRIFTLAB_MEMORY"], "notes"), "a+")
    notes.seek(0)
    print(json.dumps(notes.read().split()))
    print(time, file=notes, flush=True)
    if time == "1" and os.path.exists(sys.argv[1]):
        sys.exit("crashed")
    port, path = re.search(r":(\\d+)(/.*)", os.environ["DRIFTLAB_MCP_URL"]).groups()
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "finish"}})
    server = socket.create_connection(("127.0.0.1", port))
    server.sendall(
        f"POST {path} HTTP/1.0\\r\\nHost: 127.0.0.1:{port}\\r\\nContent-Type: application/json\\r\\n"
        f"Accept: application/json, text/event-stream\\r\\n"
        f"Content-Length: {len(body)}\\r\\n\\r\\n{body}".encode()
    )
    print(server.makefile().read(), file=sys.stderr)
"""


def test_a_programs_folder_outlasts_tests_crashes_and_forks(tmp_path):
    def printed(run):
        with Log(log) as reader:
            return {event.task: event.data for event in reader.events(run, events.Printed)}

    log, broken = tmp_path / "log.db", tmp_path / "broken"
    broken.touch()
    (tmp_path / "agent.py").write_text(textwrap.dedent(PROGRAM))
    command = [sys.executable, "-S", tmp_path / "agent.py", broken]
    (score,) = runtime.run(loans(tmp_path, 4, 2), log, agent_command=command, name="r", sandbox="none")
    assert ([error.place for error in score.errors], score.coverage.scored) == (["early/serve/1/turn/1"], 0)
    broken.unlink()
    assert runtime.resume(log)[0].status == "finished"

    notes = {task: "".join(json.loads(output.stdout)) for task, output in printed("r").items()}
    assert notes["early/serve/1"] == "0"
    assert notes["early/test/0"] == notes["early/test/1"] == notes["late/serve/0"] == "0123"
    assert notes["late/test/1"] == "01234567"
    for task, output in printed("r").items():
        assert "The task is over" in output.stderr
        assert ("This task scored" in output.stderr) == ("serve" in task)

    runtime.fork(log, at="late", name="fork")
    assert printed("fork")["late/test/1"].stdout == printed("r")["late/test/1"].stdout


IMPERFECT = {"feedback.delay": "2", "feedback.noise": "50%", "feedback.share": "70%"}


@pytest.mark.parametrize("feedback", [{}, IMPERFECT])
def test_an_agent_that_owns_its_loop_is_told_the_scores_that_a_method_gets(tmp_path, feedback):
    told, given = {}, {}

    class Listener(runtime.Agent):
        async def solve(self, task):
            text = (await task.call("finish")).text
            for time, score in re.findall(r"(?:at time (\d+) )?scored (\d+)", text):
                assert bool(time) == bool(feedback)
                assert told.setdefault(int(time or task.briefing.time), (task, int(score)))[0] is task

    class Witness(runtime.Method):
        def update(self, state, records):
            given.update({record.task.time: record.score for record in records})

        def context(self, state, task):
            return []

    spec = loans(tmp_path, 8, 2)
    runtime.run(spec, tmp_path / "log.db", agent=Finisher, method=Witness, set=feedback)
    (score,) = runtime.run(spec, tmp_path / "log.db", agent=Listener, set=feedback)
    assert score.status == "finished"
    assert {time: score for time, (_, score) in told.items()} == given != {}


@pytest.mark.parametrize("base", [runtime.Method, runtime.StoreMethod])
def test_blocks_run_across_windows_and_what_tests_learn_of_a_block_is_dropped(tmp_path, base):
    class Sizes(base):
        block = 7

        def start(self):
            saved = self.folder / "sizes" if base is runtime.StoreMethod else None
            return json.loads(saved.read_text()) if saved and saved.exists() else []

        def update(self, state, records):
            return [*state, len(records)]

        def save(self, state):
            (self.folder / "sizes").write_text(json.dumps(state))

        def context(self, state, task):
            return [f"sizes {state}"]

    def model(seen):
        if len(server.requests) == 12:  # the second test
            return Raw(402, "")
        given.append(re.search(r"sizes (.*)", seen.text)[1])
        return Call("finish")

    given = []
    with ModelServer(model) as server:
        options = {"model": server.profile(tmp_path), "method": Sizes, "concurrency": 1}
        runtime.run(loans(tmp_path, 9, 3), tmp_path / "log.db", **options)
        assert runtime.resume(tmp_path / "log.db")[0].status == "finished"
    assert Counter(given) == {"[]": 7, "[7]": 7, "[7, 2]": 3, "[7, 7]": 4, "[7, 7, 4]": 3}
