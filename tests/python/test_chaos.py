"""Everything at once, from a seed: drafts, batches, pre-emption, cancellation, both caches, two owners and kill -9.

Every reply that arrives, whole or in part, must be what a plain server gives to the same request from a cold start.
"""

import http.client
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from random import Random

import pytest
from protocols import COMPLETIONS

ROUNDS, REQUESTS = 4, 8


def make_request(random, texts, vocabulary):
    """Continues an earlier text or departs from it, so that the caches have something to find."""
    earlier = random.choice(texts)
    kept = random.choice([len(earlier), len(earlier), random.randrange(len(earlier))])
    prompt = earlier[: min(kept, 200)] + [random.randrange(3, vocabulary) for _ in range(random.randrange(1, 12))]
    prompt += prompt[-random.randrange(1, 9) :]  # a repeat gives the n-gram drafter something to offer
    return {
        "prompt": prompt,
        "max_tokens": random.randrange(8, 28),
        "ignore_eos": True,
        "temperature": random.choice([0, 1]),
        "seed": random.randrange(1000),
        "logprobs": 2,
        "return_tokens": True,
        "cache_prompt": random.random() < 0.9,
    }


def scores_of(choice):
    """The digits of the log-probabilities identify their bits."""
    logprobs = choice.get("logprobs") or {}
    return list(zip(logprobs.get("token_logprobs", []), logprobs.get("top_logprobs", []), strict=True))


def receive(server, request, most_events, kills):
    """The scores that arrive before the client leaves, and whether the reply was whole."""
    scores, finished = [], False
    try:
        with server.stream(COMPLETIONS, request) as reply:
            for event in islice((event for event in reply.events() if event.data), most_events):
                finished = event.data == "[DONE]"
                scores += [] if finished else scores_of(event.data["choices"][0])
            if kills:
                server.process.kill()
    except (OSError, ValueError, http.client.HTTPException):
        server.process.wait(server.timeout)  # only a killed server may break a connection
    return scores, finished


@pytest.mark.parametrize(
    ("model", "vocabulary", "drafts", "seed"),
    [("mini", 1900, ["mini", "ngram"], 1), ("synthetic:granite-tiny", 380, ["ngram"], 2)],
)
def test_every_reply_is_the_cold_one(serve, tmp_path, model, vocabulary, drafts, seed):
    random = Random(seed)
    plain = serve("--cache-memory", 0, "--max-ctx", 384, model=model)
    texts = [[random.randrange(3, vocabulary) for _ in range(length)] for length in (112, 120)]
    seen = Counter()

    def cold(request):
        return plain.ask(COMPLETIONS, request | {"cache_prompt": False, "speculative": False})["choices"][0]

    for round_number in range(ROUNDS):
        owners = ("--expert-device", "cpu", "--hot-experts", random.randrange(5)) if round_number % 2 else ()
        # A drafter is part of the cache's arithmetic, so two rounds in a row have the same one.
        draft = ("--draft", drafts[round_number // 2 % len(drafts)], "--draft-width", random.randrange(2, 6))
        sizes = ("--max-ctx", 384, "--kv-pool", 640, "--chunk", random.choice([24, 64, 128]))
        server = serve("--kv-cache-dir", tmp_path, *sizes, *draft, *owners, model=model)

        # A list of prompts enters the queue at once, and these outgrow the pool together.
        shared = make_request(random, texts, vocabulary) | {"max_tokens": 24}
        prompts = [[*text, first] for text in texts[:2] for first in (3 + round_number, 9 + round_number)]
        for prompt, choice in zip(
            prompts, server.ask(COMPLETIONS, shared | {"prompt": prompts})["choices"], strict=True
        ):
            assert choice | {"index": 0} == cold(shared | {"prompt": prompt})

        for killed in (False, True):
            requests = [make_request(random, texts, vocabulary) for _ in range(REQUESTS // 2)]
            leaves_after = [random.choice([None, None, random.randrange(1, 5)]) for _ in requests]
            kills = [killed and index == 0 for index in range(len(requests))]
            if killed:
                seen.update({name: value for name, value in server.metrics().items() if name.endswith("_total")})
                leaves_after[0] = random.randrange(2, 8)
            with ThreadPoolExecutor(len(requests)) as pool:
                replies = list(pool.map(receive, [server] * len(requests), requests, leaves_after, kills))
            for request, limit, (scores, finished) in zip(requests, leaves_after, replies, strict=True):
                want = cold(request)
                assert finished or killed or limit is not None
                assert scores == (scores_of(want) if finished else scores_of(want)[: len(scores)])
                seen["whole" if finished else "cut"] += bool(scores)
                texts.append(request["prompt"] + want["tokens"])
        assert server.process.wait(server.timeout) == -9

    mechanisms = ["requests_paused", "cache_memory_hits", "cache_disk_hits", "drafts_offered"]
    assert [name for name in mechanisms if not seen[f"{name}_total"]] == []
    assert seen["whole"] and seen["cut"]
