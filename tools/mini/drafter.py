"""The DSpark drafter: five rows that see each other and a window of the target's taps."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from . import layer, shape
from .shape import DRAFT_BLOCK, WINDOW
from .weights import Weights, under


@dataclass
class Blocks:
    """Tensors of [batch, anchors, DRAFT_BLOCK, ...]."""

    hidden: Tensor
    base_logits: Tensor
    loads: list[Tensor]


def attention(w: Weights, context: Tensor, anchors: Tensor, x: Tensor) -> Tensor:
    context_angles = layer.rope_angles(torch.arange(context.shape[1], device=x.device), False)
    band, committed = layer.band_positions(anchors), anchors[..., None]
    in_window = (band >= 0) & (band < committed) & (band >= committed - WINDOW)
    angles = layer.rope_angles(committed + torch.arange(DRAFT_BLOCK, device=x.device), False)
    window = layer.in_bands(layer.make_keys(w, context, context_angles)), in_window[:, :, None]
    heads, _ = layer.attend(w, layer.make_queries(w, x, angles)[0], [window, (layer.make_keys(w, x, angles), None)])
    return layer.project_heads(w, heads, angles)


def run_drafter(weights: Weights, target: Weights, tokens: Tensor, taps: Tensor, anchors: Tensor) -> Blocks:
    """`anchors` holds positions, [batch, count], equally many from each window-sized block of `tokens` in turn."""
    context = layer.norm(taps @ weights["fc.weight"].T, weights["enc.output_norm.weight"])
    rows = functional.pad(tokens.gather(1, anchors)[..., None], (0, DRAFT_BLOCK - 1), value=shape.MASK_TOKEN)
    streams = layer.embed(target["token_embd.weight"].detach(), rows)
    loads: list[Tensor] = []
    for index in range(shape.DRAFT_LAYERS):
        w = under(weights, f"blk.{index}.")
        streams = layer.run_layer(w, streams, rows, partial(attention, w, context, anchors), loads)
    hidden = layer.collapse(weights, streams)
    return Blocks(hidden, layer.norm(hidden, weights["output_norm.weight"]) @ target["output.weight"].detach().T, loads)


def run_heads(weights: Weights, hidden: Tensor, base_logits: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
    """The logits with the Markov term of the `previous` tokens, and the logit of the confidence."""
    markov = functional.embedding(previous, weights["markov_w1.weight"])
    features = torch.cat([hidden, markov], -1).detach()
    confidence = functional.linear(features, weights["conf_proj.weight"], weights["conf_proj.bias"])
    return base_logits + markov @ weights["markov_w2.weight"].T, confidence[..., 0]


def draft_everywhere(weights: Weights, target: Weights, tokens: Tensor, taps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The greedy drafts, their logits and their confidences, with each position in turn as the anchor."""
    blocks = run_drafter(weights, target, tokens, taps, torch.arange(tokens.shape[1]).expand_as(tokens))
    previous, steps = tokens, []
    for row in range(DRAFT_BLOCK):
        logits, confidence = run_heads(weights, blocks.hidden[:, :, row], blocks.base_logits[:, :, row], previous)
        previous = logits.argmax(-1)
        steps.append((previous, logits, confidence.sigmoid()))
    drafts, logits, confidences = (torch.stack(parts, 2) for parts in zip(*steps, strict=True))
    return drafts, logits, confidences
