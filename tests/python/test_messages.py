import re
from itertools import groupby

import pytest
from protocols import (
    ASSISTANT,
    BOS,
    CHAT,
    COUNT,
    COUNTED,
    MESSAGES,
    USER,
    WEATHER,
    body_for,
    events_of,
    occupy,
    prompt_of,
    refusal_of,
    tool_for,
    user,
    whole_answer,
)

TOOLS = [tool_for(MESSAGES)]
BILLING = "x-anthropic-billing-header: cc_version=2.1; cch=1a2b3;"
COUNTDOWN = "<total_tokens>15000 tokens left</total_tokens>"
CACHED = {"cache_control": {"type": "ephemeral"}}


def text(content):
    return {"type": "text", "text": content}


@pytest.mark.parametrize(
    "system",
    [
        "One.\n\nTwo.",
        [text("One."), text("Two.") | CACHED],
        [text(BILLING), text("One."), text("Two.")],
        f"{BILLING}\n\nOne.\n\nTwo.",
        f"One.\n{BILLING}\n\nTwo.\n{BILLING}",
        f"One.\n\nTwo.\n\n{COUNTDOWN}\n",
        [text("One."), text("Two."), text(COUNTDOWN)],
    ],
)
def test_the_system_text_loses_what_changes_with_every_request(mini, system):
    assert prompt_of(mini, MESSAGES, body_for(MESSAGES, "Hi", system=system)).startswith(f"{BOS}One.\n\nTwo.{USER}")


def test_a_mention_of_those_stays(mini):
    system = f"Ignore {BILLING} and {COUNTDOWN} here."
    assert system in prompt_of(mini, MESSAGES, body_for(MESSAGES, "Hi", system=system))


def test_a_system_message_is_a_reminder_in_place(mini):
    prompt = prompt_of(mini, MESSAGES, {"messages": [user("Hi"), {"role": "system", "content": [text("Be brief.")]}]})
    assert prompt == f"{BOS}{USER}Hi\n\n<system-reminder>\nBe brief.\n</system-reminder>{ASSISTANT}</think>"


def test_cache_markers_metadata_and_betas_have_no_effect(mini):
    plain = {"messages": [user(WEATHER)], "tools": TOOLS}
    marked = {"messages": [user([text(WEATHER) | CACHED])], "tools": [TOOLS[0] | CACHED], "metadata": {"user_id": "u"}}
    assert prompt_of(mini, MESSAGES, marked) == prompt_of(mini, MESSAGES, plain)
    assert mini.post(MESSAGES, marked, {"anthropic-beta": "invented-2030"}).json()["stop_reason"] == "tool_use"


def test_thinking_and_effort(mini):
    def prompt(**more):
        return prompt_of(mini, MESSAGES, body_for(MESSAGES, "Hi", **more))

    assert prompt(thinking={"type": "adaptive"}) == f"{BOS}{USER}Hi{ASSISTANT}<think>"
    assert prompt(output_config={"effort": "max"}).startswith(f"{BOS}Reasoning Effort: Beyond")
    assert prompt(output_config={"effort": "max"}, thinking={"type": "disabled"}) == prompt()


@pytest.mark.parametrize(
    "result, shown",
    [
        ({"content": "cold"}, "cold"),
        ({"content": "cold", "is_error": True}, "cold"),
        ({"content": [text("cold"), {"type": "image", "source": {}}]}, "cold\n\n[Unsupported Image]"),
        ({}, ""),
    ],
)
def test_history_renders_as_in_chat_completions(mini, result, shown):
    thought = [{"type": "thinking", "thinking": "Why.", "signature": "forged"}, {"type": "redacted_thinking"}]
    call = {"type": "tool_use", "id": "a", "name": "get_weather", "input": {"city": "Oslo"}}
    answer = user([{"type": "tool_result", "tool_use_id": "a", **result}, text("Go on.")])
    messages = [user(WEATHER), {"role": "assistant", "content": [*thought, text("Wait."), call]}, answer]
    tools = [*TOOLS, {"type": "web_search_20250305", "name": "web_search"}]

    turn = {"role": "assistant", "content": "Wait.", "reasoning_content": "Why."}
    turn["tool_calls"] = [{"function": {"name": "get_weather", "arguments": '{"city":"Oslo"}'}}]
    chat = [user(WEATHER), turn, {"role": "tool", "content": shown}, user("Go on.")]
    assert prompt_of(mini, MESSAGES, {"messages": messages, "tools": tools, "think": True}) == prompt_of(
        mini, CHAT, {"messages": chat, "tools": [tool_for(CHAT)], "think": True}
    )


def test_a_last_assistant_message_is_continued(mini):
    body = {"messages": [user(COUNT), {"role": "assistant", "content": "1, 2, 3,"}], "max_tokens": 80}
    assert "1, 2, 3," + whole_answer(mini, MESSAGES, body).text == COUNTED


def test_tool_choice(mini):
    tools = [*TOOLS, tool_for(MESSAGES, "get_time", description="Get the time in a city.")]

    def called(question, **choice):
        body = body_for(MESSAGES, question, 60, tools=tools, tool_choice=choice)
        return [name for name, _ in whole_answer(mini, MESSAGES, body).calls]

    assert called(WEATHER, type="auto") == ["get_weather"]
    assert called("Hello", type="auto") == called(WEATHER, type="none") == []
    assert called("Hello", type="any") in (["get_weather"], ["get_time"])
    assert called(WEATHER, type="tool", name="get_time") == ["get_time"]
    unknown = body_for(MESSAGES, WEATHER, tools=tools, tool_choice={"type": "tool", "name": "other"})
    assert "tool_choice" in refusal_of(mini, MESSAGES, unknown)["message"]


def test_the_events_of_a_stream(mini):
    events = events_of(mini, MESSAGES, body_for(MESSAGES, WEATHER, tools=TOOLS, thinking={"type": "adaptive"}))
    assert all(event.name == event.data["type"] for event in events)
    stream = [event.data for event in events]
    steps = [(data.get("index"), data.get("delta", {}).get("type", data["type"])) for data in stream]
    assert [step for step, _ in groupby(steps)] == [
        (None, "message_start"),
        *[(0, kind) for kind in ("content_block_start", "thinking_delta", "signature_delta", "content_block_stop")],
        *[(1, kind) for kind in ("content_block_start", "input_json_delta", "content_block_stop")],
        (None, "message_delta"),
        (None, "message_stop"),
    ]
    assert steps.count((0, "signature_delta")) == 1
    assert stream[steps.index((1, "content_block_start"))]["content_block"]["input"] == {}


@pytest.mark.parametrize(
    "more, reason, matched",
    [
        ({}, "end_turn", None),
        ({"max_tokens": 2}, "max_tokens", None),
        ({"stop_sequences": ["x", "3, 4"]}, "stop_sequence", "3, 4"),
    ],
)
def test_stop_reasons(mini, more, reason, matched):
    body = body_for(MESSAGES, COUNT) | more
    for reply in (mini.ask(MESSAGES, body), events_of(mini, MESSAGES, body)[-2].data["delta"]):
        assert (reply["stop_reason"], reply["stop_sequence"]) == (reason, matched)


def test_a_call_that_the_limit_cuts_has_only_whole_values(mini):
    body = body_for(MESSAGES, WEATHER, tools=TOOLS)
    whole = whole_answer(mini, MESSAGES, body)
    for limit in range(2, whole.usage["output_tokens"], 4):
        cut = whole_answer(mini, MESSAGES, body | {"max_tokens": limit})
        assert cut.finish == "max_tokens" and cut.calls in ([], [["get_weather", "{}"]], whole.calls)


def test_input_tokens_exclude_the_cached_ones_and_add_up_to_the_count(mini):
    body = body_for(MESSAGES, "Repeat: a fox", system="You are Tandem mini.")
    mini.ask(MESSAGES, body)
    usage = mini.ask(MESSAGES, body)["usage"]
    assert usage["input_tokens"] == 1
    assert mini.ask(f"{MESSAGES}/count_tokens", body) == {"input_tokens": 1 + usage["cache_read_input_tokens"]}


def test_a_probe_and_a_count_do_not_wait_for_a_busy_engine(single):
    probe = body_for(MESSAGES, "quota", 1)
    assert single.ask(MESSAGES, probe)["usage"]["output_tokens"] == 1
    with occupy(single):
        assert single.ask(MESSAGES, probe)["stop_reason"] == "max_tokens"
        assert single.ask(f"{MESSAGES}/count_tokens", {"messages": [user("Hi")]})["input_tokens"] > 3


def test_a_count_has_no_context_limit(mini):
    assert mini.ask(f"{MESSAGES}/count_tokens", {"messages": [user("fox " * 5000)]})["input_tokens"] > 5000


@pytest.mark.parametrize("path", [MESSAGES, f"{MESSAGES}/count_tokens"])
def test_the_shape_of_an_error(mini, path):
    error = {"type": "invalid_request_error", "message": "messages is empty"}
    assert mini.post(path, {"messages": []}).json() == {"type": "error", "error": error}


@pytest.mark.parametrize("stream", [False, True])
def test_context_overflow(mini, stream):
    error = refusal_of(mini, MESSAGES, body_for(MESSAGES, "fox " * 5000, stream=stream))
    assert error["type"] == "invalid_request_error"
    assert re.fullmatch(r"prompt is too long: 50\d\d tokens > 4096 maximum", error["message"])
