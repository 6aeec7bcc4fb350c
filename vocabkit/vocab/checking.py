"""The implementation of `check`: find the errors in a vocabulary, and which of them an injection caused."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import zip_longest
from pathlib import Path

from vocabkit.io.tables import Column, Schema, read_table
from vocabkit.tokenization.bpe import ByteLevelBpe
from vocabkit.tokenization.config import GENERIC_CLASS, GENERIC_CLASSES
from vocabkit.tokenization.loading import TokenizerFiles
from vocabkit.tokenization.tokens import CONTINUATION, is_continuation
from vocabkit.tokenization.vocabulary import Vocabulary, create_vocabulary
from vocabkit.vocab.alphabet import (
    CHANGED_BY_NORMALIZER,
    EMPTY,
    REQUIRED_CHARACTERS,
    SPLIT_BY_PRE_TOKENIZER,
    ReachabilityChecker,
)
from vocabkit.vocab.results import CheckResult, DuplicateToken, UnreachableToken

_MIN_WORD_START_RATIO = 0.05
_MIN_MULTILETTER_TOKENS = 20


def check_files(files: TokenizerFiles) -> CheckResult:
    """Return the errors in the tokenizer that `files` define."""
    vocabulary = create_vocabulary(files)
    injected_ids = _read_injected_ids(files.directory)
    unreachable = tuple(_find_unreachable(vocabulary, injected_ids))
    duplicates = _find_duplicates(vocabulary)
    missing_special = [token for token in vocabulary.special_tokens.values() if token not in vocabulary.ids]
    missing_characters = _find_missing_characters(vocabulary)
    comparisons = (_compare_token_list, _compare_model_size, _compare_config)
    disagreements = tuple(filter(None, (compare(files, vocabulary) for compare in comparisons)))
    word_boundary_error = _find_word_boundary_error(vocabulary, injected_ids or ())

    errors = [*unreachable, *duplicates, *missing_special, *missing_characters, *disagreements]
    error_count = len(errors) + (1 if word_boundary_error else 0)
    new_count = None
    if injected_ids is not None:
        # An injection removes no token, so missing tokens are always inherited.
        new_count = len(disagreements) + sum(not token.inherited for token in unreachable)
        new_count += sum(not injected_ids.isdisjoint(token.ids) for token in duplicates)
    return CheckResult(
        ok=error_count == 0,
        size=len(vocabulary),
        cased=vocabulary.cased,
        segmenter=vocabulary.segmenter,
        unreachable=unreachable,
        duplicates=duplicates,
        missing_special=tuple(missing_special),
        missing_characters=tuple(missing_characters),
        disagreements=disagreements,
        inherited_faults=None if new_count is None else error_count - new_count,
        new_faults=new_count,
        word_boundary_error=word_boundary_error,
    )


def _read_injected_ids(directory: Path | None) -> set[int] | None:
    """Return the ids that `inject` listed in `directory`, or None if it is not an output of `inject`."""
    if directory is None or not (directory / "added.tsv").is_file():
        return None
    table = read_table(directory / "added.tsv", Schema([Column("token"), Column("id")]))
    cells = (row.get_text("id") for row in table)
    return {int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10}


def _find_unreachable(vocabulary: Vocabulary, injected_ids: set[int] | None) -> Iterator[UnreachableToken]:
    family, checker = vocabulary.family, ReachabilityChecker(vocabulary.normalizer)
    added = {token.content for token in vocabulary.added}
    # WordPiece always matches a token's own text, and a tokenizer that lacks its `[UNK]` cannot be built.
    needs_model = vocabulary.segmenter != "wordpiece" and (family.marks_spaces or "unk" in vocabulary.special)
    model = vocabulary.tokenizer().model if needs_model else None
    for token_id, token in enumerate(vocabulary.tokens):
        if token_id in vocabulary.special_ids:
            continue
        is_inherited = injected_ids is not None and token_id not in injected_ids
        if token in added:
            reason = "added with add_tokens, which takes ## literally" if is_continuation(token) else None
        elif token in vocabulary.phrases:
            reason = None
        elif family.marks_spaces:
            reason = _get_unreachable_reason(vocabulary, token_id)
        else:
            reason = checker.get_unreachable_reason(token)
        if model and not reason and token not in added:
            # If the model splits the token's own text, no text produces the token.
            part_ids = [part.id for part in model.tokenize(family.to_model_token(token))]
            if len(part_ids) > 1:
                reason = (
                    "no merges lead to it" if vocabulary.segmenter == "bpe" else "outscored by its own parts"
                )
                if family.is_converted or (injected_ids and injected_ids.intersection(part_ids)):
                    is_inherited = False
        if reason:
            yield UnreachableToken(token_id, token, reason, is_inherited)


def _get_unreachable_reason(vocabulary: Vocabulary, token_id: int) -> str | None:
    """Like `ReachabilityChecker.get_unreachable_reason`, for byte-level and SentencePiece words."""
    token, piece, text = vocabulary.tokens[token_id], vocabulary.pieces[token_id], vocabulary.text(token_id)
    if not token:
        return EMPTY
    if len(token) == 1 and isinstance(vocabulary.family, ByteLevelBpe):
        return None  # the alphabet contains every byte
    if not text.strip() or vocabulary.family.to_token(piece) != token:
        return None  # whitespace, or part of a character
    if vocabulary.family.spans_words(piece):
        return SPLIT_BY_PRE_TOKENIZER
    return None if vocabulary.normalize(text).strip() == text.strip() else CHANGED_BY_NORMALIZER


def _find_duplicates(vocabulary: Vocabulary) -> tuple[DuplicateToken, ...]:
    ids_by_token = defaultdict(list)
    for token_id, token in enumerate(vocabulary.tokens):
        ids_by_token[token].append(token_id)
    return tuple(
        DuplicateToken(token, tuple(ids)) for token, ids in ids_by_token.items() if token and len(ids) > 1
    )


def _find_missing_characters(vocabulary: Vocabulary) -> list[str]:
    family, ids = vocabulary.family, vocabulary.ids
    if not family.marks_spaces:
        alphabet = ReachabilityChecker(vocabulary.normalizer).create_alphabet(REQUIRED_CHARACTERS)
        return [token for token in alphabet if token not in ids]
    characters = dict.fromkeys(vocabulary.normalize(" ".join(REQUIRED_CHARACTERS)).replace(" ", ""))
    # A byte-level family needs one token for each byte of a character.
    return [
        character
        for character in characters
        if any(symbol not in ids for symbol in family.to_token(CONTINUATION + character))
    ]


def _find_word_boundary_error(vocabulary: Vocabulary, injected_ids: Collection[int]) -> str | None:
    """Detect pieces that were converted with the wrong word marker. `injected_ids` would mask the error."""
    starts_word = [
        not is_continuation(piece)
        for token_id, piece in enumerate(vocabulary.pieces)
        if token_id not in injected_ids and re.fullmatch("[A-Za-z]{2,}", vocabulary.text(token_id))
    ]
    start_count, token_count = sum(starts_word), len(starts_word)
    if token_count < _MIN_MULTILETTER_TOKENS or start_count >= _MIN_WORD_START_RATIO * token_count:
        return None
    return (
        f"only {start_count:,} of {token_count:,} multi-letter tokens can start a word, so whole words are "
        "split; the likely source is a SentencePiece model trained with treat_whitespace_as_suffix=true"
    )


def _compare_token_list(files: TokenizerFiles, vocabulary: Vocabulary) -> str | None:
    """Describe how `vocab.txt` differs from `tokenizer.json`, if it does."""
    if files.vocab_lines is None:
        return None
    if vocabulary.scores is not None:
        return "vocab.txt is beside a unigram tokenizer.json: a loader that reads it tokenizes differently"
    added = {token.content for token in files.added}
    differences = [
        (token_id, line, token)
        for token_id, (line, token) in enumerate(zip_longest(files.vocab_lines, vocabulary.tokens))
        if line != token and (line is not None or token not in added)
    ]
    if not differences:
        return None
    token_id, *values = differences[0]
    comparison = " against ".join("nothing" if value is None else repr(value) for value in values)
    return (
        f"vocab.txt disagrees with tokenizer.json, which takes precedence, at {len(differences):,} of the "
        f"ids; the first is {token_id}: {comparison}"
    )


def _compare_model_size(files: TokenizerFiles, vocabulary: Vocabulary) -> str | None:
    """Describe a wrong `vocab_size`. DeBERTa has surplus embeddings by design, but BERT never does."""
    size = files.model_config.get("vocab_size")
    has_allowed_surplus = vocabulary.family.marks_spaces and isinstance(size, int) and size > len(vocabulary)
    if size is None or size == len(vocabulary) or has_allowed_surplus:
        return None
    return f"the model's config.json has vocab_size {size}, but there are {len(vocabulary)} tokens"


def _compare_config(files: TokenizerFiles, vocabulary: Vocabulary) -> str | None:
    """Describe how `BertTokenizer` would change the pipeline when it rebuilds it from the config."""
    is_generic = files.config.get("tokenizer_class") in GENERIC_CLASSES
    if files.directory is None or vocabulary.family.marks_spaces or is_generic:
        return None
    if vocabulary.segmenter == "unigram":
        return (
            f"tokenizer_config.json does not name {GENERIC_CLASS}, so transformers would rebuild "
            "this unigram tokenizer as WordPiece"
        )
    stored, used = files.infer_normalizer(), vocabulary.normalizer
    if files.config.get("do_lower_case") is None:
        if stored.cased:
            return "the tokens are cased, but tokenizer_config.json lacks do_lower_case: text is lower-cased"
    elif files.pipeline and (stored.cased, stored.strips_accents) != (used.cased, used.strips_accents):
        return "tokenizer_config.json and tokenizer.json disagree on do_lower_case or strip_accents"
    return None
