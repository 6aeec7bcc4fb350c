import random

import numpy as np
import pytest
import pytrec_eval
import torch

from vocabkit.errors import VocabkitError
from vocabkit.evaluation import ranking
from vocabkit.terminology import Concept


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(ranking, "_BLOCK_SIZE", 16)
    monkeypatch.setattr(ranking, "_MAX_MEMORY_BYTES", 2000)
    monkeypatch.setattr(ranking, "_SCORES_PER_BATCH", 1)
    monkeypatch.setattr(ranking, "_MIN_QUERIES_PER_BATCH", 7)


def encode(texts):
    return torch.from_numpy(
        np.stack([np.random.default_rng([*text.encode()]).normal(size=6) for text in texts])
    )


def test_blockwise_ranks_match_full_matrix():
    rng = random.Random(0)
    concepts = [Concept(str(n), f"c{n}", tuple(f"s{n}.{k}" for k in range(n % 3))) for n in range(90)]
    queries = [(f"q{n}", [str(key) for key in rng.sample(range(90), rng.randint(1, 3))]) for n in range(40)]
    expected = []
    for text, correct_ids in queries:
        scores = {
            item.id: torch.cosine_similarity(encode([text]), encode(item.names)).max() for item in concepts
        }
        order = sorted(scores, key=scores.get, reverse=True)
        expected.append(1 + min(map(order.index, correct_ids)))
    scores = ranking.score_matching(encode, queries, concepts)
    assert scores.ranks == expected
    assert scores.mrr == pytest.approx(np.mean(1 / np.array(expected)))
    assert scores.top5 == np.mean(np.array(expected) <= 5) > 0


def test_constant_vectors_rank_last():
    concepts = [Concept(str(n), str(n)) for n in range(40)]
    scores = ranking.score_matching(
        lambda texts: np.ones((len(texts), 3)), [("a", ["0"]), ("b", ["39"])], concepts
    )
    assert scores.ranks == [40, 40]
    with pytest.raises(VocabkitError, match="queries"):
        ranking.score_matching(encode, [("a", ["x"])], concepts)


def test_retrieval_metrics_match_trec_eval():
    rng = random.Random(1)
    documents = [Concept(f"d{n}", f"d{n}") for n in range(300)]
    ids = [document.id for document in documents]
    qrels = {
        f"q{n}": {key: rng.randint(1, 3) for key in [*rng.sample(ids[:32], 1 + n), *["missing"] * (n % 2)]}
        for n in range(20)
    }
    scores = encode(qrels) @ encode(ids).T
    ranked = ranking.Ranker(documents, list(qrels.values())).rank(lambda rows: scores[rows].clone(), 100)
    metrics = ranking.compute_retrieval_metrics(ranked, list(qrels.values()))
    run = {key: dict(zip(ids, (encode(ids) @ encode([key])[0]).tolist(), strict=True)) for key in qrels}
    expected = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10", "recall.100", "recip_rank"}).evaluate(
        run
    )
    assert metrics["ndcg10"] == pytest.approx([expected[key]["ndcg_cut_10"] for key in qrels])
    assert metrics["recall100"] == pytest.approx([expected[key]["recall_100"] for key in qrels])
    assert [1 / item.rank for item in ranked] == pytest.approx([expected[key]["recip_rank"] for key in qrels])
    assert sum(metrics["ndcg10"]) > 0


def test_query_does_not_retrieve_itself_unless_relevant():
    documents = [Concept(key, key) for key in "abc"]
    ranker = ranking.Ranker(documents, [["b"], ["a"]], query_ids=["a", "a"])
    ranked = ranker.rank(lambda rows: torch.tensor([[3.0, 2, 1]] * 2)[rows], 2)
    assert ranked == [(1, ["b", "c"]), (1, ["a", "b"])]
