"""Exact ranking of any number of candidates, in memory that does not grow with their vectors.

The lexical scorers are the baselines: character TF-IDF for matching, and BM25 for retrieval.
"""

import math
import pickle
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched, islice, pairwise
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vocabkit.errors import VocabkitError
from vocabkit.evaluation.datasets import EvaluationDataset
from vocabkit.io.outputs import translate_write_errors
from vocabkit.terminology import Concept

Scorer = Callable[[slice], Tensor]
"""Maps a slice of the queries to a matrix, with a row for each query and a column for each candidate text."""

_BLOCK_SIZE = 4096  # texts
_MAX_MEMORY_BYTES = 2**25
_SCORES_PER_BATCH = 2**22
_MIN_QUERIES_PER_BATCH = 32  # each batch reads the vectors of all candidates
# A correct candidate must lead by more than rounding error, or a constant model would get a nonzero score.
_TIE_TOLERANCE = 2e-6

BM25_WEIGHT = 0.35
_MAX_FITTED_TEXTS = 200_000  # scikit-learn holds all their n-grams in memory


class RankedQuery(NamedTuple):
    """The ranking for one query.

    Attributes:
        rank: The rank of the best relevant candidate, from 1. Candidates that tie with it come first.
        top_ids: The ids of the best candidates, in order.
    """

    rank: int
    top_ids: list[str]


class MatchingScores(NamedTuple):
    """Top-1 and top-5 accuracy, the mean reciprocal rank, and the rank of each query."""

    top1: float
    top5: float
    mrr: float
    ranks: list[int]


class VectorStore:
    """The dense or sparse vectors of `texts`, in blocks that spill to an anonymous temporary file."""

    def __init__(self, texts: Iterable[str], encode: Callable[[list[str]], Any]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        self._offsets = [0]
        for block in batched(texts, _BLOCK_SIZE):
            vectors = encode(list(block))
            with translate_write_errors(tempfile.gettempdir()):
                pickle.dump(vectors, self._file, pickle.HIGHEST_PROTOCOL)
            self._offsets.append(self._offsets[-1] + len(block))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def compute_scores(self, score_block: Callable[[Any], Tensor]) -> Tensor:
        """Concatenate the columns that `score_block` returns for each block of vectors, on the CPU."""
        self._file.seek(0)
        scores = torch.empty(0)
        for start, end in pairwise(self._offsets):
            block_scores = score_block(pickle.load(self._file))
            if start == 0:
                scores = torch.empty(len(block_scores), self._offsets[-1], dtype=block_scores.dtype)
            scores[:, start:end] = block_scores
        return scores


class Ranker:
    """Rank candidates, each by the best score of its names.

    Args:
        candidates: The concepts or documents, in the order of a `Scorer`'s columns.
        relevant_ids: The ids of the relevant candidates of each query.
        query_ids: As in BEIR, a query does not retrieve the candidate with its id, unless it is relevant.
    """

    def __init__(
        self,
        candidates: Iterable[Concept],
        relevant_ids: Sequence[Collection[str]],
        query_ids: Sequence[str] = (),
    ) -> None:
        self._ids: list[str] = []
        name_counts = []
        for candidate in candidates:
            self._ids.append(candidate.id)
            name_counts.append(len(candidate.names))
        self._candidate_of_column = torch.repeat_interleave(torch.tensor(name_counts))
        requested_ids = set(query_ids).union(*relevant_ids)
        indices = {key: index for index, key in enumerate(self._ids) if key in requested_ids}
        self._relevant_indices = [[indices[key] for key in keys if key in indices] for keys in relevant_ids]
        self._excluded_indices = {
            query: indices[key]
            for query, key in enumerate(query_ids)
            if key in indices and key not in relevant_ids[query]
        }

    def rank(self, scorer: Scorer, depth: int = 1) -> list[RankedQuery]:
        """Return the ranking of each query under `scorer`, with its top `depth` candidates."""
        batch_size = max(_SCORES_PER_BATCH // len(self._candidate_of_column), _MIN_QUERIES_PER_BATCH)
        rankings = []
        for start in range(0, len(self._relevant_indices), batch_size):
            scores = self._reduce_to_candidates(scorer(slice(start, start + batch_size)))
            rankings += [self._rank_query(query, row, depth) for query, row in enumerate(scores, start)]
            del scores  # with a million candidates, two batches in memory would take another 128 MB
        return rankings

    def _rank_query(self, query: int, scores: Tensor, depth: int) -> RankedQuery:
        relevant = self._relevant_indices[query]
        scores[relevant] -= _TIE_TOLERANCE * scores[relevant].abs().clamp(min=1)
        if query in self._excluded_indices:
            scores[self._excluded_indices[query]] = -math.inf
        best = scores[relevant].max()
        ahead_count = (scores >= best).count_nonzero() - (scores[relevant] >= best).count_nonzero()
        top_indices = scores.topk(min(depth, len(scores))).indices.tolist()
        return RankedQuery(int(ahead_count) + 1, [self._ids[index] for index in top_indices])

    def _reduce_to_candidates(self, scores: Tensor) -> Tensor:
        if len(self._candidate_of_column) == len(self._ids):
            return scores
        maxima = scores.new_full((len(scores), len(self._ids)), -math.inf)
        return maxima.scatter_reduce_(1, self._candidate_of_column.expand_as(scores), scores, "amax")


def compute_matching_metrics(ranks: Sequence[int]) -> dict[str, list[float]]:
    """Return each query's value of each matching metric."""
    return {
        "top1": [float(rank == 1) for rank in ranks],
        "top5": [float(rank <= 5) for rank in ranks],
        "mrr": [1 / rank for rank in ranks],
    }


def compute_retrieval_metrics(
    rankings: Sequence[RankedQuery], relevance: Sequence[Mapping[str, float]]
) -> dict[str, list[float]]:
    """Return each query's value of each retrieval metric. As in trec_eval, a document's gain is its grade."""
    ndcg, recall = [], []
    for ranking, grades in zip(rankings, relevance, strict=True):
        ideal_dcg = _compute_dcg10(sorted(grades.values(), reverse=True))
        ndcg.append(_compute_dcg10([grades.get(key, 0) for key in ranking.top_ids]) / ideal_dcg)
        recall.append(len(grades.keys() & ranking.top_ids[:100]) / len(grades))
    return {"ndcg10": ndcg, "recall100": recall}


@torch.no_grad()
def score_matching(
    encode: Callable[[list[str]], Any],
    queries: Sequence[tuple[str, Collection[str]]],
    concepts: Iterable[Concept],
) -> MatchingScores:
    """Rank `concepts` for each query by cosine similarity.

    Args:
        encode: Returns a vector for each text.
        queries: The text and the correct concept ids of each query.
        concepts: The candidates.

    Raises:
        VocabkitError: `queries` is empty, or a query has no correct id among `concepts`.

    >>> concepts = [Concept("1", "aab"), Concept("2", "abb")]
    >>> count_letters = lambda texts: [[text.count("a"), text.count("b")] for text in texts]
    >>> score_matching(count_letters, [("aaa", ["1"]), ("a", ["2"])], concepts)
    MatchingScores(top1=0.5, top5=1.0, mrr=0.75, ranks=[1, 2])
    """

    def encode_normalized(texts: list[str]) -> Tensor:
        return functional.normalize(torch.as_tensor(encode(texts)).float())

    candidates = list(concepts)
    candidate_ids = {concept.id for concept in candidates}
    correct_ids = [ids for _, ids in queries]
    if not queries or any(map(candidate_ids.isdisjoint, correct_ids)):
        raise VocabkitError("queries must not be empty, and each needs a correct id among the concepts")
    query_vectors = encode_normalized([text for text, _ in queries])
    with VectorStore((name for concept in candidates for name in concept.names), encode_normalized) as store:
        ranker = Ranker(candidates, correct_ids)
        rankings = ranker.rank(lambda rows: store.compute_scores(query_vectors[rows].inner))
    ranks = [ranking.rank for ranking in rankings]
    top1, top5, mrr = map(fmean, compute_matching_metrics(ranks).values())
    return MatchingScores(top1, top5, mrr, ranks)


def _compute_dcg10(grades: Sequence[float]) -> float:
    return sum(grade / math.log2(index + 2) for index, grade in enumerate(grades[:10]))


@contextmanager
def open_tfidf_scorer(dataset: EvaluationDataset) -> Iterator[Scorer]:
    """Score by the cosine of TF-IDF vectors of character 3-grams within words, as scispaCy's linker does."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    stride = dataset.candidate_text_count // _MAX_FITTED_TEXTS + 1
    vectorizer.fit(islice(dataset.iter_candidate_texts(), 0, None, stride))
    query_vectors = vectorizer.transform(dataset.get_example_texts())

    def score_queries(rows: slice) -> Tensor:
        columns = query_vectors[rows].T.tocsr()
        return store.compute_scores(lambda block: torch.from_numpy((block @ columns).toarray().T))

    with VectorStore(dataset.iter_candidate_texts(), vectorizer.transform) as store:
        yield score_queries


def create_bm25_scorer(dataset: EvaluationDataset) -> Scorer:
    """Score by Lucene's BM25, over English stems without stop words. Documents are not truncated."""
    import bm25s
    import Stemmer

    tokenizer = bm25s.tokenization.Tokenizer(stopwords="en", stemmer=Stemmer.Stemmer("english"))
    documents = list(tokenizer.streaming_tokenize(dataset.iter_candidate_texts(), update_vocab=True))
    index = bm25s.BM25()
    index.index(tokenizer.to_tokenized_tuple(documents), show_progress=False)
    texts = dataset.get_example_texts()
    queries = list(tokenizer.streaming_tokenize(texts, update_vocab=False, allow_empty=False))
    return lambda rows: torch.from_numpy(np.stack([index.get_scores_from_ids(ids) for ids in queries[rows]]))


def fuse_with_bm25(model_scorer: Scorer, lexical_scorer: Scorer) -> Scorer:
    """Score by the sum of each query's z-scores, with `BM25_WEIGHT` for `lexical_scorer`."""
    return lambda rows: _standardize(model_scorer(rows)) + BM25_WEIGHT * _standardize(lexical_scorer(rows))


def _standardize(scores: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(scores, 1, correction=0, keepdim=True)
    # Scores that differ only by rounding error must still tie.
    return ((scores - mean) / deviation).where(deviation > 1e-6, 0)
