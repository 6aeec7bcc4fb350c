"""Metric logging. `Trainer.log_metrics` sends every row to each `MetricLogger`."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from unittest.mock import patch

from vocabkit.io.outputs import atomic_write, translate_write_errors
from vocabkit.io.paths import remove_path

METRICS_FILE = "metrics.jsonl"
TENSORBOARD_DIRECTORY = "tensorboard"

Metrics = dict[str, float]


class MetricLogger(Protocol):
    """A destination for metrics. Only the main process calls it."""

    def log_row(self, row: Metrics) -> None:
        """Record one row: `step`, `time` (Unix seconds), and each metric by name."""


@dataclass(frozen=True)
class JsonLinesLogger:
    """Appends each row to the file `path`."""

    path: Path

    def log_row(self, row: Metrics) -> None:
        with translate_write_errors(self.path), self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")


@dataclass(frozen=True)
class TensorBoardLogger:
    """Writes each metric as a scalar to `writer`, a `SummaryWriter`."""

    writer: Any

    def log_row(self, row: Metrics) -> None:
        self.add_scalars(row)
        self.writer.flush()

    def add_scalars(self, row: Metrics) -> None:
        """Queue `row` without flushing it."""
        for name in row.keys() - {"step", "time"}:
            self.writer.add_scalar(name, row[name], row["step"], row.get("time"))


def open_json_lines_logger(output_directory: Path, step: int) -> JsonLinesLogger:
    """Open the logger of `metrics.jsonl`.

    Args:
        output_directory: The directory of the run.
        step: The step from which training resumes, or 0. Later rows are dropped, since they are logged again.
    """
    path = output_directory / METRICS_FILE
    rows = [row for row in read_metrics(output_directory) if row["step"] <= step] if step else []
    with atomic_write(path, force=True) as partial:
        partial.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return JsonLinesLogger(path)


@contextmanager
def open_tensorboard_logger(output_directory: Path) -> Iterator[TensorBoardLogger]:
    """Open the logger of `tensorboard/`, whose events are replaced by the rows of `metrics.jsonl`."""
    from torch.utils.tensorboard import SummaryWriter

    event_directory = output_directory / TENSORBOARD_DIRECTORY
    remove_path(event_directory)
    with _suppress_tensorboard_tracebacks(), SummaryWriter(event_directory) as writer:
        logger = TensorBoardLogger(writer)
        for row in read_metrics(output_directory):
            logger.add_scalars(row)
        yield logger


def read_metrics(output_directory: Path) -> Iterator[Metrics]:
    """Yield the valid rows of `metrics.jsonl`. A kill or a full disk may have truncated the last line."""
    path = output_directory / METRICS_FILE
    if not path.exists():
        return
    for line in path.read_bytes().splitlines():
        try:
            row = json.loads(line)
        except ValueError:
            continue
        if isinstance(row, dict) and "step" in row:
            yield row


def read_latest_losses(output_directory: Path) -> Metrics:
    """Return the last `loss` and `validation_loss` in `metrics.jsonl`, omitting any that is absent."""
    losses: Metrics = {}
    for row in read_metrics(output_directory):
        losses.update({name: row[name] for name in ("loss", "validation_loss") if name in row})
    return losses


@contextmanager
def _suppress_tensorboard_tracebacks() -> Iterator[None]:
    """Silence the writer's thread, which prints a traceback for an error that `flush` raises anyway."""
    original_hook = threading.excepthook

    def report_exception(arguments: threading.ExceptHookArgs) -> None:
        if not type(arguments.thread).__module__.startswith("tensorboard"):
            original_hook(arguments)

    with patch.object(threading, "excepthook", report_exception):
        yield
