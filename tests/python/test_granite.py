"""The published Granite model, through the commands and the three protocols."""

import json
import math
import subprocess

import anthropic
import openai
import pytest
from protocols import (
    CHAT,
    COMPLETIONS,
    CONVERSING,
    MESSAGES,
    RESPONSES,
    WEATHER,
    body_for,
    streamed_answer,
    tool_for,
    user,
    whole_answer,
)
from running_server import RunningServer

CAPITAL = "Name the capital of Australia."
RESULT = '{"sky": "sunny", "celsius": 21}'
ON_THE_CPU = ("--device", "cpu", "--max-ctx", "2048")
# Unlike the default system message, this one has no date. It is long enough for the cache to keep it as a shared start.
SYSTEM = "You are a geography teacher. " + "Answer every question in one short sentence, and add nothing to it. " * 5


@pytest.fixture(scope="module")
def server(tandem, granite):
    with RunningServer(tandem, granite, ON_THE_CPU) as running:
        yield running
        assert running.stop() == 0


@pytest.fixture(scope="module")
def gpt(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0, _strict_response_validation=True)


@pytest.fixture
def command(tandem, granite):
    def call(name, *options):
        words = [tandem, name, granite, *map(str, options)]
        return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout

    return call


def test_run_names_the_capital(command):
    assert "Canberra" in command("run", "-p", CAPITAL)


def test_drafts_and_a_second_owner_change_no_token(command):
    def answer(*options):
        task = "Repeat this three times: red fish, blue fish, old fish."
        asked = ("--system", "Obey.", "-p", task, "--max-tokens", 20, "--json")
        return json.loads(command("run", *ON_THE_CPU, *asked, *options))

    plain, drafted = answer(), answer("--draft", "ngram", "--draft-width", 4)
    assert "blue fish" in plain["text"] and plain["reasoning"] == ""
    assert drafted["tokens"] == plain["tokens"] and drafted["draft"]["accepted"] > 0
    assert answer("--expert-device", "cpu", "--hot-experts", 8)["tokens"] == plain["tokens"]


@pytest.mark.parametrize("streamed", [False, True])
def test_chat_completions_with_a_call_and_its_result(gpt, streamed):
    def ask(messages):
        request = {"model": "any", "messages": messages, "tools": [tool_for(CHAT)], "max_tokens": 60}
        if not streamed:
            return gpt.chat.completions.create(**request)
        with gpt.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
            return stream.get_final_completion()

    first = ask([user(WEATHER)]).choices[0]
    (call,) = first.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Oslo"})
    assert first.finish_reason == "tool_calls" and not first.message.content

    second = ask([user(WEATHER), first.message, {"role": "tool", "tool_call_id": call.id, "content": RESULT}])
    assert "21" in second.choices[0].message.content and second.choices[0].finish_reason == "stop"


def test_responses_with_a_call_and_its_result(gpt):
    def ask(items):
        tools = [tool_for(RESPONSES, strict=True)]
        settings = {"tools": tools, "reasoning": {"effort": "high"}, "max_output_tokens": 60}
        return gpt.responses.create(model="any", input=items, **settings)

    (call,) = ask([user(WEATHER)]).output
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
    assert "21" in ask([user(WEATHER), call, result]).output_text


def test_messages_with_a_call_and_its_result(server):
    claude = anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0, _strict_response_validation=True)

    def ask(messages):
        settings = {
            "tools": [tool_for(MESSAGES)],
            "thinking": {"type": "enabled", "budget_tokens": 1},
            "max_tokens": 60,
        }
        with claude.messages.stream(model="any", messages=messages, **settings) as stream:
            return stream.get_final_message()

    first = ask([user(WEATHER)])
    (call,) = first.content
    assert (call.name, call.input, first.stop_reason) == ("get_weather", {"city": "Oslo"}, "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    second = ask([user(WEATHER), {"role": "assistant", "content": first.content}, user([result])])
    assert "21" in second.content[0].text and second.stop_reason == "end_turn"


@pytest.mark.parametrize("path", CONVERSING)
def test_a_forced_call(server, path):
    choice = {"type": "any"} if path == MESSAGES else "required"
    body = body_for(path, "Say hello to Rome.", 60, tools=[tool_for(path, strict=True)], tool_choice=choice)
    answer = streamed_answer(server, path, body)
    assert (answer.text, answer.parsed_calls()) == ("", [("get_weather", {"city": "Rome"})])


def test_a_reply_obeys_its_schema(server):
    properties = {"capital": {"type": "string"}, "letters": {"type": "integer", "minimum": 1, "maximum": 30}}
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    format = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    reply = json.loads(whole_answer(server, CHAT, body_for(CHAT, CAPITAL, 60, response_format=format)).text)
    assert reply.keys() == properties.keys() and reply["capital"] == "Canberra" and reply["letters"] in range(1, 31)


def test_raw_text_gets_no_bos_and_the_status_says_that_it_cannot_think(server):
    assert server.ask("/tokenize", {"prompt": "a"})["count"] == 1
    assert server.ask(COMPLETIONS, {"prompt": "a", "max_tokens": 0})["usage"]["prompt_tokens"] == 1
    assert server.ask(COMPLETIONS, {"prompt": "", "max_tokens": 0, "echo": True})["choices"][0]["text"] == ""
    assert server.get("/status").json()["can_think"] is False


def test_a_second_turn_resumes_from_memory_and_from_disk(serve_granite, tmp_path):
    def ask(server, *turns, **more):
        messages = [{"role": "system", "content": SYSTEM}, *turns]
        reply = server.ask(CHAT, {"messages": messages, "max_tokens": 20, "logprobs": True, **more})
        return reply["choices"][0], reply["timings"]["cache_n"], reply["usage"]

    server = serve_granite("--kv-cache-dir", tmp_path)
    first, _, usage = ask(server, user(CAPITAL))
    turns = [user(CAPITAL), first["message"], user("And of Norway?")]
    cold, cached, _ = ask(server, *turns, cache_prompt=False)
    assert "Oslo" in cold["message"]["content"] and cached == 0

    def expect_resumed(server):
        choice, cached, _ = ask(server, *turns)
        assert choice == cold and cached >= usage["total_tokens"] - 1

    expect_resumed(server)
    assert ask(server, user("Where is Peru?"), max_tokens=0)[1] > 64
    assert server.stop() == 0
    restarted = serve_granite("--kv-cache-dir", tmp_path)
    expect_resumed(restarted)
    assert restarted.metrics()["cache_disk_hits_total"] == 1


def test_plan_and_bench(command):
    assert json.loads(command("plan", *ON_THE_CPU, "--json"))["routes"] == 8
    short = ("--context", 32, "--repeats", 1, "--steps", 2)
    (result,) = json.loads(command("bench", "--device", "cpu", *short, "--json"))["results"]
    assert result["context"] == 32 and result["distinct_experts"] == {"1": 8}


def test_perplexity_scores_every_token_but_the_first(command, server, tmp_path):
    text = "The quick brown fox jumps over the lazy dog."
    (tmp_path / "text").write_text(text)
    figures = json.loads(command("perplexity", tmp_path / "text", "--device", "cpu", "--json"))
    reply = server.ask(COMPLETIONS, {"prompt": text, "max_tokens": 0, "echo": True, "logprobs": 0})
    scores = reply["choices"][0]["logprobs"]["token_logprobs"][1:]
    assert figures["tokens"] == len(scores)
    assert figures["perplexity"] == pytest.approx(math.exp(-sum(scores) / len(scores)), rel=1e-4)


def test_qualify(command, tmp_path):
    short = ("--workload", "prose", "--context", 144, "--max-tokens", 8, "--warmups", 0, "--runs", 1)
    command("qualify", *ON_THE_CPU, *short, "--out", tmp_path / "report")
    assert any((tmp_path / "report").iterdir())
