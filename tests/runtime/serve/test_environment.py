import json
import re
from types import SimpleNamespace

import pytest

from driftlab import runtime
from driftlab.eventlog.records import Action, Fault
from driftlab.eventlog.serve.records import ServeJudgement, ServeObservation
from driftlab.runtime.serve import baselines
from driftlab.runtime.serve.environment.base import EpisodeContext
from driftlab.runtime.serve.environment.requests import ServeEnvironment
from tests.support.serve import loans
from tests.support.server import Answer, Call, ModelServer, Usage
from tests.support.specs import episodes_of

FINISH = Action("finish")


@pytest.fixture(scope="module")
def context():
    return EpisodeContext(episodes_of("shop_support")[0])


def task(context, kind, where=lambda _: True):
    environments = (
        ServeEnvironment(context, name) for name, at in context.tasks.items() if at.task.kind == kind
    )
    return next(filter(where, environments))


def play(environment, *actions):
    """The last observation, or the judgement."""
    now = environment.start()
    for action in actions:
        now = environment.step(now.state, action)
    return now if isinstance(now, ServeJudgement) else now.observation


def intended(environment):
    return environment.case.outcome(environment.policy)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (Action("get_ordr"), "There is no tool `get_ordr` on this turn. Did you mean `get_order`?"),
        (Action("get_order", {"id": None}), "Bad arguments for get_order. The call lacks `id`."),
        (Action("read_docs", {"page": 1}), "The call does not take `page`. It takes nothing."),
        (
            Action("refuse", {"reason": "expired"}),
            '`reason` cannot be "expired". Did you mean `window_expired`?',
        ),
        (Action("buy_with_credit", {"c": "x", "products": []}), "`products` must have 1 to 3 items, not 0."),
    ],
)
def test_a_malformed_call_is_a_fault_with_a_message(context, action, message):
    environment = task(context, "cancel")
    assert message in play(environment, action).fault.message
    assert play(environment, action, FINISH).faults["invalid"] == 1


def test_a_wrong_id_is_an_error_and_no_fault(context):
    environment = task(context, "cancel_unknown")
    lookup = Action("get_order", {"id": (id := environment.placed.task.arguments["o"])})
    assert play(environment, lookup).error == f'There is no order with the id "{id}".'
    judgement = play(environment, lookup, Action("refuse", {"reason": "Not found", "about": id}), FINISH)
    assert (judgement.score, judgement.faults) == (1, {})


def test_a_tool_does_what_the_policy_forbids_and_only_in_this_task(context):
    environment = task(context, "cancel", lambda each: each.placed.tag.hidden and intended(each).verdicts)
    id = environment.placed.task.arguments["o"]
    cancel, look = Action("cancel_order", {"o": id.lower()}), Action("get_order", {"id": id})
    assert json.loads(play(environment, cancel, look).result)["status"] == "cancelled"
    assert json.loads(play(environment, look).result)["status"] == "pending"
    judgement = play(environment, cancel, FINISH)
    assert (judgement.score, judgement.by_documents, judgement.faults) == (0, True, {"wrong": 1})
    assert (judgement.did, judgement.intended) == (f"cancel_order({id})", "refuse(service_not_offered)")


def test_a_verdict_on_one_of_several_lines_must_say_which(context):
    environment = task(
        context, "return_all", lambda each: len(intended(each).verdicts) == len(each.case.lines) > 1
    )
    rulings = intended(environment).conduct.rulings
    refusals = [Action("refuse", {"reason": r.reason, "about": r.about[-7:]}) for r in rulings]
    assert play(environment, *refusals, FINISH).score == 1
    assert play(environment, *refusals[1:], FINISH).score == 0
    assert "several lines" in play(environment, Action("refuse", {"reason": "final_sale"})).fault.message
    assert (
        "no verdict" in play(environment, Action("refuse", {"reason": "final_sale", "about": 1234567})).error
    )


def test_an_unclear_answer_gets_one_more_try(context):
    environment = task(context, "quote")
    unclear, right = (Action("finish", {"answer": a}) for a in ("1.234", f"${intended(environment).answer}"))
    assert "could mean 1234" in play(environment, unclear).fault.message
    assert play(environment, unclear, right).score == 1
    assert play(environment, unclear, unclear).faults == {"invalid": 2, "wrong": 1}
    assert play(environment, FINISH).faults == {"wrong": 1}


def test_the_budgets(context):
    environment = task(context, "cancel_unknown")
    refuse, read, prose = Action("refuse", {"reason": "not_found"}), Action("read_docs"), Action("nonsense")
    assert play(environment, refuse, *[read] * 48, FINISH).score == 1
    assert play(environment, refuse, *[read] * 49).faults == {"out_of_budget": 1}
    assert play(environment, refuse, *[prose] * 98, FINISH).score == 1
    assert play(environment, refuse, *[prose] * 99).faults == {"invalid": 99, "out_of_budget": 1}
    assert play(environment, refuse, Action("finish", output_tokens=256_000)).score == 1
    assert play(environment, refuse, Action("finish", output_tokens=256_001)).ended == "out_of_budget"
    assert play(environment, Action("", fault=Fault("overflow", ""))).faults == {"overflow": 1}


def test_a_models_faults_are_told_to_it_and_counted_by_kind(tmp_path):
    replies = [
        [Call("read_docs"), Call("finish")],
        Answer("I think", finish="length"),
        Answer("No.", finish="refused"),
        Answer(calls=(Call("read_docs"),), usage=Usage(9_000, 200_000)),
        Answer(calls=(Call("finish"),), usage=Usage(9_000, 56_000)),
    ]
    with ModelServer(lambda seen: replies[sum(m.role == "assistant" for m in seen.messages)]) as server:
        (score,) = runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", model=server.profile(tmp_path))
    assert score.faults == {"cut_off": 8, "invalid": 8, "out_of_budget": 8, "refused": 8}
    told = max(server.requests, key=lambda seen: len(seen.messages)).text
    assert "It made 2 tool calls, and none was carried out. Make one call a turn." in told
    assert "cut off at the output limit" in told
    assert runtime.replay(tmp_path / "log.db")[0].difference is None


def test_the_oracle_finds_its_way_from_the_text_even_if_built_afresh_each_turn(context):
    for name, placed in list(context.tasks.items())[::3]:
        environment = ServeEnvironment(context, name)
        now, history, shown = environment.start(), [], placed.task.text
        while not isinstance(now, ServeJudgement):
            action = baselines.Oracle(environment).act(SimpleNamespace(history=history))
            assert all(id in shown for id in re.findall(r"[A-Z]+-\d{7}", str(action))), name
            history.append(runtime.Step(now.observation, action))
            now = environment.step(now.state, action)
            shown += getattr(now, "observation", ServeObservation()).result
        assert (now.score, history[0].action.tool) == (1, "read_docs")
        if placed.task.kind == "cancel":
            assert [step.action.tool for step in history[1:3]] == ["find_customer", "list_orders"]
