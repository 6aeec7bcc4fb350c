"""The interface of an objective, and the helpers that objectives share."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import Window
from vocabkit.batching import shuffle_batches_by_length
from vocabkit.training.checkpoints import State

_MIN_BATCH_TOKENS = 80
# The minimum steps per epoch, and the maximum tokens per batch. A CPU gains nothing from larger batches.
_CPU_LIMITS = (200, 700)
_GPU_LIMITS = (40, 16_384)


class Objective[Batch](ABC):
    """A loss on the student, with its training data.

    Attributes:
        batches: One batch for each training step. They must be the same in every run with the same seed.
    """

    batches: Sequence[Batch]

    @abstractmethod
    def __init__(self, context: AdaptationContext, windows: Sequence[Window]) -> None:
        """Sample and tokenize all text, and set `batches`, so that a step only runs the model.

        Args:
            context: The models and the data. Draw random numbers from `context.create_rng`.
            windows: Sampled text that contains the new tokens.
        """

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the student's scalar loss on one of `batches`. Each batch is one optimizer step.

        Read trainable rows through `student.model.get_input_embeddings()(ids)`. `student.embeddings` has no
        gradient, and keeps its initial values until training ends.
        """

    def state_dict(self) -> State:
        """Return everything that `compute_loss` changes, so that a run resumes bit for bit."""
        return {}

    def load_state_dict(self, state: State) -> None:  # noqa: B027
        """Restore the result of `state_dict`."""


def create_epoch_batches(
    lengths: Sequence[int], rng: random.Random, device: torch.device, epoch_count: int = 1
) -> list[list[int]]:
    """Return each epoch's shuffled batches of indices into `lengths`. A short epoch gets smaller batches."""
    min_steps, max_tokens = _CPU_LIMITS if device.type == "cpu" else _GPU_LIMITS
    batch_tokens = min(max(sum(lengths) // min_steps, _MIN_BATCH_TOKENS), max_tokens)
    epochs = (shuffle_batches_by_length(lengths, rng, tokens=batch_tokens) for _ in range(epoch_count))
    return list(chain.from_iterable(epochs))


def compute_relative_error(actual: Tensor, target: Tensor) -> Tensor:
    """Return the squared error over the squared norm of `target`."""
    return (actual - target).square().sum() / target.square().sum().clamp(min=1e-12)


def interleave[Item](sequences: Sequence[Sequence[Item]]) -> list[Item]:
    """Merge `sequences` so that the items of each are spread evenly.

    >>> "".join(interleave(["aaaa", "bb"]))
    'abaaba'
    """
    positioned = [
        ((index + 0.5) / len(items), item) for items in sequences for index, item in enumerate(items)
    ]
    return [item for _, item in sorted(positioned, key=lambda pair: pair[0])]
