"""The presets' two frozen networks: a sentence encoder, and a reranker that reads both texts at once."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vocabkit.batching import batch_by_length
from vocabkit.errors import VocabkitError
from vocabkit.finetune.model.networks import collate_sequences, load_task_encoder
from vocabkit.finetune.model.tokenization import TokenSequence
from vocabkit.io.manifests import fingerprint
from vocabkit.io.outputs import atomic_write, translate_write_errors
from vocabkit.io.text import StrPath
from vocabkit.models.config import compute_model_fingerprint
from vocabkit.models.encoder import load_embedder
from vocabkit.models.loading import copy_config_permissions, suppress_transformers_logs
from vocabkit.progress import track_progress
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
RERANKER_DIRECTORY = "reranker"

_ENCODER_TOKENS = 128
_RERANKER_TOKENS = 160
_CHUNK_SIZE = 256  # texts in one cached file

Vector = NDArray[np.float32]


class FrozenEncoders:
    """Both models, with memoized results. These are also stored in `cache`, so that a run can resume."""

    def __init__(
        self, encoder: StrPath, reranker: StrPath, cache: Path | None = None, rarity_by: str | None = None
    ) -> None:
        self._encoder = load_embedder(encoder, max_length=_ENCODER_TOKENS)
        self._reranker = load_task_encoder(reranker, "sequence_logits", _RERANKER_TOKENS)
        if self._reranker.model.config.num_labels != 1 or self._reranker.untrained:
            raise VocabkitError(
                f"{reranker}: not a reranker, which gives one score for a pair; try {DEFAULT_RERANKER}"
            )
        self._reranker.to(self._encoder.device).eval()
        self._cache = cache and cache / fingerprint(
            [compute_model_fingerprint(encoder), compute_model_fingerprint(reranker)]
        )
        vocabularies = {"encoder": load_vocabulary(encoder), "reranker": self._reranker.vocabulary}
        ranked = (name for name, vocabulary in vocabularies.items() if _is_sorted_by_frequency(vocabulary))
        self.rarity_by = rarity_by or next(ranked, "length")
        vocabulary = vocabularies.get(self.rarity_by)
        self._rarity_tokenizer = None if vocabulary is None else vocabulary.tokenizer()
        self._vectors: dict[str, Vector] = {}
        self._scores: dict[tuple[str, str], Vector] = {}
        self._rarities: dict[str, float] = {}

    def embed_texts(self, texts: Iterable[str]) -> dict[str, Vector]:
        """Return the unit vectors of `texts` and of all earlier texts."""
        new_texts = set(texts).difference(self._vectors)
        self._vectors |= self._compute_cached("encoding", self._compute_unit_vectors, new_texts)
        return self._vectors

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return the reranker's logit for each of `pairs`."""
        new_pairs = set(pairs).difference(self._scores)
        self._scores |= self._compute_cached("reranking", self._compute_logits, new_pairs)
        return [float(self._scores[pair][0]) for pair in pairs]

    def get_rarity(self, word: str) -> float:
        """Return about 1 for a disease name: from BERT's token ids if a model has them, or its length."""
        if self._rarity_tokenizer is None:
            return min(len(word), 14) / 10
        if word not in self._rarities:
            ids = self._rarity_tokenizer.encode(word, add_special_tokens=False).ids
            self._rarities[word] = math.log(2 + sum(ids) / 1000) / 3
        return self._rarities[word]

    def save(self, directory: Path) -> None:
        with translate_write_errors(directory), suppress_transformers_logs():
            self._encoder.sentence_model.save(str(directory), create_model_card=False)
        copy_config_permissions(directory)
        (directory / RERANKER_DIRECTORY).mkdir()
        self._reranker.save(directory / RERANKER_DIRECTORY)

    def _compute_unit_vectors(self, texts: Sequence[str]) -> Vector:
        return np.asarray(torch.nn.functional.normalize(self._encoder.encode(texts)).cpu())

    @torch.inference_mode()
    def _compute_logits(self, pairs: Sequence[tuple[str, str]]) -> Vector:
        tokenizer = self._reranker.vocabulary.tokenizer()
        tokenizer.enable_truncation(_RERANKER_TOKENS)
        sequences = [
            TokenSequence(encoding.ids, encoding.type_ids) for encoding in tokenizer.encode_batch(pairs)
        ]
        logits = np.empty((len(pairs), 1), np.float32)
        lengths = [len(sequence.ids) for sequence in sequences]
        for indices in batch_by_length(lengths, tokens=self._encoder.device_config.batch_tokens):
            batch = collate_sequences(self._reranker, [sequences[index] for index in indices])
            logits[indices] = self._reranker.model(**batch)[0].cpu()
        return logits

    def _compute_cached[Text: (str, tuple[str, str])](
        self, label: str, compute: Callable[[Sequence[Text]], Vector], texts: set[Text]
    ) -> dict[Text, Vector]:
        ordered = sorted(texts, key=lambda text: (len("".join(text)), text))  # independent of the file
        results: list[Vector] = []
        with track_progress(label, len(ordered)) as advance:
            for chunk in map(list, batched(ordered, _CHUNK_SIZE)):
                path = self._cache and self._cache / f"{fingerprint(chunk)}.npy"
                results.extend(_load_or_compute(path, partial(compute, chunk)) if path else compute(chunk))
                advance(len(chunk))
        return dict(zip(ordered, results, strict=True))


def _load_or_compute(path: Path, compute: Callable[[], Vector]) -> Vector:
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path, allow_pickle=False))
    rows = compute()
    with atomic_write(path, force=True) as partial_path, partial_path.open("wb") as file:
        np.save(file, rows)
    return rows


def _is_sorted_by_frequency(vocabulary: Vocabulary) -> bool:
    """Only BERT's own English vocabulary lists common tokens first, and only while none has been added."""
    return (len(vocabulary), vocabulary.ids.get("the"), vocabulary.ids.get("[unused0]")) == (30522, 1996, 1)
