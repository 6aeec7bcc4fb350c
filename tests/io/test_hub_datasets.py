"""`load_hub_dataset` against a loopback server."""

import pytest
from hub_server import hub_server  # noqa: F401

from vocabkit import VocabkitError
from vocabkit.io.hub import load_hub_dataset

CARD = """---
configs:
- {config_name: en, data_files: en.jsonl}
- {config_name: de, data_files: de.jsonl}
---
"""
FILES = {"README.md": CARD, "en.jsonl": [{"text": "Fever."}], "de.jsonl": [{"text": "Fieber."}]}


@pytest.mark.parametrize("streaming", [True, False])
def test_splits_are_returned_by_name(hub_server, streaming):  # noqa: F811
    rows = {"train": [{"text": "No rash."}], "test": [{"text": "No cough."}]}
    url = hub_server.add_dataset("org/notes", {f"data/{name}.jsonl": rows[name] for name in rows})
    splits = load_hub_dataset(url, streaming=streaming)
    assert {name: list(dataset) for name, dataset in splits.items()} == rows


def test_revision_and_config_are_selected(hub_server):  # noqa: F811
    url = hub_server.add_dataset("org/notes", FILES)
    hub_server.add_dataset("org/notes", FILES | {"de.jsonl": [{"text": "Husten."}]}, revision="v1")
    assert list(load_hub_dataset(f"{url}@v1/de", streaming=True)["train"]) == [{"text": "Husten."}]


@pytest.mark.parametrize("name", ["org/absent", "org/notes@absent/en", "org/notes/fr", "org/notes", "org"])
def test_failure_is_one_line_with_the_url(hub_server, name):  # noqa: F811
    hub_server.add_dataset("org/notes", FILES)
    with pytest.raises(VocabkitError, match=rf"^hf://datasets/{name}: [^\n]+\Z"):
        load_hub_dataset(f"hf://datasets/{name}", streaming=True)
