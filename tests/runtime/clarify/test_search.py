"""The three search engines, against files and loopback servers."""

import pytest

from driftlab import runtime
from driftlab.eventlog.records import Hit
from driftlab.runtime import Action
from tests.support.clarify import SPEC, SearchServer, answer, play, write_lines
from tests.support.specs import write_spec

KEY = "s3rper0123456789key"
PAGES = [
    {"title": "Quill Bridge", "text": "A stone bridge of nine arches.", "url": "pages/quill"},
    {"title": "Mill Bridge", "text": "Nine iron girders, and no arches."},
    {"id": 3, "contents": "青石塔是一座七层的古塔。"},
    {"title": "Almanac", "text": "filler " * 900 + "a lighthouse " + "filler " * 900},
]


@pytest.fixture
def searching(tmp_path, monkeypatch):
    """Search once, and give the run's scores and what the agent then saw."""
    monkeypatch.setattr("driftlab.runtime.models.http._FIRST_BACK_OFF_SECONDS", 0.001)

    def search(query, engine=None, server=None, **options):
        if engine == "serper":
            monkeypatch.setenv("SERPER_API_KEY", KEY)
            monkeypatch.setenv("SERPER_BASE_URL", server.url)
        address = server.url if engine == "searxng" else engine
        actions = (Action("search", {"query": query}), answer("x"))
        result, seen = play(write_spec(tmp_path, SPEC), tmp_path, *actions, search=address, **options)
        return result, seen[-1].hits

    return search


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("stone arches", ["Quill Bridge", "Mill Bridge"]),
        ('"nine arches"', ["Quill Bridge"]),
        ('arches -"quill bridge"', ["Mill Bridge"]),
        ('"stone', ["Quill Bridge"]),
        ("七层古塔", ["3"]),
        ("zeppelin", []),
    ],
)
def test_a_corpus_is_ranked_by_bm25(searching, tmp_path, query, titles):
    _, hits = searching(query, corpus=write_lines(tmp_path / "pages.jsonl", PAGES))
    assert [hit.title for hit in hits] == titles


def test_a_long_page_is_cut_to_the_part_that_matches(searching, tmp_path):
    _, (hit,) = searching("lighthouse", corpus=write_lines(tmp_path / "pages.jsonl", PAGES))
    assert "a lighthouse" in hit.text
    assert len(hit.text) < 1100


def test_generated_pages_come_five_at_a_time(searching):
    _, hits = searching('"is dry"')
    assert len(hits) == 5
    assert all("is dry (damp: no)" in hit.text and "rent" not in hit.text for hit in hits)


def test_serper_gets_its_key_which_the_log_never_does(searching, tmp_path):
    organic = [{"title": "A", "link": "a", "snippet": f"echo {KEY}"}, *[{"title": "B", "link": "b"}] * 9]
    with SearchServer({"organic": organic}) as server:
        _, hits = searching("桥 bridge", "serper", server)
    ((path, arguments, headers),) = server.seen
    assert (path, arguments, headers["x-api-key"]) == ("/search", {"q": "桥 bridge", "num": 5}, KEY)
    assert hits == (Hit("A", "echo [redacted]", "a"), *[Hit("B", "", "b")] * 4)
    assert KEY.encode() not in (tmp_path / "runs.db").read_bytes()


def test_a_query_cannot_give_searxng_commands(searching):
    with SearchServer({"results": []}) as server:
        searching("!!w tea! :fr !! a:b", "searxng", server)
    assert server.seen[0][1]["q"].split() == ["w", "tea!", "fr", "a:b"]


def test_searxng_results_are_recorded_so_replay_needs_no_network(searching, tmp_path):
    body = {
        "results": [{"title": "A", "url": "a", "content": "c"}],
        "unresponsive_engines": [["x", "timeout"]],
    }
    with SearchServer(body) as server:
        _, hits = searching("a & b", "searxng", server)
    assert (server.seen[0][:2], hits) == (
        ("/search", {"q": "a & b", "format": "json"}),
        (Hit("A", "c", "a"),),
    )
    (replayed,) = runtime.replay(tmp_path / "runs.db")
    assert (replayed.steps, replayed.difference) == (2, None)


@pytest.mark.parametrize(
    ("engine", "body"),
    [("serper", {"organic": []}), ("serper", {"searchParameters": {}}), ("searxng", {"results": []})],
)
def test_finding_nothing_is_a_result(searching, engine, body):
    with SearchServer(body) as server:
        result, hits = searching("x", engine, server)
    assert (result.status, hits) == ("finished", ())


@pytest.mark.parametrize(
    ("engine", "status", "body", "words"),
    [
        ("serper", 500, f"no luck with {KEY}", "no luck with [redacted]"),
        ("serper", 200, {"message": "oops"}, "no list of results"),
        ("serper", 400, {"message": "Not enough credits"}, "the credit is spent"),
        ("serper", 403, {"message": "Unauthorized."}, "the key is missing, wrong"),
        ("searxng", 200, "<html>", "not a JSON object"),
        ("searxng", 200, {"results": [], "unresponsive_engines": [["x", "CAPTCHA"]]}, "CAPTCHA"),
        ("searxng", 403, "Forbidden", "`search.formats`"),
    ],
)
def test_a_failed_service_is_never_scored_and_resume_retries_it(
    searching, tmp_path, engine, status, body, words
):
    with SearchServer(body, status) as server:
        result, _ = searching("x", engine, server)
        assert (result.status, result.metrics["accuracy"].value) == ("incomplete", None)
        assert words in (result.stopped or result.errors[0].message)
        server.status, server.body = 200, {"organic": [], "results": []}
        assert runtime.resume(tmp_path / "runs.db")[0].status == "finished"
    assert KEY.encode() not in (tmp_path / "runs.db").read_bytes()
