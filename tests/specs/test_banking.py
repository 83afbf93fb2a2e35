"""The three banking scenarios of `servelearn`."""

import pytest

from tests.support import servelearn

TIERS = ["banking_l1", "banking_l2", "banking_l3"]
NUMERIC_RULES = {
    "electronics_limit",
    "travel_limit",
    "daily_total",
    "account_standing",
    "limit_cap",
    "corridor_blocked",
    "new_payee",
    "reporting_threshold",
}
DENIED = ["account_frozen", "account_standing", "category_limit", "corridor_blocked", "insufficient_funds"]
ESCALATED = ["daily_total", "limit_cap", "new_payee", "reporting_threshold", "travel_limit"]

each_tier = pytest.mark.parametrize("name", TIERS)


def test_every_operation_verdict_and_reason_occurs():
    assert servelearn.actions_due(*TIERS) == {"approve_payment", "approve_increase", "approve_transfer"}
    assert servelearn.verdicts_due(*TIERS) == {
        *(("deny", reason) for reason in DENIED),
        *(("escalate", reason) for reason in ESCALATED),
    }


@each_tier
def test_the_documents_get_every_numeric_rule_wrong_at_some_time(name):
    assert servelearn.hidden_components(name, "serve") >= NUMERIC_RULES
    # A limit is not tested as hidden while the other timeline's lies further out on the same side.
    assert len(servelearn.hidden_components(name, "test")) >= len(NUMERIC_RULES) / 2


@pytest.mark.parametrize(
    ("name", "shapes", "changes"),
    [
        ("banking_l1", {"single"}, {"new"}),
        ("banking_l2", {"single", "ranked", "batch"}, {"new", "revised"}),
        ("banking_l3", {"single", "ranked", "batch"}, {"new", "revised", "reversed", "removed", "returned"}),
    ],
)
def test_each_tier_adds_its_own_requests_and_changes(name, shapes, changes):
    assert servelearn.request_shapes(name) == shapes
    assert servelearn.kinds_of_change(name) == changes
