"""Run each model, index and baseline on each dataset."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from vocabkit.errors import VocabkitError
from vocabkit.evaluation.datasets import PREVIEW_CHARACTERS, EvaluationDataset
from vocabkit.evaluation.metrics import LinkedMention, Predictions, compute_linking_score, compute_model_score
from vocabkit.evaluation.ranking import (
    Ranker,
    Scorer,
    VectorStore,
    compute_matching_metrics,
    compute_retrieval_metrics,
    create_bm25_scorer,
    fuse_with_bm25,
    open_tfidf_scorer,
)
from vocabkit.evaluation.results import DatasetResult, EvaluateResult, ModelConfiguration
from vocabkit.evaluation.settings import EvaluateSettings
from vocabkit.evaluation.statistics import compute_spearman_terms
from vocabkit.io.hub import resolve_model_path
from vocabkit.io.manifests import MANIFEST_FILE, read_manifest_file
from vocabkit.io.text import StrPath
from vocabkit.linking import Linker
from vocabkit.linking.mentions import resolve_gold_concepts
from vocabkit.models.config import CONFIG_FILE
from vocabkit.models.device import DeviceConfig, create_device_config
from vocabkit.models.encoder import Encoder, load_embedder
from vocabkit.models.sentence_files import E5_PROMPTS, SentenceFiles
from vocabkit.models.tokenizer import Role
from vocabkit.privacy.contamination import TRAINING_HASHES_FILE, TrainingDataHashes, read_training_hashes
from vocabkit.progress import Advance, log_message, track_progress

_RETRIEVAL_DEPTH = 100
_LINKING_DEPTH = 5


class _LoadedModel(NamedTuple):
    name: str
    predictor: Encoder | Linker
    training_hashes: TrainingDataHashes


@torch.no_grad()
def evaluate_models(
    names: Sequence[StrPath],
    linkers: Mapping[StrPath, Linker],
    datasets: Sequence[EvaluationDataset],
    settings: EvaluateSettings,
) -> EvaluateResult:
    """Run `evaluate` on loaded `datasets`. `linkers` has those of `names` that are indexes."""
    for dataset in datasets:
        if linkers and dataset.kind != "matching":
            raise VocabkitError(
                f"{next(iter(linkers))}: an index links mentions, but {dataset.name} is for {dataset.kind}"
            )
    device_config = create_device_config(settings.precision)
    with device_config.configure_runtime("lower --set batch_tokens"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        models = []
        for name in names:
            predictor = linkers.get(name) or _load_encoder(name, settings, device_config)
            models.append(_LoadedModel(str(name), predictor, _load_training_hashes(name)))
        device_config.log_device()
        results = tuple(_DatasetEvaluator(dataset, settings).evaluate(models) for dataset in datasets)
    return EvaluateResult(tuple(map(_describe_model, models)), results, settings.precision)


def _load_encoder(name: StrPath, settings: EvaluateSettings, device_config: DeviceConfig) -> Encoder:
    encoder = load_embedder(
        name,
        device_config,
        max_length=settings.max_length,
        query_prompt=settings.query_prompt,
        document_prompt=settings.document_prompt,
    )
    encoder.batch_tokens = settings.batch_tokens
    files = SentenceFiles(name)
    if not files.modules or files.settings.model_type == "CrossEncoder":
        log_message(f"{name}: has no pooling of its own, so mean pooling is used")
    return encoder


def _load_training_hashes(name: StrPath) -> TrainingDataHashes:
    directory = resolve_model_path(name, [CONFIG_FILE, TRAINING_HASHES_FILE])
    hashes = read_training_hashes(directory)
    if not hashes:
        with suppress(OSError, VocabkitError):  # a model from elsewhere has no manifest of ours
            manifest = read_manifest_file(directory / MANIFEST_FILE)
            if manifest.kind == "model" and manifest.results.get("glossary"):
                log_message(
                    f"{name}: has no {TRAINING_HASHES_FILE}, so its glossary's concepts count as unseen; "
                    "adapt again"
                )
    return hashes


def _describe_model(model: _LoadedModel) -> ModelConfiguration:
    encoder = model.predictor
    if not isinstance(encoder, Encoder):
        return ModelConfiguration(model=model.name, pooling="an index", similarity="", max_length=None)
    modules = encoder.sentence_model.modules()
    modes = [module.pooling_mode for module in modules if hasattr(module, "pooling_mode")]
    mode_names = dict.fromkeys(mode if isinstance(mode, str) else "+".join(mode) for mode in modes)
    return ModelConfiguration(
        model=model.name,
        pooling=", ".join(mode_names) or "own",
        similarity=encoder.sentence_model.similarity_fn_name,
        max_length=encoder.get_tokenizer("document").max_length,
        query_prompt=encoder.get_tokenizer("query").prompt,
        document_prompt=encoder.get_tokenizer("document").prompt,
    )


@dataclass
class _DatasetEncoder:
    """Score a dataset with one model's similarity function, and count what truncation removes."""

    encoder: Encoder
    dataset: EvaluationDataset
    advance: Advance
    truncated_text_count: int = 0
    truncated_character_count: int = 0
    character_count: int = 0

    def compute_similarities(self, *, as_queries: bool) -> list[float]:
        """Return the similarity of each pair, rounded so that identical pairs tie in any batch."""
        model = self.encoder.sentence_model
        is_e5 = E5_PROMPTS.items() <= model.prompts.items()  # E5 needs its query prompt in symmetric tasks
        role: Role = "query" if as_queries or is_e5 else "text"
        texts = self.dataset.get_example_texts()
        values = model.similarity_pairwise(self._encode(texts[0::2], role), self._encode(texts[1::2], role))
        return [round(value, 6) for value in values.tolist()]

    @contextmanager
    def open_scorer(self) -> Iterator[Scorer]:
        queries = self._encode(self.dataset.get_example_texts(), "query")

        def score_queries(rows: slice) -> Tensor:
            indices = torch.arange(len(queries), device=queries.device)[rows]
            batch = queries.index_select(0, indices)  # a sparse tensor cannot be sliced
            return store.compute_scores(partial(self.encoder.sentence_model.similarity, batch))

        encode_documents = partial(self._encode, role="document")
        with VectorStore(self.dataset.iter_candidate_texts(), encode_documents) as store:
            yield score_queries

    def _encode(self, texts: Sequence[str], role: Role) -> Tensor:
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        unique_texts = list(rows)
        self.advance(len(texts) - len(unique_texts))
        truncated_lengths = list(map(self.encoder.get_tokenizer(role).count_truncated_characters, rows))
        self.truncated_text_count += sum(map(bool, truncated_lengths))
        self.truncated_character_count += sum(truncated_lengths)
        self.character_count += sum(map(len, unique_texts))
        vectors = self.encoder.encode(unique_texts, role, self.advance)
        return vectors.index_select(0, torch.tensor([rows[text] for text in texts], device=vectors.device))


class _DatasetEvaluator:
    def __init__(self, dataset: EvaluationDataset, settings: EvaluateSettings) -> None:
        self._dataset = dataset
        self._settings = settings
        self._fusions: list[Predictions] = []  # of each model with BM25, while its vectors are at hand
        is_retrieval = dataset.kind == "retrieval"
        if dataset.kind != "similarity":
            query_ids = [example.id for example in dataset.cases] if is_retrieval else []
            self._ranker = Ranker(dataset.candidates(), dataset.relevance, query_ids)
        self._bm25_scorer = create_bm25_scorer(dataset) if settings.baselines and is_retrieval else None

    def evaluate(self, models: Sequence[_LoadedModel]) -> DatasetResult:
        dataset = self._dataset
        outputs = [self._predict(model) for model in models]
        seen = [any(flags) for flags in zip(*(output.seen for output in outputs), strict=True)]
        baseline_pairs = [(output, outputs[0]) for output in (*self._predict_lexical(), *self._fusions[:1])]
        baseline_pairs += [(output, self._fusions[0]) for output in self._fusions[1:]]
        return DatasetResult(
            name=dataset.name,
            kind=dataset.kind,
            measure=dataset.measure,
            case_count=len(dataset.cases),
            seen_count=sum(seen),
            candidate_count=dataset.candidate_count,
            left_out=dataset.skipped_count,
            missing_documents=dataset.missing_document_count,
            scores=tuple(compute_model_score(dataset, output, outputs[0], seen) for output in outputs),
            baselines=tuple(
                compute_model_score(dataset, replace(output, answers=()), reference, seen)
                for output, reference in baseline_pairs
            ),
            cases=tuple(dataset.cases),
            files=tuple(map(str, dataset.files)),
        )

    def _predict(self, model: _LoadedModel) -> Predictions:
        dataset = self._dataset
        if not isinstance(model.predictor, Encoder):
            return self._predict_links(model.name, model.predictor, model.training_hashes)
        text_count = len(dataset.get_example_texts()) + dataset.candidate_text_count
        with track_progress(f"{model.name} on {dataset.name}", text_count) as advance:
            encoder = _DatasetEncoder(model.predictor, dataset, advance)
            if dataset.kind == "similarity":
                predictions = self._predict_similarities(model.name, encoder)
            else:
                predictions = self._predict_rankings(model.name, encoder)
        split_text = model.predictor.get_tokenizer("query").split_text
        return replace(
            predictions,
            tokens=[
                tuple(token for text in example.texts for token in split_text(text))
                for example in dataset.cases
            ],
            seen=dataset.flag_seen_examples(model.training_hashes),
            truncated_count=encoder.truncated_text_count,
            truncated_fraction=encoder.truncated_character_count / max(encoder.character_count, 1),
        )

    def _predict_similarities(self, name: str, encoder: _DatasetEncoder) -> Predictions:
        values = encoder.compute_similarities(as_queries=self._settings.query_prompt is not None)
        return Predictions(
            name=name,
            metric_values={"spearman": compute_spearman_terms(values, self._dataset.ratings).tolist()},
            ranks=[None] * len(values),
            answers=[f"{value:.3f}" for value in values],
            similarities=values,
        )

    def _predict_rankings(self, name: str, encoder: _DatasetEncoder) -> Predictions:
        with encoder.open_scorer() as scorer:
            predictions = self._rank_candidates(name, scorer)
            if self._bm25_scorer:
                fused_scorer = fuse_with_bm25(scorer, self._bm25_scorer)
                self._fusions.append(self._rank_candidates(f"BM25 + {name}", fused_scorer))
        top_ids = set(predictions.answers)
        previews = {
            candidate.id: candidate.name[:PREVIEW_CHARACTERS]
            for candidate in self._dataset.candidates()
            if candidate.id in top_ids
        }
        return replace(predictions, answers=[previews[key] for key in predictions.answers])

    def _predict_lexical(self) -> list[Predictions]:
        if self._settings.baselines and self._dataset.kind == "matching":
            with open_tfidf_scorer(self._dataset) as scorer:
                return [self._rank_candidates("character TF-IDF", scorer)]
        return [self._rank_candidates("BM25", self._bm25_scorer)] if self._bm25_scorer else []

    def _rank_candidates(self, name: str, scorer: Scorer) -> Predictions:
        """Return the predictions of `scorer`, whose answers are the ids of the top candidates."""
        is_matching = self._dataset.kind == "matching"
        rankings = self._ranker.rank(scorer, 1 if is_matching else _RETRIEVAL_DEPTH)
        ranks = [ranking.rank for ranking in rankings]
        if is_matching:
            metric_values = compute_matching_metrics(ranks)
        else:
            metric_values = compute_retrieval_metrics(rankings, self._dataset.relevance)
        top_ids = [ranking.top_ids[0] for ranking in rankings]
        return Predictions(name=name, metric_values=metric_values, ranks=ranks, answers=top_ids)

    def _predict_links(self, name: str, linker: Linker, hashes: TrainingDataHashes) -> Predictions:
        """Run an index through the same call as `link`, against the index's own terminology."""
        dataset, mentions = self._dataset, self._dataset.mentions
        gold_concepts = resolve_gold_concepts(mentions, linker.terminology)
        # A type without any known concept belongs to another terminology, as chemicals do beside diseases.
        types = {mention.type for mention, concepts in zip(mentions, gold_concepts, strict=True) if concepts}
        if not types:
            raise VocabkitError(f"{name}: its terminology has none of the ids in {dataset.files[0]}")
        selected = {
            index: mention
            for index, mention in enumerate(mentions)
            if mention.type in types or index in dataset.gold_concepts
        }
        links = linker.link(selected.values(), min_confidence=0, runners_up=_LINKING_DEPTH - 1)
        items = {
            index: LinkedMention(mention, frozenset(concept.id for concept in gold_concepts[index]), link)
            for (index, mention), link in zip(selected.items(), links, strict=True)
        }
        ranks = [items[index].rank for index in dataset.gold_concepts]
        return Predictions(
            name=name,
            metric_values={
                "top1": [float(rank == 1) for rank in ranks],
                "top5": [float(rank is not None) for rank in ranks],
            },
            ranks=ranks,
            answers=[" | ".join(items[index].link.concept_names) for index in dataset.gold_concepts],
            seen=dataset.flag_seen_examples(hashes),
            linking=compute_linking_score(
                [item for item in items.values() if item.mention.type in types], hashes
            ),
        )
