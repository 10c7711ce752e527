"""Writes the data of the engine's tests: held-out prompts, and PyTorch's logits for the two files."""

import json
from pathlib import Path
from random import Random

import gguf
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from .cases import recall_case, short_case
from .chat import Conversation
from .drafter import draft_everywhere
from .export import finish
from .model import TargetOutput, run_target
from .shape import WINDOW
from .tasks import Tasks
from .weights import Weights

PROMPT_KINDS = ("counting", "copying", "tool", "sums", "recall", "prose")
CASES_PER_KIND = 30
RECALL_DISTANCES = (300, 300, 1000, 3900)

ORACLE_LENGTH = 300
ORACLE_POSITIONS = (0, 1, 3, 4, 31, 64, 126, 127, 128, 131, 132, 200, 254, 255, 256, 299)
DRAFT_LENGTHS = (3, 127, 129, 210, 290)


def write_prompts(path: Path, tokenizer: Tokenizer, seed: int) -> None:
    cases = [short_case(tokenizer, seed, index, kind) for kind in PROMPT_KINDS for index in range(CASES_PER_KIND)]
    cases += [recall_case(tokenizer, seed, index, distance) for index, distance in enumerate(RECALL_DISTANCES)]
    with path.open("w", encoding="utf-8") as file:
        for case in cases:
            turn = case.turns[-1]
            expected = None if turn.kind == "prose" else turn.answer()
            line = {"kind": turn.kind, "request": case.request(), "expected": expected}
            print(json.dumps(line, ensure_ascii=False), file=file)


def run_both(
    target: Weights, drafter: Weights, ids: list[int], rounded: bool
) -> tuple[TargetOutput, tuple[Tensor, Tensor, Tensor]]:
    """The two models on one sequence. The padding after it cannot reach the positions before."""
    tokens = functional.pad(torch.tensor([ids]), (0, -len(ids) % WINDOW))
    output = run_target(target, tokens, rounded)
    return output, draft_everywhere(drafter, target, tokens, output.taps)


def oracle_tokens(tokenizer: Tokenizer, seed: int) -> list[int]:
    """A conversation that recalls a fact from beyond the window, so that the selection matters."""
    tasks = Tasks(Random(f"{seed} oracle"), held_out=True)
    statement, question = tasks.fact()
    conversation = Conversation(thinking=False, turns=[tasks.telling([statement]), tasks.prose()])

    def encoded() -> list[int]:
        return [token for text, _ in conversation.pieces() for token in tokenizer.encode(text).ids]

    while len(encoded()) < ORACLE_LENGTH - 120:
        conversation.turns.append(tasks.copying())
    conversation.turns.append(question)
    while len(encoded()) < ORACLE_LENGTH:
        conversation.turns.append(tasks.counting())
    return encoded()[:ORACLE_LENGTH]


def write_oracle(path: Path, target: Weights, drafter: Weights, ids: list[int]) -> None:
    output, (drafts, draft_logits, confidences) = run_both(target, drafter, ids, rounded=False)
    positions, lengths = torch.tensor(ORACLE_POSITIONS), torch.tensor(DRAFT_LENGTHS)
    tensors = {
        "tokens": torch.tensor(ids).int(),
        "positions": positions.int(),
        "logits": output.logits[0, positions],
        "draft_lengths": lengths.int(),
        "draft_tokens": drafts[0, lengths].int(),
        "draft_logits": draft_logits[0, lengths],
        "draft_confidences": confidences[0, lengths],
    }
    writer = gguf.GGUFWriter(path, "oracle")
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.numpy())
    finish(writer)
