"""The public functions of the vocabulary stage. `inject` is in `vocabkit.vocab.injection.api`.

The functions other than `segment` import their implementation, so that it starts without the corpus stage.
"""

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vocabkit.arguments import resolve_settings
from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import fingerprint_files
from vocabkit.io.outputs import create_output_directory, write_manifest
from vocabkit.io.paths import as_path
from vocabkit.io.tempdirs import create_temporary_directory
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.morphology.glossing import Explanation, Glosser
from vocabkit.morphology.lexicon import BUILTIN, load_lexicon
from vocabkit.progress import log_message
from vocabkit.resources import RESOURCES
from vocabkit.tokenization.loading import read_tokenizer_files
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import CONTINUATION, SPECIAL_TOKENS
from vocabkit.tokenization.vocabulary import Vocabulary, create_vocabulary
from vocabkit.vocab.results import (
    BuildResult,
    CheckResult,
    ConvertResult,
    Morpheme,
    OverlapResult,
    SegmentedWord,
    SegmentResult,
)
from vocabkit.vocab.sources import VocabularyInput, open_vocabularies, open_vocabulary, record_origin

if TYPE_CHECKING:
    from vocabkit.corpus import CorpusInput
    from vocabkit.vocab.settings import BuildSettings

__all__ = ["Vocabulary", "build_vocab", "check", "convert", "load_vocabulary", "overlap", "segment"]

MAX_WORD_CHARACTERS = 100_000
STOCK = "google-bert/bert-base-uncased"
DEFAULT_PIECES = RESOURCES / "word_formation" / "default_pieces.txt"
"""The pieces that the default `inject` adds to `STOCK`. Selecting them takes seconds, so they are stored."""


def load_vocabulary(source: VocabularyInput, *, encoding: str | None = None) -> Vocabulary:
    """Load a tokenizer as `transformers` would.

    Args:
        source: A tokenizer or model directory, a `vocab.txt`, a `tokenizer.json`, a Hub name, or a loaded
            tokenizer or model. A `Vocabulary` is returned unchanged.
        encoding: The encoding of a token list that is not UTF-8. None detects it.

    Returns:
        The vocabulary.

    Raises:
        VocabkitError: `source` is missing, unfinished or invalid, or belongs to an unsupported model.
    """
    if isinstance(source, Vocabulary):
        return source
    with open_vocabulary(source, "source") as opened:
        vocabulary = create_vocabulary(read_tokenizer_files(opened.path, encoding=encoding))
        record_origin(vocabulary, opened.origin)
    return vocabulary


def build_vocab(
    corpus: "CorpusInput",
    output: StrPath,
    settings: "BuildSettings | Mapping[str, Any] | None" = None,
    *,
    workers: int | None = None,
    force: bool = False,
    encoding: str | None = None,
) -> BuildResult:
    """Train a vocabulary on the words of a corpus that are in its token allowlist.

    The same input gives the same bytes.

    Args:
        corpus: Outputs of `split`, raw files, or texts in memory. Only the training part is used.
        output: The tokenizer directory to write.
        settings: The size, the tokenizer family and the other options, also as a dict. None uses
            the defaults.
        workers: The number of processes that count words. None uses all cores.
        force: Whether to replace an existing output.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        The size of the vocabulary and of the corpus, and the reserved morphemes.

    Raises:
        VocabkitError: `settings` are invalid, an input is unreadable or has no words, or `output` exists.
    """
    from vocabkit.corpus import input_paths, open_corpus
    from vocabkit.privacy import MIN_SOURCES, SOURCES, build_corpus_allowlist
    from vocabkit.vocab.counts import count_words
    from vocabkit.vocab.held_out import record_training_documents
    from vocabkit.vocab.settings import BuildSettings
    from vocabkit.vocab.training import train_vocabulary, validate_build_settings

    settings, encoding = resolve_settings(settings, BuildSettings), normalize_encoding(encoding)
    validate_build_settings(settings)
    lexicon = load_lexicon(settings.affixes, encoding=encoding) if settings.morphemes else None
    paths: list[StrPath] = [*input_paths(corpus), *settings.affixes]
    with create_output_directory(output, force=force, input_paths=paths) as directory:
        with open_corpus(corpus, encoding=encoding) as opened:
            counts = count_words(
                opened, Normalizer(settings.cased), workers=workers, max_words=settings.max_words
            )
            if all(len(word) < 2 for word in counts.occurrences):
                raise VocabkitError("corpus has no words of two or more characters to train on")
            allowlist = build_corpus_allowlist(opened, counts.running_words)
            inputs = {"corpus": opened.fingerprint} | ({"lexicon": lexicon.fingerprint} if lexicon else {})
            inputs |= record_training_documents(directory, opened)
            vocabulary, morphemes = train_vocabulary(opened, counts, allowlist, lexicon, settings)
        save_vocabulary(vocabulary, directory)
        result = BuildResult(
            size=len(vocabulary),
            requested_size=settings.size,
            algorithm=settings.algorithm if settings.form == "wordpiece" else settings.form,
            words=counts.running_words,
            distinct_words=len(counts.occurrences),
            morphemes=tuple(morphemes),
        )
        write_manifest(directory, "vocabulary", settings, inputs, result)
    if result.size < settings.size:
        log_message(
            f"the corpus is too small for {settings.size:,} tokens: the vocabulary has {result.size:,}, "
            f"from the {len(allowlist.words):,} words that are shared by {MIN_SOURCES} {SOURCES}"
        )
    if len(morphemes) < settings.morphemes:
        log_message(f"the lexicon has only {len(morphemes):,} pieces that training omitted; all are reserved")
    return result.attach_state(directory=as_path(output, "output"))


def convert(
    sentencepiece: Any,
    output: StrPath,
    *,
    cased: bool = False,
    force: bool = False,
    encoding: str | None = None,
) -> ConvertResult:
    """Convert a SentencePiece model to a BERT tokenizer, with new ids and a complete alphabet.

    Args:
        sentencepiece: A `.model` or `.vocab` file, or a loaded `SentencePieceProcessor`.
        output: The tokenizer directory to write.
        cased: Whether capitals and accents are kept.
        force: Whether to replace an existing output.
        encoding: The encoding of a `.vocab` file that is not UTF-8. None detects it.

    Returns:
        How many pieces were kept, normalized and dropped.

    Raises:
        VocabkitError: The file is invalid, WordPiece cannot reproduce one of its options, or `output` exists.
    """
    from vocabkit.vocab.conversion import convert_file

    if hasattr(sentencepiece, "serialized_model_proto"):
        with create_temporary_directory() as directory:
            (directory / "sentencepiece.model").write_bytes(sentencepiece.serialized_model_proto())
            return convert(directory / "sentencepiece.model", output, cased=cased, force=force)
    if not isinstance(sentencepiece, str | os.PathLike):
        raise VocabkitError(
            f"sentencepiece: expected a path or a SentencePieceProcessor; got {type(sentencepiece).__name__}"
        )
    path = as_path(sentencepiece)
    with create_output_directory(output, force=force, input_paths=path) as directory:
        vocabulary, result = convert_file(path, cased, normalize_encoding(encoding))
        save_vocabulary(vocabulary, directory)
        inputs = {"sentencepiece": fingerprint_files([path])}
        write_manifest(directory, "vocabulary", {"cased": cased}, inputs, result)
    return result.attach_state(directory=as_path(output, "output"))


def overlap(sources: Sequence[VocabularyInput], *, encoding: str | None = None) -> OverlapResult:
    """Count the tokens that vocabularies and lexicons share, without special tokens and unused slots.

    Args:
        sources: Two or more vocabularies or lexicons. A lexicon is `builtin`, a list of affixes, or a
            directory of such lists. A vocabulary may be a `Vocabulary`, or a loaded tokenizer or model.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        The counts for each source and for each pair.

    Raises:
        VocabkitError: There are fewer than two `sources`, or one is unreadable.
    """
    from vocabkit.vocab.measures import compute_overlap, load_pieces

    encoding = normalize_encoding(encoding)
    with open_vocabularies(sources, "sources") as opened:
        if len(opened) < 2:
            raise VocabkitError(f"sources must have at least two vocabularies or lexicons, got {len(opened)}")
        return compute_overlap([(source.name, load_pieces(source.path, encoding)) for source in opened])


def check(vocab: VocabularyInput, *, encoding: str | None = None) -> CheckResult:
    """Find unreachable, duplicate and missing tokens, and tokenizer files that disagree.

    Args:
        vocab: A tokenizer or model directory, a `vocab.txt`, a `tokenizer.json`, a Hub name, a
            `Vocabulary`, or a loaded tokenizer or model.
        encoding: The encoding of a token list that is not UTF-8. None detects it.

    Returns:
        The errors that were found. Unused slots are not errors.

    Raises:
        VocabkitError: `vocab` cannot be loaded.
    """
    from vocabkit.vocab.checking import check_files

    with open_vocabulary(vocab, "vocab") as source:
        return check_files(read_tokenizer_files(source.path, encoding=normalize_encoding(encoding)))


def segment(
    text: str,
    vocabs: Sequence[VocabularyInput] = (),
    affixes: Sequence[StrPath] = (BUILTIN,),
    *,
    encoding: str | None = None,
) -> SegmentResult:
    """Tokenize each word of a text, and explain its morphemes.

    >>> [(part.text, part.kind) for part in segment("arthralgias").words[0].morphemes]
    [('arthr', 'root'), ('algia', 'suffix'), ('s', 'inflection')]

    Args:
        text: The text.
        vocabs: Paths, Hub names, `Vocabulary` objects, or loaded tokenizers or models. If empty,
            they are `stock` BERT and its default injection, `medical`.
        affixes: The lexicon: files, directories and `builtin`.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        The pieces, morphemes and gloss of each whitespace-separated word.

    Raises:
        VocabkitError: A word has over 100,000 characters, or one of `vocabs` or `affixes` is unreadable.
    """
    if not isinstance(text, str):
        raise VocabkitError(f"text: expected a string; got {type(text).__name__}")
    words, encoding = text.encode(errors="replace").decode().split(), normalize_encoding(encoding)
    if max(map(len, words), default=0) > MAX_WORD_CHARACTERS:
        raise VocabkitError(f"text has a word longer than the limit of {MAX_WORD_CHARACTERS:,} characters")
    split_words = Normalizer().create_word_splitter()
    parts_by_word = {word: split_words(word) for word in dict.fromkeys(words)}
    distinct_parts = {part for parts in parts_by_word.values() for part in parts}
    # Skipping entries and tokens whose first letters are not in the text halves the time for a short text.
    ngrams = _collect_short_ngrams(distinct_parts)
    glosser = Glosser(load_lexicon(affixes, bigrams=ngrams, encoding=encoding))
    explanations = {part: glosser.explain(part) for part in distinct_parts}

    with open_vocabularies(vocabs, "vocabs") as sources:
        vocabularies = {source.name: load_vocabulary(source.path, encoding=encoding) for source in sources}
    missing = None
    if not vocabularies:
        try:
            vocabularies = _load_default_vocabularies(ngrams)
        except VocabkitError as error:
            missing = f"the stock and medical tokens need BERT's vocabulary: {error}"
    pieces_by_name = {name: vocabulary.split(parts_by_word) for name, vocabulary in vocabularies.items()}

    results = {}
    for index, (word, parts) in enumerate(parts_by_word.items()):
        explained = list(filter(None, (explanations[part] for part in parts)))
        results[word] = SegmentedWord(
            word,
            cuts={name: pieces[index] for name, pieces in pieces_by_name.items()},
            morphemes=tuple(morpheme for part in explained for morpheme in _iter_morphemes(part)),
            gloss="; ".join(part.glosses[0] for part in explained),
        )
    return SegmentResult(tuple(vocabularies), tuple(results[word] for word in words), missing)


def _collect_short_ngrams(words: Iterable[str]) -> set[str]:
    """Return every substring of one or two characters."""
    return {word[start : start + length] for word in words for start in range(len(word)) for length in (1, 2)}


def _load_default_vocabularies(ngrams: Container[str]) -> dict[str, Vocabulary]:
    """Keep only the stock tokens that start with one of `ngrams`. That changes ids, which are not shown."""
    stock = load_vocabulary(STOCK)
    usable_tokens = [token for token in stock.tokens if token.removeprefix(CONTINUATION)[:2] in ngrams]
    tokens = (*SPECIAL_TOKENS, *usable_tokens)
    pieces = DEFAULT_PIECES.read_text(encoding="utf-8").split()
    return {"stock": replace(stock, tokens=tokens), "medical": replace(stock, tokens=(*tokens, *pieces))}


def _iter_morphemes(explanation: Explanation) -> Iterator[Morpheme]:
    word = explanation.word
    for start, end, kind, form, meaning in explanation.parts:
        if kind == "drug stem":
            kind = "suffix" if end == len(word) else "root" if start > 0 else "prefix"
        yield Morpheme(word[start:end], kind, form, meaning)
