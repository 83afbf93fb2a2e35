"""The three retail scenarios of `servelearn`."""

import pytest

from driftlab.compiler.serve.world.policy import documented
from tests.support import servelearn

TIERS = ["retail_l1", "retail_l2", "retail_l3"]
OPERATIONS = {
    "cancel_order",
    "change_address",
    "change_payment",
    "change_item",
    "return_item",
    "exchange_item",
    "place_order",
}
REASONS = [
    "service_not_offered",
    "invalid_status",
    "destination_not_allowed",
    "insufficient_balance",
    "over_threshold",
    "window_expired",
    "final_sale",
    "not_found",
]
LISTS = {"exchange_ban", "cancel_by_payment", "state_ban"}
UNDOCUMENTED_RULES = {"po_boxes", "card_refunds", "clearance_exchanges", "clearance_amnesty"}

each_tier = pytest.mark.parametrize("name", TIERS)


def test_every_operation_and_reason_occurs():
    assert servelearn.actions_due(*TIERS) == OPERATIONS
    assert servelearn.verdicts_due(*TIERS) == {("refuse", reason) for reason in REASONS}


@each_tier
def test_it_has_quotes_fallbacks_and_several_items_in_one_request(name):
    assert any(truth.answer and not case.lines for _, case, truth in servelearn.solved(name))
    assert servelearn.request_shapes(name) == {"single", "ranked", "batch"}


@each_tier
def test_the_documents_get_every_list_wrong_and_leave_out_some_rules(name):
    hidden = servelearn.hidden_components(name, "serve")
    assert hidden >= LISTS
    assert len(hidden & UNDOCUMENTED_RULES) >= 2


@each_tier
def test_the_truth_is_both_tighter_and_looser_than_the_documents(name):
    documents = documented(servelearn.episode_of(name).visible)
    allowed = {
        (bool(case.outcome(documents).calls), bool(truth.calls))
        for placed, case, truth in servelearn.solved(name)
        if placed.tag.hidden
    }
    assert allowed >= {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("name", "mostly_composed", "changes"),
    [
        ("retail_l1", False, {"new"}),
        ("retail_l2", True, {"new", "revised"}),
        ("retail_l3", True, {"new", "revised", "reversed", "removed", "returned"}),
    ],
)
def test_each_tier_adds_its_own_requests_and_changes(name, mostly_composed, changes):
    calls = [sum(map(len, case.lines)) for _, case, _ in servelearn.solved(name)]
    assert (sum(count > 1 for count in calls) > len(calls) / 2) == mostly_composed
    # A list that is drawn again and again can return by chance.
    assert servelearn.kinds_of_change(name) in (changes, changes | {"returned"})
