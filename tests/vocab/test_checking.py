import json
import re
from dataclasses import replace

import pytest

from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import AddedToken
from vocabkit.vocab import InjectSettings, check, inject, load_vocabulary
from vocabkit.vocab.alphabet import CHANGED_BY_NORMALIZER, EMPTY, SPLIT_BY_PRE_TOKENIZER, TOO_LONG


@pytest.fixture
def valid_vocabulary(built_vocab):
    return load_vocabulary(built_vocab)


def append_tokens(vocabulary, *tokens, **changes):
    return replace(vocabulary, tokens=(*vocabulary.tokens, *tokens), **changes)


def test_check_accepts_valid_vocabulary(run_cli, valid_vocabulary, tmp_path):
    save_vocabulary(append_tokens(valid_vocabulary, "[unused0]"), tmp_path)
    run_cli("check", tmp_path, code=0)
    assert check(tmp_path).ok


@pytest.mark.parametrize(
    ("token", "reason"),
    [
        ("Aspirin", CHANGED_BY_NORMALIZER),
        ("café", CHANGED_BY_NORMALIZER),
        ("p.o", SPLIT_BY_PRE_TOKENIZER),
        ("##,", SPLIT_BY_PRE_TOKENIZER),
        ("in vitro", SPLIT_BY_PRE_TOKENIZER),
        ("", EMPTY),
        ("a" * 101, TOO_LONG),
    ],
)
def test_check_reports_unreachable_token(run_cli, valid_vocabulary, tmp_path, token, reason):
    save_vocabulary(append_tokens(valid_vocabulary, token, "last"), tmp_path)
    [error] = json.loads(run_cli("check", tmp_path, "--json", code=1).stdout)["unreachable"]
    assert (error["id"], error["token"]) == (len(valid_vocabulary), token)
    assert error["cause"] == reason


def test_check_reports_added_token_with_continuation_prefix(valid_vocabulary, tmp_path):
    save_vocabulary(
        append_tokens(
            valid_vocabulary, "##zygous", "il-6", added=(AddedToken("##zygous"), AddedToken("il-6"))
        ),
        tmp_path,
    )
    assert [error.token for error in check(tmp_path).unreachable] == ["##zygous"]


def test_check_reports_token_outscored_by_its_parts(valid_vocabulary, tmp_path):
    save_vocabulary(
        append_tokens(
            valid_vocabulary, "qz", segmenter="unigram", scores=(-1.0,) * len(valid_vocabulary) + (-5.0,)
        ),
        tmp_path,
    )
    assert [error.token for error in check(tmp_path).unreachable] == ["qz"]


def test_check_reports_duplicate_and_missing_tokens(run_cli, valid_vocabulary, tmp_path):
    tokens = [token for token in valid_vocabulary.tokens if token not in ("[MASK]", "?", "##β")]
    (tmp_path / "list.txt").write_text("\n".join([*tokens, "a"]), encoding="utf-8")
    result = check(tmp_path / "list.txt")
    assert [(error.token, error.ids) for error in result.duplicates] == [
        ("a", (tokens.index("a"), len(tokens)))
    ]
    assert (result.missing_special, result.missing_characters) == (("[MASK]",), ("?", "##β"))
    assert "[MASK]" in run_cli("check", tmp_path / "list.txt", code=1).stdout


@pytest.mark.parametrize(
    ("changes", "file", "rewrite", "pattern"),
    [
        ({}, "vocab.txt", lambda text: text + "extra\n", "'extra'"),
        ({}, "vocab.txt", lambda text: text.replace("\na\n", "\nzz\n"), "'zz'.*'a'"),
        ({}, "config.json", lambda _: '{"vocab_size": 601}', "vocab_size.*601.*600"),
        (
            {},
            "tokenizer.json",
            lambda text: text.replace('"lowercase": true', '"lowercase": false'),
            "tokenizer.json.*do_lower_case",
        ),
        ({"cased": True}, "tokenizer_config.json", lambda _: "{}", "do_lower_case"),
        ({"segmenter": "unigram"}, "tokenizer_config.json", lambda _: "{}", "PreTrainedTokenizerFast"),
        ({"segmenter": "unigram"}, "vocab.txt", lambda _: "[PAD]\n", "vocab.txt.*unigram"),
    ],
)
def test_check_reports_disagreeing_files(valid_vocabulary, tmp_path, changes, file, rewrite, pattern):
    save_vocabulary(replace(valid_vocabulary, scores=(-1.0,) * len(valid_vocabulary), **changes), tmp_path)
    assert not check(tmp_path).disagreements
    (tmp_path / file).touch()
    (tmp_path / file).write_text(rewrite((tmp_path / file).read_text("utf-8")), "utf-8")
    [disagreement] = check(tmp_path).disagreements
    assert re.search(pattern, disagreement)


def test_check_detects_missing_word_starts(run_cli, valid_vocabulary, tmp_path):
    tokens = (
        f"##{token}" if token.isalpha() and len(token) > 1 else token for token in valid_vocabulary.tokens
    )
    save_vocabulary(replace(valid_vocabulary, tokens=tuple(dict.fromkeys(tokens))), tmp_path)
    assert "treat_whitespace_as_suffix" in run_cli("check", tmp_path, code=1).stdout


def test_check_separates_inherited_and_new_errors(run_cli, create_vocabulary, tmp_path):
    (tmp_path / "affixes.txt").write_text("-itis\n")
    (tmp_path / "base.txt").write_text("\n".join(create_vocabulary("a", "##,").tokens))
    inject(tmp_path / "base.txt", tmp_path / "out", InjectSettings(affixes=(str(tmp_path / "affixes.txt"),)))
    assert check(tmp_path / "base.txt").new_faults is None
    result = json.loads(run_cli("check", tmp_path / "out", "--new-only", "--json").stdout)
    assert result["new_faults"] == 0 < result["inherited_faults"]
    run_cli("check", tmp_path / "out", code=1)
    for name in ("vocab.txt", "tokenizer.json"):
        path = tmp_path / "out" / name
        path.write_text(path.read_text().replace("##itis", "##It"))
    assert [(error.token, error.inherited) for error in check(tmp_path / "out").unreachable] == [
        ("##,", True),
        ("##It", False),
    ]
    run_cli("check", tmp_path / "out", "--new-only", code=1)
