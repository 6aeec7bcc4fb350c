"""Segmentation lattices: the path that each segmenter takes, and the training of unigram costs.

Selection tokenizes the same words many times while candidates are removed, which is too slow with a real
tokenizer. In a lattice, a token is disabled by setting its cost to infinity.

A unigram cost starts as the negative log frequency of the token as a morpheme in the sample. A structured
perceptron then updates the costs wherever a path with a higher reward is close to the Viterbi path.
"""

import random
from collections.abc import Callable, Container, Mapping, Sequence
from math import inf, log
from typing import NamedTuple

from vocabkit.morphology.likelihood import Span
from vocabkit.tokenization.tokens import (
    CONTINUATION,
    MAX_WORD_LENGTH,
    get_surface_form,
    is_continuation,
    is_reserved,
)
from vocabkit.tokenization.unigram import MARGIN

# F1 is 2 * matches / (pieces + morphemes), so near an F1 of 0.4 a piece costs a fifth of a match.
PIECE_COST = 0.22

Edge = tuple[int, int, int, float]  # start, end, token id, reward
PathFinder = Callable[[Sequence[Edge], int, Sequence[float]], list[Edge]]

_PSEUDOCOUNT = 0.2
_LEARNING_RATE = 0.6
_TARGET_REWARD_WEIGHT = 12.0
_RIVAL_REWARD_WEIGHT = -6.0
_UNSEEN_STEM_WEIGHT = 2.5
_MAX_COST = 100.0
# The segmenter derives the score of an unknown character from the lowest score, and must prefer real tokens.
_RESERVED_SCORE = -10_000.0


class Lattice(NamedTuple):
    """The edges, length and sample weight of one word."""

    edges: list[Edge]
    length: int
    weight: float


def build_edges(
    word: str, ids: Mapping[str, int], rewards: Mapping[Span, float], *, is_continuation: bool = False
) -> list[Edge]:
    """Return an edge for each token in `word`, ordered by start and then by end."""
    edges = []
    get_id, get_reward = ids.get, rewards.get
    for start in range(len(word)):
        piece = CONTINUATION if start or is_continuation else ""
        for end, letter in enumerate(word[start:], start + 1):
            piece += letter
            if (token_id := get_id(piece)) is not None:
                edges.append((start, end, token_id, get_reward((start, end), 0.0) - PIECE_COST))
    return edges


def build_subword_edges(word: str, ids: Mapping[str, int], *, is_continuation: bool = False) -> list[Edge]:
    """Return the edges of `word`, except the one that spans the whole word."""
    edges = build_edges(word, ids, {}, is_continuation=is_continuation)
    return [edge for edge in edges if edge[1] - edge[0] < len(word)]


def find_greedy_path(edges: Sequence[Edge], length: int, costs: Sequence[float]) -> list[Edge]:
    """Return WordPiece's longest-match-first path, or an empty list where WordPiece gives `[UNK]`."""
    path: list[Edge] = []
    position, longest = 0, None
    for edge in edges:
        if longest and edge[0] > position:
            path.append(longest)
            position, longest = longest[1], None
        if edge[0] == position and costs[edge[2]] < inf:
            longest = edge
    if longest:
        path.append(longest)
    return path if path and path[-1][1] == length else []


def find_viterbi_path(
    edges: Sequence[Edge], length: int, costs: Sequence[float], reward_weight: float = 0.0
) -> list[Edge]:
    """Return the path with the lowest sum of `cost - reward_weight * reward`. Unigram uses a weight of 0."""
    best_costs = [0.0] + [inf] * length
    backpointers: list[Edge | None] = [None] * (length + 1)
    for edge in edges:
        start, end, token_id, reward = edge
        cost = best_costs[start] + costs[token_id] - reward_weight * reward
        if cost < best_costs[end]:
            best_costs[end], backpointers[end] = cost, edge
    path = []
    position = length
    while last_edge := backpointers[position]:
        path.append(last_edge)
        position = last_edge[0]
    return path[::-1]


def initialize_costs(tokens: Sequence[str], lattices: Sequence[Lattice]) -> list[float]:
    """Return the negative log frequency of each token as a morpheme in `lattices`."""
    # Among tokens that the sample never uses, the longer word-initial one wins, as in WordPiece.
    counts = [_PSEUDOCOUNT * (1 if is_continuation(token) else 1 + len(token) / 8) for token in tokens]
    for edges, _, weight in lattices:
        for _, _, token_id, reward in edges:
            counts[token_id] += weight * (reward + PIECE_COST)
    total = sum(counts)
    return [log(total / count) for count in counts]


def augment_with_unseen_stems(lattices: Sequence[Lattice], first_new_id: int) -> list[Lattice]:
    """Append a copy of each lattice without the new token for its whole stem, as for an unseen word."""
    copies = []
    for edges, length, weight in lattices:
        remaining = [
            (start, end, token_id, reward)
            for start, end, token_id, reward in edges
            if start or end < length - 1 or token_id < first_new_id or reward <= 0
        ]
        if len(remaining) < len(edges):
            copies.append(Lattice(remaining, length, _UNSEEN_STEM_WEIGHT * weight))
    return [*lattices, *copies]


def train_costs(
    costs: list[float], lattices: Sequence[Lattice], epochs: int, first_trainable_id: int = 0
) -> None:
    """Update `costs[first_trainable_id:]` in place with a structured perceptron."""
    order, rng = list(lattices), random.Random(0)
    for epoch in range(1, epochs + 1):
        rng.shuffle(order)
        for edges, length, weight in order:
            rival = find_viterbi_path(edges, length, costs, _RIVAL_REWARD_WEIGHT)
            target = find_viterbi_path(edges, length, costs, _TARGET_REWARD_WEIGHT)
            if rival == target:
                continue
            step = _LEARNING_RATE * weight / epoch
            for path, change in ((rival, step), (target, -step)):
                for _, _, token_id, _ in path:
                    if token_id >= first_trainable_id:
                        costs[token_id] += change


def prefer_whole_tokens(
    tokens: Sequence[str], costs: list[float], continuations: Container[str] = (), first_trainable_id: int = 0
) -> None:
    """Make each word-initial token, and each of `continuations`, cheaper than any split of it."""
    ids = {token: token_id for token_id, token in enumerate(tokens)}
    for token in sorted(tokens[first_trainable_id:], key=lambda token: len(get_surface_form(token))):
        text = get_surface_form(token)
        if (is_continuation(token) and token not in continuations) or len(text) > MAX_WORD_LENGTH:
            continue
        edges = build_subword_edges(text, ids, is_continuation=is_continuation(token))
        if path := find_viterbi_path(edges, len(text), costs):
            split_cost = sum(costs[edge[2]] for edge in path)
            costs[ids[token]] = min(costs[ids[token]], split_cost - MARGIN)


def protect_base_tokens(tokens: Sequence[str], costs: list[float], first_new_id: int) -> None:
    """Raise the new costs to the scale of the fixed base costs, and until no base token is split."""
    ids = {token: token_id for token_id, token in enumerate(tokens)}
    base_costs = list(zip(tokens[:first_new_id], costs, strict=False))
    min_cost = min((cost for token, cost in base_costs if token), default=0.0)
    costs[first_new_id:] = [max(cost, min_cost) for cost in costs[first_new_id:]]
    for token, base_cost in base_costs:
        text = get_surface_form(token)
        if not (text.isascii() and 2 < len(text) <= MAX_WORD_LENGTH):
            continue
        edges = build_subword_edges(text, ids, is_continuation=is_continuation(token))
        while any(edge[2] >= first_new_id for edge in edges):
            path_ids = [edge[2] for edge in find_viterbi_path(edges, len(text), costs)]
            new_ids = [token_id for token_id in path_ids if token_id >= first_new_id]
            deficit = base_cost + MARGIN - sum(costs[token_id] for token_id in path_ids)
            if not new_ids or deficit <= 0:
                break
            for token_id in new_ids:
                costs[token_id] += (deficit + MARGIN) / len(new_ids)


def convert_to_scores(
    tokens: Sequence[str], costs: Mapping[str, float], new_tokens: Container[str]
) -> tuple[float, ...]:
    """Return the unigram score of each token. A term has no cost, and scores just above its best split."""
    rounded_costs = [round(costs.get(token, _MAX_COST), 3) for token in tokens]
    prefer_whole_tokens(tokens, rounded_costs, new_tokens)
    return tuple(
        _RESERVED_SCORE if not token or is_reserved(token) else -round(cost, 3)
        for token, cost in zip(tokens, rounded_costs, strict=True)
    )
