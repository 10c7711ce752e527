"""ARM64 gives the bytes of x86. `./dev test --arm64` runs this file."""

import pytest
from arm64 import I8MM, NEON, PORTABLE, check_same_logits


@pytest.mark.parametrize("model", ["mini", "synthetic:granite-tiny", "synthetic:v41-tiny"])
@pytest.mark.parametrize("options", [("--rows", 1), ("--prefill", "exact")])
def test_each_architecture(tandem, tmp_path, model, options):
    check_same_logits(tandem, tmp_path, model, range(40, 52), options)


def test_two_owners_and_an_old_core(tandem, tmp_path):
    options = ("--rows", 3, "--expert-device", "cpu", "--hot-experts", 4)
    check_same_logits(tandem, tmp_path, "mini", range(40, 49), options, (PORTABLE, NEON, I8MM))
