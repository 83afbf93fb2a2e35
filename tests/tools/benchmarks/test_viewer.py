"""The viewer's benchmark still runs, at a tiny size. Nothing here depends on how fast."""

from driftlab.tools.benchmarks import viewer


def test_every_page_is_timed_in_both_logs():
    rows = list(viewer.rows("explore", few=200, many=400))
    targets = {row.measure for row in rows if row.target == 3}
    assert {"explore /", "explore /compare", "explore /episode, not seen before"} <= targets
