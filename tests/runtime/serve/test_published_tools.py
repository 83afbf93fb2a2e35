"""Each tool of the imported scenarios, with each error and each difference between tiers."""

import json
from functools import cache

import pytest

from driftlab.compiler.importers.servelearn.convert import read_servelearn
from driftlab.eventlog.records import Action
from driftlab.runtime.serve.environment.base import EpisodeContext
from driftlab.runtime.serve.published import PublishedEnvironment
from tests.support.published import banking_world, entry, item, retail_world, write_scenario


class PlayedTask:
    """One task, called tool by tool. Arguments go by position."""

    def __init__(self, context, subject):
        name = next(name for name, at in context.tasks.items() if at.task.text.endswith(f"\n{subject}"))
        self.environment = PublishedEnvironment(context, name)
        self.now = self.environment.start()

    def __call__(self, tool, *values):
        (schema,) = (each for each in self.now.tools if each.name.startswith(tool))
        arguments = dict(zip(schema.parameters["properties"], values, strict=False))
        self.now = self.environment.step(self.now.state, Action(schema.name, arguments))
        seen = self.now.observation
        return f"Error: {seen.error}" if seen.error else seen.result

    def json(self, tool, *values):
        return json.loads(self(tool, *values))

    @property
    def balance(self):
        return self.json("get_user", "ann")["payment_methods"]["gift_card_a"]["balance"]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    @cache
    def context(name):
        return EpisodeContext(
            *read_servelearn(write_scenario(tmp_path_factory.mktemp(name), name)).only_split()
        )

    return lambda name, subject: PlayedTask(context(name), subject)


def test_lookups_give_the_rows_as_published_and_narrowed(desk):
    world, test, serving = retail_world(), desk("retail_l2", "#fresh"), desk("retail_l2", "serving")
    assert test("get_order", "#fresh") == json.dumps(world["orders"]["#fresh"])
    assert test("get_user", "ann") == json.dumps(world["users"]["ann"] | {"orders": ["#base", "#fresh"]})
    assert serving("get_product", "lamp") == json.dumps(world["products"]["lamp"])
    assert "07" not in test.json("get_product", "lamp")["variants"]
    assert test("find_user", "SAM", "lee", "01234") == "sam"
    assert test("read_docs", "policy") == '["modifications", "placing-orders"]'
    assert test("read_docs", "policy", "modifications") == "## Order modifications\nSwap freely."

    world, bank = banking_world(), desk("banking_l3", "LIM-1")
    for table, id in (("account", "ACC-1"), ("merchant", "MER-1"), ("payee", "PAY-1")):
        assert bank(f"get_{table}", id) == json.dumps(world[f"{table}s"][id])
    del world["limit_requests"]["LIM-1"]["_accept"]
    assert bank("get_case", "LIM-1") == json.dumps(world["limit_requests"]["LIM-1"])
    assert bank("read_docs", "workflow", "case_forms") == "Three."


WHY = "no longer needed"


@pytest.mark.parametrize(
    ("order", "tool", "arguments", "cause"),
    [
        ("#fresh", "get_order", ["#pending"], "no order"),
        ("#fresh", "get_order", ["fresh"], "no order"),
        ("#fresh", "get_user", ["Ann"], "no user"),
        ("#fresh", "get_product", ["01"], "no product"),
        ("#fresh", "get_user", [], "`user_id` is missing"),
        ("#fresh", "find_user", ["Ann", "Lee", "1234"], "No user"),
        ("#fresh", "read_docs", ["rules"], "no such document"),
        ("#fresh", "read_docs", ["policy", "Placing orders"], "no such section"),
        ("#fresh", "cancel", ["#fresh", "bored"], "Only a pending"),
        ("#dear", "cancel", ["#dear", "No longer needed"], "valid reason"),
        ("#dear", "cancel", ["#dear", WHY], "up to $200, and this one is $250.00"),
        ("#dearer_silver", "cancel", ["#dearer_silver", WHY], "up to $300"),
        ("#dearest_gold", "cancel", ["#dearest_gold", WHY], "up to $500"),
        ("#pending", "return", ["#pending", [], "card_b", "bored"], "is empty"),
        ("#pending", "return", ["#pending", ["02"], "card_b", "bored"], "Only a delivered"),
        ("#fresh", "return", ["#fresh", ["02"], "card_b", "bored"], "valid reason"),
        ("#fresh", "return", ["#fresh", ["11", "11"], "card_b", WHY], "lacks one"),
        ("#fresh", "return", ["#fresh", "01", "card_a", WHY], "must be a list"),
        ("#clearance", "return", ["#clearance", ["04"], "card_b", WHY], "clearance"),
        ("#day15", "return", ["#day15", ["01", "11"], "card_b", WHY], "closed 14 days"),
        ("#day31", "return", ["#day31", ["01"], "card_b", WHY], "closed 30 days"),
        ("#fresh", "return", ["#fresh", ["01"], "card_b", WHY], "cannot go to"),
        ("#fresh", "return", ["#fresh", ["01"], "gift_card_z", WHY], "cannot go to"),
        ("#pending", "exchange", ["#pending", [], [], "card_z"], "is empty"),
        ("#pending", "exchange", ["#pending", ["01"], [], "card_z"], "Only a delivered"),
        ("#clearance", "exchange", ["#clearance", ["04"], [], "card_z"], "no such payment"),
        ("#clearance", "exchange", ["#clearance", ["04"], [], "card_a"], "its sale is final"),
        ("#day31", "exchange", ["#day31", ["01"], [], "card_a"], "closed 30 days"),
        ("#fresh", "exchange", ["#fresh", ["99"], ["02"], "card_a"], "no item 99"),
        ("#fresh", "exchange", ["#fresh", ["01"], ["03"], "card_b"], "cannot go to"),
        ("#fresh", "modify", ["#fresh", [], [], "card_z"], "is empty"),
        ("#fresh", "modify", ["#fresh", ["01"], [], "card_z"], "Only a pending"),
        ("#pending", "modify", ["#pending", ["01"], [], "card_z"], "no such payment"),
        ("#pending", "modify", ["#pending", ["01"], [], "card_b"], "gift card or the original"),
        *(
            (order, tool, [order, *arguments], cause)
            for order, tool in (("#fresh", "exchange"), ("#pending", "modify"))
            for arguments, cause in (
                ([["01"], ["02", "03"], "card_a"], "differ in length"),
                ([["02"], ["03"], "card_a"], "lacks one"),
                ([["01"], ["12"], "card_a"], "same product"),
                ([["01"], ["07"], "card_a"], "same product"),
                ([["01"], ["05"], "card_a"], "not available"),
                ([["01"], ["04"], "card_a"], "cannot be chosen"),
                ([["01", "01"], ["02", "02"], "gift_card_a"], "has $20.00, and $30.80 is due"),
            )
        ),
        ("#base", "place", ["ann", [], "card_z"], "is empty"),
        ("#base", "place", ["bob", ["01"], "card_a"], "no user"),
        ("#base", "place", ["ann", ["99"], "card_z"], "no such payment"),
        ("#base", "place", ["ann", ["99"], "card_a", "card_z"], "no such fallback"),
        ("#base", "place", ["ann", ["99"], "card_a", "gift_card_a"], "cannot be a gift card"),
        ("#base", "place", ["ann", ["99"], "card_a"], "no item 99"),
        ("#base", "place", ["ann", ["05"], "card_a"], "not available"),
        ("#base", "place", ["ann", ["01"], "gift_card_a"], "no fallback"),
    ],
)
def test_a_retail_error_names_the_first_cause_and_changes_nothing(desk, order, tool, arguments, cause):
    shop = desk("retail_l2", order)
    result = shop(tool, *arguments)
    assert result.startswith("Error: ") and cause in result
    assert (shop.now.state.calls, shop.now.state.applied) == (1, ())


def test_cancelling_refunds_what_each_method_still_has_paid(desk):
    shop = desk("retail_l2", "#pending_split")
    shop("modify", "#pending_split", ["01"], ["03"], "gift_card_a")
    order = shop.json("cancel", "#pending_split", "ordered by mistake")
    assert order["payment_history"][3:] == [
        entry("refund", 1.9, "gift_card_a"),
        entry("refund", 28.1, "card_a"),
    ]
    assert (order["status"], order["cancel_reason"], shop.balance) == (
        "cancelled",
        "ordered by mistake",
        32.0,
    )
    for id in ("#dear_silver", "#dearer_gold"):
        assert desk("retail_l2", id).json("cancel", id, WHY)["status"] == "cancelled"


@pytest.mark.parametrize(
    ("id", "items", "refund"),
    [
        ("#fresh", ["11", "01", "01"], round((10.1 + 40.1 + 40.1) * (1 - 0.15), 2)),
        ("#day14", ["11"], 8.58),  # 8.585 in decimals, and just under it in binary
        ("#day15", ["01"], round(40.1 * (1 - 0.15), 2)),
        ("#silver", ["03"], 27.0),
        ("#gold", ["03"], 28.5),
    ],
)
def test_a_return_refunds_the_prices_less_the_fee(desk, id, items, refund):
    order = retail_world()["orders"][id]
    order["payment_history"].append(entry("refund", refund, "card_a"))
    added = {"return_items": sorted(items), "return_reason": "defective", "return_refund_amount": refund}
    result = desk("retail_l2", id)("return", id, items, "card_a", "defective")
    assert result == json.dumps(order | {"status": "return requested"} | added)


@pytest.mark.parametrize(
    ("tier", "clearance", "late"), [(1, True, True), (2, False, False), (3, True, False)]
)
def test_the_tiers_differ(desk, tier, clearance, late):
    def goes_through(tool, id, *arguments):
        return not desk(f"retail_l{tier}", id)(tool, id, *arguments).startswith("Error")

    assert goes_through("return", "#clearance", ["04"], "card_a", WHY) == clearance
    assert goes_through("return", "#day31", ["01"], "card_a", WHY) == late
    assert not goes_through("exchange", "#clearance", ["04"], ["01"], "card_a")
    assert not goes_through("exchange", "#day31", ["01"], ["02"], "card_a")
    order = desk(f"retail_l{tier}", "#pending").json("modify", "#pending", ["01"], ["02"], "card_a")
    assert ("modification_history" in order) == (tier > 1)


@pytest.mark.parametrize("tier", [1, 2, 3])
def test_from_the_second_tier_a_card_refund_is_split(desk, tier):
    shop = desk(f"retail_l{tier}", "#split")
    history = retail_world()["orders"]["#split"]["payment_history"]
    assert "cannot go to" in shop("return", "#split", ["01"], "card_a", WHY)  # the gift card paid first
    refunds = shop.json("return", "#split", ["01"], "gift_card_a", WHY)["payment_history"][len(history) :]
    assert (refunds, shop.balance) == ([entry("refund", 34.09, "gift_card_a")], 54.09)

    shop = desk(f"retail_l{tier}", "#topped_up")
    refunds = shop.json("return", "#topped_up", ["01"], "card_a", WHY)["payment_history"][2:]
    parts = [entry("refund", 23.89, "card_a"), entry("refund", 10.2, "gift_card_a")]
    assert (refunds, shop.balance) == (
        (parts, 30.2) if tier > 1 else ([entry("refund", 34.09, "card_a")], 20)
    )


@pytest.mark.parametrize(
    ("new", "method", "settled", "balance"),
    [
        (["02", "03"], "card_b", [entry("payment", 5.3, "card_b")], 20),
        (["03", "02"], "gift_card_a", [entry("payment", 5.3, "gift_card_a")], 14.7),
        (["03", "03"], "gift_card_a", [entry("refund", 20.2, "gift_card_a")], 40.2),
        (["06", "06"], "card_b", [], 20),
    ],
)
def test_an_exchange_settles_the_difference_and_keeps_the_items(desk, new, method, settled, balance):
    shop = desk("retail_l3", "#fresh")
    order = shop.json("exchange", "#fresh", ["01", "01"], new, method)
    assert (order["payment_history"][1:], shop.balance) == (settled, balance)
    assert (order["status"], order["exchange_new_items"]) == ("exchange requested", sorted(new))
    assert order["exchange_price_difference"] == round(sum(item(id)["price"] for id in new) - 80.2, 2)
    assert order["items"] == list(map(item, ["01", "11", "01"]))


def test_modifying_replaces_each_item_in_its_place(desk):
    shop = desk("retail_l3", "#pending")
    order = shop.json("modify", "#pending", ["11", "01", "01"], ["12", "03", "02"], "card_a")
    assert (order["items"], order["status"]) == (list(map(item, ["03", "12", "02"])), "pending")
    assert order["payment_history"][1:] == [entry("payment", 245.2, "card_a")]
    order = shop.json("modify", "#pending", ["02"], ["01"], "gift_card_a")
    pairs = [tuple(pair.values()) for pair in order["modification_history"]]
    assert (pairs, shop.balance) == ([("01", "02"), ("01", "03"), ("11", "12"), ("02", "01")], 35.4)


def test_placing_orders(desk):
    shop = desk("retail_l1", "#fresh")
    assert shop("place", "ann", ["11"], "gift_card_a") == json.dumps(
        {
            "order_id": "#W9000002",
            "user_id": "ann",
            "address": {"city": "Ely", "zip": "01234"},
            "items": [item("11")],
            "status": "pending",
            "placed_at": "2026-07-15",
            "payment_history": [entry("payment", 10.1, "gift_card_a")],
        }
    )
    short = shop.json("place", "ann", ["04", "01"], "gift_card_a", "card_b")["payment_history"]
    assert short == [entry("payment", 9.9, "gift_card_a"), entry("payment", 50.2, "card_b")]
    empty = shop.json("place", "ann", ["03"], "gift_card_a", "card_a")["payment_history"]
    assert (empty, shop.balance) == ([entry("payment", 30.0, "card_a")], 0)
    assert shop.json("place", "ann", ["03"], "card_b", None)["payment_history"] == [
        entry("payment", 30, "card_b")
    ]
    assert shop.json("get_user", "ann")["orders"][2:] == [f"#W900000{n}" for n in range(2, 6)]
    assert shop.json("cancel", "#W9000003", WHY)["status"] == "cancelled"


def lines(*actions):
    return [{"line": n, "action": action, "reason": "daily_cap"} for n, action in enumerate(actions, 1)]


@pytest.mark.parametrize(
    ("case", "tool", "arguments", "cause"),
    [
        ("TXN-1", "get_case", ["LIM-1"], "no case"),
        ("TXN-1", "get_account", ["acc-1"], "no account"),
        ("TXN-1", "get_merchant", ["MER-2"], "no merchant"),
        ("TXN-1", "get_payee", ["PAY-2"], "no payee"),
        ("TXN-1", "approve", ["TRF-1"], "no case"),
        ("LIM-1", "approve", ["LIM-1"], "ranked alternatives"),
        ("TRF-1", "approve", ["TRF-1"], "payment batch"),
        *(("TXN-1", tool, ["TXN-1", "Over_limit"], "not a reason code") for tool in ("deny", "escalate")),
        *(("TRF-1", tool, ["TRF-1", "over_limit"], "payment batch") for tool in ("deny", "escalate")),
        ("TXN-1", "execute", ["TXN-1", 1], "no alternatives"),
        ("LIM-1", "execute", ["LIM-1", 3], "legs 1 to 2"),
        ("LIM-1", "execute", ["LIM-1", "first"], "whole number"),
        ("TXN-1", "decide", ["TXN-1", lines("deny")], "not a payment batch"),
        ("TRF-1", "decide", ["TRF-1", "all"], "must be a list"),
        ("TRF-1", "decide", ["TRF-1", ["deny"]], "must be an object"),
        ("TRF-1", "decide", ["TRF-1", [{"action": "approve"}]], "line` is missing"),
        ("TRF-1", "decide", ["TRF-1", lines("deny", "hold", "deny")], "approve, deny or escalate"),
        ("TRF-1", "decide", ["TRF-1", [{"line": 1, "action": "deny"}]], "not a reason code"),
        ("TRF-1", "decide", ["TRF-1", lines("deny", "deny")], "just the lines 1, 2, 3"),
        ("TRF-1", "decide", ["TRF-1", lines(*["deny"] * 4)], "just the lines 1, 2, 3"),
    ],
)
def test_a_banking_error_names_its_cause_and_changes_nothing(desk, case, tool, arguments, cause):
    bank = desk("banking_l2", case)
    result = bank(tool, *arguments)
    assert result.startswith("Error: ") and cause in result
    assert bank.now.state.applied == ()


@pytest.mark.parametrize(
    ("case", "call", "left"),
    [
        ("TXN-1", ["approve"], {"status": "approved", "reason": None}),
        ("TXN-1", ["deny", "over_limit"], {"status": "denied", "reason": "over_limit"}),
        ("LIM-1", ["deny", "over_limit"], {"status": "denied", "reason": "cap_exceeded"}),
        ("LIM-1", ["escalate", "over_limit"], {"status": "escalated", "reason": "cap_exceeded"}),
        ("LIM-1", ["escalate", "daily_cap"], {"status": "escalated", "reason": "daily_cap"}),
        ("LIM-1", ["execute", "2"], {"status": "approved", "chosen_leg": 2}),
        ("TRF-1", ["decide", lines("deny", "deny", "deny")], {"status": "settled"}),
    ],
)
def test_a_decision_is_written_on_the_case_and_is_final(desk, case, call, left):
    bank, (tool, *arguments) = desk("banking_l3", case), call
    assert f"{case} {left['status']}" in bank(tool, case, *arguments)
    assert left.items() <= bank.json("get_case", case).items()
    assert "that is final" in bank(tool, case, *arguments)


def test_a_batch_takes_any_case_and_the_last_word_on_a_line(desk):
    bank = desk("banking_l2", "TRF-1")
    again = {"line": "3", "action": "escalate", "reason": "over_limit", "why": "large"}
    bank("decide", "TRF-1", [*lines(" Approve ", "DENY", "approve"), again])
    decided = [(line["status"], line["reason"]) for line in bank.json("get_case", "TRF-1")["lines"]]
    assert decided == [("approved", None), ("denied", "daily_cap"), ("escalated", "over_limit")]


@pytest.mark.parametrize("tier", [1, 2, 3])
def test_each_tier_has_its_own_codes(desk, tier):
    codes = ["verification_required", "restricted_payee", "daily_cap", "new_payee_review", "corridor_blocked"]
    valid = [code for code in codes if "denied" in desk(f"banking_l{tier}", "TXN-1")("deny", "TXN-1", code)]
    assert valid == ([*codes[:2], codes[4]] if tier == 1 else codes[2:])
