"""driftlab's recording endpoint: a plug-in that holds each conversation with the bare client's code."""

# pyright: reportMissingImports=false

import json
import os
from pathlib import Path

import httpx
from httpx_aiohttp import AiohttpTransport

from driftlab.runtime import Task

_waiting = iter(json.loads(Path(os.environ["BENCHMARK_TALK"]).read_bytes()))


class EndpointTalker:
    async def solve(self, task: Task) -> None:
        url = httpx.URL(f"{task.endpoint.base_url}/chat/completions")
        headers = {"content-type": "application/json", "authorization": f"Bearer {task.endpoint.api_key}"}
        transport = AiohttpTransport(verify=False)
        messages = []
        async with httpx.AsyncClient(transport=transport, timeout=600, trust_env=False) as client:
            for line in next(_waiting):
                messages.append(json.dumps({"role": "user", "content": line}).encode())
                body = b'{"model":"mock","messages":[%b]}' % b",".join(messages)
                response = await client.post(url, content=body, headers=headers)
                messages.append(json.dumps(response.json()["choices"][0]["message"]).encode())
        await task.call("submit_action_batch", {"actions": []})
