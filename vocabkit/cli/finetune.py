"""finetune, predict, score and compare."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from vocabkit import finetune as stage
from vocabkit.cli.common import (
    Placeholder,
    encoding_option,
    force_option,
    format_examples,
    json_option,
    output_file_option,
    output_option,
    print_line,
    print_next_step,
    print_result,
    print_table,
    set_option,
    suggest_output,
)
from vocabkit.finetune import Comparison, FinetuneResult, PredictResult, Scores
from vocabkit.finetune.settings import RECIPES_DIRECTORY
from vocabkit.finetune.tasks import TASKS
from vocabkit.intervals import Interval
from vocabkit.report.table import Table
from vocabkit.settings import apply_overrides, load_settings, parse_overrides

MAX_PRINTED_IDS = 5
MAX_PRINTED_LABELS = 20  # in a confusion matrix
_SEEN_MESSAGE = "left out, since their text or patient was in training"

task_argument = click.argument("task", type=click.Choice(list(TASKS), case_sensitive=False))


@click.command(
    epilog=format_examples(
        "vocabkit finetune classify --model MODEL --data notes.csv --set label_column=ward -o runs/ward",
        "vocabkit finetune rqe --model runs/continued/final --data MEDIQA2019 -o runs/rqe",
        "vocabkit finetune qa --preset best --data MEDIQA2019 -o runs/qa",
        "vocabkit finetune nli --model MODEL --data mednli --set chain=snli,multinli -o runs/nli",
    )
)
@task_argument
@click.option("--model", metavar="MODEL", help="An encoder: a directory or a Hub name.")
@click.option("--preset", type=click.Choice(["best"]), help="The strongest method for rqe or qa.")
@click.option(
    "--data", required=True, metavar="PATH", help="A directory with the splits, or a training file."
)
@click.option(
    "--settings", "recipe", metavar="FILE", help="A TOML file of settings, or the built-in nam2019."
)
@output_option
@set_option
@force_option
@encoding_option
@json_option
def finetune(recipe: str | None, overrides: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Train and score a model on your own labels, on entities, or on a MEDIQA task.

    Writes the model, the predictions for dev and test, and metrics.json. The data is a table (CSV, TSV, JSON,
    Parquet, a workbook), Label Studio's export, CoNLL or PubTator, or a directory such as MEDIQA2019 or
    MedNLI. nli is natural language inference, rqe recognizing question entailment, and qa question answering.
    """
    settings = stage.FinetuneSettings()
    if recipe:
        settings = load_settings(
            stage.FinetuneSettings, recipe, RECIPES_DIRECTORY, encoding=arguments["encoding"]
        )
    settings = apply_overrides(settings, parse_overrides(overrides))
    result = stage.finetune(settings=settings, **arguments)
    print_result(result, as_json, _print_run)
    output = arguments["output"]
    print_next_step(
        output, "predict", Path(output), Placeholder.INPUT, *suggest_output(output, "predictions", ".csv")
    )


@click.command(epilog=format_examples("vocabkit predict runs/ner notes.csv -o entities.csv"))
@click.argument("run")
@click.argument("source", metavar="INPUT")
@output_file_option
@set_option
@force_option
@encoding_option
@json_option
def predict(overrides: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Apply a run to new data: a table, a text file or a directory of them.

    The output is .csv, .tsv or .jsonl, and has the input's id columns.

    --set names the table's columns (text_column, second_text_column, id_column) where they are not the run's.
    """
    result = stage.predict(columns=parse_overrides(overrides), **arguments)
    print_result(result, as_json, _print_prediction)
    output = arguments["output"]
    if result.task == "ner":
        options = ("--notes", Path(arguments["source"]), *suggest_output(output, "links", ".csv"))
        print_next_step(output, "link", Placeholder.INDEX, Path(output), *options)
    else:
        print_next_step(output)


@click.command(
    epilog=format_examples("vocabkit score qa runs/qa/test.csv --truth QA_testSet_ground_truth_round_2.txt")
)
@task_argument
@click.argument("submission")
@click.option("--truth", required=True, metavar="FILE", help="A truth file, or the labeled data itself.")
@click.option(
    "--pairs", metavar="FILE", help="The data, to resample by premise or question beside a truth file."
)
@click.option("--run", metavar="RUN", help="The run that predicted: its training texts are scored apart.")
@set_option
@encoding_option
@json_option
def score(overrides: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Score predictions against the true labels; for MEDIQA, as its evaluator does.

    --set names the columns and the labels of the labeled data, as for finetune.
    """
    settings = apply_overrides(stage.FinetuneSettings(), parse_overrides(overrides))
    print_result(stage.score(settings=settings, **arguments), as_json, _print_scores)


@click.command(epilog=format_examples("vocabkit compare runs/rqe-stock runs/rqe-medical"))
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
@click.option("--split", type=click.Choice(["dev", "test"]), help="By default test, if it has labels.")
@click.option(
    "--show", default=10, type=click.IntRange(0), help="How many disagreements to list (--json: all)."
)
@encoding_option
@json_option
def compare(
    first: str, second: str, split: str | None, show: int, encoding: str | None, as_json: bool
) -> None:
    """Show which examples two runs predicted correctly, with a paired test."""
    comparison = stage.compare(first, second, split=split)
    print_result(comparison, as_json, lambda result: _print_comparison(result, show))


def _print_run(result: FinetuneResult) -> None:
    for split, scores in (("dev", result.dev), ("test", result.test)):
        if scores:
            _print_scores(scores, split)
            print_line()
    print_line("The output has the model, the submissions and metrics.json.")


def _print_prediction(result: PredictResult) -> None:
    print_line(f"{result.output}: {result.examples:,} examples{_format_truncation(result.cut_share)}")


def _print_scores(scores: Scores, title: str = "metric") -> None:
    main_metric = next(iter(scores.intervals))
    if scores.count:
        _print_metrics(scores, title, main_metric)
    else:
        print_line(f"{title}: no score, since the model was trained on every example's text or patient")
    if seen := scores.seen:
        overall = f"; {seen.score_of_all:.4f} with the unseen ones" if scores.count else ""
        print_line(f"{_SEEN_MESSAGE}: {seen.count:,} examples ({main_metric} {seen.score:.4f}{overall})")
    _print_ids("missing, and counted as wrong", scores.missing)
    _print_ids("unknown to the truth", scores.unknown)
    if scores.duplicates:
        print_line(f"duplicate rows, of which the first counts: {scores.duplicates:,}")


def _print_metrics(scores: Scores, title: str, main_metric: str) -> None:
    baselines = {name: f"{value:.4f} (given order)" for name, value in (scores.given_order or {}).items()}
    tfidf = "" if scores.tfidf is None else f"{scores.tfidf:.4f} (TF-IDF), "
    baselines[main_metric] = f"{tfidf}{scores.majority.score:.4f} (always {scores.majority.label})"
    rows = [
        [name, f"{getattr(scores, name):.4f}", _format_interval(interval), baselines.get(name, "")]
        for name, interval in scores.intervals.items()
    ]
    print_table(Table([title, "score", "95% interval", "baseline"], rows))
    groups = f"{scores.groups:,} groups, resampled by {scores.resampled_by}"
    print_line(f"{scores.count:,} examples in {groups}{_format_truncation(scores.cut_share)}")
    if scores.resampled_by == "pair":
        print_line("Examples that share a text make the interval too narrow; --pairs FILE groups them.")
    if scores.listwise_groups is not None:
        print_line(
            f"list-wise: {scores.listwise_groups:,} premises; point-wise: {scores.pointwise_groups:,} others"
        )


def _print_ids(description: str, ids: Sequence[str] | None) -> None:
    if ids:
        ellipsis = "; ..." if len(ids) > MAX_PRINTED_IDS else ""
        print_line(f"ids {description}: {len(ids):,} ({'; '.join(ids[:MAX_PRINTED_IDS])}{ellipsis})")


def _print_comparison(result: Comparison, max_disagreements: int) -> None:
    runs = {"first": result.first, "second": result.second}
    title = f"{result.task} {result.split}"
    header = [title, result.measure, "95% interval", "confidence when right", "when wrong"]
    rows = []
    for name, run in runs.items():
        confidences = (run.confidence_when_right, run.confidence_when_wrong)
        cells = [None if confidence is None else f"{confidence:.3f}" for confidence in confidences]
        rows.append([f"{name}: {run.run}", f"{run.score:.4f}", _format_interval(run.interval), *cells])
    print_table(Table(header, rows))
    if unshared_count := result.first.cases_left_out + result.second.cases_left_out:
        print_line(f"left out, since only one run has them: {unshared_count:,} examples")
    if result.seen:
        print_line(f"{_SEEN_MESSAGE}: {result.seen:,} examples")
    print_line(f"majority baseline: {result.majority:.4f}")
    interval = _format_interval(result.difference_interval)
    print_line(f"second minus first: {result.difference:+.4f} ({interval}, by group)")
    if result.mcnemar_p is None:
        return
    print_line(
        f"right in both: {result.both_right:,}; only first: {result.only_first_right:,}; "
        f"only second: {result.only_second_right:,}; neither: {result.neither_right:,}"
    )
    print_line(f"McNemar's exact test: p = {result.mcnemar_p:.3g}")
    for name, run in runs.items():
        if 0 < len(run.confusion) <= MAX_PRINTED_LABELS:
            matrix = [[label, *counts.values()] for label, counts in run.confusion.items()]
            print_line()
            print_table(Table([f"{name}: true \\ predicted", *run.confusion], matrix))
    print_line()
    print_line(f"They disagree on {len(result.disagreements):,} examples.")
    disagreements = []
    for row in result.disagreements[:max_disagreements]:
        first = f"{row.first} ({row.first_confidence:.2f})"
        second = f"{row.second} ({row.second_confidence:.2f})"
        disagreements.append([row.id, row.truth, first, second])
    if disagreements:
        print_table(Table(["id", "truth", "first", "second"], disagreements))


def _format_truncation(ratio: float | None) -> str:
    return f"; {ratio:.1%} truncated" if ratio else ""


def _format_interval(interval: Interval | None) -> str:
    return f"{interval[0]:.4f} to {interval[1]:.4f}" if interval else "too few examples"
