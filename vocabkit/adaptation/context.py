"""The recipe, the data and the models that the steps of `adapt` share."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from vocabkit.adaptation.data.corpus import CorpusSample, OccurrenceIndex, sample_corpus
from vocabkit.adaptation.data.glossary import (
    GlossarySplit,
    has_positives,
    select_abbreviations,
    split_glossary,
)
from vocabkit.adaptation.data.lexicon import generate_training_words
from vocabkit.adaptation.settings import AdaptSettings, Init
from vocabkit.corpus import Corpus
from vocabkit.errors import VocabkitError
from vocabkit.models.config import TASK_HEADS
from vocabkit.models.encoder import Encoder
from vocabkit.morphology.glossing import Explanation
from vocabkit.morphology.word_formation import load_plain_words, load_real_words, load_research_words
from vocabkit.terminology import Terminology
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection.morphemes import infer_token_meanings, tokenize_with_offsets

# Training amounts are tuned for MiniLM. A larger model gets less, by the square root of its parameter count.
_REFERENCE_PARAMETER_COUNT = 11e6
_WINDOWS_PER_TOKEN = 12
_CONTEXT_SIZES = (4, 8, 16, 32)
_SMALL_HIDDEN_SIZE = 256

_MIN_WORD_COVERAGE = 0.75  # the fraction of a word's letters that a token needs to represent that word


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What one run of `adapt` does.

    Attributes:
        settings: The settings, with `init` resolved.
        init: The resolved `settings.init`.
        scale: The multiplier of training amounts, from `settings.effort` and the model's size.
        has_glossary: Whether a glossary was given.
        uses_lexicon: Whether tokens and synthetic words come from the built-in lexicon.
        trains_layers: Whether the layers are trained as well as the new embeddings.
        trains_only_vectors: Whether meanings are trained into a model whose only output is a vector. Any
            other model must also preserve its own outputs.
        protects_head: Whether the tokenization of common words must not change, since a task head needs it.
        allows_phrases: Whether tokens may span words. They would hide a tagger's word boundaries.
        windows_per_token: The average number of corpus windows per new token.
        context_sizes: The candidate numbers of context tokens in a corpus window.
    """

    settings: AdaptSettings
    init: Init
    scale: float
    has_glossary: bool
    uses_lexicon: bool
    trains_layers: bool
    trains_only_vectors: bool
    protects_head: bool
    allows_phrases: bool
    windows_per_token: float
    context_sizes: tuple[int, ...]

    def scale_count(self, count: int) -> int:
        """Return the training amount `count` times `scale`, and at least 1."""
        return round(count * self.scale) + 1


def create_recipe(
    settings: AdaptSettings, encoder: Encoder, *, has_corpus: bool, has_vocab: bool, has_glossary: bool
) -> Recipe:
    """Resolve `settings` for `encoder` and the given inputs.

    Raises:
        VocabkitError: A setting conflicts with the inputs or with the model's head.
    """
    output_type = encoder.output_type
    has_task_head = output_type in TASK_HEADS
    if settings.search and has_task_head:
        raise VocabkitError(
            f"{encoder.name}: gives labels or scores, and --search needs a model that gives vectors"
        )
    settings = settings.resolve_init(
        has_corpus=has_corpus,
        has_vocab=has_vocab,
        has_head=has_task_head,
        has_glossary=has_glossary,
        is_masked_lm=output_type == "masked_lm",
    )
    assert settings.init is not None

    parameter_count = sum(weight.numel() for weight in encoder.model.base_model.parameters())
    parameter_count -= encoder.embeddings.numel()
    scale = settings.effort * min((_REFERENCE_PARAMETER_COUNT / parameter_count) ** 0.5, 1.0)

    windows_per_token = _WINDOWS_PER_TOKEN * scale
    context_sizes: tuple[int, ...] = _CONTEXT_SIZES
    if output_type == "masked_lm":  # errors concentrate next to a new token, so short windows teach most
        is_small = encoder.model.config.hidden_size <= _SMALL_HIDDEN_SIZE
        windows_per_token = settings.effort * (56 if is_small else 7)
        context_sizes = (5,) if is_small else (6,)

    trains_meanings = settings.init == "meaning"
    has_other_token_source = settings.init == "context" or has_vocab or settings.shorten or settings.search
    return Recipe(
        settings=settings,
        init=settings.init,
        scale=scale,
        has_glossary=has_glossary,
        uses_lexicon=trains_meanings or not has_other_token_source,
        trains_layers=settings.train == "all",
        trains_only_vectors=trains_meanings and output_type in ("sentence_vector", "encoder"),
        protects_head=has_task_head and not trains_meanings,
        allows_phrases=output_type not in ("token_logits", "spans"),
        windows_per_token=settings.examples or windows_per_token,
        context_sizes=(settings.window,) if settings.window else context_sizes,
    )


@dataclass(frozen=True)
class AdaptationData:
    """The training data of one run.

    Attributes:
        corpus: The sampled documents. There are none without a corpus.
        glossary: The glossary's concepts. There are none without a glossary.
        synthetic_words: Medical words that were generated from the lexicon, with their meanings.
        abbreviations: The long form of each unambiguous abbreviation.
    """

    corpus: CorpusSample
    glossary: GlossarySplit
    synthetic_words: Sequence[Explanation]
    abbreviations: Mapping[str, str]


@dataclass(frozen=True)
class NewTokens:
    """What each new token represents, and where it occurs. Tokens are identified by their ids.

    Attributes:
        ids: All new tokens.
        meanings: For a token that consists of morphemes, the meaning of each morpheme.
        words: For a token that covers most of a real word, that word: `biopsy` for `biops`.
        abbreviations: For a token that is an abbreviation, its short form.
        glossary_ids: The tokens in the names of concepts that have a synonym or a definition.
        occurrences: The corpus positions of all tokens except abbreviations. None without a corpus.
        unseen_ids: The tokens that the corpus lacks.
    """

    ids: list[int]
    meanings: Mapping[int, tuple[str, ...]]
    words: Mapping[int, str]
    abbreviations: Mapping[int, str]
    glossary_ids: frozenset[int]
    occurrences: OccurrenceIndex | None
    unseen_ids: Sequence[int]

    @property
    def lexicon_ids(self) -> set[int]:
        """The tokens whose meaning the lexicon provides."""
        return self.meanings.keys() | self.words.keys()

    @property
    def group_ids(self) -> list[int]:
        """A group for each of `ids`. The spellings of one morpheme form a group that is updated together."""
        groups: dict[object, int] = {}
        return [
            groups.setdefault(self.meanings.get(token_id, token_id), len(groups)) for token_id in self.ids
        ]


@dataclass(frozen=True)
class AdaptationContext:
    """The input of every step that follows token selection.

    Attributes:
        recipe: What the run does.
        data: The training data.
        teacher: The original model, which never changes.
        student: The model with the new vocabulary.
        new_tokens: The tokens of `student` that `teacher` lacks.
    """

    recipe: Recipe
    data: AdaptationData
    teacher: Encoder
    student: Encoder
    new_tokens: NewTokens

    def create_rng(self, name: str) -> random.Random:
        """Return the generator of the step `name`, so that a change to one step leaves the others' draws."""
        return random.Random(f"{self.recipe.settings.seed} {name}")


def load_adaptation_data(
    recipe: Recipe, corpus: Corpus | None, terminology: Terminology | None
) -> AdaptationData:
    """Sample the corpus, split the glossary, and generate the words and abbreviations that `recipe` uses."""
    settings = recipe.settings
    sample = CorpusSample([], [], settings.min_documents)
    if corpus:
        sample = sample_corpus(corpus, settings.corpus_words, settings.min_documents, settings.seed)
    concepts = terminology.concepts if terminology else []
    glossary = split_glossary(concepts, settings.held_out, random.Random(settings.seed))
    return AdaptationData(
        corpus=sample,
        glossary=glossary,
        synthetic_words=generate_training_words(settings.effort) if recipe.uses_lexicon else [],
        abbreviations=select_abbreviations(sample, glossary.train) if recipe.trains_only_vectors else {},
    )


def describe_new_tokens(vocabulary: Vocabulary, new_ids: list[int], data: AdaptationData) -> NewTokens:
    """Find what each of `new_ids` represents in `data`."""
    new_id_set = set(new_ids)
    short_forms = list(reversed(list(data.abbreviations)))  # so that the first one of a token has priority
    abbreviations = {
        ids[0]: short_form
        for short_form, ids in zip(short_forms, vocabulary.encode(short_forms), strict=True)
        if len(ids) == 1 and ids[0] in new_id_set
    }
    other_ids = [token_id for token_id in new_ids if token_id not in abbreviations]

    real_words = map_tokens_to_words(vocabulary) if data.synthetic_words else {}
    words = {token_id: real_words[token_id] for token_id in other_ids if token_id in real_words}
    plain_word_ids = {
        token_id
        for token_id, word in words.items()
        if word in load_plain_words() and word == vocabulary.pieces[token_id]
    }
    morpheme_ids = [token_id for token_id in other_ids if token_id not in plain_word_ids]

    names = [name for concept in data.glossary.train if has_positives(concept) for name in concept.names]
    sentences = data.corpus.train_sentences
    occurrences, unseen_ids = None, []
    if sentences and other_ids:
        occurrences = OccurrenceIndex(sentences, vocabulary, other_ids)
        unseen_ids = [
            token_id for token_id, count in zip(other_ids, occurrences.counts, strict=True) if not count
        ]
    return NewTokens(
        ids=new_ids,
        meanings=infer_token_meanings(vocabulary, morpheme_ids, data.synthetic_words),
        words=words,
        abbreviations=abbreviations,
        glossary_ids=frozenset(new_id_set.intersection(chain.from_iterable(vocabulary.encode(names)))),
        occurrences=occurrences,
        unseen_ids=unseen_ids,
    )


def map_tokens_to_words(vocabulary: Vocabulary) -> dict[int, str]:
    """Return, by token id, the real word that it mostly covers. Listed and short words have priority."""
    listed_words = load_research_words().union(load_plain_words())
    words = sorted(
        load_real_words(), key=lambda word: (word not in listed_words, len(word), word), reverse=True
    )
    return {
        tokens[0].id: word
        for word, tokens in zip(words, tokenize_with_offsets(vocabulary, words), strict=True)
        if tokens and tokens[0].end >= _MIN_WORD_COVERAGE * len(word)
    }
