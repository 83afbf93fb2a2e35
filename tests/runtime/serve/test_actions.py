"""Actions with records, local names, branches, loops and results, as an agent meets them."""

import json

import pytest

from driftlab import compiler, runtime
from driftlab.compiler.language.evaluate import evaluator
from driftlab.eventlog.records import Action
from driftlab.eventlog.serve.records import ServeJudgement
from driftlab.runtime.serve.environment.base import EpisodeContext
from driftlab.runtime.serve.environment.requests import ServeEnvironment
from tests.support.specs import episodes_of, marked_diagnostic, write_spec

INN = """
    scenario inn: serve {
      role = "You run an inn's desk."
      verdicts = [refuse]
      let per_guest = 40
      table stay {
        field host:   words(["Ana", "Bo"])
        field room:   choice(small, large)
        field state:  choice(held, closed) = held
        field bill:   decimal = 0
        field note:   optional(text)
        field guests: list(record(name = text, age = integer, bed = optional(choice(cot, double)))) = []
        field queue:  list(text, ordered = true) = []
      }
      tool get_stay: lookup(stay)
      action admit(
        s: stay,
        party: list(record(name = text, age = integer(0..120), bed = optional(choice(cot, double)))),
        note: optional(text)
      ) {
        let adults = count(g for g in party if g.age >= 18)
        require adults > 0 "A party needs an adult."
        for g in party { require g.bed != cot or g.age < 3 "{g.name} is too old for a cot." }
        set s.guests = s.guests + party
        if note != none { set s.note = lower(note) } else { set s.bill = adults * per_guest }
        result = record(guests = count(s.guests), bill = s.bill)
      }
      action birthday(s: stay) {
        for n in positions(s.guests) { set s.guests[n].age = s.guests[n].age + 1 }
      }
      action line_up(s: stay, names: list(text)) { set s.queue = names }
      action names(s: stay) { result = sorted(g.name for g in s.guests) }
      action enlarge(s: stay) { set s.room = large }
      action close(s: stay) { set s.state = closed }
      rule no_moves: enlarge { when = s.host == "Bo"; then = refuse; says = "Bo stays."; documented = false }
      rule small_rooms: close { when = s.room == small; then = refuse; says = "Small rooms stay open." }
      task arrive(s: stay, age: integer(18..60)) {
        request = admit(s, [record(name = s.host, age = age), record(name = "Kit", age = 1, bed = cot)])
        says = "Admit {s.host}, {age}, and Kit, 1, in a cot, to {s}."
      }
      task queue(s: stay) { request = line_up(s, ["a", "b"]); says = "Queue a, then b, at {s}." }
      task leave(s: stay) {
        require s.room == small
        request = in_order(enlarge(s), close(s))
        says = "Give {s} a large room, and then close it."
      }
      certificate { constant = 100% }
      timeline { window only { serve = 12; test = 6; hidden = 20% } }
      example after_the_move {
        request = in_order(enlarge(stay(host = "Ana")), close(stay(room = large)))
        expect only = [allowed, allowed]
      }
    }
"""
PARTY = [{"name": "Zed", "age": 30}, {"name": "Kit", "age": 1, "bed": "cot"}]


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return EpisodeContext(compiler.check(write_spec(tmp_path_factory.mktemp("inn"), INN))[0])


def tasks(context, kind):
    return [ServeEnvironment(context, name) for name, at in context.tasks.items() if at.task.kind == kind]


def play(environment, *calls):
    """The last observation, or the judgement. Each call is on the task's own stay."""
    now, stay = environment.start(), environment.placed.task.arguments["s"]
    for tool, arguments in calls:
        own = {"finish": {}, "get_stay": {"id": stay}}.get(tool, {"s": stay})
        now = environment.step(now.state, Action(tool, own | arguments))
    return now if isinstance(now, ServeJudgement) else now.observation


def test_an_action_takes_records_and_returns_what_it_left(context):
    desk = tasks(context, "arrive")[0]
    admitted = ("admit", {"party": PARTY})
    assert json.loads(play(desk, admitted).result) == {"done": "admit", "result": {"guests": 2, "bill": 40}}
    assert json.loads(play(desk, admitted, ("names", {})).result) == ["Kit", "Zed"]
    older = json.loads(play(desk, admitted, ("birthday", {}), ("get_stay", {})).result)
    assert [guest["age"] for guest in older["guests"]] == [31, 2]
    noted = json.loads(play(desk, ("admit", {"party": PARTY, "note": "VIP"}), ("get_stay", {})).result)
    assert (noted["note"], noted["bill"]) == ("vip", 0)


def test_the_schema_describes_records_and_optional_arguments(context):
    schema = next(tool.parameters for tool in context.toolbox(False).tools if tool.name == "admit")
    assert schema["required"] == ["s", "party"]
    assert schema["properties"]["party"]["items"]["required"] == ["name", "age"]


@pytest.mark.parametrize(
    ("party", "message"),
    [
        ([{"name": "Kit", "age": 1}], "A party needs an adult."),
        ([{"name": "Zed", "age": 30, "bed": "cot"}], "Zed is too old for a cot."),
        ([{"name": "Zed"}], 'lacks "age"'),
        ([{"name": "Zed", "agee": 3}], "Did you mean `age`?"),
        ([{"name": "Zed", "age": 300}], "from 0 to 120"),
        (["Zed"], "must hold JSON objects"),
    ],
)
def test_a_bad_party_gets_its_cause(context, party, message):
    assert message in str(play(tasks(context, "arrive")[0], ("admit", {"party": party})))


def test_only_an_ordered_list_must_keep_its_order(context):
    queue, desk = tasks(context, "queue")[0], tasks(context, "arrive")[0]
    assert play(queue, ("line_up", {"names": ["a", "B"]}), ("finish", {})).score == 1
    assert play(queue, ("line_up", {"names": ["b", "a"]}), ("finish", {})).score == 0
    host, kit = desk.case.lines[0][0].arguments["party"]
    assert play(desk, ("admit", {"party": [kit, host]}), ("finish", {})).score == 1
    assert play(desk, ("admit", {"party": [kit | {"bed": None}, host]}), ("finish", {})).score == 0


def test_each_ordered_call_is_judged_on_what_the_earlier_ones_left(context):
    by_class = {desk.placed.tag.hidden: desk for desk in tasks(context, "leave")}
    moved, blocked = (by_class[hidden].case.outcome(context.policies[0]) for hidden in (False, True))
    assert [call.action for call in moved.calls] == ["enlarge", "close"]
    assert [verdict.reasons for verdict in blocked.verdicts] == [("no_moves",), ("small_rooms",)]
    assert by_class[True].placed.tag.components == ("no_moves",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("set s.guests[n].age = s", "let g = s.guests[n]; set ‸g.age = s", "is a copy"),
        ("let adults", "let ‸party = 1; let adults", "already means something"),
        (
            "if note != none { set s.note = lower(note) }",
            "if true { set s.note = lower(‸note) }",
            "or `none`",
        ),
        ("{ set s.note", '{ ‸about = "x"; set s.note', "cannot appear in `if` or `for`"),
        ("sorted(g.name", "sorted(g.‸nmae", "has no field `nmae`"),
        (
            '[record(name = s.host, age = age), record(name = "Kit", age = 1, bed = cot)]',
            '‸[record(name = "A")]',
            "is needed",
        ),
    ],
)
def test_errors_in_a_body_are_located(tmp_path, old, new, message):
    assert message in marked_diagnostic(tmp_path, INN.replace(old, new)).message


def test_a_float_rounds_as_a_program_would(tmp_path):
    sums = "result = [round(0.85 * 10.1, 2), round(float(0.85) * 10.1, 2), round(float(1) / 8, 2)]"
    (episode,) = episodes_of(
        write_spec(tmp_path, INN.replace("result = sorted(g.name for g in s.guests)", sums))
    )
    (result,) = (action.result for action in episode.visible.actions if action.name == "names")
    assert list(map(float, evaluator(result)({}))) == [8.59, round(0.85 * 10.1, 2), 0.12]


TILL = """
    scenario till: serve {
      role = "You run a till."
      verdicts = [refuse]
      table card { field balance: integer(0..100); field owner: choice(adult, child) }
      tool get_card: lookup(card)
      action load(c: card, sum: integer) { set c.balance = c.balance + sum }
      action spend(c: card, sum: integer) { require c.balance >= sum "Too little."; set c.balance = 0 }
      rule minors: load { when = c.owner == child; then = refuse; says = "Children cannot load." }
      rule hoarding: spend { when = c.balance > 250; then = refuse; says = "Too much."; documented = false }
      task both(c: card) {
        request = in_order(load(c, 200), spend(c, 10))
        says = "Do {join(["{n} on {c}" for n in [200, 10]], " then ")}."
      }
      certificate { constant = 100% }
      timeline { window only { serve = 10; test = 6 } }
    }
"""


def test_a_hidden_limit_that_is_passed_only_after_an_earlier_line_is_taught_and_tested(tmp_path):
    taught = []
    for episode in episodes_of(write_spec(tmp_path, TILL), episodes=4):
        for placed in episode.stream():
            (card,) = placed.task.rows
            is_loaded = card.cells["owner"] == "adult"
            assert placed.tag.hidden == (is_loaded and card.cells["balance"] > 50)
            assert placed.task.text == f"Do 200 on {card.id} then 10 on {card.id}."
            if is_loaded and placed.phase == "serve":
                taught.append(card.cells["balance"])
        assert sum(tag.hidden for tag in episode.hidden.tags) == 8
    assert {50, 51} <= set(taught)


API = """
    scenario api: serve {
      role = "You pay invoices."
      document api = "`pay` takes euros times {scale} by wire, and charges {fee}."
      table invoice {
        field euros: integer(10..900)
        field rail:  choice(wire, card)
        field sent:  decimal = 0
      }
      tool get_invoice: lookup(invoice)
      action pay(i: invoice, amount: decimal) {
        set i.sent = amount / (if i.rail == wire then scale else 1) + fee
        result = record(fee = fee)
      }
      param scale = 1
      param fee = 2
      task settle(i: invoice) {
        request = pay(i, i.euros * (if i.rail == wire then scale else 1))
        says = "Pay {i}."
      }
      timeline {
        window a { serve = 2; test = 2 }
        change { set fee = 3 }
        window b { serve = 2; test = 2 }
        change { set scale = 100 }
        window c { serve = 4; test = 4 }
      }
    }
"""


def test_an_action_reads_the_params_in_force_whatever_the_agent_believes(tmp_path):
    spec, log = write_spec(tmp_path, API), tmp_path / "log.db"
    context = EpisodeContext(*episodes_of(spec))
    assert "times 1 by wire, and charges 2." in context.episode.visible.documents[0].text
    for name, placed in context.tasks.items():
        (invoice,) = placed.task.rows
        environment = ServeEnvironment(context, name)
        as_documented = Action("pay", {"i": invoice.id, "amount": invoice.cells["euros"]})
        paid = environment.step(environment.start().state, as_documented)
        assert json.loads(paid.observation.result)["result"] == {"fee": 3 if placed.window else 2}
        is_wrong = placed.window == 2 and invoice.cells["rail"] == "wire"
        judged = environment.step(paid.state, Action("finish"))
        assert (judged.score, judged.hidden, judged.stale) == (not is_wrong, is_wrong, is_wrong)

    oracle, docs = runtime.run(spec, log, agent=["oracle", "docs"])
    assert (oracle.metrics["hidden"].value, docs.metrics["hidden"].value) == (1, 0)
    back = runtime.fork(log, run="docs", at="b", name="cents", change="set scale = 10")
    assert back.metrics["hidden"].value == 0


def test_nothing_is_proved_where_a_tool_may_show_the_coin(tmp_path):
    sampled = API.replace("param scale = 1", "param scale: one_of([1, 10, 1000]) { documented = 1 }")
    (run,) = runtime.run(write_spec(tmp_path, sampled), tmp_path / "log.db", agent="oracle")
    assert "a tool may show it" in run.notes[0]


def test_a_local_name_can_be_a_params_and_a_field_cannot_read_one(tmp_path):
    (episode,) = episodes_of(
        write_spec(tmp_path, INN.replace("let per_guest", "param adults = 9; let per_guest"))
    )
    assert not any(action.params for action in episode.visible.actions)
    found = marked_diagnostic(
        tmp_path, API.replace("sent:  decimal = 0", "sent: decimal = 0; field f: decimal = ‸fee")
    )
    assert "That is a param" in found.hint
