"""Give each word of the corpus a token id, without changing what the encoder computes.

Only the first module of a sentence-transformers model tokenizes, so the word vectors and the encoder share
their token ids. A word therefore keeps its pieces, and the last one is replaced by a marked copy: a new id
with the same embedding. The normalizer appends the marks, with one `Replace` step for each bit of the word's
code. The code distinguishes the words that end in the same piece.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from Stemmer import Stemmer

from vocabkit.tokenization.config import to_generic_config
from vocabkit.tokenization.pipelines import (
    configure_pipeline,
    create_trie_pattern,
    list_step_types,
    list_steps,
)
from vocabkit.tokenization.tokens import is_continuation
from vocabkit.tokenization.vocabulary import Vocabulary

Word = tuple[int, ...]
"""The ids of a word's pieces in the encoder's original vocabulary."""
UNCOUNTED = -1

# Term weights apply to both the query and the passage, so they are squared in a score.
_IDF_EXPONENT = 0.75
_REPETITION_EXPONENT = 0.35
_CONTINUATION_WEIGHT = 0.5
_MAX_NEW_TOKENS = 30_000
_MAX_WORD_LENGTH = 60  # including its marks, a word must stay below WordPiece's limit
# Private-use characters. BERT's normalizer has already removed those of the text.
_MARKS = [chr(0xE000 + bit) for bit in range(12)]
_CODES = sorted(range(1, 2 ** len(_MARKS)), key=int.bit_count)  # few marks keep the patterns short
# Characters at which BERT always ends a word. Next to another symbol, a word is counted by its pieces.
_WORD_BREAKS = " !-/:-@\\[-`{-~\u2010-\u2027"


@dataclass(frozen=True)
class Terms:
    """The units that are counted in a text: word stems, and continuation pieces.

    Attributes:
        vocabulary: The encoder's vocabulary, followed by the marked tokens.
        new_ids: The id of the marked token of each word that has one.
        term_ids: The term of each token id. Punctuation, special tokens and prompt words are `UNCOUNTED`.
        is_continuation: For each term, whether it is a continuation piece.
    """

    vocabulary: Vocabulary
    new_ids: dict[Word, int]
    term_ids: NDArray[np.int64]
    is_continuation: NDArray[np.bool_]

    @property
    def size(self) -> int:
        """The number of terms."""
        return int(self.term_ids.max()) + 1

    def count(self, texts: Sequence[Sequence[Word]]) -> sparse.csr_array:
        """Return the term counts, with a row for each text and a column for each term."""
        marked_words = {word: (*word[:-1], token_id) for word, token_id in self.new_ids.items()}
        encoded = [[token_id for word in text for token_id in marked_words.get(word, word)] for text in texts]
        rows = np.repeat(np.arange(len(texts)), list(map(len, encoded)))
        columns = self.term_ids[[token_id for ids in encoded for token_id in ids]]
        is_counted = columns != UNCOUNTED
        ones = np.ones(is_counted.sum(), np.float32)
        return sparse.csr_array(
            (ones, (rows[is_counted], columns[is_counted])), shape=(len(texts), self.size)
        )

    def compute_weights(self, counts: sparse.csr_array) -> NDArray[np.float32]:
        """Weight rare terms that passages repeat highly. Other terms mostly add noise to a dense vector."""
        frequencies = np.bincount(counts.indices, minlength=self.size)
        idf = np.log1p((counts.shape[0] - frequencies + 0.5) / (frequencies + 0.5))
        repetition = (counts.sum(axis=0) + 3) / (frequencies + 2)
        weights = idf**_IDF_EXPONENT * repetition**_REPETITION_EXPONENT
        return np.asarray(weights * np.where(self.is_continuation, _CONTINUATION_WEIGHT, 1), np.float32)


def group_words(token_ids: Iterable[int], vocabulary: Vocabulary) -> list[Word]:
    """Group `token_ids` into words."""
    words: list[Word] = []
    for token_id in token_ids:
        if words and is_continuation(vocabulary.pieces[token_id]) and vocabulary.pieces[words[-1][-1]]:
            words[-1] += (token_id,)
        else:
            words.append((token_id,))
    return words


def decode_word(word: Word, vocabulary: Vocabulary) -> str:
    """Return the text of `word`."""
    return "".join(map(vocabulary.text, word))


def select_terms(
    texts: Iterable[Sequence[Word]], vocabulary: Vocabulary, prompt_ids: Container[int]
) -> Terms:
    """Assign terms to tokens. With BERT's WordPiece, the multi-piece words of `texts` get marked tokens."""
    stem = Stemmer("english").stemWord
    token_terms = []
    for token_id, piece in enumerate(vocabulary.pieces):
        term = piece.lower() if is_continuation(piece) else stem(piece.lower())
        token_terms.append(term if token_id not in prompt_ids and re.search(r"[^\W_]", term) else "")

    codes: dict[Word, int] = {}
    unused_codes: dict[int, Iterator[int]] = defaultdict(lambda: iter(_CODES))
    for word in _iter_markable_words(texts, vocabulary):
        term = stem(decode_word(word, vocabulary).lower())
        # In `cell ##s`, the first piece already has the word's stem.
        if term == token_terms[word[0]] or len(codes) >= _MAX_NEW_TOKENS:
            continue
        if code := next(unused_codes[word[-1]], 0):
            codes[word] = code
            token_terms.append(term)

    term_ids = {term: term_id for term_id, term in enumerate(dict.fromkeys(filter(None, token_terms)))}
    return Terms(
        vocabulary=_add_marked_tokens(vocabulary, codes) if codes else vocabulary,
        new_ids={word: token_id for token_id, word in enumerate(codes, len(vocabulary))},
        term_ids=np.array([term_ids.get(term, UNCOUNTED) for term in token_terms], np.int64),
        is_continuation=np.array(list(map(is_continuation, term_ids)), bool),
    )


def _iter_markable_words(texts: Iterable[Sequence[Word]], vocabulary: Vocabulary) -> Iterator[Word]:
    """Yield the multi-piece words that can be marked safely, most frequent first."""
    pipeline = configure_pipeline(vocabulary.pipeline, vocabulary.segmenter, vocabulary.normalizer)
    pre_tokenizers = list_step_types(pipeline["pre_tokenizer"])
    splits_like_bert = vocabulary.phrases or pre_tokenizers == ["BertPreTokenizer"]
    removes_marks = any(step.get("clean_text") for step in list_steps(pipeline["normalizer"]))
    if vocabulary.segmenter != "wordpiece" or not splits_like_bert or not removes_marks:
        return
    # A mark would prevent a phrase or an added token from matching.
    reserved_text = " ".join([*vocabulary.phrases, *(token.content for token in vocabulary.added)])
    reserved_words = set(re.findall(r"[^\W_]+", vocabulary.normalize(reserved_text)))
    for word, _ in Counter(word for text in texts for word in text if len(word) > 1).most_common():
        text = decode_word(word, vocabulary)
        is_markable = text.isalnum() and len(text) <= _MAX_WORD_LENGTH and text not in reserved_words
        if is_markable and tuple(vocabulary.encode(text)) == word:
            yield word


def _add_marked_tokens(vocabulary: Vocabulary, codes: dict[Word, int]) -> Vocabulary:
    pipeline = configure_pipeline(vocabulary.pipeline, vocabulary.segmenter, vocabulary.normalizer)
    tokens = {word: vocabulary.tokens[word[-1]] for word in codes}
    mark_range = f"{_MARKS[0]}-{_MARKS[-1]}"
    normalizers = list_steps(pipeline["normalizer"])
    for bit, mark in enumerate(_MARKS):
        if words := [word for word, code in codes.items() if code >> bit & 1]:
            alternatives = create_trie_pattern(decode_word(word, vocabulary) for word in words)
            pattern = rf"(?<![^{_WORD_BREAKS}]){alternatives}[{mark_range}]*\K(?![^{_WORD_BREAKS}])"
            normalizers.append({"type": "Replace", "pattern": {"Regex": pattern}, "content": mark})
            tokens |= {word: tokens[word] + mark for word in words}
    mark_remover = {"type": "Replace", "pattern": {"Regex": f"[{mark_range}]"}, "content": ""}
    changes = {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "decoder": {"type": "Sequence", "decoders": [mark_remover, *filter(None, [pipeline["decoder"]])]},
    }
    return replace(
        vocabulary,
        tokens=(*vocabulary.tokens, *tokens.values()),
        pipeline=pipeline | changes,
        config=to_generic_config(vocabulary.config),
    )
