"""Runs the cross-compiled program under qemu-user, beside this machine's own build."""

import subprocess

from conftest import ROOT

FOLDER = ROOT / "build/arm64"
# Cores with the dot-product instructions, with i8mm too, and with neither.
NEON, I8MM, PORTABLE = "neoverse-n1", "max", "cortex-a72"


def check_same_logits(tandem, folder, model, tokens, options, cores=(NEON, I8MM)):
    (folder / "tokens").write_text(" ".join(map(str, tokens)))

    def logits(*program):
        words = ["logits", model, "--device", "cpu", "--tokens", folder / "tokens", "--out", folder / "out", *options]
        subprocess.run([*program, *map(str, words)], check=True, capture_output=True)
        return (folder / "out").read_bytes()

    wanted = logits(tandem)
    assert len(set(wanted)) > 200
    for core in cores:
        same = logits("qemu-aarch64", "-cpu", core, "-L", FOLDER / "sysroot", FOLDER / "tandem") == wanted
        assert same, f"the logits differ on {core}"
