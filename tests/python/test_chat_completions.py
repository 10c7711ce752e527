import json

import pytest
from protocols import (
    CHAT,
    COUNT,
    COUNTED,
    WEATHER,
    body_for,
    events_of,
    prompt_of,
    refusal_of,
    streamed_answer,
    tool_for,
    user,
    whole_answer,
)

TOOLS = [tool_for(CHAT)]


def chunks_of(server, body):
    *chunks, done = [event.data for event in events_of(server, CHAT, body)]
    assert done == "[DONE]"
    return chunks


def test_the_shape_of_a_stream(mini):
    chunks = chunks_of(mini, body_for(CHAT, COUNT))
    assert len({(chunk["id"], chunk["object"]) for chunk in chunks}) == 1
    assert chunks[0]["object"] == "chat.completion.chunk"
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
    assert [chunk["choices"][0]["finish_reason"] for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert "timings" in chunks[-1] and not any("usage" in chunk for chunk in chunks)


def test_usage_comes_in_a_last_chunk_without_choices(mini):
    body = body_for(CHAT, "What is 47 + 38?", think=True, stream_options={"include_usage": True})
    cold, warm = chunks_of(mini, body)[-1], chunks_of(mini, body)[-1]
    assert warm["choices"] == []
    usage = warm["usage"]
    assert usage["prompt_tokens"] == cold["usage"]["prompt_tokens"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1 == warm["timings"]["cache_n"]
    assert 20 < usage["completion_tokens_details"]["reasoning_tokens"] < usage["completion_tokens"]
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]


def test_reasoning_is_apart_from_content(mini):
    answer = whole_answer(mini, CHAT, body_for(CHAT, COUNT, reasoning_effort="low"))
    assert (answer.reasoning, answer.text) == ("I count from 1 to 12.", COUNTED)


def test_history_as_sdks_send_it_back(mini):
    def prompt(arguments, **turn):
        call = {"id": "a", "type": "function", "function": {"name": "get_weather", "arguments": arguments}}
        turns = [
            {"role": "assistant", "tool_calls": [call], **turn},
            {"role": "tool", "tool_call_id": "a", "content": "x"},
        ]
        return prompt_of(mini, CHAT, {"messages": [user(WEATHER), *turns], "tools": TOOLS, "think": True})

    expected = prompt('{"city": "Oslo"}', content="", reasoning_content="Why.")
    assert prompt('{ "city":"\\u004fslo" }', content=None, reasoning="Why.") == expected
    assert prompt('{"city":"Oslo"}', content=None) == expected.replace("<think>Why.", "<think>")


def test_the_deltas_of_a_call(mini):
    body = body_for(CHAT, WEATHER, tools=TOOLS)
    chunks = chunks_of(mini, body)
    first, *rest = [call for chunk in chunks for call in chunk["choices"][0]["delta"].get("tool_calls", [])]
    assert (first["index"], first["type"], first["function"]["name"]) == (0, "function", "get_weather")
    assert all(call.keys() == {"index", "function"} for call in rest)
    assert json.loads("".join(call["function"]["arguments"] for call in [first, *rest])) == {"city": "Oslo"}
    assert chunks[-1]["choices"][0]["finish_reason"] == "tool_calls"

    message = mini.ask(CHAT, body)["choices"][0]["message"]
    assert message["content"] is None and message["tool_calls"][0]["id"] != first["id"]


def test_a_call_without_arguments(mini):
    nothing = {"type": "object", "properties": {}, "additionalProperties": False}
    body = body_for(CHAT, WEATHER, tools=[tool_for(CHAT, schema=nothing, strict=True)], tool_choice="required")
    assert whole_answer(mini, CHAT, body).calls == streamed_answer(mini, CHAT, body).calls == [["get_weather", "{}"]]


def test_a_long_argument_streams_as_it_is_generated(mini):
    city = "the quick brown fox jumps over the lazy dog " * 3
    schema = {"type": "object", "properties": {"city": {"const": city}}, "required": ["city"]}
    body = body_for(CHAT, WEATHER, tools=[tool_for(CHAT, schema=schema, strict=True)], tool_choice="required")
    calls = [call for chunk in chunks_of(mini, body) for call in chunk["choices"][0]["delta"].get("tool_calls", [])]
    pieces = [call["function"]["arguments"] for call in calls]
    assert json.loads("".join(pieces)) == {"city": city} and max(map(len, pieces)) < 30


def test_a_call_that_the_limit_cuts_does_not_look_whole(mini):
    body = body_for(CHAT, WEATHER, tools=TOOLS)
    whole = whole_answer(mini, CHAT, body)
    limits = range(0, whole.usage["completion_tokens"], 3)
    answers = [whole_answer(mini, CHAT, body | {"max_tokens": limit}) for limit in limits]
    assert {answer.finish for answer in answers} == {"length"}
    assert [["get_weather", '{"city": "Oslo"']] in [answer.calls for answer in answers]


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_the_limit_counts_reasoning(mini, name):
    answer = whole_answer(mini, CHAT, {"messages": [user(COUNT)], "think": True, name: 3})
    assert (answer.reasoning, answer.text, answer.finish) == ("I count from", "", "length")
    assert answer.usage["completion_tokens"] == 3


@pytest.mark.parametrize("stop", [", 4, 5", ["never"] * 15 + [", 4, 5"]])
def test_a_stop_string_that_spans_tokens_is_left_out(mini, stop):
    answer = streamed_answer(mini, CHAT, body_for(CHAT, COUNT, stop=stop))
    assert (answer.text, answer.finish) == ("1, 2, 3", "stop")


def test_a_stop_string_does_not_match_in_reasoning(mini):
    assert whole_answer(mini, CHAT, body_for(CHAT, COUNT, think=True, stop="count")).text == COUNTED


def test_a_seed_decides_the_answer(mini):
    def story(**seed):
        return whole_answer(mini, CHAT, body_for(CHAT, "Tell me a story.", 30, temperature=2, **seed)).text

    assert story(seed=7) == story(seed=7) != story(seed=2**64 - 1)
    assert story() != story()


def test_log_probabilities_spell_the_answer(mini):
    body = body_for(CHAT, COUNT, think=True, logprobs=True, top_logprobs=3)
    scores = mini.ask(CHAT, body)["choices"][0]["logprobs"]
    assert bytes(byte for entry in scores["content"] for byte in entry["bytes"]).decode() == COUNTED
    assert "".join(entry["token"] for entry in scores["reasoning_content"]) == "I count from 1 to 12."
    for entry in scores["content"]:
        top = [other["logprob"] for other in entry["top_logprobs"]]
        assert 0 >= entry["logprob"] == top[0] > top[1] >= top[2]
    streamed = [entry for chunk in chunks_of(mini, body) for entry in chunk["choices"][0]["logprobs"]["content"]]
    assert streamed == scores["content"]


def test_the_shape_of_an_error(mini):
    error = refusal_of(mini, CHAT, {"messages": [{"role": "king", "content": "Hi"}]})
    assert error.keys() == {"message", "type", "param", "code"}
    assert (error["type"], error["param"]) == ("invalid_request_error", "messages[0].role")


@pytest.mark.parametrize("stream", [False, True])
def test_context_overflow(mini, stream):
    error = refusal_of(mini, CHAT, body_for(CHAT, "fox " * 5000, stream=stream))
    assert error["code"] == "context_length_exceeded" and "maximum context length is 4096 tokens" in error["message"]
