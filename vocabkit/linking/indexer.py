"""Build an index from a terminology and the user's coded examples.

The examples become names of the index, and training data for the confidence. Vectors are written in parts, so
that an interrupted run can resume.
"""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabkit.arguments import SavedModel
from vocabkit.errors import VocabkitError
from vocabkit.io.hub import get_cached_commit, resolve_model_path
from vocabkit.io.jobs import Job, open_job
from vocabkit.io.manifests import OutputLayout, fingerprint, fingerprint_files
from vocabkit.io.outputs import atomic_write
from vocabkit.io.paths import as_path, as_paths, remove_path
from vocabkit.io.text import StrPath
from vocabkit.linking.attributes import extract_attributes
from vocabkit.linking.confidence import calibrate_confidence, fit_weights
from vocabkit.linking.matching import Matcher
from vocabkit.linking.mentions import (
    Mention,
    group_by_document,
    read_coded_mentions,
    resolve_gold_concepts,
    validate_mention_length,
)
from vocabkit.linking.names import Name, NameTable
from vocabkit.linking.normalization import normalize_for_encoder
from vocabkit.linking.resolution import Ranking, resolve_mentions
from vocabkit.linking.results import (
    INDEX_FORMAT_VERSION,
    INDEX_KIND,
    MODEL_DIRECTORY,
    NAMES_DIRECTORY,
    TERMINOLOGY_FILE,
    Calibration,
    IndexResult,
    read_index_result,
)
from vocabkit.linking.rewriting import DocumentContext
from vocabkit.linking.vectors import (
    CLUSTERS_FILE,
    VECTORS_FILE,
    WORD_VECTORS_FILE,
    WORDS_FILE,
    Encode,
    encode_texts,
    estimate_mean_cosine,
    reuse_vectors,
    reuse_word_vectors,
    write_clusters,
)
from vocabkit.models.config import CONFIG_FILE
from vocabkit.models.device import create_device_config
from vocabkit.models.encoder import load_embedder
from vocabkit.models.sentence_files import compute_embedder_fingerprint
from vocabkit.privacy.contamination import TRAINING_HASHES_FILE, write_training_hashes
from vocabkit.progress import log_message, track_progress
from vocabkit.terminology import Concept, Terminology, save_terminology
from vocabkit.terminology.memory import TableInput, find_paths

_MIN_KNOWN_FRACTION = 0.05  # of a type's mentions must have a known code, or the type is skipped
_FOLD_COUNT = 5
_MAX_VALIDATION_MENTIONS = 5000
_MIN_UNKNOWN_FRACTION = 0.25
_REGULARIZATION = 3.0

MAX_EXACT_SEARCH_NAMES = 100_000  # above this, exact search costs half as much as encoding a mention
PART_SIZE = 8192  # texts

_LAYOUT = OutputLayout(
    INDEX_KIND,
    files=r"(word_)?vectors\.npy|words\.txt|clusters\.faiss|terminology\.msgpack|seen\.json",
    working_files=r"(word_)?parts/\d+\.npy",
    resumable_files=r"parts/.*|vectors\.npy",
)


class _Document(NamedTuple):
    """The mentions of one type in one document. A mention without a document is its own."""

    mentions: list[Mention]
    labels: list[int | None]  # the concept index of each mention, or None for an unknown code
    names: list[tuple[str, int]]  # distinct pairs of a text and a concept index, sorted


class CodedExamples:
    """The coded mentions of each source, by its name, resolved against `terminology`.

    Attributes:
        concepts: Each concept of the terminology, followed by each distinct composite of the examples.
        names: The rows to add to the index.
        mentions: All mentions of the types that the terminology covers.
        unknown_count: The number of those whose code the terminology lacks.

    Raises:
        VocabkitError: A file is invalid, or almost none of its codes is in the terminology.
    """

    def __init__(
        self, sources: Iterable[tuple[str, TableInput]], terminology: Terminology, encoding: str | None
    ) -> None:
        self.concepts: list[tuple[Concept, ...]] = [(concept,) for concept in terminology.concepts]
        self._concept_indices: dict[tuple[str, ...], int] = {
            (concept.id,): index for index, concept in enumerate(terminology.concepts)
        }
        self._documents = [
            document
            for name, source in sources
            for document in self._read_documents(name, source, terminology, encoding)
        ]
        name_counts = _count_names(self._documents)
        self.names = [Name(text, concept, uses=count) for (text, concept), count in name_counts.items()]
        self.mentions = [mention for document in self._documents for mention in document.mentions]
        self.unknown_count = sum(document.labels.count(None) for document in self._documents)

    def refit_calibration(self, calibration: Calibration, matcher: Matcher) -> Calibration:
        """Refit the weights by cross-validation over documents. `matcher`'s last rows are `self.names`."""
        rng = np.random.default_rng(0)
        documents, mention_count = [], 0
        for index in rng.permutation(len(self._documents)):
            if mention_count >= _MAX_VALIDATION_MENTIONS:
                break
            documents.append(self._documents[index])
            mention_count += len(documents[-1].mentions)
        # Users seldom list the mentions that they could not code, so random concepts are hidden instead.
        hidden_fraction = _MIN_UNKNOWN_FRACTION - self.unknown_count / max(len(self.mentions), 1)
        names = matcher.names
        outcomes: list[tuple[Ranking, bool]] = []
        for start in range(min(_FOLD_COUNT, len(documents))):
            fold = documents[start::_FOLD_COUNT]
            fold_counts = _count_names(fold)
            counts = names.uses.copy()
            counts[len(counts) - len(self.names) :] = [
                name.uses - fold_counts[name.text, name.concept] for name in self.names
            ]
            hidden_concepts = rng.random(len(self.concepts)) < hidden_fraction
            hidden_rows = hidden_concepts[names.concepts] | ((names.uses > 0) & (counts == 0))
            fold_matcher = replace(matcher, names=replace(names, uses=counts), hidden_rows=hidden_rows)
            outcomes += _compute_outcomes(fold, fold_matcher)
        return fit_weights(calibration, outcomes, _REGULARIZATION) if outcomes else calibration

    def _read_documents(
        self, source_name: str, source: TableInput, terminology: Terminology, encoding: str | None
    ) -> Iterator[_Document]:
        mentions = list(read_coded_mentions(source, encoding=encoding, name=source_name))
        labels = list(map(self._register_label, mentions, resolve_gold_concepts(mentions, terminology)))
        known_flags: dict[str, list[bool]] = defaultdict(list)
        for mention, label in zip(mentions, labels, strict=True):
            validate_mention_length(mention.text, f"{source_name}, mention {mention.id}")
            known_flags[mention.type].append(label is not None)
        types = {name for name, flags in known_flags.items() if fmean(flags) >= _MIN_KNOWN_FRACTION}
        if not types:
            raise VocabkitError(
                f"{source_name}: almost none of its codes is in the glossary, "
                f"whose ids look like {terminology.concepts[0].id[:40]}"
            )
        if skipped_types := sorted(known_flags.keys() - types):
            log_message(
                f"{source_name}: skipped {', '.join(skipped_types)} mentions, whose codes the glossary lacks"
            )
        for indices in group_by_document(mentions, 1):
            if mentions[indices[0]].type in types:
                group = [mentions[index] for index in indices]
                yield _create_document(group, [labels[index] for index in indices])

    def _register_label(self, mention: Mention, concepts: tuple[Concept, ...]) -> int | None:
        """Return the index of `concepts` in `self.concepts`, after appending them if they are new."""
        concepts = concepts[: len(mention.ids)]  # an obsolete id may resolve to several concepts
        if not concepts or (mention.composite and len(concepts) < len(set(mention.ids))):
            return None
        ids = tuple(sorted(concept.id for concept in concepts))
        if ids not in self._concept_indices:
            self._concept_indices[ids] = len(self.concepts)
            self.concepts.append(concepts)
        return self._concept_indices[ids]


def _create_document(mentions: list[Mention], labels: list[int | None]) -> _Document:
    """An abbreviation that the document defines gives a name for both its short and its long form."""
    context = DocumentContext(mentions[0].document, (mention.text for mention in mentions))
    names = {
        (normalize_for_encoder(text), label)
        for mention, label in zip(mentions, labels, strict=True)
        if label is not None
        for text in (mention.text, context.expand_mention(mention.text).text)
    }
    return _Document(mentions, labels, sorted(names))


def _count_names(documents: Iterable[_Document]) -> Counter[tuple[str, int]]:
    return Counter(name for document in documents for name in document.names)


def _compute_outcomes(documents: Sequence[_Document], matcher: Matcher) -> Iterable[tuple[Ranking, bool]]:
    """Return a ranking for each distinct mention of each document, and whether its top concept is correct."""
    mentions = [mention for document in documents for mention in document.mentions]
    labels = [(index, label) for index, document in enumerate(documents) for label in document.labels]
    outcomes = {}
    resolved = resolve_mentions(mentions, matcher)
    for mention, (document_index, label), parts in zip(mentions, labels, resolved, strict=True):
        if len(parts) == 1:
            outcomes[document_index, mention.text] = (parts[0], parts[0].candidates[0].concept == label)
    return outcomes.values()


def build_index(
    model: StrPath,
    terminology: Terminology,
    output_directory: Path,
    *,
    example_input: TableInput,
    reuse_directory: Path | None,
    precision: str,
    force: bool,
    encoding: str | None,
) -> IndexResult:
    """Run `index` on a loaded `terminology`."""
    device_config = create_device_config(precision)
    paths = find_paths(example_input)
    example_paths = as_paths(paths or ())
    sources = (
        [("examples", example_input)] if paths is None else [(str(path), path) for path in example_paths]
    )
    examples = CodedExamples(sources, terminology, encoding)
    is_temporary_model = isinstance(model, SavedModel)
    model = Path(model) if is_temporary_model else model
    model_fingerprint = compute_embedder_fingerprint(model)
    if reuse_directory and read_index_result(reuse_directory).model_fingerprint != model_fingerprint:
        raise VocabkitError(
            f"{reuse_directory}: was built with another model, so its vectors cannot be reused"
        )
    other_ids = [concept.other_ids for concept in terminology.concepts]
    inputs = {
        "model": model_fingerprint,
        "glossary": fingerprint([terminology.fingerprint, other_ids]),
        "examples": fingerprint(examples.mentions) if paths is None else fingerprint_files(example_paths),
    }
    with open_job(
        output_directory,
        _LAYOUT,
        {},
        inputs,
        input_paths={
            "model": model,
            "glossary": terminology.files,
            "examples": example_paths,
            "reuse": reuse_directory,
        },
        encoding=encoding,
        force=force,
    ) as job:
        directory = job.directory
        if job.finished:
            return read_index_result(directory)
        encoder = load_embedder(model, device_config)
        encode = partial(encode_texts, encoder)
        device_config.log_device()
        names = [
            Name(text, concept_index, preferred=position == 0)
            for concept_index, concept in enumerate(terminology.concepts)
            for position, text in enumerate(concept.names)
        ]
        with device_config.configure_runtime("choose a smaller model"):
            _write_names(job, names, examples, encode, reuse_directory)
            # The word vectors replace those that `link` would compute, so they get its default precision.
            word_precision = "auto" if precision == "fastest" else precision
            encoder.precision = create_device_config(word_precision).precision
            _write_word_vectors(directory, names, encode, reuse_directory)
            encoder.precision = device_config.precision
            floor = estimate_mean_cosine(np.load(directory / VECTORS_FILE, mmap_mode="r")[: len(names)])
            matcher = Matcher.load(directory, encode, floor)
            calibration = examples.refit_calibration(calibrate_confidence(matcher), matcher)
        with atomic_write(directory / TERMINOLOGY_FILE, force=True) as partial_path:
            save_terminology(terminology, partial_path)
        write_training_hashes(
            directory,
            texts=[mention.text for mention in examples.mentions],
            inherit=[resolve_model_path(model, [CONFIG_FILE, TRAINING_HASHES_FILE])],
        )
        result = IndexResult(
            format_version=INDEX_FORMAT_VERSION,
            model=_store_model(job, Path(model)) if is_temporary_model else _pin_model_name(model),
            model_fingerprint=model_fingerprint,
            concepts=len(terminology.concepts),
            names=len(names),
            examples=len(examples.mentions) - examples.unknown_count,
            unknown_examples=examples.unknown_count,
            calibration=calibration,
            sizes=_get_file_sizes(directory),
        )
        job.finish(result)
    return result.attach_state(directory=output_directory.absolute())


def _store_model(job: Job, source: Path) -> str:
    """Copy a model into the index, and return its relative path. Its name may determine its prompts."""
    with job.replace_subdirectory(MODEL_DIRECTORY) as partial_directory:
        shutil.copytree(source, partial_directory / source.name, copy_function=shutil.copyfile)
    return f"./{MODEL_DIRECTORY}/{source.name}"


def _write_names(
    job: Job,
    terminology_names: list[Name],
    examples: CodedExamples,
    encode: Encode,
    reuse_directory: Path | None,
) -> None:
    """Write the vector and the table row of each name and example, and the clusters of a large index."""
    names = terminology_names + examples.names
    if reuse_directory:
        stored_texts = NameTable.load(reuse_directory / NAMES_DIRECTORY).texts.iter_texts()
        encode = reuse_vectors(stored_texts, reuse_directory / VECTORS_FILE, encode)
    texts = [name.text for name in names]
    _write_vectors(job.directory / VECTORS_FILE, job.directory / "parts", texts, encode, "encoding names")
    with job.replace_subdirectory(NAMES_DIRECTORY) as partial_directory:
        NameTable.from_names(names, examples.concepts).save(partial_directory)
    if len(names) > MAX_EXACT_SEARCH_NAMES and not (job.directory / CLUSTERS_FILE).exists():
        write_clusters(job.directory)


def _write_word_vectors(
    directory: Path, names: Sequence[Name], encode: Encode, reuse_directory: Path | None
) -> None:
    """Store a vector for each word of `names`. Encoding them on demand takes most of the time of `link`.

    Each distinct token is parsed alone, which is much faster than parsing each name. The few words that
    depend on their context are missed, and `link` encodes those.
    """
    tokens = {token for name in names for token in name.text.split()}
    words = sorted({word for token in tokens for word in extract_attributes(token).words})
    with atomic_write(directory / WORDS_FILE, force=True) as partial_path:
        partial_path.write_bytes("\n".join(words).encode(errors="replace"))
    if reuse_directory:
        encode = reuse_word_vectors(reuse_directory, encode)
    _write_vectors(directory / WORD_VECTORS_FILE, directory / "word_parts", words, encode, "encoding words")


def _write_vectors(
    path: Path, parts_directory: Path, texts: Sequence[str], encode: Encode, label: str
) -> None:
    """Write the vectors of `texts` to `path`, unless it exists. Finished parts are not encoded again."""
    if not path.exists():
        parts = {
            parts_directory / f"{number:05}.npy": part_texts
            for number, part_texts in enumerate(batched(texts, PART_SIZE))
        }
        finished_count = sum(len(part_texts) for part_path, part_texts in parts.items() if part_path.exists())
        with track_progress(label, len(texts), done=finished_count) as advance:
            for part_path, part_texts in parts.items():
                if not part_path.exists():
                    vectors = encode(part_texts)
                    with atomic_write(part_path) as partial_path:
                        np.save(partial_path, vectors)
                    advance(len(vectors))
        shape = (len(texts), np.load(next(iter(parts))).shape[1])
        with atomic_write(path) as partial_path, partial_path.open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "|i1", "fortran_order": False, "shape": shape}
            )
            file.writelines(np.load(part_path).tobytes() for part_path in parts)
    remove_path(parts_directory)


def _get_file_sizes(directory: Path) -> dict[str, int]:
    paths = [directory / name for name in (VECTORS_FILE, CLUSTERS_FILE, WORDS_FILE, WORD_VECTORS_FILE)]
    paths += sorted((directory / NAMES_DIRECTORY).glob("*.npy"))
    return {path.relative_to(directory).as_posix(): path.stat().st_size for path in paths if path.exists()}


def _pin_model_name(model: StrPath) -> str:
    """Return a name that gives the same weights from any working directory, and after a Hub update."""
    if as_path(model).exists():
        return str(as_path(model).absolute())
    commit = get_cached_commit(str(model))
    return f"{str(model).partition('@')[0]}@{commit}" if commit else str(model)
