#!/usr/bin/env python3
"""Sends mixed requests to a server of `mini`, a fifth of them malformed or abandoned, and judges the server.

It fails on a crash, a hang, a wrong status, an answer that differs from the same request's earlier answer, memory that
grows, or a sanitizer's report. Options that it does not know go to the server.
"""

import argparse
import json
import os
import re
import socket
import struct
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from random import Random

from running_server import Json, RunningServer, post_header

ROUNDS = 4
# By default glibc raises this threshold and then keeps freed snapshots, which moves resident memory by up to 10 MiB.
RETURN_FREED_BLOCKS = {"GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=131072"}
PATHS = ("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages")
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
WRONG_FIELDS: Json = ({"temperature": "hot"}, {"n": 0}, {"stop": [1]}, {"logit_bias": {"x": 1}}, {"stream": []})
BAD_HTTP = (b"NONSENSE\r\n\r\n", b"\x00\xff\r\n\r\n", b"GET / HTTP/1.1\r\nX: " + b"x" * 40_000 + b"\r\n\r\n")


def random_request(random: Random, tokens: int = 4) -> tuple[str, Json]:
    path = random.choice(PATHS)
    question = f"What is {random.randrange(40)} + 2?"
    body: Json = {"seed": 1, "return_tokens": True, "think": random.random() < 0.3}
    body["max_output_tokens" if path == "/v1/responses" else "max_tokens"] = tokens
    if path == "/v1/completions":
        return path, body | {"prompt": question, **random.choice([{}, {"echo": True, "logprobs": 2}])}
    if path == "/v1/responses":
        return path, body | {"input": question}
    if path == "/v1/chat/completions" and random.random() < 0.2:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "sum", "schema": SCHEMA}}
    return path, body | {"messages": [{"role": "user", "content": question}]}


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise RuntimeError(problem)


class Load:
    """Each kind of client is a method, which raises if the server misbehaves."""

    def __init__(self, server: RunningServer) -> None:
        self.server = server
        self.answers: dict[str, str] = {}

    def run_one(self, number: int) -> str:
        random = Random(number)
        good = [self.generate] * 14 + [self.count_tokens, self.get_page]
        bad = [
            self.bad_json,
            self.bad_field,
            self.bad_http,
            self.disconnect_sending,
            self.disconnect_waiting,
            self.disconnect_reading,
        ]
        kind = random.choice(bad if number % 5 == 0 else good)
        kind(random)
        return kind.__name__

    def generate(self, random: Random) -> None:
        path, body = random_request(random)
        reply = self.server.post(path, body | {"stream": random.random() < 0.5})
        text = reply.text()
        ids = re.findall(r'"tokens": (\[\d[^]]*])', text)
        expect(reply.status == 200 and len(ids) == 1, f"{path} gave {reply.status}: {text[-300:]}")
        earlier = self.answers.setdefault(path + json.dumps(body), ids[0])
        expect(earlier == ids[0], f"{body} gave {earlier} and then {ids[0]}")

    def count_tokens(self, random: Random) -> None:
        body = {"messages": [{"role": "user", "content": "word " * random.randrange(2000)}]}
        expect(self.server.ask("/v1/messages/count_tokens", body)["input_tokens"] > 0, "no tokens were counted")

    def get_page(self, random: Random) -> None:
        reply = self.server.get(random.choice(["/", "/health", "/metrics", "/status", "/v1/models"]))
        expect(reply.text() and reply.status == 200, f"a page gave {reply.status}")

    def refused(self, path: str, body: object) -> None:
        reply = self.server.post(path, body)
        expect(reply.status == 400 and reply.json()["error"]["message"], f"a bad request gave {reply.status}")

    def bad_json(self, random: Random) -> None:
        path, body = random_request(random)
        whole = json.dumps(body).encode()
        self.refused(path, random.choice([whole[: random.randrange(len(whole))], b"[" * 5000, b'{"a": "\xff"}', b"7"]))

    def bad_field(self, random: Random) -> None:
        path, body = random_request(random)
        self.refused(path, body | random.choice(WRONG_FIELDS))

    def bad_http(self, random: Random) -> None:
        with self.server.connect() as connection:
            connection.sendall(random.choice(BAD_HTTP))
            expect(connection.recv(100).startswith(b"HTTP/1.1 4"), "bad HTTP was not refused")

    def disconnect_sending(self, random: Random) -> None:
        start = post_header(random.choice(PATHS), 100_000) + b"{" * 100
        with self.server.connect() as connection:
            connection.sendall(start[: random.randrange(1, len(start))])

    def disconnect_waiting(self, random: Random) -> None:
        path, body = random_request(random, tokens=4000)
        with self.server.send_only(path, body | {"ignore_eos": True, "stream": random.random() < 0.5}) as connection:
            time.sleep(random.random() * 0.05)
            if random.random() < 0.5:  # closes with a TCP reset
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def disconnect_reading(self, random: Random) -> None:
        path, body = random_request(random, tokens=4000)
        with self.server.stream(path, body | {"ignore_eos": True}) as reply:
            expect(list(islice(reply.events(), random.randrange(1, 7))), "a stream had no events")


def is_asleep(server: RunningServer) -> bool:
    """Whether none of the server's threads is running or waiting for the disk."""
    with suppress(FileNotFoundError, ProcessLookupError):  # a thread has just ended
        threads = Path(f"/proc/{server.process.pid}/task").iterdir()
        return all("State:\tS" in (thread / "status").read_text() for thread in threads)
    return False


def private_memory(server: RunningServer) -> float:
    """The server's resident memory in MiB, without mapped files.

    The engine's buffers, which ask for huge pages, count in full: a burst may be the first to touch a part of them.
    """
    smaps = Path(f"/proc/{server.process.pid}/smaps").read_text()
    mappings = re.findall(r"^Size: +(\d+).*?^Anonymous: +(\d+).*?^VmFlags:([^\n]*)", smaps, re.DOTALL | re.MULTILINE)
    expect(mappings, "the server's mappings could not be read")
    return sum(int(size if "hg" in flags.split() else resident) for size, resident, flags in mappings) / 1024


def run(server: RunningServer, arguments: argparse.Namespace) -> None:
    load = Load(server)
    kinds: Counter[str] = Counter()
    memory = []
    for part in range(ROUNDS):
        with ThreadPoolExecutor(arguments.clients) as pool:
            kinds.update(pool.map(load.run_one, range(part, arguments.requests, ROUNDS)))
        server.wait_for(lambda: server.metrics()["http_connections"] == 1, "the connections to close")
        server.wait_until_idle()
        # Snapshots that wait for the disk still hold memory after the last request has ended.
        server.wait_for(lambda: is_asleep(server), "the cache to be written")
        memory.append(private_memory(server))
        print(f"{kinds.total()} requests: {memory[-1]:.1f} MiB", flush=True)
    print(", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in kinds.most_common()))
    expect(server.metrics()["requests_failed_total"] == 0, "requests failed in the engine")
    # The first half fills the cache and the allocator's pools.
    growth = memory[-1] - memory[ROUNDS // 2 - 1]
    expect(growth <= arguments.growth, f"memory grew by {growth:.1f} MiB in the second half")
    expect(server.stop() == 0, "the server did not end with status 0")
    expect("Sanitizer" not in server.log(), "a sanitizer reported")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program", type=Path, help="the path of tandem")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--growth", type=float, default=5, help="MiB that memory may grow in the second half")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a wait is a hang")
    arguments, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        options = ["--draft", "mini", "--cache-memory", "8MiB", "--kv-cache-dir", folder, "--kv-cache-size", "16MiB"]
        options += ["--heartbeat", "0.5", *more]
        environment = os.environ | RETURN_FREED_BLOCKS
        with RunningServer(arguments.program.resolve(), "mini", options, arguments.patience, env=environment) as server:
            try:
                run(server, arguments)
            except Exception as problem:
                log = server.log()
                report = log.find("Sanitizer")
                print(log[max(0, report - 40) :][:8000] if report >= 0 else log[-2000:], file=sys.stderr)
                print(f"FAILED: {problem!r}; the server's exit status is {server.process.poll()}", file=sys.stderr)
                return 1
    print("passed: no crash, no hang, the same answers and flat memory")
    return 0


if __name__ == "__main__":
    sys.exit(main())
