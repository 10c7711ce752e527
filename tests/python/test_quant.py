"""ggml's weight types, and the whole of each IQ grid, against the `gguf` package."""

import subprocess

import gguf
import numpy as np
import pytest

# For each grid: the bytes of a block that hold its first index's low bits, and where its high bits begin.
FIRST_INDEX = {
    "IQ1_S": (2, 34),
    "IQ1_M": (0, 32),
    "IQ2_XXS": (2, None),
    "IQ2_XS": (2, 3),
    "IQ2_S": (2, 66),
    "IQ3_XXS": (2, None),
    "IQ3_S": (2, 66),
}
OTHERS = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"]


def random_blocks(name, count):
    size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][1]
    return np.random.default_rng(1).integers(0, 256, (count, size), dtype=np.uint8)


def both_decodings(tandem, name, blocks):
    kind = gguf.GGMLQuantizationType[name]
    command = [tandem.parent / "dequantise_blocks", str(kind.value)]
    ours = subprocess.run(command, input=blocks.tobytes(), capture_output=True, check=True).stdout
    with np.errstate(all="ignore"):
        theirs = gguf.quants.dequantize(blocks, kind)
    return np.frombuffer(ours, np.float32).reshape(theirs.shape), theirs


@pytest.mark.parametrize("name", [*FIRST_INDEX, *OTHERS])
def test_random_blocks_decode_alike(tandem, name):
    np.testing.assert_array_equal(*both_decodings(tandem, name, random_blocks(name, 2000)))


@pytest.mark.parametrize("name", FIRST_INDEX)
def test_every_entry_of_the_grid(tandem, name):
    entries, width = getattr(gguf.quants, name).grid_shape
    low, high = FIRST_INDEX[name]
    blocks = np.repeat(random_blocks(name, 1), entries, axis=0)
    blocks[:, low] = np.arange(entries) % 256
    if high is not None:
        blocks[:, high] = np.arange(entries) // 256
    ours, theirs = both_decodings(tandem, name, blocks)
    assert np.isfinite(theirs).all()
    assert len(np.unique(theirs[:, :width], axis=0)) == entries
    np.testing.assert_array_equal(ours, theirs)
