"""Train the student's new embeddings, and optionally its layers, on a mix of objectives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.objectives.base import Objective, interleave
from vocabkit.models.encoder import Encoder
from vocabkit.training.checkpoints import CheckpointManager
from vocabkit.training.engine import OptimizerGroup, TorchEngine
from vocabkit.training.optimizers import create_adamw
from vocabkit.training.schedules import LinearSchedule
from vocabkit.training.trainer import Trainer

_MEANING_RATE_FACTOR = 1.5  # a meaning is further from the initial embedding than a distilled target is
_LAYER_WARMUP_RATIO = 0.05
_SQUARE_AVERAGE_DECAY = 0.99


def train_student(
    context: AdaptationContext, objectives: Sequence[Objective[Any]], checkpoints: CheckpointManager
) -> Tensor | None:
    """Take one step for each batch of `objectives`, resuming from `checkpoints`.

    Returns:
        `RowOptimizer.sensitivity`, or None if there was no batch.
    """
    recipe, student = context.recipe, context.student
    steps = interleave([[(objective, batch) for batch in objective.batches] for objective in objectives])
    if not steps:
        return None
    relative_rate = recipe.settings.learning_rate * (_MEANING_RATE_FACTOR if recipe.init == "meaning" else 1)
    schedule = LinearSchedule(relative_rate * float(student.embeddings.std()), len(steps))

    def compute_loss(step: tuple[Objective[Any], Any]) -> Tensor:
        objective, batch = step
        return objective.compute_loss(batch)

    def get_layer_learning_rate(step_index: int) -> float:
        progress = step_index / len(steps)
        return recipe.settings.layer_learning_rate * min(progress / _LAYER_WARMUP_RATIO, 1 - progress)

    with make_embeddings_trainable(student, context.new_tokens.ids) as embeddings:
        optimizer = RowOptimizer(embeddings, context.new_tokens.group_ids)
        groups = [OptimizerGroup(optimizer, schedule)]
        if recipe.trains_layers:
            weights = [weight.requires_grad_() for weight in get_layer_weights(student)]
            layer_optimizer = create_adamw(weights, weight_decay=0.0)
            groups.append(OptimizerGroup(layer_optimizer, get_layer_learning_rate, max_grad_norm=1.0))
        trainer = Trainer(
            compute_loss,
            TorchEngine(groups, student.device_config),
            checkpoints,
            extra_state={f"objective {index}": objective for index, objective in enumerate(objectives)},
        )
        for _ in trainer.train([[step] for step in steps[trainer.resume() :]], len(steps)):
            trainer.log_loss()
    student.requires_grad_(False)
    return optimizer.sensitivity


def get_layer_weights(encoder: Encoder) -> list[Tensor]:
    """Return all weights of `encoder` except its head and its token embeddings."""
    base_model = encoder.model.base_model
    return [
        weight for weight in base_model.parameters() if weight is not base_model.get_input_embeddings().weight
    ]


@contextmanager
def make_embeddings_trainable(encoder: Encoder, token_ids: list[int]) -> Iterator[Tensor]:
    """Yield a trainable copy of the embeddings of `token_ids`, which `encoder` uses during the block.

    No gradient reaches the other embeddings. The copy is written back if the block succeeds.
    """
    embeddings = encoder.embeddings
    trainable = embeddings[token_ids].requires_grad_()
    row_by_id = torch.full((len(embeddings),), -1, device=embeddings.device)
    row_by_id[token_ids] = torch.arange(len(token_ids), device=embeddings.device)

    def substitute_rows(_module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        if not token_ids:
            return output
        rows = row_by_id[inputs[0]]
        return torch.where(rows[..., None] >= 0, functional.embedding(rows.clamp(min=0), trainable), output)

    with encoder.model.get_input_embeddings().register_forward_hook(substitute_rows):
        yield trainable
    embeddings[token_ids] = trainable.detach()


@contextmanager
def set_precision(encoder: Encoder, precision: str, *, frozen: bool) -> Iterator[None]:
    """Run `encoder` in `precision` for the block.

    If the layers are `frozen`, they are cast to bf16 once instead of by autocast in every pass.
    """
    originals = []
    if frozen and precision == "bf16":
        layers = [module for module in encoder.model.base_model.modules() if isinstance(module, nn.Linear)]
        originals = [(layer.weight, layer.weight.data) for layer in layers]
    for weight, original in originals:
        weight.data = original.bfloat16()
    previous_precision, encoder.precision = encoder.precision, precision
    # On a CPU, the backward pass of fused attention in bf16 takes a third of a step.
    is_fused_slow = encoder.device.type == "cpu" and precision == "bf16"
    try:
        with sdpa_kernel(SDPBackend.MATH) if is_fused_slow else nullcontext():
            yield
    finally:
        encoder.precision = previous_precision
        for weight, original in originals:
            weight.data = original


class RowOptimizer(torch.optim.Optimizer):
    """RMSprop with one scale and one step count per row, so that a rare token's few steps have full size.

    Args:
        embeddings: The rows to optimize. A batch has gradients for only a few of them.
        group_ids: The group of each row. A group's rows also take a common step on their summed gradient.
    """

    def __init__(self, embeddings: Tensor, group_ids: Sequence[int]) -> None:
        super().__init__([embeddings], {"lr": 0.0})
        self._embeddings = embeddings
        self._group_ids = torch.tensor(group_ids, dtype=torch.long, device=embeddings.device)
        self._is_grouped = self._group_ids.bincount()[self._group_ids] > 1
        row_count, width = embeddings.shape
        # The stored keys "own" and "shared" hold the square averages and step counts of rows and of groups.
        shapes = {"own": (2, row_count, 1), "shared": (2, row_count, 1), "sensitivity": (width, width)}
        self.state[embeddings] = {key: embeddings.new_zeros(shape) for key, shape in shapes.items()}

    @property
    def sensitivity(self) -> Tensor:
        """The sum of the outer products of all updates: how much each direction affects the loss."""
        matrix: Tensor = self.state[self._embeddings]["sensitivity"]
        return matrix

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        gradients, learning_rate = self._embeddings.grad, self.param_groups[0]["lr"]
        assert gradients is not None
        rows = gradients.any(dim=1).nonzero()[:, 0]
        directions = self._normalize_gradients("own", rows, gradients[rows])
        self._embeddings[rows] -= learning_rate * directions
        self.sensitivity.addmm_(directions.T, directions)

        rows = rows[self._is_grouped[rows]]
        groups, group_indices = self._group_ids[rows].unique(return_inverse=True)
        group_gradients = gradients.new_zeros(len(groups), gradients.shape[1])
        group_gradients.index_add_(0, group_indices, gradients[rows])
        directions = self._normalize_gradients("shared", groups, group_gradients)
        is_member = torch.isin(self._group_ids, groups)
        member_groups = torch.searchsorted(groups, self._group_ids[is_member])
        self._embeddings[is_member] -= learning_rate * directions[member_groups]

    def _normalize_gradients(self, key: str, indices: Tensor, gradients: Tensor) -> Tensor:
        """Update the state `key` at `indices`, and divide `gradients` by their bias-corrected scales."""
        square_averages, step_counts = self.state[self._embeddings][key]
        step_counts[indices] += 1
        squares = gradients.square().mean(1, keepdim=True)
        square_averages[indices] = square_averages[indices].lerp(squares, 1 - _SQUARE_AVERAGE_DECAY)
        scales: Tensor = (
            square_averages[indices] / (1 - _SQUARE_AVERAGE_DECAY ** step_counts[indices])
        ).sqrt()
        return gradients / scales.clamp(min=1e-20)
