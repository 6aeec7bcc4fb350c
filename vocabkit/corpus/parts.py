"""`--shard`: one corpus that several independent jobs create, one part each."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from vocabkit.corpus.documents import ReaderItem, SkippedInput
from vocabkit.corpus.inputs import InputFile
from vocabkit.corpus.metadata import parse_pmc_filename
from vocabkit.corpus.settings import SplitSettings, parse_shard
from vocabkit.corpus.shards import CLEANING_VERSION, ShardInfo, StoredCorpus, get_entries_path
from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import MANIFEST_FILE, fingerprint, read_manifest
from vocabkit.settings import to_builtins

_PART_PREFIX = "part-"


def get_part_name(part_index: int, part_count: int) -> str:
    """Return the name of a part's subdirectory, which is also the prefix of its shards."""
    return f"{_PART_PREFIX}{part_index}-of-{part_count}"


def select_files(files: list[InputFile], part_index: int, part_count: int) -> list[InputFile]:
    """Return one part's files, assigned round-robin. Part 0 reports those that are not fingerprinted."""
    indices = count()
    selected = []
    for file in files:
        key = _get_partition_key(file.path, next(indices)) if file.is_fingerprinted else 0
        if key % part_count == part_index:
            selected.append(file)
    return selected


def select_items(items: Iterator[ReaderItem], part_index: int, part_count: int) -> Iterator[ReaderItem]:
    """Yield one part's documents, assigned round-robin. Every part reports a truncated file."""
    indices = count()
    for item in items:
        is_ignored = isinstance(item, SkippedInput) and item.is_ignored
        key = 0 if is_ignored else _get_partition_key(item.location, next(indices))
        if key % part_count == part_index or (isinstance(item, SkippedInput) and item.is_truncated):
            yield item


def validate_parts_directory(output: Path, part_count: int) -> None:
    """Raise `VocabkitError` if `output` holds anything but the parts of a division into `part_count`."""
    for path in output.iterdir() if output.exists() else ():
        if path.name == MANIFEST_FILE:
            is_expected = read_manifest(output).results.get("parts") == part_count
        else:
            stem = path.name.partition(".")[0]  # empty for a hidden file
            is_expected = not stem or (stem.startswith(_PART_PREFIX) and stem.endswith(f"-of-{part_count}"))
        if not is_expected:
            raise VocabkitError(
                f"{output}: holds {path.name}, which is not from one of {part_count} parts; "
                "choose another directory"
            )


def has_outdated_cleaning(directory: Path) -> bool:
    """Return whether the part in `directory` was finished with older rules than another part uses."""

    def get_version(part: Path) -> int:
        is_finished = (part / MANIFEST_FILE).exists()
        return StoredCorpus(part, read_manifest(part)).cleaning_version if is_finished else CLEANING_VERSION

    siblings = filter(Path.is_dir, directory.parent.glob(f"{_PART_PREFIX}*"))
    return get_version(directory) < CLEANING_VERSION and CLEANING_VERSION in map(get_version, siblings)


def move_shards_to_parent(directory: Path, shards: list[ShardInfo]) -> None:
    """Move a finished part's shards beside those of the other parts, and only now delete its earlier ones."""
    shard_paths = [directory.parent / Path(shard.file).name for shard in shards]
    current_paths = {*shard_paths, *map(get_entries_path, shard_paths)}
    for path in set(directory.parent.glob(f"{directory.name}.*")) - current_paths:
        path.unlink()
    for path in list(directory.glob(f"{directory.name}.*")):
        path.replace(directory.parent / path.name)


def sort_parts(corpora: list[StoredCorpus]) -> list[StoredCorpus]:
    """Return `corpora` with the parts of each corpus together and in order, and without repeats.

    Raises:
        VocabkitError: A part is missing, or the parts of one corpus have different cleaning versions.
    """
    groups: dict[str, dict[int, StoredCorpus]] = defaultdict(dict)
    for corpus in corpora:
        settings = to_builtins(SplitSettings()) | corpus.manifest.settings
        part_index, part_count = parse_shard(settings["shard"])
        input_fingerprint = corpus.manifest.inputs.get("listing" if part_count > 1 else "text")
        groups[fingerprint([settings | {"shard": part_count}, input_fingerprint])][part_index] = corpus
    for group in groups.values():
        _validate_parts(group)
    return [group[index] for group in groups.values() for index in sorted(group)]


def _validate_parts(parts: dict[int, StoredCorpus]) -> None:
    first = next(iter(parts.values()))
    _, total = parse_shard(first.manifest.settings.get("shard"))
    if missing := [index for index in range(total) if index not in parts]:
        names = [f"{index}/{total}" if index else f"0/{total} (or {total}/{total})" for index in missing[:10]]
        raise VocabkitError(
            f"{first.directory.parent}: {len(missing)} of {total} parts are missing, or were split from "
            f"other inputs or with other settings: --shard {', '.join(names)}"
        )
    newest_version = max(part.cleaning_version for part in parts.values())
    if outdated := [part for part in parts.values() if part.cleaning_version < newest_version]:
        raise VocabkitError(
            f"{outdated[0].directory}: {len(outdated)} of {total} parts were cleaned by an earlier "
            "vocabkit's rules; split them again with --force, beginning with "
            f"--shard {outdated[0].manifest.settings['shard']}"
        )


def _get_partition_key(location: str, index: int) -> int:
    """Return `index`, except that the versions and metadata of a PMC article must be in the same part."""
    pmc_file = parse_pmc_filename(location)
    return pmc_file.number if pmc_file and pmc_file.version else index
