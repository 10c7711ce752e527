"""The fields and routes that clients know from vLLM and llama.cpp."""

import pytest
from protocols import (
    BOS,
    CHAT,
    COMPLETIONS,
    COUNT,
    COUNTED,
    EOS,
    GENERATING,
    MESSAGES,
    body_for,
    events_of,
    logged_prompt,
    refusal_of,
    whole_answer,
)
from scripted import INFILL_TOKENS

STORY = "Tell me a story about a fox."


def text_of(choice):
    return choice["message"]["content"] if "message" in choice else choice["text"]


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_n_choices_come_from_one_prefill(serve, path):
    server = serve("--effort", "none", "--temperature", 1.5)
    body = body_for(path, "Note. " * 100 + STORY, 30, seed=5)
    reply = server.ask(path, body | {"n": 3})
    alone = [server.ask(path, body | {"seed": 5 + index}) for index in range(3)]
    texts = [text_of(choice) for choice in reply["choices"]]
    assert texts == [text_of(one["choices"][0]) for one in alone] and len(set(texts)) == 3
    prompt_tokens = alone[0]["usage"]["prompt_tokens"]
    assert reply["usage"]["prompt_tokens"] == prompt_tokens
    assert reply["timings"]["prompt_n"] == prompt_tokens + 2

    streamed = ["", "", ""]
    for event in events_of(server, path, body | {"n": 3})[:-1]:
        (choice,) = event.data["choices"]
        streamed[choice["index"]] += choice.get("text", "") + choice.get("delta", {}).get("content", "")
    assert streamed == texts
    for wrong in ({"n": 65}, {"n": 0}, {"n": 2, "best_of": 3}):
        assert refusal_of(server, path, body | wrong)["param"] == list(wrong)[-1]


@pytest.mark.parametrize("path", GENERATING)
def test_min_tokens_holds_the_end_back(mini, path):
    def generated(**more):
        return mini.ask(path, body_for(path, COUNT, 100, **more))["timings"]["predicted_n"]

    natural = generated()
    assert generated(min_tokens=natural - 1) == natural
    assert generated(min_tokens=natural + 10) > natural + 10
    assert generated(min_tokens=100, ignore_eos=True) == 100


def test_min_tokens_gives_way_to_a_finished_schema(mini):
    format = {"type": "json_schema", "json_schema": {"schema": {"const": 1}}}
    answer = whole_answer(mini, CHAT, body_for(CHAT, COUNT, min_tokens=150, response_format=format))
    assert (answer.text.strip(), answer.finish) == ("1", "stop")


def test_fill_in_the_middle(serve, script, mini):
    model, fields = script({"middle": "a = 3.14 * r * r"})
    server = serve("--log-prompts", model=model)
    begin, hole, end = INFILL_TOKENS
    reply = server.ask(COMPLETIONS, {"prompt": "def", "suffix": f"return {end}"} | fields["middle"])
    assert reply["choices"][0]["text"] == "a = 3.14 * r * r"
    assert logged_prompt(server, reply) == f"{BOS}{begin}def{hole}return {end}{end}"
    as_control = server.ask("/tokenize", {"content": logged_prompt(server, reply)})["tokens"]
    assert reply["usage"]["prompt_tokens"] > len(as_control)

    body = {"input_prefix": "def", "prompt": " f", "input_suffix": "", "input_extra": [{"text": "import"}]} | fields[
        "middle"
    ]
    reply = server.ask("/infill", body)
    assert (reply["content"], reply["stop_type"]) == ("a = 3.14 * r * r", "eos")
    assert logged_prompt(server, reply) == f"{BOS}{begin}import\n\ndef f{hole}{end}"
    events = [event.data for event in events_of(server, "/infill", body | {"n_predict": 2})]
    assert "".join(event["content"] for event in events) == "a = 3.14 * r *"
    assert [event["stop"] for event in events] == [False, False, True]
    assert (
        "no tokens for fill-in-the-middle" in refusal_of(mini, COMPLETIONS, {"prompt": "a", "suffix": "b"})["message"]
    )


def test_props_has_the_context_and_the_default_sampling(serve):
    settings = serve("--max-ctx", 512, "--top-k", 7).get("/props").json()["default_generation_settings"]
    assert (settings["n_ctx"], settings["params"]["top_k"], settings["params"]["temperature"]) == (512, 7, 1)


@pytest.mark.parametrize("path", GENERATING)
@pytest.mark.parametrize("prefix", ["", "/v1/v1"])
def test_a_path_may_lack_or_repeat_its_version(mini, path, prefix):
    other = prefix + path.removeprefix("/v1")
    assert COUNTED in str(mini.ask(other, body_for(path, COUNT)))
    assert (mini.post(other, {}).json().get("type") == "error") == (path == MESSAGES)
    assert mini.get(f"{prefix}/models").json()["data"]


def test_embeddings_explain_themselves(mini):
    assert "no embedding model" in refusal_of(mini, "/v1/embeddings", {"input": "a fox"})["message"]


def test_tokenize_as_llama_cpp(mini):
    def tokens(text="Hi é", **more):
        return mini.ask("/tokenize", {"content": text, **more})["tokens"]

    assert tokens(add_special=True) == mini.ask("/tokenize", {"prompt": "Hi é"})["tokens"] == tokens(BOS) + tokens()
    assert len(tokens(EOS)) == 1 < len(tokens(EOS, parse_special=False))
    pieces = [token["piece"] for token in tokens(with_pieces=True)]
    assert b"".join(piece.encode() if isinstance(piece, str) else bytes(piece) for piece in pieces).decode() == "Hi é"
