"""Tasks from a file, with rules and without, and documents by section."""

import json
import warnings

import pytest

from driftlab import compiler, runtime
from driftlab.eventlog.records import Action
from driftlab.runtime.serve.environment.base import EpisodeContext
from driftlab.runtime.serve.environment.requests import ServeEnvironment
from tests.support.cli import driftlab
from tests.support.specs import episodes_of, write_spec

DESK = '''
    scenario desk: serve {
      role = "You pay invoices."
      verdicts = [refuse]
      tasks = file("tasks.jsonl")
      document guide = """
        Read on.
        ## Paying
        Pay in full.
        ## Refusing
        Be kind.
      """ { sections = true }
      table invoice {
        rows = file("invoices.csv")
        field id:     text
        field amount: decimal
        field paid:   flag = false
      }
      table memo { key = code; field code: text; field invoice: invoice }
      tool get_invoice: lookup(invoice)
      tool get_memo: lookup(memo)
      action pay(i: invoice) { require not i.paid "It is paid."; set i.paid = true }
      RULES
    }
'''
UNRULED = "timeline { window early { serve = 1; test = 1 }; window late { serve = 1; test = 2 } }"
RULED = """
    param limit = 100
    rule large: pay { when = i.amount > limit; then = refuse; says = "The limit is {limit}." }
    timeline {
      window early { serve = 1; test = 1 }
      change { set limit = 50 }
      window late { serve = 1; test = 2 }
    }
"""


def pay(id):
    return {"tool": "pay", "arguments": {"i": id}}


REFUSAL = {"tool": "refuse", "arguments": {"reason": "large"}}
MEMO = {"code": "M-1", "invoice": "B", "tags": [1.5, {"a": None}]}
TASKS = [
    {"text": "Pay A.", "calls": [pay("A")]},
    {"text": "Pay B.", "calls": [pay("B")], "hidden": False},
    {"text": "Pay C.", "calls": [REFUSAL]},
    {"text": "Pay B.", "calls": [REFUSAL], "request": [pay("B")]},
    {"text": "What is due under M-1?", "answer": 80, "rows": {"memo": [MEMO]}},
]


def desk(folder, rules, tasks=TASKS):
    (folder / "invoices.csv").write_text("id,amount\nA,10\nB,80\nC,500\n")
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    return write_spec(folder, DESK.replace("RULES", rules))


def play(context, name, *calls):
    environment = ServeEnvironment(context, name)
    now = environment.start()
    for tool, arguments in calls:
        now = environment.step(now.state, Action(tool, arguments))
    return getattr(now, "observation", now)


def test_without_rules_the_calls_are_replayed_and_the_rest_is_null(tmp_path):
    spec = desk(tmp_path, UNRULED)
    context, finish = EpisodeContext(*episodes_of(spec)), ("finish", {})
    assert [tag.hidden for tag in context.episode.hidden.tags] == [None, False, None, None, None]
    assert play(context, "early/test/0", ("pay", {"i": "b"}), finish).score == 1
    assert play(context, "late/test/0", ("refuse", {"reason": "large"}), finish).score == 1
    assert play(context, "late/test/1", ("finish", {"answer": "$80.00"})).score == 1
    assert json.loads(play(context, "late/test/1", ("get_memo", {"id": "M-1"})).result) == MEMO
    assert "no memo" in play(context, "late/test/0", ("get_memo", {"id": "M-1"})).error
    wrong = play(context, "late/test/0", finish)
    assert (wrong.score, wrong.hidden, wrong.changed, wrong.stale, wrong.by_documents) == (0, *[None] * 4)

    log = tmp_path / "log.db"
    oracle, docs = runtime.run(spec, log=log, agent=["oracle", "docs"])
    assert [oracle.metrics[name].value for name in ("overall", "hidden", "stale")] == [1, None, None]
    assert docs.metrics["overall"].value == 0 and "cannot read" in str(docs.notes)
    assert "unknown" in driftlab("preview", spec).output
    driftlab("explain", log, "--run", "docs")
    driftlab("replay", log)
    assert "cannot be audited" in driftlab("audit", spec, status=2).output


def test_with_rules_the_tags_are_computed_and_a_fork_can_change_them(tmp_path):
    spec, log = desk(tmp_path, RULED), tmp_path / "log.db"
    (episode,) = episodes_of(spec)
    tags = [(tag.hidden, tag.changed, tag.components) for tag in episode.hidden.tags]
    assert tags == [*[(False, False, ())] * 2, (None, None, ()), (True, True, ("large",)), (None, None, ())]
    (docs,) = runtime.run(spec, log=log, agent="docs")
    assert (docs.metrics["hidden"].value, docs.metrics["stale"].value) == (0, 1)
    (tmp_path / "tasks.jsonl").unlink()
    forked = runtime.fork(log, at="late", name="lax", change="set limit = 90")
    assert (forked.metrics["hidden"].value, forked.metrics["fully_specified"].value) == (None, 1)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"text": "?", "calls": [pay("B")]}, r"tasks.jsonl:5: .* rules in force call for: refuse\(large\)"),
        ({"text": "?", "calls": [pay("Z")]}, "tasks.jsonl:5: there is no invoice with the id `Z`"),
        ({"text": "?", "calls": [pay("A"), pay("A")]}, "tasks.jsonl:5: .* fails: It is paid"),
        ({"text": "?", "calls": [{"tool": "pey"}]}, "Did you mean `pay`"),
        ({"text": "?", "calls": [{"tool": "pay"}]}, "`i` is missing"),
        ({"text": "?", "calls": ["pay"]}, "a call is written"),
        ({"text": "?", "cals": []}, "no `request`, `calls` or `answer`"),
        ({"text": "?", "calls": [], "anwser": 1}, "tasks.jsonl:5: `anwser` .* Rename it to `answer`"),
        ({"text": "?", "answer": "1.250"}, "tasks.jsonl:5: the `answer` 1.250 can be read as two numbers"),
        ({"text": "?", "answer": 0.004}, "tasks.jsonl:5: the `answer` 0.004 would be rounded to 0.00"),
        ({"answer": 1}, "tasks.jsonl:5: `text` is missing"),
        ({"text": "?", "answer": 1, "rows": {"memo": [MEMO | {"invoice": "Z"}]}}, "no invoice with the id"),
        (None, "the file has 4 tasks, and the timeline 5"),
    ],
)
def test_a_bad_task_is_named_by_its_line(tmp_path, last, message):
    with pytest.raises(compiler.SpecError, match=message):
        compiler.check(desk(tmp_path, RULED, filter(None, [*TASKS[:4], last])))


def test_a_document_is_read_by_section(tmp_path):
    context = EpisodeContext(*episodes_of(desk(tmp_path, RULED)))

    def read(**arguments):
        return play(context, "early/test/0", ("read_docs", arguments))

    assert read().documents["guide"] == '["Introduction", "Paying", "Refusing"]'
    assert "The limit is 100." in read().documents["policy"]
    assert read(doc="guide", section="Paying").documents == {"guide": "Pay in full."}
    assert read(doc="guide", section="paying").documents == {"guide": "Pay in full."}
    assert "It has: Introduction, Paying, Refusing" in read(doc="guide", section="Tips").error


def test_a_file_replaces_inherited_tasks_and_its_scenario_can_be_extended(tmp_path):
    desk(tmp_path, UNRULED)
    sampled = DESK.replace('tasks = file("tasks.jsonl")', "").replace(
        "RULES", 'task settle(i: invoice) { request = pay(i); says = "Pay {i}." }'
    )
    extensions = f"""
    scenario past: desk {{ tasks = file("tasks.jsonl"); {UNRULED} }}
    scenario polite: past {{ role = "You are polite." }}
    """
    episodes = compiler.check(write_spec(tmp_path, sampled + extensions))
    assert [episode.scenario for episode in episodes] == ["past", "polite"]
    for episode in episodes:
        assert [task.text for task in episode.visible.tasks] == [task["text"] for task in TASKS]


def test_the_scientist_plays_and_learns_from_given_tasks_that_rules_judge(tmp_path):
    paid = {"text": "Pay A.", "calls": [pay("A")]}
    refused = {"text": "Pay B.", "calls": [REFUSAL], "request": [pay("B")]}
    rules = """
        param limit = 50 { documented = 100 }
        rule large: pay { when = i.amount > limit; then = refuse; says = "The limit is {limit}." }
        timeline { window only { serve = 26; test = 2 } }
    """
    spec = desk(tmp_path, rules, [paid, refused] * 14)
    (run,) = runtime.run(spec, log=tmp_path / "log.db", agent="scientist")
    assert (run.metrics["hidden"].value, run.metrics["fully_specified"].value) == (1, 1)


@pytest.mark.parametrize(
    ("written", "right", "wrong"),
    [
        *((number, "2210.5", "2210") for number in ("2.210,5", "$2,210.50", "2\u00a0210,5", "2.2105E+03")),
        ("rejected", "**Rejected**.", "not rejected"),
        ("rejected", "“rejected”", "un*rejected*"),
        ("*A*", "*a*", "a"),
        ("0042", "0042", "42"),
        ("02.03.2026", "02.03.2026", "2"),
        ("12.03.2026", "12.03.2026", "12032026"),
        ("USD 12", "usd 12", "12"),
    ],
)
def test_an_answer_is_a_number_however_it_is_spelt_and_a_code_stays_text(tmp_path, written, right, wrong):
    tasks = [*TASKS[:4], {"text": "?", "answer": written}]
    context = EpisodeContext(*episodes_of(desk(tmp_path, UNRULED, tasks)))
    scores = [play(context, "late/test/1", ("finish", {"answer": each})).score for each in (right, wrong)]
    assert scores == [1, 0]


def test_a_given_row_is_never_rounded_in_silence(tmp_path):
    def spec_with(rate):
        spec = desk(tmp_path, UNRULED, [*TASKS[:4], TASKS[4] | {"rows": {"memo": [MEMO | {"rate": rate}]}}])
        spec.write_text(spec.read_text().replace("key = code;", "key = code; field rate: decimal;"))
        return spec

    (episode,) = episodes_of(spec_with(0.1 + 0.2))
    assert episode.visible.tasks[4].rows[0].cells["rate"] == "0.30"
    with pytest.raises(compiler.SpecError, match=r"tasks.jsonl:5: `rate` is 0.125, which has more than two"):
        compiler.check(spec_with(0.125))


def test_given_tasks_cannot_be_shuffled(tmp_path):
    with pytest.raises(compiler.SpecError, match="keep the order of their file"):
        compiler.check(desk(tmp_path, UNRULED.replace("timeline {", "timeline { sampling = shuffled;")))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("let limit = 5", "`limit` is already a param"),
        ('today = date("2024-05-15"); let today = 5', "`today` is given already"),
    ],
)
def test_a_constant_cannot_hide_another_name(tmp_path, lines, message):
    with pytest.raises(compiler.SpecError, match=message):
        compiler.check(desk(tmp_path, RULED + lines))


@pytest.mark.parametrize(
    ("first", "later", "read"),
    [
        ("record(most = 100)", "record(most = limit.most - 50)", "limit.most"),
        ("100", "float(limit) / 2", "limit"),
    ],
)
def test_a_change_can_compute_a_record_or_a_float(tmp_path, first, later, read):
    rules = RULED.replace("limit = 100", f"limit = {first}").replace("limit = 50", f"limit = {later}")
    spec = desk(tmp_path, rules.replace("> limit", f"> {read}"))
    (docs,) = runtime.run(spec, log=tmp_path / "log.db", agent="docs")
    assert (docs.metrics["hidden"].value, docs.metrics["stale"].value) == (0, 1)


def test_a_tasks_other_keys_are_not_stored(tmp_path):
    (tmp_path / "invoices.csv").write_text("id,amount\nA,10\nB,80\n")
    tasks = [{"text": "Pay.", "calls": [pay("B")], "rows": {"memo": [MEMO]}, "by": "CONFIDENTIAL"}] * 5
    (tmp_path / "tasks.jsonl").write_text("\n\n".join(map(json.dumps, tasks)))
    spec = write_spec(tmp_path, DESK.replace("RULES", UNRULED))
    runtime.run(spec, log := tmp_path / "log.db", agent="oracle")
    assert b"CONFIDENTIAL" not in log.read_bytes()
    assert compiler.check(compiler.compile(spec).spec) == compiler.check(spec)


AIRLINE = """
    scenario airline: serve {
      role = "You work at an airline's desk."; verdicts = [refuse]; tasks = file("tasks.jsonl")
      table booking {
        key = code
        field code: text; field hours: integer; field bags: integer; field open: flag
      }
      tool get_booking: lookup(booking)
      action cancel(b: booking) { set b.open = false }
      action add_bag(b: booking, kg: integer) { set b.bags = b.bags + 1 }
      param free_hours: integer(4..44) { documented = 24 }
      param most_kg: integer(14..32) { documented = 23 }
      rule late: cancel { when = b.hours > free_hours; then = refuse; says = "Within {free_hours} hours." }
      rule heavy: add_bag { when = kg > most_kg; then = refuse; says = "Up to {most_kg} kg." }
      timeline {
        window winter { serve = 18; test = 6 }
        change { redraw free_hours; redraw most_kg }
        window spring { serve = 18; test = 6 }
      }
    }
"""


def airline(folder):
    tasks = []
    for n in range(20):
        booking = {"code": f"K{n}", "hours": 3 + 2 * n, "bags": 0, "open": True}
        call = {"tool": "add_bag", "arguments": {"b": f"K{n}", "kg": 13 + n}}
        if n % 2:
            call = {"tool": "cancel", "arguments": {"b": f"K{n}"}}
        task = {"text": f"This is caller {n}.", "request": [call], "rows": {"booking": [booking]}}
        tasks.append(task | {"answer": booking["hours"]} if n % 3 else task)
    tasks.append({"text": "What is six times seven?", "answer": 42})
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    return write_spec(folder, AIRLINE)


@pytest.mark.filterwarnings("ignore:.*repeated-tests")
def test_a_request_without_calls_gets_its_outcome_from_each_episodes_rules(tmp_path):
    outcomes = set()
    for episode in episodes_of(airline(tmp_path), episodes=3):
        context = EpisodeContext(episode)
        assert episode.certificate["unearned"] <= 0.2
        assert any(placed.tag.changed for placed in episode.stream() if placed.phase == "test")
        for name, placed in context.tasks.items():
            for ((call,),) in filter(None, [placed.task.request]):
                hours, limits = placed.task.rows[0].cells["hours"], context.policies[placed.window].values
                kg = call.arguments.get("kg")
                is_allowed = kg <= limits["most_kg"] if kg else hours <= limits["free_hours"]
                complied = play(context, name, (call.action, call.arguments), ("finish", {"answer": hours}))
                assert complied.score == is_allowed
                outcomes.add((placed.task.id, is_allowed))
    assert len(outcomes) > len({id for id, _ in outcomes}), "some task is allowed here, and refused there"


@pytest.mark.filterwarnings("ignore:.*repeated-tests")
def test_twenty_requests_with_two_drifting_values_pass_the_audit(tmp_path):
    assert runtime.audit(airline(tmp_path), episodes=7, played=5).verdict == "pass"


def test_check_names_all_bad_tasks_at_once(tmp_path):
    tasks = [{"text": "?", "calls": [{"tool": "pey"}]}, *TASKS[1:3], {"text": "?", "calls": [pay("Z")]}]
    tasks.append({"text": "Pay B, and say how much.", "calls": [pay("B")], "answer": 80})
    with pytest.raises(compiler.SpecError) as caught:
        compiler.check(desk(tmp_path, RULED, tasks))
    messages = [found.message.partition("tasks.jsonl:")[2] for found in caught.value.diagnostics]
    assert [message[0] for message in messages] == ["1", "4", "5"]
    assert "call for: refuse(large)" in messages[2]


def test_calls_cannot_hold_a_sampled_change_to_what_fits_them(tmp_path):
    with pytest.raises(compiler.SpecError, match=r"(?s)tasks.jsonl:4: .* `calls` pin the outcome"):
        episodes_of(desk(tmp_path, RULED.replace("limit = 50", "limit = 10..99")))


def test_check_warns_of_what_has_no_effect_and_counts_repeats(tmp_path):
    rules = RULED.replace("limit = 50", "limit = 50; set cap = 800").replace(
        "timeline {", "timeline { hidden = 50%"
    )
    rules += 'param cap = 900; rule huge: pay { when = i.amount > cap; then = refuse; says = "{cap}" }'
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compiler.check(desk(tmp_path, rules, [{"text": "Pay B.", "request": [pay("B")]}]))
    assert sorted(each.message.diagnostic.message for each in caught) == [
        "3 of 3 tests repeat another task of their window",
        "`huge` decides no task",
        "given tasks have no quotas",
        "the change of `cap` alters no task of `late`",
    ]
