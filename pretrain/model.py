"""The model that a run starts from: a pretrained one, or a randomly initialized one for a vocabulary."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from transformers import AutoConfig

from vocabkit.arguments import SavedModel
from vocabkit.errors import VocabkitError
from vocabkit.io.hub import resolve_model_path
from vocabkit.io.manifests import fingerprint, read_manifest
from vocabkit.io.text import StrPath
from vocabkit.models.config import (
    CONFIG_FILE,
    TASK_HEADS,
    Family,
    compute_model_fingerprint,
    get_family,
    get_head_type,
    get_max_positions,
    locate_model_directory,
    read_config,
    read_json,
)
from vocabkit.models.device import seed_torch
from vocabkit.models.encoder import load_encoder
from vocabkit.models.heads import MaskedLMHead, get_model_class
from vocabkit.pretrain.settings import Recipe
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary

# `(num_hidden_layers, hidden_size)`, as in Google's released BERT models.
SIZES = {
    "tiny": (2, 128),
    "mini": (4, 256),
    "small": (4, 512),
    "medium": (8, 512),
    "base": (12, 768),
    "large": (24, 1024),
}
_ATTENTION_HEAD_SIZE = 64
_NEXT_SENTENCE_PREFIXES = ("cls.seq_relationship.", "bert.pooler.")


class NewTokens(msgspec.Struct, frozen=True):
    """The content of `new_tokens.json`: the tokens that `adapt` added, and their learning rate factor."""

    ids: tuple[int, ...]
    lr_ratio: Annotated[float, msgspec.Meta(gt=0, le=1)] = msgspec.field(default=1.0, name="rate_share")
    format_version: Literal[1] = 1


@dataclass(frozen=True, kw_only=True)
class InitialModel:
    """A stock model with a masked-LM head, before training.

    Attributes:
        model: The `transformers` model.
        vocabulary: Its vocabulary.
        source: The path or Hub name of the pretrained model, or None for a new one.
        fingerprint: Identifies the pretrained model, or the config of a new one.
        untrained_weights: The names of the randomly initialized weights.
        has_new_head: Whether the masked-LM head is randomly initialized.
        next_sentence: Whether the recipe requests next-sentence prediction and the family has it.
        new_tokens: The tokens whose embeddings have their own learning rate.
        warnings: Messages about heads that are added or dropped.
    """

    model: Any
    vocabulary: Vocabulary
    source: StrPath | None
    fingerprint: str
    untrained_weights: frozenset[str]
    has_new_head: bool
    next_sentence: bool
    new_tokens: NewTokens
    warnings: tuple[str, ...] = ()


def load_initial_model(
    recipe: Recipe, model: StrPath | None, vocab: StrPath | None, *, encoding: str | None = None
) -> InitialModel:
    """Load `model`, or else initialize a model for `vocab`, whose files are in `encoding`.

    Raises:
        VocabkitError: Neither is given, `vocab` does not match `model`, or `recipe` cannot train the model.
    """
    with seed_torch(recipe.seed):
        if model is not None:
            return _load_pretrained_model(recipe, model, vocab, encoding)
        if vocab is not None:
            return _create_new_model(recipe, vocab, encoding)
    raise VocabkitError("name a model to continue (--model), or a vocabulary to start from (--vocab)")


def get_size_config(size: str, family: str = "bert") -> dict[str, Any]:
    """Return the config values of a name in `SIZES` for `family`, or of any `config.json`.

    Runs store the fingerprint of these values, so they must not change.

    Raises:
        VocabkitError: `size` is neither a name nor the location of a valid config.
    """
    if size not in SIZES:
        if "/" not in size and not Path(size).exists():
            raise VocabkitError(f"size: '{size}' is not one of {', '.join(SIZES)}, nor a config.json")
        path = resolve_model_path(size, [CONFIG_FILE])
        return dict(read_json(path / CONFIG_FILE if path.is_dir() else path, dict, "a model's config"))
    layer_count, hidden_size = SIZES[size]
    values = {
        "num_hidden_layers": layer_count,
        "hidden_size": hidden_size,
        "num_attention_heads": hidden_size // _ATTENTION_HEAD_SIZE,
    }
    if family == "bert":
        return values | {"intermediate_size": 4 * hidden_size}
    # A gated feed-forward layer has three matrices, so two thirds of BERT's width has about as many weights.
    return values | {
        "model_type": family,
        "intermediate_size": 64 * round(hidden_size / 24),
        "max_position_embeddings": 512,
    }


def _create_new_model(recipe: Recipe, vocab: StrPath, encoding: str | None) -> InitialModel:
    values = get_size_config(recipe.size, recipe.family)
    vocabulary = load_vocabulary(vocab, encoding=encoding)
    _validate_vocabulary(vocabulary, vocab)
    family = get_family({"model_type": "bert"} | values, recipe.size)
    pad_id = vocabulary.special["pad"]
    if family.offsets_positions and pad_id != 1:
        raise VocabkitError(f"{vocab}: {family.prefix} needs the padding token at id 1, got {pad_id}")
    values |= {"vocab_size": len(vocabulary), "pad_token_id": pad_id}
    if family.name != "bert":
        roles = {"cls": "cls", "bos": "cls", "sep": "sep", "eos": "sep"}
        values |= {f"{key}_token_id": vocabulary.special[role] for key, role in roles.items()}
    config = _build_config(values, family, recipe)
    new_tokens = _read_new_tokens(recipe, None, len(vocabulary))
    with _translate_config_errors():
        model = get_model_class("pretraining", family).from_config(config)
    if not getattr(config, "type_vocab_size", 0):  # the model does not accept `token_type_ids`
        input_names = {"model_input_names": ["input_ids", "attention_mask"]}
        vocabulary = replace(vocabulary, config=vocabulary.config | input_names)
    _validate_embeddings(model, family, vocabulary)
    return InitialModel(
        model=model,
        vocabulary=vocabulary,
        source=None,
        fingerprint=fingerprint(values),
        untrained_weights=frozenset(model.state_dict()),
        has_new_head=True,
        next_sentence=recipe.next_sentence and family.next_sentence,
        new_tokens=new_tokens,
    )


def _load_pretrained_model(
    recipe: Recipe, source: StrPath, vocab: StrPath | None, encoding: str | None
) -> InitialModel:
    values = read_config(source)
    family = get_family(values, source)
    _build_config(values, family, recipe)  # validates the recipe before the weights are loaded
    encoder = load_encoder(source, head="pretraining", **_get_config_overrides(family, recipe))
    directory, vocabulary = locate_model_directory(source), encoder.vocabulary
    _validate_vocabulary(vocabulary, source)
    if not isinstance(source, SavedModel):  # the caller may have added tokens and embeddings in memory
        _raise_if_tokenizer_replaced(vocabulary, directory)
    if vocab is not None:
        _raise_if_vocabularies_differ(vocabulary, load_vocabulary(vocab, encoding=encoding), source, vocab)
    _validate_embeddings(encoder.model, family, vocabulary)

    next_sentence = recipe.next_sentence and family.next_sentence
    warnings = []
    if not encoder.has_masked_lm:
        warnings.append("has no masked-LM head, so a new one is added and trained")
    if next_sentence and any(name.startswith(_NEXT_SENTENCE_PREFIXES) for name in encoder.untrained):
        warnings.append("has no next-sentence head, so a new one is added and trained")
    if any(get_head_type(str(name)) in TASK_HEADS for name in values.get("architectures") or ()):
        warnings.append("has a task head, which pretraining drops; fine-tune the result again")
    if (directory / "modules.json").exists():
        warnings.append(
            "is a sentence-transformers model; pretraining changes its vectors and drops its pooling"
        )
    return InitialModel(
        model=encoder.model,
        vocabulary=vocabulary,
        source=source,
        fingerprint=compute_model_fingerprint(source),
        untrained_weights=encoder.untrained,
        has_new_head=not encoder.has_masked_lm,
        next_sentence=next_sentence,
        new_tokens=_read_new_tokens(recipe, directory, len(vocabulary)),
        warnings=tuple(f"{source} {warning}" for warning in warnings),
    )


def _get_config_overrides(family: Family, recipe: Recipe) -> dict[str, Any]:
    return recipe.config | ({} if recipe.dropout is None else dict.fromkeys(family.dropouts, recipe.dropout))


def _build_config(values: dict[str, Any], family: Family, recipe: Recipe) -> Any:
    """Return the config of `values` with the recipe's overrides, if the recipe can train such a model."""
    known_keys = AutoConfig.for_model(family.name).to_dict().keys() - {"model_type"}
    if unknown_keys := sorted(recipe.config.keys() - known_keys):
        raise VocabkitError(f"config: {family.prefix}Config has no '{unknown_keys[0]}'")
    values = values | _get_config_overrides(family, recipe) | {"model_type": family.name}
    with _translate_config_errors():
        config = AutoConfig.for_model(**values)

    max_seq_len = max(phase.seq_len for phase in recipe.phases)
    max_positions = get_max_positions(config.to_dict())
    if max_seq_len > max_positions:
        raise VocabkitError(
            f"seq_len {max_seq_len} exceeds the model's {max_positions} positions "
            "(config.max_position_embeddings)"
        )
    if recipe.next_sentence and family.next_sentence and config.type_vocab_size < 2:
        raise VocabkitError("sentence pairs need a type_vocab_size of 2; use --set next_sentence=false")
    if values.get("is_decoder") or config.num_hidden_layers < 1:
        raise VocabkitError("config: is_decoder must be false, and num_hidden_layers at least 1")
    position_type = values.get("position_embedding_type", "absolute")
    if family.name != "modernbert" and position_type != "absolute":
        raise VocabkitError(f"config: position_embedding_type must be 'absolute', got {position_type!r}")
    return config


@contextmanager
def _translate_config_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # config validators and layers raise many exception types
        raise VocabkitError(f"config: {' '.join(str(error).split())}") from None


def _validate_embeddings(model: Any, family: Family, vocabulary: Vocabulary) -> None:
    table = model.get_input_embeddings().weight
    if MaskedLMHead(model, family).embeddings is not table:
        raise VocabkitError("the model's input and output embeddings must be tied (tie_word_embeddings)")
    if len(table) < len(vocabulary):
        raise VocabkitError(
            f"config: vocab_size is {len(table):,}, but the vocabulary has {len(vocabulary):,} tokens"
        )


def _validate_vocabulary(vocabulary: Vocabulary, source: StrPath) -> None:
    roles = ["pad", "cls", "sep", "mask"]
    if not vocabulary.family.marks_spaces:
        roles.append("unk")
    if missing := [vocabulary.special_tokens[role] for role in roles if role not in vocabulary.special]:
        raise VocabkitError(f"{source}: the vocabulary lacks {', '.join(missing)}, which pretraining needs")
    if not any(map(str.strip, vocabulary.pieces)):
        raise VocabkitError(f"{source}: the vocabulary has only special tokens")


def _raise_if_tokenizer_replaced(vocabulary: Vocabulary, directory: Path) -> None:
    try:
        expected_fingerprint = read_manifest(directory, "model").inputs.get("vocabulary")
    except VocabkitError:  # vocabkit did not write the model, so nothing records its vocabulary
        return
    if expected_fingerprint not in (None, vocabulary.fingerprint):
        raise VocabkitError(
            f"{directory}: its tokenizer files are not the vocabulary that its weights were trained with; "
            "restore them, and change the vocabulary with `vocabkit adapt`"
        )


def _raise_if_vocabularies_differ(
    expected: Vocabulary, actual: Vocabulary, model: StrPath, vocab: StrPath
) -> None:
    if expected.fingerprint == actual.fingerprint:
        return
    difference = "it tokenizes text differently" if len(expected) == len(actual) else "their sizes differ"
    for token_id, (expected_token, token) in enumerate(zip(expected.tokens, actual.tokens, strict=False)):
        if token != expected_token:
            difference = f"id {token_id} is '{token}', but '{expected_token}' in the model"
            break
    raise VocabkitError(
        f"{vocab}: not the vocabulary of {model} ({difference}); "
        f"run `vocabkit adapt {model} --vocab {vocab}` first"
    )


def _read_new_tokens(recipe: Recipe, model_directory: Path | None, vocab_size: int) -> NewTokens:
    """Return the tokens that `adapt` added, or no tokens if they train like all the others."""
    is_required = recipe.new_token_lr_scale != 1 or any(phase.new_tokens_only for phase in recipe.phases)
    path = model_directory and model_directory / "new_tokens.json"
    if path is None or not path.is_file():
        if is_required:
            raise VocabkitError(
                "new_token_lr_scale and new_tokens_only need a --model from `vocabkit adapt`, "
                "whose new_tokens.json lists the new tokens"
            )
        return NewTokens(())
    new_tokens = read_json(path, NewTokens, "a list of new tokens of version 1")
    if not is_required and (new_tokens.lr_ratio == 1 or not new_tokens.ids):
        return NewTokens(())
    if not new_tokens.ids or min(new_tokens.ids) < 0 or max(new_tokens.ids) >= vocab_size:
        raise VocabkitError(f"{path}: ids must list at least one id, each below {vocab_size:,}")
    return NewTokens(tuple(sorted(set(new_tokens.ids))), new_tokens.lr_ratio)
