"""Single-label and multi-label classification with the user's own labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, get_args

from msgspec.structs import replace

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.annotations import ACCEPTED_LABELS, UNANNOTATED, parse_list
from vocabkit.finetune.data.examples import Examples, LabelRow
from vocabkit.finetune.data.labels import BINARY_VALUES, LABEL_ALIASES, CustomLabels, LabelMapper, clean_label
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.tables import TextRow, is_id_column, read_text_rows
from vocabkit.finetune.metrics.cases import ACCURACY, Metric, create_macro_f1, create_micro_metrics
from vocabkit.finetune.settings import FinetuneSettings, Separator
from vocabkit.finetune.tasks.base import PAIR_SETTINGS, Outputs, Task
from vocabkit.io.tables import normalize_column_name
from vocabkit.progress import log_message

_NUMBERED_FLAG = re.compile(r"(\d{1,6})_([01])")  # BLURB writes `0_0,1_1`: label 0 is off, and 1 is on
_UNNAMED_COLUMN = re.compile(r"column_\d+")

_LocatedCells = Sequence[tuple[str, Any]]


class ClassifyTask(Task):
    """One of the user's labels for a text or a pair of texts."""

    name = "classify"
    labels = CustomLabels(name, columns=(*LABEL_ALIASES, "class", "category", "target"))
    metrics: ClassVar = {
        "accuracy": ACCURACY,
        "micro_f1": create_micro_metrics(labels.split_label)["f1"],
        "macro_f1": create_macro_f1(labels.split_label),
    }


class _LabelSets(CustomLabels):
    def split_label(self, label: str) -> set[str]:
        return set(filter(None, label.split("|")))

    def get_majority_label(self, true_labels: Sequence[str]) -> str:
        counts = Counter(name for label in true_labels for name in self.split_label(label))
        return max(sorted(counts), key=counts.__getitem__, default="")

    def parse_column(self, cells: Sequence[tuple[str, str]], settings: FinetuneSettings) -> list[str]:
        return [
            _join_labels(clean_label(name, location) for name in names)
            for (location, _), names in zip(cells, _parse_label_lists(cells, settings), strict=True)
        ]


_LABEL_SETS = _LabelSets(
    "multilabel", columns=(ACCEPTED_LABELS, *LABEL_ALIASES, "tags", "categories", "classes", "codes")
)
_MICRO_METRICS = create_micro_metrics(_LABEL_SETS.split_label)


class MultilabelTask(Task):
    """Any number of the user's labels. An example's label is their sorted names, joined by `|`."""

    name = "multilabel"
    labels = _LABEL_SETS
    metrics: ClassVar = {
        "micro_f1": _MICRO_METRICS["f1"],
        "macro_f1": create_macro_f1(_LABEL_SETS.split_label),
        "precision": _MICRO_METRICS["precision"],
        "recall": _MICRO_METRICS["recall"],
        "accuracy": Metric(lambda cases: (sum(case.is_correct for case in cases), len(cases))),
    }
    problem_type = "multi_label_classification"
    supported_settings = PAIR_SETTINGS | {"label_separator"}

    def read_examples(self, source: Source, settings: FinetuneSettings) -> Examples:
        """If any row has a label, a row without one is a negative for all labels."""
        rows = read_text_rows(source, self.data_format.text_columns, settings)
        if flag_columns := _find_flag_columns(rows, settings, source):
            label_lists = [_read_flags(row, flag_columns) for row in rows]
        else:
            label_lists = _parse_label_lists(_get_label_cells(rows, settings), settings)
        map_label, is_labeled = LabelMapper(source, settings), any(label_lists)
        examples = []
        for row, names in zip(rows, label_lists, strict=True):
            label = _join_labels(map_label(name, row.location) for name in names)
            examples.append(row.to_example(label if is_labeled and UNANNOTATED not in row.record else None))
        return examples

    def infer_settings(self, train: Source, settings: FinetuneSettings) -> FinetuneSettings:
        """Use the label separator of `train`, because a small dev file may not show it."""
        if settings.label_separator:
            return settings
        rows = read_text_rows(train, self.data_format.text_columns, settings)
        return replace(settings, label_separator=_detect_separator(_get_label_cells(rows, settings)))

    def decode_outputs(
        self, examples: Examples, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> list[LabelRow]:
        """Select the probabilities above 0.5. The confidence is that of the least certain decision."""
        rows = []
        for example, probabilities in zip(examples, outputs, strict=True):
            label = _join_labels(labels[index] for index in (probabilities > 0.5).nonzero()[0])
            rows.append(example.to_row(label, float(abs(probabilities - 0.5).min()) + 0.5))
        return rows


def _get_label_cells(rows: list[TextRow], settings: FinetuneSettings) -> _LocatedCells:
    return [(row.location, _LABEL_SETS.get_cell(row.record, settings)) for row in rows]


def _detect_separator(cells: _LocatedCells) -> Separator | None:
    """Return the separator of labels. A comma or a semicolon may also be inside one: `Diabetes, type 2`."""
    texts = [
        (location, cell) for location, cell in cells if isinstance(cell, str) and parse_list(cell) is None
    ]
    separators: tuple[Separator, ...] = get_args(Separator)
    separator = next((mark for mark in separators if any(mark in text for _, text in texts)), None)
    if separator is None or separator == "|":
        return separator
    label_lists = [_split_cell(text, separator) for _, text in texts]
    first_labels = {names[0] for names in label_lists if names}
    last_labels = {names[-1] for names in label_lists if names}
    for (location, text), names in zip(texts, label_lists, strict=True):
        if f"{separator} " not in text:
            continue
        for left, right in pairwise(names):
            # A complete label also occurs at the start and the end of cells. A code contains no comma.
            is_qualifier = left[0].isupper() and not right[0].isupper()
            is_fragment = is_qualifier or (separator == "," and left not in last_labels)
            if is_fragment and right not in first_labels and re.search(r"[^\W\d]{3}", left):
                raise VocabkitError(
                    f"{location}: cannot tell whether '{separator}' is between two labels or inside one; add "
                    f"--set label_separator='{separator}' for the first, or '|' for the second"
                )
    return separator


def _find_flag_columns(rows: list[TextRow], settings: FinetuneSettings, source: Source) -> list[str]:
    """Return the label columns of a table that has a column of 0 and 1 for each label."""
    records = [row.record for row in rows if UNANNOTATED not in row.record]
    keys = dict.fromkeys(key for record in records for key in record)
    if any(key in keys for key in _LABEL_SETS.get_columns(settings)):
        return []
    if settings.label_column:
        named_keys = list(map(normalize_column_name, settings.label_column.split(",")))
        return named_keys if keys.keys() & named_keys else []
    candidates = [key for key in keys if key and not is_id_column(key) and not _UNNAMED_COLUMN.fullmatch(key)]
    columns = [
        key for key in candidates if all(_parse_flag(record.get(key)) is not None for record in records)
    ]
    if len(columns) < 2:
        return []
    log_message(
        f"{source}: its {len(columns)} columns of 0 and 1 are the labels; label_column=A,B chooses others"
    )
    return columns


def _parse_flag(cell: Any) -> int | None:
    return BINARY_VALUES.get(str(cell).strip().lower().removesuffix(".0"))


def _read_flags(row: TextRow, columns: list[str]) -> list[Any]:
    """Return those of `columns` that are 1 in `row`. An empty cell is 0."""
    if UNANNOTATED in row.record:
        return []
    for column in columns:
        cell = row.record.get(column)
        if column not in row.record or (_parse_flag(cell) is None and cell not in (None, "")):
            raise VocabkitError(f"{row.location}: expected 0 or 1 in the column {column}")
    return [column for column in columns if _parse_flag(row.record[column])]


def _parse_label_lists(cells: _LocatedCells, settings: FinetuneSettings) -> list[list[Any]]:
    """Return the labels in each cell, which is a list, a separated string or a multi-hot vector."""
    separator = settings.label_separator or _detect_separator(cells) or "|"
    lists = [_split_cell(cell, separator) for _, cell in cells]
    nonempty_lists = [items for items in lists if items]
    all_items = [item for items in nonempty_lists for item in items]
    if all(_NUMBERED_FLAG.fullmatch(str(item)) for item in all_items):
        return [[item.removesuffix("_1") for item in items if item.endswith("_1")] for items in lists]
    has_one_length = len(set(map(len, nonempty_lists))) == 1
    are_flags = has_one_length and all(_parse_flag(item) is not None for item in all_items)
    # Labels that are named 0 and 1 would be listed once each, and in order.
    if are_flags and any(
        len(set(map(_parse_flag, items))) < len(items) or items != sorted(items, key=str)
        for items in nonempty_lists
    ):
        return [[index for index, item in enumerate(items) if _parse_flag(item)] for items in lists]
    return lists


def _split_cell(cell: Any, separator: str) -> list[Any]:
    items = parse_list(cell)
    if items is None:
        items = [part.strip() for part in cell.split(separator)] if isinstance(cell, str) else [cell]
    return [item for item in items if item not in (None, "")]


def _join_labels(names: Iterable[str]) -> str:
    return "|".join(sorted({name.replace("|", "/") for name in names}))
