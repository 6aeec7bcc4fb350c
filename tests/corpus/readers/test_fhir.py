"""Notes in FHIR resources."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.corpus import open_corpus, split
from vocabkit.corpus.readers import fhir


def encode_attachment(text, content_type="text/plain", encoding="utf-8"):
    return {"contentType": content_type, "data": base64.b64encode(text.encode(encoding)).decode()}


def create_note(*attachments, **fields):
    content = [{"attachment": attachment} for attachment in attachments]
    return {"resourceType": "DocumentReference", "content": content, **fields}


def create_bundle(resources):
    return {"resourceType": "Bundle", "entry": [{"resource": resource} for resource in resources]}


def split_file(directory, name, content):
    (directory / name).write_text(content)
    result = split(directory / name, directory / "out", {"splitter": "fast"}, workers=1)
    with open_corpus(result) as corpus:
        return result, sorted(corpus.documents("all"))


PDF = encode_attachment("%PDF-1.7", "application/pdf")
RESOURCES = [
    {"resourceType": "Patient", "id": "a", "text": {"div": "<div>A name.</div>"}},
    create_note(encode_attachment("Fever of 39 °C.", "Text/Plain; charset=ISO-8859-1", "latin-1")),
    create_note(PDF, encode_attachment("<p>No <b>rash</b>.</p>", "text/html")),
    create_note(encode_attachment("<p>Once.</p>", "text/html"), encode_attachment("Once.")),
    {
        "resourceType": "DiagnosticReport",
        "presentedForm": [encode_attachment(r"{\rtf1\b Clear.}", "text/rtf")],
    },
    {"resourceType": "DiagnosticReport", "conclusion": "Benign."},
    create_note(encode_attachment("Wrong chart."), status="entered-in-error"),
    create_note(encode_attachment("Wrong side."), docStatus="entered-in-error"),
    create_note(PDF),
    create_note({"contentType": "text/plain", "url": "Binary/1"}),
    create_note({"contentType": "text/plain", "data": "not base64!"}),
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.ndjson", "\r\n".join(map(json.dumps, RESOURCES))),
        ("bundle.json", json.dumps(create_bundle(RESOURCES), indent=2, sort_keys=True)),
        ("nested.json", json.dumps(create_bundle([create_bundle(RESOURCES)]))),
        ("array.json", json.dumps(RESOURCES)),
    ],
    ids=["ndjson", "bundle", "nested", "array"],
)
def test_notes_are_read_and_the_rest_is_reported(tmp_path, name, content):
    result, documents = split_file(tmp_path, name, content)
    assert documents == [["Benign."], ["Clear."], ["Fever of 39 °C."], ["No rash."], ["Once."]]
    assert (sorted(result.passed_over.values()), result.skipped) == ([1, 2, 2], 1)


def test_single_resource(tmp_path):
    assert split_file(tmp_path, "note.json", json.dumps(RESOURCES[2], indent=1))[1] == [["No rash."]]


def test_malformed_line_loses_only_itself(tmp_path):
    lines = [json.dumps(RESOURCES[2]), '{"resourceType": ', json.dumps(RESOURCES[3])]
    result, documents = split_file(tmp_path, "notes.ndjson", "\n".join(lines))
    assert len(documents) == 2
    assert "line 2" in result.first_skipped[0]


def test_flattened_export_is_a_table(tmp_path):
    row = {"resourceType": "DocumentReference", "text": "No cough."}
    assert split_file(tmp_path, "notes.jsonl", json.dumps(row))[1] == [["No cough."]]


@given(st.from_regex(r"[a-z][a-z\d-]{4,12}", fullmatch=True))
def test_every_form_of_subject_gives_one_patient(patient_id):
    forms = ("Patient/{}", "https://example.org/fhir/Patient/{}/_history/2", "urn:uuid:{}")
    notes = [fhir._Note(subject=fhir._Subject(form.format(patient_id))) for form in forms]
    assert {fhir._parse_note(None, note).patient_key for note in notes} == {fhir.hash_patient_id(patient_id)}
