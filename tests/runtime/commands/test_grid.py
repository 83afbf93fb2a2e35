"""Experiments: a product of options, which can be run again, under one budget."""

import inspect
import sys
from collections import Counter
from functools import partial

import pytest

from driftlab import compiler, runtime
from driftlab.compiler import InputError
from driftlab.compiler.datasets.dataset import _positions, fair_subset
from driftlab.eventlog import score
from driftlab.runtime.config.options import Options, flag
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import pumps, sql
from tests.support.serve import copycat, loans
from tests.support.server import ModelServer, Raw

PRICE = {"input": 100, "output": 100}


def names(results):
    return [result.name for result in results]


def events_in(log):
    return sql(log, "SELECT count(*) FROM events")


def test_repeated_flags_make_a_product(tmp_path):
    flags = ["--agent", "docs", "--method", "blind", "--method", "rag", "--seed", "0", "--seed", "1"]
    runs = driftlab_json("run", loans(tmp_path, 8, 4), *flags, "--log", tmp_path / "a.db")["runs"]
    assert sorted(run["name"] for run in runs) == [
        f"docs-{method}-seed{seed}" for method in ("blind", "rag") for seed in (0, 1)
    ]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            ["feedback.noise=10%", "feedback.noise=20%"],
            ["docs-feedback.noise=10%", "docs-feedback.noise=20%"],
        ),
        ([{}, {"feedback.noise": "10%"}], ["docs", "docs-feedback.noise=10%"]),
        (["feedback.noise=10%", "feedback.delay=1"], ["docs"]),
    ],
)
def test_values_for_one_path_are_alternatives(tmp_path, overrides, expected):
    assert (
        names(runtime.run(loans(tmp_path, 8, 4), tmp_path / "a.db", agent="docs", set=overrides)) == expected
    )


@pytest.mark.parametrize(
    "command",
    [
        "run x --judge a --judge b",
        "run x --method-arg k=1 --method-arg k=2",
        "score x --run=a --run b",
        "fork x --at b1 --name n --max-cost 1 --max-cost 2",
        "compile x -o y --set a=1 --set a=2",
    ],
)
def test_no_repeated_flag_is_dropped(command):
    complaint = driftlab(*command.split(), status=2).stderr
    assert "takes one value" in complaint or "would replace" in complaint


def test_a_grid_grows_around_the_runs_that_it_has(tmp_path):
    def run(**options):
        return names(runtime.run(pumps(tmp_path), tmp_path / "a.db", episodes=1, **options))

    assert run(agent="random", seed=3) == ["random"]
    with pytest.raises(InputError, match="has a run called `random` already"):
        run(agent="random", seed=3)
    assert run(agent="random", seed=[3, 4]) == ["random", "random-seed4"]
    assert run(agent=["random", "oracle"], seed=4) == ["random-seed4", "oracle"]
    assert len(score(tmp_path / "a.db")) == 3


@pytest.mark.parametrize(
    ("edits", "options", "message"),
    [
        ([("cases = 3", "cases = 4")], {}, "its episodes differ"),
        ([], {"limit": 1}, "its episodes differ"),
        ([], {"repeats": 2}, "its episodes differ"),
        ([], {"branch": "all"}, "its --branch differs"),
    ],
)
def test_a_cell_that_changed_is_refused_and_nothing_is_written(tmp_path, edits, options, message):
    log = tmp_path / "a.db"
    runtime.run(pumps(tmp_path), log, agent="random", episodes=2)
    before = events_in(log)
    with pytest.raises(InputError, match=message):
        runtime.run(pumps(tmp_path, *edits), log, agent=["oracle", "random"], episodes=2, **options)
    assert events_in(log) == before


@pytest.mark.parametrize("cluster", [[], ["--cluster", "local:1"]], ids=["here", "cluster"])
def test_one_budget_holds_over_cells_and_commands(tmp_path, cluster):
    log = tmp_path / "a.db"

    def spent():
        return sum(result.usage.cost for result in score(log))

    with ModelServer(copycat) as server:
        models = [f"--model={server.profile(tmp_path, name, price=PRICE)}" for name in "abc"]
        command = ("run", loans(tmp_path, 8, 4), "--log", log)
        stopped = driftlab(*command, *models[:2], *cluster, "--max-total-cost", 0.5, status=1)
        assert "--max-total-cost USD" in stopped.stderr
        (dearest,) = sql(log, "SELECT max(data ->> 'cost') FROM events WHERE type = 'called'")[0]
        paused_at = spent()
        assert 0.5 <= paused_at < 0.5 + 2 * dearest
        if cluster:
            return

        driftlab("resume", log, status=1)
        driftlab(*command, models[2], models[0], "--max-total-cost", 0.5, status=1)
        assert spent() == paused_at

        server.profile(tmp_path, "a", price=PRICE, temperature=1)
        assert "`temperature` was None and is 1.0" in driftlab(*command, *models, status=2).stderr
        server.profile(tmp_path, "a", price=PRICE)
        driftlab(*command, *models, "--max-total-cost", 1000)
    assert len({result.usage.calls for result in score(log)}) == 1


def test_overlapping_grids_that_are_resumed_together_count_each_others_calls(tmp_path):
    log = tmp_path / "a.db"
    with ModelServer(copycat) as server:
        a, b, c = (server.profile(tmp_path, name, price=PRICE, concurrency=1) for name in "abc")
        server.script = lambda seen: Raw(401, "")
        for models in ([a, b], [a, c]):
            runtime.run(loans(tmp_path, 8, 4), log, model=models, max_total_cost=0.5)
        server.script = copycat
        resumed = runtime.resume(log)
    (dearest,) = sql(log, "SELECT max(data ->> 'cost') FROM events WHERE type = 'called'")[0]
    costs = {run.name: run.usage.cost for run in resumed}
    assert costs["a"] + costs["b"] < 0.5 + 3 * dearest
    assert [run.stop_cause for run in resumed] == ["budget"] * 3


def test_a_limit_is_spread_over_scenarios_and_their_variants():
    # 16 scenarios take turns. Four in a row share a domain, and each goes through four variants.
    strata = list(range(16)) * 16
    chosen = _positions(strata, 12)
    assert len({strata[position] for position in chosen}) == 12
    assert set(Counter(strata[position] // 4 for position in chosen).values()) == {3}
    assert set(Counter(position // 16 % 4 for position in chosen).values()) == {3}
    assert len({(strata[position] // 4, position // 16 % 4) for position in chosen}) == 12
    assert set(_positions(strata, 5)) < set(chosen)


def test_a_limit_picks_the_same_episodes_from_a_spec_and_its_compiled_folder(tmp_path):
    spec = pumps(tmp_path)
    with spec.open("a") as file:
        file.write("\nscenario more: pumps {}\n")
        file.write("dataset both { split test { scenarios = [pumps, more]; episodes = 3 } }\n")
    driftlab("compile", f"{spec}:test", "-o", tmp_path / "data")
    sampled, stored = compiler.compile(f"{spec}:test"), compiler.compile(tmp_path / "data")
    everything = list(stored.only_split())
    assert list(fair_subset(sampled, 2)) == list(fair_subset(stored, 2)) == [everything[0], everything[3]]


@pytest.mark.parametrize("command", [runtime.run, runtime.resume, runtime.fork, runtime.rejudge])
def test_each_keyword_is_documented_and_has_its_flag(command):
    keywords = inspect.signature(command).parameters
    assert [name for name in keywords if f"{name}: " not in command.__doc__] == []
    shown = driftlab(command.__name__, "--help").stdout
    flags = {flag(name) for name in keywords.keys() & Options.model_fields.keys() - {"source", "log"}}
    assert flags and flags <= set(shown.split())


def test_run_takes_every_option():
    assert Options.model_fields.keys() <= inspect.signature(runtime.run).parameters.keys()


@pytest.mark.parametrize("kind", ["agent", "agent_command"])
def test_a_cell_is_refused_once_a_module_that_its_agent_imports_was_edited(tmp_path, kind):
    helper = f"helper_of_{kind}"
    (tmp_path / "mine.py").write_text(
        f"import {helper}\nclass Mine:\n    async def solve(self, task): pass\n"
    )
    (tmp_path / f"{helper}.py").write_text("STYLE = 1\n")
    agent = {"agent": f"{tmp_path}/mine.py:Mine", "agent_command": [sys.executable, tmp_path / "mine.py"]}
    sealed = {"sandbox": "none"} if kind == "agent_command" else {}
    grid = partial(
        runtime.run,
        "which_trail",
        tmp_path / "log.db",
        episodes=1,
        seed=[0, 1],
        **{kind: agent[kind]},
        **sealed,
    )
    grid()
    (tmp_path / "analysis.py").write_text("unrelated = True\n")
    grid()
    (tmp_path / f"{helper}.py").write_text("STYLE = 2\n")
    with pytest.raises(InputError, match=f"{helper}.py was edited"):
        grid()


def test_a_corpus_that_was_edited_is_refused_by_run_and_by_resume(tmp_path):
    corpus, log = tmp_path / "pages.jsonl", tmp_path / "log.db"
    corpus.write_text('{"title": "A", "text": "a trail"}\n')
    with ModelServer(lambda seen: Raw(401, "")) as server:
        grid = partial(
            runtime.run, "which_trail", log, model=server.profile(tmp_path), corpus=corpus, seed=[0, 1]
        )
        grid(episodes=1)
        corpus.write_text('{"title": "B", "text": "a path"}\n')
        for command in (partial(grid, episodes=1), partial(runtime.resume, log)):
            with pytest.raises(InputError, match=r"pages\.jsonl"):
                command()
