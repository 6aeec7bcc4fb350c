"""The effect of the objectives on a real small encoder, and their training data."""

import json
import random
import shutil

import pytest
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from vocabkit.adaptation.data import glossary
from vocabkit.adaptation.data.corpus import sample_corpus
from vocabkit.adaptation.data.glossary import select_abbreviations
from vocabkit.adaptation.data.lexicon import (
    find_real_opposites,
    generate_training_words,
    group_synthetic_opposites,
)
from vocabkit.adaptation.objectives.base import create_epoch_batches
from vocabkit.corpus import open_corpus
from vocabkit.embeddings import AdaptSettings, adapt
from vocabkit.errors import VocabkitError
from vocabkit.morphology.word_formation import load_plain_words
from vocabkit.privacy.contamination import read_training_hashes
from vocabkit.terminology import Concept, read_terminology
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.vocab import load_vocabulary

ARTICLES = [
    "Patients with copper storage disease (CSD) were followed. The liver was enlarged in CSD.",
    "We measured left ventricular mass (LVM) and pulse pressure (PP), as did Quenby Zarrow (QZ).",
    "Periodic paralysis (PP) is rare. Acute limb loss (ALL) was not seen.",
]


@pytest.fixture(scope="module")
def articles(tmp_path_factory):
    path = tmp_path_factory.mktemp("articles") / "abstracts.pubtator"
    path.write_text("".join(f"{n}|t|Study {n}.\n{n}|a|{text}\n\n" for n, text in enumerate(ARTICLES, 9001)))
    return path


def find_abbreviations(source, concepts=()):
    with open_corpus(source) as corpus:
        return select_abbreviations(sample_corpus(corpus, 10_000, 3, 0), concepts)


def test_select_abbreviations_excludes_ambiguous_and_common_words(articles):
    concepts = [Concept("1", "Wilson disease", ("WND", "CSD", "XY9")), Concept("2", "gout", ("XY9",))]
    long_forms = find_abbreviations(articles, concepts)
    assert (long_forms["CSD"], long_forms["LVM"]) == ("copper storage disease", "left ventricular mass")
    assert (long_forms["WND"], long_forms["HTN"]) == ("Wilson disease", "hypertension")
    assert not {"PP", "ALL", "XY9", "MS", "QZ"} & long_forms.keys()


def test_select_abbreviations_excludes_patient_initials():
    notes = [{"patient_id": 1, "text": f"Visit {n}. Quenby Zarrow (QZ) came with her son."} for n in range(9)]
    assert "QZ" not in find_abbreviations(notes)


@pytest.mark.slow
def test_opposites_are_paired_by_morphemes():
    synthetic_words = generate_training_words(1.0)
    assert ("hypernatremia", "hyponatremia") in group_synthetic_opposites(synthetic_words)[
        "hypernatr", "hyponatr"
    ]
    assert {("hyperglycemia", "hypoglycemia"), ("colectomy", "colostomy")} <= set(
        find_real_opposites(synthetic_words)
    )


def test_plain_words_are_single_lowercase_words():
    assert all(
        word.isalpha() and word.islower() and all(glosses) for word, glosses in load_plain_words().items()
    )


@pytest.fixture(scope="module")
def models_before_and_after(tiny_bert, articles, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models_before_and_after")
    AutoModel.from_pretrained(tiny_bert).save_pretrained(directory / "bare")
    AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(directory / "bare")
    adapt(directory / "bare", None, directory / "out", AdaptSettings(effort=0.15), corpus=articles)
    return [SentenceTransformer(str(directory / name)) for name in ("bare", "out")]


def compute_cosines(models, pairs):
    sides = list(zip(*pairs, strict=True))
    return [model.similarity_pairwise(*map(model.encode, sides)) for model in models]


@pytest.mark.slow
def test_abbreviations_and_plain_words_approach_their_meanings(models_before_and_after):
    pairs = [("HTN", "hypertension"), ("htn", "hypertension"), ("MI", "myocardial infarction")]
    pairs += [("CSD", "copper storage disease"), ("epistaxis", "nosebleed")]
    before, after = compute_cosines(models_before_and_after, pairs)
    assert (after > before).all()


@pytest.mark.slow
def test_abbreviation_tokens_do_not_affect_other_words(models_before_and_after):
    text = "MILD pain, a mild mi, at the Miami camp; all is well."
    assert models_before_and_after[0].tokenizer.tokenize(text) == models_before_and_after[
        1
    ].tokenizer.tokenize(text)


@pytest.mark.slow
def test_opposites_move_apart(models_before_and_after):
    before, after = compute_cosines(
        models_before_and_after,
        [pair for pair in find_real_opposites(generate_training_words(0.15)) if "hyper" in pair[0]],
    )
    assert after.mean() < before.mean()


def test_split_glossary_limits_names_before_concepts(monkeypatch):
    monkeypatch.setattr(glossary, "MAX_TEXTS", 300)
    concepts = [Concept(str(n), f"name {n}", tuple(f"word{k} {n}" for k in range(7))) for n in range(100)]
    split = glossary.split_glossary(concepts, 0, random.Random(0))
    assert (len(split.train), split.max_names) == (100, 3)


def test_epoch_batches_are_larger_on_gpu():
    lengths = [10] * 50_000
    cpu, gpu = (
        create_epoch_batches(lengths, random.Random(0), torch.device(name)) for name in ("cpu", "cuda")
    )
    assert (max(map(len, cpu)), max(map(len, gpu))) == (70, 1250)
    assert sorted(n for batch in gpu for n in batch) == list(range(len(lengths)))


@pytest.mark.slow
def test_adapt_records_trained_concepts(toy_model, tmp_path):
    rows = [f"C{n}\tzorbic {n} disease\tpain of kind {n}" for n in range(20)]
    (tmp_path / "terms.tsv").write_text("\n".join(["id\tterm\tsynonym", *rows]))
    settings, terms = AdaptSettings(init="subpiece", effort=0.01, held_out=0.25), tmp_path / "terms.tsv"
    output = adapt(toy_model("bert", "encoder"), None, tmp_path / "out", settings, glossary=terms).output
    assert sum(map(read_training_hashes(output).has_concept, read_terminology(terms).concepts)) == 15


def test_agreement_is_none_without_changed_sentences(toy_model, tmp_path, run_cli):
    model = toy_model("bert", "sequence_logits")
    save_vocabulary(add_pieces(load_vocabulary(model), ["zzyzx"]), tmp_path)
    stdout = run_cli("adapt", model, "--vocab", tmp_path / "tokenizer.json", "-o", tmp_path / "out").stdout
    assert "not measured" in stdout
    assert (
        json.loads((tmp_path / "out" / "manifest.json").read_text())["results"]["check"]["agreement"] is None
    )


@pytest.mark.slow
def test_adapted_e5_stores_its_prompts(toy_model, tmp_path):
    model = shutil.copytree(toy_model("bert", "sentence_vector"), tmp_path / "e5-small-v2")
    (model / "config_sentence_transformers.json").unlink(missing_ok=True)
    output = adapt(model, None, tmp_path / "out", AdaptSettings(effort=0.005)).output
    assert SentenceTransformer(str(output)).prompts == {"query": "query: ", "document": "passage: "}


def test_search_requires_corpus_and_vector_output(toy_model, tmp_path):
    with pytest.raises(VocabkitError, match=r"--search.*--corpus"):
        adapt(toy_model("bert", "encoder"), None, tmp_path / "out", AdaptSettings(search=True))
    with pytest.raises(VocabkitError, match=r"reranker.*--search"):
        adapt(
            toy_model("bert", "reranker"), None, tmp_path / "out", AdaptSettings(search=True), corpus=ARTICLES
        )
