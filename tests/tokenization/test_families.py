"""Each family against stock `transformers`: loading, adding tokens and saving change nothing else."""

import json
import random
import shutil
from dataclasses import replace

import pytest

from vocabkit.tokenization.editing import add_pieces, find_new_ids, find_unused_slots
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.tokenization.vocabulary import load_vocabulary

pytestmark = pytest.mark.slow

PIECES = ["zorbo", "##quitis", "zorboquitisation"]
PHRASES = ["in patients with", "in patients", "##, and", "(p <"]
WORDS = "in patients with within and andrew zorbo quitis zorboquitisation p é 肝 β 1 's"
PARTS = [*WORDS.split(), "in patients", *",(<.  \n\t\u2e44"]


def generate_texts(count=300):
    rng = random.Random(0)
    return ["".join(rng.choice(PARTS) + rng.choice([" ", " ", ""]) for _ in range(8)) for _ in range(count)]


def load_stock_tokenizer(source):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source)


@pytest.mark.parametrize("pieces", [PIECES, PIECES + PHRASES], ids=["words", "phrases"])
def test_add_pieces_changes_only_text_with_new_token(toy_model, family, tmp_path, pieces):
    source = toy_model(family)
    base = load_vocabulary(source)
    extended = add_pieces(base, pieces, eager=True)
    save_vocabulary(extended, tmp_path)
    before, after, new = (
        load_stock_tokenizer(source),
        load_stock_tokenizer(tmp_path),
        set(find_new_ids(extended, base)),
    )
    assert all(
        extended.tokens[token_id] == token
        for token_id, token in enumerate(base.tokens)
        if token_id not in find_unused_slots(base)
    )
    assert after.convert_ids_to_tokens(sorted(new)) == [extended.tokens[token_id] for token_id in sorted(new)]
    assert all(extended.encode_pieces([extended.pieces[token_id]]) == [[token_id]] for token_id in new)
    assert after.special_tokens_map == before.special_tokens_map
    assert type(after) is type(before) or extended.has_phrases
    assert load_vocabulary(tmp_path).fingerprint == extended.fingerprint
    backend, changed = extended.tokenizer(), 0
    for text in generate_texts():
        encoded = after(text, "in")
        assert encoded["input_ids"] == backend.encode(text, "in").ids
        if new.isdisjoint(encoded["input_ids"]):
            offsets = {"return_offsets_mapping": True}
            assert after(text, "in", **offsets) == before(text, "in", **offsets)
        changed += not new.isdisjoint(encoded["input_ids"])
    assert 0 < changed < 300


def test_save_preserves_legacy_tokenizer_and_its_config(toy_model, tmp_path):
    old = tmp_path / "old"
    old.mkdir()
    load_vocabulary(toy_model("roberta")).tokenizer().model.save(str(old))
    settings = {
        "tokenizer_class": "RobertaTokenizer",
        "add_prefix_space": True,
        "padding_side": "left",
        "custom_option": 1,
    }
    (old / "tokenizer_config.json").write_text(json.dumps(settings))
    save_vocabulary(add_pieces(load_vocabulary(old), PHRASES), tmp_path)
    saved = load_stock_tokenizer(tmp_path)
    assert (saved.padding_side, saved.init_kwargs["custom_option"]) == ("left", 1)
    assert saved("the fever, fell") == load_stock_tokenizer(old)("the fever, fell")


@pytest.mark.parametrize(
    ("settings", "text", "tokens"),
    [
        ({"extra_special_tokens": ["[unused0]"]}, "[unused0] aé", ["[unused0]", "a", "##e"]),
        ({"strip_accents": False, "tokenize_chinese_chars": False}, "Aé 肝炎", ["a", "##é", "肝", "##炎"]),
    ],
)
def test_load_applies_config_without_do_lower_case(tmp_path, settings, text, tokens):
    (tmp_path / "vocab.txt").write_text(
        "\n".join([*SPECIAL_TOKENS, "[unused0]", "a", "##e", "##é", "肝", "##炎"]), "utf-8"
    )
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "BertTokenizer", **settings})
    )
    assert load_stock_tokenizer(tmp_path).tokenize(text) == tokens
    save_vocabulary(add_pieces(load_vocabulary(tmp_path), ["##algia"]), tmp_path)
    assert load_stock_tokenizer(tmp_path).tokenize(text) == load_vocabulary(tmp_path).cut(text) == tokens


def test_sentence_transformers_reads_a_phrase_as_one_token(toy_model, tmp_path):
    from sentence_transformers import SentenceTransformer

    shutil.copytree(toy_model("bert"), tmp_path, dirs_exist_ok=True)
    base = load_vocabulary(tmp_path)
    slot = replace(base, tokens=(*base.tokens[:-1], "[unused99]"))
    save_vocabulary(add_pieces(slot, ["in patients with"]), tmp_path)
    states = SentenceTransformer(str(tmp_path)).encode("In patients  with", output_value="token_embeddings")
    assert len(states) == 3


def test_remaining_slot_is_filled_after_reload(toy_model, tmp_path):
    base = load_vocabulary(toy_model("modernbert"))
    save_vocabulary(add_pieces(base, ["##zq"]), tmp_path)
    vocabulary = add_pieces(load_vocabulary(tmp_path), ["##qz"])
    assert [vocabulary.pieces[slot] for slot in find_unused_slots(base)] == ["##zq", "##qz"]
    assert len(vocabulary) == len(base)
