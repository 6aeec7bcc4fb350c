"""The engine for several ranks: DeepSpeed with ZeRO stage 0 to 2, around the same optimizers."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.pretrain.engine import PretrainingEngine
from vocabkit.pretrain.loss import PretrainingLoss
from vocabkit.pretrain.schedule import Schedule
from vocabkit.training.checkpoints import State
from vocabkit.training.distributed import DistributedContext

# DeepSpeed logs to whichever stream is stdout at import, and stdout is reserved for results.
with redirect_stdout(sys.stderr):
    import deepspeed

MAX_BUCKET_SIZE = 50_000_000  # gradient elements in one reduction; DeepSpeed's default reserves 2 GB


class DeepSpeedEngine(PretrainingEngine):
    """Sums the ranks' gradients. Under ZeRO 1 and 2, each rank updates only its partition of the weights.

    Args:
        loss_module: The model with its loss.
        schedule: The recipe and its learning rates.
        distributed: This process's rank.
        options: DeepSpeed's config, from `merge_deepspeed_config`.

    Raises:
        VocabkitError: DeepSpeed rejects `options`.
    """

    def __init__(
        self,
        loss_module: PretrainingLoss,
        schedule: Schedule,
        distributed: DistributedContext,
        options: dict[str, Any],
    ) -> None:
        self.distributed = distributed
        self.options = options
        self.is_partitioned = options["zero_optimization"]["stage"] > 0
        super().__init__(loss_module, schedule)

    def backward(self, loss: Tensor, *, is_last: bool) -> None:
        self.module.set_gradient_accumulation_boundary(is_last)
        # DeepSpeed averages over the ranks, but each rank's loss is already divided by the whole batch.
        self.module.backward(self.scaler.scale(loss * self.distributed.world_size))

    def close(self) -> None:
        self.module.destroy()
        # DeepSpeed caches its process groups, which are destroyed when this run ends.
        deepspeed.utils.groups._WORLD_GROUP = None
        deepspeed.comm.comm.cdb = None

    def _initialize_optimizers(self) -> None:
        deepspeed.utils.logger.setLevel(logging.ERROR)
        _select_accelerator(self.device.type)
        # DeepSpeed's own copy of this group would time out after half an hour, not `timeout_seconds`.
        deepspeed.utils.groups._WORLD_GROUP = torch.distributed.group.WORLD
        # DeepSpeed reads these variables, which neither `srun` nor a single process sets.
        local_rank = os.environ.get("LOCAL_RANK", 0) if self.device.index is None else self.device.index
        variables = {
            "RANK": str(self.distributed.rank),
            "WORLD_SIZE": str(self.distributed.world_size),
            "LOCAL_RANK": str(local_rank),
        }
        config = self._build_config()
        try:
            with patch.dict(os.environ, variables), _disable_op_probe(), redirect_stdout(sys.stderr):
                self.module, *_ = deepspeed.initialize(model=self.module, optimizer=self.adam, config=config)
        except (ValueError, AssertionError, TypeError) as error:
            reason = " ".join(str(error).split()) or summarize_error(error)
            raise VocabkitError(f"{self.recipe.deepspeed_config or 'DeepSpeed'}: {reason}") from None
        super()._initialize_optimizers()  # AdamW's parameters are now this rank's partitions
        if self.is_partitioned:
            # Otherwise ZeRO links moments to parameters at a time when only its first group has any.
            self.module.optimizer._lazy_init_hp_params_optimizer_state()

    def _build_config(self) -> dict[str, Any]:
        bucket_size = min(MAX_BUCKET_SIZE, sum(parameter.numel() for parameter in self.parameters))
        return {
            # The throughput timer would synchronize with the device at every micro-batch.
            "timers": {"throughput": {"enabled": False}},
            **self.options,
            "zero_optimization": {"reduce_bucket_size": bucket_size, **self.options["zero_optimization"]},
            "zero_force_ds_cpu_optimizer": False,
            "gradient_clipping": self.recipe.max_grad_norm if self.is_partitioned else 0,
            # Required but unused: batch sizes differ by phase, so `backward` marks the end of each step.
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": 1,
        }

    def _apply_gradients(self) -> None:
        if not self.is_partitioned:
            # Every rank has the whole gradient, and clips and steps as a single process does.
            # That clears the gradients, so DeepSpeed's step only updates its counters.
            super()._apply_gradients()
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's, about DeepSpeed
            self.module.step()

    def _load_weights(self, state: State) -> None:
        super()._load_weights(state)
        if self.is_partitioned:  # ZeRO updates its own master copy of this rank's partition
            self.module.optimizer.refresh_fp32_params()

    def _get_optimizer_state(self) -> State:
        """Gather the moments on every rank, one at a time. Only rank 0 retains them."""
        is_main_process = self.distributed.is_main_process
        return {key: value.cpu() for key, value in self._iter_optimizer_state() if is_main_process}

    def _get_moment(self, parameter: nn.Parameter, moment: str) -> Any:
        if self.is_partitioned:
            return deepspeed.utils.safe_get_full_optimizer_state(parameter, moment)
        return super()._get_moment(parameter, moment)

    def _set_moment(self, parameter: nn.Parameter, moment: str, value: Tensor) -> None:
        if self.is_partitioned:
            deepspeed.utils.safe_set_full_optimizer_state(parameter, value, moment)
        else:
            super()._set_moment(parameter, moment, value)


def _select_accelerator(device_type: str) -> None:
    """Override the accelerator that DeepSpeed detected at import, if the run uses another."""
    if deepspeed.get_accelerator().device_name() != device_type:
        module = import_module(f"deepspeed.accelerator.{device_type}_accelerator")
        deepspeed.accelerator.set_accelerator(getattr(module, f"{device_type.upper()}_Accelerator")())


@contextmanager
def _disable_op_probe() -> Iterator[None]:
    """Declare that none of DeepSpeed's compiled ops is available, since none is used.

    The probe runs compilers and prints to stdout. On a CPU, DeepSpeed would then build its shared-memory
    op, which takes a minute or hangs.
    """
    attributes = vars(deepspeed.ops)
    probed_ops = attributes.pop("__compatible_ops__", None)
    attributes["__compatible_ops__"] = {}
    try:
        yield
    finally:
        del attributes["__compatible_ops__"]
        if probed_ops:
            attributes["__compatible_ops__"] = probed_ops
