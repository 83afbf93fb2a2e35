import pytest

from driftlab import runtime
from driftlab.compiler.clarify.library import lookalikes
from tests.support import clarify
from tests.support.specs import episodes_of, write_spec


@pytest.mark.parametrize("kind", ["lookalike", "ruled out", "no page"])
def test_a_wrong_answer_is_set_against_the_target(tmp_path, kind):
    spec = write_spec(tmp_path, clarify.SPEC, "sheds.drift")
    episode = episodes_of(spec)[0]
    library, target = episode.visible.library, episode.hidden.answer
    alike = [library.titles[page] for page in lookalikes(library, episode.visible.clues)]
    answer, expected = {
        "lookalike": (next(title for title in alike if title != target), "fits the question as well as"),
        "ruled out": (next(title for title in library.titles if title not in alike), "rules it out"),
        "no page": ("Nowhere", "No page has that title"),
    }[kind]

    class Hasty(runtime.Agent):
        def act(self, turn):
            return runtime.Action("answer", {"answer": answer, "confidence": 50})

    runtime.run(spec, tmp_path / "log.db", agent=Hasty, limit=1)
    (decision,) = runtime.explain(tmp_path / "log.db", episode="0")[0].episodes[0].decisions
    text = " ".join(decision.reasons)
    assert expected in text
    if kind == "lookalike":
        facts = library.facts(library.titles.index(answer))
        differing = [name for name, value in episode.hidden.values.items() if facts[name].value != value]
        assert differing
        assert all(
            f"{answer} has {name} = {facts[name].value}, and {target} has" in text for name in differing
        )
