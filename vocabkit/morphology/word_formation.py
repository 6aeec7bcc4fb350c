"""The built-in word lists and word-formation tables that complement a lexicon."""

import re
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vocabkit.io.tables import Column, Schema, read_table
from vocabkit.morphology.affix_lists import Form
from vocabkit.morphology.lexicon import DRUG, load_lexicon
from vocabkit.resources import RESOURCES

BODY = frozenset({"organ", "part", "tube", "bone", "tissue"})  # the classes that `body` names in a pattern

_DIRECTORY = RESOURCES / "word_formation"
# One syllable that ends in a single consonant (stop), or a stressed last syllable (admit, prefer).
_DOUBLES_CONSONANT = re.compile(
    r"(?:qu|[^aeiou])*[aeiou][bdgmnprt]|.*(?:[^i]mit|[^f]fer|cur|pel|trol|quip|gret)"
)


class Pattern(NamedTuple):
    """How an affix combines with the roots of some semantic classes.

    Attributes:
        classes: The semantic classes of the roots.
        weight: The relative frequency of the combination.
        glosses: Templates in which `{}` is the meaning of the root.
        endings: The suffixes that a prefix requires. Empty allows any.
    """

    classes: frozenset[str]
    weight: float
    glosses: tuple[str, ...]
    endings: tuple[str, ...]

    def matches(self, classes: frozenset[str], ending_names: Collection[str]) -> bool:
        """Return whether the pattern applies to a root of `classes` with the given ending."""
        has_ending = not self.endings or not set(ending_names).isdisjoint(self.endings)
        return bool(self.classes & classes) and has_ending


@cache
def load_patterns() -> dict[str, list[Pattern]]:
    """Return the patterns of each affix, keyed by its first form or its class."""
    patterns: dict[str, list[Pattern]] = {}
    columns = [Column("affix"), Column("classes"), Column("weight"), Column("glosses")]
    schema = Schema([*columns, Column("endings", required=False)], verbatim=True)
    for row in read_table(_DIRECTORY / "patterns.tsv", schema, encoding="utf-8"):
        pattern = Pattern(
            classes=frozenset(row["classes"].replace("body", " ".join(BODY)).split()),
            weight=float(row["weight"]),
            glosses=tuple(row["glosses"].split("; ")),
            endings=tuple(row.get_text("endings").split()),
        )
        for name in row["affix"].split():
            patterns.setdefault(name, []).append(pattern)
    return patterns


def get_productivity(form: Form) -> float:
    """Return how freely a morpheme forms medical words, where 1 is a rare one."""
    weights = _load_productivity()
    if form.kind == "suffix":
        return weights.get(f"-{form.text}", 1.0)
    if form.kind == "root" and not form.rule:
        return weights.get(f"{form.text}o-") or weights.get(f"{form.text}-", 1.0)
    return weights.get(f"{form.text}-", 1.0)


@cache
def load_weak_suffixes() -> frozenset[str]:
    """Return the suffixes that a dictionary seldom counts as one morpheme, such as `-ia` and `-logist`."""
    return frozenset(read_words(_DIRECTORY / "endings.txt"))


@cache
def load_base_words() -> dict[str, float]:
    """Return the free medical words, each with a weight for how readily it takes affixes."""
    weights = dict.fromkeys(read_words(_DIRECTORY / "stems.txt"), 0.01)
    return weights | dict.fromkeys(read_words(_DIRECTORY / "bases.txt"), 1.0)


@cache
def load_simple_terms() -> frozenset[str]:
    """Return the real terms that have one root and a plain ending, such as `renal`."""
    return frozenset(read_words(_DIRECTORY / "simple_terms.txt"))


@cache
def load_plain_words() -> Mapping[str, Sequence[str]]:
    """Return clinical words, each with its lay glosses."""
    rows = (line.split("\t") for line in read_adaptation_lines("plain_words.tsv")[1:])
    return {word: glosses.split("; ") for word, glosses in rows}


@cache
def load_literature_words() -> frozenset[str]:
    """Return the words so frequent in papers that a model knows more than their morphemes say."""
    return frozenset(read_words(RESOURCES / "adaptation" / "research_words.txt"))


@cache
def load_research_words() -> frozenset[str]:
    """Return the literature words that have no lay gloss, such as `apoptosis`."""
    return load_literature_words().difference(load_plain_words())


@cache
def load_real_words() -> frozenset[str]:
    """Return all medical words of the built-in lists, except drug names."""
    examples = {entry.example for entry in load_lexicon().entries if entry.classes != DRUG}
    return load_research_words().union(load_plain_words(), load_simple_terms(), filter(str.isalpha, examples))


@cache
def load_common_names() -> frozenset[str]:
    """Return common names of people, places, months and days, in lower case."""
    return frozenset(read_words(_DIRECTORY / "ordinary_names.txt"))


@cache
def load_common_english() -> list[str]:
    """Return common English words with their inflections, and common names, sorted and in lower case."""
    nouns, verbs, adjectives, others = (
        read_words(_DIRECTORY / f"ordinary_{name}.txt") for name in ("nouns", "verbs", "adjectives", "others")
    )
    words = [*nouns, *verbs, *adjectives, *others, *load_common_names()]
    words += map(_pluralize, nouns + verbs)
    words += map(_derive_adverb, adjectives)
    words += [form for verb in verbs for form in _derive_participles(verb)]
    return sorted(dict.fromkeys(words))  # unlike a set, a dict keeps the sorted runs, which sort quickly


def is_common_english(word: str) -> bool:
    """Return whether `word` is in `load_common_english()`.

    >>> is_common_english("postcard"), is_common_english("nephralgia")
    (True, False)
    """
    # Binary search, since building a set would slow the start of `segment`.
    words = load_common_english()
    index = bisect_left(words, word)
    return words[index : index + 1] == [word]


@cache
def read_adaptation_lines(name: str) -> list[str]:
    """Return the lines of the file `name` in `resources/adaptation`, without comments."""
    return read_lines(RESOURCES / "adaptation" / name)


def read_lines(path: Path) -> list[str]:
    """Return the lines of a built-in resource, without comments and empty lines."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def read_words(path: Path) -> list[str]:
    """Return the whitespace-separated words of a built-in resource."""
    return " ".join(read_lines(path)).split()


@cache
def _load_productivity() -> dict[str, float]:
    rows = map(str.split, read_lines(_DIRECTORY / "productivity.txt"))
    return {name: float(weight) for weight, *names in rows for name in names}


def _replace_final_y(word: str) -> str:
    return f"{word[:-1]}i" if word[-1] == "y" and word[-2] not in "aeiou" else word


def _pluralize(word: str) -> str:
    """
    >>> [_pluralize(word) for word in ("canal", "church", "city", "valley")]
    ['canals', 'churches', 'cities', 'valleys']
    """
    stem = _replace_final_y(word)
    return f"{stem}es" if stem != word or word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"


def _derive_participles(verb: str) -> tuple[str, str]:
    """An irregular verb gets a nonexistent regular past participle, which is harmless.

    >>> [_derive_participles(verb) for verb in ("note", "agree", "carry", "admit")]
    [('noted', 'noting'), ('agreed', 'agreeing'), ('carried', 'carrying'), ('admitted', 'admitting')]
    """
    if verb.endswith("ee"):
        return f"{verb}d", f"{verb}ing"
    if verb.endswith("e"):
        return f"{verb}d", f"{verb[:-1]}ing"
    stem = verb + verb[-1] if _DOUBLES_CONSONANT.fullmatch(verb) else verb
    return f"{_replace_final_y(stem)}ed", f"{stem}ing"


def _derive_adverb(adjective: str) -> str:
    """
    >>> [_derive_adverb(word) for word in ("oral", "basic", "easy", "notable")]
    ['orally', 'basically', 'easily', 'notably']
    """
    if adjective.endswith(("ble", "ple", "tle")):
        return f"{adjective[:-1]}y"
    return f"{adjective}ally" if adjective.endswith("ic") else f"{_replace_final_y(adjective)}ly"
