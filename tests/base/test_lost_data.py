"""No command deletes an input, a user's file or a good output, even with --force."""

import shlex
import shutil
import signal
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from vocabkit.cli.main import cli
from vocabkit.io.manifests import read_manifest
from vocabkit.io.ownership import get_owned_files
from vocabkit.io.paths import list_files

pytestmark = pytest.mark.slow

SPLIT = "--splitter fast --workers 1"
TUNE = "--set epochs=1"
FINETUNE_RQE = "finetune rqe --data data/mediqa --model toy"
USER_FILES = {
    "terms.csv": "id,term\nC1,gout\nC2,fever\nC3,cough\n",
    "mentions.csv": "mention,code\ngout,C1\nfever,C2\n",
    "pairs.csv": "text1,text2,score\n" + "".join(f"gout {n},fever {n * n},{n % 5}\n" for n in range(30)),
    "data/page.html": "<p>The fever fell.</p>",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    with tarfile.open(Path(__file__).parents[1] / "release" / "ded01c2.tar.xz") as archive:
        archive.extractall(directory, filter="tar")
    for name, text in USER_FILES.items():
        (directory / name).write_text(text)
    return directory


@pytest.fixture
def vocabkit(outputs, tmp_path, monkeypatch, run_cli):
    """Run a command among one output of every kind, and return its last line on standard error."""
    unused = shutil.ignore_patterns("*-killed", "parts", "preset", "compaggr", "rqe", "nli")
    shutil.copytree(outputs, tmp_path, ignore=unused, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda command, code=1: (
        run_cli(*shlex.split(command), code=code).stderr.strip().rpartition("\n")[2]
    )


def get_file_times():
    return {path: path.is_file() and path.stat().st_mtime_ns for path in Path().rglob("*")}


# (the output, a file that is first copied into it, the command)
OUTPUT_IS_INPUT_CASES = [
    ("corpus", None, "build-vocab corpus --size 400"),
    ("corpus", None, "inject toy --corpus corpus"),
    ("injected", None, "inject injected"),
    ("injected", "affixes.txt", "inject toy --affixes injected/affixes.txt"),
    ("built", "affixes.txt", "build-vocab corpus --size 400 --morphemes 2 --affixes built/affixes.txt"),
    ("converted", "pieces.vocab", "convert converted/pieces.vocab"),
    ("injected", None, "adapt toy --vocab injected --init subpiece"),
    ("adapted", "affixes.txt", "adapt toy --glossary adapted/affixes.txt"),
    ("injected", "affixes.txt", "inject toy --glossary injected/affixes.txt"),
    ("adapted", None, "adapt adapted --vocab unigram --init subpiece"),
    ("corpus", None, "adapt toy --vocab injected --corpus corpus"),
    ("corpus", None, "study study.toml --corpus corpus"),
    ("adapted", None, "study study.toml --set arms.stock.model=adapted"),
    ("corpus", "affixes.txt", f"split data/articles {SPLIT} --exclude corpus/affixes.txt"),
    ("corpus", "data/general.txt", f"split corpus/general.txt {SPLIT}"),
    ("corpus", None, "pretrain recipe.toml --corpus corpus --model toy"),
    ("pretrained", None, "pretrain recipe.toml --corpus corpus --model pretrained/final"),
    ("ner", None, "finetune ner --data data/ner --model ner/model"),
    ("ner", "data/ner/dev.txt", "finetune ner --data data/ner --model toy --set chain=ner:ner/dev.txt"),
    ("data/ner/test.txt", None, "predict ner data/ner/test.txt"),
    ("ner/model/config.json", None, "predict ner data/ner/test.txt"),
    ("data/general.txt", None, "report toy --corpus data/general.txt"),
    ("toy/vocab.txt", None, "report toy --corpus corpus"),
    ("toy/tokenizer_config.json", None, "report toy/vocab.txt --corpus corpus"),
    ("data/page.html", None, "report toy --corpus data"),
    ("data/ner/test.txt", None, "predict ner data/ner"),
    ("corpus", None, "build-vocab . --size 400"),
    ("corpus", None, "inject toy --corpus ."),
    ("corpus", None, "adapt toy --vocab injected --corpus ."),
    ("pretrained", None, "pretrain recipe.toml --corpus corpus --vocab pretrained/final/vocab.txt"),
    ("ner", "abbreviations.tsv", f"{FINETUNE_RQE} --set abbreviations=ner/abbreviations.tsv"),
    ("study", "recipe.toml", "study study.toml --set arms.medical.recipe=study/recipe.toml"),
    ("study", "affixes.txt", "study study.toml --set arms.medical.inject.affixes=study/affixes.txt"),
    ("terms.csv", None, "glossary terms.csv"),
    ("injected", "terms.csv", "index toy --glossary injected/terms.csv"),
    ("adapted", None, "index adapted --glossary terms.csv"),
    ("pairs.csv", None, "evaluate toy --data pairs.csv"),
    ("toy/config.json", None, "evaluate toy --data pairs.csv"),
]


def assert_output_is_protected(vocabkit, command, output):
    alias = Path("alias").with_suffix(Path(output).suffix)
    alias.symlink_to(output)
    before = get_file_times()
    for name in (output, alias):
        assert vocabkit(f"{command} -o {name} --force").startswith(f"Error: {name}: ")
    assert get_file_times() == before
    alias.unlink()


@pytest.mark.parametrize(("output", "copied", "command"), OUTPUT_IS_INPUT_CASES)
def test_force_never_replaces_what_the_command_reads(vocabkit, monkeypatch, output, copied, command):
    # Without the command line's own check, only the public function protects the input, as in Python.
    monkeypatch.setattr("vocabkit.cli.common.protect_inputs", lambda output_path, input_paths: None)
    if copied:
        shutil.copy(copied, output)
    assert_output_is_protected(vocabkit, command, output)


@pytest.mark.parametrize(
    ("output", "settings_file", "command"),
    [
        ("pretrained", "recipe.toml", "pretrain pretrained/recipe.toml --corpus corpus --model toy"),
        ("study", "study.toml", "study study/study.toml"),
    ],
)
def test_force_never_replaces_settings_file(vocabkit, output, settings_file, command):
    shutil.copy(settings_file, output)
    assert_output_is_protected(vocabkit, command, output)


def test_force_never_replaces_inputs_of_link(vocabkit):
    vocabkit("index toy --glossary terms.csv -o index", code=0)
    for output in ("mentions.csv", "index/manifest.json", "toy/config.json"):
        assert_output_is_protected(vocabkit, "link index mentions.csv", output)


@pytest.mark.parametrize(
    "command",
    [
        f"split data/articles {SPLIT} -o data/articles/corpus",
        "inject toy -o toy/injected",
        "report toy --corpus corpus -o toy/report.html",
        "evaluate toy --data pairs.csv -o toy/evaluation.html",
    ],
)
def test_force_replaces_own_output_inside_input_directory(vocabkit, command):
    vocabkit(command, code=0)
    vocabkit(f"{command} --force", code=0)


WRITING_COMMANDS = [
    f"split data/articles {SPLIT}",
    "build-vocab corpus --size 400",
    "inject toy --affixes affixes.txt",
    "convert pieces.vocab",
    "adapt toy --vocab injected --init subpiece",
    "pretrain recipe.toml --corpus corpus --model toy",
    f"finetune ner --data data/ner --model toy {TUNE}",
    "study study.toml",
    "predict ner data/ner/test.txt",
    "report toy --corpus corpus",
]


@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_rejected_output_path_changes_no_file(vocabkit, command):
    Path("mine/.partial-1-other-job").mkdir(parents=True)
    Path("mine/started.json").write_text('{"race": "10 km"}')
    Path("loop").symlink_to("loop")
    before = get_file_times()
    assert vocabkit(f"{command} -o mine --force").startswith("Error: ")
    assert "loop" in vocabkit(f"{command} -o loop")
    assert "affixes.txt" in vocabkit(f"{command} -o affixes.txt/out")
    assert get_file_times() == before


@pytest.mark.parametrize(
    ("output", "command"),
    [
        *zip(
            ["corpus", "built", "injected", "converted", "adapted", "pretrained", "ner"],
            WRITING_COMMANDS,
            strict=False,
        )
    ],
)
def test_force_keeps_user_files_in_released_output(vocabkit, output, command):
    user_files = {
        f"{directory}/my notes.txt" for directory in (output, *filter(Path.is_dir, Path(output).rglob("*")))
    }
    for name in user_files:
        Path(name).write_text("mine")
    vocabkit(f"{command} -o {output} --force", code=0)
    assert {
        f"{output}/{name}" for name in list_files(Path(output)) - get_owned_files(Path(output))
    } == user_files
    assert read_manifest(output).format_version == 2


@pytest.mark.parametrize("max_file_bytes", [50, 12_000])
@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_write_error_is_one_line_without_partial_path(vocabkit, command, max_file_bytes):
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, limits[1]))
    try:
        result = CliRunner().invoke(cli, [*shlex.split(command), "-o", "written.csv"], catch_exceptions=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    if max_file_bytes == 50 or result.exit_code:  # a small output may fit
        line = result.stderr.splitlines()[-1]
        assert result.exit_code == 1 and "could not be written" in line and ".partial" not in line
        assert not Path("written.csv").is_file()


@pytest.mark.parametrize(
    ("output", "command"),
    [
        ("corpus", f"split empty.txt {SPLIT}"),
        ("built", "build-vocab corpus --size 10"),
        ("pretrained", "pretrain recipe.toml --corpus empty.txt --model toy"),
        ("ner", "finetune ner --data data/ner --model toy --set max_length=4000"),
    ],
)
def test_failed_replacement_keeps_old_output(vocabkit, output, command):
    Path("empty.txt").touch()
    before = get_file_times()
    vocabkit(f"{command} -o {output} --force")
    assert get_file_times() == before


def test_failed_study_does_not_replace_old_study(vocabkit):
    results, stock = (
        Path("study/results.json"),
        "study study.toml --set arms={stock={model=\\'toy\\'}} --set tasks={}",
    )
    before = results.read_text()
    Path("broken").mkdir()
    vocabkit(f"{stock} --set arms.b.model=broken --set arms.b.inject={{}} -o study --force")
    assert results.read_text() == before
    vocabkit(f"{stock} -o study", code=0)
    assert "medical" not in results.read_text()
    assert not [*Path("study").glob("steps/finetune-*"), *Path("study").glob(".*")]


def test_symlink_loop_in_any_argument_is_named(vocabkit):
    Path("loop").symlink_to("loop")
    for command in (
        f"split loop {SPLIT} -o out",
        "build-vocab loop -o out",
        "inject loop -o out",
        "inject toy --affixes loop -o out",
        "adapt toy --vocab loop -o out",
        "pretrain recipe.toml --corpus loop --model toy -o out",
        "finetune ner --data loop --model toy -o out",
        "predict loop data/ner/test.txt -o out",
        "study study.toml --corpus loop -o out",
        "compare loop ner",
    ):
        assert "loop" in vocabkit(command)


def test_study_continues_with_corrupt_timings(vocabkit, run_cli):
    Path("study/steps/seconds.json").write_text('{"split-1": ')
    assert "seconds.json" in run_cli("study", "study.toml", "-o", "study").stderr
    assert Path("study/manifest.json").exists()
