import random

import pytest

from vocabkit.adaptation.calibration import calibrate_pooling_weight
from vocabkit.adaptation.context import map_tokens_to_words
from vocabkit.adaptation.data.lexicon import generate_training_words
from vocabkit.adaptation.encoding import encode_texts
from vocabkit.adaptation.initializers import predict_embeddings
from vocabkit.adaptation.objectives.base import compute_relative_error
from vocabkit.corpus import SplitSettings, split
from vocabkit.embeddings import AdaptSettings, ProbeSettings, adapt, probe
from vocabkit.morphology.word_formation import load_plain_words
from vocabkit.tokenization.editing import add_pieces
from vocabkit.vocab import InjectSettings, inject, load_vocabulary
from vocabkit.vocab.injection.token_sources import add_research_words

pytestmark = pytest.mark.slow


def test_distillation_reduces_drift_on_unseen_articles(shared_data, tiny_bert, tmp_path):
    seen, unseen, vocabulary = tmp_path / "seen", tmp_path / "unseen", tmp_path / "vocabulary"
    for directory, package in ((seen, "PMC001"), (unseen, "PMC002")):
        articles = shared_data / "pmc" / f"oa_trials_xml.{package}xxxxxx.tar.gz"
        split([articles], directory, SplitSettings(splitter="fast"), workers=1)
    inject(tiny_bert, vocabulary, InjectSettings(morphemes=0, terms=100), corpus=seen)
    averaged = adapt(tiny_bert, vocabulary, tmp_path / "averaged", AdaptSettings(init="subpiece"))
    distilled = adapt(tiny_bert, vocabulary, tmp_path / "distilled", corpus=seen)

    result = probe([tiny_bert, averaged.output, distilled.output], unseen, ProbeSettings(words=4000))
    original, subpiece, distill = result.models
    assert distill.drift.value < 0.4 * subpiece.drift.value
    assert distill.bits_per_character.value < 1.01 * original.bits_per_character.value
    assert 0.5 < distill.new_token_probability.value / distill.new_token_share.value < 2


@pytest.fixture
def context_and_words(make_context, tiny_bert):
    base = load_vocabulary(tiny_bert)
    words = [word for word in sorted(load_plain_words())[::10] if word not in base.piece_ids]
    return make_context(tiny_bert, words, synthetic_words=generate_training_words()), words


def test_predicted_embeddings_beat_mean_of_pieces(context_and_words):
    context, words = context_and_words
    student, targets = context.student, encode_texts(context.teacher, words)
    before = compute_relative_error(encode_texts(student, words), targets)
    student.embeddings[context.new_tokens.ids] = predict_embeddings(
        context.teacher, targets, random.Random(0)
    )
    assert compute_relative_error(encode_texts(student, words), targets) < before


def test_morphemes_do_not_split_research_words(context_and_words):
    teacher = context_and_words[0].teacher
    extended = add_research_words(add_pieces(teacher.vocabulary, ["##genit", "alopec"]), teacher.vocabulary)
    assert extended.cut(["progenitors", "alopecia"]) == [["progenitors"], ["alopec", "##ia"]]
    assert extended.encode("kinetochore") == teacher.vocabulary.encode("kinetochore")
    assert map_tokens_to_words(extended)[extended.piece_ids["alopec"]] == "alopecia"


def test_calibration_restores_pooling_weight(context_and_words, toy_sentences):
    context, words = context_and_words
    sentences = toy_sentences[: len(words)]
    texts = [f"{word} {sentence}" for word, sentence in zip(words, sentences, strict=True)]

    def measure_weight(encoder):
        return (encode_texts(encoder, texts) - encode_texts(encoder, sentences)).norm(dim=1).mean()

    before, target = measure_weight(context.student), measure_weight(context.teacher)
    calibrate_pooling_weight(context)
    assert abs(measure_weight(context.student) - target) < abs(before - target)
