import json
import math
import random
import string
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.embeddings import AdaptSettings, ProbeSettings, adapt, probe
from vocabkit.errors import VocabkitError
from vocabkit.evaluation.probe import compute_length_bits
from vocabkit.evaluation.probe_sample import ProbeSample
from vocabkit.models.loading import save_model
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.tokenization.vocabulary import Vocabulary

pytestmark = pytest.mark.slow

SETTINGS = ProbeSettings(words=80)
COMMON_WORDS = "the a patient had with and was of mild severe pain after fever it is gas"
WORDS = [*COMMON_WORDS.split() * 2, "gastritis", "arthritis", "myalgia"]


def write_model(directory, vocabulary, model_class=transformers.BertForMaskedLM, bias=None):
    transformers.set_seed(0)
    dimensions = {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
    }
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), max_position_embeddings=64, initializer_range=0.3, **dimensions
    )
    model = model_class(config)
    if decoder := model.get_output_embeddings():
        decoder.bias.data = torch.randn(len(vocabulary)) / 5 if bias is None else bias
    directory.mkdir(exist_ok=True)
    save_model(model, vocabulary, directory)
    return directory


def adapt_model(model, vocabulary, directory, *arguments, **options):
    (directory / "vocabulary").mkdir()
    save_vocabulary(vocabulary, directory / "vocabulary")
    return adapt(model, directory / "vocabulary", directory / "adapted", *arguments, **options).output


def write_corpus(directory, document_count, sentence_count, **settings):
    rng = random.Random(0)
    (directory / "texts").mkdir()
    for index in range(document_count):
        sentences = (f"The {' '.join(rng.choices(WORDS, k=9))} pain." for _ in range(sentence_count))
        (directory / "texts" / f"{index}.txt").write_text(" ".join(sentences))
    split(directory / "texts", directory / "corpus", SplitSettings(splitter="fast", **settings), workers=1)
    return directory / "corpus"


@pytest.fixture(scope="module")
def base():
    suffixes = [f"##{suffix}" for suffix in ("it", "is", *string.ascii_lowercase)]
    tokens = [*SPECIAL_TOKENS, "[unused0]", "[unused1]", ".", *COMMON_WORDS.split(), *string.ascii_lowercase]
    return Vocabulary(tuple(dict.fromkeys(tokens + suffixes)))


@pytest.fixture(scope="module")
def injected(base):
    """The base vocabulary, with new tokens in its unused slots and at its end."""
    slots = {"[unused0]": "##itis", "[unused1]": "gastr"}
    return replace(
        base, tokens=(*(slots.get(token, token) for token in base.tokens), "myalgia", "arthr", "zzz")
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory, base):
    return write_model(tmp_path_factory.mktemp("model"), base)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, model, injected):
    return adapt_model(model, injected, tmp_path_factory.mktemp("adapted"))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), 12, 25)


def create_sample(corpus, vocabularies):
    with open_corpus(corpus) as opened:
        return ProbeSample(opened, vocabularies, 62, SETTINGS)


def predict_unbatched(directory, tokenization, sample):
    """(sentence, column, step) -> the target_id and the logits, from reference `transformers`, one by one."""
    reference = transformers.AutoModelForMaskedLM.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    predictions = {}
    for sentence, column in zip(*np.nonzero(sample.mask), strict=True):
        words = tokenization[sentence]
        for step, target_id in enumerate(words[column]):
            input_ids = [
                [
                    tokenizer.mask_token_id if masked and position >= step else token
                    for position, token in enumerate(word)
                ]
                for word, masked in zip(words, sample.mask[sentence], strict=False)
            ]
            sequence = [
                tokenizer.cls_token_id,
                *(token for word in input_ids for token in word),
                tokenizer.sep_token_id,
            ]
            logits = reference(torch.tensor([sequence])).logits[0, 1 + sum(map(len, words[:column])) + step]
            predictions[sentence, column, step] = target_id, logits.detach()
    return predictions


def test_metrics_match_unbatched_transformers(model, adapted, base, injected, corpus):
    result, sample = probe([model, adapted], corpus, SETTINGS), create_sample(corpus, [base, injected])
    old, new = (
        predict_unbatched(*pair, sample) for pair in zip([model, adapted], sample.tokenizations, strict=True)
    )
    for report, predictions, tokens in zip(result.models, [old, new], sample.tokenizations, strict=True):
        bits = -sum(
            logits.log_softmax(0)[target_id] for target_id, logits in predictions.values()
        ) / math.log(2)
        expected = (float(bits) + compute_length_bits(tokens, sample).sum()) / result.characters
        assert report.bits_per_character.value == pytest.approx(expected, rel=1e-4)
        assert np.divide(*np.sum(report.document_sums, axis=0)) == pytest.approx(expected, rel=1e-4)
        assert report.bits_per_character.low < expected < report.bits_per_character.high

    shared = [token_id for token, token_id in base.ids.items() if token in injected.ids]
    changed = np.zeros_like(sample.mask)
    for row, *words in zip(changed, *sample.tokenizations, strict=True):
        row[: len(words[0])] = [len(one) != len(other) for one, other in zip(*words, strict=True)]
    drifts = []
    for key in old:
        if changed[key[0]].any() and not changed[key[0]][sample.mask[key[0]]].any():
            p, q = (predictions[key][1][shared].log_softmax(0) for predictions in (old, new))
            drifts.append(float((p.exp() * (p - q)).sum()))
    report = result.models[1]
    assert report.drift.count == len(drifts) > 0
    assert report.drift.value == pytest.approx(np.mean(drifts), rel=1e-3)
    mass = np.mean([1 - float(logits.softmax(0)[shared].sum()) for _, logits in new.values()])
    assert report.new_token_probability.value == pytest.approx(mass, rel=1e-3)
    assert report.new_token_share.value == pytest.approx(np.mean([a not in shared for a, _ in new.values()]))
    assert report.changed_bits_per_character.count == changed[sample.mask].sum()
    assert report.changed_difference.count + report.unchanged_difference.count == result.words


def test_length_bits_satisfy_kraft_inequality(base, corpus):
    sample = create_sample(corpus, [base])
    lengths = map(len, sample.get_masked_words(sample.tokenizations[0]))
    costs = dict(zip(lengths, compute_length_bits(sample.tokenizations[0], sample), strict=True))
    assert len(costs) > 2 and 0.9 < sum(2**-bits for bits in costs.values()) <= 1
    assert costs[1] == min(costs.values())


def test_metrics_do_not_depend_on_token_ids(model, base, corpus, tmp_path):
    shuffled = adapt_model(model, replace(base, tokens=base.tokens[::-1]), tmp_path)
    report = probe([model, shuffled], corpus, SETTINGS).models[1]
    assert report.difference.value == pytest.approx(0, abs=1e-5)
    assert report.drift is report.changed_difference is report.new_token_share is None


def test_score_does_not_depend_on_other_models(model, adapted, corpus):
    alone, together = probe([adapted], corpus, SETTINGS), probe([model, adapted], corpus, SETTINGS)
    assert alone.models[0].document_sums == together.models[1].document_sums
    assert probe([adapted], corpus, ProbeSettings(words=80, seed=1)) != alone


def test_unknown_words_are_not_masked(model, base, corpus, tmp_path):
    incomplete = replace(base, tokens=tuple(token for token in base.tokens if token != "##y"))
    directory = adapt_model(model, incomplete, tmp_path, AdaptSettings(init="keep"))
    whole, result = probe([model], corpus), probe([model, directory], corpus)
    assert result.unknown_words == whole.words - result.words > 0
    assert result.models[1].changed_bits_per_character is None


def test_large_validation_part_is_selected(model, corpus, tmp_path):
    large = write_corpus(tmp_path, 70, 40, validation_share=0.5)
    assert probe([model], large, SETTINGS).part == "validation"
    assert probe([model], large, ProbeSettings(words=80, part="all")).part == "all"
    assert probe([model], corpus, SETTINGS).part == "all"


def test_training_part_of_model_is_not_probed(model, injected, tmp_path):
    small = write_corpus(tmp_path, 12, 25, validation_share=0.3)
    trained = adapt_model(model, injected, tmp_path, AdaptSettings(init="subpiece"), corpus=small)
    assert probe([model], small, SETTINGS).part == "all"
    assert probe([model, trained], small, SETTINGS).part == "validation"


def test_single_document_has_no_interval_or_validation_part(model, tmp_path):
    single = write_corpus(tmp_path, 1, 10)
    assert probe([model], single).models[0].bits_per_character.low is None
    with pytest.raises(VocabkitError, match="'validation'"):
        probe([model], single, ProbeSettings(part="validation"))


def test_probe_rejects_missing_head_and_corrupt_weights(tmp_path, base, corpus):
    headless = write_model(tmp_path / "headless", base, transformers.BertModel)
    corrupt = write_model(tmp_path / "corrupt", base, bias=torch.full([len(base)], math.nan))
    for directory in (headless, corrupt):
        with pytest.raises(VocabkitError, match=f"{directory.name}:"):
            probe([directory], corpus, SETTINGS)


def test_command_prints_probe_result(run_cli, model, adapted, corpus):
    command = ["probe", model, adapted, "--corpus", corpus, "--set", "words=80"]
    result = json.loads(run_cli(*command, "--json").stdout)
    stdout = run_cli(*command).stdout
    assert f"{result['models'][1]['drift']['value']:.4f}" in stdout
    assert "the whole corpus" in stdout and "words tokenized differently" in stdout
