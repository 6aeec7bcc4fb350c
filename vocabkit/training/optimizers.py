"""Optimizer constructors: AdamW and Muon."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from vocabkit.models.device import DeviceConfig


def create_adamw(
    parameters: Iterable[Tensor] | Iterable[dict[str, Any]], *, weight_decay: float, **options: Any
) -> torch.optim.AdamW:
    """Create a fused AdamW. As in BERT, biases and layer norms get no weight decay.

    Args:
        parameters: Tensors or parameter groups. Each group is split into one of matrices and one of
            vectors, which both keep the group's other keys.
        weight_decay: The weight decay of the matrices.
        **options: Passed to `torch.optim.AdamW`.

    >>> optimizer = create_adamw(torch.nn.Linear(2, 2).parameters(), weight_decay=0.01)
    >>> [group["weight_decay"] for group in optimizer.param_groups]
    [0.01, 0.0]
    """
    groups: list[Any] = list(parameters)
    if not isinstance(groups[0], dict):
        groups = [{"params": groups}]
    split_groups = []
    for group in groups:
        matrices = [parameter for parameter in group["params"] if parameter.ndim > 1]
        vectors = [parameter for parameter in group["params"] if parameter.ndim <= 1]
        if matrices:
            split_groups.append({**group, "params": matrices, "weight_decay": weight_decay})
        if vectors:
            split_groups.append({**group, "params": vectors, "weight_decay": 0.0})
    return torch.optim.AdamW(split_groups, fused=True, **options)


def create_muon(
    matrices: Sequence[Tensor], weight_decay: float, device_config: DeviceConfig
) -> torch.optim.Muon:
    """Create Muon, which orthogonalizes each matrix's momentum and scales it to the size of AdamW's update.

    Returns:
        torch's optimizer on a GPU that runs in bf16, and `Float32Muon` elsewhere.
    """
    has_fast_bf16 = device_config.device.type == "cuda" and device_config.precision == "bf16"
    optimizer_class = torch.optim.Muon if has_fast_bf16 else Float32Muon
    return optimizer_class(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")


class Float32Muon(torch.optim.Muon):
    """Muon in float32. torch's implementation iterates in bf16, which most CPUs emulate.

    A 128 by 512 matrix takes 6 ms here. torch's takes 17 ms with oneDNN's kernels, and 120 ms without them.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            learning_rate, momentum = group["lr"], group["momentum"]
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                state["momentum_buffer"].lerp_(matrix.grad, 1 - momentum)
                update = _orthogonalize_matrix(matrix.grad.lerp(state["momentum_buffer"], momentum), group)
                matrix.mul_(1 - learning_rate * group["weight_decay"])
                matrix.sub_(update, alpha=learning_rate * 0.2 * max(matrix.shape) ** 0.5)


def _orthogonalize_matrix(update: Tensor, group: dict[str, Any]) -> Tensor:
    """Run the Newton-Schulz iteration on the orientation of `update` that has the smaller Gram matrix."""
    a, b, c = group["ns_coefficients"]
    is_tall = update.shape[0] > update.shape[1]
    wide: Tensor = (update.T if is_tall else update) / update.norm().clamp_min(group["eps"])
    for _ in range(group["ns_steps"]):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide.T if is_tall else wide
