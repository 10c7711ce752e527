"""Requests that `mini` can answer, and one view of the replies of every protocol."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

CHAT, COMPLETIONS, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"
CONVERSING = [CHAT, RESPONSES, MESSAGES]
GENERATING = [*CONVERSING, COMPLETIONS]

BOS, EOS, USER, ASSISTANT = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"
COUNT, COUNTED = "Count from 1 to 12.", "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12."
WEATHER = "What is the weather in Oslo?"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def user(content):
    return {"role": "user", "content": content}


def tool_for(path, name="get_weather", schema=CITY, description="Get the weather in a city.", **more):
    common = {"name": name, "description": description, **more}
    if path == MESSAGES:
        return common | {"input_schema": schema}
    flat = common | {"parameters": schema}
    return {"type": "function", **({"function": flat} if path == CHAT else flat)}


def body_for(path, text, limit=200, /, **more):
    if path == COMPLETIONS:
        return {"prompt": f"{USER}{text}{ASSISTANT}</think>", "max_tokens": limit, **more}
    if path == RESPONSES:
        return {"input": text, "max_output_tokens": limit, **more}
    return {"messages": [user(text)], "max_tokens": limit, **more}


def events_of(server, path, body):
    with server.stream(path, body) as reply:
        return [event for event in reply.events() if event.data is not None and event.name != "ping"]


def refusal_of(server, path, body, status=400):
    reply = server.post(path, body)
    assert reply.status == status
    return reply.json()["error"]


def prompt_of(server, path, body):
    """The prompt that the request becomes, from the log."""
    return logged_prompt(server, server.ask(path, body | {"max_tokens": 0, "max_output_tokens": 0}))


def logged_prompt(server, reply):
    return re.search(f"{reply['id']}: prompt: (.*)", server.log())[1].replace("\\x0a", "\n")


@contextmanager
def occupy(server):
    """An answer that goes on until the block ends."""
    with server.stream(COMPLETIONS, {"prompt": "x", "max_tokens": -1, "ignore_eos": True}) as reply:
        server.wait_for(lambda: server.metrics()["requests_running"] == 1, "the answer to start")
        yield reply


@dataclass
class Answer:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # of [name, arguments as text]
    finish: str = ""
    usage: dict = field(default_factory=dict)

    def parsed_calls(self):
        return [(name, json.loads(arguments)) for name, arguments in self.calls]


def whole_answer(server, path, body):
    reply = server.ask(path, body)
    answer = Answer(usage=reply["usage"])
    if path == RESPONSES:
        answer.finish = reply["status"]
        for item in reply["output"]:
            if item["type"] == "function_call":
                answer.calls.append([item["name"], item["arguments"]])
            else:
                setattr(answer, "text" if item["type"] == "message" else "reasoning", item["content"][0]["text"])
    elif path == MESSAGES:
        answer.finish = reply["stop_reason"]
        for block in reply["content"]:
            answer.text += block.get("text", "")
            answer.reasoning += block.get("thinking", "")
            if block["type"] == "tool_use":
                answer.calls.append([block["name"], json.dumps(block["input"], ensure_ascii=False)])
    else:
        choice = reply["choices"][0]
        message = choice.get("message") or {"content": choice["text"]}
        answer.finish = choice["finish_reason"]
        answer.text, answer.reasoning = message["content"] or "", message.get("reasoning_content", "")
        answer.calls = [list(call["function"].values()) for call in message.get("tool_calls", [])]
    return answer


def add_chunk(answer, data):
    answer.usage = data.get("usage", answer.usage)
    for choice in data["choices"]:
        delta = choice.get("delta", {})
        answer.finish = choice["finish_reason"] or answer.finish
        answer.text += choice.get("text", "") + delta.get("content", "")
        answer.reasoning += delta.get("reasoning_content", "")
        for call in delta.get("tool_calls", []):
            if "id" in call:
                answer.calls.append([call["function"]["name"], ""])
            answer.calls[call["index"]][1] += call["function"]["arguments"]


def add_response_event(answer, data):
    kind = data["type"].removeprefix("response.")
    if kind == "output_text.delta":
        answer.text += data["delta"]
    elif kind == "reasoning_text.delta":
        answer.reasoning += data["delta"]
    elif kind == "function_call_arguments.delta":
        answer.calls[-1][1] += data["delta"]
    elif kind == "output_item.added" and data["item"]["type"] == "function_call":
        answer.calls.append([data["item"]["name"], ""])
    elif kind in ("completed", "incomplete"):
        answer.finish, answer.usage = kind, data["response"]["usage"]


def add_message_event(answer, data):
    delta = data.get("delta", {})
    answer.text += delta.get("text", "")
    answer.reasoning += delta.get("thinking", "")
    if data.get("content_block", {}).get("type") == "tool_use":
        answer.calls.append([data["content_block"]["name"], ""])
    if "partial_json" in delta:
        answer.calls[-1][1] += delta["partial_json"]
    if data["type"] == "message_delta":
        answer.finish, answer.usage = delta["stop_reason"], data["usage"]


def streamed_answer(server, path, body):
    """The answer, joined from the deltas alone."""
    add = {RESPONSES: add_response_event, MESSAGES: add_message_event}.get(path, add_chunk)
    answer = Answer()
    for event in events_of(server, path, body | {"stream_options": {"include_usage": True}}):
        if event.data != "[DONE]":
            add(answer, event.data)
    return answer
