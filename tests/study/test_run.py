import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from vocabkit.settings import apply_overrides
from vocabkit.study import load_study, plan_study, study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def low_min_groups():
    """The sample has only six questions."""
    with patch("vocabkit.study.statistics.MIN_GROUPS", 6):
        yield


@pytest.fixture(scope="module")
def finished_study(small_study, tmp_path_factory):
    output = tmp_path_factory.mktemp("finished")
    return output, study(small_study, output)


def get_manifest_times(output):
    return {path: path.stat().st_mtime_ns for path in output.glob("steps/*/manifest.json")}


def get_scores(result):
    return [(arm.name, arm.bits_per_character, arm.tasks["rqe"].test) for arm in result.arms]


def test_result_matches_run_metrics(finished_study):
    output, result = finished_study
    assert [arm.name for arm in result.arms] == ["plain@500", "plain@5000", "medical"]
    assert (result.baseline, result.comparisons, result.failures) == (
        "plain@5000",
        2,
        (),
    )  # one article is held out
    early, plain, medical = result.arms
    rqe = medical.tasks["rqe"]
    metrics = [json.loads(Path(run, "metrics.json").read_text()) for run in rqe.runs]
    for split in ("dev", "test"):
        assert getattr(rqe, split).by_seed == pytest.approx([run[split]["accuracy"] for run in metrics])
    assert rqe.difference.mean == pytest.approx(rqe.test.mean - plain.tasks["rqe"].test.mean)
    assert medical.bits_difference and medical.bits_difference.low is None
    assert medical.tokens_per_word < plain.tokens_per_word
    assert 0 < early.training_seconds < plain.training_seconds < medical.training_seconds
    assert 0 < len(early.losses) < len(plain.losses)
    assert json.loads((output / "results.json").read_text())["findings"] == list(result.findings)
    assert r"\& 100%" in (output / "results.md").read_text()
    assert "plain@5000 &" in (output / "results.tex").read_text()


def test_rerun_reuses_all_steps(finished_study, small_study):
    output, result = finished_study
    before = get_manifest_times(output)
    assert study(small_study, output) == result
    assert get_manifest_times(output) == before


def test_failed_arm_does_not_stop_other_arms(finished_study, small_study, run_cli, tmp_path):
    output = shutil.copytree(finished_study[0], tmp_path / "out")
    broken = ["--set", f"arms.broken={{model='{tmp_path / 'absent'}', recipe='continued-tiny'}}"]
    process = run_cli("study", small_study, "-o", output, *broken, "--set", "seeds=1,2,3", "--json", code=1)
    result = json.loads(process.stdout)
    assert [failure["arms"] for failure in result["failures"]] == [["broken"]]
    assert [len(arm["tasks"]["rqe"]["runs"]) for arm in result["arms"]] == [3, 3, 3]
    assert "absent: " in (output / "report.html").read_text()


def test_warning_names_arm_with_truncated_examples(finished_study, small_study, tmp_path):
    output = shutil.copytree(finished_study[0], tmp_path / "out")
    assert not any("max_words" in warning for warning in finished_study[1].warnings)
    result = study(apply_overrides(load_study(small_study), {"finetune.max_length": 16}), output)
    assert any(warning.startswith("medical ") and "max_words" in warning for warning in result.warnings)


def test_killed_study_resumes_to_same_result(finished_study, small_study, tmp_path):
    command = [sys.executable, "-m", "vocabkit", "study", small_study, "-o", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "rqe" in line and "seed 2" in line)
        process.kill()
    before = get_manifest_times(tmp_path)
    assert before
    assert not all(step.finished for step in plan_study(small_study, tmp_path).steps)
    assert get_scores(study(small_study, tmp_path)) == get_scores(finished_study[1])
    assert get_manifest_times(tmp_path).items() >= before.items()


def test_pretraining_runs_under_launcher(small_study, tmp_path):
    launcher = (
        f"{sys.executable} -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    )
    settings = apply_overrides(load_study(small_study), {"launcher": launcher, "tasks": {}})
    assert not study(settings, tmp_path).failures
    (manifest,) = tmp_path.glob("steps/pretrain-*/manifest.json")
    assert json.loads(manifest.read_text())["results"]["plan"]["ranks"] == 2


def test_report_renders_in_browser(finished_study, open_page):
    output, result = finished_study
    page = open_page(output / "report.html")
    assert page.inner_text("h1") == "<script>alert(1)</script> & 100%"
    assert page.locator("script").count() == 0
    assert page.locator("#findings li").all_inner_texts() == list(result.findings)
    assert page.locator("table[aria-label=Summary] tbody th").all_inner_texts() == [
        a.name for a in result.arms
    ]
    assert page.locator("#differences [id^=difference-]").count() == result.comparisons
    assert page.locator("#losses #loss-0").bounding_box()["width"] > 300
    assert "Difference from the baseline (points)" in page.text_content("#differences")
    assert "sample/mediqa" in page.inner_text("table[aria-label=Tasks]")
    assert "morphemes=20" in page.inner_text("table[aria-label=Arms]")
    with page.expect_download() as download:
        page.click("#losses a")
    assert Path(download.value.path()).read_text() == (output / "charts" / "pretraining-loss.svg").read_text()


def test_replicates_pretrain_separately_and_alternate_seeds(finished_study, small_study, tmp_path):
    output = shutil.copytree(finished_study[0], tmp_path / "out")
    before = set(get_manifest_times(output))
    result = study(apply_overrides(load_study(small_study), {"replicates": 2, "seeds": [1, 2, 3, 4]}), output)
    added = [path.parent.name.split("-")[0] for path in set(get_manifest_times(output)) - before]
    assert (added.count("pretrain"), added.count("adapt"), result.failures) == (1, 1, ())
    seeds = [json.loads(path.read_text())["settings"]["seed"] for path in output.glob("steps/pre*/manif*")]
    assert sorted(seeds) == [42, 43]
    medical = result.arms[-1]
    models = [json.loads(Path(run, "metrics.json").read_text())["model"] for run in medical.tasks["rqe"].runs]
    assert models[1] == models[3] != models[2] and Path(models[0]).name == Path(models[2]).name
    assert len(set(medical.bits_per_character.by_seed)) == 2
    assert "2 replicates" in (output / "results.md").read_text()


def test_seed_count_must_be_multiple_of_replicates(small_study, run_cli, tmp_path):
    process = run_cli("study", small_study, "-o", tmp_path / "out", "--set", "replicates=3", code=1)
    assert "seeds" in process.stderr and "replicates=3" in process.stderr
