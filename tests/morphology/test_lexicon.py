import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.errors import VocabkitError
from vocabkit.morphology.affix_lists import MAX_LINE_CHARACTERS, parse_forms
from vocabkit.morphology.lexicon import load_lexicon
from vocabkit.morphology.word_formation import get_productivity

CARDIO = {"cardi", "cardio", "##cardi", "##cardio"}


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("arthr(o)-", {"arthr", "arthro", "##arthr", "##arthro"}),
        ("cardi/o", CARDIO),
        ("Cardi/o-", CARDIO),
        ("a-, an-", {"a", "an"}),
        ("a-/an-", {"a", "an"}),
        ("a- or an-", {"a", "an"}),
        ("–algia", {"##algia"}),
        ("-Itis ", {"##itis"}),
        ("##itis", {"##itis"}),
        ("-(o)logy", {"##logy", "##ology"}),
        ("h(a)emo-", {"hemo", "haemo"}),
        ("-cyte/-cytic", {"##cyte", "##cytic"}),
        ("-gli-", {"gli", "##gli"}),
        ("3. hyper\u2011\u00a0", {"hyper"}),
        ("- -itis", {"##itis"}),
        ("'-itis", {"##itis"}),
    ],
)
def test_affix_notations_give_expected_tokens(write_affixes, line, tokens):
    assert load_lexicon([write_affixes(line)]).get_tokens() == tokens


@pytest.mark.parametrize(
    "text",
    [
        "cardi/o\theart\n-itis\tinflammation\n",
        "cardi/o: heart\r\n\r\n-itis: inflammation\r\n",
        "# mine\ncardi/o = heart\n-itis — inflammation\n",
        "```tsv\ncardi/o\theart\n-itis\tinflammation\n```\n",
        "cardi/o (heart)\n-itis inflammation\n",
        "cardi/o,heart\n-itis;inflammation\n",
        "Roots:\ncardi/o - heart\nSuffixes\nitis: inflammation\n",
        "cardi/o\troot\theart\tcardiac\n-itis\tsuffix\tinflammation\totitis\n",
        "\ufeffMy list\n\nMeaning;Affix\nheart;cardi/o\n;\ninflammation;-itis\n",
        '"Term","Definition","POS"\n"cardi/o","heart","Word Root"\n" -itis","inflammation","Suffix"\n',
        "| Affix | Meaning |\n| --- | --- |\n| cardi/o | heart |\n| -itis | inflammation |\n",
        "root,suffix,meaning\ncardi/o,,heart\n,itis,inflammation\n",
    ],
)
def test_list_layouts_give_same_lexicon(write_affixes, text):
    lexicon = load_lexicon([write_affixes(text)])
    assert lexicon.get_tokens() == CARDIO | {"##itis"}
    assert [entry.meaning for entry in lexicon.entries] == ["heart", "inflammation"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_list_is_read_in_windows_encodings(write_affixes, encoding):
    assert load_lexicon([write_affixes("–algia\r\n", encoding=encoding)]).get_tokens() == {"##algia"}


def test_meaning_is_not_read_as_header(write_affixes):
    assert load_lexicon([write_affixes("morpho-,form\nrhizo-,root\n")]).get_tokens() == {"morpho", "rhizo"}


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ("-itis\nwhat is this?\n", "line 2: .*'what is this"),
        ("form,meaning\n-itis,a\n#NAME?,pain\n", "line 3: .*#NAME"),
        ("form,meaning\n,pain\n", "line 2"),
        ("-itis\n" + "a" * (MAX_LINE_CHARACTERS + 1), "line 2: .*5,000"),
        ("(a)" * 19 + "x-", "line 1"),
        ("# nothing\n", ""),
    ],
)
def test_invalid_line_error_names_location(write_affixes, text, location):
    with pytest.raises(VocabkitError, match=f"affixes.txt.*{location}"):
        load_lexicon([write_affixes(text)])


def test_linking_vowels_and_plurals_are_derived(write_affixes):
    lexicon = load_lexicon([write_affixes("form,kind\naden-,root\n-itis,\n-osis,\n-ectomy,\n")])
    assert {form.text for form in lexicon.forms if form.rule} == {"adeno", "itides", "oses", "ectomies"}


def test_user_meaning_overrides_builtin(write_affixes):
    lexicon = load_lexicon(["builtin", write_affixes("-itis: mine")])
    assert "nephro" in lexicon.get_tokens()
    assert lexicon.forms[parse_forms("-itis")[0]].meaning == "mine"


def test_root_forms_share_productivity():
    bare, linked = parse_forms("neur/o")
    assert get_productivity(bare) == get_productivity(linked) > get_productivity(parse_forms("zzz-")[0])


@given(st.text('ao-–/(),;:#"| \t\n1é', max_size=30))
def test_random_text_gives_tokens_or_error_naming_file(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed_affixes.txt"
    path.write_text(text, encoding="utf-8")
    try:
        tokens = load_lexicon([path]).get_tokens()
    except VocabkitError as error:
        assert path.name in str(error)
    else:
        assert all(token.removeprefix("##").isalnum() for token in tokens)


@pytest.mark.parametrize(
    "text",
    [
        "emia,suffix,blood\nuria,suffix,urine\n",
        "Suffix;emia;blood\r\nSuffix;uria;urine\r\n",
        '"emia", "suffix", "blood"\nuria\tsuffix\turine\tdysuria\n',
    ],
)
def test_headerless_table_may_have_kind_column(write_affixes, text):
    lexicon = load_lexicon([write_affixes(text)])
    assert lexicon.get_tokens() == {"##emia", "##uria"}
    assert [entry.meaning for entry in lexicon.entries] == ["blood", "urine"]


def test_unmarked_cells_are_forms_only_if_similar(write_affixes):
    assert load_lexicon([write_affixes("hem, haem")]).get_tokens() == {"hem", "haem", "##hem", "##haem"}
    with pytest.raises(VocabkitError, match=r"affixes\.txt, line 1"):
        load_lexicon([write_affixes("nephr,kidney")])


@pytest.mark.parametrize("line", ["inflammation,-itis", "kidney\tnephr/o", "too much: hyper-"])
def test_load_rejects_meaning_before_affix(write_affixes, line):
    with pytest.raises(VocabkitError, match=r"affixes\.txt, line 1"):
        load_lexicon([write_affixes(line)])


def test_load_rejects_too_many_affixes(write_affixes):
    with pytest.raises(VocabkitError, match=r"affixes\.txt.*20,000"):
        load_lexicon([write_affixes("zorb/o\n" * 20_001)])
