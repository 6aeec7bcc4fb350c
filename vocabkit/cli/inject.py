"""The commands `inject` and `segment`."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vocabkit.cli.common import (
    Placeholder,
    encoding_option,
    force_option,
    format_corpus_options,
    format_examples,
    json_option,
    output_option,
    print_line,
    print_next_step,
    print_result,
    print_table,
    suggest_output,
)
from vocabkit.cli.glossary import glossary_options
from vocabkit.errors import VocabkitError
from vocabkit.io.paths import as_path
from vocabkit.io.text import decode_stream, translate_read_errors
from vocabkit.progress import log_message
from vocabkit.report.table import Table

if TYPE_CHECKING:
    from vocabkit.terminology import Terminology
    from vocabkit.vocab import InjectResult, SegmentResult

MAX_INPUT_CHARACTERS = 10_000_000
_MAX_LISTED_TOKENS = 12
_MAX_CELL_WIDTH = 200  # one gene sequence must not widen every row of the table

affixes_option = click.option(
    "--affixes",
    multiple=True,
    default=["builtin"],
    metavar="FILE",
    help="An affix list that replaces the built-in one; can be repeated, with `builtin` as one of them.",
)


@click.command(
    epilog=format_examples(
        "vocabkit inject google-bert/bert-base-uncased -o runs/medical",
        "vocabkit inject google-bert/bert-base-uncased -o runs/mine --affixes builtin --affixes mine.txt",
        "vocabkit inject google-bert/bert-base-uncased -o runs/large --corpus runs/pmc "
        "--morphemes 4000 --terms 4000 --segmenter unigram",
        "vocabkit inject FacebookAI/roberta-base -o runs/short --corpus runs/pmc --phrases 2000",
    )
)
@click.argument("vocab")
@output_option
@affixes_option
@click.option(
    "--corpus",
    multiple=True,
    metavar="CORPUS",
    help="Text on which to score tokens, and from which to learn stems and terms.",
)
@click.option(
    "--morphemes",
    type=click.IntRange(0),
    metavar="N",
    help="Morphemes to add.  [default: as many as there are unused slots, or 994 without any]",
)
@click.option("--terms", type=click.IntRange(0), default=0, metavar="N", help="Whole words to add.")
@click.option(
    "--phrases", type=click.IntRange(0), default=0, metavar="N", help="Tokens of several words to add."
)
@glossary_options("Your terms: a list, a table or a terminology's release; can be repeated.")
@click.option(
    "--glossary-terms",
    type=click.IntRange(0),
    default=2000,
    show_default=True,
    metavar="N",
    help="Whole words of the glossary to add.",
)
@click.option(
    "--segmenter",
    type=click.Choice(["wordpiece", "unigram"]),
    help="Greedy or best-path matching.  [default: that of VOCAB]",
)
@click.option(
    "--min-documents",
    type=click.IntRange(2),
    default=3,
    show_default=True,
    metavar="N",
    help="Patients, or other independent sources, that must share a term, a phrase or a stem.",
)
@force_option
@encoding_option
@json_option
def inject(
    vocab: str,
    output: str,
    corpus: tuple[str, ...],
    glossary: "Terminology | None",
    force: bool,
    encoding: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Add medical morphemes, terms and phrases to a vocabulary.

    They fill its [unused] slots first and are appended after that, so every old id stays.
    """
    from vocabkit.vocab import InjectSettings, inject

    result = inject(
        vocab,
        output,
        InjectSettings(**settings),
        corpus=corpus,
        force=force,
        glossary=glossary,
        encoding=encoding,
    )
    print_result(result, as_json, _print_injection)
    # A local vocabulary without a configuration is not a model. A path that does not exist is a Hub name.
    is_model = not as_path(vocab).exists() or (as_path(vocab) / "config.json").is_file()
    model = Path(vocab) if is_model else Placeholder.MODEL
    corpus_options = format_corpus_options(corpus, encoding)
    output_options = suggest_output(output, "adapted")
    print_next_step(output, "adapt", model, "--vocab", Path(output), *corpus_options, *output_options)


def _print_injection(result: "InjectResult") -> None:
    from vocabkit.vocab.injection.protection import DISRUPTION_REASON

    counts: Counter[str] = Counter(token.origin for token in result.added)
    summary = (
        f"{counts['lexicon']:,} from the lexicon, {counts['stem']:,} learned stems, {counts['term']:,} terms"
    )
    for origin, label in (("phrase", "phrases"), ("step", "merges towards them")):
        if counts[origin]:
            summary += f", {counts[origin]:,} {label}"
    print_line(f"Added {len(result.added):,} tokens: {summary}.")
    _print_tokens([token.token for token in result.added if token.origin != "phrase"])
    _print_tokens([token.token for token in result.added if token.origin == "phrase"])
    print_line(f"{result.slots_filled:,} fill unused slots and {result.appended:,} are appended.")
    disruptive_count = sum(token.reason.startswith(DISRUPTION_REASON) for token in result.rejected)
    print_line(
        f"Rejected {len(result.rejected):,}, of which {disruptive_count:,} would disrupt ordinary words."
    )
    print_line(
        f"{result.output}: {result.size:,} tokens ({result.segmenter}); see added.tsv and rejected.tsv"
    )


def _print_tokens(tokens: list[str]) -> None:
    if len(tokens) > _MAX_LISTED_TOKENS:
        tokens = [*tokens[:_MAX_LISTED_TOKENS], "..."]
    if tokens:
        print_line("  " + "  ".join(tokens))


@click.command(
    epilog=format_examples(
        "vocabkit segment arthralgias",
        "vocabkit segment --vocab google-bert/bert-base-uncased --vocab runs/medical < note.txt",
    )
)
@click.argument("text", nargs=-1)
@click.option(
    "--vocab",
    "vocabs",
    multiple=True,
    metavar="VOCAB",
    help="A vocabulary to tokenize with; can be repeated.  [default: stock BERT and its default injection]",
)
@affixes_option
@encoding_option
@json_option
def segment(
    text: tuple[str, ...],
    vocabs: tuple[str, ...],
    affixes: tuple[str, ...],
    encoding: str | None,
    as_json: bool,
) -> None:
    """Show how words are tokenized, and what their morphemes mean.

    Reads standard input when no TEXT is given.
    """
    from vocabkit.vocab import segment

    result = segment(" ".join(text) if text else _read_stdin(encoding), vocabs, affixes, encoding=encoding)
    print_result(result, as_json, _print_segments)
    if result.missing:
        log_message(result.missing)


def _read_stdin(encoding: str | None) -> str:
    if sys.stdin.isatty():
        log_message("Type the text, then Ctrl-D.")
    name = "standard input"
    with translate_read_errors(name):
        text = decode_stream(sys.stdin.buffer, name, encoding=encoding).read(MAX_INPUT_CHARACTERS + 1)
    if len(text) > MAX_INPUT_CHARACTERS:
        raise VocabkitError(f"{name}: longer than the limit of {MAX_INPUT_CHARACTERS:,} characters")
    return text


def _print_segments(result: "SegmentResult") -> None:
    rows = []
    for word in result.words:
        tokenizations = [" ".join(tokens) for tokens in word.cuts.values()]
        morphemes = " + ".join(part.text for part in word.morphemes)
        rows.append([_truncate_cell(cell) for cell in (word.word, *tokenizations, morphemes, word.gloss)])
    print_table(Table(["word", *result.vocabularies, "morphemes", "gloss"], rows))
    listed_parts = dict.fromkeys(part for word in result.words for part in word.morphemes if part.form)
    if listed_parts:
        print_line()
        entry_rows = [[part.text, part.form, part.kind, part.meaning] for part in listed_parts]
        print_table(Table(["morpheme", "entry", "kind", "meaning"], entry_rows))


def _truncate_cell(cell: str) -> str:
    return cell if len(cell) <= _MAX_CELL_WIDTH else cell[: _MAX_CELL_WIDTH - 3] + "..."
