"""Objectives that train similar terms toward their glosses while bounding their cosine.

Glosses alone would pull such terms together: `high sodium` is near `low sodium`, and all drugs of a class
have the same gloss.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import Window
from vocabkit.adaptation.data.lexicon import (
    MeaningLookup,
    filter_words_by_tokens,
    find_real_opposites,
    frame_word,
    group_synthetic_opposites,
    load_opposites,
)
from vocabkit.adaptation.encoding import TokenizedTexts, encode_texts, get_training_roles
from vocabkit.adaptation.objectives.base import Objective, compute_relative_error, create_epoch_batches
from vocabkit.adaptation.objectives.glosses import EPOCH_COUNT, compute_gloss_targets, create_gloss_example
from vocabkit.adaptation.sampling import sample_synthetic_words
from vocabkit.models.encoder import Encoder
from vocabkit.morphology.glossing import Explanation
from vocabkit.morphology.word_formation import load_plain_words

_UNRELATED_COSINE = 0.3  # a pair at or below this cosine need not move further apart
_ANISOTROPY_COSINE = 0.85  # above this mean cosine, vectors are centered before they are compared

_OPPOSITE_PAIR_COUNT = 1_500
_REAL_PAIR_REPEATS = 2
_DEGREE_OFFSET = 0.6  # relative to the difference between `high` and `low`
_TERMS_PER_DEGREE = 32

_DRUG_PAIR_COUNT = 3_000
_CLASS_LOSS_WEIGHT = 0.12
_TEMPERATURE = 0.05
_LABEL_TEMPERATURE = 0.03  # many stems have nearly the same gloss, so the labels are soft
_RELATED_CLASS_COUNT = 3


class ContrastObjective(Objective[list[int]]):
    """A subclass samples pairs of terms and passes them to `set_pairs`.

    Attributes:
        distance_factor: The minimum ratio of a pair's cosine distance to its original distance.
        max_cosine: An upper bound on the cosine of every pair.
        penalty_weight: The weight of these bounds, relative to the gloss loss.
        center: The vector that is subtracted before cosines are computed.
    """

    distance_factor: ClassVar[float]
    max_cosine: ClassVar[float] = 1.0
    penalty_weight: ClassVar[float] = 1.0

    def set_pairs(
        self,
        context: AdaptationContext,
        pairs: Sequence[tuple[Window, str]],
        rng: random.Random,
        offsets: Tensor | None = None,
    ) -> None:
        """Compute the targets and cosine bounds of `pairs`, and set `batches`.

        Args:
            context: The models and the data.
            pairs: A term in its context, and the term to distinguish it from.
            rng: Selects glosses and shuffles the batches.
            offsets: For each pair, a vector to add to the first target and subtract from the second.
        """
        # Both terms of a pair must get the same role.
        self._pair_count = count = len(pairs) - len(pairs) % len(get_training_roles(context.student))
        self.batches = []
        if not count:
            return
        windows = [window for window, _ in pairs[:count]]
        windows += [window._replace(middle=other_term) for window, other_term in pairs[:count]]
        lookup = MeaningLookup(context.data.synthetic_words)
        examples = [
            create_gloss_example(window, lookup.find_meaning(window.middle), rng) for window in windows
        ]
        self._texts = TokenizedTexts(context.student, [example.text for example in examples])
        self._targets, original = compute_gloss_targets(context.teacher, examples)
        if offsets is not None:
            shifted = self._targets + torch.cat([offsets[:count], -offsets[:count]])
            self._targets = functional.normalize(shifted) * original.norm(dim=1, keepdim=True)

        is_anisotropic = _compute_pair_cosines(original).mean() > _ANISOTROPY_COSINE
        self.center = original.mean(0) if is_anisotropic else torch.zeros_like(original[0])
        cosines = _compute_pair_cosines(original - self.center)
        bounds = (1 - self.distance_factor * (1 - cosines)).maximum(cosines.clamp(max=_UNRELATED_COSINE))
        self._cosine_bounds = bounds.clamp(max=self.max_cosine)

        lengths = [2 * length for length in self._texts.lengths[:count]]
        self.batches = create_epoch_batches(lengths, rng, context.student.device, EPOCH_COUNT)

    def compute_loss(self, batch: list[int]) -> Tensor:
        return self.compute_loss_and_vectors(batch)[0]

    def compute_loss_and_vectors(self, batch: list[int]) -> tuple[Tensor, Tensor]:
        """Return the loss, and the centered vectors of the pairs' first terms and then of their second."""
        indices = [*batch, *(index + self._pair_count for index in batch)]
        vectors = self._texts.encode(indices)
        excess = (_compute_pair_cosines(vectors - self.center) - self._cosine_bounds[batch]).relu()
        loss = compute_relative_error(vectors, self._targets[indices]) + self.penalty_weight * excess.mean()
        return loss, vectors - self.center


def _compute_pair_cosines(vectors: Tensor) -> Tensor:
    """Return the cosine of each row in the first half of `vectors` with its counterpart in the second."""
    first, second = vectors.chunk(2)
    return torch.cosine_similarity(first, second)


class Opposites(ContrastObjective):
    """Moves opposites apart: `hyper-` toward `high` and `large`, and `hypo-` toward `low` and `small`.

    It trains on real and synthetic pairs and, if layers are trained, on pairs such as left and right.
    """

    distance_factor = 1.4

    def __init__(self, context: AdaptationContext, windows: Sequence[Window]) -> None:
        rng = context.create_rng("opposites")
        pairs = _sample_opposites(context, rng)
        prefixes = load_opposites("prefix")
        is_graded = [
            any(window.middle.startswith(more) and other.startswith(less) for more, less in prefixes)
            for window, other in pairs
        ]
        axis = _compute_degree_axis(context.teacher, rng)
        self.set_pairs(context, pairs, rng, _DEGREE_OFFSET * axis.new_tensor(is_graded)[:, None] * axis)


def _sample_opposites(context: AdaptationContext, rng: random.Random) -> list[tuple[Window, str]]:
    recipe, synthetic_words = context.recipe, context.data.synthetic_words
    groups = [[pair] for pair in find_real_opposites(synthetic_words)] * _REAL_PAIR_REPEATS
    groups += group_synthetic_opposites(synthetic_words).values()
    if not recipe.trains_layers:
        words = {word for group in groups for word in group[0]}
        trainable_words = set(
            filter_words_by_tokens(context.student.vocabulary, context.new_tokens.ids, words)
        )
        groups = [group for group in groups if not trainable_words.isdisjoint(group[0])]
    rng.shuffle(groups)

    count = recipe.scale_count(_OPPOSITE_PAIR_COUNT)
    pairs = []
    for group in islice(cycle(groups), count):
        word, opposite = rng.choice(group)
        pairs.append((frame_word(word, rng), opposite))
    if recipe.trains_layers:
        terms = rng.choices(sorted(load_plain_words()), k=count // 3)
        for term, (word, opposite) in zip(terms, cycle(load_opposites("word")), strict=False):
            pairs.append((Window("", word, term), opposite))
    return pairs


def _compute_degree_axis(teacher: Encoder, rng: random.Random) -> Tensor:
    """Return the vector from `low` to `high`, averaged over many terms, since any single one is too noisy."""
    degrees = load_opposites("degree") * _TERMS_PER_DEGREE
    terms = rng.choices([glosses[0].split()[-1] for glosses in load_plain_words().values()], k=len(degrees))
    texts = [f"{degree[side]} {term}" for side in (0, 1) for degree, term in zip(degrees, terms, strict=True)]
    more, less = encode_texts(teacher, texts).chunk(2)
    axis: Tensor = functional.normalize((more - less).mean(0), dim=0) * (more - less).norm(dim=1).mean()
    return axis


class DrugClasses(ContrastObjective):
    """Trains on pairs of synthetic drug names that look alike or share a class, that is, their glosses.

    A name moves nearer its class than any other class, but no nearer the other drugs of that class. Most of
    a class's gloss is common to all drugs. A softmax over the classes moves a name only in the directions
    that distinguish classes, which preserves its identity.
    """

    distance_factor = 1.25
    max_cosine = 0.65
    penalty_weight = 3.0

    def __init__(self, context: AdaptationContext, windows: Sequence[Window]) -> None:
        rng = context.create_rng("drugs")
        drugs = [explanation for explanation in context.data.synthetic_words if explanation.is_drug]
        members = defaultdict(list)
        for drug in sorted(drugs, key=lambda drug: drug.word):
            members[drug.glosses].append(drug)
        classes = list(members)
        glosses = sorted({gloss for drug_class in classes for gloss in drug_class})
        self._gloss_rows = {gloss: row for row, gloss in enumerate(glosses)}
        gloss_vectors = encode_texts(context.teacher, glosses)

        class_vectors = self._average_glosses(classes, gloss_vectors - gloss_vectors.mean(0))
        nearest = (class_vectors @ class_vectors.T).topk(_RELATED_CLASS_COUNT + 1).indices[:, 1:].tolist()
        related_indices = dict(zip(classes, nearest, strict=True))

        pairs = []
        for drug in sample_synthetic_words(context, drugs, context.recipe.scale_count(_DRUG_PAIR_COUNT), rng):
            same_class = members[drug.glosses]
            related_drug = rng.choice(members[classes[rng.choice(related_indices[drug.glosses])]])
            alphabetical_neighbor = same_class[same_class.index(drug) - 1]
            candidates = [rng.choice(same_class), alphabetical_neighbor, _copy_prefix(drug, related_drug)]
            other = rng.choice(candidates)
            if other.word != drug.word:
                pairs.append((drug, other))
        framed_pairs = [(frame_word(drug.word, rng, is_drug=True), other.word) for drug, other in pairs]
        self.set_pairs(context, framed_pairs, rng)
        if self.batches:
            self._gloss_vectors = functional.normalize(gloss_vectors - self.center)
            self._class_vectors = [
                self._average_glosses((drug.glosses for drug in side), self._gloss_vectors)
                for side in zip(*pairs, strict=True)
            ]

    def compute_loss(self, batch: list[int]) -> Tensor:
        loss, vectors = self.compute_loss_and_vectors(batch)
        class_vectors = torch.cat([side[batch] for side in self._class_vectors])
        labels = (class_vectors @ self._gloss_vectors.T / _LABEL_TEMPERATURE).softmax(1)
        logits = functional.normalize(vectors) @ self._gloss_vectors.T / _TEMPERATURE
        return loss + _CLASS_LOSS_WEIGHT * functional.cross_entropy(logits, labels)

    def _average_glosses(self, classes: Iterable[tuple[str, ...]], gloss_vectors: Tensor) -> Tensor:
        """Return the normalized mean of `gloss_vectors` for each of `classes`."""
        means = [gloss_vectors[[self._gloss_rows[gloss] for gloss in glosses]].mean(0) for glosses in classes]
        return functional.normalize(torch.stack(means))


def _copy_prefix(source: Explanation, drug: Explanation) -> Explanation:
    """Return `drug` with the invented prefix of `source`, as indoprofen has that of indomethacin."""
    new_prefix, old_prefix = source.parts[0], drug.parts[0]
    if new_prefix.kind != "stem" or old_prefix.kind != "stem":
        return drug
    return drug._replace(word=source.word[: new_prefix.end] + drug.word[old_prefix.end :])
