import pytest

from driftlab import runtime
from driftlab.compiler.clarify.library import lookalikes
from tests.support import clarify
from tests.support.server import ModelServer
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


def reasons(tmp_path, actions, **options):
    class Scripted(runtime.Agent):
        def act(self, turn):
            return actions.pop(0)

    runtime.run(tmp_path / "sheds.drift", tmp_path / "log.db", agent=Scripted, limit=1, **options)
    return runtime.explain(tmp_path / "log.db", episode="0")[0].episodes[0].decisions[0].reasons


def test_a_reply_that_was_ignored_is_named(tmp_path):
    episode = episodes_of(write_spec(tmp_path, clarify.SPEC, "sheds.drift"))[0]
    library, width = episode.visible.library, episode.hidden.values["width"]
    other = next(
        p for p in lookalikes(library, episode.visible.clues) if library.facts(p)["width"].value != width
    )
    ask = runtime.Action("ask", {"field": "width", "comparison": "==", "value": width})
    found = reasons(
        tmp_path, [ask, runtime.Action("answer", {"answer": library.titles[other], "confidence": 9})]
    )
    assert f'A reply ruled it out. Asked "width == {width}": yes.' in found
    assert "Only asking" not in " ".join(found)


def test_a_right_title_that_the_grader_refused_is_said_to_be_right(tmp_path):
    target = episodes_of(write_spec(tmp_path, clarify.SPEC, "sheds.drift"))[0].hidden.answer
    with ModelServer(lambda _: "no") as server:
        answer = runtime.Action("answer", {"answer": target, "confidence": 9})
        found = reasons(tmp_path, [answer], judge=server.profile(tmp_path))
    assert found == ("That is the right title, but the grader did not accept it.",)
