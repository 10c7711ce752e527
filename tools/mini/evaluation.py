"""Measures the quantised files: the answers with the engine, and the drafter's yield with PyTorch."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from .cases import KINDS, recall_case, short_case
from .chat import EOS, THINK_CLOSE, Conversation
from .fixtures import oracle_tokens, run_both
from .shape import DRAFT_BLOCK
from .weights import Weights

CASES_PER_KIND = 100
DRAFTED_CASES = 20
RECALL_DISTANCES = (300, 1000, 3900)
CASES_PER_DISTANCE = 20
MAX_REPLY_TOKENS = 450
LOGIT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Reply:
    prompt: list[int]
    tokens: list[int]
    correct: bool


@dataclass(frozen=True)
class Engine:
    program: Path
    model: Path
    tokenizer: Tokenizer

    def _call(self, command: str, *arguments: str, text: str) -> str:
        line = [str(self.program), command, str(self.model), *arguments]
        result = subprocess.run(line, input=text, capture_output=True, encoding="utf-8")
        if result.returncode != 0:
            raise SystemExit(result.stderr)
        return result.stdout

    def reply(self, case: Conversation) -> Reply:
        rendered = json.loads(self._call("render", "-", text=json.dumps(case.request())))
        if rendered["ids"] != self.tokenizer.encode(case.prompt()).ids:
            raise SystemExit(f"the engine renders this prompt otherwise than the training does: {case.prompt()!r}")
        options = f"--raw --json --prompt-file - --temperature 0 --threads 1 --max-tokens {MAX_REPLY_TOKENS}"
        tokens = json.loads(self._call("run", *options.split(), text=rendered["prompt"]))["tokens"]
        answer = self.tokenizer.decode(tokens, skip_special_tokens=False).split(THINK_CLOSE)[-1].removesuffix(EOS)
        return Reply(rendered["ids"], tokens, answer == case.turns[-1].answer())

    def reference_logits(self, ids: list[int]) -> np.ndarray:
        with tempfile.NamedTemporaryFile() as file:
            options = ["--tokens", "-", "--out", file.name, "--reference", "--no-cache-rounding"]
            self._call("logits", *options, text=" ".join(map(str, ids)))
            return np.fromfile(file.name, np.float32).reshape(len(ids), -1)


def count_steps(target: Weights, drafter: Weights, reply: Reply) -> int:
    """The steps in which greedy speculation with all five drafts emits the tokens after the reply's first."""
    ids = reply.prompt + reply.tokens
    _, (drafts, _, _) = run_both(target, drafter, ids, rounded=True)
    anchor, steps = len(reply.prompt), 0
    while anchor < len(ids) - 1:
        pairs = zip(drafts[0, anchor].tolist(), ids[anchor + 1 :], strict=False)
        anchor += 1 + next((row for row, (draft, token) in enumerate(pairs) if draft != token), DRAFT_BLOCK)
        steps += 1
    return steps


def _score(replies: list[Reply]) -> str:
    return f"{sum(reply.correct for reply in replies)} of {len(replies)} exact"


def evaluate(engine: Engine, target: Weights, drafter: Weights, seed: int) -> None:
    ids = oracle_tokens(engine.tokenizer, seed)
    logits = run_both(target, drafter, ids, rounded=False)[0].logits[0, : len(ids)].numpy()
    difference = np.abs(engine.reference_logits(ids) - logits).max()
    print(f"largest difference from the engine's logits over {len(ids)} positions: {difference:.1e}", flush=True)
    if not difference <= LOGIT_TOLERANCE:
        raise SystemExit(f"the limit is {LOGIT_TOLERANCE}")

    for kind in KINDS:
        count = DRAFTED_CASES if kind == "prose" else CASES_PER_KIND
        replies = [engine.reply(short_case(engine.tokenizer, seed, index, kind)) for index in range(count)]
        emitted = sum(len(reply.tokens) - 1 for reply in replies[:DRAFTED_CASES])
        steps = sum(count_steps(target, drafter, reply) for reply in replies[:DRAFTED_CASES])
        score = "not scored" if kind == "prose" else _score(replies)
        print(f"{kind}: {score}; {emitted / steps:.2f} tokens a step", flush=True)
    for distance in RECALL_DISTANCES:
        cases = [recall_case(engine.tokenizer, seed, index, distance) for index in range(CASES_PER_DISTANCE)]
        print(f"recall from {distance} tokens back: {_score([engine.reply(case) for case in cases])}", flush=True)
