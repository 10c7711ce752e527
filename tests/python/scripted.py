"""A copy of `mini` that says a given text, for replies that the real one cannot be talked into."""

import re

import gguf
import numpy as np
from protocols import EOS

DSML = "｜DSML｜"
NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
INFILL_TOKENS = ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"]


def call_text(name, *parameters):
    """Each parameter is its name, the text of its value, and whether that is marked as a string."""
    lines = [
        f'<{DSML}parameter name="{key}" string="{str(is_string).lower()}">{value}</{DSML}parameter>\n'
        for key, value, is_string in parameters
    ]
    return f'\n\n<{DSML}tool_calls>\n<{DSML}invoke name="{name}">\n{"".join(lines)}</{DSML}invoke>\n</{DSML}tool_calls>'


def spelled(text):
    """In the alphabet of byte-level BPE."""
    alphabet = gguf.vocab.bytes_to_unicode()
    return "".join(alphabet[byte] for byte in text.encode())


def write_scripted(mini_path, path, scripts, piece=7, context=4096):
    """Writes the model, and returns by each script's name the request fields that make it say that text.

    Every logit is 0, and each piece of a script has a token of its own. So biases set the order, and a penalty keeps a
    token from coming twice. A script given as a list is those pieces of plain text. The model has infill tokens too.
    """
    source = gguf.GGUFReader(mini_path)
    keys = {name: field for name, field in source.fields.items() if not name.startswith("GGUF.")}
    values = {name: field.contents() for name, field in keys.items()}
    tokens, types = values["tokenizer.ggml.tokens"], values["tokenizer.ggml.token_type"]

    def add(spelling, kind):
        tokens.append(spelling)
        types.append(kind)
        return len(tokens) - 1

    fields = {}
    for name, script in scripts.items():
        pieces = (
            script if isinstance(script, list) else re.findall(f"{DSML}|(?:(?!{DSML}).){{1,{piece}}}", script, re.S)
        )
        ids = [
            add(DSML, USER_DEFINED) if p == DSML and pieces is not script else add(spelled(p), NORMAL) for p in pieces
        ]
        biases = {str(token): 95 - rank / 10 for rank, token in enumerate([*ids, tokens.index(EOS)])}
        fields[name] = {"logit_bias": biases, "presence_penalty": 100, "temperature": 0, "think": False}
    for spelling in INFILL_TOKENS:
        add(spelling, CONTROL)
    while len(tokens) % 128:
        add(f"<unused{len(tokens)}>", CONTROL)
    values |= {"deepseek4.vocab_size": len(tokens), "deepseek4.context_length": context}

    writer = gguf.GGUFWriter(path, values.pop("general.architecture"))
    for name, value in values.items():
        writer.add_key_value(name, value, *keys[name].types)
    for tensor in source.tensors:
        data = tensor.data
        if re.search("^token_embd|^output.weight|tid2eid", tensor.name):
            data = np.resize(data, (len(tokens), *data.shape[1:])) * (tensor.name != "output.weight")
        writer.add_tensor(tensor.name, data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return fields
