"""A recipe scaled to a run's steps and ranks: what happens at each step. Steps count from 1."""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from pathlib import Path

from vocabkit.errors import VocabkitError
from vocabkit.pretrain.results import PhasePlan
from vocabkit.pretrain.settings import Recipe
from vocabkit.training.schedules import LinearSchedule

MIN_LOG_ROWS = 20
FINAL = "final"  # the directory of the final model


def format_step_name(step: int) -> str:
    """Return the directory name of the checkpoint or exported model of `step`."""
    return f"step-{step:06d}"


def get_export_directory(output_directory: Path, step: int) -> Path:
    """Return where the run in `output_directory` exports its model of the scaled `step`."""
    return output_directory / "kept" / format_step_name(step)


@dataclass(frozen=True)
class Schedule:
    """The result of `make_schedule`.

    Attributes:
        recipe: The unscaled recipe.
        phases: The scaled phases.
        warmup_steps: The scaled warmup.
        export_steps: The scaled step for each step in `keep_models`.
    """

    recipe: Recipe
    phases: tuple[PhasePlan, ...]
    warmup_steps: int
    export_steps: dict[int, int]

    @property
    def steps(self) -> int:
        return self.phases[-1].last_step

    @property
    def total_tokens(self) -> int:
        return self.count_tokens_until(self.steps)

    def get_phase(self, step: int) -> PhasePlan:
        return next(phase for phase in self.phases if step <= phase.last_step)

    def count_tokens_until(self, step: int) -> int:
        """Return the tokens in the steps up to and including `step`."""
        return sum(
            phase.step_tokens * (min(step, phase.last_step) - phase.first_step + 1)
            for phase in self.phases
            if step >= phase.first_step
        )

    def get_learning_rate(self, step: int) -> float:
        """Return the rate of `step`. Warmup and decay span the run, and its phase gives the peak."""
        schedule = LinearSchedule(
            self.get_phase(step).learning_rate,
            self.steps,
            self.warmup_steps,
            decay_ratio=self.recipe.decay_share,
            final_ratio=self.recipe.decay_to,
        )
        return schedule(step - 1)

    def should_log(self, step: int) -> bool:
        interval = max(1, min(self.recipe.log_every, self.steps // MIN_LOG_ROWS))
        return step % interval == 0 or step == self.get_phase(step).last_step

    def should_validate(self, step: int) -> bool:
        return step % self.recipe.validate_every == 0 or step == self.get_phase(step).last_step

    def should_export(self, step: int) -> bool:
        return step in self.export_steps.values()


def make_schedule(recipe: Recipe, steps: int | None, ranks: int, micro_batch_tokens: int) -> Schedule:
    """Scale the phases, the warmup and `keep_models`, and divide each batch among the ranks.

    Args:
        recipe: The recipe to scale.
        steps: The total steps. None leaves the recipe's.
        ranks: The number of processes.
        micro_batch_tokens: The maximum tokens in one forward pass.

    Raises:
        VocabkitError: There are fewer steps than phases, or a batch has fewer sequences than `ranks`.
    """
    total_steps = recipe.steps if steps is None else steps
    if total_steps < len(recipe.phases):
        raise VocabkitError(f"--steps {total_steps}: each of the {len(recipe.phases)} phases needs a step")

    def scale_step(step: int) -> int:
        return max(1, round(step * total_steps / recipe.steps)) if step else 0

    phases: list[PhasePlan] = []
    scaled_ends = {}
    unscaled_ends = accumulate(phase.steps for phase in recipe.phases)
    for number, (phase, end) in enumerate(zip(recipe.phases, unscaled_ends, strict=True), 1):
        first_step = phases[-1].last_step + 1 if phases else 1
        later_phase_count = len(recipe.phases) - number
        scaled_ends[end] = min(max(first_step, scale_step(end)), total_steps - later_phase_count)
        batch_size = phase.batch_size or recipe.batch_size
        max_rows = max(1, micro_batch_tokens // phase.seq_len)
        micro_batch_size, accumulation = _divide_batch(batch_size, ranks, max_rows)
        phases.append(
            PhasePlan(
                number=number,
                first_step=first_step,
                last_step=scaled_ends[end],
                seq_len=phase.seq_len,
                batch_size=batch_size,
                micro_batch_size=micro_batch_size,
                accumulation=accumulation,
                learning_rate=phase.learning_rate or recipe.learning_rate,
                new_tokens_only=phase.new_tokens_only,
                mask_rate=phase.mask_rate,
            )
        )
    export_steps = {step: scaled_ends.get(step, scale_step(step)) for step in sorted(recipe.keep_models)}
    return Schedule(recipe, tuple(phases), scale_step(recipe.warmup_steps), export_steps)


def _divide_batch(batch_size: int, ranks: int, max_rows: int) -> tuple[int, int]:
    """Return `(micro_batch_size, accumulation)`. All ranks take equally many micro-batches, none empty."""
    if batch_size < ranks:
        raise VocabkitError(
            f"batch_size {batch_size} is less than the {ranks} ranks; raise it, or see the large-batch recipe"
        )
    rank_rows = ceil(batch_size / ranks)
    accumulation = min(ceil(rank_rows / max_rows), batch_size // ranks)
    return ceil(rank_rows / accumulation), accumulation
