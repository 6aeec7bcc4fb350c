import numpy as np
import pytest
from scipy.stats import spearmanr

from vocabkit.evaluation.statistics import compute_spearman_terms
from vocabkit.study.statistics import (
    RunStatistics,
    compare_runs,
    estimate_margin,
    estimate_score,
)


def simulate_runs(rng, arms, *, seeds=3, groups=120, seed_noise=0.1, interaction=0.5, gain=0.0):
    """Return equal arms, except for `gain` in the last. `interaction` is the arm-by-group deviation."""
    sizes = rng.integers(1, 8, groups)
    difficulty = rng.normal(0.6, 1, groups)
    noise = np.broadcast_to(seed_noise, arms)
    runs = []
    for arm in range(arms):
        logits = difficulty + rng.normal(0, interaction, groups) + rng.normal(0, noise[arm], (seeds, 1))
        correct = rng.binomial(sizes, 1 / (1 + np.exp(-logits - gain * (arm == arms - 1))))
        runs.append(RunStatistics(np.stack([correct, np.broadcast_to(sizes, correct.shape)], axis=-1)))
    return runs


def get_significance(runs):
    return [compare_runs(arm, runs[0], runs, len(runs) - 1).real for arm in runs[1:]]


@pytest.mark.parametrize(
    ("arms", "options"),
    [
        (2, {}),
        (2, {"seed_noise": 0.5}),
        (6, {"seed_noise": 0.0, "interaction": 0.0}),
        (6, {"seed_noise": 0.5, "interaction": 0.0}),
        (6, {"seed_noise": 0.0, "interaction": 1.5}),
        (6, {"seed_noise": [0.05] * 5 + [0.6]}),
        (4, {"groups": 12}),
    ],
)
@pytest.mark.slow
def test_false_positive_rate_is_near_alpha(arms, options):
    rng = np.random.default_rng(0)
    assert np.mean([any(get_significance(simulate_runs(rng, arms, **options))) for _ in range(1000)]) <= 0.06


def test_compare_runs_detects_true_difference():
    rng = np.random.default_rng(1)
    assert np.mean([get_significance(simulate_runs(rng, 4, gain=0.9))[-1] for _ in range(200)]) > 0.8


def test_interval_coverage_is_near_95_percent():
    rng = np.random.default_rng(2)
    estimates = [estimate_score(simulate_runs(rng, 1)[0]) for _ in range(1000)]
    truth = np.mean([result.mean for result in estimates])
    assert 0.93 <= np.mean([result.low <= truth <= result.high for result in estimates]) <= 0.98


def test_score_is_ratio_of_sums():
    result = estimate_score(RunStatistics([[(1, 1), (1, 3)], [(0, 1), (3, 3)]]))
    assert result.by_seed == (0.5, 0.75)
    assert result.mean == 0.625


def test_identical_runs_have_sign_test_margin():
    runs = RunStatistics([[(1, 1), (0, 1)] * 50] * 3)
    result = compare_runs(runs, runs, [runs, runs], 1)
    assert (result.mean, result.real) == (0, False)
    assert 0.05 < result.margin < 0.06  # a sign test needs six of 100 examples


def test_few_or_constant_groups_give_no_interval():
    arm, baseline = RunStatistics([[(50, 50)] * 8 + [(49, 50)]]), RunStatistics([[(0, 50)] * 9])
    result = compare_runs(arm, baseline, [arm, baseline], 1)
    assert result.mean > 0.99 and (result.low, result.high, result.margin, result.real) == (
        None,
        None,
        None,
        False,
    )
    assert estimate_score(arm).low is estimate_score(RunStatistics([[(1, 1)] * 12])).low is None


def test_interval_is_limited_to_metric_range():
    arm, baseline = (
        RunStatistics([[(1, 1)] * 10, [(0, 1)] * 10]),
        RunStatistics([[(0, 1), (1, 1)] * 5, [(0, 1)] * 10]),
    )
    result = compare_runs(arm, baseline, [arm, baseline], 20)
    assert (result.low, result.high, result.margin, result.real) == (-1, 1, 1, False)


@pytest.mark.parametrize("seeds", [1, 5])
def test_estimated_margin_matches_simulated_study(seeds):
    rng = np.random.default_rng(0)
    correct = rng.random(2000) < 0.6
    flips = rng.random(2000) < 0.1
    seed_effect = (
        (np.arange(seeds) - (seeds - 1) / 2)[:, None] * 0.01 / max(np.arange(max(seeds, 2)).std(ddof=1), 1)
    )
    arm, baseline = (
        RunStatistics(np.stack([values + seed_effect, np.ones((seeds, 2000))], -1))
        for values in (correct ^ flips, correct)
    )
    result = compare_runs(arm, baseline, [arm, baseline], 10)
    assert estimate_margin(2000, seeds, 10, 0.1, 0.01) == pytest.approx(result.margin, rel=0.1)


@pytest.mark.slow
def test_seeds_of_one_replicate_are_not_independent():
    rng = np.random.default_rng(3)

    def is_significant(replicates):
        seed_effect = rng.normal(0, 0.4, (2, 1, 3, 1)) + rng.normal(0, 0.05, (2, 4, 3, 1))
        correct = rng.binomial(20, 1 / (1 + np.exp(-seed_effect.reshape(2, 12, 1) - rng.normal(0, 1, 60))))
        return get_significance(
            [
                RunStatistics(np.stack([values, np.full_like(values, 20)], -1), replicates)
                for values in correct
            ]
        )[0]

    assert np.mean([is_significant(3) for _ in range(1000)]) <= 0.06
    assert np.mean([is_significant(1) for _ in range(200)]) > 0.2


def test_mean_of_spearman_terms_matches_scipy():
    truth, predicted = np.random.default_rng(0).integers(0, 5, (2, 30))
    assert compute_spearman_terms(truth, predicted).mean() == pytest.approx(
        spearmanr(truth, predicted).statistic
    )
    assert compute_spearman_terms([1, 2], [3, 3]).tolist() == [0, 0]
