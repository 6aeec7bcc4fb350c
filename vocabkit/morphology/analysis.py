"""The morphological analyzer: a beam search over the ways to cover a word with morphemes.

The grammar is a parameter. A gloss must be correct, so `glossing.StrictGrammar` rejects most words. Token
selection needs probable boundaries in every word, which `likelihood.ProbabilisticGrammar` gives.
"""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Protocol

from vocabkit.morphology.affix_lists import Form, LexiconEntry
from vocabkit.morphology.wording import Morph

MAX_ANALYZED_LENGTH = 60

Parse = tuple[float, tuple[Morph, ...]]  # score, morphemes

_INFLECTIONS = ("a", "e", "i", "is", "os", "es", "s", "ied", "ified")
# These lose their e before another suffix: ulcer + at + ed, prop + an + ol.
_CLIPPABLE_SUFFIXES = ("ate", "ize", "ise", "ure", "ane", "ene", "yne")


class Grammar(Protocol):
    """Decides which morphemes may continue a parse, and scores them."""

    beam_size: int

    def extend_parses(
        self, word: str, start: int, parses: Sequence[Parse], matches: list[Morph]
    ) -> Iterable[tuple[int, Parse]]:
        """Extend `parses` of `word[:start]` by one of `matches` or by a stem. Yield each with its end."""


class Analyzer:
    """Parses words into the given forms and the built-in inflections.

    Attributes:
        morphs: The morphemes with each surface form.
    """

    def __init__(self, forms: Iterable[tuple[Form, LexiconEntry]]) -> None:
        self.morphs: dict[str, list[Morph]] = {text: [Morph(text, "inflection")] for text in _INFLECTIONS}
        for form, entry in forms:
            self.morphs.setdefault(form.text, []).append(Morph(form.text, form.kind, entry))
            if form.kind == "suffix" and form.text in _CLIPPABLE_SUFFIXES:
                self.morphs.setdefault(form.text[:-1], []).append(Morph(form.text[:-1], "suffix", entry))

    def parse_word(self, word: str, grammar: Grammar, context: tuple[Morph, ...] = ()) -> list[Parse]:
        """Return the parses of the lower-case `word` after the morphemes `context`, best first."""
        length, get_morphs = len(word), self.morphs.get
        chart: list[list[Parse]] = [[(0.0, context)], *([] for _ in word)]
        for start in range(length):
            if beam := _prune_beam(chart[start], grammar.beam_size):
                ends = range(start + 1, length + 1)
                matches = [morph for end in ends for morph in get_morphs(word[start:end], ())]
                for end, parse in grammar.extend_parses(word, start, beam, matches):
                    chart[end].append(parse)
        return _prune_beam(chart[length], grammar.beam_size)


def _prune_beam(parses: list[Parse], beam_size: int) -> list[Parse]:
    return sorted(parses, key=itemgetter(0), reverse=True)[:beam_size]
