"""`pretrain` with `report_to`."""

import sys

import pytest

from vocabkit import VocabkitError
from vocabkit.io.manifests import read_manifest

pytestmark = pytest.mark.slow


def test_two_ranks_resume_one_mlflow_run(toy, run_ranks, mlflow_store, tmp_path):
    command = toy.build_arguments(tmp_path, report_to="mlflow")
    run_ranks(command, 2, failure=("kill", 6), environment=mlflow_store.environment)
    assert [step for step, _ in mlflow_store.read_history("loss")] == [1, 2, 3, 4, 5]
    exit_codes, log = run_ranks(command, 2, environment=mlflow_store.environment)
    assert exit_codes == [0, 0], log
    assert "from the checkpoint at step 4" in log
    for name in "loss", "validation_loss":
        expected = sorted((row["step"], row[name]) for row in toy.read_rows(tmp_path) if name in row)
        assert mlflow_store.read_history(name) == expected
    run = mlflow_store.get_run()
    assert (run.info.status, run.data.params["phases.0.seq_len"]) == ("FINISHED", "16")
    assert "tracker.json" in read_manifest(tmp_path, "pretraining").files
    assert not (tmp_path / "tensorboard").exists()


def test_missing_tracker_fails_before_output_is_created(toy, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(VocabkitError, match="report_to=wandb"):
        toy.train(tmp_path / "run", corpus=tmp_path / "unread.txt", report_to="wandb")
    assert not (tmp_path / "run").exists()
