"""Every model family, and vocabularies with phrases, give in stock `transformers` what they gave the run."""

import pytest
import torch
import transformers

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.finetune.data.examples import SingleText
from vocabkit.finetune.metrics.cases import read_cases
from vocabkit.finetune.model import training
from vocabkit.finetune.model.tokenization import ExampleTokenizer
from vocabkit.models.encoder import load_encoder
from vocabkit.tokenization.editing import add_pieces

pytestmark = pytest.mark.slow

QUICK = FinetuneSettings(epochs=1, learning_rate=1e-2, max_length=48)
PAIRS = [("The pain in the chest eased.", "It was mild.", "yes"), ("No fever.", "The dose was low.", "no")]
WORDS = ["Pain", "in", "the", "chest", ",", "nephritis"]
TAGGED = [(WORDS, ["B-X", "I-X", "I-X", "I-X", "O", "B-X"])]


def load_with_transformers(kind, run):
    model, loading = kind.from_pretrained(run / "model", output_loading_info=True)
    assert not loading["missing_keys"]
    return model, transformers.AutoTokenizer.from_pretrained(run / "model")


def check_both_heads(initial_model, directory):
    finetune("classify", {"train": PAIRS, "dev": PAIRS}, directory / "pairs", QUICK, model=initial_model)
    model, tokenizer = load_with_transformers(
        transformers.AutoModelForSequenceClassification, directory / "pairs"
    )
    for pair, case in zip(PAIRS, read_cases(directory / "pairs", "dev"), strict=True):
        logits = model(**tokenizer(*pair[:2], return_tensors="pt")).logits
        assert logits.softmax(-1).max().item() == pytest.approx(case.confidence, abs=1e-5)

    finetune("ner", {"train": TAGGED, "dev": TAGGED}, directory / "words", QUICK, model=initial_model)
    model, tokenizer = load_with_transformers(
        transformers.AutoModelForTokenClassification, directory / "words"
    )
    inputs = tokenizer(" " + " ".join(WORDS), return_tensors="pt")
    starts = [inputs.word_ids().index(word) for word in range(len(WORDS))]
    min_confidence = model(**inputs).logits[0, starts].softmax(-1).amax(-1).min().item()
    assert min_confidence == pytest.approx(read_cases(directory / "words", "dev")[0].confidence, abs=1e-5)


def test_finetune_matches_transformers_for_every_family(toy_model, family, tmp_path):
    check_both_heads(toy_model(family), tmp_path)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_phrase_tokens_are_kept_for_classifier_and_removed_for_tagger(toy_model, family, tmp_path):
    encoder = load_encoder(toy_model(family))
    old = len(encoder.vocabulary)
    vocabulary = add_pieces(encoder.vocabulary, ["in the"])
    encoder.replace_vocabulary(vocabulary, [[min(n, old - 1)] for n in range(len(vocabulary))])
    (tmp_path / "initial_model").mkdir()
    encoder.save(tmp_path / "initial_model")
    check_both_heads(tmp_path / "initial_model", tmp_path)
    phrase = vocabulary.piece_ids["in the"]
    tokenizers = [
        transformers.AutoTokenizer.from_pretrained(tmp_path / run / "model") for run in ("pairs", "words")
    ]
    assert [phrase in item("pain in the chest").input_ids for item in tokenizers] == [True, False]

    # The window holds more words than tokens.
    text = SingleText("1", "g", "a" + " in the" * 12, "")
    tokenizer = ExampleTokenizer(vocabulary, FinetuneSettings(max_length=16), [])
    [row] = tokenizer.encode_joined([text])
    assert (row.sequences[0].ids.count(phrase), tokenizer.truncated.total) == (12, 0)


def test_save_omits_untrained_pooler(toy_model, tmp_path):
    pairs = [(first, second, 1 if label == "yes" else 0) for first, second, label in PAIRS]
    settings = FinetuneSettings(epochs=1, max_length=48, architecture="compaggr")
    finetune("rqe", {"train": pairs, "dev": pairs}, tmp_path / "run", settings, model=toy_model("roberta"))
    missing = transformers.AutoModel.from_pretrained(tmp_path / "run/model", output_loading_info=True)[1]
    assert set(missing["missing_keys"]) == {"pooler.dense.weight", "pooler.dense.bias"}


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_training_lowers_loss(toy_model, tmp_path, precision, capsys):
    settings = FinetuneSettings(epochs=8, learning_rate=1e-2, max_length=48, precision=precision, dropout=0.0)
    result = finetune(
        "classify", {"train": PAIRS, "dev": PAIRS}, tmp_path / "run", settings, model=toy_model()
    )
    assert result.training["epoch_losses"][-1] < result.training["epoch_losses"][0]
    assert f"in {precision}" in capsys.readouterr().err


def test_out_of_memory_error_names_batch_size(toy_model, tmp_path, monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(training, "train_network", raise_out_of_memory)
    with pytest.raises(VocabkitError, match="batch_size"):
        finetune("classify", {"train": PAIRS, "dev": PAIRS}, tmp_path / "run", QUICK, model=toy_model())
    assert not (tmp_path / "run").exists()
