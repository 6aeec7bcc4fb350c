"""Initialize the student's embeddings before training."""

import copy
import random
import re

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import get_continuation_flags, tokenize_sentences
from vocabkit.adaptation.data.lexicon import MeaningLookup
from vocabkit.adaptation.encoding import encode_texts
from vocabkit.adaptation.objectives.glosses import LONG_FORM_WEIGHT, GlossExample, compute_gloss_targets
from vocabkit.adaptation.settings import Init
from vocabkit.models.encoder import Encoder
from vocabkit.models.resizing import NEW_TOKEN, map_token_ids
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection.morphemes import get_whole_words

_RIDGE_PENALTY = 0.1  # relative to the mean variance of a dimension

_MORPHEME_GLOSS_WEIGHT = 0.6
_SENSE_SEPARATOR = re.compile(r"[;,(]")
_WORDS_PER_DIMENSION = 10

# The adjacent words say most about a word's class, so each of them is counted separately.
_NEIGHBOR_OFFSETS = ((-1,), (1,), (-2, 2), (-4, -3, 3, 4))
_PRIOR_EXPONENT = 0.75
_COUNT_EXPONENT = 0.25
_MIN_WORD_COUNT = 5  # for an existing word to be part of the regression
_FULL_WEIGHT_COUNT = 100  # for an existing word to have full weight in the regression
_MAX_REGRESSION_WORDS = 20_000
_CONTEXT_WEIGHT = 0.7  # the remaining weight goes to the mean of the token's old pieces
_HALF_CONFIDENCE_COUNT = 2
_FULL_CONFIDENCE_COSINE = 0.3  # a small corpus predicts the existing words worse, and gets less weight

_STRETCHED_POSITION_FRACTION = 0.75  # the remaining positions are compressed to fit


def create_student(
    teacher: Encoder, vocabulary: Vocabulary, init: Init, seed: int
) -> tuple[Encoder, list[int]]:
    """Return a copy of `teacher` with `vocabulary`, and the ids of the tokens that `teacher` lacks.

    Shared tokens keep their embeddings. With `init="mean"`, a new token gets the mean of all regular
    embeddings. With `keep`, it gets that of the unused slot that it replaces, or else a random one. Otherwise
    it gets the mean of its old pieces.
    """
    old = teacher.vocabulary
    source_ids = [[] if old_id == NEW_TOKEN else [old_id] for old_id in map_token_ids(old, vocabulary)]
    new_ids = [token_id for token_id, ids in enumerate(source_ids) if not ids]
    if init == "keep":
        for token_id in new_ids:
            if token_id in old.special_ids and old.tokens[token_id] not in vocabulary.ids:
                source_ids[token_id] = [token_id]
    elif init != "mean":
        piece_ids = old.encode_pieces([vocabulary.pieces[token_id] for token_id in new_ids])
        for token_id, ids in zip(new_ids, piece_ids, strict=True):
            source_ids[token_id] = [old_id for old_id in ids if old_id not in old.special_ids]

    student = copy.deepcopy(teacher)
    student.replace_vocabulary(vocabulary, source_ids)
    if init == "keep":
        appended_ids = [token_id for token_id in new_ids if not source_ids[token_id]]
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(len(appended_ids), student.embeddings.shape[1], generator=generator)
        student.embeddings[appended_ids] = noise.to(student.device) * student.model.config.initializer_range
    return student, new_ids


def initialize_weights(context: AdaptationContext) -> None:
    """Refine the embeddings from `create_student` in place, as the recipe specifies."""
    recipe = context.recipe
    if recipe.init == "meaning":
        initialize_from_meanings(context)
    elif recipe.init == "context":
        initialize_from_contexts(context)
    if recipe.trains_layers and recipe.settings.shorten:
        stretch_position_embeddings(context)


def initialize_from_meanings(context: AdaptationContext) -> None:
    """Initialize each token between the vector of its word, or of its letters, and that of its meaning.

    The mean of a word's old pieces is far from the model's vector for the word, and a rare token gets too
    few training steps to close that distance.
    """
    tokens = context.new_tokens
    lookup = MeaningLookup(context.data.synthetic_words)
    examples = {}
    for token_id, meanings in tokens.meanings.items():
        gloss = " ".join(_SENSE_SEPARATOR.split(meaning)[0].strip() for meaning in meanings)
        examples[token_id] = GlossExample(
            context.student.vocabulary.text(token_id), gloss, _MORPHEME_GLOSS_WEIGHT
        )
    for token_id, word in tokens.words.items():
        if meaning := lookup.find_meaning(word):
            examples[token_id] = GlossExample(word, meaning.glosses[0], meaning.gloss_weight)
        else:
            examples[token_id] = GlossExample(word, word, 0.0)
    for token_id, short_form in tokens.abbreviations.items():
        examples[token_id] = GlossExample(
            short_form, context.data.abbreviations[short_form], LONG_FORM_WEIGHT
        )
    if examples:
        vectors, _ = compute_gloss_targets(context.teacher, list(examples.values()))
        embeddings = predict_embeddings(context.teacher, vectors, context.create_rng("start"))
        context.student.embeddings[list(examples)] = embeddings


def predict_embeddings(teacher: Encoder, vectors: Tensor, rng: random.Random) -> Tensor:
    """Return embeddings that `teacher` encodes as about `vectors`, by regression on its one-token words."""
    words = get_whole_words(teacher.vocabulary)
    words = rng.sample(words, min(len(words), _WORDS_PER_DIMENSION * vectors.shape[1]))
    word_vectors = encode_texts(teacher, words, "encoding words")
    word_embeddings = teacher.embeddings[[ids[0] for ids in teacher.vocabulary.encode(words)]]
    vector_mean, embedding_mean = word_vectors.mean(0), word_embeddings.mean(0)
    inputs, outputs = word_vectors - vector_mean, word_embeddings - embedding_mean
    directions = (vectors - vector_mean) @ _solve_ridge(inputs.T @ inputs, inputs.T @ outputs)
    embeddings: Tensor = embedding_mean + outputs.norm(dim=1).mean() * functional.normalize(directions)
    return embeddings


def initialize_from_contexts(context: AdaptationContext) -> None:
    """Initialize each token of the corpus near the words with similar contexts: `bradycardia` near `nausea`.

    Pretraining sees a rare term a few times, whereas counting its neighbors covers the whole corpus in
    seconds. A ridge regression from a word's neighbors to its embedding is fitted on the existing words and
    applied to the new ones, as in à la carte embedding (Khodak et al., 2018).
    """
    vocabulary, embeddings = context.student.vocabulary, context.student.embeddings
    token_ids = np.frombuffer(
        tokenize_sentences(vocabulary, context.data.corpus.train_sentences)[0], np.int32
    )
    counts = np.bincount(token_ids, minlength=len(vocabulary))
    is_new = np.isin(range(len(vocabulary)), context.new_tokens.ids)
    old_ids = _select_regression_words(vocabulary, token_ids, counts, is_new)
    new_ids = np.flatnonzero(is_new & (counts > 0))
    if len(old_ids) < 2 or not len(new_ids):
        return

    old_rows, new_rows = torch.from_numpy(old_ids), torch.from_numpy(new_ids)
    mean = embeddings[old_rows].mean(0).cpu()
    centered = embeddings.cpu() - mean
    features = compute_context_vectors(token_ids, np.r_[old_ids, new_ids], functional.normalize(centered))
    old_features, new_features = features[: len(old_ids)], features[len(old_ids) :]
    weights = torch.from_numpy(counts[old_ids]).clamp(max=_FULL_WEIGHT_COUNT)[:, None] / _FULL_WEIGHT_COUNT
    predicted, cosine = _predict_directions(old_features, centered[old_rows], weights, new_features)

    fit_confidence = min(max(cosine / _FULL_CONFIDENCE_COSINE, 0), 1)
    confidences = fit_confidence * counts[new_ids] / (counts[new_ids] + _HALF_CONFIDENCE_COUNT)
    context_weights = _CONTEXT_WEIGHT * torch.from_numpy(confidences).float()[:, None]
    directions = functional.normalize(
        functional.normalize(centered[new_rows]).lerp(predicted, context_weights)
    )
    embeddings[new_rows] = (mean + centered[old_rows].norm(dim=1).mean() * directions).to(embeddings.device)


def compute_context_vectors(
    token_ids: NDArray[np.int32], target_ids: NDArray[np.int64], embeddings: Tensor
) -> Tensor:
    """Return, for each of `target_ids`, the sums of its neighbors' `embeddings` in the text `token_ids`.

    Each neighbor is weighted by how much more often it occurs there than expected. The sums of the groups in
    `_NEIGHBOR_OFFSETS` are normalized and concatenated.
    """
    row_by_id = np.full(len(embeddings), -1, np.int32)
    row_by_id[target_ids] = np.arange(len(target_ids))
    positions = np.flatnonzero((row_by_id >= 0)[token_ids])
    rows = row_by_id[token_ids[positions]]
    prior = np.bincount(token_ids, minlength=len(embeddings)) ** _PRIOR_EXPONENT
    shape = (len(target_ids), len(embeddings))
    parts = []
    for offsets in _NEIGHBOR_OFFSETS:
        counts = sparse.csr_array(shape, dtype=np.float32)
        for offset in offsets:
            neighbors = token_ids.take(positions + offset, mode="wrap")
            counts += sparse.csr_array((np.ones(len(rows), np.float32), (rows, neighbors)), shape=shape)
        expected = np.repeat(counts.sum(axis=1), np.diff(counts.indptr)) * prior[counts.indices] / prior.sum()
        counts.data = (np.log1p(counts.data / expected) * counts.data**_COUNT_EXPONENT).astype(np.float32)
        parts.append(functional.normalize(torch.from_numpy(counts @ embeddings.numpy())))
    return torch.cat(parts, dim=1)


@torch.no_grad()
def stretch_position_embeddings(context: AdaptationContext) -> None:
    """Give each position the embedding of the later position that its token had, on average, before."""
    module = getattr(context.student.model.base_model.embeddings, "position_embeddings", None)
    if module is None:  # rotary and relative positions have no embeddings
        return
    sentences = [sentence for document in context.data.corpus.held_out for sentence in document]
    old_count = sum(map(len, context.teacher.vocabulary.encode(sentences)))
    new_count = sum(map(len, context.student.vocabulary.encode(sentences)))
    ratio = max(old_count / max(new_count, 1), 1)
    rows = module.weight[0 if module.padding_idx is None else module.padding_idx + 1 :]
    last = len(rows) - 1
    boundary = _STRETCHED_POSITION_FRACTION * last
    sources = rows.new_tensor(np.interp(range(len(rows)), [0, boundary / ratio, last], [0, boundary, last]))
    rows.copy_(rows[sources.floor().long()].lerp(rows[sources.ceil().long()], sources.frac()[:, None]))


def _select_regression_words(
    vocabulary: Vocabulary, token_ids: NDArray[np.int32], counts: NDArray[np.int64], is_new: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Return the ids of the most frequent existing words.

    Tokens that mostly start a longer word, as `ne` does in medical text, are excluded.
    """
    is_word = np.array([piece.isalpha() for piece in vocabulary.pieces]) & ~is_new
    is_continuation = np.array(get_continuation_flags(vocabulary))
    prefix_counts = np.bincount(token_ids[:-1][is_continuation[token_ids[1:]]], minlength=len(vocabulary))
    word_ids = np.flatnonzero(is_word & (counts >= _MIN_WORD_COUNT) & (counts > 2 * prefix_counts))
    return word_ids[np.argsort(-counts[word_ids], kind="stable")][:_MAX_REGRESSION_WORDS]


def _predict_directions(
    inputs: Tensor, outputs: Tensor, weights: Tensor, queries: Tensor
) -> tuple[Tensor, float]:
    """Return a ridge regression's unit predictions for `queries`, and its mean leave-one-out cosine."""
    mean = inputs.mean(0)
    inputs = inputs - mean
    weighted_inputs = (inputs * weights).T
    solution = _solve_ridge(weighted_inputs @ inputs, weighted_inputs)
    coefficients = solution @ outputs
    leverage = (inputs * solution.T).sum(1, keepdim=True)
    cosine = torch.cosine_similarity(inputs @ coefficients - leverage * outputs, outputs).mean()
    return functional.normalize((queries - mean) @ coefficients), float(cosine)


def _solve_ridge(covariance: Tensor, right_side: Tensor) -> Tensor:
    diagonal = covariance.diagonal()
    regularized = covariance.diagonal_scatter(diagonal + (_RIDGE_PENALTY * diagonal.mean() + 1e-12))
    solution: Tensor = torch.linalg.solve(regularized, right_side)
    return solution
