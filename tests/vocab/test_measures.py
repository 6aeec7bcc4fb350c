import json

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.vocab import load_vocabulary, overlap
from vocabkit.vocab.counts import count_documents
from vocabkit.vocab.measures import GoldWord, compute_morpheme_f1, measure_documents, read_gold


@pytest.mark.slow
def test_morpheme_f1_of_stock_bert_matches_published_score(shared_data, tiny_bert):
    gold = read_gold(shared_data / "morphology" / "bio_dev.tsv")
    assert round(compute_morpheme_f1(load_vocabulary(tiny_bert), gold), 2) == 16.39


def test_morpheme_f1_sums_ordered_matches_over_words(create_vocabulary):
    gold = [GoldWord("abc", ("c", "a", "b")), GoldWord("a", ("a",)), GoldWord("ab", ("ab",))]
    assert compute_morpheme_f1(create_vocabulary("a", "##b", "##c"), gold) == pytest.approx(200 * 3 / (6 + 5))


def test_measure_documents_computes_all_metrics(create_vocabulary):
    vocabulary = create_vocabulary("[unused0]", "gastr", "##itis", "is", ".", "idle")
    metrics = measure_documents(
        vocabulary, count_documents([["Gastritis is gastritis.", "☃"]], vocabulary.normalizer)
    )
    assert (metrics.tokens_per_word, metrics.split_ratio, metrics.unknown_rate) == (7 / 4, 2 / 3, 1 / 7)
    assert metrics.unused == ("idle",)


@pytest.mark.parametrize(
    "text",
    [
        "cell\tcell\ngliomas\tglial cell @@oma @@s\n",
        "\ufeffcell\tcell\t000\r\n\r\ngliomas \t glial cell @@oma @@s\t110",
        "cell\tnoun\tcell\ngliomas\tnoun\tglial cell @@oma @@s\n",
        "n,word,gold\n1,cell,cell\n2,gliomas,glial cell @@oma @@s\n",
        'My gold words\nWord;Morphemes\n"cell";"cell"\n;\n"gliomas";"glial cell @@oma @@s"\n',
    ],
)
def test_read_gold_accepts_common_layouts(tmp_path, text):
    (tmp_path / "gold").write_bytes(text.encode())
    assert read_gold(tmp_path / "gold") == [("cell", ("cell",)), ("gliomas", ("glial", "cell", "oma", "s"))]


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("", "@@"),
        ("ab\ta @@b\ncd\n", "line 2"),
        ("a @@b\tab\n", "line 1"),
        ("a\t" + "a @@" * 999, "500"),
    ],
    ids=["empty", "one column", "swapped", "overlong"],
)
def test_read_gold_rejects_malformed_file(tmp_path, text, detail):
    (tmp_path / "gold").write_text(text)
    with pytest.raises(VocabkitError, match=f"gold.*{detail}"):
        read_gold(tmp_path / "gold")


@pytest.mark.parametrize(
    "affixes", ["-itis\n-algia\n", "-itis\tinflammation\n-algia\tpain\n", "-itis, -algia\n"]
)
def test_overlap_counts_vocabularies_and_lexicon(run_cli, tmp_path, affixes):
    files = {"a.txt": "[UNK]\n[unused0]\nx\ny\nz\n##itis\n", "b.txt": "[UNK]\nx\n##itis\n", "c.txt": affixes}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = json.loads(run_cli("overlap", *(tmp_path / name for name in files), "--json").stdout)
    assert [(row["tokens"], row["own"], row["own_share"]) for row in result["vocabularies"]] == [
        (4, 2, 0.5),
        (2, 0, 0),
        (2, 1, 0.5),
    ]
    pairs = [(pair["shared"], pair["share_of_first"], pair["share_of_second"]) for pair in result["pairs"]]
    assert pairs == [(2, 0.5, 1), (1, 0.25, 0.5), (1, 0.5, 0.5)]
    assert result["shared_by_all"] == 1


def test_overlap_accepts_builtin_lexicon_and_needs_two_sources(built_vocab):
    assert overlap([built_vocab, "builtin"]).pairs[0].shared > 10
    with pytest.raises(VocabkitError, match="sources"):
        overlap([built_vocab])
