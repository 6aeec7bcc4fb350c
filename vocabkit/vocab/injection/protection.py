"""Reject candidates that would change the tokenization of ordinary words.

`ProtectedWordScorer` checks a given word list with the real tokenizer. `RareWordChecker` estimates the effect
on the words that no list contains.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from vocabkit.morphology.analysis import MAX_ANALYZED_LENGTH
from vocabkit.morphology.likelihood import ProbabilisticGrammar, Span
from vocabkit.morphology.word_formation import load_common_english
from vocabkit.tokenization.editing import add_pieces, normalize_piece
from vocabkit.tokenization.tokens import get_surface_form
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection.lattice import Edge, PathFinder, build_subword_edges

DISRUPTION_REASON = "spoils ordinary words"  # written to rejected.tsv

_RARE_WORD_COUNT = 8000
_MAX_DISRUPTED_RATIO = 0.001
_MIN_DISRUPTED_WORDS = 4
_MIN_MORPHEME_PROBABILITY = 0.3


@dataclass
class ProtectedWordScorer:
    """Invalidates each candidate whose fixed gain is below the cost of its occurrences in protected words.

    Attributes:
        build_vocabulary: Returns the vocabulary that has the given candidates.
        gains: The gain of each remaining candidate. A gain of 0 allows no occurrence.
        words: The protected words.
        occurrence_cost: The cost of one occurrence.
        allow_whole_words: Do not count a candidate that is the word itself, or all but its last letter.
        cached_vocabulary: The vocabulary with the remaining candidates, if it is already built.
    """

    build_vocabulary: Callable[[list[str]], Vocabulary]
    gains: dict[str, float]
    words: Sequence[str]
    occurrence_cost: float = 1.0
    allow_whole_words: bool = False
    cached_vocabulary: Vocabulary | None = None

    def __post_init__(self) -> None:
        self.candidates = list(self.gains)

    @property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary with the remaining candidates."""
        if self.cached_vocabulary is None:
            self.cached_vocabulary = self.build_vocabulary(list(self.gains))
        return self.cached_vocabulary

    def compute_gains(self) -> Mapping[str, float]:
        return self.gains

    def remove(self, piece: str) -> None:
        del self.gains[piece]
        self.cached_vocabulary = None

    def get_invalid_candidates(self) -> Mapping[str, str]:
        pieces = self.vocabulary.pieces
        occurrences: Counter[str] = Counter()
        for word, token_ids in zip(self.words, self.vocabulary.encode(self.words), strict=True):
            exempt = (word, word[:-1]) if self.allow_whole_words else ()
            for token_id in token_ids:
                if pieces[token_id] in self.gains and pieces[token_id] not in exempt:
                    occurrences[pieces[token_id]] += 1
        return {
            piece: DISRUPTION_REASON
            for piece, count in occurrences.items()
            if self.gains[piece] < self.occurrence_cost * count
        }


def add_safe_tokens(vocabulary: Vocabulary, pieces: Iterable[str]) -> Vocabulary:
    """Add those of `pieces` that occur in no other common English word, as `pes` does in `pesky`."""
    gains = dict.fromkeys(filter(None, (normalize_piece(vocabulary, piece) for piece in pieces)), 0.0)
    build_vocabulary = partial(add_pieces, vocabulary)
    scorer = ProtectedWordScorer(build_vocabulary, gains, load_common_english(), allow_whole_words=True)
    for piece in scorer.get_invalid_candidates():
        scorer.remove(piece)
    return scorer.vocabulary


class RareWordChecker:
    """Finds new tokens that match inside many ordinary words in which they are not morphemes.

    A word that is one token stays one token, so only words and names outside the vocabulary are affected.
    The rarest whole words of `base` represent them, each segmented as if it were not a token.

    Args:
        base: The base vocabulary.
        pieces: The pieces of `base`, followed by the new ones.
        grammar: Decides whether a match is a morpheme.
        find_path: The segmenter.
    """

    def __init__(
        self, base: Vocabulary, pieces: Sequence[str], grammar: ProbabilisticGrammar, find_path: PathFinder
    ) -> None:
        self._pieces = pieces
        self._first_new_id = len(base)
        self._find_path = find_path
        self._get_probabilities = cache(partial(_compute_morpheme_probabilities, grammar))
        ids = {piece: token_id for token_id, piece in enumerate(pieces)}
        words = _get_rarest_words(base)
        self.word_count = len(words)
        self.affected_words: dict[str, list[Edge]] = {}
        """The lattice of each word that contains a new token."""
        for word in words:
            edges = build_subword_edges(word, ids)
            if any(edge[2] >= self._first_new_id for edge in edges):
                self.affected_words[word] = edges

    def find_disruptive_pieces(self, costs: Sequence[float], attested: Collection[str]) -> dict[str, str]:
        """Return the rejection reason of each disruptive piece.

        One or two letters match by chance, so one match disqualifies such a piece unless it is `attested`.
        """
        matches: dict[str, list[tuple[str, Span]]] = defaultdict(list)
        for word, edges in self.affected_words.items():
            for start, end, token_id, _ in self._find_path(edges, len(word), costs):
                if token_id >= self._first_new_id:
                    matches[self._pieces[token_id]].append((word, (start, end)))
        reasons = {}
        for piece, piece_matches in matches.items():
            limit = max(_MIN_DISRUPTED_WORDS, _MAX_DISRUPTED_RATIO * self.word_count)
            if len(get_surface_form(piece)) <= 2 and piece not in attested:
                limit = 1
            if len(piece_matches) < limit:
                continue
            disrupted_words = [
                word
                for word, span in piece_matches
                if self._get_probabilities(word).get(span, 0) < _MIN_MORPHEME_PROBABILITY
            ]
            if len(disrupted_words) >= limit:
                reasons[piece] = f"{DISRUPTION_REASON} like {', '.join(disrupted_words[:3])}"
        return reasons


def _get_rarest_words(base: Vocabulary) -> list[str]:
    """Return the rarest whole words: by unigram score, by merge rank, or in WordPiece by id."""
    words = [piece for piece in base.piece_ids if piece.isalpha() and 3 < len(piece) <= MAX_ANALYZED_LENGTH]
    scores = base.scores
    if scores and base.family.marks_spaces:
        words = sorted(filter(str.isascii, words), key=lambda word: -scores[base.piece_ids[word]])
    elif base.merges:
        ranks = {first + second: rank for rank, (first, second) in enumerate(base.merges)}
        words.sort(key=lambda word: ranks.get(base.family.to_token(word), 0))
    return words[-_RARE_WORD_COUNT:]


def _compute_morpheme_probabilities(grammar: ProbabilisticGrammar, word: str) -> dict[Span, float]:
    posteriors = grammar.compute_posteriors(word.lower())
    return {(start, end): probability for start, end, rule, probability in posteriors if rule.entry}
