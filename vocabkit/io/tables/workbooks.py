"""Parse workbooks (xlsx, xls, xlsb, ods). Every cell becomes the text that a spreadsheet displays.

calamine reads Excel's formats. It omits number formats and aborts the process when it runs out of memory, so
an xlsx file is scanned first. It also omits the displayed text and merged cells of ods, which lxml reads.
"""

import operator
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import IO, Any

from vocabkit.errors import summarize_error
from vocabkit.io.tables.records import validate_expansion
from vocabkit.io.tables.schema import (
    MAX_HEADER_ROWS,
    SAMPLE_ROWS,
    RawTable,
    Schema,
    TableError,
    create_header_error,
    find_header_index,
    index_header,
    normalize_column_name,
)

MAX_WORKBOOK_BYTES = 1_000_000_000  # uncompressed; also the limit on the characters of all cells
MAX_CELLS = 50_000_000  # in the bounding rectangle of each sheet, added up
_FREE_CELLS = 10_000_000  # beyond these, the rectangles may have `_MAX_CELLS_PER_STORED` per stored cell
_MAX_CELLS_PER_STORED = 100

_BUILT_IN_FORMATS = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].|.', re.DOTALL)
_FORMAT_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_ODF = "{{urn:oasis:names:tc:opendocument:xmlns:{}:1.0}}"
_OFFICE, _STYLE, _TABLE, _TEXT = map(_ODF.format, ("office", "style", "table", "text"))

_CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column), from 0


@dataclass
class _Sheet:
    name: str
    rows: list[list[str]] = field(default_factory=list)  # from A1
    merged_ranges: list[_CellRange] = field(default_factory=list)


@dataclass
class _SizeLimit:
    """Counts what a workbook stores, and refuses to expand it out of proportion."""

    source: str
    stored_cells: int = 0
    cells: int = 0
    characters: int = 0

    def add_cells(self, cells: int, characters: int = 0) -> None:
        self.cells += cells
        self.characters += characters
        limit = min(MAX_CELLS, _FREE_CELLS + _MAX_CELLS_PER_STORED * self.stored_cells)
        if self.cells > limit or self.characters > MAX_WORKBOOK_BYTES:
            size = f"{limit:,} cells" if self.cells > limit else f"{MAX_WORKBOOK_BYTES:,} characters"
            reason = f"spans over {size}; delete stray or repeated cells, or save the sheet as CSV"
            raise TableError(self.source, None, reason)


def parse_workbook(file: IO[bytes], schema: Schema, source: str) -> RawTable:
    """Parse the one visible sheet of a seekable workbook that fits `schema`."""
    sheets = [sheet for sheet in _read_sheets(file, source) if any(map(any, sheet.rows))]
    if not sheets:
        raise TableError(source, None, "the workbook is empty")
    tables = [_convert_sheet(sheet, schema) for sheet in sheets]
    candidates = (
        [table for table in tables if _has_key_columns(table, schema)]
        or [table for table in tables if table.has_header]
        or (tables if schema.positional is not None and schema.separators else [])
    )
    if not candidates:
        raise create_header_error(schema, source, (row for s in sheets for row in s.rows[:MAX_HEADER_ROWS]))
    if len(candidates) > 1:
        names = ", ".join(f"'{table.sheet}'" for table in candidates[:20])
        advice = "hide or delete all but one, or save that one as CSV"
        raise TableError(source, None, f"any of the sheets {names} could be meant; {advice}")
    return candidates[0]


def format_cell(value: Any, number_format: str | None = None) -> str:
    """Return the displayed text of a cell. Dates are in ISO format, and no number is rounded.

    >>> format_cell(250.0), format_cell(7.0, "000"), format_cell(0.125, "0.0"), format_cell(0.55, "0%")
    ('250', '007', '0.125', '55%')
    """
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if not isinstance(value, int | float):
        return str(value)
    return (number_format and _apply_number_format(value, number_format)) or _format_general(value)


def _format_general(number: float) -> str:
    return str(int(number)) if number % 1 == 0 and abs(number) < 1e21 else f"{number:.15g}"


def _apply_number_format(number: float, number_format: str) -> str | None:
    """Apply a format of digits and literals. Returns None for others, such as fractions."""
    tokens = _select_format_section(number, number_format)
    digits = _format_general(abs(number) * (100 if "%" in tokens else 1))
    is_unsupported = any(re.fullmatch(r"[A-Za-z?@]", token) for token in tokens)
    if is_unsupported or "e" in digits or not {"0", "#"}.intersection(tokens):
        return None
    integer, _, fraction = digits.partition(".")
    point = tokens.index(".") if "." in tokens else len(tokens)
    integer = integer.zfill(tokens[:point].count("0"))
    fraction = fraction.ljust(tokens[point:].count("0"), "0")
    slots = [index for index, token in enumerate(tokens) if token in ("0", "#")]
    integer_slots = [index for index in slots if index < point] or [point]
    parts = [_format_literal(token) for token in tokens]
    if "," in tokens:
        parts[integer_slots[0]] = f"{int(integer):,}"
    else:
        for index in reversed(integer_slots[1:]):
            integer, parts[index] = integer[:-1], integer[-1:]
        parts[integer_slots[0]] = integer
    if fraction:
        parts[slots[-1]] += f".{fraction}"
    return ("-" if number < 0 else "") + "".join(parts).strip()


def _select_format_section(number: float, number_format: str) -> list[str]:
    """Return the tokens of the first section that has no condition, or one that `number` satisfies."""
    sections: list[list[str]] = [[]]
    for token in _FORMAT_TOKEN.findall(number_format[:255]):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    for tokens in sections:
        conditions = filter(None, map(_FORMAT_CONDITION.fullmatch, tokens))
        if all(_COMPARISONS[match[1]](number, float(match[2])) for match in conditions):
            return tokens
    return []


def _format_literal(token: str) -> str:
    """Return the text of a format token. Placeholders, colours and padding have none."""
    if token.startswith("[$"):  # a currency symbol and its locale
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "0#.,[_*" else token.removeprefix("\\").strip('"')


def _convert_sheet(sheet: _Sheet, schema: Schema) -> RawTable:
    """Find the header of a sheet, and drop the columns that are empty from there on."""
    numbered = [(number, cells) for number, cells in enumerate(sheet.rows, 1) if "".join(cells).strip()]
    head = [[cell.strip() for cell in cells] for _, cells in numbered[:SAMPLE_ROWS]]
    index = find_header_index(head, schema)
    numbered = numbered[index or 0 :]
    used = sorted({column for _, cells in numbered for column, cell in enumerate(cells) if cell})
    rows = [(number, [cells[column] for column in used]) for number, cells in numbered]
    if index is None:
        return RawTable(None, rows, has_header=False, sheet=sheet.name)
    return RawTable([name.strip() for name in rows[0][1]], rows[1:], sheet=sheet.name)


def _has_key_columns(table: RawTable, schema: Schema) -> bool:
    """Return whether a sheet has the key columns. A fallback alias needs another declared column too."""
    keys = set(index_header(table.header or ()))
    for column in schema.get_key_columns():
        column_keys = keys.intersection(column.get_all_keys())
        is_evident = column_keys.difference(map(normalize_column_name, column.fallback_aliases))
        if not column_keys or not (is_evident or (keys - column_keys) & schema.get_all_keys()):
            return False
    return table.has_header


def _read_sheets(file: IO[bytes], source: str) -> list[_Sheet]:
    """Return the visible worksheets, with their merged cells filled."""
    from python_calamine import CalamineError

    limit = _SizeLimit(source)
    try:
        archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
        size = sum(entry.file_size for entry in archive.infolist()) if archive else 0
        if size > MAX_WORKBOOK_BYTES:
            raise TableError(source, None, f"expands to over {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
        validate_expansion(size, file, source)
        if archive and "content.xml" in archive.namelist():
            sheets = list(_read_ods(archive, limit))
        else:
            is_xlsx = archive and "xl/workbook.xml" in archive.namelist()
            sheets = list(_read_excel(file, _scan_xlsx(archive, limit) if archive and is_xlsx else {}))
    except (
        *(CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(SyntaxError, LookupError, ValueError),  # malformed XML, or missing parts and attributes
    ) as error:
        reason = f"corrupt, encrypted or not a workbook ({summarize_error(error)}); save it as CSV"
        raise TableError(source, None, reason) from None
    for sheet in sheets:
        _fill_merged_cells(sheet, limit)
    return sheets


def _fill_merged_cells(sheet: _Sheet, limit: _SizeLimit) -> None:
    """Copy the text of each merged range to all its cells. A title, alone in its row, is not copied."""
    for (top, left), (bottom, right) in sheet.merged_ranges:
        rows = sheet.rows[top : bottom + 1]
        if not rows or left >= len(rows[0]):
            continue
        limit.add_cells(len(rows) * len(rows[0]) // 10)  # bounds the time of overlapping ranges
        if sum(map(bool, rows[0])) > 1 or (left == right and bottom > top):
            text, width = rows[0][left], len(rows[0][left : right + 1])
            for cells in rows:
                cells[left : left + width] = [text] * width


def _read_excel(file: IO[bytes], formats: dict[str, dict[tuple[int, int], str]]) -> Iterator[_Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    for metadata in workbook.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
            cell_formats = formats.get(metadata.name, {})
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
            for row, cells in enumerate(rows):
                if cells.count("") < len(cells):
                    rows[row] = [format_cell(v, cell_formats.get((row, n))) for n, v in enumerate(cells)]
            yield _Sheet(metadata.name, rows, sheet.merged_cell_ranges or [])


def _scan_xlsx(archive: zipfile.ZipFile, limit: _SizeLimit) -> dict[str, dict[tuple[int, int], str]]:
    """Enforce `limit`, and return the number formats by sheet name and (row, column)."""
    styles, relationships = "xl/styles.xml", "xl/_rels/workbook.xml.rels"
    codes = _BUILT_IN_FORMATS | {
        item.get("numFmtId"): item.get("formatCode") for item in _read_elements(archive, styles, "{*}numFmt")
    }
    style_formats = {
        str(index): codes.get(style.get("numFmtId"))
        for group in _read_elements(archive, styles, "{*}cellXfs")
        for index, style in enumerate(group)
    }
    strings = _read_elements(archive, "xl/sharedStrings.xml", "{*}si")
    string_lengths = {str(index): sum(map(len, item.itertext())) for index, item in enumerate(strings)}
    targets = {
        item.get("Id"): item.get("Target")
        for item in _read_elements(archive, relationships, "{*}Relationship")
    }
    formats: dict[str, dict[tuple[int, int], str]] = {}
    for sheet in _read_elements(archive, "xl/workbook.xml", "{*}sheet"):
        if sheet.get("state", "visible") != "visible":
            continue
        target = targets[next((value for key, value in sheet.items() if key.endswith("}id")), None)]
        cell_formats = formats[sheet.get("name")] = {}
        row = height = width = characters = 0
        for element in _read_elements(archive, target[1:] if target[0] == "/" else f"xl/{target}", "{*}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                row, column = _parse_reference(cell.get("r")) if cell.get("r") else (row, column + 1)
                if len(cell):
                    limit.stored_cells += 1
                    height, width = max(height, row), max(width, column)
                    if cell.get("t") == "s":
                        characters += string_lengths.get(cell[-1].text, 0)
                    elif number_format := style_formats.get(cell.get("s")):
                        cell_formats[row - 1, column - 1] = number_format
        limit.add_cells(height * width, characters)
    return formats


def _parse_reference(reference: str) -> tuple[int, int]:
    """Turn `B7` into (7, 2)."""
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters[:10].upper():
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]), column


def _read_ods(archive: zipfile.ZipFile, limit: _SizeLimit) -> Iterator[_Sheet]:
    hidden_styles = set()
    sheet, blank_rows = _Sheet(""), 0
    tags = (f"{_STYLE}table-properties", f"{_TABLE}table-row", f"{_TABLE}table")
    for element in _read_elements(archive, "content.xml", *tags):
        if element.tag == f"{_TABLE}table-row":
            cells = _read_ods_row(element, len(sheet.rows) + blank_rows, sheet.merged_ranges, limit)
            count = _get_count(element, f"{_TABLE}number-rows-repeated")
            if cells:
                limit.add_cells(blank_rows + (count - 1) * len(cells), (count - 1) * sum(map(len, cells)))
                sheet.rows += [[] for _ in range(blank_rows)] + [list(cells) for _ in range(count)]
            blank_rows = 0 if cells else blank_rows + count
        elif element.tag == f"{_TABLE}table":
            if element.get(f"{_TABLE}style-name") not in hidden_styles:
                width = max(map(len, sheet.rows), default=0)
                limit.add_cells(sum(width - len(cells) for cells in sheet.rows))
                rows = [cells + [""] * (width - len(cells)) for cells in sheet.rows]
                yield _Sheet(element.get(f"{_TABLE}name", ""), rows, sheet.merged_ranges)
            sheet, blank_rows = _Sheet(""), 0
        elif element.get(f"{_TABLE}display") == "false":
            hidden_styles.add(element.getparent().get(f"{_STYLE}name"))


def _read_ods_row(element: Any, row: int, merged_ranges: list[_CellRange], limit: _SizeLimit) -> list[str]:
    """Return a row's cells up to the last one with text, and append its merges to `merged_ranges`."""
    cells: list[str] = []
    column = 0
    for cell in element:
        count = _get_count(cell, f"{_TABLE}number-columns-repeated")
        text = "\n".join(_read_ods_text(paragraph, limit) for paragraph in cell.iterfind(f"{_TEXT}p"))
        if text := text or cell.get(f"{_OFFICE}value") or cell.get(f"{_OFFICE}date-value"):
            limit.stored_cells += 1
            limit.add_cells(column - len(cells) + count, count * len(text))
            cells += [""] * (column - len(cells)) + [text] * count
            height, width = (_get_count(cell, f"{_TABLE}number-{n}-spanned") for n in ("rows", "columns"))
            if height * width > 1:
                merged_ranges.append(((row, column), (row + height - 1, column + width - 1)))
        column += count
    return cells


def _read_ods_text(element: Any, limit: _SizeLimit) -> str:
    """Return the text of a paragraph, in which ods stores whitespace as elements."""
    whitespace = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
    parts = [element.text or ""]
    for child in element:
        count = _get_count(child, f"{_TEXT}c")
        limit.add_cells(0, count)
        parts += [whitespace.get(child.tag, "") * count or _read_ods_text(child, limit), child.tail or ""]
    return "".join(parts)


def _get_count(element: Any, attribute: str) -> int:
    return max(1, int(element.get(attribute) or 1))


def _read_elements(archive: zipfile.ZipFile, member: str, *tags: str) -> Iterator[Any]:
    """Yield the elements with one of `tags`, and free each afterwards. A missing `member` has none."""
    from lxml import etree

    if member in archive.namelist():
        with archive.open(member) as file:
            for _, element in etree.iterparse(file, tag=tags, resolve_entities=False):
                yield element
                element.clear()
