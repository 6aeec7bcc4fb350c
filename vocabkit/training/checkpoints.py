"""Checkpoints: `CheckpointManager` decides when to save and resumes, and a store owns the format on disk."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from vocabkit.errors import summarize_error
from vocabkit.io.outputs import atomic_write, translate_write_errors
from vocabkit.progress import log_message

FILE_FORMAT_VERSION = 2
_MIN_TRAIN_TO_SAVE_RATIO = 20  # keeps saving under 5% of the time, however large the model

State = dict[str, Any]


class Stateful(Protocol):
    """An object whose state a checkpoint holds."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> Any: ...


class StateHooks(NamedTuple):
    """A `Stateful` made of two functions."""

    state_dict: Callable[[], State]
    load_state_dict: Callable[[State], None]


class Checkpoint(NamedTuple):
    """The number of completed steps, and each `Stateful`'s state by name."""

    step: int
    states: dict[str, State]


class CheckpointStore(Protocol):
    """A checkpoint format. In a distributed run every rank calls each method."""

    def write(self, checkpoint: Checkpoint) -> None:
        """Store `checkpoint` atomically."""

    def read_latest(self, names: set[str]) -> Checkpoint | None:
        """Return the newest valid checkpoint of the states in `names`, and log why any was skipped."""

    def get_latest_path(self) -> Path | None:
        """Return the location of the newest checkpoint, if there is one."""


class CheckpointManager:
    """Saves training state at an interval, and restores it so that training continues bit for bit.

    Args:
        store: Where and in which format checkpoints are written.
        interval_steps: Save after every multiple of this step count.
        interval_seconds: Save when this much time has passed, or later if saving is slow. 0 saves after
            every step. For a single process only, since ranks' clocks differ.
    """

    def __init__(
        self,
        store: CheckpointStore,
        *,
        interval_steps: int | None = None,
        interval_seconds: float | None = None,
    ) -> None:
        self.store = store
        self.interval_steps = interval_steps
        self.interval_seconds = interval_seconds
        self._reset_timer()

    def load(self, state: Mapping[str, Stateful]) -> int:
        """Restore `state` from the newest valid checkpoint, and return its step, or 0 if there is none."""
        checkpoint = self.store.read_latest(set(state))
        if checkpoint:
            for name, stateful in state.items():
                stateful.load_state_dict(checkpoint.states[name])
        self._reset_timer()
        return checkpoint.step if checkpoint else 0

    def should_save(self, step: int) -> bool:
        """Return whether a checkpoint is due after `step` completed steps."""
        if self.interval_steps and step % self.interval_steps == 0:
            return True
        return self.interval_seconds is not None and time.monotonic() >= self._next_save_time

    def save(self, step: int, state: Mapping[str, Stateful]) -> None:
        """Write `state` as the checkpoint of `step`."""
        start_time = time.monotonic()
        self.store.write(Checkpoint(step, {name: stateful.state_dict() for name, stateful in state.items()}))
        self._reset_timer(save_seconds=time.monotonic() - start_time)

    def _reset_timer(self, save_seconds: float = 0.0) -> None:
        self._next_save_time = time.monotonic()
        if self.interval_seconds:
            self._next_save_time += max(self.interval_seconds, _MIN_TRAIN_TO_SAVE_RATIO * save_seconds)


@dataclass(frozen=True)
class FileStore:
    """The format of `adapt` and `finetune`: one `torch.save` file of `format_version`, `step` and `parts`.

    Attributes:
        path: The file, which each save replaces.
        migrate: Converts the content of a version 1 file to the current version.
    """

    path: Path
    migrate: Callable[[State], State] | None = None

    def write(self, checkpoint: Checkpoint) -> None:
        content = {"format_version": FILE_FORMAT_VERSION, "step": checkpoint.step, "parts": checkpoint.states}
        with atomic_write(self.path, force=True) as partial, translate_write_errors(self.path):
            torch.save(content, partial)

    def read_latest(self, names: set[str]) -> Checkpoint | None:
        if not self.path.exists():
            return None
        try:
            content: State = torch.load(self.path, map_location="cpu", weights_only=True)
            if content["format_version"] == 1 and self.migrate:
                content = self.migrate(content)
            if content["format_version"] != FILE_FORMAT_VERSION or content["parts"].keys() != names:
                raise ValueError("written by another version of vocabkit")
        except Exception as error:  # a corrupt archive raises many exception types
            log_message(f"{self.path}: cannot be used ({summarize_error(error)}); training from the start")
            return None
        log_message(f"continuing from step {content['step']:,}")
        return Checkpoint(int(content["step"]), content["parts"])

    def get_latest_path(self) -> Path | None:
        return self.path if self.path.exists() else None
