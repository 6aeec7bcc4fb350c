"""The public functions `index` and `link`. Importing this module does not load torch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from vocabkit.arguments import ModelInput, open_model
from vocabkit.errors import VocabkitError, require_extra
from vocabkit.io.outputs import atomic_write
from vocabkit.io.paths import as_path
from vocabkit.io.tables import normalize_column_name, validate_table_path, write_table
from vocabkit.io.tables.schema import index_header
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.linking.inputs import MentionRow, open_mention_table
from vocabkit.linking.linker import Linker
from vocabkit.linking.results import IndexResult, Link, LinkResult, as_index_path, read_index_result
from vocabkit.linking.settings import DEFAULT_MIN_CONFIDENCE, validate_link_options
from vocabkit.progress import track_progress
from vocabkit.terminology import Glossary, read_terminology
from vocabkit.terminology.memory import TableInput, resolve_table

_BATCH_SIZE = 4096  # rows
_LINK_COLUMNS = ("concept_id", "concept_name", "matched_name", "confidence", "assertion")
_RUNNER_UP_FIELDS = ("id", "name", "confidence")


def index(
    model: ModelInput,
    glossary: Glossary,
    output: StrPath,
    *,
    examples: TableInput = (),
    reuse: StrPath | None = None,
    precision: str = "fastest",
    force: bool = False,
    encoding: str | None = None,
) -> IndexResult:
    """Encode the names of a terminology, and calibrate the confidence. The same call resumes a stopped run.

    Args:
        model: A model directory, a Hub name, or a loaded model, which is stored in the index. Its vectors
            must be dense.
        glossary: The terminology, its files, or a table or list of terms in memory.
        output: The directory to write.
        examples: PubTator files, or tables of mentions and codes, or one table in memory. Each
            mention becomes a name.
        reuse: An earlier index of the same model, whose vectors are copied for unchanged names.
        precision: `fp32`, `tf32`, `bf16`, `fp16`, `auto` or `fastest`.
        force: Whether to replace an existing index.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        The index's counts and calibration. It can be passed as the index's path.

    Raises:
        VocabkitError: An input is invalid, `reuse` has another model, or `output` holds something else.
    """
    require_extra("train")
    encoding = normalize_encoding(encoding)
    _validate_output(output)
    example_input = resolve_table(() if examples is None else examples, "examples")
    terminology = read_terminology(glossary, encoding=encoding)
    from vocabkit.linking.indexer import build_index

    with open_model(model, "model") as model_path:
        if model_path is None:
            raise VocabkitError("model: expected a path, a Hub name or a loaded model; got None")
        return build_index(
            model_path,
            terminology,
            as_path(output, "output"),
            example_input=example_input,
            reuse_directory=as_index_path(reuse, "reuse") if reuse else None,
            precision=precision,
            force=force,
            encoding=encoding,
        )


def link(
    index: StrPath | Linker,
    mentions: TableInput,
    output: StrPath | None = None,
    *,
    notes: TableInput = None,
    text_column: str | None = None,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    runners_up: int = 0,
    model: ModelInput = None,
    precision: str = "auto",
    force: bool = False,
    encoding: str | None = None,
) -> LinkResult:
    """Copy each row of a table of mentions, in order, and add its concept, confidence and assertion.

    Args:
        index: The directory of an index, the result of `index`, or a loaded `Linker`.
        mentions: A table or list of terms, the entities from `predict`, or a PubTator file. A table or
            list may be in memory; a single string is a path.
        output: The table to write: `.csv`, `.tsv` or `.jsonl`. None writes no file.
        notes: The texts that the entities were found in: a table, a `.txt` file or a directory of them, or a
            table or list in memory.
        text_column: The column of mentions. None selects it by its name.
        min_confidence: A mention below this confidence gets no code.
        runners_up: The number of next best concepts to add to each row, at most 10.
        model: The location of the index's model, if it has moved.
        precision: `fp32`, `tf32`, `bf16`, `fp16`, `auto` or `fastest`.
        force: Whether to replace an existing `output`.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        The path of the table, and its numbers of mentions and of coded mentions. `to_pandas()` is the table.

    Raises:
        VocabkitError: An option or an input is invalid, several columns could hold the mentions, the index
            does not load, or `output` exists or is an input.
    """
    validate_link_options(min_confidence, runners_up)
    if output is not None:
        _validate_output(output)
        validate_table_path(output)
    mentions = _resolve_source(mentions, "mentions")
    notes = (
        None if notes is None or (isinstance(notes, str) and not notes) else _resolve_source(notes, "notes")
    )
    encoding = normalize_encoding(encoding)
    if isinstance(index, Linker):
        index_paths: list[StrPath] = [index.directory, index.model]
    else:
        directory = as_index_path(index, "index")
        index_paths = [directory, model or read_index_result(directory).locate_model()]
    input_paths = [path for path in (*index_paths, mentions, notes) if isinstance(path, str | os.PathLike)]
    link_columns = list(_LINK_COLUMNS)
    for rank in range(1, runners_up + 1):
        link_columns += [f"runner_up_{rank}_{field}" for field in _RUNNER_UP_FIELDS]
    mention_count = coded_count = 0

    def link_rows(linker: Linker, rows: Iterable[MentionRow]) -> Iterator[list[object]]:
        nonlocal mention_count, coded_count
        for batch in _batch_rows(rows):
            batch_mentions = [row.mention for row in batch]
            links = linker.link(batch_mentions, min_confidence=min_confidence, runners_up=runners_up)
            mention_count += len(links)
            coded_count += sum(bool(link.concept_ids) for link in links)
            advance(len(batch))
            for row, link in zip(batch, links, strict=True):
                yield [*row.cells, *_format_link(link, runners_up)]

    with (
        nullcontext()
        if output is None
        else atomic_write(output, force=force, input_paths=input_paths) as partial_path,
        open_mention_table(mentions, notes, text_column, encoding) as (header, rows),
        track_progress("linking mentions") as advance,
    ):
        linker = index if isinstance(index, Linker) else Linker.load(index, model=model, precision=precision)
        input_columns = _rename_conflicting_columns(header, link_columns)
        linked_rows = link_rows(linker, rows)
        retained_rows = None if partial_path and isinstance(mentions, Path) else list(linked_rows)
        if partial_path:
            write_table(
                partial_path,
                retained_rows or linked_rows,
                input_columns + link_columns,
                verbatim=input_columns,
            )
    columns: list[str] = []
    for unique_key, name in index_header(input_columns + link_columns).items():
        columns.append(name if name and name not in columns else unique_key)
    path = None if output is None else as_path(output, "output")
    result = LinkResult(path, mention_count, coded_count)
    return result.attach_state(columns=columns, rows=retained_rows, path=path and path.absolute())


def _validate_output(output: object) -> None:
    if not isinstance(output, str | os.PathLike):
        raise VocabkitError(f"output: expected a path; got {type(output).__name__}")


def _resolve_source(value: TableInput, parameter: str) -> TableInput:
    source = resolve_table(value, parameter)
    return as_path(source) if isinstance(source, str | os.PathLike) else source


def _batch_rows(rows: Iterable[MentionRow]) -> Iterator[list[MentionRow]]:
    """Yield batches of about `_BATCH_SIZE` rows, without splitting the rows of a document."""
    batch: list[MentionRow] = []
    for row in rows:
        document = row.mention.document
        if len(batch) >= _BATCH_SIZE and not (document and document == batch[-1].mention.document):
            yield batch
            batch = []
        batch.append(row)
    yield batch


def _rename_conflicting_columns(header: Sequence[str], link_columns: Sequence[str]) -> list[str]:
    """Prefix `input_` to each name that is among `link_columns`, such as the `confidence` of `predict`."""
    used_keys = {*link_columns, *map(normalize_column_name, header)}
    names = []
    for name in header:
        if normalize_column_name(name) in link_columns:
            while normalize_column_name(name) in used_keys:
                name = f"input_{name}"
        names.append(name)
    return names


def _format_link(link: Link, runner_up_count: int) -> list[object]:
    matched_name = "|".join(link.matched_names)
    cells: list[object] = [link.concept_id, link.concept_name, matched_name, link.confidence, link.assertion]
    for runner_up in link.runners_up:
        cells += [runner_up.concept_id, runner_up.concept_name, runner_up.confidence]
    missing_count = runner_up_count - len(link.runners_up)
    return cells + [None] * (missing_count * len(_RUNNER_UP_FIELDS))
