"""Does the default `adapt` harm a trained head? Scores on dev data before and after.

The classifier and the tagger are BERT-tiny, fine-tuned here. The reranker reorders BM25's top documents.
"""

import argparse
import shutil
from pathlib import Path

import bm25s
import numpy as np
from adapt_runs import RERANKER, read_columns, run_adapt
from common import DATA, TINY_BERT
from scipy.stats import spearmanr
from sentence_transformers import CrossEncoder

from vocabkit.finetune import FinetuneSettings, finetune, predict, score

TASKS = {"classifier": ("classify", "classification/chemprot", 4), "tagger": ("ner", "ner/NCBI-disease", 3)}
QUERY_COUNT, CANDIDATE_COUNT = 200, 6
MAX_WORDS = 80  # of an abstract, so that both models read the same text


def compute_dev_score(run, task, data):
    dev = next(data.glob("dev*"))
    predict(run, dev, run.with_suffix(".csv"), force=True)
    scores = score(task, run.with_suffix(".csv"), dev)
    return 100 * (scores.f1 if task == "ner" else scores.accuracy)


def print_head_scores(name, work_directory, options):
    task, data, epochs = TASKS[name]
    run, after = work_directory / name, work_directory / f"{name}-after"
    if not run.exists():
        finetune(task, DATA / data, run, FinetuneSettings(epochs=epochs, learning_rate=5e-4), model=TINY_BERT)
    result = run_adapt(work_directory / f"{name}-adapted", run / "model", *options)
    shutil.copytree(run, after, dirs_exist_ok=True)
    shutil.copytree(work_directory / f"{name}-adapted", after / "model", dirs_exist_ok=True)
    before, now = (compute_dev_score(directory, task, DATA / data) for directory in (run, after))
    print(f"{name}: {before:.1f} before, {now:.1f} after; the check said {result['check']['agreement']}")


def create_reranking_pairs():
    """Return SciFact's first training queries paired with BM25's top documents, and each pair's relevance."""
    directory = DATA / "retrieval" / "scifact"
    documents = read_columns(directory / "corpus.jsonl.gz", "_id", "title", "text")
    relevant = set(read_columns(directory / "qrels" / "train.tsv", "query_id", "corpus_id"))
    query_ids = {query_id for query_id, _ in relevant}
    queries = read_columns(next(directory.glob("queries*")), "_id", "text")
    queries = [query for query in queries if query[0] in query_ids][:QUERY_COUNT]
    texts = [f"{title} {text}" for _, title, text in documents]
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
    query_tokens = bm25s.tokenize([text for _, text in queries], show_progress=False)
    rankings = index.retrieve(query_tokens, k=CANDIDATE_COUNT, show_progress=False)[0]
    pairs, is_relevant = [], []
    for (query_id, query), ranking in zip(queries, rankings, strict=True):
        for row in ranking:
            pairs.append((query, " ".join(texts[row].split()[:MAX_WORDS])))
            is_relevant.append((query_id, documents[row][0]) in relevant)
    return pairs, is_relevant


def print_reranker_scores(work_directory, options):
    result, (pairs, is_relevant) = (
        run_adapt(work_directory / "reranker-adapted", RERANKER, *options),
        create_reranking_pairs(),
    )
    scores, ranks = [], []
    for model, cache_path in (
        (RERANKER, work_directory / "stock.npy"),
        (work_directory / "reranker-adapted", work_directory / "adapted.npy"),
    ):
        if model != RERANKER or not cache_path.exists():
            np.save(cache_path, CrossEncoder(str(model)).predict(pairs, batch_size=12))
        scores.append(np.load(cache_path))
        order = np.argsort(-scores[-1].reshape(-1, CANDIDATE_COUNT), kind="stable")
        hits = np.take_along_axis(np.reshape(is_relevant, (-1, CANDIDATE_COUNT)), order, 1)
        ranks.append(100 * (hits.any(1) / (hits.argmax(1) + 1)).mean())
    print(
        f"reranker: MRR {ranks[0]:.1f} before, {ranks[1]:.1f} after; "
        f"Spearman {spearmanr(*scores).statistic:.3f}, and the check said {result['check']['agreement']:.3f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further options go to `adapt`.")
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--heads", nargs="+", default=[*TASKS, "reranker"])
    arguments, options = parser.parse_known_args()
    for name in arguments.heads:
        if name in TASKS:
            print_head_scores(name, arguments.work_directory, options)
        else:
            print_reranker_scores(arguments.work_directory, options)


if __name__ == "__main__":
    main()
