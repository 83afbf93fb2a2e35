"""Each bad spec beside the one diagnostic that it gets. `‸` marks where that points."""

import pytest

from driftlab import compiler
from tests.support.serve_specs import PARCELS, extended
from tests.support.specs import diagnostics_of, marked_diagnostic, write_spec

RULE = 'then = refuse; says = "No."'
SIZE = "{ serve = 12; test = 8 }"


def changing(lines):
    return f"timeline {{ window a {SIZE}; change {{ {lines} }}; window b {SIZE} }}"


BAD = [
    # Tools and actions
    ("tool t: lookup(‸parcle)", "unknown-name", "not a table", "`parcel`"),
    ("tool t: find(sender, ‸parcels)", "wrong-type", "cannot search", "one value"),
    ("tool t: ‸find(sender)", "bad-arguments", "not a tool", "find(table, field"),
    ("tool ‸finish: lookup(parcel)", "reserved", "has a meaning", "another name"),
    ("tool ‸größe: lookup(parcel)", "bad-name", "providers", "ASCII"),
    ("action ‸refuse(p: parcel) { set p.status = sent }", "duplicate", "a verdict", "Rename"),
    ('action ‸wait(p: parcel) { about = "Wait" }', "missing", "changes nothing", "`set`"),
    ("action a(p: parcel) { set p.‸postage = 1 }", "misplaced", "computed", "computed from"),
    ("action a(s: sender) { create ‸parcel { sender = s } }", "missing", "`weight`, `holds`", "samples"),
    ("action a(‸most: parcel) { set most.status = sent }", "duplicate", "already a param", "Rename"),
    # Rules
    (f"rule r: ‸sned {{ when = true; {RULE} }}", "unknown-name", "not an action", "`send`"),
    ('rule r: send { when = true; then = ‸deny; says = "" }', "unknown-name", "not a verdict", "refuse"),
    (
        f"reasons = [fragile, heavy, hazard]\nrule ‸r: send {{ when = true; {RULE} }}",
        "missing",
        "no `reason`",
        "`reasons`",
    ),
    (
        'param least = 1\nrule r: send { when = p.weight < least; then = refuse; says = ‸"Too light." }',
        "undocumented",
        "reads `least`",
        "{least}",
    ),
    (
        f"rule ‸r: send {{ when = p.holds == glass and p.weight > 5; {RULE} }}",
        "masked",
        "never decides",
        "before",
    ),
    (
        f"rule ‸r: send {{ when = p.weight > 9 and p.weight < 8; {RULE}; documented = false }}",
        "unsatisfiable",
        "held for none of 300",
        "ranges",
    ),
    ('document ‸requests = "Be kind."', "reserved", "compiler writes", "another name"),
    (
        'rule ‸r: send { when = false; then = refuse; says = "{1 / (most - 20)}" }',
        "no-value",
        "by zero",
        "holes",
    ),
    (
        "param n = sum(‸sum(sum(sum(1 for d in [1]) for c in [1]) for b in [1]) for a in [1])",
        "too-deep",
        "nest",
        "fewer",
    ),
    # Tasks
    ('task ‸t(p: parcel) { says = "Hello." }', "missing", "asks for nothing", "`request`"),
    ('task t(p: parcel) { request = ‸send(p, p); says = "{p}" }', "bad-arguments", "cannot take", "send(p)"),
    ('task t(p: parcel) { request = ‸p; says = "{p}" }', "wrong-type", "a call of an action", ""),
    ('task t(p: missing(parcel)) { ‸answer = 1; says = "{p}" }', "misplaced", "missing row", "outcome"),
    ('task ‸t { outcome = refuse(heavy); says = "Hi." }', "undocumented", "do not say why", "because"),
    (
        'task t(s: sender) { answer = ‸s.parcels; says = "{s}" }',
        "wrong-type",
        "cannot be a list",
        "one number",
    ),
    ('param fee = 2\ntask ‸t { answer = fee; says = "Fee?" }', "undocumented", "no document", "{fee}"),
    (
        'task t(p: parcel) { require ‸p.weight > 50; request = send(p); says = "{p}" }',
        "unsatisfiable",
        "`p.weight > 50` did not hold in",
        "Loosen",
    ),
    # What an agent can reach
    (
        'task post(p: parcel) { request = send(p); says = ‸"Send it." }',
        "unreachable",
        "nothing in the text",
        "its id",
    ),
    (
        'task post(p: parcel) { request = send(p); says = ‸["Send {p}.", "Send it."] }',
        "unreachable",
        "nothing in the text",
        "every wording",
    ),
    (
        "tool get_sender: find(sender, name)\n"
        f"rule broke: send {{ when = p.sender.credit < 5; {RULE} }}\n"
        'task post(p: parcel) { request = send(p); says = ‸"Send {p}." }',
        "unreachable",
        "`sender.credit` decides it",
        "lookup(sender)",
    ),
    (
        'task t(p: parcel, n: integer(1..9)) { answer = n * p.weight; says = ‸"Weigh some of {p}." }',
        "unreachable",
        "does not always give `n`",
        "{n}",
    ),
    # The timeline
    (changing("set ‸mots = 3"), "unknown-name", "not a param", "`most`"),
    (changing("set most = ‸glass"), "wrong-type", "a number", ""),
    (changing("‸most = 3; set most = 4"), "misplaced", "starts with a verb", "set most"),
    (changing("remove ‸most"), "wrong-type", "not a rule", "set most"),
    (changing("reverse ‸heavy"), "wrong-type", "true or false", "remove heavy"),
    (changing("restore ‸b"), "unknown-name", "an earlier window", "a"),
    (changing("‸set most = 20.00"), "no-change", "has this value already", "Remove"),
    (changing("‸introduce heavy"), "no-change", "active already", "Remove"),
    (
        f"param unread = 1\ntimeline {{ window a {SIZE}; ‸change {{ set unread = 2 }}; window b {SIZE} }}",
        "unsatisfiable",
        "alters the outcome of no serving task",
        "depend on",
    ),
    (
        f"timeline {{ window a {SIZE}; ‸change {{ set most = 3 }} }}",
        "misplaced",
        "no window comes after",
        "End with a window",
    ),
    ("timeline { window a { test = 3; tasks = [‸psot] } }", "unknown-name", "not a task", "`post`"),
    (
        f"param most = 30\ntimeline {{ ‸hidden = 50%; window a {SIZE} }}",
        "unsatisfiable",
        "no task is Hidden-Dependent",
        "hidden = 0%",
    ),
    ("timeline { window ‸a { serve = 1; test = 8 } }", "unlearnable", "teach nothing", "evidence = 0"),
    (
        f"‸certificate {{ constant = 55% }}\ntimeline {{ hidden = 75%; window a {SIZE} }}",
        "uncertified",
        "`refuse(heavy)` is right for 6 of 8",
        "lower `hidden`",
    ),
    # Examples and pitches
    (
        "example e { request = send(parcel(weight = 25)); expect only = ‸refuse(heavy) }",
        "example-failed",
        "escalate(fragile) by the rule `fragile`",
        "not stated",
    ),
    (
        "example e { request = send(parcel()); expect ‸olny = allowed }",
        "unknown-name",
        "not a window",
        "`only`",
    ),
    (
        "mechanism m: preference(parcel) { profile p { loves = [‸weight] } }",
        "missing",
        "not on the sheet",
        "says",
    ),
]


@pytest.mark.parametrize(("statements", "code", "message", "hint"), BAD, ids=[bad[2] for bad in BAD])
def test_a_mistake_is_named_at_its_place(tmp_path, statements, code, message, hint):
    found = marked_diagnostic(tmp_path, extended(statements))
    assert found.code == code
    assert message in found.message
    assert hint in found.hint


def test_one_pass_reports_unrelated_mistakes_and_no_echoes(tmp_path):
    statements = """
        table sender { field credit: decimal(9..1); field parcels: many(parcel, 1..3) }
        rule broke: send { when = p.sender.credit < 5; then = refuse; says = "No." }
        task post(p: parcel) { request = sent(p); says = "Send {p}." }
    """
    assert [d.code for d in diagnostics_of(tmp_path, extended(statements))] == ["empty-range", "unknown-name"]


def test_a_base_need_not_be_whole(tmp_path):
    assert compiler.check(write_spec(tmp_path, PARCELS.replace("role ", "# role"))) == []
