"""The numbers in charts, and how runs look in them."""

import io
import re

from matplotlib.image import imread

from driftlab import runtime
from driftlab.eventlog import Estimate
from driftlab.eventlog.metrics.aggregate import ALL_FIGURES
from driftlab.tools.formatting import cost_text, estimate_text
from driftlab.tools.viewer.charts.data import Chart, ChartLine
from driftlab.tools.viewer.charts.explore import ExploreCharts
from driftlab.tools.viewer.plots import picture
from tests.support import explore, serve
from tests.support.server import ModelServer
from tests.support.viewer import fetch, read, viewing


def test_the_serving_curve_is_that_of_score_without_a_short_last_stretch(tmp_path):
    (run,) = runtime.run(serve.loans(tmp_path, serve=28), path := tmp_path / "runs.db", agent="docs")
    with viewing(path) as url:
        text = read(url)
    assert f"late/12 {run.by['serving']['late/12'].metrics['overall'].value:.3f}" in text
    assert "late/24" in run.by["serving"] and "late/24" not in text


def test_recovery_is_that_of_explain(logs, sites):
    text = read(f"{sites['explore']}diagnostics")
    (change,) = runtime.explain(logs["explore"], "oracle")[0].changes
    assert (change.recovered, change.episodes, change.median) == (7, 7, 0)
    assert re.search(r"Recovery after each change .*? oracle random lapsed window after 1.000 \[", text)
    assert re.search(r"Time to recover .*? window after 0.000", text)
    shares = [run.changes[0].recovered / run.changes[0].episodes for run in runtime.explain(logs["serve"])]
    assert f"oracle docs window late {shares[0]:.3f} {shares[1]:.3f}" in read(f"{sites['serve']}diagnostics")


def test_the_overview_is_the_same_as_with_every_figure_worked_out(logs, sites, monkeypatch):
    selected = fetch(sites["explore"]).text
    monkeypatch.setattr(ExploreCharts, "main_figures", ALL_FIGURES)
    with viewing(logs["explore"]) as url:
        assert fetch(url).text == selected
    assert "Adaptation" in selected and "Probe use" in selected


def test_score_against_cost_leaves_out_what_is_unknown(tmp_path):
    with ModelServer(explore.play) as server:
        models = [server.profile(tmp_path, price={"input": 3, "output": 15}), server.profile(tmp_path, "x")]
        priced, _ = runtime.run(
            explore.pumps(tmp_path), log := tmp_path / "runs.db", model=models, episodes=2
        )
    with viewing(log) as url:
        text = read(url)
    assert (
        f"{cost_text(priced.usage.cost / 2)} {estimate_text(priced.metrics['calibrated_accuracy'])}" in text
    )
    assert "a cost is unknown or inherited: x." in text


def test_an_agent_looks_the_same_wherever_it_comes_in_a_log(sites, tmp_path):
    def styles(url):
        return {name: style for style, name in re.findall(r'"run (c\d m\d)">(\w+)<', fetch(url).text)}

    runtime.run(explore.pumps(tmp_path), log := tmp_path / "runs.db", agent=["random", "oracle"], episodes=1)
    with viewing(log) as url:
        here, there = styles(url), styles(sites["explore"])
    assert here["oracle"] == there["oracle"] == styles(sites["serve"])["oracle"]
    assert here["random"] == there["random"]
    assert len({style.split()[0] for style in there.values()}) == 3


def test_long_names_are_whole_and_inside_the_figure():
    names = [f"claude-sonnet-4-5-20250929-{method}" for method in ("notes", "history", "rag")]
    lines = tuple(ChartLine(name, n, (Estimate(0.2), Estimate(0.5))) for n, name in enumerate(names))
    chart = Chart("curve", "", "", "score", ("a", "b"), lines)
    assert all(name.encode() in picture(chart, "svg") for name in names)
    pixels = imread(io.BytesIO(picture(chart, "png")))
    assert pixels[:, :4].min() == pixels[:, -4:].min() == 1
