"""Declare the columns that a stage reads, and match them to a table's header."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from vocabkit.errors import VocabkitError

SEPARATORS = "\t;,|"
MAX_HEADER_ROWS = 20  # the header must be among this many first rows
SAMPLE_ROWS = 100

_WORD = re.compile(r"(?<![\w.:/-])[^\W\d_]{3,}(?![\w/-]|:\S)")  # not part of an id, a code or a date
_PRINTABLE_NAME = re.compile(r"[^\W_]{0,30}(?:[ _-][^\W_]{1,30}){0,2}")

Record = dict[str, Any]


class TableError(VocabkitError):
    """Invalid content in a table.

    Attributes:
        source: The table's name, usually its path.
        number: The line or row number, from 1. None if the error concerns the whole table.
        reason: The message, without the location.
        location: `source`, followed by the unit (`line` or `row`) and `number` if there is one.
    """

    def __init__(self, source: str, number: int | None, reason: str, unit: str = "line") -> None:
        super().__init__(source, number, reason, unit)
        self.source, self.number, self.reason = source, number, reason
        self.location = f"{source}, {unit} {number}" if number else source

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}"


BadRowHandler = Callable[[TableError], None]


@dataclass(frozen=True)
class Column:
    """A column that a stage reads. All names are compared after `normalize_column_name`.

    Attributes:
        name: The key for `row[name]`, and the first alias.
        aliases: Header names that certainly mean this column. The earliest one that the table has is chosen.
        ambiguous_aliases: Tried next. One is chosen unless another header name ends in any of `aliases` or
            `ambiguous_aliases`, as `Primary Diagnosis` ends in `diagnosis`, or a column of words has a
            different one within its name, as `Problem List` beside `text`.
        fallback_aliases: Tried last. One is chosen unless another undeclared column contains words.
        required: Whether a table without this column is an error, and a row without it a bad row.
        override: The header name that the user gave. It replaces all aliases, and must exist.
        option: How the user sets `override`, such as `--text-column`. Error messages name it. An ambiguous
            column that is not required and has no `option` is left unresolved, and is no error.
        coalesce: Whether `row[name]` skips empty cells and tries the remaining `aliases`.
        paired_with: Another column's name. The two columns' aliases are matched as pairs, by position. If
            the table has no complete pair, only the aliases beyond the shorter list are tried.
    """

    name: str
    aliases: Sequence[str] = ()
    ambiguous_aliases: Sequence[str] = ()
    fallback_aliases: Sequence[str] = ()
    required: bool = True
    override: str | None = None
    option: str | None = None
    coalesce: bool = False
    paired_with: str | None = None

    def get_preferred_keys(self) -> list[str]:
        """Return the normalized `override`, or else `name` and `aliases`, in order of preference."""
        return _normalize_names([self.override] if self.override else [self.name, *self.aliases])

    def get_all_keys(self) -> list[str]:
        """Return every normalized header name that can be chosen for this column."""
        weaker_aliases = [] if self.override else [*self.ambiguous_aliases, *self.fallback_aliases]
        return self.get_preferred_keys() + _normalize_names(weaker_aliases)


@dataclass(frozen=True)
class Schema:
    """What a stage expects of a table.

    Attributes:
        columns: Resolved in this order; a header name serves only one of them. The header is the first row
            that names a required column or, if none is required, the first column or any two others.
        positional: The header to assume for a file that has none, and for strings and tuples in memory.
            None makes a file without a header an error.
        separators: The candidate separators of a file without a header; a tie goes to the earliest. If
            empty, each line is one cell, and a `.csv` or `.tsv` file must have a header.
        verbatim: Whether cells keep their leading spaces and line endings, so that offsets stay valid.
        declared_only: Whether Parquet and Arrow columns that match none of `columns` are left unread.
        find_header: Replaces the search for the header. It receives the cells of the first `SAMPLE_ROWS`
            rows, and returns the header's index or None.
    """

    columns: Sequence[Column] = ()
    positional: Sequence[str] | None = None
    separators: str = SEPARATORS
    verbatim: bool = False
    declared_only: bool = False
    find_header: Callable[[list[list[str]]], int | None] | None = None

    def get_key_columns(self) -> Sequence[Column]:
        """Return the columns that identify a header."""
        return [column for column in self.columns if column.required] or self.columns[:1]

    def get_all_keys(self) -> set[str]:
        """Return every normalized header name that can be chosen for any column."""
        return {key for column in self.columns for key in column.get_all_keys()}


@dataclass
class RawTable:
    """What a format's parser produces, before the columns are resolved.

    Attributes:
        header: The column names as written. None if each row is a mapping, or the file has no header.
        rows: Each row's number and its cells, as a sequence or a mapping.
        unit: What the numbers count.
        has_header: False if the columns are positional.
        sheet: The name of the worksheet.
    """

    header: Sequence[str] | None
    rows: Iterable[tuple[int, Any]]
    unit: str = "row"
    has_header: bool = True
    sheet: str | None = None


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, with underscores in place of spaces and hyphens.

    >>> normalize_column_name(" Pair ID"), normalize_column_name("query-id")
    ('pair_id', 'query_id')
    """
    return "_".join(name.lower().replace("-", " ").split())


def index_header(names: Iterable[str]) -> dict[str, str]:
    """Return a unique key for each header name, mapped to the name as written.

    >>> index_header(["", "Code", "code"])
    {'column_1': '', 'code': 'Code', 'code_2': 'code'}
    """
    header: dict[str, str] = {}
    counts: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        key = base_key = normalize_column_name(name) or f"column_{position}"
        while key in header:
            counts[base_key] = counts.get(base_key, 1) + 1
            key = f"{base_key}_{counts[base_key]}"
        header[key] = name
    return header


def find_header_index(rows: list[list[str]], schema: Schema, *, is_list: bool = False) -> int | None:
    """Return the index of the header in `rows`, or None. `is_list` says that they may be a plain list."""
    if schema.find_header:
        return schema.find_header(rows)
    identifying_keys = {key for column in schema.get_key_columns() for key in column.get_all_keys()}
    declared_keys = schema.get_all_keys()
    has_required_column = any(column.required for column in schema.columns)
    widths = [sum(map(bool, cells)) for cells in rows]
    for index, cells in enumerate(rows[:MAX_HEADER_ROWS]):
        keys = set(index_header(cells))
        has_several_keys = len(keys & declared_keys) > 1
        if keys.isdisjoint(identifying_keys) and (has_required_column or not has_several_keys):
            continue
        if schema.positional is None or not any(widths[:index]) or has_several_keys:
            return index
        # The file may have no header, and one of its values may equal an alias. It is a header only if the
        # rows above it are titles: narrower than the table, or set apart by a blank row.
        data_row_count = sum(width >= widths[index] for width in widths[:index]) - (not widths[index - 1])
        is_table_below = widths[index] == 1 or max(widths[index + 1 : index + 3], default=0) > 1
        if data_row_count < (1 if is_list else 2) and is_table_below:
            return index
    return None


def resolve_columns(
    schema: Schema, header: Mapping[str, str], sample: Sequence[Record], source: str
) -> dict[str, str]:
    """Return the header key of each declared column that the table has.

    Raises:
        TableError: A required or overridden column is missing, or several columns could be meant.
    """
    resolved: dict[str, str] = {}
    for column in schema.columns:
        available = {key: name for key, name in header.items() if key not in resolved.values()}
        keys = _find_candidates(column, schema, available, sample, resolved.values())
        if len(keys) == 1:
            resolved[column.name] = keys[0]
        elif keys and (column.required or column.option):
            names = (header[key] if normalize_column_name(header[key]) == key else key for key in keys)
            raise _create_ambiguity_error(column, names, source)
        elif column.required or column.override:
            reason = format_missing_column(column, f"among: {_format_names(header.values())}")
            raise TableError(source, None, reason)
    return resolved


def _find_candidates(
    column: Column,
    schema: Schema,
    header: Mapping[str, str],
    sample: Sequence[Record],
    taken_keys: Collection[str],
) -> list[str]:
    """Return the keys of `header` that could be meant for `column`: one key if the choice is evident."""
    preferred_keys = _select_paired_keys(column, schema, {*header, *taken_keys})
    if key := next((key for key in preferred_keys if key in header), None):
        duplicates = [other for other, name in header.items() if normalize_column_name(name) == key]
        return duplicates if len(duplicates) > 1 and column.option and not column.override else [key]
    if column.override:
        return []
    reserved_keys = schema.get_all_keys().difference(column.get_all_keys())
    keys = [key for key in header if key not in reserved_keys]
    if matches := set(_normalize_names(column.ambiguous_aliases)).intersection(keys):
        aliases = _normalize_names([*preferred_keys, *column.ambiguous_aliases])
        suffixes = tuple(f"_{alias}" for alias in aliases)
        other_aliases = set(aliases) - matches  # `Problem Status` only describes `Problem`
        return [
            key
            for key in keys
            if key in matches
            or _format_stem(header[key]).endswith(suffixes)
            or (_contains_alias(header[key], other_aliases) and _contains_words(key, sample))
        ]
    if matches := set(_normalize_names(column.fallback_aliases)).intersection(keys):
        return [key for key in keys if key in matches or _contains_words(key, sample)]
    return []


def format_missing_column(column: Column, context: str) -> str:
    """Return the reason of the error for a missing `column`; `context` says where it was expected."""
    if column.override:
        reason, advice = f"no column '{column.override}' {context}", "check"
    else:
        names = " or ".join(list(dict.fromkeys(column.get_all_keys()))[:3])
        reason, advice = f"no column such as {names} {context}", "name it with"
    return f"{reason}; {advice} {column.option}" if column.option else reason


def create_header_error(schema: Schema, source: str, rows: Iterable[Sequence[str]]) -> TableError:
    """Return the error for a file that has no header in `rows`, with any names that could be meant."""
    column = next(iter(schema.get_key_columns()), None)
    if column and column.ambiguous_aliases and not column.override:
        for cells in rows:
            names = [cell for cell in cells if _contains_alias(cell[:200], column.ambiguous_aliases)]
            if len(names) > 1:
                return _create_ambiguity_error(column, names, source)
    context = f"in the first {MAX_HEADER_ROWS} rows"
    reason = format_missing_column(column, context) if column else f"no header {context}"
    return TableError(source, None, reason)


def _create_ambiguity_error(column: Column, names: Iterable[str], source: str) -> TableError:
    advice = f"choose one with {column.option}" if column.option else f"name it {column.name}"
    reason = f"several columns could be the {column.name}: {_format_names(names)}; {advice}"
    return TableError(source, None, reason)


def _select_paired_keys(column: Column, schema: Schema, header_keys: Collection[str]) -> list[str]:
    """Return the preferred keys of `column`, narrowed to the first complete pair if it has a partner."""
    keys = column.get_preferred_keys()
    partners = [c for c in schema.columns if c.name == column.paired_with or c.paired_with == column.name]
    if not partners or column.override:
        return keys
    if partners[0].override:  # the user named one of the two, so the other one is not guessed
        return []
    pairs = list(zip(keys, partners[0].get_preferred_keys(), strict=False))
    complete = [key for key, partner_key in pairs if key in header_keys and partner_key in header_keys]
    return complete[:1] or keys[len(pairs) :]


def _format_stem(name: str) -> str:
    """Turn `PrimaryDiagnosis 2` into `_primary_diagnosis`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return "".join(f"_{word}" for word in words)


def _contains_alias(name: str, aliases: Iterable[str]) -> bool:
    """Return whether a word of the header name `name` is one of `aliases`, or its plural."""
    stem = f"{_format_stem(name)}_"
    forms = (form for alias in aliases for form in (alias, f"{alias}s", re.sub("is$", "es", alias)))
    return any(f"_{form}_" in stem for form in forms)


def _contains_words(key: str, sample: Sequence[Record]) -> bool:
    cells = [cell for record in sample if isinstance(cell := record.get(key), str) and cell.strip()]
    return 2 * sum(bool(_WORD.search(cell[:200])) for cell in cells) > len(cells)


def _normalize_names(names: Iterable[str]) -> list[str]:
    return [normalize_column_name(name) for name in names]


def _format_names(names: Iterable[str]) -> str:
    """Join header names for a message. Long ones are elided, since they may be a patient's note."""
    return ", ".join(name if _PRINTABLE_NAME.fullmatch(name) else "..." for name in names)[:200]
