"""The checkpoint format of pretraining: a directory for each step, with safetensors files and checksums.

Tensors are stored unpartitioned, so any engine and any number of ranks can resume. Examples and dropout are
derived from the seed and the step, so there is no data loader or generator state.
"""

import re
import shutil
from itertools import count
from pathlib import Path

import msgspec
from safetensors.torch import load_file, save_file

from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import MANIFEST_FILE, fingerprint, fingerprint_files, read_manifest
from vocabkit.io.outputs import atomic_directory, translate_write_errors, write_manifest
from vocabkit.pretrain.schedule import format_step_name
from vocabkit.progress import log_message
from vocabkit.training.checkpoints import Checkpoint
from vocabkit.training.distributed import DistributedContext

# The names of a checkpoint's states. The first two are tensor files, and the last is in the manifest.
WEIGHTS = "weights"
OPTIMIZER = "optimizer"
PROGRESS = "progress"
_TENSOR_FILES = {WEIGHTS: "weights.safetensors", OPTIMIZER: "optimizer.safetensors"}


class _Progress(msgspec.Struct, frozen=True):
    """The results in a checkpoint's manifest."""

    step: int = 0
    seconds: float = 0.0  # of training, over all restarts
    unlogged: list[tuple[float, float]] = []  # both losses of each step since the last row of metrics


class StepDirectoryStore:
    """A `CheckpointStore` in `checkpoints/step-N`. Rank 0 writes and verifies, and every rank reads.

    Args:
        output_directory: The directory of the run.
        max_checkpoints: How many of the newest checkpoints are retained.
        distributed: This process's rank.
    """

    def __init__(self, output_directory: Path, max_checkpoints: int, distributed: DistributedContext) -> None:
        self.directory = output_directory / "checkpoints"
        self.max_checkpoints = max_checkpoints
        self.distributed = distributed

    def write(self, checkpoint: Checkpoint) -> None:
        self.distributed.run_on_main_process(lambda: self._write_directory(checkpoint))

    def read_latest(self, names: set[str]) -> Checkpoint | None:
        progress = self.distributed.run_on_main_process(self._find_latest_valid, _Progress | None)
        if progress is None:
            return None
        states = {PROGRESS: msgspec.structs.asdict(progress)}
        for name, file_name in _TENSOR_FILES.items():
            path = self._get_path(progress.step) / file_name
            if not path.is_file():
                raise VocabkitError(f"{path}: not found; every node must see the output directory")
            states[name] = load_file(path)
        return Checkpoint(progress.step, states)

    def get_latest_path(self) -> Path | None:
        steps = self._list_steps()
        return self._get_path(steps[-1]) if steps else None

    def _get_path(self, step: int) -> Path:
        return self.directory / format_step_name(step)

    def _list_steps(self) -> list[int]:
        matches = (re.fullmatch(r"step-(\d+)", path.name) for path in self.directory.glob("step-*"))
        return sorted(int(match[1]) for match in matches if match)

    def _write_directory(self, checkpoint: Checkpoint) -> None:
        path = self._get_path(checkpoint.step)
        progress = _Progress(checkpoint.step, **checkpoint.states[PROGRESS])
        with translate_write_errors(path), atomic_directory(path) as directory:
            for name, file_name in _TENSOR_FILES.items():
                # Copied, since ZeRO's parameters are views of one buffer, which safetensors rejects.
                state = checkpoint.states[name]
                tensors = {key: value.detach().to("cpu", copy=True) for key, value in state.items()}
                save_file(tensors, directory / file_name)
                del tensors  # before the next file's are copied
            write_manifest(directory, "checkpoint", {}, _compute_checksums(directory, progress), progress)
        for step in self._list_steps()[: -self.max_checkpoints]:
            # Renamed first, so that a kill leaves no partial checkpoint that would be reported as corrupt.
            shutil.rmtree(self._get_path(step).rename(self.directory / f".partial-pruned-{step}"))

    def _find_latest_valid(self) -> _Progress | None:
        """Return the progress of the newest valid checkpoint, and quarantine the newer, corrupt ones."""
        steps = self._list_steps()
        for step in reversed(steps):
            try:
                progress = self._verify_checkpoint(step)
            except VocabkitError as error:
                log_message(f"corrupt checkpoint, renamed to {self._quarantine(step)} and not used: {error}")
            else:
                log_message(f"continuing from the checkpoint at step {step:,}")
                return progress
        if steps:
            log_message("no valid checkpoint remains, so the run restarts from its first step")
        return None

    def _quarantine(self, step: int) -> str:
        """Rename a checkpoint so that it is neither resumed nor pruned, and return its new name."""
        path = self._get_path(step)
        suffixes = (f".damaged-{number}" if number else ".damaged" for number in count())
        target = next(target for target in map(path.with_suffix, suffixes) if not target.exists())
        return path.rename(target).name

    def _verify_checkpoint(self, step: int) -> _Progress:
        directory = self._get_path(step)
        manifest = read_manifest(directory, "checkpoint")
        try:
            progress = msgspec.convert(manifest.results, _Progress)
            checksums = _compute_checksums(directory, progress)
        except msgspec.ValidationError as error:
            raise VocabkitError(f"{directory / MANIFEST_FILE} is invalid ({error})") from None
        except FileNotFoundError as error:
            raise VocabkitError(f"{error.filename} is missing") from None
        for name, checksum in checksums.items():
            if manifest.inputs.get(name) != checksum:
                raise VocabkitError(f"{directory / name} is truncated or modified")
        if progress.step != step:
            raise VocabkitError(f"{directory} holds step {progress.step:,}")
        return progress


def _compute_checksums(directory: Path, progress: _Progress) -> dict[str, str]:
    checksums = {name: fingerprint_files([directory / name]) for name in _TENSOR_FILES.values()}
    return {**checksums, MANIFEST_FILE: fingerprint(progress)}
