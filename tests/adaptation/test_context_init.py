"""`adapt` for a masked LM with a corpus: its terms become tokens, initialized from their contexts."""

import json
import random

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from vocabkit.adaptation.initializers import compute_context_vectors
from vocabkit.embeddings import AdaptSettings, adapt
from vocabkit.errors import VocabkitError
from vocabkit.tokenization.editing import find_unused_slots
from vocabkit.vocab import load_vocabulary

DRUGS = ["cannabis", "insulin", "cocaine", "heroin", "opium", "antibiotics"]
SYMPTOMS = ["nausea", "fever", "headache", "fatigue", "vomiting", "bleeding"]
LOCATIONS = ["kitchen", "garden", "hospital", "village", "school", "library"]
# Each is spelled like a word of another category, so that only its contexts can tell.
NEW_DRUG, NEW_SYMPTOM = "feverine", "gardenosis"


@pytest.fixture(scope="module")
def reports():
    rng = random.Random(0)

    def generate_sentence():
        drug, symptom = rng.choice([*DRUGS, NEW_DRUG]), rng.choice([*SYMPTOMS, NEW_SYMPTOM])
        return f"We gave {drug} daily in the {rng.choice(LOCATIONS)} nearby, and severe {symptom} followed."

    return [{"patient_id": n, "text": " ".join(generate_sentence() for _ in range(12))} for n in range(30)]


@pytest.mark.slow
def test_term_is_initialized_near_its_category(tiny_bert, reports, tmp_path):
    def find_nearest_category(directory, word):
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        embeddings = (
            transformers.AutoModelForMaskedLM.from_pretrained(directory).get_input_embeddings().weight
        )
        categories = [DRUGS, SYMPTOMS, LOCATIONS]
        means = torch.stack(
            [embeddings[tokenizer.convert_tokens_to_ids(category)].mean(0) for category in categories]
        )
        [token] = tokenizer(word, add_special_tokens=False).input_ids
        return categories[int(torch.cosine_similarity(embeddings[token], means).argmax())]

    result = adapt(tiny_bert, None, tmp_path / "terms", corpus=reports)
    assert (result.init, result.new_tokens, result.calibrated) == ("context", 2, True)
    assert [find_nearest_category(tmp_path / "terms", word) for word in (NEW_DRUG, NEW_SYMPTOM)] == [
        DRUGS,
        SYMPTOMS,
    ]
    assert json.loads((tmp_path / "terms/new_tokens.json").read_text())["rate_share"] == 0.1
    adapt(tiny_bert, tmp_path / "terms", tmp_path / "pieces", AdaptSettings(init="subpiece"))
    assert find_nearest_category(tmp_path / "pieces", NEW_SYMPTOM) == LOCATIONS


@pytest.mark.slow
def test_context_init_adds_terms_and_preserves_old_embeddings(toy_model, family, toy_sentences, tmp_path):
    rng, model = random.Random(0), toy_model(family)
    notes = [" ".join(["It was pleurodynia again.", *rng.sample(toy_sentences[:60], 8)]) for _ in range(20)]
    notes[0] += " Zygomarex said so." * 30
    rows = [{"patient_id": n, "text": text} for n, text in enumerate(notes)]
    result = adapt(model, None, tmp_path / "out", corpus=rows)
    old, new = load_vocabulary(model), load_vocabulary(tmp_path / "out")
    assert result.check.tokens_after < result.check.tokens_before
    assert len(new.encode("pleurodynia")) == 1 < len(old.encode("pleurodynia"))
    assert not any("zygomar" in piece.lower() for piece in new.pieces)
    before, after = (load_file(directory / "model.safetensors") for directory in (model, tmp_path / "out"))
    used = sorted(set(range(len(old))) - set(find_unused_slots(old)))
    for name, weight in before.items():
        part = used if len(weight) >= len(old) else slice(None)
        assert torch.equal(weight[part], after[name][part]) and after[name].isfinite().all()


def test_single_patient_yields_no_terms(toy_model, reports, tmp_path, capsys):
    result = adapt(toy_model(), None, tmp_path / "out", corpus=[row | {"patient_id": 1} for row in reports])
    assert (result.new_tokens, result.check.agreement) == (0, None)
    assert "3 sources" in capsys.readouterr().err


@pytest.mark.slow
def test_terms_setting_limits_new_tokens(tiny_bert, reports, tmp_path):
    assert adapt(tiny_bert, None, tmp_path / "one", AdaptSettings(terms=1), corpus=reports).new_tokens == 1


@pytest.mark.parametrize(
    ("settings", "inputs", "init"),
    [
        ({}, {}, "context"),
        ({}, {"has_corpus": False}, "meaning"),
        ({}, {"is_masked_lm": False}, "meaning"),
        ({}, {"has_glossary": True}, "meaning"),
        ({}, {"has_vocab": True}, "distill"),
        ({"shorten": 10}, {}, "distill"),
        ({"train": "all"}, {}, "meaning"),
    ],
)
def test_resolve_init_defaults(settings, inputs, init):
    default_inputs = {"has_corpus": True, "has_vocab": False, "is_masked_lm": True}
    assert AdaptSettings(**settings).resolve_init(**default_inputs | inputs).init == init


def test_context_init_requires_corpus(toy_model, tmp_path):
    with pytest.raises(VocabkitError, match=r"context.*--corpus"):
        adapt(toy_model(), None, tmp_path / "out", AdaptSettings(init="context"))


def test_context_vectors_separate_adjacent_words():
    stream = np.array([0, 0, 0, 1, 2, 3, 0, 0, 0] * 4, np.int32)
    before, after, *_ = compute_context_vectors(stream, np.array([2]), torch.eye(4))[0].split(4)
    assert (before.tolist(), after.tolist()) == ([0, 1, 0, 0], [0, 0, 0, 1])
