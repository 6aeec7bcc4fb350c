"""Assertion classification: negspacy's NegEx, with one term set per assertion, on a bounded window."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

from vocabkit.linking.mentions import MAX_MENTION_CHARACTERS, Mention
from vocabkit.linking.results import Assertion
from vocabkit.resources import RESOURCES

Span = tuple[int, int]
_Tokens = tuple[str, ...]

# In order of precedence: "no family history of gout" is negated.
_CUED_ASSERTIONS: tuple[Assertion, ...] = ("negated", "family", "hypothetical")
_NEGEX_KEYS = {
    "preceding": "preceding_negations",
    "following": "following_negations",
    "pseudo": "pseudo_negations",
    "termination": "termination",
}
_LEFT_CHARACTERS, _RIGHT_CHARACTERS, _SECTION_CHARACTERS = 500, 100, 2000
_MAX_OCCURRENCES, _MAX_CANDIDATE_OFFSETS = 50, 1000
_MIN_WRAPPED_LINE_LENGTH = 50

_FINDING, _RELATIVE, _UNKNOWN = "<finding>", "<relative>", "<unknown>"
_SKIPPED_TOKENS = frozenset(("a", "an", "the", "his", "her", "their", "my", "'s"))
_TOKEN = re.compile(r"<\w+>|\b[a-z]/o\b|['’]s\b|\w+(?:['’]t\b)?|\S", re.IGNORECASE)
_ABSENCE = re.compile(r"\b(?:absent|absence|lack|loss|inability|missing)\b(?: of\b)?", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_SENTENCE_END = re.compile(
    r"(?<!\bdr)(?<!\bmr)(?<!\bmrs)(?<!\bvs)(?<!\b[a-z]\.[a-z])(?<!\b[bceh])[.!](?=\s|$)"
    r"|(?<=[a-z]{2})\.(?=[a-z]{2})|\?(?=\s)(?!\s+no\b)|\n",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"(?:^|(?<=[.;,] )|(?<=\.,)|(?<=  ))[#*]{0,4} ?([A-Za-z][A-Za-z/&' -]{0,40})\*{0,2}:"
    r"|\b([A-Z][A-Z/&]{1,20}(?: [A-Z/&]{1,20}){0,4}):"
    r"|^[#* ]{0,5}([A-Z][A-Z/& ]{2,40}|(?i:[a-z ]{1,30} history)|(?<=# ).{1,40}?)[*\r ]{0,4}$",
    re.MULTILINE,
)
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)]\s|[\w ]{1,30}:|$)")
_OPEN_LINE = re.compile(
    r"(?:,|\b(?:and|or|nor|of|for|no|not|any|with|without|denies|has|had|is|was|the))\s*$", re.IGNORECASE
)
_COORDINATORS = frozenset((",", "and", "or"))
_CLAUSE_OPENERS = frozenset(("with", "that", "when", "after", "who"))


def find_finding(text: str) -> Span:
    """Return the span of `text` without its leading and trailing cues.

    >>> [text[slice(*find_finding(text))] for text in ("no known gout", "gout ruled out", "gout, no tophi")]
    ['gout', 'gout', 'gout, no tophi']
    """
    matches = [match for match in _TOKEN.finditer(text) if _normalize_token(match[0])]
    tokens = tuple(_normalize_token(match[0]) for match in matches)
    first = _count_cue_tokens(tokens, "preceding")
    last = len(tokens) - _count_cue_tokens(tokens[first:][::-1], "following")
    if 0 < last - first < len(tokens):
        start = matches[first].start() if first else 0
        end = matches[last].start() if last < len(tokens) else len(text)
        end = len(text[:end].rstrip())
        # The cue is part of a compound in "no-reflow phenomenon" and "absent or small thumb".
        is_compound = re.search(r"\w-$", text[:start]) or tokens[first] in ("/", "and", "or")
        if not is_compound and classify_span(text, (start, end)) != "present":
            return start, end
    return 0, len(text)


def classify_mentions(mentions: Sequence[Mention], findings: Sequence[Span]) -> list[Assertion]:
    """Return each mention's assertion. `findings` holds the linked span of each `Mention.text`."""
    indices_by_document = defaultdict(list)
    for index, mention in enumerate(mentions):
        indices_by_document[mention.document].append(index)
    assertions: list[Assertion] = ["present"] * len(mentions)
    for document, indices in indices_by_document.items():
        classifier = _DocumentClassifier(document)
        for index in indices:
            mention = mentions[index]
            inner = classify_span(mention.text, findings[index])
            outer = classifier.classify_mention(mention)
            assertions[index] = min(inner, outer, key=(*_CUED_ASSERTIONS, "present").index)
    return assertions


def has_absence_word(text: str) -> bool:
    """Return whether `text` has a word such as `absent`, `loss` or `lack`."""
    return bool(_ABSENCE.search(text))


def is_absence_of(name: str, finding: str) -> bool:
    """Return whether the concept `name` is the negation of `finding`.

    >>> is_absence_of("Loss of appetite", "appetite"), is_absence_of("Weight loss", "weight loss")
    (True, False)
    """
    return has_absence_word(name) and set(_split_words(_ABSENCE.sub("", name))) == set(_split_words(finding))


def classify_span(document: str, span: Span) -> Assertion:
    """Return the assertion of `document[start:end]`, from its sentence and its section heading.

    >>> classify_span("No fever, but gout.", (3, 8)), classify_span("No fever, but gout.", (14, 18))
    ('negated', 'present')
    """
    start, end = span
    if start == 0 and end == len(document):
        return "present"
    offset = max(0, start - _SECTION_CHARACTERS)
    window = document[offset : end + _RIGHT_CHARACTERS]
    start, end = start - offset, end - offset
    headings = [match for match in _HEADING.finditer(window) if match.start() <= start]
    section_start = min(headings[-1].end(), start) if headings else 0
    sentence_start, sentence_end = _find_sentence(window, (start, end))
    heading = _tokenize(next(filter(None, headings[-1].groups()))) if headings else ()
    # A colon within a sentence does not end a cue's scope: "denies the following: fever".
    if headings and headings[-1].end() > start:  # the span is within the heading
        sentence_start, heading = max(sentence_start, headings[-1].start()), ()
    elif headings and _get_initial_cue_tokens().isdisjoint(heading):
        sentence_start = max(sentence_start, section_start)
    left = _tokenize(window[sentence_start:start])
    right = _truncate_clause(_tokenize(window[end:sentence_end]))
    is_in_section = "patient" not in left and not re.search(r"\n\s*\n", window[section_start:start].lstrip())
    for assertion in _CUED_ASSERTIONS:
        if _run_negex(assertion, left, right):
            return assertion
        has_heading = is_in_section and heading in _load_cues()[assertion, "heading"]
        # In a family section, a termination such as "she" refers to a relative.
        if has_heading and (assertion == "family" or not _has_termination(assertion, left)):
            return assertion
    return "present"


class _DocumentClassifier:
    """Classifies the mentions of one document, with or without offsets."""

    def __init__(self, document: str) -> None:
        self.document = document
        self._assertions_by_words: dict[_Tokens, Assertion] = {}

    def classify_mention(self, mention: Mention) -> Assertion:
        """Without valid offsets, the result is `present` if any occurrence is, else the first one's."""
        if not self.document:
            return "present"
        words = _split_words(mention.text)
        start, end = mention.start or 0, mention.end or 0
        is_bounded = 0 <= start < end <= start + MAX_MENTION_CHARACTERS
        if is_bounded and _split_words(self.document[start:end]) == words:
            return classify_span(self.document, (start, end))
        if words not in self._assertions_by_words:
            assertions = [classify_span(self.document, span) for span in self._find_occurrences(words)]
            is_present = not assertions or "present" in assertions
            self._assertions_by_words[words] = "present" if is_present else assertions[0]
        return self._assertions_by_words[words]

    @cached_property
    def _word_index(self) -> tuple[list[Span], dict[str, list[int]]]:
        """Each word's span, and the inverted index from a word to its positions."""
        spans, positions = [], defaultdict(list)
        for position, match in enumerate(_WORD.finditer(self.document)):
            spans.append(match.span())
            positions[match[0].lower()].append(position)
        return spans, positions

    def _find_occurrences(self, words: _Tokens) -> list[Span]:
        if not words:
            return []
        spans, positions = self._word_index
        rarest = min(words, key=lambda word: len(positions.get(word, ())))
        shift = words.index(rarest)
        firsts = (position - shift for position in positions.get(rarest, [])[:_MAX_CANDIDATE_OFFSETS])
        candidates = (spans[first : first + len(words)] for first in firsts if first >= 0)
        return [
            (candidate[0][0], candidate[-1][1])
            for candidate in candidates
            if tuple(self.document[start:end].lower() for start, end in candidate) == words
        ][:_MAX_OCCURRENCES]


def _find_sentence(window: str, span: Span) -> Span:
    start = max(0, span[0] - _LEFT_CHARACTERS)
    for match in _SENTENCE_END.finditer(window, start):
        if match[0] == "\n" and _is_line_wrap(window, match.start()):
            continue
        if match.end() <= span[0]:
            start = match.end()
        elif match.start() >= span[1]:
            return start, match.start()
    return start, len(window)


def _is_line_wrap(window: str, offset: int) -> bool:
    """Return whether the sentence continues after the newline at `offset`."""
    previous_line = window[window.rfind("\n", 0, offset) + 1 : offset].rstrip()
    next_line = window[offset + 1 :].partition("\n")[0].strip()
    if _LIST_ITEM.match(next_line):
        return False
    is_full = len(previous_line) >= _MIN_WRAPPED_LINE_LENGTH
    is_continuation = next_line[0].islower() or (previous_line.isupper() and next_line.isupper())
    return (is_full and is_continuation) or bool(_OPEN_LINE.search(previous_line[-12:]))


def _truncate_clause(tokens: _Tokens) -> _Tokens:
    """Return the tokens whose cues apply backwards. Only a plural verb applies across a coordinator."""
    if tokens[:1] == (",",) and tokens[:0:-1] in _get_affixes("following")[0]:  # "gout, ruled out"
        return tokens[1:]
    is_plural = "are" in tokens or "were" in tokens or (_RELATIVE in tokens and "in" in tokens)
    boundaries = _CLAUSE_OPENERS if is_plural else _CLAUSE_OPENERS | _COORDINATORS
    return tokens[: next((index for index, token in enumerate(tokens) if token in boundaries), None)]


def _has_termination(assertion: Assertion, tokens: _Tokens) -> bool:
    return any((token,) in _load_cues()[assertion, "termination"] for token in tokens)


def _count_cue_tokens(tokens: _Tokens, role: str) -> int:
    """Return the length of the initial run of cues and fillers, or 0 if it has no cue."""
    cues, fillers = _get_affixes(role)
    count, has_cue = 0, False
    while True:
        prefixes = (tokens[count:end] for end in range(min(count + 6, len(tokens)), count, -1))
        if not (phrase := next((prefix for prefix in prefixes if prefix in cues or prefix in fillers), None)):
            return count if has_cue else 0
        count += len(phrase)
        has_cue |= phrase in cues


@cache
def _get_affixes(role: str) -> tuple[set[_Tokens], set[_Tokens]]:
    """Return the cues and fillers of `role`. Those that follow a finding are reversed."""
    step, cues = -1 if role == "following" else 1, _load_cues()
    phrases = (phrase for assertion in _CUED_ASSERTIONS for phrase in cues[assertion, role])
    affixes = {tuple(token for token in phrase if token not in (_FINDING, "."))[::step] for phrase in phrases}
    return affixes, {phrase[::step] for phrase in cues["all", "filler"]}


def _run_negex(assertion: Assertion, left: _Tokens, right: _Tokens) -> bool:
    """Most windows have no cue, and need neither NegEx nor the import of spaCy."""
    tokens = (*left, _FINDING, *right, ".")
    text = f" {' '.join(tokens)} "
    if not any(cue in text for cue in _get_cue_strings(assertion)):
        return False
    from spacy.tokens import Doc

    negex, vocabulary = _build_negex(assertion), _get_phrase_tokens()
    # Replacing other tokens keeps spaCy's string store from growing with the input.
    words = [token if token in vocabulary else _UNKNOWN for token in tokens]
    tags = ["B-FINDING" if index == len(left) else "O" for index in range(len(words))]
    doc = Doc(negex.nlp.vocab, words, sent_starts=[True] + [False] * (len(words) - 1), ents=tags)
    return bool(negex(doc).ents[0]._.get(negex.extension_name))


@cache
def _build_negex(assertion: Assertion) -> Any:
    from negspacy.negation import Negex
    from spacy.language import Language
    from spacy.tokenizer import Tokenizer

    nlp = Language()
    nlp.tokenizer = Tokenizer(nlp.vocab)  # splits on whitespace only
    terms = {key: list(map(" ".join, _load_cues()[assertion, role])) for role, key in _NEGEX_KEYS.items()}
    return Negex(nlp, assertion, terms, extension_name=f"vocabkit_{assertion}")


@cache
def _get_cue_strings(assertion: Assertion) -> list[str]:
    cues = _load_cues()
    return [f" {' '.join(cue)} " for cue in cues[assertion, "preceding"] | cues[assertion, "following"]]


@cache
def _get_initial_cue_tokens() -> set[str]:
    cues = _load_cues()
    return {cue[0] for assertion in _CUED_ASSERTIONS for cue in cues[assertion, "preceding"]} - {"family"}


@cache
def _get_phrase_tokens() -> set[str]:
    return {token for phrases in _load_cues().values() for phrase in phrases for token in phrase}


@cache
def _load_cues() -> dict[tuple[str, str], set[_Tokens]]:
    """Return the tokenized phrases by assertion and role: negspacy's and those of `cues.tsv`."""
    from negspacy.termsets import termset

    cues: dict[tuple[str, str], set[_Tokens]] = defaultdict(set)
    table, library_terms = _read_cue_table(), termset("en_clinical").get_patterns()
    for role, key in _NEGEX_KEYS.items():
        cues["negated", role].update(map(_tokenize, set(library_terms[key]) - table["negated", "ignored"]))
    for (assertion_name, role), phrases in list(table.items()):
        cues[assertion_name, role].update(map(_tokenize, phrases))
    for assertion in _CUED_ASSERTIONS:
        cues[assertion, "termination"] |= cues["all", "termination"]
    return cues


@cache
def _read_cue_table() -> dict[tuple[str, str], set[str]]:
    table: dict[tuple[str, str], set[str]] = defaultdict(set)
    with (RESOURCES / "assertion" / "cues.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            table[row["assertion"], row["role"]].update(row["phrases"].split("|"))
    return table


def _tokenize(text: str) -> _Tokens:
    return tuple(filter(None, map(_normalize_token, _TOKEN.findall(text))))


@lru_cache(2**14)
def _normalize_token(token: str) -> str:
    """Return the token in lower case, `<relative>` for a relative, or "" for an article or possessive."""
    token = token.lower().replace("’", "'")
    if token in _read_cue_table()["all", "relative"]:
        return _RELATIVE
    return "" if token in _SKIPPED_TOKENS else token


def _split_words(text: str) -> _Tokens:
    return tuple(map(str.lower, _WORD.findall(text)))
