"""The device and precision of every command that trains or runs a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.progress import log_message

DEVICE_VARIABLE = "VOCABKIT_DEVICE"
PRECISIONS = ("fp32", "tf32", "bf16", "fp16")
_AUTOCAST_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# Only CUDA has a dedicated exception: MPS and the CPU allocator raise a RuntimeError.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "not enough memory")


@dataclass(frozen=True)
class DeviceConfig:
    """A device and a precision.

    Attributes:
        device: The device that runs the model.
        precision: One of `PRECISIONS`. Weights stay in float32 under all of them.
    """

    device: torch.device
    precision: str

    def __str__(self) -> str:
        if self.device.type == "cuda":
            description = f"{torch.cuda.get_device_name(self.device)} ({self.device})"
        elif self.device.type == "mps":
            description = "Apple's GPU (mps)"
        else:
            thread_count = torch.get_num_threads()
            description = "the CPU (1 thread)" if thread_count == 1 else f"the CPU ({thread_count} threads)"
        return f"{description} in {self.precision}"

    @property
    def batch_tokens(self) -> int:
        """The number of tokens per batch that saturates the device during inference."""
        return {"cuda": 32_768, "mps": 8192}.get(self.device.type, 2048)

    def log_device(self) -> None:
        """Log the device and precision, and warn if a GPU is present but unused."""
        log_message(f"running on {self}")
        if self.device.type == "cpu" and (reason := _get_unused_gpu_reason()):
            log_message(f"this machine has a GPU, which is not used: {reason}")

    def autocast(self) -> torch.autocast:
        """Return the context manager for a forward pass."""
        dtype = _AUTOCAST_DTYPES.get(self.precision)
        return torch.autocast(self.device.type, dtype, enabled=dtype is not None)

    def create_grad_scaler(self) -> torch.amp.GradScaler:
        """Return a scaler that prevents gradient underflow in fp16, and is disabled otherwise."""
        return torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    @contextmanager
    def configure_runtime(self, advice: str) -> Iterator[None]:
        """Enable TF32 for the block if it is the precision, and translate out-of-memory errors.

        Args:
            advice: How the user can reduce memory use. It becomes part of the error message.

        Raises:
            VocabkitError: The block ran out of memory.
        """
        matmul = torch.backends.cuda.matmul
        previous_precision = matmul.fp32_precision
        if self.precision == "tf32":
            matmul.fp32_precision = "tf32"
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error):
                raise
            message = f"out of memory on {self.device}; {advice} ({summarize_error(error)})"
            raise VocabkitError(message) from None
        finally:
            if self.precision == "tf32":
                matmul.fp32_precision = previous_precision


def create_device_config(precision: str = "auto", device: torch.device | None = None) -> DeviceConfig:
    """Resolve `precision` for a device.

    Args:
        precision: One of `PRECISIONS`, `auto` or `fastest`. `auto` is bf16 on a CUDA device that supports
            it, fp16 on an older one with tensor cores, and otherwise fp32. `fastest` also selects bf16 on
            a CPU with AVX-512 BF16.
        device: Defaults to `select_device()`.

    Raises:
        VocabkitError: `precision` is unknown, or the device does not support it.

    >>> create_device_config(device=torch.device("cpu")).precision
    'fp32'
    """
    device = device or select_device()
    # bf16 and TF32 need compute capability 8, and fast fp16 needs 7.
    capability = torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else 0
    if precision == "fastest" and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return DeviceConfig(device, "bf16")
    if precision in ("auto", "fastest"):
        if capability >= 8:
            return DeviceConfig(device, "bf16")
        return DeviceConfig(device, "fp16" if capability == 7 else "fp32")
    if precision not in PRECISIONS:
        raise VocabkitError(f"precision {precision!r} is not one of auto, {', '.join(PRECISIONS)}")
    if capability < 8 and (precision == "tf32" or (precision == "bf16" and device.type == "cuda")):
        raise VocabkitError(
            f"precision {precision} needs an NVIDIA GPU of compute capability 8 or more, "
            f"which {device} is not; choose auto"
        )
    return DeviceConfig(device, precision)


def select_device() -> torch.device:
    """Return the device that `VOCABKIT_DEVICE` names, or else the fastest available one.

    Raises:
        VocabkitError: `VOCABKIT_DEVICE` names an unavailable device.
    """
    devices = []
    if torch.cuda.is_available():
        devices += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        devices.append("mps")
    devices.append("cpu")
    requested = os.environ.get(DEVICE_VARIABLE, "").strip().lower() or devices[0]
    if requested not in devices:
        raise VocabkitError(f"{DEVICE_VARIABLE} is {requested!r}, but torch finds only {', '.join(devices)}")
    return torch.device(requested)


def _is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation on any device."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch for the block, and restore the caller's random state afterwards."""
    device = select_device()
    is_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if is_cpu else [device], device_type="cuda" if is_cpu else device.type):
        if is_cpu:
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)
        yield


def _get_unused_gpu_reason() -> str | None:
    """Return why torch does not use this machine's GPU, or None if there is no GPU."""
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        return f"{DEVICE_VARIABLE} or the launcher chose the CPU"
    if not _has_nvidia_gpu():
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build"
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return f"CUDA_VISIBLE_DEVICES is {os.environ['CUDA_VISIBLE_DEVICES']!r}"
    return f"torch was built for CUDA {torch.version.cuda}; see whether `nvidia-smi` shows an older one"


def _has_nvidia_gpu() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))
