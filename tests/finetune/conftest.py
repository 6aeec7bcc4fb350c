import json
import random

import pytest

DRUGS = ["aspirin", "insulin", "heparin", "morphine"]
CUES = {"entailment": "yes", "neutral": "maybe", "contradiction": "never"}
WORDS = ["patient", "takes", "dose", "the", "a", ".", "chest", "pain", "##s", *DRUGS, *CUES.values()]
WORDS += [f"w{number}" for number in range(60)]


def create_nli_records(premises, start=0):
    """Three hypotheses for item premise, whose first word reveals the label."""
    return [
        {
            "pairID": f"p{number}{label[0]}",
            "sentence1": f"patient w{number % 30} takes {DRUGS[number % 4]} w{30 + number // 30}",
            "sentence2": f"{cue} a dose" + " w50" * (number % 3),
            "gold_label": label,
        }
        for number in range(start, start + premises)
        for label, cue in random.Random(number).sample(sorted(CUES.items()), 3)
    ]


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="session")
def make_records():
    return create_nli_records


@pytest.fixture(scope="session")
def save_jsonl():
    return write_jsonl


@pytest.fixture(scope="session")
def mediqa(shared_data):
    return shared_data / "mediqa"


@pytest.fixture(scope="session")
def mednli(tmp_path_factory):
    """Synthetic pairs in MedNLI's layout."""
    directory = tmp_path_factory.mktemp("mednli")
    for split, premises, start in (("train", 32, 0), ("dev", 8, 32), ("test", 8, 40)):
        write_jsonl(directory / f"mli_{split}_v1.jsonl", create_nli_records(premises, start))
    return directory


@pytest.fixture(scope="session")
def vocabulary():
    from vocabkit.tokenization.tokens import SPECIAL_TOKENS
    from vocabkit.tokenization.vocabulary import Vocabulary

    return Vocabulary((*SPECIAL_TOKENS, *WORDS))


@pytest.fixture(scope="session")
def toy_bert(tmp_path_factory, vocabulary):
    """An untrained BERT that learns the synthetic pairs quickly."""
    from transformers import BertConfig, BertForPreTraining

    from vocabkit.models.device import seed_torch
    from vocabkit.models.loading import save_model

    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.2,
        pad_token_id=vocabulary.ids["[PAD]"],
    )
    directory = tmp_path_factory.mktemp("toy_bert")
    with seed_torch(0):
        save_model(BertForPreTraining(config), vocabulary, directory)
    return directory
