"""Runs the README's pipeline and the Python examples on real articles, with two DeepSpeed ranks."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from glob import glob
from pathlib import Path

import pytest
from documented import blocks, commands_in

from vocabkit.vocab import load_vocabulary

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text("utf-8")

# Added to the README's commands, so that they take seconds. The last of a repeated option counts.
QUICK_ARGUMENTS = {
    "adapt": "--set terms=1000",
    "probe": "--set words=300",
    "pretrain": "--steps 60 --set phases.0.batch_size=8 --set phases.1.batch_size=4 "
    "--set phases.2.batch_size=2 --set validation_tokens=2048",
    "finetune": "--set epochs=1 --set max_train=200 --set max_eval=200",
    "study": "--dry-run",
}


@pytest.fixture(scope="module")
def directory(shared_data, run_cli, tmp_path_factory):
    """The README's commands, run in a directory that holds the data under the names that it uses."""
    directory = tmp_path_factory.mktemp("readme")
    (directory / "pmc").mkdir()
    for name, source in {
        "pmc/a.tar.gz": "pmc/oa_trials_xml.PMC000xxxxxx.tar.gz",
        "pmc/b.tar.gz": "pmc/oa_biology_xml.tar.gz",
        "MEDIQA2019": "mediqa",
        "mednli": "nli/snli",
        "NCBI-disease": "ner/NCBI-disease",
    }.items():
        (directory / name).symlink_to(shared_data / source)
    (directory / "my_terms").symlink_to(ROOT / "resources/sample/invented_lay_terms")
    commands = commands_in(README.partition("## The pretraining pipeline")[2])
    assert len(commands) > 10
    with chdir(directory):
        for words in commands:
            words = [name for word in words for name in (sorted(glob(word)) if "*" in word else [word])]
            start = words.index("vocabkit") + 1
            words += QUICK_ARGUMENTS.get(words[start], "").split()
            if words[0] == "torchrun":
                subprocess.run([sys.executable, "-m", "torch.distributed.run", *words[1:]], check=True)
            else:
                run_cli(*words[start:])
    return directory


def test_readme_segment_output_is_current(run_cli):
    command, _, shown = blocks(README, "console")[0].partition("\n")
    assert run_cli(*shlex.split(command)[2:]).stdout == shown


def test_pipeline_splits_sentences_with_scispacy(directory):
    assert json.loads((directory / "runs/pmc/manifest.json").read_text())["results"]["splitter"] == "scispacy"


def test_pipeline_pretrains_every_phase_on_two_deepspeed_ranks(directory):
    run = directory / "runs/continued"
    plan = json.loads((run / "manifest.json").read_text())["results"]["plan"]
    assert (plan["engine"], plan["ranks"]) == ("DeepSpeed, ZeRO 0", 2)
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    losses = [row["loss"] for row in rows if "loss" in row and row["seq_len"] == 64]
    assert sum(losses[-5:]) < sum(losses[:5])
    assert rows[-1]["seq_len"] == 512


def test_pipeline_outputs_load_in_transformers_with_same_ids(directory):
    import transformers

    text = "Is 5 µg of IL-1β safe in nephrolithiasis with arthralgias?"
    written = [path.parent for path in directory.glob("runs/**/tokenizer.json")]
    models = [path for path in written if (path / "config.json").exists()]
    assert len(written) > len(models) >= 5
    for path in written:
        tokenizer = transformers.AutoTokenizer.from_pretrained(path)
        assert tokenizer(text).input_ids == load_vocabulary(path).tokenizer().encode(text).ids
        assert tokenizer.unk_token_id not in tokenizer(text).input_ids
    for path in models:
        kind = getattr(transformers, transformers.AutoConfig.from_pretrained(path).architectures[0])
        assert not kind.from_pretrained(path, output_loading_info=True)[1]["missing_keys"], path


def test_python_examples_run(directory, capsys):
    with chdir(directory):
        exec("\n".join(blocks((ROOT / "docs/python.md").read_text("utf-8"), "python")), {})
    assert capsys.readouterr().out


def test_docs_links_resolve():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
