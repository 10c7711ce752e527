"""Trains the model and its drafter together. The drafter reads the model, but its gradients stop there."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from . import data
from .drafter import run_drafter, run_heads
from .model import TargetOutput, run_target
from .optimiser import Optimiser
from .shape import CONTEXT, DRAFT_BLOCK, WINDOW
from .weights import ROUTE_TABLE, ROUTER_BIAS, Weights, initial_drafter, initial_target

# Row lengths, step by step. Long rows come once there is a habit of looking back for them to extend.
EARLY_LENGTHS = (128, 512, 512)
LATE_LENGTHS = (128, 512, CONTEXT, 512, 1024, 512, CONTEXT)
EARLY_STEPS = 420
WARM_UP_STEPS = 60
DECAY_FROM = 0.5
SELECT_FROM = 0.65  # until then attention is dense, and the indexer only watches
ANCHORS_PER_WINDOW = 10
BALANCING_RATE = 0.002
REPORT_STEPS = 210


@dataclass(frozen=True)
class Budget:
    """The schedule runs to whichever of `steps` and `seconds` comes first."""

    steps: int
    seconds: float
    batch_tokens: int


class Trainer:
    def __init__(self, device: torch.device) -> None:
        self.target, self.drafter = (
            {name: tensor.to(device) for name, tensor in weights.items()}
            for weights in (initial_target(), initial_drafter())
        )
        named = [*self.target.items(), *self.drafter.items()]
        self.router_biases = [tensor for name, tensor in named if name.endswith(ROUTER_BIAS)]
        learned = [(name, tensor) for name, tensor in named if not name.endswith((ROUTER_BIAS, ROUTE_TABLE))]
        self.optimiser = Optimiser(learned)
        for _, tensor in learned:
            tensor.requires_grad_()
        self.dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        self.dense = torch.ones((), dtype=torch.bool, device=device)

    def _working_copy(self, weights: Weights) -> Weights:
        return {name: tensor.to(self.dtype) if tensor.requires_grad else tensor for name, tensor in weights.items()}

    def _draft_losses(
        self, target: Weights, output: TargetOutput, tokens: Tensor, in_reply: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The drafter learns the target's distribution, and its confidence the overlap of the two."""
        drafter, length, device = self._working_copy(self.drafter), tokens.shape[1], tokens.device
        lots = (in_reply + torch.rand(tokens.shape, device=device)).unflatten(1, (-1, WINDOW))
        starts = torch.arange(0, length, WINDOW, device=device)[:, None]
        anchors = (starts + lots.topk(ANCHORS_PER_WINDOW).indices).flatten(1)
        positions = anchors[..., None] + torch.arange(DRAFT_BLOCK, device=device)
        rows = torch.arange(len(tokens), device=device)[:, None, None], positions.clamp(max=length - 1)
        counted = ((~in_reply[rows] | (positions >= length)).cumsum(-1) == 0).float()
        counted = counted / counted.sum().clamp(min=1)

        blocks = run_drafter(drafter, target, tokens, output.taps, anchors)
        logits, confidence = run_heads(drafter, blocks.hidden, blocks.base_logits, tokens[rows])
        wanted, drafted = output.logits.detach()[rows].float().softmax(-1), logits.float().log_softmax(-1)
        overlap = torch.minimum(wanted, drafted.detach().exp()).sum(-1)
        confidence_loss = functional.binary_cross_entropy_with_logits(confidence.float(), overlap, reduction="none")
        loss = ((confidence_loss - (wanted * drafted).sum(-1)) * counted).sum()
        return loss, (overlap * counted).sum(), blocks.loads

    def step(self, tokens: Tensor, weights: Tensor) -> Tensor:
        """Returns the loss, the error rates on exact replies and on recall, and the drafts' overlap."""
        inputs, labels, weights = tokens[:, :-1], tokens[:, 1:], weights[:, 1:]
        target = self._working_copy(self.target)
        output = run_target(target, inputs, rounded=True, dense=self.dense)
        losses = functional.cross_entropy(output.logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
        loss = (losses * weights.flatten()).sum() / weights.sum()
        draft_loss, overlap, draft_loads = self._draft_losses(target, output, inputs, weights > data.PROMPT_WEIGHT)
        self.optimiser.step(loss + 0.1 * (output.index_loss + draft_loss))
        for bias, load in zip(self.router_biases, output.loads + draft_loads, strict=True):
            bias += BALANCING_RATE * self.optimiser.pace * (load.mean() - load).sign()
        wrong = output.logits.argmax(-1) != labels
        errors = [(wrong & kind).sum() / kind.sum().clamp(min=1) for kind in (weights == 1, weights > 1)]
        return torch.stack([loss, *errors, overlap]).detach()


def _replayable(trainer: Trainer, tokens: Tensor, weights: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """A step for batches of this shape. It is thousands of small kernels, which only a graph launches fast enough."""
    tokens, weights = tokens.cuda(), weights.cuda()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        trainer.step(tokens, weights)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        figures = trainer.step(tokens, weights)

    def replay(new_tokens: Tensor, new_weights: Tensor) -> Tensor:
        tokens.copy_(new_tokens)
        weights.copy_(new_weights)
        graph.replay()
        return figures.clone()

    return replay


@cache
def _load_tokenizer(path: Path) -> Tokenizer:
    return Tokenizer.from_file(str(path))


def _batch(tokenizer: Path, seed: int, batch_tokens: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    lengths = EARLY_LENGTHS if step < EARLY_STEPS else LATE_LENGTHS
    length = min(lengths[step % len(lengths)], batch_tokens)
    return data.make_batch(_load_tokenizer(tokenizer), Random(f"{seed} {step}"), batch_tokens // length, length)


def _report(step: int, seconds: float, figures: dict[int, list[Tensor]]) -> None:
    means = {length: torch.stack(rows).mean(0).tolist() for length, rows in sorted(figures.items())}
    columns = (f"{length}: " + " ".join(f"{value:.4f}" for value in row) for length, row in means.items())
    print(f"{step:5} {seconds:4.0f} s", *columns, sep=" | ", flush=True)


def _run(trainer: Trainer, batches: Iterator[tuple[np.ndarray, np.ndarray]], budget: Budget) -> None:
    print("step, time, and by row length: loss, errors in exact replies, errors in recall, overlap of drafts")
    steppers: dict[int, Callable[[Tensor, Tensor], Tensor]] = {}
    figures: dict[int, list[Tensor]] = {}
    start = time.monotonic()
    for step, batch in enumerate(batches):
        tokens, weights = map(torch.from_numpy, batch)
        length, seconds = tokens.shape[1] - 1, time.monotonic() - start
        progress = min(1.0, max(step / budget.steps, seconds / budget.seconds))
        trainer.optimiser.pace.fill_(min((step + 1) / WARM_UP_STEPS, 1.0, (1 - progress) / (1 - DECAY_FROM)))
        trainer.dense.fill_(progress < SELECT_FROM)
        if length not in steppers:
            steppers[length] = _replayable(trainer, tokens, weights) if trainer.dense.is_cuda else trainer.step
        figures.setdefault(length, []).append(steppers[length](tokens, weights))
        finished = progress == 1 or step + 1 == budget.steps
        if finished or (step + 1) % REPORT_STEPS == 0:
            _report(step + 1, seconds, figures)
            figures.clear()
        if finished:
            return


def train(tokenizer: Path, seed: int, budget: Budget) -> dict[str, Weights]:
    """Returns the weights of "target" and "drafter", in 16 bits."""
    # The workers fork before CUDA starts.
    with multiprocessing.get_context("fork").Pool(max(1, min(14, (os.cpu_count() or 1) - 2))) as pool:
        batches = pool.imap(partial(_batch, tokenizer, seed, budget.batch_tokens), range(budget.steps))
        torch.manual_seed(seed)
        trainer = Trainer(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        _run(trainer, batches, budget)
    return {
        role: {name: (t.half() if t.is_floating_point() else t).detach().cpu() for name, t in weights.items()}
        for role, weights in (("target", trainer.target), ("drafter", trainer.drafter))
    }
