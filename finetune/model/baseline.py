"""The baseline of every classifier: TF-IDF of unigrams and bigrams, with logistic regression."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from vocabkit.finetune.data.examples import Examples
from vocabkit.finetune.prediction import ModelOutput
from vocabkit.finetune.tasks.base import Task

MAX_BASELINE_LABELS = 500  # the most frequent ones; each needs a separate regression
_MAX_WEIGHTS = 30_000_000  # terms times labels
# Divides the L2 penalty by 30. The penalty's parameter is `C` before scikit-learn 1.10, and `alpha` since.
_SAMPLE_WEIGHT = 30.0


class TfidfBaseline:
    """A one-versus-rest classifier, fitted to the same examples as the model."""

    def __init__(self, task: Task, train: Examples) -> None:
        is_multilabel = task.problem_type == "multi_label_classification"
        label_sets = [task.labels.split_label(example.label) for example in train]
        counts = Counter(label for labels in label_sets for label in sorted(labels))
        self.labels = task.labels.names or tuple(
            label for label, _ in counts.most_common(MAX_BASELINE_LABELS)
        )
        self._vectorizer = TfidfVectorizer(
            token_pattern=r"\w+|[^\w\s]+",
            ngram_range=(1, 2),
            sublinear_tf=True,
            max_features=_MAX_WEIGHTS // len(self.labels),
        ).fit(text for example in train for text in example.texts)
        features = self._compute_features(train)
        # Without class weights, a rare label's probability would never exceed 0.5.
        model = LogisticRegression(solver="newton-cg", class_weight="balanced" if is_multilabel else None)
        self._weights = np.zeros((features.shape[1], len(self.labels)), np.float32)
        self._biases = np.zeros(len(self.labels))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for index, label in enumerate(self.labels):
                if 0 < counts[label] < len(train):
                    targets = [label in labels for labels in label_sets]
                    model.fit(features, targets, sample_weight=_SAMPLE_WEIGHT)
                    self._weights[:, index], self._biases[index] = model.coef_[0], model.intercept_[0]
                else:
                    self._biases[index] = np.inf if counts[label] else -np.inf

    def predict(self, examples: Examples) -> ModelOutput:
        features = self._compute_features(examples).astype(np.float32)
        return ModelOutput(expit(features @ self._weights + self._biases))

    def _compute_features(self, examples: Examples) -> Any:
        """For a pair, concatenate both vectors, their product and their cosine."""
        columns = zip(*(example.texts for example in examples), strict=True)
        blocks = [self._vectorizer.transform(texts) for texts in columns]
        if len(blocks) == 2:
            product = blocks[0].multiply(blocks[1])
            blocks += [product, sparse.csr_matrix(product.sum(1))]
        return sparse.hstack(blocks, format="csr")
