"""The settings of `pretrain`, which are called a recipe, and their merge with a DeepSpeed JSON file."""

import json
from math import ceil
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.text import StrPath, read_text
from vocabkit.settings import MAX_SETTINGS_CHARACTERS, Settings, apply_overrides, load_settings
from vocabkit.training.trackers import TrackerName

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
BatchSize = Annotated[int, Meta(ge=1, le=1_048_576)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, Meta(ge=0, le=1e30)]
MaskRate = Annotated[float, Meta(gt=0, lt=1)]
BelowOne = Annotated[float, Meta(ge=0, lt=1)]

ZERO_STAGES = (0, 1, 2)

# The keys of a DeepSpeed JSON file.
_SECTIONS = ("zero_optimization", "optimizer", "scheduler", "fp16", "bf16", "bfloat16")
_MICRO_BATCH_SIZE = "train_micro_batch_size_per_gpu"
_ACCUMULATION = "gradient_accumulation_steps"
# The keys that the recipe replaces, and that are therefore not passed to DeepSpeed.
_RECIPE_KEYS = {*_SECTIONS, _MICRO_BATCH_SIZE, _ACCUMULATION, "train_batch_size", "gradient_clipping"}


class Phase(Settings, frozen=True, kw_only=True):
    """Consecutive steps at one sequence length.

    Attributes:
        steps: The number of steps.
        seq_len: The tokens in each sequence, including special tokens.
        batch_size: Overrides the recipe's `batch_size`.
        learning_rate: Overrides the recipe's `learning_rate`.
        mask_rate: Overrides the recipe's `mask_rate`, except in validation.
        new_tokens_only: Whether to train only the embeddings that `adapt` added.
    """

    steps: Count
    seq_len: Annotated[int, Meta(ge=8, le=65_536)]
    batch_size: BatchSize | None = None
    learning_rate: Positive | None = None
    mask_rate: MaskRate | None = None
    new_tokens_only: bool = False


class Recipe(Settings, frozen=True, kw_only=True):
    """The settings of `pretrain`.

    The settings from `checkpoint_every` on may change when a run is resumed, and `steps` does not scale them.

    Attributes:
        phases: The phases, in order.
        batch_size: The sequences in each step, over all ranks.
        keep_models: The steps after which a model directory is exported.
        seed: Seeds initial weights, examples, masks and dropout.
        learning_rate: The peak learning rate.
        warmup_steps: The steps of linear warmup.
        decay_to: The fraction of `learning_rate` that the linear decay approaches.
        decay_share: The fraction of the steps after the warmup over which the rate decays.
        optimizer: With `muon`, Muon trains the hidden matrices and AdamW the other parameters.
        muon_lr_scale: Multiplies the learning rate of Muon's matrices.
        new_token_lr_scale: Multiplies the learning rate of the embeddings that `adapt` added.
        weight_decay: The weight decay. Biases and layer norms get none.
        adam_betas: AdamW's betas.
        adam_epsilon: AdamW's epsilon.
        max_grad_norm: The norm to which gradients are clipped. 0 disables clipping.
        family: The architecture of a new model of a named `size`.
        size: The size of a new model: tiny, mini, small, medium, base, large, or a `config.json`.
        config: Overrides values of the model's config.
        dropout: Overrides the model's dropout probabilities.
        mask_rate: The fraction of tokens to predict.
        whole_word_masking: Whether all tokens of a word are masked together.
        next_sentence: Whether to train next-sentence prediction, if the family has it.
        frequency_bias: Whether a new masked-LM head starts from the corpus's token frequencies.
        sampled_softmax: The candidates of a sampled softmax in each step. None uses the full softmax.
        corpus_weights: The sampling weight of each corpus. Without weights, corpora are concatenated.
        checkpoint_every: The steps between checkpoints.
        keep_checkpoints: How many of the newest checkpoints are retained.
        log_every: The maximum steps between rows of metrics. A short run logs more often.
        validate_every: The maximum steps between validations.
        validation_tokens: The tokens in each validation. 0 disables validation.
        micro_batch_tokens: The maximum tokens in one forward pass. The default depends on the device.
        engine: `auto` uses DeepSpeed under a launcher, and torch otherwise.
        zero_stage: The ZeRO stage, 0 to 2. The default is that of `deepspeed_config`, or 0.
        deepspeed_config: The path of a DeepSpeed JSON file.
        precision: `auto` is fp32 on a CPU, and bf16 or else fp16 on a GPU.
        compile: Whether to use `torch.compile`. By default it is used on CUDA.
        deterministic: Whether a GPU uses only deterministic kernels, as a CPU always does.
        timeout_seconds: How long to wait for an unresponsive rank.
        token_cache: A directory in which runs share tokenized corpora. The default is inside the output.
        workers: The processes that tokenize. The default on Linux is one for each core.
        report_to: The tracker of the metrics: `tensorboard`, `mlflow`, `wandb`, `trackio` or `none`.
    """

    phases: Annotated[tuple[Phase, ...], Meta(min_length=1, max_length=100)] = (
        Phase(steps=90_000, seq_len=128),
        Phase(steps=10_000, seq_len=512),
    )
    batch_size: BatchSize = 32
    keep_models: tuple[Count, ...] = ()
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 42

    learning_rate: Positive = 1e-4
    warmup_steps: Annotated[int, Meta(ge=0)] = 0
    decay_to: Annotated[float, Meta(ge=0, le=1)] = 0.0
    decay_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    optimizer: Literal["adamw", "muon"] = "adamw"
    muon_lr_scale: Positive = 1.0
    new_token_lr_scale: Positive = 1.0
    weight_decay: NonNegative = 0.01
    adam_betas: tuple[BelowOne, BelowOne] = (0.9, 0.999)
    adam_epsilon: Positive = 1e-6
    max_grad_norm: NonNegative = 1.0

    family: Literal["bert", "modernbert"] = "bert"
    size: str = "base"
    config: dict[str, int | float | bool | str] = field(default_factory=dict)
    dropout: BelowOne | None = None
    mask_rate: MaskRate = 0.15
    whole_word_masking: bool = False
    next_sentence: bool = True
    frequency_bias: bool = False
    sampled_softmax: Annotated[int, Meta(ge=2)] | None = None
    corpus_weights: tuple[Positive, ...] = ()

    checkpoint_every: Count = 1000
    keep_checkpoints: Count = 2
    log_every: Count = 100
    validate_every: Count = 1000
    validation_tokens: Annotated[int, Meta(ge=0, le=1_000_000_000)] = 65_536
    micro_batch_tokens: Count | None = None
    engine: Literal["auto", "torch", "deepspeed"] = "auto"
    zero_stage: int | None = None
    deepspeed_config: str | None = None
    precision: Literal["auto", "fp32", "tf32", "bf16", "fp16"] = "auto"
    compile: bool | None = None
    deterministic: bool = False
    timeout_seconds: Annotated[float, Meta(ge=1, le=1_000_000)] = 1800
    token_cache: str | None = None
    workers: Annotated[int, Meta(ge=1, le=1024)] | None = None
    report_to: TrackerName = "tensorboard"

    EXCLUDED_FROM_FINGERPRINT: ClassVar = frozenset(
        {"checkpoint_every", "keep_checkpoints", "log_every", "validate_every", "validation_tokens"}
        | {"micro_batch_tokens", "engine", "zero_stage", "deepspeed_config", "precision", "compile"}
        | {"deterministic", "timeout_seconds", "token_cache", "workers", "report_to"}
    )

    def __post_init__(self) -> None:
        if self.zero_stage is not None:
            _validate_zero_stage(self.zero_stage, "zero_stage")
        if self.engine == "torch" and (self.zero_stage or self.deepspeed_config):
            raise VocabkitError("zero_stage and deepspeed_config need DeepSpeed, but engine is 'torch'")
        for name, value in ("optimizer", "muon"), ("precision", "fp16"):
            if self.zero_stage and getattr(self, name) == value:
                raise VocabkitError(
                    f"{name} {value} needs unpartitioned gradients, but ZeRO stage {self.zero_stage} "
                    "partitions them; use zero_stage=0, which runs on any number of ranks"
                )
        last_export_step = max(self.keep_models, default=0)
        for name, step in ("warmup_steps", self.warmup_steps), ("keep_models", last_export_step):
            if step > self.steps:
                raise VocabkitError(
                    f"{name}: step {step:,} exceeds the phases' {self.steps:,} steps; "
                    "change it too, or scale the whole recipe with --steps"
                )

    @property
    def steps(self) -> int:
        """The total steps of all phases."""
        return sum(phase.steps for phase in self.phases)


def load_recipe(source: StrPath, *, encoding: str | None = None) -> Recipe:
    """Load a recipe.

    Args:
        source: The path of a TOML or JSON file, or the name of a built-in recipe.
        encoding: The file's encoding, if it is not UTF-8. By default it is detected.

    Returns:
        The validated recipe.

    Raises:
        VocabkitError: `source` cannot be read, or has an unknown setting or an invalid value.
    """
    return load_settings(Recipe, source, Path(__file__).parent / "recipes", encoding=encoding)


def merge_deepspeed_config(
    recipe: Recipe, world_size: int, encoding: str | None = None
) -> tuple[Recipe, dict[str, Any], list[str]]:
    """Merge the file `recipe.deepspeed_config`, if there is one, with `recipe`.

    The file controls how ranks divide the work. The batch size, optimizer, schedule and clipping belong to
    the recipe: a value in the file must be "auto" or equal, so that the manifest describes the run correctly.

    Returns:
        The recipe with the file's ZeRO stage, precision and micro-batch size; the rest of the file, for
        DeepSpeed; and warnings.

    Raises:
        VocabkitError: The file is not valid JSON, or contradicts `recipe`.
    """
    path = recipe.deepspeed_config
    zero_options = {"stage": recipe.zero_stage or 0}
    if path is None:
        return recipe, {"zero_optimization": zero_options}, []
    config = _read_deepspeed_config(path, encoding)
    zero_options |= config["zero_optimization"]
    _validate_zero_stage(zero_options["stage"], path)
    _raise_if_conflicting(config, recipe)

    overrides: dict[str, Any] = {"zero_stage": zero_options["stage"]}
    if recipe.precision == "auto":
        overrides["precision"] = _get_precision(config)
    micro_batch_size = _get_micro_batch_size(config, recipe, world_size)
    if micro_batch_size and recipe.micro_batch_tokens is None:
        # Later phases take equally many tokens, and so about as much memory.
        overrides["micro_batch_tokens"] = micro_batch_size * recipe.phases[0].seq_len
    options = {key: value for key, value in config.items() if key not in _RECIPE_KEYS}
    warnings = (
        [f"{path}: scheduler is ignored, and the recipe's schedule is used"] if config["scheduler"] else []
    )
    return apply_overrides(recipe, overrides, path), options | {"zero_optimization": zero_options}, warnings


def _read_deepspeed_config(path: str, encoding: str | None) -> dict[str, Any]:
    """Return the file with all of `_SECTIONS`, and without the "auto" values of `transformers`' Trainer."""
    try:
        config = json.loads(
            read_text(path, MAX_SETTINGS_CHARACTERS, encoding=encoding),
            object_hook=lambda table: {key: value for key, value in table.items() if value != "auto"},
        )
    except (ValueError, RecursionError) as error:
        raise VocabkitError(f"{path}: not valid JSON ({summarize_error(error)})") from None
    if not isinstance(config, dict):
        raise VocabkitError(f"{path}: expected a JSON object")
    for name in _SECTIONS:
        if not isinstance(config.setdefault(name, {}), dict):
            raise VocabkitError(f"{path}: {name} must be a JSON object")
    for name in _MICRO_BATCH_SIZE, _ACCUMULATION:
        value = config.get(name)
        if value is not None and (not isinstance(value, int) or value < 1):
            raise VocabkitError(f'{path}: {name} must be a positive integer or "auto", got {value!r}')
    return config


def _raise_if_conflicting(config: dict[str, Any], recipe: Recipe) -> None:
    path, optimizer = recipe.deepspeed_config, config["optimizer"]
    if str(optimizer.get("type", "adamw")).lower() not in ("adam", "adamw", "fusedadam"):
        raise VocabkitError(f"{path}: optimizer is {optimizer['type']}, but the recipe selects it; remove it")

    adam = optimizer["params"] if isinstance(optimizer.get("params"), dict) else {}
    # Each is (section of the file, key there, setting of the recipe, its value).
    comparisons = [
        (config["zero_optimization"], "stage", "zero_stage", recipe.zero_stage),
        (config, "gradient_clipping", "max_grad_norm", recipe.max_grad_norm),
        (adam, "lr", "learning_rate", recipe.learning_rate),
        (adam, "betas", "adam_betas", list(recipe.adam_betas)),
        (adam, "eps", "adam_epsilon", recipe.adam_epsilon),
        (adam, "weight_decay", "weight_decay", recipe.weight_decay),
    ]
    for phase in recipe.phases:
        comparisons.append((config, "train_batch_size", "batch_size", phase.batch_size or recipe.batch_size))
    for section, key, setting, expected in comparisons:
        if expected is not None and section.get(key) not in (None, expected):
            raise VocabkitError(
                f"{path}: {key} is {section[key]}, but the recipe's {setting} is {expected}; "
                f'make it "auto", or change the recipe with --set {setting}=...'
            )


def _get_precision(config: dict[str, Any]) -> str:
    bf16_enabled = (config["bf16"] | config["bfloat16"]).get("enabled")
    if bf16_enabled:
        return "bf16"
    if config["fp16"].get("enabled"):
        return "fp16"
    return "auto" if bf16_enabled is None else "fp32"


def _get_micro_batch_size(config: dict[str, Any], recipe: Recipe, world_size: int) -> int | None:
    """Return the micro-batch size that `config` sets or implies for the first phase."""
    if config.get(_MICRO_BATCH_SIZE):
        return int(config[_MICRO_BATCH_SIZE])
    if config.get(_ACCUMULATION):
        batch_size = recipe.phases[0].batch_size or recipe.batch_size
        return ceil(batch_size / world_size / int(config[_ACCUMULATION]))
    return None


def _validate_zero_stage(stage: object, location: str) -> None:
    """Raise a `VocabkitError` that starts with `location` unless `stage` is in `ZERO_STAGES`."""
    if stage not in ZERO_STAGES:
        raise VocabkitError(
            f"{location}: ZeRO stage {stage!r} is not supported; choose 0, 1 or 2 (enough for BERT-large)"
        )
