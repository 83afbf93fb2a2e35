"""Episodes that an earlier release stored. `tests/test_fixtures.py` scores, replays and resumes its logs."""

import hashlib
import json
import shutil

import pytest

from driftlab import compiler, runtime
from driftlab.compiler import InputError
from driftlab.compiler.encoding import decode_episode, encode_episode
from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.serve.world.policy import in_force
from driftlab.compiler.spec import Spec
from driftlab.eventlog import Log, compare, score
from tests.support.explore import pumps, sql
from tests.support.specs import ROOT, episodes_of, from_format_1, write_spec

RELEASES = ("1.0", "1.1")
PROTOCOLS = ("explore", "serve", "clarify")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Makes a copy of a fixture the working folder, as it was for the release that wrote it."""
    return lambda name: monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / name))


def forked(protocol, **options):
    runtime.fork("log.db", "finished", name="changed", agent="oracle", **options)
    with Log("log.db") as log:
        return decode_episode(protocol, log.text(log.plan("changed")[0].data.content))


@pytest.mark.parametrize("release", RELEASES)
def test_an_old_explore_run_forks_with_its_later_change_on_top(stored, release):
    """The spec's change is `replace heat with shake; reverse flow`. The figures are those that 1.1 gives."""
    stored(f"{release}/explore")
    episode = forked("explore", at="b2", change="reverse flow; set heat.weight = 0.7")
    assert [({f.field: f.weight for f in w.rule.factors}, w.rule.bias) for w in episode.hidden.windows] == [
        ({"heat": 0.6, "flow": -0.4}, pytest.approx(0.04072)),
        ({"heat": 0.7, "flow": 0.3}, pytest.approx(-0.02526)),
        ({"shake": 0.7, "flow": -0.3}, pytest.approx(0.0918)),
    ]


@pytest.mark.parametrize(("release", "hidden"), [("1.0", 8), ("1.1", 10)])
def test_an_old_serve_run_forks_and_is_labelled_again(stored, release, hidden):
    stored(f"{release}/serve")
    episode = forked("serve", at="early", change="set held = [fiction]", method="blind")
    assert [in_force(episode.hidden, n).values["held"] for n in (0, 1)] == [["fiction"], ["poetry", "law"]]
    assert sum(tag.hidden for tag in episode.hidden.tags) == hidden


EXPLORE = """scenario s: explore {
  field a: decimal(0..100); field b: decimal(0..100); field c: decimal(0..100)
  action x; action y
  certificate { flips = 0%..100%; action_share = 0%..100%; factor_share = 0% }
  MECHANISM
  timeline { window w0 { batches = 2 }; change { ONE }; window w1 { batches = 1 }
             change { TWO }; window w2 { batches = 1 } }
}"""
FACTORS = "mechanism m: FAMILY { factor a: rising; factor b: falling; factor c: rising { active = false } }"
FORMULA = "mechanism m: formula { param p = 2; evidence = p * a + b }"
SUM, GATES = (FACTORS.replace("FAMILY", family) for family in ("additive", "lexicographic"))


@pytest.mark.parametrize(
    ("mechanism", "one", "two", "change"),
    [
        (FORMULA, "set p = -p", "set p = 4..6", "set p = 7"),
        (FORMULA, "set evidence = a - p * c", "restore w0; set p = p + 1", "set p = 7"),
        (SUM, "introduce c", "restore w0; remove a", "reverse b"),
        (SUM, "set a.weight = 0.3", "reverse a; recalibrate = true", "reverse b"),
        (SUM, "switch m to conjunctive", "replace a with c", "reverse b"),
        (GATES, "set a.threshold = 20..30", "set band = 0.4", "reverse b"),
    ],
)
def test_edits_that_format_1_left_out_are_read_off_the_rules_and_the_spec(
    tmp_path, mechanism, one, two, change
):
    text = EXPLORE.replace("MECHANISM", mechanism).replace("ONE", one).replace("TWO", two)
    spec = Spec(write_spec(tmp_path, text))
    today = spec.scenario("s").sample(SampleKey(0, "s", None, 0))

    def rules_after_fork(episode):
        return [window.rule for window in spec.changed(episode, "b2", change).hidden.windows]

    assert rules_after_fork(from_format_1(today)) == rules_after_fork(today)


def test_a_reverse_that_format_1_stored_as_a_value_still_reverses_after_a_fork(tmp_path):
    text = """scenario s: serve {
      role = "You check."; verdicts = [refuse]
      table t { field n: integer(0..100); field done: flag = false }
      tool get: lookup(t); action go(r: t) { set r.done = true }
      param strict = true
      rule big: go { when = strict and r.n > 50; then = refuse; says = "Strict: {strict}." }
      rule low: go { when = r.n < 10; then = refuse; says = "Under 10."; active = false }
      rule small: go { when = r.n < 25; then = refuse; says = "Under 25." }
      task k(r: t) { request = go(r); says = "Go {r}." }
      timeline { window a { serve = 8; test = 4 }; change { replace small with low; reverse strict }
                 window b { serve = 8; test = 4 } }
    }"""
    spec = Spec(write_spec(tmp_path, text))
    old = json.loads(encode_episode(spec.scenario("s").sample(SampleKey(0, "s", None, 0))))
    del old["episode_format"], old["hidden"]["windows"][1]["edits"][2]["expression"]
    changed = spec.changed(decode_episode("serve", json.dumps(old).encode()), "a", "set strict = false")
    assert [in_force(changed.hidden, n).values["strict"] for n in (0, 1)] == [False, True]


def test_an_old_actions_body_is_the_one_that_its_spec_gives_today():
    dataset = compiler.compile(ROOT / "tests/fixtures/1.1/actions/dataset")
    (old,) = dataset.only_split()
    assert old.visible.actions == Spec(dataset.spec).scenario(old.scenario).plan.visible.actions


@pytest.mark.parametrize(
    ("fixture", "run"),
    [
        *((f"{release}/{name}", "finished") for release in RELEASES for name in PROTOCOLS),
        ("1.1/actions", "oracle"),  # It has noisy feedback.
    ],
)
def test_a_new_run_on_an_old_folder_or_its_copy_pairs_with_an_old_run(stored, fixture, run):
    stored(fixture)
    compiler.write(compiler.compile("dataset"), "copy")
    for folder in ("dataset", "copy"):
        runtime.run(folder, "log.db", agent="oracle", name=folder)
        comparison = compare("log.db", run, folder)
        assert comparison.metrics
        assert not any("The runs met the same tasks" in note for note in comparison.notes)


def test_a_grid_on_an_old_folder_finds_its_cells(stored):
    stored("1.1/file_rows")
    judged = sql("log.db", "SELECT count(*) FROM events WHERE run = 'oracle'")
    runtime.run("dataset", "log.db", agent=["oracle", "docs"])
    assert [run.name for run in score("log.db")] == ["oracle", "docs"]
    assert sql("log.db", "SELECT count(*) FROM events WHERE run = 'oracle'") == judged


def test_clarify_has_not_changed_so_its_spec_gives_the_lines_of_the_last_release():
    folder = ROOT / "tests/fixtures/1.1/clarify/dataset"
    scenario = Spec(compiler.compile(folder).spec).scenario("sheds")
    first = (folder / "sheds.jsonl").read_bytes().splitlines()[0]
    assert encode_episode(scenario.sample(SampleKey(0, "sheds", None, 0))) == first


@pytest.fixture
def folder(tmp_path):
    compiler.write(compiler.compile(pumps(tmp_path), episodes=1), tmp_path / "out")
    return tmp_path / "out"


def test_a_folder_of_a_later_format_is_refused(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 2', '"format": 3', 1))
    with pytest.raises(InputError, match=r"manifest\.json: has format 3, .* reads up to 2\. Upgrade"):
        episodes_of(folder)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"episode_format":3,"protocol":"explore"}', r"has format 3, .* reads up to 2\. Upgrade driftlab"),
        ('{"protocol":"explore"}', "is not an episode of explore"),
        ("[1]", "is not an episode of explore"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(folder, line, message):
    (folder / "pumps.jsonl").write_text(f"{line}\n")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["splits"]["pumps"]["sha256"] = hashlib.sha256(f"{line}\n".encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=rf"pumps\.jsonl:1: .*{message}"):
        episodes_of(folder)
