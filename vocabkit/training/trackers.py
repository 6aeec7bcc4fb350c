"""The destinations of a run's metrics: `metrics.jsonl`, and the tracker that `report_to` selects."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_args, get_origin
from unittest.mock import patch

import msgspec

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.outputs import atomic_write
from vocabkit.models.config import read_json
from vocabkit.settings import Settings
from vocabkit.training.metrics import (
    MetricLogger,
    Metrics,
    open_json_lines_logger,
    open_tensorboard_logger,
    read_metrics,
)

TRACKER_FILE = "tracker.json"

TrackerName = Literal["tensorboard", "mlflow", "wandb", "trackio", "none"]

_EXTERNAL_TRACKERS = ("mlflow", "wandb", "trackio")
_DEFAULT_PROJECT = "vocabkit"
# By default W&B uploads the console output, the command line and the git state, which contain paths.
_WANDB_SETTINGS = {"console": "off", "x_disable_meta": True, "disable_git": True, "save_code": False}


class _TrackerState(msgspec.Struct):
    """The content of `tracker.json`."""

    report_to: str
    run_id: str | None = None
    last_row: tuple[int, int] = (-1, 0)  # the step of the last row sent, and its index within that step


def require_tracker(report_to: TrackerName) -> None:
    """Raise `VocabkitError`, with the install command, if a library that `report_to` needs is missing."""
    if report_to in _EXTERNAL_TRACKERS:
        missing_modules = [module for module in ("accelerate", report_to) if not find_spec(module)]
        if missing_modules:
            command = f"pip install {' '.join(missing_modules)}"
            raise VocabkitError(f"report_to={report_to} needs a library that is missing; run: {command}")


@contextmanager
def open_metric_loggers(
    output_directory: Path, step: int, report_to: TrackerName, settings: Settings
) -> Iterator[list[MetricLogger]]:
    """Open the loggers of a run. Only the main process calls it.

    Args:
        output_directory: The directory of the run.
        step: The step from which training resumes, or 0.
        report_to: The tracker. It first receives the rows of `metrics.jsonl` that it lacks.
        settings: The run's settings, of which an external tracker receives `select_loggable_settings`.

    Raises:
        VocabkitError: The tracker cannot be started or written to.
    """
    loggers: list[MetricLogger] = [open_json_lines_logger(output_directory, step)]
    with ExitStack() as stack:
        if report_to == "tensorboard":
            loggers.append(stack.enter_context(open_tensorboard_logger(output_directory)))
        elif report_to in _EXTERNAL_TRACKERS:
            loggers.append(stack.enter_context(_open_tracker_logger(output_directory, report_to, settings)))
        yield loggers


def select_loggable_settings(settings: Settings) -> dict[str, float | str]:
    """Return the numbers, booleans and `Literal` values of `settings` that identify its job, by dotted key.

    Other strings, and all mappings, are omitted, since they may contain text, labels or paths.
    """
    selected: dict[str, float | str] = {}
    for field in msgspec.structs.fields(settings):
        if field.name in settings.EXCLUDED_FROM_FINGERPRINT:
            continue
        is_literal = any(get_origin(member) is Literal for member in (field.type, *get_args(field.type)))
        value = getattr(settings, field.name)
        items = {field.name: value}
        if isinstance(value, tuple):
            items = {f"{field.name}.{index}": item for index, item in enumerate(value)}
        for key, item in items.items():
            if isinstance(item, Settings):
                selected |= {f"{key}.{name}": leaf for name, leaf in select_loggable_settings(item).items()}
            elif isinstance(item, int | float) or (is_literal and isinstance(item, str)):
                selected[key] = item
    return selected


class _TrackerLogger:
    """Sends each row to one of accelerate's trackers, unless it was sent before an interruption.

    These trackers cannot delete rows, so the steps that are repeated after a checkpoint are skipped.
    """

    def __init__(self, tracker: Any, state: _TrackerState, state_path: Path) -> None:
        self.tracker = tracker
        self.state = state
        self.state_path = state_path
        self._current_row = (-1, 0)

    def log_row(self, row: Metrics) -> None:
        step, (previous_step, previous_index) = int(row["step"]), self._current_row
        self._current_row = (step, previous_index + 1 if step == previous_step else 0)
        if self._current_row > self.state.last_row:
            with _translate_tracker_errors(self.state.report_to):
                self.tracker.log({name: row[name] for name in row.keys() - {"step", "time"}}, step=step)
            self.state.last_row = self._current_row
            self.save_state()

    def save_state(self) -> None:
        with atomic_write(self.state_path, force=True) as partial:
            partial.write_bytes(msgspec.json.encode(self.state))


@contextmanager
def _open_tracker_logger(
    output_directory: Path, report_to: str, settings: Settings
) -> Iterator[_TrackerLogger]:
    """Start the tracker's run, or continue the one in `tracker.json`."""
    path, state = output_directory / TRACKER_FILE, _TrackerState(report_to)
    if path.exists():
        stored_state = read_json(path, _TrackerState, "the state of a tracker")
        state = stored_state if stored_state.report_to == report_to else state
    with (
        # MLflow sends usage telemetry even with a local store, unless this variable is set.
        patch.dict(os.environ, MLFLOW_DISABLE_TELEMETRY=os.environ.get("MLFLOW_DISABLE_TELEMETRY", "true")),
        # accelerate's logger requires its `PartialState`, which would initialize another process group.
        patch("accelerate.tracking.logger", logging.getLogger("accelerate.tracking")),
    ):
        with _translate_tracker_errors(report_to):
            tracker, run_id = _start_tracker(report_to, state.run_id)
        has_failed = True
        try:
            if run_id != state.run_id:
                state = _TrackerState(report_to, run_id)
            logger = _TrackerLogger(tracker, state, path)
            logger.save_state()
            with _translate_tracker_errors(report_to):
                tracker.store_init_configuration(select_loggable_settings(settings))
            for row in read_metrics(output_directory):
                logger.log_row(row)
            yield logger
            has_failed = False
        finally:
            with _translate_tracker_errors(report_to):
                if has_failed and report_to == "mlflow":
                    import_module("mlflow").end_run("FAILED")  # `finish` always reports success
                else:
                    tracker.finish()


def _start_tracker(report_to: str, run_id: str | None) -> tuple[Any, str]:
    """Return a started tracker and the id of its run, which differs from `run_id` if the run is new."""
    tracking = import_module("accelerate.tracking")
    if report_to == "mlflow":
        tracker = tracking.MLflowTracker(
            _DEFAULT_PROJECT,
            run_id=run_id if run_id and _has_mlflow_run(run_id) else None,
            tags={"mlflow.source.name": _DEFAULT_PROJECT},  # the default is the script's path
            nested_run=True,  # under the caller's active run, if there is one
        )
    elif report_to == "wandb":
        run_id = run_id or os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex
        project = os.environ.get("WANDB_PROJECT", _DEFAULT_PROJECT)
        tracker = tracking.WandBTracker(project, id=run_id, resume="allow", settings=_WANDB_SETTINGS)
    else:
        run_id = run_id or uuid.uuid4().hex
        project = os.environ.get("TRACKIO_PROJECT", _DEFAULT_PROJECT)
        tracker = tracking.TrackioTracker(project, name=run_id, resume="allow")
    tracker.main_process_only = False  # True would create a `PartialState` to find the rank
    tracker.start()
    return tracker, str(tracker.tracker.info.run_id if report_to == "mlflow" else run_id)


def _has_mlflow_run(run_id: str) -> bool:
    """Return whether `run_id` is in the current MLflow store, and is not deleted."""
    mlflow = import_module("mlflow")
    try:
        return bool(mlflow.get_run(run_id).info.lifecycle_stage == "active")
    except mlflow.MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False


@contextmanager
def _translate_tracker_errors(report_to: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each tracker and each of its stores has its own exception types
        raise VocabkitError(f"report_to={report_to} failed: {summarize_error(error)}") from error
