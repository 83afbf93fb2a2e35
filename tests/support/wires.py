"""The provider's side of the three wire formats: reading a request, and writing a reply or an error."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    """A tool call. `arguments` is data, or text to be sent as it is."""

    name: str
    arguments: object = field(default_factory=dict)
    id: str | None = None
    cut: object = field(default=None, compare=False)
    """A function from the arguments' text to the fragments that a stream sends. By default, two halves."""

    @property
    def fragments(self):
        return (self.cut or halves)(self.text)

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Usage:
    """Tokens in buckets that do not overlap, except that `reasoning` is a part of `output`."""

    input: int
    output: int
    cached_input: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def prompt(self):
        return self.input + self.cached_input + self.cache_write


@dataclass(frozen=True)
class Answer:
    """A whole reply. `finish` is stop, length or refused; `usage` is by default a token per 4 characters."""

    text: str = ""
    calls: tuple = ()
    reasoning: str = ""
    finish: str = "stop"
    usage: Usage | None = None


@dataclass(frozen=True)
class Said:
    """A message of a request. Its calls hold their arguments as data."""

    role: str
    text: str = ""
    calls: tuple = ()
    call_id: str = ""


def halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def text_of(content):
    if isinstance(content, list):
        return "\n\n".join(part["text"].removeprefix("\n\n") for part in content if "text" in part)
    return content or ""


class Chat:
    """OpenAI Chat Completions."""

    def tools(self, body):
        return [tool["function"]["name"] for tool in body.get("tools", ())]

    def messages(self, body):
        for message in body["messages"]:
            calls = tuple(
                Call(call["function"]["name"], json.loads(call["function"]["arguments"]), call["id"])
                for call in message.get("tool_calls", ())
            )
            yield Said(message["role"], text_of(message["content"]), calls, message.get("tool_call_id", ""))

    def error(self, kind, message):
        return {"error": {"type": kind, "code": kind, "message": message, "param": None}}

    def whole(self, answer, model):
        message = {"role": "assistant", "content": answer.text or None}
        if answer.reasoning:
            message["reasoning_content"] = answer.reasoning
        if answer.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
                for call in answer.calls
            ]
        stop = "tool_calls" if answer.calls else "stop"
        finish = {"stop": stop, "length": "length", "refused": "content_filter"}[answer.finish]
        usage = answer.usage
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": usage.prompt,
                "completion_tokens": usage.output,
                "total_tokens": usage.prompt + usage.output,
                "prompt_tokens_details": {
                    "cached_tokens": usage.cached_input,
                    "cache_write_tokens": usage.cache_write,
                },
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            },
        }

    def events(self, answer, model):
        whole = self.whole(answer, model)
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": model}
        deltas = [{"role": "assistant"}]
        deltas += [{"reasoning_content": part} for part in halves(answer.reasoning)]
        deltas += [{"content": part} for part in halves(answer.text)]
        for index, call in enumerate(answer.calls):
            opening = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            parts = [opening, *({"function": {"arguments": part}} for part in call.fragments)]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        for delta in deltas:
            yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        finish = whole["choices"][0]["finish_reason"]
        yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        yield {**head, "choices": [], "usage": whole["usage"]}
        yield "[DONE]"


class Responses:
    """OpenAI Responses."""

    def tools(self, body):
        return [tool.get("name") for tool in body.get("tools", ())]

    def messages(self, body):
        said = []
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "message":
                said.append(Said(item["role"], text_of(item["content"])))
            elif kind == "function_call_output":
                said.append(Said("tool", text_of(item["output"]), call_id=item["call_id"]))
            elif kind == "function_call":
                last = said.pop() if said and said[-1].role == "assistant" else Said("assistant")
                call = Call(item["name"], json.loads(item["arguments"]), item["call_id"])
                said.append(Said("assistant", last.text, (*last.calls, call)))
        return said

    def error(self, kind, message):
        return Chat().error(kind, message)

    def whole(self, answer, model):
        output = []
        if answer.reasoning:
            output.append(
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": answer.reasoning}
            )
        if answer.text:
            content = [{"type": "output_text", "text": answer.text, "annotations": []}]
            output.append(
                {
                    "type": "message",
                    "id": "msg_1",
                    "role": "assistant",
                    "status": "completed",
                    "content": content,
                }
            )
        for call in answer.calls:
            item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "status": "completed"}
            output.append({**item, "name": call.name, "arguments": call.text})
        reason = {"stop": None, "length": "max_output_tokens", "refused": "content_filter"}[answer.finish]
        usage = answer.usage
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "model": model,
            "error": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": {
                "input_tokens": usage.prompt,
                "output_tokens": usage.output,
                "total_tokens": usage.prompt + usage.output,
                "input_tokens_details": {
                    "cached_tokens": usage.cached_input,
                    "cache_write_tokens": usage.cache_write,
                },
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            },
        }

    def events(self, answer, model):
        whole = self.whole(answer, model)
        empty = {**whole, "status": "in_progress", "output": [], "usage": None}
        events = [{"type": "response.created", "response": empty}]
        for index, item in enumerate(whole["output"]):
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        events.append({"type": f"response.{whole['status']}", "response": whole})
        return [{**event, "sequence_number": number} for number, event in enumerate(events)]


class Anthropic:
    """Anthropic Messages."""

    def tools(self, body):
        return [tool["name"] for tool in body.get("tools", ())]

    def messages(self, body):
        if "system" in body:
            yield Said("system", text_of(body["system"]))
        for message in body["messages"]:
            blocks = message["content"]
            if message["role"] == "system":
                continue
            if isinstance(blocks, str):
                blocks = [{"type": "text", "text": blocks}]
            if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                raise ValueError("content and text blocks must not be empty")
            for block in blocks:
                if block["type"] == "tool_result":
                    yield Said("tool", text_of(block.get("content")), call_id=block["tool_use_id"])
            calls = tuple(Call(b["name"], b["input"], b["id"]) for b in blocks if b["type"] == "tool_use")
            if calls or text_of(blocks):
                yield Said(message["role"], text_of(blocks), calls)

    def error(self, kind, message):
        return {"type": "error", "error": {"type": kind, "message": message}}

    def whole(self, answer, model):
        content = []
        if answer.reasoning:
            content.append({"type": "thinking", "thinking": answer.reasoning, "signature": "signed"})
        if answer.text:
            content.append({"type": "text", "text": answer.text})
        for call in answer.calls:
            try:
                arguments = json.loads(call.text)
            except (ValueError, RecursionError):
                arguments = call.text
            content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
        stop = "tool_use" if answer.calls else "end_turn"
        usage = answer.usage
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": {"stop": stop, "length": "max_tokens", "refused": "refusal"}[answer.finish],
            "usage": {
                "input_tokens": usage.input,
                "cache_read_input_tokens": usage.cached_input,
                "cache_creation_input_tokens": usage.cache_write,
                "output_tokens": usage.output,
                "output_tokens_details": {"thinking_tokens": usage.reasoning},
            },
        }

    def events(self, answer, model):
        whole = self.whole(answer, model)
        opening = {"content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
        yield {"type": "message_start", "message": {**whole, **opening}}
        calls = iter(answer.calls)
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in next(calls).fragments]
            elif block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": part} for part in halves(block["thinking"])]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            else:
                empty = {"text": ""}
                deltas = [{"type": "text_delta", "text": part} for part in halves(block["text"])]
            yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        usage = {name: whole["usage"][name] for name in ("output_tokens", "output_tokens_details")}
        yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


WIRES = {"openai-chat": Chat(), "openai-responses": Responses(), "anthropic": Anthropic()}
ROUTES = {"completions": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}
