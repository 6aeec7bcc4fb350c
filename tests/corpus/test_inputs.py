import pytest

from vocabkit.corpus import SplitSettings, input_paths, open_corpus, split
from vocabkit.corpus.shards import read_entries
from vocabkit.errors import VocabkitError

FAST = SplitSettings(splitter="fast")
TEXTS = ["Ann Secret fell. She is well.", "BP 120/80"]
DOCUMENTS = [["Ann Secret fell.", "She is well."], ["BP 120/80"]]


def read_documents(source):
    with open_corpus(source) as corpus:
        return list(corpus.documents("all"))


@pytest.mark.slow
def test_open_corpus_reads_every_container():
    import datasets
    import pandas

    frame = pandas.DataFrame({"Note ID": [1, 2, 3], "Text": [*TEXTS, None], "seen": pandas.Timestamp(0)})
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1]})
    for source in (
        *(TEXTS, iter(TEXTS), [{"text": text} for text in TEXTS], DOCUMENTS),
        *(frame, frame["Text"], frame["Text"].to_numpy(), pandas.DataFrame({"title": TEXTS})),
        pandas.DataFrame({"story": TEXTS}),
        *(dataset, dataset["text"], dataset.to_iterable_dataset(), dataset.data.table),
    ):
        assert input_paths(source) == []
        assert read_documents(source) == DOCUMENTS


def test_split_keeps_row_ids_and_identifies_job_by_content(tmp_path):
    rows = [{"id": number, "story": text} for number, text in enumerate(TEXTS)]
    settings = SplitSettings(splitter="fast", text_column="story")
    result = split(rows, tmp_path / "out", settings)
    assert split(iter(rows), tmp_path / "out", settings) == result
    entries = read_entries(tmp_path / "out" / "train-00000.txt.gz")
    assert [(entry.id, entry.source) for entry in entries][1] == ("1", "the texts, line 2")
    with pytest.raises(VocabkitError, match=r"/out: .*\btext\b"):
        split(rows[:1], tmp_path / "out", settings)


def test_path_strings_are_not_read_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my notes").write_text("One.")
    for source in ("my notes", ["my notes"], iter([tmp_path / "my notes"])):
        assert read_documents(source) == [["One."]]
    for missing in (["pmc"], ["no notes"], ["my notes", "your notes"], ["old data/a b.txt", "c d.csv"]):
        with pytest.raises(VocabkitError, match="|".join(missing)):
            read_documents(missing)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (TEXTS[0], "input 1 "),
        (TEXTS[0] * 400, "input 1 "),
        ([__file__, TEXTS[0]], "input 2 "),
        ([TEXTS[0], 3], "row 2: .* int"),
        ([{"story": TEXTS[0], TEXTS[0]: 1}], r"story, \.\.\..*text_column"),
        ([{"text": {"inner": TEXTS[0]}}], "line 1"),
        ({"train": TEXTS}, "dict"),
        ([TEXTS[0].encode()], "bytes"),
        (7, "int"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_errors_do_not_quote_text(source, reason, tmp_path):
    with pytest.raises(VocabkitError, match=reason) as error:
        split(source, tmp_path / "out", FAST)
    assert "Secret" not in str(error.value)
    assert not (tmp_path / "out").exists()
