"""What `check` warns of, and what it refuses because no agent could score."""

import warnings

import pytest

from driftlab import compiler, runtime
from tests.support.cli import driftlab, driftlab_json
from tests.support.server import Call, ModelServer
from tests.support.specs import diagnostics_of, episodes_of, marked_diagnostic, write_spec

TANK = """
scenario tank: explore {
  field level: decimal(0..100); field flow: decimal(0..100)
  action wait; action drain
  mechanism m: additive { factor level: rising; factor flow: rising }
  timeline { window early { batches = 1 }; change { reverse flow }; window late { batches = 1 } }
}
"""
STEPS = """
scenario steps: explore {
  field level: decimal(0..100)
  action wait; action look; action drain
  mechanism m: formula { evidence = if level > 90 then 2 else if level > 80 then 1 else 0 }
  certificate { action_share = 0%..100%; factor_share = 0% }
  timeline { window only { batches = 1 } }
}
"""


def desk(amount="40", says="Pay {u}.", more="", timeline="window only { serve = 2; test = 2 }"):
    return f"""
scenario desk: serve {{
  role = "Desk."; verdicts = [deny]
  table user {{ field age: integer(18..90); field credit: integer = 0; field owed: integer(500..900) }}
  tool get_user: lookup(user)
  action pay(u: user, amount: decimal) {{ set u.credit = round(amount) }}
  param limit = 60
  document handbook = "We pay up to the age of {{limit}}."
  rule too_old: pay {{ when = u.age > limit; then = deny; says = "See the handbook." }}
  task claim(u: user) {{ request = pay(u, {amount}); says = "{says}" }}
  {more}
  timeline {{ {timeline} }}
}}
"""


def warnings_of(folder, text):
    with warnings.catch_warnings(record=True, action="always") as caught:
        compiler.check(write_spec(folder, text))
    return [each.message.diagnostic for each in caught if each.category is compiler.SpecWarning]


@pytest.mark.parametrize(
    ("own", "advice"),
    [
        ("timeline { probes = 2 }", "`set timeline.probes = 2`"),
        ("timeline { window early { batches = 3 } }", "`set timeline.early.batches = 3`"),
        ("timeline { window only { batches = 3 } }", None),
        ("set timeline.probes = 2", None),
    ],
)
def test_an_override_that_drops_every_change(tmp_path, own, advice):
    found = warnings_of(tmp_path, f"{TANK}scenario child: tank {{ {own} }}")
    assert [(each.code, each.line, each.column) for each in found] == [("dropped-changes", 8, 24)] * bool(
        advice
    )
    assert all(advice in each.hint for each in found)


def test_an_action_that_is_never_best(tmp_path):
    (found,) = warnings_of(tmp_path, STEPS)
    assert (found.code, found.line) == ("never-best", 4)
    assert found.message.startswith(("`look`", "`wait`"))


@pytest.mark.parametrize(
    ("body", "is_lost"),
    [
        ("for n in amounts { set u.credit = u.credit + n }", True),
        ("for n in amounts { let v = u; if n > 0 { set v.credit = v.credit + n } }", True),
        ("for v in users { for n in amounts { set v.credit = v.credit + n } }", True),
        ("for v in users { set v.credit = v.credit + 1 }", False),
        ("for v in users { let w = v; set w.credit = w.credit + sum(amounts) }", False),
        ("for n in amounts { if n > 9 { set u.credit = 9 } }", False),
        ("set u.credit = u.credit + sum(amounts)", False),
    ],
)
def test_a_running_total_in_a_loop(tmp_path, body, is_lost):
    action = f"action top_up(u: user, users: list(user), amounts: list(integer)) {{ {body} }}"
    found = warnings_of(tmp_path, desk("1", more=action))
    assert [each.line for each in found if each.code == "lost-update"] == ([11] if is_lost else [])


def test_each_command_prints_a_warning_once_and_succeeds(tmp_path):
    spec = write_spec(tmp_path, desk(says="Pay {u} 40."))
    for command in (
        ("check", spec),
        ("compile", spec, "--episodes", 2, "-o", tmp_path / "out"),
        ("run", spec, "--agent", "docs", "--log", tmp_path / "log.db"),
    ):
        assert driftlab(*command).stderr.count("spec.drift:12:21: warning[nothing-hidden]") == 1
    checked = driftlab_json("check", spec)
    assert checked["diagnostics"] == []
    assert [(each["severity"], each["code"]) for each in checked["warnings"]] == [
        ("warning", "nothing-hidden")
    ]


@pytest.mark.parametrize("amount", ["137", "u.owed + 137", "u.owed * 1.37", "if u.age > 30 then 137 else 0"])
def test_an_amount_that_nobody_was_told_is_unreachable(tmp_path, amount):
    (found,) = diagnostics_of(tmp_path, desk(amount))
    assert found.code == "unreachable"
    assert "`amount` of `pay`" in found.message


@pytest.mark.parametrize(
    "told",
    [
        {"amount": "1370", "says": "Pay {u} $1,370.00."},
        {"amount": "137", "says": "Pay {u} a hundred and thirty-seven."},
        {"amount": "137", "more": 'document fees = "A claim is worth 137."'},
        {"amount": "u.owed * 0.85", "says": "Pay {u}, less 15%."},
        {"amount": "u.owed / 2", "says": "Pay {u} half."},
    ],
)
def test_an_amount_that_is_told_is_reachable(tmp_path, told):
    assert compiler.check(write_spec(tmp_path, desk(**told)))


def test_a_bulletin_gives_a_limit_that_its_rule_leaves_to_a_document(tmp_path):
    timeline = "window a { serve = 1; test = 1 }; change { set limit = 37 }; window b { serve = 8; test = 2 }"
    spec = write_spec(tmp_path, desk("1", timeline=timeline))
    with ModelServer(lambda seen: Call("finish")) as server:
        runtime.run(spec, tmp_path / "log.db", model=server.profile(tmp_path), method="bulletin")
    assert any("limit = 60" in seen.text for seen in server.requests)
    assert sum("limit = 37" in seen.text for seen in server.requests) >= 2
    assert "limit = 37" in str(compiler.preview(episodes_of(spec)[0]))


def test_comprehensions_that_multiply_to_too_many_steps_are_refused(tmp_path):
    spec = """
    scenario shop: serve {
      role = "Desk."; verdicts = [deny]
      table cart { field items: many(item, 40..50); field paid: flag = false }
      table item { field price: integer(1..9) }
      action pay(c: cart) { set c.paid = true }
      rule ‸odd: pay {
        when = any(any(any(x.price + y.price == z.price for z in c.items) for y in c.items) for x in c.items)
        then = deny; says = "No sums."
      }
      task pay(c: cart) { request = pay(c); says = "Pay {c}." }
      timeline { window only { serve = 1; test = 1 } }
    }
    """
    assert marked_diagnostic(tmp_path, spec).code == "too-large"


def test_reverse_any_passes_over_an_irreversible_factor(tmp_path):
    spec = TANK.replace("reverse flow", "reverse any").replace(
        "additive {", "additive { irreversible = [level];"
    )
    for episode in episodes_of(write_spec(tmp_path, spec), episodes=6):
        directions = {factor.field: factor.direction for factor in episode.hidden.windows[1].rule.factors}
        assert directions == {"level": "rising", "flow": "falling"}
    assert marked_diagnostic(tmp_path, spec.replace("reverse any", "reverse ‸level")).code == "bad-change"
    assert marked_diagnostic(tmp_path, spec.replace("[level]", "[‸levle]")).code == "unknown-name"
    (found,) = diagnostics_of(tmp_path, spec.replace("[level]", "[level, flow]"))
    assert "no other factor is active and reversible" in found.message


@pytest.mark.parametrize(
    ("agent", "branch", "notes"),
    [("scientist", "plain", 1), ("scientist", "kept", 0), ("random", "plain", 0)],
)
def test_scores_say_when_an_agent_kept_cases_that_a_model_loses(tmp_path, agent, branch, notes):
    spec = write_spec(
        tmp_path, TANK.replace("  timeline", "  branch plain; branch kept { keep_cases = true }\ntimeline")
    )
    (score,) = runtime.run(spec, tmp_path / "log.db", agent=agent, branch=branch, episodes=1)
    assert sum("kept the cases" in note for note in score.notes) == notes
