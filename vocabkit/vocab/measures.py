"""Metrics of vocabularies: tokenization of a text, agreement with gold morphemes, and shared tokens."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from vocabkit.errors import VocabkitError
from vocabkit.io.paths import as_path
from vocabkit.io.tables import Schema, read_table
from vocabkit.io.text import StrPath
from vocabkit.morphology.lexicon import BUILTIN, load_lexicon
from vocabkit.tokenization.loading import NotATokenListError
from vocabkit.tokenization.pipelines import is_bert_pipeline
from vocabkit.tokenization.tokens import is_reserved
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary
from vocabkit.vocab.counts import MAX_DISTINCT_WORDS, WordCounts, count_token_ids
from vocabkit.vocab.results import OverlapResult, PairOverlap, VocabularyOverlap

MAX_GOLD_ROWS = 2_000_000
MAX_CELL_CHARACTERS = 500
_WORD_COLUMN_NAMES = {"word", "words", "term", "token", "form"}
_GOLD_FORMAT = "expected a word, a tab and its morphemes, such as 'monoxime<TAB>mono @@oxime'"

_AFFIX_NOTATION = re.compile(r"^[-‐‑–—−]\w|\w\)?[-‐‑–—−]$|\w/\w$|.,")
_MIN_AFFIX_RATIO = 0.25


class TokenizationMetrics(NamedTuple):
    """How a vocabulary tokenizes a text.

    Attributes:
        tokens_per_word: The tokens, including punctuation, per whitespace-separated word.
        split_ratio: The fraction of word occurrences with a letter that take several tokens.
        unknown_rate: The fraction of tokens that are `[UNK]`.
        unused: The pieces that do not occur, without special tokens and unused slots.
    """

    tokens_per_word: float
    split_ratio: float
    unknown_rate: float
    unused: tuple[str, ...]


class GoldWord(NamedTuple):
    """A word and its annotated morphemes."""

    word: str
    morphemes: tuple[str, ...]


def measure_documents(
    vocabulary: Vocabulary, counts: WordCounts, documents: Iterable[Sequence[str]] | None = None
) -> TokenizationMetrics:
    """Measure how `vocabulary` tokenizes a text.

    Args:
        vocabulary: The vocabulary.
        counts: The word counts of the text, with `vocabulary.normalizer`.
        documents: The text, which is read only if needed. With None the words of `counts` are tokenized one
            by one, which is exact only for BERT's pipeline without phrases or added tokens.

    Raises:
        VocabkitError: The text has no words.
    """
    token_counts: Counter[int] = Counter()
    word_count = split_count = 0
    encoded_words = vocabulary.encode(counts.occurrences)
    for (word, count), ids in zip(counts.occurrences.items(), encoded_words, strict=True):
        for token_id in ids:
            token_counts[token_id] += count
        if any(map(str.isalpha, word)):
            word_count += count
            split_count += count if len(ids) > 1 else 0
    has_bert_words = is_bert_pipeline(vocabulary.pipeline) and not vocabulary.phrases and not vocabulary.added
    if documents is not None and not has_bert_words:
        token_counts = _count_tokens(vocabulary, documents)
    token_count = token_counts.total()
    if not token_count:
        raise VocabkitError("corpus has no words to measure on")
    pieces = enumerate(vocabulary.pieces)
    return TokenizationMetrics(
        tokens_per_word=token_count / counts.running_words,
        split_ratio=split_count / max(word_count, 1),
        unknown_rate=token_counts[vocabulary.special.get("unk", -1)] / token_count,
        unused=tuple(piece for token_id, piece in pieces if piece and token_id not in token_counts),
    )


def _count_tokens(vocabulary: Vocabulary, documents: Iterable[Sequence[str]]) -> Counter[int]:
    """Encode whole sentences if tokens can span words, and otherwise each distinct word once."""
    sentences = (sentence for document in documents for sentence in document)
    if vocabulary.has_phrases:
        return Counter(token_id for sentence in sentences for token_id in vocabulary.encode(sentence))
    token_counts: Counter[int] = Counter()
    word_counts: Counter[str] = Counter()
    for sentence in sentences:
        word_counts.update(sentence.split())
        if len(word_counts) > MAX_DISTINCT_WORDS:
            token_counts += count_token_ids(vocabulary, word_counts)
            word_counts.clear()
    return token_counts + count_token_ids(vocabulary, word_counts)


def compute_morpheme_f1(vocabulary: Vocabulary, gold: Sequence[GoldWord]) -> float:
    """Return SIGMORPHON 2022's F1 in percent, from the longest common subsequence of pieces and morphemes."""
    match_count = predicted_count = expected_count = 0
    for entry, ids in zip(gold, vocabulary.encode(entry.word for entry in gold), strict=True):
        # A space that is a separate token is not a piece of the word.
        pieces = [vocabulary.text(token_id) for token_id in ids if vocabulary.pieces[token_id] != " "]
        match_count += _compute_lcs_length(pieces, entry.morphemes)
        predicted_count += len(pieces)
        expected_count += len(entry.morphemes)
    return 200 * match_count / max(predicted_count + expected_count, 1)


def _compute_lcs_length(first: Sequence[str], second: Sequence[str]) -> int:
    row = [0] * (len(second) + 1)
    for first_item in first:
        previous_row = row.copy()
        for index, second_item in enumerate(second):
            if first_item == second_item:
                row[index + 1] = previous_row[index] + 1
            else:
                row[index + 1] = max(previous_row[index + 1], row[index])
    return row[-1]


def read_gold(path: StrPath, *, encoding: str | None = None) -> list[GoldWord]:
    """Read gold morphemes in SIGMORPHON 2022's format: `monoxime<TAB>mono @@oxime`.

    The format has no header, so the morpheme column is the one with `@@`. Words are in the first column, or
    in the second after row numbers. A title or header is skipped.

    Args:
        path: The table file.
        encoding: Its encoding, if it is not UTF-8. None detects it.

    Raises:
        VocabkitError: No word is segmented, a row is malformed, or a limit is exceeded.
    """
    rows = _read_cells(path, encoding)
    segmented_cells = (
        (line, column) for line, cells in rows.items() for column, cell in cells.items() if "@@" in cell
    )
    first_line, morpheme_column = next(segmented_cells, (None, 0))
    if first_line is None:
        raise VocabkitError(f"{path}: no word is segmented with ' @@'; {_GOLD_FORMAT}")
    first_cells = (cells.get(0, "") for line, cells in rows.items() if line >= first_line)
    has_row_numbers = morpheme_column > 1 and all(cell.isdigit() or not cell for cell in first_cells)
    gold: list[GoldWord] = []
    for line, cells in rows.items():
        word, morphemes = cells.get(1 if has_row_numbers else 0, ""), cells.get(morpheme_column, "")
        is_header = word.lower() in _WORD_COLUMN_NAMES and morphemes.lower() != word.lower()
        if line < first_line and not gold and (is_header or not morphemes):
            continue
        if not word or not morphemes or "@@" in word:
            raise VocabkitError(f"{path}, line {line}: {_GOLD_FORMAT}")
        if max(len(word), len(morphemes)) > MAX_CELL_CHARACTERS:
            raise VocabkitError(f"{path}, line {line}: a cell exceeds {MAX_CELL_CHARACTERS} characters")
        # As in the official scorer, a space also separates morphemes, and a leading @@ stays.
        gold.append(GoldWord(word, tuple(morphemes.replace(" @@", " ").split())))
    return gold


def _read_cells(path: StrPath, encoding: str | None) -> dict[int, dict[int, str]]:
    """Return the stripped cells by line number and column index."""
    rows: dict[int, dict[int, str]] = {}
    with read_table(path, Schema(positional=()), encoding=encoding) as table:
        for row in table:
            if len(rows) == MAX_GOLD_ROWS:
                raise VocabkitError(f"{path}: exceeds the limit of {MAX_GOLD_ROWS:,} rows")
            cells = (str(cell or "").replace("\xa0", " ").strip() for cell in row.record.values())
            rows[row.number] = dict(enumerate(cells))
    return rows


def compute_overlap(named_pieces: Sequence[tuple[str, Iterable[str]]]) -> OverlapResult:
    """Return the overlap of `(name, pieces)` pairs, ignoring empty and reserved pieces."""
    named_sets = [
        (name, {piece for piece in pieces if piece and not is_reserved(piece)})
        for name, pieces in named_pieces
    ]
    source_counts = Counter(piece for _, pieces in named_sets for piece in pieces)
    vocabularies = []
    for name, pieces in named_sets:
        unique_count = sum(source_counts[piece] == 1 for piece in pieces)
        vocabularies.append(
            VocabularyOverlap(name, len(pieces), unique_count, unique_count / max(len(pieces), 1))
        )
    pairs = []
    for (first_name, first), (second_name, second) in combinations(named_sets, 2):
        count = len(first & second)
        ratios = count / max(len(first), 1), count / max(len(second), 1)
        pairs.append(PairOverlap(first_name, second_name, count, *ratios))
    common_count = sum(count == len(named_sets) for count in source_counts.values())
    return OverlapResult(tuple(vocabularies), tuple(pairs), common_count)


def load_pieces(source: StrPath, encoding: str | None) -> Iterable[str]:
    """Load `source` as a vocabulary, or as a lexicon if it cannot be one or its lines are affixes."""
    path = as_path(source)
    is_lexicon_directory = (
        path.is_dir() and not any(path.glob("*.json")) and not (path / "vocab.txt").exists()
    )
    if source != BUILTIN and not is_lexicon_directory:
        try:
            vocabulary = load_vocabulary(source, encoding=encoding)
            if not (path.is_file() and _is_affix_list(vocabulary)):
                return vocabulary.pieces
        except NotATokenListError:
            if not path.is_file():
                raise
    return load_lexicon([source], encoding=encoding).get_tokens()


def _is_affix_list(vocabulary: Vocabulary) -> bool:
    if "unk" in vocabulary.special or vocabulary.merges:
        return False
    affix_count = sum(bool(_AFFIX_NOTATION.search(piece)) for piece in vocabulary.pieces)
    return affix_count > _MIN_AFFIX_RATIO * len(vocabulary)
