"""`Source`: a file, a directory of texts or in-memory records, with one interface for all readers."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vocabkit.corpus.inputs import input_paths
from vocabkit.errors import VocabkitError, require_extra, summarize_error
from vocabkit.io.hub import is_hub_dataset, load_hub_dataset
from vocabkit.io.manifests import fingerprint, fingerprint_files
from vocabkit.io.tables import (
    Schema,
    Table,
    detect_binary_format,
    looks_like_table,
    normalize_column_name,
    read_table,
)
from vocabkit.io.text import StrPath, open_binary, open_text, read_text

MAX_TEXT_CHARACTERS = 200_000_000  # of a file that is read whole
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods")

_PREFIX_CHARACTERS = 65_536

Record = dict[str, Any]
# A path or an `hf://datasets/` URL; or texts, tuples or dicts, a DataFrame or a `datasets.Dataset`.
ExamplesInput = StrPath | Iterable[Any]


@dataclass(frozen=True, eq=False)
class Source:
    """An input that can be read repeatedly.

    Attributes:
        path: The file or directory. None for data in memory.
        encoding: The encoding of text that is not Unicode. None detects it.
        records: The data in memory, under its original column names.
        description: What messages call the data in memory.
        saved_directory: The `save_to_disk` directory that `records` were loaded from, if any.
    """

    path: Path | None
    encoding: str | None = None
    records: Sequence[Record] = field(default=(), repr=False)
    description: str = ""
    saved_directory: Path | None = None

    def __str__(self) -> str:
        return str(self.path or self.description)

    @property
    def name(self) -> str:
        """The file name, or else `description`."""
        return self.input_path.name if self.input_path else self.description

    @property
    def input_path(self) -> Path | None:
        """The file or directory that an output must not replace."""
        return self.path or self.saved_directory

    @cached_property
    def prefix(self) -> str:
        """The start of a text file, which identifies its format. Empty for any other source."""
        if self.path is None or self.path.is_dir():
            return ""
        with open_binary(self.path) as file:
            if detect_binary_format(file.peek()):
                return ""
        with open_text(self.path, encoding=self.encoding) as text:
            while chunk := text.read(_PREFIX_CHARACTERS):
                if not chunk.isspace():
                    _validate_plain_text(chunk.lstrip(), self.path)
                    return chunk.lstrip()
        raise VocabkitError(f"{self}: the file is empty")

    def is_directory(self) -> bool:
        return self.path is not None and self.path.is_dir()

    def is_xml(self) -> bool:
        return self.prefix.startswith("<")

    def is_table(self, schema: Schema) -> bool:
        """Return whether the source is a table of `schema`, by its content or its suffix, and not prose."""
        if self.is_directory():
            return False
        if self.path is None or not self.prefix or get_suffix(self.path) in TABLE_SUFFIXES:
            return True
        # Only `text` counts as a single-column header, because a note may start with `Note` or `Abstract`.
        first_line = self.prefix.partition("\n")[0].strip()
        return first_line == "text" or looks_like_table(self.prefix, schema)

    def read_table(self, schema: Schema) -> Table:
        """Open the source as a table of `schema`."""
        if self.is_directory():
            raise VocabkitError(f"{self}: is a directory; name a table in it")
        return read_table(self.path or self.records, schema, name=str(self), encoding=self.encoding)

    def read_cells(self, separators: str = ",\t;|") -> Iterator[tuple[str, list[str]]]:
        """Yield the location and the cells of each row, including any header and title rows.

        A tie between `separators` goes to the first: the comma, because an id may contain a semicolon.
        """
        with self.read_table(Schema(positional=(), separators=separators)) as table:
            if not table.has_header:
                yield from ((row.location, list(row.record.values())) for row in table)
                return
            rows = list(table)  # a later JSON object may extend the header
        yield str(self), list(table.header)
        for row in rows:
            yield row.location, ["" if cell is None else str(cell).strip() for cell in row.cells]

    def read_text(self) -> str:
        """Return the content of a text file."""
        return read_text(str(self), MAX_TEXT_CHARACTERS, encoding=self.encoding)

    def read_documents(self) -> dict[str, str]:
        """Return the text of the file, or of each `.txt` file in the directory tree, by relative path.

        Line endings are preserved, so that offsets refer to the original text.
        """
        root = Path(str(self))
        paths = {root.name: root}
        if root.is_dir():
            paths = {path.relative_to(root).as_posix(): path for path in list_files_by_suffix(root, ".txt")}
            if not paths:
                raise VocabkitError(f"{root}: contains no .txt files; name a table in it")
        documents = {}
        for name, path in paths.items():
            documents[name] = read_text(path, MAX_TEXT_CHARACTERS, encoding=self.encoding, newline="")
            _validate_plain_text(documents[name], path)
        return documents


def create_source(
    data: ExamplesInput | Source,
    description: str,
    *,
    parameter: str = "data",
    text_count: int | None = None,
    encoding: str | None = None,
) -> Source:
    """Wrap a path, or load a `save_to_disk` directory, a Hub data set of one split or data in memory.

    Args:
        data: The user's input.
        description: What messages call it, unless it is a path.
        parameter: The argument's name, for the error about an unsupported type.
        text_count: How many cells of a tuple are texts. The default is all but the last, which is the label.
        encoding: The encoding of text that is not Unicode.

    >>> create_source([("Fever.", "sign"), {"Text": "Zinc."}], "the examples").records
    [{'text': 'Fever.', 'label': 'sign'}, {'text': 'Zinc.'}]
    """
    if isinstance(data, Source):
        return data
    if is_hub_dataset(data):
        splits = load_hub_dataset(str(data), streaming=False)
        return create_source(_get_single_split(splits, str(data)), str(data))
    if isinstance(data, str | os.PathLike):
        return open_path(input_paths(data)[0], encoding)  # rejects a text as a path, without quoting it
    if isinstance(data, bytes) or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise VocabkitError(
            f"{parameter} must be a path, a list, a DataFrame or a Dataset, not {type(data).__name__}"
        )
    data = list(data) if isinstance(data, Iterator) else data
    first_item: Any = next(iter(data), None) if isinstance(data, Iterable) else None
    is_tuple = isinstance(first_item, tuple | list) or getattr(first_item, "ndim", 0) == 1
    is_pair = is_tuple and (text_count or len(first_item) - 1) == 2
    header = ["text_a", "text_b", "label"] if is_pair else ["text", "label"]
    table = read_table(data, Schema(positional=header), name=description)
    records = [{table.header[key]: cell for key, cell in row.record.items()} for row in table]
    return Source(None, records=records, description=description)


def open_path(path: Path, encoding: str | None) -> Source:
    """Return the source at `path`. A `save_to_disk` directory is loaded, with its `ClassLabel` names."""
    if not is_saved_dataset(path):
        return Source(path, encoding)
    require_extra("train")
    from datasets import load_from_disk

    try:
        dataset = load_from_disk(str(path.absolute()))
    except Exception as error:  # the library propagates the exceptions of json, pyarrow and fsspec
        raise VocabkitError(f"{path}: corrupt or incomplete data set ({summarize_error(error)})") from None
    if isinstance(dataset, Mapping):
        dataset = _get_single_split(dataset, str(path))
    return replace(create_source(dataset, str(path)), saved_directory=path)


def is_saved_dataset(path: Path) -> bool:
    """Return whether `save_to_disk` of a `Dataset` or a `DatasetDict` wrote `path`."""
    is_dataset = all((path / name).is_file() for name in ("state.json", "dataset_info.json"))
    return is_dataset or (path / "dataset_dict.json").is_file()


def list_files_by_suffix(directory: Path, *suffixes: str) -> list[Path]:
    """Return the sorted files in the tree of `directory` that have one of `suffixes` and are not hidden."""
    return sorted(
        path for path in directory.rglob("[!.]*") if get_suffix(path) in suffixes and path.is_file()
    )


def fingerprint_sources(sources: Sequence[Source]) -> str:
    """Return a hash of the content of `sources`, which are all files or all in memory."""
    tables = [
        [{normalize_column_name(name): cell for name, cell in record.items()} for record in source.records]
        for source in sources
        if source.path is None
    ]
    if tables:
        return fingerprint(ascii(tables))
    paths: list[Path] = []
    for path in filter(None, (source.path for source in sources)):
        paths += list_files_by_suffix(path, ".txt", ".ann") if path.is_dir() else [path]
    return fingerprint_files(paths)


def get_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, ignoring that of a compression format."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in (".gz", ".bz2", ".xz", ".zst") else name).suffix


def _get_single_split(splits: Mapping[str, Any], name: str) -> Any:
    if len(splits) != 1:
        raise VocabkitError(
            f"{name}: has the splits {', '.join(splits)}; pass one, as a Dataset or a saved directory"
        )
    return next(iter(splits.values()))


def _validate_plain_text(text: str, path: Path) -> None:
    if text.startswith(("%PDF-", "{\\rtf")) or text.count("\0") > len(text) // 1000:
        raise VocabkitError(f"{path}: is not plain text; save it as text, CSV or JSON Lines")
