"""A task's label set, and the ways in which data sets write labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.annotations import UNANNOTATED
from vocabkit.finetune.data.examples import Examples, clean_text, format_cell
from vocabkit.finetune.data.source import Record, Source
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.io.tables import normalize_column_name
from vocabkit.io.text import read_text
from vocabkit.progress import escape_control_characters

MAX_LABELS = 20_000
MAX_LABEL_CHARACTERS = 200
LABEL_ALIASES = ("gold_label", "label", "labels")
BINARY_VALUES = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}

_SYNONYMS = {
    "entailment": "e entails entail entailed supports support supported",
    "neutral": "n not_enough_info nei",
    "contradiction": "c contradicts contradict contradictory refutes refute refuted",
    "not_entailment": "non_entailment no_entailment not_entailed",
}
_CANONICAL_NAMES = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}
_MAX_LABEL_FILE_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Labels:
    """A fixed label set. A task whose labels come from its data uses a subclass.

    Attributes:
        task: The task's name in messages.
        names: The labels. Of two, the negative one is first.
        columns: The names under which a table may have the label, in order of preference.
    """

    task: str
    names: tuple[str, ...] = ()
    columns: tuple[str, ...] = (*LABEL_ALIASES, "value")

    def get_output_labels(self, examples: Examples) -> tuple[str, ...]:
        """Return the labels that a model learns from `examples`, in the order of its outputs."""
        return self.names

    def split_label(self, label: str) -> set[str]:
        """Return the outputs that are positive for an example's `label`."""
        return {label} if label else set()

    def get_majority_label(self, true_labels: Sequence[str]) -> str:
        """Return the constant prediction of the majority baseline."""
        return max(self.names or sorted(set(true_labels)), key=Counter(true_labels).__getitem__)

    def get_columns(self, settings: FinetuneSettings) -> tuple[str, ...]:
        """Return the normalized `settings.label_column`, or else `columns`."""
        return (normalize_column_name(settings.label_column),) if settings.label_column else self.columns

    def get_cell(self, record: Record, settings: FinetuneSettings) -> Any:
        """Return the unparsed label of `record`, or None."""
        if UNANNOTATED in record:
            return None
        cells = (record.get(column) for column in self.get_columns(settings))
        return next((cell for cell in cells if cell not in (None, []) and str(cell).strip()), None)

    def parse_label(self, value: str, location: str, hint: str = "") -> str:
        """Return the label that `value` stands for. `location` and `hint` appear in the error."""
        if value.lower() in self.names:  # before NLI's synonyms, which include `support`
            return value.lower()
        name = value if value.startswith("-") else get_canonical_name(value)
        if number := re.fullmatch(r"([01])(?:\.0*)?(?:e\+?0+)?", value.lower()):  # as NumPy saves it
            name = number[1]
        if len(self.names) == 2 and name in BINARY_VALUES:
            return self.names[BINARY_VALUES[name]]
        if name in self.names:
            return name
        choices = "0, 1" if len(self.names) == 2 else ", ".join(self.names)
        raise VocabkitError(
            f"{location}: {format_cell(value)} is not a label of {self.task} ({choices}){hint}"
        )

    def parse_column(self, cells: Sequence[tuple[str, str]], settings: FinetuneSettings) -> list[str]:
        """Parse the `(location, cell)` pairs of a submission. An empty cell stays empty."""
        return [value and self.parse_label(value, location) for location, value in cells]


class CustomLabels(Labels):
    """The labels that occur in the user's data."""

    def get_output_labels(self, examples: Examples) -> tuple[str, ...]:
        names = sorted({name for example in examples for name in self.split_label(example.label)})
        if len(names) > MAX_LABELS:
            raise VocabkitError(f"the data has {len(names):,} different labels; the limit is {MAX_LABELS:,}")
        return tuple(names)

    def parse_label(self, value: str, location: str, hint: str = "") -> str:
        return clean_label(value, location)


class LabelMapper:
    """Rename labels by `settings.label_names`, or else numbered ones by the `labels.txt` beside the data."""

    def __init__(self, source: Source, settings: FinetuneSettings) -> None:
        self._new_names = {
            clean_label(label, "label_names").lower(): name for label, name in settings.label_names.items()
        }
        self._path = None if self._new_names else find_label_file(source)
        text = (
            read_text(self._path, _MAX_LABEL_FILE_CHARACTERS, encoding=source.encoding) if self._path else ""
        )
        names = filter(None, map(str.strip, text.split("\n")))
        self._names_by_number = {str(number): name for number, name in enumerate(names)}
        self._listed_names = set(self._names_by_number.values())

    def __call__(self, value: Any, location: str) -> str:
        label = clean_label(value, location)
        number = re.sub(r"^(-?\d\d?)\.0$", r"\1", label)  # pandas saves floats if a cell is empty
        if self._names_by_number and number.isdecimal() and label not in self._listed_names:
            if number not in self._names_by_number:
                last = len(self._names_by_number) - 1
                raise VocabkitError(f"{location}: {self._path} names the labels 0 to {last}, and not {label}")
            return clean_label(self._names_by_number[number], str(self._path))
        new_name = self._new_names.get(label.lower(), self._new_names.get(number))
        return label if new_name is None else clean_label(new_name, "label_names")


def find_label_file(source: Source) -> Path | None:
    """Return the file beside `source` that names numbered labels, one on each line, if there is one."""
    path = source.path.parent / "labels.txt" if source.path else None
    return path if path and path.is_file() else None


def get_canonical_name(label: str) -> str:
    """Return one name for a label that data sets write differently.

    >>> get_canonical_name("Supports"), get_canonical_name("Not entailed")
    ('entailment', 'not_entailment')
    """
    name = normalize_column_name(label)
    return _CANONICAL_NAMES.get(name, name)


def clean_label(value: Any, location: str) -> str:
    """Return `value` as a label without extra whitespace. A code is never parsed as a number.

    >>> [clean_label(value, "") for value in (" Side  effect", "38.0", "038", True, "TRUE")]
    ['Side effect', '38.0', '038', 'true', 'true']
    """
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, list | dict):
        raise VocabkitError(f"{location}: expected one label; for several, use the task multilabel")
    label = escape_control_characters(clean_text(str(value)))
    if not 0 < len(label) <= MAX_LABEL_CHARACTERS:
        raise VocabkitError(f"{location}: a label must have 1 to {MAX_LABEL_CHARACTERS} characters")
    return label.lower() if label.lower() in ("true", "false") else label


def normalize_label(label: str) -> str:
    """Return a key that is equal for labels that differ only in case, Unicode form or a final period."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def match_class_numbers(labels: Collection[str], known_labels: Collection[str]) -> dict[str, str]:
    """Map `labels` to `known_labels` if both are classes numbered from 0 or 1, and one side has floats.

    pandas saves a column of integers as floats once a cell is empty. Codes are never mapped.

    >>> match_class_numbers(["1.0"], ["0", "1"]), match_class_numbers(["38.0"], ["38", "41"])
    ({'1.0': '1'}, {})
    """
    known_by_number = {label.removesuffix(".0"): label for label in known_labels}
    numbers = {label: label.removesuffix(".0") for label in labels}
    class_numbers = set(map(str, range(-1, max(len(known_labels) + 1, 10))))
    are_classes = class_numbers.issuperset([*known_by_number, *numbers.values()])
    has_one_format = len({"." in label for label in known_labels}) == 1
    if are_classes and has_one_format and numbers.keys().isdisjoint(known_labels):
        return {label: known_by_number.get(number, label) for label, number in numbers.items()}
    return {}
