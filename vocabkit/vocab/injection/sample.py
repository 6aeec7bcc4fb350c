"""A weighted sample of medical words with their probable morphemes, on which candidates are scored.

A distinct word has a weight of about 1 regardless of its frequency, and less if it does not look medical.
Real words come from the corpus and the lexicon's examples. Synthetic words recombine their morphemes.
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from heapq import nlargest
from math import log
from typing import NamedTuple

from vocabkit.morphology.affix_lists import LexiconEntry
from vocabkit.morphology.analysis import MAX_ANALYZED_LENGTH
from vocabkit.morphology.generation import MorphemeRecombiner, SyntheticWord
from vocabkit.morphology.lexicon import BUILTIN, Lexicon
from vocabkit.morphology.likelihood import (
    LINKED_REWARD,
    ROOT_REWARD,
    ProbabilisticGrammar,
    Span,
    SpanPosterior,
    compute_span_rewards,
)
from vocabkit.morphology.word_formation import load_base_words
from vocabkit.progress import track_progress
from vocabkit.tokenization.tokens import CONTINUATION
from vocabkit.tokenization.vocabulary import Vocabulary

# The words in the most documents are kept, so that the time after counting is independent of corpus size.
_MAX_CORPUS_WORDS = 60_000
_SYNTHETIC_PER_ENTRY = 6
_SYNTHETIC_PER_REAL_WORD = 0.5
_SYNTHETIC_WEIGHT = 1.5  # of all synthetic words together, relative to all real ones
_NONMEDICAL_WEIGHT_PER_DOCUMENT = 0.1
_MAX_NONMEDICAL_WEIGHT = 0.6
_PLURAL_WEIGHT = 0.4
_MIN_WEIGHT = 0.1
_MIN_MORPHEME_PROBABILITY = 0.25
_COMMON_WORD_DOCUMENTS = 5


class SampleWord(NamedTuple):
    """A word, its weight, and the reward for a token that matches each span."""

    text: str
    weight: float
    rewards: dict[Span, float]


class WordSample:
    """The grammar for a corpus and, after `populate`, the sample words and the pieces that they suggest.

    Args:
        base: The base vocabulary. Words that it has whole are not sampled.
        lexicon: The known morphemes.
        document_counts: Number of documents that contain each corpus word.
        stem_sources: The corpus words from which a stem may be learned.

    Attributes:
        grammar: Gives the probable morphemes of a word.
        words: The sample.
        attested_pieces: The pieces that are a morpheme of some real word.
        pieces: The suggested candidates, each with its lexicon entry, or None for a learned stem.
    """

    def __init__(
        self,
        base: Vocabulary,
        lexicon: Lexicon,
        document_counts: Mapping[str, int],
        stem_sources: Container[str],
    ) -> None:
        self._base = base
        self._lexicon = lexicon
        self._stem_sources = stem_sources
        analyzable_words = filter(_is_analyzable, document_counts)
        corpus_words = nlargest(_MAX_CORPUS_WORDS, analyzable_words, key=document_counts.__getitem__)
        self._document_counts = {word: document_counts[word] for word in corpus_words}
        has_builtin = any(entry.source == BUILTIN for entry in lexicon.entries)
        self._base_words = load_base_words() if has_builtin else {}
        examples = (word for entry in lexicon.entries for word in entry.example.lower().split())
        self._medical_words = dict.fromkeys([*self._base_words, *filter(_is_analyzable, examples)])

        self.grammar = self._build_grammar()
        self.words: list[SampleWord] = []
        self.attested_pieces: set[str] = set()
        self.pieces: dict[str, LexiconEntry | None] = {}

    def populate(self) -> None:
        """Analyze the real words, and generate the synthetic ones."""
        recombiner = MorphemeRecombiner(self._lexicon)
        corpus_words = (word for word in self._document_counts if len(word) > 4)
        real_words = dict.fromkeys([*corpus_words, *self._medical_words])
        with track_progress("analyzing words", len(real_words)) as advance:
            for text in real_words:
                self._add_real_word(text, recombiner)
                advance()
        min_count = _SYNTHETIC_PER_ENTRY * len(self._lexicon.entries)
        count = int(min_count + _SYNTHETIC_PER_REAL_WORD * len(self.words))
        real_weight = max(sum(word.weight for word in self.words), min_count)
        self._add_synthetic_words(recombiner.generate_words(count), _SYNTHETIC_WEIGHT * real_weight / count)

    def generate_plurals(self) -> Iterator[SampleWord]:
        """Yield listed nouns' plurals that the corpus lacks. Dictionaries often keep the singular whole."""
        for text, _, rewards in self.words:
            plural, length = text + "s", len(text)
            if text not in self._medical_words or text[-1] in "sxyhlc" or plural in self._document_counts:
                continue
            plural_rewards = {span: reward / 2 for span, reward in rewards.items()}
            plural_rewards[0, length] = plural_rewards.get((0, length), 0.0) + 0.5
            plural_rewards[length, length + 1] = 1.0
            yield SampleWord(plural, _PLURAL_WEIGHT, plural_rewards)

    def _build_grammar(self) -> ProbabilisticGrammar:
        words = [
            piece for piece in self._base.pieces if piece.isalpha() and len(piece) >= 3 and piece.isascii()
        ]
        rare_words = []
        for word, count in self._document_counts.items():
            if count >= _COMMON_WORD_DOCUMENTS and len(word) >= 4:
                words.append(word)
            elif count < _COMMON_WORD_DOCUMENTS and len(word) >= 6:
                rare_words.append(word.lower())
        common_words = dict.fromkeys(map(str.lower, [*words, *self._medical_words]))
        return ProbabilisticGrammar(self._lexicon, common_words, rare_words, self._base_words)

    def _add_real_word(self, text: str, recombiner: MorphemeRecombiner) -> None:
        word = text.lower()
        document_count = self._document_counts.get(text, 0)
        is_listed = text in self._medical_words
        posteriors = self.grammar.compute_posteriors(word)
        medical_probability = 1.0 if is_listed else self._estimate_medical_probability(word, posteriors)
        nonmedical_weight = min(_NONMEDICAL_WEIGHT_PER_DOCUMENT * document_count, _MAX_NONMEDICAL_WEIGHT)
        if word.endswith(("ed", "ing", "ly", "s")):
            nonmedical_weight *= 0.4
        weight = nonmedical_weight + (1 - nonmedical_weight) * medical_probability
        if document_count == 1 and not is_listed:
            weight /= 2  # many are misspellings
        if weight < _MIN_WEIGHT:
            return

        self._suggest_pieces(text, posteriors)
        recombiner.add_word(word, weight, posteriors)
        if text in self._base_words:
            recombiner.free_words[text] = self._base_words[text]
        elif document_count >= _COMMON_WORD_DOCUMENTS and text == word and not word.endswith("s"):
            recombiner.free_words[text] = 0.1 * (medical_probability + 0.3) * log(document_count)
        if text not in self._base.piece_ids:
            self.words.append(SampleWord(text, weight, compute_span_rewards(posteriors)))

    def _suggest_pieces(self, text: str, posteriors: Iterable[SpanPosterior]) -> None:
        for start, end, rule, probability in posteriors:
            if probability > _MIN_MORPHEME_PROBABILITY:
                piece = CONTINUATION + text[start:end] if start else text[:end]
                self.attested_pieces.add(piece)
                if rule.entry:
                    self.pieces[piece] = rule.entry
                elif self._is_stem_source(text) or self._is_stem_source(text[start:end]):
                    self.pieces.setdefault(piece, None)

    def _estimate_medical_probability(self, word: str, posteriors: Iterable[SpanPosterior]) -> float:
        """Short affixes are no evidence, since ordinary words have them too."""
        total = 0.0
        for start, end, rule, probability in posteriors:
            min_length = 3 if rule.role in ("linked", "root") else 5
            if (rule.entry and end - start >= min_length) or word[start:end] in self._medical_words:
                total += probability
        return min(total, 1.0)

    def _is_stem_source(self, word: str) -> bool:
        """Stems are learned only with a corpus, and only from listed or allowed words."""
        return bool(self._document_counts) and (word in self._medical_words or word in self._stem_sources)

    def _add_synthetic_words(self, words: Iterable[SyntheticWord], weight: float) -> None:
        tail_rewards: dict[tuple[str, bool], dict[Span, float]] = {}
        for head, lost_vowel, tail in words:
            text = head + tail
            if len(text) > MAX_ANALYZED_LENGTH or text in self._base.piece_ids:
                continue
            key = (tail, bool(head))
            if key not in tail_rewards:
                tail_rewards[key] = self._analyze_tail(*key)
            offset = len(head)
            rewards = {
                (start + offset, end + offset): value for (start, end), value in tail_rewards[key].items()
            }
            if head:
                rewards[0, offset] = ROOT_REWARD if lost_vowel else LINKED_REWARD
            self.words.append(SampleWord(text, weight, rewards))

    def _analyze_tail(self, tail: str, has_head: bool) -> dict[Span, float]:
        """Return the span rewards of `tail`, and suggest the free words in it as pieces."""
        posteriors = self.grammar.compute_posteriors(tail, after_root=has_head)
        for start, end, rule, probability in posteriors:
            stem = tail[start:end]
            if probability > _MIN_MORPHEME_PROBABILITY and rule.role == "word" and self._is_stem_source(stem):
                self.pieces.setdefault(CONTINUATION + stem if has_head or start else stem, None)
        return compute_span_rewards(posteriors)


def _is_analyzable(word: str) -> bool:
    return word.isascii() and word.isalpha() and len(word) <= MAX_ANALYZED_LENGTH and word[1:].islower()
