"""A model by its name, and what its calls cost."""

import pytest
from genai_prices import Usage as Billed
from genai_prices import calc_price

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog import Log, merge
from driftlab.runtime.config import model_profile
from driftlab.runtime.config.model_profile import load_profile
from driftlab.runtime.config.price_list import ListedPrice, listed_prices, load_prices
from driftlab.tools.export import table
from tests.support.calls import ask
from tests.support.cli import driftlab_json
from tests.support.explore import play, pumps
from tests.support.server import ModelServer, Raw, in_turn

SONNET = "claude-sonnet-4-5"


def cost(model, usage, price=None, **more):
    """Of one call whose reply reports this usage, and `more` beside it."""
    is_claude = model.startswith("claude")
    body = {"content": [{"type": "text", "text": "ok"}], "choices": [{"message": {"content": "ok"}}]}
    settings = {"price": price} if price else {"listed_prices": listed_prices(model, None)}
    with ModelServer(in_turn(Raw(200, body | {"usage": usage} | more))) as server:
        return ask(server, model=model, api="anthropic" if is_claude else "openai-chat", **settings).cost


def listed(model, tier=None, **tokens):
    return pytest.approx(float(calc_price(Billed(**tokens), model, price_context=tier).total_price))


@pytest.mark.parametrize(("provider", "model"), [("anthropic", SONNET), ("openai", "gpt-5")])
def test_a_named_model_plays_on_the_usual_key_and_its_prices_are_stored(
    tmp_path, monkeypatch, provider, model
):
    with ModelServer(play) as server:
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url)
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", "sk-a-key-for-this-test")
        log = tmp_path / "log.db"
        (run,) = runtime.run(pumps(tmp_path), log, model=f"{provider}/{model}", episodes=1, max_cost=50)
    assert (run.name, run.status, server.requests[0].model) == (model, "finished", model)
    assert "sk-a-key-for-this-test" in str(server.requests[0].headers)
    used = {"input_tokens": run.usage.input_tokens, "output_tokens": run.usage.output_tokens}
    assert run.usage.cost == listed(model, **used)
    with Log(log) as opened:
        assert opened.runs()[0].started.settings["model"]["listed_prices"]


def test_a_file_wins_over_a_name_and_an_unknown_provider_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "openai").mkdir()
    (tmp_path / "openai/mine").write_text("model: local\nbase_url: http://127.0.0.1:1")
    assert load_profile("openai/mine").model == "local"
    assert load_profile("openrouter/qwen/qwen3-32b").model == "qwen/qwen3-32b"
    with pytest.raises(InputError, match=r"`antropic` is no provider.*anthropic"):
        load_profile("antropic/claude")


@pytest.mark.parametrize("name", ["openai/no-such-model", "anthropic/claude-of-tomorrow"])
def test_a_price_that_is_not_listed_is_unknown_and_allows_no_cap(tmp_path, name):
    assert load_profile(name).prices() is None
    with pytest.raises(InputError, match="needs a `price`"):
        runtime.run(pumps(tmp_path), tmp_path / "log.db", model=name, episodes=1, max_cost=1)


def test_each_lifetime_of_a_cache_write_has_its_price():
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 3000}
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}
    billed = pytest.approx((1000 * 3.75 + 2000 * 6) / 1e6)
    assert cost(SONNET, usage) == billed == cost(SONNET, usage, price={"input": 3, "output": 15})


@pytest.mark.parametrize("read", [200_000, 200_001])
def test_a_long_prompt_is_priced_at_its_tier(read):
    usage = {"input_tokens": read, "output_tokens": 10}
    assert cost(SONNET, usage) == listed(SONNET, **usage)


def test_a_call_is_priced_at_the_service_tier_that_it_reports():
    usage, tokens = (
        {"prompt_tokens": 900, "completion_tokens": 70},
        {"input_tokens": 900, "output_tokens": 70},
    )
    flex, usual = (cost("gpt-5", usage, service_tier=tier) for tier in ("flex", "default"))
    assert usual == listed("gpt-5", **tokens)
    assert flex == listed("gpt-5", {"service_tier": "flex"}, **tokens) != usual
    assert cost("gpt-5", usage, service_tier="unheard_of") is None


def test_a_profile_asks_for_the_flex_tier():
    with ModelServer(in_turn("ok")) as server:
        ask(server, service_tier="flex")
    assert server.requests[0].body["service_tier"] == "flex"


def test_extra_steps_and_searches_are_paid_for():
    last = {"input_tokens": 100, "output_tokens": 10}
    steps = [{"type": "compaction", "input_tokens": 9000, "output_tokens": 500}, {"type": "message", **last}]
    assert cost(SONNET, last | {"iterations": steps}) == listed(SONNET, input_tokens=9100, output_tokens=510)
    assert cost(SONNET, last | {"iterations": [steps[0] | {"model": "claude-opus-4-7"}, steps[1]]}) is None

    searched = last | {"server_tool_use": {"web_search_requests": 2}}
    assert cost(SONNET, searched) == pytest.approx(cost(SONNET, last) + 0.02)
    assert cost(SONNET, searched, price={"input": 3, "output": 15}) is None


def test_anthropics_fast_mode_has_its_own_price():
    model, tokens = "claude-opus-5", {"input_tokens": 900, "output_tokens": 70}
    fast = cost(model, tokens | {"speed": "fast", "service_tier": "standard"})
    assert fast == listed(model, {"speed": "fast"}, **tokens) != cost(model, tokens)
    usual = load_profile(f"anthropic/{model}")
    assert usual.model_copy(update={"extra_body": {"speed": "fast"}}).prices() == usual.prices("fast")


def test_a_table_of_prices_reads_as_a_profiles_price_does(tmp_path):
    (file := tmp_path / "prices.yaml").write_text(f"{SONNET}: &a {{input: 4, output: 15}}\nother: *a")
    writes = [(price.cache_write, price.long_cache_write) for price in load_prices(file).values()]
    assert writes == [(5, 8), (None, None)]


def list_prices(monkeypatch, by_length):
    prices = [ListedPrice(tier="default", above=n, price={"input": p, "output": p}) for n, p in by_length]
    monkeypatch.setattr(model_profile, "listed_prices", lambda *_: tuple(prices))


def test_a_dry_run_prices_each_prompt_by_its_length(tmp_path, monkeypatch):
    list_prices(monkeypatch, [(0, 1), (10, 2)])
    command = ["run", pumps(tmp_path), "--model", "openai/m", "--episodes", 1, "--dry-run"]
    guess = driftlab_json(*command)["total"]
    assert guess["cost"] == pytest.approx(2 * (guess["input_tokens"] + guess["output_tokens"]) / 1e6)


def test_runs_go_on_and_join_after_the_listed_prices_have_changed(tmp_path, monkeypatch):
    spec, log, options = pumps(tmp_path), tmp_path / "log.db", {"model": "openai/m", "episodes": 2}
    shards = [tmp_path / f"{number}.db" for number in (1, 2)]
    with ModelServer(play) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-a-key-for-this-test")
        list_prices(monkeypatch, [(0, 1)])
        paused = runtime.run(spec, log, seed=[0, 1], max_cost=1e-6, **options)
        runtime.run(spec, shards[0], shard="1/2", **options)
        list_prices(monkeypatch, [(0, 2)])
        runtime.run(spec, shards[1], shard="2/2", **options)
        (resumed,) = runtime.resume(log, paused[0].name, max_cost=9)
        again = runtime.run(spec, log, seed=[0, 1], max_cost=9, **options)
        fork = runtime.fork(log, resumed.name, at="b3", name="fork", model="openai/m")

    def rate(run):
        return round(run.usage.cost * 1e6 / (run.usage.input_tokens + run.usage.output_tokens), 6)

    (merged,) = merge(shards, tmp_path / "merged.db")
    assert [run.status for run in (*paused, *again, merged)] == ["incomplete"] * 2 + ["finished"] * 3
    assert rate(resumed) == 1 < rate(again[1]) < rate(fork) == 2
    (cell,) = table(log, where={"run": [run.name for run in again]})
    assert (cell["seeds"], cell["cost"]) == (2, pytest.approx(sum(run.usage.cost for run in again)))


def test_a_file_beside_a_config_wins_over_a_name(tmp_path):
    (tmp_path / "study/openai").mkdir(parents=True)
    (tmp_path / "study/openai/mine").write_text("model: m\nprice: {input: 0, output: 0}")
    (config := tmp_path / "study/run.yaml").write_text("model: openai/mine\nepisodes: 1")
    assert driftlab_json("run", pumps(tmp_path), "--config", config, "--dry-run")["total"]["cost"] == 0
