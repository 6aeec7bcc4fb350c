"""Stateless random numbers: each is a hash of a key, an example index and a purpose.

Any rank can therefore build any example in any order, and a checkpoint needs no generator state. Changing a
key's parts or a purpose string changes every run's examples.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_FEISTEL_ROUNDS = 6


def derive_key(*parts: int | str) -> int:
    """Return a 63-bit hash of `parts`, which can seed any generator."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


class StatelessRng:
    """Draws one row of random numbers for each of `indices`. Different purposes are independent."""

    def __init__(self, key: int, indices: Sequence[int] | Integers) -> None:
        self._row_keys = _hash_values(np.asarray(indices, dtype=np.uint64) ^ np.uint64(key))

    def draw_uniform(self, purpose: str, columns: int) -> NDArray[np.float64]:
        """Return floats in [0, 1)."""
        return (self._draw_bits(purpose, columns) >> np.uint64(11)) / 2.0**53

    def draw_integers(self, purpose: str, limit: int, columns: int = 1) -> Integers:
        """Return integers in [0, `limit`)."""
        return (self._draw_bits(purpose, columns) % np.uint64(limit)).astype(np.int64)

    def permute_indices(self, indices: Integers, size: int) -> Integers:
        """Map each row's index through that row's permutation of `range(size)`, without materializing it.

        A Feistel network permutes the next power of four, and is reapplied to results of `size` or more.
        """
        half_bits = np.uint64(max(1, ((size - 1).bit_length() + 1) // 2))
        low_mask = (np.uint64(1) << half_bits) - np.uint64(1)
        round_keys = self._draw_bits("shuffle", _FEISTEL_ROUNDS)
        values = indices.astype(np.uint64)
        pending = np.arange(len(values))
        while len(pending):
            left, right = values[pending] >> half_bits, values[pending] & low_mask
            for key in round_keys[pending].T:
                left, right = right, left ^ (_hash_values(right ^ key) & low_mask)
            values[pending] = left << half_bits | right
            pending = pending[values[pending] >= size]
        return values.astype(np.int64)

    def _draw_bits(self, purpose: str, columns: int) -> NDArray[np.uint64]:
        keys = _hash_values(self._row_keys ^ np.uint64(derive_key(purpose)))
        return _hash_values(keys[:, None] + np.arange(columns, dtype=np.uint64))


def _hash_values(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply SplitMix64's output function."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
