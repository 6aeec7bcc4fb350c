"""CoNLL files, and the entities that a sequence of tags marks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Sentence, group_by, hash_text
from vocabkit.finetune.data.source import Source

OUTSIDE = "O"

_DOCUMENT_START = "-DOCSTART-"
_TAG = re.compile(r"O|[BIESLU]([-_]\S.*)?")
_METADATA = re.compile(r"#\s*[\w. ]+ ?= ")
_POSITION = re.compile(r"\d+([-.]\d+)?")
# A space-separated column beside the word: a chunk tag, or a Penn or Universal part of speech.
_ANNOTATION = re.compile(
    r"[BIO](-\S+)?|_|-[A-Z]+-|\W+|(NN|VB|JJ|RB|PRP|W)[A-Z$]{0,2}|CC|CD|DT|EX|FW|IN|LS|MD|PDT|POS|RP|SYM|TO|UH"
    r"|HYPH|AFX|ADJ|ADP|ADV|AUX|[CS]CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|VERB|X"
)

_Line = tuple[int, list[str]]  # its number and its cells


def extract_entities(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """Return each `(start, end, type)` by the rules of conlleval, under which `I-` also starts an entity.

    >>> sorted(extract_entities(["I-Drug", "I-Drug", "B-Drug", "O"]))
    [(0, 2, 'Drug'), (2, 3, 'Drug')]
    """
    entities = set()
    start, open_type = 0, None
    for position, tag in enumerate([*tags, OUTSIDE]):
        if tag == OUTSIDE and open_type is None:
            continue
        prefix, entity_type = tag[0], tag[2:]
        if open_type is not None and (prefix in "OBSU" or entity_type != open_type):
            entities.add((start, position, open_type))
            open_type = None
        if prefix != OUTSIDE and open_type is None:
            start, open_type = position, entity_type
        if prefix in "ELSU":
            entities.add((start, position + 1, entity_type))
            open_type = None
    return entities


def convert_to_bio(tags: Sequence[str]) -> tuple[str, ...]:
    """Return the same entities in strict BIO, so that a model learns a single scheme."""
    bio_tags = [OUTSIDE] * len(tags)
    for start, end, entity_type in extract_entities(tags):
        suffix = f"-{entity_type}" if entity_type else ""
        bio_tags[start:end] = [f"B{suffix}"] + [f"I{suffix}"] * (end - start - 1)
    return tuple(bio_tags)


def parse_tag(tag: str, location: str) -> str:
    """Validate `tag`, and return it with a hyphen after the prefix."""
    if not _TAG.fullmatch(tag):
        hint = "; name numbered tags as in --set label_names.0=O" if tag.isdecimal() else ""
        raise VocabkitError(f"{location}: expected a word and its tag, such as O or B-Drug{hint}")
    return f"{tag[0]}-{tag[2:]}" if tag[2:] else tag


def is_conll(prefix: str) -> bool:
    r"""Return whether a file that starts with `prefix` has one word per line, and is not running text.

    >>> is_conll("Give O\nzinc B-Drug"), is_conll("Give\nzinc"), is_conll("Hepatitis B\nVitamin E")
    (True, True, False)
    """
    lines = [
        line.strip() for line in prefix.split("\n")[:2000] if not line.startswith(("#", _DOCUMENT_START))
    ]
    if len(prefix) > 10_000 and len(lines) > 1:
        lines.pop()  # it may be incomplete
    lines = list(filter(None, lines))
    rows = _split_lines(lines)
    if not rows:
        return True
    if re.match(r'\[?\s*\{\s*"', prefix):
        return False
    tags = [cell for cells in rows for cell in cells[1:] if _TAG.fullmatch(cell.strip('"'))]
    if any(len(tag) > 1 or tag == OUTSIDE for tag in tags):
        regular_row_count = min(len(tags), Counter(map(len, rows)).most_common(1)[0][1])
        if regular_row_count > max(0.8 * len(rows), 1) or max(map(len, rows)) == 2:
            return True
    if not any(" " in line or len(line) > 500 for line in lines):
        return True
    word_column = _find_word_column([rows], is_tagged=False)
    other_cells = {cell for cells in rows for cell in cells[word_column + 1 :]}
    return bool(other_cells - {"B", "I"}) and all(map(_ANNOTATION.fullmatch, other_cells))


def read_conll(source: Source) -> list[Sentence]:
    """Read a CoNLL file. The tag is the last column, and the word is the first that is not a counter."""
    text = unicodedata.normalize("NFC", source.read_text())
    lines = list(enumerate(_split_lines(text.split("\n")), 1))
    rows = [cells for _, cells in lines if cells and cells[0][0] != "#" and cells[0] != _DOCUMENT_START]
    if not rows:
        raise VocabkitError(f"{source}: contains no sentences")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    is_tagged = any(len(cells) > 1 and _TAG.fullmatch(cells[-1]) for cells in rows)
    if not is_tagged and len(re.findall(r"\bO\b", text)) > len(rows) / 2:
        raise VocabkitError(
            f"{source}: its tags must be the last column, after a space or a tab, and unquoted"
        )
    blocks = list(_split_blocks([line for line in lines if not _is_comment(line[1], width, is_tagged)]))
    word_column = _find_word_column([[cells for _, cells in block] for _, block in blocks], is_tagged)
    words = [[cells[word_column] for _, cells in block] for _, block in blocks]
    documents = group_by(range(len(blocks)), lambda index: blocks[index][0])
    document_hashes = {
        document: hash_text(repr([words[index] for index in indices]))
        for document, indices in documents.items()
    }
    return [
        Sentence(
            id=str(index + 1),
            group=document_hashes[document] if len(documents) > 1 else hash_text(repr(words[index])),
            words=tuple(words[index]),
            label=_parse_tags(block, source) if is_tagged else None,
        )
        for index, (document, block) in enumerate(blocks)
    ]


def _split_lines(lines: list[str]) -> list[list[str]]:
    """Split into cells. A tag may contain spaces (`B-Side effect`), so `O` lines locate the tag column."""
    rows = [line.split() for line in lines]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1 and cells[-1] == OUTSIDE)
    tag_column = max(widths, key=widths.__getitem__, default=2) - 1
    for cells in rows:
        if len(cells) > tag_column + 1 and _is_single_tag(cells[tag_column:]):
            cells[tag_column:] = [" ".join(cells[tag_column:])]
    return rows


def _is_single_tag(cells: list[str]) -> bool:
    """Return whether `cells` are one tag with spaces, and not a chunk tag followed by an entity tag."""
    first, *others = (len(cell) > 1 and bool(_TAG.fullmatch(cell)) for cell in cells)
    return first and not any(others)


def _is_comment(cells: list[str], width: int, is_tagged: bool) -> bool:
    """`#` can also be a word, whose line then has the same form as the others."""
    if not cells or cells[0][0] != "#":
        return False
    lacks_tag = is_tagged and not _TAG.fullmatch(cells[-1])
    return lacks_tag or len(cells) > width or bool(_METADATA.match(" ".join(cells)))


def _split_blocks(lines: list[_Line]) -> Iterator[tuple[int, list[_Line]]]:
    """Yield the document number and the lines of each sentence."""
    document, block = 0, list[_Line]()
    for number, cells in [*lines, (0, [])]:
        if cells and cells[0] != _DOCUMENT_START:
            block.append((number, cells))
            continue
        if block:
            yield document, block
        block = []
        if cells:
            document += 1


def _find_word_column(sentences: list[list[list[str]]], is_tagged: bool) -> int:
    width = min(len(cells) for rows in sentences for cells in rows)
    for column in range(width - 1 if is_tagged else width):
        is_position = all(_POSITION.fullmatch(cells[column]) for rows in sentences for cells in rows)
        is_sentence_id = all(len({cells[column] for cells in rows}) == 1 for rows in sentences)
        if not is_position and not (is_sentence_id and max(map(len, sentences)) > 1):
            return column
    return 0


def _parse_tags(block: list[_Line], source: Source) -> tuple[str, ...]:
    tags = [parse_tag(cells[-1] if cells[1:] else "", f"{source}, line {number}") for number, cells in block]
    return convert_to_bio(tags)
