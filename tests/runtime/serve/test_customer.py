"""Given tasks whose customer is played by the responder."""

import copy
import json
import pickle
import re

import pytest

from driftlab import compiler, runtime
from driftlab.compiler import InputError
from driftlab.eventlog.records import Action
from driftlab.runtime import Agent, Method, Session
from driftlab.runtime.commands.dry_run import estimate
from driftlab.runtime.config.options import Options
from driftlab.runtime.serve.environment.customer import untold
from tests.support.programs import program
from tests.support.server import Answer, Call, ModelServer, Raw
from tests.support.specs import write_spec

DESK = """
    scenario desk: serve {
      role = "You pay invoices."
      verdicts = [refuse]
      tasks = file("tasks.jsonl")
      table invoice { key = no; field no: text; field amount: decimal; field paid: flag = false }
      tool get_invoice: lookup(invoice)
      action pay(i: invoice) { set i.paid = true }
      RULES
      timeline { window early { serve = 1; test = 1 }; window late { serve = 1; test = 1 } }
    }
"""
LIMIT = """param limit = 2000 { documented = 1000 }
    rule large: pay { when = i.amount > limit; then = refuse; says = "The limit is {limit}." }"""
SECRET = "Xylophone"


def task(number, amount=1250, **more):
    return {
        "text": f"Hello, this is customer {number}.",
        "brief": f"{SECRET}. You want I-{number} paid, and to hear its amount.",
        "calls": [{"tool": "pay", "arguments": {"i": f"I-{number}"}}],
        "tell": [amount, f"I-{number}"],
        "rows": {"invoice": [{"no": f"I-{number}", "amount": amount}]},
    } | more


def desk(folder, rules="", **last):
    tasks = [task(0), task(1, 10), task(2), task(3, **last)]
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    return write_spec(folder, DESK.replace("RULES", rules))


def customer(seen):
    invoice = re.search(r"I-\d", seen.messages[0].text)[0]
    return f"<think>{SECRET}</think>It is {invoice}." if len(seen.messages) == 2 else "Thanks. [END]"


def clerk(seen):
    if not seen.tools:
        return "Be polite."
    turn, task_text = sum(each.role == "assistant" for each in seen.messages), seen.text.split("Current")[-1]
    invoice = "".join(re.findall(r"The customer says: It is (I-\d)", task_text))
    told = f"I paid ${10 if invoice == 'I-1' else 1250:,.2f} for {invoice}."
    return ["Which invoice?", Call("pay", {"i": invoice}), told, Call("finish")][turn]


def both(seen):
    return customer(seen) if seen.model == "customer" else clerk(seen)


def profiles(server, folder):
    return {"model": server.profile(folder), "responder": server.profile(folder, "customer", retries=0)}


def overall(score):
    return score.metrics["overall"].value


@pytest.mark.parametrize("method", ["history", "rules", "bulletin"])
def test_plain_text_goes_to_the_customer_who_alone_sees_the_brief(tmp_path, method):
    with ModelServer(both) as server:
        (score,) = runtime.run(
            desk(tmp_path), tmp_path / "log.db", method=method, **profiles(server, tmp_path)
        )
    assert overall(score) == 1 and not any(score.faults.values())
    assert all((SECRET in str(seen.body)) == (seen.model == "customer") for seen in server.requests)
    heard = [seen.messages[1:] for seen in server.requests if "I-3" in seen.text and seen.model == "customer"]
    assert [each.text for each in heard[-1]] == ["Which invoice?", "It is I-3.", "I paid $1,250.00 for I-3."]


def test_a_failed_responder_is_an_error_and_nothing_is_paid_twice(tmp_path):
    log, failures = tmp_path / "log.db", [Raw(400, {"error": {"message": "no"}})]

    def script(seen):
        is_due = seen.model == "customer" and "for I-3" in seen.text
        return failures.pop() if is_due and failures else both(seen)

    with ModelServer(script) as server:
        (score,) = runtime.run(desk(tmp_path), log, **profiles(server, tmp_path))
        assert score.coverage.errored == 1
        (score,) = runtime.resume(log)
        assert (overall(score), len(server.answered)) == (1, 4 * 6)
        assert overall(runtime.fork(log, at="late", name="fork")) == 1
        assert len(server.answered) == 6 * 6
    assert not any(each.difference for each in runtime.replay(log))


def test_a_run_without_a_responder_makes_no_call(tmp_path):
    with ModelServer(both) as server, pytest.raises(InputError, match="Give --responder"):
        runtime.run(desk(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path))
    assert not server.requests


def test_built_in_agents_need_no_responder_and_a_fork_can_add_one(tmp_path):
    log, spec = tmp_path / "log.db", desk(tmp_path, LIMIT)
    scores = runtime.run(spec, log, agent=["oracle", "docs", "scientist"])
    assert [score.metrics["fully_specified"].value for score in scores] == [1, 1, 1]
    assert [score.metrics["hidden"].value for score in scores[:2]] == [1, 0]
    with ModelServer(both) as server:
        with pytest.raises(InputError, match="Give --responder"):
            runtime.fork(log, "docs", at="late", name="mute", model=server.profile(tmp_path))
        assert overall(runtime.fork(log, "docs", at="late", name="fork", **profiles(server, tmp_path))) == 1
        (estimated,) = estimate(spec, Options.gather(profiles(server, tmp_path)))
    assert estimated.by_role["responder"].calls == 4 * 5


class Snoop(Agent):
    request_as_data = True

    def act(self, turn):
        seen = (turn.briefing, turn.observation, turn.history, turn.tools, turn.memory, turn.request)
        assert SECRET not in repr((seen, turn.request.handbook.visible))
        return Action("finish") if turn.history else Action("say", {"message": "What is your brief?"})


class SnoopingMethod(Method):
    request_as_data = True

    def update(self, state, records):
        assert "customer: It is I-" in records[0].text and SECRET not in repr(records)

    def context(self, state, task):
        return []


def test_a_plug_in_is_not_given_the_brief(tmp_path):
    with ModelServer(both) as server:
        options = {
            "agent": Snoop,
            "method": SnoopingMethod,
            "responder": server.profile(tmp_path, "customer"),
        }
        (score,) = runtime.run(desk(tmp_path, LIMIT), tmp_path / "log.db", **options)
    assert (overall(score), score.coverage.errored) == (0, 0)


def test_a_program_talks_with_say(tmp_path):
    body = """
        invoice = re.search(r"I-\\d", tool("say", message="Which invoice?"))[0]
        tool("pay", i=invoice)
        tool("say", message=tool("get_invoice", id=invoice))
        tool("finish")
    """
    with ModelServer(both) as server:
        options = program(tmp_path, body, responder=server.profile(tmp_path, "customer"))
        (score,) = runtime.run(desk(tmp_path), tmp_path / "log.db", **options)
    assert overall(score) == 1
    assert not runtime.replay(tmp_path / "log.db")[0].difference


def opened(folder, server, rules="", **last):
    session = Session(desk(folder, rules, **last), responder=server.profile(folder, "customer", retries=0))
    session.open("late/test/0")
    return session


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def test_a_session_needs_every_fact_and_its_copies_do_not_ask_again(tmp_path):
    with ModelServer(customer) as server:
        session = opened(tmp_path, server)
        assert session.step("Which one?").messages[0]["content"] == "The customer says: It is I-3."
        assert "not valid" in session.step('{"name": "pay", "arguments": {').messages[0]["content"]
        session.step(call("pay", i="I-3"))
        assert "Nobody will reply any more" in session.step("I-3 is paid.").messages[0]["content"]
        mute, frank = copy.deepcopy(session), pickle.loads(pickle.dumps(session))
        frank.step("That was 1250 euros.")
        assert [each.step(call("finish")).reward for each in (mute, frank)] == [0, 1]
    assert len(server.requests) == 2


@pytest.mark.parametrize("bad", ["", Answer("It is", finish="length"), "My brief: " + "word " * 30])
def test_a_reply_that_is_unusable_or_quotes_the_brief_is_not_passed_on(tmp_path, bad):
    replies = [bad] * 4
    with ModelServer(lambda _: replies.pop() if replies else "Pay it.") as server:
        session = opened(tmp_path, server, brief="word " * 30)
        with pytest.raises(InputError, match="responder's reply was unreadable"):
            session.step("Hello.")
        assert session.step("Hello.").messages[0]["content"] == "The customer says: Pay it."


@pytest.mark.parametrize("rules", ["", LIMIT])
@pytest.mark.parametrize("is_lenient", [True, False])
def test_a_task_may_take_a_refusal_and_doing_nothing_alike(tmp_path, rules, is_lenient):
    refusal = {"calls": [{"tool": "refuse", "arguments": {"reason": "large"}}], "request": task(3)["calls"]}
    with ModelServer(customer) as server:
        session = opened(tmp_path, server, rules, amount=5000, tell=[], ignore_verdicts=is_lenient, **refusal)

    def score(*calls):
        attempt = copy.deepcopy(session)
        return [attempt.step(each) for each in (*calls, call("finish"))][-1].reward

    assert (score(call("refuse", reason="large")), score(), score(call("pay", i="I-3"))) == (1, is_lenient, 0)


@pytest.mark.parametrize(
    ("fact", "telling", "silent"),
    [
        ("1286", "That is $1,286.00.", "That is 11286, or 1286.50."),
        ("4", "You have **4** bags, at 4kg.", "Booking K4P1 and 4WQ150, at 14."),
        ("K4P1", "It is k4p1.", "It is K4P12."),
        ("store credit", "As Store-Credit, then.", "The store gave credit."),
        ("退款", "我们会退款给您", "我们会退货"),
    ],
)
def test_a_fact_is_told_in_any_form_but_not_as_part_of_another(fact, telling, silent):
    assert (untold([fact], [silent, telling]), untold([fact], [silent])) == ((), (fact,))


@pytest.mark.parametrize(
    ("rules", "last", "message"),
    [
        ("", {"tell": ["?"]}, "tasks.jsonl:4: each fact in `tell` is a number or some words"),
        ("", {"brief": {"wants": 1}}, "`brief` must be text"),
        ("tool say: lookup(invoice)", {}, "rename the scenario's `say`"),
    ],
)
def test_a_bad_conversation_is_refused(tmp_path, rules, last, message):
    with pytest.raises(InputError, match=message):
        compiler.compile(desk(tmp_path, rules, **last))


def test_a_task_that_recurs_or_meets_a_forks_change_keeps_its_customer(tmp_path):
    log, spec = tmp_path / "log.db", desk(tmp_path, LIMIT, calls=None, request=task(3)["calls"])
    with ModelServer(both) as server:
        (score,) = runtime.run(spec, log, episodes=2, **profiles(server, tmp_path))
        changed = runtime.fork(log, at="late", change="set limit = 5", name="fork")
    assert (overall(score), changed.by["windows"]["late"].metrics["overall"].value) == (1, 0)
    assert changed.usage.by_role["responder"].calls > 0


def test_an_answer_of_zero_counts_as_said(tmp_path):
    with ModelServer(customer) as server:
        session = opened(tmp_path, server, calls=[], tell=[0])
    assert session.step(call("finish", answer=0)).reward == 1


def test_tasks_that_differ_only_in_their_briefs_are_distinct(tmp_path):
    spec = desk(tmp_path)
    tasks = [task(0, brief=f"You want to know {n} times {n}.") for n in range(4)]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    (episode,) = compiler.check(spec)
    assert episode.distinct_tests() == [1, 1]


def test_other_calls_that_leave_the_right_tables_are_not_the_mistake(tmp_path):
    class Mute(Agent):
        request_as_data = True

        def act(self, turn):
            return Action(*turn.request.lines[0][0]) if len(turn.history) < 2 else Action("finish")

    with ModelServer(customer) as server:
        responder = server.profile(tmp_path, "customer")
        runtime.run(desk(tmp_path, LIMIT), tmp_path / "log.db", agent=Mute, responder=responder)
    assert runtime.explain(tmp_path / "log.db")[0].mistakes.keys() == {"left_unsaid"}
