"""Sample the text windows in which the new tokens are trained."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from heapq import nsmallest
from itertools import cycle, islice

from vocabkit.adaptation.context import AdaptationContext, NewTokens
from vocabkit.adaptation.data.corpus import Window
from vocabkit.adaptation.data.lexicon import filter_words_by_tokens, frame_word, generate_token_windows
from vocabkit.morphology.glossing import Explanation
from vocabkit.morphology.word_formation import load_plain_words, load_real_words, load_research_words

_SYNTHETIC_WORD_WINDOWS = 6_000
_DRUG_WINDOWS = 4_800
_WINDOWS_PER_LISTED_WORD = 3
_WINDOWS_PER_UNSEEN_TOKEN = 4
_REAL_WORD_WEIGHT = 8  # the sampling weight of real words, which are the only ones that the teacher knows
# A token with a target from the lexicon or glossary needs fewer corpus windows.
_SUPERVISED_TOKEN_DIVISOR = 10


def sample_windows(context: AdaptationContext) -> list[Window]:
    """Return windows from the lexicon and the corpus, and synthetic ones for tokens that are in neither."""
    recipe = context.recipe
    if recipe.init not in ("meaning", "distill"):
        return []
    windows = []
    if recipe.uses_lexicon:
        windows += _sample_synthetic_word_windows(context)
        if not recipe.protects_head:
            windows += _sample_listed_word_windows(context)
    return windows + _sample_corpus_windows(context) + _generate_fallback_windows(context)


def sample_synthetic_words(
    context: AdaptationContext, words: Sequence[Explanation], count: int, rng: random.Random
) -> list[Explanation]:
    """Sample up to `count` of the `words` that contain new tokens, oversampling rare morphemes."""
    new_ids = set(context.new_tokens.ids)
    if not new_ids:  # only the layers are trained
        return rng.sample(words, min(count, len(words)))
    token_meanings = context.new_tokens.meanings
    word_meanings = [
        [token_meanings.get(token_id, token_id) for token_id in ids if token_id in new_ids]
        for ids in context.student.vocabulary.encode([explanation.word for explanation in words])
    ]
    frequencies = Counter(meaning for meanings in word_meanings for meaning in meanings)
    weights = {}
    for index, meanings in enumerate(word_meanings):
        if meanings:
            factor = _REAL_WORD_WEIGHT if words[index].word in load_real_words() else 1
            weights[index] = factor * sum(frequencies[meaning] ** -0.5 for meaning in meanings)
    # The smallest exponential variates are a weighted sample without replacement.
    indices = nsmallest(count, weights, key=lambda index: rng.expovariate(weights[index]))
    return [words[index] for index in indices]


def _sample_synthetic_word_windows(context: AdaptationContext) -> list[Window]:
    rng = context.create_rng("coined")
    words, count = context.data.synthetic_words, _SYNTHETIC_WORD_WINDOWS
    if context.recipe.trains_only_vectors:  # `DrugClasses` trains the drug names
        words = [explanation for explanation in words if not explanation.is_drug]
    else:
        count += _DRUG_WINDOWS
    words = sample_synthetic_words(context, words, context.recipe.scale_count(count), rng)
    return [frame_word(explanation.word, rng, is_drug=explanation.is_drug) for explanation in words]


def _sample_listed_word_windows(context: AdaptationContext) -> list[Window]:
    rng = context.create_rng("listed")
    listed_words = load_research_words().union(load_plain_words())
    words = filter_words_by_tokens(context.student.vocabulary, context.new_tokens.ids, listed_words)
    words = words or sorted(load_plain_words())
    rng.shuffle(words)
    count = round(_WINDOWS_PER_LISTED_WORD * context.recipe.scale * len(words))
    return [frame_word(word, rng) for word in islice(cycle(words), count)]


def _sample_corpus_windows(context: AdaptationContext) -> list[Window]:
    recipe, tokens = context.recipe, context.new_tokens
    if tokens.occurrences is None:
        return []
    seen_ids = set(tokens.ids).difference(tokens.unseen_ids, tokens.abbreviations)
    supervised_ids = _get_supervised_ids(tokens)
    token_count = len(seen_ids - supervised_ids) + len(seen_ids & supervised_ids) // _SUPERVISED_TOKEN_DIVISOR
    count = min(round(recipe.windows_per_token * token_count), recipe.settings.max_examples)
    return tokens.occurrences.sample_windows(count, recipe.context_sizes, context.create_rng("corpus"))


def _generate_fallback_windows(context: AdaptationContext) -> list[Window]:
    tokens = context.new_tokens
    supervised_ids = _get_supervised_ids(tokens)
    unseen_ids = tokens.unseen_ids if tokens.occurrences else tokens.ids
    token_ids = [token_id for token_id in unseen_ids if token_id not in supervised_ids]
    windows_per_token = math.ceil(_WINDOWS_PER_UNSEEN_TOKEN * context.recipe.scale)
    return generate_token_windows(
        context.student.vocabulary, token_ids, windows_per_token, context.create_rng("rest")
    )


def _get_supervised_ids(tokens: NewTokens) -> set[int]:
    """Return the tokens that another objective trains, and that distillation would only hold back."""
    return {*tokens.lexicon_ids, *tokens.glossary_ids, *tokens.abbreviations}
