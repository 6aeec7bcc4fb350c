"""The dataset type of `evaluate`, and a reader for each kind: matching, similarity and retrieval."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

from vocabkit.errors import VocabkitError
from vocabkit.evaluation.results import METRICS, DatasetKind, EvaluationExample
from vocabkit.io.tables import Column, Schema, Table, read_table
from vocabkit.io.tables.schema import MAX_HEADER_ROWS
from vocabkit.linking.mentions import Mention, read_coded_mentions, resolve_gold_concepts
from vocabkit.privacy.contamination import TrainingDataHashes
from vocabkit.progress import log_message
from vocabkit.terminology import Concept, Terminology

PREVIEW_CHARACTERS = 200
SPLITS = ("test", "dev", "train")  # in order of preference

_PAIR_STEMS = ("sentence", "sent", "text", "term", "word")
PAIR_COLUMNS = (
    Column("sentence1", [stem + suffix for stem in _PAIR_STEMS for suffix in ("1", "_1", "_a")]),
    Column(
        "sentence2",
        [stem + suffix for stem in _PAIR_STEMS for suffix in ("2", "_2", "_b")],
        paired_with="sentence1",
    ),
)
_RATING_COLUMN = Column("score", ["similarity", "similarity_score", "rating", "relatedness", "mean", "label"])
_QUERY_ID_NAMES = ("query_id", "qid", "queryid", "q_id", "topic", "topic_id")
_DOCUMENT_ID_NAMES = (
    "corpus_id",
    "cid",
    "doc_id",
    "docid",
    "document_id",
    "docno",
    "did",
    "pid",
    "passage_id",
)
_QRELS_SCHEMA = Schema(
    [
        Column("query_id", _QUERY_ID_NAMES),
        Column("corpus_id", _DOCUMENT_ID_NAMES),
        Column("score", ["relevance", "rel", "grade", "label", "judgement", "judgment"]),
    ],
    positional=["query_id", "corpus_id", "score"],
)
_QUERIES_SCHEMA = Schema([Column("text", ["query"]), Column("_id", [*_QUERY_ID_NAMES, "id"])])
_DOCUMENTS_SCHEMA = Schema(
    [Column("text"), Column("title", required=False), Column("_id", [*_DOCUMENT_ID_NAMES, "id"])]
)
_COLUMN_NAME = re.compile(r"(?!(?:nan?|inf|infinity|null|none)$)[^\W\d](?:[^\W\d]|[ -])*(?:\(.*\))?", re.I)

_Rows = Iterator[tuple[str, list[str]]]
"""The location and the cells of each row."""


@dataclass(frozen=True, kw_only=True)
class EvaluationDataset:
    """Examples with their correct answers.

    Attributes:
        name: The name in reports.
        kind: The task.
        files: The files that it was read from. The first one has the answers.
        cases: The examples.
        split: The split of a retrieval dataset's qrels, if its file name says so.
        relevance: For each query, the grade of each relevant candidate id.
        ratings: The rating of each pair.
        candidates: Returns the concepts or documents. Documents are read from disk on each call.
        candidate_count: The number of candidates.
        candidate_texts: The number of texts of all candidates. A concept has one for each name.
        skipped_count: The number of queries without a correct candidate, which are not among the examples.
        missing_document_count: The number of relevant documents that are not in the corpus.
        mentions: All mentions of a matching dataset, including the skipped ones.
        gold_concepts: The correct concepts of each matching example, by its index in `mentions`.
    """

    name: str
    kind: DatasetKind
    files: tuple[Path, ...]
    cases: Sequence[EvaluationExample]
    split: str = ""
    relevance: Sequence[Mapping[str, float]] = ()
    ratings: Sequence[float] = ()
    candidates: Callable[[], Iterable[Concept]] = tuple
    candidate_count: int = 0
    candidate_text_count: int = 0
    skipped_count: int = 0
    missing_document_count: int = 0
    mentions: Sequence[Mention] = ()
    gold_concepts: Mapping[int, Sequence[Concept]] = field(default_factory=dict)

    @property
    def measure(self) -> str:
        """The main metric."""
        return METRICS[self.kind][0]

    def get_example_texts(self) -> list[str]:
        """Return each query, or both texts of each pair."""
        return [text for example in self.cases for text in example.texts]

    def iter_candidate_texts(self) -> Iterator[str]:
        """Yield each name of each concept, or each document."""
        return (name for candidate in self.candidates() for name in candidate.names)

    def flag_seen_examples(self, hashes: TrainingDataHashes) -> list[bool]:
        """Return for each example whether its text or its concept is in the training data of `hashes`."""
        if self.kind == "matching":
            return [
                hashes.has_text(example.texts[0]) or any(map(hashes.has_concept, concepts))
                for example, concepts in zip(self.cases, self.gold_concepts.values(), strict=True)
            ]
        # Training on a term's synonyms does not teach which documents are relevant to it.
        include_names = self.kind == "similarity"
        return [
            all(hashes.has_text(text, names=include_names) for text in example.texts)
            for example in self.cases
        ]


def read_matching_dataset(
    name: str, path: Path, terminology: Terminology, encoding: str | None
) -> EvaluationDataset:
    """Read the queries or mentions in `path`, whose candidates are the concepts of `terminology`."""
    mentions = list(read_coded_mentions(path, encoding=encoding))
    if not mentions:
        raise VocabkitError(f"{path}: contains no queries or mentions")
    resolved = resolve_gold_concepts(mentions, terminology)
    gold_concepts = {index: concepts for index, concepts in enumerate(resolved) if concepts}
    if not gold_concepts:
        raise VocabkitError(
            f"{path}: none of its {len(mentions):,} queries has the id of a concept; "
            f"the concepts' ids look like {terminology.concepts[0].id[:40]}"
        )
    examples = []
    for index, concepts in gold_concepts.items():
        text = " ".join(mentions[index].text.split())
        examples.append(EvaluationExample(mentions[index].id, concepts[0].id, (text,), concepts[0].name))
    return EvaluationDataset(
        name=name,
        kind="matching",
        files=(path, *terminology.files),
        cases=examples,
        relevance=[{concept.id: 1.0 for concept in concepts} for concepts in gold_concepts.values()],
        candidates=lambda: terminology.concepts,
        candidate_count=len(terminology.concepts),
        candidate_text_count=sum(len(concept.names) for concept in terminology.concepts),
        skipped_count=len(mentions) - len(gold_concepts),
        mentions=mentions,
        gold_concepts=gold_concepts,
    )


def read_similarity_dataset(
    name: str, path: Path, encoding: str | None, *, has_pair_columns: bool
) -> EvaluationDataset | None:
    """Read pairs of texts with a rating, from `PAIR_COLUMNS` or else from three columns by position.

    Returns:
        The dataset, or None if the file does not start like a table of rated pairs.
    """
    schema = Schema([*PAIR_COLUMNS, _RATING_COLUMN]) if has_pair_columns else Schema(positional=())
    examples, ratings = [], []
    with read_table(path, schema, encoding=encoding) as table:
        rows = _iter_named_cells(table, schema) if has_pair_columns else _skip_header(_iter_cells(table))
        if rows is None:
            return None
        for number, (location, cells) in enumerate(rows, 1):
            rating = _parse_score(cells)
            if rating is None:
                raise VocabkitError(f"{location}: expected two texts and a numeric rating")
            texts = tuple(" ".join(text.split()) for text in cells[:2])
            examples.append(EvaluationExample(str(number), str(number), texts, f"{rating:.15g}"))
            ratings.append(rating)
    if len(set(ratings)) < 2:
        raise VocabkitError(f"{path}: needs pairs with at least two different ratings")
    if all(_parse_number(example.texts[0]) is not None for example in examples):
        raise VocabkitError(f"{path}: the first column is numeric; expected two texts and a numeric rating")
    return EvaluationDataset(name=name, kind="similarity", files=(path,), cases=examples, ratings=ratings)


def read_retrieval_dataset(
    corpus_path: Path, queries_path: Path, qrels_path: Path, encoding: str | None
) -> EvaluationDataset:
    """Read a dataset in the BEIR layout. The qrels may also be in the TREC format."""
    qrels = _read_qrels(qrels_path, encoding)
    relevant_ids = set(chain.from_iterable(qrels.values()))
    read_documents = partial(_read_documents, corpus_path, encoding)
    document_ids: set[str] = set()
    previews: dict[str, str] = {}
    for document in read_documents():
        if document.id in document_ids:
            raise VocabkitError(f"{corpus_path}: two documents have the id {document.id[:40]}")
        document_ids.add(document.id)
        if document.id in relevant_ids:
            previews[document.id] = document.name[:PREVIEW_CHARACTERS]

    query_rows = read_table(queries_path, _QUERIES_SCHEMA, encoding=encoding)
    queries = {row.get_text("_id"): row.get_text("text") for row in query_rows}
    examples = []
    for query_id, grades in qrels.items():
        if query_id not in queries:
            raise VocabkitError(f"{qrels_path}: the query {query_id[:40]} is not in {queries_path.name}")
        if available_ids := [document_id for document_id in grades if document_id in previews]:
            best_id = max(available_ids, key=grades.__getitem__)
            examples.append(EvaluationExample(query_id, best_id, (queries[query_id],), previews[best_id]))
    if not examples:
        raise VocabkitError(f"{qrels_path}: none of its relevant documents is in {corpus_path.name}")

    split = next((split for split in SPLITS if split in qrels_path.name.lower()), "")
    qrels_stem = qrels_path.name.split(".")[0]
    name_parts = [corpus_path.parent.resolve().name, split if qrels_stem.lower() == "qrels" else qrels_stem]
    return EvaluationDataset(
        name="/".join(filter(None, name_parts)),
        kind="retrieval",
        split=split,
        files=(qrels_path, queries_path, corpus_path),
        cases=examples,
        relevance=[qrels[example.id] for example in examples],
        candidates=read_documents,
        candidate_count=len(document_ids),
        candidate_text_count=len(document_ids),
        skipped_count=len(qrels) - len(examples),
        missing_document_count=len(relevant_ids - document_ids),
    )


def _read_documents(path: Path, encoding: str | None) -> Iterator[Concept]:
    with read_table(path, _DOCUMENTS_SCHEMA, encoding=encoding) as table:
        for row in table:
            yield Concept(row.get_text("_id"), f"{row.get_text('title')} {row.get_text('text')}".strip())


def _read_qrels(path: Path, encoding: str | None) -> dict[str, dict[str, float]]:
    """Return the grade of each relevant document, by query id."""
    qrels: dict[str, dict[str, float]] = {}
    with read_table(path, _QRELS_SCHEMA, encoding=encoding) as table:
        if table.has_header:
            rows: _Rows | None = _iter_named_cells(table, _QRELS_SCHEMA)
        else:
            rows = _skip_header((location, _split_trec_line(cells)) for location, cells in _iter_cells(table))
        if rows is None:
            raise VocabkitError(f"{path}: expected the columns query-id, corpus-id and score")
        for location, cells in rows:
            grade = _parse_score(cells)
            if grade is None:
                raise VocabkitError(f"{location}: expected a query-id, a corpus-id and a score")
            grades = qrels.setdefault(cells[0], {})
            if grade > 0:
                grades[cells[1]] = grade
    return qrels


def _split_trec_line(cells: list[str]) -> list[str]:
    """TREC separates fields by spaces or tabs, and has an unused second field such as `0` or `Q0`."""
    fields = " ".join(cells).split()
    has_unused_field = len(fields) == 4 and _parse_number(fields[1].upper().removeprefix("Q")) is not None
    if has_unused_field and len(cells) != 3:
        return [fields[0], *fields[2:]]
    return fields if len(cells) == 1 and _parse_number(fields[-1]) is not None else cells


def _iter_named_cells(table: Table, schema: Schema) -> _Rows:
    return ((row.location, [row.get_text(column.name) for column in schema.columns]) for row in table)


def _iter_cells(table: Table) -> _Rows:
    for row in table:
        yield row.location, ["" if cell is None else str(cell) for cell in row.record.values()]


def _skip_header(rows: _Rows) -> _Rows | None:
    """Skip titles and a header with unknown names. Return None if no row of three cells follows."""
    header_location = None
    for location, cells in islice(rows, MAX_HEADER_ROWS):
        if len(cells) == 3 and not _COLUMN_NAME.fullmatch(cells[2]):
            if header_location:
                log_message(f"{header_location}: does not end in a number, so it is read as a header")
            return chain([(location, cells)], rows)
        if len(cells) > 1:
            header_location = location
    return None


def _parse_score(cells: Sequence[str]) -> float | None:
    """Return the number in the last of three nonempty cells, or None for any other row."""
    return _parse_number(cells[2]) if len(cells) == 3 and all(cells) else None


def _parse_number(text: str) -> float | None:
    try:
        value = float(unicodedata.normalize("NFKC", text).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
