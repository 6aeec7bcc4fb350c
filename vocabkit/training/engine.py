"""Engines, which run the backward pass and the optimizer step for `Trainer`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vocabkit.models.device import DeviceConfig
from vocabkit.training.checkpoints import State, Stateful
from vocabkit.training.schedules import LearningRateSchedule


class Engine(ABC):
    """The base of all engines.

    Attributes:
        parameters: The tensors that the engine updates.
        scaler: Scales the loss in fp16, and does nothing in any other precision.
    """

    def __init__(self, parameters: Sequence[Tensor], device_config: DeviceConfig) -> None:
        self.parameters = parameters
        self.device = device_config.device
        self.scaler = device_config.create_grad_scaler()

    def backward(self, loss: Tensor, *, is_last: bool) -> None:
        """Accumulate the gradient of one micro-batch. `is_last` marks the last one before `step`."""
        self.scaler.scale(loss).backward()

    @abstractmethod
    def step(self, step_index: int) -> None:
        """Update the parameters at the learning rate of the zero-based `step_index`, and clear gradients."""

    @abstractmethod
    def get_checkpoint_state(self) -> dict[str, Stateful]:
        """Return the objects that a checkpoint must hold for this engine, by their stored names."""


@dataclass(frozen=True)
class OptimizerGroup:
    """An optimizer with its schedule and gradient clipping.

    Attributes:
        optimizer: Any torch optimizer. A parameter group's `rate_factor` key multiplies its learning rate.
        schedule: The learning rate of each step.
        max_grad_norm: The norm to which this optimizer's gradients are clipped. None or 0 disables it.
    """

    optimizer: torch.optim.Optimizer
    schedule: LearningRateSchedule
    max_grad_norm: float | None = None

    @property
    def parameters(self) -> list[Tensor]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def has_gradients(self) -> bool:
        return any(parameter.grad is not None for parameter in self.parameters)

    def step(self, step_index: int, scaler: torch.amp.GradScaler) -> None:
        """Clip the gradients, apply them and clear them."""
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule(step_index) * group.get("rate_factor", 1.0)
        if self.max_grad_norm:
            parameters = self.parameters
            scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm, foreach=not parameters[0].is_mps)
        scaler.step(self.optimizer)
        self.optimizer.zero_grad()

    def state_dict(self) -> State:
        weights = [parameter.detach() for parameter in self.parameters]
        return {"weights": weights, "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: State) -> None:
        for parameter, value in zip(self.parameters, state["weights"], strict=True):
            parameter.data.copy_(value)
        self.optimizer.load_state_dict(state["optimizer"])


class TorchEngine(Engine):
    """Steps independent optimizers in one process. An optimizer without gradients is skipped."""

    def __init__(self, groups: Sequence[OptimizerGroup], device_config: DeviceConfig) -> None:
        super().__init__([parameter for group in groups for parameter in group.parameters], device_config)
        self.groups = groups

    def step(self, step_index: int) -> None:
        active_groups = [group for group in self.groups if group.has_gradients()]
        for group in active_groups:
            group.step(step_index, self.scaler)
        if active_groups:
            self.scaler.update()

    def get_checkpoint_state(self) -> dict[str, Stateful]:
        state: dict[str, Stateful] = {f"update {index}": group for index, group in enumerate(self.groups)}
        state["randomness"] = _RngState(self.device, self.scaler)
        return state


@dataclass(frozen=True)
class _RngState:
    """The generators that dropout uses, stored together with the loss scale."""

    device: torch.device
    scaler: torch.amp.GradScaler

    def state_dict(self) -> State:
        return {
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state() if self.device.type == "cuda" else None,
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        torch.set_rng_state(state["random"])
        if self.device.type == "cuda" and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
