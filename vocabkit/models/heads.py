"""Detect the head of a checkpoint, select its `transformers` class, and access a masked-LM head."""

from collections.abc import Collection, Mapping
from typing import Any

import transformers
from torch import Tensor, nn
from torch.nn import functional

from vocabkit.models.config import GELU, HEAD_CLASS_SUFFIXES, TASK_HEADS, Family, Head, get_declared_head

# DeBERTa's non-legacy head has no projection of its own: it multiplies by the input embeddings.
_DEBERTA_HEAD = "lm_predictions.lm_head"


def get_model_class(head: Head, family: Family | None) -> Any:
    """Return the `transformers` auto class for `head`.

    `pretraining` falls back to `masked_lm` outside BERT: ELECTRA's `ForPreTraining` is no masked LM.
    """
    if head == "pretraining" and not (family and family.next_sentence):
        head = "masked_lm"
    return getattr(transformers, f"AutoModel{HEAD_CLASS_SUFFIXES[head]}")


def detect_head(config: Mapping[str, Any], family: Family, weight_names: Collection[str]) -> Head:
    """Return the head that a checkpoint contains.

    Only `config` distinguishes the task heads. It is unreliable about masked-LM heads: all-mpnet-base-v2
    declares one that it lacks, and Google's small BERTs declare nothing.
    """
    declared_head = get_declared_head(config)
    if declared_head in TASK_HEADS:
        return declared_head
    transform_prefix = _get_transform_paths(config, family)[0] + "."
    if not any(name.startswith(transform_prefix) for name in weight_names):
        return "encoder"
    has_next_sentence = any(name.startswith("cls.seq_relationship.") for name in weight_names)
    return "pretraining" if has_next_sentence and declared_head != "masked_lm" else "masked_lm"


class MaskedLMHead:
    """A view of a masked-LM head as `transform(hidden_states) @ embeddings.T + bias`.

    Attributes:
        transform: The modules between the last layer and the vocabulary projection.
        weight_names: The head's keys in the model's state dict.
    """

    def __init__(self, model: Any, family: Family) -> None:
        self._model = model
        paths = _get_transform_paths(model.config.to_dict(), family)
        self._uses_input_embeddings = paths[0].startswith(_DEBERTA_HEAD)
        self.transform = nn.Sequential(
            *(nn.GELU() if path == GELU else model.get_submodule(path) for path in paths)
        )
        other_prefixes = (f"{model.base_model_prefix}.", "cls.seq_relationship.")
        self.weight_names = frozenset(key for key in model.state_dict() if not key.startswith(other_prefixes))

    @property
    def embeddings(self) -> Tensor:
        """The output embeddings. Most models tie them to the input embeddings."""
        model = self._model
        module = (
            model.get_input_embeddings() if self._uses_input_embeddings else model.get_output_embeddings()
        )
        weight: Tensor = module.weight
        return weight

    @property
    def bias(self) -> Tensor | None:
        """The bias of each token. A few models have none."""
        if self._uses_input_embeddings:
            module = self._model.get_submodule(_DEBERTA_HEAD)
        else:
            module = self._model.get_output_embeddings()
        bias: Tensor | None = module.bias
        return bias

    def compute_logits(self, features: Tensor) -> Tensor:
        """Project `features`, the output of `transform`, onto the vocabulary."""
        return functional.linear(features, self.embeddings, self.bias)

    def get_token_weights(self) -> list[Tensor]:
        """Return the weights that have a row per token. Some heads register their bias under two names."""
        transform_weights = set(self.transform.parameters())
        state = self._model.state_dict(keep_vars=True)
        return [state[name] for name in self.weight_names if state[name] not in transform_weights]

    def is_untrained(self) -> bool:
        """Return whether the head's layer norm has its initial values while the encoder's do not.

        This results from loading a bare encoder into a masked-LM class and saving it.
        """
        return _has_initial_norms(self.transform) and not _has_initial_norms(self._model.base_model)


def _get_transform_paths(config: Mapping[str, Any], family: Family) -> tuple[str, ...]:
    if family.name.startswith("deberta") and not config.get("legacy", True):
        return tuple(f"{_DEBERTA_HEAD}.{name}" for name in ("dense", "transform_act_fn", "LayerNorm"))
    return family.transform


def _has_initial_norms(module: nn.Module) -> bool:
    norms = [submodule for submodule in module.modules() if "LayerNorm" in type(submodule).__name__]
    return all(
        bool((weight == (1 if name == "weight" else 0)).all())
        for norm in norms
        for name, weight in norm.named_parameters()
    )
