import os
import subprocess
import sys

import pytest

from vocabkit import VocabkitError, errors, progress
from vocabkit.cli.main import STAGES
from vocabkit.intervals import compute_ratio_interval


def test_help_lists_commands_by_stage_with_examples(run_cli):
    text = run_cli("--help").stdout
    for stage, commands in STAGES.items():
        assert f"{stage}:" in text
        assert all(f"$ vocabkit {name} " in text for name in commands)


def test_help_and_public_packages_import_no_heavy_library():
    script = (
        "import sys, vocabkit.corpus, vocabkit.vocab, vocabkit.embeddings, vocabkit.pretrain\n"
        "import vocabkit.finetune, vocabkit.report, vocabkit.study\n"
        "from vocabkit.cli.main import cli\n"
        "cli(['--help'], standalone_mode=False)\n"
        "print(sorted({'torch', 'transformers', 'spacy', 'numpy', 'datasets'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[]\n")


def test_require_extra_names_install_command(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(VocabkitError, match=r"pip install .*\[train\]"):
        errors.require_extra("train")


def test_progress_writes_plain_lines_without_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    with progress.track_progress("reading \x1b[2J", 4) as advance:
        advance(2, "loss 3.1")
    assert capsys.readouterr().err == "reading \\x1b[2J: 2/4 (50%), 0:00:00 left  loss 3.1\n"


def test_import_sets_passive_wait_policy_unless_set():
    script = "import os, vocabkit; print(os.getenv('OMP_WAIT_POLICY'), os.getenv('GOMP_SPINCOUNT'))"
    environment = {
        name: value for name, value in os.environ.items() if not name.endswith(("_POLICY", "_SPINCOUNT"))
    }
    for user_variables, expected in (
        ({}, "PASSIVE 1000\n"),
        ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE None\n"),
    ):
        assert (
            subprocess.check_output(
                [sys.executable, "-c", script], text=True, env=environment | user_variables
            )
            == expected
        )


def test_ratio_interval_matches_binomial_interval():
    assert compute_ratio_interval([(1, 1), (0, 1)] * 200) == pytest.approx((0.451, 0.549), abs=0.008)


def test_stdout_escapes_unencodable_characters(tiny_bert):
    command = [sys.executable, "-m", "vocabkit", "segment", "--vocab", tiny_bert]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"IL-1\u03b2" in subprocess.check_output(command, input="IL-1β".encode(), env=environment)
