"""Read the finished steps of a study into a `StudyResult`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from vocabkit.errors import VocabkitError
from vocabkit.evaluation.statistics import compute_spearman_terms
from vocabkit.io.manifests import read_manifest
from vocabkit.pretrain.schedule import FINAL
from vocabkit.settings import Settings, get_non_default_settings
from vocabkit.study.lm_metrics import LmMetrics
from vocabkit.study.plan import ResolvedStudy
from vocabkit.study.results import (
    ArmResult,
    ChangedScores,
    Difference,
    Failure,
    MeanScore,
    StudyResult,
    TaskScores,
    TaskSummary,
)
from vocabkit.study.statistics import RunStatistics, compare_runs, estimate_score
from vocabkit.study.step_cache import Artifact, Step
from vocabkit.study.summary import describe_findings
from vocabkit.study.tasks import FinetuneTask, Outcome, StudyTask
from vocabkit.training.metrics import read_metrics
from vocabkit.vocab import load_vocabulary

_Outcomes = dict[str, list[list[Outcome]]]  # by variant and seed


def collect_results(
    plan: ResolvedStudy,
    probe_step: Step | None,
    steps_directory: Path,
    warnings: Sequence[str],
    failures: Sequence[Failure],
) -> StudyResult:
    """Return the result for the variants whose models exist.

    Args:
        plan: The study, after its steps have run.
        probe_step: The step with the language model metrics, if any.
        steps_directory: The final location of the steps, which differs from the current one under `force`.
        warnings: The warnings so far.
        failures: The failed steps.
    """
    study = plan.study
    probe = _ProbeResults(plan, probe_step)
    tasks = {
        name: _TaskResults(plan, task, steps_directory)
        for name, task in plan.tasks.items()
        if plan.get_finished_steps(name)
    }
    test_sets = [results.runs for results in tasks.values()] + ([probe.runs] if probe.is_comparable else [])
    comparisons = sum(
        len(runs) - 1
        for runs in test_sets
        if study.baseline_variant in runs and runs[study.baseline_variant].has_enough_groups
    )
    changed_comparisons = sum(len(results.changed_ids) for results in tasks.values())

    def build_arm_result(variant: str) -> ArmResult:
        model, bits = plan.models[variant], probe.runs.get(variant)
        path = (
            steps_directory / Path(model.path).relative_to(plan.cache.directory) if model.step else model.path
        )
        return ArmResult(
            name=variant,
            model=str(path),
            start=_describe_origin(plan, variant.partition("@")[0]),
            steps=tuple(map(_describe_step, model.get_lineage())),
            tokens_per_word=probe.tokens_per_word.get(variant),
            bits_per_character=estimate_score(bits, (0, math.inf)) if bits else None,
            bits_difference=probe.compare_to_baseline(variant, comparisons),
            training_seconds=_sum_training_seconds(model, plan.cache.seconds),
            losses=_read_losses(model),
            tasks={
                name: results.compute_scores(variant, comparisons, changed_comparisons)
                for name, results in tasks.items()
                if variant in results.steps
            },
        )

    input_warnings = [
        f"Only part of an input was read: {reason}"
        for step in plan.steps
        if step.kind == "split" and step.is_finished
        for reason in read_manifest(step.directory).results["cut_off"]
    ]
    task_warnings = [warning for results in tasks.values() for warning in results.iter_warnings()]
    result = StudyResult(
        title=study.title,
        note=study.note,
        baseline=study.baseline_variant,
        seeds=study.seeds,
        replicates=study.replicates,
        comparisons=comparisons,
        changed_comparisons=changed_comparisons,
        corpora={name: ", ".join(map(_truncate_path, study.corpora[name])) for name in plan.corpora},
        tasks={name: results.summarize() for name, results in tasks.items()},
        arms=tuple(map(build_arm_result, plan.get_ready_variants())),
        warnings=(*warnings, *input_warnings, *probe.warnings, *task_warnings),
        failures=tuple(failures),
    )
    return replace(result, findings=describe_findings(result))


class _ProbeResults:
    """The language model metrics of all variants. `runs` holds their bits per character."""

    def __init__(self, plan: ResolvedStudy, step: Step | None) -> None:
        self._baseline = plan.study.baseline_variant
        self.tokens_per_word: dict[str, float | None] = {}
        self.runs: dict[str, RunStatistics] = {}
        self.warnings: list[str] = []
        self.is_comparable = True
        if not step or not step.is_finished:
            return
        stored = msgspec.convert(read_manifest(step.directory).results, LmMetrics)
        stored_models = iter(stored.models)
        errors = {}
        for variant in step.variants:
            replicates = [next(stored_models) for _ in plan.replicates[variant]]
            self.tokens_per_word[variant] = replicates[0].tokens_per_word
            if sums := [metrics.document_sums for metrics in replicates if metrics.document_sums]:
                self.runs[variant] = RunStatistics(sums)
            if replicates[0].probe_error:
                errors[variant] = replicates[0].probe_error
        if len(errors) == len(step.variants):
            self.warnings.append(f"No arm has bits per character: {errors[step.variants[0]]}")
            return
        if not stored.is_held_out and any(plan.models[variant].step for variant in step.variants):
            self.is_comparable = False
            self.warnings.append("Bits per character are not compared: they are not from held-out text.")
        self.warnings += [
            f"{variant} has no bits per character: {error}" for variant, error in errors.items()
        ]

    def compare_to_baseline(self, variant: str, comparisons: int) -> Difference | None:
        runs, baseline = self.runs.get(variant), self.runs.get(self._baseline)
        if not (self.is_comparable and runs and baseline) or variant == self._baseline:
            return None
        return compare_runs(runs, baseline, list(self.runs.values()), comparisons, math.inf)


class _TaskResults:
    """The outcomes of all variants on one task.

    An example on which any variant was trained counts as seen for all, so that the comparisons are paired.
    """

    def __init__(self, plan: ResolvedStudy, task: StudyTask, steps_directory: Path) -> None:
        self.task, self._plan, self._steps_directory = task, plan, steps_directory
        self._baseline, self.steps = plan.study.baseline_variant, plan.get_finished_steps(task.name)
        self._bounds = (-1.0, 1.0) if task.metric == "spearman" else (0.0, 1.0)
        self._outcomes, self._unseen_ids, self._seen_ids = self._read_outcomes(task.split)
        self.runs = self._compute_runs(self._outcomes, self._unseen_ids)
        self._dev_runs: dict[str, RunStatistics] = {}
        if isinstance(task, FinetuneTask):
            dev_outcomes, unseen_dev_ids, _ = self._read_outcomes("dev")
            self._dev_runs = self._compute_runs(dev_outcomes, unseen_dev_ids)
        self.changed_ids = self._find_changed_ids()

    def summarize(self) -> TaskSummary:
        task, outcomes = self.task, next(iter(self._outcomes.values()))[0]
        labels = Counter(outcome.truth for outcome in outcomes if outcome.id in self._unseen_ids)
        return TaskSummary(
            measure=task.metric,
            cases=labels.total(),
            seen_cases=len(outcomes) - labels.total(),
            majority=max(labels.values()) / labels.total() if labels and task.metric == "accuracy" else None,
            kind=task.kind,
            data=_truncate_path(task.data),
            split=task.split,
            training_examples=len(task.splits.train) if isinstance(task, FinetuneTask) else 0,
            settings=_describe_settings(task.settings, exclude="seed"),
        )

    def iter_warnings(self) -> Iterator[str]:
        task = self.task
        if not isinstance(task, FinetuneTask):
            return
        results = {variant: task.read_result(steps[0]) for variant, steps in self.steps.items()}
        yield from dict.fromkeys(
            f"{task.name}: {note}" for result in results.values() for note in result.notes
        )
        for variant, result in results.items():
            if fraction := (result.test or result.dev).overflow_share:
                yield (
                    f"{variant} truncated {fraction:.1%} of the examples of {task.name} before max_words: "
                    "lower max_words, or raise max_length."
                )

    def compute_scores(self, variant: str, comparisons: int, changed_comparisons: int) -> TaskScores:
        has_test_labels = self.task.split != "dev" or not isinstance(self.task, FinetuneTask)
        is_compared = variant != self._baseline and self._baseline in self.runs
        return TaskScores(
            dev=estimate_score(self._dev_runs[variant], self._bounds) if self._dev_runs else None,
            test=estimate_score(self.runs[variant], self._bounds) if self.runs and has_test_labels else None,
            seen=self._score_seen(variant),
            difference=self._compare_to_baseline(self.runs, variant, comparisons) if is_compared else None,
            changed=self._score_changed(variant, changed_comparisons),
            runs=tuple(str(self._steps_directory / step.directory.name) for step in self.steps[variant]),
        )

    def _compare_to_baseline(
        self, runs: dict[str, RunStatistics], variant: str, comparisons: int
    ) -> Difference:
        max_difference = self._bounds[1] - self._bounds[0]
        return compare_runs(
            runs[variant], runs[self._baseline], list(runs.values()), comparisons, max_difference
        )

    def _score_seen(self, variant: str) -> MeanScore | None:
        sums: list[Any] = []
        if isinstance(self.task, FinetuneTask):  # a run stores only the total score of its seen examples
            for result in map(self.task.read_result, self.steps[variant]):
                seen = (result.test or result.dev).seen
                if seen and seen.score is not None:
                    sums.append([(seen.score, 1)])
        elif self._seen_ids:
            sums = [self._sum_by_group(run, self._seen_ids) for run in self._outcomes[variant]]
        replicates = len(self._plan.replicates[variant]) if len(sums) == len(self.steps[variant]) else 1
        return estimate_score(RunStatistics(sums, replicates), self._bounds) if sums else None

    def _score_changed(self, variant: str, comparisons: int) -> ChangedScores | None:
        if variant not in self.changed_ids:
            return None
        runs = self._compute_runs(self._outcomes, self.changed_ids[variant])
        return ChangedScores(
            cases=len(self.changed_ids[variant]),
            baseline=runs[self._baseline].mean,
            score=runs[variant].mean,
            difference=self._compare_to_baseline(runs, variant, comparisons),
        )

    def _read_outcomes(self, split: str) -> tuple[_Outcomes, set[str], set[str]]:
        """Return the outcomes on `split`, the ids of its unseen examples, and those of its seen ones."""
        outcomes = {
            variant: [self.task.read_outcomes(step, split) for step in steps]
            for variant, steps in self.steps.items()
        }
        runs = [run for variant_runs in outcomes.values() for run in variant_runs]
        seen_ids = {outcome.id for run in runs for outcome in run if outcome.is_seen}
        # Runs of different releases may have held out other examples, or grouped them differently.
        common_ids = set.intersection(*({outcome.id for outcome in run} for run in runs))
        groups = {outcome.id: outcome.group for outcome in runs[0]}
        for run in runs:
            run[:] = [
                outcome._replace(group=groups[outcome.id]) for outcome in run if outcome.id in common_ids
            ]
        return outcomes, common_ids - seen_ids, common_ids & seen_ids

    def _compute_runs(self, outcomes: _Outcomes, ids: Set[str]) -> dict[str, RunStatistics]:
        if not ids:
            return {}
        return {
            variant: RunStatistics(
                [self._sum_by_group(run, ids) for run in runs], len(self._plan.replicates[variant])
            )
            for variant, runs in outcomes.items()
        }

    def _sum_by_group(self, run: Sequence[Outcome], ids: Set[str]) -> list[list[float]]:
        """Return the numerator and the denominator of each group of the examples with `ids`."""
        outcomes = [outcome for outcome in run if outcome.id in ids]
        terms = [(outcome.numerator, outcome.denominator) for outcome in outcomes]
        if self.task.metric == "spearman":  # an example's term depends on its ranks within the subset
            truth = [float(outcome.truth) for outcome in outcomes]
            predicted = [float(outcome.predicted) for outcome in outcomes]
            terms = [(term, 1.0) for term in compute_spearman_terms(truth, predicted)]
        sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for outcome, (numerator, denominator) in zip(outcomes, terms, strict=True):
            sums[outcome.group][0] += numerator
            sums[outcome.group][1] += denominator
        return [sums[group] for group in sorted(sums)]

    def _find_changed_ids(self) -> dict[str, set[str]]:
        """Return the unseen examples that each variant tokenizes unlike the baseline, if it has several."""
        hashes = {variant: self._hash_tokens(self._plan.models[variant].path) for variant in self.runs}
        baseline_hashes = hashes.get(self._baseline, {})
        changed_ids = {}
        for variant, variant_hashes in hashes.items():
            common_ids = self._unseen_ids & variant_hashes.keys() & baseline_hashes.keys()
            ids = {key for key in common_ids if variant_hashes[key] != baseline_hashes[key]}
            if len(ids) > 1:
                changed_ids[variant] = ids
        return changed_ids

    def _hash_tokens(self, model: str) -> dict[str, int]:
        """Return a hash of each example's tokens, which is comparable between tokenizer families."""
        try:
            vocabulary = load_vocabulary(model)
        except VocabkitError:
            return {}  # fine-tuning supports more tokenizer families than `load_vocabulary`
        is_pretokenized = self.task.is_pretokenized
        texts = [" ".join(example_texts) for example_texts in self.task.texts.values()]
        inputs = [text.split() for text in texts] if is_pretokenized else texts
        encodings = vocabulary.tokenizer().encode_batch(
            inputs, is_pretokenized=is_pretokenized, add_special_tokens=False
        )
        hashes = (hash(tuple(vocabulary.pieces[token] for token in encoding.ids)) for encoding in encodings)
        return dict(zip(self.task.texts, hashes, strict=True))


def _sum_training_seconds(model: Artifact, step_seconds: dict[str, float]) -> float:
    total = 0.0
    for step in model.get_lineage():
        if step.kind == "adapt":
            total += step_seconds.get(step.directory.name, 0.0)
        elif step.kind == "pretrain":
            seconds = read_manifest(step.directory).results["seconds"]
            if step is model.step:  # an exported checkpoint counts in proportion to its tokens
                final_tokens = read_manifest(step.directory / FINAL).results["tokens"]
                seconds *= read_manifest(model.path).results["tokens"] / final_tokens
            total += seconds
    return total


def _read_losses(model: Artifact) -> tuple[tuple[int, float], ...]:
    if not model.step or model.step.kind != "pretrain":
        return ()
    last_step = read_manifest(model.path).results["step"]
    rows = read_metrics(model.step.directory)
    return tuple(
        (int(row["step"]), row["loss"]) for row in rows if "loss" in row and row["step"] <= last_step
    )


def _describe_origin(plan: ResolvedStudy, arm_name: str) -> str:
    model = _truncate_path(plan.origins[arm_name].model or "random weights")
    vocab = plan.study.arms[arm_name].vocab
    return f"{model}, with the vocabulary {_truncate_path(vocab)}" if vocab else model


def _describe_step(step: Step) -> str:
    settings = _describe_settings(step.settings)
    return f"{step.label}: {settings}" if settings else step.label


def _describe_settings(settings: Settings, exclude: str = "") -> str:
    """Return the non-default settings other than `exclude`, in the form of `--set`."""

    def format_items(values: dict[str, Any]) -> str:
        return ", ".join(f"{name}={format_value(value)}" for name, value in values.items() if name != exclude)

    def format_value(value: Any) -> str:
        if isinstance(value, dict):
            return f"({format_items(value)})"
        return ",".join(map(format_value, value)) if isinstance(value, list) else _truncate_path(str(value))

    return format_items(get_non_default_settings(settings))


def _truncate_path(name: str) -> str:
    """Return the last two components of an absolute path, since a report may be published.

    >>> _truncate_path("/home/me/data/ner/NCBI-disease"), _truncate_path("org/model@v2")
    ('ner/NCBI-disease', 'org/model@v2')
    """
    return "/".join(Path(name).parts[1:][-2:]) if Path(name).is_absolute() else name
