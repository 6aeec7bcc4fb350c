"""Select the terms (whole words) and the phrases that save the most tokens in a corpus.

For phrases, a text is split into units: words and punctuation marks, each with its preceding space. Each
distinct unit is encoded as one character, so counting and matching phrases are string operations.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from math import inf
from typing import NamedTuple

from vocabkit.corpus.provenance import to_sourced_document
from vocabkit.morphology.likelihood import ProbabilisticGrammar
from vocabkit.privacy import MIN_SOURCES, TokenAllowlist
from vocabkit.privacy.word_classes import contains_identifier, is_code
from vocabkit.progress import log_message, track_progress
from vocabkit.tokenization.bpe import Merger
from vocabkit.tokenization.editing import find_new_ids, normalize_piece
from vocabkit.tokenization.tokens import CONTINUATION, get_surface_form
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.counts import WordCounts
from vocabkit.vocab.injection.lattice import find_greedy_path
from vocabkit.vocab.injection.protection import RareWordChecker
from vocabkit.vocab.injection.selection import Selection

# One article that names a drug a thousand times predicts little about the next article.
_MAX_COUNT_PER_DOCUMENT = 10

MAX_SAMPLE_WORDS = 1_000_000
"""About this many words are read, so a larger corpus should be sampled down to it."""

_MAX_UNITS = 1_500_000
_MAX_PHRASE_UNITS = 7
_MAX_DISTINCT_UNITS = 1_000_000
_BUDGET_MULTIPLES = (4, 2.5, 1.6, 1.2, 1)  # the number of candidates kept in each round
# The saving of a phrase in this many sources is halved, since it may not recur in other text.
_SOURCE_SMOOTHING = 6

_WORDPIECE_UNIT = re.compile(r" ?(?:[^\W_]+|\S)")
_SPACE_MARKING_UNIT = re.compile(r" ?(?:[^\W\d_]+|\d+|'(?:[stmd]|re|ve|ll)\b|(?:[^\w\s]|_)+)")
_BOUNDARY = "\0"
_NON_LETTERS = re.compile(r"[\W\d_]+")


def select_terms(
    vocabulary: Vocabulary,
    base: Vocabulary,
    grammar: ProbabilisticGrammar,
    counts: WordCounts,
    budget: int,
    min_documents: int,
) -> Selection:
    """Select up to `budget` terms for `vocabulary`, replacing those that disrupt ordinary words of `base`."""
    if not budget:
        return Selection([], {})
    # Under BPE and Unigram a term only joins its own pieces, so it cannot disrupt other words.
    if vocabulary.segmenter != "wordpiece":
        return Selection(rank_terms(vocabulary, counts, budget, min_documents), {})
    ranked = _iter_terms_by_saving(vocabulary, counts, min_documents)
    terms = list(islice(ranked, min(budget, len(counts.documents))))
    earlier_pieces = [vocabulary.pieces[token_id] for token_id in find_new_ids(vocabulary, base)]
    rejected: dict[str, str] = {}
    while True:
        checker = RareWordChecker(base, [*base.pieces, *terms, *earlier_pieces], grammar, find_greedy_path)
        costs = [0.0] * (len(base) + len(terms)) + [inf] * len(earlier_pieces)
        disruptive = checker.find_disruptive_pieces(costs, terms)
        if not disruptive:
            return Selection(terms, rejected)
        rejected |= disruptive
        terms = [term for term in terms if term not in disruptive] + list(islice(ranked, len(disruptive)))


def rank_terms(vocabulary: Vocabulary, counts: WordCounts, budget: int, min_documents: int) -> list[str]:
    """Return the terms that fit `budget` in descending order of saving, without checking ordinary words."""
    if vocabulary.segmenter == "bpe":
        return _rank_bpe_terms(vocabulary, counts, budget, min_documents)
    ranked = _iter_terms_by_saving(vocabulary, counts, min_documents)
    return list(islice(ranked, min(budget, len(counts.documents))))


def _get_eligible_words(vocabulary: Vocabulary, counts: WordCounts, min_documents: int) -> list[str]:
    return [
        word
        for word, document_count in counts.documents.items()
        if document_count >= min_documents
        and any(map(str.isalpha, word))
        and not is_code(word.lower())
        and _is_new_piece(vocabulary, word)
        and not vocabulary.family.spans_words(word)
    ]


def _is_new_piece(vocabulary: Vocabulary, piece: str) -> bool:
    return piece not in vocabulary.piece_ids and normalize_piece(vocabulary, piece) == piece


def _get_capped_count(counts: WordCounts, word: str) -> int:
    return min(counts.occurrences[word], _MAX_COUNT_PER_DOCUMENT * counts.documents[word])


def _rank_bpe_terms(vocabulary: Vocabulary, counts: WordCounts, budget: int, min_documents: int) -> list[str]:
    """Each merge uses one id and saves one token per occurrence, so words are ranked by frequency."""
    merger = Merger(vocabulary.tokens, vocabulary.merges)
    words = _get_eligible_words(vocabulary, counts, min_documents)
    terms = []
    for word in sorted(words, key=lambda word: -_get_capped_count(counts, word)):
        remaining_budget = budget - len(merger.new_tokens)
        if not remaining_budget:
            break
        token = vocabulary.family.to_token(word)
        if len(merger.tokenize(token)) - 1 <= remaining_budget:
            merger.append_merges(token)
            terms.append(word)
    return terms


def _iter_terms_by_saving(vocabulary: Vocabulary, counts: WordCounts, min_documents: int) -> Iterator[str]:
    """Yield words lazy-greedily. A term also shortens its plural, which then saves less as a term."""
    words = _get_eligible_words(vocabulary, counts, min_documents)
    lengths = {word: len(ids) for word, ids in zip(words, vocabulary.encode(words), strict=True)}

    def compute_saving(word: str) -> int:
        return sum(
            _get_capped_count(counts, form) * max(lengths[form] - new_length, 0)
            for form, new_length in ((word, 1), (word + "s", 2))
            if form in lengths
        )

    queue = sorted((-compute_saving(word), word) for word in words)
    while queue:
        priority, word = heapq.heappop(queue)
        saving = compute_saving(word)
        if saving < -priority:
            heapq.heappush(queue, (-saving, word))
        elif saving:
            yield word
            lengths[word] = 1
            if word + "s" in lengths:
                lengths[word + "s"] = min(lengths[word + "s"], 2)


class Candidate(NamedTuple):
    """A piece that would shorten the sampled text.

    Attributes:
        piece: The term or phrase.
        saving: Number of tokens saved, given the candidates before it.
        count: Number of occurrences when all candidates are tokens.
    """

    piece: str
    saving: int
    count: int  # type: ignore[assignment]


def rank_phrases(
    vocabulary: Vocabulary,
    documents: Iterable[Sequence[str]],
    limit: int,
    min_documents: int = MIN_SOURCES,
    *,
    terms: bool = False,
    allowlist: TokenAllowlist,
) -> list[Candidate]:
    """Select phrases for `add_pieces`.

    Args:
        vocabulary: The vocabulary against which savings are measured.
        documents: Each a sequence of sentences. Only about `MAX_SAMPLE_WORDS` words are read.
        limit: Maximum number of candidates.
        min_documents: Number of independent sources in which a candidate must occur.
        terms: Whether single words are candidates too.
        allowlist: The words that may occur in a candidate.

    Returns:
        The candidates in descending order of saving.
    """
    corpus = _EncodedCorpus(vocabulary, documents, allowlist)
    with track_progress("selecting phrases", len(_BUDGET_MULTIPLES) + 2) as advance:
        counts, source_counts = corpus.count_ngrams(min_documents, min_length=1 if terms else 2)
        weights = {phrase: count / (count + _SOURCE_SMOOTHING) for phrase, count in source_counts.items()}

        def estimate_saving(phrase: str, count: int, others: Collection[str] = ()) -> float:
            return count * weights[phrase] * (corpus.count_tokens(phrase, others, exclude=phrase) - 1)

        ranked = sorted(counts, key=lambda phrase: (-estimate_saving(phrase, counts[phrase]), phrase))
        eligible = (phrase for phrase in ranked if corpus.is_eligible(phrase, allow_terms=terms))
        selected = dict.fromkeys(islice(eligible, min(int(limit * _BUDGET_MULTIPLES[0]), len(counts))))
        advance()
        # Phrases compete for the same words, so each round removes those with the lowest marginal saving.
        for multiple in _BUDGET_MULTIPLES[1:]:
            match_counts = corpus.count_matches(selected)
            savings = {phrase: estimate_saving(phrase, match_counts[phrase], selected) for phrase in selected}
            selected = dict.fromkeys(heapq.nlargest(int(limit * multiple), selected, key=savings.__getitem__))
            advance()
        match_counts = corpus.count_matches(selected)
        return [
            Candidate(corpus.decode_piece(phrase), saving, match_counts[phrase])
            for phrase, saving in _iter_phrases_by_saving(corpus, match_counts)
        ]


def rank_glossary_phrases(
    vocabulary: Vocabulary, terms: Iterable[str], counts: WordCounts | None
) -> list[str]:
    """Return the multi-word `terms` as pieces, sorted stably by the corpus count of their rarest word."""
    pieces = dict.fromkeys(filter(None, (normalize_piece(vocabulary, term) for term in terms)))
    new_phrases = [
        piece
        for piece in pieces
        if vocabulary.family.spans_words(piece) and piece not in vocabulary.piece_ids
    ]
    phrases = [phrase for phrase in new_phrases if not contains_identifier(phrase)]
    if excluded_count := len(new_phrases) - len(phrases):
        log_message(f"{excluded_count:,} glossary phrases contain a date or a long number, and get no token")
    if counts:
        split_words, occurrences = vocabulary.normalizer.create_word_splitter(), counts.occurrences
        phrases.sort(key=lambda phrase: -min(occurrences.get(word, 0) for word in split_words(phrase)))
    return phrases


class _EncodedCorpus:
    """The allowed text of each source, with one character per unit. A `phrase` is in this encoding."""

    def __init__(
        self, vocabulary: Vocabulary, documents: Iterable[Sequence[str]], allowlist: TokenAllowlist
    ) -> None:
        self._vocabulary = vocabulary
        codes: dict[str, str] = defaultdict(lambda: chr(min(len(codes) + 1, _MAX_DISTINCT_UNITS)))
        parts_by_source: dict[str | None, list[str]] = {None: []}
        for source, units in _iter_allowed_units(vocabulary, documents, allowlist):
            parts_by_source.setdefault(source, []).append("".join(map(codes.__getitem__, units)))
        # The first text has the copied lines, and is not a source.
        self._texts = [
            _BOUNDARY.join(parts).replace(chr(_MAX_DISTINCT_UNITS), _BOUNDARY)
            for parts in parts_by_source.values()
        ]
        # The code of a unit at the start of a phrase. WordPiece ignores the preceding space. The other
        # families keep it, and cannot start a phrase inside a word.
        self._initial_codes: dict[int, str] = {}
        for unit in [unit for unit in codes if unit[0] != " "]:
            if not vocabulary.family.marks_spaces:
                self._initial_codes[ord(codes[unit])] = codes[" " + unit]
            elif unit[0].isalnum():
                self._initial_codes[ord(codes[unit])] = _BOUNDARY
        self._units = {code: unit for unit, code in codes.items()}
        self._unit_lengths: dict[str, int] = {}

    def decode_piece(self, phrase: str) -> str:
        text = "".join(map(self._units.__getitem__, phrase))
        return text[1:] if text[0] == " " else CONTINUATION + text

    def is_eligible(self, phrase: str, *, allow_terms: bool) -> bool:
        piece, vocabulary = self.decode_piece(phrase), self._vocabulary
        if vocabulary.family.spans_words(piece):
            saves_tokens = len(vocabulary.encode_pieces([piece])[0]) > 1
        else:
            saves_tokens = allow_terms and any(map(str.isalpha, piece)) and self.count_tokens(phrase) > 1
        return (
            saves_tokens
            and _is_new_piece(vocabulary, piece)
            and not contains_identifier(get_surface_form(piece))
        )

    def count_tokens(self, phrase: str, added: Collection[str] = (), exclude: str = "") -> int:
        """Return the token count of `phrase` if all of `added`, except `exclude`, are tokens."""
        total = start = 0
        while start < len(phrase):
            for end in range(len(phrase), start, -1) if added else ():
                ngram = phrase[start].translate(self._initial_codes) + phrase[start + 1 : end]
                if ngram in added and ngram != exclude:
                    total, start = total + 1, end
                    break
            else:
                total, start = total + self._count_unit_tokens(phrase[start]), start + 1
        return total

    def get_ngrams(self, phrase: str) -> set[str]:
        """Return every contiguous part of `phrase`, encoded as a phrase of its own."""
        initials, length = phrase.translate(self._initial_codes), len(phrase)
        return {
            initials[start] + phrase[start + 1 : end]
            for start in range(length)
            for end in range(start + 1, length + 1)
        }

    def count_ngrams(self, min_sources: int, min_length: int) -> tuple[dict[str, int], dict[str, int]]:
        """Return the occurrence count and the source count of each n-gram in `min_sources` sources."""
        counts: dict[str, int] = {}
        source_counts: dict[str, int] = {}
        initial_texts = [text.translate(self._initial_codes) for text in self._texts]
        starts_by_text: list[Sequence[int]] = [range(len(text)) for text in self._texts]
        for length in range(1, _MAX_PHRASE_UNITS + 1):
            ngrams_by_text = [
                [initials[start] + text[start + 1 : start + length] for start in starts]
                for text, initials, starts in zip(self._texts, initial_texts, starts_by_text, strict=True)
            ]
            sources = Counter(chain.from_iterable(map(set, ngrams_by_text[1:])))
            frequent = {
                ngram: count
                for ngram, count in sources.items()
                if count >= min_sources and len(ngram) == length and _BOUNDARY not in ngram
            }
            # An n-gram can only be frequent where its prefix is.
            starts_by_text = [
                [start for start, ngram in zip(starts, ngrams, strict=True) if ngram in frequent]
                for starts, ngrams in zip(starts_by_text, ngrams_by_text, strict=True)
            ]
            if length >= min_length:
                occurrences = Counter(chain.from_iterable(ngrams_by_text))
                source_counts |= frequent
                counts |= {ngram: occurrences[ngram] for ngram in frequent}
        return counts, source_counts

    def count_matches(self, phrases: Collection[str]) -> Counter[str]:
        """Count the occurrences of `phrases` under leftmost-longest matching."""
        trie = {phrase[:end]: "" for phrase in phrases for end in range(1, len(phrase))}
        trie |= {phrase: phrase for phrase in phrases}
        matches, look_up = [], trie.get
        for text in self._texts:
            next_start, padded = 0, text + _BOUNDARY
            for start, prefix in enumerate(text.translate(self._initial_codes)):
                if start < next_start:
                    continue
                longest, end = "", start + 1
                while (phrase := look_up(prefix)) is not None:
                    longest = phrase or longest
                    prefix, end = prefix + padded[end], end + 1
                if longest:
                    matches.append(longest)
                    next_start = start + len(longest)
        return Counter(matches)

    def _count_unit_tokens(self, code: str) -> int:
        if code not in self._unit_lengths:
            marks_spaces = self._vocabulary.family.marks_spaces
            piece = self.decode_piece(code if marks_spaces else code.translate(self._initial_codes))
            self._unit_lengths[code] = len(self._vocabulary.encode_pieces([piece])[0])
        return self._unit_lengths[code]


def _iter_allowed_units(
    vocabulary: Vocabulary, documents: Iterable[Sequence[str]], allowlist: TokenAllowlist
) -> Iterator[tuple[str | None, list[str]]]:
    """Yield the source and the units of each allowed part of a sentence, up to `_MAX_UNITS` in total."""
    unit_pattern = _SPACE_MARKING_UNIT if vocabulary.family.marks_spaces else _WORDPIECE_UNIT
    seen_lines: set[str] = set()
    remaining = _MAX_UNITS
    for index, sentences in enumerate(documents):
        document = to_sourced_document(sentences, index)
        for sentence in document:
            # Without a patient id, a repeated line is a copy and has no source.
            line = _NON_LETTERS.sub("", sentence.lower())
            source = document.source if document.has_patient or line not in seen_lines else None
            seen_lines.add(line)
            for part in filter(
                None, allowlist.split_allowed_parts(sentence, is_published=document.is_published)
            ):
                units = unit_pattern.findall(" " + " ".join(vocabulary.normalize(part).split()))[:remaining]
                yield source, units
                remaining -= len(units)
                if not remaining:
                    return


def _iter_phrases_by_saving(
    corpus: _EncodedCorpus, match_counts: Mapping[str, int]
) -> Iterator[tuple[str, int]]:
    """Yield phrases lazy-greedily. Until a phrase is added, its matches count for those inside it."""
    containing = defaultdict(list)
    for phrase in match_counts:
        for ngram in corpus.get_ngrams(phrase) & match_counts.keys():
            containing[ngram].append(phrase)
    lengths = {phrase: corpus.count_tokens(phrase) for phrase in match_counts}
    queue = [
        (-sum(match_counts[outer] for outer in containing[phrase]) * (lengths[phrase] - 1), phrase)
        for phrase in match_counts
    ]
    heapq.heapify(queue)
    added: set[str] = set()
    while queue:
        _, phrase = heapq.heappop(queue)
        added.add(phrase)
        new_lengths = {outer: corpus.count_tokens(outer, added) for outer in containing[phrase]}
        saving = sum(match_counts[outer] * (lengths[outer] - length) for outer, length in new_lengths.items())
        if queue and saving < -queue[0][0]:
            added.remove(phrase)
            heapq.heappush(queue, (-saving, phrase))
        else:
            lengths |= new_lengths
            yield phrase, saving
