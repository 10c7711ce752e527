"""The program among other processes: a log that nobody reads, signals, `ulimit -f`, and terminals."""

import json
import os
import pty
import re
import resource
import signal
import subprocess
from contextlib import ExitStack, suppress

import pytest
from protocols import CHAT, COMPLETIONS, body_for, occupy

ONE_TOKEN = {"prompt": "a", "max_tokens": 1}


@pytest.fixture
def full_pipe():
    """The reading and the writing end of a pipe that is full of line ends."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    with open(reading, "rb") as reader, open(writing, "wb") as writer:
        yield reader, writer


def run(tandem, *words, **how):
    return subprocess.run([tandem, *words], **{"capture_output": "stdout" not in how, "timeout": 120} | how)


def wait_for_drain(server):
    server.wait_for(lambda: server.get("/health").json() == {"status": "draining"}, "the drain")


def test_an_unread_log_stops_neither_requests_nor_the_exit(serve, full_pipe):
    server = serve(stderr=full_pipe[1])
    for _ in range(3):
        server.ask(COMPLETIONS, ONE_TOKEN)
    assert server.stop() == 0


def test_an_unread_log_does_not_stop_the_later_signals(serve, full_pipe):
    server = serve("--drain-timeout", 1000, model="synthetic:tiny", stderr=full_pipe[1])
    with occupy(server):
        server.process.terminate()
        wait_for_drain(server)
        assert server.stop() == 0


def test_an_unread_log_does_not_keep_a_refusal_from_ending(tandem, full_pipe):
    assert run(tandem, "inspect", "absent.gguf", stdout=subprocess.DEVNULL, stderr=full_pipe[1]).returncode == 2


@pytest.mark.parametrize("blocking", [True, False])
def test_the_log_counts_what_it_dropped_and_keeps_the_newest(serve, full_pipe, blocking):
    reader, writer = full_pipe
    os.set_blocking(writer.fileno(), blocking)
    server = serve(stderr=writer)

    def read_until(marker):
        lines = []
        while marker not in (line := reader.readline().decode()):
            lines.append(line)
        return "".join(lines)

    read_until("ready at")
    count = 12_000
    with server.connect() as peer, peer.makefile("rb") as answers:
        for first in range(0, count + 1, 100):
            numbers = range(first, min(first + 100, count + 1))
            peer.sendall("".join(f"HEAD /line-{n}- HTTP/1.1\r\n\r\n" for n in numbers).encode())
            for _ in numbers:
                while answers.readline().strip():
                    pass
    log = read_until(f"/line-{count}-")
    kept = [int(n) for n in re.findall(r"HEAD /line-(\d+)-", log)]
    dropped = sum(map(int, re.findall(r"(\d+) lines were dropped", log)))
    assert dropped > 0 and len(kept) + dropped == count
    assert kept == sorted(kept) and kept[-8000:] == list(range(count - 8000, count))


def test_a_log_whose_reader_has_left(serve, full_pipe):
    server = serve(stderr=full_pipe[1])
    full_pipe[0].close()
    server.ask(COMPLETIONS, ONE_TOKEN)
    assert server.stop() == 0


def test_the_last_lines_of_a_server_are_written(serve):
    server = serve()
    reply = server.ask(COMPLETIONS, ONE_TOKEN)
    assert server.stop() == 0
    assert re.search(f"ready at .*{reply['id']}.*stopping", server.log(), re.DOTALL)


def test_sighup_drains_however_often_it_comes(serve):
    server = serve(
        "--parallel", 1, model="synthetic:tiny", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    )
    with ExitStack() as first:
        first.enter_context(occupy(server))
        waiting = server.stream(COMPLETIONS, ONE_TOKEN)
        for _ in range(3):
            server.process.send_signal(signal.SIGHUP)
            wait_for_drain(server)
    with waiting:
        assert list(waiting.events())[-1].data == "[DONE]"
    assert server.process.wait(60) == 0


def test_nohup_still_shields_a_server(serve):
    server = serve(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    server.process.send_signal(signal.SIGHUP)
    server.ask(COMPLETIONS, ONE_TOKEN)
    assert server.get("/health").json() == {"status": "ok"}


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))


def test_a_cache_write_beyond_the_file_size_limit_is_logged(serve, tmp_path):
    server = serve("--kv-cache-dir", tmp_path, preexec_fn=limit_file_size)
    server.ask(CHAT, body_for(CHAT, "Count from 1 to 20.", 2))
    assert server.stop() == 0
    assert "File too large" in server.log()


def test_an_output_beyond_the_file_size_limit_gets_one_line(tandem, tmp_path):
    result = run(tandem, "synth", "--preset", "tiny", "-o", tmp_path / "tiny.gguf", preexec_fn=limit_file_size)
    assert result.returncode == 1 and result.stderr.count(b"\n") == 1 and b"File too large" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_text_that_is_not_utf8_draws_a_warning(tandem, tmp_path, encoding):
    text = "Anna\nlives in a café.\n".encode(encoding)
    (tmp_path / "text").write_bytes(text)
    chat = ["run", "mini", "--max-tokens", "1"]
    for words, source in [
        ([*chat, "-f", "text"], "text"),
        ([*chat, "-p", text], "the message"),
        ([*chat, "-p", "a", "--system", text], "--system"),
        (chat, "the message"),
        (["perplexity", "mini", "-"], "standard input"),
    ]:
        result = run(tandem, *words, "--device", "cpu", "--threads", "1", input=text, cwd=tmp_path)
        warnings = re.findall(r"warning: (.*) is not UTF-8 at line \d \(byte 0xe9\)", result.stderr.decode())
        assert (result.returncode, warnings) == (0, [source] if encoding == "cp1252" else [])


def on_a_terminal(tandem, *words, **how):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen:
        run(tandem, *words, stdout=theirs, stderr=theirs, **how)
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # a terminal's end of file
            while piece := screen.read(4096):
                shown += piece
    return shown.decode()


def test_c1_controls_do_not_reach_a_terminal(tandem):
    request = json.dumps(body_for(CHAT, "a\x9b2J\x7f")).encode()
    shown = on_a_terminal(tandem, "render", "mini", "-", input=request)
    assert "a\\u009b2J\\u007f" in shown
    assert json.loads(shown) == json.loads(run(tandem, "render", "mini", "-", input=request).stdout)
    assert "a\\xc2\\x9b2J" in on_a_terminal(tandem, "inspect", "a\x9b2J")


def test_a_terminal_shows_the_bar_the_answer_and_the_log_in_order(tandem):
    options = ["--device", "cpu", "--threads", "1", "--effort", "none", "--temperature", "0"]
    shown = on_a_terminal(tandem, "run", "mini", "-p", "Count from 1 to 3.", *options)
    assert re.search(r"reading the prompt .*\r\x1b\[K1, 2, 3\.\r\ntandem: prompt \d+ tokens.*\r\n$", shown)
