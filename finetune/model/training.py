"""The default `Estimator`: one network, trained with `Trainer` on each chain stage and then on the task."""

import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec.structs import asdict
from torch import Tensor, nn

from vocabkit.batching import batch_by_length
from vocabkit.finetune.data.examples import group_by
from vocabkit.finetune.data.splits import Splits
from vocabkit.finetune.model.networks import CompAggr, EncoderWithHead, TaskNetwork
from vocabkit.finetune.model.tokenization import EncodedExample
from vocabkit.finetune.prediction import FitInputs
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.sources import ChainStage, NamedInputs, Sources, fingerprint_model, get_stage_settings
from vocabkit.finetune.tasks.base import Task
from vocabkit.io.jobs import Job, find_job, open_job
from vocabkit.io.manifests import OutputLayout, fingerprint
from vocabkit.io.paths import as_path, remove_path
from vocabkit.io.text import StrPath
from vocabkit.models.device import seed_torch, select_device
from vocabkit.progress import log_message
from vocabkit.settings import get_fingerprint_settings
from vocabkit.training.checkpoints import CheckpointManager, FileStore, State
from vocabkit.training.engine import OptimizerGroup, TorchEngine
from vocabkit.training.optimizers import create_adamw
from vocabkit.training.schedules import LearningRateSchedule, LinearSchedule
from vocabkit.training.trackers import open_metric_loggers, require_tracker
from vocabkit.training.trainer import Trainer

_STAGE_LAYOUT = OutputLayout("link", working_files="scratch/.*", resumable_files="scratch/.+")

POOL_BATCHES = 50  # examples are sorted by length within pools of this many batches, which stay well mixed


def get_extra_inputs(sources: Sources) -> NamedInputs:
    require_tracker(sources.settings.report_to)  # this function is called before the job is opened
    return {}


def fit(inputs: FitInputs) -> tuple[TaskNetwork, dict[str, Any]]:
    task, settings = inputs.sources.task, inputs.sources.settings
    model, stage_metrics = _train_chain(inputs)
    scratch_directory = inputs.scratch_directory  # its parent is the job's working directory
    network, metrics = _train_on_splits(
        task, model, inputs.splits, settings, scratch_directory, task.name, scratch_directory.parent
    )
    text_columns = task.data_format.text_columns
    if text_columns.pairs and text_columns.singles:
        metrics["texts"] = len(inputs.splits.train[0].texts)  # per example, which `predict` must match
    if stage_metrics:
        metrics["chain"] = stage_metrics
    return network, metrics


def load(
    task: Task, directory: StrPath, settings: FinetuneSettings, labels: Sequence[str] = ()
) -> TaskNetwork:
    """Load a network with an output for each of `labels`. Without them, the saved head is kept."""
    network_class = CompAggr if settings.architecture == "compaggr" else EncoderWithHead
    return network_class(task, directory, settings, labels).to(select_device())


def _train_chain(inputs: FitInputs) -> tuple[str, list[dict[str, Any]]]:
    """Train or reuse each stage. Return the model to continue from, and each stage's metrics."""
    sources, model = inputs.sources, str(inputs.sources.model)
    if not inputs.stages:
        return model, []
    settings, encoding = get_stage_settings(sources.settings), sources.encoding
    cache = as_path(sources.settings.chain_cache or inputs.output_directory.resolve().parent / "chain-links")
    legacy_model_id = sources.compute_fingerprints()[
        "model"
    ]  # how release 0.1 identified a stage's initial model
    stage_metrics = []
    for stage in inputs.stages:
        # A stage is identified by all its inputs, so chains with a common prefix share their stages.
        job_inputs = {"start": legacy_model_id, "task": stage.task.name, "data": stage.compute_fingerprint()}
        candidates = sorted(cache.glob("*"))
        directory = find_job(candidates, _STAGE_LAYOUT.kind, settings, job_inputs, encoding=encoding)
        if directory is None:
            job_inputs["start"] = fingerprint_model(model)
            directory = find_job(candidates, _STAGE_LAYOUT.kind, settings, job_inputs, encoding=encoding)
        if directory is None:
            directory = cache / fingerprint([job_inputs, get_fingerprint_settings(settings), encoding])
        with open_job(directory, _STAGE_LAYOUT, settings, job_inputs, encoding=encoding) as job:
            if job.finished:
                log_message(f"stage {stage.name}: already trained, in {directory}")
                metrics = {**job.finished.results, "reused": True}
            else:
                metrics = {**_train_stage(stage, model, settings, job), "reused": False}
        stage_metrics.append(
            {"data": stage.name, "folder": str(directory), "left_out": stage.excluded_count, **metrics}
        )
        model, legacy_model_id = str(directory / "model"), directory.name
    return model, stage_metrics


def _train_stage(stage: ChainStage, model: str, settings: FinetuneSettings, job: Job) -> dict[str, Any]:
    scratch = job.directory / "scratch"
    network, metrics = _train_on_splits(stage.task, model, stage.splits, settings, scratch, stage.name)
    with job.replace_subdirectory("model") as model_directory:
        network.save(model_directory)
    remove_path(scratch)
    job.finish(metrics)
    return metrics


def _train_on_splits(
    task: Task,
    model: str,
    splits: Splits,
    settings: FinetuneSettings,
    scratch_directory: Path,
    name: str,
    log_directory: Path | None = None,
) -> tuple[TaskNetwork, dict[str, Any]]:
    dev = [example for example in splits.dev if example.label is not None]
    with seed_torch(settings.seed):
        network = load(task, model, settings, task.labels.get_output_labels(splits.train + dev))
        encoded_train, truncated = network.encode_examples(splits.train)
        encoded_dev = network.encode_examples(dev)[0] if settings.early_stopping else []
        with network.prepare_training(encoded_train):
            training_metrics = train_network(
                network,
                encoded_train,
                encoded_dev,
                scratch_directory,
                f"fine-tuning on {name}",
                log_directory,
            )
    metrics = {"examples": len(splits.train), "cut_share": truncated.total / len(splits.train)}
    if settings.max_words:
        metrics["overflow_share"] = truncated.by_max_length / len(splits.train)
    return network, metrics | training_metrics


class History(msgspec.Struct):
    """The losses so far, and the weights with the lowest dev loss. Checkpoints store these field names."""

    step: int = 0
    epoch_losses: list[float] = []
    dev_losses: list[float] = []
    best_step: int = 0
    best_weights: list[Tensor] = []

    def record_train_loss(self, loss: float, steps_per_epoch: int) -> None:
        """Count a step, and update the running mean of its epoch."""
        previous_count = self.step % steps_per_epoch
        if previous_count == 0:
            self.epoch_losses.append(0.0)
        self.epoch_losses[-1] += (loss - self.epoch_losses[-1]) / (previous_count + 1)
        self.step += 1

    def record_dev_loss(self, loss: float, parameters: list[Tensor]) -> int:
        """Copy `parameters` if `loss` is the lowest, and count the evaluations since the lowest."""
        self.dev_losses.append(loss)
        evaluations_since_best = len(self.dev_losses) - 1 - self.dev_losses.index(min(self.dev_losses))
        if evaluations_since_best == 0:
            self.best_step = self.step
            self.best_weights = [parameter.detach().to("cpu", copy=True) for parameter in parameters]
        return evaluations_since_best

    def state_dict(self) -> State:
        return asdict(self)

    def load_state_dict(self, state: State) -> None:
        for name, value in state.items():
            setattr(self, name, value)


class EmbeddingSubset:
    """Reduces a model's word embeddings to `token_ids`, until `restore_table` is called.

    A task's text uses a fraction of the vocabulary, and in a small model the rest is most of the weights.
    AdamW only applies weight decay to an embedding without a gradient, and that can be done at the end.
    """

    def __init__(self, model: Any, token_ids: Iterable[int]) -> None:
        self.weight: Tensor = model.get_input_embeddings().weight
        self._full_table = self.weight.data
        self._padding_indices = {
            module: module.padding_idx
            for module in model.modules()
            if isinstance(module, nn.Embedding) and module.weight is self.weight
        }
        padding_ids = [index for index in self._padding_indices.values() if index is not None]
        used_ids = sorted({*token_ids, model.config.pad_token_id or 0, *padding_ids})
        self._used_ids = torch.tensor(used_ids, device=self.weight.device)
        new_ids = torch.full((len(self._full_table),), -1, device=self.weight.device)
        new_ids[self._used_ids] = torch.arange(len(used_ids), device=self.weight.device)

        self.weight.data = self._full_table[self._used_ids]
        self._hooks = []
        for module in self._padding_indices:
            self._hooks.append(module.register_forward_pre_hook(lambda _, inputs: new_ids[inputs[0]]))
            if module.padding_idx is not None:
                module.padding_idx = int(new_ids[module.padding_idx])

    def restore_table(self, decay_factor: float) -> None:
        """Merge the trained rows into the full table, whose other rows are multiplied by `decay_factor`."""
        self._full_table.mul_(decay_factor)[self._used_ids] = self.weight.data
        self.weight.grad, self.weight.data = None, self._full_table
        for module, padding_index in self._padding_indices.items():
            module.padding_idx = padding_index
        for hook in self._hooks:
            hook.remove()


def train_network(
    network: TaskNetwork,
    train: list[EncodedExample],
    dev: list[EncodedExample],
    scratch_directory: Path,
    label: str,
    log_directory: Path | None = None,
) -> dict[str, Any]:
    """Train `network` in place, and return training metrics.

    `dev` is used only for early stopping. Losses are logged only if there is a `log_directory`.
    """
    settings = network.settings
    steps_per_epoch = math.ceil(len(train) / settings.batch_size)
    epochs = max(settings.epochs, math.ceil((settings.min_steps or 0) / steps_per_epoch))
    total_steps = steps_per_epoch * epochs
    subset = None
    if network.model.get_input_embeddings().weight.requires_grad:
        sequences = (sequence for example in (*train, *dev) for sequence in example.sequences)
        subset = EmbeddingSubset(
            network.model, {token_id for sequence in sequences for token_id in sequence.ids}
        )
    parameters: list[Tensor] = [parameter for parameter in network.parameters() if parameter.requires_grad]
    rate_factors, history = _compute_rate_factors(network, parameters), History()
    schedule, weight_decay = _create_schedule(settings, total_steps), settings.weight_decay or 0.0
    parameters_by_factor = group_by(parameters, rate_factors.__getitem__)
    groups = [{"params": group, "rate_factor": factor} for factor, group in parameters_by_factor.items()]
    optimizer = create_adamw(groups, weight_decay=weight_decay)
    optimizer_group = OptimizerGroup(optimizer, schedule, settings.clip_norm)
    store = FileStore(
        scratch_directory / "checkpoint.pt", partial(_migrate_version_1, parameters, optimizer_group)
    )
    trainer: Trainer[list[EncodedExample]] = Trainer(
        lambda batch: network.compute_loss(network.train().compute_logits(batch), batch),
        TorchEngine([optimizer_group], network.device_config),
        CheckpointManager(store, interval_seconds=settings.checkpoint_seconds),
        extra_state={"history": history},
    )

    batches = iter_batches(sorted(train), settings.batch_size, epochs, settings.seed)
    remaining_batches = islice(batches, trainer.resume(), None)
    with ExitStack() as stack:
        if log_directory:
            loggers = open_metric_loggers(log_directory, trainer.step, settings.report_to, settings)
            trainer.metric_loggers += stack.enter_context(loggers)
        for step in trainer.train(([batch] for batch in remaining_batches), total_steps, label=label):
            history.record_train_loss(trainer.log_loss(), steps_per_epoch)
            # True `evaluations_per_epoch` times in an epoch, at even intervals.
            is_due = step * settings.evaluations_per_epoch % steps_per_epoch < settings.evaluations_per_epoch
            if settings.early_stopping and is_due:
                dev_loss = network.compute_loss(network.predict_logits(dev, "dev loss"), dev).item()
                trainer.log_metrics({"validation_loss": dev_loss})
                if history.record_dev_loss(dev_loss, parameters) >= settings.patience:
                    break

    final_step = history.best_step or history.step
    for parameter, best_weight in zip(parameters, history.best_weights, strict=False):
        parameter.data.copy_(best_weight)
    if subset:
        decay = rate_factors[subset.weight] * weight_decay
        subset.restore_table(math.prod(1 - schedule(index) * decay for index in range(final_step)))
    metrics: dict[str, Any] = {
        "steps": history.step,
        "planned_steps": total_steps,
        "epoch_losses": history.epoch_losses,
    }
    if settings.early_stopping:
        metrics |= {"kept_step": final_step, "dev_losses": history.dev_losses}
    return metrics


def iter_batches(
    examples: list[EncodedExample], batch_size: int, epochs: int, seed: int
) -> Iterator[list[EncodedExample]]:
    """Yield batches of similar length. `seed` fixes their order, which a resumed run relies on."""
    for epoch in range(epochs):
        rng = random.Random(f"{seed} {epoch}")
        batches = []
        for pool in batched(rng.sample(examples, len(examples)), batch_size * POOL_BATCHES):
            negated_lengths = [-example.length for example in pool]  # shortest first
            for indices in batch_by_length(negated_lengths, rows=batch_size):
                batches.append([pool[index] for index in indices])
        rng.shuffle(batches)
        yield from batches


def _compute_rate_factors(network: TaskNetwork, parameters: list[Tensor]) -> dict[Tensor, float]:
    """Give lower layers lower learning rates, which stabilizes training on few examples."""
    layer_indices: dict[Tensor, int] = {}
    layer_index = -1  # the embeddings precede the first numbered layer
    for name, parameter in network.model.base_model.named_parameters():
        if match := re.search(r"\.(\d+)\.", name):
            layer_index = int(match[1])
        layer_indices[parameter] = layer_index
    decay, top_index = network.settings.layer_decay or 1.0, max(layer_indices.values())
    head_factor = network.settings.head_rate_factor or 1.0
    layer_factors = {parameter: decay ** (top_index - index) for parameter, index in layer_indices.items()}
    return {parameter: layer_factors.get(parameter, head_factor) for parameter in parameters}


def _create_schedule(settings: FinetuneSettings, total_steps: int) -> LearningRateSchedule:
    peak = settings.learning_rate or 0.0
    if settings.schedule == "constant":
        return lambda _: peak
    return LinearSchedule(peak, total_steps, warmup_steps=int(settings.warmup_share * total_steps))


def _migrate_version_1(parameters: list[Tensor], optimizer_group: OptimizerGroup, saved: State) -> State:
    """Convert a checkpoint that has the weights in the network's order, and not in the optimizer's."""
    if [weight.shape for weight in saved["weights"]] != [parameter.shape for parameter in parameters]:
        raise ValueError("its weights have other shapes, so its examples or labels were read differently")
    saved_weights = dict(zip(parameters, saved["weights"], strict=True))
    weights = [saved_weights[parameter] for parameter in optimizer_group.parameters]
    parts = {
        "update 0": {"weights": weights, "optimizer": saved["optimizer"]},
        "randomness": {name: saved.get(name) for name in ("random", "cuda_random", "scaler")},
        "history": saved["state"],
    }
    return {"format_version": 2, "step": saved["state"]["step"], "parts": parts}
