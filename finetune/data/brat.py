"""Read brat's standoff format: each `NAME.txt` has its entities in `NAME.ann`."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, product
from pathlib import Path
from typing import NamedTuple

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.annotations import UNANNOTATED
from vocabkit.finetune.data.examples import Origin
from vocabkit.finetune.data.source import MAX_TEXT_CHARACTERS, Source, list_files_by_suffix
from vocabkit.finetune.data.tables import TextRow
from vocabkit.io.text import read_text
from vocabkit.progress import log_message

_ENTITY_ID = re.compile(r"T\d+\s")
_ENTITY_LINE = re.compile(r"T\d+\s+(\S+) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)\s(.*)")

_Fragments = list[tuple[int, int]]  # start and exclusive end offsets


class _Entity(NamedTuple):
    location: str
    type: str
    fragments: _Fragments
    words: list[str]  # of the quoted text


def is_brat_directory(path: Path) -> bool:
    """Return whether the directory tree at `path` contains an `.ann` file."""
    return bool(list_files_by_suffix(path, ".ann"))


def read_brat_rows(source: Source) -> list[TextRow]:
    """Return a row of spans for each `.txt` file. A file without an `.ann` file is unannotated.

    Each fragment of a discontinuous entity becomes a span, because BIO tags cannot represent a gap.
    """
    root, documents = Path(str(source)), source.read_documents()
    annotation_paths = {path.with_suffix(""): path for path in list_files_by_suffix(root, ".ann")}
    rows, discontinuous_count = [], 0
    for number, (name, text) in enumerate(documents.items(), 1):
        record: dict[str, object] = {UNANNOTATED: ""}
        if path := annotation_paths.pop((root / name).with_suffix(""), None):
            entities = _align_entities(list(_parse_entities(path, source.encoding)), text)
            discontinuous_count += sum(len(entity.fragments) > 1 for entity in entities)
            record = {"spans": [[*span, entity.type] for entity in entities for span in entity.fragments]}
        rows.append(TextRow(str(root / name), record, (text,), name, origin=Origin(name, number)))
    if annotation_paths:
        raise VocabkitError(f"{min(annotation_paths.values())}: has no .txt file of the same name")
    if discontinuous_count:
        log_message(
            f"{source}: {discontinuous_count:,} entities are discontinuous; "
            "each of their fragments is tagged as a separate entity"
        )
    return rows


def _parse_entities(path: Path, encoding: str | None) -> Iterator[_Entity]:
    """Parse the text-bound annotations. Relations, events, attributes and notes are ignored."""
    for number, line in enumerate(read_text(path, MAX_TEXT_CHARACTERS, encoding=encoding).split("\n"), 1):
        if not _ENTITY_ID.match(line):
            continue
        location = f"{path}, line {number}"
        if not (match := _ENTITY_LINE.fullmatch(line)):
            raise VocabkitError(f"{location}: expected an id, a type, offsets and a text: T1 Drug 0 4 zinc")
        fragments = [(int(start), int(end)) for start, end in map(str.split, match[2].split(";"))]
        yield _Entity(location, match[1], fragments, match[3].split())


def _align_entities(entities: list[_Entity], text: str) -> list[_Entity]:
    """Convert the offsets to indices of `text`, by the convention under which every quoted text matches.

    Tools differ in whether they count a BOM and a carriage return, and in the width of an astral character.
    """
    mismatches = []
    for astral_width, carriage_return_width, bom_width in product((1, 2), (1, 0), (0, 1)):
        widths = (
            astral_width if character > "\uffff" else carriage_return_width if character == "\r" else 1
            for character in text
        )
        offsets = list(accumulate(widths, initial=bom_width))
        aligned = []
        for entity in entities:
            fragments = [
                (bisect_right(offsets, start) - 1, bisect_left(offsets, end))
                for start, end in entity.fragments
            ]
            span_text = " ".join(text[start:end] for start, end in fragments)
            # Some tools quote a line break verbatim, so that the entity's line has only the first part.
            is_quoted = entity.words in (span_text.split(), span_text.partition("\n")[0].split())
            if not is_quoted or not all(0 <= start < end <= len(text) for start, end in fragments):
                break
            aligned.append(entity._replace(fragments=_merge_adjacent_fragments(fragments, text)))
        else:
            return aligned
        mismatches.append(len(aligned))
    location = entities[max(mismatches)].location
    raise VocabkitError(f"{location}: the quoted text differs from the .txt file's text at these offsets")


def _merge_adjacent_fragments(fragments: _Fragments, text: str) -> _Fragments:
    """Merge fragments that only whitespace separates: brat divides an entity at each line break."""
    merged: _Fragments = []
    for start, end in sorted(fragments):
        if merged and not text[merged[-1][1] : start].strip():
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
