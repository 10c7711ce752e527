"""The FP8 and FP4 rounding of the caches. Gradients pass straight through it."""

from functools import cache

import torch
from torch import Tensor

from .shape import INDEX_HEAD, ROPE


def straight_through(x: Tensor, value: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `x`."""
    return value.detach().to(x.dtype) + (x - x.detach())


def _scaled_blocks(x: Tensor, block: int, largest: float, floor: float) -> tuple[Tensor, Tensor]:
    blocks = x.detach().float().unflatten(-1, (-1, block))
    scale = (blocks.abs().amax(-1, keepdim=True).clamp(min=floor) / largest).log2().ceil().exp2()
    return blocks / scale, scale


def round_fp8(key: Tensor) -> Tensor:
    scaled, scale = _scaled_blocks(key[..., :-ROPE], 64, 448, 1e-4)
    rounded = (scaled.to(torch.float8_e4m3fn).float() * scale).flatten(-2).to(key.dtype)
    return straight_through(key, torch.cat([rounded, key[..., -ROPE:]], -1))


@cache
def _hadamard(device: torch.device, dtype: torch.dtype) -> Tensor:
    signs = [[(-1) ** (a & b).bit_count() for b in range(INDEX_HEAD)] for a in range(INDEX_HEAD)]
    return (torch.tensor(signs) * INDEX_HEAD**-0.5).to(device, dtype)


def round_fp4(x: Tensor) -> Tensor:
    x = x @ _hadamard(x.device, x.dtype)
    scaled, scale = _scaled_blocks(x, 32, 6, 1e-30)
    step = torch.where(scaled.abs() < 2, 0.5, torch.where(scaled.abs() < 4, 1.0, 2.0))
    return straight_through(x, ((scaled / step).round() * step * scale).flatten(-2))
