"""Convert SentencePiece pieces to BERT tokens: `▁gastr` to `gastr`, and `itis` to `##itis`."""

import math
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sentencepiece import SentencePieceProcessor

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.text import read_text
from vocabkit.tokenization.loading import MAX_CHARACTERS, is_sentencepiece_model
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.tokenization.tokens import (
    CONTINUATION,
    SPECIAL_TOKENS,
    WORD_START,
    AddedToken,
    get_surface_form,
    is_continuation,
)
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.alphabet import OPTIONAL_CHARACTERS, REQUIRED_CHARACTERS, ReachabilityChecker
from vocabkit.vocab.results import ConvertResult

PieceType = Literal["normal", "user_defined", "control", "byte", "unused"]

_TYPE_BY_PROTO_VALUE: dict[int, PieceType] = {
    1: "normal", 2: "control", 3: "control", 4: "user_defined", 5: "unused", 6: "byte",
}  # fmt: skip
_DEFAULT_CONTROL_PIECES = frozenset({"<unk>", "<s>", "</s>", "<pad>", *SPECIAL_TOKENS})
_BYTE_PIECE = re.compile(r"<0x[0-9A-Fa-f]{2}>")
_MULTIWORD_PIECE = re.compile(f"{WORD_START}[^{WORD_START}]+{WORD_START}[^{WORD_START}]")
_UNSUPPORTED_OPTIONS = {
    "treat_whitespace_as_suffix=true": "its pieces mark the end of a word, and WordPiece marks the start",
    "add_dummy_prefix=false": "its pieces do not distinguish the first word of a text from a continuation",
    "split_by_whitespace=false": "its pieces span several words, and WordPiece matches one word at a time",
    "escape_whitespaces=false": f"its pieces do not mark the start of a word with {WORD_START}",
    "normalization_rule_tsv": "BERT's normalizer cannot apply custom rules",
}


class Piece(NamedTuple):
    """An entry of a SentencePiece model."""

    text: str
    type: PieceType


class ConvertedPieces(NamedTuple):
    """The `tokens`, how many of them needed normalization, and the number of dropped pieces by reason."""

    tokens: list[str]
    normalized_count: int
    dropped: Counter[str]


def convert_file(path: Path, cased: bool, encoding: str | None) -> tuple[Vocabulary, ConvertResult]:
    """Convert the `.model` or `.vocab` file `path`. The parameters and errors are those of `convert`."""
    pieces = _read_pieces(path, cased, encoding)
    normalizer = Normalizer(cased)
    checker = ReachabilityChecker(normalizer)
    symbols = _convert_symbols((piece.text for piece in pieces if piece.type == "user_defined"), normalizer)
    for symbol in symbols:
        if is_continuation(symbol):
            raise VocabkitError(
                f"{path}: {symbol!r} in user_defined_symbols starts with WordPiece's ## prefix"
            )
    converted = convert_pieces((piece.text for piece in pieces if piece.type == "normal"), checker)
    piece_tokens = dict.fromkeys([*symbols, *converted.tokens])
    if not piece_tokens:
        raise VocabkitError(f"{path}: none of its {len(pieces):,} pieces can be a BERT token")
    used_characters = "".join(map(get_surface_form, converted.tokens))
    characters = dict.fromkeys(REQUIRED_CHARACTERS + OPTIONAL_CHARACTERS + used_characters)
    tokens = tuple(dict.fromkeys([*SPECIAL_TOKENS, *piece_tokens, *checker.create_alphabet(characters)]))

    dropped = converted.dropped
    dropped.update(f"{piece.type} piece" for piece in pieces if piece.type in ("control", "byte", "unused"))
    # The remainder are user-defined symbols that are whitespace or repeat another token.
    dropped["duplicate"] += len(pieces) - len(piece_tokens) - dropped.total()
    result = ConvertResult(
        size=len(tokens),
        pieces=len(pieces),
        kept=len(piece_tokens) - converted.normalized_count,
        normalised=converted.normalized_count,
        dropped={reason: count for reason, count in sorted(dropped.items()) if count},
        characters_added=len(tokens) - len(SPECIAL_TOKENS) - len(piece_tokens),
        user_defined_symbols=tuple(symbols),
    )
    return Vocabulary(tokens, cased, added=tuple(symbols.values())), result


def convert_pieces(pieces: Iterable[str], checker: ReachabilityChecker) -> ConvertedPieces:
    """Convert `pieces` in order. An unreachable one is normalized if that makes it reachable, or dropped."""
    is_normalized: dict[str, bool] = {}
    dropped: Counter[str] = Counter()
    for piece in pieces:
        text = piece.removeprefix(WORD_START)
        prefix = CONTINUATION if text == piece else ""
        has_marker = WORD_START in text or "#" in text
        if text and not has_marker and not checker.get_unreachable_reason(prefix + text):
            words = [text]
        else:
            words = checker.split_words(text.replace(WORD_START, " "))
        if len(words) != 1:
            dropped["spans several words" if words else "empty"] += 1
            continue
        [word] = words
        # A punctuation mark is a word by itself, so it is never a continuation.
        is_punctuation = len(word) == 1 and checker.get_unreachable_reason(prefix + word)
        token = word if is_punctuation else prefix + word
        if reason := checker.get_unreachable_reason(token):
            dropped[reason] += 1
            continue
        if token in is_normalized:
            dropped["duplicate"] += 1
        is_normalized[token] = is_normalized.get(token, True) and token != prefix + text
    return ConvertedPieces(list(is_normalized), sum(is_normalized.values()), dropped)


def _convert_symbols(symbols: Iterable[str], normalizer: Normalizer) -> dict[str, AddedToken]:
    """Map user-defined symbols to added tokens, which also match inside a word unless they start with `▁`."""
    normalize = normalizer.build().normalize_str
    added_tokens = {}
    for symbol in symbols:
        content = symbol.replace(WORD_START, " ").strip()
        if content and content not in SPECIAL_TOKENS:
            # A symbol that normalization changes is matched verbatim, so that `ALL` does not match `all`.
            added_tokens[content] = AddedToken(
                content, single_word=symbol.startswith(WORD_START), normalized=normalize(content) == content
            )
    return added_tokens


def _read_pieces(path: Path, cased: bool, encoding: str | None) -> list[Piece]:
    """Return the pieces in id order, or raise `VocabkitError` if WordPiece cannot represent the model."""
    if not path.is_file():
        reason = "is a directory" if path.is_dir() else "no such file"
        raise VocabkitError(f"{path}: {reason}; name a SentencePiece .model or .vocab file")
    if is_sentencepiece_model(path):
        pieces, folds_case = _read_model_file(path)
    else:
        pieces, folds_case = _read_vocab_file(path, encoding)
    if any(piece.type == "normal" and _MULTIWORD_PIECE.match(piece.text) for piece in pieces):
        raise _create_option_error(path, "split_by_whitespace=false")
    if cased and folds_case:
        raise VocabkitError(
            f"{path}: trained on lower-cased text (normalization_rule_name=nmt_nfkc_cf or similar), so "
            "every capitalized word would be split; convert it without --cased"
        )
    return pieces


def _create_option_error(path: Path, option: str) -> VocabkitError:
    return VocabkitError(
        f"{path}: cannot convert a model trained with {option}: {_UNSUPPORTED_OPTIONS[option]}; "
        "retrain it without that option, or use `vocabkit build-vocab`"
    )


def _read_model_file(path: Path) -> tuple[list[Piece], bool]:
    """Return the pieces, and whether the model's normalizer folds case."""
    from sentencepiece import sentencepiece_model_pb2

    if path.stat().st_size > MAX_CHARACTERS:
        raise VocabkitError(f"{path}: larger than the limit of {MAX_CHARACTERS:,} bytes")
    try:
        content = path.read_bytes()
        processor: Any = SentencePieceProcessor(model_proto=content)
        texts = processor.id_to_piece(list(range(len(processor))))
        model = sentencepiece_model_pb2.ModelProto.FromString(content)
    except (RuntimeError, OSError, ValueError) as error:
        raise VocabkitError(f"{path}: corrupt SentencePiece model ({summarize_error(error)})") from None
    is_enabled = {
        "treat_whitespace_as_suffix=true": model.trainer_spec.treat_whitespace_as_suffix,
        "add_dummy_prefix=false": not model.normalizer_spec.add_dummy_prefix,
        "escape_whitespaces=false": not model.normalizer_spec.escape_whitespaces,
        "normalization_rule_tsv": model.normalizer_spec.name == "user_defined",
    }
    for option in is_enabled:
        if is_enabled[option]:
            raise _create_option_error(path, option)
    pieces = [
        Piece(text, _TYPE_BY_PROTO_VALUE[entry.type]) for text, entry in zip(texts, model.pieces, strict=True)
    ]
    return pieces, processor.normalize(string.ascii_uppercase).islower()


def _read_vocab_file(path: Path, encoding: str | None) -> tuple[list[Piece], bool]:
    """Like `_read_model_file`. A `.vocab` file stores no options or types, so both are inferred."""
    texts, scores = [], []
    for line_number, line in enumerate(read_text(path, MAX_CHARACTERS, encoding=encoding).split("\n"), 1):
        text, *fields = re.split(r"[ \t]+", line.strip(" \t"))
        score = _parse_score(fields[0]) if fields else None
        if len(fields) > 1 or (fields and score is None):
            raise VocabkitError(
                f"{path}, line {line_number}: expected a SentencePiece piece, a tab and a score"
            )
        if text:
            texts.append(text)
            scores.append(score)
    prefix_count = sum(text.startswith(WORD_START) for text in texts)
    if sum(text.endswith(WORD_START) for text in texts) > prefix_count:
        raise _create_option_error(path, "treat_whitespace_as_suffix=true")
    if not prefix_count:
        raise VocabkitError(
            f"{path}: no piece begins with {WORD_START}, so this is not a SentencePiece .model or .vocab "
            "file, or it was trained with add_dummy_prefix=false"
        )
    symbol_count = _count_declared_symbols(texts, scores)
    pieces = [Piece(text, _infer_type(text, index < symbol_count)) for index, text in enumerate(texts)]
    characters = {character for piece in pieces if piece.type == "normal" for character in piece.text}
    has_alphabet = len(characters.intersection(string.ascii_lowercase)) > len(string.ascii_lowercase) * 0.75
    return pieces, has_alphabet and characters.isdisjoint(string.ascii_uppercase)


def _count_declared_symbols(texts: Sequence[str], scores: Sequence[float | None]) -> int:
    """Count the control, user-defined and byte pieces, which precede the trained ones and score 0."""
    if not any(scores):
        # Without scores, rely on the trainer's default of never mixing letters with other characters.
        return len(list(takewhile(_has_mixed_characters, texts)))
    zero_count = len(list(takewhile(lambda score: score == 0, scores)))
    # BPE scores are negated ranks, so its first trained piece also scores 0.
    return zero_count - 1 if scores[zero_count] == -1 else zero_count


def _has_mixed_characters(text: str) -> bool:
    return len({character.isalpha() for character in text.removeprefix(WORD_START)}) > 1


def _infer_type(text: str, is_declared: bool) -> PieceType:
    if _BYTE_PIECE.fullmatch(text):
        return "byte"
    if text in _DEFAULT_CONTROL_PIECES:
        return "control"
    return "user_defined" if is_declared else "normal"


def _parse_score(text: str) -> float | None:
    try:
        score = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return None if math.isnan(score) else score
