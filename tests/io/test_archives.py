import bz2
import gzip
import io
import lzma
import random
import re
import tarfile
import zipfile

import pytest

from vocabkit import VocabkitError
from vocabkit.io import archives
from vocabkit.io.archives import (
    ArchiveWalker,
    FileEntry,
    Member,
    concatenate_entries,
    find_siblings,
    list_entries,
)

FILES = {f"{index}.txt": random.Random(index).randbytes(3000).hex().encode() for index in range(40)}


def make_zip(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


ARCHIVERS = {
    "tar": make_tar,
    "tar.gz": lambda files: gzip.compress(make_tar(files)),
    "zip": make_zip,
    "stored zip": lambda files: make_zip(files, zipfile.ZIP_STORED),
}


@pytest.fixture
def walk_content(tmp_path):
    def write_and_walk(content, **options):
        """Return the content of each member and the status of each skipped one, by location."""
        (tmp_path / "input").write_bytes(content)
        contents, statuses = {}, {}
        for item in ArchiveWalker(tmp_path / "input", location="in", **options):
            if isinstance(item, Member):
                contents[item.location] = item.stream.read()
            else:
                statuses[item.location] = item.status
        return contents, statuses

    return write_and_walk


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(archives, "BASE_EXPANSION_BYTES", 100_000)


def read_entry(entry):
    with entry.open() as stream:
        return stream.read()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_walker_opens_nested_archives(walk_content, compress):
    content = compress(make_tar({"a": b"A", "inner": make_zip({"d/": b"", "d/b": compress(b"B")})}))
    assert walk_content(content) == ({"in/a": b"A", "in/inner/d/b": b"B"}, {})
    assert walk_content(compress(b"text")) == ({"in": b"text"}, {})


def test_walker_treats_office_document_as_member(walk_content):
    workbook = make_zip({"[Content_Types].xml": b"<Types/>"})
    assert walk_content(make_zip({"a.xlsx": workbook})) == ({"in/a.xlsx": workbook}, {})


@pytest.mark.parametrize("kind", ARCHIVERS)
def test_walker_excludes_members_by_predicate(walk_content, kind):
    content = ARCHIVERS[kind]({"README": b"\x1f\x8b corrupt", "a": b"A"})
    result = walk_content(content, get_skip_reason=lambda name, location: "manual" * (name == "README"))
    assert result == ({"in/a": b"A"}, {"in/README": "excluded"})


@pytest.mark.parametrize("kind", ARCHIVERS)
def test_walker_salvages_and_reports_any_truncation(walk_content, kind):
    content, rng = ARCHIVERS[kind](FILES), random.Random(0)
    for fraction in (rng.uniform(0.1, 0.9) for _ in range(8)):
        contents, statuses = walk_content(content[: int(len(content) * fraction)])
        assert statuses == {"in": "truncated"}
        assert len(contents) >= fraction * len(FILES) - 12
        assert all(FILES[name.removeprefix("in/")].startswith(data) for name, data in contents.items())


def test_walker_reports_tar_truncated_between_members(walk_content):
    assert walk_content(make_tar({"a": b"A", "b": b"B"})[:1024]) == ({"in/a": b"A"}, {"in": "truncated"})


def test_walker_limits_nesting_and_buffering(walk_content, monkeypatch):
    content = b"text"
    for _ in range(8):
        content = gzip.compress(content)
    assert walk_content(content) == ({}, {"in": "unreadable"})
    monkeypatch.setattr(archives, "MAX_BUFFERED_BYTES", 1000)
    content = make_tar({"large.zip": make_zip(FILES), "a": b"A"})
    assert walk_content(content) == ({"in/a": b"A"}, {"in/large.zip": "unreadable"})


def test_size_limit_applies_to_walker_and_entry(walk_content, tmp_path, small_limit):
    bomb = gzip.compress(gzip.compress(b"a" * 1_000_000) * 1000)
    contents, statuses = walk_content(make_zip({"a": b"A", "bomb": bomb}))
    assert (contents["in/a"], statuses) == (b"A", {"in/bomb": "oversized"})
    assert len(contents["in/bomb"]) < 2_000_000
    with pytest.raises(VocabkitError, match=r"input/bomb.*200"):
        read_entry(list_entries(tmp_path / "input")[1])


def test_list_entries_reads_directory_and_zip_alike(tmp_path):
    inner = make_zip({"META/c.gz": gzip.compress(b"C"), "__MACOSX/._c": b""})
    files = {"b.txt": b"B", "a-meta.nlm": inner}
    (tmp_path / "release.zip").write_bytes(make_zip(files))
    (tmp_path / "release").mkdir()
    for name, content in (files | {".hidden": b""}).items():
        (tmp_path / "release" / name).write_bytes(content)
    for root in (tmp_path / "release", tmp_path / "release.zip"):
        entries = list_entries(root, (".zip", "-meta.nlm"))
        assert [entry.path for entry in entries] == [root / "a-meta.nlm/META/c.gz", root / "b.txt"]
        assert [read_entry(entry) for entry in entries * 2] == [b"C", b"B"] * 2


def test_list_entries_rejects_truncated_zip_and_too_many_files(tmp_path, monkeypatch):
    (path := tmp_path / "release.zip").write_bytes(make_zip(FILES)[:-50])
    with pytest.raises(VocabkitError, match=r"release\.zip"):
        list_entries(path)
    path.write_bytes(make_zip(FILES))
    monkeypatch.setattr(archives, "MAX_LISTED_FILES", 39)
    with pytest.raises(VocabkitError, match=r"release\.zip.*39"):
        list_entries(path)


def test_corrupt_entry_error_names_file(tmp_path):
    content = make_zip({"a": b"original", "b.gz": gzip.compress(FILES["0.txt"])[:-30]}, zipfile.ZIP_STORED)
    (tmp_path / "release.zip").write_bytes(content.replace(b"original", b"modified"))
    for entry in list_entries(tmp_path / "release.zip"):
        with pytest.raises(VocabkitError, match=r"release\.zip"):
            read_entry(entry)


def test_find_siblings_searches_given_directories(tmp_path):
    for name in ("terms/names.csv", "terms/types.csv", "terms/notes.txt", "maps/codes.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    known, pattern = [FileEntry.from_path(tmp_path / "terms/names.csv")], re.compile(r".*\.csv")
    assert [entry.path.name for entry in find_siblings(known, pattern)] == ["types.csv"]
    assert [entry.path.name for entry in find_siblings(known, pattern, ["../*"])] == [
        "codes.csv",
        "types.csv",
    ]


def test_concatenate_entries_joins_compressed_parts(tmp_path):
    content = "µ".encode() * 100_000
    parts = {"a.aa.gz": gzip.compress(content[:70_001]), "a.ab": content[70_001:]}
    (tmp_path / "release.zip").write_bytes(make_zip(parts))
    assert read_entry(concatenate_entries(list_entries(tmp_path / "release.zip"))) == content
