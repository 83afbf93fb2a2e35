"""The bare client: httpx over aiohttp. It encodes each message once, and logs nothing."""

import asyncio
import json
import sys
from pathlib import Path

import httpx
from httpx_aiohttp import AiohttpTransport

_CONVERSATIONS = json.loads(Path("conversations.json").read_bytes())


def _client():
    return httpx.AsyncClient(transport=AiohttpTransport(verify=False), timeout=600, trust_env=False)


async def _hold_conversation(client, base_url, key):
    url = httpx.URL(f"{base_url}/chat/completions")
    headers = {"content-type": "application/json", "authorization": f"Bearer {key}"}
    messages = []
    for line in _CONVERSATIONS.pop():
        messages.append(json.dumps({"role": "user", "content": line}).encode())
        body = b'{"model":"mock","messages":[%b]}' % b",".join(messages)
        response = await client.post(url, content=body, headers=headers)
        messages.append(json.dumps(response.json()["choices"][0]["message"]).encode())


class ThroughEndpoint:
    """The same client as a plug-in agent. It runs in driftlab's process, so its CPU is counted too."""

    async def solve(self, task):
        async with _client() as client:
            await _hold_conversation(client, task.endpoint.base_url, task.endpoint.api_key)
        await task.call("submit_action_batch", {"actions": []})


async def main(base_url):
    async with _client() as client:
        await asyncio.gather(*[_hold_conversation(client, base_url, "none") for _ in _CONVERSATIONS])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
