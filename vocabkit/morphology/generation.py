"""The two generators of medical words, which serve different callers.

`generate_medical_words` gives `adapt` words and drug names with known meanings. It combines morphemes by
semantic class, so `nephr` takes `-ectomy` and `kal` takes `-emia`. Many of its words are real.

`MorphemeRecombiner` gives `inject` the words that a corpus lacks: `nephro` of `nephropathy` and `toxic` of
`cytotoxic` give `nephrotoxic`, and a piece that fits many such words also fits the real ones. These words
follow the corpus's frequencies, need no semantic classes, and have no meanings.

>>> glosses = {entry.word: entry.glosses[0] for entry in generate_medical_words(5000)}
>>> glosses["renal"], glosses["alopecia"]
('kidney', 'hair loss')
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from heapq import nsmallest
from itertools import pairwise
from typing import NamedTuple

from vocabkit.morphology.affix_lists import VOWELS, Form, LexiconEntry, derive_forms
from vocabkit.morphology.glossing import (
    Explanation,
    Glosser,
    create_explanation,
    list_drug_stems,
    split_around_stem,
)
from vocabkit.morphology.lexicon import DRUG, Lexicon, load_lexicon
from vocabkit.morphology.likelihood import SpanPosterior
from vocabkit.morphology.word_formation import (
    BODY,
    Pattern,
    get_productivity,
    load_patterns,
    load_simple_terms,
)
from vocabkit.morphology.wording import Morph, parse_senses

_REAL_WORD_WEIGHT = 1e6
_EXAMPLE_WEIGHT = 100.0
_PLAIN_WORD_WEIGHT = 30.0  # a root with a plain ending, so that a large sample contains every root
_VARIANT_WEIGHT = 0.15  # -aemia relative to -emia
_PLURAL_WEIGHT = 0.03
_COMPOUND_COUNT = 6000

# The naming rules for drugs exclude h, j, k, w and y.
_ONSETS = [*"bcdfgllmmnprrsttvz", "br", "cl", "dr", "fl", "pr", "tr"]
_CODAS = ["", "", "", "", "", "l", "m", "n", "r", "s", "x"]
_DRUG_ENDINGS = ("ine", "one", "ol", "ide", "ate", "il", "ime", "ene", "in", "an")

_Morphs = tuple[Morph, ...]
_WeightedWord = tuple[float, _Morphs]

# The fraction of words with each structure.
_HEAD_TAIL_RATIO = 0.2  # hyper + glycemia
_HEAD_WORD_RATIO = 0.22  # peri + orbital
_HEAD_ROOT_SUFFIX_RATIO = 0.15  # poly + arthr + itis
_ROOT_SUFFIX_RATIO = 0.3  # gastr + ectomy
_WORD_SUFFIX_RATIO = 0.13  # keratin + ase

_PLURAL_INTERVAL = 10
# `-ic` and `-ation` follow whole words far more often than bare roots.
_ENGLISH_SUFFIX_WEIGHT = 0.1
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def generate_medical_words(
    count: int, seed: int = 0, lexicon: Lexicon | None = None, drug_ratio: float = 0.2
) -> list[Explanation]:
    """Sample distinct words, weighted by plausibility.

    Args:
        count: Maximum number of words.
        seed: The random seed.
        lexicon: The morphemes. None loads the built-in lexicon. A user's list alone gives no words.
        drug_ratio: The fraction of `count` that are invented drug names.

    Returns:
        The words with their morphemes and glosses, in random order.
    """
    lexicon = lexicon or load_lexicon()
    rng = random.Random(seed)
    drug_names = _generate_drug_names(lexicon, round(count * drug_ratio), rng)
    candidates: dict[str, _WeightedWord] = {}
    for weight, morphs in _WordComposer(lexicon, rng).generate_candidates():
        word = "".join(morph.text for morph in morphs)
        if word not in drug_names:
            # Of two analyses of a word, the one with the longer root is correct: leukocyt + osis.
            best_weight, best_morphs = candidates.get(word, (0.0, morphs))
            candidates[word] = max(weight, best_weight), max(best_morphs, morphs, key=_get_max_root_length)
    # The smallest exponential draws are a weighted sample without replacement.
    sample = nsmallest(
        count - len(drug_names), candidates.values(), key=lambda word: rng.expovariate(word[0])
    )
    words = list(map(create_explanation, [*drug_names.values(), *(morphs for _, morphs in sample)]))
    rng.shuffle(words)
    return words


class _WordComposer:
    """Enumerates the words that the patterns allow, each with a sampling weight."""

    def __init__(self, lexicon: Lexicon, rng: random.Random) -> None:
        self._rng = rng
        self._glosser = Glosser(lexicon)
        self._examples = sorted({entry.example for entry in lexicon.entries if entry.classes != DRUG})
        self._affixes: dict[str, LexiconEntry] = {}
        self._heads_by_class: dict[str, dict[Morph, float]] = defaultdict(dict)
        for entry in lexicon.entries:
            self._index_entry(entry)

    def generate_candidates(self) -> Iterator[_WeightedWord]:
        if not self._heads_by_class["organ"]:  # a user's list has no semantic classes
            return
        terms = list(filter(None, map(self._glosser.find_morphs, sorted(load_simple_terms()))))
        adjectives = [term for term in terms if term[-1].entry and term[-1].entry.classes == "adjective"]
        for term in terms:
            yield _REAL_WORD_WEIGHT, term
        for morphs in map(self._glosser.find_morphs, self._examples):
            if morphs and all(morph.kind in ("prefix", "root", "suffix", "inflection") for morph in morphs):
                yield _EXAMPLE_WEIGHT, morphs
        for name, patterns in load_patterns().items():
            if name not in self._affixes:
                continue
            for pattern in patterns:
                if name.startswith("-"):
                    yield from self._apply_suffix(name, pattern)
                else:
                    yield from self._apply_prefix(name, pattern, adjectives)
        for quality, quality_weight in self._get_heads({"quality"}):
            for part, part_weight in self._get_heads({"part"}):
                if quality.kind == "root" and part.kind == "suffix":
                    yield 2 * quality_weight * part_weight, _join_morphs(quality, part)
        yield from self._generate_plain_words(adjectives)
        for fluid, fluid_weight in self._get_heads({"fluid"}):
            for organ, organ_weight in self._get_heads({"organ", "tube"}):
                yield fluid_weight * organ_weight / 4, _join_morphs(fluid, organ, self._get_suffix("-osis"))
        yield from self._generate_compounds(adjectives)

    def _index_entry(self, entry: LexiconEntry) -> None:
        kind = entry.forms[0].kind
        if kind != "root":
            self._affixes.setdefault(entry.name, entry)
        senses = parse_senses(entry.meaning, entry.classes) if entry.classes else ()
        for index, form in enumerate(form for form in entry.forms if not form.rule):
            morph = Morph(form.text, kind, entry)
            variant_weight = 0.5 if index else 1
            if kind == "suffix":
                self._heads_by_class[entry.name][morph] = variant_weight
            for name in (name for sense in senses for name in sense.classes):
                if kind == "root" or name in ("function", "quality", "part"):
                    self._heads_by_class[name][morph] = get_productivity(form) ** 0.6 * variant_weight

    def _generate_plain_words(self, adjectives: Sequence[_Morphs]) -> Iterator[_WeightedWord]:
        """Yield roots with plain endings, and adverbs. A site with a real adjective gets no other."""
        for name, endings, excluded in (
            ("sign", ("-ia", "-ic", "-ous"), set()),
            ("site", ("-al", "-ar"), {term[0].entry for term in adjectives}),
            ("action", ("-ion", "-ed", "-ing"), set()),
        ):
            for root, _ in self._get_heads({name}):
                if root.kind == "root" and root.entry not in excluded:
                    for ending in endings:
                        yield _PLAIN_WORD_WEIGHT, _join_morphs(root, self._get_suffix(ending))
        for term in adjectives:
            if term[-1].text == "al":
                yield 5.0, (*term, self._get_suffix("-ly"))

    def _apply_suffix(self, name: str, pattern: Pattern) -> Iterator[_WeightedWord]:
        for suffix, suffix_weight in self._get_suffix_variants(name):
            for head, head_weight in self._get_heads(pattern.classes):
                if not pattern.weight or head.kind == "suffix":
                    continue
                weight, morphs = pattern.weight * head_weight * suffix_weight, _join_morphs(head, suffix)
                yield weight, morphs
                if suffix.text[0] not in VOWELS and (linked_root := _find_irregular_link(head)):
                    yield weight, (linked_root, suffix)
                if suffix.text[-1] in "aemt" and not suffix.text.endswith("ia"):
                    yield weight * _PLURAL_WEIGHT, (*morphs, Morph("s", "inflection"))

    def _apply_prefix(
        self, name: str, pattern: Pattern, adjectives: Sequence[_Morphs]
    ) -> Iterator[_WeightedWord]:
        entry = self._affixes[name]
        endings = [ending for ending in pattern.endings if ending in self._affixes]
        tails: list[_WeightedWord] = []
        for head, head_weight in self._get_heads(pattern.classes):
            if head.kind == "suffix":
                tails.append((3 * head_weight, (head,)))
            elif head.kind == "root":
                for index, ending in enumerate(endings):
                    ending_weight = 0.1 if "adjective" in pattern.endings else 1 / (1 + index)
                    for suffix, suffix_weight in self._get_suffix_variants(ending):
                        weight = head_weight * suffix_weight * ending_weight
                        tails.append((weight, _join_morphs(head, suffix)))
        if "adjective" in pattern.endings:
            tails += [(1.5, term) for term in adjectives if term[0].classes & pattern.classes]
        for weight, tail in tails:
            text = entry.forms[0].text
            if text == "a" and tail[0].text[0] in f"{VOWELS}h":
                text = "an"
            elif text.endswith("o") and tail[0].text[0] == "o":
                text = text[:-1]
            yield pattern.weight * weight, (Morph(text, "prefix", entry), *tail)

    def _generate_compounds(self, adjectives: Sequence[_Morphs]) -> Iterator[_WeightedWord]:
        """Combine two body parts, as in `gastroenteritis` and `musculoskeletal`."""
        heads = [(morph, weight) for morph, weight in self._get_heads(BODY) if morph.kind == "root"]
        roots, weights = zip(*heads, strict=True)
        endings = [self._get_suffix(name) for name in ("-itis", "-pathy", "-ectomy", "-plasty", "-megaly")]
        anatomical = [term for term in adjectives if term[0].classes & {*BODY, "site"}]
        for _ in range(_COMPOUND_COUNT):
            first, second = self._rng.choices(roots, weights, k=2)
            adjective, modifier = self._rng.choices(anatomical, k=2)
            if first.entry != second.entry and adjective[0].entry != modifier[0].entry:
                yield 2.0, _join_morphs(first, second, self._rng.choice(endings))
                yield 2.0, (*_join_morphs(modifier[0], adjective[0]), *adjective[1:])

    def _get_heads(self, classes: Set[str]) -> list[tuple[Morph, float]]:
        weights: dict[Morph, float] = {}
        for name in sorted(classes):
            weights |= self._heads_by_class[name]
        return list(weights.items())

    def _get_suffix(self, name: str) -> Morph:
        return self._get_suffix_variants(name)[0][0]

    def _get_suffix_variants(self, name: str) -> list[tuple[Morph, float]]:
        """Return the weighted forms of a suffix, except those that only add a linking vowel (-otomy)."""
        entry = self._affixes[name]
        texts = [form.text for form in entry.forms]
        variants = [
            (text, _VARIANT_WEIGHT if index else 1.0)
            for index, text in enumerate(texts)
            if text[1:] not in texts
        ]
        variants += [(text, 0.6) for text in texts[1:] if text.startswith("a") and text[1:] in texts]
        variants += [(form.text, _PLURAL_WEIGHT) for form in derive_forms(Form(texts[0], "suffix"))]
        return [(Morph(text, "suffix", entry), weight) for text, weight in variants]


def _get_max_root_length(morphs: Sequence[Morph]) -> int:
    return max((len(morph.text) for morph in morphs if morph.kind == "root"), default=0)


def _find_irregular_link(root: Morph) -> Morph | None:
    """Return `root` with a listed linking vowel other than o, as in `cholelithiasis`."""
    texts = [form.text for form in root.entry.forms if form.text[:-1] == root.text] if root.entry else []
    return next((root._replace(text=text) for text in texts if text[-1] != "o"), None)


def _join_morphs(*morphs: Morph) -> _Morphs:
    """A root takes its linking vowel before a consonant or another root, and cardi + itis has one i."""
    joined = []
    for morph, following in pairwise(morphs):
        text = morph.text
        if morph.kind == "root" and following.text[0] not in (VOWELS if following.kind == "suffix" else "o"):
            if not text.endswith(("o", "chy", "aty")):
                text += "o"
        elif text[-1] == following.text[0] and len(text) > 3:
            text = text[:-1]
        joined.append(morph._replace(text=text))
    return (*joined, morphs[-1])


def _generate_drug_names(lexicon: Lexicon, count: int, rng: random.Random) -> dict[str, _Morphs]:
    """Combine each stem in turn with random syllables. Drop a name that accidentally ends in another stem."""
    stems = list_drug_stems(lexicon)
    if not stems:
        return {}
    final_stems = {stem.text for kind, stem in stems if kind == "suffix"}
    rng.shuffle(stems)
    names: dict[str, _Morphs] = {}
    for attempt in range(2 * count):
        kind, stem = stems[attempt % len(stems)]
        head = "" if kind == "prefix" else _generate_name_head(stem.text, rng)
        tail = "" if kind == "suffix" else _generate_name_tail(stem.text, rng)
        name = head + stem.text + tail
        longest_stem = next((name[start:] for start in range(len(name)) if name[start:] in final_stems), None)
        if longest_stem in (None, stem.text) and len(name) > 6 and len(names) < count:
            names[name] = split_around_stem(name, len(head), len(head + stem.text), stem)
    return names


def _generate_name_head(stem: str, rng: random.Random) -> str:
    syllable_count = rng.choice((1, 2, 2))
    text = "".join(rng.choice(_ONSETS) + rng.choice("aaeeiioou") for _ in range(syllable_count))
    if rng.random() < 0.25:
        text = rng.choice("aeiou") + text
    return text + rng.choice(_ONSETS if stem[0] in VOWELS else _CODAS)


def _generate_name_tail(stem: str, rng: random.Random) -> str:
    vowel = rng.choice("aeio")
    text = rng.choice(_ONSETS) if stem[-1] in VOWELS else vowel + rng.choice(_ONSETS)
    if len(stem) < 3:  # otherwise the name would be too short to keep
        text += rng.choice("aeio") + rng.choice(_ONSETS)
    return text + rng.choice(_DRUG_ENDINGS)


class SyntheticWord(NamedTuple):
    """The word `head + tail`. `head` may be empty, and `lost_vowel` says that it dropped a linking vowel."""

    head: str
    lost_vowel: bool
    tail: str


class MorphemeRecombiner:
    """Counts the morphemes of real words, and recombines them in the same proportions.

    Attributes:
        free_words: The weight of each word that takes affixes. The caller fills it.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self.free_words: dict[str, float] = {}
        self._linked_roots = {form.text for form in lexicon.forms if form.rule == "linked"}
        self._heads: dict[str, float] = {}
        self._suffixes: dict[str, float] = {}
        self._tails: dict[str, float] = defaultdict(float)
        for form in lexicon.forms:
            if form.kind == "prefix" or form.rule == "linked":
                self._heads[form.text] = get_productivity(form)
            elif form.kind == "suffix" and not form.rule:
                self._suffixes[form.text] = get_productivity(form)

    def add_word(self, word: str, weight: float, posteriors: Iterable[SpanPosterior]) -> None:
        """Count the morphemes of a real word."""
        for start, end, rule, probability in posteriors:
            text = word[start:end] + "o" if rule.role == "root" else word[start:end]
            if rule.role == "suffix":
                self._suffixes[text] += probability * weight
            elif rule.role in ("prefix", "linked", "root") and text in self._heads:
                self._heads[text] += probability * weight
                if start == 0 and probability > 0.5 and len(word) - end > 3:
                    self._tails[word[end:]] += weight

    def generate_words(self, count: int) -> Iterator[SyntheticWord]:
        """Yield about `count` words, deterministically."""
        roots = {head: weight for head, weight in self._heads.items() if head in self._linked_roots}
        root_suffixes = {
            suffix: weight * _ENGLISH_SUFFIX_WEIGHT if len(suffix) <= 3 or suffix.endswith("ion") else weight
            for suffix, weight in self._suffixes.items()
        }
        word_suffixes = {suffix: weight for suffix, weight in self._suffixes.items() if suffix[0] in VOWELS}

        tails = _allocate_samples(self._tails, int(count * _HEAD_TAIL_RATIO))
        tails += _allocate_samples(self.free_words, int(count * _HEAD_WORD_RATIO))
        for root, suffix in _sample_pairs(roots, self._suffixes, int(count * _HEAD_ROOT_SUFFIX_RATIO)):
            tails.append(self._elide_vowel(root, suffix) + suffix)
        pairs = _pair_evenly(_allocate_samples(self._heads, len(tails)), tails)
        pairs += _sample_pairs(roots, root_suffixes, int(count * _ROOT_SUFFIX_RATIO))
        for word, suffix in _sample_pairs(self.free_words, word_suffixes, int(count * _WORD_SUFFIX_RATIO)):
            stem = word.rstrip("aey").removesuffix("um").removesuffix("us")
            pairs.append(("", stem + suffix))

        for index, (head, tail) in enumerate(pairs):
            if tail[-1] not in "sycl" and index % _PLURAL_INTERVAL == 0:
                tail += "s"
            elided_head = self._elide_vowel(head, tail)
            yield SyntheticWord(elided_head, elided_head != head, tail)

    def _elide_vowel(self, head: str, tail: str) -> str:
        return head[:-1] if head in self._linked_roots and tail[0] in VOWELS else head


def _allocate_samples(weights: Mapping[str, float], count: int) -> list[str]:
    """Repeat each key in proportion to its weight. A rare key drawn twice at random would become a token."""
    total = sum(weights.values())
    samples: list[str] = []
    for key in sorted(weights, key=weights.__getitem__, reverse=True):
        samples += [key] * max(1, round(count * weights[key] / total))
    return samples[:count]


def _sample_pairs(
    heads: Mapping[str, float], tails: Mapping[str, float], count: int
) -> list[tuple[str, str]]:
    return _pair_evenly(_allocate_samples(heads, count), _allocate_samples(tails, count))


def _pair_evenly(heads: Sequence[str], tails: Sequence[str]) -> list[tuple[str, str]]:
    """Pair each head with a tail by a golden-ratio low-discrepancy sequence.

    A root has few words, so random pairing would decide whether its form before a vowel becomes a token.
    """
    if not tails:
        return []
    ordered = sorted(tails, key=lambda tail: (tail[0] in VOWELS, tail))
    return [
        (head, ordered[int(index * _GOLDEN_RATIO % 1 * len(ordered))]) for index, head in enumerate(heads)
    ]
