"""The target model's forward pass, over whole rows whose length is a multiple of the window."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from . import layer, shape
from .rounding import round_fp4, round_fp8
from .shape import INDEX_HEAD, INDEX_HEADS, WINDOW
from .weights import Weights, under

HIDDEN_SCORE = -1e30  # finite, so that a softmax over no visible rows is not NaN


@dataclass
class TargetOutput:
    logits: Tensor
    taps: Tensor  # the tapped layers' mean streams, joined
    index_loss: Tensor
    loads: list[Tensor]


def compress(w: Weights, x: Tensor, ratio: int) -> Tensor:
    values = (x @ w["kv.weight"].T).unflatten(1, (-1, ratio))
    scores = (x @ w["gate.weight"].T).unflatten(1, (-1, ratio)) + w["ape.weight"]
    if ratio == 4:
        values, scores = _overlapped(values, 0.0), _overlapped(scores, HIDDEN_SCORE)
    pooled = layer.norm((scores.softmax(2) * values).sum(2), w["norm.weight"])
    return layer.rotate(pooled, layer.rope_angles(torch.arange(0, x.shape[1], ratio, device=x.device), True))


def _overlapped(groups: Tensor, absent: float) -> Tensor:
    for_next, for_own = groups.chunk(2, -1)
    return torch.cat([functional.pad(for_next[:, :-1], (0, 0, 0, 0, 1, 0), value=absent), for_own], 2)


def index_scores(w: Weights, x: Tensor, latent: Tensor, angles: Tensor, rounded: bool) -> Tensor:
    queries = (latent @ w["indexer.attn_q_b.weight"].T).unflatten(-1, (INDEX_HEADS, INDEX_HEAD))
    queries, keys = layer.rotate(queries, angles[..., None, :]), compress(under(w, "indexer_compressor_"), x, 4)
    if rounded:
        queries, keys = round_fp4(queries), round_fp4(keys)
    matches = (queries.flatten(1, 2) @ keys.mT).relu().unflatten(1, (-1, INDEX_HEADS))
    head_weights = x @ w["indexer.proj.weight"].T * (INDEX_HEADS * INDEX_HEAD) ** -0.5
    return (head_weights[..., None] * matches).sum(-2).float()


def _selected(scores: Tensor) -> Tensor:
    # A stable sort gives ties to the lower index, as the engine does.
    best = scores.detach().sort(dim=-1, descending=True, stable=True).indices[..., : shape.INDEX_TOP_K]
    return torch.zeros_like(scores, dtype=torch.bool).scatter(-1, best, True)


def attention(w: Weights, ratio: int, rounded: bool, dense: Tensor | bool, losses: list[Tensor], x: Tensor) -> Tensor:
    """Appends the indexer's loss to `losses`: it learns to predict the attention, and trains nothing else."""

    def cached(keys: Tensor) -> Tensor:
        return round_fp8(keys) if rounded else keys

    positions = torch.arange(x.shape[1], device=x.device)
    angles = layer.rope_angles(positions, ratio > 0)
    queries, latent = layer.make_queries(w, x, angles)
    band, own = layer.band_positions(positions), positions[:, None]
    in_window = (band >= 0) & (band <= own) & (band > own - WINDOW)
    sources: list[tuple[Tensor, Tensor | None]] = [(layer.in_bands(cached(layer.make_keys(w, x, angles))), in_window)]
    if ratio:
        visible = positions[ratio - 1 :: ratio] <= own
        if ratio == 4:
            scores = torch.where(visible, index_scores(w, x.detach(), latent.detach(), angles, rounded), HIDDEN_SCORE)
            visible = visible & (_selected(scores) | dense)
        sources.append((cached(compress(under(w, "attn_compressor_"), x, ratio))[:, None], visible))
    heads, shares = layer.attend(w, queries, sources)
    if ratio == 4:
        losses.append(-(shares[1].detach().mean(-2) * scores.log_softmax(-1)).sum(-1).mean())
    return layer.project_heads(w, heads, angles)


def run_target(weights: Weights, tokens: Tensor, rounded: bool, dense: Tensor | bool = False) -> TargetOutput:
    """`rounded` turns on the caches' rounding, and `dense` attends to every ratio-4 row whatever the indexer says."""
    streams = layer.embed(weights["token_embd.weight"], tokens)
    taps = []
    losses: list[Tensor] = []
    loads: list[Tensor] = []
    for index, ratio in enumerate(shape.RATIOS):
        w = under(weights, f"blk.{index}.")
        streams = layer.run_layer(w, streams, tokens, partial(attention, w, ratio, rounded, dense, losses), loads)
        if index in shape.TAPPED_LAYERS:
            taps.append(streams.detach().mean(-2))
    logits = layer.norm(layer.collapse(weights, streams), weights["output_norm.weight"]) @ weights["output.weight"].T
    return TargetOutput(logits, torch.cat(taps, -1), torch.stack(losses).sum(), loads)
