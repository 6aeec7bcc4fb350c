"""nDCG@10 of `adapt --search` on real queries, beside the stock model and BM25.

The searcher's encoder reads as the stock one does, so each text is encoded once, and only the added modules
run for each variant. `--whole` checks that shortcut, and gives the encoding time and the ONNX export's error.
"""

import argparse
import json
import random
import tarfile
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from common import DATA
from lxml import etree
from torch import Tensor
from torch.nn.functional import normalize

from vocabkit.adaptation.search import pipeline, terms
from vocabkit.batching import batch_by_length
from vocabkit.corpus import open_corpus
from vocabkit.evaluation.datasets import EvaluationDataset
from vocabkit.evaluation.discovery import load_datasets
from vocabkit.evaluation.ranking import (
    Ranker,
    Scorer,
    compute_retrieval_metrics,
    create_bm25_scorer,
    fuse_with_bm25,
)
from vocabkit.intervals import compute_ratio_interval
from vocabkit.models.device import create_device_config
from vocabkit.models.encoder import Encoder, load_embedder, load_encoder
from vocabkit.models.tokenizer import Role
from vocabkit.privacy import ALLOW_ALL_WORDS

VARIANTS = {
    "default": nullcontext,
    "half": nullcontext,
    "no-new-tokens": lambda: patch.object(terms, "_MAX_NEW_TOKENS", 0),
    "no-privacy": lambda: patch.object(pipeline, "build_allowlist", lambda *_: ALLOW_ALL_WORDS),
}
STOCK_ENCODE = Encoder.encode
VECTOR_CACHE: dict[bytes, Tensor] = {}


def encode_cached(encoder: Encoder, texts: list[str], role: Role, advance: Any = None) -> Tensor:
    keys = [
        np.array(encoding.ids, np.int32).tobytes() for encoding in encoder.get_tokenizer(role).tokenize(texts)
    ]
    new = {key: text for key, text in zip(keys, texts, strict=True) if key not in VECTOR_CACHE}
    VECTOR_CACHE.update(zip(new, STOCK_ENCODE(encoder, list(new.values()), role, advance), strict=True))
    return torch.stack([VECTOR_CACHE[key] for key in keys])


def run_added_modules(searcher: Encoder, stock: Encoder, texts: list[str], role: Role) -> Tensor:
    vectors, encodings = encode_cached(stock, texts, role), searcher.get_tokenizer(role).tokenize(texts)
    for batch in batch_by_length(list(map(len, encodings)), tokens=4096):
        features = searcher.get_tokenizer(role).collate(
            [encodings[index] for index in batch], searcher.device
        )
        features["sentence_embedding"] = vectors[batch]
        for module in list(searcher.sentence_model)[len(stock.sentence_model) :]:
            features = module(features)
        vectors[batch] = features["sentence_embedding"]
    return vectors


def load_medquad() -> tuple[dict[str, str], dict[str, str], list[tuple[str, str, float]]]:
    """Each distinct question must find its answers among all of them."""
    answers, questions, judgments = dict[str, str](), dict[str, str](), []
    with tarfile.open(DATA / "consumer_health" / "medquad_sample.tar.gz") as archive:
        for member in (entry for entry in archive if entry.name.endswith(".xml")):
            for pair in etree.parse(archive.extractfile(member)).iter("QAPair"):
                question, answer = (
                    " ".join(pair.findtext(tag, "").split()) for tag in ("Question", "Answer")
                )
                if question and answer:
                    query = questions.setdefault(question, f"q{len(questions)}")
                    judgments.append((query, answers.setdefault(answer, f"d{len(answers)}"), 1.0))
    return (
        {key: text for text, key in answers.items()},
        {key: text for text, key in questions.items()},
        judgments,
    )


def load_dataset(name: str, documents: int | None, scratch: Path) -> EvaluationDataset:
    """With `documents`, a random subset of the corpus, and the queries that it can answer."""
    if name == "medquad":
        corpus, queries, judgments = load_medquad()
    else:
        (data,) = load_datasets(DATA / "retrieval" / name)
        corpus = {document.id: document.name for document in data.candidates()}
        queries = {case.id: case.texts[0] for case in data.cases}
        judgments = [
            (q, *grade) for q, row in zip(queries, data.relevance, strict=True) for grade in row.items()
        ]
    if documents:  # relevant documents first, or few queries would be left
        order, relevant = random.Random(0).sample(list(corpus), len(corpus)), {row[1] for row in judgments}
        chosen = set(sorted(order, key=lambda key: key not in relevant)[:documents])
        corpus = {key: text for key, text in corpus.items() if key in chosen}
    (directory := scratch / name).mkdir()
    for stem, texts in (("corpus", corpus), ("queries", queries)):
        lines = (json.dumps({"_id": key, "text": text}) + "\n" for key, text in texts.items())
        (directory / f"{stem}.jsonl").write_text("".join(lines))
    rows = [("query-id", "corpus-id", "score"), *(row for row in judgments if row[1] in corpus)]
    (directory / "qrels.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return load_datasets(directory)[0]


class Scores:
    """The settings were chosen on two thirds of the queries. The others are `unused`."""

    def __init__(self, data: EvaluationDataset, parts: list[str]) -> None:
        self._data, self._ranker, self.bm25 = (
            data,
            Ranker(data.candidates(), data.relevance),
            create_bm25_scorer(data),
        )
        unused = np.random.default_rng(0).random(len(data.cases)) < 1 / 3
        masks = {"all": unused | True, "tuning": ~unused, "unused": unused}
        self._parts = {part: masks[part] for part in parts}

    def compute_ndcg(self, scorer: Scorer) -> Any:
        return (
            np.array(compute_retrieval_metrics(self._ranker.rank(scorer, 10), self._data.relevance)["ndcg10"])
            * 100
        )

    def print_row(self, label: str, scorer: Scorer, baseline: Any = None) -> Any:
        scores, cells = self.compute_ndcg(scorer), []
        for part, mask in self._parts.items():
            cells.append(f"{part} {fmean(scores[mask]):.1f}")
            if baseline is not None and (
                gain := compute_ratio_interval([(x, 1) for x in (scores - baseline)[mask]])
            ):
                cells[-1] += f" [{gain[0]:+.1f}, {gain[1]:+.1f}]"
        print(f"{self._data.name} | {label} |", " | ".join(cells), flush=True)
        return scores


def create_cosine_scorer(queries: Tensor, documents: Tensor) -> Scorer:
    return (normalize(queries) @ normalize(documents).T).__getitem__


def check_complete_model(searcher: Encoder, stock: Encoder, data: EvaluationDataset, scratch: Path) -> None:
    import onnxruntime

    documents = list(data.iter_candidate_texts())[:48]
    for kind, texts in (("documents", documents), ("queries", data.get_example_texts()[:256])):
        seconds = {stock: 0.0, searcher: 0.0}
        for offset in range(0, len(texts), 16):  # in turns, so that both run under the same load
            for encoder in (stock, searcher, searcher, stock):
                start = time.process_time()
                encoder.sentence_model.encode(texts[offset : offset + 16])
                seconds[encoder] += time.process_time() - start
        print(f"CPU time on {kind}, over stock's: {seconds[searcher] / seconds[stock]:.3f}")

    class Embedder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = searcher.sentence_model

        def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
            return self.model({"input_ids": input_ids, "attention_mask": attention_mask})[
                "sentence_embedding"
            ]

    texts, names, path = (
        documents[:8] + data.get_example_texts()[:8],
        ("input_ids", "attention_mask"),
        scratch / "m.onnx",
    )
    example, batch = (
        searcher.sentence_model.preprocess(["a pain", "an ache in the side"]),
        searcher.sentence_model.preprocess(texts),
    )
    shapes = [{0: "texts", 1: "tokens"}] * 2
    torch.onnx.export(Embedder().eval(), tuple(example[name] for name in names), path, dynamic_shapes=shapes)
    (exported,) = onnxruntime.InferenceSession(path).run(None, {name: batch[name].numpy() for name in names})
    vectors = searcher.sentence_model.encode(texts)
    print(f"largest error of ONNX: {abs(exported - vectors).max():.1e}")
    shortcut_vectors = run_added_modules(searcher, stock, texts, "text").numpy()
    print(f"of the shortcut: {abs(shortcut_vectors - vectors).max():.1e}")


def run_benchmark(options: argparse.Namespace, scratch: Path) -> None:
    data, stock = load_dataset(options.set, options.documents, scratch), load_embedder(options.model)
    device_config, documents = create_device_config("fastest"), list(data.iter_candidate_texts())
    fast, scores = load_embedder(options.model, device_config), Scores(data, options.queries)
    print(f"{len(documents):,} documents, {len(data.cases):,} queries, on {device_config}")
    model = create_cosine_scorer(
        encode_cached(fast, data.get_example_texts(), "query"), encode_cached(fast, documents, "document")
    )
    alone = scores.print_row("stock", model)
    scores.print_row("BM25", scores.bm25)
    with_bm25 = scores.print_row("stock + BM25", fuse_with_bm25(model, scores.bm25))
    for variant in options.variants:
        (directory := (options.output or scratch) / f"{options.set}-{variant}").mkdir(parents=True)
        load_encoder(options.model).save(directory)
        seen = random.Random(1).sample(documents, len(documents) // 2) if variant == "half" else documents
        with open_corpus([{"text": text} for text in seen]) as corpus, VARIANTS[variant]():
            start = time.process_time()
            check = pipeline.add_word_vectors(directory, corpus, device_config, seed=0, effort=options.effort)
        print(
            *check.format_summary(),
            f"{time.process_time() - start:.0f} CPU seconds, with known texts not encoded",
        )
        searcher = load_embedder(directory)
        queries = run_added_modules(searcher, fast, data.get_example_texts(), "query")
        model = create_cosine_scorer(queries, run_added_modules(searcher, fast, documents, "document"))
        scores.print_row(variant, model, alone)
        scores.print_row(f"{variant} + BM25", fuse_with_bm25(model, scores.bm25), with_bm25)
        if options.whole and variant == "default":
            check_complete_model(searcher, stock, data, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["scifact", "nfcorpus", "medquad"])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=["default"])
    parser.add_argument(
        "--queries", nargs="+", choices=["all", "tuning", "unused"], default=["all", "unused"]
    )
    parser.add_argument("--documents", type=int, help="take a subset of the corpus")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("-o", "--output", type=Path, help="keep the models here")
    with TemporaryDirectory() as scratch, patch.object(Encoder, "encode", encode_cached):
        run_benchmark(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
