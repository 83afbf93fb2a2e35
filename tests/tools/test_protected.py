"""Protected questions, and all that quotes them, leave a log only when that is asked for."""

import json

import pytest

from driftlab import runtime
from tests.support.clarify import encrypted, questions, write_lines
from tests.support.cli import driftlab
from tests.support.server import Call, ModelServer, Raw

TABLES = ("tasks", "calls", "events", "transcripts")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Of three protected questions one is scored, one errors and one pauses the run. The first is open."""
    folder = tmp_path_factory.mktemp("protected")

    def entry(id, word):
        return {"id": id, "question": f"{word} {id}?", "answer": word, "context": f"It is {word}."}

    def quoting(seen):
        if not seen.tools:
            return "no"
        word = "SECRET" if "SECRET" in seen.text else "OPEN"
        for id, status in (("errors", 400), ("pauses", 401)):
            if f"SECRET {id}" in seen.text:
                return Raw(status, {"error": {"message": "Cannot take SECRET."}})
        turns = [
            f"Hmm, {word}.",
            Call("search", {"query": word}),
            Call("ask", {"question": f"Is it {word}?"}),
            Call("answer", {"answer": f"not {word}", "confidence": 5}),
        ]
        return turns[sum(message.role == "assistant" for message in seen.messages)]

    entries = [
        entry("open", "OPEN"),
        *(encrypted(entry(id, "SECRET")) for id in ("fine", "errors", "pauses")),
    ]
    corpus = write_lines(folder / "pages.jsonl", [{"title": "SECRET", "text": "SECRET"}])
    with ModelServer(quoting) as server:
        roles = dict.fromkeys(("model", "judge", "responder"), server.profile(folder))
        (run,) = runtime.run(
            questions(folder, entries), folder / "log.db", corpus=corpus, concurrency=1, **roles
        )
    assert (run.coverage.scored, len(run.errors), "SECRET" in run.stopped) == (2, 1, True)
    return folder / "log.db"


@pytest.mark.parametrize(
    "command", [["report"], ["summary"], *(["export", "--table", table] for table in TABLES)], ids=str
)
def test_nothing_quotes_them_unless_it_is_asked_for(log, tmp_path, command):
    def written(*flags):
        output = tmp_path / f"out{len(flags)}.{'html' if command == ['report'] else 'csv'}"
        driftlab(*command, log, "-o", output, *flags)
        return "".join(
            path.read_text("utf-8") for path in (output.iterdir() if output.is_dir() else [output])
        )

    by_default = written()
    assert "SECRET" not in by_default and "OPEN" in by_default
    assert "SECRET" in written("--include-protected")


def test_their_scores_and_usage_are_exported_all_the_same(log, tmp_path):
    for name, flags in {"safe": [], "whole": ["--include-protected"]}.items():
        driftlab("export", log, "--table", "episodes", "-o", tmp_path / f"{name}.jsonl", *flags)
    rows = (tmp_path / "safe.jsonl").read_text("utf-8")
    assert rows == (tmp_path / "whole.jsonl").read_text("utf-8")
    assert [json.loads(row)["accuracy"] for row in rows.splitlines()] == [0, 0, None, None]
