"""Validate a study before it runs, and estimate its run time and its smallest detectable differences."""

import math
import shutil
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from vocabkit.embeddings import AdaptSettings, ProbeSettings
from vocabkit.errors import VocabkitError
from vocabkit.io.hub import HubError
from vocabkit.io.paths import as_path
from vocabkit.models.config import get_family, get_max_positions, locate_model_directory, read_config
from vocabkit.morphology.lexicon import load_lexicon
from vocabkit.pretrain import Recipe
from vocabkit.pretrain.schedule import make_schedule
from vocabkit.study.inputs import list_input_files
from vocabkit.study.plan import ResolvedStudy
from vocabkit.study.settings import Arm, parse_launcher
from vocabkit.study.step_cache import Step
from vocabkit.study.tasks import FinetuneTask, ZeroShotTask
from vocabkit.vocab import load_vocabulary

# The assumptions about two arms that have not run yet; docs/study.md states them.
DISAGREEMENT_RATE = 0.1  # the fraction of examples on which they differ
SEED_STANDARD_DEVIATION = 0.01

_ENCODER_EFFICIENCY = 0.55  # relative to the timed matrix multiplication
_STEP_OVERHEAD_SECONDS = 3.0  # loading and saving
_BERT_BASE_CONFIG = {"num_hidden_layers": 12, "hidden_size": 768, "vocab_size": 30_522}
_MASKED_FRACTION = 0.15
_ADAPT_REFERENCE_WEIGHTS = 11e6  # without the embeddings; beyond it, `adapt` reads fewer tokens
_TOKENS_PER_WORD = 1.5  # of medical text in a general vocabulary
_TRAINING_COST = 3  # of a forward and a backward pass, in forward passes
_SAMPLE_SIZE = 500
_SPLIT_BYTES_PER_SECOND = 4e6
_DEFAULT_MAX_LENGTH = 256
_ADAPT_TOKENS_BY_INIT = {"distill": 1e6, "meaning": 1e6}
_SHORTEN_TOKENS_PER_PERCENT = 1e5


class DryRunEstimator:
    """Validate the arms and tasks of `plan`. It reads configs, tokenizers and data, but no weights.

    Attributes:
        errors: The reason for each arm or task that cannot run.
        warnings: Problems that may not apply to the machine that runs the study.
        unreachable: The Hub error of each arm that could not be validated.
    """

    def __init__(self, plan: ResolvedStudy) -> None:
        self._plan = plan
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self.unreachable: dict[str, str] = {}
        self._configs: dict[str, Mapping[str, Any]] = {}
        self._example_counts: dict[str, int] = {}
        for name, arm in plan.study.arms.items():
            try:
                self._validate_arm(name, arm)
            except HubError as error:
                self.unreachable[name] = str(error)
            except VocabkitError as error:
                self.errors.append(f"arms.{name}: {error}")
        for name, task in plan.tasks.items():
            try:
                self._example_counts[name] = len(task.texts)
            except VocabkitError as error:
                self.errors.append(f"tasks.{name}: {error}")
        if plan.study.launcher:
            program = parse_launcher(plan.study.launcher)[0]
            if not shutil.which(program):
                self.warnings.append(f"The launcher, {program}, is not on this machine.")

    def estimate_seconds(self, step: Step) -> float:
        """Return a rough run time of `step` on this machine, from its cost and a timed matrix product."""
        if step.is_finished:
            return 0.0
        if step.kind == "split":
            files = (file for path in step.inputs[0].paths for file in list_input_files(Path(path)))
            seconds = sum(file.stat().st_size for file in files) / _SPLIT_BYTES_PER_SECOND
        else:
            variants = step.variants[:1]
            if step.kind == "probe":
                variants = [variant for variant in step.variants for _ in self._plan.replicates[variant]]
            flops = sum(self._count_flops_per_token(variant, step.kind) for variant in variants)
            seconds = self._estimate_tokens(step) * flops / self._flops_per_second
        return round(_STEP_OVERHEAD_SECONDS + seconds, 1)

    def estimate_margins(self) -> dict[str, float]:
        """Return each task's smallest significant difference, if the arms behave as assumed."""
        from vocabkit.study.statistics import estimate_margin

        plan = self._plan
        comparisons = (len(plan.models) - 1) * (len(plan.tasks) + bool(plan.corpus))
        margins = {}
        for name, example_count in self._example_counts.items():
            run_count = plan.study.replicates if plan.study.replicates > 1 else len(plan.tasks[name].seeds)
            if example_count and comparisons:
                margins[name] = estimate_margin(
                    example_count, run_count, comparisons, DISAGREEMENT_RATE, SEED_STANDARD_DEVIATION
                )
        return margins

    def _validate_arm(self, name: str, arm: Arm) -> None:
        encoding, (model, recipe) = self._plan.encoding, self._plan.origins[name]
        for settings in (arm.inject, arm.build if arm.build and arm.build.morphemes else None):
            if settings and settings.affixes != ("builtin",):
                load_lexicon(settings.affixes, encoding=encoding)
        replacement = load_vocabulary(arm.vocab, encoding=encoding) if arm.vocab else arm.build
        if not model:
            return

        config = self._configs[name] = read_config(model)
        if as_path(model).exists():
            directory = locate_model_directory(model)
            if not any([*directory.glob("*.safetensors"), *directory.glob("*.bin")]):
                raise VocabkitError(f"{model}: has no weights")
        if arm.has_vocabulary or arm.has_adapt_settings or arm.recipe:
            get_family(config, model)  # raises an error for an unsupported architecture
            vocabulary = load_vocabulary(model)
            if replacement and replacement.cased and not vocabulary.cased and not arm.after:
                raise VocabkitError(f"its vocabulary is cased, but {model} is an uncased model")
            needs_wordpiece = arm.inject and arm.inject.segmenter == "wordpiece" and not replacement
            if needs_wordpiece and vocabulary.family.marks_spaces:
                raise VocabkitError(
                    f"{model} has a {vocabulary.segmenter} tokenizer, which cannot be wordpiece"
                )

        lengths = {
            f"the max_length of {task.name}": task.settings.max_length
            for task in self._plan.tasks.values()
            if isinstance(task, FinetuneTask)
        }
        if arm.recipe and recipe:
            lengths["the recipe's seq_len"] = max(phase.seq_len for phase in recipe.phases)
        for setting, length in lengths.items():
            if length > get_max_positions(config):
                raise VocabkitError(
                    f"{setting} is {length}, but {model} has {get_max_positions(config)} positions"
                )

    def _estimate_tokens(self, step: Step) -> float:
        """Return the cost of `step` for one model, in tokens that pass forward through the model."""
        settings = step.settings
        if isinstance(settings, AdaptSettings):
            init_tokens = _ADAPT_TOKENS_BY_INIT.get(str(settings.init), 0)
            return settings.effort * (init_tokens + _SHORTEN_TOKENS_PER_PERCENT * (settings.shorten or 0))
        if isinstance(settings, Recipe):
            schedule = make_schedule(settings, step.extra_keys["steps"], ranks=1, micro_batch_tokens=1)
            return _TRAINING_COST * schedule.total_tokens
        if isinstance(settings, ProbeSettings):  # one pass for each token of a masked word
            return settings.words / _MASKED_FRACTION * _TOKENS_PER_WORD**2
        for name, task in self._plan.tasks.items():
            if step in self._plan.task_steps[step.variants[0], name]:
                if isinstance(task, FinetuneTask):
                    return _estimate_finetune_tokens(task)
                return _estimate_evaluate_tokens(task)
        return 0.0

    @cached_property
    def _flops_per_second(self) -> float:
        import torch

        from vocabkit.models.device import select_device

        device = select_device()
        size = 512 if device.type == "cpu" else 4096
        matrix = torch.ones(size, size, device=device)
        best_seconds = math.inf
        for _ in range(10):
            start_time = time.perf_counter()
            (matrix @ matrix)[0, 0].item()  # synchronizes with the device
            best_seconds = min(best_seconds, time.perf_counter() - start_time)
        return _ENCODER_EFFICIENCY * 2 * size**3 / best_seconds

    def _count_flops_per_token(self, variant: str, kind: str) -> float:
        """Count the operations of a forward pass. A model whose config was not read counts as BERT-base."""
        from vocabkit.pretrain.model import get_size_config

        arm_name = variant.partition("@")[0]
        model, recipe = self._plan.origins[arm_name]
        scratch_config = get_size_config(recipe.size) | recipe.config if recipe and not model else {}
        config = {**_BERT_BASE_CONFIG, **self._configs.get(arm_name, scratch_config)}
        layer_count = config.get("n_layers", config["num_hidden_layers"])
        hidden_size = config.get("dim", config["hidden_size"])
        intermediate_size = config.get("intermediate_size", 4 * hidden_size)
        weight_count = float(layer_count * hidden_size * (4 * hidden_size + 2 * intermediate_size))
        if kind == "adapt":
            return 2 * min(weight_count, math.sqrt(weight_count * _ADAPT_REFERENCE_WEIGHTS))
        architectures = " ".join(config.get("architectures") or ["PreTraining"])
        has_mlm_head = recipe or "PreTraining" in architectures or "MaskedLM" in architectures
        if kind == "probe" and not has_mlm_head:
            return 0.0
        if kind in ("pretrain", "probe"):
            weight_count += _MASKED_FRACTION * hidden_size * config["vocab_size"]
        return 2 * weight_count


def _estimate_finetune_tokens(task: FinetuneTask) -> float:
    """Return the cost of one run. Each stage of a chain is assumed to cost as much as the task."""
    splits, settings = task.splits, task.settings
    max_length = min(settings.max_length, _TOKENS_PER_WORD * (settings.max_words or settings.max_length))
    texts = [" ".join(example.texts) for example in splits.train[:_SAMPLE_SIZE]]
    train_size = len(splits.train)
    min_examples = (settings.min_steps or 0) * min(settings.batch_size, train_size)
    trained_examples = max(train_size * settings.epochs, min_examples) * (1 + len(settings.chain))
    pass_count = _TRAINING_COST * trained_examples + len(splits.dev) + len(splits.test)
    return pass_count * _estimate_mean_length(texts, max_length)


def _estimate_evaluate_tokens(task: ZeroShotTask) -> float:
    """Return the cost of encoding all queries and candidates."""
    max_length, token_count = task.settings.max_length or _DEFAULT_MAX_LENGTH, 0.0
    for dataset in task.datasets:
        queries = dataset.get_example_texts()
        candidates = [concept.name for concept in islice(dataset.candidates(), _SAMPLE_SIZE)]
        token_count += len(queries) * _estimate_mean_length(queries[:_SAMPLE_SIZE], max_length)
        token_count += dataset.candidate_text_count * _estimate_mean_length(candidates, max_length)
    return token_count


def _estimate_mean_length(texts: Sequence[str], max_length: float) -> float:
    return fmean([min(2 + _TOKENS_PER_WORD * len(text.split()), max_length) for text in texts] or [0])
