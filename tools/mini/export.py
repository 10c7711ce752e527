"""Writes the two GGUF files, and reads their weights back."""

import json
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np
import torch
from tokenizers import Tokenizer

from . import chat, shape
from .quantise import Type, quantise
from .tokenizer import CONTROL_TOKENS, MARKUP_TOKENS
from .weights import ROUTE_TABLE, Weights

NAME = "Tandem mini"
MAX_BYTES = 20_000_000
SQRT_SOFTPLUS_GATING = 4

# The first entry whose text is in a matrix's name gives its type.
SENSITIVE_TYPES = {"hc_": Type.F16, "ape": Type.F16, "gate_inp": Type.F16, "proj": Type.F16}
TARGET_TYPES = SENSITIVE_TYPES | {"down_exps": Type.Q2_K, "exps": Type.Q4_K, "": Type.Q8_0}
DRAFTER_TYPES = SENSITIVE_TYPES | {"exps": Type.Q2_K, "fc": Type.Q8_0, "attn_kv": Type.Q8_0, "": Type.Q4_K}

Key = bool | int | float | str | list[int] | list[float]


def _layer_keys(ratios: tuple[int, ...], hash_layers: int) -> dict[str, Key]:
    return {
        "block_count": len(ratios),
        "context_length": shape.CONTEXT,
        "embedding_length": shape.WIDTH,
        "vocab_size": shape.VOCABULARY,
        "attention.head_count": shape.HEADS,
        "attention.head_count_kv": 1,
        "attention.key_length": shape.HEAD,
        "attention.value_length": shape.HEAD,
        "attention.q_lora_rank": shape.QUERY_RANK,
        "attention.output_group_count": shape.OUTPUT_GROUPS,
        "attention.output_lora_rank": shape.OUTPUT_RANK,
        "attention.sliding_window": shape.WINDOW,
        "attention.compress_ratios": list(ratios),
        "attention.layer_norm_rms_epsilon": shape.EPSILON,
        "rope.dimension_count": shape.ROPE,
        "rope.freq_base": shape.ROPE_BASE,
        "expert_count": shape.EXPERTS,
        "expert_used_count": shape.EXPERTS_USED,
        "expert_shared_count": 1,
        "expert_feed_forward_length": shape.EXPERT_WIDTH,
        "expert_gating_func": SQRT_SOFTPLUS_GATING,
        "expert_weights_scale": shape.ROUTE_SCALE,
        "expert_weights_norm": True,
        "hash_layer_count": hash_layers,
        "swiglu_clamp_exp": [shape.SWIGLU_CLAMP] * len(ratios),
        "swiglu_clamp_shexp": [shape.SWIGLU_CLAMP] * len(ratios),
        "hyper_connection.count": shape.STREAMS,
        "hyper_connection.sinkhorn_iterations": shape.SINKHORN_ROUNDS,
        "hyper_connection.epsilon": shape.EPSILON,
    }


COMPRESSION_KEYS: dict[str, Key] = {
    "attention.indexer.head_count": shape.INDEX_HEADS,
    "attention.indexer.key_length": shape.INDEX_HEAD,
    "attention.indexer.top_k": shape.INDEX_TOP_K,
    "attention.compress_rope_freq_base": shape.COMPRESSED_ROPE_BASE,
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": shape.YARN_FACTOR,
    "rope.scaling.original_context_length": shape.YARN_CONTEXT,
    "rope.scaling.yarn_beta_fast": shape.YARN_BETA_FAST,
    "rope.scaling.yarn_beta_slow": shape.YARN_BETA_SLOW,
}


def _start(path: Path, architecture: str, keys: dict[str, Key]) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(NAME)
    adders: dict[type, Callable[[str, Key], None]] = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in keys.items():
        adders[type(value)](f"{architecture}.{key}", value)
    return writer


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Tokenizer) -> None:
    tokens = [tokenizer.id_to_token(index) for index in range(shape.VOCABULARY)]
    types = dict.fromkeys(CONTROL_TOKENS, gguf.TokenType.CONTROL)
    types |= dict.fromkeys(MARKUP_TOKENS, gguf.TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("joyai-llm")
    writer.add_token_list(tokens)
    writer.add_token_types([int(types.get(token, gguf.TokenType.NORMAL)) for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_bos_token_id(tokens.index(chat.BOS))
    writer.add_eos_token_id(tokens.index(chat.EOS))
    writer.add_pad_token_id(tokens.index(chat.EOS))
    writer.add_add_bos_token(False)
    writer.add_add_eos_token(False)


def _add_weights(writer: gguf.GGUFWriter, weights: Weights, types: dict[str, gguf.GGMLQuantizationType]) -> None:
    for name, tensor in weights.items():
        if name.endswith(ROUTE_TABLE):
            writer.add_tensor(name, tensor.numpy())
        else:
            kind = Type.F32 if tensor.dim() == 1 else next(kind for text, kind in types.items() if text in name)
            writer.add_tensor(name, quantise(tensor.float().numpy(), kind), raw_dtype=kind)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def export(checkpoint: dict[str, Weights], tokenizer: Tokenizer, target: Path, drafter: Path) -> None:
    writer = _start(target, "deepseek4", _layer_keys(shape.RATIOS, shape.HASH_LAYERS) | COMPRESSION_KEYS)
    _add_tokenizer(writer, tokenizer)
    _add_weights(writer, checkpoint["target"], TARGET_TYPES)
    finish(writer)

    # This dialect names a tap by the layer that it is the input of.
    drafting: dict[str, Key] = {"block_size": shape.DRAFT_BLOCK, "target_layers": [i + 1 for i in shape.TAPPED_LAYERS]}
    writer = _start(drafter, "dflash", _layer_keys((0,) * shape.DRAFT_LAYERS, 0) | drafting)
    writer.add_mask_token_id(shape.MASK_TOKEN)
    _add_weights(writer, checkpoint["drafter"], DRAFTER_TYPES)
    finish(writer)

    size = target.stat().st_size + drafter.stat().st_size
    if size > MAX_BYTES:
        raise SystemExit(f"the two files take {size} bytes, and the limit is {MAX_BYTES}")


def read_weights(path: Path) -> Weights:
    """Dequantised to float32 by the gguf package, which thereby checks the quantisers' layouts."""
    return {
        tensor.name: torch.from_numpy(
            np.array(
                tensor.data if tensor.tensor_type == Type.I32 else gguf.dequantize(tensor.data, tensor.tensor_type)
            )
        )
        for tensor in gguf.GGUFReader(path).tensors
    }
