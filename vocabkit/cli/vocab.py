"""Commands that build, convert, compare and check vocabularies."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vocabkit.cli.common import (
    Argument,
    Placeholder,
    encoding_option,
    force_option,
    format_corpus_options,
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
from vocabkit.report.table import Table

if TYPE_CHECKING:
    from vocabkit.vocab import CheckResult, OverlapResult

_MAX_EXAMPLES = 12

cased_option = click.option("--cased", is_flag=True, help="Keep capitals and accents.")


@click.command("build-vocab", epilog=format_examples("vocabkit build-vocab runs/pmc -o runs/sp"))
@click.argument("corpus", nargs=-1, required=True)
@output_option
@click.option("--size", type=int, metavar="N", help="The number of tokens.  [default: 32000]")
@click.option(
    "--algorithm", type=click.Choice(["unigram", "bpe"]), help="The trainer of WordPiece.  [default: bpe]"
)
@click.option(
    "--form",
    type=click.Choice(["wordpiece", "bpe", "unigram"]),
    help="The tokenizer to write: BERT's, byte-level BPE, or SentencePiece's.  [default: wordpiece]",
)
@cased_option
@click.option("--morphemes", type=int, metavar="N", help="Reserve N slots for pieces of the lexicon.")
@click.option("--affixes", multiple=True, metavar="FILE", help="The lexicon, or 'builtin'; can be repeated.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Processes that count words.")
@set_option
@force_option
@encoding_option
@json_option
def build_vocab(
    corpus: tuple[str, ...],
    output: str,
    workers: int | None,
    overrides: tuple[str, ...],
    force: bool,
    encoding: str | None,
    as_json: bool,
    **options: object,
) -> None:
    """Train a new vocabulary on a corpus."""
    from vocabkit import vocab
    from vocabkit.settings import apply_overrides, parse_overrides

    if options["affixes"] and not options["morphemes"]:
        raise click.UsageError("--affixes needs --morphemes N, the number of slots to reserve")
    flags = {name: value for name, value in options.items() if value not in (None, ())}
    settings = apply_overrides(vocab.BuildSettings(), flags | parse_overrides(overrides), "build-vocab")

    def print_summary(result: vocab.BuildResult) -> None:
        reserved = f", {len(result.morphemes):,} of them reserved morphemes" if result.morphemes else ""
        print_line(f"{output}: {result.size:,} tokens{reserved}")
        print_line(
            f"trained with {result.algorithm} on {result.words:,} words ({result.distinct_words:,} distinct)"
        )

    result = vocab.build_vocab(corpus, output, settings, workers=workers, force=force, encoding=encoding)
    print_result(result, as_json, print_summary)
    _suggest_pretraining(output, *format_corpus_options(corpus, encoding))


@click.command(epilog=format_examples("vocabkit convert pubmed.model -o runs/converted"))
@click.argument("sentencepiece")
@output_option
@cased_option
@force_option
@encoding_option
@json_option
def convert(
    sentencepiece: str, output: str, cased: bool, force: bool, encoding: str | None, as_json: bool
) -> None:
    """Convert a SentencePiece .model or .vocab file to a BERT tokenizer."""
    from vocabkit import vocab

    def print_summary(result: vocab.ConvertResult) -> None:
        print_line(f"{output}: {result.size:,} tokens, from {result.pieces:,} pieces")
        counts = {"kept": result.kept, "normalised": result.normalised}
        counts |= {f"dropped: {reason}": count for reason, count in result.dropped.items()}
        print_table(Table(("pieces", "count"), [(name, f"{count:,}") for name, count in counts.items()]))
        _print_examples("user-defined symbols, one token each", result.user_defined_symbols)
        print_line(
            f"added: BERT's five special tokens, and {result.characters_added:,} to complete the alphabet"
        )

    result = vocab.convert(sentencepiece, output, cased=cased, force=force, encoding=encoding)
    print_result(result, as_json, print_summary)
    _suggest_pretraining(output, "--corpus", Placeholder.CORPUS)


def _suggest_pretraining(output: str, *corpus_options: Argument) -> None:
    options = ("--vocab", Path(output), *corpus_options, *suggest_output(output, "pretrained"))
    print_next_step(output, "pretrain", "scratch-tiny", *options)


@click.command(epilog=format_examples("vocabkit overlap google-bert/bert-base-uncased runs/sp builtin"))
@click.argument("vocabs", nargs=-1, required=True, metavar="VOCAB VOCAB...")
@encoding_option
@json_option
def overlap(vocabs: tuple[str, ...], encoding: str | None, as_json: bool) -> None:
    """Count the tokens that vocabularies and lexicons share.

    A lexicon is 'builtin', a list of affixes, or a directory of lists. Special tokens and [unused] slots
    are not counted.
    """
    from vocabkit import vocab

    print_result(vocab.overlap(vocabs, encoding=encoding), as_json, _print_overlap)


def _print_overlap(result: "OverlapResult") -> None:
    vocabulary_rows = [
        (row.name, f"{row.tokens:,}", f"{row.own:,}", f"{row.own_share:.1%}") for row in result.vocabularies
    ]
    print_table(Table(("vocabulary", "tokens", "own", "own share"), vocabulary_rows))
    print_line()
    pair_rows = [
        (row.first, row.second, f"{row.shared:,}", f"{row.share_of_first:.1%}", f"{row.share_of_second:.1%}")
        for row in result.pairs
    ]
    print_table(Table(("first", "second", "shared", "of first", "of second"), pair_rows))
    if len(result.vocabularies) > 2:
        print_line(f"shared by all: {result.shared_by_all:,}")


@click.command(epilog=format_examples("vocabkit check runs/sp"))
@click.argument("vocab")
@click.option(
    "--new-only", is_flag=True, help="For an injected vocabulary, exit 0 if all errors are inherited."
)
@encoding_option
@json_option
def check(vocab: str, new_only: bool, encoding: str | None, as_json: bool) -> None:
    """Find unreachable, duplicate and missing tokens; exit 1 if there are any."""
    from vocabkit.vocab import check

    result = check(vocab, encoding=encoding)
    print_result(result, as_json, _print_check)
    if not (result.ok or (new_only and result.new_faults == 0)):
        raise click.exceptions.Exit(1)


def _print_check(result: "CheckResult") -> None:
    print_line(f"{result.size:,} tokens, {'cased' if result.cased else 'uncased'}, {result.segmenter}")
    unreachable_by_label = defaultdict(list)
    for token in result.unreachable:
        label = f"unreachable, {token.cause}"
        if result.new_faults is not None:
            label += " (inherited)" if token.inherited else " (new)"
        unreachable_by_label[label].append(f"{token.token!r} (id {token.id})")
    for label, tokens in unreachable_by_label.items():
        _print_examples(label, tokens)
    duplicates = [f"{token.token!r} (ids {', '.join(map(str, token.ids))})" for token in result.duplicates]
    _print_examples("duplicates", duplicates)
    _print_examples("missing special tokens", result.missing_special)
    _print_examples("missing characters", result.missing_characters)
    for disagreement in result.disagreements:
        print_line(disagreement)
    if result.word_boundary_error:
        print_line(result.word_boundary_error)
    if result.ok:
        print_line("no errors found")
    elif result.new_faults is not None:
        print_line(f"{result.inherited_faults:,} errors are inherited, and {result.new_faults:,} are new")


def _print_examples(label: str, items: Sequence[str]) -> None:
    if items:
        more = "  ... (--json lists all)" if len(items) > _MAX_EXAMPLES else ""
        print_line(f"{label}: {len(items):,}")
        print_line("  " + "  ".join(items[:_MAX_EXAMPLES]) + more)


@click.command(
    epilog=format_examples(
        "vocabkit report google-bert/bert-base-uncased runs/medical --corpus runs/pmc -o report.html"
    )
)
@click.argument("vocabs", nargs=-1, required=True, metavar="VOCAB...")
@click.option("--corpus", multiple=True, required=True, help="The text to measure on; can be repeated.")
@click.option("--gold", metavar="FILE", help="Words with their morphemes, in SIGMORPHON 2022's format.")
@output_file_option
@force_option
@encoding_option
@json_option
def report(
    vocabs: tuple[str, ...],
    corpus: tuple[str, ...],
    gold: str | None,
    output: str,
    force: bool,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Write one HTML page that compares vocabularies on a corpus's held-out documents."""
    from vocabkit.report import ReportResult, report

    def print_summary(result: ReportResult) -> None:
        rows = result.vocabularies
        columns: dict[str, Sequence[object]] = {
            "vocabulary": [row.name for row in rows],
            "tokens per word": [f"{row.tokens_per_word:.3f}" for row in rows],
            "words split": [f"{row.split_share:.1%}" for row in rows],
            "[UNK]": [f"{row.unknown_rate:.3%}" for row in rows],
            "never used": [f"{row.unused:,}" for row in rows],
            "morpheme F1": [f"{row.morpheme_f1:.2f}" if gold else None for row in rows],
        }
        print_table(Table.from_columns(columns))
        print_line(
            f"measured on {result.held_out_documents:,} held-out documents of {result.corpus_documents:,}"
        )
        for saving in result.savings:
            addition = f"{saving.new_tokens:,} {saving.adding} in {rows[0].name}"
            print_line(f"{addition} would save about {saving.share:.1%} of the tokens")

    result = report(vocabs, corpus, output, gold=gold, force=force, encoding=encoding)
    print_result(result, as_json, print_summary)
    print_next_step(output)
