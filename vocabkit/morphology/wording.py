"""Compose a plain-language gloss from morphemes, with the templates of `word_formation/patterns.tsv`.

The last root is the head. The morphemes before it modify it, and the ending gives the enclosing phrase:
hyper + kal + emia applies "high {}" and "{} in the blood" to "potassium".
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from vocabkit.morphology.affix_lists import LexiconEntry
from vocabkit.morphology.lexicon import BUILTIN
from vocabkit.morphology.word_formation import BODY, Pattern, load_patterns

PartKind = Literal["prefix", "root", "suffix", "inflection", "stem", "drug stem"]

_PLAIN_ENDING_CLASSES = ("adjective", "noun")  # of suffixes that only make a word of a root
_MAX_WORDINGS = 3
_ANATOMY = BODY | {"site"}
# A noun modifier is singular: "low platelet count", not "low platelets count".
_MODIFIER_TEMPLATE = re.compile(r"\{\} (?!in |on |of |around )")
_PLURAL_S = re.compile(r"(?:(?<=[^aeinsu])|(?<=[ltv]e)(?<!bete)|(?<=[ioa]n))s$")


class Morph(NamedTuple):
    """A morpheme in the surface form of one word. A stem or an inflection has no entry."""

    text: str
    kind: PartKind
    entry: LexiconEntry | None = None

    @property
    def is_plain_ending(self) -> bool:
        """Whether it is an inflection, or a suffix that only forms a noun or an adjective."""
        if self.kind == "inflection":
            return True
        return self.entry is not None and self.entry.classes in _PLAIN_ENDING_CLASSES

    @property
    def classes(self) -> frozenset[str]:
        """The semantic classes of its first sense."""
        return _get_senses(self)[0].classes


class Sense(NamedTuple):
    """One meaning, with its semantic classes and alternative wordings."""

    classes: frozenset[str]
    wordings: tuple[str, ...]


class Wording(NamedTuple):
    """The glosses of a word, best first, and the number of its affixes that match a pattern."""

    glosses: tuple[str, ...]
    pattern_matches: int


@cache
def parse_senses(meaning: str, classes: str) -> tuple[Sense, ...]:
    """Return the senses that have a class. A user's entry has no classes, and gives its first sense.

    >>> [sense.wordings for sense in parse_senses("bladder; cyst, sac", "tube; thing")]
    [('bladder',), ('cyst', 'sac')]
    """
    return tuple(
        Sense(frozenset(names.split()), tuple(sense.strip().split(", ")))
        for sense, names in zip(meaning.split(";"), (classes or "thing").split(";"), strict=False)
    )


def compose_glosses(morphs: Sequence[Morph]) -> Wording:
    """Return the glosses of the word that consists of `morphs`."""
    for morph in morphs:
        if morph.kind == "drug stem":
            return Wording(_get_senses(morph)[0].wordings, 0)
    core, ending = _split_ending(morphs)
    # A suffix such as -dactyly includes its own ending.
    ending_names = _get_pattern_keys(ending) if ending else ("-ia",)
    ending_patterns = _get_patterns(ending) if ending else []
    head = _select_head_sense(_get_senses(core[-1]), ending_patterns)

    phrase, match_count = head, 0
    outer_prefixes = []
    for morph in reversed(core[:-1]):
        matching = (
            pattern for pattern in _get_patterns(morph) if pattern.matches(phrase.classes, ending_names)
        )
        if pattern := next(matching, None):
            result_class = "place" if morph.entry and morph.entry.classes == "place" else "sign"
            phrase = _fill_templates(pattern.glosses, phrase, {result_class})
            match_count += 1
        elif _can_be_head(morph):
            phrase = _form_compound(_get_senses(morph), phrase)
        else:
            outer_prefixes.append(morph)

    frame = _find_pattern(ending_patterns, phrase.classes) or _find_pattern(ending_patterns, head.classes)
    if ending and not ending.is_plain_ending:
        if frame or head.classes & _ANATOMY:
            match_count += 1
        frame = frame or _find_pattern(ending_patterns, BODY) or ending_patterns[0]
    elif any(morph.kind == "prefix" for morph in core) or phrase.classes == {"sign"}:
        frame = None  # "without fever" and "small jaw" need no "relating to"
    if frame:
        phrase = _fill_templates(frame.glosses, phrase)
    for morph in outer_prefixes:
        phrase = _fill_templates([f"{_get_senses(morph)[0].wordings[0]} {{}}"], phrase)
    return Wording(tuple(dict.fromkeys(phrase.wordings)), match_count)


def _split_ending(morphs: Sequence[Morph]) -> tuple[list[Morph], Morph | None]:
    """Return the morphemes up to the head, and the ending that follows it."""
    core, ending = list(morphs), None
    while len(core) > 1 and core[-1].is_plain_ending:
        ending = core.pop()
    if len(core) > 1 and core[-1].kind == "suffix" and _get_patterns(core[-1]) and _can_be_head(core[-2]):
        ending = core.pop()
    return core, ending


@lru_cache(maxsize=20_000)
def _get_senses(morph: Morph) -> tuple[Sense, ...]:
    if morph.entry is None:
        return (Sense(frozenset({"word"}), (morph.text,)),)
    senses = parse_senses(morph.entry.meaning or morph.text, morph.entry.classes)
    if morph.kind == "suffix":  # a pattern may name one suffix instead of a class
        return tuple(sense._replace(classes=sense.classes | {morph.entry.name}) for sense in senses)
    return senses


def _can_be_head(morph: Morph) -> bool:
    """A prefix of quality acts as a root: `macro` + `cytosis` is glossed like `sphero` + `cytosis`."""
    return morph.kind != "prefix" or "quality" in morph.classes


def _get_pattern_keys(morph: Morph) -> tuple[str, ...]:
    """Return the names of an affix in patterns: its first form and its class."""
    if morph.entry is None:
        return (f"-{morph.text}", "noun")
    return morph.entry.name, morph.entry.classes


def _get_patterns(morph: Morph) -> list[Pattern]:
    """A user's affix has no patterns, so that its own meaning takes precedence."""
    if morph.kind in ("root", "stem") or (morph.entry and morph.entry.source != BUILTIN):
        return []
    return [pattern for key in _get_pattern_keys(morph) for pattern in load_patterns().get(key, ())]


def _select_head_sense(senses: Sequence[Sense], ending_patterns: Sequence[Pattern]) -> Sense:
    """The ending selects the sense: cervic is the neck before -al, and the cervix before -itis."""
    return next((sense for sense in senses if _find_pattern(ending_patterns, sense.classes)), senses[0])


def _find_pattern(patterns: Sequence[Pattern], classes: frozenset[str]) -> Pattern | None:
    return next((pattern for pattern in patterns if pattern.classes & classes), None)


def _form_compound(modifier_senses: Sequence[Sense], phrase: Sense) -> Sense:
    """Combine a modifying root with `phrase`. In the templates, `@` is the modifier."""
    modifier = next((sense for sense in modifier_senses if "quality" in sense.classes), modifier_senses[0])
    classes, templates = phrase.classes, ["@ {}"]
    if "quality" in modifier.classes:
        if classes & _ANATOMY:
            classes = frozenset({"sign"})
    elif classes & _ANATOMY and modifier.classes & _ANATOMY:
        templates = ["@ and {}"]
    elif classes & _ANATOMY and "fluid" in modifier.classes:
        classes, templates = frozenset({"sign"}), ["@ in the {}"]
    elif modifier.classes & _ANATOMY and classes & {"sign", "thing", "other", "function"}:
        templates = ["@ {}", "{} of the @"]
    filled = [
        _get_cyclic(templates, index).replace("@", _get_cyclic(modifier.wordings, index))
        for index in range(_MAX_WORDINGS)
    ]
    return _fill_templates(filled, phrase)._replace(classes=classes)


def _fill_templates(templates: Sequence[str], phrase: Sense, classes: set[str] | None = None) -> Sense:
    wordings = []
    for index in range(_MAX_WORDINGS):
        template, text = _get_cyclic(templates, index), _get_cyclic(phrase.wordings, index)
        if _MODIFIER_TEMPLATE.search(template):
            text = _PLURAL_S.sub("", text)
        wordings.append(template.replace("{}", text))
    return Sense(frozenset(classes or phrase.classes), tuple(wordings))


def _get_cyclic(items: Sequence[str], index: int) -> str:
    return items[index % len(items)]
