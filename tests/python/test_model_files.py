"""One model, as the gguf package writes it in the forms that people download."""

import json
import re
import subprocess

import gguf
import numpy as np
import pytest

EARLY_NAMES = [
    (r"output_hc_(fn|base|scale)\.weight", r"hc_head_\1"),
    (r"(hc_(attn|ffn)_(fn|base|scale)|attn_sinks|ffn_gate_tid2eid)\.weight", r"\1"),
    (r"exp_probs_b\.bias", "exp_probs_b"),
    (r"attn_kv\.weight", "attn_kv_latent.weight"),
    (r"attn_compressor_(kv|gate|norm)\.weight", r"attn_compress_\1.weight"),
    (r"attn_compressor_ape\.weight", "attn_compress_ape"),
    (r"indexer_compressor_(kv|gate|norm)\.weight", r"indexer.compress_\1.weight"),
    (r"indexer_compressor_ape\.weight", "indexer.compress_ape"),
]
EARLY_FILES_LACK = [
    "attention.compress_ratios",
    "attention.compress_rope_freq_base",
    "attention.output_group_count",
    "attention.output_lora_rank",
    "hash_layer_count",
    "hyper_connection.count",
    "hyper_connection.sinkhorn_iterations",
    "hyper_connection.epsilon",
]
# Past the first group of 128, so that every compressor counts.
POSITIONS = 132


class Model:
    def __init__(self, path):
        reader = gguf.GGUFReader(path)
        self.architecture = reader.fields["general.architecture"].contents()
        self.keys = {
            name: (field.contents(), *field.types)
            for name, field in reader.fields.items()
            if not name.startswith("GGUF.") and name != "general.architecture"
        }
        self.tensors = {tensor.name: (tensor.data, tensor.tensor_type) for tensor in reader.tensors}

    def write(self, path, **split):
        writer = gguf.GGUFWriter(path, self.architecture, **split)
        for name, value in self.keys.items():
            writer.add_key_value(name, *value)
        for name, (data, kind) in self.tensors.items():
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


@pytest.fixture(scope="module")
def source(tandem, tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "tiny.gguf"
    subprocess.run([tandem, "synth", "--preset", "tiny", "--out", path], check=True)
    return path


@pytest.fixture(scope="module")
def logits(tandem):
    def run(model, *options, positions=POSITIONS):
        out = model.with_suffix(".logits")
        command = [tandem, "logits", model, "--tokens", "-", "--out", out, "--device", "cpu", "--threads", "1"]
        tokens = " ".join(str(i * 37 % 380) for i in range(positions))
        subprocess.run([*command, *(options or ["--prefill", "exact"])], input=tokens, text=True, check=True)
        values = np.fromfile(out, np.float32).reshape(positions, -1)
        assert np.isfinite(values).all()
        assert values.std() > 0
        return values

    return run


@pytest.fixture(scope="module")
def whole(source, logits):
    return logits(Model(source).write(source.with_name("whole.gguf"))).tobytes()


@pytest.mark.parametrize(("opened", "bare_first"), [(1, True), (3, False)])
def test_three_shards_give_the_same_logits(source, logits, whole, tmp_path, opened, bare_first):
    model = Model(source)
    most = len(model.tensors) // (2 if bare_first else 3) + 1
    model.write(tmp_path / "split.gguf", split_max_tensors=most, small_first_shard=bare_first)
    assert logits(tmp_path / f"split-{opened:05}-of-00003.gguf").tobytes() == whole


@pytest.fixture(scope="module")
def early_file(source):
    model = Model(source)
    for pattern, early in EARLY_NAMES:
        renamed = {re.sub(pattern, early, name): tensor for name, tensor in model.tensors.items()}
        assert renamed.keys() != model.tensors.keys()
        model.tensors = renamed
    model.keys["deepseek4.rope.freq_base_swa"] = model.keys["deepseek4.attention.compress_rope_freq_base"]
    for key in EARLY_FILES_LACK:
        del model.keys[f"deepseek4.{key}"]
    return model.write(source.with_name("early.gguf"))


def test_the_early_dialect_gives_the_same_logits(early_file, logits, whole):
    assert logits(early_file).tobytes() == whole


def test_the_early_dialect_takes_a_synthetic_drafter(tandem, source, early_file):
    def answer(model):
        options = ["--temperature", "0", "--max-tokens", "6", "--device", "cpu", "--draft", "synthetic", "--json"]
        result = json.loads(subprocess.check_output([tandem, "run", model, "-p", "Hi", "--draft-width", "3", *options]))
        return result["text"], result["draft"]["offered"]

    expected = answer(source)
    assert expected[1] > 0
    assert answer(early_file) == expected


def test_mainline_keys_give_the_same_logits(source, logits, whole, tmp_path):
    model = Model(source)
    del model.keys["deepseek4.vocab_size"]
    model.keys["deepseek4.swiglu_clamp_shexp"] = model.keys["deepseek4.swiglu_clamp_exp"]
    assert logits(model.write(tmp_path / "mainline.gguf")).tobytes() == whole


def test_a_pruned_model_computes_what_it_did_without_those_experts(source, logits, tmp_path):
    kept = 11
    model = Model(source)
    for name, (data, kind) in model.tensors.items():
        if "tid2eid" in name:
            model.tensors[name] = (data % kept, kind)
        elif "exp_probs_b" in name:
            model.tensors[name] = (np.where(np.arange(len(data)) < kept, data, np.float32(-1e9)), kind)
    expected = logits(model.write(tmp_path / "unused.gguf"), positions=12).tobytes()

    for name, (data, kind) in model.tensors.items():
        if re.search("_exps|ffn_gate_inp|exp_probs_b", name):
            model.tensors[name] = (data[:kept], kind)
    model.keys["deepseek4.expert_count"] = (kept, gguf.GGUFValueType.UINT32)
    pruned = model.write(tmp_path / "pruned.gguf")
    assert logits(pruned, positions=12).tobytes() == expected
    assert logits(pruned, "--rows", "3", positions=12).tobytes() == expected


def test_layers_may_keep_different_numbers_of_experts(source, logits, tmp_path):
    kept = {0: 16, 1: 9, 2: 16, 3: 12}

    def kept_in(name):
        return kept.get(int(name.split(".")[1]), 7)

    model = Model(source)
    for name, (data, kind) in model.tensors.items():
        if "tid2eid" in name:
            model.tensors[name] = (data % kept_in(name), kind)
        elif "exp_probs_b" in name:
            model.tensors[name] = (np.where(np.arange(len(data)) < kept_in(name), data, np.float32(-1e9)), kind)
    expected = logits(model.write(tmp_path / "unused.gguf"), positions=40).tobytes()

    for name, (data, kind) in model.tensors.items():
        if re.search("_exps|ffn_gate_inp|exp_probs_b", name):
            model.tensors[name] = (data[: kept_in(name)], kind)
    pruned, hotness = model.write(tmp_path / "pruned.gguf"), str(tmp_path / "hotness.csv")
    assert logits(pruned, "--save-hotness", hotness, positions=40).tobytes() == expected
    owners = ["--expert-device", "cpu", "--hotness", hotness]
    for options in (["--hot-experts", "3", "--rows", "4"], ["--hot-experts", "10", "--prefill", "exact"]):
        assert logits(pruned, *owners, *options, positions=40).tobytes() == expected


@pytest.mark.parametrize("owners", [[], ["--expert-device", "cpu", "--hot-experts", "3", "--threads", "2"]])
def test_a_drafter_with_another_expert_count_drafts_as_well(tandem, tmp_path, owners):
    drafter = Model(tandem.parent / "models/mini-draft.gguf")
    for name, (data, kind) in drafter.tensors.items():
        if re.search("_exps|ffn_gate_inp|exp_probs_b", name):
            unused = np.full(5, -1e9, np.float32) if "exp_probs_b" in name else data[:5]
            drafter.tensors[name] = (np.concatenate([unused, data]), kind)
    drafter.keys.pop(f"{drafter.architecture}.expert_count", None)

    def answer(draft):
        options = ["--temperature", "0", "--device", "cpu", "--draft", draft, "--draft-width", "4", "--json", *owners]
        result = json.loads(subprocess.check_output([tandem, "run", "mini", "-p", "Count from 1 to 12.", *options]))
        return result["text"], result["draft"]["offered"], result["draft"]["accepted"]

    expected = answer("mini")
    assert expected[2] > 0
    assert answer(drafter.write(tmp_path / "wider.gguf")) == expected
