"""Bootstrap intervals and paired tests. The examples of one group are resampled and permuted together."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vocabkit.evaluation.results import PairedGain
from vocabkit.intervals import Interval, bootstrap_interval, compute_ratio_interval

SIGNIFICANCE_LEVEL = 0.05
_PERMUTATION_COUNT = 4999

FloatArray = NDArray[np.float64]


def compute_mean_interval(values: ArrayLike, groups: Sequence[Hashable]) -> Interval | None:
    """Return the 95% interval of the mean of `values`, or None if there are too few distinct `groups`."""
    sums, counts = _sum_by_group(values, groups)
    return compute_ratio_interval(list(zip(sums.tolist(), counts.tolist(), strict=True)))


def compute_paired_gain(before: ArrayLike, after: ArrayLike, groups: Sequence[Hashable]) -> PairedGain:
    """Return the mean of `after` minus the mean of `before`, with its interval and significance.

    Args:
        before: One model's value of a metric on each example.
        after: Another model's values on the same examples.
        groups: The group of each example.

    >>> compute_paired_gain([0, 0, 0], [1, 1, 1], "abc").significant
    False
    """
    differences = np.asarray(after, dtype=float) - np.asarray(before, dtype=float)
    return _test_gain(differences, groups, compute_mean_interval(differences, groups))


def compute_spearman_terms(values: ArrayLike, ratings: ArrayLike) -> FloatArray:
    """Return the products of standardized ranks, whose mean is Spearman's correlation.

    They are 0 if `values` or `ratings` is constant. With a row of `values` for each model, so is the result.
    """
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata(np.vstack([values, ratings]), axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    deviations = ranks.std(axis=1, keepdims=True)
    scales = deviations[:-1] * deviations[-1]
    terms: FloatArray = ranks[:-1] * ranks[-1] / np.where(scales, scales, 1)
    return terms.reshape(np.shape(values))


def compute_spearman_interval(values: FloatArray, ratings: FloatArray) -> Interval | None:
    """Return the 95% interval of Spearman's correlation. Each resample is ranked again."""

    def compute_correlation(resample: list[int]) -> float:
        indices = np.array(resample)
        return float(compute_spearman_terms(values[indices], ratings[indices]).mean())

    return bootstrap_interval(range(len(ratings)), compute_correlation)


def compute_spearman_gain(before: FloatArray, after: FloatArray, ratings: FloatArray) -> PairedGain:
    """Return the gain in Spearman's correlation, from two models' similarities for the same rated pairs."""
    similarities = np.stack([before, after])

    def compute_gain(resample: list[int]) -> float:
        indices = np.array(resample)
        correlations = compute_spearman_terms(similarities[:, indices], ratings[indices]).mean(axis=1)
        return float(correlations[1] - correlations[0])

    pairs = range(len(ratings))
    terms_before, terms_after = compute_spearman_terms(similarities, ratings)
    return _test_gain(terms_after - terms_before, pairs, bootstrap_interval(pairs, compute_gain))


def _sum_by_group(values: ArrayLike, groups: Sequence[Hashable]) -> tuple[FloatArray, NDArray[np.intp]]:
    """Return the sum and the count of `values` in each group, in order of first occurrence."""
    group_indices: dict[Hashable, int] = {}
    indices = [group_indices.setdefault(group, len(group_indices)) for group in groups]
    return np.bincount(indices, np.asarray(values, dtype=float)).astype(float), np.bincount(indices)


def _test_gain(differences: FloatArray, groups: Sequence[Hashable], interval: Interval | None) -> PairedGain:
    """A bootstrap interval over few groups is too narrow, so a permutation test must agree with it."""
    mean = float(differences.mean())
    p_value = _compute_permutation_p_value(_sum_by_group(differences, groups)[0])
    if interval is None:
        return PairedGain(mean, None, None, p_value, significant=False)
    low, high = interval
    return PairedGain(mean, low, high, p_value, p_value < SIGNIFICANCE_LEVEL and (low > 0 or high < 0))


def _compute_permutation_p_value(differences: FloatArray) -> float:
    """Return the two-sided p-value of the sum of `differences` under random sign flips.

    `scipy.stats.permutation_test` needs two observations, and holds every permutation in memory by default.
    """
    differences = differences[differences != 0]
    total = differences.sum()
    rng = np.random.default_rng(0)
    extreme_count = 0
    for _ in range(_PERMUTATION_COUNT):
        flipped_sum = differences @ (rng.random(len(differences)) < 0.5)
        extreme_count += bool(abs(total - 2 * flipped_sum) >= abs(total) - 1e-9)
    return (1 + extreme_count) / (1 + _PERMUTATION_COUNT)
