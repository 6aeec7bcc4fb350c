import pytest

from vocabkit.models.resizing import NEW_TOKEN, map_token_ids
from vocabkit.tokenization.editing import add_pieces, find_unused_slots
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.vocab import InjectSettings, inject, load_vocabulary

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("segmenter", [None, "unigram"])
def test_inject_fills_slots_that_are_added_tokens(toy_model, invented_corpus, tmp_path, segmenter):
    from transformers import AutoTokenizer

    source = toy_model("modernbert")
    base = load_vocabulary(source)
    settings = InjectSettings(morphemes=0, terms=12, segmenter=segmenter)
    result = inject(source, tmp_path / "out", settings, corpus=invented_corpus)
    vocabulary, tokenizer = load_vocabulary(tmp_path / "out"), AutoTokenizer.from_pretrained(tmp_path / "out")
    assert result.slots_filled == len(find_unused_slots(base)) == 2
    assert tokenizer.get_vocab() == vocabulary.ids
    assert len(vocabulary) == len(base) + len(result.added) - 2
    terms = [token for token in result.added if token.origin == "term"]
    text = "".join(f" {vocabulary.text(term.id)}" for term in terms)
    assert terms and tokenizer(text, add_special_tokens=False)["input_ids"] == [term.id for term in terms]
    assert [map_token_ids(base, vocabulary)[slot] for slot in find_unused_slots(base)] == [
        NEW_TOKEN,
        NEW_TOKEN,
    ]


def test_adapt_treats_filled_slots_as_new_tokens(toy_model, tmp_path):
    from transformers import AutoTokenizer

    from vocabkit.embeddings import AdaptSettings, adapt

    source = toy_model("modernbert")
    base = load_vocabulary(source)
    (tmp_path / "vocab").mkdir()
    save_vocabulary(add_pieces(base, ["##zq", "##qz"]), tmp_path / "vocab")
    result = adapt(source, tmp_path / "vocab", tmp_path / "out", AdaptSettings(init="subpiece"))
    assert (result.new_tokens, result.vocab_size) == (2, len(base))
    assert AutoTokenizer.from_pretrained(tmp_path / "out").convert_tokens_to_ids(
        ["zq", "qz"]
    ) == find_unused_slots(base)
