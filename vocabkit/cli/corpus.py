"""The `split` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vocabkit.cli.common import (
    Placeholder,
    encoding_option,
    force_option,
    format_examples,
    json_option,
    output_option,
    print_line,
    print_next_step,
    print_result,
    set_option,
    suggest_output,
)
from vocabkit.errors import VocabkitError
from vocabkit.progress import log_message

if TYPE_CHECKING:
    from vocabkit.corpus import SplitResult


@click.command(
    epilog=format_examples(
        "vocabkit split pmc/ pubmed/*.xml.gz -o runs/articles",
        "vocabkit split pmc/ -o runs/sample --splitter fast --sample 60000000 --licence CC-BY --licence CC0",
    )
)
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@output_option
@click.option(
    "--splitter",
    metavar="NAME",
    help="fast (our rules), scispacy (the default: the same rules, with the abbreviations of "
    "scispaCy's tokenizer), or an installed spaCy pipeline such as en_core_sci_sm.",
)
@click.option(
    "--format",
    metavar="NAME",
    help="Instead of detection: jats, pubmed, bioc, medline, ris, pubtator, cord19, fhir, jsonl, csv, "
    "text, paragraphs, wrapped or sentences.",
)
@click.option(
    "--language", metavar="CODE", help="en, de, es or fr: its abbreviations and translations.  [default: en]"
)
@click.option("--text-column", metavar="NAME", help="The column or field of a table that holds the text.")
@click.option("--sample", type=int, metavar="N", help="Keep about N sentences, as whole documents.")
@click.option("--seed", type=int, metavar="N", help="For the sample and the validation part.  [default: 42]")
@click.option("--validation-share", type=float, metavar="X", help="Fraction held out.  [default: 0.02]")
@click.option(
    "--licence",
    "--license",
    "licences",
    multiple=True,
    metavar="NAME",
    help="Keep only this licence; can be repeated.",
)
@click.option("--exclude", metavar="FILE", help="Leave out the PMC ids, PMIDs, DOIs or row ids in this file.")
@click.option(
    "--drop-retracted", is_flag=True, default=None, help="Leave out articles that are marked as retracted."
)
@click.option("--shard", metavar="I/N", help="Process part I of N, counted from 0 or from 1.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Processes.  [default: all cores]")
@encoding_option
@set_option
@force_option
@json_option
def split(
    inputs: tuple[str, ...],
    output: str,
    licences: tuple[str, ...],
    workers: int | None,
    encoding: str | None,
    overrides: tuple[str, ...],
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Turn articles into clean sentences.

    Reads PMC's downloads, JATS, PubMed XML, MEDLINE, RIS, BioC, PubTator, CORD-19, plain text, JSON Lines,
    CSV, Parquet and saved datasets: alone, compressed, in directories, or in tar or zip archives.
    """
    from vocabkit import corpus
    from vocabkit.settings import apply_overrides, parse_overrides

    values = {name: value for name, value in options.items() if value is not None}
    values["licences"] = [name for names in licences for name in names.split(",")]
    values |= parse_overrides(overrides)
    settings = apply_overrides(corpus.SplitSettings(), values, "split")
    result = corpus.split(inputs, output, settings, workers=workers, force=force, encoding=encoding)
    print_result(result, as_json, lambda result: _print_summary(result, output, settings.drop_retracted))
    for message in result.first_skipped:
        log_message(f"skipped {message}")
    if settings.exclude and not result.excluded:
        log_message(f"{settings.exclude}: none of its ids is in the input")
    if result.cut_off:
        others = f" (and {len(result.cut_off) - 1} more files)" if len(result.cut_off) > 1 else ""
        raise VocabkitError(f"{result.cut_off[0]}{others}; {output} has the text before that point")
    if settings.shard:  # the corpus is incomplete until every shard is written
        print_next_step(output)
    else:
        print_next_step(
            output, "adapt", Placeholder.MODEL, "--corpus", Path(output), *suggest_output(output, "adapted")
        )


def _print_summary(result: "SplitResult", output: str, drop_retracted: bool) -> None:
    print_line(
        f"{output}: {result.sentences:,} sentences in {result.documents:,} documents, by {result.splitter}"
    )
    print_line(
        f"held out: {result.validation_sentences:,} sentences in {result.validation_documents:,} documents"
    )
    print_line("licences: " + ", ".join(f"{name} {count:,}" for name, count in result.licences.items()))
    retracted_label = "retracted, left out" if drop_retracted else "retracted, kept (see --drop-retracted)"
    counts = {
        "duplicates": result.duplicates,
        "excluded by id": result.excluded,
        "under another licence": result.other_licence,
        retracted_label: result.retracted,
        "without text": result.empty,
        "skipped as malformed (listed in skipped.jsonl)": result.skipped,
        "files ignored (listed in passed_over.jsonl)": sum(result.passed_over.values()),
    }
    for label, count in counts.items():
        if count:
            print_line(f"{label}: {count:,}")
    for reason, count in result.passed_over.items():
        print_line(f"  {count:,}: {reason}")
