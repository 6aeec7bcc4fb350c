import numpy as np
import pytest
from scipy.stats import binomtest, spearmanr

from vocabkit.evaluation.statistics import compute_paired_gain, compute_spearman_gain, compute_spearman_terms


def test_spearman_gain_with_ties_matches_scipy():
    rng = np.random.default_rng(0)
    ratings = rng.integers(5, size=60).astype(float)
    before, after = (np.round(ratings + rng.normal(size=60) * noise) for noise in (4, 0.5))
    gain = compute_spearman_gain(before, after, ratings)
    assert gain.mean == pytest.approx(spearmanr(after, ratings)[0] - spearmanr(before, ratings)[0])
    assert 0 < gain.low < gain.mean < gain.high and gain.significant
    assert not compute_spearman_terms([1, 1, 1], [1, 2, 3]).any()


def test_paired_gain_counts_a_group_once():
    before = [0] * 14 + [1] * 4 + [0, 1] * 50
    after = [1] * 14 + [0] * 4 + [0, 1] * 50
    gain = compute_paired_gain(before, after, range(118))
    assert gain.mean == pytest.approx(10 / 118)
    assert gain.p == pytest.approx(binomtest(14, 18).pvalue, abs=0.01)
    assert gain.significant and gain.high - gain.low < 0.16
    assert not compute_paired_gain(before, after, [0] * 14 + list(range(1, 105))).significant
    same = compute_paired_gain(before, before, range(118))
    assert (same.low, same.high, same.p, same.significant) == (0, 0, 1, False)
