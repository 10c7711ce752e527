"""The prefix cache and shared steps save work, and change no bit of an answer."""

import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from protocols import CHAT, COMPLETIONS, CONVERSING, COUNT, WEATHER, body_for, tool_for, user

SCORED = {"max_tokens": 6, "ignore_eos": True, "temperature": 1, "seed": 9, "logprobs": 5, "return_tokens": True}


def random_ids(length, seed):
    random = Random(seed)
    return [random.randrange(3, 1900) for _ in range(length)]


def scored(server, prompt, **more):
    """Tokens and log-probabilities, whose digits identify their bits; and how much of the prompt was cached."""
    reply = server.ask(COMPLETIONS, SCORED | {"prompt": prompt} | more)
    return reply["choices"], reply["timings"]["cache_n"]


def test_cached_restored_and_cold_answers_are_identical(serve, tmp_path):
    prompts = {length: random_ids(length + 12, length) for length in (127, 128, 129, 201, 202, 203)}
    server = serve("--kv-cache-dir", tmp_path)
    cold = {}
    for length, prompt in prompts.items():
        cold[length], cached = scored(server, prompt, cache_prompt=False)
        assert cached == 0
        server.ask(COMPLETIONS, {"prompt": prompt[:length], "max_tokens": 0})
    assert server.stop() == 0

    restarted = serve("--kv-cache-dir", tmp_path)
    for length, prompt in prompts.items():
        assert scored(restarted, prompt) == (cold[length], length)
    assert restarted.metrics()["cache_disk_hits_total"] == len(prompts)

    in_memory = serve()
    for length, prompt in prompts.items():
        in_memory.ask(COMPLETIONS, {"prompt": prompt[:length], "max_tokens": 0})
        assert scored(in_memory, prompt) == (cold[length], length)


@pytest.mark.parametrize("draft", ["none", "mini"])
def test_an_answer_among_seven_others_is_identical(serve, draft):
    server = serve("--draft", draft, "--cache-memory", 0)
    prompts = [random_ids(10 + 9 * seed, seed) for seed in range(8)]
    alone = [scored(server, prompt, max_tokens=24, speculative=False) for prompt in prompts]
    before = server.metrics()["decode_steps_total"]
    # A list enters the queue at once, so its prompts are sure to meet.
    together, _ = scored(server, prompts, max_tokens=24)
    assert server.metrics()["decode_steps_total"] - before < before / 2
    assert [choice | {"index": 0} for choice in together] == [choice for (choice,), _ in alone]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda prompt: scored(server, prompt, max_tokens=24), prompts)) == alone


def test_a_small_pool_pauses_requests_and_changes_nothing(serve):
    server = serve("--max-ctx", 512, "--kv-pool", 512, "--cache-memory", 0)
    prompts = [random_ids(8, seed) for seed in range(3)]
    together, _ = scored(server, prompts, max_tokens=130)
    assert server.metrics()["requests_paused_total"] > 0
    for prompt, choice in zip(prompts, together, strict=True):
        assert scored(server, prompt, max_tokens=130) == ([choice | {"index": 0}], 0)


@pytest.mark.parametrize("path", CONVERSING)
def test_regenerating_prefills_at_most_one_token(mini, path):
    body = body_for(path, WEATHER, tools=[tool_for(path)], think=True, temperature=1)
    mini.ask(path, body)
    assert mini.ask(path, body)["timings"]["prompt_n"] <= 1


def test_an_agents_30_turns_prefill_only_what_is_new(serve):
    # Room for a few snapshots only, so the side requests compete with the conversation.
    server = serve("--temperature", 0, "--cache-memory", "12MiB")
    cities = Random(1).choices(["Oslo", "Paris", "Rome", "Berlin", "Dublin"], k=15)
    messages = [{"role": "system", "content": "You are Tandem mini."}]
    earlier = None
    for turn in range(30):
        if turn % 2 == 0:
            messages.append(user(f"What is the weather in {cities[turn // 2]}?"))
        reply = server.ask(CHAT, {"messages": messages, "tools": [tool_for(CHAT)], "max_tokens": 100})
        if earlier:
            assert reply["timings"]["prompt_n"] <= reply["usage"]["prompt_tokens"] - earlier["prompt_tokens"]
        earlier = reply["usage"]

        message = reply["choices"][0]["message"]
        assert ("tool_calls" in message) == (turn % 2 == 0)
        if turn % 3 == 0:  # a client that drops the reasoning
            del message["reasoning_content"]
        messages.append(message)
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]), indent=2)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"cold, {turn} degrees"})
        for side in range(2):
            server.ask(CHAT, body_for(CHAT, f"Repeat: title {turn} {side}", 2))
    assert server.metrics()["cache_memory_entries"] < 30


def test_the_log_says_where_a_prompt_missed(mini):
    prompt = random_ids(60, 1)
    scored(mini, prompt)
    reply = mini.ask(COMPLETIONS, {"prompt": [*prompt[:30], 1, *prompt[31:]], "max_tokens": 1})
    assert any(reply["id"] in line and "at token 30" in line for line in mini.log().splitlines())


def test_cache_prompt_false_neither_reads_nor_writes(serve):
    server = serve()
    cached = [
        server.ask(CHAT, body_for(CHAT, COUNT, 1, cache_prompt=use))["timings"]["cache_n"]
        for use in (False, True, False, True)
    ]
    assert cached[:3] == [0, 0, 0] and cached[3] > 0


def test_kill_9_during_a_write_leaves_a_cache_that_opens(serve, mini, tmp_path):
    prompts = [random_ids(20, seed) for seed in range(2000)]
    server = serve("--kv-cache-dir", tmp_path)
    scored(server, prompts[0])
    server.wait_for(lambda: any(tmp_path.rglob("*.entry")), "the first entry")
    # A file that is left unfinished proves that a kill came during a write.
    for attempt in range(50):
        with server.send_only(COMPLETIONS, {"prompt": prompts[1 + attempt * 8 :], "max_tokens": 0}):
            while not any(tmp_path.rglob("*.partial")):
                assert server.process.poll() is None
            server.process.kill()
            server.process.wait()
        caught = any(tmp_path.rglob("*.partial"))
        server = serve("--kv-cache-dir", tmp_path)
        if caught:
            break
    assert caught
    assert scored(server, prompts[0]) == (scored(mini, prompts[0], cache_prompt=False)[0], 19)
    for prompt in prompts[1 + attempt * 8 :][:8]:
        assert scored(server, prompt)[0] == scored(mini, prompt, cache_prompt=False)[0]
