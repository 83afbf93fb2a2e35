import dataclasses

import msgspec
import pytest

from driftlab import compiler, eventlog, runtime
from driftlab.eventlog import events
from driftlab.runtime import Action, Agent, Method
from driftlab.runtime.core.agent import Baseline
from driftlab.runtime.serve.scientist.agent import ServeScientist
from tests.support.serve import KETTLES
from tests.support.specs import write_spec

FERRY = """
    scenario ferry: serve {
      role = "You work a ferry's ramp."
      verdicts = [refuse]
      reasons = [too_heavy, no_room, dangerous]
      table haulier { rows = 12; field home: choice(north, south, isles) }
      table lorry {
        field haulier: haulier
        field tonnes: integer(2..40)
        field cargo: choice(timber, fuel, sheep, gas)
        field state: choice(waiting, aboard) = waiting
        field axles: integer(2..6) { shown = false }
        field secret_load: decimal = tonnes / axles { shown = false }
      }
      tool get_lorry: lookup(lorry)
      tool get_haulier: lookup(haulier)
      action board(l: lorry) { set l.state = aboard }
      param most = 20 { documented = 30 }
      param secret_cargo = [fuel, gas]
      rule too_heavy: board { when = l.tonnes > most; then = refuse; says = "The limit is {most} tonnes." }
      rule secret_rule: board {
        when = l.cargo in secret_cargo
        then = refuse; reason = dangerous
        says = "Not carried: {secret_cargo}."
        documented = false; active = false
      }
      task cross(l: lorry) { request = board(l); says = "Lorry {l} wants to board." }
      timeline {
        hidden = 50%
        window calm { serve = 24; test = 10 }
        change { introduce secret_rule; set most = 34 }
        window rough { serve = 50; test = 20 }
      }
    }
"""
NOTE = "given each request and the documents as data"


def compiled(folder, text=FERRY):
    return compiler.compile(write_spec(folder, text), seed=3)


@pytest.fixture(scope="module")
def ferry(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("spec"))


@pytest.fixture(scope="module")
def played(ferry, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "ferry.db"
    (score,) = runtime.run(ferry, log, agent="scientist")
    return log, score


def logged(log, run, kind):
    with eventlog.Log(log) as reader:
        (plan,) = reader.plan(run)
        tasks = reader.tasks(plan, kind)
        return {task: [event.data for event in tasks[task]] for task in plan.data.tasks if task in tasks}


def informedness(score):
    return score.metrics["informedness"].value


def test_it_learns_a_limit_its_change_and_a_new_rule_with_a_set_and_a_reason(played):
    _, score = played
    assert score.status == "finished"
    assert informedness(score) >= 0.85
    assert score.by["components"]["secret_rule"].metrics["hidden"].value >= 0.85
    assert any(NOTE in note for note in score.notes)


def test_without_feedback_it_follows_the_documents(ferry, tmp_path):
    (score,) = runtime.run(ferry, tmp_path / "log.db", agent="scientist", method="blind")
    assert (score.metrics["hidden"].value, score.metrics["fully_specified"].value) == (0, 1)


def test_a_fork_rebuilds_its_memory_and_the_log_replays(played):
    log, _ = played
    runtime.fork(log, "scientist", at="rough/serve/40", name="again")
    assert logged(log, "again", events.Acted) == logged(log, "scientist", events.Acted)
    assert [each.difference for each in runtime.replay(log)] == [None, None]


def test_a_resumed_run_acts_as_an_unbroken_one(ferry, played, tmp_path, monkeypatch):
    act = ServeScientist.act

    def failing(self, turn):
        if turn.briefing.time == 40 and turn.history:
            raise OSError("the power is out")
        return act(self, turn)

    with monkeypatch.context() as patch:
        patch.setattr(ServeScientist, "act", failing)
        assert runtime.run(ferry, tmp_path / "log.db", agent="scientist")[0].status != "finished"
    assert runtime.resume(tmp_path / "log.db")[0].status == "finished"
    assert logged(tmp_path / "log.db", "scientist", events.Acted) == logged(
        played[0], "scientist", events.Acted
    )


def test_it_learns_from_the_tasks_that_another_agent_played(ferry, tmp_path):
    runtime.run(ferry, tmp_path / "log.db", agent="docs")
    score = runtime.fork(tmp_path / "log.db", "docs", at="rough/serve/48", name="late", agent="scientist")
    # The documents' follower never tried a reason, so only the limit can be known by now.
    assert score.by["components"]["too_heavy"].metrics["hidden"].value > 0
    assert any(NOTE in note for note in score.notes)


def test_hidden_state_reaches_it_only_through_the_scores(ferry, played, tmp_path):
    (episode,) = ferry.only_split()
    hidden, replace = episode.hidden, msgspec.structs.replace
    calm, rough = hidden.windows
    # The same tasks, but the change never comes, and every tag says otherwise.
    tags = tuple(replace(tag, hidden=not tag.hidden, components=()) for tag in hidden.tags)
    unchanged = replace(hidden, windows=(calm, replace(rough, state=calm.state, edits=())), tags=tags)
    split = dataclasses.replace(ferry.only_split(), read=lambda: iter([replace(episode, hidden=unchanged)]))
    runtime.run(dataclasses.replace(ferry, splits=(split,)), tmp_path / "twin.db", agent="scientist")

    logs = (played[0], tmp_path / "twin.db")
    acts, twin_acts = (logged(log, "scientist", events.Acted) for log in logs)
    judged, twin_judged = (logged(log, "scientist", events.Judged) for log in logs)
    tasks = list(acts)
    parting = next(t for t in tasks if judged[t][0].judgement.score != twin_judged[t][0].judgement.score)
    assert parting.startswith("rough/serve")
    for task in tasks[: tasks.index(parting) + 1]:
        assert acts[task] == twin_acts[task]
    assert acts != twin_acts
    assert not issubclass(ServeScientist, Baseline)


def test_a_plug_in_can_ask_for_the_request_as_data_which_holds_nothing_hidden(ferry, tmp_path):
    requests, recorded = [], []

    class Obliging(Agent):
        request_as_data = True

        def act(self, turn):
            requests.append(turn.request)
            return Action("finish") if turn.history else Action(*turn.request.lines[0][0])

    class Noting(Method):
        request_as_data = True

        def update(self, state, records):
            recorded.extend(record.request for record in records)

        def context(self, state, task):
            return []

    (score,) = runtime.run(ferry, tmp_path / "log.db", agent=Obliging, method=Noting)
    assert 0 < score.metrics["overall"].value < 1
    assert any(NOTE in note for note in score.notes)
    assert recorded[0] == requests[0]

    visible = requests[0].handbook.visible
    assert requests[0].handbook.policy.values == {"most": 30}
    assert (visible.rows, visible.tasks) == ((), ())
    assert "secret" not in repr(visible)
    assert all(field.kind.bounds is None for table in visible.tables for field in table.fields)
    assert {row for request in requests for row in map(repr, request.stated)} == set()
    assert {tuple(call.action for call in request.lookups) for request in requests} == {
        ("get_lorry", "get_haulier")
    }


def test_a_plug_in_that_does_not_ask_gets_no_data_and_no_note(ferry, tmp_path):
    class Sly(Agent):
        def __init__(self):
            self.request_as_data = True  # too late for the note

        def act(self, turn):
            assert turn.request is None
            return Action("finish")

    (score,) = runtime.run(ferry, tmp_path / "log.db", agent=Sly)
    assert score.status == "finished"
    assert not any(NOTE in note for note in score.notes)


def test_it_uses_what_only_the_text_gives(tmp_path):
    text = FERRY.replace("tool get_lorry: lookup(lorry)", "").replace(
        "wants to board", "of {l.tonnes} tonnes, with {l.cargo}"
    )
    (score,) = runtime.run(compiled(tmp_path, text), tmp_path / "log.db", agent="scientist")
    assert informedness(score) >= 0.85


def test_it_judges_lines_in_order_on_what_the_earlier_ones_left(tmp_path):
    text = """
        scenario bar: serve {
          role = "You keep a bar's tabs."
          verdicts = [refuse]
          table tab { field owed: integer(0..60) }
          tool get_tab: lookup(tab)
          action pour(t: tab, price: integer) { set t.owed = t.owed + price }
          action cook(t: tab, price: integer) { set t.owed = t.owed + price }
          param most = 50 { documented = 80 }
          rule over: [pour, cook] { when = t.owed + price > most; then = refuse; says = "At most {most}." }
          task round(t: tab, a: integer(1..30), b: integer(1..30)) {
            request = in_order(pour(t, a), cook(t, b))
            says = "On {t}: a drink for {a}, then a dish for {b}."
          }
          timeline { window evening { serve = 24; test = 12 } }
        }
    """
    (score,) = runtime.run(compiled(tmp_path, text), tmp_path / "log.db", agent="scientist")
    assert informedness(score) >= 0.8


def test_it_finds_each_customers_taste(tmp_path):
    text = KETTLES.replace("serve = 2;", "serve = 9;")
    (score,) = runtime.run(compiled(tmp_path, text), tmp_path / "log.db", agent="scientist")
    assert score.metrics["hidden"].value == 1


@pytest.mark.parametrize(
    "taste",
    [
        "loves = [price]; likes = [volume > 1.8]; dislikes = [volume <= 1.8, body]",
        "loves = [volume]; likes = [body == glass]; dislikes = [price]; red_lines = [body == steel]",
    ],
)
def test_it_finds_at_which_values_an_attribute_is_liked(tmp_path, taste):
    text = KETTLES.replace("loves = [body];  likes = [quiet];  dislikes = [price]", taste)
    text = text.replace("first { serve = 2; test = 2", "first { serve = 8; test = 1")
    text = text.replace("second { serve = 2; test = 2", "second { serve = 30; test = 16")
    (score,) = runtime.run(compiled(tmp_path, text), tmp_path / "log.db", agent="scientist")
    assert score.metrics["hidden"].value >= 0.95


def test_it_guesses_an_amount_that_is_due(tmp_path):
    quote = """
        param fee = 50 { documented = 40 }
        document fares = "A crossing costs {fee}, and one more for each tonne."
        task quote(l: lorry) { answer = fee + l.tonnes; says = "What would lorry {l} pay?" }
        timeline {"""
    (score,) = runtime.run(
        compiled(tmp_path, FERRY.replace("timeline {", quote)), tmp_path / "log.db", agent="scientist"
    )
    assert score.by["components"]["fee"].metrics["hidden"].value == 1


@pytest.mark.parametrize("feedback", ["noise = 10%", "delay = 5; share = 70%"])
def test_it_still_learns_from_imperfect_feedback(tmp_path, feedback):
    text = FERRY.replace("timeline {", f"feedback {{ {feedback} }}\n timeline {{")
    (score,) = runtime.run(compiled(tmp_path, text), tmp_path / "log.db", agent="scientist")
    assert informedness(score) >= 0.6
