"""V4.1's shared case on an NVIDIA GPU. It has its own file, because one skip lists a whole file as skipped."""

import pytest
from programs import output_of
from v41_case import BY_DECODE, BY_PREFILL, V41Case


@pytest.fixture(scope="module")
def case(tandem, shared, tmp_path_factory):
    if "\ncuda:" not in output_of(tandem, "devices"):
        pytest.skip("needs a CUDA GPU")
    return V41Case(shared, tmp_path_factory.mktemp("v41"))


@pytest.mark.parametrize("steps", [BY_DECODE, BY_PREFILL], ids=["decode", "prefill"])
def test_the_logits_match(tandem, case, steps):
    case.check(tandem, "quantised", "--device", "cuda", *steps)
