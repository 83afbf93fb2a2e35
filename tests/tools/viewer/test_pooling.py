"""Seeds are pooled on every page and in `compare`, with the figures of `table`."""

import re
import shutil

import pytest

from driftlab import runtime
from driftlab.eventlog import Estimate
from driftlab.tools.export import table
from driftlab.tools.formatting import estimate_text
from driftlab.tools.viewer import write_report
from tests.support import explore
from tests.support.cli import driftlab, driftlab_json
from tests.support.viewer import MODELS, fetch, leaderboard, links, read, viewing, words

A, B = (f"model={model}" for model in MODELS[:2])


@pytest.fixture(scope="module")
def site(grid):
    with viewing(grid) as url:
        yield url


def text_of(record):
    return estimate_text(Estimate(record["value"], record["low"], record["high"]))


def test_nine_runs_are_three_rows_and_three_lines_with_the_figures_of_table(grid, site):
    rows = leaderboard(site)
    assert sorted(rows) == MODELS and "may mislead" not in read(site)
    for record in table(grid):
        assert rows[record["model"]].startswith(f"3 seeds {text_of(record)}")
        assert f"6 of 6 none ${record['cost']:.2f}" in rows[record["model"]]
    for page in ("", "diagnostics"):
        legends = re.findall(r'<p class="legend">(.*?)</p>', fetch(site + page).text)
        assert legends and all(set(words(legend).split()) <= set(MODELS) for legend in legends)


def test_a_cell_lists_the_episodes_of_all_its_seeds(site):
    listed = links(f"{site}episodes?run={B}", r'"/(episode\?[^"]+)"')
    assert len(set(listed)) == 6
    assert f"{MODELS[1]}, seed 2" in read(site + listed[-1])
    assert "seed 1 has 2 episodes" in read(f"{site}episodes?run={B},seed=1")
    assert "Add another axis" in read(f"{site}episodes?run=seed=0", status=404)
    assert "There is no run named model=x" in read(f"{site}episodes?run=model=x", status=404)


def test_a_report_tells_of_each_cell_once_and_gives_each_seeds_command(grid, tmp_path):
    write_report([grid], report := tmp_path / "report.html", samples=1)
    markup = report.read_text("utf-8")
    assert (markup.count('class="sample"'), markup.count("to repeat it"), markup.count("--seed")) == (3, 3, 9)


def test_compare_pools_seeds_in_the_terminal_and_on_the_page(grid, site):
    found = driftlab_json("compare", grid, A, B)
    lead, (a, b, _) = found["metrics"]["calibrated_accuracy"], table(grid)
    assert (found["paired"], lead["a"], lead["b"]) == (
        6,
        pytest.approx(a["value"]),
        pytest.approx(b["value"]),
    )
    page = f"{site}compare?a={A}&b={B}"
    assert estimate_text(Estimate(**lead["difference"]), signed=True) in read(page)
    for episode, link in zip(found["episodes"], links(page, r'"/(compare\?[^"]+)#sides'), strict=True):
        assert f"{MODELS[0]}, seed {episode['seed']} {MODELS[1]}, seed {episode['seed']} " in read(
            site + link
        )


def test_compare_takes_the_shared_seeds_and_pools_nothing_else(tmp_path):
    spec, log = explore.pumps(tmp_path), tmp_path / "runs.db"
    runtime.run(spec, log, agent="random", seed=[0, 1, 2], episodes=1)
    runtime.run(spec, log, agent="oracle", seed=[1, 2, 3], episodes=1)
    runtime.fork(log, "oracle-seed1", at="b2", name="lapsed", agent="random")
    found = driftlab_json("compare", log, "agent=random", "agent=oracle")
    assert (found["paired"], found["notes"][0]) == (2, "They are pooled over the 2 seeds that both have.")
    assert driftlab_json("compare", log, "agent=random", "agent=oracle", "--where", "seed=1")["paired"] == 1
    assert "Choose with --where model=" in driftlab("compare", log, "seed=1", "seed=2", status=2).stderr
    assert (
        "It has agent=random, agent=oracle" in driftlab("compare", log, "agent=x", "lapsed", status=2).stderr
    )


def test_runs_that_until_stopped_keep_the_intervals_that_allow_for_it(tmp_path):
    options = {"agent": ["random", "oracle"], "seed": [0, 1], "episodes": 12, "until": "verdict"}
    runtime.run(explore.pumps(tmp_path), log := tmp_path / "runs.db", **options)
    found = driftlab_json("compare", log, "agent=random", "agent=oracle")
    gap = found["metrics"]["calibrated_accuracy"]["difference"]
    with viewing(log) as url:
        assert f"was {gap['low']:.3f} to {gap['high']:.3f} lower" in read(url)
        assert all(text_of(record) in leaderboard(url)[record["model"]] for record in table(log))


def test_no_link_or_menu_leads_to_runs_that_cannot_be_paired(grid, tmp_path):
    shutil.copy(grid, log := tmp_path / "runs.db")
    runtime.run(explore.pumps(tmp_path), log, agent="oracle", seed=7, episodes=2)
    with viewing(log) as url:
        offered = links(f"{url}episode?episode=pumps-0000", r'"/(compare\?a=[^"]+)#sides')
        assert len(offered) == 2 and all("Where they diverge" in read(url + link) for link in offered)
        assert "oracle" not in read(f"{url}compare")
        assert "Compare with" not in read(f"{url}episode?run=oracle&episode=pumps-0000")
