"""The bare client: httpx over aiohttp. It encodes each message once, and logs nothing."""

import asyncio
import json
import os
import sys
from pathlib import Path

import httpx
from httpx_aiohttp import AiohttpTransport


async def main(base_url: str, connections: int) -> None:
    waiting = iter(json.loads(Path(os.environ["BENCHMARK_TALK"]).read_bytes()))
    url, headers = httpx.URL(f"{base_url}/chat/completions"), {"content-type": "application/json"}
    transport = AiohttpTransport(verify=False, limits=httpx.Limits(max_connections=connections))

    async def talk(client: httpx.AsyncClient) -> None:
        for lines in waiting:
            messages = []
            for line in lines:
                messages.append(json.dumps({"role": "user", "content": line}).encode())
                body = b'{"model":"mock","messages":[%b]}' % b",".join(messages)
                response = await client.post(url, content=body, headers=headers)
                messages.append(json.dumps(response.json()["choices"][0]["message"]).encode())

    async with httpx.AsyncClient(transport=transport, timeout=600, trust_env=False) as client:
        await asyncio.gather(*(talk(client) for _ in range(connections)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
