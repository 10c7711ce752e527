#!/usr/bin/env python3
"""Measures the server by a client's clock, beside `tandem bench`. Options that it does not know go to both."""

import argparse
import json
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from statistics import median

from running_server import Json, RunningServer

BENCH_RUNS = 5  # `tandem bench` makes this many runs of decode, each continuing the last


class Client:
    def __init__(self, server: RunningServer) -> None:
        self.server = server
        self.status = server.get("/status").json()
        self.random = Random(1)

    def timed_chunks(self, path: str, body: Json) -> list[tuple[float, Json]]:
        with self.server.stream(path, body | {"ignore_eos": True}) as reply:
            chunks = [(time.perf_counter(), event.data) for event in reply.events() if isinstance(event.data, dict)]
        if chunks[-1][1].get("timings", {}).get("predicted_n") != body["max_tokens"]:
            raise RuntimeError(f"the answer ended early: {chunks[-1][1]}")
        return chunks

    def decode_rate(self, streams: int, context: int, tokens: int, speculative: bool) -> float:
        """Tokens a second of all streams together, from the first token to the last, with cached prompts."""
        prompts = [self.random.choices(range(self.status["vocabulary"]), k=context) for _ in range(streams)]
        for prompt in prompts:
            self.server.ask("/v1/completions", {"prompt": prompt, "max_tokens": 1})
        body = {"max_tokens": tokens, "temperature": 1, "speculative": speculative}
        with ThreadPoolExecutor(streams) as pool:
            runs = list(pool.map(lambda ids: self.timed_chunks("/v1/completions", body | {"prompt": ids}), prompts))
        return streams * (tokens - 1) / (max(run[-1][0] for run in runs) - min(run[0][0] for run in runs))

    def text_of(self, tokens: int) -> str:
        """Random words that make at least so many tokens."""
        words: list[str] = []
        while True:
            body = {"messages": [{"role": "user", "content": " ".join(words)}]}
            missing = tokens + 4 - self.server.ask("/v1/messages/count_tokens", body)["input_tokens"]
            if missing <= 0:
                return " ".join(words)
            words += ["".join(self.random.choices("etaoinshr", k=4)) for _ in range(missing // 5 + 1)]

    def first_token(self, system: str, question: str) -> tuple[float, Json]:
        """The time to first token in ms, including connecting and tokenizing, and the server's own timings."""
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        start = time.perf_counter()
        chunks = self.timed_chunks("/v1/chat/completions", {"messages": messages, "max_tokens": 8, "think": False})
        # The first chunk has only the role, and does not wait for the engine.
        return 1e3 * (chunks[1][0] - start), chunks[-1][1]["timings"]

    def cached_prefix(self, tokens: int, repeats: int) -> Json:
        system = self.text_of(tokens)
        questions = [f"{number}. What does this text say about the fox?" for number in range(repeats + 1)]
        kinds = {
            "cold": [self.first_token(system, questions[0])],
            "regenerate": [self.first_token(system, questions[0]) for _ in range(repeats)],
            "new_question": [self.first_token(system, question) for question in questions[1:]],
        }
        return {
            kind: {
                "ms": median(ms for ms, _ in runs),
                "worst_ms": max(ms for ms, _ in runs),
                "engine_ms": median(timings["queue_ms"] + timings["prompt_ms"] for _, timings in runs),
                "cached": min(timings["cache_n"] for _, timings in runs),
                "prefilled": max(timings["prompt_n"] for _, timings in runs),
            }
            for kind, runs in kinds.items()
        }


def measure(arguments: argparse.Namespace, engine_options: list[str]) -> Json:
    context, tokens, repeats = arguments.context, arguments.tokens, arguments.repeats
    command = [arguments.program, "bench", arguments.model, "--json", "--repeats", "1", *engine_options]
    command += ["--context", str(context), "--steps", str(max(1, tokens // BENCH_RUNS))]
    bench = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    options = engine_options + shlex.split(arguments.serve_options)
    with RunningServer(arguments.program, arguments.model, options, timeout=1800) as server:
        client = Client(server)

        def rate(streams: int, speculative: bool) -> float:
            return median(client.decode_rate(streams, context, tokens, speculative) for _ in range(repeats))

        client.decode_rate(4, context, 16, True)
        plain = rate(1, False)
        return {
            "model": bench["model"],
            "synthetic": bench["synthetic"],
            "device": bench["device_name"],
            "bench_tok_s": bench["results"][0]["decode_tok_s"],
            "http_tok_s": plain,
            "one_stream_tok_s": plain if client.status["draft"] == "none" else rate(1, True),
            "four_streams_tok_s": rate(4, True),
            "streams_tok_s": {count: rate(count, True) for count in arguments.streams},
            "first_token": client.cached_prefix(arguments.prefix, repeats),
        }


def show(result: Json) -> None:
    bench, http = result["bench_tok_s"], result["http_tok_s"]
    one, four = result["one_stream_tok_s"], result["four_streams_tok_s"]
    print(f"{result['model']}{' (synthetic weights)' if result['synthetic'] else ''} on {result['device']}")
    print(f"plain decode: {http:.1f} tok/s through HTTP, {bench:.1f} in bench ({100 * (http / bench - 1):+.1f}%)")
    print(f"four streams: {four:.1f} tok/s together, {one:.1f} alone ({four / one:.2f} times)")
    for count, together in result["streams_tok_s"].items():
        print(f"{count} streams: {together:.1f} tok/s together")
    for kind, run in result["first_token"].items():
        print(
            f"first token, {kind.replace('_', ' ')}: {run['ms']:.1f} ms ({run['engine_ms']:.1f} in the engine), "
            f"at worst {run['worst_ms']:.1f}; {run['cached']} tokens cached, {run['prefilled']} prefilled"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program", type=Path, help="the path of tandem")
    parser.add_argument("model")
    parser.add_argument("--context", type=int, default=2048, help="tokens before the decode")
    parser.add_argument("--tokens", type=int, default=640, help="tokens of each decode")
    parser.add_argument("--streams", type=int, nargs="*", default=[], help="further counts of streams to measure")
    parser.add_argument("--prefix", type=int, default=32768, help="tokens of the cached prefix")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is the median of so many runs")
    parser.add_argument("--serve-options", default="", help='for the server alone, as in --serve-options="--queue 4"')
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments, engine_options = parser.parse_known_args()
    arguments.program = arguments.program.resolve()
    result = measure(arguments, engine_options)
    if arguments.json:
        print(json.dumps(result))
    else:
        show(result)


if __name__ == "__main__":
    main()
