"""The probe on every tokenizer family, and on tokens that span words."""

import math

import pytest
import torch
import transformers

from vocabkit.corpus import open_corpus
from vocabkit.embeddings import ProbeSettings, probe
from vocabkit.errors import VocabkitError
from vocabkit.evaluation.probe import compute_length_bits
from vocabkit.evaluation.probe_sample import ProbeSample
from vocabkit.models.encoder import load_encoder
from vocabkit.resources import RESOURCES
from vocabkit.tokenization.editing import add_pieces, find_new_ids
from vocabkit.vocab import load_vocabulary

pytestmark = pytest.mark.slow

SETTINGS = ProbeSettings(words=25, corpus_words=600)
PHRASES = ["of the", "in the", "with a", "patients with", "we found"]


@pytest.fixture(scope="module")
def articles(run_cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("probe") / "corpus"
    run_cli("split", RESOURCES / "sample" / "articles", "-o", directory, "--splitter", "fast", "--workers", 1)
    return directory


def add_phrase_tokens(model, directory):
    encoder = load_encoder(model)
    old = encoder.vocabulary
    new = add_pieces(old, PHRASES)
    added = find_new_ids(new, old)
    encoder.replace_vocabulary(new, [[] if i in added else [i] for i in range(len(new))])
    encoder.save(directory)
    return directory


def create_sample(corpus, models, settings=SETTINGS):
    with open_corpus(corpus) as opened:
        return ProbeSample(opened, [load_vocabulary(model) for model in models], 126, settings)


@torch.no_grad()
def compute_reference_bits(directory, tokenization, sample):
    """The same code, one token at a time, from stock `transformers`."""
    model = transformers.AutoModelForMaskedLM.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    nats = 0.0
    for sentence, column in sample.positions:
        words = tokenization[sentence]
        for step, target_id in enumerate(words[column]):
            input_ids = [
                tokenizer.mask_token_id if sample.mask[sentence, number] and position >= step else token
                for number, word in enumerate(words)
                for position, token in enumerate(word)
            ]
            logits = model(
                torch.tensor([[tokenizer.cls_token_id, *input_ids, tokenizer.sep_token_id]])
            ).logits
            nats -= logits[0, 1 + sum(map(len, words[:column])) + step].log_softmax(0)[target_id].item()
    return nats / math.log(2) + compute_length_bits(tokenization, sample).sum()


def test_probe_matches_transformers(toy_model, family, articles):
    model = toy_model(family)
    result, sample = probe([model], articles, SETTINGS), create_sample(articles, [model])
    expected = compute_reference_bits(model, sample.tokenizations[0], sample) / result.characters
    assert result.models[0].bits_per_character.value == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
def test_phrase_tokens_mask_same_characters_in_both_models(toy_model, kind, articles, tmp_path):
    models = [toy_model(kind), add_phrase_tokens(toy_model(kind), tmp_path)]
    settings, phrases = ProbeSettings(words=120), {phrase.replace(" ", "") for phrase in PHRASES}
    sample, vocabularies = (
        create_sample(articles, models, settings),
        [load_vocabulary(model) for model in models],
    )
    old, new = (
        [
            "".join(map(vocabulary.text, ids)).replace(" ", "").lower()
            for ids in sample.get_masked_words(tokenization)
        ]
        for vocabulary, tokenization in zip(vocabularies, sample.tokenizations, strict=True)
    )
    assert old == new and phrases & set(new)
    assert [*map(len, new)] == sample.character_counts.tolist()

    result = probe(models, articles, settings)
    assert result.models[1].changed_difference.count == sum(text in phrases for text in new)
    assert result.models[1].new_token_share.value > 0 and result.models[1].drift.value > 0


def test_probe_warns_about_mixed_families(toy_model, articles, capsys):
    result = probe([toy_model("bert"), toy_model("roberta")], articles, SETTINGS)
    characters = [[count for _, count in model.document_sums] for model in result.models]
    assert characters[0] == characters[1]
    assert "WordPiece" in capsys.readouterr().err


@pytest.mark.parametrize("head", ["encoder", "reranker"])
def test_probe_rejects_model_without_trained_head(toy_model, articles, head):
    model = toy_model("bert", head)
    with pytest.raises(VocabkitError, match=model.name):
        probe([toy_model(), model], articles, SETTINGS)
