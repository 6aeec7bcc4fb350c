"""What a user installs: the wheel and the git URL, run from a directory outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from documented import blocks

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SOURCES = {"vocabkit": "", "pretrain": "vocabkit", "finetune": "vocabkit", "resources": "vocabkit"}
INTERPRETERS = os.environ.get("VOCABKIT_TEST_PYTHONS", sys.executable).split(os.pathsep)


def run(*command, cwd=None, code=0, env=None):
    process = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert process.returncode == code, process.stdout + process.stderr
    return process


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the sources as they stand, so that no stale build directory can hide a missing file."""
    clone = tmp_path_factory.mktemp("clone")
    for name in SOURCES:
        shutil.copytree(
            ROOT / name, clone / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    git = ("git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        run(*git, *step)
    return clone


@pytest.fixture(scope="module")
def wheel(clone):
    run(sys.executable, "-m", "build", "--no-isolation", clone)  # by way of the source archive
    return next(clone.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def user_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("user")
    for name in ("finetune", "pretrain", "resources"):
        (directory / f"{name}.py").write_text(
            "raise SystemExit('the user’s own script was imported')", "utf-8"
        )
    return directory


def test_wheel_contains_every_source_file(clone, wheel):
    tracked = [clone / name for name in run("git", "-C", clone, "ls-files", *SOURCES).stdout.splitlines()]
    files = [path.relative_to(clone) for path in tracked if not path.is_symlink()]
    with zipfile.ZipFile(wheel) as archive:
        packaged_files = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packaged_files == {Path(SOURCES[file.parts[0]], file).as_posix() for file in files}


@pytest.mark.parametrize("interpreter", INTERPRETERS)
def test_wheel_runs_vocabulary_commands_without_torch(
    wheel, user_directory, tmp_path, tiny_bert, interpreter
):
    user_directory = shutil.copytree(user_directory, tmp_path / "user")
    run(interpreter, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    # A source distribution may need Rust. These two need only a C compiler.
    wheels_only = ("--only-binary", ":all:", "--no-binary", "clevercsv,stream-inflate")
    install = (python, "-m", "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt")
    run(*install, *wheels_only, wheel)
    assert "No module named 'torch'" in run(python, "-c", "import torch", code=1).stderr

    def run_vocabkit(*arguments, code=0):
        return run(python, "-m", "vocabkit", *arguments, cwd=user_directory, code=code)

    (user_directory / "own.vocab").write_text("<unk>\t0\n▁gastr\t-1\nitis\t-2\n", "utf-8")
    assert "fast" in run_vocabkit("split", ROOT / "resources/sample/articles", "-o", "corpus").stderr
    run_vocabkit("build-vocab", "corpus", "--size", 1000, "-o", "built")
    run_vocabkit("convert", "own.vocab", "-o", "converted")
    run_vocabkit("inject", tiny_bert, "--corpus", "corpus", "-o", "medical")
    run_vocabkit("check", "built")
    run_vocabkit("overlap", "built", "medical")
    run_vocabkit("report", "built", "medical", "--corpus", "corpus", "-o", "report.html")
    assert "arthr ##algia" in run_vocabkit("segment", "arthralgias").stdout
    assert (
        "'.[train]'" in run_vocabkit("adapt", tiny_bert, "--vocab", "medical", "-o", "model", code=1).stderr
    )

    run(*install, f"{wheel}[scispacy]")
    readme_lines = "".join(blocks((ROOT / "README.md").read_text("utf-8"), "sh")).splitlines()
    run(python, "-m", *next(line for line in readme_lines if "--no-deps" in line).split())
    result = run_vocabkit("split", ROOT / "resources/sample/articles", "-o", "scispacy-corpus", "--json")
    assert json.loads(result.stdout)["splitter"] == "scispacy"


def test_git_url_install_runs_demo_offline(clone, user_directory, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    python = tmp_path / "bin" / "python"
    packages = next(tmp_path.glob("lib/*/site-packages"))
    install = ("install", "--no-deps", "--no-build-isolation", "--target", packages, f"git+{clone.as_uri()}")
    run(sys.executable, "-m", "pip", *install)
    # Borrow the large dependencies. A path added so does not bring this checkout's editable install along.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert (
        str(packages)
        in run(python, "-c", "import vocabkit.finetune as f; print(f)", cwd=user_directory).stdout
    )

    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    printed = run(
        python, "-m", "vocabkit", "study", "demo", "-o", "demo", cwd=user_directory, env=offline
    ).stdout
    assert all(words in printed for words in ("demo/report.html", "mean nothing", "real data"))
    result = json.loads((user_directory / "demo" / "results.json").read_text())
    assert [sorted(arm["tasks"]) for arm in result["arms"]] == [["ner", "nli", "qa", "rqe"]] * 4
    assert all(arm["bits_per_character"] for arm in result["arms"])
    metrics_paths = (user_directory / "demo").glob("steps/pretrain-*/metrics.jsonl")
    lengths = [
        {json.loads(line)["seq_len"] for line in path.read_text().splitlines()} for path in metrics_paths
    ]
    assert lengths == [{128, 512}] * 4
