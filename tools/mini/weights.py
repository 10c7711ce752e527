"""Initial weights. A model is a dictionary under its GGUF tensor names, with the dimensions in PyTorch's order."""

import torch
from torch import Tensor

from . import shape
from .shape import EXPERT_WIDTH, EXPERTS, HEAD, HEADS, INDEX_HEAD, QUERY_RANK, STREAMS, VOCABULARY, WIDTH

Weights = dict[str, Tensor]

ROUTER_BIAS = "exp_probs_b.bias"
ROUTE_TABLE = "ffn_gate_tid2eid.weight"


def under(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _prefixed(prefix: str, weights: Weights) -> Weights:
    return {prefix + name: tensor for name, tensor in weights.items()}


def _matrix(*dimensions: int, gain: float = 1.0) -> Tensor:
    return torch.randn(dimensions) * gain * dimensions[-1] ** -0.5


def _mix(base: Tensor, scales: int) -> Weights:
    fn = _matrix(len(base), STREAMS * WIDTH)
    return {"fn.weight": fn, "base.weight": base, "scale.weight": torch.full((scales,), 0.1)}


def _compressor(ratio: int, head: int) -> Weights:
    outputs = 2 * head if ratio == 4 else head
    return {
        "kv.weight": _matrix(outputs, WIDTH),
        "gate.weight": _matrix(outputs, WIDTH, gain=0.5),
        "ape.weight": 0.5 * torch.randn(ratio, outputs),
        "norm.weight": torch.ones(head),
    }


def _layer(ratio: int, hashed: bool) -> Weights:
    low_rank = shape.OUTPUT_GROUPS * shape.OUTPUT_RANK
    layer = {
        "attn_q_a.weight": _matrix(QUERY_RANK, WIDTH),
        "attn_q_a_norm.weight": torch.ones(QUERY_RANK),
        "attn_q_b.weight": _matrix(HEADS * HEAD, QUERY_RANK),
        "attn_kv.weight": _matrix(HEAD, WIDTH),
        "attn_kv_a_norm.weight": torch.ones(HEAD),
        "attn_sinks.weight": torch.zeros(HEADS),
        "attn_output_a.weight": _matrix(low_rank, HEADS * HEAD // shape.OUTPUT_GROUPS),
        "attn_output_b.weight": _matrix(WIDTH, low_rank, gain=0.2),
        "ffn_gate_inp.weight": _matrix(EXPERTS, WIDTH),
    }
    for suffix, count in (("exps", (EXPERTS,)), ("shexp", ())):
        layer[f"ffn_gate_{suffix}.weight"] = _matrix(*count, EXPERT_WIDTH, WIDTH)
        layer[f"ffn_up_{suffix}.weight"] = _matrix(*count, EXPERT_WIDTH, WIDTH)
        layer[f"ffn_down_{suffix}.weight"] = _matrix(*count, WIDTH, EXPERT_WIDTH, gain=0.2)
    for sublayer in ("attn", "ffn"):
        # The streams start unlike each other, and mostly keep to themselves.
        base = torch.cat([0.5 * torch.randn(2 * STREAMS), 2 * torch.eye(STREAMS).flatten()])
        layer |= _prefixed(f"hc_{sublayer}_", _mix(base, 3)) | {f"{sublayer}_norm.weight": torch.ones(WIDTH)}
    if hashed:
        layer[ROUTE_TABLE] = torch.rand(VOCABULARY, EXPERTS).topk(shape.EXPERTS_USED).indices.int()
    else:
        layer[ROUTER_BIAS] = torch.zeros(EXPERTS)
    if ratio:
        layer |= _prefixed("attn_compressor_", _compressor(ratio, HEAD))
    if ratio == 4:
        layer |= _prefixed("indexer_compressor_", _compressor(ratio, INDEX_HEAD))
        layer["indexer.attn_q_b.weight"] = _matrix(shape.INDEX_HEADS * INDEX_HEAD, QUERY_RANK)
        layer["indexer.proj.weight"] = _matrix(shape.INDEX_HEADS, WIDTH)
    return layer


def _stack(layers: list[Weights]) -> Weights:
    weights = _prefixed("output_hc_", _mix(torch.zeros(STREAMS), 1)) | {"output_norm.weight": torch.ones(WIDTH)}
    for index, layer in enumerate(layers):
        weights |= _prefixed(f"blk.{index}.", layer)
    return weights


def initial_target() -> Weights:
    return _stack([_layer(ratio, index < shape.HASH_LAYERS) for index, ratio in enumerate(shape.RATIOS)]) | {
        "token_embd.weight": torch.randn(VOCABULARY, WIDTH),
        "output.weight": _matrix(VOCABULARY, WIDTH, gain=0.2),
    }


def initial_drafter() -> Weights:
    return _stack([_layer(0, hashed=False) for _ in range(shape.DRAFT_LAYERS)]) | {
        "fc.weight": _matrix(WIDTH, len(shape.TAPPED_LAYERS) * WIDTH),
        "enc.output_norm.weight": torch.ones(WIDTH),
        "markov_w1.weight": 0.3 * torch.randn(VOCABULARY, shape.MARKOV_RANK),
        "markov_w2.weight": _matrix(VOCABULARY, shape.MARKOV_RANK, gain=0.2),
        "conf_proj.weight": torch.zeros(1, WIDTH + shape.MARKOV_RANK),
        "conf_proj.bias": torch.zeros(1),
    }
