"""The plan and the result of a pretraining run."""

from pathlib import Path

import msgspec


class PhasePlan(msgspec.Struct, frozen=True):
    """A phase after scaling to the run's steps, with its batch divided among the ranks.

    Attributes:
        number: The phase's position in the recipe, from 1.
        first_step: Its first step. Steps count from 1.
        last_step: Its last step.
        seq_len: The tokens in each sequence.
        batch_size: The sequences in each step, over all ranks.
        micro_batch_size: The maximum sequences in one forward pass.
        accumulation: The micro-batches of each rank in each step.
        learning_rate: The peak learning rate.
        new_tokens_only: Whether only the embeddings that `adapt` added are trained.
        mask_rate: The fraction of tokens to predict, if it overrides the recipe's.
    """

    number: int
    first_step: int
    last_step: int
    seq_len: int
    batch_size: int
    micro_batch_size: int
    accumulation: int
    learning_rate: float
    new_tokens_only: bool
    mask_rate: float | None = None

    @property
    def steps(self) -> int:
        """The number of steps."""
        return self.last_step - self.first_step + 1

    @property
    def step_tokens(self) -> int:
        """The tokens in each step, over all ranks."""
        return self.batch_size * self.seq_len


class CorpusPlan(msgspec.Struct, frozen=True):
    """How a run uses one corpus.

    Attributes:
        name: The corpus's file or directory names.
        tokens: The tokens in its training documents.
        estimated: Whether `tokens` is extrapolated from a sample, as in a dry run on a large corpus.
        share: The fraction of the examples that come from it.
        passes: The number of epochs over it.
    """

    name: str
    tokens: int
    estimated: bool
    share: float
    passes: float


class PretrainPlan(msgspec.Struct, frozen=True):
    """What a run trains, and on which hardware.

    Attributes:
        parameters: The model's parameter count.
        ranks: The number of processes.
        device: The device type: `cpu`, `cuda` or `mps`.
        engine: `torch`, or DeepSpeed with its ZeRO stage.
        precision: The resolved precision.
        warmup_steps: The steps of warmup, after scaling.
        phases: The phases, after scaling.
        corpora: The corpora, in the order of `corpus_weights`.
    """

    parameters: int
    ranks: int
    device: str
    engine: str
    precision: str
    warmup_steps: int
    phases: tuple[PhasePlan, ...]
    corpora: tuple[CorpusPlan, ...]


class PretrainResult(msgspec.Struct, frozen=True):
    """The result of `pretrain`. As a path, it is `final`.

    After a dry run, the directories do not exist and nothing is measured.

    Attributes:
        final: The directory of the final model.
        kept: The directory of each exported model, by its unscaled step in `keep_models`.
        steps: The total steps.
        tokens: The total training tokens.
        plan: The phases, corpora and hardware.
        dry_run: Whether this is the result of a dry run.
        seconds: The training time, summed over restarts.
        loss: The last logged training loss.
        validation_loss: The last validation loss, if there is validation data.
    """

    final: Path
    kept: dict[int, Path]
    steps: int
    tokens: int
    plan: PretrainPlan
    dry_run: bool = False
    seconds: float = 0.0
    loss: float | None = None
    validation_loss: float | None = None

    def __fspath__(self) -> str:
        return str(self.final)
