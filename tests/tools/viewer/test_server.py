"""`driftlab view`: how it starts, and whom it answers."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.support.cli import DRIFTLAB, driftlab
from tests.support.viewer import fetch, read


def test_view_prints_its_url_and_leaves_the_log_as_it_was(logs):
    log = logs["serve"]
    before = log.read_bytes()
    with subprocess.Popen(
        [*DRIFTLAB, "view", log, "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert urlsplit(url).hostname == "127.0.0.1"
            assert "loans-0000" in read(f"{url}episodes")
        finally:
            process.kill()
    assert log.read_bytes() == before


@pytest.mark.parametrize("path", ["episodes", "style.css"])
@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("other.example", 403), ("127.0.0.1.other.example", 403), ("", 403)],
)
def test_only_this_machines_own_names_are_answered(sites, path, host, status):
    assert fetch(sites["serve"] + path, headers={"Host": host}).status_code == status


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can be another user")
@pytest.mark.parametrize("user", [0, 65534])
def test_no_other_user_is_answered(sites, user):
    os.seteuid(user)
    try:
        client = socket.socket()
    finally:
        os.seteuid(0)
    answer = b""
    with client, suppress(ConnectionError):
        client.connect(("127.0.0.1", urlsplit(sites["serve"]).port))
        client.sendall(b"GET /style.css HTTP/1.0\r\nHost: localhost\r\n\r\n")
        answer = client.recv(12)
    assert answer == (b"" if user else b"HTTP/1.0 200")


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_it_is_read_only(sites, method):
    response = fetch(sites["serve"], method)
    assert (response.status_code, response.headers["Allow"]) == (405, "GET, HEAD")


def test_pages_forbid_inline_script_and_other_hosts(sites):
    response = fetch(f"{sites['serve']}episodes", "HEAD")
    policy = response.headers["Content-Security-Policy"]
    assert (response.status_code, "default-src 'none'" in policy, "unsafe" in policy) == (200, True, False)


def test_a_bad_log_or_a_taken_port_is_bad_input(logs, sites, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("These are not events, nor anything like them.")
    assert "there is no such log" in driftlab("view", tmp_path / "none.db", status=2).stderr
    assert "not a driftlab log" in driftlab("view", notes, status=2).stderr
    port = urlsplit(sites["serve"]).port
    assert f"Port {port} cannot be used" in driftlab("view", logs["serve"], "--port", port, status=2).stderr
