"""The loggers of a run, with a real MLflow store."""

import sys

import pytest

from vocabkit import VocabkitError
from vocabkit.finetune import FinetuneSettings
from vocabkit.pretrain import Recipe
from vocabkit.settings import apply_overrides, get_fingerprint_settings
from vocabkit.training.trackers import open_metric_loggers, require_tracker, select_loggable_settings

ROWS = [{"step": 1, "loss": 3.0}, {"step": 2, "loss": 2.0}, {"step": 2, "validation_loss": 2.5}]


def log_rows(directory, rows, report_to="mlflow", step=0):
    with open_metric_loggers(directory, step, report_to, FinetuneSettings()) as loggers:
        for row in rows:
            for logger in loggers:
                logger.log_row(row)


@pytest.mark.parametrize("settings", [Recipe(), FinetuneSettings()])
@pytest.mark.parametrize("report_to", ["mlflow", "wandb", "trackio", "none"])
def test_report_to_is_excluded_from_fingerprint(settings, report_to):
    changed = apply_overrides(settings, {"report_to": report_to})
    assert changed.report_to == report_to
    assert get_fingerprint_settings(changed) == get_fingerprint_settings(settings)


def test_loggable_settings_omit_text_labels_and_paths():
    settings = FinetuneSettings(
        train="secret.csv", label_names={"secret": 1}, chain=("secret",), text_column="secret"
    )
    selected = select_loggable_settings(settings)
    assert selected == select_loggable_settings(FinetuneSettings())
    assert (selected["epochs"], selected["architecture"]) == (5, "encoder")
    selected = select_loggable_settings(Recipe(size="secret.json", config={"secret": 1}))
    assert "secret" not in str(selected)
    assert (selected["phases.1.seq_len"], selected["adam_betas.0"]) == (512, 0.9)


@pytest.mark.parametrize("module", ["accelerate", "mlflow"])
def test_missing_library_is_named(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    require_tracker("tensorboard")
    with pytest.raises(VocabkitError, match=f"report_to=mlflow.*install {module}"):
        require_tracker("mlflow")


def test_report_to_none_writes_only_json_lines(tmp_path):
    log_rows(tmp_path, ROWS, "none")
    assert [path.name for path in tmp_path.iterdir()] == ["metrics.jsonl"]


@pytest.mark.slow
@pytest.mark.parametrize("first_tracker", ["mlflow", "none"])
def test_resume_between_rows_of_one_step_sends_each_row_once(mlflow_store, tmp_path, first_tracker):
    log_rows(tmp_path, ROWS[:2], first_tracker)
    log_rows(tmp_path, ROWS[1:], step=1)
    assert mlflow_store.read_history("loss") == [(1, 3.0), (2, 2.0)]
    assert mlflow_store.read_history("validation_loss") == [(2, 2.5)]


@pytest.mark.slow
def test_deleted_mlflow_run_is_replaced(mlflow_store, tmp_path):
    log_rows(tmp_path, ROWS[:1])
    mlflow_store.client.delete_run(mlflow_store.get_run().info.run_id)
    log_rows(tmp_path, ROWS[1:], step=1)
    assert mlflow_store.read_history("loss") == [(1, 3.0), (2, 2.0)]


@pytest.mark.slow
def test_invalid_tracking_uri_names_report_to(mlflow_store, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unsupported:store")
    with pytest.raises(VocabkitError, match="report_to=mlflow"):
        log_rows(tmp_path, ROWS)
