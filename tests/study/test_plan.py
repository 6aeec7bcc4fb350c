import json
import re
import shutil
import sys
from collections import Counter

import pytest

from vocabkit import VocabkitError
from vocabkit.io.hub import HubError
from vocabkit.io.outputs import write_manifest
from vocabkit.progress import log_message
from vocabkit.resources import RESOURCES
from vocabkit.settings import Settings, apply_overrides
from vocabkit.study import Arm, Study, dry_run, inputs, load_study, plan_study, step_cache, study
from vocabkit.study.plan import ResolvedStudy
from vocabkit.study.runner import StepRunner
from vocabkit.study.settings import parse_launcher
from vocabkit.study.step_cache import StepCache
from vocabkit.vocab import build_vocab

SAMPLE = RESOURCES / "sample"


def count_new_steps(before, after):
    known = {step.folder for step in before.steps}
    return Counter(step.kind for step in after.steps if step.folder not in known)


@pytest.fixture(autouse=True)
def unreachable_hub(monkeypatch):
    def read_config(name):
        raise HubError(f"{name}: the Hub has no such model")

    monkeypatch.setattr(dry_run, "read_config", read_config)


def test_paper_study_plans_all_arms_without_hub(run_cli, tmp_path):
    command = "study", "paper", "-o", tmp_path / "out", "--dry-run"
    stdout = run_cli(*command, "--corpus", SAMPLE / "articles", "--data", SAMPLE / "mednli").stdout
    assert "scibert (unreachable)" in stdout and "sentencepiece@90000 (unreachable)" not in stdout
    plan = json.loads(run_cli(*command, "--json").stdout)
    assert list(plan["unreachable"]) == ["stock", "affixes", "no-affixes", "biobert-v1_1", "scibert"]
    steps = plan["steps"]
    assert [(step["kind"], step["detail"]) for step in steps if step["kind"] != "finetune"] == [
        ("split", "main corpus, en_core_sci_sm, 60,000,000 sentences"),
        ("inject", "994 morphemes"),
        ("adapt", "keep"),
        ("pretrain", "continued, 100,000 steps"),
        ("pretrain", "continued, 100,000 steps"),
        ("build-vocab", "32,000 unigram pieces"),
        ("pretrain", "scratch, 100,000 steps"),
        ("probe", "9 models"),
    ]
    rows = ["stock", "affixes@10000", "affixes@90000", "affixes@100000", "no-affixes"]
    rows += ["sentencepiece@90000", "sentencepiece@100000", "biobert-v1_1", "scibert"]
    assert Counter(step["arms"][0] for step in steps if step["kind"] == "finetune") == dict.fromkeys(
        rows, 3 * 5
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "expected_steps"),
    [
        ({"title": "Another", "pretrain.checkpoint_every": 2, "launcher": "torchrun"}, {}),
        ({"finetune.checkpoint_seconds": 1, "split.encoding": None}, {}),
        ({"seeds": [1, 2, 3]}, {"finetune": 3}),
        ({"probe.words": 50}, {"probe": 1}),
        ({"arms.medical.adapt.init": "mean"}, {"adapt": 1, "finetune": 2, "probe": 1}),
        ({"steps": 6}, {"pretrain": 1, "inject": 1, "adapt": 1, "finetune": 6, "probe": 1}),
        (
            {"arms.twin": {"build": {"size": 1000}, "corpora": {"general": 1}, "recipe": "scratch-tiny"}},
            {"probe": 1},
        ),
    ],
)
def test_change_invalidates_only_dependent_steps(small_study, tmp_path, change, expected_steps):
    settings = load_study(small_study)
    assert (
        count_new_steps(
            plan_study(settings, tmp_path), plan_study(apply_overrides(settings, change), tmp_path)
        )
        == expected_steps
    )


def test_step_name_depends_on_file_content_not_path(small_study, tmp_path):
    data = shutil.copytree(SAMPLE / "mediqa", tmp_path / "data")
    before = plan_study(small_study, tmp_path)
    next(data.rglob("*QA-Validation*")).write_text("another task's file")
    assert not count_new_steps(before, plan_study(small_study, tmp_path, data=data))
    with next(data.rglob("*RQE-Validation*")).open("a") as file:
        file.write("\n")
    assert count_new_steps(before, plan_study(small_study, tmp_path, data=data)) == {"finetune": 6}


def test_builtin_lexicon_invalidates_only_steps_that_use_it(small_study, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "RESOURCES", tmp_path / "resources")
    (affix_directory := tmp_path / "resources" / "affixes").mkdir(parents=True)
    studies = (
        small_study,
        apply_overrides(load_study(small_study), {"arms.medical.inject.affixes": ["builtin"]}),
    )
    before = [plan_study(settings, tmp_path) for settings in studies]
    (affix_directory / "roots.tsv").write_text("ren/o\tkidney\n")
    expected_steps = [
        count_new_steps(plan, plan_study(settings, tmp_path))
        for plan, settings in zip(before, studies, strict=True)
    ]
    assert expected_steps == [{}, {"inject": 1, "adapt": 1, "finetune": 2, "probe": 1}]


def test_changed_default_changes_step_name(tmp_path):
    class Before(Settings):
        epochs: int = 5

    class After(Settings):
        epochs: int = 3

    steps = [
        StepCache(tmp_path).add_step("run", settings, [], print) for settings in (Before(), After(), After(5))
    ]
    assert steps[0].directory == steps[2].directory != steps[1].directory


def test_classification_has_no_default_max_words():
    settings = Study(arms={"a": Arm(model="x")}, tasks={"classify": {}, "nli": {}})
    assert [settings.get_finetune_settings(task).max_words for task in settings.tasks] == [None, 128]


@pytest.mark.parametrize(
    "change",
    [
        {"arms.plain.recipe": "out/input"},
        {"pretrain.deepspeed_config": "out/input"},
        {"pretrain.size": "out/input"},
        {"split.exclude": "out/input"},
        {"launcher": "deepspeed --hostfile out/input"},
        {"corpus": "out/input"},
        {"other_corpora.general": "out/input"},
        {"arms.other": {"model": "out/input"}},
        {"arms.other": {"vocab": "out/input", "recipe": "scratch-tiny"}},
        {"arms.plain.build.affixes": ["out/input"]},
        {"arms.medical.inject.affixes": ["out/input"]},
        {"arms.medical.glossary": "out/input"},
        {"tasks.rqe.chain": ["nli:out/input"]},
        {"tasks.rqe.abbreviations": "out/input"},
        {"tasks.rqe.test_labels": "out/input"},
    ],
)
def test_force_rejects_output_that_contains_input(small_study, tmp_path, monkeypatch, change):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    write_manifest("out", "study", {}, {})
    (tmp_path / "out" / "input").write_text("keep_models = [500, 5000]")
    with pytest.raises(VocabkitError, match=r"^[^ ]*out: .*input"):
        study(apply_overrides(load_study(small_study), change), "out", force=True)


def test_step_name_depends_on_chain_content(small_study, tmp_path):
    stage = shutil.copy(SAMPLE / "mednli" / "mli_train_v1.jsonl", tmp_path)
    settings = apply_overrides(load_study(small_study), {"tasks.rqe.chain": [f"nli:{stage}"]})
    before = plan_study(settings, tmp_path)
    with open(stage, "a") as file:
        file.write("\n")
    assert count_new_steps(before, plan_study(settings, tmp_path)) == {"finetune": 6}


def test_new_hub_commit_changes_model_key(tmp_path, monkeypatch):
    def get_key(commit):
        monkeypatch.setattr(step_cache, "get_cached_commit", lambda name: commit)
        cache = StepCache(tmp_path)
        model = cache.add_input("org/model")
        cache.record_step(cache.add_step("adapt", Arm(model="org/model"), [model], print), 1.0)
        return model.key

    assert list(map(get_key, [None, "a", "b", "a"])) == ["org/model", "org/model", "org/model@b", "org/model"]


@pytest.mark.slow
def test_plan_matches_data_by_content_and_warns_of_missing_data(shared_data, tmp_path):
    data = [shared_data / "mediqa", shared_data / "ner" / "NCBI-disease"]
    plan = plan_study("laptop", tmp_path, corpus=SAMPLE / "articles", data=data)
    assert {step.detail.split(",")[0] for step in plan.steps if step.kind == "finetune"} == {
        "rqe",
        "qa",
        "ner",
    }
    assert plan.warnings == (
        "nli is left out: pass --data nli=PATH",
        "mixed-scratch is left out: pass --corpus general=PATH",
    )
    with pytest.raises(VocabkitError, match=r"snli.*mednli.*--data nli="):
        plan_study("laptop", tmp_path, data=[shared_data / "nli" / "snli", SAMPLE / "mednli"])


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("[arms.a]\nmodle = 'x'", "'model'"),
        ("[arms.a]\nbuild = {}", "arms.a.*recipe"),
        ("[arms.a]\nafter = 'b'", "arms.a: after.*'b'"),
        (
            "[arms.a]\nmodel = 'x'\nrecipe = 'continued'\nkeep = [7]",
            "arms.a: keep.* 7",
        ),
        (
            "[arms.a]\nmodel = 'x'\nrecipe = 'continued'\npretrain.rate = 1",
            "arms.a: pretrain.*rate",
        ),
        ("seeds = [1]\n[arms.a]\nmodel = 'x'", "seeds"),
        ("baseline = 'b'\n[arms.a]\nmodel = 'x'", "baseline.*'b'"),
        ("tasks.qa.epoch = 1\n[arms.a]\nmodel = 'x'", "'epochs'"),
        ("corpus = 'absent'\n[arms.a]\nmodel = 'x'", "absent: "),
        ("[arms.a\n", "line 1"),
        ("tasks.mine.data = 'x'\n[arms.a]\nmodel = 'x'", "tasks.mine.*kind"),
        ("tasks.matching.epochs = 1\n[arms.a]\nmodel = 'x'", "tasks.matching.*epochs"),
        ("[arms.a]\nmodel = 'x'\nadapt.shorten = 10\nuse_corpus = false", "use_corpus"),
    ],
)
def test_dry_run_rejects_invalid_study_file(run_cli, tmp_path, text, pattern):
    (tmp_path / "bad.toml").write_text(text)
    result = run_cli("study", tmp_path / "bad.toml", "-o", tmp_path / "out", "--dry-run", code=1)
    assert re.search(pattern, result.stderr)


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("torchrun --nproc-per-node 2", ["torchrun", "--nproc-per-node", "2", "-m"]),
        ("deepspeed --hostfile 'my hosts'", ["deepspeed", "--hostfile", "my hosts", "--module"]),
        ("srun python -m", ["srun", "python", "-m"]),
    ],
)
def test_parse_launcher_appends_module_flag(launcher, expected):
    assert parse_launcher(launcher) == expected


def test_encoding_changes_step_name(tmp_path):
    caches = StepCache(tmp_path), StepCache(tmp_path, encoding="cp1252")
    assert len({cache.add_step("run", Settings(), [], print).directory for cache in caches}) == 2


def test_force_rejects_output_that_contains_study_file_or_task_data(small_study, tmp_path):
    output = tmp_path / "out"
    output.mkdir()
    write_manifest(output, "study", {}, {})
    with pytest.raises(VocabkitError, match=r"out/small\.toml"):
        study(shutil.copy(small_study, output), output, force=True)
    with pytest.raises(VocabkitError, match="out/data"):
        study(small_study, output, data=shutil.copytree(SAMPLE / "mediqa", output / "data"), force=True)


def test_demo_progress_lines_name_all_stages(tmp_path):
    plan = ResolvedStudy(load_study("demo"), StepCache(tmp_path), has_corpus=True)
    descriptions = {kind: [] for kind in ("split", "build-vocab", "inject", "adapt", "pretrain", "finetune")}
    for step in plan.steps:
        descriptions[step.kind].append(step.description)
    assert all("vocabulary" in line for line in descriptions["build-vocab"] + descriptions["inject"])
    assert [re.findall(r"length (\d+)", line) for line in descriptions["pretrain"]] == [["128", "512"]] * 4
    assert all(any(task in line for line in descriptions["finetune"]) for task in plan.tasks)


def test_demo_general_corpus_fills_its_vocabulary(tmp_path):
    demo = load_study("demo")
    settings = demo.arms["general"].build
    assert build_vocab(demo.corpora["general"], tmp_path / "vocab", settings).size == settings.size


def test_repeated_step_message_is_logged_once(tmp_path, capsys):
    def run_step(directory):
        log_message("device")
        log_message(directory.name.partition("-")[0])
        sys.stderr.write("\rbar")

    cache = StepCache(tmp_path)
    runner = StepRunner(cache, step_count=2)
    for kind in ("first", "second"):
        step = cache.add_step(kind, Settings(), [], run_step, description="Step")
        step.variants.append("arm")
        runner.run_step(step)
    assert capsys.readouterr().err.split("\rbar") == [
        "[1/2] Step (for arm)\ndevice\nfirst\n",
        "[2/2] Step (for arm)\nsecond\n",
        "",
    ]
