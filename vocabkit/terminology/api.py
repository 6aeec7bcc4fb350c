"""Read terminologies, and save them: as MessagePack, which loads quickly, or as a table for other tools."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.io.archives import FileEntry, find_siblings
from vocabkit.io.outputs import atomic_write
from vocabkit.io.paths import as_paths
from vocabkit.io.tables import write_table
from vocabkit.io.text import StrPath, normalize_encoding, open_binary
from vocabkit.terminology.collector import ConceptCollector
from vocabkit.terminology.concepts import Concept, Terminology, format_counts
from vocabkit.terminology.filters import Filters, normalize_language
from vocabkit.terminology.memory import TableInput, convert_table, find_paths, resolve_table
from vocabkit.terminology.readers import TABLE, Format, detect_format, detect_published_format
from vocabkit.terminology.readers.columns import validate_roles
from vocabkit.terminology.readers.files import GlossaryFile, is_container, list_data_files
from vocabkit.terminology.readers.table import convert_workbook

Glossary = TableInput | Terminology
"""Files, directories or zips, a table or list of terms in memory, or the result of `read_terminology`."""

FORMAT_VERSION = 1
_LIST_FIELDS = ("other_ids", "xrefs", "parents", "types", "sources")


def read_terminology(
    glossary: Glossary,
    *,
    languages: Sequence[str] = (),
    sources: Sequence[str] = (),
    types: Sequence[str] = (),
    branches: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Terminology:
    """Read published terminologies, tables or lists of terms, and merge their concepts by id.

    Args:
        glossary: The files, directories or zips. The first one that names a concept gives its preferred
            name. Or a DataFrame, a `datasets` object, a dict of columns, or a list of terms or dicts. A list
            of strings names files if at least half of them exist or end like a file name. A `Terminology`
            is returned unchanged.
        languages: The languages of the names to keep, or `all`. The default is English, or the glossary's
            only language.
        sources: The source vocabularies to keep, such as `MSH`. The default is all.
        types: The semantic types to keep, such as `T047` or `disorder`. The default is all.
        branches: The ids or preferred names of the concepts to keep, with all their descendants.
        columns: The roles of a table's columns, by name or number, as in `{"Dx": "term"}`. The key `*`
            stands for every column whose role is ambiguous.
        encoding: The encoding of files that are not Unicode. None detects it.

    Returns:
        The current concepts that pass the filters, with counts of what was left out.

    Raises:
        VocabkitError: A file is missing, malformed or in an unsupported format; a column's role is
            ambiguous; a filter value or column does not occur; or no concept remains.
    """
    if isinstance(glossary, Terminology):
        if languages or sources or types or branches or columns:
            raise VocabkitError("filters and columns apply only while files are read; pass paths as glossary")
        return glossary
    glossary = resolve_table(glossary, "glossary")
    paths = find_paths(glossary)
    if paths == []:
        raise VocabkitError("glossary must have at least one file or term")
    names = list(map(str, as_paths(paths))) if paths else ["glossary"]
    filters = Filters(languages, sources, types, branches)
    collector = ConceptCollector(filters, validate_roles(columns or {}))
    if paths:
        inputs = _find_inputs(as_paths(paths), normalize_encoding(encoding), collector)
    else:
        file = convert_table(glossary, "glossary")
        inputs = [(detect_published_format(file) or TABLE, [file])]
    for file_format, files in inputs:
        collector.add_input(file_format.read(files, collector), is_user_table=file_format is TABLE)
    _validate_column_names(collector)

    seen_languages = sorted(set(map(normalize_language, filters.language.get_seen_values())))
    if languages:
        filters.language.validate()
    elif seen_languages and "en" not in seen_languages:
        if len(seen_languages) > 1:
            raise VocabkitError(
                f"{names[0]}: has names in {', '.join(seen_languages)}; choose with --language"
            )
        return read_terminology(
            glossary,
            languages=seen_languages,
            sources=sources,
            types=types,
            branches=branches,
            columns=columns,
            encoding=encoding,
        )

    concepts = collector.build_concepts()
    left_out = {reason: count for reason, count in collector.left_out.items() if count}
    if not concepts:
        reasons = f", after leaving out {', '.join(format_counts(left_out))}" if left_out else ""
        raise VocabkitError(f"{', '.join(names)}: contains no terms{reasons}")
    format_names = dict.fromkeys(file_format.name for file_format, _ in inputs)
    disk_paths = dict.fromkeys(file.entry.disk_path for _, files in inputs for file in files)
    return Terminology(
        concepts, format_names, left_out, collector.assigned_roles, disk_paths if paths else ()
    )


def _validate_column_names(collector: ConceptCollector) -> None:
    for name in collector.requested_roles:
        if name not in collector.matched_column_names:
            headings = ", ".join(collector.assigned_roles)
            hint = f"the columns are {headings}" if headings else "no table has a header"
            raise VocabkitError(f"--column {name}: no such column; {hint}")


def _find_inputs(
    paths: Sequence[Path], encoding: str | None, collector: ConceptCollector
) -> list[tuple[Format, list[GlossaryFile]]]:
    """Return the groups of files to read: all files of one release together, and any other file alone."""
    inputs: list[tuple[Format, list[GlossaryFile]]] = []
    releases: dict[Format, list[GlossaryFile]] = {}
    for path in dict.fromkeys(paths):
        for file_format, file in _detect_files(path, encoding, collector):
            if file_format in releases:
                releases[file_format].append(file)
                continue
            files = [file]
            inputs.append((file_format, files))
            if file_format.release_files:
                releases[file_format] = files
    for file_format, files in releases.items():
        if file_format.side_files:
            entries = [file.entry for file in files]
            siblings = find_siblings(entries, file_format.side_files, file_format.side_directories)
            files.extend(GlossaryFile(entry, encoding) for entry in siblings)
    return inputs


def _detect_files(
    path: Path, encoding: str | None, collector: ConceptCollector
) -> list[tuple[Format, GlossaryFile]]:
    """Return the files to read at `path`, with their formats.

    In a directory or zip, these are a release's files by name, else the files in a published format, else
    the only file.
    """
    if not is_container(path):
        files = [GlossaryFile(FileEntry.from_path(path), encoding)]
    else:
        files = list_data_files(path, encoding)
        for by_name in (True, False):
            detected = [
                (file_format, file)
                for file in files
                if (file_format := detect_published_format(file, by_name=by_name))
            ]
            if detected:
                if not by_name:
                    collector.left_out["files in no published format"] += len(files) - len(detected)
                return detected
    if len(files) != 1:
        names = ", ".join(file.name for file in files[:8]) or "no files"
        raise VocabkitError(f"{path}: contains no published terminology, but {names}; name the files to read")
    file = convert_workbook(files[0], collector.requested_roles)
    return [(detect_format(file), file)]


class _Versioned(msgspec.Struct):
    format_version: int


class _StoredTerminology(_Versioned):
    formats: tuple[str, ...]
    left_out: dict[str, int]
    concepts: tuple[Concept, ...]


def save_terminology(terminology: Terminology, path: StrPath) -> None:
    """Write a MessagePack file for `load_terminology`. It omits the paths of the files that were read.

    Args:
        terminology: The concepts to save.
        path: The file, which is overwritten. The write is not atomic, so use a directory that is.
    """
    stored = _StoredTerminology(
        FORMAT_VERSION, terminology.formats, terminology.left_out, terminology.concepts
    )
    Path(path).write_bytes(msgspec.msgpack.encode(stored))


def load_terminology(path: StrPath) -> Terminology:
    """Load a saved terminology.

    Args:
        path: A file from `save_terminology`.

    Returns:
        The terminology, with `path` as its only file.

    Raises:
        VocabkitError: The file is missing or corrupt, or has a newer format version.
    """
    with open_binary(path) as file:
        content = file.read()
    try:
        version = msgspec.msgpack.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise VocabkitError(f"{path}: format version {version} is newer than this vocabkit; upgrade it")
        stored = msgspec.msgpack.decode(content, type=_StoredTerminology)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise VocabkitError(f"{path}: corrupt, or not a saved terminology ({error})") from None
    return Terminology(stored.concepts, stored.formats, stored.left_out, files=[Path(path)])


def write_glossary(terminology: Terminology, output: StrPath, *, force: bool = False) -> None:
    """Write a table with one row for each name, which `read_terminology` reads as the same concepts.

    Args:
        terminology: The concepts to write.
        output: A `.tsv`, `.csv` or `.jsonl` file.
        force: Whether to replace an existing file.

    Raises:
        VocabkitError: `output` has another suffix, exists without `force`, or is in `terminology.files`.
    """
    rows = (row for concept in terminology.concepts for row in _format_rows(concept))
    with atomic_write(output, force=force, input_paths=terminology.files) as temporary_path:
        write_table(temporary_path, rows, ["id", "term", "kind", "definition", *_LIST_FIELDS])


def _format_rows(concept: Concept) -> Iterator[list[str]]:
    """Yield a row for each name. The first has the list fields, and the last all remaining definitions."""
    last_index = len(concept.synonyms)
    definitions = [*concept.definitions[:last_index], " ".join(concept.definitions[last_index:])]
    list_cells = ["|".join(getattr(concept, field)) for field in _LIST_FIELDS]
    for cells in zip_longest(concept.names, concept.kinds, definitions, fillvalue=""):
        yield [concept.id, *cells, *list_cells]
        list_cells = [""] * len(_LIST_FIELDS)
