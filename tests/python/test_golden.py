"""The forward passes against values that the project holds itself, so that a plain clone checks them too.

`data/golden.json` has, for each model, a summary of the float32 reference's logits at every position, and the SHA-256
of the CPU's. It was written while the reference matched other implementations. After a change of arithmetic that is
meant, `python test_golden.py TANDEM` writes it anew.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

GOLDEN = Path(__file__).parent / "data/golden.json"
MODELS = ["synthetic:tiny", "mini", "synthetic:granite-tiny", "synthetic:granite-tiny-128", "synthetic:v41-tiny"]
# This passes the window, the start of selection and the first group of 128.
POSITIONS = 140
REFERENCE, CPU = ("--reference", "--no-cache-rounding"), ("--device", "cpu")


def logits_of(tandem, model, options):
    tokens = " ".join(str((i * i * 7 + i * 31 + 3) % 380) for i in range(POSITIONS))
    with tempfile.NamedTemporaryFile() as out:
        command = [tandem, "logits", model, "--tokens", "-", "--out", out.name, "--prefill", "exact", *options]
        subprocess.run(command, input=tokens, text=True, check=True)
        return np.fromfile(out.name, np.float32).reshape(POSITIONS, -1)


def summary_of(logits):
    """Two fixed projections of each row, to which every logit contributes."""
    ids = np.arange(logits.shape[1])
    return logits @ np.stack([np.cos(ids * ids * 0.37), np.sin(ids * ids * 0.61)], axis=1) / np.sqrt(len(ids))


def digest_of(logits):
    return hashlib.sha256(logits.tobytes()).hexdigest()


@pytest.mark.parametrize("model", MODELS)
def test_the_reference_gives_the_golden_logits(tandem, model):
    want = json.loads(GOLDEN.read_text())[model]["reference"]
    np.testing.assert_allclose(summary_of(logits_of(tandem, model, REFERENCE)), want, rtol=0, atol=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_the_cpu_gives_the_golden_bytes(tandem, model):
    assert digest_of(logits_of(tandem, model, CPU)) == json.loads(GOLDEN.read_text())[model]["cpu_sha256"]


if __name__ == "__main__":
    lines = []
    for name in MODELS:
        entry = {
            "cpu_sha256": digest_of(logits_of(sys.argv[1], name, CPU)),
            "reference": summary_of(logits_of(sys.argv[1], name, REFERENCE)).round(4).tolist(),
        }
        lines.append(f"{json.dumps(name)}: {json.dumps(entry, separators=(',', ':'))}")
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
