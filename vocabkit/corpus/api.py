"""`split` creates a corpus, and `open_corpus` reads one.

`split` makes two passes. The first parses and splits the documents into chunks (`chunks`). The second selects
the documents to keep (`deduplication`) and writes them as shards (`shard_writer`).
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from vocabkit.arguments import resolve_settings
from vocabkit.corpus import parts
from vocabkit.corpus.chunks import CHUNK_DIRECTORY, prepare_chunk_directory, write_chunks
from vocabkit.corpus.deduplication import deduplicate_shards
from vocabkit.corpus.inputs import (
    CorpusInput,
    ResolvedInput,
    fingerprint_id_file,
    fingerprint_input_files,
    list_input_files,
    read_id_file,
    resolve_input,
)
from vocabkit.corpus.results import Corpus, SplitResult
from vocabkit.corpus.sentences.splitters import get_default_splitter, get_library_versions
from vocabkit.corpus.settings import SplitSettings, parse_shard
from vocabkit.corpus.shard_writer import write_corpus
from vocabkit.corpus.shards import LAYOUT, StoredCorpus, find_corpora
from vocabkit.errors import VocabkitError
from vocabkit.io.jobs import open_job
from vocabkit.io.manifests import fingerprint, read_manifest
from vocabkit.io.outputs import write_manifest
from vocabkit.io.paths import as_path, protect_inputs
from vocabkit.io.tempdirs import create_temporary_directory
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.progress import log_message
from vocabkit.workers import count_available_cores

_OUTDATED_CLEANING = "started by an earlier vocabkit with other cleaning rules, so it is split again"


def split(
    inputs: CorpusInput,
    output: StrPath,
    settings: SplitSettings | Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    force: bool = False,
    encoding: str | None = None,
) -> SplitResult:
    """Write the text of `inputs` as shards of sentences. The same call resumes an interrupted one.

    Args:
        inputs: One or several files, archives, directories or Hub data sets (`hf://datasets/ORG/NAME`). Or
            data in memory: an iterable of texts or dicts, a DataFrame or a `datasets.Dataset`.
        output: The directory to write.
        settings: A `SplitSettings` or a dict of its fields. None gives the defaults.
        workers: The number of processes, which does not affect the output. None uses all cores.
        force: Whether to replace an existing corpus in `output`.
        encoding: The encoding of files that are not UTF-8; None detects it. `settings.encoding` overrides it.

    Returns:
        The counts of what was written and left out. Malformed documents and truncated files do not raise
        an error; they are reported in `skipped` and `cut_off`. The result is path-like, so it can be
        passed as a corpus.

    Raises:
        VocabkitError: An input is missing or none has text, a setting is invalid, the splitter is not
            installed, or `output` holds something else and `force` is not set.
    """
    settings = resolve_settings(settings, SplitSettings)
    if workers is not None and workers < 1:
        raise VocabkitError(f"workers must be at least 1, got {workers}")
    encoding = normalize_encoding(encoding)
    splitter = settings.splitter or get_default_splitter()
    settings = replace(settings, splitter=splitter, encoding=settings.encoding or encoding)
    with resolve_input(inputs, "inputs", settings.text_column) as resolved:
        result = _run_split_job(resolved, as_path(output, "output"), settings, encoding, workers, force)
    return result.attach_state(directory=as_path(output, "output").absolute())


@contextmanager
def open_corpus(sources: CorpusInput, *, encoding: str | None = None) -> Iterator[Corpus]:
    """Read one or several corpora as one. Raw input is first split into a temporary directory.

    Args:
        sources: Outputs of `split`, or anything that `split` accepts. Paths of both kinds can be mixed.
        encoding: The encoding of raw files that are not UTF-8; None detects it.

    Yields:
        The corpus, which is valid inside the block. A document that several sources have appears once.

    Raises:
        VocabkitError: A corpus is unfinished or lacks a shard or a `--shard` part, or raw input is missing,
            truncated or without text.

    >>> with open_corpus(["The fever fell. She went home."]) as corpus:
    ...     list(corpus.documents())
    [['The fever fell.', 'She went home.']]
    """
    encoding = normalize_encoding(encoding)
    with ExitStack() as stack:
        resolved = stack.enter_context(resolve_input(sources, "corpus sources"))
        corpora: list[StoredCorpus] = []
        raw_paths = []
        for path in resolved.paths:
            if path.is_dir() and (stored := find_corpora(path, within=2)):
                corpora += stored
            else:
                raw_paths.append(path)
        corpora = parts.sort_parts(corpora)
        if raw_paths or not corpora:
            output = stack.enter_context(create_temporary_directory()) / "raw"
            corpora.append(_split_raw_input(resolved._replace(paths=raw_paths), output, encoding))

        shards = [shard for corpus in corpora for shard in corpus.list_shards()]
        for path, _ in shards:
            if not path.is_file():
                raise VocabkitError(f"{path}: a shard of the corpus is missing; run split again with --force")
        if not shards:
            raise VocabkitError(f"{resolved}: none of the parts has any text")
        if len(corpora) > 1:
            shards = deduplicate_shards(shards, stack.enter_context(create_temporary_directory()))
        yield Corpus(shards)


def _run_split_job(
    resolved: ResolvedInput,
    output: Path,
    settings: SplitSettings,
    encoding: str | None,
    workers: int | None = None,
    force: bool = False,
) -> SplitResult:
    from vocabkit.corpus.readers.registry import read_files  # not needed in workers

    protect_inputs(output, resolved.paths)
    workers = workers or count_available_cores()
    part_index, part_count = parse_shard(settings.shard)
    files = list_input_files(resolved.paths, output)
    file_sizes = [file.size for file in files if file.is_fingerprinted]
    # With fewer files than parts, every part reads all files and selects documents instead.
    partitions_files = len(file_sizes) >= part_count
    if partitions_files:
        files = parts.select_files(files, part_index, part_count)
    excluded_ids = read_id_file(settings.exclude, encoding)
    fingerprints = {
        "text": fingerprint_input_files(files),
        "listing": fingerprint(file_sizes),  # equal for all parts of one corpus
        "exclude": fingerprint_id_file(settings.exclude, encoding),
    }

    # A part has its manifest in a subdirectory, so that the jobs of an array can write to one output.
    directory = output
    if settings.shard:
        parts.validate_parts_directory(output, part_count)
        directory = output / parts.get_part_name(part_index, part_count)
    paths = [path for path in resolved.paths if str(path) not in resolved.spool_names]
    input_paths = {"text": paths, "listing": paths, "exclude": settings.exclude}
    open_split_job = partial(
        open_job, directory, LAYOUT, settings, fingerprints, input_paths=input_paths, encoding=encoding
    )
    if settings.shard and not force and parts.has_outdated_cleaning(directory):
        with open_split_job():  # raises unless it is the same job, which may be replaced without --force
            log_message(f"{directory}: {_OUTDATED_CLEANING}")
        force = True

    with open_split_job(force=force) as job:
        chunk_directory = job.directory / CHUNK_DIRECTORY
        if job.finished:
            result = convert(job.finished.results, SplitResult)
        else:
            if prepare_chunk_directory(chunk_directory):
                log_message(f"{directory}: {_OUTDATED_CLEANING}")
            items = read_files(files, settings, resolved.spool_names)
            if not partitions_files:
                items = parts.select_items(items, part_index, part_count)
            chunk_count = write_chunks(items, chunk_directory, settings, workers)
            result = write_corpus(chunk_directory, chunk_count, settings, excluded_ids, workers)
            # One part may be empty. `open_corpus` reports it if all of them are.
            if not result.documents and (part_count == 1 or not file_sizes):
                job.discard()
                raise VocabkitError(f"{resolved}: no text found ({_describe_empty_result(result)})")
            job.finish(result, versions=get_library_versions(result.splitter))
        shutil.rmtree(chunk_directory, ignore_errors=True)

    if settings.shard:
        parts.move_shards_to_parent(directory, result.shards)
        write_manifest(output, LAYOUT, replace(settings, shard=None), {}, {"parts": part_count})
    return result


def _describe_empty_result(result: SplitResult) -> str:
    counts = {
        "excluded by id": result.excluded,
        "under another licence": result.other_licence,
        "without text": result.empty,
        "retracted": result.retracted,
        "skipped": result.skipped,
        **{f"ignored ({reason})": count for reason, count in result.passed_over.items()},
    }
    reasons = [f"{count:,} {label}" for label, count in counts.items() if count]
    reasons += [*result.cut_off[:1], *result.first_skipped[:1]]
    return "; ".join(reasons) or "no documents in a known format"


def _split_raw_input(resolved: ResolvedInput, output: Path, encoding: str | None) -> StoredCorpus:
    # Always `fast`, so that the result does not depend on the installed extras. spaCy is also slow to load.
    settings = SplitSettings(splitter="fast", encoding=encoding)
    result = _run_split_job(resolved, output, settings, encoding)
    if result.cut_off:
        raise VocabkitError(f"{result.cut_off[0]}; `vocabkit split` keeps the text before that point")
    log_message(f"{resolved}: raw input, split with the fast splitter into {result.sentences:,} sentences")
    if result.skipped:
        log_message(
            f"skipped {result.skipped:,}, which `vocabkit split` lists; the first: {result.first_skipped[0]}"
        )
    for reason, count in result.passed_over.items():
        log_message(f"ignored {count:,}: {reason}")
    return StoredCorpus(output, read_manifest(output))
