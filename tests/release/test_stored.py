"""What the releases wrote (see freeze.py) opens, is reused and is continued, at another path."""

import csv
import json
import re
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

from vocabkit.corpus import open_corpus
from vocabkit.finetune import FinetuneSettings
from vocabkit.io.ownership import get_owned_files
from vocabkit.io.paths import list_files
from vocabkit.pretrain import load_recipe
from vocabkit.settings import load_settings
from vocabkit.study import load_study
from vocabkit.terminology import load_terminology, read_terminology
from vocabkit.vocab import load_vocabulary

pytestmark = pytest.mark.slow

TEXT = "Nephritis and hepatitis, after a hepatectomy."
RUNS = {
    "rqe": "data/mediqa/*RQE/*TestSet*",
    "ner": "data/ner/test.txt",
    "nli": "data/mednli/*test*",
    "preset": "data/mediqa/*QA/*TestSet*",
}


def for_releases(*names):
    return pytest.mark.parametrize("release", names, indirect=True, scope="module")


@pytest.fixture(scope="module", params=["ded01c2", "dad265a", "ac56ae0"])
def release(request, tmp_path_factory):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(directory := tmp_path_factory.mktemp(request.param), filter="tar")
    return directory


@pytest.fixture
def rerun_command(release, tmp_path, monkeypatch, run_cli):
    """Copy the release's outputs to the working directory, and return a function that reruns one."""
    shutil.copytree(release, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    commands = read_json("commands.json")

    def rerun(output, *more, code=0):
        return run_cli(*shlex.split(commands[output.removesuffix("-killed")]), "-o", output, *more, code=code)

    return rerun


def read_json(path):
    return json.loads(Path(path).read_text())


def get_file_times(directory, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in Path(directory).glob(pattern) if path.is_file()}


def read_documents(directory):
    with open_corpus(directory) as corpus:
        return sorted(map(tuple, corpus.documents("all")))


def assert_same_weights(one, other):
    actual, expected = (load_file(Path(directory, "model.safetensors")) for directory in (one, other))
    assert expected.keys() <= actual.keys()
    assert (
        max((actual[name] - expected[name]).abs().max() for name in expected if "key.bias" not in name) < 1e-3
    )


def test_corpus_opens_whole_and_in_parts(rerun_command):
    assert len(read_documents("corpus")) == read_json("corpus/manifest.json")["results"]["documents"] == 12
    assert read_documents("parts") == read_documents("corpus")
    before = get_file_times("parts", "*.gz")
    rerun_command("parts")
    assert get_file_times("parts", "*.gz") == before


@pytest.mark.parametrize(
    "directory", ["built", "converted", "injected", "unigram", "adapted", "pretrained/final"]
)
def test_vocabulary_ids_match_transformers(rerun_command, directory):
    stock = AutoTokenizer.from_pretrained(directory)(TEXT, add_special_tokens=False).input_ids
    assert list(load_vocabulary(directory).encode([TEXT])[0]) == stock


@pytest.mark.parametrize("output", ["corpus", "pretrained", *RUNS])
def test_finished_job_is_reused(rerun_command, output):
    before = get_file_times(output)
    rerun_command(output)
    assert get_file_times(output) == before


@pytest.mark.parametrize("run", RUNS)
def test_run_reproduces_stored_predictions(rerun_command, run_cli, run):
    run_cli("predict", run, next(Path().glob(RUNS[run])), "-o", "new.csv")
    assert Path("new.csv").read_text() == Path(run, "test.csv").read_text()


@for_releases("ded01c2")
def test_compaggr_run_reproduces_stored_predictions(rerun_command, run_cli):
    rerun_command("compaggr")
    run_cli("predict", "compaggr", next(Path().glob(RUNS["preset"])), "-o", "new.csv")
    assert Path("new.csv").read_text() == Path("compaggr/test.csv").read_text()


@for_releases("dad265a", "ac56ae0")
@pytest.mark.parametrize("run", ["classify", "multilabel"])
def test_classifier_reproduces_predictions_on_long_texts(rerun_command, run_cli, run):
    before = get_file_times(run)
    rerun_command(run)
    assert get_file_times(run) == before
    run_cli("predict", run, "long_notes.csv", "-o", "new.csv")
    new, released = (
        list(csv.DictReader(Path(path).read_text().splitlines())) for path in ("new.csv", f"{run}/test.csv")
    )
    assert [{name: row[name] for name in released[0]} for row in new] == released


@for_releases("dad265a")
def test_killed_version_1_classifier_without_dev_file_restarts(rerun_command):
    stderr = rerun_command("classify-killed").stderr
    assert "classify-killed" in stderr and not re.search(r"step \d", stderr)
    rerun_command("classify", "--force")
    assert_same_weights("classify-killed/model", "classify/model")
    before = get_file_times("classify-killed")
    rerun_command("classify-killed")
    assert get_file_times("classify-killed") == before


@for_releases("dad265a", "ac56ae0")
@pytest.mark.parametrize("output", ["distilled", "glossed"])
def test_killed_adapt_finishes(rerun_command, output):
    assert load_vocabulary(output).encode([TEXT])
    rerun_command(f"{output}-killed")
    assert len(AutoModel.from_pretrained(f"{output}-killed").get_input_embeddings().weight) > 330
    assert get_owned_files(Path(f"{output}-killed")) == list_files(Path(f"{output}-killed"))
    assert not Path(f"{output}-killed/training.pt").exists()


@for_releases("dad265a", "ac56ae0")
def test_recipes_load_and_builtin_recipe_identifies_same_job(rerun_command):
    before = get_file_times("built-in")
    rerun_command("built-in")
    assert get_file_times("built-in") == before
    assert len([load_recipe(file) for file in Path("recipes/pretrain").iterdir()]) == 9
    assert len([load_study(file) for file in Path("recipes/study").iterdir()]) >= 4
    assert load_settings(FinetuneSettings, "recipes/finetune/nam2019.toml", Path()) != FinetuneSettings()


def test_outputs_are_valid_inputs_of_next_stages(rerun_command, run_cli):
    rerun_command("adapted", "--force")
    assert not AutoModelForMaskedLM.from_pretrained("adapted", output_loading_info=True)[1]["missing_keys"]
    run_cli("inject", "injected", "--corpus", "parts", "--affixes", "affixes.txt", "--terms", 5, "-o", "more")
    assert len(load_vocabulary("more")) > len(load_vocabulary("injected"))
    run_cli("probe", "pretrained/final", "--corpus", "corpus", "--set", "words=20")
    run_cli("compare", "compaggr" if Path("compaggr").exists() else "preset", "preset")


def test_chain_stage_is_reused(rerun_command):
    before = get_file_times("chain-links")
    shutil.rmtree("nli")
    rerun_command("nli")
    assert before and get_file_times("chain-links") == before


def test_killed_split_resumes(rerun_command):
    rerun_command("corpus-killed")
    assert read_documents("corpus-killed") == read_documents("corpus")


def test_killed_pretraining_resumes_to_same_weights(rerun_command):
    assert re.search("seed.*42.*1", rerun_command("pretrained-killed", "--set", "seed=1", code=1).stderr)
    kept = get_file_times("pretrained-killed/kept")
    assert "step 2" in rerun_command("pretrained-killed", "--set", "checkpoint_every=50").stderr
    assert get_file_times("pretrained-killed/kept").items() >= kept.items()
    assert_same_weights("pretrained-killed/final", "pretrained/final")


def test_killed_finetuning_resumes_to_same_weights(rerun_command):
    assert "step 1" in rerun_command("ner-killed", "--set", "checkpoint_seconds=99").stderr
    assert_same_weights("ner-killed/model", "ner/model")


def read_test_scores(study):
    """Without the intervals, which the releases gave from too few cases."""
    tests = ((arm["name"], arm["tasks"]["rqe"]["test"]) for arm in read_json(f"{study}/results.json")["arms"])
    return [(name, test["mean"], test["by_seed"]) for name, test in tests]


def test_finished_study_is_reused(rerun_command):
    before, released = get_file_times("study/steps", "*/**/*"), read_test_scores("study")
    rerun_command("study")
    assert get_file_times("study/steps", "*/**/*") == before
    assert read_test_scores("study") == released


def test_killed_study_resumes(rerun_command):
    before = get_file_times("study-killed/steps", "*/manifest.json")
    rerun_command("study-killed")
    assert get_file_times("study-killed/steps", "*/manifest.json").items() > before.items()
    assert read_test_scores("study-killed")[0] == read_test_scores("study")[0]


@for_releases("dad265a")
def test_new_runs_of_version_1_study_use_version_1_defaults(rerun_command):
    tasks = 'tasks.ner.data = "data/ner"\n'
    Path("study.toml").write_text(f'{tasks}seeds = [1, 2]\nfinetune.epochs = 1\narms.stock.model = "toy"\n')
    rerun_command("study")
    names = ("learning_rate", "head_rate_factor", "min_steps", "truncation")
    settings = read_json(
        read_json("study/results.json")["arms"][0]["tasks"]["ner"]["runs"][0] + "/manifest.json"
    )
    assert [settings["settings"][name] for name in names] == [5e-5, 1, 0, "longest_first"]


def read_column(path, column):
    return [row[column] for row in csv.DictReader(Path(path).read_text().splitlines())]


@for_releases("ac56ae0")
@pytest.mark.parametrize("index", ["index", "examples-index"])
def test_stored_index_links_names(rerun_command, run_cli, index):
    before = get_file_times(index)
    rerun_command(index)
    assert get_file_times(index) == before
    run_cli("link", index, "mentions.csv", "-o", "new.csv")
    assert read_column("new.csv", "concept_id") == read_column("linked.csv", "concept_id")
    assert read_column("new.csv", "concept_id") == read_column("mentions.csv", "id")


@for_releases("ac56ae0")
def test_stored_index_links_its_examples(rerun_command, run_cli):
    run_cli("link", "examples-index", "coded.csv", "--min-confidence", 0, "-o", "new.csv")
    assert read_column("new.csv", "concept_id") == read_column("coded.csv", "ids")


@for_releases("ac56ae0")
def test_killed_index_resumes_to_same_vectors(rerun_command):
    rerun_command("index-killed")
    assert Path("index-killed/vectors.npy").read_bytes() == Path("index/vectors.npy").read_bytes()


@for_releases("ac56ae0")
def test_stored_terminology_loads(rerun_command):
    expected = read_terminology("glossary.tsv").concepts
    assert load_terminology("terms.msgpack").concepts == read_terminology("terms.tsv").concepts == expected


@for_releases("ac56ae0")
@pytest.mark.parametrize(("output", "model"), [("distilled", ""), ("glossed", ""), ("classify", "model")])
def test_killed_training_resumes_to_same_weights(rerun_command, output, model):
    assert re.search(r"step \d", rerun_command(f"{output}-killed").stderr)
    assert_same_weights(Path(f"{output}-killed", model), Path(output, model))


@for_releases("ac56ae0")
def test_stored_searcher_is_evaluated(rerun_command, run_cli):
    assert SentenceTransformer("searcher").encode_query(TEXT).shape == (8,)
    result = json.loads(run_cli("evaluate", "searcher", "--data", "data/invented_lay_terms", "--json").stdout)
    assert result["sets"][0]["scores"][0]["metrics"]["top1"] > 0


@for_releases("ac56ae0")
def test_stored_context_model_pretrains_on_stored_patient_corpus(rerun_command, run_cli):
    before = get_file_times("patients")
    rerun_command("patients")
    assert get_file_times("patients") == before
    run_cli("pretrain", "recipe.toml", "--corpus", "patients", "--model", "context", "-o", "continued")
    assert load_vocabulary("continued/final").tokens == load_vocabulary("context").tokens
