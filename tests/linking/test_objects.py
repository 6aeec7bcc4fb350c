"""Glossaries, examples, mentions, notes and models that are passed as objects."""

import os
import pickle

import datasets
import msgspec
import pandas
import pytest
from transformers import AutoModel

from vocabkit.errors import VocabkitError
from vocabkit.linking import Linker, index, link
from vocabkit.terminology import read_terminology


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("id"),
        lambda frame: frame.to_dict("list"),
        lambda frame: iter(frame.to_dict("records")),
        datasets.Dataset.from_pandas,
        lambda frame: datasets.DatasetDict(train=datasets.Dataset.from_pandas(frame)),
    ],
)
def test_table_in_memory_equals_its_file(glossary, convert):
    terminology = read_terminology(convert(pandas.read_csv(glossary)))
    assert terminology.concepts == read_terminology([str(glossary)]).concepts
    assert not terminology.files


def test_list_of_strings_holds_terms_unless_it_names_files(tmp_path):
    terms = ["Anemia, sickle cell", "E.coli", "mg/dL", "Ménière disease", "HTN; benign"]
    (tmp_path / "terms.txt").write_text("\n".join(terms), "utf-8")
    assert read_terminology(terms).concepts == read_terminology(tmp_path / "terms.txt").concepts
    with pytest.raises(VocabkitError, match=r"missing\.obo"):
        read_terminology(["missing.obo"])


def test_loaded_model_is_stored_in_the_index(model, glossary, tmp_path):
    arguments = (AutoModel.from_pretrained(model), pandas.read_csv(glossary), tmp_path / "index")
    examples = [{"mention": "podagra", "code": "T:10"}]
    result = index(*arguments, examples=examples)
    assert os.fspath(result) == str(tmp_path / "index")
    assert index(*arguments, examples=examples) == result
    with pytest.raises(VocabkitError, match="examples"):
        index(*arguments, examples=[{"mention": "wheeze", "code": "T:17"}])
    result = index(*arguments, examples=examples, force=True)
    assert link(pickle.loads(pickle.dumps(result)), ["podagra"]).to_records()[0]["concept_id"] == "T:10"
    assert str(tmp_path) not in (tmp_path / "index" / "manifest.json").read_text()
    moved_directory = (tmp_path / "index").rename(tmp_path / "moved")
    assert Linker.load(moved_directory).link("Asthma")[0].concept_id == "T:17"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
def test_result_is_the_same_table_with_and_without_files(linker, tmp_path, suffix):
    frame = pandas.DataFrame({"Mention": ["Gout", "=zzz <b>"], "confidence": ["high", ""]})
    frame.to_csv(tmp_path / "mentions.csv", index=False)
    result = link(linker, frame, runners_up=1)
    written = link(linker, tmp_path / "mentions.csv", tmp_path / f"links{suffix}", runners_up=1)
    assert written.to_records() == result.to_records()
    assert list(result.to_pandas().columns[:3]) == ["Mention", "input_confidence", "concept_id"]
    assert "&lt;b&gt;" in written._repr_html_()
    assert msgspec.to_builtins(result) == {"output": None, "mentions": 2, "coded": written.coded}
    assert link(linker, frame, tmp_path / f"copy{suffix}", runners_up=1).output.read_bytes() == (
        written.output.read_bytes()
    )


@pytest.mark.parametrize("notes", [["No gout."], pandas.DataFrame({"id": [1], "text": ["No gout."]})])
def test_notes_in_memory_give_the_assertion(linker, notes):
    [record] = link(linker, [{"id": 1, "start": 3, "end": 7}], notes=notes).to_records()
    assert (record["concept_id"], record["assertion"]) == ("T:10", "negated")


@pytest.mark.parametrize("parameter", ["index", "mentions", "notes", "output"])
def test_link_names_the_parameter_with_a_wrong_type(linker, parameter):
    with pytest.raises(VocabkitError, match=f"^{parameter}"):
        link(**{"index": linker, "mentions": ["gout"], parameter: 7})


@pytest.mark.parametrize("parameter", ["model", "glossary", "examples", "output", "reuse"])
def test_index_names_the_parameter_with_a_wrong_type(model, tmp_path, parameter):
    with pytest.raises(VocabkitError, match=f"^{parameter}"):
        index(**{"model": model, "glossary": ["gout"], "output": tmp_path / "index", parameter: 7})
