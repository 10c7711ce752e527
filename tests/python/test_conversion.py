"""`tandem convert`, and checkpoints as MODEL: from a folder, and from a hub on loopback."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
from mock_hub import MockHub
from tiny_checkpoint import BYTE_LEVEL, EXPERT_WIDTH, HEADS, KV_HEADS, TEMPLATE, Checkpoint, header_of, save

Type = gguf.GGMLQuantizationType
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
EMBEDDING = "model.embed_tokens.weight"


class Program:
    """Runs tandem in a home of its own, so that it sees no cache, token or proxy of the user's."""

    def __init__(self, tandem, home, hub):
        self.tandem, self.home = tandem, home
        self.environment = {"HOME": str(home), "HF_ENDPOINT": hub.url}
        self.cache = home / ".cache/tandem/converted"

    def start(self, *words, disk=resource.RLIM_INFINITY):
        """A write beyond `disk` bytes of a file fails, since the child inherits Python's ignoring of SIGXFSZ."""
        return subprocess.Popen(
            [self.tandem, *words],
            env=self.environment,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            restore_signals=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (disk, disk)),
        )

    def run(self, *words, status=0, **limits):
        process = self.start(*words, **limits)
        out, log = process.communicate()
        assert process.returncode == status, log
        return out, log

    def refusal(self, *words, status=2, **limits):
        (line,) = self.run(*words, status=status, **limits)[1].splitlines()
        return line

    def converts(self, model):
        """Whether opening the model converted it."""
        out, log = self.run("inspect", model, "--tensors")
        assert "blk.1.ffn_up_exps.weight\tQ8_0" in out
        return "converted" in log

    def cached(self):
        return sorted(path for path in self.cache.glob("*/*") if path.name != "lock")


@pytest.fixture
def hub():
    hub = MockHub(GRANITE)
    hub.files = Checkpoint().files()
    yield hub
    hub.close()


@pytest.fixture
def program(tandem, tmp_path, hub):
    return Program(tandem, tmp_path, hub)


@pytest.fixture
def folder(tmp_path):
    return save(Checkpoint().files(), tmp_path / "tiny")


def expected_tensors(weights):
    def interleaved(matrix, heads):
        return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)

    tensors = {"token_embd": weights[EMBEDDING], "output_norm": weights["model.norm.weight"]}
    if "lm_head.weight" in weights:
        tensors["output"] = weights["lm_head.weight"]
    for layer in range(2):
        of = {name.split(".", 3)[3][:-7]: values for name, values in weights.items() if f"layers.{layer}." in name}
        converted = {
            "attn_norm": of["input_layernorm"],
            "attn_q": interleaved(of["self_attn.q_proj"], HEADS),
            "attn_k": interleaved(of["self_attn.k_proj"], KV_HEADS),
            "attn_v": of["self_attn.v_proj"],
            "attn_output": of["self_attn.o_proj"],
            "ffn_norm": of["post_attention_layernorm"],
            "ffn_gate_inp": of["block_sparse_moe.router.layer"],
            "ffn_gate_exps": of["block_sparse_moe.input_linear"][:, :EXPERT_WIDTH],
            "ffn_up_exps": of["block_sparse_moe.input_linear"][:, EXPERT_WIDTH:],
            "ffn_down_exps": of["block_sparse_moe.output_linear"],
        }
        tensors |= {f"blk.{layer}.{name}": values for name, values in converted.items()}
    return {f"{name}.weight": np.ascontiguousarray(values) for name, values in tensors.items()}


def keys_of(program, checkpoint, more_files=None):
    folder = save(checkpoint.files() | (more_files or {}), program.home / "tiny")
    program.run("convert", folder, "-o", "out.gguf")
    return {key: field.contents() for key, field in gguf.GGUFReader(program.home / "out.gguf").fields.items()}


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.BF16])
@pytest.mark.parametrize(
    ("dtype", "shards", "changes"),
    # The last one's embedding spans several of the writer's pieces, which start in the middle of a row.
    [("BF16", 1, {}), ("F16", 3, {"tie_word_embeddings": False}), ("F32", 1, {"vocab_size": 70_000})],
)
def test_tensors_have_the_bytes_of_the_gguf_package(program, tmp_path, kind, dtype, shards, changes):
    checkpoint = Checkpoint(**changes)
    weights = checkpoint.weights(dtype)
    weights[EMBEDDING][0, :96] = [0] * 32 + [127, 0.5, -0.5, 1.5, -2.5] + [0] * 27 + [2**-14] * 32
    folder = save(checkpoint.files(weights, dtype, shards), tmp_path / "tiny")
    program.run("convert", folder, "-o", "out.gguf", "--type", kind.name.lower())

    written = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "out.gguf").tensors}
    expected = expected_tensors(weights)
    assert written.keys() == expected.keys()
    for name, values in expected.items():
        wanted = Type.F32 if "norm" in name or "gate_inp" in name else kind
        assert (written[name].tensor_type, tuple(written[name].shape[::-1])) == (wanted, values.shape), name
        assert written[name].data.tobytes() == gguf.quantize(values, wanted).tobytes(), name
    assert not program.cached()


def test_the_keys_describe_the_model_and_its_tokenizer(program):
    keys = keys_of(program, Checkpoint())
    of_model = {key.removeprefix("granitemoe."): value for key, value in keys.items() if key.startswith("granitemoe.")}
    assert of_model == {
        "block_count": 2,
        "context_length": 512,
        "embedding_length": 128,
        "feed_forward_length": 32,
        "vocab_size": 265,
        "expert_count": 4,
        "expert_used_count": 2,
        "attention.head_count": 2,
        "attention.head_count_kv": 1,
        "attention.layer_norm_rms_epsilon": np.float32(1e-6),
        "attention.scale": 0.015625,
        "rope.dimension_count": 64,
        "rope.freq_base": 1500000,
        "embedding_scale": 12,
        "residual_scale": 0.25,
        "logit_scale": 6,
    }
    assert [keys[f"general.{key}"] for key in ("architecture", "name", "file_type")] == ["granitemoe", "tiny", 7]
    of_text = {key.removeprefix("tokenizer.ggml."): value for key, value in keys.items()}
    assert of_text["tokens"][258:] == [
        "abc", "<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>", "<plain>", "[PAD263]", "[PAD264]",
    ]  # fmt: skip
    assert of_text["token_type"] == [3] + [1] * 258 + [3, 3, 3, 4, 5, 5]
    assert (of_text["model"], of_text["pre"], of_text["merges"]) == ("gpt2", "gpt-2", ["a b", "ab c"])
    assert [of_text[f"{role}_token_id"] for role in ("bos", "eos", "padding")] == [0, 0, 262]
    assert (of_text["add_bos_token"], keys["tokenizer.chat_template"]) == (False, TEMPLATE)


def test_newer_forms_of_a_checkpoint_convert(program):
    checkpoint = Checkpoint(rope_theta=None, rope_parameters={"rope_type": "default", "rope_theta": 5000})
    digits = {"type": "Digits", "individual_digits": True}
    checkpoint.tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [digits, BYTE_LEVEL]}
    resaved = checkpoint.text_files()["config.json"].decode().encode("utf-16")
    keys = keys_of(program, checkpoint, {"chat_template.jinja": b"own file", "config.json": resaved})
    assert (keys["granitemoe.rope.freq_base"], keys["tokenizer.ggml.pre"]) == (5000, "refact")
    assert keys["tokenizer.chat_template"] == "own file"


def test_a_bad_checkpoint_gets_one_line_and_leaves_nothing(program, tmp_path):
    good, weights, normalising = Checkpoint(), Checkpoint().weights(), Checkpoint()
    whole = good.files()["model.safetensors"]
    normalising.tokenizer["normalizer"] = {"type": "NFC"}
    index = "model.safetensors.index.json"
    for files, cause in [
        ({"model.safetensors": whole[:100]}, "model.safetensors: truncated: it ends after 100 bytes"),
        ({"model.safetensors": whole[:-1]}, "model.safetensors: truncated: it has"),
        ({"model.safetensors": b"\xff" * 8 + whole[8:]}, "its header claims 18446744073709551615 bytes"),
        ({"config.json": b"{"}, "config.json: not valid UTF-8 JSON"),
        (Checkpoint(model_type="llama").files(), "'llama' is not supported; Tandem converts checkpoints of granitemoe"),
        (Checkpoint(rope_scaling={"type": "yarn"}).files(), "rope_scaling scales the positions"),
        (Checkpoint(attention_bias=True).files(), "attention_bias must be false"),
        (Checkpoint(vocab_size=260).files(), "tokenizer.json: added_tokens[2].id must be an integer from 0 to 259"),
        (Checkpoint(num_hidden_layers=3).text_files(), "lacks the tensor model.layers.2.input_layernorm.weight"),
        (Checkpoint(num_hidden_layers=1).text_files(), "has the tensor model.layers.1."),
        (Checkpoint(vocab_size=300).text_files(), "has the shape 265 x 128, but config.json implies 300 x 128"),
        (normalising.text_files(), "a normalizer is not supported"),
        (good.files(weights | {EMBEDDING: weights[EMBEDDING] * np.inf}), "has a weight that is not finite"),
        ({index: b'{"weight_map": {"a": "../m.safetensors"}}'}, "must be the name of a .safetensors file in this"),
        ({index: b'{"weight_map": {"a": "m.safetensors"}}'}, "m.safetensors: No such file"),
    ]:
        folder = save(good.files() | files, tmp_path / "bad")
        assert cause in program.refusal("convert", folder, "-o", "out.gguf")
        assert cause in program.refusal("inspect", folder)
        assert not list(tmp_path.glob("out.gguf*")) and not program.cached()
        shutil.rmtree(folder)


def test_convert_refuses_bad_arguments(program, folder):
    for words, cause in [
        (["mini", "-o", "out"], "mini is not a safetensors checkpoint"),
        ([f"hf:{GRANITE}/m.gguf", "-o", "out"], "is not a safetensors checkpoint"),
        ([".", "-o", "out"], "is a directory without config.json"),
        (["granite", "-o", "out", "--type", "q4_k"], "--type takes q8_0 or bf16"),
        ([folder, "-o", folder / "model.safetensors"], "is a file of the checkpoint"),
        ([folder, "-o", "absent/out"], "cannot write absent/out"),
    ]:
        assert cause in program.refusal("convert", *words)


def test_a_folder_is_converted_once_and_again_when_it_or_the_converter_changes(program, folder):
    assert program.converts(folder)
    assert not program.converts("tiny/")
    (first,) = program.cached()
    before = first.read_bytes()
    save(Checkpoint().files(Checkpoint().weights(seed=2)), folder)
    assert program.converts(folder)
    (second,) = program.cached()
    assert second.read_bytes() != before

    second.rename(second.with_name(second.name.replace("v1-", "v0-")))
    second.with_name("v0-killed.gguf.partial").write_text("left by a killed run")
    assert program.converts(folder)
    assert program.cached() == [second]


def test_a_short_name_is_downloaded_once_and_then_needs_no_hub(program, hub, tmp_path):
    hub.files = Checkpoint().files(shards=2)
    (tmp_path / "granite").mkdir()  # a folder without a checkpoint does not hide the name
    assert program.converts("granite")
    assert len(hub.downloads()) == len(hub.files)
    hub.requests = []
    assert not program.converts(f"hf:{GRANITE}")
    program.run("convert", "granite", "-o", "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == program.cached()[0].read_bytes()
    shutil.rmtree(tmp_path / ".cache/huggingface")
    assert not program.converts("granite")
    assert not hub.requests


def test_pull_converts_again_only_for_new_weights(program, hub):
    first = Path(program.run("pull", "granite")[0].strip())
    hub.commit, hub.requests = "b" * 40, []
    assert program.run("pull", GRANITE) == (f"{first}\n", "")
    hub.commit, hub.files = "c" * 40, Checkpoint().files(Checkpoint().weights(seed=2))
    second = Path(program.run("pull", f"hf:{GRANITE}")[0].strip())
    assert program.cached() == [second] != [first]
    assert len(hub.downloads()) == 1


def test_an_unsupported_architecture_is_refused_before_its_weights_are_downloaded(program, hub):
    hub.files = Checkpoint(model_type="mixtral").files()
    assert "'mixtral' is not supported; Tandem converts checkpoints of granitemoe" in program.refusal("run", "granite")
    assert not [path for _, _, path, _ in hub.requests if path.endswith(".safetensors")]


def test_without_a_network_the_line_says_so(program, hub):
    hub.close()
    assert f"cannot reach the hub to download {GRANITE}" in program.refusal("run", "granite", status=1)
    program.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE forbids a download" in program.refusal("run", "granite")


def test_a_full_disk_stops_a_download_which_then_resumes(program, hub):
    assert "cannot write" in program.run("pull", "granite", status=1, disk=100_000)[1].splitlines()[-1]
    hub.requests = []
    assert program.converts("granite")
    assert hub.downloads() == ["bytes=100000-"]


def test_a_full_disk_stops_a_conversion_which_then_needs_no_download(program, hub):
    program.run("convert", "granite", "-o", "out.gguf")
    hub.requests = []
    assert "cannot write" in program.refusal("inspect", "granite", status=1, disk=100_000)
    assert not program.cached()
    assert program.converts("granite")
    assert not hub.requests


def interrupt_when(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    process.send_signal(signal.SIGINT)
    log = process.communicate()[1].splitlines()
    assert process.returncode == 1 and log[-1].startswith("tandem: interrupted")


def test_ctrl_c_stops_a_stalled_download_which_then_resumes(program, hub, tmp_path):
    hub.breaks_after, hub.stalls_until = 100_000, threading.Event()
    blobs = tmp_path / ".cache/huggingface/hub" / f"models--{GRANITE.replace('/', '--')}" / "blobs"
    partial = blobs / f"{hub.checksum('model.safetensors')}.incomplete"
    interrupt_when(lambda: partial.exists() and partial.stat().st_size == 100_000, program.start("run", "granite"))
    hub.stalls_until.set()
    hub.breaks_after, hub.requests = None, []
    assert program.converts("granite")
    assert hub.downloads() == ["bytes=100000-"]


def test_ctrl_c_stops_a_conversion_and_leaves_nothing(program, tmp_path):
    large = Checkpoint(hidden_size=512, intermediate_size=65536)  # 1.6 GB of zeros, in a sparse file
    header, data_bytes = header_of(large.shapes(), "BF16")
    folder = save(large.text_files() | {"model.safetensors": header}, tmp_path / "large")
    os.truncate(folder / "model.safetensors", len(header) + data_bytes)
    interrupt_when(program.cached, program.start("inspect", folder))
    assert not program.cached()


def test_two_processes_download_and_convert_once(program, hub):
    processes = [program.start("pull", "granite") for _ in range(2)]
    (first, first_log), (second, second_log) = (process.communicate() for process in processes)
    assert [process.returncode for process in processes] == [0, 0], first_log + second_log
    assert first == second and (first_log + second_log).count("tandem: converted") == 1
    assert len(hub.downloads()) == len(hub.files)


def test_it_waits_for_another_conversion_of_the_same_checkpoint(program, folder):
    program.converts(folder)
    (converted,) = program.cached()
    aside = converted.rename(program.home / "aside")
    with converted.with_name("lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = program.start("inspect", folder, "--tensors")
        assert "waiting for another conversion of tiny" in process.stderr.readline()
        aside.rename(converted)
    assert (process.communicate()[1], process.returncode) == ("", 0)
