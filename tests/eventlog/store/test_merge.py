"""Merged shards are the run that one machine would have made, and shards of different runs are refused."""

import pytest

from driftlab import runtime
from driftlab.eventlog import Event, Log, LogError, events, merge, score
from driftlab.eventlog.messages import Message, Request
from driftlab.eventlog.store.batch import Batch
from driftlab.eventlog.store.request_delta import address
from driftlab.eventlog.store.writer import Writer
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import play, pumps, results, sql
from tests.support.serve import loans
from tests.support.server import Answer, ModelServer, Raw


def shard(folder, which, *edits, **options):
    """Each shard has a folder of its own, as it would on another machine."""
    home = folder / f"machine{len(list(folder.glob('machine*')))}"
    home.mkdir()
    defaults = {"episodes": 3} | ({} if "model" in options else {"agent": "random"})
    runtime.run(pumps(home, *edits), home / "shard.db", shard=which, **defaults | options)
    return home / "shard.db"


def requests_of(path):
    with Log(path) as log:
        calls = log.events("m", events.Called)
        return {(e.episode, e.repeat, e.place): log.request(e.data.request) for e in calls}


def test_merged_shards_have_the_scores_usage_and_replay_of_an_unsharded_run(tmp_path):
    with ModelServer(play) as server:
        options = {"model": server.profile(tmp_path, price={"input": 1, "output": 3}), "repeats": 2}
        whole = shard(tmp_path, None, **options)
        shards = [shard(tmp_path, f"{i}/4", concurrency=i + 1, **options) for i in (3, 0, 2, 1)]
    before = [path.read_bytes() for path in shards]

    merged = driftlab_json("merge", *shards, "-o", tmp_path / "all.db")

    assert merged == driftlab_json("score", whole)
    assert runtime.replay(tmp_path / "all.db") == runtime.replay(whole)
    assert requests_of(tmp_path / "all.db") == requests_of(whole)
    assert [path.read_bytes() for path in shards] == before


def test_an_unfinished_shard_is_resumed_in_the_merged_log(tmp_path):
    refused_from = []

    def script(seen):
        return Raw(400, {}) if refused_from and len(seen.messages) > refused_from[0] else play(seen)

    with ModelServer(script) as server:
        model = server.profile(tmp_path)
        (whole,) = score(shard(tmp_path, None, model=model))
        refused_from.append(6)
        broken, mended = (shard(tmp_path, f"{i}/2", model=model) for i in (1, 2))
        refused_from.clear()
        runtime.resume(mended)

        told = driftlab("merge", broken, mended, "-o", tmp_path / "all.db", status=1)
        assert "driftlab resume" in told.stderr
        (merged,) = score(tmp_path / "all.db")
        assert merged.errors == score(broken)[0].errors != []
        (resumed,) = runtime.resume(tmp_path / "all.db")

    assert results(resumed) == results(whole)
    assert len(server.answered) == 2 * whole.usage.calls


def test_every_run_of_the_shards_is_merged(tmp_path):
    agents = ["oracle", "random"]
    shards = [shard(tmp_path, f"{i}/2", agent=agents) for i in (1, 2)]
    assert merge(shards, tmp_path / "all.db") == score(shard(tmp_path, None, agent=agents))
    assert [run.name for run in merge(shards, tmp_path / "one.db", "random")] == ["random"]


def test_shards_that_would_be_empty_are_not_missed(tmp_path):
    shards = [shard(tmp_path, f"{i}/8", episodes=2) for i in (1, 2)]
    assert merge(shards, tmp_path / "all.db")[0].coverage.scored == 2


@pytest.mark.parametrize(
    ("which", "edits", "options", "message"),
    [
        ("2/2", [], {"seed": 1}, "differ in the seed"),
        ("2/2", [("cases = 3", "cases = 4")], {}, "differ in the episodes"),
        ("2/2", [], {"episodes": 4}, "differ in the episodes"),
        ("2/2", [], {"limit": 2}, "differ in the episodes"),
        ("2/2", [], {"repeats": 2}, "differ in the repeats: 1 and 2"),
        ("2/2", [], {"branch": "given"}, "differ in the branch"),
        ("2/2", [], {"agent": "oracle", "name": "random"}, "differ in the agent: 'random' and 'oracle'"),
        ("2/3", [], {}, "differ in the number of shards: 2 and 3"),
        ("1/2", [], {}, "both shard 1/2"),
        ("2/2", [], {"name": "other"}, "`random` is missing shard 2/2. .* the others are `other`"),
        (None, [], {}, "`random` is not a shard"),
    ],
)
def test_a_stranger_is_refused(tmp_path, which, edits, options, message):
    shards = [shard(tmp_path, "1/2"), shard(tmp_path, which, *edits, **options)]
    with pytest.raises(LogError, match=message):
        merge(shards, tmp_path / "all.db")
    assert not (tmp_path / "all.db").exists()


def test_a_model_may_be_reached_differently_but_must_be_asked_the_same(tmp_path):
    prompts = tmp_path / "prompts" / "explore"
    prompts.mkdir(parents=True)
    (prompts / "system.j2").write_text("Play well.")
    with ModelServer(play) as one, ModelServer(play) as other:
        first = shard(tmp_path, "1/3", model=one.profile(tmp_path))
        elsewhere = shard(tmp_path, "2/3", model=other.profile(tmp_path, retries=1))
        hotter = shard(tmp_path, "3/3", model=one.profile(tmp_path, temperature=1))
        reworded = shard(tmp_path, "3/3", model=one.profile(tmp_path), prompts=prompts.parent)

    for second, message in (
        (elsewhere, r"is missing shard 3/3\."),
        (hotter, r"model's `temperature`: None and 1\.0"),
        (reworded, "differ in the prompts"),
    ):
        with pytest.raises(LogError, match=message):
            merge([first, second], tmp_path / "all.db")


def test_nothing_is_overwritten(tmp_path):
    shards = [shard(tmp_path, f"{i}/2") for i in (1, 2)]
    with pytest.raises(LogError, match="is one of the shards"):
        merge(shards, shards[0])
    merge(shards, tmp_path / "all.db")
    with pytest.raises(LogError, match="has a run called `random` already"):
        merge(shards, tmp_path / "all.db")


def stored(log):
    tables = ("texts", "requests", "variants", "long_values")
    return {table: {key for (key,) in sql(log, f"SELECT hash FROM {table}")} for table in tables}


def test_one_run_is_copied_as_if_the_log_had_never_held_another(tmp_path):
    def thinking(seen):
        """A second call makes later requests quote the reply in another form, which borrows its reasoning."""
        said = "CONFIDENTIAL" if seen.model == "private" else ""
        return Answer(said, [play(seen), play(seen)], reasoning=f"{len(seen.messages)} " * 1000)

    both, alone, shared = (tmp_path / f"{name}.db" for name in ("both", "alone", "shared"))
    with ModelServer(thinking) as server:
        runtime.run(pumps(tmp_path), both, model=server.profile(tmp_path, "private"), episodes=3)
        runtime.run(loans(tmp_path, 4, 2), both, agent="oracle", method=Jotter)
        for log in (both, alone):
            runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path), episodes=1)
        assert merge([both], shared, "m") == score(both, "m")
        assert stored(shared) == stored(alone)
        assert b"CONFIDENTIAL" not in shared.read_bytes()
        assert requests_of(shared) == requests_of(alone)
        assert runtime.fork(shared, at="b3", name="again").status == "finished"
    assert [each.difference for each in runtime.replay(shared)] == [None, None]


class Jotter(runtime.StoreMethod):
    block = 1

    def start(self):
        return self.folder / "notes.txt"

    def update(self, notes, records):
        (self.folder / f"{records[0].task.time}.txt").write_text(records[0].text)
        return notes

    def context(self, notes, task):
        return sorted(path.read_text() for path in self.folder.iterdir())


def test_a_fork_brings_its_parent_and_their_saved_memory(tmp_path):
    log, shared = tmp_path / "log.db", tmp_path / "shared.db"
    runtime.run(loans(tmp_path, 4, 2), log, agent="oracle", method=Jotter, name="parent")
    runtime.fork(log, at="w1", name="child", agent="docs", method=Jotter)
    expected = stored(log)
    runtime.run(loans(tmp_path, 4, 2), log, agent="random", method=Jotter, seed=1)
    assert [run.name for run in merge([log], shared, "child")] == ["parent", "child"]
    assert stored(shared) == expected
    assert runtime.fork(shared, "child", at="w1", name="again", method=Jotter).status == "finished"


def test_a_request_does_not_bring_along_the_one_that_it_was_stored_after(tmp_path):
    tools, secret, common = (), Message("user", "CONFIDENTIAL"), Message("user", "Hello.")
    first, second = (address(Request(messages, tools)) for messages in ((secret, common), (common,)))
    log = shard(tmp_path, None, episodes=1)
    batch = Batch([Event("random", "pumps-0000", 0, "flip_50", "", 0, events.Recalled(second.hash))])
    batch.add_request(first, None)
    batch.add_request(second, first)
    with Writer(log) as writer:
        writer.commit([batch])
    merge([log], shared := tmp_path / "shared.db", "random")
    assert b"CONFIDENTIAL" not in shared.read_bytes()
    with Log(shared) as reader:
        assert reader.request(second.hash) == second.request


def test_a_log_that_has_lost_events_is_not_passed_off_as_whole(tmp_path):
    sql(log := shard(tmp_path, None), "DELETE FROM events WHERE id = 9")
    with pytest.raises(LogError, match="has lost 1 row"):
        merge([log], tmp_path / "all.db")
