"""Hard pairs for RQE, from QA's answers and MedQuAD: another kind of question, or another condition."""

import io
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Pair, clean_text, group_by, hash_text
from vocabkit.finetune.data.layout import SplitFiles, find_files
from vocabkit.finetune.presets.questions import (
    GENERAL,
    QUESTION_KINDS,
    get_content_words,
    get_topic,
    parse_title,
)
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks import TASKS
from vocabkit.finetune.tasks.mediqa import CORRECT, parse_xml
from vocabkit.io.archives import ArchiveWalker, SkippedMember
from vocabkit.io.text import decode_stream, translate_read_errors

MAX_MEDQUAD_FILE_CHARACTERS = 10_000_000  # one file is one web page
MEDQUAD_QUESTIONS = 150  # each gives up to three pairs

_XML_NAME = re.compile(r"[^.].*\.xml(\.gz)?", re.IGNORECASE)

# MedQuAD's question types, each with its kind and some model-written ways in which a person asks it.
_MEDQUAD_TYPES = {
    "information": (GENERAL, "Could you send me information on it?", "I would like to understand it better."),
    "treatment": ("treatment", "Is there a cure?", "What medicine would help?", "How do we get rid of it?"),
    "causes": ("cause", "Why did this happen?", "Where does it come from?"),
    "symptoms": ("symptom", "What signs should we watch for?", "What does it feel like?"),
    "exams and tests": ("diagnosis", "Which test would confirm it?", "How can the doctors be sure?"),
    "outlook": ("prognosis", "Will it get worse?", "How long can one live with it?"),
    "complications": ("complication", "What other problems can it lead to?", "Can it damage anything else?"),
    "prevention": ("prevention", "How can I avoid getting it?", "How do we keep it from coming back?"),
    "susceptibility": ("risk", "Could I catch it too?", "Which people tend to get it?"),
    "inheritance": ("inheritance", "Does it run in families?", "Will my children have it too?"),
    "frequency": ("frequency", "How rare is it?", "Do many others have it?"),
    "research": ("research", "Are there any new studies?", "Is there a trial that we could join?"),
}
_MESSAGE_TEMPLATES = (
    "{0}. My mother was told last month that she has {0}. {1}",
    "I have had {0} for three years. {1} Thank you.",
    "Question about {0}. Our doctor thinks that my son has it, and we are worried. {1}",
)


class Topic(NamedTuple):
    """A MedQuAD document."""

    focus: str
    synonyms: tuple[str, ...]
    questions: tuple[tuple[str, str], ...]  # MedQuAD's type, and the text


def read_medquad(path: Path, encoding: str | None = None) -> list[Topic]:
    """Read MedQuAD's conditions and questions from a clone, an archive of one, or a single file."""
    files = sorted(path.rglob("*.[xX][mM][lL]*")) if path.is_dir() else [path]
    topics = []
    for file in filter(Path.is_file, files):
        for member in ArchiveWalker(file):
            if isinstance(member, SkippedMember):
                raise VocabkitError(f"{member.location}: {member.reason}")
            if _XML_NAME.fullmatch(Path(member.location).name):
                topics.append(_parse_topic(member.location, member.stream, encoding))
    topics = [topic for topic in topics if topic.focus and topic.questions]
    if not topics:
        raise VocabkitError(
            f"{path}: contains no MedQuAD file (XML with a <Focus> and a <Question qtype=..>)"
        )
    return topics


def find_answer_files(data: Path | None, encoding: str | None = None) -> SplitFiles | None:
    """Return the QA files of a MEDIQA2019 clone, given the clone or its RQE directory."""
    for directory in (data, data.resolve().parent) if data else ():
        if any(directory.glob("*QA/*QA*.xml")):
            with suppress(VocabkitError):
                return find_files(TASKS["qa"], directory, FinetuneSettings(), encoding)
    return None


def create_pairs_from_answers(answers: Sequence[Pair]) -> Iterator[Pair]:
    """Convert each answer's title to an FAQ, which the question entails if the answer was judged correct.

    Whole pages are skipped: they are correct because of content that their title does not mention.
    """
    groups = group_by(answers, lambda answer: (answer.first, _convert_to_faq(answer.second)))
    for (question, faq), group in groups.items():
        votes = sum(1 if answer.label == CORRECT else -1 for answer in group if answer.label)
        if faq and votes:
            yield _create_pair(question, faq, entails=votes > 0)


def create_pairs_from_medquad(topics: Sequence[Topic], seed: int) -> Iterator[Pair]:
    """Pair a person's wording of a question with MedQuAD's, another type's and a similar condition's."""
    rng, topics = random.Random(seed), sorted(topics)
    questions = [
        (topic, *entry) for topic in topics for entry in topic.questions if entry[0] in _MEDQUAD_TYPES
    ]
    by_type = group_by(questions, lambda question: question[1])
    by_word = group_by(
        ((word, topic.focus) for topic in topics for word in get_content_words(topic.focus)),
        lambda entry: entry[0],
    )
    for _ in range(min(MEDQUAD_QUESTIONS, len(questions))):
        # Sample the type first, because over half of MedQuAD's questions have the same type.
        topic, question_type, faq = rng.choice(by_type[rng.choice(sorted(by_type))])
        kind, *wordings = _MEDQUAD_TYPES[question_type]
        message = rng.choice(_MESSAGE_TEMPLATES).format(
            rng.choice((topic.focus, *topic.synonyms)), rng.choice(wordings)
        )
        yield _create_pair(message, faq, entails=True)
        if kind != GENERAL:  # any detail is part of the answer to a request for information
            other = rng.choice([name for name, *_ in _MEDQUAD_TYPES.values() if name not in (kind, GENERAL)])
            yield _create_pair(message, QUESTION_KINDS[other].template.format(topic.focus), entails=False)
        focus_words = set(get_content_words(topic.focus))
        similar = [
            focus
            for word in sorted(focus_words)
            for _, focus in by_word[word]
            if not _are_nested(focus_words, focus)
        ]
        if similar:
            yield _create_pair(
                message, QUESTION_KINDS[kind].template.format(rng.choice(similar)), entails=False
            )


def _are_nested(words: set[str], focus: str) -> bool:
    """Return whether one condition's words include the other's, so that they may name the same condition."""
    other_words = set(get_content_words(focus))
    return words <= other_words or other_words <= words


def _parse_topic(location: str, stream: io.BufferedReader, encoding: str | None) -> Topic:
    with translate_read_errors(location):
        text = decode_stream(stream, location, encoding=encoding).read(MAX_MEDQUAD_FILE_CHARACTERS + 1)
    if len(text) > MAX_MEDQUAD_FILE_CHARACTERS:
        raise VocabkitError(
            f"{location}: longer than the limit of {MAX_MEDQUAD_FILE_CHARACTERS:,} characters"
        )
    root = parse_xml(text, location)

    def get_text(element: etree._Element) -> str:
        return clean_text(element.text or "")

    # A few files have an older schema, with `doctitle-focus` and `question`.
    focus = next(map(get_text, root.iter("Focus", "doctitle-focus")), "")
    synonyms = tuple(filter(None, map(get_text, root.iter("Synonym"))))
    elements = root.iter("Question", "question")
    questions = [(element.get("qtype", "").strip().lower(), get_text(element)) for element in elements]
    return Topic(focus, synonyms, tuple(filter(all, questions)))


def _convert_to_faq(answer: str) -> str | None:
    title = parse_title(answer)
    if title.form == "section" and len(title.kinds) == 1:
        return QUESTION_KINDS[min(title.kinds)].template.format(get_topic(title.text))
    return title.text if title.form == "question" else None


def _create_pair(question: str, faq: str, *, entails: bool) -> Pair:
    return Pair("", hash_text(question), question, faq, TASKS["rqe"].labels.names[entails])
