"""The HTML report of `evaluate`, and the descriptions and notes that the terminal output shares with it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vocabkit import __version__
from vocabkit.evaluation.results import (
    METRICS,
    DatasetResult,
    EvaluateResult,
    EvaluationExample,
    ExampleOutcome,
    LinkingScore,
    ModelConfiguration,
    ModelScore,
)
from vocabkit.io.paths import InputPaths, as_path
from vocabkit.io.text import StrPath
from vocabkit.report.page import atomic_write_page, render_page
from vocabkit.report.table import MISSING, Table

MAX_LISTED_EXAMPLES = 100
METRIC_NAMES = {
    "top1": "top-1",
    "top5": "top-5",
    "mrr": "MRR",
    "spearman": "Spearman",
    "ndcg10": "nDCG@10",
    "recall100": "recall@100",
}


class _OutcomePair(NamedTuple):
    """The outcomes of the first model and of another one on an example, which has `copies` duplicates."""

    example: EvaluationExample
    before: ExampleOutcome
    after: ExampleOutcome
    copies: int = 1

    @property
    def gain(self) -> float:
        return self.after.credit - self.before.credit


def evaluation_report(result: EvaluateResult, output: StrPath, *, force: bool = False) -> Path:
    """Write the result of `evaluate` as a self-contained HTML page, which quotes queries and concepts.

    Args:
        result: The result of `evaluate`.
        output: The file to write.
        force: Whether to replace an existing file.

    Returns:
        The path of the file.

    Raises:
        VocabkitError: `output` exists and `force` is false, or `output` is an input of the evaluation.
    """
    input_paths: InputPaths = [
        [dataset.files for dataset in result.sets],
        [configuration.model for configuration in result.models],
    ]
    with atomic_write_page(output, force=force, input_paths=input_paths) as partial_path:
        partial_path.write_text(render_evaluation_page(result), "utf-8")
    return as_path(output)


def render_evaluation_page(result: EvaluateResult) -> str:
    """Return the HTML of `evaluation_report`."""
    gains = [score.gains[dataset.measure] for dataset in result.sets for score in dataset.scores[1:]]
    bounds = [abs(bound or 0) for gain in gains for bound in (gain.low, gain.mean, gain.high)]
    page = render_page(
        "evaluation.html",
        result=result,
        metrics=METRICS,
        metric_names=METRIC_NAMES,
        describe_dataset=describe_dataset,
        iter_notes=iter_notes,
        format_score=format_score,
        summarize_gains=_summarize_gains,
        find_changes=_find_changes,
        find_errors=_find_errors,
        build_curve_table=_build_curve_table,
        configuration_table=_build_configuration_table(result.models),
        max_listed=MAX_LISTED_EXAMPLES,
        axis_limit=max([0.01, *bounds]),
        version=__version__,
    )
    return page.encode(errors="replace").decode()  # a file name may contain surrogates


def format_score(fraction: float | None) -> str:
    """Format `fraction` as a score out of 100."""
    return MISSING if fraction is None else f"{100 * fraction:.1f}"


def describe_dataset(dataset: DatasetResult) -> str:
    """Return the task and the size of `dataset`, in a few words."""
    if dataset.kind == "similarity":
        return f"similarity of {_format_count(dataset.case_count, 'rated pair')}"
    queries = _format_count(dataset.case_count, "query", "queries")
    candidates = _format_count(
        dataset.candidate_count, "concept" if dataset.kind == "matching" else "document"
    )
    skipped = f"; skipped {dataset.left_out:,} whose answer is not among them" if dataset.left_out else ""
    return f"{dataset.kind} of {queries} among {candidates}{skipped}"


def iter_notes(dataset: DatasetResult) -> Iterator[str]:
    """Yield the sentences that qualify the scores on `dataset`."""
    unseen_count = dataset.case_count - dataset.seen_count
    if not unseen_count:
        yield "No verdict: a model was trained on every example, so these scores say nothing of new ones."
    elif dataset.seen_count:
        yield (
            f"Scores are on the {unseen_count:,} unseen; "
            f"a model was trained on the other {dataset.seen_count:,}."
        )
    if dataset.missing_documents:
        documents = _format_count(dataset.missing_documents, "relevant document")
        yield f"The corpus lacks {documents}, counted as missed."
    if len(dataset.scores) > 1 and len(dataset.baselines) > 1:
        yield "A later model's fusion with BM25 is compared with the first model's fusion."
    for score in dataset.scores:
        if score.cut_texts:
            yield (
                f"{score.model} truncated {_format_count(score.cut_texts, 'text')}, "
                f"which removed {score.unread_share:.1%} of all characters."
            )
        if score.linking:
            yield from _describe_linking(score.model, score.linking)


def _describe_linking(name: str, score: LinkingScore) -> Iterator[str]:
    mentions = _format_count(score.mentions, "mention")
    yield (
        f"{name}: accuracy {format_score(score.accuracy)} over all {mentions} "
        f"with an answer, and {format_score(score.distinct_unseen_accuracy)} over "
        f"{score.distinct_unseen:,} distinct unseen ones."
    )
    point = score.default
    yield (
        f"{name}: its default links (confidence {point.min_confidence:g} or more) have precision "
        f"{format_score(point.precision)} at recall {format_score(point.recall)}, and mean confidence "
        f"{format_score(point.mean_confidence)}; its terminology lacks the answer to "
        f"{score.unanswerable:,} more."
    )


def _format_count(count: int, singular: str, plural: str = "") -> str:
    return f"1 {singular}" if count == 1 else f"{count:,} {plural or singular + 's'}"


def _build_curve_table(score: LinkingScore) -> Table:
    rows = [
        ["Precision", *(format_score(point.precision) for point in score.curve)],
        ["Recall", *(format_score(point.recall) for point in score.curve)],
        ["Mean confidence", *(format_score(point.mean_confidence) for point in score.curve)],
    ]
    return Table(["Confidence of at least", *(str(point.min_confidence) for point in score.curve)], rows)


def _build_configuration_table(models: Sequence[ModelConfiguration]) -> Table:
    columns: dict[str, list[str | None]] = {
        "Model": [model.model for model in models],
        "Pooling": [model.pooling for model in models],
        "Similarity": [model.similarity or None for model in models],
        "Maximum tokens": [f"{model.max_length:,}" if model.max_length else None for model in models],
        "Query prompt": [model.query_prompt or None for model in models],
        "Document prompt": [model.document_prompt or None for model in models],
    }
    return Table.from_columns(columns, title="How texts were encoded", numeric=False)


def _summarize_gains(datasets: Sequence[DatasetResult], model_index: int) -> str:
    """Return the names of the datasets, grouped by the sign and significance of a model's gain."""
    better, worse, similar, undetermined = [], [], [], []
    for dataset in datasets:
        gain = dataset.scores[model_index].gains[dataset.measure]
        if gain.low is None:
            undetermined.append(dataset.name)
        elif not gain.significant:
            similar.append(dataset.name)
        elif gain.mean > 0:
            better.append(dataset.name)
        else:
            worse.append(dataset.name)
    groups = {
        "better on": better,
        "worse on": worse,
        "not significantly different on": similar,
        "not judged, for too few unseen examples, on": undetermined,
    }
    return "; ".join(f"{label} {', '.join(names)}" for label, names in groups.items() if names)


def _get_scored_pairs(dataset: DatasetResult, score: ModelScore) -> list[_OutcomePair]:
    """Return the outcomes on the examples that the metrics cover."""
    pairs = list(map(_OutcomePair, dataset.cases, dataset.scores[0].outcomes, score.outcomes))
    unseen_pairs = [
        pair
        for index, pair in enumerate(pairs)
        if not any(other.outcomes[index].seen for other in dataset.scores)
    ]
    return unseen_pairs or pairs


def _merge_duplicates(pairs: Iterable[_OutcomePair]) -> list[_OutcomePair]:
    groups: dict[tuple[str, ...], list[_OutcomePair]] = defaultdict(list)
    for pair in pairs:
        groups[tuple(text.casefold() for text in pair.example.texts)].append(pair)
    return [group[0]._replace(copies=len(group)) for group in groups.values()]


def _find_changes(dataset: DatasetResult, score: ModelScore) -> tuple[list[_OutcomePair], list[_OutcomePair]]:
    """Return the examples whose main metric rose, and those where it fell, the largest change first."""
    pairs = _get_scored_pairs(dataset, score)
    if dataset.kind == "similarity":  # a pair's rank also changes if only the other pairs move
        pairs = [pair for pair in pairs if pair.before.answer != pair.after.answer]
    pairs.sort(key=lambda pair: (-abs(pair.gain), -abs((pair.after.rank or 0) - (pair.before.rank or 0))))
    improved = _merge_duplicates(pair for pair in pairs if pair.gain > 1e-9)
    regressed = _merge_duplicates(pair for pair in pairs if pair.gain < -1e-9)
    return improved, regressed


def _find_errors(dataset: DatasetResult) -> list[_OutcomePair]:
    """Return the examples that a single model gets wrong, the worst first."""
    pairs = _get_scored_pairs(dataset, dataset.scores[0])
    if dataset.kind == "similarity":
        errors = [pair for pair in pairs if pair.after.credit < 0]
    else:
        errors = [pair for pair in pairs if pair.after.rank != 1]
    errors.sort(key=lambda pair: (pair.after.credit, -(pair.after.rank or math.inf)))
    return _merge_duplicates(errors)
