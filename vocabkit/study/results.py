"""The results of a study, as stored in `results.json`, and the result of a dry run."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from vocabkit.tabular import TabularResult


class MeanScore(Struct, frozen=True, kw_only=True):
    """A score over all seeds.

    Attributes:
        mean: The mean over seeds.
        low: The lower end of the 95% confidence interval, or None if there are too few examples.
        high: The upper end, or None.
        by_seed: The score of each seed.
    """

    mean: float
    low: float | None
    high: float | None
    by_seed: tuple[float, ...]


class Difference(Struct, frozen=True, kw_only=True):
    """A paired comparison of an arm with the baseline.

    Attributes:
        mean: The arm's score minus the baseline's.
        low: The lower end of the Bonferroni-corrected interval, or None if there are too few examples.
        high: The upper end, or None.
        margin: The smallest difference that would have been significant, or None.
        real: Whether the difference is statistically significant.
    """

    mean: float
    low: float | None
    high: float | None
    margin: float | None
    real: bool


class ChangedScores(Struct, frozen=True, kw_only=True):
    """Scores on the examples that an arm and the baseline tokenize differently.

    Attributes:
        cases: The number of those examples.
        baseline: The baseline's score.
        score: The arm's score.
        difference: The comparison of the two.
    """

    cases: int
    baseline: float
    score: float
    difference: Difference


class TaskScores(Struct, frozen=True, kw_only=True):
    """One arm's scores on one task. All but `seen` use the examples on which no arm was trained.

    Attributes:
        dev: The dev score, or None for a zero-shot task.
        test: The test score, or None if the test split has no labels.
        difference: The comparison on `compared`, or None for the baseline.
        runs: The directories of the runs, for `compare`.
        changed: The scores on differently tokenized examples, if there are at least two.
        seen: The score on the examples on which some arm was trained, if there are any.
    """

    dev: MeanScore | None
    test: MeanScore | None
    difference: Difference | None
    runs: tuple[str, ...]
    changed: ChangedScores | None = None
    seen: MeanScore | None = None

    @property
    def compared(self) -> MeanScore | None:
        """The score on which arms are compared: `test`, or else `dev`."""
        return self.test or self.dev


class ArmResult(Struct, frozen=True, kw_only=True):
    """One row of the results.

    Attributes:
        name: The arm's name, or `name@step` for an exported checkpoint.
        model: The model's directory or Hub name.
        tokens_per_word: The mean on the corpus, or None without one.
        bits_per_character: The cost of predicting masked words, or None if the model was not probed.
        bits_difference: The comparison of `bits_per_character` with the baseline's.
        training_seconds: The time of adaptation and pretraining.
        losses: Pairs of a pretraining step and its training loss.
        tasks: The scores, by task.
        start: The initial model or vocabulary.
        steps: The steps that produced the model, with their non-default settings.
    """

    name: str
    model: str
    tokens_per_word: float | None
    bits_per_character: MeanScore | None
    bits_difference: Difference | None
    training_seconds: float
    losses: tuple[tuple[int, float], ...]
    tasks: dict[str, TaskScores]
    start: str = ""
    steps: tuple[str, ...] = ()


class TaskSummary(Struct, frozen=True, kw_only=True):
    """The description of a task.

    Attributes:
        measure: The metric, such as `accuracy`, `f1` or `ndcg10`.
        cases: The number of examples on which arms are compared.
        seen_cases: The number of the split's other examples, on which some arm was trained.
        majority: The accuracy of always predicting the most frequent label, or None for other metrics.
        kind: The kind of task.
        data: The last two components of the data's path.
        split: The compared split, as the data names it. It is empty if it has no name.
        training_examples: The size of the training split.
        settings: The non-default settings.
    """

    measure: str
    cases: int
    seen_cases: int = 0
    majority: float | None
    kind: str = ""
    data: str = ""
    split: str = "test"
    training_examples: int = 0
    settings: str = ""


class Failure(Struct, frozen=True, kw_only=True):
    """A failed step.

    Attributes:
        step: The step's kind and detail.
        arms: The arms that needed it.
        cause: The error message.
    """

    step: str
    arms: tuple[str, ...]
    cause: str


class StudyResult(TabularResult, Struct, frozen=True, kw_only=True):
    """The content of `results.json`.

    Attributes:
        format_version: The version of this layout.
        title: The study's title.
        note: The study's note.
        baseline: The name of the arm that the others are compared with.
        seeds: The fine-tuning seeds.
        replicates: The number of times that each arm was adapted and pretrained.
        comparisons: The number of comparisons in the Bonferroni correction.
        changed_comparisons: The same for differently tokenized examples, which are corrected separately.
        corpora: The shortened paths of each corpus.
        tasks: The description of each task.
        arms: The results of each arm whose model exists.
        findings: The conclusions as sentences, the most important first.
        warnings: Limitations of the results.
        failures: The steps that failed.
    """

    format_version: int = 1
    title: str
    note: str
    baseline: str
    seeds: tuple[int, ...]
    replicates: int = 1
    comparisons: int
    changed_comparisons: int = 0
    corpora: dict[str, str] = {}
    tasks: dict[str, TaskSummary]
    arms: tuple[ArmResult, ...]
    findings: tuple[str, ...] = ()
    warnings: tuple[str, ...]
    failures: tuple[Failure, ...]

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each arm and task, and one without a task for an arm's bits per character."""
        records = []
        for arm in self.arms:
            if arm.bits_per_character:
                cells = _flatten_score(arm.bits_per_character, arm.bits_difference)
                records.append({"arm": arm.name, "task": None, "measure": "bits_per_character", **cells})
            for task, scores in arm.tasks.items():
                cells = _flatten_score(scores.compared, scores.difference)
                records.append({"arm": arm.name, "task": task, "measure": self.tasks[task].measure, **cells})
        return records


def _flatten_score(score: MeanScore | None, difference: Difference | None) -> dict[str, Any]:
    return {
        "score": score and score.mean,
        "low": score and score.low,
        "high": score and score.high,
        "difference": difference and difference.mean,
        "difference_low": difference and difference.low,
        "difference_high": difference and difference.high,
        "significant": difference and difference.real,
    }


class PlannedStep(Struct, frozen=True, kw_only=True):
    """One call of a stage.

    Attributes:
        kind: The stage's command.
        detail: What distinguishes the step from others of its kind.
        arms: The arms that need it.
        folder: Its output directory.
        finished: Whether that directory is complete.
        seconds: A rough estimate of its run time on this machine.
    """

    kind: str
    detail: str
    arms: tuple[str, ...]
    folder: str
    finished: bool
    seconds: float | None = None


class StudyPlan(TabularResult, Struct, frozen=True, kw_only=True):
    """The result of a dry run. It has estimates only with the `train` extra, and without `refusals`.

    Attributes:
        steps: The steps, in order.
        warnings: What is left out or assumed.
        refusals: The error of each arm or task that cannot run.
        unreachable: The Hub error of each arm that could not be validated.
        seconds: The estimated run time of the unfinished steps.
        smallest_differences: By task, the smallest detectable difference, as a fraction.
    """

    steps: tuple[PlannedStep, ...]
    warnings: tuple[str, ...]
    refusals: tuple[str, ...] = ()
    unreachable: dict[str, str] = {}
    seconds: float | None = None
    smallest_differences: dict[str, float] = {}

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each of `steps`."""
        return [asdict(step) | {"arms": ", ".join(step.arms)} for step in self.steps]
