"""The training loop."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import batched
from statistics import fmean

import torch
from torch import Tensor

from vocabkit.errors import VocabkitError
from vocabkit.progress import track_progress
from vocabkit.training.checkpoints import CheckpointManager, Stateful
from vocabkit.training.distributed import SINGLE_PROCESS, DistributedContext
from vocabkit.training.engine import Engine
from vocabkit.training.metrics import MetricLogger, Metrics

# The metrics that the progress bar shows, with their formats.
_PROGRESS_FORMATS = {
    "loss": "loss {:.4f}",
    "tokens_per_second": "{:,.0f} tokens/s",
    "validation_loss": "validation loss {:.4f}",
}


class Trainer[MicroBatch]:
    """Runs optimizer steps, saves checkpoints and logs metrics.

    The caller iterates over `train`, and evaluates, logs or stops in the body of its loop:

        first_step = trainer.resume()
        for step in trainer.train([[batch] for batch in batches[first_step:]], len(batches)):
            trainer.log_loss()

    A step never waits for the device. Losses stay there until they are logged or a checkpoint is saved.

    Args:
        compute_loss: Returns the loss of a micro-batch, as a scalar or a vector of terms. The step's loss is
            the sum over terms, micro-batches and ranks, so it must be normalized by the whole batch.
        engine: Runs the backward pass and the optimizer step.
        checkpoints: Decides when to save, and restores the state.
        extra_state: Everything outside `engine` that changes during training, by stored name.
        metric_loggers: Receive each row of `log_metrics`.
        distributed: This process's rank. Every rank must make the same calls.

    Attributes:
        step: The number of completed steps.
        unlogged_losses: The loss terms of each step that were read from the device but not yet logged.
    """

    def __init__(
        self,
        compute_loss: Callable[[MicroBatch], Tensor],
        engine: Engine,
        checkpoints: CheckpointManager,
        *,
        extra_state: Mapping[str, Stateful] | None = None,
        metric_loggers: Sequence[MetricLogger] = (),
        distributed: DistributedContext = SINGLE_PROCESS,
    ) -> None:
        self.compute_loss = compute_loss
        self.engine = engine
        self.checkpoints = checkpoints
        self.state = {**engine.get_checkpoint_state(), **(extra_state or {})}
        self.metric_loggers = list(metric_loggers)
        self.distributed = distributed
        self.step = 0
        self.unlogged_losses: list[tuple[float, ...]] = []
        self._device_losses: list[Tensor] = []
        self._latest_metrics: Metrics = {}

    def resume(self) -> int:
        """Restore the newest checkpoint, if there is one, and return the number of completed steps."""
        self.step = self.checkpoints.load(self.state)
        return self.step

    def train(
        self,
        batches: Iterable[Sequence[MicroBatch]],
        total_steps: int,
        *,
        label: str = "training",
        get_progress: Callable[[int], float] = float,
    ) -> Iterator[int]:
        """Take one step for each batch. A checkpoint is saved after the caller has handled its step.

        Args:
            batches: The micro-batches of each step after `self.step`. They must be the same in every run.
            total_steps: The number of steps of the whole run, including completed ones.
            label: The label of the progress bar.
            get_progress: Converts a step count to the unit of the progress bar, such as tokens.

        Yields:
            The number of completed steps.

        Raises:
            VocabkitError: A loss or weight is not finite when a checkpoint is due.
        """
        progress = track_progress(label, get_progress(total_steps), done=get_progress(self.step))
        with progress if self.distributed.is_main_process else nullcontext() as advance:
            for micro_batches in batches:
                self.train_step(micro_batches)
                yield self.step
                if self.checkpoints.should_save(self.step):
                    self.save_checkpoint()
                if advance:
                    amount = get_progress(self.step) - get_progress(self.step - 1)
                    advance(amount, f"step {self.step:,}/{total_steps:,}{self.format_latest_metrics()}")

    def train_step(self, micro_batches: Sequence[MicroBatch]) -> None:
        """Accumulate the gradients of `micro_batches`, and update the parameters once."""
        losses = []
        for number, micro_batch in enumerate(micro_batches, 1):
            loss = self.compute_loss(micro_batch)
            if loss.requires_grad:  # false if the micro-batch uses no trainable parameter
                self.engine.backward(loss.sum(), is_last=number == len(micro_batches))
            losses.append(loss.detach())
        self.engine.step(self.step)
        self.step += 1
        self._device_losses.append(torch.stack(losses).sum(dim=0).flatten())

    def synchronize_losses(self) -> None:
        """Wait for the device, and move its losses to `unlogged_losses`, summed over the ranks.

        Raises:
            VocabkitError: A loss is not finite.
        """
        if not self._device_losses:
            return
        values = self.distributed.all_reduce(torch.cat(self._device_losses).tolist())
        losses = list(batched(values, len(self._device_losses[0])))
        for step, terms in enumerate(losses, self.step - len(losses) + 1):
            if not math.isfinite(sum(terms)):
                raise self.create_divergence_error(f"the loss at step {step:,} is not finite")
        self.unlogged_losses += losses
        self._device_losses.clear()

    def pop_mean_losses(self) -> list[float]:
        """Return the mean of each loss term over the steps since the last call."""
        self.synchronize_losses()
        means = [fmean(values) for values in zip(*self.unlogged_losses, strict=True)]
        self.unlogged_losses = []
        return means

    def log_loss(self) -> float:
        """Log and return the mean loss of the steps since the last call."""
        loss = sum(self.pop_mean_losses())
        self.log_metrics({"loss": loss})
        return loss

    def log_metrics(self, metrics: Metrics) -> None:
        """Send `metrics` to every logger, as a row of the current step."""
        self._latest_metrics.update(metrics)
        if self.distributed.is_main_process:
            row = {"step": self.step, **metrics, "time": round(time.time(), 3)}
            for logger in self.metric_loggers:
                logger.log_row(row)

    def format_latest_metrics(self) -> str:
        """Return the latest losses and throughput, each preceded by a comma."""
        return "".join(
            ", " + template.format(self._latest_metrics[name])
            for name, template in _PROGRESS_FORMATS.items()
            if name in self._latest_metrics
        )

    def save_checkpoint(self) -> None:
        """Save the current state, or raise `VocabkitError` if training has diverged."""
        self.synchronize_losses()
        self.validate_weights()
        self.checkpoints.save(self.step, self.state)

    def validate_weights(self) -> None:
        """Raise `VocabkitError` if a weight is not finite. A step's loss predates its update."""
        extremes = [
            torch.stack(parameter.detach().aminmax())
            for parameter in self.engine.parameters
            if parameter.numel()
        ]
        if extremes and not torch.cat(extremes).isfinite().all():
            raise self.create_divergence_error(f"the weights after step {self.step:,} are not finite")

    def create_divergence_error(self, reason: str) -> VocabkitError:
        """Return an error that states `reason`, the last valid checkpoint and the setting to change."""
        path = self.checkpoints.store.get_latest_path()
        checkpoint = f"the last valid checkpoint is {path}" if path else "no checkpoint was saved"
        advice = "a lower learning_rate"
        if self.engine.scaler.is_enabled():
            advice = f"precision=fp32 or {advice}"
        return VocabkitError(f"{reason}, so training stopped ({checkpoint}); try {advice}")
