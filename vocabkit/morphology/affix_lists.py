"""Parse an affix list: a table with a header, or one affix per line followed by its meaning.

>>> [(form.text, form.kind, form.rule) for form in parse_forms("arthr(o)-")]
[('arthr', 'root', ''), ('arthro', 'root', 'linked')]
>>> [form.text for form in derive_forms(Form("itis", "suffix"))]
['itides']
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from vocabkit.errors import VocabkitError
from vocabkit.io.tables import Column, Schema, normalize_column_name, read_table_lines
from vocabkit.io.tables.delimited import split_line
from vocabkit.io.tables.schema import MAX_HEADER_ROWS
from vocabkit.io.text import read_text

Kind = Literal["prefix", "root", "suffix"]

VOWELS = "aeiouy"
MAX_LIST_CHARACTERS = 5_000_000
MAX_LINE_CHARACTERS = 5_000
MAX_AFFIXES = 20_000
MAX_FORM_LENGTH = 60
MAX_OPTIONAL_PARTS = 4

# The first ending that matches a suffix gives its plural. Regular plurals in -s are not listed.
_IRREGULAR_PLURALS = (
    ("itis", "itides"),
    ("sis", "ses"),
    ("xis", "xes"),
    ("oma", "omata"),
    ("ium", "ia"),
    ("ccus", "cci"),
    ("llus", "lli"),
    ("y", "ies"),
)
_OPTIONAL_VOWELS = tuple(f"({vowel})" for vowel in VOWELS)
_DASHES = re.compile("[\u2010-\u2015\u2212\u00ad]")
_ZERO_WIDTH = re.compile("[\u200b-\u200d\u2060\ufeff]")
_FORM_SEPARATOR = re.compile(r"\s*[,;]\s*(?:or\s+)?|\s+(?:or|and|/)\s+|(?<=-)/|/(?=-)|(?<=-)\s+|\s+(?=-)")
_FORM = re.compile(
    r"(?P<before>-|##)?(?P<body>(?:[^\W_]++|\([^\W_]+\))+)(?P<links>(?:/[aeiouy])*)(?P<after>-)?"
)

_ROOTS = ("root", "roots", "word_root", "word_roots", "stem", "stems", "combining_form", "combining_forms")
_KINDS: dict[str, Kind] = {"prefix": "prefix", "prefixes": "prefix", "suffix": "suffix", "suffixes": "suffix"}
_KINDS |= dict.fromkeys(_ROOTS, "root")
_FORM_COLUMNS = ("form", "forms", "affix", "affixes", "morpheme", "morphemes", "word_part", "term", *_KINDS)
_KIND_COLUMNS = ("kind", "type", "pos", "category")
_MEANING_COLUMNS = ("meaning", "meanings", "definition", "gloss", "description")
_SCHEMA = Schema(
    [
        Column("form", _FORM_COLUMNS),
        Column("kind", _KIND_COLUMNS, required=False),
        Column("meaning", _MEANING_COLUMNS, required=False),
        Column("example", ["examples", "example(s)"], required=False),
    ]
)

_COMMENT = re.compile(r"#(?!#\w|NAME\?)|//|```|[-=|:+*_\s,;\"]*$")
_CELL_SEPARATOR = re.compile(r"\s*[\t,;|]\s*")
_BULLET = re.compile(r"^(?:[-*\u2022\u00b7|]\s+|\d+[.)]\s+|['=](?=-))")
_MEANING_SEPARATOR = re.compile(r"\s*(?:[\t:=|#]|\s-+\s|\s(?=\(\w[^)]*\)(?:\s|$)))\s*")
_AFFIX_ENDING = re.compile(r"(-|/[aeiouy]|\([aeiouy]\))$", re.IGNORECASE)
_NOTATION_HINT = "write a prefix as hyper-, a suffix as -itis and a root as cardi/o"


class Form(NamedTuple):
    """One surface form of a morpheme.

    `rule` is `linked` for a root with its linking vowel, and `plural` for a suffix's irregular plural.
    """

    text: str
    kind: Kind
    rule: Literal["", "linked", "plural"] = ""


class LexiconEntry(NamedTuple):
    """One line of an affix list.

    Attributes:
        written: The affix as written, such as `a-, an-`.
        forms: Its surface forms.
        meaning: Its senses, separated by semicolons.
        example: A word that contains it.
        source: `builtin`, or the name of the user's file.
        classes: The semantic classes of each sense, as listed in `resources/affixes/README.md`.
    """

    written: str
    forms: tuple[Form, ...]
    meaning: str
    example: str
    source: str
    classes: str = ""

    @property
    def name(self) -> str:
        """The first form, as written."""
        return self.written.partition(",")[0]


class _Row(NamedTuple):
    line_number: int
    written: str
    kind: Kind | None
    meaning: str
    example: str
    classes: str = ""


def read_entries(
    path: Path, source: str, *, encoding: str | None = None, line_filter: Callable[[str], bool] | None = None
) -> list[LexiconEntry]:
    """Read one affix list.

    Args:
        path: The file.
        source: The `source` of each entry.
        encoding: The file's encoding. None detects it.
        line_filter: Selects the lines to read after the first. The result may then be empty.

    Returns:
        The entries in file order.

    Raises:
        VocabkitError: The file is unreadable, exceeds a limit, has no affixes, or has an invalid line.
    """
    lines = read_text(path, MAX_LIST_CHARACTERS, encoding=encoding).split("\n")
    if line_filter:
        lines[1:] = filter(line_filter, lines[1:])
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise VocabkitError(f"{path}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
    lines = ["" if _COMMENT.match(line.strip()) else line for line in lines]
    if sum(map(bool, lines)) > MAX_AFFIXES:
        raise VocabkitError(f"{path}: longer than the limit of {MAX_AFFIXES:,} affixes")

    header_index = _find_header_index(lines)
    rows = _parse_list(lines, path) if header_index is None else _parse_table(lines, header_index, path)
    entries = []
    for number, written, kind, meaning, example, classes in rows:
        forms = parse_forms(written, kind)
        if not forms:
            hint = "a spreadsheet evaluated it as a formula" if written == "#NAME?" else _NOTATION_HINT
            excerpt = (written or lines[number - 1].strip())[:60]
            raise VocabkitError(f"{path}, line {number}: cannot read {excerpt!r} as an affix; {hint}")
        entries.append(LexiconEntry(written, tuple(forms), meaning, example, source, classes))
    if not entries and not line_filter:
        raise VocabkitError(f"{path}: lists no affixes; {_NOTATION_HINT}")
    return entries


def parse_forms(text: str, kind: Kind | None = None) -> list[Form]:
    """Return the forms in a cell such as `a-, an-`, or an empty list if any part is not an affix."""
    forms: list[Form] = []
    for part in filter(None, _FORM_SEPARATOR.split(_normalize_punctuation(text).lower())):
        part_forms = _parse_affix(part, kind)
        if not part_forms:
            return []
        forms += part_forms
    return list(dict.fromkeys(forms))


def derive_forms(form: Form) -> list[Form]:
    """Return the forms that follow by rule: a root's linking `o`, and a suffix's irregular plural."""
    if form.kind == "root" and form.text[-1] not in VOWELS:
        return [Form(form.text + "o", "root", "linked")]
    if form.kind == "suffix":
        for singular_ending, plural_ending in _IRREGULAR_PLURALS:
            if form.text.endswith(singular_ending):
                plural = form.text.removesuffix(singular_ending) + plural_ending
                # The plural of a bare -ium would be mistaken for the far more common -ia.
                if len(plural) > 2:
                    return [Form(plural, "suffix", "plural")]
    return []


def _parse_affix(text: str, kind: Kind | None) -> list[Form]:
    match = _FORM.fullmatch(text) if len(text) <= MAX_FORM_LENGTH else None
    if not match or text.count("(") > MAX_OPTIONAL_PARTS or match["body"].isdigit():
        return []
    body, linking_vowels = match["body"], match["links"].replace("/", "")
    if body.endswith(_OPTIONAL_VOWELS) and len(body) > 3 and not match["before"]:
        body, linking_vowels = body[:-3], body[-2] + linking_vowels
    if linking_vowels or (match["before"] and match["after"]):
        kind = "root"
    elif match["before"]:
        kind = "suffix"
    elif match["after"] and kind != "root":
        kind = "prefix"
    forms = []
    for variant in _expand_optional_parts(body):
        forms.append(Form(variant, kind or "root"))
        forms += [Form(variant + vowel, "root", "linked") for vowel in linking_vowels]
    return forms


def _expand_optional_parts(body: str) -> list[str]:
    if "(" not in body:
        return [body]
    choices = [("", part) if index % 2 else (part,) for index, part in enumerate(re.split(r"[()]", body))]
    return list(filter(None, map("".join, product(*choices))))


def _find_header_index(lines: list[str]) -> int | None:
    """`morph/o, form` is an affix and its meaning, and `itis, suffix` above `algia, suffix` is no header."""
    for index, line in enumerate(lines[:MAX_HEADER_ROWS]):
        cells = list(filter(None, map(_clean_cell, _CELL_SEPARATOR.split(line))))
        if any(map(_is_marked_affix, cells)):
            return None
        names = _get_column_names(line)
        if len(cells) > 1 and not names.isdisjoint(_FORM_COLUMNS):
            known_names = names & {*_FORM_COLUMNS, *_KIND_COLUMNS, *_MEANING_COLUMNS}
            next_line = next(filter(None, lines[index + 1 :]), line)
            next_names = _get_column_names(next_line)
            is_kind_column = known_names <= set(_KINDS) and not next_names.isdisjoint(_KINDS)
            return None if is_kind_column else index
    return None


def _get_column_names(line: str) -> set[str]:
    _, cells = split_line(line)
    return set(map(normalize_column_name, cells))


def _parse_table(lines: list[str], header_index: int, path: Path) -> Iterator[_Row]:
    table_lines = ["\n"] * header_index + [f"{line}\n" for line in lines[header_index:]]
    table = read_table_lines(table_lines, _SCHEMA, name=str(path))
    form_key, kind_key, meaning_key, example_key = (
        table.columns.get(name, "") for name in ("form", "kind", "meaning", "example")
    )
    # Textbook tables have a column for each kind, as in `Prefix, Suffix, Meaning`.
    form_keys = [key for key in _KINDS if key in table.header] if form_key in _KINDS else [form_key]
    for row in table:
        record = row.record
        stated_kind = _KINDS.get(normalize_column_name(record.get(kind_key, "")))
        details = [record.get(key, "").strip() for key in (meaning_key, example_key, "semantic_class")]
        for key in [key for key in form_keys if record.get(key, "").strip()] or [form_key]:
            yield _Row(row.number, _clean_cell(record.get(key, "")), stated_kind or _KINDS.get(key), *details)


def _parse_list(lines: list[str], path: Path) -> Iterator[_Row]:
    section_kind: Kind | None = None
    for number, raw_line in enumerate(lines, 1):
        line = _clean_cell(raw_line.replace('"', ""))
        heading = normalize_column_name(line.rstrip(":,;\t "))
        if heading in _FORM_COLUMNS:
            section_kind = _KINDS.get(heading)
        elif line:
            written, kind, rest = _parse_list_line(line)
            if (not rest and _may_contain_meaning(written)) or _is_meaning_first(written, rest):
                raise VocabkitError(
                    f"{path}, line {number}: cannot tell affixes from meanings; add the header form,meaning"
                )
            meaning, _, example = rest.partition("\t")
            yield _Row(number, written, kind or section_kind, meaning.strip(" |"), example.partition("\t")[0])


def _parse_list_line(line: str) -> tuple[str, Kind | None, str]:
    """Return the affix, its kind if the line states one, and the rest of the line."""
    cells = _CELL_SEPARATOR.split(line, maxsplit=2)
    # In `rhizo-, root` the second cell is a meaning, since the hyphen gives the kind.
    if len(cells) > 2 or (len(cells) == 2 and not _has_affix_marker(cells[0])):
        for written, kind_name in ((cells[0], cells[1]), (cells[1], cells[0])):
            if kind := _KINDS.get(normalize_column_name(kind_name)):
                return written, kind, "".join(cells[2:])
    written, rest = _split_affixes(line)
    first_cell, *other_cells = _CELL_SEPARATOR.split(rest, maxsplit=1)
    if other_cells and (kind := _KINDS.get(normalize_column_name(first_cell))):
        return written, kind, other_cells[0]
    return written, None, rest


def _split_affixes(line: str) -> tuple[str, str]:
    """Return the affixes at the start of `line`, and the text after them."""
    written, *rest = _MEANING_SEPARATOR.split(line, maxsplit=1)
    end = 0
    for word in re.finditer(r"[^\s,;]+", written):
        if _is_marked_affix(word[0]):
            end = word.end()
        elif word[0] not in ("or", "and", "/"):
            break
    if end and re.search(r"\w", written[end:]):
        return line[:end], line[end:].lstrip(" ,;")
    if not written:  # WordPiece notation such as ##itis, whose `#` matched as a separator
        written, *rest = line.split(maxsplit=1)
    meaning = rest[0] if rest else ""
    if re.fullmatch(r"\([^()]*\)", meaning):
        meaning = meaning[1:-1]
    return written.rstrip(",;"), meaning


def _may_contain_meaning(written: str) -> bool:
    """`hem, haem` are two forms, but `nephr, kidney` are not."""
    first, *others = _CELL_SEPARATOR.split(written)
    return any(not _has_affix_marker(cell) and _are_dissimilar(first, cell) for cell in others)


def _is_meaning_first(written: str, rest: str) -> bool:
    """As in `inflammation, -itis`: the only cell in affix notation is not the first."""
    first, *others = [*_CELL_SEPARATOR.split(written), *_CELL_SEPARATOR.split(rest)[:1]]
    affixes = [cell for cell in others if " " not in cell and _is_marked_affix(cell)]
    return not _has_affix_marker(first) and any(_are_dissimilar(first, affix) for affix in affixes)


def _are_dissimilar(first: str, second: str) -> bool:
    return SequenceMatcher(None, first, second).ratio() < 0.5


def _has_affix_marker(text: str) -> bool:
    return text.startswith(("-", "##")) or bool(_AFFIX_ENDING.search(text))


def _is_marked_affix(text: str) -> bool:
    return _has_affix_marker(text) and bool(parse_forms(text))


def _clean_cell(text: str) -> str:
    return _BULLET.sub("", _normalize_punctuation(text).strip('"`')).strip()


def _normalize_punctuation(text: str) -> str:
    """Replace the dashes and spaces of word processors and web pages with ASCII ones."""
    if text.isascii():
        return text.strip()
    return _DASHES.sub("-", _ZERO_WIDTH.sub("", unicodedata.normalize("NFKC", text))).strip()
