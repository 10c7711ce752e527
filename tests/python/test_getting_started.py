"""A first hour: a model by its quantisation, llama.cpp's options, a machine that is too small, and `connect`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import tomllib
from conftest import ROOT
from mock_hub import REPOSITORY, MockHub
from protocols import COUNT, COUNTED

FILES = [
    "config.json",
    "M-Q4_K.gguf",
    "M-Q4_K_M.gguf",
    "M-Q8_0.gguf",
    "M-IQ3_XXS.gguf",
    "UD-IQ3_XXS/M-UD-IQ3_XXS-00001-of-00002.gguf",
    "UD-IQ3_XXS/M-UD-IQ3_XXS-00002-of-00002.gguf",
    "M-Q2-old.gguf",
    "M-Q2-new.gguf",
    "dspark-M-Q8_0.gguf",
    "mmproj-Q8_0.gguf",
]


@pytest.fixture
def hub():
    hub = MockHub()
    hub.files = {name: name.encode() for name in FILES}
    yield hub
    hub.close()


@pytest.fixture
def run(tandem, hub, tmp_path):
    def run(*words, status=0, **variables):
        environment = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url, **variables}
        environment |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        result = subprocess.run(
            [tandem, *map(str, words)], env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == status, result.stderr
        assert status == 0 or result.stderr.count("\n") == 1
        return result

    return run


@pytest.mark.parametrize(
    "quant, file",
    [("Q4_K", FILES[1]), ("q4_k_m", FILES[2]), ("Q8_0", FILES[3]), ("IQ3_XXS", FILES[4]), ("UD-IQ3_XXS", FILES[5])],
)
def test_a_quantisation_is_found_in_the_listing_and_then_offline(run, quant, file):
    path = run("pull", f"{REPOSITORY}:{quant}").stdout
    assert Path(path.strip()).read_text() == file
    assert run("pull", f"hf:{REPOSITORY}:{quant}", HF_HUB_OFFLINE="1").stdout == path


@pytest.mark.parametrize("name", [":Q5_K", "/M-Q5_K.gguf", ""])
def test_a_wrong_name_lists_the_choices(run, hub, name):
    line = run("run", f"hf:{REPOSITORY}{name}", status=2).stderr
    assert "Q4_K_M (13 B)" in line and "UD-IQ3_XXS (86 B)" in line and "Q8_0 (a drafter, " in line
    assert "mmproj" not in line and hub.downloads() == []


def test_an_ambiguous_or_hostile_listing_downloads_nothing(run, hub):
    assert "M-Q2-new.gguf (13 B), M-Q2-old.gguf" in run("pull", f"{REPOSITORY}:Q2", status=2).stderr
    hub.files["../M-F16.gguf"] = b"outside"
    assert "not the path of a file" in run("pull", f"{REPOSITORY}:F16", status=2).stderr
    hub.lists = False
    assert "does not list" in run("pull", f"{REPOSITORY}:Q8_0", status=2).stderr
    assert hub.downloads() == []


def test_a_short_name_brings_its_model_and_its_drafter(run, hub):
    def listed():
        return {
            model["name"]: model for model in json.loads(run("models", "--json", "--profile", "h200").stdout)["models"]
        }

    before = listed()
    assert not any(model["downloaded"] for model in before.values()) and hub.requests == []
    assert (before["v4-q2"]["fit"], before["v41-q2"]["fit"]) == ("all on cuda:0", "cuda:0 + cpu")
    hub.aliases = ["unsloth/DeepSeek-V4-Flash-0731-GGUF", "bleysg/DeepSeek-V4-Flash-DSpark-drafter-GGUF"]
    hub.files = {
        "UD-IQ3_XXS/V4-UD-IQ3_XXS.gguf": (ROOT / "models/mini.gguf").read_bytes(),
        "DSpark-drafter-Q2K-Q8-0731.gguf": (ROOT / "models/mini-draft.gguf").read_bytes(),
        "DSpark-drafter-Q2K-Q8.gguf": b"for the preview",
    }
    assert [Path(path).name for path in run("pull", "v4-iq3", "--draft").stdout.split()] == [
        Path(name).name for name in hub.files
    ][:2]
    assert [name for name, model in listed().items() if model["downloaded"]] == ["v4-iq3"]
    assert (
        json.loads(run("plan", "v4-iq3", "--draft", "auto", "--json", HF_HUB_OFFLINE="1").stdout)["draft"] == "dspark"
    )


def test_models_says_what_a_small_machine_does(run):
    assert (
        "of experts from disk"
        in run("models", "--profile", "h200", "--device-memory", "24GiB", "--host-memory", "8GiB").stdout
    )
    assert "no: cuda:0 lacks" in run("models", "--profile", "h200", "--device-memory", "4GiB").stdout


def test_the_options_of_llama_cpp(run):
    common = ["--device", "cpu", "--no-think", "--temperature", 0]
    result = run(
        "run",
        "-ngl",
        99,
        "-c",
        256,
        "-t",
        1,
        "-n",
        -1,
        "--jinja",
        "--n-cpu-moe=3",
        "-fa",
        "on",
        "-m",
        "mini",
        "-p",
        COUNT,
        *common,
    )
    assert result.stdout.strip() == COUNTED and "context 256" in result.stderr
    assert all(f"{name} is not needed: " in result.stderr for name in ("-ngl", "--jinja", "--n-cpu-moe", "-fa"))
    cut = run("run", "--model=mini", "--ctx-size", 0, "-n", 2, "--system", "-ngl", "-p", COUNT, "--json", *common)
    assert json.loads(cut.stdout)["stop"] == "max_tokens" and "not needed" not in cut.stderr
    assert "-m needs a value" in run("run", "-m", status=2).stderr


def test_a_plan_that_does_not_fit_is_shown_with_what_is_missing(run):
    small = ["plan", "synthetic:full", "--profile", "h200", "--expert-device", "none", "--device-memory"]
    result = run(*small, "24GiB", status=2)
    assert all(word in result.stdout for word in ("weights", "KV cache", "missing")) and "does not fit" in result.stderr
    missing = json.loads(run(*small, "24GiB", "--json", status=2).stdout)["missing"]["bytes"]
    run(*small, (24 << 30) + missing)
    run(*small, (24 << 30) + missing - 1, status=2)


def test_connect_prints_the_running_servers_settings(run, serve, tmp_path):
    alias = """it's "$(false)" `x`"""
    server = serve("--max-ctx", 1234, "--alias", alias, "--api-key", "secret")
    asking = ["--url", f"{server.url}/v1/", "--api-key", "secret"]
    script = run("connect", "claude", *asking).stdout
    names = ["ANTHROPIC_MODEL", "CLAUDE_CODE_MAX_CONTEXT_TOKENS", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"]
    shown = f"/usr/bin/printenv {' '.join(names)}"
    values = subprocess.check_output(["/bin/sh", "-c", script + shown], env={"TANDEM_API_KEY": "k"}, text=True)
    assert values.splitlines() == [alias, "1234", "k", server.url]

    files = {}
    for client in ("codex", "opencode", "aider"):
        printed = run("connect", client, *asking, "--json").stdout
        assert "secret" not in printed + script
        files |= {Path(name).name: text for name, text in json.loads(printed)["files"].items()}
    codex = tomllib.loads(files["config.toml"])
    assert (codex["model"], codex["model_context_window"]) == (alias, 1234)
    assert json.loads(files[codex["model_catalog_json"]])["models"][0]["apply_patch_tool_type"] == "freeform"
    assert json.loads(files["opencode.json"])["provider"]["tandem"]["models"]["model"]["limit"]["context"] == 1234
    assert f"openai/{alias}" in json.loads(files[".aider.model.metadata.json"])
    assert list(tmp_path.iterdir()) == []

    assert "needs its key" in run("connect", "claude", "--url", server.url, status=2).stderr
    assert "choose claude, codex" in run("connect", "vim", *asking, status=2).stderr
    assert server.stop() == 0
    assert "start `tandem serve`" in run("connect", "claude", *asking, status=1).stderr
