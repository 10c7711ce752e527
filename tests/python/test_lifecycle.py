"""Queueing, disconnects and shutdown."""

import select
import signal
from contextlib import ExitStack
from itertools import islice

import pytest
from protocols import CHAT, COMPLETIONS, GENERATING, MESSAGES, RESPONSES, body_for, occupy, refusal_of
from running_server import Event

LONG_PROMPT = [3 + position * 7 % 200 for position in range(100_000)]
both_ways = pytest.mark.parametrize("stream", [False, True])


def wait_for_metric(server, name, least):
    server.wait_for(lambda: server.metrics()[name] >= least, name)


def work_after_leaving(server, name):
    """One thread serves all connections, so it has seen the disconnect before it answers a new one."""
    at_first = server.metrics()[name]
    server.wait_until_idle()
    assert server.metrics()["requests_cancelled_total"] == 1
    return server.metrics()[name] - at_first


def test_a_waiting_stream_has_its_header_and_heartbeats_in_its_own_form(single):
    forms = {CHAT: None, COMPLETIONS: None, RESPONSES: "response.in_progress", MESSAGES: "ping"}
    with occupy(single):
        for count, (path, name) in enumerate(forms.items(), 1):
            with single.stream(path, body_for(path, "Hi")) as reply:
                assert reply.headers["Content-Type"].startswith("text/event-stream")
                for beat in islice(reply.events(), 2, 5):
                    assert beat.name == name and (beat.data["type"] == name if name else beat.data is None)
            wait_for_metric(single, "requests_cancelled_total", count)


def test_heartbeats_come_while_one_chunk_is_prefilled(serve):
    server = serve("--heartbeat", 0.02, "--chunk", "16K", "--parallel", 1, model="synthetic:tiny")
    with server.stream(COMPLETIONS, {"prompt": LONG_PROMPT}) as reply:
        assert list(islice(reply.events(), 5)) == [Event(None, None)] * 5
        assert server.metrics()["prefilled_tokens_total"] == 0


def test_a_stream_goes_on_while_a_large_prompt_is_tokenized(single):
    large = body_for(MESSAGES, "a quick fox " * 2_500_000)
    with (
        occupy(single),
        single.send_only(f"{MESSAGES}/count_tokens", large) as counting,
        single.stream(MESSAGES, body_for(MESSAGES, "Hi")) as waiting,
    ):
        assert [event.name for event in islice(waiting.events(), 1, 11)] == ["ping"] * 10
        assert select.select([counting], [], [], 0)[0] == []


@both_ways
def test_a_full_queue_gives_429(single, stream):
    with occupy(single), ExitStack() as waiting:
        for _ in range(2):
            waiting.enter_context(single.stream(CHAT, body_for(CHAT, "Hi")))
        for path in GENERATING:
            reply = single.post(path, body_for(path, "Hi", stream=stream))
            assert (reply.status, reply.json()["error"]["type"]) == (429, "rate_limit_error")
            assert int(reply.headers["Retry-After"]) > 0
    single.wait_until_idle()
    assert single.ask(COMPLETIONS, {"prompt": "a", "max_tokens": 1})["usage"]["completion_tokens"] == 1


@both_ways
def test_a_disconnect_in_the_queue(single, stream):
    with occupy(single):
        before = single.metrics()["prefilled_tokens_total"]
        with single.send_only(CHAT, body_for(CHAT, "Hi", stream=stream)):
            wait_for_metric(single, "requests_waiting", 1)
        wait_for_metric(single, "requests_cancelled_total", 1)
    single.wait_until_idle()
    assert single.metrics()["prefilled_tokens_total"] == before


@both_ways
def test_a_disconnect_in_prefill_keeps_the_work_for_the_retry(single, stream):
    with single.send_only(COMPLETIONS, {"prompt": LONG_PROMPT, "stream": stream}):
        wait_for_metric(single, "prefilled_tokens_total", 128)
    assert work_after_leaving(single, "prefilled_tokens_total") <= 64  # one chunk
    done = int(single.metrics()["prefilled_tokens_total"])
    assert single.ask(COMPLETIONS, {"prompt": LONG_PROMPT[: done + 20], "max_tokens": 1})["timings"]["cache_n"] == done


@both_ways
def test_a_disconnect_in_decode(single, stream):
    with single.send_only(CHAT, body_for(CHAT, "Hi", 100_000, ignore_eos=True, stream=stream)):
        wait_for_metric(single, "generated_tokens_total", 5)
    assert work_after_leaving(single, "generated_tokens_total") <= 1


def test_a_disconnect_drops_the_rest_of_a_list(single):
    with single.send_only(COMPLETIONS, {"prompt": ["a"] * 5, "max_tokens": -1, "ignore_eos": True}):
        wait_for_metric(single, "generated_tokens_total", 5)
    assert work_after_leaving(single, "generated_tokens_total") <= 1


def begin_draining(server):
    server.process.send_signal(signal.SIGTERM)
    server.wait_for(lambda: server.get("/health").json() == {"status": "draining"}, "the drain")


def test_sigterm_finishes_what_was_accepted_and_refuses_the_rest(single):
    with ExitStack() as first:
        first.enter_context(occupy(single))
        waiting = single.stream(COMPLETIONS, {"prompt": "a", "max_tokens": 5, "ignore_eos": True})
        begin_draining(single)
        assert refusal_of(single, CHAT, body_for(CHAT, "Hi"), 503)["code"] == "shutting_down"
    with waiting:
        *_, last, done = [event.data for event in waiting.events() if event.data]
    assert (last["timings"]["predicted_n"], done) == (5, "[DONE]")
    assert single.process.wait(60) == 0


def test_a_second_signal_ends_each_stream_with_its_protocols_error(serve):
    server = serve("--parallel", 1, "--drain-timeout", 1000, model="synthetic:tiny")
    with occupy(server), ExitStack() as stack:
        replies = {path: stack.enter_context(server.stream(path, body_for(path, "Hi"))) for path in GENERATING}
        whole = stack.enter_context(server.send_only(CHAT, body_for(CHAT, "Hi")))
        wait_for_metric(server, "requests_waiting", 5)
        begin_draining(server)
        assert server.stop() == 0
        last = {path: list(reply.events())[-1] for path, reply in replies.items()}
        assert whole.recv(100).startswith(b"HTTP/1.1 503")
    assert last[CHAT].data["error"]["code"] == last[COMPLETIONS].data["error"]["code"] == "shutting_down"
    assert (last[MESSAGES].name, last[MESSAGES].data["error"]["type"]) == ("error", "overloaded_error")
    assert (last[RESPONSES].name, last[RESPONSES].data["response"]["status"]) == ("response.failed", "failed")


def test_the_drain_has_a_limit_and_saves_an_unfinished_prefill(serve, tmp_path):
    options = ("--drain-timeout", 0.05, "--chunk", 64, "--kv-cache-dir", tmp_path, "--parallel", 1)
    server = serve(*options, model="synthetic:tiny")
    with server.send_only(COMPLETIONS, {"prompt": LONG_PROMPT}) as peer:
        wait_for_metric(server, "prefilled_tokens_total", 128)
        assert server.stop() == 0
        assert peer.recv(100).startswith(b"HTTP/1.1 503")
    again = serve(*options, model="synthetic:tiny")
    with again.send_only(COMPLETIONS, {"prompt": LONG_PROMPT}):
        wait_for_metric(again, "cached_tokens_total", 128)
