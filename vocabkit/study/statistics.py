"""Confidence intervals that include both the variance between seeds and that between test examples.

A score is a ratio of sums over groups of examples (questions, premises, documents). Linearizing the ratio
gives a seeds-by-groups table, whose two-way ANOVA separates the two variances. A bootstrap over three seeds
would give far too narrow intervals, so these use Student's t with Satterthwaite's degrees of freedom.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from vocabkit.evaluation.statistics import SIGNIFICANCE_LEVEL
from vocabkit.intervals import MIN_GROUPS
from vocabkit.study.results import Difference, MeanScore


class Variance(NamedTuple):
    """A variance component of a mean."""

    value: float
    degrees_of_freedom: float


class RunStatistics:
    """The variance components of one arm's runs on one test set.

    Args:
        sums: `sums[seed][group]` is a numerator and a denominator. All arms must order the groups alike.
        replicates: The number of models to which the seeds were assigned round-robin. The seeds of one model
            are correlated, so only the models' means count as independent.
    """

    def __init__(self, sums: ArrayLike, replicates: int = 1) -> None:
        numerators, denominators = np.moveaxis(np.asarray(sums, dtype=float), -1, 0)
        mean_denominators = np.maximum(denominators.mean(axis=1, keepdims=True), 1e-12)
        scores = numerators.mean(axis=1, keepdims=True) / mean_denominators
        influence = (numerators - scores * denominators) / mean_denominators
        self.seed_scores: NDArray[np.float64] = scores[:, 0]
        if replicates > 1:
            scores = scores.reshape(-1, replicates, 1).mean(axis=0)
            influence = influence.reshape(-1, replicates, influence.shape[1]).mean(axis=0)
        seed_count, group_count = influence.shape
        self.has_enough_groups = group_count >= MIN_GROUPS
        self.mean = float(scores.mean())
        self.example_weight = 1 / float(mean_denominators.mean() * group_count)
        self.group_influence: NDArray[np.float64] = influence.mean(axis=0)
        self.seed_variance = Variance(_compute_variance_of_mean(scores[:, 0]), seed_count - 1)
        # The interaction is part of both the seed and the group variance, and must be counted once.
        residual_sum = ((influence - self.group_influence) ** 2).sum()
        residual_degrees = max((seed_count - 1) * (group_count - 1), 1)
        self.interaction_variance = float(residual_sum / residual_degrees / (seed_count * group_count))


def estimate_score(runs: RunStatistics, bounds: tuple[float, float] = (0.0, 1.0)) -> MeanScore:
    """Return the mean, with a 95% interval within `bounds` unless the groups are too few or all equal."""
    group_variance = _compute_group_variance(runs.group_influence, runs.interaction_variance)
    margin = _compute_margin([runs.seed_variance, group_variance], SIGNIFICANCE_LEVEL)
    low = high = None
    if margin and runs.has_enough_groups:
        low, high = max(runs.mean - margin, bounds[0]), min(runs.mean + margin, bounds[1])
    return MeanScore(mean=runs.mean, low=low, high=high, by_seed=tuple(runs.seed_scores.tolist()))


def compare_runs(
    arm: RunStatistics,
    baseline: RunStatistics,
    all_arms: Sequence[RunStatistics],
    comparisons: int,
    max_difference: float = 1.0,
) -> Difference:
    """Return the paired difference of `arm` from `baseline`.

    Args:
        arm: The runs to compare.
        baseline: The runs on the same examples to compare with.
        all_arms: The runs of all arms on this test set. A few seeds may agree by chance, so the margin is
            also computed from the seed variance pooled over these, and the larger margin is used.
        comparisons: The number of comparisons for the Bonferroni correction.
        max_difference: The range of the metric, which limits the interval and the margin.
    """
    mean = arm.mean - baseline.mean
    if not arm.has_enough_groups:
        return Difference(mean=mean, low=None, high=None, margin=None, real=False)
    group_variance = _compute_group_variance(
        arm.group_influence - baseline.group_influence,
        arm.interaction_variance + baseline.interaction_variance,
    )
    pooled_variance = Variance(
        2 * float(np.mean([runs.seed_variance.value for runs in all_arms])),
        sum(runs.seed_variance.degrees_of_freedom for runs in all_arms),
    )
    alpha = SIGNIFICANCE_LEVEL / comparisons
    margin = max(
        _compute_margin([arm.seed_variance, baseline.seed_variance, group_variance], alpha),
        _compute_margin([pooled_variance, group_variance], alpha),
        _count_sign_test_examples(alpha) * baseline.example_weight,  # identical arms have no variance
    )
    low, high = max(mean - margin, -max_difference), min(mean + margin, max_difference)
    return Difference(
        mean=mean, low=low, high=high, margin=min(margin, max_difference), real=abs(mean) > margin
    )


def estimate_margin(
    example_count: int, seed_count: int, comparisons: int, disagreement_rate: float, seed_deviation: float
) -> float:
    """Return the margin of `compare_runs` for an assumed disagreement rate and seed standard deviation."""
    if example_count < MIN_GROUPS:
        return 1.0
    alpha = SIGNIFICANCE_LEVEL / comparisons
    seed_variance = Variance(seed_deviation**2 / seed_count if seed_count > 1 else 0.0, seed_count - 1)
    example_variance = Variance(disagreement_rate / example_count, example_count - 1)
    margin = _compute_margin([seed_variance, seed_variance, example_variance], alpha)
    return min(max(margin, _count_sign_test_examples(alpha) / example_count), 1.0)


def _count_sign_test_examples(alpha: float) -> float:
    """Return how many examples must all favor one arm for a two-sided sign test to be significant."""
    return math.log2(2 / alpha)


def _compute_variance_of_mean(values: NDArray[np.float64]) -> float:
    return float(values.var(ddof=1) / len(values)) if len(values) > 1 else 0.0


def _compute_group_variance(influence: NDArray[np.float64], interaction_variance: float) -> Variance:
    return Variance(max(_compute_variance_of_mean(influence) - interaction_variance, 0.0), len(influence) - 1)


def _compute_margin(components: Sequence[Variance], alpha: float) -> float:
    components = [component for component in components if component.value > 1e-24]
    if not components:
        return 0.0
    total = sum(component.value for component in components)
    degrees_of_freedom = total**2 / sum(value**2 / degrees for value, degrees in components)
    return float(stats.t.ppf(1 - alpha / 2, degrees_of_freedom) * total**0.5)
