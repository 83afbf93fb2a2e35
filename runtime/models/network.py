"""How an address is reached from this machine: through which proxy, and trusting which certificates."""

from __future__ import annotations

import base64
import ipaddress
import os
import ssl
import urllib.request
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import certifi
from yarl import URL

from ...compiler.errors import InputError


class Proxy(NamedTuple):
    url: URL
    """Without the user name and password, since errors quote it."""
    headers: dict[str, str]
    """What carries those instead."""


def parsed_url(address: str) -> URL:
    """Its path keeps its escapes as they were written, since a gateway may route by them."""
    try:
        url = URL(address)
        return url.with_path(urlsplit(address).path, encoded=True).with_query(url.query)
    except ValueError as error:
        raise InputError(f"{address} is not a valid address: {error}.") from None


def proxy_for(url: URL) -> Proxy | None:
    """The proxy that the environment names for an address. This machine is never reached through one."""
    if _is_this_machine(url.host or ""):
        return None
    proxies = urllib.request.getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    if not named or urllib.request.proxy_bypass(url.raw_authority):
        return None
    with suppress(ValueError):
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.scheme in ("http", "https"):
            return Proxy(proxy.with_user(None), _credentials(proxy))
    raise InputError(f"{url.scheme.upper()}_PROXY or ALL_PROXY must be an http:// or https:// address.")


def _credentials(proxy: URL) -> dict[str, str]:
    if not proxy.user and not proxy.password:
        return {}
    pair = f"{proxy.user or ''}:{proxy.password or ''}"
    return {"proxy-authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def trusted_certificates() -> ssl.SSLContext:
    """Those of SSL_CERT_FILE, or else of SSL_CERT_DIR, or else Mozilla's."""
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    try:
        if folder and not file:
            return ssl.create_default_context(capath=folder)
        return ssl.create_default_context(cafile=file or certifi.where())
    except OSError as error:
        raise InputError(f"The certificates in SSL_CERT_FILE cannot be read: {error}.") from None
