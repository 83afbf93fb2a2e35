"""What the viewer and `show --requests` call the exact request is the body that the server got."""

import html
import json
import re

import httpx
import pytest

from driftlab import runtime
from driftlab.eventlog import Log, merge
from tests.support import explore
from tests.support.cli import driftlab
from tests.support.players import SCRIPTS, small_run
from tests.support.server import APIS, Answer, Call, ModelServer, Raw, Usage
from tests.support.viewer import fetch, viewing


def printed(log, *options):
    text = driftlab("show", log, "--requests", *options).stdout
    return [json.loads(body) for body in re.findall(r"(?ms)^  \{$.*?^  \}$", text)]


def on_pages(log, run):
    """The body behind each link to an exact request, in the first episode's first task."""
    with Log(log) as reader, viewing(log) as url:
        page = fetch(f"{url}episode?run={run}&episode={reader.plan(run)[0].episode}").text
        links = re.findall(r'href="/(request\?[^"]+)"', page)
        pages = [fetch(url + html.unescape(link)).text for link in links]
    return [json.loads(html.unescape(re.search(r'(?s)<pre id="body"[^>]*>(.*?)</pre>', p)[1])) for p in pages]


def bodies(server):
    return [seen.body for seen in server.requests]


def unordered(found):
    return sorted(json.dumps(body, sort_keys=True) for body in found)


@pytest.mark.parametrize("api", APIS)
def test_a_fork_shows_each_call_with_the_model_that_got_it_and_needs_no_key(tmp_path, monkeypatch, api):
    log = tmp_path / "log.db"
    with ModelServer(explore.play) as server, monkeypatch.context() as patch:
        patch.setenv("SOME_KEY", "secret-of-the-test")
        patch.setenv("SOME_URL", server.url)
        first = server.profile(tmp_path, "first", api=api, temperature=0.25, api_key_env="SOME_KEY")
        second = server.profile(
            tmp_path, "second", api=api, max_tokens=900, stream=True, base_url=None, base_url_env="SOME_URL"
        )
        runtime.run(explore.pumps(tmp_path), log, model=first, episodes=1, name="parent")
        of_parent = bodies(server)
        runtime.fork(log, "parent", at="b4", name="child", model=second)
    of_child = bodies(server)[len(of_parent) :]

    assert printed(log, "--run", "parent") == of_parent
    assert {body["model"] for body in of_child} == {"second"}
    expected = [*of_parent[: -len(of_child)], *of_child]
    assert printed(log, "--run", "child") == on_pages(log, "child") == expected


@pytest.mark.parametrize("protocol", ["serve", "clarify"])
def test_so_are_the_calls_of_methods_judges_and_responders(tmp_path, protocol):
    with ModelServer(SCRIPTS[protocol]) as server:
        spec, options = small_run(protocol, tmp_path, server.profile(tmp_path))
        if protocol == "clarify":
            judge = server.profile(tmp_path, "judge", api="anthropic")
            options |= {"judge": judge, "limit": 2}
        runtime.run(spec, tmp_path / "log.db", **options)
    assert unordered(printed(tmp_path / "log.db")) == unordered(bodies(server))
    assert ("judge" in {seen.model for seen in server.requests}) == (protocol == "clarify")


@pytest.mark.parametrize(
    ("api", "route", "items"),
    [
        ("openai-chat", "/chat/completions", "messages"),
        ("openai-responses", "/responses", "input"),
        ("anthropic", "/messages", "messages"),
    ],
)
def test_so_are_calls_through_the_recording_endpoint(tmp_path, api, route, items):
    class OwnClient(runtime.Agent):
        async def solve(self, task):
            text = f"é\x7f\u202e {task.prompt}"
            content = [{"type": "text", "text": text}] if api == "anthropic" else text
            body = {"model": "any", items: [{"role": "user", "content": content}]}
            key = {"authorization": f"Bearer {task.endpoint.api_key}"}
            async with httpx.AsyncClient(trust_env=False) as client:
                await client.post(task.endpoint.base_url + route, json=body, headers=key)

    log = tmp_path / "log.db"
    with ModelServer(lambda _: "Hello.") as server:
        model = server.profile(tmp_path, api=api, temperature=0.5)
        runtime.run(explore.pumps(tmp_path), log, agent=OwnClient, model=model, episodes=1, name="own")
    (sent,) = bodies(server)
    assert (sent["model"], sent["temperature"]) == ("m", 0.5)
    assert printed(log) == on_pages(log, "own") == [sent]


def test_so_is_a_request_that_was_rejected_also_after_a_merge(tmp_path):
    with ModelServer(lambda _: Raw(400, {"error": {"message": "No."}})) as server:
        runtime.run(explore.pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path), episodes=1)
    merge([tmp_path / "log.db"], merged := tmp_path / "merged.db")
    assert printed(merged) == on_pages(merged, "m") == bodies(server) != []


def test_a_request_that_could_not_fit_is_said_never_to_have_been_sent(tmp_path):
    searching = Answer(calls=[Call("search", {"query": "Falls Creek Loop Path"})], usage=Usage(0, 1))
    with ModelServer(lambda _: searching) as server:
        model = server.profile(tmp_path, context_tokens=600)
        runtime.run("which_trail", tmp_path / "log.db", model=model, episodes=1)
    shown = driftlab("show", tmp_path / "log.db", "--requests").stdout
    assert server.requests and shown.count("never sent") == 1
