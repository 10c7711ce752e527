"""ARM64 gives the bytes of x86 for each tuned type and for Granite. `./dev test --arm64 --full` runs this file."""

import pytest
from arm64 import check_same_logits

TUNED = "f32 f16 bf16 q8_0 q2_k q3_k q4_k q5_k q6_k iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s mxfp4"
decode_and_prefill = pytest.mark.parametrize("options", [("--rows", 5), ("--prefill", "exact")])


@decode_and_prefill
@pytest.mark.parametrize("types", [*(f"all-{name}" for name in TUNED.split()), "rocmfp2-strix", "mix-strix"])
def test_each_tuned_type(tandem, tmp_path, types, options):
    check_same_logits(tandem, tmp_path, f"synthetic:tiny:{types}", range(40, 56), options)


@decode_and_prefill
def test_granite(tandem, tmp_path, granite, options):
    check_same_logits(tandem, tmp_path, granite, range(1000, 1011), options)
