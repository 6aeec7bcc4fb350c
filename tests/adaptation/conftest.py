"""Small random models with a small vocabulary and corpus."""

import random
import string
from dataclasses import replace

import pytest
import torch
import transformers

from vocabkit.adaptation.context import AdaptationContext, AdaptationData, create_recipe, describe_new_tokens
from vocabkit.adaptation.data.corpus import CorpusSample
from vocabkit.adaptation.data.glossary import GlossarySplit
from vocabkit.adaptation.initializers import create_student
from vocabkit.adaptation.settings import AdaptSettings
from vocabkit.corpus import SplitSettings, split
from vocabkit.models.device import select_device
from vocabkit.models.encoder import load_encoder
from vocabkit.models.loading import save_model
from vocabkit.tokenization import saving
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.tokenization.vocabulary import Vocabulary

PLAIN_WORDS = [
    "the",
    "a",
    "patient",
    "had",
    "with",
    "and",
    "was",
    "of",
    "mild",
    "severe",
    "pain",
    "after",
    "fever",
    "it",
    "is",
    "gas",
]
MEDICAL_WORDS = ["gastritis", "arthritis", "myalgia"]


@pytest.fixture(scope="session")
def base():
    letters = string.ascii_lowercase
    tokens = [*SPECIAL_TOKENS, "[unused0]", "[unused1]", ".", *PLAIN_WORDS, *letters, "##it", "##is"]
    return Vocabulary(tuple(dict.fromkeys([*tokens, *(f"##{letter}" for letter in letters)])))


@pytest.fixture(scope="session")
def injected(base):
    """Two new tokens in the unused slots, and three after the end, one of which occurs in no text."""
    slots = {"[unused0]": "##itis", "[unused1]": "gastr"}
    return replace(base, tokens=(*(slots.get(t, t) for t in base.tokens), "myalgia", "arthr", "zzz"))


@pytest.fixture(scope="session")
def save_vocabulary(tmp_path_factory):
    def save(vocabulary):
        directory = tmp_path_factory.mktemp("vocabulary")
        saving.save_vocabulary(vocabulary, directory)
        return directory

    return save


@pytest.fixture(scope="session")
def make_model(tmp_path_factory, base):
    def make(vocabulary=base, class_name="BertForPreTraining", edit=None, **options):
        torch.manual_seed(0)
        options = {"vocab_size": len(vocabulary), "max_position_embeddings": 64, **options}
        if class_name.startswith("Distil"):
            config = transformers.DistilBertConfig(dim=16, n_layers=2, n_heads=2, hidden_dim=32, **options)
        else:
            sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
            config = transformers.BertConfig(intermediate_size=32, initializer_range=0.3, **sizes, **options)
        model = getattr(transformers, class_name)(config)
        with torch.no_grad():
            if (decoder := model.get_output_embeddings()) is not None:
                decoder.bias.normal_(-1, 0.2)
            if edit:
                edit(model)
        directory = tmp_path_factory.mktemp("model")
        save_model(model, vocabulary, directory)
        return directory

    return make


@pytest.fixture(scope="session")
def model(make_model):
    return make_model()


@pytest.fixture(scope="session")
def make_context():
    """Return a factory of contexts whose untrained student has the additional `pieces`."""

    def make(model, pieces, held_out=(), synthetic_words=()):
        teacher = load_encoder(model).to(select_device())
        recipe = create_recipe(AdaptSettings(), teacher, has_corpus=False, has_vocab=True, has_glossary=False)
        vocabulary = add_pieces(teacher.vocabulary, pieces)
        student, new_ids = create_student(teacher, vocabulary, "subpiece", 0)
        data = AdaptationData(CorpusSample([], held_out, 3), GlossarySplit([], []), synthetic_words, {})
        return AdaptationContext(
            recipe, data, teacher, student, describe_new_tokens(vocabulary, new_ids, data)
        )

    return make


@pytest.fixture(scope="session")
def make_corpus(tmp_path_factory):
    def make(documents, **settings):
        directory = tmp_path_factory.mktemp("corpus")
        (directory / "raw").mkdir()
        for number, sentences in enumerate(documents):
            (directory / "raw" / f"{number}.txt").write_text(" ".join(sentences), encoding="utf-8")
        split([directory / "raw"], directory / "split", SplitSettings(splitter="fast", **settings), workers=1)
        return directory / "split"

    return make


@pytest.fixture(scope="session")
def generate_documents():
    def generate(count, sentences):
        rng, words = random.Random(0), PLAIN_WORDS * 2 + MEDICAL_WORDS
        return [
            [f"The {' '.join(rng.choices(words, k=9))} pain." for _ in range(sentences)] for _ in range(count)
        ]

    return generate


@pytest.fixture(scope="session")
def corpus(make_corpus, generate_documents):
    return make_corpus(generate_documents(12, 25))
