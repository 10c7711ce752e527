"""Response formats, forced and strict calls, and the rules for thinking."""

import json

import pytest
from protocols import (
    CHAT,
    COMPLETIONS,
    CONVERSING,
    COUNT,
    COUNTED,
    MESSAGES,
    RESPONSES,
    WEATHER,
    body_for,
    refusal_of,
    tool_for,
    whole_answer,
)
from running_server import RunningServer

SCHEMA = {
    "type": "object",
    "properties": {
        "animal": {"enum": ["fox", "hen"]},
        "legs": {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 2, "maxItems": 4},
        "wild": {"type": "boolean"},
    },
    "required": ["animal", "legs", "wild"],
    "additionalProperties": False,
}
every_chat = pytest.mark.parametrize("path", CONVERSING)


@pytest.fixture(scope="module")
def drafting(tandem):
    options = ["--device", "cpu", "--threads", 1, "--draft", "mini", "--draft-width", 4]
    with RunningServer(tandem, "mini", options) as server:
        yield server


def format_for(path, schema):
    if path == CHAT:
        return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}}
    format = {"type": "json_schema", "schema": schema}
    return {"text": {"format": format}} if path == RESPONSES else {"output_config": {"format": format}}


def check_animal(value):
    assert value.keys() == {"animal", "legs", "wild"}
    assert value["animal"] in ("fox", "hen") and value["wild"] in (True, False)
    assert 2 <= len(value["legs"]) <= 4 and set(value["legs"]) <= {1, 2, 3}


def same_with_a_drafter(mini, drafting, path, body):
    before = drafting.metrics()["drafts_offered_total"]
    plain, drafted = whole_answer(mini, path, body), whole_answer(drafting, path, body)
    assert drafting.metrics()["drafts_offered_total"] > before
    assert (drafted.reasoning, drafted.text, drafted.calls) == (plain.reasoning, plain.text, plain.calls)
    return plain


@every_chat
@pytest.mark.parametrize("think, temperature", [(False, 0), (True, 1)])
def test_an_answer_obeys_a_schema(mini, drafting, path, think, temperature):
    body = body_for(path, COUNT, 400, think=think, temperature=temperature, seed=3, **format_for(path, SCHEMA))
    answer = same_with_a_drafter(mini, drafting, path, body)
    check_animal(json.loads(answer.text))
    assert bool(answer.reasoning) == think


@every_chat
@pytest.mark.parametrize("think", [False, True])
def test_a_forced_strict_call_obeys_its_schema(mini, drafting, path, think):
    body = body_for(path, "Hello", 400, think=think, temperature=1, seed=3, parallel_tool_calls=False)
    body["tools"] = [tool_for(path, "describe", SCHEMA, strict=True)]
    body["tool_choice"] = {"type": "any", "disable_parallel_tool_use": True} if path == MESSAGES else "required"
    ((name, arguments),) = same_with_a_drafter(mini, drafting, path, body).parsed_calls()
    assert name == "describe"
    check_animal(arguments)


def test_a_strict_call_that_is_not_forced_obeys_too(mini):
    schema = {"type": "object", "properties": {"city": {"enum": ["Rome"]}}, "required": ["city"]}
    body = body_for(CHAT, WEATHER, tools=[tool_for(CHAT, schema=schema, strict=True)])
    assert whole_answer(mini, CHAT, body).parsed_calls() == [("get_weather", {"city": "Rome"})]


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
def test_a_json_object(mini, drafting, path):
    # mini was never taught JSON, so a bias helps it to close what it opens.
    every_id = {"prompt": list(range(260)), "max_tokens": 0, "echo": True, "logprobs": 0}
    tokens = mini.ask(COMPLETIONS, every_id)["choices"][0]["logprobs"]["tokens"]
    format = {"type": "json_object"}
    body = body_for(path, COUNT, think=False, temperature=0, response_format=format, text={"format": format})
    body["logit_bias"] = {tokens.index("{"): 50, tokens.index("}"): 50}
    assert isinstance(json.loads(same_with_a_drafter(mini, drafting, path, body).text), dict)


@every_chat
def test_a_schema_feature_that_is_not_supported_is_named(mini, path):
    schema = {"type": "array", "unevaluatedItems": False}
    assert "unevaluatedItems" in refusal_of(mini, path, body_for(path, COUNT, **format_for(path, schema)))["message"]


@every_chat
def test_a_budget_closes_the_reasoning(mini, path):
    answer = whole_answer(mini, path, body_for(path, COUNT, thinking={"type": "enabled", "budget_tokens": 3}))
    assert answer.reasoning == "I count from" and answer.text


def test_a_request_overrides_the_servers_budget(serve):
    server = serve("--thinking-budget", 2, "--temperature", 0)
    assert whole_answer(server, CHAT, body_for(CHAT, COUNT)).reasoning == "I count"
    answer = whole_answer(server, CHAT, body_for(CHAT, COUNT, thinking_budget_tokens=-1))
    assert (answer.reasoning, answer.text) == ("I count from 1 to 12.", COUNTED)


def test_an_end_token_inside_reasoning(mini, serve):
    eos = mini.ask(CHAT, body_for(CHAT, COUNT, return_tokens=True))["choices"][0]["tokens"][-1]
    body = body_for(CHAT, COUNT, think=True, temperature=0, logit_bias={eos: 100}, return_tokens=True)
    choice = mini.ask(CHAT, body)["choices"][0]
    assert (choice["tokens"], choice["message"]["content"], choice["finish_reason"]) == ([eos], "", "stop")
    assert "inside its reasoning" in mini.log()

    closing = serve("--close-reasoning")
    closed, last = closing.ask(CHAT, body)["choices"][0]["tokens"]
    assert (
        closing.ask(COMPLETIONS, {"prompt": [closed], "max_tokens": 0, "echo": True})["choices"][0]["text"]
        == "</think>"
    )
    assert last == eos and "inside its reasoning" not in closing.log()
