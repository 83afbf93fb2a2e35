"""What the pages say of a run that is not finished."""

import html
import re
import threading
import time

from driftlab import runtime
from driftlab.eventlog import score
from driftlab.tools.formatting import estimate_text
from tests.support import explore, serve
from tests.support.server import ModelServer, Raw, in_turn
from tests.support.viewer import fetch, links, read, viewing


def once_it_says(url, *phrases):
    deadline = time.monotonic() + 60
    while True:
        text = read(url)
        if all(phrase in text for phrase in phrases):
            return text
        assert time.monotonic() < deadline, text
        time.sleep(0.1)


def test_a_live_page_tells_of_failing_calls_and_of_each_episodes_state(tmp_path):
    refused = Raw(400, {"error": {"message": "Out of order"}})
    throttled = Raw(429, {"error": {"message": "Slow down"}}, {"retry-after-ms": "200"})
    log = tmp_path / "runs.db"
    with ModelServer(in_turn(refused, throttled)) as server, viewing(log, wait=True) as url:
        assert "there is no such log" in read(url)
        options = {"model": server.profile(tmp_path, retries=1000), "episodes": 4, "concurrency": 1}
        playing = threading.Thread(target=runtime.run, args=(explore.pumps(tmp_path), log), kwargs=options)
        playing.start()
        try:
            text = once_it_says(url, "attempts to call m failed. HTTP 429", "0 of 4 1 errored 1 running")
            assert "2 not started" in text and "running, with trouble" in text
            once_it_says(f"{url}episodes", "HTTP 429", "0000 errored", "0001 running", "0002 not started")
            (link,) = re.findall(r'href="/(episode[^"]+)#error"', fetch(url).text)
            assert re.search("This task errored, .* Out of order", read(url + html.unescape(link)))
        finally:
            server.script = explore.play
            playing.join()
        assert "HTTP 429" not in read(url)
        assert re.findall(r"pumps-\d+", read(f"{url}episodes?state=errored")) == ["pumps-0000"]


def test_the_count_of_scored_episodes_is_that_of_the_mean(tmp_path):
    runtime.run(
        explore.pumps(tmp_path), log := tmp_path / "runs.db", agent="random", episodes=2, branch="all"
    )
    explore.sql(log, "DELETE FROM events WHERE type = 'judged' AND task = 'static_iid'")
    (run,) = score(log)
    lead = run.metrics["calibrated_accuracy"]
    assert (lead.n, run.coverage.scored) == (2, 0)
    with viewing(log) as url:
        assert re.search(f"{estimate_text(lead)} .* 2 of 2 0 in every branch", read(url))
        assert "0 of 2 2 paused" in read(f"{url}?branch=static_iid")


def test_a_stream_that_has_only_served_says_so_and_its_counts_are_those_of_their_lists(tmp_path):
    runtime.run(serve.loans(tmp_path), log := tmp_path / "runs.db", agent="docs")
    explore.sql(log, "DELETE FROM events WHERE task != '' AND task NOT LIKE 'early/serve/%'")
    with viewing(log) as url:
        assert "0 of 16 16 not started and 24 of 48 other tasks" in read(url)
        (link,) = links(url, r'href="/([^"]+)">16 not started')
        assert "has 16 that match" in read(url + link)
        assert "docs (incomplete)" in read(url)
