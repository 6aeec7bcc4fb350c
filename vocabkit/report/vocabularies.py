"""`report`: measure vocabularies on one corpus, and write the comparison as an HTML page."""

import heapq
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache
from itertools import accumulate, combinations, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from vocabkit import __version__
from vocabkit.corpus import Corpus, CorpusInput, input_paths, open_corpus
from vocabkit.corpus.inputs import list_hub_urls
from vocabkit.corpus.sampling import sample_evenly
from vocabkit.errors import VocabkitError
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.privacy import MIN_SOURCES, build_allowlist, build_corpus_allowlist
from vocabkit.progress import escape_control_characters, track_progress
from vocabkit.report.table import Table
from vocabkit.tabular import TabularResult
from vocabkit.tokenization.editing import add_pieces, find_new_ids
from vocabkit.tokenization.tokens import UNK, get_surface_form
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary
from vocabkit.vocab.counts import WordCounts, count_documents, count_words
from vocabkit.vocab.held_out import HeldOutDocuments, select_held_out
from vocabkit.vocab.injection.terms import rank_phrases, rank_terms
from vocabkit.vocab.measures import (
    GoldWord,
    compute_morpheme_f1,
    compute_overlap,
    measure_documents,
    read_gold,
)
from vocabkit.vocab.results import OverlapResult
from vocabkit.vocab.sources import VocabularyInput, VocabularySource, open_vocabularies

_MAX_DISPLAYED_WORDS = 2_000
_MAX_DISPLAYED_UNUSED = 200
_MAX_CANDIDATE_WORDS = 50_000
# The size of the text and the number of new tokens with which savings are estimated.
_SAMPLE_WORDS = 240_000
_TOKEN_BUDGET = 2_000
_SEGMENTER_NAMES = {"wordpiece": "WordPiece", "unigram": "unigram", "bpe": "byte-level BPE"}


class Saving(msgspec.Struct, frozen=True):
    """The effect of one kind of injection.

    Attributes:
        adding: `terms`, or `terms and phrases`.
        new_tokens: Number of tokens added to the vocabulary.
        share: The fraction of the held-out documents' tokens that is saved.
    """

    adding: str
    new_tokens: int
    share: float


class VocabularyMetrics(msgspec.Struct, frozen=True):
    """The metrics of one vocabulary on the held-out documents.

    Attributes:
        name: The shortest end of its path that distinguishes it from the others.
        size: The number of tokens.
        cased: Whether capitals are kept.
        segmenter: `wordpiece`, `bpe` or `unigram`.
        tokens_per_word: The tokens, including punctuation, per whitespace-separated word.
        split_share: The fraction of word occurrences with a letter that take several tokens.
        unknown_rate: The fraction of tokens that are `[UNK]`.
        unused: The number of tokens that do not occur.
        morpheme_f1: SIGMORPHON 2022's F1 in percent, or None without `gold`.
    """

    name: str
    size: int
    cased: bool
    segmenter: str
    tokens_per_word: float
    split_share: float
    unknown_rate: float
    unused: int
    morpheme_f1: float | None


class ReportResult(TabularResult, msgspec.Struct, frozen=True):
    """The result of `report`.

    Attributes:
        words: The number of whitespace-separated words in the held-out documents.
        vocabularies: The metrics of each vocabulary, in order.
        overlap: The tokens that they share.
        savings: What new tokens would save with the first vocabulary. Empty for under four documents.
        held_out_documents: The number of documents that were scored.
        corpus_documents: The number of documents in the corpus.
    """

    words: int
    vocabularies: tuple[VocabularyMetrics, ...]
    overlap: OverlapResult
    savings: tuple[Saving, ...] = ()
    held_out_documents: int = 0
    corpus_documents: int = 0

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each of `vocabularies`."""
        return [msgspec.structs.asdict(metrics) for metrics in self.vocabularies]


class _RetokenizedWord(NamedTuple):
    word: str
    occurrences: int
    tokenizations: Sequence[Sequence[str]]


class _TokenExamples(NamedTuple):
    """The tokens that the page shows beside the result."""

    unused: list[list[str]]
    retokenized_words: list[_RetokenizedWord]


def report(
    vocabs: Sequence[VocabularyInput],
    corpus: CorpusInput,
    output: StrPath,
    *,
    gold: StrPath | None = None,
    force: bool = False,
    encoding: str | None = None,
) -> ReportResult:
    """Compare vocabularies on the documents of a corpus that none of them was built from.

    Args:
        vocabs: One or more paths, Hub names, `Vocabulary` objects, or loaded tokenizers or models. The first
            is the baseline.
        corpus: Outputs of `split`, raw files, or texts in memory.
        output: The HTML file to write.
        gold: A file of words and their morphemes in SIGMORPHON 2022's format, for the morpheme F1.
        force: Whether to replace an existing output.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        The metrics that the page shows.

    Raises:
        VocabkitError: `vocabs` is empty, an input is unreadable, `corpus` has no held-out documents, or
            `output` exists.
    """
    from vocabkit.report.page import atomic_write_page, render_page

    encoding, corpus_paths = normalize_encoding(encoding), input_paths(corpus)
    corpus_names = [*_shorten_paths(corpus_paths), *list_hub_urls(corpus)]
    with ExitStack() as stack:
        sources = stack.enter_context(open_vocabularies(vocabs, "vocabs"))
        if not sources:
            raise VocabkitError("vocabs must have at least one vocabulary")
        origins = [source.origin for source in sources]
        partial = stack.enter_context(
            atomic_write_page(output, force=force, input_paths=[origins, corpus_paths, gold])
        )
        names = _shorten_paths([source.name for source in sources])
        vocabularies = [_load_usable_vocabulary(source, encoding) for source in sources]
        gold_words = read_gold(gold, encoding=encoding) if gold else []
        with open_corpus(corpus, encoding=encoding) as opened:
            held_out = select_held_out(opened, origins)
            if not held_out.document_count:
                raise VocabkitError(
                    f"{', '.join(corpus_names) or 'corpus'}: no held-out documents, because the "
                    "vocabularies were built from all of them; pass other text as --corpus"
                )
            result, examples = _compare(names, vocabularies, opened, held_out, gold_words)
        page = render_page(
            "vocabularies.html",
            result=result,
            examples=examples,
            metrics_table=_create_metrics_table(result.vocabularies),
            savings_table=_create_savings_table(result.savings),
            overlap_table=_create_overlap_table(result.overlap),
            corpus=corpus_names or ["text in memory"],
            gold={"name": _shorten_paths([gold])[0], "words": len(gold_words)} if gold else None,
            version=__version__,
        )
        partial.write_text(page, encoding="utf-8")
    return result


def _load_usable_vocabulary(source: VocabularySource, encoding: str | None) -> Vocabulary:
    vocabulary = load_vocabulary(source.path, encoding=encoding)
    if "unk" not in vocabulary.special and not vocabulary.family.marks_spaces:
        raise VocabkitError(f"{source.name}: has no {UNK} token, so it cannot tokenize text")
    return vocabulary


def _shorten_paths(sources: Sequence[StrPath]) -> list[str]:
    """Keep the shortest distinguishing end of each path, so that a shared page reveals no home directory."""
    paths = [Path(os.path.abspath(source)).parts for source in sources]
    paths = [parts[:-1] if parts[-1] in ("vocab.txt", "tokenizer.json") else parts for parts in paths]
    names = []
    for source, parts in zip(sources, paths, strict=True):
        depth = 1
        while any(other != parts and other[-depth:] == parts[-depth:] for other in paths):
            depth += 1
        names.append(escape_control_characters("/".join(parts[-depth:]) or os.fspath(source)))
    return names


def _compare(
    names: Sequence[str],
    vocabularies: Sequence[Vocabulary],
    corpus: Corpus,
    held_out: HeldOutDocuments,
    gold: Sequence[GoldWord],
) -> tuple[ReportResult, _TokenExamples]:
    count_held_out = cache(held_out.count_words)
    rows, unused = [], []
    with track_progress("measuring", len(vocabularies)) as advance:
        for name, vocabulary in zip(names, vocabularies, strict=True):
            counts = count_held_out(vocabulary.normalizer)
            metrics = measure_documents(vocabulary, counts, held_out.read_documents())
            rows.append(
                VocabularyMetrics(
                    name=name,
                    size=len(vocabulary),
                    cased=vocabulary.cased,
                    segmenter=vocabulary.segmenter,
                    tokens_per_word=metrics.tokens_per_word,
                    split_share=metrics.split_ratio,
                    unknown_rate=metrics.unknown_rate,
                    unused=len(metrics.unused),
                    morpheme_f1=compute_morpheme_f1(vocabulary, gold) if gold else None,
                )
            )
            unused.append(_sample_tokens(metrics.unused))
            advance()

    # Cased words suit every vocabulary; lower-cased ones would misrepresent a cased one.
    normalizer = max(vocabularies, key=lambda vocabulary: vocabulary.cased).normalizer
    held_out_counts = count_held_out(normalizer)
    counts = held_out_counts if held_out.is_whole_corpus else count_words(corpus, normalizer, part="all")
    allowlist = build_corpus_allowlist(corpus, counts.running_words, "all")
    pieces = [vocabulary.pieces for vocabulary in vocabularies]
    result = ReportResult(
        words=held_out_counts.running_words,
        vocabularies=tuple(rows),
        overlap=compute_overlap(list(zip(names, pieces, strict=True))),
        savings=_estimate_savings(
            vocabularies[0], held_out, held_out_counts.running_words, counts.running_words
        ),
        held_out_documents=held_out.document_count,
        corpus_documents=corpus.document_count("all"),
    )
    retokenized_words = _rank_retokenized_words(vocabularies, counts.select_words(allowlist))
    return result, _TokenExamples(unused, retokenized_words)


def _estimate_savings(
    vocabulary: Vocabulary, held_out: HeldOutDocuments, held_out_word_count: int, corpus_word_count: int
) -> tuple[Saving, ...]:
    """Measure on held-out documents only. New tokens are selected on the others if those are the majority."""
    other_word_count = corpus_word_count - held_out_word_count
    if other_word_count < held_out_word_count:
        train = list(sample_evenly(held_out.read_documents(), _SAMPLE_WORDS, held_out_word_count))
        test = train[3::4]
        del train[3::4]
    else:
        train = list(sample_evenly(held_out.read_other_documents(), _SAMPLE_WORDS * 3 // 4, other_word_count))
        test = list(sample_evenly(held_out.read_documents(), _SAMPLE_WORDS // 4, held_out_word_count))
    sentences = [sentence for document in test for sentence in document]

    def count_tokens(vocabulary: Vocabulary) -> int:
        return sum(map(len, vocabulary.encode(sentences)))

    baseline = count_tokens(vocabulary)
    if len(train) < MIN_SOURCES or not baseline:
        return ()
    allowlist = build_allowlist(train)
    counts = count_documents(train, vocabulary.normalizer).select_words(allowlist)
    extended = {"terms": add_pieces(vocabulary, rank_terms(vocabulary, counts, _TOKEN_BUDGET, MIN_SOURCES))}
    ranked = rank_phrases(vocabulary, train, _TOKEN_BUDGET, terms=True, allowlist=allowlist)
    with suppress(VocabkitError):  # a pre-tokenizer that does not support phrases
        extended["terms and phrases"] = add_pieces(vocabulary, (candidate.piece for candidate in ranked))
    return tuple(
        Saving(name, len(find_new_ids(new, vocabulary)), 1 - count_tokens(new) / baseline)
        for name, new in extended.items()
    )


def _sample_tokens(tokens: Sequence[str]) -> list[str]:
    """Sample evenly, because the first ids are all single characters."""
    stride = max(math.ceil(len(tokens) / _MAX_DISPLAYED_UNUSED), 1)
    return [escape_control_characters(token) for token in tokens[::stride]]


def _rank_retokenized_words(vocabularies: Sequence[Vocabulary], counts: WordCounts) -> list[_RetokenizedWord]:
    """Rank by occurrences times differing boundaries. A single vocabulary is compared with whole words."""
    words = list(islice((word for word in counts.occurrences if not word.isdigit()), _MAX_CANDIDATE_WORDS))
    tokenized_words = [vocabulary.split(words) for vocabulary in vocabularies]
    scored_words = []
    for word, *tokenizations in zip(words, *tokenized_words, strict=True):
        baseline, *others = map(_get_boundaries, tokenizations)
        difference = max((len(baseline ^ other) for other in others), default=len(baseline))
        if difference:
            occurrences = counts.occurrences[word]
            scored_words.append(
                (difference * occurrences, _RetokenizedWord(word, occurrences, tokenizations))
            )
    return [word for _, word in heapq.nlargest(_MAX_DISPLAYED_WORDS, scored_words, key=lambda pair: pair[0])]


def _get_boundaries(pieces: Sequence[str]) -> set[int]:
    """Return the character offsets between `pieces`. An unknown word has the single offset 0."""
    if UNK in pieces or "<unk>" in pieces:
        return {0}
    return set(accumulate(len(get_surface_form(piece)) for piece in pieces[:-1]))


def _create_metrics_table(rows: Sequence[VocabularyMetrics]) -> Table:
    columns = {
        "Vocabulary": [row.name for row in rows],
        "Segmenter": [_SEGMENTER_NAMES[row.segmenter] + (", cased" if row.cased else "") for row in rows],
        "Size": [f"{row.size:,}" for row in rows],
    }
    bold_cells = []
    for title, field, number_format, select_best in [
        ("Tokens per word", "tokens_per_word", ".3f", min),
        ("Words split", "split_share", ".1%", min),
        ("[UNK] rate", "unknown_rate", ".3%", min),
        ("Never used", "unused", ",", None),
        ("Morpheme F1", "morpheme_f1", ".2f", max),
    ]:
        values = [getattr(row, field) for row in rows]
        if None in values:
            continue
        if select_best and len(set(values)) > 1:
            best = select_best(values)
            bold_cells += [(index, len(columns)) for index, value in enumerate(values) if value == best]
        columns[title] = [format(value, number_format) for value in values]
    return Table.from_columns(columns, bold_cells=bold_cells)


def _create_savings_table(savings: Sequence[Saving]) -> Table:
    rows = [(saving.adding, f"{saving.new_tokens:,}", f"{saving.share:.1%}") for saving in savings]
    return Table(("Adding", "New tokens", "Fewer tokens"), rows)


def _create_overlap_table(overlap: OverlapResult) -> Table:
    """Return the matrix of shared tokens, each count with its fraction of the row's vocabulary."""
    sources = overlap.vocabularies
    shared_counts = {}
    for (first, second), pair in zip(combinations(range(len(sources)), 2), overlap.pairs, strict=True):
        shared_counts[first, second] = shared_counts[second, first] = pair.shared
    rows = []
    for row, source in enumerate(sources):
        counts = [*(shared_counts.get((row, column), 0) for column in range(len(sources))), source.own]
        cells = [f"{count:,} ({count / max(source.tokens, 1):.1%})" for count in counts]
        cells[row] = f"all {source.tokens:,}"
        rows.append([source.name, *cells])
    return Table(["Vocabulary", *(source.name for source in sources), "Unique"], rows)
