"""The terms that have a definition: a glossary's concepts, and the abbreviations with one meaning."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from vocabkit.abbreviations import (
    filter_unambiguous,
    find_defined_abbreviations,
    is_short_form,
    load_clinical_abbreviations,
)
from vocabkit.adaptation.data.corpus import CorpusSample
from vocabkit.corpus.provenance import SourcedDocument, to_sourced_document
from vocabkit.morphology.word_formation import is_common_english
from vocabkit.privacy import ALLOW_ALL_WORDS, TokenAllowlist
from vocabkit.privacy.rules import WORD, detect_style, has_capital
from vocabkit.progress import log_message
from vocabkit.terminology import Concept

MAX_TEXTS = 120_000
"""Each text's vector stays in memory. In a larger glossary, each concept contributes fewer names."""

_MAX_HELD_OUT_CONCEPTS = 500
_MAX_NAMES = 8
_MAX_DEFINITION_WORDS = 20
_SENTENCE_END = re.compile(r"(?<=[a-z)])\. ")
_MODIFIERS = ("severe", "mild", "recurrent", "progressive", "isolated", "sporadic", "suspected", "early")

_MAX_ABBREVIATIONS = 5000

_MIN_AGREEMENT = 0.75  # the fraction of an abbreviation's definitions that must agree
_MIN_JACCARD = 0.5  # of the word stems of two definitions that agree
_STEM_LENGTH = 4
_SHORT_FORM = re.compile(r"[^\W_]+(?:-[^\W_]+)?")


class GlossarySplit(NamedTuple):
    """The `train` and `held_out` concepts, and the maximum number of names to train on per concept."""

    train: list[Concept]
    held_out: list[Concept]
    max_names: int = _MAX_NAMES


def split_glossary(
    concepts: Sequence[Concept], held_out_fraction: float, rng: random.Random
) -> GlossarySplit:
    """Hold out a fraction of the concepts that can be tested, and limit the others to `MAX_TEXTS` texts."""
    concepts = rng.sample(concepts, len(concepts))
    testable = [concept for concept in concepts if has_positives(concept)]
    held_out = testable[: min(int(held_out_fraction * len(testable)), _MAX_HELD_OUT_CONCEPTS)]
    train = [*testable[len(held_out) :], *(concept for concept in concepts if not has_positives(concept))]
    for max_names in range(_MAX_NAMES, 1, -1):
        text_count = sum(min(len(concept.names), max_names) + bool(concept.definitions) for concept in train)
        if text_count <= MAX_TEXTS:
            return GlossarySplit(train, held_out, max_names)
    train_count = len(train) * MAX_TEXTS // text_count
    log_message(
        f"the glossary has {len(concepts):,} concepts; {train_count:,} of them are sampled to train on"
    )
    return GlossarySplit(train[:train_count], held_out, max_names)


def has_positives(concept: Concept) -> bool:
    """Return whether `concept` has a text, other than its name, to match that name with."""
    return bool(concept.synonyms or concept.definitions)


def get_concept_texts(concept: Concept, max_names: int = _MAX_NAMES) -> list[str]:
    """Return the name of `concept`, its synonyms, and, to limit the cost, the start of its definition."""
    # A name that only reorders the words of an earlier one adds little, so it comes last.
    names_by_words: dict[frozenset[str], str] = {}
    for name in concept.names:
        words = frozenset(word.rstrip("s") for word in re.findall(r"\w+", name.lower()))
        names_by_words.setdefault(words, name)
    texts = list(dict.fromkeys([*names_by_words.values(), *concept.names]))[:max_names]
    if concept.definitions:
        first_sentence = _SENTENCE_END.split(concept.definitions[0])[0]
        texts.append(" ".join(first_sentence.split()[:_MAX_DEFINITION_WORDS]))
    return list(dict.fromkeys(texts))


def augment_name(name: str, rng: random.Random) -> str:
    """Return `name` in natural word order, and at random in the other grammatical number or with a modifier.

    >>> [augment_name("Ulcer, Renal", random.Random(seed)) for seed in (7, 1, 0)]
    ['Renal Ulcer', 'Renal Ulcers', 'suspected Renal Ulcer']
    """
    text = " ".join(reversed(name.split(", ")))
    draw = rng.random()
    if draw < 0.3 and re.search(r"[a-z]{3}[aemnrt]s?$", text):
        return text.removesuffix("s") if text.endswith("s") else f"{text}s"
    return f"{rng.choice(_MODIFIERS)} {text}" if draw > 0.8 else text


def select_abbreviations(corpus: CorpusSample, concepts: Sequence[Concept]) -> dict[str, str]:
    """Return the long form of each short form. The first source that defines it takes precedence."""
    glossary_senses: dict[str, list[str]] = defaultdict(list)
    for concept in concepts:
        if not is_short_form(concept.name):
            for short_form in filter(is_short_form, concept.synonyms):
                glossary_senses[short_form].append(concept.name)

    long_forms = _find_corpus_abbreviations(corpus)
    sources: Iterable[Mapping[str, Sequence[str]]] = (glossary_senses, load_clinical_abbreviations())
    for senses in sources:
        for short_form in senses:
            if short_form not in long_forms:
                long_forms[short_form] = filter_unambiguous({short_form: senses[short_form]}).get(short_form)
    usable = [
        (short_form, long_form)
        for short_form, long_form in long_forms.items()
        if long_form and _SHORT_FORM.fullmatch(short_form) and not is_common_english(short_form.lower())
    ]
    return dict(usable[:_MAX_ABBREVIATIONS])


def _find_corpus_abbreviations(corpus: CorpusSample) -> dict[str, str | None]:
    """Return the long form of each short form, most frequently defined first. None means ambiguous."""
    definitions: dict[str, list[str]] = defaultdict(list)
    allowed_pairs = set()
    for document in (*corpus.train, *corpus.held_out):
        for short_form, long_form in find_defined_abbreviations(" ".join(document)).items():
            definitions[short_form].append(long_form)
            if _is_allowed(short_form, long_form, to_sourced_document(document, 0), corpus.allowlist):
                allowed_pairs.add((short_form, long_form))
    long_forms = {}
    for short_form in sorted(definitions, key=lambda short_form: -len(definitions[short_form])):
        dominant = _find_dominant_form(definitions[short_form])
        # A private definition must not suppress the other sources, or the gap would reveal it.
        if dominant is None or (short_form, dominant) in allowed_pairs:
            long_forms[short_form] = dominant
    return long_forms


def _is_allowed(
    short_form: str, long_form: str, document: SourcedDocument, allowlist: TokenAllowlist
) -> bool:
    """Return whether the definition in `document` may be used. In notes, `allowlist` needs both forms."""
    if not detect_style(document).is_research:
        return short_form in allowlist and long_form in allowlist
    # Most are defined by a single paper, so only the capitalized words of `long_form` need other sources.
    capitalized_words = filter(has_capital, WORD.findall(long_form))
    return short_form in ALLOW_ALL_WORDS and all(word in allowlist for word in capitalized_words)


def _find_dominant_form(long_forms: Sequence[str]) -> str | None:
    """Return the most frequent of `long_forms`, if most of the others are variants of it.

    >>> _find_dominant_form(["Wilson disease", "Wilson's disease"])
    'Wilson disease'
    >>> _find_dominant_form(["Wilson disease", "well defined"]) is None
    True
    """

    def extract_stems(text: str) -> set[str]:
        return {word[:_STEM_LENGTH] for word in re.findall(r"\w\w+", text.lower())}

    most_frequent = Counter(long_forms).most_common(1)[0][0]
    stems = extract_stems(most_frequent)
    match_count = sum(
        len(stems & other) >= _MIN_JACCARD * len(stems | other) for other in map(extract_stems, long_forms)
    )
    return most_frequent if match_count >= _MIN_AGREEMENT * len(long_forms) else None
