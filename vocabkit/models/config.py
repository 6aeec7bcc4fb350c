"""Model directories, their `config.json`, and the supported model families. Needs no torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.hub import resolve_model_path
from vocabkit.io.manifests import fingerprint_files, raise_if_unfinished
from vocabkit.io.text import StrPath

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
PICKLED_WEIGHTS_FILE = "pytorch_model.bin"
GELU = "gelu"
"""In `Family.transform`, the activation of a head that has no module for it."""

Head = Literal["encoder", "masked_lm", "pretraining", "sequence_logits", "token_logits", "spans"]
HEAD_CLASS_SUFFIXES: Mapping[Head, str] = {
    "sequence_logits": "ForSequenceClassification",
    "token_logits": "ForTokenClassification",
    "spans": "ForQuestionAnswering",
    "masked_lm": "ForMaskedLM",
    "pretraining": "ForPreTraining",
    "encoder": "",
}
TASK_HEADS: tuple[Head, ...] = ("sequence_logits", "token_logits", "spans")


@dataclass(frozen=True)
class Family:
    """An architecture of `transformers`.

    Attributes:
        name: The `model_type` in its config.
        prefix: The prefix of its class names, such as `Bert` in `BertForMaskedLM`.
        transform: Paths of the masked-LM head's modules before the vocabulary projection.
        layers: Path of the list of transformer layers.
        dropouts: The config keys that hold dropout probabilities.
        next_sentence: Whether it has a next-sentence prediction head.
        offsets_positions: Whether position ids start at `pad_token_id + 1`.
    """

    name: str
    prefix: str
    transform: tuple[str, ...] = ("cls.predictions.transform",)
    layers: str = "encoder.layer"
    dropouts: tuple[str, ...] = ("hidden_dropout_prob", "attention_probs_dropout_prob")
    next_sentence: bool = False
    offsets_positions: bool = False


_ROBERTA_HEAD = ("lm_head.dense", GELU, "lm_head.layer_norm")
FAMILIES: Mapping[str, Family] = {
    family.name: family
    for family in (
        Family("bert", "Bert", next_sentence=True),
        Family(
            "distilbert",
            "DistilBert",
            ("vocab_transform", "activation", "vocab_layer_norm"),
            "transformer.layer",
            ("dropout", "attention_dropout"),
        ),
        Family("mpnet", "MPNet", _ROBERTA_HEAD, offsets_positions=True),
        Family("roberta", "Roberta", _ROBERTA_HEAD, offsets_positions=True),
        Family("xlm-roberta", "XLMRoberta", _ROBERTA_HEAD, offsets_positions=True),
        Family(
            "modernbert",
            "ModernBert",
            ("head",),
            "layers",
            ("embedding_dropout", "mlp_dropout", "attention_dropout"),
        ),
        Family("electra", "Electra", ("generator_predictions",)),
        Family("deberta", "Deberta"),
        Family("deberta-v2", "DebertaV2"),
    )
}


def locate_model_directory(name: StrPath, *, weights: bool = True) -> Path:
    """Return the local directory of a model, and download it if necessary.

    Args:
        name: A local path or a Hub name.
        weights: Whether to download the weights as well as the config.

    Raises:
        VocabkitError: The directory has no `config.json`, or is an unfinished output.
    """
    for filename in (WEIGHTS_FILE, PICKLED_WEIGHTS_FILE) if weights else [CONFIG_FILE]:
        directory = resolve_model_path(name, sorted({CONFIG_FILE, filename}))
        if (directory / filename).exists():
            break
    raise_if_unfinished(directory)
    if (directory / CONFIG_FILE).is_file():
        return directory
    if (directory / "bert_config.json").is_file():
        raise VocabkitError(
            f"{name}: has bert_config.json, as Google's TensorFlow release does, and no {CONFIG_FILE}; "
            f"copy it to {CONFIG_FILE}, and convert the weights to {WEIGHTS_FILE} or {PICKLED_WEIGHTS_FILE}"
        )
    message = f"{name}: not a model directory (it has no {CONFIG_FILE})"
    for subdirectory in ("final", "model", "0_Transformer"):
        if (directory / subdirectory).is_dir():
            raise VocabkitError(f"{message}; did you mean {directory / subdirectory}?")
    raise VocabkitError(message)


def compute_model_fingerprint(name: StrPath) -> str:
    """Return a hash of the config and weights of the model `name`. It does not depend on the path."""
    directory = locate_model_directory(name)
    return fingerprint_files([directory / CONFIG_FILE, *list_weight_files(directory)])


def list_weight_files(directory: Path) -> list[Path]:
    """Return the safetensors files in `directory`, or else its pickled weight files."""
    return sorted(directory.glob("model*.safetensors")) or sorted(directory.glob("pytorch_model*.bin"))


def read_json(path: Path, expected_type: Any, description: str) -> Any:
    """Read a JSON file of a model and validate its type. As in `transformers`, `NaN` is a number.

    Raises:
        VocabkitError: The file is unreadable or not an `expected_type`. The message has `description`.
    """
    try:
        return msgspec.convert(json.loads(path.read_bytes()), expected_type)
    except (ValueError, msgspec.DecodeError, RecursionError, OSError) as error:
        raise VocabkitError(f"{path}: not {description} ({summarize_error(error)})") from None


def read_config(name: StrPath) -> dict[str, Any]:
    """Read the config of a model directory or Hub model, or a config file.

    `model_type` defaults to `bert`, since the earliest BERT checkpoints omit it.

    Raises:
        VocabkitError: The config is missing or invalid.
    """
    path = Path(name) if Path(name).is_file() else locate_model_directory(name, weights=False) / CONFIG_FILE
    config: dict[str, Any] = read_json(path, dict[str, Any], "a model's config")
    for key in ("vocab_size", "max_position_embeddings", "pad_token_id"):
        if not isinstance(config.get(key), int | None):
            raise VocabkitError(f"{path}: {key} must be an integer, got {config[key]!r:.40}")
    return config | {"model_type": str(config.get("model_type") or "bert")}


def get_family(config: Mapping[str, Any], name: StrPath) -> Family:
    """Return the family of the model `name`, whose config is `config`.

    Raises:
        VocabkitError: `model_type` is not in `FAMILIES`.

    >>> get_family({"model_type": "xlm-roberta"}, "mine").prefix
    'XLMRoberta'
    """
    model_type = config["model_type"]
    if model_type not in FAMILIES:
        supported = ", ".join(FAMILIES)
        raise VocabkitError(f"{name}: is a {model_type!r} model; the supported families are {supported}")
    return FAMILIES[model_type]


def get_max_positions(config: Mapping[str, Any]) -> int:
    """Return the maximum sequence length that `config` allows, including special tokens.

    >>> get_max_positions({"model_type": "roberta", "max_position_embeddings": 514, "pad_token_id": 1})
    512
    """
    position_count = int(config.get("max_position_embeddings") or 512)
    family = FAMILIES.get(config["model_type"])
    if family is None or not family.offsets_positions:
        return position_count
    pad_token_id = config.get("pad_token_id")
    return position_count - (1 if pad_token_id is None else int(pad_token_id)) - 1


def get_head_type(class_name: str) -> Head:
    """Return the head of the `transformers` class called `class_name`.

    >>> get_head_type("RobertaForTokenClassification"), get_head_type("MPNetModel")
    ('token_logits', 'encoder')
    """
    return next(head for head, suffix in HEAD_CLASS_SUFFIXES.items() if class_name.endswith(suffix))


def get_declared_head(config: Mapping[str, Any]) -> Head | None:
    """Return the head that `architectures` in `config` declares, if any."""
    class_names = config.get("architectures")
    return get_head_type(str(class_names[0])) if isinstance(class_names, list) and class_names else None
