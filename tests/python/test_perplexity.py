"""`tandem perplexity`, against NumPy on the logits that `tandem logits` writes."""

import json
import subprocess

import numpy as np
import pytest

TEXT = "".join(f"The fox counts {n}, {n + 1}, {n + 2} and then goes home.\n" for n in range(12))


@pytest.fixture
def run(tandem, tmp_path):
    (tmp_path / "text").write_text(TEXT)

    def call(*words, stdin=None):
        return subprocess.run([tandem, *words], input=stdin, capture_output=True, text=True, cwd=tmp_path, check=False)

    return call


def figures(run, *options):
    result = run("perplexity", "mini", "text", "--json", "--device", "cpu", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def log_probabilities(run, folder, tokens, window, *options):
    rows = []
    for start in range(0, len(tokens), window):
        (folder / "ids").write_text(json.dumps([0, *tokens[start : start + window][:-1]]))
        run("logits", "mini", "--tokens", "ids", "--out", "logits", "--device", "cpu", *options).check_returncode()
        rows.append(np.fromfile(folder / "logits", np.float32).reshape(-1, 1920).astype(np.float64))
    logits = np.concatenate(rows)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def test_figures_match_numpy(run, tmp_path):
    tokens = json.loads(run("tokenize", "mini", "--jsonl", stdin=json.dumps({"text": TEXT})).stdout)
    assert len(tokens) > 150
    baseline = log_probabilities(run, tmp_path, tokens, 150, "--prefill", "exact")
    measured = log_probabilities(run, tmp_path, tokens, 150, "--prefill", "exact", "--expert-top-k", "2")
    got = figures(run, "--window", "150", "--expert-top-k", "2", "--against", "--expert-top-k 4")

    positions = np.arange(len(tokens))
    assert got["tokens"] == len(tokens)
    assert got["perplexity"] == pytest.approx(np.exp(-measured[positions, tokens].mean()), rel=1e-4)
    assert got["baseline_perplexity"] == pytest.approx(np.exp(-baseline[positions, tokens].mean()), rel=1e-4)
    assert got["kl_divergence"] == pytest.approx((np.exp(baseline) * (baseline - measured)).sum(1).mean(), rel=1e-3)
    assert got["top1_agreement"] == pytest.approx((baseline.argmax(1) == measured.argmax(1)).mean(), abs=1e-5)
    assert got["top1_agreement"] < 1


def test_placement_and_chunks_make_no_difference(run):
    got = figures(run, "--hot-experts", "3", "--against", "--hot-experts 16 --chunk 33")
    assert (got["kl_divergence_max"], got["top1_agreement"]) == (0, 1)
    assert got["perplexity"] == got["baseline_perplexity"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--window", "5000"], "context of 4096"),
        (["--against", "--prefil dense"], "--against: "),
        (["--against-model", "synthetic:tiny"], "different tokenizers"),
        (["--expert-top-k", "9", "--against", "--expert-top-k 4"], "--expert-top-k"),
    ],
)
def test_bad_input_is_one_line_before_any_loading(run, options, cause):
    result = run("perplexity", "mini", "text", *options)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_a_model_without_bos_starts_each_window_from_the_token_before(run, tmp_path):
    model, window = "synthetic:granite-tiny", 100
    tokens = json.loads(run("tokenize", model, "--jsonl", stdin=json.dumps({"text": TEXT})).stdout)[: 2 * window + 1]
    losses = []
    for start in (0, window):
        (tmp_path / "ids").write_text(json.dumps(tokens[start : start + window]))
        options = ("--tokens", "ids", "--out", "logits", "--device", "cpu", "--prefill", "exact")
        run("logits", model, *options).check_returncode()
        logits = np.fromfile(tmp_path / "logits", np.float32).reshape(window, -1).astype(np.float64)
        following = tokens[start + 1 : start + window + 1]
        losses += list(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(window), following])

    options = ("--json", "--device", "cpu", "--window", str(window), "--max-tokens", str(2 * window))
    got = json.loads(run("perplexity", model, "text", *options).stdout)
    assert got["tokens"] == 2 * window
    assert got["perplexity"] == pytest.approx(np.exp(np.mean(losses)), rel=1e-4)
