"""Path arguments, directory trees, and the check that keeps an output from replacing an input."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from vocabkit.errors import VocabkitError
from vocabkit.io.text import StrPath

# Paths in any nesting. None, and strings that name no local path (such as Hub models), are ignored.
InputPaths = StrPath | Mapping[str, "InputPaths"] | Iterable["InputPaths"] | None


def as_path(path: StrPath, parameter: str = "path") -> Path:
    """Return a user's `path` with `~` expanded.

    Raises:
        VocabkitError: `path`, the argument `parameter`, is not a path, is a link loop, or is too long.
    """
    if not isinstance(path, str | os.PathLike):
        raise VocabkitError(f"{parameter}: expected a path; got {type(path).__name__}")
    expanded = Path(os.path.expanduser(path))
    try:
        expanded.stat()
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise VocabkitError(f"{path}: {error.strerror}") from None
    return expanded


def as_list(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    """Return `paths`, one or several, as a list. Strings stay strings, because they may name Hub models.

    >>> as_list("notes.txt"), as_list(("a", "b"))
    (['notes.txt'], ['a', 'b'])
    """
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """Return `as_path` of each of `paths`, one or several."""
    return [as_path(path) for path in as_list(paths)]


def remove_path(path: Path) -> None:
    """Delete the file, link or directory tree at `path`, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def list_files(directory: Path) -> set[str]:
    """Return the relative paths of the files and links under `directory`, without following links.

    An empty directory is included with a trailing slash. A missing `directory` gives an empty set.
    """

    def walk(prefix: str) -> Iterator[str]:
        entries = list(os.scandir(directory / prefix))
        if prefix and not entries:
            yield prefix
        for entry in entries:
            name = prefix + entry.name
            yield from walk(f"{name}/") if entry.is_dir(follow_symlinks=False) else [name]

    return set(walk("")) if directory.is_dir() else set()


def iter_existing_paths(input_paths: InputPaths) -> Iterator[Path]:
    """Yield those of `input_paths` that exist locally."""
    if isinstance(input_paths, str | os.PathLike):
        if os.path.exists(path := os.path.expanduser(input_paths)):
            yield Path(path)
    elif input_paths is not None:
        for nested in input_paths.values() if isinstance(input_paths, Mapping) else input_paths:
            yield from iter_existing_paths(nested)


def protect_inputs(output_path: Path, input_paths: InputPaths, *, is_data: bool = False) -> None:
    """Check that replacing an output would not delete an input.

    Args:
        output_path: The file or directory to be replaced. It may be missing.
        input_paths: What the command reads. A directory stands for its content, links included.
        is_data: Whether `output_path` is a directory that is read as part of any input directory above it.

    Raises:
        VocabkitError: `output_path` is an input, contains one, or is data in an input directory.
    """
    if not output_path.exists() or (output_path.is_dir() and not any(output_path.iterdir())):
        return
    is_data = is_data or (output_path.is_file() and not _is_report(output_path))
    for input_path in iter_existing_paths(input_paths):
        is_part_of_input = is_data and _is_within(output_path, input_path)
        linked_paths = _iter_path_and_links(input_path, output_path)
        if is_part_of_input or any(_is_within(path, output_path) for path in linked_paths):
            raise VocabkitError(
                f"{output_path}: replacing it would destroy {input_path}, which this command reads; "
                "choose another name"
            )


def _is_report(path: Path) -> bool:
    """A report is often stored in the directory that it describes, and is not read as part of it."""
    return path.suffix == ".html" and b"vocabkit" in path.read_bytes()


def _is_within(path: Path, ancestor: Path) -> bool:
    # Comparing names would miss a second mount, or another letter case on macOS.
    real_path = Path(os.path.realpath(path))
    return real_path.exists() and any(parent.samefile(ancestor) for parent in (real_path, *real_path.parents))


def _iter_path_and_links(root: Path, excluded_directory: Path) -> Iterator[Path]:
    """Yield `root` and every symbolic link that is reachable under it."""
    yield root
    pending = [root] if root.is_dir() else []
    visited = {os.path.realpath(excluded_directory)}
    while pending:
        if (directory := os.path.realpath(pending.pop())) in visited:
            continue
        visited.add(directory)
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield Path(entry.path)
                if os.path.isdir(entry):
                    pending.append(Path(entry.path))
