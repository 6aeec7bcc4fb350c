import pytest

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.errors import VocabkitError
from vocabkit.io.outputs import write_manifest
from vocabkit.report import report
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.vocab import BuildSettings, InjectSettings, build_vocab, inject, load_vocabulary

NOTES = [f"The patient had gastritis on day {day}. The fever fell." for day in range(40)]
OTHER_NOTES = [f"A child had nephritis for {count} weeks." for count in range(5)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("held_out")
    split(NOTES, directory / "corpus", SplitSettings(splitter="fast", validation_share=0.25))
    build_vocab(directory / "corpus", directory / "built", BuildSettings(size=400))
    return directory


@pytest.fixture(scope="module")
def validation_documents(directory):
    with open_corpus(directory / "corpus") as corpus:
        return [" ".join(document) for document in corpus.documents("validation")]


@pytest.mark.parametrize("vocab", ["built", "built/vocab.txt"])
def test_report_excludes_training_documents(directory, validation_documents, tmp_path, vocab):
    result = report([directory / vocab], directory / "corpus", tmp_path / "page.html")
    assert (result.held_out_documents, result.corpus_documents) == (len(validation_documents), len(NOTES))
    token_count = sum(map(len, load_vocabulary(directory / vocab).encode(validation_documents)))
    word_count = len(" ".join(validation_documents).split())
    assert result.vocabularies[0].tokens_per_word == pytest.approx(token_count / word_count)


def test_report_excludes_training_documents_of_base_from_another_corpus(
    directory, validation_documents, tmp_path
):
    inject(directory / "built", tmp_path / "injected", InjectSettings(morphemes=0))
    result = report([tmp_path / "injected"], NOTES + OTHER_NOTES, tmp_path / "page.html")
    assert result.held_out_documents == len(validation_documents) + len(OTHER_NOTES)


def test_report_uses_validation_part_for_output_without_record(directory, validation_documents, tmp_path):
    (tmp_path / "model").mkdir()
    save_vocabulary(load_vocabulary(directory / "built"), tmp_path / "model")
    write_manifest(tmp_path / "model", "model", {}, {}, {})
    result = report([tmp_path / "model"], directory / "corpus", tmp_path / "page.html")
    assert result.held_out_documents == len(validation_documents)


def test_report_excludes_training_documents_with_other_sentence_boundaries(
    directory, validation_documents, tmp_path
):
    (tmp_path / "notes.txt").write_text("\n\n".join(NOTES))
    split(tmp_path / "notes.txt", tmp_path / "corpus", SplitSettings(splitter="fast", format="sentences"))
    result = report([directory / "built"], tmp_path / "corpus", tmp_path / "page.html")
    assert result.held_out_documents == len(validation_documents)


def test_report_rejects_corpus_without_held_out_documents(directory, validation_documents, tmp_path):
    training_notes = [note for note in NOTES if note not in validation_documents]
    with pytest.raises(VocabkitError, match="--corpus"):
        report([directory / "built"], training_notes, tmp_path / "page.html")
