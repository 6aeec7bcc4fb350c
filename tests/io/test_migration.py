"""File ownership in the directories that the releases wrote."""

import tarfile
from pathlib import Path

import pytest

from vocabkit.io.jobs import open_job
from vocabkit.io.manifests import OutputLayout, find_manifest
from vocabkit.io.ownership import get_owned_files
from vocabkit.io.paths import list_files

RELEASE_ARCHIVES = sorted((Path(__file__).parents[1] / "release").glob("*.tar.xz"))
WORKING_DIRECTORIES = {"scratch", ".chunks", "chosen-vocabulary"}


@pytest.mark.parametrize("archive_path", RELEASE_ARCHIVES, ids=lambda path: path.name)
def test_force_removes_all_released_files_and_no_user_file(tmp_path, archive_path):
    with tarfile.open(archive_path) as archive:
        archive.extractall(tmp_path, filter="tar")
    outputs = [path for path in tmp_path.iterdir() if find_manifest(path)]
    assert len(outputs) > 17
    for output in outputs:
        released_files = list_files(output)
        for directory in {output, *filter(Path.is_dir, output.rglob("*"))}:
            if not WORKING_DIRECTORIES & set(directory.relative_to(output).parts):
                (directory / "notes.txt").write_text("user")
        user_files = list_files(output) - released_files
        assert get_owned_files(output) == released_files
        with open_job(output, OutputLayout("another kind"), {}, {}, force=True) as job:
            job.finish()
        assert list_files(output) == user_files | {"manifest.json", "started.json"}


@pytest.mark.parametrize(
    ("kind", "name"), [("model", "README.md"), ("vocabulary", "added.tsv"), ("run", "abbreviations.json")]
)
def test_optional_file_that_version_1_did_not_write_is_not_owned(tmp_path, kind, name):
    manifest = f'{{"format_version": 1, "kind": "{kind}", "settings": {{}}, "inputs": {{}}}}'
    (tmp_path / "manifest.json").write_text(manifest)
    (tmp_path / name).write_text("user")
    assert get_owned_files(tmp_path) == {"manifest.json"}
