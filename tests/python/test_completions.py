import pytest
from protocols import (
    ASSISTANT,
    BOS,
    COMPLETIONS,
    COUNT,
    COUNTED,
    EOS,
    USER,
    body_for,
    events_of,
    prompt_of,
    refusal_of,
)


def choice_of(server, body):
    return server.ask(COMPLETIONS, body)["choices"][0]


@pytest.mark.parametrize("start", ["", BOS])
def test_a_string_has_one_bos_and_its_added_tokens(mini, start):
    body = {"prompt": f"{start}{USER}{ASSISTANT}", "max_tokens": 0}
    assert prompt_of(mini, COMPLETIONS, body) == f"{BOS}{USER}{ASSISTANT}"
    assert mini.ask(COMPLETIONS, body)["usage"]["prompt_tokens"] == 3


def test_token_ids_are_used_as_given(mini):
    assert mini.ask(COMPLETIONS, {"prompt": [300, 301], "max_tokens": 1})["usage"]["prompt_tokens"] == 2


@pytest.mark.parametrize("prompt, field", [([5, 1920], "prompt[1]"), ([[5], [-1]], "prompt[1][0]"), ([], "prompt")])
def test_a_bad_id_is_refused(mini, prompt, field):
    assert refusal_of(mini, COMPLETIONS, {"prompt": prompt})["param"] == field


def test_the_output_is_raw_and_stop_strings_match_everywhere(mini):
    body = {"prompt": f"{USER}{COUNT}{ASSISTANT}<think>", "max_tokens": 80}
    reply = mini.ask(COMPLETIONS, body)
    assert reply["object"] == "text_completion"
    assert reply["choices"][0]["text"] == f"I count from 1 to 12.</think>{COUNTED}"
    stopped = choice_of(mini, body | {"stop": " from"})
    assert (stopped["text"], stopped["finish_reason"]) == ("I count", "stop")


def test_the_default_limit_is_16(mini):
    assert mini.ask(COMPLETIONS, {"prompt": "Once", "ignore_eos": True})["usage"]["completion_tokens"] == 16


def test_an_echo_scores_the_prompt_as_decode_scored_it(mini):
    body = body_for(COMPLETIONS, COUNT, logprobs=2)
    generated = choice_of(mini, body)["logprobs"]
    text = body["prompt"] + COUNTED + EOS
    echo = choice_of(mini, body | {"prompt": text, "echo": True, "max_tokens": 0})
    scores = echo["logprobs"]
    assert echo["text"] == text == "".join(scores["tokens"][1:])
    assert scores["token_logprobs"][0] is None and scores["top_logprobs"][0] is None
    for name in ("tokens", "token_logprobs", "top_logprobs"):
        assert scores[name][-len(generated[name]) :] == generated[name]
    assert all(
        text.startswith(token, at) for token, at in list(zip(scores["tokens"], scores["text_offset"], strict=True))[1:]
    )


def test_a_batch_as_lm_evaluation_harness_sends_it(serve):
    server = serve("--parallel", 2, "--queue", 0)
    prompts = [[0, *range(300, 303 + length)] for length in range(7)]
    body = {"prompt": prompts, "max_tokens": 1, "logprobs": 1, "echo": True, "temperature": 0, "seed": 1234}
    reply = server.ask(COMPLETIONS, body)
    assert reply["usage"]["prompt_tokens"] == sum(map(len, prompts))
    for index, (prompt, choice) in enumerate(zip(prompts, reply["choices"], strict=True)):
        assert choice == choice_of(server, body | {"prompt": prompt}) | {"index": index}
        assert len(choice["logprobs"]["token_logprobs"]) == len(prompt) + 1


def test_the_tokenizer_routes_give_the_prompt_that_a_string_becomes(mini):
    text = f"{USER}Café 🦊{ASSISTANT}"
    tokens = mini.ask("/tokenize", {"prompt": text})["tokens"]
    assert mini.ask("/tokenize", {"prompt": text, "add_special_tokens": False})["tokens"] == tokens[1:]
    assert mini.ask("/detokenize", {"tokens": tokens}) == {"prompt": BOS + text}
    assert mini.ask(COMPLETIONS, {"prompt": text, "max_tokens": 0})["usage"]["prompt_tokens"] == len(tokens)
    assert mini.get("/tokenizer_info").json() == {"bos_token": BOS, "eos_token": EOS}


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/tokenize", {}, "prompt"),
        ("/detokenize", {"tokens": "1"}, "tokens"),
        ("/detokenize", {"tokens": [1, 10**7]}, "tokens[1]"),
        ("/tokenize", {"prompt": "1a" * 1_000_001}, "more than 2000000 tokens"),
    ],
)
def test_the_tokenizer_routes_name_what_is_wrong(mini, path, body, named):
    assert named in refusal_of(mini, path, body)["message"]


def test_the_end_token_is_scored_but_not_shown(mini):
    choice = choice_of(mini, body_for(COMPLETIONS, COUNT, logprobs=0))
    assert choice["text"] + EOS == "".join(choice["logprobs"]["tokens"])


def test_a_streamed_list_joins_to_the_whole_one(mini):
    body = {"prompt": ["Once upon", "The fox"], "max_tokens": 5, "echo": True, "logprobs": 1}
    parts = [event.data["choices"][0] for event in events_of(mini, COMPLETIONS, body)[:-1]]
    for whole in mini.ask(COMPLETIONS, body)["choices"]:
        own = [part for part in parts if part["index"] == whole["index"]]
        assert "".join(part["text"] for part in own) == whole["text"]
        assert own[-1]["finish_reason"] == whole["finish_reason"]
        for name, values in whole["logprobs"].items():
            assert [value for part in own for value in part["logprobs"][name]] == values


def test_ignore_eos_gives_exactly_the_limit(mini):
    choice = choice_of(mini, body_for(COMPLETIONS, COUNT, 60, ignore_eos=True, return_tokens=True))
    assert choice["text"].startswith(COUNTED + EOS)
    assert (len(choice["tokens"]), choice["finish_reason"]) == (60, "length")


def test_a_suffix_is_refused(mini):
    assert refusal_of(mini, COMPLETIONS, {"prompt": "a", "suffix": "b"})["param"] == "suffix"
