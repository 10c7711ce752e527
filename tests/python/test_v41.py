"""V4.1: the shared case, whose logits come from another implementation, and its chat format through the server."""

import json

import pytest
from protocols import CHAT
from v41_case import BY_DECODE, BY_PREFILL, V41Case

COLOURS = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green"]}, "sure": {"type": "boolean"}},
    "required": ["colour", "sure"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def case(shared, tmp_path_factory):
    return V41Case(shared, tmp_path_factory.mktemp("v41"))


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("unrounded", ("--reference", "--no-cache-rounding", *BY_PREFILL)),
        ("f32", ("--reference", *BY_PREFILL)),
        ("quantised", ("--device", "cpu", *BY_PREFILL)),
        ("quantised", ("--device", "cpu", *BY_DECODE)),
    ],
)
def test_the_logits_match(tandem, case, mode, options):
    case.check(tandem, mode, *options)


def test_a_strict_call_is_written_and_read_in_the_new_tags(serve):
    server = serve("--max-ctx", 4096, "--log-prompts", model="synthetic:v41-tiny")
    tools = [{"type": "function", "function": {"name": "pick", "strict": True, "parameters": COLOURS}}]
    messages = [{"role": "user", "content": "Pick."}]
    body = {"messages": messages, "tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "seed": 1}
    message = server.ask(CHAT, body | {"reasoning_effort": "none"})["choices"][0]["message"]
    [call] = message["tool_calls"]
    arguments = json.loads(call["function"]["arguments"])
    assert arguments["colour"] in ("red", "green") and isinstance(arguments["sure"], bool)

    messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": "Done."}]
    server.ask(CHAT, {"messages": messages, "tools": tools, "max_tokens": 1})
    assert f">{arguments['colour']}</｜DSML｜ parameter>" in server.log()
    assert "<｜System｜>Reasoning Effort: 75 " in server.log()
