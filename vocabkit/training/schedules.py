"""Learning rate schedules."""

from collections.abc import Callable
from dataclasses import dataclass

LearningRateSchedule = Callable[[int], float]
"""Maps a zero-based step index to that step's learning rate."""


@dataclass(frozen=True)
class LinearSchedule:
    """Linear warmup, an optional constant stage, and linear decay. No step has a learning rate of zero.

    Attributes:
        peak: The learning rate at the end of the warmup.
        total_steps: The number of steps, including the warmup.
        warmup_steps: The number of steps over which the rate rises to `peak`.
        decay_ratio: The fraction of the steps after the warmup over which the rate decays.
        final_ratio: The fraction of `peak` that the decay approaches.

    >>> [LinearSchedule(1.0, total_steps=6, warmup_steps=2)(index) for index in range(6)]
    [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]
    """

    peak: float
    total_steps: int
    warmup_steps: int = 0
    decay_ratio: float = 1.0
    final_ratio: float = 0.0

    def __call__(self, step_index: int) -> float:
        if step_index < self.warmup_steps:
            return self.peak * ((step_index + 1) / self.warmup_steps)
        remaining_ratio = (self.total_steps - step_index) / (self.total_steps - self.warmup_steps)
        decay_factor = min(1, remaining_ratio / self.decay_ratio)
        return self.peak * (self.final_ratio + (1 - self.final_ratio) * decay_factor)
