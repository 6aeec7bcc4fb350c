"""95% bootstrap intervals, resampling whole groups (documents, questions, premises)."""

import math
import random
from collections.abc import Callable, Sequence

RESAMPLES = 1000
MIN_GROUPS = 10
"""With fewer groups, a bootstrap interval is far too narrow."""
_MIN_GROUPS_WITHOUT_VARIANCE = 30  # 12 correct answers of 12 do not show that the interval is [1, 1]

Interval = tuple[float, float]


def bootstrap_interval[Group](
    groups: Sequence[Group], statistic: Callable[[list[Group]], float]
) -> Interval | None:
    """Return the seeded percentile interval of `statistic`, or None if there are too few `groups`.

    >>> bootstrap_interval([0, 1, 1], sum), bootstrap_interval([1] * 12, sum)
    (None, None)
    """
    if len(groups) < MIN_GROUPS:
        return None
    rng = random.Random(0)
    values = sorted(statistic(rng.choices(groups, k=len(groups))) for _ in range(RESAMPLES))
    tail = RESAMPLES // 40
    low, high = values[tail], values[-1 - tail]
    return None if math.isclose(low, high) and len(groups) < _MIN_GROUPS_WITHOUT_VARIANCE else (low, high)


def compute_ratio_interval(groups: Sequence[tuple[float, float]]) -> Interval | None:
    """Return the interval of sum(numerators) / sum(denominators), given both for each group."""
    # As complex numbers, one built-in `sum` adds up both parts.
    return bootstrap_interval([complex(*group) for group in groups], _compute_ratio)


def _compute_ratio(groups: list[complex]) -> float:
    total = sum(groups, 0j)
    return total.real / total.imag if total.imag else 0.0
