"""`finetune` with `report_to`."""

import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vocabkit import VocabkitError
from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.training.metrics import read_metrics
from vocabkit.training.trainer import Trainer

pytestmark = pytest.mark.slow


def test_default_logs_to_tensorboard_and_force_replaces_logs(mednli, toy_bert, tmp_path):
    finetune("nli", mednli, tmp_path, FinetuneSettings(epochs=1), model=toy_bert)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.step for event in events] == [1, 2, 3, 4, 5, 6]
    assert [event.value for event in events] == pytest.approx([row["loss"] for row in read_metrics(tmp_path)])
    settings = FinetuneSettings(epochs=1, batch_size=48, report_to="none")
    finetune("nli", mednli, tmp_path, settings, model=toy_bert, force=True)
    assert [row["step"] for row in read_metrics(tmp_path)] == [1, 2]
    assert not (tmp_path / "tensorboard").exists()


def test_resumed_run_continues_mlflow_run(mednli, toy_bert, mlflow_store, tmp_path, monkeypatch):
    settings = FinetuneSettings(epochs=1, checkpoint_seconds=0, report_to="mlflow")
    save_checkpoint = Trainer.save_checkpoint

    def interrupt_at_step_3(trainer):
        if trainer.step == 3:
            raise KeyboardInterrupt
        save_checkpoint(trainer)

    with monkeypatch.context() as patches:
        patches.setattr(Trainer, "save_checkpoint", interrupt_at_step_3)
        with pytest.raises(KeyboardInterrupt):
            finetune("nli", mednli, tmp_path, settings, model=toy_bert)
    assert mlflow_store.get_run().info.status == "FAILED"
    finetune("nli", mednli, tmp_path, settings, model=toy_bert)
    assert mlflow_store.read_history("loss") == [(row["step"], row["loss"]) for row in read_metrics(tmp_path)]
    run = mlflow_store.get_run()
    assert (run.info.status, run.data.params["epochs"]) == ("FINISHED", "1")
    logged = str(run.data.to_dictionary())
    assert not any(text in logged for text in (str(mednli), str(toy_bert), str(tmp_path), "entailment"))


def test_missing_tracker_fails_before_output_is_created(mednli, toy_bert, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "trackio", None)
    with pytest.raises(VocabkitError, match="report_to=trackio"):
        finetune("nli", mednli, tmp_path / "run", FinetuneSettings(report_to="trackio"), model=toy_bert)
    assert not (tmp_path / "run").exists()
