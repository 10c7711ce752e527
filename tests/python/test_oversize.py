"""Requests far beyond the context are refused cheaply, and hold up nobody."""

import re
import select
from contextlib import ExitStack
from pathlib import Path

import pytest
from protocols import CHAT, COMPLETIONS, CONVERSING, GENERATING, MESSAGES, body_for, refusal_of, tool_for, user

WORDS = "Anna lives in Paris. " * 30_000


def assert_refused_early(server, path, body):
    message = refusal_of(server, path, body)["message"]
    start = "prompt is too long: 36864 tokens > 4096" if path == MESSAGES else "This model's maximum context length is"
    assert message.startswith(start) and message.endswith("(counting stopped there)")


@pytest.mark.parametrize("path", GENERATING)
@pytest.mark.parametrize("text", [WORDS, " " * 2_000_000], ids=["words", "spaces"])
def test_a_long_text(mini, path, text):
    assert_refused_early(mini, path, body_for(path, text))


@pytest.mark.parametrize("path", CONVERSING)
def test_long_tools(mini, path):
    assert_refused_early(mini, path, body_for(path, "Hi", tools=[tool_for(path, description=WORDS)]))


def test_many_short_messages(mini):
    turns = [user("Anna lives in Paris."), {"role": "assistant"}] * 8000
    assert_refused_early(mini, CHAT, {"messages": turns})


@pytest.mark.parametrize(
    "prompt", [["a", WORDS], ["a", "a " * 5000, "a"], [5] * 100_000, [[5], [5] * 5000]], ids=range(4)
)
def test_lists_and_token_ids(mini, prompt):
    assert refusal_of(mini, COMPLETIONS, {"prompt": prompt})["code"] == "context_length_exceeded"


def test_the_tokenizer_routes_have_no_context_limit(mini):
    tokens = mini.ask("/tokenize", {"prompt": WORDS, "add_special_tokens": False})["tokens"]
    assert len(tokens) > 100_000 and mini.ask("/detokenize", {"tokens": tokens})["prompt"] == WORDS
    assert mini.ask(f"{MESSAGES}/count_tokens", body_for(MESSAGES, WORDS))["input_tokens"] > len(tokens)


def test_one_long_piece_is_not_merged(serve):
    """Merging takes 36 bytes of memory for each byte."""
    server = serve()

    def peak_bytes():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10

    before, size = peak_bytes(), 8_000_000
    assert_refused_early(server, CHAT, body_for(CHAT, " " * size))
    assert peak_bytes() - before < 24 * size


def test_a_small_request_passes_large_ones(serve):
    server = serve()
    large = body_for(MESSAGES, "a quick fox " * 500_000)
    with ExitStack() as stack:
        peers = [stack.enter_context(server.send_only(f"{MESSAGES}/count_tokens", large)) for _ in range(12)]
        select.select(peers, [], [], server.timeout)
        server.ask("/tokenize", {"prompt": "a"})
        # In one queue with four workers, nine would have been answered by now.
        assert len(select.select(peers, [], [], 0)[0]) < 6


def test_the_scores_of_an_echo_are_bounded(mini):
    body = {"prompt": [[5] * 4000] * 50, "echo": True, "logprobs": 20, "max_tokens": 0}
    error = refusal_of(mini, COMPLETIONS, body)
    assert error["param"] == "prompt" and "200000 tokens in all" in error["message"] and "190650" in error["message"]
