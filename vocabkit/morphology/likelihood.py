"""The posterior probability of each morpheme in any word, for token selection.

A word is prefixes and linked roots, then a stem, then suffixes. The probability of a parse is proportional
to exp(-cost): `nephrolithiasis` is cheapest as nephr/o and -lithiasis, and `otter` as one unknown stem. The
costs and rewards were fitted by coordinate descent to Wiktionary's analyses of words that look biomedical.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import exp, inf, log
from typing import Literal, NamedTuple

from vocabkit.morphology.affix_lists import VOWELS, Form, LexiconEntry
from vocabkit.morphology.analysis import Analyzer, Parse
from vocabkit.morphology.lexicon import Lexicon
from vocabkit.morphology.word_formation import get_productivity, load_weak_suffixes
from vocabkit.morphology.wording import Morph

Span = tuple[int, int]
# A linked root has its vowel (nephro). A clipped word or suffix lost its ending to the next (activat-ion).
Role = Literal["prefix", "linked", "root", "word", "clipped", "suffix", "plural", "unknown"]

LINKED_REWARD = 0.9
ROOT_REWARD = 0.1

# The state is the kind of the last morpheme. A bound stem must be followed by a vowel.
_START, _PREFIX, _LINKED, _BOUND, _FREE, _UNKNOWN, _END = range(7)
# For each kind of morpheme, the transition cost from each state that it may follow.
_TO_PREFIX = {_START: 0.0, _PREFIX: -1.2, _LINKED: -0.2, _FREE: 5.0}
_TO_STEM = {_START: 0.0, _PREFIX: -2.6, _LINKED: -1.6, _BOUND: 2.0, _FREE: -4.3, _UNKNOWN: -1.4}
_TO_SUFFIX = {_PREFIX: -1.2, _LINKED: -0.8, _BOUND: 0.0, _FREE: -2.0, _UNKNOWN: -0.5}
_TO_UNKNOWN = {_START: 0.0, _PREFIX: 0.1, _LINKED: 1.5}
# An unknown stem most often extends to the end of the word.
_TO_END = {_LINKED: 4.0, _BOUND: 4.0, _FREE: 0.0, _UNKNOWN: -1.0, _END: 0.0}

_CLIPPABLE_ENDINGS = ("e", "y", "a", "um", "us", "is", "ia")
_DERIVED_ENDINGS = ("al", "ar", "ic", "ive", "ion", "er", "or", "ed", "ing", "ist", "ly", "ous", "ity", "ism")
_MIN_PRODUCTIVE_WEIGHT = 25
_MIN_PROBABILITY = 0.02
_ROOT_CONTEXT = (Morph("", "root"),)


class MorphemeRule(NamedTuple):
    """One interpretation of a substring.

    Attributes:
        role: Its function in the word.
        cost: Its negative log weight.
        reward: The probability that a dictionary lists it as a morpheme with exactly this surface form.
        transitions: The additional cost after each state that it may follow.
        state: The state after it.
        entry: Its lexicon entry, if it has one.
    """

    role: Role
    cost: float
    reward: float
    transitions: dict[int, float]
    state: int
    entry: LexiconEntry | None = None


class SpanPosterior(NamedTuple):
    """The probability that `word[start:end]` is a morpheme under `rule`."""

    start: int
    end: int
    rule: MorphemeRule
    probability: float


class _UnknownStem(Morph):
    """A stem that is in no word list."""


_UNREACHABLE_RULE = MorphemeRule("unknown", 0.0, 0.0, {}, _END)
_PLURAL_RULE = MorphemeRule("plural", -1.8, 1.0, {_FREE: 0.0, _UNKNOWN: -1.0}, _END)


class ProbabilisticGrammar:
    """A weighted finite-state grammar over a lexicon and lists of free words.

    Args:
        lexicon: The bound morphemes.
        words: Common free words.
        rare_words: Free words that may be misspellings, and cost more.
        base_words: Free words that are known to take affixes, and cost less.
    """

    beam_size = 10

    def __init__(
        self,
        lexicon: Lexicon,
        words: Iterable[str] = (),
        rare_words: Iterable[str] = (),
        base_words: Iterable[str] = (),
    ) -> None:
        self._affix_rules: dict[tuple[str, str], MorphemeRule] = {}
        for form, entry in lexicon.forms.items():
            self._affix_rules.setdefault((form.text, form.kind), _create_affix_rule(form, entry))
        clipped_forms = self._add_clipped_suffixes()
        self._analyzer = Analyzer((lexicon.forms | clipped_forms).items())
        self._affix_rules["", "root"] = MorphemeRule("linked", 0.0, 0.0, {}, _LINKED)
        self._affix_rules["s", "inflection"] = self._affix_rules["es", "inflection"] = _PLURAL_RULE
        groups = ((-2.0, base_words), (0.0, words), (0.3, rare_words))
        self._stem_rules = _create_stem_rules([(cost, word) for cost, group in groups for word in group])

    def compute_posteriors(self, word: str, *, after_root: bool = False) -> list[SpanPosterior]:
        """Return the probable morphemes of a lower-case word, or with `after_root` of a word's remainder."""
        context = _ROOT_CONTEXT if after_root else ()
        parses = self._analyzer.parse_word(word, self, context)
        total = sum(exp(score) for score, _ in parses)
        posteriors: dict[tuple[int, int, Role], SpanPosterior] = {}
        for score, morphs in parses:
            end = 0
            for morph in morphs[len(context) :]:
                start, end = end, end + len(morph.text)
                rule = self._get_rule(morph)
                if rule.role == "unknown" and word[end:] in ("", "s"):
                    rule = rule._replace(reward=0.8)
                key = (start, end, rule.role)
                previous = posteriors[key].probability if key in posteriors else 0.0
                posteriors[key] = SpanPosterior(start, end, rule, previous + exp(score) / total)
        return [posterior for posterior in posteriors.values() if posterior.probability > _MIN_PROBABILITY]

    def extend_parses(
        self, word: str, start: int, parses: Sequence[Parse], matches: list[Morph]
    ) -> Iterator[tuple[int, Parse]]:
        states = [self._get_rule(morphs[-1]).state if morphs else _START for _, morphs in parses]
        texts = [word[start:end] for end in range(start + 3, len(word) + 1)]
        # A word is not a morpheme of itself, unless it follows a root.
        stems = [
            Morph(text, "stem")
            for text in texts
            if text in self._stem_rules and (text != word or states[0] != _START)
        ]
        if not _TO_UNKNOWN.keys().isdisjoint(states):
            stems += [_UnknownStem(text, "stem") for text in texts]
        for morph in (*matches, *stems):
            rule, end = self._get_rule(morph), start + len(morph.text)
            cost = rule.cost
            if end == len(word):
                cost += _TO_END.get(rule.state, inf)
            elif rule.state == _END:
                continue
            if cost == inf or (rule is _PLURAL_RULE and not _takes_plural(word[:start], morph.text)):
                continue
            for state, (score, morphs) in zip(states, parses, strict=True):
                if state in rule.transitions and (state != _BOUND or word[start] in VOWELS):
                    yield end, (score - cost - rule.transitions[state], (*morphs, morph))

    def _get_rule(self, morph: Morph) -> MorphemeRule:
        text, kind, _ = morph
        if kind != "stem":
            return self._affix_rules.get((text, kind), _UNREACHABLE_RULE)
        if isinstance(morph, _UnknownStem):
            return _create_unknown_rule(len(text), text[-1] == "o")
        return self._stem_rules[text]

    def _add_clipped_suffixes(self) -> dict[Form, LexiconEntry]:
        """Add a rule for each suffix without its ending, and return the new forms."""
        forms = {}
        for (text, _), rule in list(self._affix_rules.items()):
            if rule.role != "suffix" or rule.entry is None:
                continue
            for stem in _clip_endings(text, min_length=2):
                if (stem, "suffix") not in self._affix_rules:
                    cost = rule.cost - 2.2 + 0.8 * len(stem) - 0.71 * len(text)
                    clipped_rule = rule._replace(role="clipped", cost=cost, reward=0.0, state=_BOUND)
                    self._affix_rules[stem, "suffix"] = clipped_rule
                    forms[Form(stem, "suffix")] = rule.entry
        return forms


def compute_span_rewards(posteriors: Iterable[SpanPosterior]) -> dict[Span, float]:
    """Return the probability that each span is a dictionary morpheme. The span of any plural is its `s`."""
    rewards: dict[Span, float] = {}
    for start, end, rule, probability in posteriors:
        span = (end - 1 if rule.role == "plural" else start, end)
        rewards[span] = rewards.get(span, 0.0) + probability * rule.reward
    return rewards


def _create_affix_rule(form: Form, entry: LexiconEntry) -> MorphemeRule:
    text, length = form.text, len(form.text)
    productivity = get_productivity(entry.forms[0] if form.rule and form.kind == "suffix" else form)
    cost = 1.2 * (length == 1) - 0.3 * log(productivity)
    if form.kind == "prefix":
        return MorphemeRule("prefix", cost + 5.0 + 0.42 * length, 1.0, _TO_PREFIX, _PREFIX, entry)
    if form.kind == "root" and (form.rule or text[-1] in "oy"):
        return MorphemeRule("linked", cost + 5.5 + 0.37 * length, LINKED_REWARD, _TO_STEM, _LINKED, entry)
    if form.kind == "root":
        cost = cost + 5.3 + 0.5 * length + 0.6 * (length < 4)
        return MorphemeRule("root", cost, ROOT_REWARD, _TO_STEM, _BOUND, entry)
    if form.rule:
        reward = 1.0 if text[-1] == "s" else 0.0
        return MorphemeRule("plural", cost - 0.5 + 0.7 * length, reward, _TO_SUFFIX, _END, entry)
    if text in ("s", "es"):
        return _UNREACHABLE_RULE
    cost = cost + 4.5 + 0.71 * length
    if text in load_weak_suffixes():
        return MorphemeRule("suffix", cost + 1.0, 0.2, _TO_SUFFIX, _FREE, entry)
    reward = 1.0 if productivity >= _MIN_PRODUCTIVE_WEIGHT else 0.8
    return MorphemeRule("suffix", cost, reward, _TO_SUFFIX, _FREE, entry)


def _create_stem_rules(words: Sequence[tuple[float, str]]) -> dict[str, MorphemeRule]:
    """Return the rules of free words and of their clipped stems, from `(cost offset, word)` pairs."""
    rules: dict[str, MorphemeRule] = {}
    for offset, word in words:
        is_derived = len(word) > 5 and word.endswith(_DERIVED_ENDINGS)
        cost = 5.8 + 0.72 * len(word) + 1.7 * is_derived + 4.5 * (len(word) == 3)
        rules.setdefault(
            word, MorphemeRule("word", offset + cost, 0.6 if is_derived else 0.8, _TO_STEM, _FREE)
        )
    for offset, word in words:
        for stem in _clip_endings(word, min_length=3):
            if stem not in rules:
                cost = offset + 4.2 + 0.7 * len(stem) + 2.0 * (len(stem) == 3)
                rules[stem] = MorphemeRule("clipped", cost, 0.0, _TO_STEM, _BOUND)
    return rules


@cache
def _create_unknown_rule(length: int, ends_in_o: bool) -> MorphemeRule:
    cost = 2.5 + 1.3 * length - 0.3 * ends_in_o
    return MorphemeRule("unknown", cost, 0.7 if ends_in_o else 0.28, _TO_UNKNOWN, _UNKNOWN)


def _takes_plural(word: str, ending: str) -> bool:
    return word.endswith(("s", "x", "h")) if ending == "es" else not word.endswith(("s", "u", "i"))


def _clip_endings(word: str, min_length: int) -> list[str]:
    stems = (word.removesuffix(ending) for ending in _CLIPPABLE_ENDINGS)
    return [stem for stem in stems if min_length <= len(stem) < len(word)]
