"""A serve domain beyond the bundled ones needs only a spec."""

from pathlib import Path

from driftlab import compiler, runtime

SPEC = Path(__file__).with_name("observatory.drift")


def test_the_oracle_is_always_right_and_the_documents_only_where_nothing_is_hidden(tmp_path):
    dataset = compiler.compile(SPEC)
    (episode,) = dataset.only_split()
    tested = [placed for placed in episode.stream() if placed.phase == "test"]
    assert {placed.task.kind for placed in tested} == {"single", "ranked", "batch", "quote"}
    assert {name for p in tested if p.tag.hidden for name in p.tag.components} == {
        "too_long",
        "student_radio",
    }

    scores = runtime.run(dataset, tmp_path / "runs.db", agent=["oracle", "docs"])

    found = {s.name: (s.metrics["hidden"].value, s.metrics["fully_specified"].value) for s in scores}
    assert found == {"oracle": (1, 1), "docs": (0, 1)}
