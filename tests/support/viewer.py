"""A viewer on a free port, and pages fetched from it without a browser."""

import html
import re
import threading
from contextlib import contextmanager

import httpx

from driftlab.tools.viewer import Viewer

MARKUP = "<script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\">"
FORMULA = '=HYPERLINK("x") ' + MARKUP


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
