"""Estimate the probability that a candidate is correct.

A terminology's synonyms are easier than real mentions, so they are poor examples of correct links. Its names
do give examples of incorrect links: a name's best match when its own concept is missing. Scores and margins
are measured from that level, and a logistic regression, which coded examples refit, gives the probability.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from vocabkit.linking.matching import ConceptMatch, Matcher
from vocabkit.linking.names import Array
from vocabkit.linking.resolution import Ranking
from vocabkit.linking.results import Calibration

# Fitted by `benchmarks/linking_quality.py --fit` on training and dev sets, with half the concepts missing.
# An index stores these keys.
DEFAULT_WEIGHTS = {
    "exact": 3.1,
    "exact_tie": -0.7,
    "exact_tie_margin": 0.0,
    "exact_acronym": -1.9,
    "inexact": -4.0,
    "score": 0.4,
    "margin": 1.7,
    "margin_to_fifth": 1.5,
    "same_stems": 0.8,
    "name_coverage": 1.8,
    "other_specifier": -0.6,
}
_MAX_MARGIN = 0.25
_MAX_MARGIN_TO_FIFTH = 0.4
_MIN_RIVAL_OFFSET = -0.2  # from `Calibration.absent_score`
_MAX_AMBIGUOUS_CONFIDENCE = 0.4
_TIE_MARGIN = 0.01
_CALIBRATION_SAMPLE_SIZE = 1000  # names
_ABSENT_SCORE_RANGE = (0.5, 0.85)  # a short terminology says little about the concepts that it lacks
_FIT_ITERATIONS = 300


def compute_confidences(calibration: Calibration, rankings: Sequence[Ranking], count: int = 1) -> Array:
    """Return a row for each ranking, with the confidences of its first `count` candidates.

    Within a row they do not increase, and their sum is at most 1.
    """
    weights = _get_weight_vector(calibration)
    confidences = np.zeros((len(rankings), count))
    remaining = np.ones(len(rankings))
    limits = np.array([_MAX_AMBIGUOUS_CONFIDENCE if _is_ambiguous(ranking) else 1.0 for ranking in rankings])
    for rank in range(count):
        rows = [row for row, ranking in enumerate(rankings) if rank < len(ranking.candidates)]
        features = _compute_features(calibration, [rankings[row].candidates[rank:] for row in rows])
        probabilities = _apply_sigmoid(features @ weights)
        confidences[rows, rank] = np.minimum(remaining[rows] * probabilities, limits[rows])
        limits = confidences[:, rank]
        remaining -= limits
    return confidences


def calibrate_confidence(matcher: Matcher) -> Calibration:
    """Measure `absent_score` on one name of each of a sample of concepts. The weights are the defaults."""
    names, rng = matcher.names, np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(names.uses == 0))
    _, first_indices = np.unique(names.concepts[rows], return_index=True)
    rows = rng.permutation(rows[first_indices])
    matcher_without_examples = dataclasses.replace(matcher, hidden_rows=names.uses > 0)
    scores = []
    for batch in np.array_split(rows[:_CALIBRATION_SAMPLE_SIZE], min(len(rows), 4)):
        texts = [names.texts.get_text(row) for row in batch.tolist()]
        rankings = matcher_without_examples.match_encoded(texts, matcher.vectors.values[batch])
        for concept, candidates in zip(names.concepts[batch], rankings, strict=True):
            rivals = [match for match in candidates if match.concept != concept and not match.same_stems]
            if rivals:
                scores.append(rivals[0].similarity)
    absent_score = float(np.clip(np.median(scores or [0]), *_ABSENT_SCORE_RANGE))
    return Calibration(matcher.floor, round(absent_score, 4), DEFAULT_WEIGHTS)


def fit_weights(
    calibration: Calibration, outcomes: Sequence[tuple[Ranking, bool]], regularization: float
) -> Calibration:
    """Return `calibration` with refitted weights.

    Args:
        calibration: Provides the initial weights.
        outcomes: Rankings, each with whether its top candidate is correct.
        regularization: The strength of the L2 penalty on the distance from the initial weights.
    """
    features = _compute_features(calibration, [ranking.candidates for ranking, _ in outcomes])
    labels = np.array([is_correct for _, is_correct in outcomes])
    weights = initial_weights = _get_weight_vector(calibration)
    # The sigmoid's slope is at most 1/4, so Newton steps with that bound on the Hessian cannot overshoot.
    inverse_hessian = np.linalg.inv(features.T @ features / 4 + regularization * np.eye(len(weights)))
    for _ in range(_FIT_ITERATIONS):
        residuals = labels - _apply_sigmoid(features @ weights)
        gradient = features.T @ residuals - regularization * (weights - initial_weights)
        weights = weights + inverse_hessian @ gradient
    return replace(calibration, weights=dict(zip(DEFAULT_WEIGHTS, weights.round(2).tolist(), strict=True)))


def _is_ambiguous(ranking: Ranking) -> bool:
    """Return whether the sense is unknown, the top name is excluded, or two exact matches tie."""
    best, *rivals = ranking.candidates[:2]
    is_tie = any(best.exact and rival.exact and best.score - rival.score < _TIE_MARGIN for rival in rivals)
    return ranking.ambiguous or best.is_excluded or is_tie


def _extract_features(calibration: Calibration, candidates: Sequence[ConceptMatch]) -> dict[str, float]:
    """Return the nonzero features of the first of `candidates`."""
    best, *rivals = candidates[:5]
    rival_scores = [rival.score for rival in rivals]
    if not (best.exact or best.same_stems):
        # Penalties on narrower rivals must not make a broader concept look certain.
        rival_scores = [max(rival.score, best.score - best.similarity + rival.similarity) for rival in rivals]
        rival_scores = sorted((min(score, best.score) for score in rival_scores), reverse=True)
    # However weak the rivals are, the terminology may lack the correct concept.
    min_rival_score = calibration.absent_score + _MIN_RIVAL_OFFSET
    rival_scores = [max(score, min_rival_score) for score in rival_scores] or [min_rival_score]
    margin = min((best.score - rival_scores[0]) / _MAX_MARGIN, 1)
    if best.exact:
        features: dict[str, float] = {"exact": 1, "exact_acronym": best.acronym}
        if rivals and rivals[0].exact:
            features |= {"exact_tie": 1, "exact_tie_margin": margin}
        return features
    return {
        "inexact": 1,
        "score": (min(best.score, 1) - calibration.absent_score) / (1 - calibration.absent_score),
        "margin": margin,
        "margin_to_fifth": min((best.score - rival_scores[-1]) / _MAX_MARGIN_TO_FIFTH, 1),
        "same_stems": best.same_stems,
        "name_coverage": best.name_coverage,
        "other_specifier": best.has_other_number,
    }


def _compute_features(calibration: Calibration, candidate_lists: Sequence[Sequence[ConceptMatch]]) -> Array:
    rows = (_extract_features(calibration, candidates) for candidates in candidate_lists)
    values = [[row.get(name, 0) for name in DEFAULT_WEIGHTS] for row in rows]
    return np.array(values, float).reshape(-1, len(DEFAULT_WEIGHTS))


def _get_weight_vector(calibration: Calibration) -> Array:
    return np.array([calibration.weights[name] for name in DEFAULT_WEIGHTS])


def _apply_sigmoid(logits: Array) -> Array:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)
