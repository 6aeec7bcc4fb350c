"""Extract the same attributes from a mention and from a name, and compare them.

Encoders give nearly the same vector to texts that differ in polarity, side, number or qualifier.

>>> def is_conflict(mention, name):
...     return compare_attributes(extract_attributes(mention), extract_attributes(name)).has_conflict
>>> is_conflict("nontoxic goiter", "Toxic goiter"), is_conflict("lt hip pain", "Pain in left hip")
(True, False)
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from vocabkit.linking.normalization import POSSESSIVE, fold_case, normalize_word, stem_word
from vocabkit.resources import RESOURCES

_LEXICON_PATH = RESOURCES / "linking" / "attributes.tsv"
_MIN_BASE_LENGTH = 4  # characters that remain after an affix

# A name with one of these is a subtype, so it is no code for a mention that lacks the attribute.
_SUBTYPE_ATTRIBUTES = frozenset(
    ("side", "laterality", "severity", "course", "recurrence", "progression", "origin")
)
# These prefixes are opposites only before the same base: `subdural` and `epidural`, not `epilepsy`.
_BASE_BOUND_ATTRIBUTES = frozenset(("containment", "elevation", "sequence", "abundance"))

_TOKEN = re.compile(r"[^\W\d_]+(?:-(?=\w))?|[<>≤≥,;]|(?<=\w)[+-](?![\w,]| (?:and|or)\b)")
_NEGATIVE_PREFIX = re.compile(r"non|un|an(?=[aeiouh])|a(?![aeiou])|i[nmrl]|dis")
_CLAUSE_NEGATIONS = frozenset(("no", "not", "without"))
_CLAUSE_ENDS = frozenset((",", ";", "with", "but", "in", "due"))
# A word next to one of these agrees with both polarities: `loss of reflexes` is `areflexia`.
_DEFICIT_WORDS = re.compile(
    r"absen|lack|loss|decreas|reduc|low$|poor|impair|difficult|[iu]nab|fail|delay|defici|abnormal|disturb|miss"
)
_FUNCTION_WORDS = frozenset("of the in to by and or with on at for an my due".split())  # noqa: SIM905
_DISORDER_WORDS = frozenset(("disease", "disorder", "syndrome"))
# These words and phrases do not make a name narrower.
_GENERIC_WORDS = _DISORDER_WORDS | {"unspecified", "nos", "uncomplicated", "finding", "type", "mellitus"}
_GENERIC_PHRASE = re.compile(r", unspecified \w+$|without (?:mention of )?complications?|\(disorder\)$")
_ROMAN_NUMERALS = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix"
_NUMBER_WORDS = {
    word: str(number)
    for words in (
        _ROMAN_NUMERALS,
        "one two three four five six seven eight nine ten eleven twelve",
        "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
    )
    for number, word in enumerate(words.split(), 1)
    if word != "x"
}
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
# After these words, X is ten and L is a letter. Elsewhere, X is a chromosome and L is a side.
_CLASSIFIERS = ("factor", "type", "stage", "grade", "class", "nerve", "group", "complex", "collagen")
_CLASSIFIED_TOKEN = re.compile(rf"\b(?:{'|'.join(_CLASSIFIERS)})[ -](\w+)", re.IGNORECASE)

# Each unit's base unit, and its size in that unit.
_UNITS = {
    name: (base_unit, Fraction(factor))
    for base_unit, factor, names in (
        ("mg", "1e-6", "ng nanogram"),
        ("mg", "1e-3", "mcg ug μg microgram"),
        ("mg", "1", "mg milligram"),
        ("mg", "1e3", "g gm gram"),
        ("mg", "1e6", "kg kilogram"),
        ("ml", "1", "ml cc milliliter millilitre"),
        ("ml", "100", "dl"),
        ("ml", "1e3", "l liter litre"),
        ("unit", "1", "u iu unt unit"),
        ("meq", "1", "meq milliequivalent"),
        ("mmol", "1", "mmol"),
        ("mm", "1", "mm"),
        ("mm", "10", "cm"),
        ("hour", "1", "h hr hour"),
        ("hour", "24", "day"),
        ("dose", "1", "dose actuat actuation"),
        ("mg/ml", "10", "% percent"),  # weight per volume
    )
    for name in names.split()
}
_NUMBER = r"[1-9]\d{0,2}(?:,\d{3}){1,4}(?!\d)|\d{1,15}[.,]\d{1,15}|\d{1,15}|(?<![^\W\d])\.\d{1,15}"
_UNIT = rf"({'|'.join(sorted(_UNITS, key=len, reverse=True))})s?(?![^\W\d])"
_QUANTITY = re.compile(
    rf"(?:(?<![\d.])([13])[/⁄]([24])(?!\d)|({_NUMBER}))"
    rf"(?:[ -]?{_UNIT}(?: ?(?:/|per|in) ?({_NUMBER})? ?{_UNIT})?)?"
)
_THOUSANDS_SEPARATOR = re.compile(r"(?<!^0),(?=\d{3}(?!\d))")


class Quantity(NamedTuple):
    """A number in a text, with its character offsets."""

    start: int
    end: int
    number: str
    """The number as written, in canonical form."""
    value: str
    """The amount in base units. Equal to `number` if there is no unit."""


class Attributes(NamedTuple):
    """The attributes of one text."""

    values: Mapping[tuple[str, str], frozenset[str]]
    """Keyed by attribute and by the stem that it modifies, or "" for the whole text."""
    identifiers: frozenset[str]
    """Numbers without a unit, and single letters."""
    quantities: frozenset[tuple[str, str]]
    """`Quantity.number` and `Quantity.value` of each number with a unit."""
    words: tuple[str, ...]
    """The content words, without quantities and generic words. The whole text if it has none."""
    head: str
    """The last content word before the first comma: `fracture` in `Fractures, Open`."""
    has_disorder_word: bool
    """Whether the text says `disease`, `disorder` or `syndrome`, which `words` omits, or is an eponym."""


class Comparison(NamedTuple):
    """How a name's attributes differ from a mention's."""

    has_conflict: bool
    adds_subtype: bool
    """Whether the name has a side, number, strength or subtype qualifier that the mention lacks."""
    added_count: int
    """The number of attributes that only the name has."""
    omitted_count: int
    """The number of attributes that only the mention has."""
    has_other_number: bool


@lru_cache(2**16)
def extract_attributes(text: str) -> Attributes:
    """Return the attributes of a mention or a name."""
    tokens = list(_tokenize(text))
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    identifiers, quantities, head = set(), set(), ""
    words: list[str] = []
    for token in tokens:
        if token == "," and words:
            head = head or words[-1]
        elif isinstance(token, Quantity) and token.value != token.number:
            quantities.add((token.number, token.value))
        elif isinstance(token, Quantity) or (len(token) == 1 and token.isalpha()):
            words.append(token.number if isinstance(token, Quantity) else token)
            identifiers.add(words[-1])
        elif token not in ",;" and token not in _FUNCTION_WORDS and token not in _GENERIC_WORDS:
            words.append(_get_canonical_word(token))
    for reader in (_read_lexicon_values, _read_polarities, _read_strengths):
        for attribute, stem, value in reader(tokens):
            values[attribute, stem].add(value)
    frozen_values = {key: frozenset(value) for key, value in values.items()}
    has_disorder_word = not _DISORDER_WORDS.isdisjoint(tokens) or text.lower().endswith(("'s", "’s"))
    words = words or [text.lower()]
    return Attributes(
        frozen_values,
        frozenset(identifiers),
        frozenset(quantities),
        tuple(words),
        head or words[-1],
        has_disorder_word,
    )


def compare_attributes(
    mention: Attributes, name: Attributes, preferred_name: Attributes | None = None
) -> Comparison:
    """Compare `mention` with `name`. `preferred_name` supplies values on which a synonym is silent."""
    name_values = {**preferred_name.values, **name.values} if preferred_name else name.values
    has_conflict = any(
        values.isdisjoint(name_values[key]) for key, values in mention.values.items() if key in name_values
    )
    # A name is an abnormal finding unless it says otherwise.
    has_conflict |= _is_normal(mention) and not _is_normal(name)

    mention_amounts = {value for _, value in mention.quantities}
    name_numbers = {number for number, _ in name.quantities}
    mention_numbers = {number for number, _ in mention.quantities}
    added_quantities = {
        value
        for number, value in name.quantities
        if value not in mention_amounts and number not in mention.identifiers
    }
    added_identifiers = name.identifiers - mention.identifiers - mention_numbers
    omitted_identifiers = mention.identifiers - name.identifiers - name_numbers
    omitted_quantities = mention_amounts - {value for _, value in name.quantities}
    adds_number = bool(added_identifiers or added_quantities)
    omits_number = bool(omitted_identifiers or omitted_quantities)
    added, omitted = _subtract_values(name, mention), _subtract_values(mention, name)
    return Comparison(
        has_conflict or (adds_number and omits_number),
        adds_number or not _SUBTYPE_ATTRIBUTES.isdisjoint(added),
        len(added),
        len(omitted),
        adds_number or omits_number,
    )


def generate_numeral_variants(text: str) -> Iterator[str]:
    """Yield `text` with the number after a classifier such as `type` in its other notations.

    >>> list(generate_numeral_variants("factor 10 deficiency"))
    ['factor x deficiency']
    """
    if match := _CLASSIFIED_TOKEN.search(text):
        token = match[1].lower()
        for number, numeral in enumerate(_ROMAN_NUMERALS.split(), 1):
            if token in (numeral, str(number)) or _NUMBER_WORDS.get(token) == str(number):
                for notation in sorted({numeral, str(number)} - {token}):
                    yield text[: match.start(1)] + notation + text[match.end(1) :]


def find_quantities(text: str) -> Iterator[Quantity]:
    """Yield the numbers of `text` in order, with their amounts in base units, so that strengths compare.

    >>> [quantity.value for quantity in find_quantities("2mg/5ml, .4 MG/ML or 400 mcg per mL")]
    ['2/5 mg/ml', '2/5 mg/ml', '2/5 mg/ml']
    """
    text, position = text.lower(), 0
    while match := _QUANTITY.search(text, position):
        numerator, denominator, digits, unit, divisor_digits, divisor_unit = match.groups()
        number = _parse_number(digits) if digits else Fraction(int(numerator), int(denominator))
        position, value = match.end(), str(number)
        if unit:
            base_unit, factor = _UNITS[unit]
            amount = number * factor
            divisor = _parse_number(divisor_digits or "1")
            if divisor_unit and divisor and (_UNITS[divisor_unit][0] != base_unit or not divisor_digits):
                amount /= divisor * _UNITS[divisor_unit][1]
                base_unit += f"/{_UNITS[divisor_unit][0]}"
            elif divisor_digits:  # `5 mg/10 mg` is two strengths, not a ratio
                position = match.start(5)
            value = f"{amount} {base_unit}"
        yield Quantity(match.start(), position, str(number), value)


def _parse_number(digits: str) -> Fraction:
    return Fraction(_THOUSANDS_SEPARATOR.sub("", digits).replace(",", "."))


def _subtract_values(first: Attributes, second: Attributes) -> list[str]:
    """Return the attributes of the whole text for which `first` has a value that `second` lacks."""
    return [
        attribute
        for (attribute, stem), values in first.values.items()
        if not stem and not values.issubset(second.values.get((attribute, ""), ()))
    ]


def _is_normal(attributes: Attributes) -> bool:
    return "normal" in attributes.values.get(("finding", ""), ())


def _tokenize(text: str) -> Iterator[str | Quantity]:
    """Yield lower-case words, punctuation that ends a clause, and numbers in any notation."""
    text = fold_case(re.sub("[µμ](?=[gG])", "u", text))
    for pattern in (POSSESSIVE, _ORDINAL_SUFFIX, _GENERIC_PHRASE):
        text = pattern.sub("", text)
    position, previous = 0, ""
    for quantity in (*find_quantities(text), None):
        for match in _TOKEN.finditer(text, position, quantity.start if quantity else len(text)):
            token = match[0].removesuffix("-") or "-"
            is_first = not previous or previous in _FUNCTION_WORDS
            is_separate = text[match.end() : match.end() + 1] in ("", *" .,)") and token == match[0]
            if token in ("a", "i") and is_first and is_separate and match.end() < len(text):
                continue  # an article or a pronoun
            if number := "10" if token == "x" and previous in _CLASSIFIERS else _NUMBER_WORDS.get(token):
                yield Quantity(match.start(), match.end(), number, number)
            elif token in ("l", "r") and is_separate and previous not in _CLASSIFIERS:
                yield _get_canonical_word(token)
            else:
                yield normalize_word(token)
            previous = token
        if quantity:
            yield quantity
            position, previous = quantity.end, quantity.number


def _read_lexicon_values(tokens: Sequence[str | Quantity]) -> Iterator[tuple[str, str, str]]:
    """Yield each lexicon value for the whole text, and again for the word that it modifies."""
    words = [token for token in tokens if isinstance(token, str) and token not in _FUNCTION_WORDS]
    for word, next_word in zip(words, [*words[1:], ""], strict=False):
        if word in ("l", "r"):  # `_tokenize` has expanded those that are sides
            continue
        for attribute, value, base in _look_up_word(word):
            if attribute not in _BASE_BOUND_ATTRIBUTES:
                yield attribute, "", value
            if modified_word := base or next_word.strip(",;"):
                yield attribute, stem_word(modified_word), value
            if not base and any(attribute == other[0] for other in _look_up_word(next_word)):
                yield attribute, "order", value  # `left-to-right` is not `right-to-left`


def _read_polarities(tokens: Sequence[str | Quantity]) -> Iterator[tuple[str, str, str]]:
    """Yield whether each word is affirmed or negated."""
    words = [token for token in tokens if isinstance(token, str)]
    is_clause_negated, previous = False, ""
    for word, next_word in zip(words, [*words[1:], ""], strict=False):
        if word in _CLAUSE_NEGATIONS or word in _CLAUSE_ENDS:
            is_clause_negated = word in _CLAUSE_NEGATIONS
        elif word.isalpha() and word not in _FUNCTION_WORDS and word != "non":
            is_negated, stem = is_clause_negated or previous == "non", stem_word(word)
            yield "polarity", stem, "negated" if is_negated else "affirmed"
            if _DEFICIT_WORDS.match(previous) or _DEFICIT_WORDS.match(next_word):
                yield "polarity", stem, "negated"
            prefix = None if is_negated else _NEGATIVE_PREFIX.match(word)
            if prefix and (prefix[0] == "non" or len(word) - prefix.end() >= _MIN_BASE_LENGTH):
                yield "polarity", stem_word(word[prefix.end() :]), "negated"
            previous = word
        elif word == "non":
            previous = word


def _read_strengths(tokens: Sequence[str | Quantity]) -> Iterator[tuple[str, str, str]]:
    """Yield the strength of each ingredient. A run of n quantities belongs to the n words before it."""
    words: list[str] = []
    run: list[Quantity] = []
    for token in (*tokens, ""):
        if isinstance(token, Quantity):
            run.append(token)
            continue
        if run and run[-1].value != run[-1].number:
            for word, quantity in zip(reversed(words), reversed(run), strict=False):
                yield "strength", word, quantity.value
                yield "strength", word, quantity.number
        if run:
            words, run = [], []
        if token.isalpha() and token not in _FUNCTION_WORDS:
            words.append(token)


def _get_canonical_word(word: str) -> str:
    """Return the value that a whole word of the lexicon stands for, such as `low` for `decreased`."""
    return next((value for _, value, base in _look_up_word(word) if not base), word)


@lru_cache(2**16)
def _look_up_word(word: str) -> tuple[tuple[str, str, str], ...]:
    """Return `(attribute, value, base)` for each attribute of `word`. `base` is what an affix modifies."""
    lexicon = _load_lexicon()
    patterns = [(word, "")]
    for length in reversed(range(3, min(len(word), 16) + 1)):
        patterns += [(f"{word[:length]}*", word[length:]), (f"*{word[-length:]}", word[:-length])]
    entries: dict[str, tuple[str, str, str]] = {}
    for pattern, base in patterns:
        for attribute, value in lexicon.get(pattern, ()):
            if not value or not base or len(base) >= _MIN_BASE_LENGTH:
                entries.setdefault(attribute, (attribute, value, base))
    return tuple(entry for entry in entries.values() if entry[1])


@cache
def _load_lexicon() -> dict[str, list[tuple[str, str]]]:
    lexicon = defaultdict(list)
    for line in _LEXICON_PATH.read_text(encoding="utf-8").splitlines()[1:]:
        attribute, value, patterns = line.split("\t")
        for pattern in patterns.split():
            lexicon[pattern if "*" in pattern else normalize_word(pattern)].append((attribute, value))
    return dict(lexicon)
