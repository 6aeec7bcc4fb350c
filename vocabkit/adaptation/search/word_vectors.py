"""Fit word vectors, so that one dense vector ranks like a hybrid of the encoder and term matching.

The hybrid has a dimension for each term, but the result has only the encoder's. Half of those are initialized
as the principal components of both parts together, as in LSA, and the rest as a random projection of the
terms. Training then removes the projection's noise between passages that compete for a query. The encoder is
not run.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from vocabkit.progress import track_progress

SATURATION = 1.0
"""BM25's k1. Without saturation, repeated words dominate a document's vector and half of the gain is lost."""

_RANDOM_COMPONENT_NORM = 0.8
_LSA_DIMENSION_FRACTION = 0.5
# Weights in the teacher's score, beside the encoder's score over the variance of its vectors on this corpus.
_MATCHING_WEIGHT = 1.9
_EXPANSION_WEIGHT = 0.3
_TEMPERATURE = 0.19
_COSINE_SCALE = 2.65  # the ratio of the teacher's scores to the student's cosines

_CLUSTERS_PER_BATCH = 8
_CLUSTER_SIZE = 64
_NEIGHBOR_COUNT = 8
_QUERIES_PER_BATCH = 1024
_MAX_QUERY_TERMS = 16
# The fraction of a query's terms that come from another passage, since real queries match only in part.
_NEIGHBOR_TERM_RATE = 0.3
_QUERY_NOISE = 0.4

_TERM_LEARNING_RATE = 0.3
_PROJECTION_LEARNING_RATE = 0.002
# Terms would overfit to their passages, which would then outrank all later documents. So a term in
# this many passages has half the learning rate, and this fraction of passages is mixed with a neighbor.
_HALF_RATE_FREQUENCY = 30
_MIXED_PASSAGE_FRACTION = 0.5


@dataclass(frozen=True)
class WordVectors:
    """Maps a text to a linear projection of its encoder vector plus the weighted vectors of its terms.

    Attributes:
        projection: The matrix that the encoder's vector is multiplied with.
        term_vectors: A row for each term.
    """

    projection: Tensor
    term_vectors: Tensor

    def embed(self, encoder_vectors: Tensor, counts: sparse.csr_array) -> Tensor:
        """Return the unit vectors of the exported model for texts with these vectors and term counts."""
        term_sums = _multiply_sparse(_saturate_counts(counts), self.term_vectors)
        return functional.normalize(encoder_vectors @ self.projection + term_sums)


def fit_word_vectors(
    counts: sparse.csr_array,
    weights: NDArray[np.float32],
    passage_vectors: Tensor,
    query_vectors: Tensor,
    *,
    step_count: int,
    seed: int,
    use_bf16: bool,
) -> WordVectors:
    """Fit the projection and the term vectors. A term that `counts` lacks keeps a random vector.

    Args:
        counts: The term counts, with a row for each passage.
        weights: The weight of each term.
        passage_vectors: The encoder's unit vector for each passage.
        query_vectors: The encoder's unit vector for a few words of each passage.
        step_count: The number of training steps.
        seed: The seed of all random draws.
        use_bf16: Whether to compute the large products in bf16.
    """
    generator = torch.Generator().manual_seed(seed)
    mean_squared_norm = (_saturate_counts(counts) * weights).power(2).sum() / len(passage_vectors)
    weights = weights / np.float32(np.sqrt(mean_squared_norm))
    seen_terms = np.unique(counts.indices)
    teacher = _HybridTeacher(
        counts[:, seen_terms], weights[seen_terms], passage_vectors, query_vectors, seed, use_bf16
    )

    width = passage_vectors.shape[1]
    lsa_width = round(width * _LSA_DIMENSION_FRACTION)
    term_vectors = torch.zeros(len(weights), width)
    term_vectors[:, lsa_width:].normal_(
        std=_RANDOM_COMPONENT_NORM * (width - lsa_width) ** -0.5, generator=generator
    )
    seen_rows = torch.from_numpy(seen_terms)
    projection, seen_vectors = _initialize_with_lsa(teacher, term_vectors[seen_rows], lsa_width, generator)
    _train_word_vectors(teacher, projection, seen_vectors, step_count)
    term_vectors[seen_rows] = seen_vectors
    return WordVectors(teacher.scaling @ projection, term_vectors.mul_(torch.from_numpy(weights)[:, None]))


class _Batch(NamedTuple):
    """The vectors and terms of the queries and then of the passages, and the teacher's scores."""

    encoder_vectors: Tensor
    terms: sparse.csr_array
    scores: Tensor


class _HybridTeacher:
    """Generates queries, and scores passages by the encoder, term matching, and the topics of the terms."""

    def __init__(
        self,
        counts: sparse.csr_array,
        weights: NDArray[np.float32],
        passage_vectors: Tensor,
        query_vectors: Tensor,
        seed: int,
        use_bf16: bool,
    ) -> None:
        self._weights = weights
        self._query_vectors = query_vectors
        self._rng = np.random.default_rng(seed)
        self.autocast = torch.autocast("cpu", enabled=use_bf16)
        self.terms = sparse.csr_array(_saturate_counts(counts) * weights)
        mean = passage_vectors.mean(0)
        self._centered = passage_vectors - mean
        self._deviation = max(self._centered.square().sum(1).mean().sqrt().item(), 1e-3)
        # E5's vectors consist mostly of their mean, which would leave the terms no weight in a cosine.
        mean_shrinkage = max(1 - 0.5 * self._deviation / mean.norm().item(), 0)
        direction = functional.normalize(mean, dim=0)
        self.scaling = (
            torch.eye(len(mean)) - mean_shrinkage * torch.outer(direction, direction)
        ) / self._deviation
        self.scaled_vectors = passage_vectors @ self.scaling
        term_totals = torch.from_numpy(self.terms.sum(axis=0)).float()[:, None]
        self._term_topics = _multiply_sparse(self.terms.T.tocsr(), self._centered) / (term_totals + 0.25)

    def sample_batch(self, vectors: Tensor) -> _Batch:
        """Sample passages that are neighbors in `vectors`, and queries that they compete for."""
        rng, passage_count = self._rng, len(vectors)
        centers = vectors[torch.from_numpy(rng.integers(passage_count, size=_CLUSTERS_PER_BATCH))]
        indices = (centers @ vectors.T).topk(min(_CLUSTER_SIZE, passage_count)).indices.unique()
        with self.autocast:
            similarities = (vectors[indices] @ vectors[indices].T).float()
        neighbors = similarities.topk(min(_NEIGHBOR_COUNT + 1, len(indices))).indices.numpy()
        source_rows = rng.integers(len(indices), size=_QUERIES_PER_BATCH)
        neighbor_rows = neighbors[source_rows, rng.integers(neighbors.shape[1], size=_QUERIES_PER_BATCH)]
        passage_terms = self._mix_passages(self.terms[indices.numpy()], neighbors)
        query_terms = self._sample_query_terms(passage_terms, source_rows, neighbor_rows)

        topics = _multiply_sparse(query_terms, self._term_topics)
        topics *= self._deviation / topics.square().sum(1).mean().sqrt().clamp(min=1e-9)
        noise = self._centered[torch.from_numpy(rng.integers(passage_count, size=_QUERIES_PER_BATCH))]
        queries = functional.normalize(
            self._query_vectors[indices[source_rows]] + _QUERY_NOISE * (topics + noise)
        )
        matching_scores = torch.from_numpy((query_terms @ passage_terms.T).toarray()).float()
        with self.autocast:
            # Centering the passages shifts all scores of a query equally, and keeps them accurate in bf16.
            dense_scores = (queries + _EXPANSION_WEIGHT * topics) @ self._centered[indices].T
        return _Batch(
            torch.cat([queries @ self.scaling, self.scaled_vectors[indices]]),
            sparse.vstack([query_terms, passage_terms], "csr"),
            dense_scores.float() / self._deviation**2 + _MATCHING_WEIGHT * matching_scores,
        )

    def _mix_passages(self, terms: sparse.csr_array, neighbors: NDArray[np.int64]) -> sparse.csr_array:
        """In some passages, replace half of the terms with half of a neighbor's."""
        rng, (count, width) = self._rng, neighbors.shape
        neighbor_terms = terms[
            neighbors[np.arange(count), rng.integers(min(width - 1, 1), width, size=count)]
        ]
        rates = np.where(rng.random(count) < _MIXED_PASSAGE_FRACTION, 0.5, 0.0)
        terms.data *= rng.random(terms.nnz) >= rates.repeat(np.diff(terms.indptr))
        neighbor_terms.data *= rng.random(neighbor_terms.nnz) < rates.repeat(np.diff(neighbor_terms.indptr))
        mixed = sparse.csr_array(terms.maximum(neighbor_terms))
        mixed.eliminate_zeros()
        return mixed

    def _sample_query_terms(
        self, terms: sparse.csr_array, source_rows: NDArray[np.int64], neighbor_rows: NDArray[np.int64]
    ) -> sparse.csr_array:
        """Sample each query's terms from its two rows of `terms`, favoring repeated and rare terms."""
        rng, shape = self._rng, (_QUERIES_PER_BATCH, terms.shape[1])
        query_ids = np.repeat(
            np.arange(_QUERIES_PER_BATCH), rng.integers(1, _MAX_QUERY_TERMS + 1, _QUERIES_PER_BATCH)
        )
        uses_neighbor = rng.random(len(query_ids)) < _NEIGHBOR_TERM_RATE
        rows = np.where(uses_neighbor, neighbor_rows[query_ids], source_rows[query_ids])
        if not terms.nnz:
            return sparse.csr_array(shape, dtype=np.float32)
        weights = self._weights[terms.indices]
        cumulative = np.append(0, np.cumsum((terms.data / weights) ** 2 * weights**0.5, dtype=np.float64))
        low, high = cumulative[terms.indptr[rows]], cumulative[terms.indptr[rows + 1]]
        entries = np.searchsorted(cumulative, rng.uniform(low, high)[low < high], "right") - 1
        coordinates = query_ids[low < high], terms.indices[entries.clip(max=terms.nnz - 1)]
        counts = sparse.csr_array((np.ones(len(entries), np.float32), coordinates), shape)
        return sparse.csr_array(_saturate_counts(counts) * self._weights)


def _initialize_with_lsa(
    teacher: _HybridTeacher, term_vectors: Tensor, lsa_width: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return the initial projection and term vectors. `term_vectors` is random beyond `lsa_width` columns."""
    terms, transposed, width = teacher.terms, teacher.terms.T.tocsr(), term_vectors.shape[1]
    basis = torch.randn(len(term_vectors), min(lsa_width + 32, *terms.shape), generator=generator)
    for _ in range(3):  # a randomized SVD
        basis = _multiply_sparse(transposed, torch.linalg.qr(_multiply_sparse(terms, basis)).Q)
    basis = torch.linalg.svd(basis, full_matrices=False).U[:, :lsa_width].contiguous()
    joint = torch.cat([teacher.scaled_vectors, _multiply_sparse(terms, basis)], dim=1)
    components = torch.linalg.eigh(joint.T @ joint).eigenvectors[:, -lsa_width:]
    term_vectors = term_vectors - basis @ (basis.T @ term_vectors)
    term_vectors[:, :lsa_width] = basis @ components[width:]
    return functional.pad(components[:width], (0, width - lsa_width)), term_vectors


def _train_word_vectors(
    teacher: _HybridTeacher, projection: Tensor, term_vectors: Tensor, step_count: int
) -> None:
    """Train in place: `projection` with Adam, and the batch's `term_vectors` with row-wise Adagrad."""
    initial_vectors = functional.normalize(
        teacher.scaled_vectors @ projection + _multiply_sparse(teacher.terms, term_vectors)
    )
    optimizer = torch.optim.Adam([projection.requires_grad_()])
    squared_gradient_sums = torch.zeros(len(term_vectors))
    frequencies = torch.from_numpy(np.bincount(teacher.terms.indices, minlength=len(term_vectors)))
    learning_rates = _TERM_LEARNING_RATE * frequencies / (frequencies + _HALF_RATE_FREQUENCY)
    with track_progress("fitting word vectors", step_count) as advance, torch.enable_grad():
        for step in range(step_count):
            batch = teacher.sample_batch(initial_vectors)
            term_sums = _multiply_sparse(batch.terms, term_vectors).requires_grad_()
            with teacher.autocast:
                vectors = functional.normalize(batch.encoder_vectors @ projection + term_sums)
                cosines = vectors[:_QUERIES_PER_BATCH] @ vectors[_QUERIES_PER_BATCH:].T
            targets = (batch.scores / _TEMPERATURE).softmax(1)
            loss = functional.cross_entropy(cosines.float() * (_COSINE_SCALE / _TEMPERATURE), targets)
            projection.grad, sum_gradients = torch.autograd.grad(loss, [projection, term_sums])
            decay = min(2 * (1 - step / step_count), 1)
            optimizer.param_groups[0]["lr"] = _PROJECTION_LEARNING_RATE * decay
            optimizer.step()

            by_term = batch.terms.T.tocsr()
            rows = torch.from_numpy(np.flatnonzero(np.diff(by_term.indptr)))
            gradients = _multiply_sparse(by_term[rows.numpy()], sum_gradients)
            squared_gradient_sums[rows] += gradients.norm(dim=1).square()
            step_sizes = learning_rates[rows] * decay / (squared_gradient_sums[rows].sqrt() + 1e-12)
            term_vectors.index_add_(0, rows, gradients.mul_(-step_sizes[:, None]))
            advance()
    projection.requires_grad_(False)


def _saturate_counts(counts: sparse.csr_array) -> sparse.csr_array:
    """Return k1 tf / (tf + k1), over the square root of its sum in the text. `[CLS]` adds 1 to that sum."""
    weights = counts.copy()
    weights.data = SATURATION * weights.data / (weights.data + SATURATION)
    weights.data /= np.repeat(np.sqrt(weights.sum(axis=1) + 1), np.diff(weights.indptr))
    return weights


def _multiply_sparse(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """Return `matrix @ dense`, several times faster than SciPy."""
    indices = torch.from_numpy(matrix.indices).long()
    offsets = torch.from_numpy(matrix.indptr[:-1]).long()
    weights = torch.from_numpy(matrix.data).float()
    return functional.embedding_bag(indices, dense, offsets, mode="sum", per_sample_weights=weights)
