"""The trainers of `build_vocab`: one for each tokenizer family, from weighted word counts."""

import io
import json
import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import partial
from itertools import starmap
from typing import Any

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from vocabkit.corpus import Corpus
from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.morphology.lexicon import Lexicon
from vocabkit.privacy import TokenAllowlist
from vocabkit.progress import track_progress
from vocabkit.tokenization.config import GENERIC_CLASS
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.tokenization.tokens import (
    CONTINUATION,
    MAX_WORD_LENGTH,
    SPECIAL_TOKENS,
    UNK,
    WORD_START,
    get_surface_form,
    is_continuation,
)
from vocabkit.tokenization.unigram import SentencePieceUnigram
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.tokenization.wordpiece import tokenize_greedily
from vocabkit.vocab.alphabet import OPTIONAL_CHARACTERS, REQUIRED_CHARACTERS, ReachabilityChecker
from vocabkit.vocab.conversion import convert_pieces
from vocabkit.vocab.counts import WordCounts, count_raw_words
from vocabkit.vocab.injection.extension import extend_vocabulary
from vocabkit.vocab.settings import BuildSettings, InjectSettings

_CANDIDATE_RATIO = 1.5
"""For WordPiece, SentencePiece trains this many times the size, for pruning to select from."""
_PRUNING_ROUNDS = 3
"""Removing a token makes its parts more useful, so the losses are computed this many times."""
_MAX_OPTIONAL_ALPHABET_RATIO = 0.1
_MAX_PIECE_LENGTH = 32
_CONTROL_PIECES = ("<unk>", "<s>", "</s>", *SPECIAL_TOKENS)
_GENERIC_CONFIG = {
    "tokenizer_class": GENERIC_CLASS,
    "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
}
_create_generic_vocabulary = partial(
    Vocabulary, strip_accents=False, split_chinese=False, config=_GENERIC_CONFIG
)


def validate_build_settings(settings: BuildSettings) -> None:
    """Raise `VocabkitError` if `settings` contradict each other."""
    if settings.form == "bpe" and settings.algorithm != "bpe":
        raise VocabkitError("form=bpe needs merges, which algorithm=unigram does not produce")
    if settings.form == "wordpiece":
        alphabet = ReachabilityChecker(Normalizer(settings.cased)).create_alphabet(REQUIRED_CHARACTERS)
    elif settings.form == "unigram":
        alphabet = _create_unigram_alphabet(settings.cased)
    else:
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    min_size = len(SPECIAL_TOKENS) + len(alphabet) + settings.morphemes
    if settings.size < min_size:
        morphemes = f" and morphemes={settings.morphemes:,}" if settings.morphemes else ""
        raise VocabkitError(
            f"size must be at least {min_size:,} to hold the special tokens and the alphabet{morphemes}, "
            f"got {settings.size:,}"
        )


def train_vocabulary(
    corpus: Corpus,
    counts: WordCounts,
    allowlist: TokenAllowlist,
    lexicon: Lexicon | None,
    settings: BuildSettings,
) -> tuple[Vocabulary, list[str]]:
    """Train the tokenizer family `settings.form`.

    Args:
        corpus: The open corpus.
        counts: The counts of BERT's words in its training part.
        allowlist: The words that may become tokens.
        lexicon: The source of the reserved morphemes, or None if there are none.
        settings: Validated settings.

    Returns:
        The vocabulary, and the tokens in its reserved slots.
    """
    if settings.form == "wordpiece":
        return _train_wordpiece(counts, allowlist, lexicon.get_tokens() if lexicon else (), settings)
    raw_counts = count_raw_words(corpus.documents(), settings.max_words)
    weights: Counter[str] = Counter()
    for word in raw_counts.occurrences:
        if len(word) <= MAX_WORD_LENGTH:
            allowed_parts = [word] if word in allowlist else filter(None, allowlist.split_allowed_parts(word))
            for part in allowed_parts:
                weights[part] += _compute_weight(raw_counts, word)
    train = _train_byte_level_bpe if settings.form == "bpe" else _train_unigram
    vocabulary = train(weights, settings.size - settings.morphemes, settings.cased)
    if lexicon is None:
        return vocabulary, []
    inject_settings = InjectSettings(morphemes=settings.morphemes)
    extension = extend_vocabulary(vocabulary, lexicon, counts, inject_settings, allowlist=allowlist)
    return extension.vocabulary, [added.token for added in extension.added]


def prune_tokens(
    tokens: Sequence[str], size: int, weights: Mapping[str, int], protected: Collection[str]
) -> list[str]:
    """Remove the tokens whose removal lengthens the greedy tokenization of the words least.

    BPE keeps every step of a merge (`rand`, `random`, `randomiz`, `randomized`), and a unigram model selects
    its pieces for the best path. WordPiece takes the longest match, so it rarely uses many of either.

    Args:
        tokens: WordPiece tokens. On a tie, the later one is removed.
        size: The number of tokens to keep.
        weights: The weight of each word.
        protected: The tokens that must be kept.

    Returns:
        The remaining tokens, in their order.
    """
    remaining = dict.fromkeys(tokens)
    if len(remaining) <= size:
        return list(remaining)
    tokens_by_word = {word: tokenize_greedily(word, remaining) for word in weights}
    for remaining_rounds in range(_PRUNING_ROUNDS, 0, -1):
        usage: Counter[str] = Counter()
        for word, word_tokens in tokens_by_word.items():
            for token in word_tokens:
                usage[token] += weights[word]
        losses = {
            token: usage[token] * _count_extra_tokens(token, remaining) if usage[token] else 0
            for token in reversed(remaining)
            if token not in protected
        }
        removal_count = math.ceil((len(remaining) - size) / remaining_rounds)
        removed = set(sorted(losses, key=losses.__getitem__)[:removal_count])
        for token in removed:
            del remaining[token]
        for word, word_tokens in tokens_by_word.items():
            if not removed.isdisjoint(word_tokens):
                tokens_by_word[word] = tokenize_greedily(word, remaining)
    return list(remaining)


def _count_extra_tokens(token: str, tokens: Container[str]) -> int:
    """Return how many more tokens the text of `token` takes without it."""
    text = get_surface_form(token)
    prefix = CONTINUATION if is_continuation(token) else ""
    return len(tokenize_greedily(text, tokens, prefix, max_first_length=len(text) - 1)) - 1


def _compute_weight(counts: WordCounts, word: str) -> int:
    """Documents weigh more than occurrences, because a word that one article repeats is rare in the next."""
    return round(4 * math.pow(counts.occurrences[word], 0.25) * math.pow(counts.documents[word], 0.75))


def _extend_alphabet(required: Sequence[str], optional: Iterable[str], size: int, reserved: int) -> list[str]:
    """Append as many of `optional` to `required` as fit into `size` tokens, of which `reserved` are taken."""
    free_count = size - len(SPECIAL_TOKENS) - len(required) - reserved
    optional_count = min(free_count, int(size * _MAX_OPTIONAL_ALPHABET_RATIO))
    return list(dict.fromkeys([*required, *optional]))[: len(required) + optional_count]


def _rank_characters(weights: Mapping[str, int]) -> list[str]:
    """Return the characters of the non-ASCII words, by the total weight of the words that contain them."""
    totals: Counter[str] = Counter()
    for word, weight in weights.items():
        if not word.isascii():
            totals.update(dict.fromkeys(word, weight))
    return [character for character, _ in totals.most_common()]


def _train_wordpiece(
    counts: WordCounts, allowlist: TokenAllowlist, lexicon_tokens: Iterable[str], settings: BuildSettings
) -> tuple[Vocabulary, list[str]]:
    """Train SentencePiece, convert and prune its pieces, and then reserve slots for morphemes."""
    checker = ReachabilityChecker(Normalizer(settings.cased))
    required = checker.create_alphabet(REQUIRED_CHARACTERS)
    optional = checker.create_alphabet([*_rank_characters(counts.documents), *OPTIONAL_CHARACTERS])
    alphabet = _extend_alphabet(required, optional, settings.size, settings.morphemes)
    base_tokens = [*SPECIAL_TOKENS, *alphabet]
    characters = {token for token in alphabet if len(token) == 1} - {WORD_START}
    weights = {
        word: _compute_weight(counts, word)
        for word in counts.select_words(allowlist).occurrences
        if 1 < len(word) <= MAX_WORD_LENGTH and characters.issuperset(word)
    }
    with track_progress("training", 3) as advance:
        scores = _train_sentencepiece(weights, settings.algorithm, round(settings.size * _CANDIDATE_RATIO))
        candidates = convert_pieces(scores, checker).tokens
        advance()
        tokens = prune_tokens([*base_tokens, *candidates], settings.size, weights, set(base_tokens))
        advance()
        lexicon_pieces = map(SentencePieceUnigram().to_token, sorted(lexicon_tokens))
        morphemes = set(convert_pieces(lexicon_pieces, checker).tokens)
        reserved = _rank_by_usage(morphemes.difference(tokens), tokens, weights)[: settings.morphemes]
        # The morphemes that training selected are not pruned for the reserved ones, as long as all fit.
        protected = {*base_tokens, *reserved, *morphemes.intersection(tokens)}
        if len(protected) > settings.size:
            protected = {*base_tokens, *reserved}
        tokens = prune_tokens([*tokens, *reserved], settings.size, weights, protected)
    return Vocabulary(tuple(tokens), settings.cased), reserved


def _rank_by_usage(candidates: set[str], tokens: Sequence[str], words: Iterable[str]) -> list[str]:
    """Sort `candidates` by how often the tokenization of `words` would use them beside `tokens`."""
    if not candidates:
        return []
    all_tokens = candidates.union(tokens)
    usage = Counter(token for word in words for token in tokenize_greedily(word, all_tokens))
    return sorted(candidates, key=lambda token: (-usage[token], token))


def _train_byte_level_bpe(weights: Mapping[str, int], size: int, cased: bool) -> Vocabulary:
    """Train RoBERTa's kind of tokenizer, with BERT's special tokens as in ModernBERT."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = _create_normalizer(normalizers.NFC(), cased)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=_MAX_PIECE_LENGTH,
        show_progress=False,
    )
    # The trainer takes no weights, so each word is repeated.
    texts = (f" {word}" * max(round(weight / 4), 1) for word, weight in weights.items())
    tokenizer.train_from_iterator(texts, trainer)
    pipeline = json.loads(tokenizer.to_str())
    ids, merges = pipeline["model"].pop("vocab"), pipeline["model"].pop("merges")
    tokens = tuple(sorted(ids, key=ids.get))
    return _create_generic_vocabulary(
        tokens, cased, "bpe", merges=tuple(map(tuple, merges)), pipeline=pipeline
    )


def _train_unigram(raw_weights: Mapping[str, int], size: int, cased: bool) -> Vocabulary:
    """Train XLM-R's kind of tokenizer, with SentencePiece's scores and BERT's special tokens."""
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizer = _create_normalizer(normalizers.NFKC(), cased)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.decoder = decoders.Metaspace()
    pipeline = json.loads(tokenizer.to_str())
    pipeline["model"] = {"type": "Unigram", "unk_id": SPECIAL_TOKENS.index(UNK)}

    weights: Counter[str] = Counter()
    for raw_word, weight in raw_weights.items():
        for word in normalizer.normalize_str(raw_word).replace(WORD_START, " ").split():
            weights[word] += weight
    alphabet = _extend_alphabet(_create_unigram_alphabet(cased), _rank_characters(weights), size, reserved=0)
    characters = set(alphabet)
    covered_weights = {word: weight for word, weight in weights.items() if characters.issuperset(word)}
    scores = _train_sentencepiece(covered_weights, "unigram", size)
    longer_pieces = [piece for piece in scores if len(piece) > 1 and piece not in _CONTROL_PIECES]
    pieces = [*alphabet, *longer_pieces][: size - len(SPECIAL_TOKENS)]
    lowest_score = min(scores.values(), default=-1.0)
    piece_scores = tuple(round(scores.get(piece, lowest_score), 4) for piece in pieces)
    all_scores = (0.0,) * len(SPECIAL_TOKENS) + piece_scores
    return _create_generic_vocabulary(
        (*SPECIAL_TOKENS, *pieces), cased, "unigram", all_scores, pipeline=pipeline
    )


def _train_sentencepiece(weights: Mapping[str, int], algorithm: str, size: int) -> dict[str, float]:
    """Return the scores of at most `size` pieces, in id order, from words that are already normalized."""
    if not weights:
        return {}
    # The unigram trainer starts from the substrings that occur twice, regardless of their weights.
    line_format = "{0} {0}\t{1}" if algorithm == "unigram" else "{0}\t{1}"
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=starmap(line_format.format, weights.items()),
            input_format="tsv",
            model_writer=model,
            model_type=algorithm,
            vocab_size=size,
            hard_vocab_limit=False,
            # The input is already split into words, so SentencePiece must neither change nor split them.
            normalization_rule_name="identity",
            split_by_number=False,
            split_by_unicode_script=False,
            character_coverage=1.0,
            max_sentencepiece_length=_MAX_PIECE_LENGTH,
            num_threads=4,  # fixed, because the unigram trainer's sums depend on it
            minloglevel=2,
        )
    except RuntimeError as error:
        raise VocabkitError(
            f"SentencePiece could not train on this corpus: {summarize_error(error)}"
        ) from None
    processor: Any = SentencePieceProcessor(model_proto=model.getvalue())
    return {processor.id_to_piece(index): processor.get_score(index) for index in range(len(processor))}


def _create_normalizer(unicode_form: Any, cased: bool) -> Any:
    return normalizers.Sequence([unicode_form] if cased else [unicode_form, normalizers.Lowercase()])


def _create_unigram_alphabet(cased: bool) -> list[str]:
    text = _create_normalizer(normalizers.NFKC(), cased).normalize_str(" ".join(REQUIRED_CHARACTERS))
    return list(dict.fromkeys(text.replace(" ", WORD_START)))
