"""What is offered at a place. In each text, `‸` is the cursor, and most texts do not parse."""

import pytest

from driftlab.tools.editor.cursor import cursor_at
from driftlab.tools.editor.suggestions import meaning, suggestions

BASES = """
scenario desk: serve {
  verdicts = [refuse, escalate]
  today = date("2026-01-01")
  let fee = 5
  table customer { field name: text = "Ana"; field tier: choice(plain, gold) }
  table item { field price: decimal(1..9) }
  table order {
    field customer: customer
    field items: many(item, 1..3)
    field status: choice(pending, shipped)
    field to: record(city = words("Oslo"), zip = digits(4))
  }
  action cancel(o: order) { let before = 1; set o.status = shipped }
  param limit = 5
  rule too_late: cancel { when = true; then = refuse; says = "No." }
  mechanism taste: preference(item) { profile thrifty { loves = [price] } }
  task drop(o: order) { request = cancel(o); says = "Drop it." }
  timeline { window w0 { serve = 1 }; window w1 { test = 1 } }
}
scenario oven: explore {
  field heat: decimal(0..9); field load: integer(0..9)
  mechanism risk: additive { factor heat: rising }
}
"""


@pytest.fixture
def offered(tmp_path):
    (tmp_path / "bases.drift").write_text(BASES, "utf-8")
    (tmp_path / "cases.csv").write_text("Ticket;Bought on;Amount (USD)\nT1;1.2.2026;3\n", "utf-8")

    def labels(text):
        before, after = text.split("‸")
        path = tmp_path / "mine.drift"
        cursor = cursor_at(path, {path: before + after}, len(before), typing=True)
        return [each.label for each in suggestions(cursor)] if cursor else []

    return labels


def extending(base, text):
    return f'use "bases.drift"\nscenario mine: {base} {{\n  {text}'


@pytest.mark.parametrize(
    ("base", "text", "expected"),
    [
        ("oven", "timeline { cases = 2; ‸; probes = 1 }", "batches changes window change repeat"),
        ("oven", "timeline { repeat { repeat { win‸", "times window change repeat"),
        ("oven", "mechanism risk: formula { ‸", "evidence before param"),
        ("oven", "mechanism risk: any { factor ‸", "heat load"),
        ("oven", "mechanism risk: any { factor load: ‸ }\n}", "rising falling any"),
        ("oven", "correlate heat ‸", "with"),
        ("oven", "show_ranges = ‸\n  role = 1", "true false"),
        ("oven", "timeline { change { reverse ‸", "heat any"),
        ("oven", "timeline { change { set heat.‸", "weight threshold typical"),
        ("oven", "timeline { window a {}; change { restore ‸ }; window b {} }", "a any"),
        ("oven", "\nshow_ranges = ‸", "true false"),
        ("oven", "field ‸", ""),
        ("oven", "# a comment ‸", ""),
        ("oven", 'role = "text ‸', ""),
        ("oven", "require heat > 1 ‸", ""),
        ("desk", "rule r: ‸", "cancel"),
        ("desk", "rule r: cancel {\n    when = (1 +\n    then = ‸", "refuse escalate allow"),
        ("desk", "rule r: cancel { before = ‸", "too_late"),
        ("desk", "rule r: cancel { when = o.‸", "customer items status to"),
        ("desk", "rule r: cancel { when = o.to.‸", "city zip"),
        ("desk", "rule r: cancel { when = not o.items[0].order.customer.‸ }", "name tier"),
        ("desk", "rule r: cancel { when = any(i.‸ for i in o.items) }", "price order"),
        ("desk", 'task t(o: order) { says = "Hi {either("{o.customer.‸}")}" }', "name tier"),
        ("desk", 'task t(o: order) { says = "Hi {o.customer.‸', "name tier"),
        ("desk", "task t(o: order, i: one_of(o.items)) { require i.‸", "price order"),
        ("desk", "action a(o: order) { for i in o.items { set i.‸", "price order"),
        ("desk", 'action a(o: order) { create customer { name = "x"; ‸', "tier"),
        ("desk", "mechanism m: preference(item) { profile p { loves = [‸", "price …"),
        ("desk", "timeline { change { introduce ‸", "too_late any"),
        ("desk", "timeline { change { switch taste to ‸", "thrifty any"),
        ("desk", "timeline { window w { tasks = [‸", "drop mix"),
        ("desk", "timeline { sampling = ‸", "quotas natural shuffled"),
        ("desk", "example e { expect ‸", "w0 w1 documents"),
        ("desk", "example e { request = cancel(order(status = ‸", "pending shipped …"),
        ("desk", "rule r: cancel { when = o.customer.tier in [plain, ‸", "plain gold o limit fee today …"),
        ("desk", "rule r: cancel { when = ‸ == o.status", "pending shipped o …"),
        ("desk", "rule r: cancel { wehn = 1; active = 7; when = if o.to.‸", "city zip"),
        ("desk", "rule r: cancel { when = days(o.to.‸", "city zip"),
        ("desk", "rule r: cancel { when = first(o.items).‸", "price order"),
        ("desk", "rule r: cancel { when = o.items.‸", ""),
        ("desk", "task t(o: order) { request = ‸", "limit o fee cancel …"),
        ("desk", 'task t(o: order) { says = "{o.to.‸, or {o}" }', "city zip"),
        ("desk", "task t(o: order, i: one_of(o.to.‸\n    request = cancel(o)", "city zip"),
        ("desk", "action a(o: order) { set ‸", "limit o today …"),
        (
            "desk",
            "action a(o: order) { if true { } else { let c = o.customer; set c.tier = ‸",
            "plain gold …",
        ),
        ("desk", "action a(o: order) { create item { ‸", "price order"),
        ("desk", "mechanism m: preference(customer) { profile p { loves = [tier == ‸", "plain gold …"),
        ("desk", "set too_late.when = o.to.‸", "city zip"),
        ("desk", "set table.‸", "customer item order"),
        ("desk", "set certificate.‸", "constant evidence"),
        ("desk", "set rule.too_late.then = ‸", "refuse escalate allow"),
        ("clarify", "table t { rows = 9; field a: flag }; task q(x: t) { answer = x.‸", "a"),
        ("desk", "set timeline.w1.‸", "serve test tasks hidden …"),
        ("desk", "set rule.too_late.active = ‸", "true false"),
        (
            "desk",
            "table t { field a: customer\n  table u { field b: t }\n  tool find_u: find(u, ‸",
            "customer …",
        ),
        ("desk", 'table t { rows = file("cases.csv"); field ticket: text; field ‸', "bought_on"),
        ("desk", 'table t { rows = file("../cases.csv"); field ‸', ""),
    ],
)
def test_what_fits_is_offered_in_order(offered, base, text, expected):
    """`…` stands for any more."""
    wanted, found = expected.removesuffix("…").split(), offered(extending(base, text))
    assert (found[: len(wanted)] if expected.endswith("…") else found) == wanted


def test_kinds_go_by_the_protocol(offered):
    explore, serve = (set(offered(extending(base, "timeline { }\n  ‸"))) for base in ("oven", "desk"))
    assert {"correlate", "show_ranges", "set"} <= explore - {"rule", "verdicts"} == explore
    assert {"rule", "verdicts", "set"} <= serve - {"correlate", "show_ranges"} == serve
    assert "timeline" not in explore | serve


def test_an_action_sees_params_but_not_the_names_of_other_actions(offered):
    found = set(offered(extending("desk", "action a(o: order) { let n = 1; require ‸; let later = 2 }")))
    assert found & {"o", "n", "fee", "rows", "count", "limit", "before", "later"} == {
        "o",
        "n",
        "fee",
        "rows",
        "count",
        "limit",
    }


def test_a_block_that_lacks_its_brace_does_not_swallow_what_follows(offered):
    text = extending(
        "desk", "rule r: cancel {\n    when = true\n  param other = 1\n  timeline { change { set ‸ } }\n}"
    )
    assert offered(text) == ["limit", "other"]


def test_files_and_columns_are_offered_in_text(offered):
    assert offered('use "‸')[:1] == ["bases.drift"] and "servelearn/retail.drift" in offered('use "‸"')
    text = extending("desk", 'table t { rows = file("cases.csv"); field a: text { column = "‸" } }')
    assert offered(text) == ["Ticket", "Bought on", "Amount (USD)"]


def test_a_dataset_has_splits_and_the_declarations_of_its_scenarios(offered):
    assert offered('use "bases.drift"\ndataset d { split a { scenarios = [‸') == ["desk", "oven"]
    found = offered('use "bases.drift"\ndataset d { split a { scenarios = [oven] }; ‸')
    assert {"split", "branch"} <= set(found) and "role" not in found


@pytest.mark.parametrize(
    ("text", "declared", "found_type"),
    [
        ("rule r: cancel { when = ‸o.status ==", "action cancel(‸o", "a row of `order`"),
        ("rule r: cancel { when = (o.to.‸zip +", "‸zip = digits", "text"),
        ("rule r: cancel { when = o.status == ‸shipped and", "pending, ‸shipped", "one of shipped"),
        ("rule r: cancel { when = any(‸i.price > for i in o.items", "for ‸i in", "a row of `item`"),
        ("rule r: cancel { when = o.items[0].‸order", "table ‸order", "a row of `order`"),
        ("rule r: cancel { when = days(‸today", "‸today = date", "a date"),
        ("rule r: cancel { then = ‸escalate", "refuse, ‸escalate", "anything"),
        ("task t(o: order) { request = ‸cancel(o)", "action ‸cancel", "a call of an action"),
    ],
)
def test_a_name_in_an_unfinished_statement_has_its_definition_and_type(tmp_path, text, declared, found_type):
    path, (before, after) = tmp_path / "mine.drift", extending("desk", text).split("‸")
    cursor = cursor_at(path, {path: before + after, tmp_path / "bases.drift": BASES}, len(before))
    definition, (left, right) = meaning(cursor).definition, declared.split("‸")
    assert definition.file.text[: definition.start].endswith(left)
    assert definition.file.text[definition.start :].startswith(right)
    assert str(cursor.type) == found_type
