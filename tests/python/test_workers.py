"""`tandem worker` over UCX: the same bytes, clear refusals, and an answer that outlives the worker."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import termios
import time
from contextlib import ExitStack
from itertools import pairwise
from random import Random

import pytest
from namespaces import two_hosts
from protocols import COMPLETIONS

TINY = "synthetic:tiny"
ON_ONE_CORE = ("--device", "cpu", "--threads", 1)


@pytest.fixture
def key(tmp_path):
    path = tmp_path / "key"
    path.write_text("a key of more than sixteen characters\n")
    return path


def start_here(command, **how):
    return subprocess.Popen(list(map(str, command)), **how)


@pytest.fixture
def worker(tandem, key):
    """Starts workers that end with the test. Each has its `address`."""

    def start(*options, model=TINY, port=0, starter=start_here):
        command = [tandem, "worker", model, "--key-file", key, "--port", port, *ON_ONE_CORE, *options]
        process = stack.enter_context(starter(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        process.address = process.stdout.readline().strip()
        assert process.address.startswith("ucx://")
        return process

    with ExitStack() as stack:
        yield start


def using(key, *addresses):
    return "--expert-device", ",".join(addresses), "--worker-key-file", key, "--hot-experts", 2


def run(tandem, *arguments, **how):
    return subprocess.run([tandem, *map(str, arguments)], capture_output=True, check=False, timeout=300, **how)


@pytest.mark.parametrize("name", ["tiny", "granite"])
def test_two_workers_give_one_owners_logits(tandem, worker, key, tmp_path, request, name):
    model = TINY if name == "tiny" else request.getfixturevalue("granite")
    owners = using(key, worker(model=model).address, worker(model=model).address)
    ids = " ".join(str(7 * position % 380) for position in range(24)).encode()

    def logits(*options):
        out = tmp_path / "logits"
        result = run(tandem, "logits", model, "--tokens", "-", "-o", out, *ON_ONE_CORE, *options, input=ids)
        assert result.returncode == 0 and b"lost" not in result.stderr, result.stderr
        assert result.stderr.count(b"ucx://") == (2 if key in options else 0), result.stderr
        return out.read_bytes()

    want = logits()
    for way in (("--rows", 1), ("--rows", 5), ("--prefill", "exact")):
        assert logits(*owners, *way) == want, way


def refusal(tandem, *arguments):
    result = run(tandem, *arguments, text=True)
    assert result.returncode in (1, 2) and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_a_wrong_key_model_or_address_gets_one_line_and_the_worker_lives_on(tandem, worker, key, tmp_path):
    address = worker().address
    assert address.startswith("ucx://127.0.0.1:")
    other_key, short_key = tmp_path / "other", tmp_path / "short"
    other_key.write_text("another key of sixteen characters")
    short_key.write_text("secret")
    assert "different keys" in refusal(tandem, "plan", TINY, *using(other_key, address))
    assert "another model" in refusal(tandem, "plan", "mini", *using(key, address))
    assert "at least 16" in refusal(tandem, "worker", TINY, "--key-file", short_key)
    assert "--worker-key-file" in refusal(tandem, "plan", TINY, "--expert-device", address)
    assert "ucx://HOST:PORT" in refusal(tandem, "plan", TINY, *using(key, "tcp://127.0.0.1:1"))
    port = int(address.rpartition(":")[2])
    assert "cannot listen" in refusal(tandem, "worker", TINY, "--key-file", key, "--port", port)

    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        nobody = f"ucx://127.0.0.1:{other.getsockname()[1]}"
        assert f"cannot use the worker {nobody}" in refusal(tandem, "plan", TINY, *using(key, nobody))
        other.listen()
        assert "silent" in refusal(tandem, "plan", TINY, *using(key, nobody))

    assert run(tandem, "run", TINY, "-p", "x", "--max-tokens", 2, *ON_ONE_CORE, *using(key, address)).returncode == 0


def test_garbled_bytes_at_its_port_leave_a_worker_in_service(tandem, worker, key):
    """The last three pass UCX's first check of a length, and Debian's build aborts on two of them."""
    owner = worker()
    framed = (100).to_bytes(16, "little") + Random(1).randbytes(100)
    for noise in (b"", b"GET / HTTP/1.1\r\n\r\n", Random(2).randbytes(5000), framed, b"\xff" * 5000, bytes(5000)):
        with socket.create_connection(("127.0.0.1", int(owner.address.rpartition(":")[2]))) as stranger:
            stranger.sendall(noise)
            time.sleep(0.2)
        while run(tandem, "plan", TINY, *ON_ONE_CORE, *using(key, owner.address)).returncode != 0:
            assert owner.poll() is None, noise[:20]
    owner.terminate()
    assert (owner.stdout.read(), owner.wait()) == ("", 0)


def test_a_worker_that_comes_back_is_taken_in_again(serve, worker, key):
    first = worker()
    server = serve("--max-ctx", 256, "--cache-memory", 0, *using(key, first.address), model=TINY)
    body = {"prompt": [5, 6, 7], "max_tokens": 12, "seed": 1, "logprobs": 3, "ignore_eos": True}
    want = server.ask(COMPLETIONS, body)["choices"]

    def owners_after_an_answer():
        assert server.ask(COMPLETIONS, body)["choices"] == want
        return server.get("/status").json()["owners"]

    first.terminate()
    assert first.wait() == 0
    owners = owners_after_an_answer()
    assert [(owner["device"], owner["lost"]) for owner in owners["others"]] == [(first.address, True), ("disk", False)]
    assert set("".join(owners["layers"])) == {"0", "2"}
    assert server.metrics()["owners_lost"] == 1

    worker(port=first.address.rpartition(":")[2])
    server.wait_for(lambda: not owners_after_an_answer()["others"][0]["lost"], "the worker to be taken in")
    assert set("".join(owners_after_an_answer()["layers"])) == {"0", "1"}
    assert f"{first.address} is back" in server.log()


@pytest.mark.parametrize("harm", ["killed", "frozen", "cut off"])
def test_an_answer_goes_on_without_its_worker(tandem, worker, key, harm):
    command = ["run", TINY, "-p", "x", "--seed", 1, "--max-tokens", 700, "--ignore-eos", *ON_ONE_CORE]
    want = run(tandem, *command).stdout
    # The pipe has room for only the start of the answer, so the harm is sure to come in the middle.
    reader, writer = os.pipe()
    filler = bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096) - 100)
    os.write(writer, filler)
    with two_hosts() as (here, there), open(reader, "rb", buffering=0) as output:
        owner = worker("--host", there.address, starter=there.start)
        main = here.start([tandem, *command, *using(key, owner.address)], stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        while main.poll() is None and unread_bytes(reader) < len(filler) + 50:
            time.sleep(0.01)
        if harm == "cut off":
            there.ip("link set cable down")
        else:
            owner.send_signal(signal.SIGKILL if harm == "killed" else signal.SIGSTOP)
        got, times = b"", [time.monotonic()]
        while piece := output.read(4096):
            got += piece
            times.append(time.monotonic())
        log = main.communicate()[1].decode()
    assert (main.returncode, got) == (0, filler + want), log
    assert f"{owner.address} is lost" in log
    delay = max(later - earlier for earlier, later in pairwise(times))
    print(f"the worker was {harm}, and the answer paused for {delay:.1f} s")
    assert delay < 10


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
