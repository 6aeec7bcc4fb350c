"""The results of `index`, `link` and `Linker.link`. An index stores its `IndexResult` in its manifest."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import MANIFEST_FILE, STARTED_FILE, read_manifest, read_manifest_file
from vocabkit.io.paths import as_path
from vocabkit.io.tables import Schema, read_table, unescape_cell
from vocabkit.io.text import StrPath
from vocabkit.tabular import StatefulResult, TabularResult

INDEX_KIND = "linking index"
# Version 1 has no word vectors, and has names/spellings.poles.npy, which is no longer read.
INDEX_FORMAT_VERSION = 2
NAMES_DIRECTORY = "names"
MODEL_DIRECTORY = "model"  # holds a model that `index` received as a loaded object
TERMINOLOGY_FILE = "terminology.msgpack"

Assertion = Literal["present", "negated", "family", "hypothetical"]


class Link(msgspec.Struct, frozen=True):
    """The concept of a mention, or the several concepts of a composite mention.

    Attributes:
        concept_ids: Empty if `confidence` is below `min_confidence`.
        concept_names: The preferred name of each concept.
        matched_names: The names that the mention matched.
        confidence: The estimated probability that the top candidate is correct.
        runners_up: The next best links. If there is no code, the first is the rejected top candidate.
        assertion: `present`, `negated`, `family` or `hypothetical`. Empty if there is no code.
    """

    concept_ids: tuple[str, ...] = ()
    concept_names: tuple[str, ...] = ()
    matched_names: tuple[str, ...] = ()
    confidence: float = 0.0
    runners_up: tuple["Link", ...] = ()
    assertion: Assertion | Literal[""] = ""

    @property
    def concept_id(self) -> str:
        """`concept_ids` joined by bars, as `link` writes them."""
        return "|".join(self.concept_ids)

    @property
    def concept_name(self) -> str:
        """`concept_names` joined by bars."""
        return "|".join(self.concept_names)


class LinkResult(StatefulResult, TabularResult, frozen=True):
    """The result of `link`. `to_pandas()` returns its table.

    Attributes:
        output: The table that was written, or None.
        mentions: Its number of rows.
        coded: The number of mentions that reached `min_confidence`.
    """

    output: Path | None
    mentions: int
    coded: int

    def to_records(self) -> list[dict[str, Any]]:
        """Return the rows. An empty cell is None. Rows that were streamed between files are read back."""
        columns, rows = self.get_state("columns"), self.get_state("rows")
        return [
            {
                column: None if isinstance(cell, str) and not cell else cell
                for column, cell in zip(columns, row, strict=False)
            }
            for row in (self._read_rows() if rows is None else rows)
        ]

    def _read_rows(self) -> Iterator[Sequence[object]]:
        path, columns = self.get_state("path"), self.get_state("columns")
        first_link_index = columns.index("concept_id")
        for row in read_table(path, Schema(verbatim=True, find_header=lambda rows: 0), encoding="utf-8"):
            cells = list(row.cells)
            if path.suffix.lower() != ".jsonl":
                for index, cell in enumerate(cells):
                    is_number = index >= first_link_index and columns[index].endswith("confidence")
                    cells[index] = cell and (float(cell) if is_number else unescape_cell(cell))
            yield cells


class Calibration(msgspec.Struct, frozen=True):
    """The parameters of the confidence, which `index` fits to its model, terminology and examples.

    Attributes:
        floor: The mean cosine of two different names.
        absent_score: The median score of a name's best match outside its own concept.
        weights: The coefficient of each feature in the logistic regression.
    """

    floor: float
    absent_score: float
    weights: dict[str, float]


class IndexResult(StatefulResult, frozen=True):
    """The result of `index`. It is also the path of the index, for `link`, `Linker.load` and `evaluate`.

    Attributes:
        format_version: The version of the index's files.
        model: The absolute path of the model, its Hub name and commit, or `./` and a path in the index.
        model_fingerprint: A hash of the model's files.
        concepts: The number of concepts.
        names: The number of their names.
        examples: The number of coded mentions that were added as names.
        unknown_examples: The number of others, whose code is unknown. They only affect `calibration`.
        calibration: The parameters of the confidence.
        sizes: The size in bytes of each array file, by relative path.
    """

    format_version: int
    model: str
    model_fingerprint: str
    concepts: int
    names: int
    examples: int
    unknown_examples: int
    calibration: Calibration
    sizes: dict[str, int]

    def __fspath__(self) -> str:
        return str(self.get_state("directory"))

    def locate_model(self) -> str:
        """Return the path or Hub name from which the model loads."""
        return str(Path(self, self.model)) if self.model.startswith("./") else self.model


def as_index_path(index: object, parameter: str) -> Path:
    """Return the directory of `index`. Raise `VocabkitError`, naming `parameter`, if it is no path."""
    if not isinstance(index, str | os.PathLike):
        raise VocabkitError(
            f"{parameter}: expected a path, or the result of `index`; got {type(index).__name__}"
        )
    return as_path(index)


def is_index(path: StrPath) -> bool:
    """Return whether `path` is the directory of a linking index, finished or not."""
    manifest_paths = (as_path(path) / name for name in (MANIFEST_FILE, STARTED_FILE))
    return any(file.is_file() and read_manifest_file(file).kind == INDEX_KIND for file in manifest_paths)


def read_index_result(directory: Path) -> IndexResult:
    """Read an index's manifest and check its file sizes, since mapping a truncated file kills the process.

    Raises:
        VocabkitError: `directory` is not a finished index, is of a newer version, or is corrupt.
    """
    results = read_manifest(directory, INDEX_KIND).results
    version = results.get("format_version")
    if isinstance(version, int) and version > INDEX_FORMAT_VERSION:
        raise VocabkitError(f"{directory}: format version {version} is newer than this vocabkit; upgrade it")
    try:
        result = msgspec.convert(results, IndexResult)
    except msgspec.ValidationError as error:
        raise VocabkitError(f"{directory / MANIFEST_FILE}: corrupt ({error})") from None
    for name, size in result.sizes.items():
        path = directory / name
        if not path.is_file() or path.stat().st_size != size:
            raise VocabkitError(f"{path}: missing or truncated; copy it again, or run `index --force`")
    return result.attach_state(directory=directory.absolute())
