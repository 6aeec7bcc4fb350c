"""Find the datasets at a path, and detect the kind of each from its layout and content."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vocabkit.errors import VocabkitError
from vocabkit.evaluation.datasets import (
    PAIR_COLUMNS,
    SPLITS,
    EvaluationDataset,
    read_matching_dataset,
    read_retrieval_dataset,
    read_similarity_dataset,
)
from vocabkit.io.paths import as_paths
from vocabkit.io.tables import Schema, read_table
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.linking.linker import Linker
from vocabkit.linking.mentions import CODED_MENTION_COLUMNS, is_pubtator_file
from vocabkit.terminology import Glossary, Terminology, read_terminology

MAX_DIRECTORY_DEPTH = 3

_DATA_FILE = re.compile(
    r"(?!readme|licen[cs]e|\.|~\$).*\.(?:[ct]sv|txt|jsonl|parquet|pubtator|obo|xlsx?|ods|qrels|trec)(?:\.\w{2,3})?",
    re.I,
)
_DETECTION_SCHEMA = Schema(
    [replace(column, required=False) for column in (*PAIR_COLUMNS, *CODED_MENTION_COLUMNS)], positional=()
)
_SUPPORTED_LAYOUTS = (
    "a directory with queries.tsv and concepts.tsv, a directory in the BEIR layout, a PubTator file, "
    "or a table of two texts and a rating"
)


def load_datasets(
    data: StrPath | Iterable[StrPath],
    glossary: Glossary | None = None,
    *,
    linker: Linker | None = None,
    encoding: str | None = None,
) -> list[EvaluationDataset]:
    """Read every dataset at or under the given paths.

    Args:
        data: Files and directories. Directories are searched to a depth of `MAX_DIRECTORY_DEPTH`.
        glossary: The concepts of matching datasets that have no `concepts` file.
        linker: Provides those concepts if `glossary` is None.
        encoding: The encoding of files that are not UTF-8. None detects it.

    Returns:
        The datasets, with unique names.

    Raises:
        VocabkitError: A path has no dataset or an invalid one, or no dataset uses `glossary`.
    """
    encoding = normalize_encoding(encoding)
    if isinstance(glossary, str | list | tuple) and not glossary:
        glossary = None
    terminology = None if glossary is None else read_terminology(glossary, encoding=encoding)
    loader = _DatasetLoader(terminology, linker, encoding)
    datasets: list[EvaluationDataset] = []
    for path in dict.fromkeys(as_paths(data)):
        path_datasets = list(loader.load_path(path, MAX_DIRECTORY_DEPTH))
        if not path_datasets:
            raise VocabkitError(f"{path}: contains no dataset; expected {_SUPPORTED_LAYOUTS}")
        datasets += path_datasets
    if not datasets:
        raise VocabkitError(f"data is empty; expected {_SUPPORTED_LAYOUTS}")
    if terminology and not loader.is_glossary_used:
        raise VocabkitError(
            "no dataset needs the glossary: it is for PubTator files, and for queries without a concepts file"
        )
    name_counts = Counter(dataset.name for dataset in datasets)
    return [
        replace(dataset, name=str(dataset.files[0])) if name_counts[dataset.name] > 1 else dataset
        for dataset in datasets
    ]


@dataclass
class _DatasetLoader:
    glossary: Terminology | None
    linker: Linker | None
    encoding: str | None
    is_glossary_used: bool = False

    def load_path(self, path: Path, max_depth: int) -> Iterator[EvaluationDataset]:
        if path.is_file():
            yield self._load_file(path)
        elif not path.is_dir():
            reason = "not a regular file" if path.exists() else "no such file or directory"
            raise VocabkitError(f"{path}: {reason}")
        elif _find_data_file(path, "corpus"):
            yield self._load_retrieval(path, _find_qrels(path))
        elif queries_path := _find_data_file(path, "queries"):
            yield self._load_matching(path.resolve().name, queries_path, _find_data_file(path, "concepts"))
        else:
            glossary_files = {file.resolve() for file in self.glossary.files} if self.glossary else set()
            for entry in sorted(path.iterdir()):
                is_subdirectory = entry.is_dir() and max_depth > 0 and not entry.name.startswith(".")
                is_data_file = _DATA_FILE.fullmatch(entry.name) and entry.resolve() not in glossary_files
                if is_subdirectory or is_data_file:
                    yield from self.load_path(entry, max_depth - 1)

    def _load_file(self, path: Path) -> EvaluationDataset:
        directory = path.absolute().parent
        if directory.name.lower() == "qrels":
            return self._load_retrieval(directory.parent, path)
        if "qrels" in path.name.lower() and _find_data_file(directory, "corpus"):
            return self._load_retrieval(directory, path)

        name = re.sub(r"(\.[a-z\d]{2,8}){1,3}$", "", path.name, flags=re.I)
        if name.lower() in ("train", "dev", "validation", "test", "queries"):
            name = f"{directory.name}/{name}"
        if is_pubtator_file(path, self.encoding):
            return self._load_matching(name, path, None)
        with read_table(path, _DETECTION_SCHEMA, encoding=self.encoding) as table:
            has_pair_columns = all(column.name in table.columns for column in PAIR_COLUMNS)
            has_mention_column = "mention" in table.columns
        if has_mention_column and not has_pair_columns:
            concepts_path = None if self.glossary else _find_data_file(path.parent, "concepts")
            return self._load_matching(name, path, concepts_path)
        dataset = read_similarity_dataset(name, path, self.encoding, has_pair_columns=has_pair_columns)
        if dataset is None:
            raise VocabkitError(f"{path}: not an evaluation dataset; expected {_SUPPORTED_LAYOUTS}")
        return dataset

    def _load_matching(self, name: str, path: Path, concepts_path: Path | None) -> EvaluationDataset:
        if concepts_path:
            terminology = read_terminology(concepts_path, encoding=self.encoding)
        elif self.glossary:
            terminology = self.glossary
            self.is_glossary_used = True
        elif self.linker:
            terminology = self.linker.terminology
        else:
            raise VocabkitError(f"{path}: has no concepts to match against; name them with --glossary")
        return read_matching_dataset(name, path, terminology, self.encoding)

    def _load_retrieval(self, directory: Path, qrels_path: Path | None) -> EvaluationDataset:
        corpus_path = _find_data_file(directory, "corpus")
        queries_path = _find_data_file(directory, "queries")
        if qrels_path and corpus_path and queries_path:
            return read_retrieval_dataset(corpus_path, queries_path, qrels_path, self.encoding)
        paths = {"qrels": qrels_path, "corpus": corpus_path, "queries": queries_path}
        missing_names = " and no ".join(name for name, path in paths.items() if not path)
        raise VocabkitError(
            f"{directory}: has no {missing_names}; "
            "the BEIR layout is corpus.jsonl, queries.jsonl and qrels/test.tsv"
        )


def _find_data_file(directory: Path, stem: str) -> Path | None:
    """Return the data file named `stem`, in any format. Several formats are an error."""
    entries = sorted(directory.iterdir()) if directory.is_dir() else []
    paths = [
        path
        for path in entries
        if path.name.lower().startswith(f"{stem}.") and _DATA_FILE.fullmatch(path.name)
    ]
    if len({path.name.split(".")[1] for path in paths}) > 1:
        raise VocabkitError(f"{directory}: has both {paths[0].name} and {paths[-1].name}; keep one")
    return next(iter(paths), None)


def _find_qrels(directory: Path) -> Path | None:
    """Return the qrels of the first of `SPLITS` that has any, or else the only qrels file."""
    paths = [path for path in sorted(directory.iterdir()) if path.is_file() and "qrels" in path.name.lower()]
    for split in SPLITS:
        split_paths = (path for path in paths if split in path.name.lower())
        if qrels_path := _find_data_file(directory / "qrels", split) or next(split_paths, None):
            return qrels_path
    if len(paths) > 1:
        raise VocabkitError(
            f"{directory}: has both {paths[0].name} and {paths[1].name}; name one with --data"
        )
    return next(iter(paths), None)
