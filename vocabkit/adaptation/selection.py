"""Select the new tokens when no vocabulary is given."""

import random
from collections.abc import Sequence
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from vocabkit.adaptation.context import AdaptationData, Recipe
from vocabkit.adaptation.data.corpus import Documents
from vocabkit.adaptation.data.lexicon import group_synthetic_opposites
from vocabkit.batching import batch_by_length
from vocabkit.models.encoder import Encoder
from vocabkit.progress import log_message, track_progress
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection import token_sources
from vocabkit.vocab.injection.morphemes import add_morphemes, protect_listed_words
from vocabkit.vocab.injection.protection import add_safe_tokens

_CONTEXT_TOKENS = 3  # on each side of a candidate whose drift is measured


def select_tokens(recipe: Recipe, teacher: Encoder, data: AdaptationData) -> Vocabulary:
    """Return the vocabulary of `teacher`, extended with the tokens that `recipe` calls for."""
    vocabulary, corpus = teacher.vocabulary, data.corpus
    if recipe.uses_lexicon:
        vocabulary = _add_lexicon_tokens(vocabulary, recipe, data)
    if recipe.init == "context":
        vocabulary = token_sources.add_corpus_terms(
            vocabulary,
            corpus.train,
            count=recipe.settings.terms,
            min_sources=corpus.min_sources,
            allowlist=corpus.allowlist,
        )
    if recipe.has_glossary:
        names = [concept.names for concept in data.glossary.train]
        vocabulary = token_sources.add_glossary_terms(vocabulary, names, phrases=recipe.allows_phrases)
    if recipe.settings.shorten:
        vocabulary = _add_shortening_tokens(vocabulary, recipe.settings.shorten, recipe, teacher, data)
    return vocabulary


def _add_lexicon_tokens(base: Vocabulary, recipe: Recipe, data: AdaptationData) -> Vocabulary:
    vocabulary = add_morphemes(base, data.synthetic_words)
    if recipe.trains_only_vectors:
        # An existing prefix cannot be trained, so `hypernatr` and `hyponatr` must be tokens to move apart.
        stems = list(chain.from_iterable(group_synthetic_opposites(data.synthetic_words)))
        vocabulary = add_safe_tokens(vocabulary, stems)
        vocabulary = token_sources.add_plain_words(vocabulary, base)
        vocabulary = token_sources.add_abbreviations(vocabulary, base, data.abbreviations)
    if recipe.protects_head:
        return protect_listed_words(vocabulary, base)
    return token_sources.add_research_words(vocabulary, base)


def _add_shortening_tokens(
    vocabulary: Vocabulary, percent: float, recipe: Recipe, teacher: Encoder, data: AdaptationData
) -> Vocabulary:
    if not recipe.allows_phrases:
        log_message(f"{teacher.name} labels words or spans, whose ends a phrase hides: it gets no phrases")
    corpus = data.corpus
    return token_sources.add_shortening_tokens(
        vocabulary,
        teacher.vocabulary,
        corpus.train,
        corpus.held_out,
        percent=percent,
        phrases=recipe.allows_phrases,
        min_sources=corpus.min_sources,
        allowlist=corpus.allowlist,
        measure_drift=partial(_measure_drift, teacher, corpus.train, recipe.settings.seed),
    )


@torch.no_grad()
def _measure_drift(teacher: Encoder, documents: Documents, seed: int, pieces: Sequence[str]) -> list[float]:
    """Measure how far a short passage moves when the tokens of a piece are replaced by their mean embedding.

    Returns:
        For each of `pieces`, the cosine distance between the two mean hidden states, at least 1e-9. The
        context tokens come from the one of `documents` that `seed` selects.
    """
    vocabulary, embeddings, device_config = teacher.vocabulary, teacher.embeddings, teacher.device_config
    piece_ids = vocabulary.encode_pieces(pieces)
    sentences = random.Random(seed).choice(documents)[:50]
    # Repeated, so that even a one-token document fills both contexts.
    context_ids = list(chain.from_iterable(vocabulary.encode(sentences))) * (2 * _CONTEXT_TOKENS)
    cls_id, sep_id = map(vocabulary.get_special_id, ("cls", "sep"))
    left = embeddings[[cls_id, *context_ids[-2 * _CONTEXT_TOKENS : -_CONTEXT_TOKENS]]]
    right = embeddings[[*context_ids[-_CONTEXT_TOKENS:], sep_id]]

    def sum_hidden_states(middles: list[Tensor]) -> Tensor:
        rows = [torch.cat([left, middle, right]) for middle in middles]
        inputs = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        row_lengths = torch.tensor([len(row) for row in rows], device=embeddings.device)
        mask = torch.arange(inputs.shape[1], device=embeddings.device) < row_lengths[:, None]
        with device_config.autocast():
            states = teacher.compute_hidden_states({"inputs_embeds": inputs, "attention_mask": mask.long()})
        return (states.float() * mask[..., None]).sum(1)

    drifts = torch.zeros(len(pieces))
    lengths = [len(token_ids) + 2 * _CONTEXT_TOKENS for token_ids in piece_ids]
    with track_progress("scoring phrases and terms", len(pieces)) as advance:
        for batch in batch_by_length(lengths, tokens=device_config.batch_tokens):
            original = [embeddings[piece_ids[index]] for index in batch]
            merged = [rows.mean(0, keepdim=True) for rows in original]
            similarities = torch.cosine_similarity(sum_hidden_states(original), sum_hidden_states(merged))
            drifts[batch] = 1 - similarities.cpu()
            advance(len(batch))
    return drifts.clamp(min=1e-9).tolist()
