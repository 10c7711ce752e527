"""Quantisers for Q4_K and Q2_K, which the gguf package reads but cannot write."""

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
BLOCK = 256
REFITS = 6


def _codes(values: np.ndarray, step: np.ndarray, largest: int) -> np.ndarray:
    return np.asarray(np.clip(np.rint(values / np.maximum(step, np.float32(1e-20))), 0, largest))


def _fit(groups: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's scale and offset, such that a weight is near scale * code - offset, by alternating least squares."""
    offset = np.maximum(-groups.min(-1, keepdims=True), 0)
    scale = (groups.max(-1, keepdims=True) + offset) / largest
    for _ in range(REFITS):
        codes = _codes(groups + offset, scale, largest)
        centred = codes - codes.mean(-1, keepdims=True)
        scale = (centred * groups).sum(-1, keepdims=True) / np.maximum((centred**2).sum(-1, keepdims=True), 1e-9)
        offset = np.maximum((scale * codes - groups).mean(-1, keepdims=True), 0)
    return scale, offset


def _two_levels(
    weights: np.ndarray, group: int, largest_code: int, largest_scale: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """By block: the weights' codes, the groups' integer scales and offsets, and the bytes of those two's units."""
    groups = weights.reshape(-1, BLOCK // group, group)
    fitted = np.concatenate(_fit(groups, largest_code), -1)
    units = (fitted.max(1, keepdims=True) / largest_scale).astype(np.float16)
    integers = _codes(fitted, units.astype(np.float32), largest_scale)
    scale, offset = np.split(integers * units, 2, -1)
    codes = _codes(groups + offset, scale, largest_code).astype(np.uint8).reshape(-1, BLOCK)
    return codes, integers[..., 0].astype(np.uint8), integers[..., 1].astype(np.uint8), units[:, 0].view(np.uint8)


def _q4_k(weights: np.ndarray) -> np.ndarray:
    codes, scales, offsets, units = _two_levels(weights, 32, 15, 63)
    first_four = [values[:, :4] | values[:, 4:] >> 4 << 6 for values in (scales, offsets)]
    last_four = scales[:, 4:] & 15 | offsets[:, 4:] << 4
    pairs = codes.reshape(-1, 4, 2, 32)
    return np.concatenate([units, *first_four, last_four, (pairs[:, :, 0] | pairs[:, :, 1] << 4).reshape(-1, 128)], 1)


def _q2_k(weights: np.ndarray) -> np.ndarray:
    codes, scales, offsets, units = _two_levels(weights, 16, 3, 15)
    shifted = codes.reshape(-1, 2, 4, 32) << np.arange(0, 8, 2, dtype=np.uint8)[:, None]
    return np.concatenate([scales | offsets << 4, np.bitwise_or.reduce(shifted, 2).reshape(-1, 64), units], 1)


def quantise(weights: np.ndarray, kind: gguf.GGMLQuantizationType) -> np.ndarray:
    """Float32 weights in the form that GGUFWriter takes for this type."""
    pack = {Type.Q4_K: _q4_k, Type.Q2_K: _q2_k}.get(kind)
    return pack(weights).reshape(*weights.shape[:-1], -1) if pack else gguf.quantize(weights, kind)
