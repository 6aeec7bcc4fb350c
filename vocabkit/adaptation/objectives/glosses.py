"""Train new tokens toward both the teacher's vector for a word and the word's meaning.

The target for a passage interpolates between the teacher's vectors for the passage (`severe nephralgia`) and
for its glossed version (`severe kidney pain`). A more reliable gloss gets more weight.
"""

import random
from collections.abc import Sequence
from itertools import chain, cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vocabkit.abbreviations import Expander
from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import Window
from vocabkit.adaptation.data.lexicon import MeaningLookup, WordMeaning, find_real_opposites, frame_word
from vocabkit.adaptation.encoding import TokenizedTexts, encode_texts, get_training_roles
from vocabkit.adaptation.objectives.base import Objective, compute_relative_error, create_epoch_batches
from vocabkit.models.encoder import Encoder

EPOCH_COUNT = 2
# The remaining weight goes to the letters, which distinguish `SCA1` from `SCA2` and match abbreviated names.
LONG_FORM_WEIGHT = 0.85
_EXAMPLES_PER_ABBREVIATION = 3


class GlossExample(NamedTuple):
    """A text, the same text with a word replaced by its gloss, and that version's weight in the target."""

    text: str
    glossed_text: str
    gloss_weight: float


class _GlossObjective(Objective[list[int]]):
    """Minimizes the distance between the student's vector for each example and its target."""

    def set_examples(
        self, context: AdaptationContext, examples: Sequence[GlossExample], rng: random.Random
    ) -> None:
        """Tokenize `examples`, compute their targets, and set `batches`."""
        self._texts = TokenizedTexts(context.student, [example.text for example in examples])
        self._targets = compute_gloss_targets(context.teacher, examples)[0] if examples else torch.empty(0)
        self.batches = create_epoch_batches(self._texts.lengths, rng, context.student.device, EPOCH_COUNT)

    def compute_loss(self, batch: list[int]) -> Tensor:
        return compute_relative_error(self._texts.encode(batch), self._targets[batch])


class Glosses(_GlossObjective):
    """Trains on the windows whose middle word has a known meaning."""

    def __init__(self, context: AdaptationContext, windows: Sequence[Window]) -> None:
        data, rng = context.data, context.create_rng("glosses")
        if context.recipe.trains_only_vectors:  # `Opposites` trains these words
            opposites = set(chain.from_iterable(find_real_opposites(data.synthetic_words)))
            windows = [window for window in windows if window.middle not in opposites]
        lookup = MeaningLookup(data.synthetic_words)
        # An abbreviation in the context has a new token too, so the target must contain its long form.
        short_forms = context.new_tokens.abbreviations.values()
        expander = Expander({short_form: data.abbreviations[short_form] for short_form in short_forms})
        examples = []
        for window in windows:
            if meaning := lookup.find_meaning(window.middle):
                example = create_gloss_example(window, meaning, rng)
                examples.append(example._replace(glossed_text=expander.expand(example.glossed_text)))
        self.set_examples(context, examples, rng)


class Abbreviations(_GlossObjective):
    """Trains each abbreviation toward its long form: once alone, and then in synthetic contexts."""

    def __init__(self, context: AdaptationContext, windows: Sequence[Window]) -> None:
        rng = context.create_rng("abbreviations")
        long_forms, tokens = context.data.abbreviations, context.new_tokens
        short_forms = list(tokens.abbreviations.values() if tokens.ids else long_forms)
        framed_count = round(max(_EXAMPLES_PER_ABBREVIATION * context.recipe.scale - 1, 0) * len(short_forms))
        windows = [Window("", short_form, "") for short_form in short_forms]
        windows += [frame_word(short_form, rng) for short_form in islice(cycle(short_forms), framed_count)]
        examples = [
            GlossExample(window.to_text(), window.to_text(long_forms[window.middle]), LONG_FORM_WEIGHT)
            for window in windows
        ]
        self.set_examples(context, examples, rng)


def create_gloss_example(window: Window, meaning: WordMeaning | None, rng: random.Random) -> GlossExample:
    """Replace the middle word of `window` with one of its glosses. The first gloss has double probability."""
    if meaning is None:
        return GlossExample(window.to_text(), window.to_text(), 0.0)
    gloss = rng.choice([meaning.glosses[0], *meaning.glosses])
    glossed_text = window.to_text(window.middle.replace(meaning.word, gloss))
    return GlossExample(window.to_text(), glossed_text, meaning.gloss_weight)


def compute_gloss_targets(teacher: Encoder, examples: Sequence[GlossExample]) -> tuple[Tensor, Tensor]:
    """Return the target vector of each example, and the teacher's vector for its unglossed text."""
    # Pad to a multiple of the role count, so that both versions of an example get the same role.
    padding = examples[: len(examples) % len(get_training_roles(teacher))]
    texts, glossed_texts, weights = zip(*examples, *padding, strict=True)
    original, glossed = encode_texts(teacher, [*texts, *glossed_texts], "encoding glosses").chunk(2)
    directions = functional.normalize(original.lerp(glossed, original.new_tensor(weights)[:, None]))
    targets = directions * original.norm(dim=1, keepdim=True)
    return targets[: len(examples)], original[: len(examples)]
