"""Batches of similar length, which minimize padding."""

import random
from collections.abc import Iterator, Sequence
from itertools import batched


def batch_by_length(
    lengths: Sequence[int], *, tokens: int | None = None, rows: int | None = None
) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, longest first, so that running out of memory happens early.

    Args:
        lengths: The token count of each row.
        tokens: The maximum padded size of a batch. A longer row forms a batch of its own.
        rows: The maximum row count of a batch.

    >>> list(batch_by_length([3, 8, 4, 2], tokens=8))
    [[1], [2, 0], [3]]
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        max_rows = max(tokens // max(lengths[order[start]], 1), 1) if tokens else len(order)
        batch_size = min(max_rows, rows or max_rows)
        yield order[start : start + batch_size]
        start += batch_size


def shuffle_batches_by_length(
    lengths: Sequence[int],
    rng: random.Random,
    *,
    tokens: int | None = None,
    rows: int | None = None,
    pool: int = 16,
) -> Iterator[list[int]]:
    """Yield one epoch of `batch_by_length` in random order. Rows are sorted only within `pool` batches.

    >>> batches = shuffle_batches_by_length([3, 8, 4, 2], random.Random(0), rows=3)
    >>> sorted(index for batch in batches for index in batch)
    [0, 1, 2, 3]
    """
    order = rng.sample(range(len(lengths)), len(lengths))
    pool_size = pool * rows if rows else max(pool * (tokens or 0) * len(lengths) // max(sum(lengths), 1), 1)
    for indices in batched(order, pool_size):
        positions = batch_by_length([lengths[index] for index in indices], tokens=tokens, rows=rows)
        batches = [[indices[position] for position in batch] for batch in positions]
        yield from rng.sample(batches, len(batches))
