"""tools/peers/divergence.py, with stand-ins whose divergence is known."""

import math
import subprocess
import sys
from pathlib import Path

import pytest

DIVERGENCE = Path(__file__).resolve().parents[2] / "tools/peers/divergence.py"

# Two windows of six tokens. Only the positions with the token 1 are scored: the second half, without the last.
LLAMA = """
if "--kl-divergence" in sys.argv:
    print("Mean    KLD:   0.250000 ±   0.010000")
else:
    with open(option("--kl-divergence-base"), "wb") as out:
        out.write(b"_logits_" + struct.pack("<15i", 6, 2, 2, *[0, 0, 0, 1, 1, 0] * 2))
"""

# The baseline gives two tokens a half each. The other file gives them a quarter and three quarters where it is scored.
TANDEM = """
with open(option("--out"), "wb") as out:
    for token in sys.stdin.read().split():
        gap = 0 if sys.argv[2] == "base.gguf" else math.log(3) if token == "1" else 9
        out.write(struct.pack("<2f", 100, 100 + gap))
"""


def compare(folder, tandem=TANDEM, llama=LLAMA):
    start = f"#!{sys.executable}\nimport math, struct, sys\noption = lambda name: sys.argv[sys.argv.index(name) + 1]\n"
    for name, body in ("tandem", tandem), ("llama", llama):
        (folder / name).write_text(start + body, encoding="utf-8")
        (folder / name).chmod(0o755)
    command = [sys.executable, DIVERGENCE, folder / "tandem", folder / "llama", "text.txt", "base.gguf", "small.gguf"]
    return subprocess.run(command, capture_output=True, text=True)


def test_both_engines_are_scored_on_the_second_half_of_each_window(tmp_path):
    name, positions, ours, peer, ratio = compare(tmp_path).stdout.splitlines()[-1].strip("| ").split(" | ")
    assert (name, positions, peer, ratio) == ("small.gguf", "4", "0.25000 ± 0.01000", "0.58")
    assert float(ours.split()[0]) == pytest.approx(math.log(4 / 3) / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ({"tandem": "sys.exit('no such file')"}, "tandem ended with status 1: no such file\n"),
        ({"llama": LLAMA.replace("KLD", "PPL")}, "llama-perplexity reported no KL divergence\n"),
    ],
)
def test_a_failed_run_gets_one_line(tmp_path, programs, message):
    done = compare(tmp_path, **programs)
    assert done.returncode == 1
    assert done.stderr.endswith(message) and done.stderr.count("\n") == 1
