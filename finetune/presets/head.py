"""The presets' trained part: logistic regressions, each fitted without a fifth of the questions.

A question from the training data is scored only by the members that never saw it. So dev can be trained on,
and its score is still a cross-validated one.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from vocabkit.errors import VocabkitError
from vocabkit.finetune.presets.questions import QuestionIndex, hash_question
from vocabkit.models.config import read_json

HEAD_VERSION = 1  # a change in what a feature means is a new version
FOLDS = 5
REPEATS = 4

_INTERCEPT = "intercept"
_OFFSET_SCALE = 3.0  # a larger input needs a smaller weight, and so is penalized less

Array = NDArray[np.float64]


class TrainingRow(NamedTuple):
    """A labeled pair, as features."""

    question: str
    features: Mapping[str, float]
    correct: bool
    weight: float
    source: str  # "" for data like that to be predicted; any other source has a separate intercept


class Prior(NamedTuple):
    """Regularization and sign constraints, which a few hundred questions need."""

    penalty: float
    adaptation: float = 0.0  # how freely the weights for the data to be predicted may differ from the others'
    unpenalized: Collection[str] = ()
    increasing: Collection[str] = ()  # features with a nonnegative weight
    decreasing: Collection[str] = ()  # features with a nonpositive weight


class LogisticHead(msgspec.Struct, frozen=True):
    """An ensemble of logistic regressions, as `head.json` stores it."""

    format_version: int
    features: list[str]
    low: list[float]  # each feature's range in training, to which it is clipped so that no outlier dominates
    high: list[float]
    members: list[list[float]]  # a weight for each feature, and then the intercept
    unseen_by: dict[str, list[int]]  # for a training question's hash, the members fitted without it
    rarity_by: str = "encoder"  # see `FrozenEncoders.get_rarity`

    def predict_probabilities(
        self, questions: Sequence[str], rows: Sequence[Mapping[str, float]]
    ) -> list[float]:
        members = np.array(self.members)
        values = np.clip(_create_matrix(rows, self.features), self.low, self.high)
        logits = values @ members[:, :-1].T + members[:, -1]
        return [
            float(expit(row[self.unseen_by.get(hash_question(question), slice(None))].mean()))
            for question, row in zip(questions, logits, strict=True)
        ]


def fit_head(rows: Sequence[TrainingRow], seed: int, prior: Prior) -> LogisticHead:
    """Fit a member for each fold of each repeat. `seed` determines the folds."""
    names = list(rows[0].features)
    values = _create_matrix([row.features for row in rows], names)
    mean, std = values.mean(axis=0), np.maximum(values.std(axis=0), 1e-3)
    standardized, sources = (values - mean) / std, np.array([row.source for row in rows])
    offsets = [_OFFSET_SCALE * (sources == source) for source in sorted(set(sources) - {""})]
    adapted = prior.adaptation * standardized * (sources == "")[:, None]
    design = np.column_stack([np.ones(len(rows)), standardized, adapted, *offsets])
    columns = [_INTERCEPT, *names, *names, *[""] * len(offsets)]
    correct, weights = np.array([row.correct for row in rows]), np.array([row.weight for row in rows])

    keys = [hash_question(row.question) for row in rows]
    folds = _assign_folds([row.question for row in rows], seed)
    members = []
    for repeat in range(REPEATS):
        for fold in range(FOLDS):
            is_training = folds[:, repeat] != fold
            fitted = _fit_logistic_regression(
                design[is_training], correct[is_training], weights[is_training], columns, prior
            )
            shared, specific = fitted[1 : 1 + 2 * len(names)].reshape(2, -1)
            slopes = (shared + prior.adaptation * specific) / std
            members.append([*slopes.tolist(), float(fitted[0] - slopes @ mean)])
    unseen_by = dict(zip(keys, (folds + FOLDS * np.arange(REPEATS)).tolist(), strict=True))
    low, high = values.min(axis=0).tolist(), values.max(axis=0).tolist()
    return LogisticHead(HEAD_VERSION, names, low, high, members, unseen_by)


def read_head(path: Path) -> LogisticHead:
    """Read and validate `head.json`."""
    description = "a preset's head, or corrupt"
    if read_json(path, dict[str, object], description).get("format_version") != HEAD_VERSION:
        raise VocabkitError(f"{path}: written by another version of vocabkit; run the preset again")
    return cast(LogisticHead, read_json(path, LogisticHead, description))


def _assign_folds(questions: Sequence[str], seed: int) -> NDArray[np.int64]:
    """Return each question's fold in each repeat. Near-duplicates share their folds."""
    index, clusters = QuestionIndex(), dict[str, str]()
    for question in sorted(set(questions)):
        duplicate = index.find_duplicate(question)
        key = index.add(question)
        clusters[key] = clusters[duplicate] if duplicate else key
    cluster_names, indices = np.unique(
        [clusters[hash_question(text)] for text in questions], return_inverse=True
    )
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.permutation(len(cluster_names))[indices] % FOLDS for _ in range(REPEATS)])


def _fit_logistic_regression(
    design: Array, correct: NDArray[np.bool_], weights: Array, columns: Sequence[str], prior: Prior
) -> Array:
    # Every weight needs a small penalty, or separable data would make it diverge.
    penalties = np.where(np.isin(columns, [_INTERCEPT, *prior.unpenalized]), 0.5, prior.penalty)
    bounds = [
        (0 if name in prior.increasing else None, 0 if name in prior.decreasing else None) for name in columns
    ]

    def compute_loss_and_gradient(coefficients: Array) -> tuple[float, Array]:
        logits, penalty_gradient = design @ coefficients, penalties * coefficients
        loss = weights @ (np.logaddexp(0, logits) - correct * logits) + penalty_gradient @ coefficients / 2
        return loss, design.T @ (weights * (expit(logits) - correct)) + penalty_gradient

    start = np.zeros(len(columns))
    return np.asarray(
        minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    )


def _create_matrix(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> Array:
    return np.array([[row[name] for name in names] for row in rows], dtype=float).reshape(-1, len(names))
