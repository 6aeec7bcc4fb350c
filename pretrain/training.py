"""Pretraining on the shared `Trainer`: one rank's batches and losses, and the work between steps."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vocabkit.pretrain.checkpoints import PROGRESS, StepDirectoryStore
from vocabkit.pretrain.data.examples import IGNORE_INDEX, ExampleSampler, MaskedBatch
from vocabkit.pretrain.data.rng import Integers, derive_key
from vocabkit.pretrain.distributed import TrainingEnvironment
from vocabkit.pretrain.engine import PretrainingEngine
from vocabkit.pretrain.export import ModelExporter
from vocabkit.pretrain.loss import CandidateSampler
from vocabkit.pretrain.results import PhasePlan
from vocabkit.pretrain.schedule import Schedule, get_export_directory
from vocabkit.progress import log_message
from vocabkit.training.checkpoints import CheckpointManager, State, StateHooks
from vocabkit.training.trackers import open_metric_loggers
from vocabkit.training.trainer import Trainer


class RankBatch(NamedTuple):
    """One rank's part of a batch."""

    micro_batches: list[list[Tensor]]  # the arguments of `PretrainingLoss.forward`
    masked_count: int


class MicroBatch(NamedTuple):
    """The inputs of one forward pass, with the counts of the whole batch, which normalize its losses."""

    inputs: list[Tensor]
    masked_count: float
    batch_size: int


@dataclass(frozen=True)
class BatchLoader:
    """Builds this rank's part of each batch as CPU tensors."""

    schedule: Schedule
    environment: TrainingEnvironment
    train_examples: ExampleSampler
    validation_examples: ExampleSampler | None
    candidates: CandidateSampler | None  # None for the full softmax

    def iter_train_batches(self, first_step: int) -> Iterator[tuple[int, RankBatch]]:
        """Yield each step from `first_step` with its batch, while a thread builds the next one."""
        last_step = self.schedule.steps
        if first_step > last_step:
            return
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(self._build_train_batch, first_step)
            for step in range(first_step, last_step + 1):
                batch = future.result()
                if step < last_step:
                    future = executor.submit(self._build_train_batch, step + 1)
                yield step, batch

    def count_validation_rows(self, phase: PhasePlan) -> int:
        """Return the validation sequences over all ranks, or 0 if there is no validation."""
        if self.validation_examples is None:
            return 0
        available_tokens = sum(map(len, self.validation_examples.streams))
        return ceil(min(self.schedule.recipe.validation_tokens, available_tokens) / phase.seq_len)

    def iter_validation_batches(self, phase: PhasePlan) -> Iterator[RankBatch]:
        """Yield single micro-batches. A sequence length always gets the same examples and masks."""
        assert self.validation_examples is not None
        indices = self._select_rank_indices(np.arange(self.count_validation_rows(phase)))
        for start in range(0, len(indices), phase.micro_batch_size):
            batch_indices = indices[start : start + phase.micro_batch_size]
            batch = self.validation_examples.build_batch("validation", phase.seq_len, batch_indices)
            yield self._split_batch(batch, 1)

    def _build_train_batch(self, step: int) -> RankBatch:
        phase = self.schedule.get_phase(step)
        first_index = (step - phase.first_step) * phase.batch_size
        indices = self._select_rank_indices(first_index + np.arange(phase.batch_size))
        series = f"phase {phase.number}"
        batch = self.train_examples.build_batch(series, phase.seq_len, indices, phase.mask_rate)
        candidates = self.candidates.sample_candidates(step) if self.candidates else ()
        return self._split_batch(batch, phase.accumulation, candidates)

    def _select_rank_indices(self, indices: Integers) -> Integers:
        distributed = self.environment.distributed
        return np.array_split(indices, distributed.world_size)[distributed.rank]

    def _split_batch(self, batch: MaskedBatch, count: int, common: Sequence[NDArray[Any]] = ()) -> RankBatch:
        """Split `batch` into `count` micro-batches, and append the arrays of `common` to each."""
        columns = [self._to_tensor(array).tensor_split(count) for array in batch]
        common_tensors = [self._to_tensor(array) for array in common]
        micro_batches = [[*tensors, *common_tensors] for tensors in zip(*columns, strict=True)]
        return RankBatch(micro_batches, int((batch.labels != IGNORE_INDEX).sum()))

    def _to_tensor(self, array: NDArray[Any]) -> Tensor:
        tensor, device = torch.from_numpy(np.ascontiguousarray(array)), self.environment.device
        if device.type != "cuda":
            return tensor
        with torch.cuda.device(device):  # a new thread defaults to device 0
            return tensor.pin_memory()


class PretrainingTask:
    """Gives a `Trainer` its batches and loss, and logs, validates and exports between its steps."""

    def __init__(self, engine: PretrainingEngine, loader: BatchLoader, exporter: ModelExporter) -> None:
        self.engine = engine
        self.loader = loader
        self.exporter = exporter
        self.distributed = loader.environment.distributed
        self.schedule = loader.schedule
        recipe = self.schedule.recipe
        store = StepDirectoryStore(exporter.output_directory, recipe.keep_checkpoints, self.distributed)
        self.trainer = Trainer(
            self._compute_loss,
            engine,
            CheckpointManager(store, interval_steps=recipe.checkpoint_every),
            extra_state={PROGRESS: StateHooks(self._get_progress, self._restore_progress)},
            distributed=self.distributed,
        )
        self.throughput = _ThroughputMeter()
        self.start_time = time.monotonic()  # moved back by the training time before a restart
        self.should_stop = False

    def run(self) -> float:
        """Train from the newest checkpoint to the last step, and return the seconds over all restarts.

        Raises:
            SystemExit: A rank received SIGTERM or SIGINT, and a checkpoint was saved.
        """
        trainer, schedule = self.trainer, self.schedule
        trainer.resume()
        with _defer_stop_signals() as signals, ExitStack() as stack:
            if self.distributed.is_main_process:
                directory, recipe = self.exporter.output_directory, schedule.recipe
                loggers = open_metric_loggers(directory, trainer.step, recipe.report_to, recipe)
                trainer.metric_loggers += stack.enter_context(loggers)
            if trainer.step == 0:
                self._validate_model(schedule.phases[0])
            for step in trainer.train(
                self._iter_batches(signals),
                schedule.steps,
                label="pretraining tokens",
                get_progress=schedule.count_tokens_until,
            ):
                self._finish_step(step)
                if self.should_stop:
                    trainer.save_checkpoint()
                    self._log_message(f"stopped and saved at step {step:,}; the same command resumes the run")
                    raise SystemExit(128 + (signals[0] if signals else signal.SIGTERM))
        return time.monotonic() - self.start_time

    def _iter_batches(self, signals: list[int]) -> Iterator[list[MicroBatch]]:
        """Yield the micro-batches of each remaining step, right before the step is taken."""
        self.throughput.start()
        for step, batch in self.loader.iter_train_batches(self.trainer.step + 1):
            # All ranks stop after the same step, whichever of them received the signal.
            masked_count, signal_count = self.distributed.all_reduce([batch.masked_count, len(signals)])
            self.should_stop = signal_count > 0
            self._seed_dropout(step)
            batch_size = self.schedule.get_phase(step).batch_size
            yield [MicroBatch(inputs, masked_count, batch_size) for inputs in batch.micro_batches]
            self.throughput.start()

    def _seed_dropout(self, step: int) -> None:
        """Seed from the step and the rank, so that a checkpoint needs no generator state."""
        seed = derive_key(self.schedule.recipe.seed, "dropout", step, self.distributed.rank)
        torch.default_generator.manual_seed(seed)
        if self.engine.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        elif self.engine.device.type == "mps":
            torch.mps.manual_seed(seed)

    def _compute_loss(self, batch: MicroBatch) -> Tensor:
        """Return this micro-batch's contribution to the batch's mean masked-LM and next-sentence losses."""
        sums = self.engine.module(*self._move_to_device(batch.inputs))
        return torch.stack([sums[0] / max(1, batch.masked_count), sums[1] / batch.batch_size])

    def _move_to_device(self, tensors: list[Tensor]) -> list[Tensor]:
        device = self.engine.device
        return [tensor.to(device, non_blocking=device.type == "cuda") for tensor in tensors]

    def _finish_step(self, step: int) -> None:
        """Log, validate and export, if due. If nothing is due, this does not wait for the device."""
        trainer, schedule = self.trainer, self.schedule
        phase = schedule.get_phase(step)
        self.throughput.token_count += phase.step_tokens
        should_log, should_validate = schedule.should_log(step), schedule.should_validate(step)
        should_export = schedule.should_export(step)
        if not (should_log or should_validate or should_export or trainer.checkpoints.should_save(step)):
            return
        trainer.synchronize_losses()
        self.throughput.stop()

        if should_log:
            self._log_train_metrics(step, phase)
        if should_validate:
            self._validate_model(phase)
        if step < schedule.steps and schedule.get_phase(step + 1).seq_len != phase.seq_len:
            self._validate_model(schedule.get_phase(step + 1))  # the baseline at the next length
        if should_export or step == schedule.steps:
            trainer.validate_weights()
        if should_export:
            directory = get_export_directory(self.exporter.output_directory, step)
            self.distributed.run_on_main_process(lambda: self.exporter.export_model(directory, step))

    def _log_train_metrics(self, step: int, phase: PhasePlan) -> None:
        mlm_loss, nsp_loss = self.trainer.pop_mean_losses()
        tokens_per_second = self.throughput.pop_tokens_per_second()
        token_count = self.schedule.count_tokens_until(step)
        self._log_metrics(
            phase,
            loss=mlm_loss + nsp_loss,
            mlm_loss=mlm_loss,
            **({"nsp_loss": nsp_loss} if self.engine.loss_module.next_sentence else {}),
            learning_rate=self.schedule.get_learning_rate(step),
            tokens=token_count,
            tokens_per_second=round(tokens_per_second, 1),
            seconds_left=round((self.schedule.total_tokens - token_count) / tokens_per_second, 1),
        )

    def _validate_model(self, phase: PhasePlan) -> None:
        """Log the mean losses on held-out documents, at the sequence length of `phase`."""
        row_count = self.loader.count_validation_rows(phase)
        if not row_count:
            return
        loss_module = self.engine.loss_module.eval()
        sums = torch.zeros(2, device=self.engine.device)
        rank_masked_count = 0
        for batch in self.loader.iter_validation_batches(phase):
            with torch.no_grad():  # calling `forward` directly avoids compiling another graph
                sums += loss_module.forward(*self._move_to_device(batch.micro_batches[0]))
            rank_masked_count += batch.masked_count
        loss_module.train()

        mlm_sum, nsp_sum, masked_count = self.distributed.all_reduce([*sums.tolist(), rank_masked_count])
        mlm_loss = mlm_sum / max(1, masked_count)
        loss = mlm_loss + nsp_sum / row_count
        step = self.trainer.step
        if not isfinite(loss):
            raise self.trainer.create_divergence_error(f"the validation loss at step {step:,} is not finite")
        self._log_metrics(phase, validation_loss=loss, validation_mlm_loss=mlm_loss)
        self._log_message(f"step {step:,}, length {phase.seq_len}{self.trainer.format_latest_metrics()}")

    def _log_metrics(self, phase: PhasePlan, **metrics: float) -> None:
        self.trainer.log_metrics({"phase": phase.number, "seq_len": phase.seq_len, **metrics})

    def _log_message(self, text: str) -> None:
        if self.distributed.is_main_process:
            log_message(text)

    def _get_progress(self) -> State:
        return {"seconds": time.monotonic() - self.start_time, "unlogged": self.trainer.unlogged_losses}

    def _restore_progress(self, state: State) -> None:
        self.start_time = time.monotonic() - state["seconds"]
        self.trainer.unlogged_losses = list(state["unlogged"])


class _ThroughputMeter:
    """Measures tokens per second of training, excluding validation, exports and checkpoints."""

    def __init__(self) -> None:
        self.token_count = 0
        self._seconds = 0.0
        self._start_time: float | None = None

    def start(self) -> None:
        """Start the timer, unless it is running."""
        if self._start_time is None:
            self._start_time = time.monotonic()

    def stop(self) -> None:
        assert self._start_time is not None
        self._seconds += time.monotonic() - self._start_time
        self._start_time = None

    def pop_tokens_per_second(self) -> float:
        """Return the throughput since the last call."""
        tokens_per_second = self.token_count / self._seconds
        self.token_count, self._seconds = 0, 0.0
        return tokens_per_second


@contextmanager
def _defer_stop_signals() -> Iterator[list[int]]:
    """Yield a list that collects SIGTERM and SIGINT instead of raising. A launcher may send several."""
    received: list[int] = []
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGTERM, signal.SIGINT:
                previous_handler = signal.signal(number, lambda caught, _: received.append(caught))
                stack.callback(signal.signal, number, previous_handler)
        yield received
