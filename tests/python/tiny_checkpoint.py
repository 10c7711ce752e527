"""Writes a tiny Granite checkpoint, as transformers would save it."""

import json
import math
import struct

import numpy as np

WIDTH, HEADS, KV_HEADS, EXPERTS, EXPERT_WIDTH = 128, 2, 1, 4, 32
TEMPLATE = "{{ '<|start_of_role|>' }}"
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}


def byte_tokens():
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [chr(code) for code in [*printable, *range(256, 512 - len(printable))]]


def as_bfloat(values):
    return (values.view(np.uint32) >> 16).astype(np.uint16)


class Checkpoint:
    """Tests change the members, and then call `files` or `save`."""

    def __init__(self, **changes):
        tokens = ["<|end_of_text|>", *byte_tokens(), "ab", "abc"]
        added = [(0, tokens[0], True), (259, "<|start_of_role|>", True), (260, "<|end_of_role|>", True)]
        added += [(261, "<|tool_call|>", False), (262, "<plain>", False)]
        self.config = {
            "model_type": "granitemoe",
            "hidden_size": WIDTH,
            "intermediate_size": EXPERT_WIDTH,
            "num_hidden_layers": 2,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "num_local_experts": EXPERTS,
            "num_experts_per_tok": 2,
            "max_position_embeddings": 512,
            "vocab_size": 265,
            "tie_word_embeddings": True,
            "rope_scaling": None,
            "rope_theta": 1500000.0,
            "attention_multiplier": 0.015625,
            "embedding_multiplier": 12.0,
            "residual_multiplier": 0.25,
            "logits_scaling": 6.0,
        } | changes
        self.tokenizer = {
            "added_tokens": [{"id": id, "content": text, "special": special} for id, text, special in added],
            "pre_tokenizer": BYTE_LEVEL,
            "model": {
                "type": "BPE",
                "vocab": {token: id for id, token in enumerate(tokens)},
                "merges": [["a", "b"], "ab c"],
            },
        }
        self.tokenizer_config = {
            "bos_token": "<|end_of_text|>",
            "eos_token": {"content": "<|end_of_text|>"},
            "pad_token": "<plain>",
            "add_bos_token": False,
            "chat_template": TEMPLATE,
        }

    def shapes(self):
        width, inner = self.config["hidden_size"], self.config["intermediate_size"]
        kv_width = width // self.config["num_attention_heads"] * self.config["num_key_value_heads"]
        of_layer = {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (kv_width, width),
            "self_attn.v_proj": (kv_width, width),
            "self_attn.o_proj": (width, width),
            "block_sparse_moe.router.layer": (EXPERTS, width),
            "block_sparse_moe.input_linear": (EXPERTS, 2 * inner, width),
            "block_sparse_moe.output_linear": (EXPERTS, width, inner),
        }
        shapes = {"model.embed_tokens.weight": (self.config["vocab_size"], width), "model.norm.weight": (width,)}
        if not self.config["tie_word_embeddings"]:
            shapes["lm_head.weight"] = shapes["model.embed_tokens.weight"]
        for layer in range(self.config["num_hidden_layers"]):
            shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in of_layer.items()}
        return shapes

    def weights(self, dtype="BF16", seed=1):
        """Returns float32 values that `dtype` holds exactly."""
        random = np.random.default_rng(seed)
        weights = {name: random.standard_normal(shape, np.float32) / 8 for name, shape in self.shapes().items()}
        for values in weights.values():
            if dtype == "BF16":
                values.view(np.uint32)[...] &= 0xFFFF0000
            elif dtype == "F16":
                values[...] = values.astype(np.float16)
        return weights

    def text_files(self):
        parts = {"config": self.config, "tokenizer": self.tokenizer, "tokenizer_config": self.tokenizer_config}
        return {f"{name}.json": json.dumps(part).encode() for name, part in parts.items()}

    def files(self, weights=None, dtype="BF16", shards=1):
        weights = weights or self.weights(dtype)
        if shards == 1:
            return self.text_files() | {"model.safetensors": safetensors(weights, dtype)}
        places = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(weights)}
        files = self.text_files() | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}
        for shard in set(places.values()):
            files[shard] = safetensors({name: weights[name] for name in weights if places[name] == shard}, dtype)
        return files


def header_of(shapes, dtype):
    """Returns the start of a safetensors file, and the size of the data that follows it."""
    entries, end = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * (4 if dtype == "F32" else 2)
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    return struct.pack("<Q", len(text)) + text, end


def safetensors(weights, dtype):
    encode = {"BF16": as_bfloat, "F16": np.float16, "F32": np.float32}[dtype]
    header, _ = header_of({name: values.shape for name, values in weights.items()}, dtype)
    return header + b"".join(encode(values).tobytes() for values in weights.values())


def save(files, folder):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder
