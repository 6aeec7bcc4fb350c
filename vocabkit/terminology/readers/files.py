"""Read a glossary file in place, on disk or in a zip: as lines, as a publisher's table, as JSON or as XML."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.io.archives import FileEntry, is_zip_header, list_entries
from vocabkit.io.tables import (
    Column,
    Schema,
    Table,
    TableError,
    detect_binary_format,
    normalize_column_name,
    read_table_lines,
)
from vocabkit.io.tables.delimited import MAX_LINE_CHARACTERS, split_line
from vocabkit.io.tables.schema import MAX_HEADER_ROWS
from vocabkit.io.text import decode_stream, open_binary

MAX_JSON_BYTES = 2_000_000_000

_HEAD_CHARACTERS = 65_536
_BLOCK_CHARACTERS = 1 << 18
_ZIP_SUFFIXES = (".zip", "-meta.nlm")  # the full UMLS release nests zips under the second suffix
_NON_DATA_FILE = re.compile(
    r"\..*|.*(?:read_?me|licen[cs]e).*|.*\.(?:pdf|html?|docx?|md|xsd|dtd|jar|sh|bat)", re.I
)


class Header(NamedTuple):
    """The header of a publisher's table, with normalized column names."""

    line_index: int
    separator: str
    columns: list[str]


@dataclass(frozen=True)
class GlossaryFile:
    """One input file, which can be read repeatedly.

    Attributes:
        entry: The file on disk or in a zip.
        encoding: The encoding of text that is not Unicode. None detects it.
    """

    entry: FileEntry
    encoding: str | None

    def __str__(self) -> str:
        return str(self.entry)

    @property
    def name(self) -> str:
        """The file name without its directory."""
        return self.entry.path.name

    @cached_property
    def binary_format(self) -> str | None:
        """`parquet`, `arrow` or `workbook`, or None for any other content."""
        with self.entry.open() as binary:
            return detect_binary_format(binary.peek())

    @cached_property
    def head(self) -> str:
        """The start of the text, for format detection. It is empty for a binary table."""
        if self.binary_format:
            return ""
        with self.entry.open() as binary:
            text = decode_stream(binary, str(self), encoding=self.encoding, on_detect=lambda _: None)
            return text.read(_HEAD_CHARACTERS)

    @cached_property
    def is_text(self) -> bool:
        """Whether the content is text, which may have a few stray NUL characters."""
        return not self.binary_format and self.head.count("\0") <= len(self.head) // 500 + 2

    @cached_property
    def xml_root(self) -> str:
        """The local name of the first XML element, or an empty string."""
        if not self.head.lstrip().startswith("<"):
            return ""
        uncommented = re.sub(r"(?s)<!--.*?(?:-->|$)", "", self.head)
        match = re.search(r"<(?:[\w.-]+:)?([A-Za-z][\w.-]*)[\s/>]", uncommented)
        return match[1] if match else ""

    @cached_property
    def _header_candidates(self) -> list[Header]:
        lines = self.head.split("\n", MAX_HEADER_ROWS)[:-1]
        return [
            Header(index, separator, list(map(normalize_column_name, cells)))
            for index, (separator, cells) in enumerate(map(split_line, lines))
        ]

    def find_header(self, *columns: str) -> Header | None:
        """Return the first header that has all `columns`, or None."""
        return next((header for header in self._header_candidates if {*columns} <= {*header.columns}), None)

    def iter_blocks(self, *, whole_lines: bool = False) -> Iterator[str]:
        """Yield the text in blocks, which end at a line break if `whole_lines`."""
        with self.entry.open() as binary:
            text = decode_stream(binary, str(self), encoding=self.encoding)
            while block := text.read(_BLOCK_CHARACTERS):
                line_end = text.readline(MAX_LINE_CHARACTERS) if whole_lines else ""
                if len(line_end) == MAX_LINE_CHARACTERS:
                    raise VocabkitError(f"{self}: has a line of over {MAX_LINE_CHARACTERS:,} characters")
                yield block + line_end

    def iter_lines(self) -> Iterator[str]:
        """Return the lines, with their line breaks."""
        return chain.from_iterable(map(io.StringIO, self.iter_blocks(whole_lines=True)))

    def read_json[Layout](self, layout: type[Layout]) -> Layout:
        """Decode the whole file as JSON of the type `layout`."""
        content = bytearray()
        for block in self.iter_blocks():
            content += block.encode()
            if len(content) > MAX_JSON_BYTES:
                raise VocabkitError(f"{self}: JSON of over {MAX_JSON_BYTES:,} bytes")
        try:
            return msgspec.json.decode(content, type=layout)
        except (msgspec.DecodeError, RecursionError) as error:
            raise VocabkitError(f"{self}: truncated, or not JSON of the expected layout ({error})") from None

    def iter_xml_records(self, tags: Collection[str] = ()) -> Iterator[Any]:
        """Yield the root's children, or only those with `tags`. Each is freed when the next is requested.

        No DTD or other file is fetched. Internal entities are expanded, because OWL files use them; libxml2
        rejects exponential expansion.
        """
        from lxml import etree

        parser: Any = etree.XMLPullParser(
            tag=list(tags) or None,
            encoding="utf-8",
            resolve_entities="internal",  # type: ignore[arg-type]
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
        try:
            for index, block in enumerate(self.iter_blocks()):
                parser.feed((block if index else block.lstrip()).encode())
                for _, element in parser.read_events():
                    parent = element.getparent()
                    if parent is not None and parent.getparent() is None:
                        yield element
                        element.clear()
                        del parent[: parent.index(element)]
            parser.close()
        except etree.XMLSyntaxError as error:
            raise VocabkitError(f"{self}: truncated or malformed XML ({error.msg})") from None


def is_container(path: Path) -> bool:
    """Return whether `path` is a directory or a zip. Raise `VocabkitError` if it is no readable file."""
    if path.is_dir():
        return True
    if path.exists() and not path.is_file():
        raise VocabkitError(f"{path}: not a regular file; name the glossary's file")
    with open_binary(path) as file:
        return is_zip_header(file.peek())


def list_data_files(path: Path, encoding: str | None) -> list[GlossaryFile]:
    """Return the files of a directory or zip, without documentation, licenses and scripts."""
    files = (GlossaryFile(entry, encoding) for entry in list_entries(path, _ZIP_SUFFIXES))
    return [file for file in files if not _NON_DATA_FILE.fullmatch(file.name)]


def open_table(lines: Iterable[str], file: GlossaryFile, key_column: str) -> Table:
    """Open `lines` of `file` as a table whose header has `key_column`."""
    return read_table_lines(lines, Schema([Column(key_column, required=False)]), name=str(file))


def iter_rows(files: Iterable[GlossaryFile], *columns: str) -> Iterator[Sequence[str]]:
    """Yield the cells of `columns` from each file that has them all."""
    for file in files:
        header = file.find_header(*columns)
        if not header:
            continue
        if header.separator == "\t" and '"' not in file.head.split("\n")[header.line_index]:
            yield from _iter_unquoted_rows(file, header, columns)
        else:
            for row in open_table(file.iter_lines(), file, columns[0]):
                yield [row.record.get(column, "").strip() for column in columns]


def _iter_unquoted_rows(
    file: GlossaryFile, header: Header, columns: Sequence[str]
) -> Iterator[Sequence[str]]:
    """Split at tabs. Publishers' TSV has no quoting, so a quote is a literal character."""
    indices = [header.columns.index(column) for column in columns]
    select_cells = itemgetter(*indices)
    width = len(header.columns)
    min_width = min(max(indices) + 1, width - 1)  # an editor may have trimmed an empty last cell
    lines = islice(enumerate(file.iter_lines(), 1), header.line_index + 1, None)
    for line_number, line in lines:
        if not line.isspace():
            cells = line.rstrip("\n").split("\t")
            if len(cells) < min_width or any(cells[width:]):
                raise TableError(str(file), line_number, f"{len(cells)} cells under {width} columns")
            yield select_cells([*cells, ""])


def split_values(cell: str) -> tuple[str, ...]:
    """Return the nonempty values of a cell that separates them with `|`."""
    return tuple(filter(None, map(str.strip, cell.split("|"))))
