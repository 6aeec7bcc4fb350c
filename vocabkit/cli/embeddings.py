"""`adapt` and `probe`."""

from pathlib import Path
from typing import TYPE_CHECKING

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
    set_option,
    suggest_output,
)
from vocabkit.cli.glossary import glossary_options
from vocabkit.report.table import Table

if TYPE_CHECKING:
    from vocabkit.adaptation.results import AdaptCheck, AdaptResult
    from vocabkit.evaluation.results import Estimate, ProbeResult
    from vocabkit.terminology import Terminology

_MAX_LISTED_TOKENS = 12
_MEASURE_LABELS = {
    "cosine": "mean cosine to the old vectors",
    "spearman": "rank correlation (Spearman) with the old scores",
    "same_label": "fraction with the same label",
    "tag_f1": "F1 against the old tags",
    "same_answer": "fraction with the same answer",
    "same_prediction": "top-1 agreement on masked tokens",
}


@click.command(epilog=format_examples("vocabkit adapt sentence-transformers/all-MiniLM-L6-v2 -o medical"))
@click.argument("model")
@click.option("--vocab", metavar="VOCAB", help="The new vocabulary.  [default: adapt chooses the tokens]")
@click.option("--corpus", multiple=True, metavar="CORPUS", help="Text to learn from; can be repeated.")
@glossary_options("Terms, synonyms or definitions; can be repeated.")
@click.option("--search", is_flag=True, default=None, help="Make it better at searching such documents.")
@click.option(
    "--shorten",
    type=float,
    metavar="PERCENT",
    help="Add terms and phrases that save this percentage of tokens.",
)
@click.option(
    "--train",
    type=click.Choice(["embeddings", "all"]),
    help="What may change: only the new embeddings, or the layers too.  [default: embeddings]",
)
@click.option(
    "--init",
    type=click.Choice(["distill", "subpiece", "mean", "keep", "meaning", "context"]),
    help="How new embeddings are initialized.  [default: meaning; for a masked LM with a corpus, context; "
    "with --shorten, --search or a trained head, distill; with --vocab, distill "
    "if there is a corpus and else subpiece]",
)
@output_option
@set_option
@encoding_option
@force_option
@json_option
def adapt(
    model: str,
    vocab: str | None,
    corpus: tuple[str, ...],
    glossary: "Terminology | None",
    output: str,
    overrides: tuple[str, ...],
    encoding: str | None,
    force: bool,
    as_json: bool,
    **options: str | float | None,
) -> None:
    """Give a model medical tokens, and compare it with the original."""
    from vocabkit import embeddings
    from vocabkit.settings import apply_overrides, parse_overrides

    explicit_options = {name: value for name, value in options.items() if value is not None}
    settings = apply_overrides(embeddings.AdaptSettings(), explicit_options | parse_overrides(overrides))
    result = embeddings.adapt(
        model, vocab, output, settings, corpus=corpus, glossary=glossary, force=force, encoding=encoding
    )
    print_result(result, as_json, _print_adapt_result)
    if result.search or not result.check or result.check.measure == "cosine":
        print_next_step(output, "evaluate", Path(model), Path(output), "--data", Placeholder.DATA)
    elif result.check.measure == "same_prediction":
        corpus_options = format_corpus_options(corpus or [Placeholder.CORPUS], encoding)
        arguments = (*corpus_options, *suggest_output(output, "pretrained"))
        print_next_step(output, "pretrain", "continued-tiny", "--model", Path(output), *arguments)
    else:  # a model with a task head is used as it is
        print_next_step(output)


@click.command(epilog=format_examples("vocabkit probe MODEL runs/adapted --corpus runs/unseen"))
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--corpus", multiple=True, required=True, metavar="CORPUS", help="Text that no model has seen.")
@set_option
@encoding_option
@json_option
def probe(
    models: tuple[str, ...],
    corpus: tuple[str, ...],
    overrides: tuple[str, ...],
    encoding: str | None,
    as_json: bool,
) -> None:
    """Compare models by bits per character, and by drift from the first."""
    from vocabkit import embeddings
    from vocabkit.settings import apply_overrides, parse_overrides

    settings = apply_overrides(embeddings.ProbeSettings(), parse_overrides(overrides))
    print_result(embeddings.probe(models, corpus, settings, encoding=encoding), as_json, _print_probe_result)


def _print_adapt_result(result: "AdaptResult") -> None:
    if result.check:
        _print_token_summary(result)
        _print_check(result.check)
    if result.search:
        for line in result.search.format_summary():
            print_line(line)


def _print_token_summary(result: "AdaptResult") -> None:
    print_line(
        f"{result.output}: {result.vocab_size:,} tokens: {result.shared_tokens:,} keep their embeddings, "
        f"{result.new_tokens:,} are new ({result.init}), {result.dropped_tokens:,} old ones are removed"
    )
    if result.examples:
        print_line(f"Trained on {result.examples:,} windows of text.")
    if result.calibrated:
        print_line("The new tokens' masked-LM biases were fitted to the corpus.")
    if tokens := result.fallback_tokens:
        listing = " ".join(tokens[:_MAX_LISTED_TOKENS])
        if len(tokens) > _MAX_LISTED_TOKENS:
            listing += " ... (all are in manifest.json)"
        print_line(f"{len(tokens):,} never occur in the corpus, and learned from synthetic text: {listing}")
    if gain := result.glossary:
        interval = ""
        if gain.low is not None:
            interval = f" (95% interval of the gain: {gain.low:+.1%} to {gain.high:+.1%})"
        print_line(
            f"Top-1 accuracy on {gain.queries:,} texts of {gain.concepts:,} held-out concepts: "
            f"{gain.top1_before:.1%} before, {gain.top1_after:.1%} after{interval}."
        )


def _print_check(check: "AdaptCheck") -> None:
    source = "held-out sentences of the corpus" if check.text == "corpus" else "built-in, invented sentences"
    change = check.tokens_after / max(check.tokens_before, 1) - 1
    agreement = "not measured" if check.agreement is None else f"{check.agreement:.3f}"
    print_line()
    print_line(
        f"Checked on {check.sentences:,} {source}, of which {check.changed_sentences:,} have other tokens:"
    )
    print_line(f"  tokens: {check.tokens_before:,} before, {check.tokens_after:,} after ({change:+.1%})")
    print_line(f"  {_MEASURE_LABELS[check.measure]}: {agreement}")
    if check.most_changed:
        rows = [
            [entry.word, " ".join(entry.before), " ".join(entry.after), f"{entry.cosine:.2f}"]
            for entry in check.most_changed
        ]
        print_line()
        print_table(Table(["most changed words", "before", "after", "cosine"], rows))


def _print_probe_result(result: "ProbeResult") -> None:
    part = "the corpus's held-out part" if result.part == "validation" else "the whole corpus"
    print_line(
        f"{result.words:,} masked words in {result.documents:,} documents, from {part}; 95% intervals."
    )
    if result.unknown_words:
        print_line(f"{result.unknown_words:,} more were excluded, since some model has only [UNK] for them.")
    rows = [
        [
            model.model,
            _format_estimate(model.bits_per_character, ".3f"),
            _format_estimate(model.difference, "+.3f"),
            _format_estimate(model.drift, ".4f"),
        ]
        for model in result.models
    ]
    print_line()
    print_table(Table(["model", "bits/character", "against the first", "drift (nats)"], rows))

    rows = [
        [
            model.model,
            _format_estimate(model.changed_bits_per_character, ".3f"),
            _format_estimate(model.changed_difference, "+.3f"),
            _format_estimate(model.new_token_probability, ".2%"),
            _format_estimate(model.new_token_share, ".2%"),
        ]
        for model in result.models
        if model.changed_bits_per_character or model.new_token_share
    ]
    if rows:
        header = [
            "words tokenized differently",
            "bits/character",
            "against the first",
            "P(new token)",
            "frequency",
        ]
        print_line()
        print_table(Table(header, rows))


def _format_estimate(estimate: "Estimate | None", format_spec: str) -> str | None:
    if estimate is None:
        return None
    interval = (
        "" if estimate.low is None else f" [{estimate.low:{format_spec}}, {estimate.high:{format_spec}}]"
    )
    return f"{estimate.value:{format_spec}}{interval}"
