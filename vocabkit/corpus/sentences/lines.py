r"""Group lines into paragraphs. Hard-wrapped lines are joined; headings and list items are not.

>>> split_paragraphs("She came in with a cough that began after a\nwalk. She takes\nPLAN:\naspirin 81 mg")
['She came in with a cough that began after a walk. She takes', 'PLAN:', 'aspirin 81 mg']
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_WRAP_WIDTHS = range(30, 161)
_RAGGED_FILL_RATIO = 0.8  # of the margin, for a line that was wrapped by hand or in a proportional font

_SENTENCE_END = re.compile(r"[.?!:][\"'”’)\]]*$")
_UNFINISHED = re.compile(
    r"(?i)(?:[,(/-]|\b(?:an?|the|of|in|on|to|and|or|for|with|by|at|from|that|is|was|were|his|her|as|has|had"
    r"|der|die|das|und|mit|von|eine?|de|la|el|le|les|y|et|con|avec))$"
)
_BULLET = re.compile(r"[-*•#=·–]+ |\(?(\d{1,2}|[a-z]|[A-Z](?=\)))[.)] +\S")
_DOSE = re.compile(
    r"(?i)[a-z][\w/-]{3,}(?: [a-z][\w/-]+)? \d[\d.,/-]* ?(?:mg|mcg|µg|g|units?|meq|ml|iu|puffs?)\b"
)
_HEADING = re.compile(r"([A-ZÀ-Þ][\w/&'’#().,-]{0,24}(?: [\w/&'’#(),-]{1,24}){0,6}):(?: |$)")
# The words of the headings in clinical notes.
_HEADING_VOCABULARY = """
    ABDOMEN ADMISSION ADMITTING ALLERGIES ANESTHESIA ASSESSMENT BACK BLOOD BREASTS BRIEF CARDIAC
    CARDIOVASCULAR CC CHEST CHIEF CLINICAL COMPARISON COMPLAINT COMPLICATIONS CONCLUSION CONDITION
    CONSTITUTIONAL CONSULTATION COURSE CURRENT CV DATA DESCRIPTION DETAIL DIAGNOSES DIAGNOSIS DIET DISCHARGE
    DISPOSITION EARS ENDOCRINE ENT ESTIMATED EXAM EXAMINATION EXTREMITIES EYES FAMILY FINAL FINDINGS
    FOLLOWUP FOLLOW-UP GASTROINTESTINAL GENERAL GENITOURINARY GI GU HEAD HEART HEENT HISTORY HOME HOSPITAL
    HPI HX ILLNESS IMAGING IMPRESSION INDICATION INDICATIONS INSTRUCTIONS LABORATORY LABS LOSS LUNGS MEDICAL
    MEDICATIONS MEDS MUSCULOSKELETAL NECK NEURO NEUROLOGIC NEUROLOGICAL OBJECTIVE OPERATION OPERATIVE PAST
    PERFORMED PHYSICAL PLAN PMH POSTOPERATIVE PREOPERATIVE PRESENT PROCEDURE PROCEDURES PSYCHIATRIC
    PULMONARY REASON RECOMMENDATIONS RECTAL RESPIRATORY RESULTS REVIEW ROS SIGNS SKIN SOCIAL SPECIMEN
    SPECIMENS SUBJECTIVE SURGICAL SYSTEMS TECHNIQUE VITAL VITALS
"""
_HEADING_WORDS = frozenset(_HEADING_VOCABULARY.split())
_CONNECTIVES = frozenset(("OF", "AND", "FOR", "ON", "IN", "AT", "THE", "&"))
_CAPITALS_AND_COLON = re.compile(r":(?<=[A-Z]{2}:)(?!\S)")


class Margin(NamedTuple):
    """The column at which a text is hard-wrapped."""

    width: int
    threshold: float  # a line was wrapped if its length with the next word exceeds this


def split_paragraphs(text: str, layout: str = "auto", outer: Margin | None = None) -> list[str]:
    """Return the paragraphs of `text`.

    Args:
        text: Lines of plain text.
        layout: A value of `--format`. All but `paragraphs`, `wrapped` and `sentences` detect wrapping.
        outer: The margin of the file that contains `text`, used if none is detected in `text`.
    """
    lines = _split_lines(text)
    if layout == "sentences":
        return lines
    if layout != "paragraphs" and len(lines) > 1:
        margin = _detect_margin(lines) or outer
        if margin or layout == "wrapped":
            width = min(_estimate_width(lines), _WRAP_WIDTHS.stop)
            lines = _unwrap_lines(lines, margin or Margin(width, _RAGGED_FILL_RATIO * width))
    if ":" not in text:
        return lines
    return [
        part
        for line in lines
        for part in (_split_at_headings(line) if _can_contain_heading(line) else [line])
    ]


def find_margin(text: str) -> Margin | None:
    """Return the margin of `text`, or None if it is not hard-wrapped."""
    return _detect_margin(_split_lines(text))


def _split_lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n")]


def _estimate_width(lines: list[str]) -> int:
    """Return the 95th percentile of the line lengths, since a long URL may exceed the margin."""
    lengths = sorted(map(len, filter(None, lines)))
    return lengths[len(lengths) * 19 // 20] if lengths else 0


def _measure_with_next_word(line: str, following: str) -> int:
    return len(line) + 1 + len(following.partition(" ")[0])


def _detect_margin(lines: list[str]) -> Margin | None:
    """Lines are wrapped if they often reach a common width in the middle of a sentence."""
    width = _estimate_width(lines)
    if width not in _WRAP_WIDTHS or not any(line.endswith(".") or ". " in line for line in lines):
        return None
    breaks = [(line, following) for line, following in pairwise(lines) if line and following]
    full_breaks = [pair for pair in breaks if _measure_with_next_word(*pair) > 0.9 * width]
    wrapped_count = sum(_is_mid_sentence(*pair) for pair in full_breaks)
    if 4 * wrapped_count < max(len(breaks), 1) and (
        wrapped_count < 2 or 2 * wrapped_count < len(full_breaks)
    ):
        return None
    # A program wraps only where the next word does not fit, so any other line break is intentional.
    continued_lengths = [
        _measure_with_next_word(*pair)
        for pair in breaks
        if _UNFINISHED.search(pair[0][-8:]) or pair[1][0].islower()
    ]
    near_margin = [length for length in continued_lengths if length > _RAGGED_FILL_RATIO * width]
    early_break_count = sum(length <= width for length in near_margin)
    is_exact = len(near_margin) > 2 and 20 * early_break_count < len(near_margin)
    return Margin(width, width if is_exact else _RAGGED_FILL_RATIO * width)


def _is_mid_sentence(line: str, following: str) -> bool:
    if _SENTENCE_END.search(line[-8:]) or (_DOSE.match(line) and _DOSE.match(following)):
        return False
    if following[0].islower() or _UNFINISHED.search(line[-8:]):
        return True
    # Capitals hide whether a sentence begins, but punctuation nearby shows that this is running text.
    is_prose = (
        line.isupper() and bool(re.search(r"[.,](?: |$)", line + following)) and not _BULLET.match(following)
    )
    return is_prose and not _HEADING.match(following)


def _unwrap_lines(lines: list[str], margin: Margin) -> list[str]:
    joined, item, in_list = lines[:1], "", False
    starts_paragraph = True  # refers to `line`
    for line, following in pairwise(lines):
        if starts_paragraph and (bullet := _BULLET.match(line)):
            item = bullet[1] or bullet[0]
        is_heading = starts_paragraph and _is_heading_line(line)
        in_list = line.endswith(":") or (
            in_list and bool(line) and not (starts_paragraph and _HEADING.match(line))
        )
        starts_paragraph = (
            not line
            or not following
            or is_heading
            or _is_paragraph_end(line, following, margin, item, in_list)
        )
        if starts_paragraph:
            joined.append("\n")
        elif not (line.endswith("-") and line[-2:-1].isalnum() and not following.startswith(("and ", "or "))):
            joined.append(" ")
        joined.append(following)
    return "".join(joined).split("\n")


def _is_paragraph_end(line: str, following: str, margin: Margin, item: str, in_list: bool) -> bool:
    extended_length = _measure_with_next_word(line, following)
    is_unfinished = bool(_UNFINISHED.search(line[-8:]))
    next_word_fits = extended_length <= margin.width
    if bullet := _BULLET.match(following):
        is_expected = _is_next_item(bullet[1] or bullet[0], item, line)
        if is_expected or (next_word_fits and not following[0].islower()):
            return next_word_fits or not is_unfinished or line.endswith((",", " and", " AND"))
    if (
        is_unfinished
        and not line.endswith(",")
        and (following[0].islower() or extended_length > margin.threshold)
    ):
        return False
    if (heading := _HEADING.match(following)) and not is_unfinished:
        in_capitals = heading[1].isupper() and not line.isupper() and len(heading[1]) > 3
        if next_word_fits or in_capitals or _is_known_heading(heading[1].upper().split()):
            return True
    if _DOSE.match(line) and _DOSE.match(following) and not is_unfinished:
        return True
    if not following[0].islower() or line.endswith(":"):
        return extended_length <= margin.threshold or (
            in_list
            and next_word_fits
            and not is_unfinished
            and margin.threshold < margin.width
            and not _SENTENCE_END.search(following[-8:])
        )
    # A lowercase letter continues the sentence, unless these are the items of a list.
    is_item = in_list or (extended_length < margin.width / 2 and not _SENTENCE_END.search(following[-8:]))
    return is_item and extended_length <= margin.threshold and not is_unfinished


def _is_next_item(marker: str, previous_marker: str, line: str) -> bool:
    """Return whether `marker` starts or continues a list, unlike the `2.` of a wrapped `on day 2. She`."""
    if marker in ("1", "a", "A") or not marker.isalnum():
        return line.endswith((":", ".")) or marker == previous_marker or _is_heading_line(line)
    if marker.isdigit():
        return previous_marker.isdigit() and int(marker) == int(previous_marker) + 1
    return len(previous_marker) == 1 and ord(marker) == ord(previous_marker) + 1


def _is_heading_line(line: str) -> bool:
    heading = _HEADING.fullmatch(line)
    return bool(heading and heading[1].isupper()) or _is_known_heading(line.upper().rstrip(":").split())


def _is_known_heading(words: list[str]) -> bool:
    parts = [part for word in words for part in word.split("/")]
    if not parts or parts[0] in _CONNECTIVES or parts[-1] in _CONNECTIVES:
        return False
    return all(part in _HEADING_WORDS or part in _CONNECTIVES for part in parts)


def _can_contain_heading(line: str) -> bool:
    """Return whether `line` may have a heading other than at its start."""
    prefix = line[: line.rfind(":") + 1]
    return bool(prefix) and (not prefix.isupper() or "." in prefix or prefix.count(":") > 1)


def _split_at_headings(line: str) -> Iterator[str]:
    """Split before inline headings. An export that lost its line breaks often has no period before them."""
    offset = 0
    for colon in _CAPITALS_AND_COLON.finditer(line):
        window = max(offset, colon.start() - 80)
        words = line[window : colon.start()].split(" ")[-12:]
        first = next((index for index in range(len(words)) if _is_known_heading(words[index:])), 0)
        before = words[first - 1] if first else ""
        follows_lowercase = not " ".join(words[:first]).isupper()
        if before and (before[-1] in ".:" or follows_lowercase) and not _UNFINISHED.search(before):
            start = colon.start() - len(" ".join(words[first:]))
            if not _BULLET.fullmatch(line[offset : start + 1]):
                yield line[offset:start]
                offset = start
    yield line[offset:]
