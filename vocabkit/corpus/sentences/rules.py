"""Clean a paragraph of biomedical text, and find its sentence boundaries by rule.

Each candidate boundary is classified from a bounded window around it, so the time is linear for any input.

>>> split_sentences("Li et al. gave 5 mg i.v. to E. coli carriers. p53 rose.")
['Li et al. gave 5 mg i.v. to E. coli carriers.', 'p53 rose.']
"""

import re
from collections.abc import Callable

from vocabkit.corpus.sentences import languages
from vocabkit.corpus.sentences.languages import ENGLISH, Language

Splitter = Callable[[str], list[str]]
AbbreviationTest = Callable[[str], bool]

_WORD_WINDOW_SIZE = 60
_BRACKET_WINDOW_SIZE = 300
_OPENING_MARKS = "([{\"'“‘„«¿¡"

# A terminator with any closing quotes and unlinked citation numbers (`reported.12,13 They`); a closing
# bracket; or a period without a following space (`reported.They were`).
_CANDIDATE = re.compile(
    r"[.?!\]](?: |(?<!\])(?P<closers>[\"'”’“»«)\]]{1,3}+)?"
    r"(?P<numbers>\d{1,3}+(?:[,–-] ?\d{1,3}+){0,30}+|\[\d[\d,;– -]{0,200}+\])? "
    r"|(?<=[a-z\d)]{3}\.)(?P<unspaced>)(?=[A-Z][a-z]{1,12}+,? ))"
)
_SENTENCE_SUFFIX = re.compile(r"(?:[”»)]|\[\d[\d,;– -]{0,200}+\]) ")  # after the space: `shown. [12] They`
_NEXT_WORD = re.compile(r"[^ ]{1,60}")
_LETTERS = re.compile(r"[^\W\d_]+(?![\w.-])")
_DOTTED = re.compile(r"(?:[A-Za-z]{1,2}\.-?)+[A-Za-z]|[qQ]\.?\d[\d-]*\.?[hH]")  # with `q.6h`
_SPACED_LETTER = re.compile(r"[^\W\d_]\.")  # of `z. B.` or `p. ej.`
_ORDINAL = re.compile(r"(?:\d{1,2}\.[-–/]?)?\d{1,3}|[IVX]{1,4}")
_HEADING = re.compile(r"[A-Z][A-Z /&-]{1,40}:")
_LIST_MARKER = re.compile(r"\d{1,2}(?:\.\d{1,2})*|[A-Za-z]|[ivx]{2,4}|[IVX]{2,4}")
_SYMBOL = re.compile(r"[a-z]*[A-Z\dα-ω]|[a-z]{1,3}-\w")  # p53, mRNA, β-catenin, c-fos
_TRAILING_PARENTHETICAL = re.compile(r"[(\[][^()\[\]]{0,200}+(?<![.?!])[)\]](?:[.,;]|$)")
_REST_OF_PARENTHETICAL = re.compile(r"(?:[^()\[\]]++|[(\[][^()\[\]]*+[)\]])*+[)\]]")
_BRACKETED_PHRASE = re.compile(r"(?:^| )\[ ?[A-Za-z]+[ -][^\[\]]+$")

# Soft hyphens, zero-width and direction marks, and noncharacters occur inside words.
_INVISIBLE = "\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\ufeff\ufdd0-\ufdef\ufffe\uffff\ud800-\udfff"
_INVISIBLE_CHARACTERS = re.compile(f"[{_INVISIBLE}]")
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[\d;]{0,20}m|[\x00-\x1f\x7f-\x9f]")  # including ANSI colors
_DEIDENTIFIED = re.compile(r"\[\*\*[^\[\]]{0,200}?\*\*\]")
_DEIDENTIFIED_RUN = re.compile(rf"{_DEIDENTIFIED.pattern}(?:[ ,/-]{{0,2}}{_DEIDENTIFIED.pattern})*+")
_GAP = "\ufdd0"
_GAP_BEFORE_PUNCTUATION = re.compile(rf" ?{_GAP} ?(?=[.,;:?!)]|$)")


def clean_paragraph(paragraph: str) -> str:
    """Collapse whitespace, and remove invisible characters and de-identification marks (`[**Name**]`)."""
    if not paragraph.isprintable():
        paragraph = _CONTROL_CHARACTERS.sub(" ", _INVISIBLE_CHARACTERS.sub("", paragraph))
        paragraph = " ".join(paragraph.split())
    if "[**" in paragraph:
        paragraph = _DEIDENTIFIED_RUN.sub(_GAP, paragraph).replace(f"({_GAP})", _GAP)
        paragraph = _GAP_BEFORE_PUNCTUATION.sub("", paragraph).replace(_GAP, " ")
    return " ".join(paragraph.split()) if "  " in paragraph else paragraph.strip()


def split_sentences(
    text: str, is_abbreviation: AbbreviationTest | None = None, language: Language = ENGLISH
) -> list[str]:
    """Return the sentences of one paragraph.

    Args:
        text: The paragraph, with single spaces.
        is_abbreviation: Returns whether a tokenizer keeps the final period of a word attached to it.
        language: The word lists to use.
    """
    sentences, start, is_uncased = [], 0, text.islower()
    for candidate in _CANDIDATE.finditer(text):
        index, next_start = candidate.span()
        if index < start:
            continue
        if not is_abbreviation and _is_plain_end(text, start, index, next_start, language):
            sentences.append(text[start : index + 1])
            start = next_start
            continue
        if suffix := _SENTENCE_SUFFIX.match(text, next_start):
            next_start = suffix.end()
        if _is_sentence_end(text, start, candidate, next_start, is_uncased, is_abbreviation, language):
            sentences.append(text[start:next_start].rstrip(" "))
            start = next_start
    return [*sentences, text[start:]] if start < len(text) else sentences


def _is_plain_end(text: str, start: int, index: int, next_start: int, language: Language) -> bool:
    """The fast path for most periods: a whole word before, a capital after, and no open bracket."""
    if text[index:next_start] != ". " or not text[next_start : next_start + 1].isupper():
        return False
    word = text[text.rfind(" ", 0, index) + 1 : index]
    if word.isalpha():
        if len(word) < 2 or word in language.any_case_abbreviations or not word.strip("ivxIVX"):
            return False
    elif not word.endswith((")", "%")):
        return False
    sentence = text[max(start, index - _BRACKET_WINDOW_SIZE) : index]
    return ("(" not in sentence and "[" not in sentence) or not _is_in_brackets(text, start, next_start)


def _is_sentence_end(
    text: str,
    start: int,
    candidate: re.Match[str],
    next_start: int,
    is_uncased: bool,
    is_abbreviation: AbbreviationTest | None,
    language: Language,
) -> bool:
    """Return whether `candidate` ends the sentence at `start`, with the next one at `next_start`."""
    index = candidate.start()
    next_match = _NEXT_WORD.match(text, next_start)
    before = text[max(start, index - _WORD_WINDOW_SIZE) : index].rsplit(None, 2)
    if not next_match or not before:
        return False
    word = before[-1].lstrip(_OPENING_MARKS)
    previous = before[-2] if len(before) > 1 else ""
    following = (
        next_match[0].lstrip(_OPENING_MARKS)
        or text[next_match.end() + 1 : next_match.end() + _WORD_WINDOW_SIZE].partition(" ")[0]
    )
    if not following or following[0] in ".,;:)]}?!" or _TRAILING_PARENTHETICAL.match(text, next_start):
        return False
    if text[index] == "]":
        # MEDLINE ends a title with `[see comments]`, or brackets all of it, without a period
        phrase = _BRACKETED_PHRASE.search(text[max(start, index - _BRACKET_WINDOW_SIZE) : index])
        if not phrase or next_match[0] != following or not following[0].isupper():
            return False
        return _is_capitalized(following) or (phrase.start() == 0 and index - start <= _BRACKET_WINDOW_SIZE)
    if _is_in_brackets(text, start, next_start) and not (
        _is_sentence_opener(following, language) and len(word) > 4
    ):
        return False
    if text[index] != ".":
        return following[0].isupper() or (
            not candidate["closers"] and (is_uncased or following[0].isdigit() or _is_symbol(following))
        )
    if candidate["unspaced"] is not None or (candidate["closers"] and _is_abbreviated(word, language)):
        return _is_sentence_opener(following, language)  # not in `(Sigma Inc.) Tris`
    if candidate["numbers"] and not candidate["numbers"].endswith("]"):
        return following[0].isupper() and not word[-1:].isdigit() and not _is_abbreviated(word, language)
    if _is_list_marker(word, previous, before[-1]):
        return False
    is_tokenized = text[index - 1] == " "  # a space precedes the period
    if language is not ENGLISH:
        first_half = previous.lstrip(_OPENING_MARKS)
        if _SPACED_LETTER.fullmatch(first_half) and first_half + word in language.never_final:
            return False
        if len(word) == 1 and word.isalpha() and _SPACED_LETTER.fullmatch(following):
            return False
        if language.before_ordinal and _ORDINAL.fullmatch(word):
            return not _is_ordinal(word, previous, following, language)
    if word.isupper() and _is_in_capitals(word, previous, following):
        is_end = _is_end_in_capitals(word, previous, following, language)
        if is_end is not None:
            return is_end or (
                word not in languages.NEVER_FINAL_IN_CAPITALS and bool(_HEADING.match(text, next_start))
            )
    if _is_abbreviated(word, language):
        return _is_end_after_abbreviation(word, previous, following, language, is_tokenized=is_tokenized) or (
            word not in language.never_final and len(word) > 1 and bool(_HEADING.match(text, next_start))
        )
    if (
        is_abbreviation
        and not is_tokenized
        and word.isalpha()
        and word[1:].islower()
        and is_abbreviation(word + ".")
    ):
        return _is_sentence_opener(following, language)
    if following[0].islower() and not is_uncased and not _is_symbol(following) and next_match[0] == following:
        # `tat protein` can start a sentence, but a short word before it is more likely an abbreviation.
        is_whole_word = (
            len(word) > 6 and word.isalpha() and candidate.end() == next_start and not candidate.lastgroup
        )
        return (is_whole_word or is_tokenized) and following.rstrip(",") not in language.function_words
    return not (is_tokenized and word.isdigit() and following.isdigit())


def _is_abbreviated(word: str, language: Language) -> bool:
    if len(word) == 1:
        return word.isalpha() and word.isascii()
    return (
        word in language.abbreviations
        or word.endswith(("-No", ".No", "/No"))
        or (("." in word or word[:1] == "q") and bool(_DOTTED.fullmatch(word)))
    )


def _is_end_after_abbreviation(
    word: str, previous: str, following: str, language: Language, *, is_tokenized: bool
) -> bool:
    """Return whether the period of the abbreviation `word` also ends the sentence."""
    is_unit = len(word) == 1 and previous[-1:].isdigit()  # `2 M.`, unlike `M. Roy`
    if word in language.never_final and not is_unit:
        return False
    if len(word) == 1:
        return _is_end_after_letter(word, previous, following, language, is_tokenized=is_tokenized)
    if language.capitalizes_nouns or (
        word in languages.ROUTES and previous.lower() in languages.ROUTE_PRECEDERS
    ):
        return _is_sentence_opener(following, language)
    if word in language.months or (word in language.units and previous[-1:].isdigit()):
        return following[0].isupper() or _is_symbol(following)
    if word in language.often_final or word in language.units or (word.islower() and "." in word):
        return _is_capitalized(following) or _is_sentence_opener(following, language)
    return _is_sentence_opener(following, language)


def _is_end_after_letter(
    letter: str, previous: str, following: str, language: Language, *, is_tokenized: bool
) -> bool:
    """True for `protein A. Levels` and `2 h. Cells`; False for `E. coli`, `John F. Kennedy` and `p. 12`."""
    if _is_sentence_opener(following, language):
        return True
    if following[0].islower() and not _is_symbol(following):
        return False
    if language.capitalizes_nouns and (letter.islower() or following[0].isdigit()):
        return False  # `s. Abb. 2`, `S. 12`
    if previous[-1:].isdigit() or previous.lower() in languages.LABELS:
        return letter != "p" or not following[0].isdigit()
    if letter.islower():
        return letter not in "pvc" and following[0].isupper()
    is_initial = (
        not previous
        or previous.endswith((",", ".", ";", ":"))
        or (previous.isalpha() and previous.istitle())
        or previous in languages.NAME_PRECEDERS
        or re.match(r"[A-Z]\.", following)
    )
    return not is_initial and not (is_tokenized and following[0].isdigit())


def _is_ordinal(number: str, previous: str, following: str, language: Language) -> bool:
    """German's `am 3. Mai` and `vom 2. bis 5. Tag`; but not `Der Puls lag bei 80. Fieber bestand nicht`."""
    if _is_sentence_opener(following, language):
        return False
    noun = following.rstrip(".,;:)")
    has_ordinal_context = (
        previous.lower() in language.before_ordinal or previous.endswith(".") or number.endswith(("-", "/"))
    )
    return (
        has_ordinal_context
        or not following[0].isupper()
        or noun in language.after_ordinal
        or noun in language.months
    )


def _is_in_capitals(word: str, previous: str, following: str) -> bool:
    """Return whether the text is in capitals here. An acronym is no evidence, but a title after `by` is."""
    is_title = word in ("DR", "MRS", "PROF") and previous.lower() in ("by", "per", "see", "saw")
    return following == following.upper() and (previous == previous.upper() or is_title)


def _is_end_in_capitals(word: str, previous: str, following: str, language: Language) -> bool | None:
    """Return whether an abbreviation in capitals ends its sentence, or None if `word` is not one."""
    if word in languages.NEVER_FINAL_IN_CAPITALS:
        return False
    next_word = following.rstrip(".,;:")
    if language is ENGLISH and len(word) > 1:
        is_opener = next_word in languages.OPENERS_IN_CAPITALS
    else:
        is_opener = next_word.capitalize() in language.openers
    if len(word) == 1:  # an initial follows a title or comes before a name; a label follows its noun
        return is_opener or previous.lower() in languages.LABELS or (previous[-1:].isdigit() and word != "H")
    if word in languages.MEASURES_IN_CAPITALS or _DOTTED.fullmatch(word):
        return is_opener
    if word in languages.TITLES_IN_CAPITALS:
        is_acronym = previous in languages.ACRONYM_PRECEDERS or previous[-1:].isdigit()
        return is_opener or (is_acronym and len(next_word) > 1)
    return not following[0].isdigit() if word in language.any_case_abbreviations else None


def _is_list_marker(word: str, previous: str, raw_word: str) -> bool:
    """`1.` at the start, or in `criteria: 1. age; 2. sex, 3. weight`; but not `ratio: 2.5.` or `A, B, C.`"""
    if word != raw_word or not _LIST_MARKER.fullmatch(word):
        return False
    if previous.endswith(":"):
        return word in ("1", "a", "A", "i", "I")
    if previous.endswith(","):
        return word.isdigit() and previous[-3:-1].isalpha()
    return not previous or (previous.endswith(";") and "." not in word)


def _is_in_brackets(text: str, start: int, position: int) -> bool:
    """Return whether `position` is in brackets that close soon, unless they start the sentence."""
    preceding_text = text[max(start + 1, position - _BRACKET_WINDOW_SIZE) : position]
    in_parentheses = preceding_text.count("(") > preceding_text.count(")")
    is_open = in_parentheses or preceding_text.rfind("[") > preceding_text.rfind("]")
    return is_open and bool(_REST_OF_PARENTHETICAL.match(text, position, position + _BRACKET_WINDOW_SIZE))


def _is_capitalized(word: str) -> bool:
    return word[0].isupper() and (word[1:2].islower() or word == "A")


def _is_symbol(word: str) -> bool:
    return not word[0].isdigit() and bool(_SYMBOL.match(word))


def _is_sentence_opener(word: str, language: Language) -> bool:
    letters = _LETTERS.match(word)
    return letters is not None and letters[0] in language.openers
