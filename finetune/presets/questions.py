"""Parse a health question into its focus and its kinds, and detect near-duplicate questions.

    parse_faq("What are the treatments for Lupus ?")   focus "lupus", kinds {"treatment"}
    parse_title("Lupus (Causes): The cause is ...")    focus "lupus", kinds {"cause"}

The cue words are model-written.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from vocabkit.finetune.data.examples import hash_text

GENERAL = "information"  # the kind of a question that asks for nothing in particular


class QuestionKind(NamedTuple):
    """A type of request, such as for a treatment."""

    template: str  # its wording in an FAQ
    cues: re.Pattern[str]


def _create_kind(template: str, cues: str) -> QuestionKind:
    return QuestionKind(template, re.compile(rf"\b(?:{cues})(?!\w)", re.IGNORECASE))


QUESTION_KINDS = {
    "treatment": _create_kind(
        "What are the treatments for {} ?",
        r"treat\w*|therap\w*|cur(?:e[ds]?|able|ing)|remed\w+|heal(?:ed|ing)?|relie[fv]\w*|manag\w+|get rid"
        r"|what (?:to|(?:can|should) \w+) do|home care|self-care|aftercare|first aid|lifestyle|solution"
        r"|alternative medicine|overcome|how (?:to|(?:can|do) \w+) (?:stop|help|fix|reduce|control|remove)",
    ),
    "cause": _create_kind("What causes {} ?", r"caus\w+|why|reasons?|etiology|due to|trigger\w*"),
    "symptom": _create_kind("What are the symptoms of {} ?", r"symptoms?|signs"),
    "diagnosis": _create_kind(
        "How to diagnose {} ?",
        r"diagnos(?:e|is|ing|tic)|diagnosed(?= ?\?| and)|test(?:s|ed|ing)?|exams?|detect\w*|screen\w*",
    ),
    "prognosis": _create_kind(
        "What is the outlook for {} ?",
        r"prognosis|outlook|life expectancy|life ?span|surviv\w+|recover\w*|fatal|death|go away|get worse"
        r"|permanent|long[- ]term",
    ),
    "complication": _create_kind("What are the complications of {} ?", r"complications?|lead to"),
    "prevention": _create_kind("How to prevent {} ?", r"prevent\w*|avoid\w*|vaccin\w*"),
    "risk": _create_kind(
        "Who is at risk for {} ?",
        r"at risk|risk factors?|who gets|contagious|catch|spread\w*|transmi\w+|chances?",
    ),
    "inheritance": _create_kind(
        "Is {} inherited ?",
        r"inherit\w*|hereditary|genetic\w*(?: changes)?|genes?|pass(?:ed)? (?:down|on)|carriers?|runs? in",
    ),
    "frequency": _create_kind(
        "How many people are affected by {} ?",
        r"how (?:common|rare|many people)|frequency|statistics|prevalence",
    ),
    "research": _create_kind(
        "What research is being done for {} ?",
        r"research\w*|clinical trials?|stud(?:y|ies)|latest|developments?",
    ),
    "support": _create_kind(
        "Where to find support for people with {} ?",
        r"support(?: groups?)?|resources?|specialists?|speciali[sz]\w+|where (?:can|to|do)"
        r"|organi[sz]ations?|see a doctor|contact a medical professional|office visit",
    ),
    "dosage": _create_kind(
        "What is the dosage of {} ?", r"dos(?:e|es|age|ing)|overdose|how much|be used|taper\w*|wean\w*"
    ),
    "safety": _create_kind(
        "What are the side effects or risks of {} ?",
        r"side[- ]?effects?(?: or risks)?|adverse|reactions?|interact\w*|precautions?|warning|safe(?:ty|ly)?"
        r"|danger\w*|harm\w*",
    ),
    "product": _create_kind(
        "What other information should I know about {} ?",
        r"stor(?:e|age|ing)|dispos\w+|expir\w+|brand names?|ingredients?|contains?|other information"
        r"|prescribed\?",
    ),
    GENERAL: _create_kind(
        "What is (are) {} ?",
        r"(?<!other )info(?:rmation)?|(?<!should i )(?:know|learn|tell me)(?: more)? about|summary"
        r"|overview|defin\w+|description|explain",
    ),
}

_FUNCTION_WORDS = """
a about affected after all also am an and any are as at be been being but by can could did do does done facts
find for from get had has have he her his how i if in into is it its know me my need no not of on or our
people related s she should so some someone than that the their them there these they this to us was we were
what when where which who whom will with would you your
"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())
_WORD = re.compile(r"[^\W_]+")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")
_QUESTION_START = re.compile(r"(?:What|How|Do|Who|Is|Are|Can|Where|Why) ")
_DEFINITION = re.compile(r"(?:what (?:is|are)(?: \(are\))?|do you have information about) (?!the )(.*)", re.I)
_REQUEST = re.compile(
    r"\?|\b(?:what|how|why|please|want|like to|need|wonder\w*|looking|is there|can you)\b", re.I
)
_MAX_TITLE_CHARACTERS = 400
_NGRAM_SIZE = 4  # content words
_MAX_POSTINGS = 50  # an n-gram in more questions than this is boilerplate

Form = Literal["question", "page", "section", "synonyms"]


class Heading(NamedTuple):
    """An FAQ, or the title of an answer."""

    text: str
    focus: str
    kinds: frozenset[str]
    form: Form


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def get_content_words(text: str) -> list[str]:
    return [word for word in split_words(text) if word not in _STOP_WORDS]


def split_sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def extract_request(message: str) -> str:
    """Return the sentences of `message` that ask for something, or else all of it."""
    return " ".join(filter(_REQUEST.search, split_sentences(message))) or message


def detect_kinds(text: str) -> frozenset[str]:
    return frozenset(name for name, kind in QUESTION_KINDS.items() if kind.cues.search(text))


def parse_faq(text: str) -> Heading:
    """Parse a short question. Its focus is the content words that are not cues."""
    kinds, remainder = detect_kinds(text), text
    if (definition := _DEFINITION.match(text)) and not detect_kinds(" ".join(definition[1].split()[:1])):
        kinds, remainder = frozenset([GENERAL]), definition[1]
    else:
        for name in sorted(kinds):
            remainder = QUESTION_KINDS[name].cues.sub(" ", remainder)
    return Heading(text, " ".join(get_content_words(remainder)) or text, kinds, "question")


def parse_title(answer: str) -> Heading:
    """Parse an answer's title: `Topic: `, `Topic (Section): `, `Topic (Topic, Synonym): ` or a question."""
    title = answer[:_MAX_TITLE_CHARACTERS].partition(": ")[0]
    if _QUESTION_START.match(title):
        return parse_faq(title)
    topic, section = get_topic(title), _get_last_parenthetical(title)
    focus = " ".join(get_content_words(topic)) or topic
    if section.lower().startswith(f"{topic.lower()},"):
        return Heading(topic, focus, frozenset(), "synonyms")
    # `Influenza (flu)` and `Irritable bowel syndrome (IBS)` name the topic again, and no section.
    if not section or section.islower() or (section.isupper() and " " not in section):
        return Heading(topic, focus, frozenset(), "page")
    return Heading(f"{topic} ({section})", focus, parse_faq(section).kinds, "section")


def get_topic(title: str) -> str:
    return title.partition("(")[0].strip()


def _get_last_parenthetical(title: str) -> str:
    """Return the content of the last outermost parentheses. A truncated title may leave them open."""
    depth, start, end = 0, len(title), len(title)
    for index, character in enumerate(title):
        if character == "(":
            if depth == 0:
                start, end = index + 1, len(title)
            depth += 1
        elif character == ")" and depth:
            depth -= 1
            if depth == 0:
                end = index
    return title[start:end]


def hash_question(text: str) -> str:
    """Return a hash that ignores letter case, punctuation and function words."""
    return hash_text(" ".join(get_content_words(text)) or text)


class QuestionIndex:
    """Finds a question that data sets share, although each has edited or redacted it differently.

    Two questions are duplicates if their hashes are equal, or they share half of the shorter one's n-grams.
    """

    def __init__(self, questions: Iterable[str] = ()) -> None:
        self._ngram_counts: dict[str, int] = {}
        self._postings: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for question in questions:
            self.add(question)

    def add(self, question: str) -> str:
        """Index `question`, and return its hash."""
        key = hash_question(question)
        if key not in self._ngram_counts:
            ngrams = _get_ngrams(question)
            self._ngram_counts[key] = len(ngrams)
            for ngram in ngrams:
                if len(self._postings[ngram]) < _MAX_POSTINGS:
                    self._postings[ngram].append(key)
        return key

    def find_duplicate(self, question: str) -> str | None:
        """Return the hash of an indexed duplicate of `question`, or None."""
        question_hash = hash_question(question)
        if question_hash in self._ngram_counts:
            return question_hash
        ngrams = _get_ngrams(question)
        counts = Counter(key for ngram in ngrams for key in self._postings.get(ngram, ()))
        keys = [
            key for key, count in counts.items() if 2 * count >= min(len(ngrams), self._ngram_counts[key])
        ]
        return min(keys, default=None)


def _get_ngrams(question: str) -> set[tuple[str, ...]]:
    words = get_content_words(question)
    return {tuple(words[start : start + _NGRAM_SIZE]) for start in range(len(words) - _NGRAM_SIZE + 1)}
