"""Muon for the inner matrices and AdamW for the rest, in a form that a CUDA graph can replay."""

from collections import defaultdict

import torch
from torch import Tensor

MUON_RATE = 0.01
MUON_MOMENTUM = 0.95
MUON_DECAY = 0.05
ADAM_RATE = 0.004
LOOKUP_RATE = 0.03
LOOKUP_TABLES = ("token_embd.weight", "markov_w1.weight", "ape.weight")
OUTPUT_HEADS = ("output.weight", "markov_w2.weight")


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, with the coefficients of Keller Jordan's Muon."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-12)).to(torch.bfloat16 if x.is_cuda else torch.float32)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Optimiser:
    def __init__(self, parameters: list[tuple[str, Tensor]]) -> None:
        self.parameters = [tensor for _, tensor in parameters]
        self.matrices: dict[torch.Size, list[Tensor]] = defaultdict(list)  # equal shapes are updated as one batch
        by_rate: dict[float, list[Tensor]] = defaultdict(list)
        for name, tensor in parameters:
            if name.endswith(LOOKUP_TABLES):
                by_rate[LOOKUP_RATE].append(tensor)
            elif name in OUTPUT_HEADS or tensor.dim() == 1 or tensor.shape[-2] < 128:
                by_rate[ADAM_RATE].append(tensor)
            else:
                self.matrices[tensor.shape].append(tensor)
        self.momenta = [torch.zeros_like(torch.stack(group)) for group in self.matrices.values()]
        device = self.parameters[0].device
        self.pace = torch.zeros((), device=device)  # the schedule's factor on every rate
        groups = [{"params": group, "peak": rate, "lr": self.pace.clone()} for rate, group in by_rate.items()]
        self.adam = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), eps=1e-10, weight_decay=0.01, fused=True, capturable=device.type == "cuda"
        )

    def step(self, loss: Tensor) -> None:
        self.adam.zero_grad()
        for group in self.matrices.values():
            for tensor in group:
                tensor.grad = None
        loss.backward()
        with torch.no_grad():
            torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
            for settings in self.adam.param_groups:
                settings["lr"].copy_(self.pace * settings["peak"])
            self.adam.step()
            for group, momentum in zip(self.matrices.values(), self.momenta, strict=True):
                self._muon_step(group, momentum)

    def _muon_step(self, group: list[Tensor], momentum: Tensor) -> None:
        gradients = torch.stack([tensor.grad for tensor in group])
        momentum.lerp_(gradients, 1 - MUON_MOMENTUM)
        rows, columns = momentum.shape[-2:]
        updates = _orthogonalised(gradients.lerp(momentum, MUON_MOMENTUM).flatten(0, -3)).reshape(momentum.shape)
        changes = (updates * max(1, rows / columns) ** 0.5 + MUON_DECAY * torch.stack(group)) * (MUON_RATE * self.pace)
        for tensor, change in zip(group, changes, strict=True):
            tensor.sub_(change)
