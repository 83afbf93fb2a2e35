"""Getting from a score to the decisions behind it."""

from driftlab.eventlog import Log, compare
from driftlab.eventlog.events import Judged
from driftlab.tools.formatting import estimate_text
from tests.support.viewer import fetch, links, read


def test_decisions_are_filtered_by_window_class_and_outcome(logs, sites):
    with Log(logs["serve"]) as log:
        judged = {event.task: event.data.judgement for event in log.events("docs", Judged)}
    for query, fits in {
        "outcome=wrong": lambda each: each.score < 1,
        "outcome=right&class=fully+specified": lambda each: each.score == 1 and not each.hidden,
        "class=hidden-dependent": lambda each: each.hidden,
    }.items():
        expected = {task for task, each in judged.items() if task.startswith("late/test") and fits(each)}
        listed = links(f"{sites['serve']}decisions?run=docs&window=late&phase=test&{query}", "task=([^#]+)#")
        assert expected and set(listed) == expected


def test_a_bar_leads_to_its_decision(sites):
    bars = links(f"{sites['serve']}timeline?run=docs", r'<a href="/([^"]+)" tabindex="-1"')
    assert bars[30] == "episode?run=docs&episode=loans-0000&task=late/serve/6#decision-1"
    bars = links(f"{sites['explore']}timeline?branch=static_iid", r'<a href="/([^"]+)" tabindex="-1"')
    assert bars[2] == "episode?run=oracle&episode=pumps-0000&task=static_iid#decision-3"
    assert 'id="decision-3"' in fetch(sites["explore"] + bars[2]).text


def test_next_keeps_the_branch_and_the_order(sites):
    site = sites["explore"]
    listed = links(f"{site}episodes?run=random&branch=static_iid&order=lowest+first", r'"/(episode\?[^"]+)"')
    walked = listed[:1]
    while following := links(site + walked[-1], r'rel="next" href="/([^"]+)"'):
        walked += following
    assert walked == listed != sorted(listed)
    (following,) = links(f"{site}episode?episode=pumps-0000&task=static_iid", r'rel="next" href="([^"]+)"')
    assert following.endswith("episode=pumps-0001&task=static_iid")


def test_compare_takes_a_branch(logs, sites):
    first, static = (compare(logs["explore"], "oracle", "random", branch=b) for b in (None, "static_iid"))
    assert "flip_accuracy" in first.metrics and "flip_accuracy" not in static.metrics
    text = read(f"{sites['explore']}compare?a=oracle&b=random&branch=static_iid")
    assert estimate_text(static.metrics["exact_accuracy"].difference, signed=True) in text
    assert "In pumps-0000, static_iid" in text
    assert "has no branch `x`" in read(f"{sites['explore']}compare?a=oracle&b=random&branch=x")
