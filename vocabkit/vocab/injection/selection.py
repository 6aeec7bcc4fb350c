"""The token selector, and the scorers that align tokens with the morphemes of a word sample.

The gain of a token depends on the others: greedy matching reaches `##ectomy` only after `gastr`, and
removing one token can expose a shorter one in a protected word. So all candidates start in the vocabulary,
and each round removes the invalid ones and those with the lowest gain.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import inf
from typing import NamedTuple, Protocol

from vocabkit.progress import track_progress
from vocabkit.tokenization.bpe import SPACE, Merger, apply_merges
from vocabkit.tokenization.family import Merge
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection.lattice import (
    PIECE_COST,
    Lattice,
    augment_with_unseen_stems,
    build_edges,
    find_greedy_path,
    find_viterbi_path,
    initialize_costs,
    prefer_whole_tokens,
    protect_base_tokens,
    train_costs,
)
from vocabkit.vocab.injection.protection import RareWordChecker
from vocabkit.vocab.injection.sample import SampleWord, WordSample

_EXCESS_KEEP_RATIO = 0.65  # of the candidates over budget, in each round
_FINAL_ROUND_EXCESS = 20  # an excess of at most 1/20 of the budget is removed at once

_ORDINARY_WORD_WEIGHT = 0.03  # of all ordinary words together, relative to the sample
_EPOCHS_BEFORE_SELECTION = 1
_EPOCHS_AFTER_SELECTION = 2
_CANDIDATE_TEXT_WEIGHT = 0.001


class CandidateScorer(Protocol):
    """Evaluates a shrinking set of candidate pieces."""

    candidates: list[str]

    def compute_gains(self) -> Mapping[str, float]:
        """Return the gain of each remaining candidate, given all the others."""

    def get_invalid_candidates(self) -> Mapping[str, str]:
        """Return the candidates that must be removed regardless of the budget, each with the reason."""

    def remove(self, piece: str) -> None:
        """Remove a candidate permanently."""


class Selection(NamedTuple):
    """The selected pieces in descending order of gain, and the rejection reason of every other candidate."""

    pieces: list[str]
    rejected: dict[str, str]


def select_tokens(scorer: CandidateScorer, budget: int, preferred: Collection[str] = ()) -> Selection:
    """Select at most `budget` valid candidates of `scorer`.

    Args:
        scorer: Provides the candidates, their gains and their validity. It is modified.
        budget: Maximum number of pieces.
        preferred: Candidates that rank above all others, regardless of gain.

    Returns:
        The selected pieces and the rejection reasons.
    """
    active = list(scorer.candidates)
    rejected: dict[str, str] = {}

    def reject_candidates(reasons: Mapping[str, str]) -> None:
        advance(min(len(reasons), max(len(active) - budget, 0)))
        rejected.update(reasons)
        active[:] = [piece for piece in active if piece not in reasons]
        for piece in reasons:
            scorer.remove(piece)

    with track_progress("selecting tokens", max(len(active) - budget, 1)) as advance:
        while True:
            invalid = scorer.get_invalid_candidates()
            reject_candidates(invalid)
            gains = scorer.compute_gains()
            active.sort(key=lambda piece: (piece not in preferred, -gains[piece]))
            excess = max(len(active) - budget, 0)
            if not excess and not invalid:
                return Selection(active, rejected)
            keep_count = budget
            if excess > budget / _FINAL_ROUND_EXCESS:
                keep_count += int(excess * _EXCESS_KEEP_RATIO)
            reject_candidates(
                {
                    piece: "over budget" if gains[piece] >= 0 else "makes more words worse than better"
                    for piece in active[keep_count:]
                }
            )


class SampleScorer(ABC):
    """Computes a candidate's gain as the reward that a weighted word sample loses without it."""

    def __init__(self, candidates: Sequence[str], weights: Sequence[float]) -> None:
        self.candidates = list(candidates)
        self._weights = weights
        self._gains = dict.fromkeys(candidates, 0.0)
        self._word_gains: list[list[tuple[str, float]]] = [[] for _ in weights]
        self._stale_words = set(range(len(weights)))
        self._dependent_words: dict[str, list[int]] = defaultdict(list)

    @abstractmethod
    def score_word(self, index: int, without: str | None = None) -> tuple[float, Collection[str]]:
        """Tokenize word `index` with `without` disabled. Return the reward and the candidates used."""

    def remove(self, piece: str) -> None:
        self._stale_words.update(self._dependent_words.pop(piece, ()))

    def compute_gains(self) -> dict[str, float]:
        # Only the words that depended on a removed candidate are tokenized again.
        for index in sorted(self._stale_words):
            for piece, gain in self._word_gains[index]:
                self._gains[piece] -= gain
            self._word_gains[index] = self._compute_word_gains(index)
            for piece, gain in self._word_gains[index]:
                self._gains[piece] += gain
        self._stale_words.clear()
        return {piece: round(gain, 6) for piece, gain in self._gains.items()}

    def _compute_word_gains(self, index: int) -> list[tuple[str, float]]:
        reward, used_pieces = self.score_word(index)
        dependencies = set(used_pieces)
        gains = []
        for piece in used_pieces:
            reward_without, fallback_pieces = self.score_word(index, piece)
            gains.append((piece, self._weights[index] * (reward - reward_without)))
            dependencies.update(fallback_pieces)
        for piece in dependencies:
            self._dependent_words[piece].append(index)
        return gains


class LatticeScorer(SampleScorer):
    """Scores candidates for WordPiece and Unigram, which both take a path through a word's lattice."""

    def __init__(
        self, base: Vocabulary, sample: WordSample, candidates: Sequence[str], *, is_unigram: bool
    ) -> None:
        self._attested = sample.attested_pieces
        self._pieces = [*base.pieces, *candidates]
        self._ids = {piece: token_id for token_id, piece in enumerate(self._pieces)}
        self._first_new_id = len(base)
        # A unigram base keeps its scores, so that a word without a new token keeps its path.
        self._first_trainable_id = len(base) if base.segmenter == "unigram" else 0
        self._find_path = find_viterbi_path if is_unigram else find_greedy_path
        self._checker = RareWordChecker(base, self._pieces, sample.grammar, self._find_path)
        # Greedy matching cannot learn to split off a plural s, and would spend its budget on whole nouns.
        words = [*sample.words, *sample.generate_plurals()] if is_unigram else sample.words
        self._lattices = [
            Lattice(build_edges(word.text, self._ids, word.rewards), len(word.text), word.weight)
            for word in words
        ]
        self._costs = [0.0] * len(self._pieces)
        if is_unigram:
            self._initialize_costs(base, set(candidates))
        else:
            self._lattices += self._build_penalty_lattices()
        super().__init__(candidates, [lattice.weight for lattice in self._lattices])

    def score_word(self, index: int, without: str | None = None) -> tuple[float, Collection[str]]:
        edges, length, _ = self._lattices[index]
        costs = self._costs
        if without is None:
            edges[:] = [edge for edge in edges if costs[edge[2]] < inf]
            path = self._find_path(edges, length, costs)
        else:
            token_id = self._ids[without]
            saved_cost, costs[token_id] = costs[token_id], inf
            path = self._find_path(edges, length, costs)
            costs[token_id] = saved_cost
        used_pieces = {self._pieces[edge[2]] for edge in path if edge[2] >= self._first_new_id}
        return sum([edge[3] for edge in path]), used_pieces

    def remove(self, piece: str) -> None:
        super().remove(piece)
        self._costs[self._ids[piece]] = inf

    def get_invalid_candidates(self) -> Mapping[str, str]:
        return self._checker.find_disruptive_pieces(self._costs, self._attested)

    def compute_final_costs(self) -> dict[str, float]:
        """Train the unigram costs on the selected pieces, and return the trainable ones."""
        self._train_costs(_EPOCHS_AFTER_SELECTION)
        first_id = self._first_trainable_id
        trainable = zip(self._pieces[first_id:], self._costs[first_id:], strict=True)
        return {piece: cost for piece, cost in trainable if cost < inf}

    def _initialize_costs(self, base: Vocabulary, candidates: set[str]) -> None:
        first_id = self._first_trainable_id
        self._costs = initialize_costs(self._pieces, self._lattices)
        self._costs[:first_id] = [-score for score in (base.scores or ())[:first_id]]
        self._train_costs(_EPOCHS_BEFORE_SELECTION)
        prefer_whole_tokens(self._pieces, self._costs, candidates, first_id)

    def _train_costs(self, epochs: int) -> None:
        lattices = augment_with_unseen_stems(self._lattices, self._first_new_id)
        train_costs(self._costs, lattices, epochs, self._first_trainable_id)
        if self._first_trainable_id:
            protect_base_tokens(self._pieces, self._costs, self._first_trainable_id)

    def _build_penalty_lattices(self) -> list[Lattice]:
        """Penalize every use of a candidate in an ordinary word, since greedy matching cannot avoid it."""
        sample_weight = sum(lattice.weight for lattice in self._lattices)
        weight = _ORDINARY_WORD_WEIGHT * sample_weight / max(self._checker.word_count, 1)
        lattices = []
        for word, edges in self._checker.affected_words.items():
            penalties = [
                (start, end, token_id, -1.0 if token_id >= self._first_new_id else 0.0)
                for start, end, token_id, _ in edges
            ]
            lattices.append(Lattice(penalties, len(word), weight))
        return lattices


class MergeScorer(SampleScorer):
    """Scores candidates for byte-level BPE. The intermediate merges of a piece become candidates too."""

    def __init__(self, base: Vocabulary, sample: WordSample, candidates: Sequence[str]) -> None:
        family = base.family
        tokens = [family.to_token(piece) for piece in candidates]
        trial_merger = Merger(base.tokens, base.merges)
        trial_merger.add_eagerly(tokens)
        intermediates = [step for token in tokens for step in trial_merger.append_merges(token)]
        self._tokens = {family.to_piece(token): token for token in [*tokens, *intermediates]}
        self._merger = trial_merger.copy_original()
        self._merger.add_eagerly(list(self._tokens.values()))

        self._merges: dict[str, dict[Merge, float]] = defaultdict(dict)
        self._piece_by_rank: dict[float, str] = {}
        piece_by_token = {token: piece for piece, token in self._tokens.items()}
        for merge, rank in self._merger.ranks.items():
            if piece := piece_by_token.get("".join(merge)):
                self._merges[piece][merge] = rank
                self._piece_by_rank[rank] = piece

        self._words = [word._replace(text=SPACE + word.text) for word in sample.words]
        # Each candidate's text is a sample word too, so that its intermediate merges stay while it does.
        self._word_indices = {piece: index for index, piece in enumerate(candidates, len(self._words))}
        for token in tokens:
            span = (0, len(token.removeprefix(SPACE)))
            self._words.append(SampleWord(token, _CANDIDATE_TEXT_WEIGHT, {span: 1.0}))
        super().__init__(list(self._tokens), [word.weight for word in self._words])

    def score_word(self, index: int, without: str | None = None) -> tuple[float, Collection[str]]:
        text, _, rewards = self._words[index]
        ranks = self._merger.ranks
        disabled_merges = self._merges[without] if without else {}
        for merge in disabled_merges:
            del ranks[merge]
        applied_ranks: list[float] = []
        parts = apply_merges(list(text), ranks.get, lambda _, rank: applied_ranks.append(rank))
        ranks.update(disabled_merges)
        reward = 0.0
        end = -1 if text.startswith(SPACE) else 0
        for part in parts:
            start, end = max(end, 0), end + len(part)
            reward += rewards.get((start, end), 0.0) - PIECE_COST
        return reward, {self._piece_by_rank[rank] for rank in applied_ranks if rank in self._piece_by_rank}

    def remove(self, piece: str) -> None:
        super().remove(piece)
        del self._tokens[piece]
        for merge in self._merges.pop(piece, ()):
            del self._merger.ranks[merge]

    def get_invalid_candidates(self) -> Mapping[str, str]:
        tokenize = self._merger.tokenize
        reason = "unreachable: the merges that lead to it were not chosen"
        return {piece: reason for piece, token in self._tokens.items() if len(tokenize(token)) > 1}

    def include_intermediates(self, pieces: Collection[str]) -> set[str]:
        """Return `pieces` together with the intermediate merges that they require."""
        indices = (self._word_indices[piece] for piece in pieces if piece in self._word_indices)
        return set(pieces).union(*(self.score_word(index)[1] for index in indices))
