"""Conversations through the official SDKs, which validate every reply against their own types."""

import json

import anthropic
import openai
import pytest
from protocols import CHAT, COUNT, COUNTED, MESSAGES, RESPONSES, WEATHER, tool_for, user

RESULT, REPORT = "sunny, 21 degrees", "The weather in Oslo is sunny, 21 degrees."
both_ways = pytest.mark.parametrize("streamed", [False, True])


@pytest.fixture(scope="module")
def gpt(mini):
    return openai.OpenAI(base_url=f"{mini.url}/v1", api_key="none", max_retries=0, _strict_response_validation=True)


@pytest.fixture(scope="module")
def claude(mini):
    return anthropic.Anthropic(base_url=mini.url, api_key="none", max_retries=0, _strict_response_validation=True)


@both_ways
def test_chat_completions_with_a_call_and_its_result(gpt, streamed):
    def ask(messages):
        request = {"model": "any", "messages": messages, "tools": [tool_for(CHAT)], "reasoning_effort": "low"}
        if not streamed:
            return gpt.chat.completions.create(**request)
        with gpt.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
            return stream.get_final_completion()

    first = ask([user(WEATHER)])
    message = first.choices[0].message
    (call,) = message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Oslo"})
    assert (first.choices[0].finish_reason, message.reasoning_content) == ("tool_calls", "I call get_weather.")

    second = ask([user(WEATHER), message, {"role": "tool", "tool_call_id": call.id, "content": RESULT}])
    assert (second.choices[0].message.content, second.choices[0].finish_reason) == (REPORT, "stop")
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1


@both_ways
def test_responses_with_a_call_and_its_result(gpt, streamed):
    def ask(items):
        tools = [tool_for(RESPONSES, strict=False)]
        request = {"model": "any", "input": items, "tools": tools, "reasoning": {"effort": "low"}}
        if not streamed:
            return gpt.responses.create(**request)
        with gpt.responses.stream(**request) as stream:
            return stream.get_final_response()

    first = ask([user(WEATHER)])
    reasoning, call = first.output
    assert reasoning.content[0].text == "I call get_weather."
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})

    result = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
    second = ask([user(WEATHER), *first.output, result])
    assert (second.output_text, second.status) == (REPORT, "completed")
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1


@both_ways
def test_messages_with_a_call_and_its_result(claude, streamed):
    def ask(messages):
        request = {"model": "any", "messages": messages, "tools": [tool_for(MESSAGES)], "max_tokens": 2048}
        request["thinking"] = {"type": "enabled", "budget_tokens": 1024}
        if not streamed:
            return claude.messages.create(**request)
        with claude.messages.stream(**request) as stream:
            return stream.get_final_message()

    first = ask([user(WEATHER)])
    thinking, call = first.content
    assert thinking.thinking == "I call get_weather." and thinking.signature
    assert (call.name, call.input, first.stop_reason) == ("get_weather", {"city": "Oslo"}, "tool_use")

    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    second = ask([user(WEATHER), {"role": "assistant", "content": first.content}, user([result])])
    assert (second.content[-1].text, second.stop_reason) == (REPORT, "end_turn")
    earlier = first.usage
    assert second.usage.cache_read_input_tokens > earlier.input_tokens + earlier.cache_read_input_tokens


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_completions(gpt):
    prompt = f"<｜User｜>{COUNT}<｜Assistant｜></think>"
    assert gpt.completions.create(model="any", prompt=prompt, max_tokens=80).choices[0].text == COUNTED


def test_models_and_token_counts(gpt, claude):
    (model,) = gpt.models.list()
    assert gpt.models.retrieve(model.id).id == model.id
    assert [each.id for each in claude.models.list()] == [model.id]
    assert claude.messages.count_tokens(model="any", messages=[user(COUNT)]).input_tokens > 5


def test_errors_become_the_sdks_exceptions(gpt, claude):
    long = [user("fox " * 5000)]
    with pytest.raises(openai.BadRequestError) as refused:
        gpt.chat.completions.create(model="any", messages=long)
    assert refused.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude.messages.create(model="any", messages=long, max_tokens=10)
