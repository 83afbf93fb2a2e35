import re
import threading

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from tests.support.explore import results
from tests.support.serve import copycat, loans, time_of
from tests.support.server import ModelServer, Raw
from tests.support.specs import episodes_of


def asked(server):
    return sorted(seen.text for seen in server.answered)


@pytest.mark.parametrize("method", ["rag", "notes"])
def test_nothing_depends_on_concurrency(tmp_path, method):
    played = []
    for concurrency in (1, 16):
        with ModelServer(copycat) as server:
            options = {"model": server.profile(tmp_path), "method": method, "concurrency": concurrency}
            (score,) = runtime.run(loans(tmp_path, 14, 4), tmp_path / f"{concurrency}.db", **options)
        played.append((results(score), asked(server)))
    assert played[0] == played[1]


def test_a_block_plays_side_by_side(tmp_path):
    block = threading.Barrier(12, timeout=60)

    def script(seen):
        if time_of(seen) < 12 and seen.last.role != "tool":
            block.wait()
        return copycat(seen)

    with ModelServer(script) as server:
        options = {"model": server.profile(tmp_path), "method": "rag"}
        assert runtime.run(loans(tmp_path, 12, 4), tmp_path / "log.db", **options)[0].status == "finished"


@pytest.mark.parametrize("method", ["blind", "notes"])
def test_a_failed_serving_task_pauses_its_stream_and_resume_finishes_it(tmp_path, method):
    spec = loans(tmp_path, 8, 4)
    with ModelServer(copycat) as whole:
        (expected,) = runtime.run(spec, tmp_path / "whole.db", model=whole.profile(tmp_path), method=method)
    with ModelServer(
        lambda seen: Raw(500) if seen.tools and time_of(seen) == 10 else copycat(seen)
    ) as server:
        (score,) = runtime.run(
            spec, tmp_path / "log.db", model=server.profile(tmp_path, retries=0), method=method
        )
        assert (score.status, score.coverage.scored, score.coverage.pending) == ("incomplete", 4, 4)
        assert [error.place for error in score.errors] == ["late/serve/2/turn/1"]
        server.script = copycat
        (score,) = runtime.resume(tmp_path / "log.db")
    assert (results(score), asked(server)) == (results(expected), asked(whole))


def test_a_failed_test_does_not_pause_the_stream_and_later_sees_the_memory_of_its_own_window(tmp_path):
    spec = loans(tmp_path, 8, 4)
    doomed = episodes_of(spec)[0].visible.tasks[9].text
    with ModelServer(lambda seen: Raw(500) if doomed in seen.text else copycat(seen)) as server:
        options = {"model": server.profile(tmp_path, retries=0), "method": "history"}
        (score,) = runtime.run(spec, tmp_path / "log.db", **options)
        assert (score.coverage.scored, score.coverage.errored) == (7, 1)
        server.script = copycat
        assert runtime.resume(tmp_path / "log.db")[0].status == "finished"
    assert re.findall(r"Earlier task, at time (\d+)", server.answered[-1].text) == list("01234567")


def test_a_fork_at_any_place_that_changes_nothing_has_its_parents_scores(tmp_path):
    log = tmp_path / "log.db"
    (parent,) = runtime.run(loans(tmp_path, 14, 4), log, agent="random", method="rag")
    for at in ("early", "w0/serve/12", "w1", "late/serve/0", "late/serve/12"):
        assert results(runtime.fork(log, parent.name, at=at, name=at)) == results(parent)
    with pytest.raises(InputError, match="early, late, w0, w1, early/serve/0, early/serve/12, late/serve/0"):
        runtime.fork(log, parent.name, at="w9", name="nowhere")


def test_a_declared_name_wins_over_a_number(tmp_path):
    spec = loans(tmp_path, 8, 4)
    spec.write_text(spec.read_text().replace("early", "w1").replace("window late", "window w2"))
    runtime.run(spec, tmp_path / "log.db", agent="docs")
    score = runtime.fork(tmp_path / "log.db", "docs", at="w1", name="all", agent="oracle")
    assert score.metrics["overall"].value == 1


def test_a_fork_with_a_new_model_inherits_the_notes_and_one_with_a_new_method_writes_them(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(copycat) as server:
        runtime.run(loans(tmp_path, 8, 4), log, model=server.profile(tmp_path), method="notes", name="notes")
        swapped = runtime.fork(log, "notes", at="late", name="new", model=server.profile(tmp_path, "new"))
        blind = runtime.fork(log, "notes", at="early", name="blind", method="blind")
        taught = runtime.fork(log, "blind", at="late", name="taught", method="notes")
    turns = 2 * (8 + 4)
    assert [score.usage.calls for score in (swapped, blind, taught)] == [turns + 2, 2 * turns, turns + 4]


def test_a_failed_update_pauses_the_stream_and_resume_pays_only_for_what_is_left(tmp_path):
    with ModelServer(lambda seen: copycat(seen) if seen.tools else Raw(500)) as server:
        model = server.profile(tmp_path, retries=0)
        (score,) = runtime.run(loans(tmp_path, 4, 2), tmp_path / "log.db", model=model, method="notes")
        assert [error.place for error in score.errors] == ["early/serve/3/update/notes"]
        server.script = copycat
        (score,) = runtime.resume(tmp_path / "log.db")
    assert (score.status, score.errors, len(server.answered)) == ("finished", [], 2 * 12 + 2)
