import json
from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file

from vocabkit.embeddings import AdaptSettings, ProbeSettings, adapt, probe
from vocabkit.errors import VocabkitError
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.tokenization.vocabulary import Vocabulary

EMBEDDINGS, BIASES = "bert.embeddings.word_embeddings.weight", "cls.predictions.bias"
NEW_TOKENS = ["##itis", "gastr", "myalgia", "arthr", "zzz"]


def load_weights(directory):
    return load_file(directory / "model.safetensors")


def load_complete_model(class_name, directory):
    loaded, report = getattr(transformers, class_name).from_pretrained(directory, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    return loaded


@pytest.fixture
def run_adapt(model, injected, save_vocabulary, tmp_path):
    def run(init=None, *, model=model, vocabulary=injected, corpus=None, name="out", **settings):
        settings = AdaptSettings(init=init, **settings)
        return adapt(model, save_vocabulary(vocabulary), tmp_path / name, settings, corpus=corpus)

    return run


@pytest.mark.parametrize("init", ["keep", "mean", "subpiece", "distill"])
@pytest.mark.slow
def test_adapt_resizes_weights_and_preserves_old_rows(run_adapt, model, base, injected, corpus, init):
    directory = run_adapt(init, corpus=corpus).output
    load_complete_model("AutoModel", directory)
    for class_name in ("BertForPreTraining", "BertForMaskedLM"):
        loaded = load_complete_model(class_name, directory)
        decoder = loaded.get_output_embeddings()
        assert decoder.weight is loaded.get_input_embeddings().weight
        assert len(decoder.weight) == len(decoder.bias) == loaded.config.vocab_size == len(base) + 3
    new_ids = [injected.ids[token] for token in NEW_TOKENS]
    recorded = json.loads((directory / "new_tokens.json").read_text())
    assert recorded == {"format_version": 1, "ids": new_ids, "rate_share": 1.0}

    before, after = load_weights(model), load_weights(directory)
    assert before.keys() == after.keys()
    old_ids = [token_id for token_id in range(len(base)) if token_id not in new_ids]
    for name in before:
        part = old_ids if name in (EMBEDDINGS, BIASES) else slice(None)
        assert torch.equal(before[name][part], after[name][part]), name
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    assert tokenizer.tokenize("Gastritis") == ["gastr", "##itis"]


def test_subpiece_averages_continuation_pieces(run_adapt, model, base, injected):
    result = run_adapt()
    assert result.init == "subpiece" and not result.calibrated
    old, new = load_weights(model)[EMBEDDINGS], load_weights(result.output)[EMBEDDINGS]
    for token, pieces in {"##itis": ["##it", "##is"], "gastr": ["gas", "##t", "##r"]}.items():
        assert torch.allclose(new[injected.ids[token]], old[[base.ids[piece] for piece in pieces]].mean(0))


def test_mean_averages_regular_embeddings(run_adapt, model, base):
    mean = load_weights(model)[EMBEDDINGS][base.ids["."] :].mean(0)
    assert torch.allclose(load_weights(run_adapt("mean").output)[EMBEDDINGS][-3:], mean.expand(3, -1))


def test_keep_preserves_slots_and_averages_new_biases(run_adapt, model, base):
    before, after = load_weights(model), load_weights(run_adapt("keep").output)
    assert torch.equal(after[EMBEDDINGS][: len(base)], before[EMBEDDINGS])
    assert not torch.equal(after[EMBEDDINGS][-1], after[EMBEDDINGS][-2])
    assert after[BIASES][-3:].tolist() == pytest.approx([before[BIASES].mean().item()] * 3, abs=0.05)


@pytest.mark.slow
def test_unseen_token_is_reported_and_trained_on_synthetic_text(run_adapt, corpus):
    result = run_adapt(corpus=corpus)
    assert (result.init, result.fallback_tokens) == ("distill", ("zzz",))
    distilled, averaged = (
        load_weights(result.output)[EMBEDDINGS],
        load_weights(run_adapt(name="guess").output)[EMBEDDINGS],
    )
    assert not torch.equal(distilled[-1], averaged[-1]) and not torch.equal(distilled[-2], averaged[-2])
    assert json.loads((result.output / "manifest.json").read_text())["results"]["fallback_tokens"] == ["zzz"]


@pytest.mark.slow
def test_corpus_without_new_tokens_uses_builtin_check(run_adapt, make_corpus):
    result = run_adapt(corpus=make_corpus([["The patient had a mild fever."]]))
    assert list(result.fallback_tokens) == NEW_TOKENS and result.check.text == "built-in"
    assert load_weights(result.output)[BIASES].isfinite().all()


@pytest.mark.slow
def test_seed_determines_weights_and_global_rng_is_unchanged(run_adapt, corpus):
    state = torch.get_rng_state()
    runs = [run_adapt(corpus=corpus, seed=seed, name=str(name)) for name, seed in enumerate([1, 1, 2])]
    first, repeated, other = ((run.output / "model.safetensors").read_bytes() for run in runs)
    assert first == repeated != other
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("init", ["mean", "subpiece", "distill"])
@pytest.mark.slow
def test_new_token_probability_matches_frequency(run_adapt, model, corpus, init):
    directory = run_adapt(init, corpus=corpus).output
    report = probe([model, directory], corpus, ProbeSettings(part="all")).models[1]
    assert 0.67 < report.new_token_probability.value / report.new_token_share.value < 1.5


@pytest.mark.slow
def test_adapt_accepts_unigram_vocabulary(run_adapt, model, injected, corpus):
    unigram = replace(injected, segmenter="unigram", scores=(-1.0,) * len(injected))
    result = run_adapt(vocabulary=unigram, corpus=corpus)
    assert result.examples and result.new_tokens == len(NEW_TOKENS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(result.output)
    assert tokenizer("myalgia", add_special_tokens=False).input_ids == [injected.ids["myalgia"]]
    assert probe([model, result.output], corpus, ProbeSettings(words=200)).models[1].drift


@pytest.mark.slow
def test_shared_embeddings_follow_reordered_ids(run_adapt, model, base, injected, corpus):
    vocabulary = Vocabulary(tuple(token for token in reversed(injected.tokens) if token != "fever"))
    result = run_adapt(vocabulary=vocabulary, corpus=corpus)
    assert result.dropped_tokens == 1
    before, after = load_weights(model), load_weights(result.output)
    for token in vocabulary.ids.keys() & base.ids.keys():
        for name in (EMBEDDINGS, BIASES):
            assert torch.equal(after[name][vocabulary.ids[token]], before[name][base.ids[token]])
    assert (
        load_complete_model("BertForMaskedLM", result.output).config.pad_token_id == vocabulary.ids["[PAD]"]
    )


def test_identical_vocabulary_changes_nothing(run_adapt, model, base, corpus):
    result = run_adapt(vocabulary=base, corpus=corpus)
    assert result.new_tokens == 0 and torch.equal(
        load_weights(result.output)[EMBEDDINGS], load_weights(model)[EMBEDDINGS]
    )


@pytest.mark.slow
def test_adapt_supports_distilbert(run_adapt, make_model, injected, corpus):
    model = make_model(class_name="DistilBertForMaskedLM")
    result = run_adapt(model=model, corpus=corpus)
    loaded = load_complete_model("AutoModelForMaskedLM", result.output)
    assert loaded.vocab_projector.weight is loaded.get_input_embeddings().weight
    inputs = transformers.AutoTokenizer.from_pretrained(result.output)("myalgia", return_tensors="pt")
    assert result.examples and loaded(**inputs).logits.shape == (1, 3, len(injected))
    assert probe([model, result.output], corpus, ProbeSettings(words=200)).models[1].drift


@pytest.mark.slow
def test_cased_model_distinguishes_capitals(run_adapt, make_model, base, corpus):
    cased = replace(base, tokens=(*base.tokens, "T", "M"), cased=True)
    vocabulary = replace(cased, tokens=(*cased.tokens, "The", "Myalgia"))
    assert run_adapt(model=make_model(cased), vocabulary=vocabulary, corpus=corpus).fallback_tokens == (
        "Myalgia",
    )


@pytest.mark.slow
def test_bare_encoder_gets_no_head(run_adapt, make_model, corpus):
    result = run_adapt(model=make_model(class_name="BertModel"), corpus=corpus)
    assert result.examples and not result.calibrated
    assert not any("cls." in name for name in load_weights(result.output))


@pytest.mark.slow
def test_adapt_accepts_words_longer_than_max_length(run_adapt, model, make_corpus):
    corpus = make_corpus([[f"The myalgia {'q' * 90} and {'q' * 40}itis was {'x' * 5000} mild."] * 9])
    assert probe([model, run_adapt(corpus=corpus, window=200).output], corpus).words


def test_invalid_input_is_rejected_without_output(run_adapt, make_model, injected, tmp_path):
    other = tmp_path / "other"
    transformers.GPT2Config().save_pretrained(other)
    for pattern, arguments in {
        "gpt2": {"model": other},
        "cased.*uncased": {"vocabulary": replace(injected, cased=True)},
        "--corpus": {"init": "distill"},
        "--shorten.*--vocab": {"shorten": 10},
        " 10 ": {"model": make_model(vocab_size=10)},
        "window": {"window": 0},
    }.items():
        with pytest.raises(VocabkitError, match=pattern):
            run_adapt(**arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


def test_adapt_rejects_vocabulary_without_mask(model, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join([*SPECIAL_TOKENS[:4], "pain"]))
    with pytest.raises(VocabkitError, match=r"vocab.txt: .*\[MASK\]"):
        adapt(model, tmp_path / "vocab.txt", tmp_path / "out")


@pytest.mark.slow
def test_cli_reports_result_and_requires_force(run_cli, model, injected, save_vocabulary, corpus, tmp_path):
    command = [
        "adapt",
        model,
        "--vocab",
        save_vocabulary(injected),
        "--corpus",
        corpus,
        "-o",
        tmp_path / "out",
    ]
    assert "zzz" in run_cli(*command).stdout
    assert "--force" in run_cli(*command, code=1).stderr
    result = json.loads(run_cli(*command, "--init", "mean", "--set", "seed=3", "--force", "--json").stdout)
    assert (result["init"], result["new_tokens"], result["calibrated"]) == ("mean", 5, True)


@pytest.mark.slow
def test_constant_features_give_bounded_embeddings(run_adapt, make_model, base, corpus):
    def flatten(model):
        model.cls.predictions.transform.LayerNorm.weight.mul_(1e-4)
        model.cls.predictions.transform.LayerNorm.bias.normal_()

    lengths = load_weights(run_adapt(model=make_model(edit=flatten), corpus=corpus).output)[EMBEDDINGS].norm(
        dim=1
    )
    assert lengths[len(base) :].max() < 2 * lengths[: len(base)].median()
