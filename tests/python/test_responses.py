import json
from itertools import groupby

import pytest
from protocols import (
    ASSISTANT,
    BOS,
    CHAT,
    COUNT,
    COUNTED,
    RESPONSES,
    USER,
    WEATHER,
    body_for,
    events_of,
    prompt_of,
    refusal_of,
    tool_for,
    user,
)

TOOLS = [tool_for(RESPONSES)]


def stream_of(server, body):
    events = events_of(server, RESPONSES, body)
    assert [event.data["sequence_number"] for event in events] == list(range(len(events)))
    assert all(event.name == event.data["type"] for event in events)
    return [event.data for event in events if event.name != "response.in_progress"]


def kinds_of(stream):
    return [kind for kind, _ in groupby(event["type"].removeprefix("response.") for event in stream)]


def test_instructions_and_input(mini):
    expected = f"{BOS}Be brief.{USER}Hi{ASSISTANT}</think>"
    parts = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}]
    for given in ("Hi", [user("Hi")], parts):
        assert prompt_of(mini, RESPONSES, {"instructions": "Be brief.", "input": given}) == expected


def test_a_developer_message_is_user_text_and_an_image_is_named(mini):
    items = [{"role": "developer", "content": "Rules."}, user([{"type": "input_image", "image_url": "data:,"}])]
    assert prompt_of(mini, RESPONSES, {"input": items}).startswith(f"{BOS}{USER}Rules.\n\n[Unsupported Image]")


def test_items_in_a_row_are_one_turn_and_results_pair_by_id(mini):
    calls = [{"name": "get_weather", "arguments": json.dumps({"city": city})} for city in ("Oslo", "Rome")]
    items = [
        user(WEATHER),
        {
            "type": "reasoning",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Why."}],
            "encrypted_content": "x",
        },
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        {"type": "function_call", "call_id": "a", **calls[0]},
        {"type": "web_search_call", "status": "completed"},
        {"type": "function_call", "call_id": "b", **calls[1]},
        {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "warm"}]},
        {"type": "function_call_output", "call_id": "a", "output": "cold"},
    ]
    turn = {"role": "assistant", "content": "Wait.", "reasoning_content": "Why."}
    turn["tool_calls"] = [{"function": call} for call in calls]
    chat = [user(WEATHER), turn, {"role": "tool", "content": "cold"}, {"role": "tool", "content": "warm"}]
    assert prompt_of(mini, RESPONSES, {"input": items, "tools": TOOLS, "reasoning": {"effort": "high"}}) == prompt_of(
        mini, CHAT, {"messages": chat, "tools": [tool_for(CHAT)], "reasoning_effort": "high"}
    )


def test_a_previous_response_is_refused(mini):
    body = body_for(RESPONSES, COUNT, previous_response_id="resp_1")
    assert refusal_of(mini, RESPONSES, body)["param"] == "previous_response_id"


def test_storage_fields_and_other_tools_change_nothing(mini):
    body = body_for(RESPONSES, WEATHER, tools=TOOLS)
    more = {"store": True, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k"}
    more["tools"] = [{"type": "web_search"}, *TOOLS, {"type": "invented", "name": "x"}]
    assert prompt_of(mini, RESPONSES, body | more) == prompt_of(mini, RESPONSES, body)


def test_a_custom_tool_is_a_function_of_one_string(mini):
    items = [
        user("Fix it."),
        {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": '*** "Begin"\n'},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "Done"},
    ]
    prompt = prompt_of(mini, RESPONSES, {"input": items, "tools": [{"type": "custom", "name": "apply_patch"}]})
    schema = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
    assert json.dumps({"name": "apply_patch", "parameters": schema}) in prompt
    assert 'name="input" string="true">*** "Begin"\n</' in prompt and "<tool_result>Done</tool_result>" in prompt


def test_a_call_of_a_custom_tool(mini):
    tools = [{"type": "custom", "name": "search", "description": "Search the web."}]
    stream = stream_of(mini, body_for(RESPONSES, "Search for fox", tools=tools))
    item = stream[-2]["item"]
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "search", "fox")
    assert kinds_of(stream)[2:4] == ["custom_tool_call_input.delta", "custom_tool_call_input.done"]


def test_a_namespace_is_flattened_and_restored(mini):
    tools = [{"type": "namespace", "name": "sky", "tools": [tool_for(RESPONSES, strict=True)]}]
    body = body_for(RESPONSES, WEATHER, tools=tools, tool_choice="required", parallel_tool_calls=False)
    (call,) = mini.ask(RESPONSES, body)["output"]
    assert (call["namespace"], call["name"]) == ("sky", "get_weather")
    prompt = prompt_of(mini, RESPONSES, {"input": [user(WEATHER), call], "tools": tools})
    assert '{"name": "sky__get_weather"' in prompt and 'invoke name="sky__get_weather"' in prompt


def test_the_events_of_reasoning_and_text(mini):
    stream = stream_of(mini, body_for(RESPONSES, COUNT, reasoning={"effort": "low"}))

    def item(text):
        parts = ["content_part.added", f"{text}.delta", f"{text}.done", "content_part.done"]
        return ["output_item.added", *parts, "output_item.done"]

    assert kinds_of(stream) == ["created", *item("reasoning_text"), *item("output_text"), "completed"]
    assert all(event["content_index"] == 0 for event in stream if event["type"].endswith(".delta"))
    response = stream[-1]["response"]
    assert [event["item"] for event in stream if event["type"] == "response.output_item.done"] == response["output"]
    assert response["output"][1]["content"][0]["text"] == COUNTED and response["id"] == stream[0]["response"]["id"]
    usage = response["usage"]
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]
    assert usage["output_tokens_details"]["reasoning_tokens"] > 0 and "cached_tokens" in usage["input_tokens_details"]


def test_the_events_of_a_call(mini):
    stream = stream_of(mini, body_for(RESPONSES, WEATHER, tools=TOOLS))
    arguments = ["function_call_arguments.delta", "function_call_arguments.done"]
    assert kinds_of(stream) == ["created", "output_item.added", *arguments, "output_item.done", "completed"]
    assert json.loads(stream[-2]["item"]["arguments"]) == {"city": "Oslo"}


def test_the_limit_makes_it_incomplete_and_a_cut_call_is_never_done(mini):
    body = body_for(RESPONSES, WEATHER, tools=TOOLS)
    whole = mini.ask(RESPONSES, body)["usage"]["output_tokens"]
    streams = [stream_of(mini, body | {"max_output_tokens": limit}) for limit in range(0, whole, 4)]
    for stream in streams:
        assert stream[-1]["type"] == "response.incomplete"
        assert stream[-1]["response"]["incomplete_details"] == {"reason": "max_output_tokens"}
        done = [event["item"] for event in stream if event["type"] == "response.output_item.done"]
        assert [item["arguments"] for item in done if "call_id" in item] in ([], ['{"city": "Oslo"}'])
    items = [item for stream in streams for item in stream[-1]["response"]["output"]]
    assert any("call_id" in item and item["status"] == "incomplete" for item in items)


def test_context_overflow(mini):
    body = body_for(RESPONSES, "fox " * 5000)
    last = stream_of(mini, body)[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")
    assert refusal_of(mini, RESPONSES, body)["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    "given", [None, [], 5, [{"type": "item_reference", "id": "a"}], [user([{"type": "input_table"}])]]
)
def test_input_that_cannot_be_read_is_refused(mini, given):
    assert refusal_of(mini, RESPONSES, {"input": given})["param"].startswith("input")
