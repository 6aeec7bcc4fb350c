"""`--preset best` for RQE and QA: features from frozen encoders, under a small trained head."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Pair, group_by
from vocabkit.finetune.data.splits import subsample_groups
from vocabkit.finetune.prediction import FitInputs, ModelOutput
from vocabkit.finetune.presets.encoders import (
    DEFAULT_ENCODER,
    DEFAULT_RERANKER,
    RERANKER_DIRECTORY,
    FrozenEncoders,
)
from vocabkit.finetune.presets.features import (
    DECREASING_FEATURES,
    INCREASING_FEATURES,
    MAX_ANSWER_CHARACTERS,
    MAX_QUESTION_CHARACTERS,
    RELATED_COSINE,
    Features,
    compute_answer_features,
    compute_entailment_features,
)
from vocabkit.finetune.presets.hard_pairs import (
    create_pairs_from_answers,
    create_pairs_from_medquad,
    find_answer_files,
    read_medquad,
)
from vocabkit.finetune.presets.head import LogisticHead, Prior, TrainingRow, fit_head, read_head
from vocabkit.finetune.presets.questions import QuestionIndex
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.sources import NamedInputs, Sources
from vocabkit.finetune.tasks import TASKS
from vocabkit.finetune.tasks.base import Task
from vocabkit.io.outputs import write_json
from vocabkit.io.paths import as_path
from vocabkit.progress import log_message

HEAD_FILE = "head.json"
RQE_TRAINING_PAIRS = 400  # unless `max_train` is set; nearly all of MEDIQA's are too easy to learn from

_IN_DOMAIN_SOURCES = ("dev", "qa_messages")
_SHORT_QUESTION_WORDS = 10
_COSINE_BAND = 0.1
_EASY_WEIGHT = 0.5  # of pairs on different subjects

PairsBySource = dict[str, list[Pair]]


class Preset(NamedTuple):
    """A task's features and hyperparameters. The prior and the weights were tuned by cross-validation."""

    compute_features: Callable[[Sequence[Pair], FrozenEncoders], list[Features]]
    prior: Prior
    weights: Mapping[str, float]  # by source
    max_second_characters: int
    has_question_pairs: bool  # if so, hard pairs are added, and either text may occur in test


PRESETS = {
    "qa": Preset(
        compute_features=compute_answer_features,
        prior=Prior(penalty=60.0, adaptation=0.4),
        weights={"train": 1.0, "dev": 2.0},
        max_second_characters=MAX_ANSWER_CHARACTERS,
        has_question_pairs=False,
    ),
    "rqe": Preset(
        compute_features=compute_entailment_features,
        prior=Prior(
            penalty=30.0,
            unpenalized=["unrelated"],
            increasing=INCREASING_FEATURES,
            decreasing=DECREASING_FEATURES,
        ),
        weights={"train": 0.3, "dev": 1.0, "qa_messages": 1.0, "qa_short_questions": 0.3, "medquad": 0.2},
        max_second_characters=MAX_QUESTION_CHARACTERS,
        has_question_pairs=True,
    ),
}


@dataclass(frozen=True)
class PresetPredictor:
    """The frozen encoders with a fitted head."""

    preset: Preset
    labels: tuple[str, ...]
    encoders: FrozenEncoders
    head: LogisticHead

    def predict(self, examples: list[Pair]) -> ModelOutput:
        rows = self.preset.compute_features(examples, self.encoders)
        probabilities = self.head.predict_probabilities([pair.first for pair in examples], rows)
        truncated_count = sum(
            len(pair.first) > MAX_QUESTION_CHARACTERS or len(pair.second) > self.preset.max_second_characters
            for pair in examples
        )
        return ModelOutput(np.array([[1 - value, value] for value in probabilities]), truncated_count)

    def save(self, directory: Path) -> None:
        self.encoders.save(directory)
        write_json(directory / HEAD_FILE, self.head)


def get_extra_inputs(sources: Sources) -> NamedInputs:
    inputs: dict[str, Any] = _get_model_names(sources)
    has_question_pairs = PRESETS[sources.task.name].has_question_pairs
    if has_question_pairs and (files := find_answer_files(sources.data, sources.encoding)):
        inputs |= {"answers": files.train, "other answers": tuple(filter(None, (files.dev, files.test)))}
    return inputs


def fit(inputs: FitInputs) -> tuple[PresetPredictor, dict[str, Any]]:
    task, preset = inputs.sources.task, PRESETS[inputs.sources.task.name]
    by_source, excluded_count = collect_training_pairs(inputs)
    if len({pair.label for pairs in by_source.values() for pair in pairs}) < 2:
        raise VocabkitError("train and dev need both labels, among questions that are not in test")
    encoders = FrozenEncoders(**_get_model_names(inputs.sources), cache=inputs.scratch_directory / "encoded")
    rows = [
        row for name, pairs in by_source.items() for row in iter_training_rows(task, name, pairs, encoders)
    ]
    training = {
        **_get_model_names(inputs.sources),
        "pairs": {name: len(pairs) for name, pairs in by_source.items()},
        "left_out_for_test": excluded_count,
        "dev_scoring": "cross-validated by question",
    }
    head = replace(fit_head(rows, inputs.sources.settings.seed, preset.prior), rarity_by=encoders.rarity_by)
    return PresetPredictor(preset, task.labels.names, encoders, head), training


def load(task: Task, directory: Path, settings: FinetuneSettings) -> PresetPredictor:
    head = read_head(directory / HEAD_FILE)
    encoders = FrozenEncoders(directory, directory / RERANKER_DIRECTORY, rarity_by=head.rarity_by)
    return PresetPredictor(PRESETS[task.name], task.labels.names, encoders, head)


def collect_training_pairs(inputs: FitInputs) -> tuple[PairsBySource, int]:
    """Return the training pairs by source, and the number excluded for containing a test question."""
    splits, settings = inputs.splits, inputs.sources.settings
    by_source = {"train": splits.train, "dev": [pair for pair in splits.dev if pair.label]}
    question_count, test_questions = 1, list[str]()
    if PRESETS[inputs.sources.task.name].has_question_pairs:
        question_count = 2
        added, test_questions = _create_hard_pairs(inputs.sources)
        by_source["train"] = subsample_groups(splits.train, settings.max_train or RQE_TRAINING_PAIRS)
        by_source |= added
    elif settings.medquad:
        log_message("medquad adds pairs of questions, which only rqe learns from; it is not used for qa")
    test_questions += [text for pair in splits.test for text in pair.texts[:question_count]]
    index = QuestionIndex(sorted(set(test_questions)))
    filtered = {
        name: [pair for pair in pairs if not any(map(index.find_duplicate, pair.texts[:question_count]))]
        for name, pairs in by_source.items()
    }
    return filtered, sum(map(len, by_source.values())) - sum(map(len, filtered.values()))


def iter_training_rows(
    task: Task, source: str, pairs: Sequence[Pair], encoders: FrozenEncoders
) -> Iterator[TrainingRow]:
    """Yield the features and the sample weight of each of the `pairs` from `source`."""
    preset, intercept_name = PRESETS[task.name], "" if source in _IN_DOMAIN_SOURCES else source
    rows = preset.compute_features(pairs, encoders)
    correct = [pair.label == task.labels.names[1] for pair in pairs]
    balance = [1.0] * len(rows)
    if preset.has_question_pairs:
        balance = compute_balancing_weights([row["cosine"] for row in rows], correct)
    for pair, row, label, weight in zip(pairs, rows, correct, balance, strict=True):
        yield TrainingRow(pair.first, row, label, weight * preset.weights[source], intercept_name)


def compute_balancing_weights(cosines: Sequence[float], correct: Sequence[bool]) -> list[float]:
    """Return weights under which the cosine of related questions is independent of the label."""
    weights = [_EASY_WEIGHT] * len(cosines)
    related = (index for index, cosine in enumerate(cosines) if cosine >= RELATED_COSINE)
    bands = group_by(related, lambda index: min((cosines[index] - RELATED_COSINE) // _COSINE_BAND, 3))
    for band in bands.values():
        positive_ratio = (sum(correct[index] for index in band) + 1) / (len(band) + 2)
        for index in band:
            weights[index] = 2 * (1 - positive_ratio if correct[index] else positive_ratio)
    return weights


def _get_model_names(sources: Sources) -> dict[str, str]:
    return {
        "encoder": str(sources.model or DEFAULT_ENCODER),
        "reranker": sources.settings.reranker or DEFAULT_RERANKER,
    }


def _create_hard_pairs(sources: Sources) -> tuple[PairsBySource, list[str]]:
    """Return RQE's hard pairs, and the questions of QA's test set, which must be excluded too."""
    added: PairsBySource = {}
    test_questions, qa, defaults = [], TASKS["qa"], FinetuneSettings()
    if files := find_answer_files(sources.data, sources.encoding):
        answer_files = filter(None, (*files.train, files.dev))
        answers = [pair for source in answer_files for pair in qa.read_examples(source, defaults)]
        for pair in create_pairs_from_answers(answers):
            is_short = len(pair.first.split()) <= _SHORT_QUESTION_WORDS and ". " not in pair.first
            added.setdefault("qa_short_questions" if is_short else "qa_messages", []).append(pair)
        test_questions = [pair.first for pair in qa.read_examples(files.test, defaults)] if files.test else []
    else:
        log_message("no MEDIQA_Task3_QA directory in or beside the data, so no hard pairs from QA's answers")
    if sources.settings.medquad:
        topics = read_medquad(as_path(sources.settings.medquad), sources.encoding)
        added["medquad"] = list(create_pairs_from_medquad(topics, sources.settings.seed))
    return added, test_questions
