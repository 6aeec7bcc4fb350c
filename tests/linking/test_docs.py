"""The examples of docs/linking.md, with a toy model, and entities as `predict` writes them."""

import csv
import re
from pathlib import Path

import pytest
from documented import blocks, commands_in

PAGE = (Path(__file__).parents[2] / "docs" / "linking.md").read_text("utf-8")
NOTES = {
    "a": "No edema, but asthma.\r\n\r\nFamily history of breast cancer\r\n\r\nKnown HTN. Gout is absent.",
    "b": "Marsh fever (MF) in her father. She has gout, and denies MF.",
}


@pytest.mark.slow
def test_documented_examples_run(run_cli, model, glossary, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    entities = [
        (key, *match.span(), "Disease", 0.9, match[0])
        for key, note in NOTES.items()
        for match in re.finditer("edema|asthma|breast cancer|HTN|[Gg]out|Marsh fever|MF", note)
    ]
    tables = {
        "terms.csv": [["term"], ["gout"]],
        "ours.csv": [["text", "code"], ["podagra", "T:10"]],
        "notes.csv": [["id", "text"], *NOTES.items()],
        "entities.csv": [["id", "start", "end", "label", "confidence", "text"], *entities],
    }
    for name, rows in tables.items():
        with open(name, "w", newline="") as file:
            csv.writer(file).writerows(rows)
    substitutions = {"sentence-transformers/all-MiniLM-L6-v2": model, "hp.obo": glossary}
    for _, *words in commands_in(PAGE):
        if words[0] != "predict":
            run_cli(*(substitutions.get(word, word) for word in words))
    for block in blocks(PAGE, "python"):
        exec(block, {})

    with open("linked.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    findings = [(row["id"], row["concept_name"]) for row in rows if row["assertion"] == "present"]
    assert findings == [("a", "Asthma"), ("a", "Hypertension"), ("b", "Gout")]
    stdout = capsys.readouterr().out
    assert "('T:4',) ('Marsh fever',)" in stdout and "[[('T:1', 0.9" in stdout
