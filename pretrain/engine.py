"""The pretraining engine for one process, which `DeepSpeedEngine` extends."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from vocabkit.pretrain.checkpoints import OPTIMIZER, WEIGHTS
from vocabkit.pretrain.loss import PretrainingLoss
from vocabkit.pretrain.schedule import Schedule
from vocabkit.training.checkpoints import State, Stateful, StateHooks
from vocabkit.training.engine import Engine
from vocabkit.training.optimizers import create_adamw, create_muon

ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")
MUON_MOMENT = "momentum_buffer"
# The keys of the optimizer state that belong to no parameter.
_ADAM_STEPS = "adam_steps"
_LOSS_SCALE = "loss_scale"


class PretrainingEngine(Engine):
    """AdamW for all parameters, or Muon for the hidden matrices and AdamW for the rest.

    Both optimizers are clipped by one norm. Their state is stored as whole tensors under parameter names.

    Attributes:
        loss_module: The model with its loss.
        module: What a training batch is passed to: `loss_module`, or DeepSpeed's wrapper of it.
    """

    def __init__(self, loss_module: PretrainingLoss, schedule: Schedule) -> None:
        self.named_parameters = {
            name: parameter for name, parameter in loss_module.named_parameters() if parameter.requires_grad
        }
        super().__init__(list(self.named_parameters.values()), loss_module.device_config)
        self.loss_module = loss_module
        self.module: Any = loss_module
        self.schedule = schedule
        self.recipe = recipe = schedule.recipe

        self.muon_matrices = loss_module.get_hidden_matrices() if recipe.optimizer == "muon" else set()
        matrices = [parameter for parameter in self.parameters if parameter in self.muon_matrices]
        new_embeddings = list(loss_module.new_rows.parameters()) if loss_module.new_rows else []
        separate_parameters = {*matrices, *new_embeddings}
        others = [parameter for parameter in self.parameters if parameter not in separate_parameters]
        self.adam = create_adamw(
            [{"params": others, "is_new": False}, {"params": new_embeddings, "is_new": True}],
            weight_decay=recipe.weight_decay,
            betas=recipe.adam_betas,
            eps=recipe.adam_epsilon,
        )
        self.muon = (
            create_muon(matrices, recipe.weight_decay, loss_module.device_config) if matrices else None
        )
        self._initialize_optimizers()

    def step(self, step_index: int) -> None:
        learning_rate = self.schedule.get_learning_rate(step_index + 1)
        base_rate = 0.0 if self.schedule.get_phase(step_index + 1).new_tokens_only else learning_rate
        new_token_rate = learning_rate * self.recipe.new_token_lr_scale * self.loss_module.new_token_lr_ratio
        for group in self.adam.param_groups:
            group["lr"] = new_token_rate if group["is_new"] else base_rate
        if self.muon:
            self.muon.param_groups[0]["lr"] = base_rate * self.recipe.muon_lr_scale
        self._apply_gradients()

    def get_checkpoint_state(self) -> dict[str, Stateful]:
        return {
            WEIGHTS: StateHooks(self.named_parameters.copy, self._load_weights),
            OPTIMIZER: StateHooks(self._get_optimizer_state, self._load_optimizer_state),
        }

    def close(self) -> None:
        """Release global state, so that another run can follow in this process."""

    def _initialize_optimizers(self) -> None:
        """Allocate the optimizers' state before their first step, so that a checkpoint can be copied in."""
        for group in self.adam.param_groups:
            for parameter in group["params"]:
                moments = {moment: torch.zeros_like(parameter) for moment in ADAM_MOMENTS}
                self.adam.state[parameter] = {"step": parameter.new_zeros(()), **moments}
        if self.muon:
            for matrix in self.muon_matrices:
                self.muon.state[matrix] = {MUON_MOMENT: torch.zeros_like(matrix)}

    def _apply_gradients(self) -> None:
        optimizers = [self.adam, self.muon] if self.muon else [self.adam]
        for optimizer in optimizers:
            self.scaler.unscale_(optimizer)
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = compute_gradient_norm(gradients)
        if self.recipe.max_grad_norm:
            nn.utils.clip_grads_with_norm_(self.parameters, self.recipe.max_grad_norm, norm)
        # In fp16, an overflow skips the step of both optimizers and lowers the loss scale.
        if not self.scaler.is_enabled() or norm.isfinite():
            for optimizer in optimizers:
                optimizer.step()
        self.scaler.update()
        self.loss_module.zero_grad()

    def _load_weights(self, state: State) -> None:
        with torch.no_grad():
            for name, parameter in self.named_parameters.items():
                parameter.copy_(state[name])

    def _get_optimizer_state(self) -> State:
        return dict(self._iter_optimizer_state())

    def _iter_optimizer_state(self) -> Iterator[tuple[str, Tensor]]:
        yield _ADAM_STEPS, next(iter(self.adam.state.values()))["step"]
        if scaler_state := self.scaler.state_dict():
            yield _LOSS_SCALE, torch.tensor([scaler_state["scale"], scaler_state["_growth_tracker"]])
        for key, parameter, moment in self._iter_moments():
            yield key, self._get_moment(parameter, moment)

    def _load_optimizer_state(self, state: State) -> None:
        for parameter_state in self.adam.state.values():
            parameter_state["step"].copy_(state[_ADAM_STEPS])
        if _LOSS_SCALE in state:  # the precision may have changed since the checkpoint
            scale, growth_tracker = state[_LOSS_SCALE].tolist()
            changes = {"scale": scale, "_growth_tracker": int(growth_tracker)}
            self.scaler.load_state_dict(self.scaler.state_dict() | changes)
        for key, parameter, moment in self._iter_moments():
            self._set_moment(parameter, moment, state[key].to(parameter.device))

    def _iter_moments(self) -> Iterator[tuple[str, nn.Parameter, str]]:
        """Yield `(stored key, parameter, moment name)` for each moment tensor."""
        for name, parameter in self.named_parameters.items():
            for moment in (MUON_MOMENT,) if parameter in self.muon_matrices else ADAM_MOMENTS:
                yield f"{moment}.{name}", parameter, moment

    def _get_moment(self, parameter: nn.Parameter, moment: str) -> Any:
        optimizer = self.muon if self.muon and moment == MUON_MOMENT else self.adam
        return optimizer.state[parameter][moment]

    def _set_moment(self, parameter: nn.Parameter, moment: str, value: Tensor) -> None:
        self._get_moment(parameter, moment).copy_(value)


def compute_gradient_norm(gradients: list[Tensor]) -> Tensor:
    """Return the total L2 norm.

    On a CPU it is summed row by row. torch's norm of a whole embedding table is wrong in the fourth digit
    there, and would differ from ZeRO's.
    """
    if not gradients[0].is_cpu:
        return nn.utils.get_total_norm(gradients)
    row_norms = torch.cat([torch.linalg.vector_norm(gradient, dim=-1).flatten() for gradient in gradients])
    return row_norms.double().square().sum().sqrt().float()
