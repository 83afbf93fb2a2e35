"""What the pages say."""

import re
import shutil

import pytest

from driftlab import runtime
from driftlab.eventlog import score
from driftlab.tools.formatting import estimate_text
from tests.support import explore, serve
from tests.support.server import ModelServer, Raw
from tests.support.viewer import fetch, leaderboard, read, viewing, words


def figures(scores, *metrics):
    return " ".join(estimate_text(scores.metrics[metric]) for metric in metrics)


@pytest.mark.parametrize(
    ("query", "path", "episodes"),
    [
        ("", (), 7),
        ("scenario=pumps&domain=general", (), 7),
        ("branch=static_iid", ("branches", "static_iid"), 7),
        ("family=additive", ("families", "additive"), 7),
    ],
)
def test_the_leaderboard_has_the_numbers_of_score(logs, sites, query, path, episodes):
    rows = leaderboard(f"{sites['explore']}?{query}")
    assert list(rows) == ["oracle", "lapsed", "random"]
    for run in score(logs["explore"]):
        group = run.by[path[0]][path[1]] if path else run
        assert figures(group, "calibrated_accuracy", "exact_accuracy", "unique_probes") in rows[run.name]
        assert rows[run.name].endswith(f"{episodes} of {episodes} none $0.00")


def test_the_leaderboard_gives_the_floors(sites):
    assert "0.000 for informedness" in read(sites["serve"])


def test_a_filter_keeps_only_its_episodes(tmp_path):
    runtime.run("card_fraud", log := tmp_path / "runs.db", agent="random", episodes=4)
    (run,) = score(log)
    with viewing(log) as url:
        row = leaderboard(f"{url}?family=additive")["random"]
        assert row.startswith(figures(run.by["families"]["additive"], "calibrated_accuracy"))
        assert "1 of 1" in row
        assert "has 1 episode under this filter" in read(f"{url}episodes?family=additive")
        assert "No episode matches the filter." in read(f"{url}?scenario=other")


def test_explore_curves_are_aligned_on_the_change_and_serve_curves_go_by_window(logs, sites):
    at_change = (run.by["since_change"]["0"] for run in score(logs["explore"]))
    assert f" 0 {' '.join(figures(group, 'exact_accuracy') for group in at_change)} " in read(
        sites["explore"]
    )
    assert "change" in re.findall(r">(\w+)</text>", fetch(sites["serve"]).text)
    assert "window oracle docs early 1.000 0.000 late 1.000 0.000" in read(sites["serve"])


def test_the_timeline_marks_what_changed_and_has_a_strip_for_each_run(sites):
    markup = fetch(f"{sites['serve']}timeline").text
    assert "late serving tasks 25–48 Changed: held_back Secret: these shelves are held back: poetry" in words(
        markup
    )
    assert "<mark>poetry</mark>" in markup
    assert re.findall(r"The scores of (\w+)", markup) == ["oracle", "docs"]


def test_a_branch_without_a_change_has_one_rule_throughout(sites):
    episode = f"{sites['explore']}episode?episode=pumps-0000"
    assert "after batches 3–4" in read(episode)
    assert "before batches 1–4" in read(f"{episode}&task=static_iid")


def test_episodes_are_ranked_and_long_lists_are_paged(sites):
    listed = read(f"{sites['explore']}episodes?run=random&order=lowest+first")
    scores = [float(value) for value in re.findall(r"pumps-\d+ pumps (\S+)", listed)]
    assert (len(set(scores)) > 1, len(scores), scores) == (True, 7, sorted(scores))
    assert re.findall(r"pumps-\d+", read(f"{sites['explore']}timeline?page=2")) == ["pumps-0006"]


def test_a_fork_is_set_beside_its_parent_from_where_they_part(sites):
    assert "It was forked from oracle at b3." in read(sites["explore"])
    text = read(f"{sites['explore']}compare")
    assert "In pumps-0000, flip_50" in text and "The first difference b3/act/1 agent" in text
    assert "before batch 2" not in text
    chosen = read(f"{sites['explore']}compare?a=oracle&b=lapsed&episode=pumps-0003&task=static_iid")
    assert "In pumps-0003, static_iid" in chosen
    assert "They never diverge." in read(f"{sites['explore']}compare?a=oracle&b=oracle")


def test_several_logs_keep_their_runs_apart_and_unlike_runs_are_flagged(logs, tmp_path):
    runtime.run(explore.pumps(tmp_path), other := tmp_path / "other.db", agent="oracle", episodes=1, seed=5)
    with viewing(logs["explore"], other, logs["serve"]) as url:
        text = read(url)
        assert all(name in text for name in ("oracle (other.db)", "oracle (serve.db)", "ranks may mislead"))
        assert "played different episodes" in read(f"{url}compare?a=oracle&b=oracle+(other.db)")


def test_an_incomplete_run_shows_its_errors_and_then_its_resumption(tmp_path):
    log = tmp_path / "runs.db"
    with ModelServer(lambda _: Raw(400, {"error": {"message": "<b>out of order</b>"}})) as server:
        runtime.run(explore.pumps(tmp_path), log, model=server.profile(tmp_path), episodes=1)
        with viewing(log) as url:
            assert re.search(r"^incomplete .* 0 of 1 1 errored", leaderboard(url)["m"])
            assert "<b>out of order</b>" in read(url)
            assert "Not judged yet" in read(f"{url}episode?episode=pumps-0000")
            assert "not judged yet" in read(f"{url}timeline")
            server.script = explore.play
            runtime.resume(log)
            assert "incomplete" not in read(url)
            assert "Hidden truth" in read(f"{url}episode?episode=pumps-0000")


def test_a_task_shows_the_memory_that_it_was_given(tmp_path):
    with ModelServer(serve.copycat) as server:
        options = {"model": server.profile(tmp_path), "method": "notes"}
        runtime.run(serve.loans(tmp_path, serve=12, test=4), log := tmp_path / "runs.db", **options)
    with viewing(log) as url:
        assert re.search(
            "memory .*Notes [0-9a-f]{64}", read(f"{url}episode?episode=loans-0000&task=late/test/0")
        )


def test_a_log_that_is_removed_or_replaced_is_noticed(logs, tmp_path):
    shutil.copy(logs["explore"], log := tmp_path / "runs.db")
    with viewing(log) as url:
        assert "pumps-0000" in read(f"{url}episodes?run=oracle")
        log.unlink()
        assert "there is no such log" in read(f"{url}episodes?run=oracle")
        shutil.copy(logs["serve"], log)
        assert "loans-0000" in read(f"{url}episodes?run=oracle")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nowhere", "There is no page at this address."),
        ("episodes?run=<b>", "There is no run named <b>."),
        ("episode?episode=x", "has no episode x"),
        ("episode?episode=pumps-0000&task=x", "has no task x"),
        ("episodes?page=two", "The page must be a whole number"),
        ("request?episode=pumps-0000&hash=x", "no request with this hash"),
        ("compare?a=oracle&b=random&episode=pumps-0000&task=x", "do not both have the task x"),
    ],
)
def test_a_url_that_names_nothing_says_so(sites, path, message):
    assert message in read(sites["explore"] + path, status=404)
