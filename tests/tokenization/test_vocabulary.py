import json
import pickle
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from vocabkit.errors import VocabkitError
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import SPECIAL_TOKENS, AddedToken
from vocabkit.tokenization.unigram import from_unigram_token, to_unigram_tokens
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary
from vocabkit.tokenization.wordpiece import tokenize_greedily


def create_vocabulary(*tokens, **options):
    return Vocabulary((*SPECIAL_TOKENS, *tokens), **options)


def to_unigram_vocabulary(vocabulary):
    scores = tuple(-9.0 if token in ("neural", "##gia") else -1.0 for token in vocabulary.tokens)
    return replace(vocabulary, segmenter="unigram", scores=scores)


@pytest.fixture
def medical():
    return create_vocabulary(
        "[unused0]", "", "neur", "neural", "##algia", "##gia", "hurts", ",", "it", "\u2028"
    )


@pytest.mark.parametrize("middle", ["", "\u2028", "\x85", "\x0c"])
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_load_uses_line_index_as_id(tmp_path, middle, encoding, newline):
    (tmp_path / "list.txt").write_text(f"a\n{middle}\nb\n", encoding=encoding, newline=newline)
    assert load_vocabulary(tmp_path / "list.txt").tokens == ("a", middle, "b")


def test_load_keeps_empty_line_of_scibert(shared_data):
    vocabulary = load_vocabulary(shared_data / "vocabs" / "scibert_scivocab_uncased.vocab.txt")
    assert (len(vocabulary), vocabulary.tokens[30106], vocabulary.cased) == (31090, "", False)


@pytest.mark.parametrize("pattern", ["*", "vocab.txt", "tokenizer.json"])
def test_load_detects_casing_from_any_file(tmp_path, pattern):
    save_vocabulary(create_vocabulary("AIDS", "aids", cased=True), tmp_path)
    for file in set(tmp_path.iterdir()) - set(tmp_path.glob(pattern)):
        file.unlink()
    assert load_vocabulary(tmp_path).cut(["AIDS aids"]) == [["AIDS", "aids"]]


@pytest.mark.parametrize("convert", [lambda vocabulary: vocabulary, to_unigram_vocabulary])
def test_save_and_load_round_trip(tmp_path, medical, convert):
    tokens = (*medical.tokens, "it", "é", "▁", "##▁it")
    vocabulary = convert(replace(medical, tokens=tokens, strip_accents=False, max_length=128))
    save_vocabulary(vocabulary, tmp_path)
    loaded = load_vocabulary(tmp_path)
    assert loaded == vocabulary
    assert loaded.cut(["É it"]) == [["é", "it"]]
    assert pickle.loads(pickle.dumps(loaded)).fingerprint == vocabulary.fingerprint


def test_fingerprint_changes_only_with_encoding_behavior(medical):
    swapped = replace(medical, tokens=medical.tokens[::-1])
    variants = [medical, swapped, replace(medical, cased=True), replace(medical, strip_accents=False)]
    assert len({variant.fingerprint for variant in [*variants, to_unigram_vocabulary(medical)]}) == 5
    assert replace(medical, strip_accents=True).fingerprint == medical.fingerprint


@given(st.lists(st.text("#▁ a", max_size=4) | st.sampled_from(["[PAD]", "##[PAD]", "[unused1]"])))
def test_unigram_tokens_round_trip(tokens):
    assert [from_unigram_token(piece, {"a"}) for piece in to_unigram_tokens(tokens, {"a"})] == tokens


def test_load_reads_legacy_added_tokens(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\nit\n")
    (tmp_path / "added_tokens.json").write_text('{"il-6": 2}')
    assert load_vocabulary(tmp_path).encode(["it IL-6"]) == [[1, 2]]


def test_tokenizer_has_no_stored_padding_or_truncation(tmp_path, medical):
    tokenizer = medical.tokenizer()
    tokenizer.enable_padding(length=9)
    tokenizer.enable_truncation(3)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert len(load_vocabulary(tmp_path).tokenizer().encode("it hurts, it").ids) == 6


def test_unigram_takes_best_path_with_same_ids(medical):
    assert medical.cut(["Neuralgia"]) == [["neural", "##gia"]]
    assert to_unigram_vocabulary(medical).cut(["Neuralgia"]) == [["neur", "##algia"]]
    assert to_unigram_vocabulary(medical).encode(["it hurts,"]) == medical.encode(["it hurts,"])


def create_tokenizer_json(ids):
    stored = json.loads(Tokenizer(models.WordPiece()).to_str())
    return json.dumps(stored | {"model": stored["model"] | {"vocab": ids}})


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("▁the\t-3.1\n▁of\t-3.2\n", "vocabkit convert"),
        ("", ""),
        ("Some prose here.\nAnd more of it.\n", "line 1"),
        ("\x00\x01\x02\n\x89PNG\n", ""),
        (Tokenizer(models.BPE({"a": 0}, [])).to_str(), "BPE tokenizer"),
        (Tokenizer(models.Unigram([("<unk>", 0.0)], 0)).to_str(), "Unigram"),
        (Tokenizer(models.WordLevel({"a": 0}, "a")).to_str(), "WordLevel"),
        ('{"model": {"vocab"', "JSON"),
        ('{"x": ' + "[" * 100_000, "JSON"),
        (create_tokenizer_json({"a": 10**12}), "model.vocab"),
        (create_tokenizer_json({"a": 0, "b": 0}), "model.vocab"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_load_rejects_invalid_file(tmp_path, text, detail):
    (tmp_path / "given").write_text(text, encoding="utf-8")
    with pytest.raises(VocabkitError, match=f"given.*{detail}"):
        load_vocabulary(tmp_path / "given")


def test_load_suggests_model_subdirectory(tmp_path, medical):
    (tmp_path / "final").mkdir()
    save_vocabulary(medical, tmp_path / "final")
    with pytest.raises(VocabkitError, match="final"):
        load_vocabulary(tmp_path)


@pytest.mark.slow
@given(st.text("ab", min_size=1, max_size=9), st.sets(st.from_regex(r"(##)?[ab]{2,4}", fullmatch=True)))
def test_tokenize_greedily_matches_wordpiece(word, tokens):
    vocabulary = create_vocabulary("a", "b", "##a", "##b", *tokens)
    assert [tokenize_greedily(word, vocabulary.ids)] == vocabulary.cut([word])


@pytest.mark.parametrize("template", ["[unused{}]", "<unused{}>", "[UNUSED_{}]"])
def test_slots_in_use_are_not_filled(template):
    slots = [template.format(index) for index in range(3)]
    base = replace(
        create_vocabulary(*slots), added=(AddedToken(slots[0], special=True), AddedToken(slots[1]))
    )
    assert add_pieces(base, ["gout", "rash"]).tokens[5:] == (*slots[:2], "gout", "rash")


@pytest.mark.slow
def test_transformers_loads_both_segmenters_or_raises(tmp_path, medical):
    from transformers import AutoTokenizer, BertTokenizer

    for vocabulary in (medical, to_unigram_vocabulary(medical)):
        directory = tmp_path / vocabulary.segmenter
        directory.mkdir()
        save_vocabulary(vocabulary, directory)
        (directory / "config.json").write_text('{"model_type": "bert"}')
        stock = AutoTokenizer.from_pretrained(directory)
        encoded = stock("Neuralgia, [MASK]", "it", return_offsets_mapping=True)
        assert encoded["input_ids"] == vocabulary.tokenizer().encode("Neuralgia, [MASK]", "it").ids
        assert encoded["token_type_ids"] == [0, 0, 0, 0, 0, 0, 1, 1]
        assert encoded.word_ids() == [None, 0, 0, 1, 2, None, 0, None]
        middle = 6 if vocabulary is medical else 4
        assert encoded["offset_mapping"][1:4] == [(0, middle), (middle, 9), (9, 10)]
        assert (len(stock), stock.pad_token_id, stock.mask_token_id) == (len(medical), 0, 4)

        stock.add_tokens(["covid-19"])
        stock.save_pretrained(directory / "extended")
        extended = load_vocabulary(directory / "extended")
        assert extended.tokens == (*medical.tokens, "covid-19")
        save_vocabulary(extended, directory / "extended")
        reloaded = AutoTokenizer.from_pretrained(directory / "extended")
        assert reloaded("it COVID-19")["input_ids"] == [2, medical.ids["it"], len(medical), 3]

    assert not (tmp_path / "unigram" / "vocab.txt").exists()
    with pytest.raises(TypeError):
        BertTokenizer.from_pretrained(tmp_path / "unigram")


def test_fingerprint_is_stable_across_releases(medical):
    variants = [medical, to_unigram_vocabulary(medical), add_pieces(medical, ["it hurts"])]
    assert [variant.fingerprint for variant in variants] == [
        "3da7c3a9c836c1b3",
        "4dd357e6aba0de71",
        "aba66d3581c10fdd",
    ]
