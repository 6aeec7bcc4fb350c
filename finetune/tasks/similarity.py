"""Similarity: a rating for a pair of texts, on the scale of the user's ratings."""

import statistics
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import ClassVar, Literal

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Examples, LabelRow
from vocabkit.finetune.data.labels import Labels
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.tables import TextColumns, TextRow, read_text_rows
from vocabkit.finetune.metrics.cases import Case, Metric
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks.base import DataFormat, Outputs, Submission, Task

MAX_RATING = 1e9


class _Ratings(Labels):
    def get_output_labels(self, examples: Examples) -> tuple[str, ...]:
        return ("similarity",)

    def get_majority_label(self, true_labels: Sequence[str]) -> str:
        return sorted(true_labels, key=float)[len(true_labels) // 2]

    def parse_label(self, value: str, location: str, hint: str = "") -> str:
        rating = _parse_rating(value)
        if rating is None:
            raise VocabkitError(
                f"{location}: the rating is not a number between -{MAX_RATING:g} and {MAX_RATING:g}"
            )
        return repr(rating)


def _get_ratings(cases: Sequence[Case]) -> list[tuple[float, float]]:
    """Return the true and the predicted rating of each case. A missing prediction counts as 0."""
    return sorted((float(case.truth), float(case.predicted or 0)) for case in cases)


def _compute_correlation(
    groups: Sequence[Sequence[tuple[float, float]]], method: Literal["linear", "ranked"]
) -> float:
    """Return 0 if either side is constant. SciPy is not used, because `score` runs on the core install."""
    truth, predicted = zip(*chain.from_iterable(groups), strict=True)
    if len(set(truth)) < 2 or len(set(predicted)) < 2:
        return 0.0
    return statistics.correlation(truth, predicted, method=method)


def _decompose_spearman(cases: Sequence[Case]) -> list[tuple[float, float]]:
    """The coefficient is the mean of 1 - d²/2, where d is the difference of a case's standardized ranks."""
    from scipy.stats import rankdata, zscore

    ranks = rankdata([(float(case.truth), float(case.predicted)) for case in cases], axis=0)
    if not ranks.std(axis=0).all():
        return [(0, 1)] * len(cases)
    return [(1 - (truth - predicted) ** 2 / 2, 1) for truth, predicted in zscore(ranks).tolist()]


class SimilarityTask(Task):
    name = "similarity"
    labels = _Ratings(name, columns=("score", "similarity", "rating", "label", "labels", "relatedness"))
    metrics: ClassVar = {
        "spearman": Metric(_get_ratings, partial(_compute_correlation, method="ranked"), _decompose_spearman),
        "pearson": Metric(_get_ratings, partial(_compute_correlation, method="linear")),
    }
    data_format = DataFormat(TextColumns(singles=()))
    problem_type = "regression"

    def read_examples(self, source: Source, settings: FinetuneSettings) -> Examples:
        rows = _read_headerless_rows(source) if source.path and not settings.text_column else []
        examples = []
        for row in rows or read_text_rows(source, self.data_format.text_columns, settings):
            cell = self.labels.get_cell(row.record, settings)
            rating = None if cell is None else self.labels.parse_label(str(cell), row.location)
            examples.append(row.to_example(rating, requires_both_texts=True))
        return examples

    def decode_outputs(
        self, examples: Examples, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> list[LabelRow]:
        ratings = outputs[:, 0].tolist()
        return [pair.to_row(repr(round(rating, 6))) for pair, rating in zip(examples, ratings, strict=True)]

    def format_submission(
        self, examples: Examples, rows: Sequence[LabelRow], *, include_text: bool
    ) -> Submission:
        return Submission(("id", "label"), ((row, (row.original_id, row.label)) for row in rows))


def _parse_rating(cell: str) -> float | None:
    try:
        rating = float(cell.replace(",", "."))
    except ValueError:
        return None
    return rating if abs(rating) <= MAX_RATING else None


def _read_headerless_rows(source: Source) -> list[TextRow]:
    """Read two texts and a rating per line, as lists of rated terms are published. Empty for other files."""
    rows: list[TextRow] = []
    for location, cells in source.read_cells("\t;,|"):
        if len(cells) < 2:
            continue
        if not rows and (len(cells) != 3 or _parse_rating(cells[2]) is None):
            break
        if len(cells) != 3:
            raise VocabkitError(f"{location}: expected two texts and a rating, as on the first line")
        rows.append(TextRow(location, {"score": cells[2]}, tuple(cells[:2]), str(len(rows) + 1)))
    return rows
