"""Resolve the inputs of `split`: paths or data in memory to a list of files, and the `--exclude` file to ids.

Data in memory and Hub data sets are spooled to temporary JSON Lines files, and then read like any table. No
error message quotes a text, since it may be a patient's note.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from vocabkit.corpus.metadata import ID_COLUMNS, is_pmc_supplement, normalize_id, parse_pmc_filename
from vocabkit.corpus.shards import LAYOUT, detect_output_kind, find_corpora
from vocabkit.errors import VocabkitError
from vocabkit.io.hub import is_hub_dataset, load_hub_dataset, translate_dataset_errors
from vocabkit.io.manifests import fingerprint, fingerprint_files
from vocabkit.io.outputs import translate_write_errors
from vocabkit.io.paths import as_path
from vocabkit.io.tempdirs import create_temporary_directory
from vocabkit.io.text import StrPath, open_text
from vocabkit.progress import log_message, track_progress

# Paths or Hub URLs; or texts, or rows with a text column. DataFrames and datasets are iterable too.
CorpusInput = StrPath | Iterable[StrPath] | Iterable[Mapping[str, Any]] | Iterable[Any]

IN_MEMORY_NAME = "the texts"  # in messages, and as the `source` of stored entries
_SAMPLE_ITEMS = 100  # inspected to distinguish paths from texts
_PATH_PATTERN = re.compile(
    r"(?:[/~]|\.\.?[/\\]|[A-Za-z]:[/\\])\S.*[^.?!]|.*\w\.[a-z][a-z\d]{1,6}|\S*[/\\]\S*[^.?!]"
)
_SENTENCE_PATTERN = re.compile(r"\n|\w[.?!。？！][\"')]?\s*$|[，、。]|(?:\s+\S+){3}")

# The files that accompany the documents in a download or a saved `datasets` directory.
_AUXILIARY_NAME = re.compile(
    r"\..*|__MACOSX|(?:README|LICEN[CS]E|COPYING)(?:\.(?:md|txt|rst))?|.*\.(?:md5|filelist\.(?:txt|csv))"
    r"|(?:state|dataset_info|dataset_dict)\.json|cache-\w+\.arrow",
    re.IGNORECASE,
)
_BEIR_QUERIES_NAME = re.compile(r"queries\.jsonl(?:\.\w+)?|qrels")

# The reasons for ignoring a file. They are the keys of `SplitResult.passed_over`.
_AUXILIARY = "a hidden file or directory, a README or the like"
_BEIR_QUERIES = "the queries or judgements of a BEIR directory"
_OTHER_OUTPUT = "another output of vocabkit"
_SPECIAL_FILE = "a broken link, a device or a pipe"
_SUPPLEMENT = "a figure, PDF or supplement of a PMC article"
_TEXT_COPY = "the plain text of a PMC article whose XML is there"

# The id columns of an `--exclude` file.
_ARTICLE_ID_HEADERS = ("pmcid", "pmc_id", "pmc", "accession_id", "accessionid", "pmid", "pubmed_id", "doi")
_ID_HEADERS = {*ID_COLUMNS, *_ARTICLE_ID_HEADERS}
_OTHER_ID_HEADER = re.compile(r"[a-z_]*_ids?")


class ResolvedInput(NamedTuple):
    """The paths of a `CorpusInput`.

    Attributes:
        paths: The files and directories to read.
        spool_names: The name in messages of each temporary file in `paths`: a Hub URL or `IN_MEMORY_NAME`.
    """

    paths: list[Path]
    spool_names: Mapping[str, str]

    def __str__(self) -> str:
        names = [self.spool_names.get(path, path) for path in map(str, self.paths[:3])]
        return ", ".join([*names, "..."] if len(self.paths) > 3 else names) or "the input"


class InputFile(NamedTuple):
    """A file under the input paths."""

    path: str
    size: int
    ignore_reason: str = ""  # why it is not read, if it is not
    is_explicit: bool = False  # the user named it, and not just its directory

    @property
    def location(self) -> str:
        """Its name in messages, which is valid Unicode."""
        return os.fsencode(self.path).decode(errors="replace")

    @property
    def is_fingerprinted(self) -> bool:
        """Whether it is part of a job's identity, which a new `.DS_Store` must not change."""
        return self.ignore_reason not in (_AUXILIARY, _BEIR_QUERIES, _OTHER_OUTPUT, _SPECIAL_FILE)


def input_paths(corpus: CorpusInput | None) -> list[Path]:
    """Return the paths that a corpus argument names.

    Args:
        corpus: Anything that `split` or `open_corpus` accepts, or None.

    Returns:
        The paths, which need not exist. Hub URLs are omitted. The list is empty for data in memory, and for
        an iterator, which is not consumed.

    Raises:
        VocabkitError: `corpus` is a single text, or mixes texts with paths.

    >>> len(input_paths(["notes.csv", "pmc"])), input_paths(["The fever fell."])
    (2, [])
    """
    return [source for source in _list_sources(corpus) if isinstance(source, Path)]


def list_hub_urls(corpus: CorpusInput | None) -> list[str]:
    """Return the Hub data sets that a corpus argument names, which `input_paths` omits."""
    return [source for source in _list_sources(corpus) if isinstance(source, str)]


def _list_sources(corpus: CorpusInput | None) -> list[Path | str]:
    if isinstance(corpus, str | os.PathLike):
        return _validate_paths([corpus])
    if not isinstance(corpus, Iterable) or isinstance(corpus, Iterator | Mapping) or _count_columns(corpus):
        return []
    return _validate_paths(list(corpus)) if _is_path_list(list(islice(corpus, _SAMPLE_ITEMS))) else []


@contextmanager
def resolve_input(
    corpus: CorpusInput, parameter: str, text_column: str | None = None
) -> Iterator[ResolvedInput]:
    """Yield the paths of `corpus`, whose name in messages is `parameter`. Spool files last for the block."""
    expected = f"{parameter}: expected paths, Hub URLs, texts, rows, a DataFrame or a Dataset"
    if isinstance(corpus, str | os.PathLike):
        corpus = _validate_paths([corpus])
    if isinstance(corpus, Mapping):
        raise VocabkitError(f"{expected}, got a {type(corpus).__name__}; pass one split or column of it")
    if isinstance(corpus, bytes) or (not isinstance(corpus, Iterable) and not hasattr(corpus, "__getitem__")):
        raise VocabkitError(f"{expected}, got {type(corpus).__name__}")
    sources = None
    if not _count_columns(corpus):
        items = (item for item in corpus)
        sample = list(islice(items, _SAMPLE_ITEMS))
        corpus = chain(sample, items)
        if _is_path_list(sample):
            sources = _validate_paths(list(corpus))
        elif all(isinstance(item, int | bytes) for item in sample):
            raise VocabkitError(f"{expected}, got items of type {type(sample[0]).__name__}")

    with ExitStack() as stack:
        spool_names = {}

        def spool_rows(rows: Any, name: str) -> Path:
            path = stack.enter_context(create_temporary_directory()) / "texts.jsonl"
            _write_json_lines(rows, text_column, path, name)
            spool_names[str(path)] = name
            return path

        def spool_hub_dataset(url: str) -> Path:
            rows = _select_training_split(url)
            with translate_dataset_errors(url):
                return spool_rows(rows, url)

        if sources is None:
            paths = [spool_rows(corpus, IN_MEMORY_NAME)]
        else:
            paths = [spool_hub_dataset(source) if isinstance(source, str) else source for source in sources]
        yield ResolvedInput(paths, spool_names)


def _select_training_split(url: str) -> Any:
    """Return the split `train` or the only split, streamed, so that no model is trained on a test split."""
    splits = load_hub_dataset(url, streaming=True)
    if "train" not in splits and len(splits) != 1:
        raise VocabkitError(
            f"{url}: has no split 'train', only {', '.join(splits)}; load one with `datasets`, and pass that"
        )
    name = "train" if "train" in splits else next(iter(splits))
    log_message(f"{url}: streaming the split '{name}'")
    return splits[name]


def list_input_files(paths: Sequence[Path], output: Path | None = None) -> list[InputFile]:
    """List the files under `paths`, in that order and by name within a directory. `output` is skipped."""
    files: list[InputFile] = []
    for path in paths:
        if path.is_dir():
            files += _walk_directory(path, {_get_inode(output)} if output and output.exists() else set())
        elif path.is_file():
            # Among several paths, a supplement was probably matched by a shell wildcard.
            reason = _SUPPLEMENT if len(paths) > 1 and is_pmc_supplement(str(path)) else ""
            files.append(InputFile(str(path), path.stat().st_size, reason, is_explicit=True))
        elif path.exists():
            raise VocabkitError(f"{path}: not a regular file; save it to one first")
        else:
            raise VocabkitError(f"{path}: no such file or directory")
    return files


def get_member_ignore_reason(name: str, location: str) -> str:
    """Return why an archive member is not read, or "". It is the `get_skip_reason` of `ArchiveWalker`."""
    components = [component for component in name.split("/") if component.strip(".")]
    if any(map(_AUXILIARY_NAME.fullmatch, components)):
        return _AUXILIARY
    if any(map(_BEIR_QUERIES_NAME.fullmatch, components)):
        return _BEIR_QUERIES
    return _SUPPLEMENT if is_pmc_supplement(location) else ""


def fingerprint_input_files(files: list[InputFile]) -> str:
    """Return a hash of the contents of `files`, and show the progress."""

    def iter_paths() -> Iterator[str]:
        for file in files:
            if file.is_fingerprinted:
                yield file.path
            advance(file.size / 1e6)

    with track_progress("fingerprinting (MB of input)", sum(file.size for file in files) / 1e6) as advance:
        return fingerprint_files(iter_paths())


def _is_path_list(items: list[Any]) -> bool:
    """Strings are paths if half of them exist or look like paths, or if none of them looks like text."""
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    if 2 * sum(map(_is_path, items)) >= len(items) or any(isinstance(item, os.PathLike) for item in items):
        return True
    has_spaces = len(items) > 1 and any(" " in item for item in items)
    return not has_spaces and len(items) < _SAMPLE_ITEMS and not any(map(_SENTENCE_PATTERN.search, items))


def _is_path(item: StrPath) -> bool:
    if is_hub_dataset(item):
        return True
    if not isinstance(item, str) or os.path.exists(os.path.expanduser(item[:5000].replace("\0", " "))):
        return True
    return len(item) < 1000 and item.count(" ") < 4 and bool(_PATH_PATTERN.fullmatch(item))


def _validate_paths(items: list[Any]) -> list[Path | str]:
    """Return `items` as paths. A Hub URL stays a string, since `Path` would collapse its `//`."""
    for number, item in enumerate(items, 1):
        is_string = isinstance(item, str | os.PathLike)
        if not is_string or (not _is_path(item) and (_SENTENCE_PATTERN.search(item) or len(item) > 200)):
            raise VocabkitError(
                f"input {number} is not a file or directory; pass texts in a separate list, as in [text]"
            )
    return [item if is_hub_dataset(item) else as_path(item) for item in items]


def _count_columns(data: Any) -> int:
    """Return the number of columns of a DataFrame or dataset, and 0 for anything else."""
    names = getattr(data, "column_names", None)
    return len(getattr(data, "columns", []) if names is None else names)


def _write_json_lines(data: Any, text_column: str | None, path: Path, name: str) -> None:
    """Write the columns of `data` that the table reader uses. The file's hash identifies the job."""
    from vocabkit.corpus.readers.tabular import create_schema  # not needed in workers
    from vocabkit.io.tables import Column, Schema, read_table

    schema = create_schema(text_column, option="text_column")
    used_keys = schema.get_all_keys() | create_schema(None).get_all_keys()
    if _count_columns(data) == 1 and not text_column:
        schema = Schema([Column("text")])  # a single column is the text, whatever its name
    with path.open("w", encoding="ascii") as file:
        for row in read_table(data, schema, name=name):
            record = {key: cell for key, cell in row.record.items() if key in used_keys}
            # A value that JSON lacks becomes an object, so that it is not mistaken for text.
            line = json.dumps(record, default=lambda cell: {"type": type(cell).__name__})
            with translate_write_errors(path):  # an exception of the caller's iterator is not translated
                file.write(line + "\n")


def _walk_directory(root: Path, visited: set[tuple[int, int]]) -> Iterator[InputFile]:
    """Yield the files under `root` depth-first, without recursion. A stored corpus gives its shards."""
    stack = [(str(root), "")]
    while stack:
        path, reason = stack.pop()
        if reason in (_AUXILIARY, _BEIR_QUERIES):
            yield InputFile(path, 0, reason)
        elif os.path.isfile(path):
            yield InputFile(path, os.path.getsize(path), reason)
        elif not os.path.isdir(path):
            yield InputFile(path, 0, _SPECIAL_FILE)
        elif (inode := _get_inode(path)) not in visited:
            visited.add(inode)
            directory = Path(path)
            kind = detect_output_kind(directory)
            if not kind:
                stack += reversed(list(_iter_children(directory)))
            elif kind == LAYOUT.kind or directory == root:
                for corpus in find_corpora(directory, within=0):
                    yield from (
                        InputFile(str(shard), shard.stat().st_size) for shard, _ in corpus.list_shards()
                    )
            else:
                yield InputFile(path, 0, _OTHER_OUTPUT)


def _iter_children(directory: Path) -> Iterator[tuple[str, str]]:
    """Yield the path of each child, with the reason to ignore it by name, or ""."""
    names = set(os.listdir(directory))
    parent_name = os.path.basename(os.path.abspath(directory))
    is_legacy_package = re.fullmatch(r"PMC\d+", parent_name) and any(name.endswith(".nxml") for name in names)
    for name in sorted(names):
        reason = ""
        if _AUXILIARY_NAME.fullmatch(name):
            reason = _AUXILIARY
        elif is_pmc_supplement(f"{parent_name}/{name}") or (is_legacy_package and not name.endswith(".nxml")):
            reason = _SUPPLEMENT
        elif _BEIR_QUERIES_NAME.fullmatch(name):
            reason = _BEIR_QUERIES
        elif name.endswith(".txt") and parse_pmc_filename(name) and f"{name[:-4]}.xml" in names:
            reason = _TEXT_COPY
        yield os.path.join(directory, name), reason


def _get_inode(directory: StrPath) -> tuple[int, int]:
    """Identify a directory through any link. Unlike `Path.resolve`, this is no slower for a deep path."""
    status = os.stat(directory)
    return status.st_dev, status.st_ino


def read_id_file(path: str | None, encoding: str | None) -> frozenset[str]:
    """Return the normalized ids in a list, or in the id columns of a table. None gives an empty set.

    A title line is read as ids too, which is harmless because it matches no document.
    """
    if not path:
        return frozenset()
    from vocabkit.io.tables import Schema, normalize_column_name, read_table  # not needed in workers
    from vocabkit.io.tables.schema import MAX_HEADER_ROWS

    table = read_table(path, Schema(positional=()), encoding=encoding)
    rows = [list(table.header)] if table.has_header else []
    rows += [list(map(str, row.cells if table.has_header else row.record.values())) for row in table]
    wide_rows = [list(map(normalize_column_name, row)) for row in rows[:MAX_HEADER_ROWS] if len(row) > 1]
    if indices := _find_id_columns(wide_rows, path):
        rows = [[row[index] for index in indices if index < len(row)] for row in rows]
    texts = (text for row in rows for cell in row for text in (cell, *re.split(r"[\s,;|]", cell)))
    ids = frozenset(normalize_id(text.strip("\"'")) for text in texts) - {""}
    if not ids:
        raise VocabkitError(f"{path}: has no ids; write one PMC id, PMID or DOI per line")
    return ids


def fingerprint_id_file(path: str | None, encoding: str | None) -> str:
    """Return a hash of every line, cell and word of the file. Stored corpora have this value."""
    if not path:
        return fingerprint([])
    with open_text(path, encoding=encoding) as lines:
        texts = (text for line in lines for text in (line, *re.split(r"[\t,;|]", line), *line.split()))
        return fingerprint(sorted({normalize_id(text.strip().strip("\"'")) for text in texts} - {""}))


def _find_id_columns(rows: list[list[str]], path: str) -> list[int]:
    """Return the indices of the id columns. It is empty without a header, where every cell is an id."""
    for is_id_header in (_ID_HEADERS.__contains__, _OTHER_ID_HEADER.fullmatch):
        for row in rows:
            if indices := [index for index, name in enumerate(row) if is_id_header(name)]:
                return indices
    if len(rows) > 1 and not re.search(r"\d", "".join(rows[0])) and re.search(r"\d", "".join(rows[-1])):
        raise VocabkitError(f"{path}: has no id column; name it id, pmcid, pmid or doi")
    return []
