"""Merged shards are the run that one machine would have made, and shards of different runs are refused."""

import pytest

from driftlab import runtime
from driftlab.eventlog import Log, LogError, events, merge, score
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import play, pumps, results
from tests.support.server import ModelServer, Raw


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
