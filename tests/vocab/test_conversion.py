import json

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.errors import VocabkitError
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.vocab import check, convert, load_vocabulary
from vocabkit.vocab.alphabet import ReachabilityChecker
from vocabkit.vocab.conversion import convert_pieces


def convert_texts(directory, *pieces, cased=False):
    (directory / "sp.vocab").write_text("".join(f"{piece}\t-1.5\n" for piece in pieces), encoding="utf-8")
    return convert(directory / "sp.vocab", directory / "out", cased=cased), load_vocabulary(directory / "out")


def test_convert_maps_pieces_to_bert_tokens(tmp_path):
    result, vocabulary = convert_texts(tmp_path, "<unk>", "<s>", "</s>", "▁", "▁gastr", "itis")
    assert vocabulary.tokens[:7] == (*SPECIAL_TOKENS, "gastr", "##itis")
    assert "" not in vocabulary.tokens
    assert (result.kept, result.dropped) == (2, {"control piece": 3, "empty": 1})
    assert "[UNK]" not in vocabulary.cut(["Is 5 µg of IL-1β safe?"])[0]


@pytest.mark.parametrize("cased", [False, True])
def test_convert_normalizes_or_drops_unreachable_pieces(tmp_path, cased):
    pieces = ["in▁vitro", "▁p.o", "<0x41>", "▁Aspirin", ",", "▁,", "▁##x", "▁the", "▁The"]
    result, vocabulary = convert_texts(tmp_path, *pieces, cased=cased)
    assert check(tmp_path / "out").ok
    assert ("Aspirin" if cased else "aspirin") in vocabulary.ids
    assert result.dropped == {"byte piece": 1, "duplicate": 1 if cased else 2, "spans several words": 3}
    assert (result.kept, result.normalised) == ((4, 0) if cased else (2, 1))


@given(st.lists(st.text("▁aB#.é中\u0301\xa0", max_size=4)), st.booleans())
def test_convert_pieces_counts_every_piece_and_yields_reachable_tokens(create_vocabulary, pieces, cased):
    result = convert_pieces(pieces, ReachabilityChecker(Normalizer(cased)))
    assert len(result.tokens) + sum(result.dropped.values()) == len(pieces)
    vocabulary = create_vocabulary("q", *result.tokens, cased=cased)
    for token in result.tokens:
        assert vocabulary.cut([token.replace("##", "q")])[0][-1] == token


def test_convert_gives_same_result_for_model_and_vocab_file(run_cli, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["Gastritis (acute), in vitro.", "Nephritis and arthritis."] * 9),
        model_prefix=tmp_path / "sp",
        vocab_size=330,
        model_type="bpe",
        byte_fallback=True,
        user_defined_symbols=["[CLS]"],
        minloglevel=2,
    )
    for kind in ("model", "vocab"):
        result = json.loads(
            run_cli("convert", tmp_path / f"sp.{kind}", "-o", tmp_path / kind, "--json").stdout
        )
        assert result["dropped"]["byte piece"] == 256
        assert "vocabkit convert" in run_cli("check", tmp_path / f"sp.{kind}", code=1).stderr
    assert load_vocabulary(tmp_path / "model") == load_vocabulary(tmp_path / "vocab")

    (tmp_path / "truncated.model").write_bytes((tmp_path / "sp.model").read_bytes()[:999])
    with pytest.raises(VocabkitError, match=r"truncated\.model"):
        convert(tmp_path / "truncated.model", tmp_path / "truncated")


@pytest.mark.parametrize(
    ("text", "detail"),
    [("[UNK]\nthe\n##s\n", "add_dummy_prefix"), ("▁a\t-1\n▁b\thigh\n", "line 2"), ("▁\t-1\n", "1 pieces")],
)
def test_convert_rejects_other_files(tmp_path, text, detail):
    (tmp_path / "given").write_text(text, encoding="utf-8")
    with pytest.raises(VocabkitError, match=f"given.*{detail}"):
        convert(tmp_path / "given", tmp_path / "out")
    assert not (tmp_path / "out").exists()


SENTENCES = [
    f"The {subject} had {finding} in the {site} of the body on <DATE>, with covid19."
    for subject in ("patient", "child", "woman", "jockey")
    for finding in ("gastritis", "swelling", "a quiz", "extra fever")
    for site in ("morning", "evening", "upper part")
]


def train_model(directory, **options):
    defaults = {"vocab_size": 90, "hard_vocab_limit": False, "model_type": "bpe", "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES), model_prefix=directory / "sp", **defaults | options
    )


@pytest.mark.parametrize(
    ("option", "value", "extension"),
    [
        ("treat_whitespace_as_suffix", True, "model"),
        ("treat_whitespace_as_suffix", True, "vocab"),
        ("split_by_whitespace", False, "model"),
        ("split_by_whitespace", False, "vocab"),
        ("add_dummy_prefix", False, "model"),
        ("normalization_rule_name", "nmt_nfkc_cf", "model"),
        ("normalization_rule_name", "nmt_nfkc_cf", "vocab"),
    ],
)
def test_convert_rejects_unsupported_option(tmp_path, option, value, extension):
    train_model(tmp_path, **{option: value})
    with pytest.raises(VocabkitError, match=option):
        convert(tmp_path / f"sp.{extension}", tmp_path / "out", cased=True)
    assert not (tmp_path / "out").exists()


def test_convert_rejects_custom_normalization_rules(tmp_path):
    (tmp_path / "rules.tsv").write_text("61\t62\n")
    train_model(tmp_path, normalization_rule_tsv=tmp_path / "rules.tsv")
    with pytest.raises(VocabkitError, match="normalization_rule_tsv"):
        convert(tmp_path / "sp.model", tmp_path / "out")


@pytest.mark.parametrize("extension", ["model", "vocab"])
@pytest.mark.parametrize(("model_type", "expected"), [("word", ["the"]), ("char", ["t", "##h", "##e"])])
def test_convert_preserves_word_and_char_segmentation(tmp_path, model_type, expected, extension):
    train_model(tmp_path, model_type=model_type)
    convert(tmp_path / f"sp.{extension}", tmp_path / "out")
    assert load_vocabulary(tmp_path / "out").cut("the") == expected
    assert check(tmp_path / "out").ok


@pytest.mark.slow
@pytest.mark.parametrize("cased", [False, True])
@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
@pytest.mark.parametrize(("extension", "has_scores"), [("model", True), ("vocab", True), ("vocab", False)])
def test_user_defined_symbols_are_single_tokens(tmp_path, model_type, extension, has_scores, cased):
    from transformers import AutoTokenizer

    symbols = ("<DATE>", "[PHI]", "covid19", "IL-6")
    train_model(
        tmp_path,
        model_type=model_type,
        user_defined_symbols=list(symbols),
        vocabulary_output_piece_score=has_scores,
    )
    result = convert(tmp_path / f"sp.{extension}", tmp_path / "out", cased=cased)
    assert result.user_defined_symbols == symbols
    assert result.kept + result.normalised + sum(result.dropped.values()) == result.pieces
    vocabulary, tokenizer = load_vocabulary(tmp_path / "out"), AutoTokenizer.from_pretrained(tmp_path / "out")
    text = "<DATE> ([PHI]) xcovid19, IL-6"
    assert vocabulary.cut(text) == ["<DATE>", "(", "[PHI]", ")", "x", "covid19", ",", "IL-6"]
    assert tokenizer(text, add_special_tokens=False)["input_ids"] == vocabulary.encode(text)
    assert len(tokenizer) == result.size
    assert check(tmp_path / "out").ok


def test_control_symbols_do_not_become_text_tokens(tmp_path):
    train_model(tmp_path, control_symbols=["zzsep"], unk_piece="zzunk")
    result = convert(tmp_path / "sp.model", tmp_path / "out")
    assert result.dropped["control piece"] == 4
    assert not [token for token in load_vocabulary(tmp_path / "out").tokens if "zz" in token]
