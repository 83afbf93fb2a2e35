"""The rules of play: modes, rounds, retries and the exact responder."""

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog.records import Fault
from driftlab.runtime import Action
from driftlab.runtime.clarify.environment import ClarifyEnvironment
from driftlab.runtime.clarify.settings import ClarifySettings
from tests.support.clarify import SPEC, answer, diligent, play, questions
from tests.support.server import ModelServer
from tests.support.specs import episodes_of, write_spec

SEARCH = Action("search", {"query": "damp"})


def ask(field, comparison, value):
    return Action("ask", {"field": field, "comparison": comparison, "value": value})


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path, SPEC)


@pytest.fixture
def hidden(spec):
    return episodes_of(spec)[0].hidden


@pytest.mark.parametrize(
    ("mode", "allowed"),
    [
        ("answer_only", "answer"),
        ("search_only", "search answer"),
        ("ask_only", "ask answer"),
        ("full", "search ask answer"),
        ("full_with_context", "search ask answer"),
        ("forced_ask", "search ask"),
    ],
)
def test_each_mode_allows_its_actions_and_refuses_the_others(spec, tmp_path, mode, allowed):
    for action in (SEARCH, ask("width", ">", 3), answer("x")):
        _, seen = play(spec, tmp_path, action, answer("x"), mode=mode, name=action.tool)
        assert seen[0].allowed == tuple(allowed.split())
        assert any(each.fault for each in seen[1:2]) == (action.tool not in allowed)


def test_the_last_round_allows_only_an_answer(spec, hidden, tmp_path):
    result, seen = play(spec, tmp_path, SEARCH, SEARCH, SEARCH, answer(hidden.answer), rounds=3)
    assert [(each.round, each.allowed) for each in seen[2:]] == [(3, ("answer",))] * 2
    assert seen[3].fault.message == "This is the last round, so search cannot be called. Call answer."
    assert (result.metrics["accuracy"].value, result.metrics["searches"].value) == (1, 2)


def test_forced_ask_keeps_the_rounds_that_its_asks_need(spec, tmp_path):
    wide = ask("width", ">", 3)
    actions = (answer("x"), SEARCH, SEARCH, wide, wide, answer("x"))
    result, seen = play(spec, tmp_path, *actions, mode="forced_ask", rounds=4, min_asks=2)
    assert [each.allowed for each in seen] == [("search", "ask")] * 2 + [("ask",)] * 3 + [("answer",)]
    assert result.faults == {"invalid": 2, "wrong": 1}


def test_three_retries_are_free_and_a_fourth_invalid_reply_loses_the_round(spec, tmp_path):
    result, seen = play(spec, tmp_path, answer("x", confidence=101), rounds=2)
    assert [(each.round, each.retry) for each in seen] == [(r, retry) for r in (1, 2) for retry in range(4)]
    assert (result.metrics["accuracy"].value, result.faults) == (0, {"invalid": 8})


def test_a_fourth_invalid_reply_ends_an_imported_question_except_under_the_former_rule(tmp_path):
    (episode, *_) = questions(tmp_path).only_split()

    def after_four_invalid_replies(**former):
        environment = ClarifyEnvironment(episode, ClarifySettings(mode="ask_only", former=former))
        step = environment.start()
        for _ in range(4):
            step = environment.step(step.state, Action("dance"))
        return step

    assert after_four_invalid_replies(lost_rounds=True).observation.round == 2
    ended = after_four_invalid_replies()
    assert (ended.correct, ended.answer, ended.faults) == (False, None, {"invalid": 4})


def test_under_the_former_rule_a_value_that_does_not_exist_gets_a_no(spec):
    environment = ClarifyEnvironment(episodes_of(spec)[0], ClarifySettings(former={"unchecked_asks": True}))
    for action in (ask("paint", "==", "greens"), ask("owner", "==", "Lee")):
        assert environment.step(environment.start().state, action).observation.response == "no"


@pytest.mark.parametrize("imported", [True, False])
def test_only_imported_questions_get_the_published_demands(spec, tmp_path, imported):
    with ModelServer(diligent) as server:
        roles = dict.fromkeys(("model", "judge", "responder"), server.profile(tmp_path))
        source = questions(tmp_path) if imported else spec
        runtime.run(source, tmp_path / "runs.db", mode="ask_only", limit=1, **roles)
    prompt = server.requests[0].text
    assert ("Gather evidence" in prompt, "confirm a candidate's name" in prompt) == (imported, imported)


def test_an_overflow_ends_the_question_at_once(spec, tmp_path):
    result, seen = play(spec, tmp_path, Action("", fault=Fault("overflow", "Too long.")))
    assert (len(seen), result.status, result.faults) == (1, "finished", {"overflow": 1})


def test_the_exact_responder_knows_the_fields_with_says_and_nothing_else(spec, hidden, tmp_path):
    values, width = hidden.values, int(hidden.values["width"])
    expected = [
        (ask("width", "<=", width), "yes"),
        (ask("width", "<", f"{width} m"), "no"),
        (ask("Width", ">", width - 0.5), "yes"),
        (ask("paint", "==", values["paint"].upper()), "yes"),
        (ask("paint", "!=", values["paint"]), "no"),
        (ask("damp", "==", True), values["damp"]),
        (ask("damp", "!=", "False"), values["damp"]),
        (ask("owner", "contains", values["owner"].split()[1]), "yes"),
        (ask("owner", "==", values["owner"].split()[1]), "unknown"),
        (ask("owner", "==", "Cy Ito" if values["owner"] != "Cy Ito" else "Bo Lee"), "no"),
        (ask("rent", ">", 0), "unknown"),
        (ask("name", "==", hidden.answer), "unknown"),
    ]
    _, seen = play(spec, tmp_path, *(action for action, _ in expected), answer("x"), rounds=20)
    assert [each.response for each in seen[1:]] == [response for _, response in expected]


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (ask("paint", "<", "red"), "has no order"),
        (ask("paint", "==", "greens"), "always one of: red, dark_red, green."),
        (ask("paint", "contains", "blue"), "always one of"),
        (ask("width", ">", "3 or 4"), "one plain number"),
        (ask("width", "contains", 3), "contains nothing"),
        (Action("ask", {"question": "Is it red?"}), "lacks `field`"),
        (Action("search", {"query": " "}), "1 to 10,000 characters"),
    ],
)
def test_bad_arguments_are_named(spec, tmp_path, action, words):
    _, seen = play(spec, tmp_path, action, answer("x"))
    assert words in seen[1].fault.message


@pytest.mark.parametrize(
    ("form", "right"), [("{}", 1), (' the "{}". ', 1), ("**{}**", 1), ("not {}", 0), ("{}0", 0), ("{}.5", 0)]
)
def test_an_answer_is_compared_exactly_but_for_case_and_punctuation(spec, hidden, tmp_path, form, right):
    result, _ = play(spec, tmp_path, answer(form.format(hidden.answer.upper())))
    assert result.metrics["accuracy"].value == right


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mode": "forced_ask", "rounds": 5}, "needs 6 rounds"),
        ({"mode": "forced_ask", "min_asks": 10}, "needs 11 rounds"),
        ({"min_asks": 2}, "needs --mode forced_ask"),
        ({"mode": "ful"}, "Did you mean `full`"),
        ({"search": None}, "a search engine"),
        ({"search": "local"}, "a search engine"),
        ({"responder": None}, "a responder"),
        ({"judge": None}, "a grader"),
        ({"search": "google"}, "--search takes"),
        ({"search": "serper"}, "SERPER_API_KEY"),
        ({"search": "http://me:secret@127.0.0.1:1"}, "no user name"),
        ({"corpus": "absent.jsonl"}, "not both"),
        ({"search": None, "corpus": "absent.jsonl"}, "cannot be read"),
        ({"search": None, "corpus": "questions.jsonl"}, "questions.jsonl:1: `text` is missing"),
        ({"model": None, "agent": "scientist"}, "only generated questions"),
    ],
)
def test_what_cannot_be_played_is_refused_before_any_call(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SERPER_API_KEY", raising=False)
    with ModelServer(diligent) as server:
        playable = dict.fromkeys(("model", "judge", "responder"), server.profile(tmp_path))
        with pytest.raises(InputError, match=words) as caught:
            runtime.run(questions(tmp_path), "runs.db", **playable | {"search": server.url} | options)
    assert not server.requests
    assert "secret" not in str(caught.value)
