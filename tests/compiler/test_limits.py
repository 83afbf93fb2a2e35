"""Each limit that the manual states is the one that the checker enforces."""

import pytest

from driftlab import compiler, runtime
from tests.support.cli import driftlab
from tests.support.specs import ROOT

EXPLORE = """
field x: decimal(0..1)
action wait; action stop
mechanism m: additive { factor x: rising }
"""
SERVE = """
role = "You send parcels."
table parcel { field sent: flag = false }
tool get_parcel: lookup(parcel)
action send(p: parcel) { set p.sent = true }
task post(p: parcel) { request = send(p); says = "Send {p}." }
"""
CLARIFY = """
table boat {
  rows = 20
  field name: digits(6) { unique = true }
  field hull: choice(red, blue) { says = "is {hull}" }
}
"""
QUESTION = 'task t#(b: boat) { reveal = [hull]; lookalikes = 2..20; answer = b.name; says = "It {clues}." }'
WORDING = '"Hello #.",'
BODIES = {"explore": EXPLORE, "serve": SERVE, "clarify": CLARIFY + QUESTION.replace("#", "")}
WINDOWS = {
    "explore": "window w# { batches = 1 }",
    "serve": "window w# { test = 1 }",
    "clarify": "window w# { test = 1 }",
}


def copies(line, count):
    """So many lines, each with its own number in place of `#`."""
    return "\n".join(line.replace("#", str(number)) for number in range(count))


def compile_scenario(folder, protocol, more):
    timeline = "" if "timeline" in more else f"timeline {{ {copies(WINDOWS[protocol], 1)} }}"
    path = folder / "limits.drift"
    path.write_text(f"scenario limits: {protocol} {{\n{BODIES[protocol]}\n{more}\n{timeline}\n}}")
    return compiler.compile(path)  # this checks the spec, and samples nothing yet


# Each has a protocol, the limit, and the lines that bring a scenario to a given size.
LIMITS = {
    "fields of a case": ("explore", 64, lambda n: copies("field f#: integer(0..9)", n - 1)),
    "actions": ("explore", 16, lambda n: copies("action a#", n - 2)),
    "branches": ("explore", 32, lambda n: copies("branch b# { min_probes = 1 }", n)),
    "batches": ("explore", 1_000, lambda n: f"timeline {{ batches = {n} }}"),
    "cases": ("explore", 10_000, lambda n: f"timeline {{ batches = 1; cases = {n} }}"),
    "probes": ("explore", 256, lambda n: f"timeline {{ batches = 1; probes = {n} }}"),
    "tables": ("serve", 50, lambda n: copies("table t# { field f: flag }", n - 1)),
    "fields of a table": ("serve", 100, lambda n: f"table t {{ {copies('field f#: flag', n)} }}"),
    "declarations": ("serve", 200, lambda n: copies("param p# = 1", n)),
    "tasks": ("serve", 100_000, lambda n: f"timeline {{ window w {{ serve = 1; test = {n - 1} }} }}"),
    "items": ("serve", 50, lambda n: f"table t {{ field f: list(integer(0..99), 1..{n}) }}"),
    "wordings": ("serve", 60, lambda n: f"phrase hello(p: parcel) = [{copies(WORDING, n)}]"),
    "shared rows": ("serve", 20_000, lambda n: f"table t {{ rows = {n}; field f: flag }}"),
    "kinds of question": ("clarify", 50, lambda n: copies(QUESTION, n - 1)),
} | {
    f"{protocol} windows": (protocol, 200, lambda n, line=line: f"timeline {{ {copies(line, n)} }}")
    for protocol, line in WINDOWS.items()
}


@pytest.mark.parametrize(("protocol", "limit", "lines"), LIMITS.values(), ids=LIMITS)
def test_a_limit_can_be_reached_but_not_passed(tmp_path, protocol, limit, lines):
    assert f" {limit:,} " in (ROOT / "docs" / "language.md").read_text("utf-8")
    compile_scenario(tmp_path, protocol, lines(limit))
    with pytest.raises(compiler.SpecError, match=f"{limit:,}"):
        compile_scenario(tmp_path, protocol, lines(limit + 1))


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("import interactcomp huge -o out", "200,000,000 bytes"),
        ("import interactcomp /dev/zero -o out", "200,000,000 bytes"),
        ("import adaexplore huge -o out", "2,000,000,000 bytes"),
        ("run which_trail --agent random --corpus huge", "200,000,000 bytes"),
        ("run which_trail --agent random --episodes 100001", "100,000 episodes"),
        ("compile card_fraud:card_fraud --episodes 1000000000 -o out", "100,000 episodes"),
        ("audit kiln_study --episodes 100001", "100,000 episodes"),
        ("preview kiln_study --set episodes=100001", "100,000 episodes"),
        ("run which_trail --agent random --episodes 101 --repeats 10000", "1,000,000"),
        ("run which_trail --agent random --rounds 1001", "1,000"),
        (f"run which_trail {' '.join(f'--set {a}={n}' for a in 'abcd' for n in range(6))}", "1,000 comb"),
    ],
)
def test_every_other_input_has_one_too(tmp_path, monkeypatch, command, limit):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(2_000_000_001)
    assert limit in driftlab(*command.split(), status=2).stderr


@pytest.mark.parametrize("text", ["text\na\nb\nc", '{"text": "a"}\n' * 3])
def test_whatever_reads_a_files_rows_stops_at_their_limit(tmp_path, monkeypatch, text):
    monkeypatch.setattr("driftlab.compiler.tables.tabular.MAX_FILE_ROWS", 2)
    (pages := tmp_path / "pages").write_text(text)
    with pytest.raises(compiler.InputError, match="more than the limit of 2 rows"):
        runtime.run("which_trail", tmp_path / "log.db", agent="random", corpus=pages)
