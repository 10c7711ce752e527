"""Calls that a model writes wrongly or that are cut off, in every protocol, streamed and whole."""

import anthropic
import pytest
from conftest import ON_ONE_CORE
from protocols import CONVERSING, MESSAGES, RESPONSES, body_for, events_of, streamed_answer, tool_for, whole_answer
from running_server import RunningServer
from scripted import DSML, call_text

SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string"},
        "limit": {"type": "integer"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "either": {"type": ["string", "integer"]},
        "options": {"anyOf": [{"$ref": "#/$defs/options"}, {"type": "null"}]},
        "loop": {"$ref": "#/$defs/loop"},
    },
    "$defs": {
        "options": {"type": "object", "properties": {"deep": {"type": "boolean"}}},
        "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"$ref": "#/$defs/loop"}]},
    },
}
# The parameters as written, and the arguments that the client must get.
CALLS = {
    "wrapped": ([("arguments", '{"path": "a.txt", "limit": 3}', False)], {"path": "a.txt", "limit": 3}),
    "wrapped as a string": ([("input", '{"path": "a", "limit": "3"}', True)], {"path": "a", "limit": 3}),
    "not alone": ([("input", '{"a": 1}', False), ("path", "a", True)], {"input": {"a": 1}, "path": "a"}),
    "not an object": ([("input", "text", True)], {"input": "text"}),
    "typed": (
        [("path", "7", True), ("limit", "20", True), ("tags", '["x", "1"]', True)],
        {"path": "7", "limit": 20, "tags": ["x", "1"]},
    ),
    "string allowed": (
        [("either", "5", True), ("loop", "5", True), ("new", "5", True)],
        dict.fromkeys(["either", "loop", "new"], "5"),
    ),
    "of another type": ([("limit", "2.5", True), ("tags", 'a, "b}', True)], {"limit": "2.5", "tags": 'a, "b}'}),
    "nested": ([("options", '{"deep": "true"}', True)], {"options": {"deep": True}}),
}
UNMARKED = call_text("view", ("path", "a", True))
SCRIPTS = {name: call_text("view", *written) for name, (written, _) in CALLS.items()} | {
    "unmarked": UNMARKED.partition(DSML)[0].split("|") + UNMARKED[UNMARKED.index(DSML) :].splitlines(True),
    "long": call_text("view", ("limit", "12", False), ("path", 'a "long" path, \\ {', True), ("tags", '["x"]', False)),
    "search": call_text("tool_search", ("query", "tides", True)),
    "found": call_text("sea__tides", ("limit", "2", True)),
}


@pytest.fixture(scope="module")
def scripted(tandem, script):
    model, fields = script(SCRIPTS)
    with RunningServer(tandem, model, ON_ONE_CORE) as server:
        yield server, fields


def viewing(path, fields, limit=200, schema=SCHEMA):
    return body_for(path, "Go on.", limit, tools=[tool_for(path, "view", schema)], **fields)


@pytest.mark.parametrize("path", CONVERSING)
@pytest.mark.parametrize("name", CALLS)
def test_arguments_follow_the_schema(scripted, path, name):
    server, fields = scripted
    for answer in (whole_answer, streamed_answer):
        assert answer(server, path, viewing(path, fields[name])).parsed_calls() == [("view", CALLS[name][1])]


@pytest.mark.parametrize("schema", [{"type": "object"}, {"properties": {"arguments": {"type": "object"}}}])
def test_a_wrapper_that_the_schema_allows_is_kept(scripted, schema):
    server, fields = scripted
    ((_, arguments),) = whole_answer(
        server, MESSAGES, viewing(MESSAGES, fields["wrapped"], schema=schema)
    ).parsed_calls()
    assert list(arguments) == ["arguments"]


@pytest.mark.parametrize("path", CONVERSING)
def test_markup_without_the_control_token_stays_text(scripted, path):
    server, fields = scripted
    answer = whole_answer(server, path, viewing(path, fields["unmarked"]))
    assert (answer.text, answer.calls) == (UNMARKED, [])


def test_a_cut_call_is_the_same_streamed_and_whole(scripted):
    server, fields = scripted
    client = anthropic.Anthropic(base_url=server.url, api_key="none")
    seen = []
    for limit in range(1, len(fields["long"]["logit_bias"])):
        request = viewing(MESSAGES, {"model": "any", "extra_body": fields["long"]}, limit)
        whole = client.messages.create(**request)
        with client.messages.stream(**request) as stream:
            streamed = stream.get_final_message()
        inputs = [[block.input for block in reply.content if block.type == "tool_use"] for reply in (whole, streamed)]
        assert inputs[0] == inputs[1]
        assert (whole.stop_reason, len(whole.content)) == (streamed.stop_reason, len(streamed.content))
        seen += [len(value) for value in inputs[0] if whole.stop_reason == "max_tokens"]
    assert set(seen) == {0, 1, 2, 3}


def test_codex_searches_for_a_tool_and_calls_it(scripted):
    server, fields = scripted
    search = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}
    body = {"input": [{"role": "user", "content": "Go on."}], "tools": [search]}
    done = [e.data for e in events_of(server, RESPONSES, body | fields["search"]) if e.name.endswith(".done")]
    (call,) = [event["item"] for event in done]
    assert (call["type"], call["execution"], call["arguments"]) == ("tool_search_call", "client", {"query": "tides"})

    space = {"type": "namespace", "name": "sea", "tools": [tool_for(RESPONSES, "tides", SCHEMA, defer_loading=True)]}
    body["input"] += [
        call,
        {"type": "tool_search_output", "call_id": call["call_id"], "execution": "client", "tools": [space]},
    ]
    (found,) = server.ask(RESPONSES, body | fields["found"])["output"]
    assert (found["namespace"], found["name"], found["arguments"]) == ("sea", "tides", '{"limit": 2}')
