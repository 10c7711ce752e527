"""The parts of a layer that the model and the drafter have in common."""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from . import shape
from .rounding import straight_through
from .shape import EPSILON, HEAD, HEADS, ROPE, STREAMS, WINDOW
from .weights import ROUTE_TABLE, ROUTER_BIAS, Weights, under

DIFFERENTIATED_SINKHORN_ROUNDS = 2


def norm(x: Tensor, weight: Tensor | None = None) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, EPSILON)


@cache
def _frequencies(compressed: bool, device: torch.device) -> Tensor:
    pairs = ROPE // 2
    index = torch.arange(pairs, dtype=torch.float64)
    if not compressed:
        return (shape.ROPE_BASE ** (-index / pairs)).float().to(device)

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(shape.YARN_CONTEXT / (2 * math.pi * times), shape.COMPRESSED_ROPE_BASE)

    low, high = math.floor(pair_that_turns(shape.YARN_BETA_FAST)), math.ceil(pair_that_turns(shape.YARN_BETA_SLOW))
    ramp = ((index - low) / (high - low)).clamp(0, 1)
    return (shape.COMPRESSED_ROPE_BASE ** (-index / pairs) * (1 - ramp + ramp / shape.YARN_FACTOR)).float().to(device)


def rope_angles(positions: Tensor, compressed: bool) -> Tensor:
    return positions[..., None] * _frequencies(compressed, positions.device)


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    plain, tail = x.split([x.shape[-1] - ROPE, ROPE], -1)
    a, b = tail.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([plain, torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2).to(x.dtype)], -1)


def make_queries(w: Weights, x: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """The heads' queries, and the low-rank vector that they come from."""
    latent = norm(x @ w["attn_q_a.weight"].T, w["attn_q_a_norm.weight"])
    heads = (latent @ w["attn_q_b.weight"].T).unflatten(-1, (HEADS, HEAD))
    return rotate(norm(heads), angles[..., None, :]), latent


def make_keys(w: Weights, x: Tensor, angles: Tensor) -> Tensor:
    return rotate(norm(x @ w["attn_kv.weight"].T, w["attn_kv_a_norm.weight"]), angles)


def in_bands(keys: Tensor) -> Tensor:
    """Each window-sized block of [batch, length, HEAD] after the block before it: all that its positions can see."""
    blocks = keys.unflatten(1, (-1, WINDOW))
    return torch.cat([blocks.roll(1, 1), blocks], 2)


def band_positions(positions: Tensor) -> Tensor:
    """The positions of the keys in each position's band. Negative ones do not exist."""
    return (positions // WINDOW - 1)[..., None] * WINDOW + torch.arange(2 * WINDOW, device=positions.device)


def attend(w: Weights, queries: Tensor, sources: list[tuple[Tensor, Tensor | None]]) -> tuple[Tensor, list[Tensor]]:
    """One softmax over the sink and all sources. Returns the heads' outputs, and each source's probabilities.

    A source is keys of [batch, groups, count, HEAD], each group of which serves an equal run of the queries, and a
    mask of the keys that each query sees.
    """
    scores = []
    for keys, visible in sources:
        score = (queries.reshape(*keys.shape[:2], -1, HEAD) @ (keys * HEAD**-0.5).mT).view(*queries.shape[:-1], -1)
        scores.append(score if visible is None else torch.where(visible[..., None, :], score, -math.inf))
    scores.append(w["attn_sinks.weight"][:, None].expand(*queries.shape[:-1], 1))
    shares = list(torch.cat(scores, -1).softmax(-1).split([score.shape[-1] for score in scores], -1))[:-1]
    outputs = [
        (share.contiguous().view(*keys.shape[:2], -1, keys.shape[2]) @ keys).view(queries.shape)
        for share, (keys, _) in zip(shares, sources, strict=True)
    ]
    return sum(outputs[1:], outputs[0]), shares


def project_heads(w: Weights, heads: Tensor, angles: Tensor) -> Tensor:
    groups = rotate(heads, -angles[..., None, :]).flatten(-2).unflatten(-1, (shape.OUTPUT_GROUPS, -1))
    slices = w["attn_output_a.weight"].unflatten(0, (shape.OUTPUT_GROUPS, -1))
    return torch.einsum("...gi,goi->...go", groups, slices).flatten(-2) @ w["attn_output_b.weight"].T


def _swiglu(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    limit = shape.SWIGLU_CLAMP
    gated = functional.silu(functional.hardtanh(x @ gate.T, torch.finfo(x.dtype).min, limit))
    return gated * functional.hardtanh(x @ up.T, -limit, limit)


def run_experts(w: Weights, x: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and the share of tokens that chose each expert.

    Every expert runs on every token, most with a weight of zero: fixed shapes let a step replay as one CUDA graph.
    """
    scores = functional.softplus((x @ w["ffn_gate_inp.weight"].T).float()).clamp(min=1e-30).sqrt()
    if ROUTE_TABLE in w:
        routes = w[ROUTE_TABLE][tokens].long()
    else:
        routes = (scores + w[ROUTER_BIAS]).topk(shape.EXPERTS_USED).indices
    chosen = torch.zeros_like(scores).scatter(-1, routes, 1.0)
    shares = shape.ROUTE_SCALE * functional.normalize(scores * chosen, p=1, dim=-1)
    hidden = _swiglu(x, w["ffn_gate_exps.weight"].flatten(0, 1), w["ffn_up_exps.weight"].flatten(0, 1))
    hidden = (hidden.unflatten(-1, (shape.EXPERTS, -1)) * shares[..., None].to(x.dtype)).flatten(-2)
    routed = hidden @ w["ffn_down_exps.weight"].mT.flatten(0, 1)
    shared = _swiglu(x, w["ffn_gate_shexp.weight"], w["ffn_up_shexp.weight"]) @ w["ffn_down_shexp.weight"].T
    return shared + routed, chosen.flatten(0, -2).mean(0)


def _sinkhorn(logits: Tensor) -> Tensor:
    def balanced(matrix: Tensor, axes: tuple[int, ...]) -> Tensor:
        for axis in axes:
            matrix = matrix / (matrix.sum(axis, keepdim=True) + EPSILON)
        return matrix

    # The later rounds change little, and their backward pass would be most of a step's kernels.
    early = balanced(logits.softmax(-1) + EPSILON, (-2,) + (-1, -2) * (DIFFERENTIATED_SINKHORN_ROUNDS - 1))
    late = balanced(early.detach(), (-1, -2) * (shape.SINKHORN_ROUNDS - DIFFERENTIATED_SINKHORN_ROUNDS))
    return straight_through(early, late)


def _mixing_logits(mix: Weights, streams: Tensor) -> list[Tensor]:
    sizes = [STREAMS, STREAMS, STREAMS * STREAMS][: len(mix["scale.weight"])]
    parts = (norm(streams.flatten(-2)) @ mix["fn.weight"].T).float().split(sizes, -1)
    bases = mix["base.weight"].split(sizes)
    return [scale * part + base for scale, part, base in zip(mix["scale.weight"], parts, bases, strict=True)]


def _read(streams: Tensor, logits: Tensor) -> Tensor:
    return ((logits.sigmoid() + EPSILON).to(streams.dtype)[..., None] * streams).sum(-2)


def _connect(w: Weights, name: str, streams: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
    read, write, carry = _mixing_logits(under(w, f"hc_{name}_"), streams)
    y = sublayer(norm(_read(streams, read), w[f"{name}_norm.weight"]))
    carried = _sinkhorn(carry.unflatten(-1, (STREAMS, STREAMS))).to(y.dtype).mT @ streams
    return torch.addcmul(carried, (2 * write.sigmoid()).to(y.dtype)[..., None], y[..., None, :])


def run_layer(
    w: Weights, streams: Tensor, tokens: Tensor, attention: Callable[[Tensor], Tensor], loads: list[Tensor]
) -> Tensor:
    """Appends the experts' load to `loads` if the layer routes by score."""

    def experts(x: Tensor) -> Tensor:
        y, load = run_experts(w, x, tokens)
        if ROUTER_BIAS in w:
            loads.append(load)
        return y

    return _connect(w, "ffn", _connect(w, "attn", streams, attention), experts)


def embed(table: Tensor, tokens: Tensor) -> Tensor:
    return torch.stack([functional.embedding(tokens, table)] * STREAMS, -2)


def collapse(weights: Weights, streams: Tensor) -> Tensor:
    return _read(streams, _mixing_logits(under(weights, "output_hc_"), streams)[0])
