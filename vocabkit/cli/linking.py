"""The `index` and `link` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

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
    suggest_output,
)
from vocabkit.cli.glossary import glossary_options
from vocabkit.linking.settings import DEFAULT_MIN_CONFIDENCE

if TYPE_CHECKING:
    from vocabkit.linking import IndexResult, LinkResult

_PRECISION_HELP = "fp32, tf32, bf16, fp16, auto or fastest."


@click.command(
    epilog=format_examples(
        "vocabkit index MODEL --glossary hp.obo -o phenotypes",
        "vocabkit index MODEL --glossary hp.obo --examples coded.csv --reuse phenotypes -o ours",
    )
)
@click.argument("model")
@glossary_options("The terminology; can be repeated.", required=True)
@click.option(
    "--examples",
    multiple=True,
    metavar="FILE",
    help="Your coded mentions: PubTator, or a table of texts and codes. Can be repeated.",
)
@click.option("--reuse", metavar="INDEX", help="Copy the vectors of unchanged names from an earlier index.")
@click.option("--precision", default="fastest", show_default=True, metavar="NAME", help=_PRECISION_HELP)
@output_option
@encoding_option
@force_option
@json_option
def index(as_json: bool, **options: Any) -> None:
    """Index a terminology with a model, for `link`.

    If it is interrupted, run it again.
    """
    from vocabkit.linking import index

    def print_summary(result: "IndexResult") -> None:
        print_line(f"{options['output']}: {result.concepts:,} concepts, {result.names:,} names")
        if result.examples:
            print_line(f"examples: {result.examples:,} added, {result.unknown_examples:,} with no known code")
            print_line(
                "their text is not stored, but can be guessed from the index: keep it as private as they are"
            )

    print_result(index(**options), as_json, print_summary)
    output = options["output"]
    print_next_step(output, "link", Path(output), Placeholder.INPUT, *suggest_output(output, "links", ".csv"))


@click.command(
    epilog=format_examples(
        "vocabkit link phenotypes terms.csv -o coded.csv",
        "vocabkit link phenotypes entities.csv --notes notes.csv --runners-up 2 -o coded.csv",
    )
)
@click.argument("index")
@click.argument("mentions", metavar="INPUT")
@click.option("--notes", metavar="PATH", help="The texts in which `predict` found the entities.")
@click.option(
    "--text-column", metavar="NAME", help="The column of mentions.  [default: mention, text, term...]"
)
@click.option(
    "--min-confidence",
    default=DEFAULT_MIN_CONFIDENCE,
    show_default=True,
    metavar="P",
    help="A mention below this confidence gets no code.",
)
@click.option("--runners-up", default=0, metavar="N", help="Write the next best concepts too.")
@click.option("--model", metavar="PATH", help="The location of the index's model, if it has moved.")
@click.option("--precision", default="auto", show_default=True, metavar="NAME", help=_PRECISION_HELP)
@output_file_option
@encoding_option
@force_option
@json_option
def link(as_json: bool, **options: Any) -> None:
    """Give each mention its code, or none, and its assertion.

    The assertion is present, negated, family or hypothetical.
    INPUT is a table or list of terms, the entities that `predict` found, or a PubTator file.
    """
    from vocabkit.linking import link

    def print_summary(result: "LinkResult") -> None:
        print_line(f"{result.output}: {result.coded:,} of {result.mentions:,} mentions have a code")

    print_result(link(**options), as_json, print_summary)
    print_next_step(options["output"])
