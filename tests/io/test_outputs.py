import errno
import json

import pytest

from vocabkit import VocabkitError
from vocabkit.errors import WriteError
from vocabkit.io.manifests import OutputLayout, read_manifest
from vocabkit.io.outputs import (
    atomic_directory,
    atomic_write,
    create_output_directory,
    translate_write_errors,
    write_manifest,
)
from vocabkit.io.paths import list_files


def write_output(path, text="first", **options):
    with create_output_directory(path, **options) as directory:
        (directory / "data").write_text(text)
        write_manifest(directory, "vocabulary", {"size": 1}, {})


def test_failure_keeps_previous_output(tmp_path):
    write_output(tmp_path / "out")
    with pytest.raises(RuntimeError), create_output_directory(tmp_path / "out", force=True) as directory:
        (directory / "data").write_text("partial")
        raise RuntimeError
    assert list_files(tmp_path) == {"out/data", "out/manifest.json"}
    assert (tmp_path / "out" / "data").read_text() == "first"


def test_replacement_requires_force(tmp_path):
    write_output(tmp_path / "out")
    with pytest.raises(VocabkitError, match="--force"):
        write_output(tmp_path / "out", "second")
    write_output(tmp_path / "out", "second", force=True)
    assert (tmp_path / "out" / "data").read_text() == "second"
    assert read_manifest(tmp_path / "out").files == ["data"]


def test_force_rejects_foreign_directory(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(VocabkitError, match=tmp_path.name):
        write_output(tmp_path, force=True)
    assert list_files(tmp_path) == {"manifest.json"}


def test_atomic_write_failure_leaves_no_file(tmp_path):
    with pytest.raises(RuntimeError), atomic_write(tmp_path / "a.csv") as partial:
        partial.write_text("partial")
        raise RuntimeError
    assert not list_files(tmp_path)


def test_input_is_protected_under_any_name(tmp_path):
    output, nested = tmp_path / "out", tmp_path / "in" / "deep"
    write_output(output)
    nested.mkdir(parents=True)
    (tmp_path / "alias").symlink_to(output)
    (nested / "linked").symlink_to(output / "data")
    (nested / "up").symlink_to(tmp_path / "in")
    for source in (output, output / "data", tmp_path / "alias/data", tmp_path / "in", f"{nested}/../../out"):
        for target in (output, tmp_path / "alias"):
            with pytest.raises(VocabkitError, match=target.name):
                write_output(target, "second", force=True, input_paths={"text": [None, "org/model", source]})
        with pytest.raises(VocabkitError), atomic_write(output / "data", force=True, input_paths=source):
            pass
    assert (output / "data").read_text() == "first"


def test_force_keeps_user_files_and_rejects_conflicts(tmp_path):
    write_output(output := tmp_path / "out")
    write_output(output / "copy")
    user_files = {"vocab.txt", "copy/.partial-1-other"}
    for name in user_files:
        (output / name).write_text("user")
    (output / "link").symlink_to(tmp_path)
    write_output(output, "second", force=True)
    assert (
        list_files(output)
        == {"copy/data", "copy/manifest.json", "data", "link", "manifest.json"} | user_files
    )
    assert (output / "copy/data").read_text() == "first"
    for name in ("vocab.txt", "copy", "link/inner"):
        with (
            pytest.raises(VocabkitError, match=f"out/{name.partition('/')[0]}"),
            create_output_directory(output, force=True) as directory,
        ):
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text("new")
    assert [(output / name).read_text() for name in ("data", "vocab.txt")] == ["second", "user"]


def test_output_may_be_inside_input_directory(tmp_path):
    write_output(tmp_path / "out")
    write_output(tmp_path / "out", "second", force=True, input_paths=tmp_path)
    assert (tmp_path / "out" / "data").read_text() == "second"


def test_path_created_during_block_is_not_replaced(tmp_path):
    with pytest.raises(VocabkitError, match="out"), create_output_directory(tmp_path / "out"):
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / "notes").write_text("user")
    with pytest.raises(VocabkitError, match=r"a\.csv"), atomic_write(tmp_path / "a.csv") as partial:
        partial.write_text("new")
        (tmp_path / "a.csv").write_text("user")
    assert (tmp_path / "out" / "notes").read_text() == (tmp_path / "a.csv").read_text() == "user"


def test_atomic_directory_keeps_unowned_files(tmp_path):
    (tmp_path / "notes").write_text("user")
    with atomic_directory(tmp_path) as directory:
        (directory / "data").write_text("new")
    assert list_files(tmp_path) == {"data", "notes"}


def test_write_error_names_output_and_leaves_no_directory(tmp_path):
    output = tmp_path / "a" / "b" / "out"
    with pytest.raises(WriteError) as disk_error, create_output_directory(output):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (disk_error.value.filename, disk_error.value.errno) == (str(output), errno.ENOSPC)
    with (
        pytest.raises(WriteError) as library_error,
        create_output_directory(output) as directory,
        translate_write_errors(directory / "weights"),
    ):
        raise RuntimeError("short write\nat line 3")
    assert (library_error.value.filename, library_error.value.strerror) == (str(output), "short write")
    assert not list_files(tmp_path)


def test_manifest_in_existing_directory_lists_only_layout_files(tmp_path):
    for name in ("shard-1", "shard-notes"):
        (tmp_path / name).touch()
    write_manifest(tmp_path, OutputLayout("corpus", late_files=r"shard-\d+"), {}, {})
    assert read_manifest(tmp_path).files == ["shard-1"]


def test_read_manifest_rejects_other_kind_and_newer_format(tmp_path):
    write_output(tmp_path / "out")
    with pytest.raises(VocabkitError, match=r"vocabulary.*corpus"):
        read_manifest(tmp_path / "out", "corpus")
    path = tmp_path / "out" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(VocabkitError, match="99"):
        read_manifest(tmp_path / "out")
