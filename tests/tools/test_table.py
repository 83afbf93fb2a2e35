"""From one experiment file to a paper's table."""

import csv
import io
import shutil
import subprocess

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog import LogError, merge, score
from driftlab.tools.export import export, table
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import pumps
from tests.support.serve import copycat, loans
from tests.support.server import ModelServer

HOSTILE = "=c_1 & 50% #$ {x} \\input{y} ~^ <b>|* é 模"


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Two models, three methods and three seeds, and then a third model."""
    folder = tmp_path_factory.mktemp("grid")
    config, asked = folder / "grid.yaml", []

    def reply(seen):
        asked.append(seen.model)
        return copycat(seen)

    def run(models):
        asked.clear()
        config.write_text(
            f"source: {loans(folder, 4, 4).name}\nmodel: {models}\nmethod: [blind, rag, notes]\n"
            "seed: [0, 1, 2]\nepisodes: 1\nlog: grid.db\n"
        )
        estimated = []
        if "c.yaml" in models:
            estimated = driftlab_json("run", "--config", config, "--seed=0", "--method=blind", "--dry-run")[
                "runs"
            ]
        driftlab("run", "--config", config)
        return list(asked), estimated

    with ModelServer(reply) as server:
        for name, model in zip("abc", ["a", "b", HOSTILE], strict=True):
            server.profile(folder, name, model=model, price={"input": 1, "output": 2})
        first, _ = run("[a.yaml, b.yaml]")
        second, estimated = run("[a.yaml, b.yaml, c.yaml]")
    return folder / "grid.db", first, second, estimated


def test_a_second_command_pays_only_for_the_new_model(grid):
    log, first, second, estimated = grid
    assert set(first) == {"a", "b"}
    assert set(second) == {HOSTILE}
    assert [run["name"] for run in estimated] == ["c-blind"]
    results = score(log)
    assert len({(run.model, run.method, run.seed) for run in results}) == len(results) == 27
    assert sum(run.usage.calls for run in results) == len(first) + len(second)
    assert max(map(len, driftlab("score", log).stdout.splitlines())) <= 80


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(grid, tmp_path):
    text = driftlab("table", grid[0], "--rows", "model", "--columns", "method", "--format", "latex").stdout
    assert r"=c\_1 \& 50\% \#\$ \{x\} \textbackslash{}input" in text
    document = rf"\documentclass{{article}}\begin{{document}}{text}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_a_cell_adds_up_its_seeds_and_text_stays_text(grid):
    log = grid[0]
    runs = [run for run in score(log) if (run.model, run.method) == (HOSTILE, "rag")]
    chosen = ("--metric", "overall", "--where", "profile=c", "--where", "method=rag")
    (cell,) = csv.DictReader(io.StringIO(driftlab("table", log, *chosen, "--format", "csv").stdout))
    assert cell["model"] == f"'{HOSTILE}"
    assert float(cell["value"]) == pytest.approx(sum(run.metrics["overall"].value for run in runs) / 3)
    assert float(cell["cost"]) == pytest.approx(sum(run.usage.cost for run in runs))
    assert (cell["n"], cell["seeds"], int(cell["scored"])) == ("3", "3", 3 * runs[0].coverage.scored)
    assert r"\<b\>\|\*" in driftlab("table", log, *chosen).stdout
    with pytest.raises(InputError, match=r"differ in the method\. Add `method`"):
        table(log, by="model")


def test_seeds_of_a_compiled_dataset_are_no_new_episodes(tmp_path):
    driftlab("compile", pumps(tmp_path), "--episodes", 2, "-o", tmp_path / "data")
    runtime.run(tmp_path / "data", tmp_path / "same.db", agent="random", seed=[0, 1])
    runtime.run(pumps(tmp_path), tmp_path / "new.db", agent="random", seed=[0, 1], episodes=2)
    assert [table(tmp_path / log)[0]["n"] for log in ("same.db", "new.db")] == [2, 4]


def test_an_unfinished_cell_is_marked_as_partial(tmp_path):
    class Fragile:
        lives = ["the second episode finds none"]

        async def solve(self, task):
            self.lives.pop()

    runtime.run(pumps(tmp_path), tmp_path / "runs.db", agent=Fragile, episodes=2)
    printed = driftlab("table", tmp_path / "runs.db").stdout
    assert "(partial)" in printed and "1 of 2" in printed


def test_any_logs_merge_with_their_forks_and_are_scored_and_exported_together(tmp_path):
    logs = [tmp_path / "one.db", tmp_path / "two.db"]
    for seed, log in enumerate(logs):
        runtime.run(pumps(tmp_path), log, agent="random", seed=seed, episodes=1)
    runtime.fork(logs[1], at="b2", name="rescued", agent="oracle")
    apart = driftlab_json("score", *logs)["runs"]
    assert [run["name"] for run in apart] == [f"{logs[0]}:random", f"{logs[1]}:random", "rescued"]

    merged = merge(logs, tmp_path / "all.db")
    assert [run.name for run in merged] == ["random", "random-two", "rescued"]
    assert [run.as_dict()["metrics"] for run in merged] == [run["metrics"] for run in apart]
    assert merged[2].lineage[0].parent == "random-two"
    driftlab("replay", tmp_path / "all.db")
    with pytest.raises(LogError, match="both hold the run `random`"):
        merge(logs[:1], tmp_path / "all.db")
    with pytest.warns(Warning, match="`rescued` is left out"):
        (joined,), (pooled,) = table(tmp_path / "all.db"), table(logs)
    assert joined == pooled | {"notes": f"{pooled['notes']}; it was called `random` before a merge"}

    export(tmp_path / "all.db", "episodes", tmp_path / "episodes.csv")
    with (tmp_path / "episodes.csv").open(encoding="utf-8-sig") as file:
        assert [row["seed"] for row in csv.DictReader(file)] == ["0", "1", "1"]
