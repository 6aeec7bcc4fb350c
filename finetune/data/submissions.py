"""Read and write submissions and truth files: tables of ids and labels, with or without a header."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from vocabkit.corpus.metadata import PATIENT_COLUMNS
from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.annotations import describe_exclusions
from vocabkit.finetune.data.examples import Examples, LabelRow, Origin, group_by, make_ids_unique
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.tables import ID_ALIASES, is_id_column
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks.base import SEEN_COLUMN, Task
from vocabkit.io.tables import normalize_column_name, unescape_cell, write_table
from vocabkit.progress import log_message

# If a table has both, a submission's labels are the predicted ones, and a truth file's the true ones.
_PREDICTED_COLUMN = re.compile(
    r"(?!.*(prob|conf|logit|rank))(\w*pred\w*|(model_|system_)?(guess|output)|y_hat)"
)
_TRUE_COLUMN = re.compile(r"(gold|true|truth|ground_truth|reference|actual|y_true)(_?(labels?|class))?")
_HEADER_WORD = re.compile(r"label|pred|truth|gold|class|value|score")
_NUMBER = re.compile(r"\d{1,30}(\.0*)?|\d(\.\d{1,30})?[eE]\+?\d\d?")
_MISSING = -1  # the index of an id column that a table lacks


class SubmissionTable(NamedTuple):
    """Predictions in their task's format, followed by the input's id columns."""

    header: list[str]
    lines: list[list[Any]]
    has_header: bool  # in a CSV or TSV file
    numeric_columns: list[str]  # their cells are formatted numbers
    verbatim_columns: list[str]

    def iter_typed_lines(self) -> Iterator[list[Any]]:
        """Yield `lines` with the cells of `numeric_columns` as floats, or None where they are empty."""
        indices = [index for index, name in enumerate(self.header) if name in self.numeric_columns]
        for cells in map(list, self.lines):
            for index in indices:
                cells[index] = float(cells[index]) if cells[index] else None
            yield cells

    def write_file(self, path: Path) -> None:
        """Write the table in the format that the suffix of `path` selects."""
        is_json = path.suffix.lower() == ".jsonl"
        header = self.header if self.has_header or is_json else None
        lines = self.iter_typed_lines() if is_json else self.lines
        write_table(path, lines, header, verbatim=self.verbatim_columns)


def create_submission_table(
    task: Task, examples: Examples, rows: list[LabelRow], *, is_run_output: bool
) -> SubmissionTable:
    """Lay out the predictions `rows` of `examples`.

    A table for a run's directory (`is_run_output`) gets no text and no patient id.
    """
    submission = task.format_submission(examples, rows, include_text=not is_run_output)
    copied_names = {}  # the input's column names, and their names in the output
    for name, _ in examples[0].origin.columns:
        key = normalize_column_name(name)
        if not is_run_output or (is_id_column(key) and key not in PATIENT_COLUMNS):
            copied_names[name] = f"input_{name}" if key in submission.columns else name
    header = [*submission.columns, *copied_names.values()]
    has_seen_column = submission.has_header and any(row.seen for row in rows)
    if has_seen_column:
        header.append(SEEN_COLUMN)
    lines = []
    for row, task_cells in submission.lines:
        copied_cells = [cell for name, cell in row.origin.columns if name in copied_names]
        lines.append([*task_cells, *copied_cells, *([int(row.seen)] if has_seen_column else [])])
    return SubmissionTable(
        header,
        lines,
        has_header=submission.has_header or bool(copied_names),
        numeric_columns=["confidence", "label"] if task.problem_type == "regression" else ["confidence"],
        verbatim_columns=[*task.data_format.id_columns, "id", *copied_names.values()],
    )


def read_label_rows(
    task: Task, source: Source, settings: FinetuneSettings, label_column: re.Pattern[str] = _PREDICTED_COLUMN
) -> list[LabelRow]:
    """Read a table of ids and labels, skipping any title lines. `label_column` matches the preferred name."""
    id_columns = task.data_format.id_columns
    width, is_custom_task = len(id_columns) + 1, id_columns == ("id",)
    indices: Sequence[int] | None = None  # of the ids and the label, if there is a header
    seen_index = None
    rows: list[LabelRow] = []
    label_cells = []
    for location, cells in source.read_cells():
        if not rows and not indices:
            if indices := _parse_header(task, cells, label_column, location):
                seen_index = cells.index(SEEN_COLUMN) if SEEN_COLUMN in cells else None
                continue
            if len(cells) < 2 and not (is_custom_task and cells and _NUMBER.fullmatch(cells[0])):
                continue  # a title
        min_width = max(indices) + 1 if indices else width
        if is_custom_task:
            cells += [""] * (min_width - len(cells))  # a text may have no label
        if len(cells) < min_width or (not indices and len(cells) > width):
            raise VocabkitError(f"{location}: expected {','.join(id_columns)},label, got {len(cells)} cells")
        number = len(rows) + 1  # the id in a table without ids
        *ids, label = (
            str(number) if index == _MISSING else unescape_cell(cells[index])
            for index in indices or range(width)
        )
        is_seen = seen_index is not None and seen_index < len(cells) and cells[seen_index] == "1"
        origin = Origin(None if indices and _MISSING in indices else ids[-1], number)
        rows.append(LabelRow(ids[-1], "", "".join(ids[:-1]), origin=origin, seen=is_seen))
        label_cells.append((location, label))
    if not rows:
        raise VocabkitError(f"{source}: contains no rows of {task.name} labels")
    labels = task.labels.parse_column(label_cells, settings)
    return [replace(row, label=label) for row, label in zip(rows, labels, strict=True)]


def read_truth(task: Task, source: Source, settings: FinetuneSettings) -> tuple[Examples, list[LabelRow]]:
    """Read labeled data or a truth file. Return the examples, which a truth file lacks, and the labels."""
    examples: Examples = []
    if _contains_texts(task, source, settings):
        examples = task.read_examples(source, settings)
        for note in describe_exclusions(examples):
            log_message(f"{source}: {note}")
        rows = task.get_true_rows(examples)
    else:
        rows = read_label_rows(task, source, settings, _TRUE_COLUMN)
        if task.data_format.id_columns == ("id",):  # MEDIQA's evaluator counts a repeated id as one pair
            unique_ids = make_ids_unique(row.id for row in rows)
            rows = [replace(row, id=unique_id) for row, unique_id in zip(rows, unique_ids, strict=True)]
        rows = [row for row in rows if row.label or task.problem_type == "multi_label_classification"]
    if not rows:
        raise VocabkitError(f"{source}: has no labels")
    return examples, rows


def match_ids(rows: Sequence[LabelRow], references: Examples) -> list[LabelRow]:
    """Give `rows` the ids of `references`, undoing a spreadsheet's `1.0` for `1` or `7` for `007`.

    An id is changed only if one reference matches. Repeated and missing ids are matched in row order.
    """
    ids_by_number = {reference.origin.row: reference.id for reference in references if reference.origin.row}
    if ids_by_number and all(row.origin.row and row.origin.id is None for row in rows):
        return [replace(row, id=ids_by_number.get(row.origin.row, f"row {row.id}")) for row in rows]

    def parse_numbers(key: tuple[str, str]) -> tuple[object, ...]:
        return tuple(Decimal(part) if _NUMBER.fullmatch(part) else part for part in key)

    known_keys = {reference.key for reference in references}
    keys_by_value = {
        value: keys[0] for value, keys in group_by(known_keys, parse_numbers).items() if len(keys) == 1
    }
    matched_keys = [keys_by_value.get(parse_numbers(row.key), row.key) for row in rows]
    unique_ids = make_ids_unique(row_id for _, row_id in matched_keys)
    return [
        replace(
            row, question_id=question_id, id=unique_id if (question_id, unique_id) in known_keys else row_id
        )
        for row, (question_id, row_id), unique_id in zip(rows, matched_keys, unique_ids, strict=True)
    ]


def _contains_texts(task: Task, source: Source, settings: FinetuneSettings) -> bool:
    """Return whether `source` is the labeled data itself, and not a truth file of ids and labels."""
    if task.head == "token_logits" or settings.get_named_columns() or source.is_xml():
        return True
    first_cells = next((cells for _, cells in source.read_cells() if len(cells) > 1), [])
    header, columns = set(map(normalize_column_name, first_cells)), task.data_format.text_columns
    pairs = set(columns.pairs)
    has_named_fields = (
        source.path is None or source.prefix.startswith(("{", "[")) or source.name.endswith(".parquet")
    )
    if "question_id" in task.data_format.id_columns and len(header) <= 3 and not has_named_fields:
        pairs.discard(("question", "answer"))  # in a truth file, these columns are ids
    if any(map(header.issuperset, pairs)) or not header.isdisjoint(columns.singles):
        return True
    # Rated pairs are also published without a header.
    is_triple = task.problem_type == "regression" and len(first_cells) == 3
    return is_triple and not _parse_header(task, first_cells, _TRUE_COLUMN, str(source))


def _parse_header(
    task: Task, cells: list[str], label_column: re.Pattern[str], location: str
) -> Sequence[int] | None:
    """Return the indices of the id columns and the label, or None if `cells` are not a header."""
    keys, data_format = list(map(normalize_column_name, cells)), task.data_format
    preferred_keys = [key for key in keys if label_column.fullmatch(key) and not key.endswith("_id")]
    preferred_keys = [key for key in preferred_keys if "score" not in key] or preferred_keys
    if len(preferred_keys) > 1:
        raise VocabkitError(
            f"{location}: both {preferred_keys[0]} and {preferred_keys[1]} could be the labels; keep one"
        )
    usual_keys = sorted(task.labels.columns, key=lambda key: bool(_TRUE_COLUMN.fullmatch(key)))
    label_aliases = (*preferred_keys, *usual_keys)
    indices = [
        next((keys.index(alias) for alias in aliases if alias in keys), _MISSING)
        for aliases in (*(ID_ALIASES[column] for column in data_format.id_columns), label_aliases)
    ]
    if _MISSING not in indices:
        return indices
    has_expected_width = len(cells) == len(indices)
    if indices[-1] != _MISSING and data_format.id_columns == ("id",):
        lacks_ids = indices[-1] == 0 or not has_expected_width or keys[0] in data_format.text_columns.singles
        if lacks_ids:
            return indices
    if has_expected_width and _HEADER_WORD.search(keys[-1]) and not _NUMBER.fullmatch(cells[0]):
        return range(len(cells))
    return None
