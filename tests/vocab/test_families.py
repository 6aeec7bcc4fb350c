"""Each form of `build_vocab` through `inject`, `report`, `check` and stock `transformers`."""

import re

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.report import report
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.vocab import (
    BuildSettings,
    InjectSettings,
    build_vocab,
    check,
    inject,
    load_vocabulary,
    overlap,
    segment,
)

pytestmark = pytest.mark.slow
parametrize_form = pytest.mark.parametrize("form", ["wordpiece", "bpe", "unigram"])
PHRASES = ["in patients with", "in patients", "##, and", "(p <"]


def load_stock_tokenizer(source):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source)


@pytest.fixture(scope="module")
def built_forms(invented_corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("forms")
    for form in ("wordpiece", "bpe", "unigram"):
        build_vocab(invented_corpus, directory / form, BuildSettings(size=330, form=form))
    return directory


@parametrize_form
def test_phrase_matches_whole_words_with_offsets_and_decodes(built_forms, tmp_path, form):
    save_vocabulary(add_pieces(load_vocabulary(built_forms / form), PHRASES), tmp_path)
    tokenizer, vocabulary = load_stock_tokenizer(tmp_path), load_vocabulary(tmp_path)

    def find_phrases(text):
        encoded = tokenizer(text, return_offsets_mapping=True)
        spans = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        return [text[start:end].strip() for token_id, (start, end) in spans if vocabulary.is_phrase(token_id)]

    text = "so In patients with gout, and in patients without it"
    assert find_phrases(text) == ["In patients with", ", and", "in patients"]
    assert find_phrases("so within patients, andrew in patientss") == []
    assert find_phrases("so in \t patients\nwith") == ([] if form == "bpe" else ["in \t patients\nwith"])
    for text in ("in patients with gout, and more", "so in patients, then"):
        assert tokenizer.decode(tokenizer(text)["input_ids"], skip_special_tokens=True) == text
    assert add_pieces(vocabulary, ["of the"]).phrases > vocabulary.phrases
    assert check(tmp_path).ok


@parametrize_form
def test_build_vocab_is_valid_and_reproducible_for_all_forms(built_forms, invented_corpus, tmp_path, form):
    vocabulary = load_vocabulary(built_forms / form)
    assert (vocabulary.segmenter, len(vocabulary), check(built_forms / form).ok) == (form, 330, True)
    assert (
        vocabulary.special["unk"]
        not in load_stock_tokenizer(built_forms / form)("Is 5 µg of IL-1β safe? ΔT ≥ 2°C")["input_ids"]
    )
    build_vocab(invented_corpus, tmp_path / "again", BuildSettings(size=330, form=form))
    assert (tmp_path / "again" / "tokenizer.json").read_bytes() == (
        built_forms / form / "tokenizer.json"
    ).read_bytes()


@pytest.mark.parametrize(
    ("form", "segmenter"),
    [("wordpiece", None), ("wordpiece", "unigram"), ("bpe", None), ("bpe", "unigram"), ("unigram", None)],
)
def test_inject_respects_budgets_and_adds_no_unreachable_token(
    built_forms, invented_corpus, tmp_path, capsys, form, segmenter
):
    (tmp_path / "affixes.txt").write_text("xantho-\n-zygous\nnephr/o\n-itis\n")
    (tmp_path / "terms.txt").write_text("zorbadine\nacute zorbadine rash\nseen on 3 March\n")
    settings = InjectSettings(
        affixes=(str(tmp_path / "affixes.txt"),), morphemes=30, terms=12, phrases=6, segmenter=segmenter
    )
    inputs = {"corpus": invented_corpus, "glossary": tmp_path / "terms.txt"}
    result = inject(built_forms / form, tmp_path / "out", settings, **inputs)
    vocabulary, tokenizer = load_vocabulary(tmp_path / "out"), load_stock_tokenizer(tmp_path / "out")
    assert [vocabulary.tokens[token.id] for token in result.added] == [token.token for token in result.added]
    assert len(vocabulary) - 330 == len(result.added)
    assert sum(token.origin == "phrase" for token in result.added) == 6
    assert [
        len(tokenizer.tokenize(f"a {term}")) - len(tokenizer.tokenize("a"))
        for term in ("zorbadine", "acute zorbadine rash")
    ] == [1, 1]
    assert vocabulary.split(["xanthozygous"]) == [["xantho", "##zygous"]]
    assert "1 glossary phrase" in capsys.readouterr().err
    assert not [token for token in (*result.added, *result.rejected) if "3" in token.token]
    assert not [error for error in check(tmp_path / "out").unreachable if error.id >= 330]
    assert inject(tmp_path / "out", tmp_path / "twice", settings, **inputs).added == ()


@parametrize_form
def test_report_matches_transformers_and_estimates_savings(built_forms, tmp_path, form):
    signs = ("cough", "fever", "pain", "rash", "nausea", "anemia", "edema", "asthma")
    notes = [f"Seen in patients with {sign} and nephritis, then {sign} (p < 0.05)." for sign in signs]
    save_vocabulary(add_pieces(load_vocabulary(built_forms / form), PHRASES), tmp_path)
    result = report([built_forms / form, tmp_path], notes, tmp_path / "page.html")
    for source, row in zip((built_forms / form, tmp_path), result.vocabularies, strict=True):
        tokenizer = load_stock_tokenizer(source)
        assert row.tokens_per_word * result.words == pytest.approx(
            sum(len(tokenizer.tokenize(" " + note)) for note in notes)
        )
    terms, phrases = result.savings
    assert 0 < terms.share < phrases.share < 1
    assert "What adapting would save" in (tmp_path / "page.html").read_text("utf-8")


def test_overlap_and_segment_use_pieces_for_all_families(built_forms):
    assert all(
        pair.shared > 20
        for pair in overlap([built_forms / "wordpiece", built_forms / "bpe", built_forms / "unigram"]).pairs
    )
    [word] = segment(
        "patients", [built_forms / "wordpiece", built_forms / "bpe", built_forms / "unigram"]
    ).words
    assert all(re.fullmatch(r"(##)?\w+( ##\w+)*", " ".join(cut)) for cut in word.cuts.values())


def test_load_rejects_decoder_tokenizer(built_forms, tmp_path):
    save_vocabulary(load_vocabulary(built_forms / "bpe"), tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(VocabkitError, match="gpt2"):
        load_vocabulary(tmp_path)
