"""A viewer on a free port, and pages fetched from it without a browser."""

import html
import re
import threading
from contextlib import contextmanager

import httpx

from driftlab.tools.viewer import Viewer

MARKUP = "<script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\">"
FORMULA = '=HYPERLINK("x") ' + MARKUP
MODELS = [f"a-model-with-a-long-name-2026-01-0{number}-instruct" for number in (1, 2, 3)]


@contextmanager
def viewing(*logs, **options):
    """Gives the viewer's URL, which ends in a slash."""
    with Viewer(logs, **options) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield viewer.url
        finally:
            viewer.shutdown()


def fetch(url, method="GET", **options):
    return httpx.request(method, url, trust_env=False, timeout=120, verify=False, **options)


def words(markup):
    """What some HTML says, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def read(url, status=200):
    response = fetch(url)
    assert response.status_code == status
    return words(response.text)


def leaderboard(url):
    """Each row's text, by its first word. Seeds are left out."""
    table = re.search(r'class="leaderboard".*?</thead>(.*?)</table>', fetch(url).text, re.S)[1]
    rows = re.findall(r'<tr data-key="[^"]*">.*?</tr>', table.replace("wrong decisions", ""), re.S)
    return dict(words(row).split(" ", 1) for row in rows)


def links(url, pattern):
    return [html.unescape(link) for link in re.findall(pattern, fetch(url).text)]
