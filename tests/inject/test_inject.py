import csv
import json
from itertools import islice, product

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.tokenization.tokens import is_reserved
from vocabkit.vocab import InjectSettings, inject, load_vocabulary

SEGMENTERS = pytest.mark.parametrize("segmenter", ["wordpiece", "unigram"])


def read_tokens(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {row["token"]: row for row in csv.DictReader(file, delimiter="\t")}


@SEGMENTERS
@pytest.mark.slow
def test_inject_keeps_tokenization_of_ordinary_words(tmp_path, tiny_bert, write_affixes, segmenter):
    settings = InjectSettings(affixes=(write_affixes("nephro-\n-emia\not-\n"),), segmenter=segmenter)
    inject(tiny_bert, tmp_path / "out", settings)
    base, medical = load_vocabulary(tiny_bert), load_vocabulary(tmp_path / "out")
    assert medical.cut(["nephropathy"]) == [["nephro", "##pathy"]]
    ordinary = ["academia", "bohemian", "otter", "otters", "bohemians"]
    assert medical.cut(ordinary) == base.cut(ordinary)
    whole = [
        token for token, pieces in zip(base.tokens, base.cut(base.tokens), strict=True) if pieces == [token]
    ]
    assert medical.encode(whole) == base.encode(whole)


@pytest.mark.slow
def test_inject_appends_after_slots_are_full(tmp_path, tiny_bert, write_affixes):
    pieces = ["zq" + "".join(letters) for letters in islice(product("bcdfghjklmn", repeat=3), 995)]
    settings = InjectSettings(
        affixes=(write_affixes("\n".join(f"-{piece}" for piece in pieces)),), morphemes=995
    )
    result = inject(tiny_bert, tmp_path / "out", settings)
    base, medical = load_vocabulary(tiny_bert), load_vocabulary(tmp_path / "out")
    assert (result.slots_filled, result.appended, len(medical)) == (994, 1, len(base) + 1)
    assert all(medical.ids[token] == n for token, n in base.ids.items() if not token.startswith("[unused"))
    assert {f"##{piece}" for piece in pieces} <= set(medical.tokens)


@SEGMENTERS
@pytest.mark.parametrize("morphemes", [None, 2])
def test_repeated_inject_adds_nothing(tmp_path, save_base, write_affixes, segmenter, morphemes):
    affixes = (write_affixes("nephr/o\n-algia\n-itis\n"),)
    settings = InjectSettings(affixes=affixes, morphemes=morphemes, segmenter=segmenter)
    assert len(inject(save_base(slots=3), tmp_path / "once", settings).added) == (morphemes or 3)
    assert inject(tmp_path / "once", tmp_path / "twice", settings).added == ()
    assert load_vocabulary(tmp_path / "twice").fingerprint == load_vocabulary(tmp_path / "once").fingerprint

    other = InjectSettings(affixes=(write_affixes("gastro-", "other.txt"),))
    result = inject(tmp_path / "twice", tmp_path / "other", other)
    assert ([token.token for token in result.added], result.segmenter) == (["gastro"], segmenter)


def test_inject_rejects_piece_that_disrupts_ordinary_words(tmp_path, save_base, write_affixes):
    base = save_base("other", "otter", "stable", "staff", "stage", "stamp", "start")
    inject(base, tmp_path / "out", InjectSettings(affixes=(write_affixes("ot-\nsta-\nnephro-\n-s\n"),)))
    rejected = read_tokens(tmp_path / "out" / "rejected.tsv")
    assert set(read_tokens(tmp_path / "out" / "added.tsv")) == {"nephro"}
    assert rejected["ot"]["reason"] == "spoils ordinary words like other, otter"
    assert rejected["sta"]["reason"].startswith("spoils")
    assert rejected["##s"]["reason"] == "already in the vocabulary"


def test_only_unigram_reaches_morpheme_inside_longer_token(tmp_path, save_base, write_affixes):
    base, affixes = save_base("neural", "##gia"), (write_affixes("neur/o\n-algia\n"),)
    tokenizations = {}
    for segmenter in ("wordpiece", "unigram"):
        inject(base, tmp_path / segmenter, InjectSettings(affixes=affixes, segmenter=segmenter))
        tokenizations[segmenter] = load_vocabulary(tmp_path / segmenter).cut(["neuralgia", "neural"])
    assert tokenizations["wordpiece"] == [["neural", "##gia"], ["neural"]]
    assert tokenizations["unigram"] == [["neur", "##algia"], ["neural"]]


@SEGMENTERS
@pytest.mark.slow
def test_stems_and_terms_require_several_documents(
    tmp_path, save_base, write_affixes, notes_corpus, segmenter
):
    affixes = (write_affixes("anti-: against\nnephr/o: kidney\n-pathy: =1+1\n-itis\n"),)
    settings = InjectSettings(affixes=affixes, morphemes=50, terms=50, segmenter=segmenter)
    inject(save_base("the"), tmp_path / "out", settings, corpus=notes_corpus)
    added = read_tokens(tmp_path / "out" / "added.tsv")
    assert added["##zorbadine"]["origin"] == "stem"
    assert (added["nephropathy"]["origin"], added["nephropathy"]["count"]) == ("term", "16")
    assert (added["anti"]["meaning"], added["##pathy"]["meaning"]) == ("against", "'=1+1")
    assert load_vocabulary(tmp_path / "out").cut(["nephropathy"]) == [["nephropathy"]]
    assert not any("kowal" in file.read_text().lower() for file in (tmp_path / "out").iterdir())


def test_terms_are_ranked_by_saving(tmp_path, save_base, write_affixes, notes_corpus):
    settings = InjectSettings(affixes=(write_affixes("-itis"),), morphemes=0, terms=3)
    result = inject(save_base(), tmp_path / "out", settings, corpus=notes_corpus)
    assert [token.token for token in result.added] == ["nephropathy", "zorbadine", "antizorbadine"]


def test_huge_term_budget_adds_all_terms(tmp_path, save_base, write_affixes, notes_corpus):
    settings = InjectSettings(affixes=(write_affixes("zorb/o\tred \x1b[31mthing"),), terms=10**19)
    result = inject(save_base(), tmp_path / "out", settings, corpus=notes_corpus)
    assert "nephropathy" in [token.token for token in result.added]
    assert "\x1b" not in (tmp_path / "out" / "added.tsv").read_text()


@pytest.mark.parametrize("command", [["build-vocab"], ["inject", "base", "--corpus"]])
def test_force_does_not_replace_corpus(run_cli, save_base, notes_corpus, monkeypatch, command):
    monkeypatch.chdir(save_base().parent)
    before = sorted(notes_corpus.iterdir())
    assert notes_corpus.name in run_cli(*command, notes_corpus, "-o", notes_corpus, "--force", code=1).stderr
    assert sorted(notes_corpus.iterdir()) == before


def test_cased_base_gets_capitalized_pieces(tmp_path, save_base, write_affixes, notes_corpus):
    settings = InjectSettings(affixes=(write_affixes("Nephr/o\n-pathy\n"),))
    inject(save_base(cased=True), tmp_path / "out", settings, corpus=notes_corpus)
    tokenizations = load_vocabulary(tmp_path / "out").cut(["Nephropathy", "nephropathy"])
    assert tokenizations == [["Nephro", "##pathy"], ["nephro", "##pathy"]]


def test_pieces_are_normalized_like_base(tmp_path, save_base, write_affixes):
    result = inject(save_base(), tmp_path / "out", InjectSettings(affixes=(write_affixes("-célé\n腎臓-\n"),)))
    assert [token.token for token in result.added] == ["##cele"]
    assert [token.reason.split(":")[0] for token in result.rejected] == ["unreachable"]


@pytest.mark.slow
def test_user_pieces_precede_builtin_pieces(run_cli, tmp_path, save_base, write_affixes):
    lists = ["--affixes", "builtin", "--affixes", write_affixes("zorbo-")]
    output = run_cli("inject", save_base(slots=20), "-o", tmp_path / "out", *lists, "--json")
    added = json.loads(output.stdout)["added"]
    assert [token["source"] for token in added] == ["affixes.txt"] + ["builtin"] * 19
    assert not any(map(is_reserved, load_vocabulary(tmp_path / "out").tokens[5:]))


@pytest.mark.parametrize(
    ("settings", "parameter"),
    [
        (InjectSettings(terms=5), "--corpus"),
        (InjectSettings(morphemes=-1), "morphemes"),
        (InjectSettings(affixes=("absent.txt",)), "absent.txt"),
    ],
)
def test_invalid_settings_leave_no_output(tmp_path, save_base, settings, parameter):
    with pytest.raises(VocabkitError, match=parameter):
        inject(save_base(), tmp_path / "out", settings)
    assert not (tmp_path / "out").exists()
