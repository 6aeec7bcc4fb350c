"""Segment running text into sentences and words with offsets, and convert character spans to tags."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from vocabkit.corpus.sentences.languages import ENGLISH
from vocabkit.corpus.sentences.lines import Margin, find_margin, split_paragraphs
from vocabkit.corpus.sentences.rules import split_sentences
from vocabkit.finetune.data.conll import OUTSIDE, convert_to_bio
from vocabkit.finetune.data.examples import DocumentSentence, Origin

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # written without spaces, so each is a word
_WORD = re.compile(rf"(?:[^\W{_IDEOGRAPHS}]|[\u0300-\u036f])+|[^\s\u00ad\u200b-\u200d\u2060\ufeff]")
_NON_WHITESPACE = re.compile(r"\S")
_NO_ORIGIN = Origin()

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_SENTENCE_END = re.compile(r"[.?!][\"')\]]?(?: |$)")
_LONG_LINE_LENGTH = 50  # a shorter line counts as wrapped only if `find_margin` detects a margin
_MAX_WRAP_WIDTH = 160
_MIN_FILL_RATIO = 0.8  # of the margin's width, for a wrapped line plus the next word


class EntitySpan(NamedTuple):
    """An entity's character offsets and type."""

    start: int
    end: int  # exclusive
    type: str


def segment_document(
    document: str, group: str, text: str, origin: Origin = _NO_ORIGIN
) -> list[DocumentSentence]:
    """Return the unlabeled sentences of `text`, whose id is `document`.

    >>> [(s.words, s.starts) for s in segment_document("7", "", "Zinc.  Hold IL-2")]
    [(('Zinc', '.'), (0, 4)), (('Hold', 'IL', '-', '2'), (7, 12, 14, 15))]
    """
    sentences: list[DocumentSentence] = []
    for start, end in _find_sentence_bounds(text):
        if matches := list(_WORD.finditer(text, start, end)):
            sentence = DocumentSentence(
                id=f"{document}:{len(sentences) + 1}",
                group=group,
                words=tuple(match[0] for match in matches),
                document=document,
                starts=tuple(match.start() for match in matches),
                text=text[matches[0].start() : end],
                origin=origin,
            )
            sentences.append(sentence)
    return sentences


def align_span(span: EntitySpan, span_text: str, text: str) -> EntitySpan | None:
    """Move `span` to where `text` has `span_text`. Return None if that position cannot be determined.

    JavaScript counts an emoji as two characters, and a browser reads CRLF as one.

    >>> align_span(EntitySpan(3, 7, "X"), "gout", "🙂 gout gout")
    EntitySpan(start=2, end=6, type='X')
    """
    words = span_text.replace("\\n", " ").split()  # Label Studio escapes line breaks
    if text[span.start : span.end].split() == words:
        return span
    for astral_width, carriage_return_width in ((2, 1), (1, 0), (2, 0)):
        widths = (
            astral_width if character > "\uffff" else carriage_return_width if character == "\r" else 1
            for character in text
        )
        offsets = [0, *accumulate(widths)]
        start, end = bisect_right(offsets, span.start) - 1, bisect_left(offsets, span.end)
        if text[start:end].split() == words:
            return span._replace(start=start, end=end)
    # Some tools normalize letter case and quotation marks.
    if _filter_alphanumerics(text[span.start : span.end]) == _filter_alphanumerics(span_text):
        return span
    start = text.find(span_text)
    return span._replace(start=start, end=start + len(span_text)) if text.count(span_text) == 1 else None


def convert_spans_to_tags(
    sentences: Sequence[DocumentSentence], spans: Iterable[EntitySpan]
) -> tuple[list[tuple[str, ...]], int]:
    """Return each sentence's tags, and the number of `spans` that the tags do not represent exactly.

    A span covers every word that it overlaps. Of spans that share a word, the longest is kept.
    """
    starts = [start for sentence in sentences for start in sentence.starts]
    words = [word for sentence in sentences for word in sentence.words]
    ends = [start + len(word) for start, word in zip(starts, words, strict=True)]
    bounds = [0, *accumulate(len(sentence.words) for sentence in sentences)]
    tags, inexact_count = [OUTSIDE] * len(words), 0
    for span in sorted(set(spans), key=lambda span: (span.start - span.end, span)):
        first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
        if first >= stop or any(tag != OUTSIDE for tag in tags[first:stop]):
            inexact_count += 1
            continue
        tags[first:stop] = [f"B-{span.type}"] + [f"I-{span.type}"] * (stop - first - 1)
        crosses_sentences = bisect_right(bounds, first) != bisect_right(bounds, stop - 1)
        if starts[first] < span.start or ends[stop - 1] > span.end or crosses_sentences:
            inexact_count += 1
    return [convert_to_bio(tags[start:end]) for start, end in pairwise(bounds)], inexact_count


def find_paragraph_bounds(text: str) -> Iterator[tuple[int, int]]:
    r"""Yield the `(start, end)` offsets of the lines of `text`, with hard-wrapped lines joined.

    >>> list(find_paragraph_bounds("SHE HAS A LONG HISTORY OF MYOTONIC\r\nDYSTROPHY.\r\nPLAN:"))
    [(0, 48), (48, 53)]
    """
    raw_lines = list(filter(None, _LINE.findall(text)))
    lines = [line.strip() for line in raw_lines]
    # Without a common margin, each block between blank lines may have its own.
    has_margin = find_margin("\n".join(lines)) is not None
    blocks = [lines] if has_margin else [list(block) for _, block in groupby(lines, key=bool)]
    wrap_flags = (is_wrapped for block in blocks for is_wrapped in _detect_wraps(block))
    start = 0
    for end, is_wrapped in zip(accumulate(map(len, raw_lines)), wrap_flags, strict=True):
        if not is_wrapped:
            yield start, end
            start = end


def _detect_wraps(lines: list[str]) -> list[bool]:
    """Return, for each of the stripped `lines`, whether it continues on the next one."""
    text = "\n".join(lines)
    is_continued = [len(line) >= _LONG_LINE_LENGTH and after[:1].islower() for line, after in pairwise(lines)]
    if not (margin := find_margin(text) or _infer_margin(lines)):
        return [*is_continued, False]
    # `split_paragraphs` changes only whitespace, so the other characters give the offsets of its breaks.
    paragraph_ends = set(accumulate(map(_count_non_whitespace, split_paragraphs(text, outer=margin))))
    line_ends = accumulate(map(_count_non_whitespace, lines))
    wrap_flags = [
        line_end not in paragraph_ends
        and not (line.isupper() and next_line[:1].isupper() and next_line != next_line.upper())  # a heading
        and (continued or _get_extended_length(line, next_line) > _MIN_FILL_RATIO * margin.width)
        for (line, next_line), line_end, continued in zip(
            pairwise(lines), line_ends, is_continued, strict=False
        )
    ]
    return [*wrap_flags, False]


def _infer_margin(lines: list[str]) -> Margin | None:
    """Return the margin of a text with too few lines or too little punctuation for `find_margin`.

    The evidence is a full line that stops mid-sentence, followed by another full line or a sentence end.
    """
    width = max(map(len, lines))
    if not _LONG_LINE_LENGTH <= width <= _MAX_WRAP_WIDTH:
        return None
    is_full = [_get_extended_length(*pair) > width for pair in pairwise(lines)] + [False]
    for index, (line, next_line) in enumerate(pairwise(lines)):
        next_word = next_line.partition(" ")[0]
        starts_sentence = len(next_word) > 1 and next_word in ENGLISH.openers
        is_unfinished = not (line.endswith((".", "?", "!", ":")) or starts_sentence)
        if is_full[index] and is_unfinished and (is_full[index + 1] or _SENTENCE_END.search(next_line)):
            return Margin(width, width)
    return None


def _get_extended_length(line: str, next_line: str) -> int:
    """Return the length of `line` with the first word of `next_line` appended."""
    return len(line) + 1 + len(next_line.partition(" ")[0])


def _count_non_whitespace(text: str) -> int:
    return sum(map(len, text.split()))


def _filter_alphanumerics(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _find_sentence_bounds(text: str) -> Iterator[tuple[int, int]]:
    for start, end in find_paragraph_bounds(text):
        # The splitter requires single spaces, so its sentences are located by their other characters.
        offsets = [match.start() for match in _NON_WHITESPACE.finditer(text, start, end)]
        consumed = 0
        for sentence in split_sentences(" ".join(text[start:end].split())):
            if length := len(sentence) - sentence.count(" "):
                yield offsets[consumed], offsets[consumed + length - 1] + 1
                consumed += length
