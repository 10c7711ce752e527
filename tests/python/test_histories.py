"""What real clients put into a conversation: unfinished turns, attachments, switches, and tools that come and go."""

from base64 import b64encode

import pytest
from protocols import (
    ASSISTANT,
    CHAT,
    CONVERSING,
    COUNT,
    COUNTED,
    EOS,
    MESSAGES,
    RESPONSES,
    WEATHER,
    body_for,
    logged_prompt,
    prompt_of,
    refusal_of,
    tool_for,
    user,
    whole_answer,
)

every_chat = pytest.mark.parametrize("path", CONVERSING)
NOTES = " ".join(f"Note {n}." for n in range(60))


def with_turns(path, *turns, limit=200, **more):
    return body_for(path, "", limit, **more) | {"input" if path == RESPONSES else "messages": list(turns)}


def assistant(content):
    return {"role": "assistant", "content": content}


@every_chat
def test_a_finished_answer_is_followed_by_a_new_turn(mini, path):
    switch = {"continue_final_message": False} if path == MESSAGES else {}
    prompt = prompt_of(mini, path, with_turns(path, user(COUNT), assistant(COUNTED), **switch))
    assert prompt.endswith(f"{COUNTED}{EOS}{ASSISTANT}</think>")


@every_chat
def test_the_final_message_is_continued_on_request(mini, path):
    body = with_turns(path, user(COUNT), assistant("1, 2,"), continue_final_message=True, add_generation_prompt=False)
    assert "1, 2," + whole_answer(mini, path, body).text == COUNTED
    for change in ({"continue_final_message": False}, {"add_generation_prompt": True}, with_turns(path, user(COUNT))):
        assert "continue_final_message" in refusal_of(mini, path, body | change)["message"]


@every_chat
@pytest.mark.parametrize(
    "spell",
    [
        lambda on: {"enable_thinking": on},
        lambda on: {"thinking": on},
        lambda on: {"reasoning": {"enabled": on}},
        lambda on: {"reasoning": {"effort": "low" if on else "none"}},
        lambda on: {"reasoning_effort": "low" if on else "none"},
        lambda on: {"think": on and "low"},
        lambda on: {"chat_template_kwargs": {"thinking_mode": "thinking" if on else "chat"}},
    ],
)
def test_every_switch_for_thinking_works(mini, path, spell):
    assert prompt_of(mini, path, body_for(path, COUNT, **spell(True))).endswith("<think>")
    default_on = {"chat_template_kwargs": {"reasoning_effort": "low"}}
    assert prompt_of(mini, path, body_for(path, COUNT, **default_on | spell(False))).endswith("</think>")


@pytest.mark.parametrize(
    "path, role", [(CHAT, "system"), (CHAT, "developer"), (RESPONSES, "system"), (RESPONSES, "developer")]
)
def test_the_billing_line_is_removed_behind_a_proxy(mini, path, role):
    def timings(tag):
        parts = [{"type": "text", "text": text} for text in (f"x-anthropic-billing-header: cch={tag};", NOTES)]
        reply = mini.ask(path, with_turns(path, {"role": role, "content": parts}, user(COUNT), limit=1))
        assert "billing" not in logged_prompt(mini, reply)
        return reply["timings"]

    timings("aa11")
    assert timings("bb22")["prompt_n"] == 1


def attachment(path, data):
    encoded = b64encode(data).decode()
    if path == MESSAGES:
        return {"type": "document", "source": {"type": "base64", "media_type": "text/plain", "data": encoded}}
    file = {"filename": "n.txt", "file_data": f"data:application/octet-stream;base64,{encoded}"}
    return {"type": "file", "file": file} if path == CHAT else {"type": "input_file", **file}


@every_chat
@pytest.mark.parametrize(
    "data, shown",
    [
        (b"Anna lives in Paris.", "Anna lives in Paris."),
        ("Zoë".encode("utf-16"), "Zoë"),
        ("Zoë".encode("utf-8-sig"), "Zoë"),
        (b"%PDF-1.7 text", "[Unsupported Document]"),
        (b"\x89PNG\r\n\x1a\n\xff", "[Unsupported Document]"),
    ],
)
def test_a_file_is_its_text_or_a_placeholder(mini, path, data, shown):
    body = with_turns(path, user([{"type": "text", "text": "See this."}, attachment(path, data)]))
    assert f"See this.\n\n{shown}{ASSISTANT}" in prompt_of(mini, path, body)


@every_chat
def test_a_thinking_part_is_that_turns_reasoning(mini, path):
    parts = [
        {"type": "thinking", "thinking": "I greet."},
        {"type": "redacted_thinking"},
        {"type": "text", "text": "Hi!"},
    ]
    body = with_turns(path, user("Hello"), assistant(parts), user(COUNT), think=True, tools=[tool_for(path)])
    assert f"<think>I greet.</think>Hi!{EOS}" in prompt_of(mini, path, body)


@pytest.mark.parametrize("path, kind", [(MESSAGES, "web_search_20250305"), (RESPONSES, "web_search")])
def test_hosted_tools_alone_are_refused(mini, path, kind):
    hosted = {"type": kind, "name": "web_search"}
    assert "cannot search the web" in refusal_of(mini, path, body_for(path, WEATHER, tools=[hosted]))["message"]
    assert whole_answer(mini, path, body_for(path, WEATHER, tools=[hosted, tool_for(path)])).calls


def search_of(path):
    """The search tool, and the turns in which it loads get_weather."""
    if path == MESSAGES:
        result = {
            "type": "tool_result",
            "tool_use_id": "a",
            "content": [{"type": "tool_reference", "tool_name": "get_weather"}],
        }
        return tool_for(path, "find"), [assistant([{"type": "tool_use", "id": "a", "name": "find"}]), user([result])]
    common = {"call_id": "a", "execution": "client"}
    return {"type": "tool_search", "execution": "client"}, [
        {"type": "tool_search_call", "arguments": {"query": "weather"}, **common},
        {"type": "tool_search_output", "tools": [tool_for(path, defer_loading=True)], **common},
    ]


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES])
def test_a_deferred_tool_is_shown_where_it_is_loaded(mini, path):
    search, turns = search_of(path)
    tools = [search, tool_for(path, defer_loading=True), tool_for(path, "never_loaded", defer_loading=True)]
    first = mini.ask(path, with_turns(path, user(NOTES), tools=[search], limit=2))
    second = mini.ask(path, with_turns(path, user(NOTES), *turns, tools=tools, limit=2))
    assert second["timings"]["cache_n"] >= first["timings"]["cache_n"] + first["timings"]["prompt_n"]
    head, _, result = logged_prompt(mini, second).partition("<tool_result>")
    assert "get_weather" not in head and "never_loaded" not in head + result
    assert '{"name": "get_weather", "description": "Get the weather in a city.", "parameters": {"type"' in result


@pytest.mark.parametrize("path, search", [(MESSAGES, "tool_search_tool_regex_20251119"), (RESPONSES, "tool_search")])
def test_without_the_clients_search_a_deferred_tool_is_listed(mini, path, search):
    tools = [{"type": search, "name": "search"}, tool_for(path, defer_loading=True)]
    assert whole_answer(mini, path, body_for(path, WEATHER, tools=tools)).calls[0][0] == "get_weather"


def test_a_response_goes_on_from_a_stored_one(mini):
    first = mini.ask(RESPONSES, {"input": "Anna lives in Paris.", "instructions": "Be brief."})
    question = "Where does Anna live?"
    second = mini.ask(RESPONSES, {"input": question, "previous_response_id": first["id"]})
    assert "Paris" in second["output"][0]["content"][0]["text"]
    assert "Be brief." not in logged_prompt(mini, second)
    third = prompt_of(mini, RESPONSES, {"input": COUNT, "previous_response_id": second["id"]})
    assert third.startswith(logged_prompt(mini, second))

    reference = {"type": "item_reference", "id": first["output"][0]["id"]}
    referring = {"input": [user("Anna lives in Paris."), reference, user(question)]}
    assert prompt_of(mini, RESPONSES, referring) == logged_prompt(mini, second)

    address = f"{RESPONSES}/{first['id']}"
    assert mini.get(address).json() == first
    assert mini.request("DELETE", address).json()["deleted"]
    assert mini.get(address).json()["error"]["code"] == "not_found"
    assert refusal_of(mini, RESPONSES, referring)["code"] == "item_not_found"


@pytest.mark.parametrize("private", [{"store": False}, {"cache_prompt": False}])
def test_a_private_response_is_not_stored(mini, private):
    first = mini.ask(RESPONSES, {"input": COUNT, **private})
    assert first["store"] is False
    error = refusal_of(mini, RESPONSES, {"input": COUNT, "previous_response_id": first["id"]})
    assert (error["code"], error["param"]) == ("previous_response_not_found", "previous_response_id")
