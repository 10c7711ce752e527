"""What clients rely on at every endpoint."""

import json
import re

import pytest
from protocols import (
    ASSISTANT,
    BOS,
    CHAT,
    COMPLETIONS,
    CONVERSING,
    COUNT,
    COUNTED,
    EOS,
    GENERATING,
    MESSAGES,
    RESPONSES,
    USER,
    WEATHER,
    body_for,
    prompt_of,
    refusal_of,
    streamed_answer,
    tool_for,
    whole_answer,
)
from running_server import post_header

every_protocol = pytest.mark.parametrize("path", GENERATING)
every_chat = pytest.mark.parametrize("path", CONVERSING)


def test_a_query_string_is_not_part_of_the_path(mini):
    assert mini.ask(f"{MESSAGES}?beta=true", body_for(MESSAGES, COUNT))["content"][0]["text"] == COUNTED


@pytest.mark.parametrize(
    "method, path, status",
    [("HEAD", "/api/hello", 404), ("GET", "/v1/nothing", 404), ("GET", CHAT, 405), ("DELETE", "/health", 405)],
)
def test_unknown_paths_and_methods(mini, method, path, status):
    with mini.request(method, path) as reply:
        assert reply.status == status
        assert ("Allow" in reply.headers) == (status == 405)


@every_protocol
def test_unknown_fields_nulls_and_model_names_are_ignored(mini, path):
    nulls = dict.fromkeys(["stop", "tools", "tool_choice", "top_p", "seed", "n", "logprobs", "system", "stream"])
    body = body_for(path, COUNT, model="some-other-model", novelty={"a": 1}, **nulls)
    assert whole_answer(mini, path, body).text == COUNTED


@pytest.mark.parametrize(
    "path, name, value",
    [
        (RESPONSES, "n", 2),
        (MESSAGES, "n", 2),
        (CHAT, "grammar", "root ::= x"),
        (CHAT, "json_schema", {}),
        (CHAT, "mirostat", 2),
        (CHAT, "modalities", ["audio"]),
        (COMPLETIONS, "best_of", 3),
        (COMPLETIONS, "response_format", {"type": "json_object"}),
        (RESPONSES, "top_logprobs", 3),
        (RESPONSES, "background", True),
        (MESSAGES, "logprobs", True),
    ],
)
def test_a_field_that_is_not_implemented_is_refused_by_name(mini, path, name, value):
    assert refusal_of(mini, path, body_for(path, COUNT) | {name: value})["message"].startswith(
        f"{name} is not supported"
    )


@pytest.mark.parametrize(
    "name, value",
    [("temperature", -1), ("top_p", 2), ("max_tokens", "9"), ("seed", 1.5), ("stop", ["x"] * 17), ("stream", 1)]
    + [("stop", "x" * 1025), ("logit_bias", {"99999": 1}), ("top_logprobs", 21), ("top_logprobs", 2)],
)
def test_a_bad_value_is_refused_by_name(mini, name, value):
    assert refusal_of(mini, CHAT, body_for(CHAT, COUNT) | {name: value})["param"] == name


def test_the_list_of_models(serve):
    listing = serve("--alias", "flash", "--max-ctx", 2048).get("/v1/models").json()
    assert listing["object"] == "list"
    assert [(model["id"], model["context_length"]) for model in listing["data"]] == [("flash", 2048)]


def test_a_large_body_whole_or_in_chunks(mini):
    payload = json.dumps(body_for(CHAT, COUNT, padding="x" * (12 << 20))).encode()
    for body in (payload, (payload[at : at + 100_003] for at in range(0, len(payload), 100_003))):
        assert mini.ask(CHAT, body)["choices"][0]["message"]["content"] == COUNTED


def test_expect_100_continue(mini):
    payload = json.dumps(body_for(CHAT, COUNT)).encode()
    with mini.connect() as peer, peer.makefile("rb") as answer:
        peer.sendall(post_header(CHAT, len(payload), "Expect: 100-continue", "Connection: close"))
        assert answer.readline() + answer.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        peer.sendall(payload)
        assert COUNTED.encode() in answer.read()


def test_pipelined_requests_are_answered_in_order(mini):
    bodies = [json.dumps(body_for(CHAT, f"Repeat: {word}", padding="x" * 90_000)).encode() for word in ("fox", "dog")]
    with mini.connect() as peer, peer.makefile("rb") as answers:
        peer.sendall(b"".join(post_header(CHAT, len(body)) + body for body in bodies) + b"GET /health HTTP/1.0\r\n\r\n")
        assert re.findall(rb'"(?:content|status)": "(\w+)"', answers.read()) == [b"fox", b"dog", b"ok"]


def test_a_stream_for_http_1_0_ends_with_the_connection(mini):
    payload = json.dumps(body_for(CHAT, COUNT, stream=True)).encode()
    with mini.connect() as peer, peer.makefile("rb") as answer:
        peer.sendall(post_header(CHAT, len(payload)).replace(b"HTTP/1.1", b"HTTP/1.0") + payload)
        stream = answer.read().partition(b"\r\n\r\n")[2]
    assert stream.startswith(b"data: {") and stream.endswith(b"data: [DONE]\n\n")


@every_chat
def test_a_lone_surrogate_is_a_replacement_character(mini, path):
    assert f"{USER}a\ufffdb{ASSISTANT}" in prompt_of(mini, path, body_for(path, "a\ud83db"))


@every_chat
def test_a_control_tokens_spelling_stays_text(mini, path):
    def tokens(text):
        usage = mini.ask(path, body_for(path, text, 0, cache_prompt=False))["usage"]
        return usage.get("prompt_tokens") or usage["input_tokens"]

    assert tokens(EOS) > tokens("") + 5


@every_protocol
def test_a_prompt_beyond_the_context_is_refused_before_any_prefill(mini, path):
    before = mini.metrics()["prefilled_tokens_total"]
    assert "4096" in refusal_of(mini, path, body_for(path, "fox " * 5000))["message"]
    assert mini.metrics()["prefilled_tokens_total"] == before


@every_protocol
def test_a_limit_beyond_the_context_is_lowered(serve, path):
    body = body_for(path, COUNT, 384_000, ignore_eos=True, return_tokens=True)
    answer = whole_answer(serve("--max-ctx", 40), path, body)
    assert answer.finish in ("length", "incomplete", "max_tokens")
    assert 20 < (answer.usage.get("completion_tokens") or answer.usage["output_tokens"]) < 40


@every_chat
def test_characters_that_are_split_over_tokens_arrive_whole(mini, path):
    schema = {"const": "é日本😀"}
    formats = {
        "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}},
        "text": {"format": {"type": "json_schema", "name": "s", "schema": schema}},
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    }
    assert json.loads(streamed_answer(mini, path, body_for(path, COUNT, **formats)).text) == schema["const"]


@every_protocol
def test_bytes_that_never_complete_become_replacement_characters(mini, path):
    # A character that the vocabulary spells byte by byte gives the id of a lead byte.
    scored = {"prompt": "😀", "max_tokens": 0, "echo": True, "logprobs": 0}
    assert mini.ask(COMPLETIONS, scored)["choices"][0]["logprobs"]["tokens"][1] == "bytes:\\xf0"
    every_id = mini.ask(COMPLETIONS, scored | {"prompt": list(range(260))})["choices"][0]["logprobs"]["tokens"]
    body = body_for(path, COUNT, 3, logit_bias={every_id.index("bytes:\\xf0"): 100})
    assert streamed_answer(mini, path, body).text == whole_answer(mini, path, body).text == "\ufffd" * 3


@pytest.mark.parametrize("cut", [{}, {"stop": " 6,"}, {"max_tokens": 9}, {"max_tokens": 10}])
def test_an_end_inside_an_accepted_draft_cuts_there(mini, serve, cut):
    drafting = serve("--draft", "mini", "--draft-width", 6)
    body = body_for(COMPLETIONS, COUNT, temperature=0, return_tokens=True) | cut
    plain, drafted = mini.ask(COMPLETIONS, body), drafting.ask(COMPLETIONS, body)
    assert drafted["timings"]["draft_n_accepted"] > 3
    assert drafted["choices"] == plain["choices"]
    assert drafted["usage"]["total_tokens"] == plain["usage"]["total_tokens"]
    longer = body | {"prompt": body["prompt"] + COUNTED + EOS + USER, "max_tokens": 1}
    assert drafting.ask(COMPLETIONS, longer)["timings"]["cache_n"] < drafted["usage"]["total_tokens"]


@every_protocol
@pytest.mark.parametrize(
    "text, more",
    [(COUNT, {"think": True}), (COUNT, {"stop": ", 5"}), ("Describe the forest.", {"temperature": 1, "seed": 5})],
)
def test_streamed_and_whole_answers_are_the_same(mini, path, text, more):
    body = body_for(path, text, 40, cache_prompt=False, **more)
    whole = whole_answer(mini, path, body)
    assert whole.text and streamed_answer(mini, path, body) == whole


@every_chat
def test_streamed_and_whole_calls_are_the_same(mini, path):
    body = body_for(path, WEATHER, tools=[tool_for(path)], think=True)
    mini.ask(path, body)  # so that both find the same in the cache
    whole = whole_answer(mini, path, body)
    assert whole.parsed_calls() == [("get_weather", {"city": "Oslo"})]
    assert streamed_answer(mini, path, body) == whole


def test_the_servers_defaults_apply_only_where_a_request_is_silent(serve):
    server = serve("--max-tokens", 3, "--log-prompts")
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    assert prompt_of(server, CHAT, body) == f"{BOS}{USER}Hi{ASSISTANT}<think>"
    assert server.ask(CHAT, body)["usage"]["completion_tokens"] == 3
    assert server.ask(CHAT, body | {"max_tokens": 5})["usage"]["completion_tokens"] == 5

    def sampling(**more):
        reply = server.ask(RESPONSES, {"input": "Hi", **more})
        return reply["temperature"], reply["top_p"]

    assert sampling() == (1, 1)
    assert sampling(tools=[tool_for(RESPONSES)]) == (1, 0.95)
    assert sampling(tools=[tool_for(RESPONSES)], temperature=0.5, top_p=0.25) == (0.5, 0.25)


@pytest.mark.parametrize("narrowed", [{"top_k": 1}, {"min_p": 1}, {"top_p": 0}])
def test_each_filter_can_make_a_hot_draw_greedy(mini, narrowed):
    hot = body_for(CHAT, COUNT, 8, temperature=50, seed=1)
    assert not COUNTED.startswith(whole_answer(mini, CHAT, hot).text)
    assert whole_answer(mini, CHAT, hot | narrowed).text.startswith("1, 2, 3")


@pytest.mark.parametrize("name", ["repeat_penalty", "presence_penalty", "frequency_penalty"])
def test_each_penalty_keeps_tokens_from_repeating(mini, name):
    tokens = mini.ask(CHAT, body_for(CHAT, COUNT, 8, return_tokens=True) | {name: 100})["choices"][0]["tokens"]
    assert len(set(tokens)) == len(tokens) > 3


def test_a_bias_bans_a_token(mini):
    body = body_for(CHAT, COUNT, 1, return_tokens=True)
    (first,) = mini.ask(CHAT, body)["choices"][0]["tokens"]
    for bias in ({first: -100}, [[first, False]]):
        assert mini.ask(CHAT, body | {"logit_bias": bias})["choices"][0]["tokens"] != [first]


def test_timings_and_metrics_count_the_same_work(serve):
    server = serve("--draft", "mini", "--draft-width", 4, "--temperature", 0)
    reply = server.ask(CHAT, body_for(CHAT, COUNT))
    timings, metrics = reply["timings"], server.metrics()
    assert timings["prompt_n"] == reply["usage"]["prompt_tokens"] == metrics["prefilled_tokens_total"]
    assert timings["predicted_n"] == reply["usage"]["completion_tokens"] == metrics["generated_tokens_total"]
    assert timings["draft_n"] == metrics["drafts_offered_total"] >= timings["draft_n_accepted"] > 0
    assert timings["decode_steps"] == metrics["decode_steps_total"] < timings["predicted_n"] / 2
    assert timings["predicted_per_second"] == pytest.approx(
        1e3 * (timings["predicted_n"] - 1) / timings["predicted_ms"], 1e-4
    )
    assert metrics['first_token_seconds_bucket{le="+Inf"}'] == metrics["request_seconds_count"] == 1

    plain = server.ask(CHAT, body_for(CHAT, COUNT, speculative=False))
    assert plain["timings"]["draft_n"] == 0 and plain["choices"] == reply["choices"]
