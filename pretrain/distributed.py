"""The process group, device, precision and engine of a pretraining run."""

import ctypes
import os
import platform
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import Any

import torch
from torch.distributed import HashStore, PrefixStore, Store, rendezvous  # type: ignore[attr-defined]

from vocabkit.errors import VocabkitError, has_extra, require_extra, summarize_error
from vocabkit.models.device import (
    DEVICE_VARIABLE,
    DeviceConfig,
    create_device_config,
    seed_torch,
    select_device,
)
from vocabkit.pretrain.data.rng import derive_key
from vocabkit.pretrain.engine import PretrainingEngine
from vocabkit.pretrain.loss import PretrainingLoss
from vocabkit.pretrain.model import InitialModel
from vocabkit.pretrain.schedule import Schedule
from vocabkit.pretrain.settings import Recipe, merge_deepspeed_config
from vocabkit.progress import log_message
from vocabkit.training.distributed import SINGLE_PROCESS, DistributedContext

# A CPU is no faster with larger micro-batches. The CUDA value is meant to fit BERT-base into 16 GB.
MICRO_BATCH_TOKENS = {"cpu": 4096, "mps": 4096, "cuda": 16_384}
MAX_COMPILED_SHAPES = 256  # a phase has up to two, and torch stops compiling beyond its default of 8

# The variables of torchrun and DeepSpeed's launcher, and their names under a bare `srun`.
_SLURM_NAMES = {"RANK": "SLURM_PROCID", "WORLD_SIZE": "SLURM_STEP_NUM_TASKS", "LOCAL_RANK": "SLURM_LOCALID"}
# The parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4

# By address. They stay open, so that no rank connects to a server that rank 0 is about to close.
_stores: dict[tuple[str, str], Store] = {}
_run_numbers = count()  # equal on all ranks, since every rank makes the same calls


@dataclass(frozen=True)
class TrainingEnvironment:
    """How this process runs a recipe.

    Attributes:
        recipe: The recipe, merged with its DeepSpeed file.
        distributed: This process's rank.
        device_config: This rank's device and precision.
        deepspeed_options: DeepSpeed's config, or None for the torch engine.
    """

    recipe: Recipe
    distributed: DistributedContext
    device_config: DeviceConfig
    deepspeed_options: dict[str, Any] | None

    @property
    def device(self) -> torch.device:
        return self.device_config.device

    @property
    def should_compile(self) -> bool:
        return self.device.type == "cuda" if self.recipe.compile is None else self.recipe.compile

    @property
    def micro_batch_tokens(self) -> int:
        return self.recipe.micro_batch_tokens or MICRO_BATCH_TOKENS[self.device.type]

    @property
    def engine_name(self) -> str:
        return "torch" if self.deepspeed_options is None else f"DeepSpeed, ZeRO {self.recipe.zero_stage or 0}"

    def create_loss_module(self, initial_model: InitialModel) -> PretrainingLoss:
        """Wrap the model for training on this device."""
        loss_module = PretrainingLoss(
            initial_model.model,
            self.device_config,
            next_sentence=initial_model.next_sentence,
            fused=self.should_compile or self.device.type != "cpu",
            new_token_ids=initial_model.new_tokens.ids,
            new_token_lr_ratio=initial_model.new_tokens.lr_ratio,
        )
        if self.should_compile:
            loss_module.compile(dynamic=False)
        return loss_module.to(self.device).train()

    def create_engine(self, loss_module: PretrainingLoss, schedule: Schedule) -> PretrainingEngine:
        """Return the engine, which the caller must close."""
        if self.deepspeed_options is None:
            return PretrainingEngine(loss_module, schedule)
        from vocabkit.pretrain.deepspeed_engine import DeepSpeedEngine

        return DeepSpeedEngine(loss_module, schedule, self.distributed, self.deepspeed_options)

    @contextmanager
    def configure_process(self, schedule: Schedule) -> Iterator[None]:
        """Apply the process-wide settings of training for the duration of the block."""
        with ExitStack() as stack:
            stack.enter_context(self.device_config.configure_runtime(_format_memory_advice(schedule)))
            stack.enter_context(seed_torch(self.recipe.seed))
            stack.enter_context(torch.enable_grad())
            if self.should_compile:
                stack.enter_context(torch._dynamo.config.patch(recompile_limit=MAX_COMPILED_SHAPES))
            if self.device.type == "cpu":
                stack.enter_context(_retain_freed_memory())
            elif self.recipe.deterministic and not torch.are_deterministic_algorithms_enabled():
                os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
                torch.use_deterministic_algorithms(True)
                stack.callback(torch.use_deterministic_algorithms, False)
            yield


@contextmanager
def open_environment(recipe: Recipe, encoding: str | None = None) -> Iterator[TrainingEnvironment]:
    """Join the other ranks, if a launcher started any, and select the engine, device and precision.

    Raises:
        VocabkitError: `recipe` does not suit the launcher or the device, or the connection to a rank is lost.
    """
    world_size = get_launcher_variable("WORLD_SIZE", 1)
    uses_deepspeed = _should_use_deepspeed(recipe, world_size)
    if uses_deepspeed:
        require_extra("deepspeed")
    recipe, options, warnings = merge_deepspeed_config(recipe, world_size, encoding)
    device = _select_rank_device(uses_deepspeed)
    with ExitStack() as stack:
        distributed = SINGLE_PROCESS
        if uses_deepspeed:
            distributed = stack.enter_context(_join_process_group(device, recipe.timeout_seconds))
        device_config = create_device_config(recipe.precision, device)
        if device_config.precision == "fp16" and recipe.zero_stage:  # from `auto`: `Recipe` rejects the pair
            device_config = create_device_config("fp32", device)
            warnings.append("this GPU has no bf16, and fp16 needs zero_stage=0, so the run uses fp32")
        if distributed.is_main_process:
            for warning in warnings:
                log_message(warning)
        yield TrainingEnvironment(recipe, distributed, device_config, options if uses_deepspeed else None)


def get_launcher_variable(name: str, default: int) -> int:
    """Return `RANK`, `WORLD_SIZE` or `LOCAL_RANK` from the environment, under the launcher's name for it."""
    is_srun = "WORLD_SIZE" not in os.environ and "SLURM_STEP_NUM_TASKS" in os.environ
    return int(os.environ.get(_SLURM_NAMES[name] if is_srun else name, default))


def validate_distinct_gpus(distributed: DistributedContext, gpu_name: str) -> None:
    """Raise `VocabkitError` if two ranks pass the same `gpu_name`. Every rank must call it."""
    contribution = [0.0] * distributed.world_size
    contribution[distributed.rank] = float(derive_key(gpu_name) >> 10)  # 53 bits, which a double holds
    hashes = distributed.all_reduce(contribution)
    for rank, gpu_hash in enumerate(hashes):
        if hashes.index(gpu_hash) != rank:
            raise VocabkitError(
                f"ranks {hashes.index(gpu_hash)} and {rank} have the same GPU, which NCCL does not allow; "
                f"start one rank for each GPU, or set {DEVICE_VARIABLE}=cpu"
            )


def _should_use_deepspeed(recipe: Recipe, world_size: int) -> bool:
    if recipe.engine == "torch":
        if world_size > 1:
            raise VocabkitError(f"engine 'torch' needs 1 rank, got {world_size}; use --set engine=deepspeed")
        return False
    if world_size > 1 or recipe.engine == "deepspeed" or recipe.zero_stage or recipe.deepspeed_config:
        return True
    return "WORLD_SIZE" in os.environ and has_extra("deepspeed")


def _select_rank_device(uses_deepspeed: bool) -> torch.device:
    device = select_device()
    if uses_deepspeed:
        accelerator = os.environ.get("DS_ACCELERATOR")
        if accelerator == "cpu" or device.type == "mps":  # gloo cannot reduce MPS tensors
            device = torch.device("cpu")
        if accelerator not in (None, device.type):
            raise VocabkitError(
                f"DS_ACCELERATOR is {accelerator!r}, but this run's device is {device.type}; unset it"
            )
    if device.type == "cuda":
        if device.index is None:  # modulo, since Slurm may expose only one GPU to each task
            device = torch.device("cuda", get_launcher_variable("LOCAL_RANK", 0) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    return device


@contextmanager
def _join_process_group(device: torch.device, timeout_seconds: float) -> Iterator[DistributedContext]:
    """Initialize `torch.distributed` unless the caller has, and convert its errors in the block."""
    rank, world_size = get_launcher_variable("RANK", 0), get_launcher_variable("WORLD_SIZE", 1)
    if world_size > 1 and not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise VocabkitError(f"{world_size} ranks need the environment variables MASTER_ADDR and MASTER_PORT")
    thread_count = torch.get_num_threads()
    if "OMP_NUM_THREADS" not in os.environ:  # torchrun sets it; DeepSpeed's launcher sets LOCAL_SIZE instead
        torch.set_num_threads(max(1, thread_count // int(os.environ.get("LOCAL_SIZE", 1))))
    timeout = timedelta(seconds=timeout_seconds)
    was_initialized = torch.distributed.is_initialized()
    try:
        if not was_initialized:
            backend = "nccl" if device.type == "cuda" else "gloo"
            store = _create_store(rank, world_size, timeout)
            torch.distributed.init_process_group(
                backend, rank=rank, world_size=world_size, store=store, timeout=timeout
            )
        group = torch.distributed.new_group(backend="gloo", timeout=timeout)
        distributed = DistributedContext(rank, world_size, timeout_seconds, group)
        if device.type == "cuda":  # before NCCL's first collective, whose error would suggest a lost rank
            gpu_name = f"{socket.gethostname()} {torch.cuda.get_device_properties(device).uuid}"
            validate_distinct_gpus(distributed, gpu_name)
        yield distributed
    except RuntimeError as error:
        if not isinstance(error, torch.distributed.DistError) and "gloo" not in str(error).lower():
            raise
        # Only the first sentence, without gloo's source location.
        reason = re.sub(r"^\[.*?\] ", "", summarize_error(error)).partition(". ")[0]
        raise VocabkitError(
            f"rank {rank} lost the connection to another rank; the same command resumes from the last "
            f"checkpoint ({reason})"
        ) from None
    finally:
        torch.set_num_threads(thread_count)
        if torch.distributed.is_initialized() and not was_initialized:
            torch.distributed.destroy_process_group()


def _create_store(rank: int, world_size: int, timeout: timedelta) -> Store:
    """Return an empty key-value store for the rendezvous of one run.

    The server outlives a run, and torch reuses its keys. Without a new prefix, a rank would read the address
    at which another rank listened in the previous run.
    """
    if world_size == 1:
        return HashStore()
    address = os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"]
    if address not in _stores:
        _stores[address], _, _ = next(rendezvous("env://", rank, world_size, timeout=timeout))
    store = _stores[address]
    store.set_timeout(timeout)
    return PrefixStore(f"vocabkit-{next(_run_numbers)}", store)


def _format_memory_advice(schedule: Schedule) -> str:
    """Return the advice for an out-of-memory error."""
    token_counts = [
        phase.micro_batch_size * phase.seq_len for phase in schedule.phases if phase.micro_batch_size > 1
    ]
    if not token_counts:
        return "a micro-batch is already one sequence, so choose a smaller model or seq_len"
    return f"resume with --set micro_batch_tokens={max(token_counts) // 2}, which keeps the batch size"


@contextmanager
def _retain_freed_memory() -> Iterator[None]:
    """Make glibc reuse freed tensors, which would otherwise cause page faults again in every step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # glibc's default limit, and the thresholds that it reaches in a process that has held large tensors.
        libc.mallopt(_M_MMAP_MAX, 65_536)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)
