#!/usr/bin/env python3
"""Gives the KL divergence of quantised files from an unquantised one, in Tandem and in llama.cpp, on the same tokens.

Each engine is compared with its own run of the baseline. llama-perplexity chooses the tokens and the positions, which
are the second half of each window. Tandem's figure follows its formula. The model must not ask for a BOS token.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WINDOW = 512
SMALLEST_LOG_PROBABILITY = -16  # llama.cpp leaves less likely tokens of the baseline out of the sum


def output_of(command: list[str], given: str = "") -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(": ".join([f"{command[0]} ended with status {done.returncode}", *done.stderr.splitlines()[-1:]]))
    return done.stdout + done.stderr


def read_windows(predictions: Path) -> NDArray[np.int32]:
    """llama.cpp's file starts with eight bytes of magic, three sizes and the tokens."""
    window, _vocabulary, count = map(int, np.fromfile(predictions, "<i4", count=3, offset=8))
    return np.fromfile(predictions, "<i4", count=count * window, offset=20).reshape(count, window)


def read_llama_divergence(report: str) -> tuple[float, float]:
    """Returns the mean and its standard error."""
    found = re.search(r"Mean\s+KLD:\s+(\S+)\s+±\s+(\S+)", report)
    if not found:
        sys.exit("llama-perplexity reported no KL divergence")
    return float(found[1]), float(found[2])


def log_probabilities(tandem: Path, model: Path, tokens: NDArray[np.int32], scratch: Path) -> NDArray[np.float32]:
    """Returns a row for each position that llama.cpp scores."""
    out = scratch / "logits.bin"
    command = [str(tandem), "logits", str(model), "--device", "cpu", "--prefill", "exact", "--tokens", "-"]
    output_of([*command, "--out", str(out)], " ".join(map(str, tokens)))
    logits: NDArray[np.float32] = np.fromfile(out, "<f4").reshape(len(tokens), -1)[len(tokens) // 2 : -1]
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def divergences(baseline: NDArray[np.float32], other: NDArray[np.float32]) -> list[float]:
    terms = np.where(baseline > SMALLEST_LOG_PROBABILITY, np.exp(baseline) * (baseline - other), 0)
    return [float(total) for total in terms.sum(axis=1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tandem", type=Path)
    parser.add_argument("llama_perplexity", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("baseline", type=Path, help="a GGUF file in BF16")
    parser.add_argument("models", type=Path, nargs="+", help="quantised GGUF files of the same model")
    parser.add_argument("--windows", type=int, default=8, help=f"of {WINDOW} tokens; default 8")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        predictions = scratch / "predictions.bin"
        llama = [str(arguments.llama_perplexity), "-c", str(WINDOW), "-b", str(WINDOW)]
        llama += ["--chunks", str(arguments.windows), "--kl-divergence-base", str(predictions)]
        output_of([*llama, "-m", str(arguments.baseline), "-f", str(arguments.text)])
        ours: dict[Path, list[float]] = {model: [] for model in arguments.models}
        for tokens in read_windows(predictions):
            baseline = log_probabilities(arguments.tandem, arguments.baseline, tokens, scratch)
            for model, values in ours.items():
                values += divergences(baseline, log_probabilities(arguments.tandem, model, tokens, scratch))

        print("| File | Positions | Tandem | llama.cpp | Ratio |\n|---|---|---|---|---|")
        for model, values in ours.items():
            mean, error = np.mean(values), np.std(values, ddof=1) / len(values) ** 0.5
            peer, peer_error = read_llama_divergence(output_of([*llama, "-m", str(model), "--kl-divergence"]))
            figures = f"{mean:.5f} ± {error:.5f} | {peer:.5f} ± {peer_error:.5f} | {mean / peer:.2f}"
            print(f"| {model.name} | {len(values)} | {figures} |")


if __name__ == "__main__":
    main()
