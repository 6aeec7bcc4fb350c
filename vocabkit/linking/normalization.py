"""Normalize the words of mentions and names. An index stores the results, so a change is a new format.

>>> split_words("Type-II Tumours of the Oesophagus"), split_words("Sjögren's β2")
(['type', '2', 'tumor', 'esophagus'], ['sjogren', 'beta', '2'])
>>> stem_word("ataxic") == stem_word("ataxia")
True
"""

import re
import unicodedata
from functools import lru_cache

from vocabkit.abbreviations import is_short_form
from vocabkit.morphology.word_formation import is_common_english

_TOKEN = re.compile(r"[^\W\d_]+|\d+|[<>]|(?<=\w)[+-](?![\w,]| (?:and|or)\b)")  # ER+ is not ER-
POSSESSIVE = re.compile(r"['’]s\b")
_STOP_WORDS = frozenset(("of", "the", "in", "to", "by", "and"))
_NEGATIONS = frozenset(("no", "non", "not", "without"))
_NUMERALS = {numeral: str(value) for value, numeral in enumerate("i ii iii iv v vi vii viii ix".split(), 1)}  # noqa: SIM905
_BRITISH_VOWEL = re.compile(r"[ao](?=e(?:[a-z]{2}|a))(?!er|en)|(?<=\w\wo)u(?=rs?\b)")
_PLURAL = re.compile(r"(?<=\w\w[^siu])s$|(?<=\w\w\wa)e$")
_DERIVATIONAL_SUFFIX = re.compile(
    r"(?<=\w{4})(?:[st]i[sc]|ses?|ical|at(?:ion|ed|ic)|i(?:on|ve|ng|ty|sm|a[cl]?|c)|en(?:t|c[ey])"
    r"|ed|al|ar|ous|i?um|us|[aeiy])$"
)
_MAX_ACRONYM_LENGTH = 6
# `is_common_english` knows only words of four or more letters.
_SHORT_COMMON_WORDS = frozenset(
    """
    ace ad add age aid aim air all am an and ant any arc are arm art as ash ask at bad bag ban bar bat
    bay be bed bee beg bet bid big bin bit bow box boy bud bug bus but buy by cab can cap car cat cod
    cop cot cow cup cut dad dam day did die dig dim dip do dog dot ear eat end era eye fad fan far fat
    fed fee few fig fin fit fix for fun gap gas get go gum gun gut had ham has hat he hen her hid him
    hip his hit hop hot how ice icy if ill in is it its jam jar jaw kid kit lab lad lag lap law lay led
    leg let lid lie lip lit log lot low mad man map mat may me men met mob mom mop mud my nap net new no
    nod nor not now odd of off oil old on one or our out pad pal pan pat paw pay pea peg pen per pet pie
    pig pin pit pod pop pot rag ram ran rap rat raw ray red rib rid rim rip rod rot row rub run sad sag
    sap sat saw say sea see set she sin sip sit six so son sum sun tab tag tan tap tar tea ten the tic
    tie tin tip to toe ton too top toy two up us use van war was wax way we web wed wet who why yes yet
    """.split()  # noqa: SIM905
)


def split_words(text: str) -> list[str]:
    """Return the words of `text`, without case, accents, plurals, British spellings or stop words."""
    tokens = _TOKEN.findall(POSSESSIVE.sub("", fold_case(text)))
    return [normalize_word(token) for token in tokens if token not in _STOP_WORDS] or tokens or [text]


@lru_cache(2**16)
def stem_word(word: str) -> str:
    """Remove the suffix that distinguishes a noun from its adjective."""
    return _DERIVATIONAL_SUFFIX.sub("", word)


@lru_cache(2**14)
def get_stems(name: str) -> frozenset[str]:
    """Return the stems of the words of `name`."""
    return frozenset(map(stem_word, split_words(name)))


def get_initials(text: str) -> list[str]:
    """Return the first character of each word of `text`, in lower case."""
    return re.findall(r"\b\w", text.lower())


def is_specifier(word: str) -> bool:
    """Return whether `word` is a number, a letter or a negation, which changes a code more than a vector."""
    return len(word) == 1 or word.isdigit() or word in _NEGATIONS


def is_acronym(text: str) -> bool:
    """Return whether `text` is a short form of at most six characters."""
    return len(text) <= _MAX_ACRONYM_LENGTH and is_short_form(text)


def is_common_word(text: str) -> bool:
    """Return whether `text` is a common English word, which an uncased model confuses with an acronym.

    >>> [is_common_word(text) for text in ("all", "Cold", "ALL", "copd")]
    [True, True, False, False]
    """
    return not text.isupper() and (text.lower() in _SHORT_COMMON_WORDS or is_common_english(text.lower()))


def normalize_for_encoder(text: str) -> str:
    """Return `text` in American spelling and, except for acronyms, in lower case."""
    words = text.encode(errors="replace").decode().split()  # a tokenizer rejects a lone surrogate
    return " ".join(word if is_acronym(word) else _BRITISH_VOWEL.sub("", word.lower()) for word in words)


def fold_case(text: str) -> str:
    """Return `text` in lower case, without accents, and with Greek letters spelled out."""
    if text.isascii():
        return text.lower()
    return "".join(map(_fold_character, unicodedata.normalize("NFKD", text).casefold()))


def _fold_character(character: str) -> str:
    if "α" <= character <= "ω":
        return f" {unicodedata.name(character).split()[-1].lower()} "
    return "" if "\u0300" <= character <= "\u036f" else character


@lru_cache(2**16)
def normalize_word(token: str) -> str:
    """Return `token` in the singular and in American spelling, or a Roman numeral below ten as a digit."""
    if len(token) < 5:
        return _NUMERALS.get(token, token)
    return _PLURAL.sub("", _BRITISH_VOWEL.sub("", re.sub("ies$", "y", token)))
