"""Profiles and `.env`, as people write and save them."""

from pathlib import Path

import pytest

from driftlab.compiler.errors import InputError
from driftlab.runtime.config.model_profile import OPERATIONAL, ModelProfile, load_profile
from driftlab.runtime.config.secrets import required_variable, variable
from driftlab.runtime.models.client import ModelClient

DOCS = Path(__file__).parents[3] / "docs"
SERVICES = ["openai", "azure", "anthropic", "gemini", "deepseek", "openrouter", "vllm", "llama-cpp", "ollama"]
SECRET = "Zq81hT0pLm3Xv9Kd72RbWc45"


def load(text):
    Path("p.yaml").write_text(text, encoding="utf-8")
    return load_profile("p.yaml")


@pytest.mark.parametrize("service", SERVICES)
def test_each_example_makes_a_client_and_survives_the_log(service, monkeypatch):
    profile = load_profile(DOCS / "profiles" / f"{service}.yaml")
    monkeypatch.setenv(profile.key_variable() or "UNUSED", SECRET)
    assert ModelClient(profile).profile == ModelProfile.model_validate(profile.model_dump(mode="json"))
    assert SECRET not in profile.model_dump_json()


def test_every_key_is_documented():
    page = (DOCS / "models.md").read_text(encoding="utf-8")
    assert [key for key in ModelProfile.model_fields if f"`{key}`" not in page] == []


def test_identity_holds_only_what_can_change_a_reply():
    profile = load("model: m\ntemperature: 0\nbase_url: http://a\nretries: 1\nprice: {input: 1, output: 2}")
    assert profile.identity() == {"model": "m", "temperature": 0}
    assert ModelProfile.model_fields.keys() >= OPERATIONAL


def test_a_pasted_route_is_not_part_of_the_endpoint():
    assert load("model: m\nbase_url: http://a:1/v1/chat/completions/").endpoint() == "http://a:1/v1"


def test_anthropic_cache_writes_cost_more_than_input_unless_stated():
    assert load("model: m\napi: anthropic\nprice: {input: 4, output: 20}").prices().cache_write == 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"api_key: {SECRET}", "cannot hold a key"),
        (f"api_key:{SECRET}", "space after the colon"),
        (f"api_key_env: sk-{SECRET}", "name of a variable"),
        (f"api_key_env: gsk_{SECRET}", "name of a variable"),
        (f"base_url: https://me:{SECRET}@a/v1", "user name or a password"),
        (f"base_url: https://a/v1?key={SECRET}", "cannot hold `?`"),
        (f"extra_headers: {{Authorization: {SECRET}}}", "looks like a key"),
        (f"extra_body: {{auth: {{api_key: {SECRET}}}}}", "looks like a key"),
        (f"temperature: {SECRET}", "should be a number"),
        (f"{SECRET}: 1", "unknown key"),
        (f"effort: *{SECRET}", "undefined alias"),
        ("base_url: localhost:8080", "such as http://"),
        ("api: openai", "'openai-chat'"),
        ("api_version: 21.10.2024", "such as 2024-10-21"),
        ("timeout_seconds: .nan", "should be a number"),
        ("concurrency: 0", "greater than or equal to 1"),
        ("price: {input: 1}", "`price.output` is required"),
        ("price: {input: 0,2, output: 1}", "decimal point"),
        ("thinking: adaptive", "only for `api: anthropic`"),
        ("thinking: 9000\napi: anthropic", "below `max_tokens`"),
        ("temperature: 0\nthinking: adaptive\napi: anthropic", "no `temperature` beside `thinking`"),
        ("extra_body: {messages: []}", "cannot set `messages`"),
        ("extra_body: {reasoning: {effort: low}}\neffort: high", "would override `effort`"),
        ("base_url_env: URL\nbase_url: http://a", "not both"),
    ],
)
def test_a_mistake_names_its_line_and_cause_but_never_a_key(line, cause):
    with pytest.raises(InputError, match=r"^p\.yaml:2:\d+: ") as raised:
        load(f"model: m\n{line}\n")
    assert cause in str(raised.value)
    assert SECRET not in str(raised.value)


def test_an_address_from_a_variable_is_checked_too(monkeypatch):
    monkeypatch.setenv("URL", f"https://me:{SECRET}@a/v1")
    with pytest.raises(InputError, match="The variable URL: an address cannot hold a user name"):
        load("model: m\nbase_url_env: URL").endpoint()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dotenv_as_people_save_it(encoding):
    text = "# ключи\r\n\r\nnot a setting\r\nexport MY_KEY = 'abc' # mine\r\n"
    Path(".env").write_bytes(text.encode(encoding))
    assert (variable("MY_KEY"), variable("MY_OTHER_KEY")) == ("abc", None)


def test_the_environment_wins_and_is_left_alone(monkeypatch):
    Path(".env").write_text("MY_KEY=file\nMY_URL=file\n")
    monkeypatch.setenv("MY_KEY", "environment")
    assert (variable("MY_KEY"), variable("MY_URL")) == ("environment", "file")
    Path(".env").unlink()
    assert variable("MY_URL") is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"MY_KEY=“{SECRET}”", r"U\+201C at position 1"),
        (f"A=1\n\nMY_KEY: {SECRET}", r"\.env:3:1: write this line as MY_KEY=value"),
        (f'MY_KEY="{SECRET}', "close any quote"),
        (f"MY_KYE={SECRET}", r"not set .* has `MY_KYE`"),
        ("MY_KEY=", "not set"),
    ],
)
def test_a_mistake_in_dotenv_names_its_cause_but_never_the_key(text, cause):
    Path(".env").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause) as raised:
        required_variable("MY_KEY", "a key")
    assert SECRET not in str(raised.value)
