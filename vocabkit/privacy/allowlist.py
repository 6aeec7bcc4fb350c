"""Build the token allowlist in one pass over a corpus, from each word's sources and usage.

Spelling does not distinguish a name from a rare term, so a word in a record is excluded by default.

>>> notes = [[f"Nontender {when}, says Okafor."] for when in ("today", "at rest", "on walking")]
>>> allowlist = build_allowlist(notes)
>>> "nontender" in allowlist, "okafor" in allowlist, "walking" in allowlist
(True, False, False)
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from vocabkit.corpus import Corpus
from vocabkit.corpus.provenance import SourcedDocument, to_sourced_document
from vocabkit.corpus.sampling import sample_evenly
from vocabkit.corpus.shards import Part
from vocabkit.privacy.rules import (
    TOKEN,
    WORD,
    SentenceCues,
    WordEvidence,
    detect_style,
    has_capital,
    normalize_word,
)
from vocabkit.privacy.word_classes import is_code, is_identifier, is_listed, load_names, split_at_identifiers
from vocabkit.progress import track_progress
from vocabkit.tokenization.tokens import MAX_WORD_LENGTH

MIN_SOURCES = 3
SOURCES = "sources (patients, rows of a table, articles or text files)"
MAX_PENDING_WORDS = 500_000
"""Above this many undecided words, the rarest half is decided or dropped. A dropped word is excluded."""
MAX_DECIDED_WORDS = 2_000_000
"""Once this many words are decided, new words are excluded."""

_SAMPLE_WORDS = 50_000_000  # a sample of this size contains every word that is frequent enough for a token
_SOURCES_PER_DECISION = 24
_SOURCES_PER_LISTED_DECISION = 6  # for a listed word that was never used as a proper noun
_MAX_CACHED_CHUNKS = 200_000
_SHORT_NUMBER = re.compile(r"\b[0-9]{2,4}\b")


@dataclass(frozen=True)
class TokenAllowlist:
    """The corpus words that identify nobody. `words` are in lower case and without accents."""

    words: frozenset[str] = frozenset()

    def __contains__(self, text: object) -> bool:
        """Return whether a word, a piece or a chunk such as `IL-6` has only allowed words and is no date."""
        normalized = normalize_word(str(text))
        if normalized in self.words:
            return True
        return all(map(self._allows_word, WORD.findall(normalized))) and not is_identifier(normalized)

    def split_allowed_parts(self, text: str, *, is_published: bool = False) -> Iterator[str]:
        """Yield the parts of a sentence between identifiers, names and excluded words.

        Unless `is_published`, an allowed word also ends a part where it may be a name.

        >>> allowlist = TokenAllowlist(frozenset({"seen", "by", "dr", "long", "in"}))
        >>> list(allowlist.split_allowed_parts("seen by dr. long in ely"))
        ['seen by dr. ', ' in ', '']
        """
        for part in split_at_identifiers(text):
            yield from self._split_at_names(part, is_published)

    def _split_at_names(self, text: str, is_published: bool) -> Iterator[str]:
        sentence, start = SentenceCues(text), 0
        for index, (match, token) in enumerate(zip(TOKEN.finditer(text), sentence.tokens, strict=True)):
            is_excluded = match[0].isalnum() and not self._allows_word(token)
            if is_excluded or (not is_published and sentence.may_be_name(index)):
                yield text[start : match.start()]
                start = match.end()
        yield text[start:]

    def _allows_word(self, word: str) -> bool:
        return len(word) < 2 or word in self.words


class _UniversalAllowlist(TokenAllowlist):
    def _allows_word(self, word: str) -> bool:
        return True

    def _split_at_names(self, text: str, is_published: bool) -> Iterator[str]:
        yield text


ALLOW_ALL_WORDS: TokenAllowlist = _UniversalAllowlist()
"""For text that is not private, such as a glossary. Dates and long numbers are still excluded."""


def build_allowlist(documents: Iterable[Sequence[str]], min_sources: int = MIN_SOURCES) -> TokenAllowlist:
    """Build the allowlist of `documents` in one pass and in bounded memory.

    Args:
        documents: Each a sequence of sentences. A corpus's documents carry their source. Any other sequence
            is its own source, except for lines that are copies of earlier ones.
        min_sources: Number of independent sources in which a word must occur.

    Returns:
        The words that may appear in tokens and outputs.
    """
    builder = _AllowlistBuilder(min_sources)
    for index, document in enumerate(documents):
        builder.add_document(to_sourced_document(document, index))
    return builder.build()


def build_corpus_allowlist(
    corpus: Corpus, running_words: int, part: Part = "train", min_sources: int = MIN_SOURCES
) -> TokenAllowlist:
    """Call `build_allowlist` on an even sample of `part` of `corpus`, which has `running_words` words."""
    with track_progress("finding names"):
        documents = sample_evenly(corpus.documents(part), _SAMPLE_WORDS, running_words)
        return build_allowlist(documents, min_sources)


class _AllowlistBuilder:
    """Collects evidence for each pending word until it has enough sources, and then decides it."""

    def __init__(self, min_sources: int) -> None:
        self._min_sources = min_sources
        self._pending: dict[str, WordEvidence] = {}
        self._decisions: dict[str, bool] = {}
        # Whitespace-delimited chunks without a pending word. Most of a text is skipped through this set.
        self._decided_chunks: set[str] = set()

    def add_document(self, document: SourcedDocument) -> None:
        self._collect_evidence(document)
        if len(self._pending) > MAX_PENDING_WORDS:
            rarest = sorted(self._pending, key=lambda word: (len(self._pending[word].sources), word))
            self._decide_words(rarest[: MAX_PENDING_WORDS // 2])

    def build(self) -> TokenAllowlist:
        self._decide_words(list(self._pending))
        _extract_words.cache_clear()
        return TokenAllowlist(frozenset(word for word, is_allowed in self._decisions.items() if is_allowed))

    def _collect_evidence(self, document: SourcedDocument) -> None:
        """Record the first occurrence of each undecided word that has not been seen in this source."""
        source = hash(document.source)
        sentence_chunks = list(map(_split_chunks, document))
        words_by_chunk = {}
        for chunk in sorted(set().union(*sentence_chunks) - self._decided_chunks):
            if words := self._process_chunk(chunk, document.is_published):
                words_by_chunk[chunk] = words
        unseen_words = {
            word
            for words in words_by_chunk.values()
            for word in words
            if word not in self._decisions
            and (word not in self._pending or source not in self._pending[word].sources)
        }
        if not unseen_words:
            return
        style = detect_style(document)
        for text, chunks in zip(document, sentence_chunks, strict=True):
            if all(
                unseen_words.isdisjoint(words_by_chunk[chunk]) for chunk in words_by_chunk.keys() & chunks
            ):
                continue
            for sentence in map(SentenceCues, split_at_identifiers(text)):
                for word in unseen_words.intersection(sentence.tokens):
                    unseen_words.remove(word)
                    if word not in self._pending:
                        self._pending[word] = WordEvidence()
                    index = sentence.tokens.index(word)
                    self._pending[word].add_occurrence(
                        sentence, index, source, style, has_patient=document.has_patient
                    )
                    if self._has_enough_evidence(word):
                        self._decide_words([word])

    def _process_chunk(self, chunk: str, is_published: bool) -> list[str]:
        """Allow the words of `chunk` that need no evidence, and return those that are still undecided."""
        if is_published:  # years and statistics
            self._decisions |= dict.fromkeys(_SHORT_NUMBER.findall(chunk), True)
        undecided = []
        for word, is_proper in _extract_words(chunk) if len(self._decisions) < MAX_DECIDED_WORDS else ():
            if word in self._decisions:
                continue
            # A published word that is not a proper noun is not private, and needs no second source.
            if is_published and not is_proper:
                self._decisions[word] = True
                self._pending.pop(word, None)
            else:
                undecided.append(word)
        if not undecided and len(self._decided_chunks) < _MAX_CACHED_CHUNKS:
            self._decided_chunks.add(chunk)
        return undecided

    def _has_enough_evidence(self, word: str) -> bool:
        evidence = self._pending[word]
        is_suspect = evidence.proper_count or not is_listed(word)
        required = _SOURCES_PER_DECISION if is_suspect else _SOURCES_PER_LISTED_DECISION
        return len(evidence.sources) >= max(self._min_sources, required)

    def _decide_words(self, words: Iterable[str]) -> None:
        """Decide those of `words` that have enough sources, and drop the others."""
        for word in words:
            evidence = self._pending.pop(word)
            if len(evidence.sources) >= self._min_sources:
                self._decisions[word] = evidence.is_public(word)


def _split_chunks(text: str) -> list[str]:
    """Removing the most frequent punctuation halves the number of distinct chunks."""
    return text.replace("(", " ").replace(")", " ").replace(",", " ").replace(";", " ").rstrip(".").split()


@lru_cache(maxsize=_MAX_CACHED_CHUNKS // 4)
def _extract_words(chunk: str) -> list[tuple[str, bool]]:
    """Return each word of `chunk` that could be allowed, and whether it looks like a proper noun."""
    if is_identifier(chunk):
        return []
    words = {
        normalize_word(word): has_capital(word)
        for word in WORD.findall(chunk)
        if len(word) <= MAX_WORD_LENGTH
    }
    return [
        (word, is_capitalized or word in load_names())
        for word, is_capitalized in words.items()
        if not is_code(word)
    ]
