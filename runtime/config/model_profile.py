"""A model profile: which model to call, where, with which settings and at what price."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from ...compiler.errors import InputError, suggest
from ...eventlog.messages import Price
from .price_list import ListedPrice, ProfilePrice, listed_prices, tier_of
from .secrets import looks_like_key, names_a_key, required_variable, variable
from .settings_file import SettingError, SettingsModel, read_model

OPERATIONAL = frozenset(
    {
        *("base_url", "base_url_env", "api_version", "api_key_env", "api_key_header", "max_tokens_name"),
        *("stream", "concurrency", "requests_per_minute", "timeout_seconds", "retries"),
        *("context_tokens", "check_prompt_tokens", "service_tier", "listed_prices"),
    }
)
"""The keys that say how a model is reached, not what it is asked. A resume may change them."""

ANTHROPIC_MAX_TOKENS = 8192
"""The Anthropic API has no default of its own."""

_OPENAI = ("https://api.openai.com/v1", "OPENAI_API_KEY")
_MAKERS = {
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
}
_ONLY_FOR = {"max_tokens_name": "openai-chat", "thinking": "anthropic"}
_PROVIDERS = {
    "anthropic": ("anthropic", _MAKERS["anthropic"][0]),
    "openai": ("openai-responses", _OPENAI[0]),  # reasoning models keep their reasoning only there
    "gemini": ("openai-chat", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "deepseek": ("openai-chat", "https://api.deepseek.com"),
    "openrouter": ("openai-chat", "https://openrouter.ai/api/v1"),
}
_FLEX_SECONDS = 900.0
_WRITTEN_BY_CLIENT = ("model", "messages", "input", "system", "tools", "stream", "n")
_SENT_FOR = {
    "temperature": "temperature",
    "top_p": "top_p",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "reasoning_effort": "effort",
    "reasoning.effort": "effort",
    "output_config.effort": "effort",
    "thinking": "thinking",
    "service_tier": "service_tier",
}
_USE_A_VARIABLE = (
    "Profiles are stored in the log: put the key in .env, and name its variable in `api_key_env`."
)
_HEADER_NAME = r"^[A-Za-z0-9_-]+$"


class ModelProfile(SettingsModel):
    """The settings of one model, as docs/models.md describes them. It never holds a secret."""

    model: str = Field(min_length=1)
    api: Literal["openai-chat", "openai-responses", "anthropic"] = "openai-chat"

    base_url: str | None = None
    base_url_env: str | None = None
    api_version: str | None = None
    api_key_env: str | None = None
    api_key_header: str | None = Field(default=None, pattern=_HEADER_NAME)

    output_format: Literal["tools", "json"] = "tools"
    strict_calls: bool = False
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    max_tokens_name: Literal["max_tokens", "max_completion_tokens"] | None = None
    effort: str | None = Field(default=None, min_length=1)
    thinking: Literal["adaptive", "disabled"] | int | None = None
    prompt_cache: Literal["5m", "1h", "none"] | None = None
    context_tokens: int | None = Field(default=None, ge=1)
    check_prompt_tokens: bool = True
    extra_body: dict[str, JsonValue] = {}
    extra_headers: dict[Annotated[str, Field(pattern=_HEADER_NAME)], str] = {}

    stream: bool | None = None
    concurrency: int = Field(default=16, ge=1, le=10_000)
    requests_per_minute: float | None = Field(default=None, gt=0)
    timeout_seconds: float = Field(default=600.0, gt=0)
    retries: int = Field(default=8, ge=0, le=1000)
    service_tier: Literal["flex"] | None = None
    price: ProfilePrice | None = None
    listed_prices: tuple[ListedPrice, ...] = ()
    """For a profile without a `price`. They are looked up when it is loaded, and stored with the run."""

    @property
    def bills_as_anthropic(self) -> bool:
        return self.api == "anthropic" or (self.api == "openai-chat" and "claude" in self.model.lower())

    @property
    def seconds_to_wait(self) -> float:
        is_default = self.timeout_seconds == ModelProfile.model_fields["timeout_seconds"].default
        return _FLEX_SECONDS if self.service_tier and is_default else self.timeout_seconds

    def prices(self, tier: object = None, prompt_tokens: int = 0) -> Price | None:
        """The price of a call, at the service `tier` that it asks for or reports. None if that is unknown."""
        tier = tier or self.service_tier or tier_of(self.extra_body)
        tier = "default" if tier in (None, "auto", "standard", "standard_only") else tier
        listed = (each for each in reversed(self.listed_prices) if each.tier == tier)
        given = self.price or next((e.price for e in listed if prompt_tokens > e.above or not e.above), None)
        if given is None:
            return None
        if self.price and self.prompt_cache == "1h" and given.long_cache_write is None:
            given = given.model_copy(update={"long_cache_write": given.cache_write})  # it writes no others
        return given.as_billed(self.bills_as_anthropic)

    def identity(self) -> dict[str, Any]:
        """The settings that can change a reply. Defaults are left out, so a new key changes no hash."""
        ignored = {*OPERATIONAL, "price", "prompt_cache"} - {"context_tokens"}
        settings = self.model_dump(mode="json", exclude=ignored, exclude_defaults=True)
        return json.loads(json.dumps(settings, sort_keys=True))

    def endpoint(self) -> str:
        """The base URL that calls go to, safe to print. An `InputError` if its variable is unset or bad."""
        if self.base_url_env is None:
            return self.base_url or _MAKERS[self.api][0]
        try:
            return checked_address(required_variable(self.base_url_env, f"the address of {self.model}"))
        except ValueError as error:
            raise InputError(f"The variable {self.base_url_env}: {error}") from None

    def key_variable(self) -> str | None:
        """The variable that holds the key. A maker's own is assumed only for the maker's own address."""
        address, usual = _MAKERS[self.api]
        at_maker = self.base_url_env is None and self.base_url in (None, address, address.removesuffix("/v1"))
        return self.api_key_env or (usual if at_maker else None)

    @model_validator(mode="before")
    @classmethod
    def _refuse_literal_key(cls, data: Any) -> Any:
        for name in data if isinstance(data, dict) else ():
            if re.fullmatch(r"(\w+_)?api[-_]?key|key|token|password|secret", str(name), re.I):
                raise SettingError(name, f"a profile cannot hold a key. {_USE_A_VARIABLE}")
        return data

    @field_validator("base_url")
    @classmethod
    def _check_address(cls, url: str | None) -> str | None:
        return None if url is None else checked_address(url)

    @field_validator("base_url_env", "api_key_env")
    @classmethod
    def _check_variable(cls, name: str | None) -> str | None:
        if name is None:
            return None
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A) or (looks_like_key(name) and not name.isupper()):
            raise ValueError(
                "give the name of a variable, such as MY_KEY, with no `$`. Put its value in .env."
            )
        return name

    @field_validator("api_version")
    @classmethod
    def _check_version(cls, version: str | None) -> str | None:
        if version is not None and not re.fullmatch(r"\d{4}-\d\d-\d\d[\w-]*|[a-z][\w.-]*", version, re.A):
            raise ValueError("write it as the service does, such as 2024-10-21 or preview.")
        return version

    @field_validator("thinking", mode="before")
    @classmethod
    def _check_budget(cls, value: Any) -> Any:
        if value not in (None, "adaptive", "disabled") and not (isinstance(value, int) and value >= 1024):
            raise ValueError("write `adaptive`, `disabled` or a budget of at least 1024 tokens.")
        return value

    @field_validator("extra_headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if names_a_key(name) or looks_like_key(value):
                raise ValueError(
                    f"this looks like a key. {_USE_A_VARIABLE} `api_key_header` names its header."
                )
            if not (value.isascii() and value.isprintable()):
                raise ValueError("a header must be one line of ASCII text.")
        return headers

    @field_validator("extra_body")
    @classmethod
    def _check_body(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if _holds_a_key(body):
            raise ValueError(f"this looks like a key. {_USE_A_VARIABLE}")
        return body

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.base_url and self.base_url_env:
            raise SettingError("base_url_env", "give `base_url` or `base_url_env`, not both.")
        if self.api_key_header and not self.key_variable():
            raise SettingError("api_key_header", "`api_key_header` needs `api_key_env`.")
        for key, api in _ONLY_FOR.items():
            if getattr(self, key) is not None and self.api != api:
                raise SettingError(
                    key, f"`{key}` is only for `api: {api}`. Use `extra_body` for a server's own."
                )
        nested = [
            f"{name}.{key}"
            for name, item in self.extra_body.items()
            if isinstance(item, dict)
            for key in item
        ]
        for name in (*self.extra_body, *nested):
            if name in _WRITTEN_BY_CLIENT:
                raise SettingError("extra_body", f"`extra_body` cannot set `{name}`, which driftlab decides.")
            if name in _SENT_FOR and getattr(self, _SENT_FOR[name]) is not None:
                raise SettingError("extra_body", f"`extra_body.{name}` would override `{_SENT_FOR[name]}`.")
        if self.api == "openai-responses" and self.prompt_cache in ("5m", "1h"):
            raise SettingError("prompt_cache", "`api: openai-responses` has no such lifetime. Leave it out.")
        if self.api == "anthropic":
            self._check_anthropic()
        return self

    def _check_anthropic(self) -> None:
        if self.service_tier:
            raise SettingError("service_tier", "`api: anthropic` has no flex tier.")
        if self.temperature is not None and self.temperature > 1:
            raise SettingError("temperature", "`api: anthropic` takes a `temperature` from 0 to 1.")
        if self.thinking not in (None, "disabled") and self.temperature not in (None, 1):
            raise SettingError("temperature", "`api: anthropic` takes no `temperature` beside `thinking`.")
        limit = self.max_tokens or ANTHROPIC_MAX_TOKENS
        if isinstance(self.thinking, int) and self.thinking >= limit:
            raise SettingError("thinking", f"the `thinking` budget must be below `max_tokens` ({limit}).")


def load_profile(path: str | Path) -> ModelProfile:
    """The profile in a YAML or JSON file, or that of a name such as `openai/gpt-5`. No key is read yet."""
    profile = _named(str(path)) if is_model_name(path) else read_model(path, ModelProfile)
    address = None if profile.base_url_env else profile.endpoint()
    listed = () if profile.price else listed_prices(profile.model, address)
    return profile.model_copy(update={"listed_prices": listed})


def is_model_name(given: object) -> bool:
    """Whether it has the form `provider/model`, and is no file."""
    return bool(
        isinstance(given, str)
        and re.fullmatch(r"\w+/\S+", given)
        and not given.lower().endswith((".yaml", ".yml", ".json"))
        and not Path(given).is_file()
    )


def profile_name(path: str) -> str:
    """What runs are named after."""
    return re.sub(r"[^\w.-]", "-", path.rpartition("/")[2]) if is_model_name(path) else Path(path).stem


def _named(name: str) -> ModelProfile:
    provider, _, model = name.partition("/")
    provider = "gemini" if provider == "google" else provider
    if provider not in _PROVIDERS:
        raise InputError(
            f"{name} is no file, and `{provider}` is no provider that driftlab knows. "
            f"{suggest(provider, list(_PROVIDERS))} Any other server needs a profile."
        )
    api, address = _PROVIDERS[provider]
    elsewhere = f"{provider.upper()}_BASE_URL"  # as the providers' own clients read it
    place = {"base_url_env": elsewhere} if variable(elsewhere) else {"base_url": address}
    key = f"{provider.upper()}_API_KEY"
    return ModelProfile.model_validate({"model": model, "api": api, "api_key_env": key, **place})


def checked_address(url: str) -> str:
    """A checked address, without the route that people often paste with it."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        parts, valid = None, False
    if parts is None or not valid or re.search(r"[^!-~]|[<>{}\\]", url):
        raise ValueError("write an address such as http://127.0.0.1:8080/v1, in ASCII and without spaces.")
    if "@" in parts.netloc:
        raise ValueError(f"an address cannot hold a user name or a password. {_USE_A_VARIABLE}")
    if "?" in url or "#" in url:
        raise ValueError("an address cannot hold `?` or `#`. Use `api_version`, and `api_key_env` for a key.")
    return re.sub(r"/(chat/completions|responses|messages)$", "", url.rstrip("/"))


def _holds_a_key(value: JsonValue) -> bool:
    if isinstance(value, dict):
        named = (name for name, item in value.items() if isinstance(item, str))
        credential = re.compile(r"api[-_]?key|(access|auth|api)_token|secret|password|authorization", re.I)
        return any(map(credential.search, named)) or any(map(_holds_a_key, value.values()))
    if isinstance(value, list):
        return any(map(_holds_a_key, value))
    return isinstance(value, str) and value.startswith(("sk-", "Bearer "))
