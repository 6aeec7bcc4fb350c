"""The `evaluate` command."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from vocabkit.cli.common import (
    encoding_option,
    force_option,
    format_examples,
    json_option,
    print_line,
    print_next_step,
    print_result,
    print_table,
    set_option,
)
from vocabkit.cli.glossary import glossary_options
from vocabkit.report.table import Table

if TYPE_CHECKING:
    from vocabkit.evaluation.results import DatasetResult, EvaluateResult, PairedGain
    from vocabkit.terminology import Terminology


class _VariadicOptionsCommand(click.Command):
    """Parse `--data A B` as `--data A --data B`, so that a shell glob works. click takes one value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded_args: list[str] = []
        option = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option in ("--data", "--glossary") and expanded_args[-1] != option:
                expanded_args.append(option)
            expanded_args.append(argument)
        # In `--data A MODEL`, the last value is the model.
        values, _, _ = self.make_parser(ctx).parse_args(list(expanded_args))
        has_models = isinstance(values.get("models"), tuple)
        return super().parse_args(ctx, expanded_args if has_models else args)


@click.command(
    cls=_VariadicOptionsCommand,
    epilog=format_examples(
        "vocabkit evaluate MODEL runs/adapted --data lay_terms scifact -o gains.html",
        "vocabkit evaluate MODEL runs/adapted --data mentions.pubtator --glossary mesh.tsv",
        "vocabkit evaluate INDEX --data mentions.pubtator",
    ),
)
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option(
    "--data",
    multiple=True,
    required=True,
    metavar="PATH...",
    help="Directories with queries and concepts or in the BEIR layout, PubTator files, or rated pairs.",
)
@glossary_options("The concepts for PubTator's mentions, and for queries with none beside them.")
@click.option("-o", "--output", metavar="FILE", help="An HTML page of what got better and worse.")
@click.option("--cases", is_flag=True, help="With --json, give each example's outcome too.")
@set_option
@encoding_option
@force_option
@json_option
def evaluate(
    models: tuple[str, ...],
    data: tuple[str, ...],
    glossary: "Terminology | None",
    output: str | None,
    cases: bool,
    overrides: tuple[str, ...],
    encoding: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Score models on matching, similarity and retrieval, with no training.

    Each model or index is compared with the first, on the examples that none was trained on, and with
    character TF-IDF or BM25.
    """
    from vocabkit.evaluation import api
    from vocabkit.evaluation.settings import EvaluateSettings
    from vocabkit.io.paths import as_path, protect_inputs
    from vocabkit.report.evaluation import render_evaluation_page
    from vocabkit.report.page import atomic_write_page
    from vocabkit.settings import apply_overrides, parse_overrides

    settings = apply_overrides(EvaluateSettings(), parse_overrides(overrides))
    input_paths = [models, data, glossary.files if glossary else None]
    page = atomic_write_page(output, force=force, input_paths=input_paths) if output else nullcontext()
    with page as page_path:
        result = api.evaluate(models, data, settings, glossary=glossary, encoding=encoding)
        if output and page_path:
            # A dataset may include files beside the path that was given, such as `concepts.tsv`.
            protect_inputs(as_path(output), [dataset.files for dataset in result.sets])
            page_path.write_text(render_evaluation_page(result), "utf-8")
    print_result(result if cases else _drop_examples(result), as_json, _print_summary)
    if output:
        print_next_step(output)


def _drop_examples(result: "EvaluateResult") -> "EvaluateResult":
    datasets = (
        replace(dataset, cases=(), scores=tuple(replace(score, outcomes=()) for score in dataset.scores))
        for dataset in result.sets
    )
    return replace(result, sets=tuple(datasets))


def _print_summary(result: "EvaluateResult") -> None:
    from vocabkit.report.evaluation import describe_dataset, iter_notes

    gains: list[PairedGain] = []
    for dataset in result.sets:
        print_line(f"{dataset.name}: {describe_dataset(dataset)}")
        print_table(_build_score_table(dataset))
        for note in iter_notes(dataset):
            print_line(note)
        print_line()
        gains += [score.gains[dataset.measure] for score in (*dataset.scores[1:], *dataset.baselines)]
    if any(gain.low is not None for gain in gains):
        print_line("Scores are out of 100, with paired 95% intervals. A star marks a significant difference.")
    if any(gain.low is None for gain in gains):
        print_line("With too few unseen examples, a difference has no interval and gives no verdict.")


def _build_score_table(dataset: "DatasetResult") -> Table:
    from vocabkit.evaluation.results import METRICS
    from vocabkit.report.evaluation import METRIC_NAMES, format_score

    scores, main_metric = (*dataset.scores, *dataset.baselines), dataset.measure
    columns: dict[str, list[str | None]] = {"model": [score.model for score in scores]}
    for metric in METRICS[dataset.kind]:
        columns[METRIC_NAMES[metric]] = [
            format_score(score.metrics[metric]) if metric in score.metrics else None for score in scores
        ]
    columns[f"{METRIC_NAMES[main_metric]} against the first"] = [
        _format_gain(score.gains.get(main_metric)) for score in scores
    ]
    columns["tokens changed"] = [f"{score.changed:,}" if score.changed else None for score in scores]
    columns["on those"] = [_format_gain(score.gains_on_changed.get(main_metric)) for score in scores]
    if 0 < dataset.seen_count < dataset.case_count:
        columns[f"{METRIC_NAMES[main_metric]} on the seen"] = [
            format_score(score.seen_metrics[main_metric]) for score in scores
        ]
    return Table.from_columns(columns).drop_empty_columns()


def _format_gain(gain: "PairedGain | None") -> str | None:
    if gain is None:
        return None
    if gain.low is None or gain.high is None:
        return f"{100 * gain.mean:+.1f} (no interval)"
    marker = " *" if gain.significant else ""
    return f"{100 * gain.mean:+.1f} [{100 * gain.low:+.1f}, {100 * gain.high:+.1f}]{marker}"
