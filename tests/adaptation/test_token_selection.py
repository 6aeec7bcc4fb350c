"""`adapt` with no vocabulary: meanings, glossaries and shortening, on toy models of every family and head."""

import json
import random
from itertools import pairwise

import pytest
import torch
import transformers
from safetensors.torch import load_file

from vocabkit.adaptation.initializers import stretch_position_embeddings
from vocabkit.adaptation.objectives.distillation import align_tokens
from vocabkit.adaptation.training import RowOptimizer
from vocabkit.embeddings import AdaptSettings, adapt
from vocabkit.errors import VocabkitError
from vocabkit.tokenization.editing import add_pieces, find_unused_slots
from vocabkit.vocab import load_vocabulary

LOW_EFFORT = 0.01
MEASURES = {
    "sentence_vector": "cosine",
    "encoder": "cosine",
    "masked_lm": "same_prediction",
    "sequence_logits": "same_label",
    "reranker": "spearman",
    "token_logits": "tag_f1",
    "spans": "same_answer",
}


@pytest.fixture(scope="module")
def notes(toy_sentences):
    rng = random.Random(0)
    return [{"patient_id": n, "text": " ".join(rng.sample(toy_sentences[:60], 8))} for n in range(20)]


@pytest.fixture(scope="module")
def glossary(tmp_path_factory):
    """Names are made of two invented words, and a synonym says the same two things in common ones."""
    parts = {
        "zorb": "pain",
        "quel": "blood",
        "frim": "heart",
        "glax": "skin",
        "vunt": "fever",
        "drep": "lung",
        "plov": "liver",
        "skir": "water",
    }
    rows = [f"{a}ic {b}osis\t{parts[a]} with {parts[b]}" for a in parts for b in parts if a < b]
    path = tmp_path_factory.mktemp("glossary") / "terms.tsv"
    path.write_text("\n".join(["term\tsynonym", *rows]))
    return path


def load_weights(directory):
    return load_file(directory / "model.safetensors")


def find_changed_weights(original, adapted):
    """Return the names of changed weights. New tokens and unused slots are not compared."""
    vocabulary, before, after = load_vocabulary(original), load_weights(original), load_weights(adapted)
    assert before.keys() == after.keys()
    used = sorted(set(range(len(vocabulary))) - set(find_unused_slots(vocabulary)))
    part = {name: slice(None) if before[name].shape == after[name].shape else used for name in before}
    return [name for name in before if not torch.equal(before[name][part[name]], after[name][part[name]])]


@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("bert", "reranker"),
        ("distilbert", "spans"),
        ("mpnet", "sentence_vector"),
        ("roberta", "token_logits"),
        ("xlm-roberta", "encoder"),
        ("modernbert", "masked_lm"),
        ("electra", "sequence_logits"),
        ("deberta-v2", "sentence_vector"),
    ],
)
@pytest.mark.slow
def test_shorten_preserves_head_and_reaches_target(toy_model, family, head, notes, tmp_path, capsys):
    model = toy_model(family, head)
    result = adapt(model, None, tmp_path / "out", AdaptSettings(shorten=15, effort=0.1), corpus=notes)
    check, vocabulary = result.check, load_vocabulary(result.output)
    assert (result.init, check.measure, check.text) == ("distill", MEASURES[head], "corpus")
    assert check.tokens_after <= 0.85 * check.tokens_before
    assert find_changed_weights(model, result.output) == []
    labels_words = head in ("token_logits", "spans")
    assert vocabulary.has_phrases != labels_words
    assert ("no phrases" in capsys.readouterr().err) == labels_words
    tokenizer = transformers.AutoTokenizer.from_pretrained(result.output)
    phrase = vocabulary.text(len(vocabulary) - 1)
    assert tokenizer(f"a {phrase}").input_ids == vocabulary.tokenizer().encode(f"a {phrase}").ids


@pytest.mark.parametrize(("family", "first"), [("bert", 0), ("roberta", 2), ("mpnet", 2)])
def test_position_embeddings_are_stretched(toy_model, family, first, make_context):
    context = make_context(toy_model(family, "encoder"), ["the patient"], held_out=[["the patient"]])
    old, embeddings = (
        context.teacher.vocabulary,
        context.student.model.base_model.embeddings.position_embeddings.weight,
    )
    before = embeddings.clone()
    stretch_position_embeddings(context)
    step = len(old.encode("the patient"))
    assert torch.equal(embeddings[: first + 1], before[: first + 1])
    assert torch.allclose(embeddings[first + 3], before[first + 3 * step], atol=1e-5)
    assert torch.equal(embeddings[-1], before[-1]) and len(embeddings.unique(dim=0)) == len(embeddings)


@pytest.mark.slow
def test_shorten_reports_unreachable_target(toy_model, make_corpus, tmp_path, capsys):
    corpus = make_corpus([[f"Quixotic {word} vanished."] for word in "abcdefghijkl"])
    settings = AdaptSettings(shorten=60, effort=LOW_EFFORT, min_documents=50)
    assert (
        adapt(toy_model("bert", "encoder"), None, tmp_path / "out", settings, corpus=corpus).new_tokens == 0
    )
    stderr = capsys.readouterr().err
    assert "0.0%" in stderr and "60%" in stderr


@pytest.mark.parametrize("head", ["sentence_vector", "reranker", "token_logits"])
@pytest.mark.slow
def test_distill_beats_subpiece(toy_model, head, notes, tmp_path, toy_sentences):
    model, errors = toy_model("bert", head, initializer_range=0.2), []
    model_class = getattr(transformers, json.loads((model / "config.json").read_text())["architectures"][0])

    @torch.no_grad()
    def compute_outputs(directory):
        inputs = transformers.AutoTokenizer.from_pretrained(directory)(
            toy_sentences[:60], padding=True, return_tensors="pt"
        )
        values = model_class.from_pretrained(directory)(**inputs)[0]
        return values if values.dim() == 2 else values[:, 0]

    for init in ("subpiece", "distill"):
        settings = AdaptSettings(init=init, shorten=8, examples=30)
        errors.append(
            (
                compute_outputs(adapt(model, None, tmp_path / init, settings, corpus=notes).output)
                - compute_outputs(model)
            ).norm()
        )
    assert errors[1] < errors[0]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.slow
def test_meaning_without_corpus_preserves_old_weights(toy_model, family, tmp_path, run_cli):
    model, output = toy_model(family, "sentence_vector"), tmp_path / "out"
    stdout = run_cli("adapt", model, "-o", output, "--set", f"effort={LOW_EFFORT}").stdout
    assert (
        "(meaning)" in stdout and "built-in, invented sentences" in stdout and "most changed words" in stdout
    )
    assert find_changed_weights(model, output) == []
    old, new = load_vocabulary(model), load_vocabulary(output)
    assert any("ctomy" in token for token in new.cut("gastrectomy"))
    assert new.encode("the patient was well") == old.encode("the patient was well")
    stored = json.loads((output / "manifest.json").read_text())["results"]["check"]
    assert stored["tokens_after"] < stored["tokens_before"] and stored["most_changed"]
    assert "vocabkit adapt" in (output / "README.md").read_text()
    assert not list(output.glob("training*")) and not list(output.glob("chosen*"))


@pytest.mark.parametrize("train", ["embeddings", "all"])
@pytest.mark.slow
def test_glossary_improves_held_out_concepts(toy_model, glossary, train, tmp_path):
    model = toy_model("bert", "sentence_vector", initializer_range=0.1)
    settings = AdaptSettings(
        init="subpiece", train=train, held_out=0.25, effort=0.05, learning_rate=1, layer_learning_rate=0.001
    )
    result = adapt(model, None, tmp_path / "out", settings, glossary=glossary)
    assert (result.glossary.concepts, result.glossary.queries) == (7, 7)
    assert result.glossary.top1_after > result.glossary.top1_before
    assert bool(find_changed_weights(model, result.output)) == (train == "all")


@pytest.mark.slow
def test_plain_term_list_becomes_tokens(toy_model, tmp_path):
    (tmp_path / "terms.txt").write_text("zorbalux\nquelmatide\n")
    model, settings = toy_model("bert", "encoder"), AdaptSettings(effort=LOW_EFFORT)
    result = adapt(model, None, tmp_path / "out", settings, glossary=tmp_path / "terms.txt")
    assert result.glossary is None and load_vocabulary(result.output).cut("Zorbalux") == ["zorbalux"]


@pytest.mark.parametrize(
    ("train", "is_corrupt"), [("embeddings", False), ("all", False), ("embeddings", True)]
)
@pytest.mark.slow
def test_interrupted_run_resumes_bit_for_bit(
    toy_model, notes, glossary, train, is_corrupt, tmp_path, monkeypatch
):
    model, rates, step = toy_model("bert", "sentence_vector"), [], RowOptimizer.step
    settings = AdaptSettings(shorten=5, effort=LOW_EFFORT, examples=1, train=train, checkpoint_seconds=0)

    def run(name, settings=settings):
        return adapt(model, None, tmp_path / name, settings, corpus=notes, glossary=glossary).output

    def step_until_interrupted(self):
        rates.append(self.param_groups[0]["lr"])
        if len(rates) == 9:
            raise KeyboardInterrupt
        step(self)

    uninterrupted = run("uninterrupted")
    monkeypatch.setattr(RowOptimizer, "step", step_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        run("killed")
    with pytest.raises(VocabkitError, match=r"shorten.*5"):
        run("killed", AdaptSettings(shorten=6))
    if is_corrupt:
        checkpoint = tmp_path / "killed" / "training.pt"
        checkpoint.write_bytes(checkpoint.read_bytes()[:2000])
    assert (run("killed") / "model.safetensors").read_bytes() == (
        uninterrupted / "model.safetensors"
    ).read_bytes()
    assert rates[9] == rates[0 if is_corrupt else 8]


@pytest.mark.slow
def test_low_agreement_logs_warning(toy_model, notes, tmp_path, capsys):
    model = toy_model("bert", "encoder", initializer_range=0.5)
    result = adapt(model, None, tmp_path / "out", AdaptSettings(shorten=40, init="mean"), corpus=notes)
    assert result.check.harmful and f"cosine {result.check.agreement:.3f}" in capsys.readouterr().err


@pytest.mark.slow
def test_check_omits_private_words(toy_model, tmp_path):
    texts = [f"Gastrectomy was done on day {n}." for n in range(9)] + ["Mr Nephrectomyson had a gastrectomy."]
    result = adapt(
        toy_model("bert", "encoder"), None, tmp_path / "out", AdaptSettings(effort=LOW_EFFORT), corpus=texts
    )
    assert result.check.changed_sentences
    assert "ephrectomyson" not in (result.output / "manifest.json").read_text()


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_align_tokens_covers_same_characters(toy_model, family, toy_sentences):
    old, rng = load_vocabulary(toy_model(family, "encoder")), random.Random(0)
    words = " ".join(toy_sentences[:20]).lower().split()
    spans = [
        " ".join(words[start : start + rng.randint(1, 3)]) for start in rng.sample(range(len(words)), 60)
    ]
    tokenizers = old.tokenizer(), add_pieces(old, spans).tokenizer()
    for pair in pairwise(toy_sentences[:20]):
        old_encoding, new_encoding = (tokenizer.encode(*pair) for tokenizer in tokenizers)
        for position, match in enumerate(align_tokens(old_encoding, new_encoding, pair)):
            start, end = new_encoding.offsets[position]
            start += (
                not new_encoding.special_tokens_mask[position]
                and pair[new_encoding.sequence_ids[position]][start] == " "
            )
            assert old_encoding.sequence_ids[match.first] == new_encoding.sequence_ids[position]
            assert (
                old_encoding.offsets[match.first][0] <= start and end <= old_encoding.offsets[match.last][1]
            )
            assert match.is_identical == (new_encoding.tokens[position] in old.ids)
            assert not match.is_identical or old_encoding.tokens[match.first] == new_encoding.tokens[position]
