"""A study's tasks: their examples, the steps that score a model, and the outcomes of those steps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from vocabkit.embeddings import evaluate
from vocabkit.evaluation.datasets import EvaluationDataset
from vocabkit.evaluation.discovery import load_datasets
from vocabkit.finetune import FinetuneResult, FinetuneSettings, finetune
from vocabkit.finetune.data.splits import Splits
from vocabkit.finetune.defaults import SCALING, apply_version_1_hyperparameters
from vocabkit.finetune.metrics.cases import read_cases
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS
from vocabkit.io.manifests import fingerprint, fingerprint_files, read_manifest
from vocabkit.io.outputs import create_output_directory, write_manifest
from vocabkit.io.paths import InputPaths
from vocabkit.privacy.contamination import read_training_hashes, write_training_hashes
from vocabkit.study.settings import ZERO_SHOT_KINDS, Study
from vocabkit.study.step_cache import Artifact, Step, StepCache
from vocabkit.terminology import read_terminology

TASK_ACRONYMS = {
    "nli": "natural language inference",
    "rqe": "recognizing question entailment",
    "qa": "question answering",
    "ner": "named entity recognition",
}


class Outcome(NamedTuple):
    """One model's result on one example. `evaluate` steps store the fields by position.

    The task's metric is the sum of `numerator` divided by the sum of `denominator`.
    """

    id: str
    group: str
    numerator: float
    denominator: float
    truth: str
    predicted: str
    is_seen: bool  # the model was trained on the example


class FinetuneTask:
    """A task on which each model is fine-tuned once for each seed."""

    def __init__(self, study: Study, name: str, cache: StepCache) -> None:
        self.name, self.kind, self.seeds, self._cache = name, study.kind(name), study.seeds, cache
        self.metric = TASKS[self.kind].measure
        self.is_pretokenized = TASKS[self.kind].head == "token_logits"
        self.data = study.tasks[name].get("data", "")
        # New runs must use the same defaults as the runs that the directory already contains.
        self.settings = study.get_finetune_settings(name, as_version_1=bool(cache.version_1))
        self.input_paths: list[InputPaths] = [self.data or None]
        self._sources, self._file_hashes = None, {}
        if self.data:
            self._sources = find_sources(self.kind, self.data, self.settings, encoding=cache.encoding)
            self._file_hashes = self._sources.compute_fingerprints()
            self.input_paths.append(self._sources.get_input_paths())

    @cached_property
    def splits(self) -> Splits:
        return self._sources.read_splits() if self._sources else Splits([], [], [])

    @cached_property
    def split(self) -> str:
        """The split on which arms are compared."""
        return "test" if any(example.label is not None for example in self.splits.test) else "dev"

    @cached_property
    def texts(self) -> Mapping[str, Sequence[str]]:
        """The texts of the labeled examples of `split`, by id."""
        examples = getattr(self.splits, self.split)
        return {example.name: example.texts for example in examples if example.label is not None}

    def add_steps(self, models: Sequence[Artifact]) -> Iterator[Step]:
        """Yield a step for each seed. The seeds are assigned to `models` round-robin."""
        title = f"{self.name}: {TASK_ACRONYMS[self.kind]}" if self.kind in TASK_ACRONYMS else self.name
        for seed, model in zip(self.seeds, cycle(models)):
            settings = replace(self.settings, seed=seed)
            yield self._cache.add_step(
                "finetune",
                settings,
                [model],
                partial(self._run_step, settings, model.path),
                detail=f"{self.name}, seed {seed}",
                description=f"Fine-tuning on {title}, seed {seed}",
                extra_keys={"task": self.kind, "files": self._file_hashes, "automatic": SCALING},
            )

    def read_outcomes(self, step: Step, split: str) -> list[Outcome]:
        """Return the outcomes of the finished `step` on `split`."""
        return [
            Outcome(
                case.id, case.group, case.numerator, case.denominator, case.truth, case.predicted, case.seen
            )
            for case in read_cases(step.directory, split)
        ]

    def read_result(self, step: Step) -> FinetuneResult:
        """Return the result of the finished `step`."""
        return msgspec.convert(read_manifest(step.directory).results, FinetuneResult)

    def _run_step(self, settings: FinetuneSettings, model: str, output: Path) -> None:
        if self._cache.version_1:
            settings = apply_version_1_hyperparameters(settings, TASKS[self.kind], model)
        finetune(self.kind, self.data, output, settings, model=model, encoding=self._cache.encoding)


class ZeroShotTask:
    """The dataset at `index` among the `datasets` of the study's `task`. It has no training and no seed."""

    is_pretokenized = False
    seeds = (0,)

    def __init__(
        self, study: Study, task: str, datasets: Sequence[EvaluationDataset], index: int, cache: StepCache
    ) -> None:
        self._task, self.datasets, self._index, self._cache = task, datasets, index, cache
        dataset = datasets[index]
        self.name = task if len(datasets) == 1 else f"{task}/{dataset.name}"
        self.kind, self.metric, self.split = str(dataset.kind), dataset.measure, dataset.split
        self.texts: Mapping[str, Sequence[str]] = {case.id: case.texts for case in dataset.cases}
        self.data, self.settings = study.tasks[task]["data"], study.get_evaluate_settings(task)
        self._glossary = study.tasks[task].get("glossary")
        self._file_hashes = [fingerprint_files(dataset.files) for dataset in datasets]
        self.input_paths: list[InputPaths] = [self.data, self._glossary, dataset.files]

    def add_steps(self, models: Sequence[Artifact]) -> Iterator[Step]:
        """Yield a step for each model. All datasets of one task share that step."""
        for model in models:
            yield self._cache.add_step(
                "evaluate",
                self.settings,
                [model],
                partial(self._run_step, model),
                detail=self._task,
                description=f"Evaluating on {self._task}, without training",
                extra_keys={"files": self._file_hashes},
            )

    def read_outcomes(self, step: Step, split: str) -> list[Outcome]:
        """Return the outcomes of the finished `step`. A dataset has only one split."""
        return msgspec.convert(read_manifest(step.directory).results["sets"][self._index], list[Outcome])

    def _run_step(self, model: Artifact, output: Path) -> None:
        encoding = self._cache.encoding
        if model.glossary and not read_training_hashes(model.path):  # format version 1 did not store them
            concepts = read_terminology(model.glossary, encoding=encoding).concepts
            write_training_hashes(model.path, concepts=concepts)
        with create_output_directory(output) as directory:
            settings = replace(self.settings, baselines=False)
            result = evaluate(model.path, self.data, settings, glossary=self._glossary, encoding=encoding)
            # Only Spearman's correlation on a subset of the examples needs the true and predicted values.
            outcomes = [
                [
                    Outcome(
                        case.id, case.group, score.credit, 1.0, case.truth, str(score.similarity), score.seen
                    )
                    if dataset.kind == "similarity"
                    else Outcome(case.id, fingerprint(case.group), score.credit, 1.0, "", "", score.seen)
                    for case, score in zip(dataset.cases, dataset.scores[0].outcomes, strict=True)
                ]
                for dataset in result.sets
            ]
            write_manifest(directory, "evaluation", self.settings, {}, {"sets": outcomes})


StudyTask = FinetuneTask | ZeroShotTask


def open_tasks(study: Study, cache: StepCache) -> Iterator[StudyTask]:
    """Yield the tasks of `study`. A zero-shot task gives one for each dataset under its path."""
    for name, task in study.tasks.items():
        if study.kind(name) not in ZERO_SHOT_KINDS:
            yield FinetuneTask(study, name, cache)
        elif task.get("data"):
            datasets = load_datasets(task["data"], task.get("glossary"), encoding=cache.encoding)
            for index in range(len(datasets)):
                yield ZeroShotTask(study, name, datasets, index, cache)
