"""Hub data sets and Python objects as corpora."""

import io
import json
import os

import pyarrow
import pytest
from hub_server import hub_server  # noqa: F401
from pyarrow import parquet

from vocabkit import VocabkitError
from vocabkit.corpus import input_paths, open_corpus, split
from vocabkit.io.manifests import MANIFEST_FILE
from vocabkit.study.inputs import _parse_named_path, fingerprint_corpus

ROWS = [{"id": "a", "text": "The fever fell. She went home."}, {"id": "b", "text": "No rash."}]
DOCUMENTS = [["No rash."], ["The fever fell.", "She went home."]]


def read_documents(sources):
    with open_corpus(sources) as corpus:
        return sorted(corpus.documents("all"))


def test_command_line_reads_only_the_training_split(hub_server, run_cli, tmp_path):  # noqa: F811
    url = hub_server.add_dataset("org/notes", {"train.jsonl": ROWS, "test.jsonl": [{"text": "Held out."}]})
    for _ in range(2):  # the second run finds the finished job
        run_cli("split", url, "-o", tmp_path / "out", "--splitter", "fast", "--workers", 1)
    assert read_documents(tmp_path / "out") == DOCUMENTS
    run_cli("build-vocab", url, "-o", tmp_path / "vocab", "--set", "size=300")


def test_parquet_is_mixed_with_a_local_file(hub_server, tmp_path):  # noqa: F811
    parquet.write_table(pyarrow.Table.from_pylist(ROWS[:1]), buffer := io.BytesIO())
    url = hub_server.add_dataset("org/notes", {"data/train-00000-of-00001.parquet": buffer.getvalue()})
    (path := tmp_path / "notes.txt").write_text("No rash.")
    assert input_paths([url, path]) == [path]
    assert read_documents([url, path]) == DOCUMENTS


@pytest.mark.parametrize(
    "files",
    [
        {"train.jsonl": [{"label": 1, "score": 2}]},
        {"test.jsonl": ROWS, "validation.jsonl": ROWS},
        {"train-0.jsonl": ROWS, "train-1.jsonl": "{malformed"},
        {"train-0.jsonl": ROWS, "train-forbidden.jsonl": ROWS},
    ],
)
def test_failure_is_one_line_and_writes_nothing(hub_server, tmp_path, files):  # noqa: F811
    url = hub_server.add_dataset("org/notes", files)
    hub_server.failing_paths.add("train-forbidden.jsonl")
    with pytest.raises(VocabkitError, match=rf"^{url}[^\n]+\Z"):
        split(url, tmp_path / "out", {"splitter": "fast"})
    assert not (tmp_path / "out").exists()


def test_study_keeps_the_url():
    url = "hf://datasets/org/notes@v1"
    assert _parse_named_path(f"general={url}", ["general"]) == ("general", url)
    assert fingerprint_corpus([url]) != fingerprint_corpus([f"{url}.1"])


def test_result_is_a_corpus_whose_path_is_not_stored(tmp_path):
    for _ in range(2):
        result = split(ROWS, tmp_path / "out", {"splitter": "fast"}, workers=1)
        assert os.fspath(result) == str(tmp_path / "out")
        assert read_documents(result) == read_documents([result]) == DOCUMENTS
    stored = json.loads((tmp_path / "out" / MANIFEST_FILE).read_text())
    assert str(tmp_path) not in json.dumps(stored["results"])


@pytest.mark.parametrize("value", [None, 3, b"notes", [1, 2], {"text": ["No rash."]}])
def test_wrong_type_names_the_parameter(tmp_path, value):
    with pytest.raises(VocabkitError, match=r"^inputs: "):
        split(value, tmp_path / "out")
    with pytest.raises(VocabkitError, match=r"^corpus sources: "):
        read_documents(value)
