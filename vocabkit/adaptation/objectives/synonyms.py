"""Contrastive training on a glossary: the texts of a concept must be nearer each other than any other's.

Vectors are centered, since some models concentrate all of them in a narrow cone.
"""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import Window
from vocabkit.adaptation.data.glossary import augment_name, get_concept_texts
from vocabkit.adaptation.encoding import TokenizedTexts, encode_texts
from vocabkit.adaptation.objectives.base import Objective, create_epoch_batches, interleave
from vocabkit.training.checkpoints import State

_TOKEN_BUDGET = 300_000  # for the embeddings, and again for the layers if they are trained
_TEMPERATURE = 0.05
_MAX_EPOCHS = 6
_AUGMENTATION_RATE = 0.5
_CPU_BATCH_PAIRS = 64
_GPU_BATCH_PAIRS = 256
_CLUSTER_SIZE = 16

_Pair = tuple[int, int]  # the text indices of a concept's name and of another of its texts


class SynonymBatch(NamedTuple):
    """The texts of one step.

    Attributes:
        text_indices: An index beyond the glossary's text count selects the augmented copy of a text.
        uses_memory_bank: Whether the negatives are the latest vectors of all texts. That is valid while only
            embeddings are trained, since a token moves only its own texts. Layers move every text, so their
            batches use in-batch negatives.
    """

    text_indices: list[int]
    uses_memory_bank: bool


class Synonyms(Objective[SynonymBatch]):
    """Trains on the names and definitions of the glossary's training concepts."""

    def __init__(self, context: AdaptationContext, windows: Sequence[Window]) -> None:
        student, glossary = context.student, context.data.glossary
        self._rng = context.create_rng("synonyms")
        self._token_budget = context.recipe.scale_count(_TOKEN_BUDGET)
        self._concepts = glossary.train
        self._concept_texts = [get_concept_texts(concept, glossary.max_names) for concept in self._concepts]

        texts: list[str] = []
        augmented_texts, anchor_indices = [], []
        for concept, concept_texts in zip(self._concepts, self._concept_texts, strict=True):
            for text in concept_texts:
                is_name = text in concept.names
                if is_name and len(concept_texts) > 1:
                    anchor_indices.append(len(texts))
                texts.append(text)
                augmented_texts.append(augment_name(text, self._rng) if is_name else text)
        self._text_count = len(texts)
        self._texts = TokenizedTexts(student, texts + augmented_texts)
        text_counts = torch.tensor(list(map(len, self._concept_texts)), device=student.device)
        self._concept_ids = torch.repeat_interleave(text_counts)
        vectors = functional.normalize(encode_texts(context.teacher, texts, "encoding the glossary"))
        self._center = vectors.mean(0)
        self._memory_bank = functional.normalize(vectors - self._center)

        new_ids = set(context.new_tokens.ids)
        anchor_indices = [
            index for index in anchor_indices if not new_ids.isdisjoint(self._texts.encodings[index].ids)
        ]
        self.batches = self._create_embedding_batches(anchor_indices, student.device)
        if context.recipe.trains_layers:
            pair_count = _CPU_BATCH_PAIRS if student.device.type == "cpu" else _GPU_BATCH_PAIRS
            self.batches = interleave([self.batches, list(self._iter_layer_batches(pair_count))])

    def compute_loss(self, batch: SynonymBatch) -> Tensor:
        vectors = functional.normalize(
            functional.normalize(self._texts.encode(batch.text_indices)) - self._center
        )
        indices = torch.tensor(batch.text_indices, device=vectors.device)
        rows, is_original = indices % self._text_count, indices < self._text_count
        self._memory_bank[rows[is_original]] = vectors.detach()[is_original]
        if batch.uses_memory_bank:
            columns, candidates = torch.arange(self._text_count, device=rows.device), self._memory_bank
        else:
            columns, candidates = rows, vectors
        is_same_concept = self._concept_ids[rows, None] == self._concept_ids[columns]
        is_positive = is_same_concept & (rows[:, None] != columns)
        return _compute_contrastive_loss(vectors @ candidates.T, is_same_concept, is_positive)

    def state_dict(self) -> State:
        return {"latest": self._memory_bank}

    def load_state_dict(self, state: State) -> None:
        self._memory_bank.copy_(state["latest"])

    def _create_embedding_batches(
        self, anchor_indices: list[int], device: torch.device
    ) -> list[SynonymBatch]:
        token_count = sum(self._texts.lengths[index] for index in anchor_indices)
        indices = self._apply_augmentation(self._sample_epochs(anchor_indices, token_count))
        batches = create_epoch_batches([self._texts.lengths[index] for index in indices], self._rng, device)
        return [
            SynonymBatch([indices[member] for member in batch], uses_memory_bank=True) for batch in batches
        ]

    def _iter_layer_batches(self, pair_count: int) -> Iterator[SynonymBatch]:
        """Batch each name and its other texts with hard negatives: neighbors, or its parent and siblings."""
        parent_ids = {parent_id for concept in self._concepts for parent_id in concept.parents}
        pairs: list[_Pair] = []
        group_ids = {}  # by name index, the id of a parent, or of the concept itself if it is a parent
        name_index = 0
        for concept, texts in zip(self._concepts, self._concept_texts, strict=True):
            pairs += [(name_index, index) for index in range(name_index + 1, name_index + len(texts))]
            candidates = [*concept.parents, concept.id] if concept.id in parent_ids else concept.parents
            group_ids[name_index] = self._rng.choice(candidates or [""])
            name_index += len(texts)

        token_count = sum(self._texts.lengths[index] for pair in pairs for index in pair)
        for epoch in batched(self._sample_epochs(pairs, token_count), len(pairs) or 1):
            related_count = len(epoch) // 2 if parent_ids else 0
            related_pairs = sorted(epoch[:related_count], key=lambda pair: group_ids[pair[0]])
            clusters = [*batched(related_pairs, _CLUSTER_SIZE), *self._cluster_pairs(epoch[related_count:])]
            ordered_pairs = chain.from_iterable(self._rng.sample(clusters, len(clusters)))
            for batch in batched(ordered_pairs, pair_count):
                indices = sorted(set(chain.from_iterable(batch)))
                yield SynonymBatch(self._apply_augmentation(indices), uses_memory_bank=False)

    def _cluster_pairs(self, pairs: Sequence[_Pair]) -> Iterator[Sequence[_Pair]]:
        """Split `pairs` recursively at the median along the line between two random names."""
        if len(pairs) <= _CLUSTER_SIZE:
            yield pairs
            return
        vectors = self._memory_bank[[name_index for name_index, _ in pairs]]
        first, second = self._rng.sample(range(len(pairs)), 2)
        order = (vectors @ (vectors[first] - vectors[second])).argsort(stable=True).tolist()
        pairs = [pairs[index] for index in order]
        yield from self._cluster_pairs(pairs[: len(pairs) // 2])
        yield from self._cluster_pairs(pairs[len(pairs) // 2 :])

    def _sample_epochs[Item](self, items: Sequence[Item], epoch_token_count: int) -> list[Item]:
        """Return shuffled epochs of `items`, truncated to the token budget."""
        epochs = [self._rng.sample(items, len(items)) for _ in range(_MAX_EPOCHS)]
        count = max(self._token_budget * len(items) // max(epoch_token_count, 1), 1)
        return list(chain.from_iterable(epochs))[:count]

    def _apply_augmentation(self, indices: Sequence[int]) -> list[int]:
        return [
            index + self._text_count if self._rng.random() < _AUGMENTATION_RATE else index
            for index in indices
        ]


def _compute_contrastive_loss(cosines: Tensor, is_same_concept: Tensor, is_positive: Tensor) -> Tensor:
    """Return the mean cross-entropy of each positive of a row against all texts of other concepts."""
    logits = cosines / _TEMPERATURE
    negative_logits = logits.masked_fill(is_same_concept, -1e4).logsumexp(1)
    rows, columns = is_positive.nonzero(as_tuple=True)
    losses = functional.softplus(negative_logits[rows] - logits[rows, columns])
    return (losses / rows.bincount()[rows]).sum() / len(logits)
