"""Run a study's steps: in this process, or for pretraining under a launcher such as `torchrun`."""

import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from types import FrameType
from typing import Any, TextIO, cast

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.manifests import MANIFEST_FILE
from vocabkit.io.outputs import write_json
from vocabkit.pretrain import Recipe
from vocabkit.progress import log_message
from vocabkit.study.results import Failure
from vocabkit.study.settings import parse_launcher
from vocabkit.study.step_cache import Step, StepCache

_STDERR_DESCRIPTOR = 2


class StepRunner:
    """Run steps, with a progress line for each. `step_count` is the number of steps that need to run.

    Attributes:
        failures: The steps that failed.
    """

    def __init__(self, cache: StepCache, step_count: int) -> None:
        self.failures: list[Failure] = []
        self._cache, self._step_count, self._step_number = cache, step_count, 0
        self._stderr = cast(TextIO, _RepeatedLineFilter(sys.stderr))

    def run_step(self, step: Step) -> None:
        """Run `step`, unless it is finished or one of its dependencies failed."""
        if step.is_finished:
            return
        self._step_number += 1
        if not all(artifact.is_ready for artifact in step.inputs):
            return  # the dependency's failure lists this step's arms too
        counter = f"[{self._step_number}/{self._step_count}]"
        log_message(f"{counter} {step.description} (for {', '.join(step.variants)})")
        start_time = time.monotonic()
        try:
            with redirect_stderr(self._stderr):
                step.run(step.directory)
        except Exception as error:  # the other arms continue after any error, even an out-of-memory one
            is_expected = isinstance(error, VocabkitError)
            reason = str(error) if is_expected else f"{type(error).__name__}: {summarize_error(error)}"
            log_message(f"failed: {reason}")
            self.failures.append(Failure(step=step.label, arms=tuple(step.variants), cause=reason))
        else:
            self._cache.record_step(step, time.monotonic() - start_time)


class _RepeatedLineFilter:
    """A proxy of `stream` that drops repeated lines, such as the device's name, which every step logs.

    Text with control characters, such as a progress bar, is passed through.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._buffer = stream, ""
        self._written_lines: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._buffer += text
        if not self._buffer.isprintable():
            chunk, self._buffer = self._buffer, ""
            if chunk not in self._written_lines:
                self._stream.write(chunk)
            if chunk.strip() and chunk.removesuffix("\n").isprintable():
                self._written_lines.add(chunk)
        return len(text)


def launch_pretraining(
    launcher: str,
    recipe: Recipe,
    corpus: Sequence[str],
    output: Path,
    *,
    model: str | None,
    vocab: str | None,
    steps: int | None,
    encoding: str | None = None,
) -> None:
    """Run `vocabkit pretrain` under `launcher`. The other parameters are those of `pretrain`.

    Raises:
        VocabkitError: The launcher exits with an error, or before the run has finished.
    """
    recipe_file = output.with_suffix(".recipe.json")  # next to the output, which every node can read
    write_json(recipe_file, recipe)
    command = [*parse_launcher(launcher), "vocabkit", "pretrain", str(recipe_file)]
    command += [f"--corpus={path}" for path in corpus]
    options = {"model": model, "vocab": vocab, "output": output, "steps": steps, "encoding": encoding}
    command += [f"--{name}={value}" for name, value in options.items() if value]
    status = _run_process(command)
    recipe_file.unlink()
    if status or not (output / MANIFEST_FILE).exists():
        raise VocabkitError(
            f"{command[0]} exited with status {status} before the run finished; see its output"
        )


def _run_process(command: list[str]) -> int:
    """Forward SIGTERM, so that the ranks save a checkpoint and none outlives the study."""
    with subprocess.Popen(command, stdout=_STDERR_DESCRIPTOR) as process:
        previous_handler = signal.signal(signal.SIGTERM, _raise_system_exit)
        try:
            return process.wait()
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
            process.terminate()


def _raise_system_exit(signal_number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + signal_number)
