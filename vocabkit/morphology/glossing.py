"""Gloss a medical word or a drug name from its morphemes, or abstain if the evidence is insufficient.

>>> glosser = Glosser()
>>> glosser.explain("nephralgia").glosses[0], glosser.explain("metoprolol").glosses[0]
('kidney pain', 'beta-adrenergic blocker')
>>> glosser.explain("aspirin") is None
True
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from math import exp
from operator import itemgetter
from typing import NamedTuple

from vocabkit.morphology.affix_lists import VOWELS
from vocabkit.morphology.analysis import MAX_ANALYZED_LENGTH, Analyzer, Parse
from vocabkit.morphology.lexicon import BUILTIN, DRUG, Lexicon, load_lexicon
from vocabkit.morphology.word_formation import (
    BODY,
    is_common_english,
    load_base_words,
    load_patterns,
    load_simple_terms,
)
from vocabkit.morphology.wording import Morph, PartKind, compose_glosses

# Evidence is measured in letters: a longer morpheme is less likely to match by accident.
_MORPHEME_COST = 2.0
_PLAIN_ENDING_COST = 0.5
_PATTERN_BONUS = 1.5
_LISTED_TERM_BONUS = 6.0
_THRESHOLD = 2.0
_COMMON_WORD_THRESHOLD = 5.0
_REJECTED = -1.0

_CHEMISTRY = {"chemical", "substance"}
_MEDICAL = BODY | {"site", "sign", "function", "fluid", "substance", "cell", "microbe", "event", "action"}
_MIN_PRODUCTIVE_WEIGHT = 25
_MULTIPLIERS = ("di", "tri", "tetra", "penta", "hexa", "iso", "bi", "mono")
_VERB_STEMS = ("at", "iz", "is", "ur")
_SECOND_ENDINGS = ("s", "es", "ly", "al", "ally", "ity", "ities", "ize", "iz", "ization", "ation", "us", "ed")
_CASE_ENDINGS = ("a", "i", "is", "os", "um", "us")
_ENGLISH_PREFIXES = ("over", "under", "per", "dia", "des", "bis", "par", "mon", "end", "hyp")
_TRADE_NAME_PREFIXES = ("endo", "micro", "ultra", "allo", "omni", "mono", "tetra")

_NO_PARSE: Parse = (-1.0, ())
_DRUG_ENDING = re.compile(r"(?:[ndtlm]e|[oiy]l|[iao]n|[oiue][rm]|ic|[ai]x)$")


class StrictGrammar:
    """Accepts only listed morphemes and, at the end of a word, a common or medical free word."""

    beam_size = 6

    def __init__(self, ordinary_words: Iterable[str] = ()) -> None:
        self._ordinary_words = frozenset(ordinary_words)
        self._base_words = load_base_words()

    def is_common(self, word: str) -> bool:
        """Return whether `word` is common English or one of `ordinary_words`."""
        return word in self._ordinary_words or is_common_english(word)

    def extend_parses(
        self, word: str, start: int, parses: Sequence[Parse], matches: list[Morph]
    ) -> Iterator[tuple[int, Parse]]:
        stems = []
        for ending in ("", "s", "d", "ed", "ly"):
            if start and word.endswith(ending):
                text = word[start:].removesuffix(ending)
                if len(text) > 3 and (text in self._base_words or self.is_common(text)):
                    stems.append(Morph(text, "stem"))
        for morph in (*matches, *stems):
            end = start + len(morph.text)
            for score, morphs in parses:
                if _may_follow(morphs, morph, is_last=end == len(word)):
                    yield end, (score + _score_morph(morph), (*morphs, morph))


def _compute_evidence(morphs: Sequence[Morph], *, is_common: bool) -> float:
    """Return the evidence of a parse above its threshold. A negative result rejects the parse."""
    pattern_matches = compose_glosses(morphs).pattern_matches
    evidence = sum(map(_score_morph, morphs)) + _PATTERN_BONUS * pattern_matches
    if len(morphs) > 1 and morphs[-1].kind == "root":
        evidence -= 1  # sulfur + ic, not sulf + uric
    content = [morph for morph in morphs if not morph.is_plain_ending]
    if any(morph.entry and morph.entry.source != BUILTIN for morph in content):
        return evidence - (_THRESHOLD if is_common else 0)  # the user supplied these meanings
    if _is_implausible(content):
        return _REJECTED

    threshold = _COMMON_WORD_THRESHOLD if is_common else _THRESHOLD
    last = content[-1]
    if last.kind == "root":
        tail = "".join(morph.text for morph in morphs[len(content) - 1 :])
        if load_simple_terms() & {tail, tail.removesuffix("s"), tail.removesuffix("ly")}:
            # After another morpheme, even a listed term may be accidental: `semi` + `colon`.
            return evidence + _LISTED_TERM_BONUS / min(2, len(content)) - threshold
        if len(last.text) < _get_min_root_length(last, tail, is_doubtful=is_common and not pattern_matches):
            return _REJECTED
    if pattern_matches:
        return evidence - threshold

    if is_common:
        if last.kind == "stem" or not any(morph.classes & _MEDICAL for morph in content):
            return _REJECTED
        if len(content) == 1:  # the root of a sign is reliable, but that of `temporary` is not
            return evidence - _THRESHOLD if "sign" in last.classes else _REJECTED
    elif len(content) == 1:
        # Latin species names have the endings of medical words, but roots from other domains.
        if last.classes & _MEDICAL:
            threshold -= _PLAIN_ENDING_COST
        elif "other" in last.classes:
            threshold += 1
    elif last.kind == "root" and len({_get_domain(morph) for morph in content if morph.kind == "root"}) > 1:
        threshold += _THRESHOLD  # roots of different domains seldom combine: `pen` + `equin` + `ine`
    return evidence - threshold


def _is_diagnostic_suffix(morph: Morph) -> bool:
    """Return whether a suffix is always technical, like -ectomy, so that it needs no known root."""
    if morph.entry is None or morph.kind != "suffix" or morph.is_plain_ending:
        return False
    patterns = load_patterns().get(morph.entry.name, ())
    is_productive = any(pattern.weight >= _MIN_PRODUCTIVE_WEIGHT for pattern in patterns)
    is_long = len(morph.text) > (5 if "chemical" in morph.classes else 6)
    return is_productive or is_long or morph.entry.source != BUILTIN


def _get_min_root_length(root: Morph, tail: str, *, is_doubtful: bool) -> int:
    """`tail` is the final root with its endings. The weaker the ending, the longer the root must be."""
    is_bare = "chemical" not in root.classes and tail.rstrip("es") == root.text.rstrip("es")
    if is_bare or is_doubtful:
        return 6
    return 5 if tail[len(root.text) :] in _CASE_ENDINGS else 3


def _is_implausible(morphs: Sequence[Morph]) -> bool:
    """Return whether `morphs` combine in a way that real terms do not."""
    for previous, morph in pairwise(morphs):
        # Trade names put a short English word after a classical form: `vaso` + `seal`, `endo` + `catch`.
        is_english = morph.kind == "stem" and len(morph.text) < 7 and morph.text not in load_base_words()
        if is_english and (previous.kind == "root" or previous.text in _TRADE_NAME_PREFIXES):
            return True
        # A systematic name contains no body part, and `contra` + `ind` + `ication` no chemical ring.
        if previous.classes == {"chemical"} and morph.classes and morph.classes <= BODY | {"site"}:
            return True
        if "place" in previous.classes and morph.classes == {"chemical"} and len(morph.text) < 4:
            return True
    return False


def _get_domain(root: Morph) -> str:
    if root.classes & _CHEMISTRY:
        return "chemistry"
    return "medicine" if root.classes & _MEDICAL else ""


def _score_morph(morph: Morph) -> float:
    if morph.is_plain_ending:
        return -_PLAIN_ENDING_COST
    if morph.kind == "stem":
        return len(morph.text) / 2 - 1
    return len(morph.text) - _MORPHEME_COST - (0.5 if "other" in morph.classes else 0.0)


def _may_follow(morphs: Sequence[Morph], morph: Morph, *, is_last: bool) -> bool:
    """Prefixes and roots precede suffixes. A root drops its linking vowel before a vowel, and only there."""
    if is_last and (morph.kind == "prefix" or (_is_linked(morph) and "chemical" not in morph.classes)):
        return False
    if not morphs:
        # A locant splits a systematic name into words, as in `pyridin-2-ylmethyl`.
        return morph.kind in ("prefix", "root") or (morph.text == "yl" and not is_last)
    previous = morphs[-1]
    if previous.kind == "inflection" or (morph.kind == "inflection" and not is_last):
        return False
    if morph.is_plain_ending:
        return _may_take_ending(previous, morph)
    starts_with_vowel = morph.text[0] in VOWELS
    if "chemical" in previous.classes and (morph.classes & _CHEMISTRY or morph.text in _MULTIPLIERS):
        # A systematic name concatenates its groups, with or without vowels.
        return morph.kind != "suffix" or _is_linked(previous) != starts_with_vowel or len(morph.text) > 3
    if previous.kind in ("suffix", "stem"):
        return False
    if morph.kind == "suffix" and "chemical" in morph.classes and len(morph.text) < 6:
        return "substance" in previous.classes and _is_linked(previous) != starts_with_vowel
    if previous.kind == "prefix":
        return _may_follow_prefix(previous, morph, is_first=len(morphs) == 1)
    if morph.kind == "stem":
        return previous.text.endswith("o") and len(previous.text) > 3
    if not _is_linked(previous) and len(previous.text) < 3:
        return morph.kind == "suffix" and starts_with_vowel and len(morph.text) > 2
    return _is_linked(previous) or previous.text[-1] in VOWELS or starts_with_vowel


def _may_take_ending(previous: Morph, ending: Morph) -> bool:
    if previous.is_plain_ending:
        return ending.text in _SECOND_ENDINGS or (previous.text in _VERB_STEMS and ending.text != "y")
    if ending.text == "y" and "chemical" in previous.classes:
        return False
    if previous.kind == "root":
        return not _is_linked(previous) or ending.text[0] not in VOWELS
    return previous.kind != "prefix" and (ending.text in ("s", "es") or ending.kind == "suffix")


def _may_follow_prefix(prefix: Morph, morph: Morph, *, is_first: bool) -> bool:
    """One or two letters start very many words, so such a prefix accepts only its frequent classes."""
    if "chemical" in prefix.classes:
        return False
    if morph.kind == "stem":
        if prefix.text in ("uni", "bi", "tri"):
            return morph.text.endswith(("al", "ar"))
        return len(prefix.text) > 2 and prefix.text not in _ENGLISH_PREFIXES
    if prefix.text in ("a", "an"):
        classes = _MEDICAL if is_first else {"function"}
        return bool(morph.classes & classes) and (prefix.text == "an") == (morph.text[0] in "aeiouh")
    if morph.text in _ENGLISH_PREFIXES:
        return False
    if prefix.text in ("un", "re", "dia") and "chemical" in morph.classes:
        return False
    if prefix.text in ("de", "re", "un", "co"):
        return len(morph.text) > 3 and "other" not in morph.classes and morph.kind != "prefix"
    return prefix.text not in ("hyp", "par", "end", "mon") or morph.text[0] in VOWELS


def _is_linked(morph: Morph) -> bool:
    forms = morph.entry.forms if morph.entry else ()
    return morph.kind == "root" and not any(form.text == morph.text and not form.rule for form in forms)


class Part(NamedTuple):
    """One morpheme of a word.

    Attributes:
        start: Its start offset in the word.
        end: Its end offset.
        kind: Its kind. A `stem` is not in the lexicon, like the invented syllables of a drug name.
        form: The lexicon entry as written, or an empty string.
        meaning: The entry's meaning, or an empty string.
    """

    start: int
    end: int
    kind: PartKind
    form: str
    meaning: str


class Explanation(NamedTuple):
    """The analysis of a word.

    Attributes:
        word: The word.
        parts: Its morphemes, which cover every letter.
        confidence: From 0.5 to 1. It ranks parses by evidence, and is not a calibrated probability.
        glosses: Its meaning in one to three wordings, best first.
    """

    word: str
    parts: tuple[Part, ...]
    confidence: float
    glosses: tuple[str, ...]

    @property
    def is_drug(self) -> bool:
        """Whether the word contains a drug stem."""
        return any(part.kind == "drug stem" for part in self.parts)


def create_explanation(morphs: Sequence[Morph], confidence: float = 1.0) -> Explanation:
    """Return the explanation of the word that consists of `morphs`."""
    parts = []
    for end, (text, kind, entry) in zip(_get_end_offsets(morphs), morphs, strict=True):
        form, meaning = (entry.written, entry.meaning) if entry else ("", "")
        if kind == "inflection":
            form = f"-{text}"
            meaning = "plural" if text in ("s", "es") else "ending"
        parts.append(Part(end - len(text), end, kind, form, meaning))
    word = "".join(morph.text for morph in morphs)
    return Explanation(word, tuple(parts), confidence, compose_glosses(morphs).glosses)


class Glosser:
    """Explains words with a lexicon.

    A common English word needs more evidence (`arthritis` has enough, `postcard` does not), and may follow a
    prefix, as in `nontender`.

    Args:
        lexicon: The morphemes. None loads the built-in lexicon.
        ordinary_words: More words to treat as common, such as the whole words of a model's vocabulary.
    """

    def __init__(self, lexicon: Lexicon | None = None, ordinary_words: Iterable[str] = ()) -> None:
        self._grammar = StrictGrammar(ordinary_words)
        lexicon = lexicon or load_lexicon()
        self._analyzer = Analyzer(
            (form, entry)
            for form, entry in lexicon.forms.items()
            if entry.classes != DRUG and (entry.classes or entry.source != BUILTIN)
        )
        self._morphs = self._analyzer.morphs
        self._drug_stems: dict[str, dict[str, Morph]] = {"prefix": {}, "root": {}, "suffix": {}}
        for kind, stem in list_drug_stems(lexicon):
            self._drug_stems[kind][stem.text] = stem

    def explain(self, word: str) -> Explanation | None:
        """Return the explanation of the lower-case `word`, or None if no parse has enough evidence."""
        evidence, morphs = self._find_best_parse(word)
        if evidence < 0:
            return None
        return create_explanation(morphs, confidence=round(1 / (1 + exp(-evidence / 2)), 3))

    def find_morphs(self, word: str) -> tuple[Morph, ...]:
        """Return the morphemes that `explain` would use, with their entries, or an empty tuple."""
        evidence, morphs = self._find_best_parse(word)
        return morphs if evidence >= 0 else ()

    def _find_best_parse(self, word: str) -> Parse:
        if not (3 < len(word) <= MAX_ANALYZED_LENGTH and word.isalpha()):
            return _NO_PARSE
        is_common = any(self._grammar.is_common(word.removesuffix(end)) for end in ("", "s", "ly", "ally"))
        parses = (
            (_compute_evidence(morphs, is_common=is_common), morphs)
            for _, morphs in self._analyzer.parse_word(word, self._grammar)
        )
        best = max(parses, key=lambda parse: (_is_complete(parse), parse[0]), default=_NO_PARSE)
        if len(word) > 6 and (drug_parse := self._parse_drug_name(word, best, is_common=is_common)):
            return drug_parse
        return best if best[0] >= 0 or is_common else self._match_diagnostic_suffix(word)

    def _parse_drug_name(self, word: str, rival: Parse, *, is_common: bool) -> Parse | None:
        """Return the parse by a drug stem, if the stem is long enough to outweigh the parse `rival`."""
        is_complete = _is_complete(rival)
        # Roots that cover the whole word outweigh everything but a long final stem.
        early_match = _NO_PARSE if is_common or is_complete else self._match_early_stem(word)
        stem_length, morphs = max(early_match, self._match_final_stem(word), key=itemgetter(0))
        if is_common:
            min_length = 6
        elif not is_complete:
            min_length = 3
        else:
            # A stem that starts inside one of those roots is mostly accidental: cytid + ine is not -tidine.
            is_aligned = bool(morphs) and len(morphs[0].text) in _get_end_offsets(rival[1])
            # The very short parts of a chemical name are equally likely to be accidental: ind + enol + ol.
            is_reliable = all(len(morph.text) > 3 or morph.is_plain_ending for morph in rival[1])
            min_length = 7 if is_reliable and not is_aligned else 4
        return (stem_length - _MORPHEME_COST, morphs) if stem_length >= min_length else None

    def _match_final_stem(self, word: str) -> Parse:
        """Match the longest final drug stem. A name may add an e or s to a long stem, or drop its e."""
        for start in range(len(word) - 2):
            tail = word[start:]
            variants = [tail]
            if len(tail) > 7:
                variants += [tail.removesuffix("e"), tail.removesuffix("s"), f"{tail}e"]
            stem = next(filter(None, map(self._drug_stems["suffix"].get, variants)), None)
            if stem and (start > 1 or len(tail) > 6):
                stem_length = len(stem.text) - 1 if tail == f"{stem.text}e" else len(stem.text)
                return stem_length, split_around_stem(word, start, len(word), stem)
            # A root that is itself a word takes no e: `azelastine` does not contain elastin.
            uninflected = tail.rstrip("s" if tail.rstrip("es") in load_base_words() else "es")
            others = (*self._morphs.get(tail, ()), *self._morphs.get(uninflected, ()))
            if len(tail) > 4 and any(other.kind == "suffix" or len(other.text) > 5 for other in others):
                break  # -sterol is not -terol
        return _NO_PARSE

    def _match_early_stem(self, word: str) -> Parse:
        """Match an internal drug stem, or an initial one, which scores higher since there are few."""
        if not _DRUG_ENDING.search(word):
            return _NO_PARSE
        parses = [_NO_PARSE]
        chemical_length = max((end for end in range(len(word)) if self._is_chemical(word[:end])), default=0)
        for text, stem in self._drug_stems["prefix"].items():
            # `vinyl` does not start with vin-, nor `iodo` with io-.
            if word.startswith(text) and chemical_length < len(text) + 2:
                parses.append((max(3, 2 * len(text) - 2), split_around_stem(word, 0, len(text), stem)))
        for text, stem in self._drug_stems["root"].items():
            start = word.find(text)
            if start >= 0:
                parses.append((len(text), split_around_stem(word, start, start + len(text), stem)))
        return max(parses, key=itemgetter(0))

    def _is_chemical(self, text: str) -> bool:
        return any(morph.classes & _CHEMISTRY for morph in self._morphs.get(text, ()))

    def _match_diagnostic_suffix(self, word: str) -> Parse:
        """Match a suffix after a root that the lexicon lacks."""
        for start in range(4, len(word) - 3):
            for morph in self._morphs.get(word[start:], ()):
                if _is_diagnostic_suffix(morph):
                    return 0.0, (Morph(word[:start], "stem"), morph)
        return _NO_PARSE


def _get_end_offsets(morphs: Sequence[Morph]) -> list[int]:
    return list(accumulate(len(morph.text) for morph in morphs))


def _is_complete(parse: Parse) -> bool:
    """Return whether `parse` has enough evidence, and a lexicon entry for every morpheme."""
    evidence, morphs = parse
    return evidence >= 0 and all(morph.kind != "stem" for morph in morphs)


def list_drug_stems(lexicon: Lexicon) -> list[tuple[str, Morph]]:
    """Return each drug stem of `lexicon`, after its position in a name: `prefix`, `root` or `suffix`."""
    return [
        (form.kind, Morph(form.text, "drug stem", entry))
        for form, entry in lexicon.forms.items()
        if entry.classes == DRUG and not form.rule
    ]


def split_around_stem(word: str, start: int, end: int, stem: Morph) -> tuple[Morph, ...]:
    """Return the morphemes of the drug name `word`, in which `word[start:end]` is `stem`."""
    morphs = (Morph(word[:start], "stem"), stem._replace(text=word[start:end]), Morph(word[end:], "stem"))
    return tuple(morph for morph in morphs if morph.text)
