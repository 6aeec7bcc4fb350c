"""Load and save the weights of `transformers` models."""

import json
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from logging import ERROR, getLogger
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig
from transformers.modeling_utils import load_state_dict
from transformers.utils import logging

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.outputs import translate_write_errors
from vocabkit.io.text import StrPath
from vocabkit.models.config import CONFIG_FILE, WEIGHTS_FILE, locate_model_directory, read_config
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.vocabulary import Vocabulary

TOKEN_ID_KEYS = tuple(f"{role}_token_id" for role in ("pad", "bos", "eos", "cls", "sep", "mask", "unk"))


def load_model(model_class: Any, name: StrPath, config: Any = None, **overrides: Any) -> tuple[Any, set[str]]:
    """Load a `transformers` model in float32.

    Args:
        model_class: The class to instantiate.
        name: A model directory or a Hub name.
        config: A `PretrainedConfig` that replaces the stored config.
        **overrides: Values that override those of the stored config.

    Returns:
        The model, and the names of the weights that the checkpoint lacks.

    Raises:
        VocabkitError: The model does not load, or lacks weights other than its head and BERT's pooler.
    """
    directory = locate_model_directory(name)
    config_values = read_config(name) | overrides
    with translate_load_errors(f"{name}: the model does not load"):
        config = config or AutoConfig.for_model(**config_values)
        model, loading_info = model_class.from_pretrained(
            directory, config=config, output_loading_info=True, dtype=torch.float32
        )

    # `transformers` initializes missing weights randomly.
    missing_names = set(loading_info["missing_keys"])
    base_weights = set(model.base_model.parameters())
    required_names = [
        key
        for key, weight in model.named_parameters()
        if key in missing_names and weight in base_weights and "pooler" not in key
    ]
    if required_names:
        count, example = len(required_names), required_names[0]
        raise VocabkitError(f"{name}: lacks {count} of the encoder's weights, such as {example}")
    return model, missing_names


def read_weights(name: StrPath) -> dict[str, Tensor]:
    """Return the tensors of the file, or of the shards, that `transformers` loads for the model `name`.

    Raises:
        VocabkitError: There is no weight file, or it is invalid.
    """
    directory = locate_model_directory(name)
    for stem, suffix in (("model", "safetensors"), ("pytorch_model", "bin")):
        paths = list(directory.glob(f"{stem}.{suffix}")) or sorted(directory.glob(f"{stem}-*-of-*.{suffix}"))
        if paths:
            with translate_load_errors(f"{name}: the model does not load"):
                return {key: value.detach() for path in paths for key, value in load_state_dict(path).items()}
    raise VocabkitError(f"{name}: the model does not load (it has no model.safetensors or pytorch_model.bin)")


def save_model(model: Any, vocabulary: Vocabulary, directory: Path) -> None:
    """Write every weight of `model`, and the tokenizer of `vocabulary`, to `directory`."""
    with suppress_transformers_logs(), translate_write_errors(directory):
        model.save_pretrained(directory)
    save_vocabulary(vocabulary, directory)
    copy_config_permissions(directory)


def copy_config_permissions(directory: Path) -> None:
    """Give the weight files the mode of `config.json`. safetensors makes them readable by the owner only."""
    for path in directory.rglob("*.safetensors"):
        shutil.copymode(directory / CONFIG_FILE, path)


class CheckpointFormat:
    """The weight names, dtypes, unused weights and config of a checkpoint, which loading discards.

    `save_pretrained` drops the weights that the class does not use, writes random values for the missing
    ones, and casts all of them to one dtype. `write` preserves the original format instead.
    """

    def __init__(self, model: Any, config: dict[str, Any], stored_weights: dict[str, Tensor]) -> None:
        self._model = model
        self._config = config
        self._dtypes = {key: weight.dtype for key, weight in stored_weights.items()}
        self._model_keys: dict[str, str] = {}  # by stored key
        self._unused_weights: dict[str, Tensor] = {}
        model_keys = model.state_dict().keys()
        prefix = model.base_model_prefix + "."
        for stored_key, weight in stored_weights.items():
            key = stored_key.replace("LayerNorm.gamma", "LayerNorm.weight")
            key = key.replace("LayerNorm.beta", "LayerNorm.bias")
            if matches := model_keys & {key, prefix + key, key.removeprefix(prefix)}:
                self._model_keys[stored_key] = min(matches)
            else:
                self._unused_weights[stored_key] = weight.clone()

    def resize_unused_weights(self, token_count: int, resize: Callable[[Tensor], Tensor]) -> None:
        """Apply `resize` to the unused weights with `token_count` rows, such as another head's bias."""
        for key, weight in self._unused_weights.items():
            if weight.shape[:1] == (token_count,):
                self._unused_weights[key] = resize(weight.float())

    def round_weights(self) -> None:
        """Round the model's weights to their stored dtypes, so that it computes as it will once saved."""
        state = self._model.state_dict()
        for stored_key, key in self._model_keys.items():
            state[key].copy_(state[key].to(self._dtypes[stored_key]))

    def write(self, directory: Path, excluded_names: Collection[str]) -> None:
        """Write the config, and all weights except `excluded_names`, to `directory`."""
        state = self._model.state_dict(keep_vars=True)
        tied_keys = self._model.all_tied_weights_keys
        keys = {key for key in self._model_keys.values() if key not in excluded_names}
        keys -= {key for key in keys if tied_keys.get(key) in keys and state[key] is state[tied_keys[key]]}
        weights = {stored_key: state[key] for stored_key, key in self._model_keys.items() if key in keys}
        tensors = {
            stored_key: weight.detach().to("cpu", self._dtypes[stored_key], copy=True).contiguous()
            for stored_key, weight in (weights | self._unused_weights).items()
        }
        with translate_write_errors(directory / WEIGHTS_FILE):
            save_file(tensors, directory / WEIGHTS_FILE, {"format": "pt"})

        config = {key: value for key, value in self._config.items() if key != "_name_or_path"}
        for key in ("vocab_size", *TOKEN_ID_KEYS):
            value = getattr(self._model.config, key, None)
            if value is not None or key in config:
                config[key] = value
        config["architectures"] = config.get("architectures") or [type(self._model).__name__]
        text = json.dumps(config, indent=2, sort_keys=True) + "\n"
        (directory / CONFIG_FILE).write_text(text, encoding="utf-8")


@contextmanager
def translate_load_errors(message: str) -> Iterator[None]:
    """Suppress the loaders' logs, and raise `VocabkitError` with `message` and the cause of any failure."""
    try:
        with suppress_transformers_logs():
            yield
    except Exception as error:  # each weight format, config parser and module has its own exceptions
        raise VocabkitError(f"{message} ({summarize_error(error)})") from None


@contextmanager
def suppress_transformers_logs() -> Iterator[None]:
    """Hide the load reports and progress bars of `transformers` and sentence-transformers for the block.

    If accelerate is installed, saving a model also imports DeepSpeed, which logs to standard output.
    """
    deepspeed_logger = getLogger("DeepSpeed")
    sentence_logger = getLogger("sentence_transformers")
    was_deepspeed_disabled = deepspeed_logger.disabled
    sentence_level = sentence_logger.level
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    deepspeed_logger.disabled = True
    sentence_logger.setLevel(ERROR)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        deepspeed_logger.disabled = was_deepspeed_disabled
        sentence_logger.setLevel(sentence_level)
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
