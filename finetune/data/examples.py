"""The example types that all tasks share, and the normalization of their texts and ids."""

import hashlib
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import msgspec

_HTML_ENTITY = re.compile(r"&#?\w{1,10};")
_INVISIBLE_CHARACTER = re.compile("[\u00ad\u200b-\u200d\u2060\ufeff\ud800-\udfff]")

Examples = list[Any]  # all `Pair`, or all `Sentence`


class Origin(msgspec.Struct, frozen=True):
    """The metadata of the table row that an example came from."""

    id: str | None = None  # as written: it may be blank or repeated
    row: int = 0  # from 1
    columns: tuple[tuple[str, str], ...] = ()  # the name and the cell of each other id column
    patient: str = ""  # a hash
    text: str = ""  # a hash that copies of the first text share
    is_blank: bool = False  # there is no text to label
    exclusion: str = ""  # why the annotation is not used: "rejected", "ignored" or "cancelled"
    excluded_span_count: int = 0


class _Provenance(msgspec.Struct, frozen=True, kw_only=True):
    origin: Origin = Origin()
    seen: bool = False  # whether the model was trained on this text or this patient


class _Identified(_Provenance, frozen=True):
    id: str  # unique; see `make_ids_unique`

    @property
    def original_id(self) -> str:
        """The id as the input has it."""
        return self.id if self.origin.id is None else self.origin.id

    @property
    def key(self) -> tuple[str, str]:
        """The question id, which is empty except in QA, and the id."""
        return getattr(self, "question_id", ""), self.id

    @property
    def name(self) -> str:
        """The id in stored cases and in messages."""
        return ",".join(filter(None, self.key))


class LabelRow(_Identified, frozen=True):
    """A predicted or true label, without the text."""

    label: str  # for a sentence, the result of `join_tags`
    question_id: str = ""
    group: str = ""  # empty if the row was read without its text
    confidence: float = 0.0
    word_confidences: tuple[float, ...] = ()


# The field names of the examples are hashed into the directory names of chain stages.
class _Example(_Identified, frozen=True):
    group: str  # a hash that the examples of one premise, question or document share

    def to_row(self, label: str, confidence: float = 0.0) -> LabelRow:
        """Return a row that assigns `label` to this example."""
        question_id = self.key[0]
        return LabelRow(
            self.id, label, question_id, self.group, confidence, origin=self.origin, seen=self.seen
        )


class Pair(_Example, frozen=True):
    """A premise and a hypothesis, two questions, or a question and an answer. In QA, `id` is the answer's."""

    first: str
    second: str
    label: str | None = None
    # The remaining fields are for QA.
    question_id: str = ""
    given_rank: int = 0  # assigned by the retrieval system, from 1
    url: str = ""
    reference_score: int | None = None
    reference_rank: int | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return self.first, self.second

    def remove_label(self) -> Self:
        """Return a copy without the label and the reference values that reveal it."""
        return msgspec.structs.replace(self, label=None, reference_score=None, reference_rank=None)


class SingleText(Pair, frozen=True):
    """A single text, in `first`."""

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.first,)


class Sentence(_Example, frozen=True):
    """A sequence of words to tag."""

    words: tuple[str, ...]
    label: tuple[str, ...] | None = None  # a BIO tag for each word

    @property
    def texts(self) -> tuple[str, ...]:
        return (" ".join(self.words),)

    def remove_label(self) -> Self:
        """Return a copy without the tags."""
        return msgspec.structs.replace(self, label=None)


class DocumentSentence(Sentence, frozen=True):
    """A sentence of running text, with the offsets of its words."""

    document: str = ""
    starts: tuple[int, ...] = ()  # the character offset of each word in the document
    text: str = ""  # from the start of the first word


def join_tags(tags: Sequence[str]) -> str:
    r"""Join a sentence's tags with spaces, or end each with a tab if an entity type contains a space.

    >>> join_tags(["O", "B-Drug"]), split_tags(join_tags(["B-Side effect"]))
    ('O B-Drug', ['B-Side effect'])
    """
    return "\t".join([*tags, ""]) if any(" " in tag for tag in tags) else " ".join(tags)


def split_tags(label: str) -> list[str]:
    """Invert `join_tags`."""
    return label.split("\t")[:-1] or label.split()


def make_ids_unique(ids: Iterable[str]) -> Iterator[str]:
    """Number the repeated and blank `ids`, so that a prediction can be matched to its row.

    >>> list(make_ids_unique(["7", "7", "", "8"]))
    ['7', '7#2', '#1', '8']
    """
    counts = Counter[str]()
    for name in map(str.strip, ids):
        counts[name] += 1
        yield name if name and counts[name] == 1 else f"{name}#{counts[name]}"


def format_cell(value: str) -> str:
    """Quote a short `value` for a message. In a misaligned table, a longer one may be a patient's text."""
    return f"'{value}'" if re.fullmatch(r"[!-~]{0,30}", value) else "the value"


def clean_text(text: str) -> str:
    """Collapse whitespace, decode HTML entities and remove invisible characters."""
    text = _HTML_ENTITY.sub(lambda match: html.unescape(match[0]), text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE_CHARACTER.sub("", text))
    return " ".join(text.split())


def hash_text(text: str) -> str:
    """Return a group name that is independent of the row order and does not reveal `text`."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


def hash_words(text: str) -> str:
    """Return a hash that ignores letter case and punctuation, such as markers around entities."""
    return hash_text(" ".join(re.findall(r"\w+", clean_text(text).lower())))


def group_by[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Return `items` by `key`, in order of first occurrence."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
