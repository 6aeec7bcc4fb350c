"""`Encoder`, the one wrapper of a model, and its two loaders."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from tokenizers import Encoding, normalizers
from torch import Tensor, nn

from vocabkit.batching import batch_by_length
from vocabkit.errors import VocabkitError
from vocabkit.io.text import StrPath
from vocabkit.models.config import (
    FAMILIES,
    TASK_HEADS,
    Family,
    Head,
    get_family,
    get_head_type,
    get_max_positions,
    read_config,
)
from vocabkit.models.device import DeviceConfig, create_device_config, seed_torch
from vocabkit.models.heads import MaskedLMHead, detect_head, get_model_class
from vocabkit.models.loading import (
    TOKEN_ID_KEYS,
    CheckpointFormat,
    copy_config_permissions,
    load_model,
    read_weights,
    save_model,
)
from vocabkit.models.resizing import average_rows, map_config_token_id, resize_parameters
from vocabkit.models.sentence_files import SentenceFiles
from vocabkit.models.sentence_model import (
    create_sentence_model,
    extract_tokenizer,
    load_pooling_modules,
    load_sentence_model,
    select_model_inputs,
)
from vocabkit.models.tokenizer import Batch, Role, TextTokenizer
from vocabkit.progress import Advance, log_message
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary

OutputType = Literal["sentence_vector", "sequence_logits", "token_logits", "spans", "masked_lm", "encoder"]


class EncoderOutput(NamedTuple):
    """The result of a forward pass, in float32.

    Attributes:
        hidden_states: The output of the last layer, with shape (texts, positions, width).
        head_output: By `output_type`, a vector or logits for each text; or for each position logits, a
            start and an end logit, or the masked-LM features. A bare encoder has the mean hidden state.
    """

    hidden_states: Tensor
    head_output: Tensor


class Encoder(nn.Module):
    """A model with its tokenizer, head and pooling. Create one with `load_encoder` or `load_embedder`.

    Attributes:
        model: The `transformers` model, including its head. None for a static embedder.
        name: The directory or Hub name that it was loaded from.
        untrained: The names of the weights that were initialized randomly.
        precision: The precision of `forward`, `encode` and `encode_tokens`.
        batch_tokens: The maximum number of tokens in a batch of `encode`. None selects it by device.
        checkpoint_format: The format that `save` preserves. None if the head was replaced.
        files: The sentence-transformers files and licenses that `save` copies.
        pooling: The modules that `files` lists after the transformer.
    """

    def __init__(self, model: Any, name: StrPath, stock_pipeline: Any = None) -> None:
        super().__init__()
        self.model = model
        self.name = str(name)
        self.untrained: frozenset[str] = frozenset()
        self.precision = "fp32"
        self.batch_tokens: int | None = None
        self.checkpoint_format: CheckpointFormat | None = None
        self.files: SentenceFiles | None = None
        self.pooling = nn.Sequential()
        self._stock_pipeline = stock_pipeline
        self._head = get_head_type(type(model).__name__)
        self._masked_lm_head: MaskedLMHead | None = None
        self._tokenizers: dict[Role, TextTokenizer] = {}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary. `replace_vocabulary` changes it together with the weights."""
        return load_vocabulary(self.name)

    @cached_property
    def sentence_model(self) -> Any:
        """The sentence-transformers pipeline that `encode` runs. It shares the weights of `model`."""
        if self._stock_pipeline is not None:
            return self._stock_pipeline
        files = self._get_embedder_files()
        pooling_modules = list(self.pooling) if files else []
        truncate_dim = files.settings.truncate_dim if files else None
        return create_sentence_model(self.model.base_model, self.get_tokenizer, pooling_modules, truncate_dim)

    @property
    def family(self) -> Family:
        """The architecture. Raises `VocabkitError` if it is not in `FAMILIES`."""
        return get_family({"model_type": self.model.config.model_type}, self.name)

    @property
    def output_type(self) -> OutputType:
        """What the trained head outputs. It is `encoder` if there is none."""
        if self._stock_pipeline is not None:
            return "sentence_vector"
        if self.files and self.files.has_pooling:
            return "sequence_logits" if self.files.is_cross_encoder else "sentence_vector"
        if self._head in ("masked_lm", "pretraining", "encoder"):
            return "masked_lm" if self.has_masked_lm else "encoder"
        # Without a checkpoint format, the caller requested this head in order to train it.
        return "encoder" if self.untrained and self.checkpoint_format else self._head

    @property
    def has_masked_lm(self) -> bool:
        """Whether the model has a trained masked-LM head."""
        return self._masked_lm_head is not None and not self.untrained & self._masked_lm_head.weight_names

    @property
    def masked_lm_head(self) -> MaskedLMHead:
        """The masked-LM head. Raises `VocabkitError` if the checkpoint has no trained one."""
        if self._masked_lm_head is None or (self.checkpoint_format and not self.has_masked_lm):
            raise VocabkitError(f"{self.name}: has no trained masked-LM head, so it cannot predict words")
        return self._masked_lm_head

    @property
    def has_token_types(self) -> bool:
        """Whether the model takes `token_type_ids`."""
        return bool(getattr(self.model.config, "type_vocab_size", 0) > 1)

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels of a classifier or tagger, in the order of its logits."""
        if self._head not in ("sequence_logits", "token_logits"):
            return ()
        return tuple(label for _, label in sorted(self.model.config.id2label.items()))

    @property
    def max_length(self) -> int:
        """The maximum sequence length, including special tokens."""
        position_count = get_max_positions(self.model.config.to_dict())
        if self.files is None:
            return position_count
        return min(self.files.text.max_seq_length or self.vocabulary.max_length, position_count)

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        device: torch.device = (self._stock_pipeline or self.model).device
        return device

    @property
    def device_config(self) -> DeviceConfig:
        """The device of the weights, with `precision`."""
        return DeviceConfig(self.device, self.precision)

    @property
    def embeddings(self) -> Tensor:
        """The input embeddings, writable in place. There may be more rows than tokens."""
        weight: Tensor = self.model.get_input_embeddings().weight.data
        return weight

    @property
    def output_embeddings(self) -> Tensor:
        """The masked-LM head's embeddings, writable in place. Most models tie them to `embeddings`."""
        return self.masked_lm_head.embeddings.data

    @property
    def output_bias(self) -> Tensor | None:
        """The masked-LM head's bias, writable in place. A few models have none."""
        bias = self.masked_lm_head.bias
        return None if bias is None else bias.data

    def get_tokenizer(self, role: Role = "text") -> TextTokenizer:
        """Return the tokenizer, with the prompt and maximum length of `role`."""
        if role not in self._tokenizers:
            if self._stock_pipeline is None:
                self._tokenizers[role] = self._create_tokenizer(role)
            else:
                self._tokenizers[role] = extract_tokenizer(self._stock_pipeline, role, self.name)
        return self._tokenizers[role]

    def forward(self, batch: Batch) -> EncoderOutput:
        """Run the model and its head on `batch`, from `TextTokenizer.collate`."""
        with self.device_config.autocast():
            if self.output_type in ("sentence_vector", "encoder"):
                hidden_states, output = self._run_sentence_model(batch)
            elif self.output_type in TASK_HEADS and not len(self.pooling):
                hidden_states, output = self._run_task_head(batch)
            elif self.output_type == "masked_lm":
                hidden_states = self.compute_hidden_states(batch)
                output = self.masked_lm_head.transform(hidden_states)
            else:  # a cross-encoder whose head consists of sentence-transformers modules
                hidden_states = self.compute_hidden_states(batch)
                features = {"token_embeddings": hidden_states, "attention_mask": batch["attention_mask"]}
                output = self.pooling(features)["scores"]
        return EncoderOutput(hidden_states.float(), output.float())

    def compute_hidden_states(self, batch: Batch, layer_count: int | None = None) -> Tensor:
        """Run the first `layer_count` layers, or all of them, without the head and without autocast.

        `batch` may have `inputs_embeds` instead of `input_ids`.
        """
        base_model, path = self.model.base_model, self.family.layers
        layers = base_model.get_submodule(path)
        base_model.set_submodule(path, layers[:layer_count])
        try:
            hidden_states: Tensor = base_model(**select_model_inputs(batch))[0]
        finally:
            base_model.set_submodule(path, layers)
        return hidden_states

    def encode(self, texts: Sequence[str], role: Role = "text", advance: Advance | None = None) -> Tensor:
        """Compute the vector of each text as sentence-transformers does, without gradients.

        Args:
            texts: The texts, without prompts.
            role: Selects the prompt and the maximum length.
            advance: Called with the size of each finished batch.

        Returns:
            A float32 row for each text. The tensor is sparse for a sparse model.

        Raises:
            VocabkitError: A vector is not finite.
        """
        if len(texts) == 0:
            return torch.empty(0, self.sentence_model.get_embedding_dimension() or 0, device=self.device)
        encode_batch = getattr(self.sentence_model, "encode" if role == "text" else f"encode_{role}")
        tokenizer = self.get_tokenizer(role)
        texts = [tokenizer.clip_text(text) for text in texts]
        batch_tokens = self.batch_tokens or self.device_config.batch_tokens
        parts, indices = [], []
        with torch.no_grad(), self.device_config.autocast():
            for batch in batch_by_length(tokenizer.count_tokens(texts), tokens=batch_tokens):
                inputs = [texts[index] for index in batch]
                part = encode_batch(
                    inputs, batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
                )
                parts.append(part.float())
                indices += batch
                if advance:
                    advance(len(batch))
        vectors = restore_order(parts, indices)
        if not (vectors.coalesce().values() if vectors.is_sparse else vectors).isfinite().all():
            raise VocabkitError(f"{self.name}: gives vectors that are not finite; its weights are corrupt")
        return vectors

    def encode_tokens(self, encodings: Sequence[Encoding], role: Role = "text") -> Tensor:
        """Return the vectors of `encode`, with gradients, for `encodings` from the tokenizer of `role`."""
        batch_tokens = (self.batch_tokens or self.device_config.batch_tokens) // 4
        parts, indices = [], []
        for batch in batch_by_length(list(map(len, encodings)), tokens=batch_tokens):
            inputs = self.get_tokenizer(role).collate([encodings[index] for index in batch], self.device)
            with self.device_config.autocast():
                parts.append(self._run_sentence_model(inputs)[1].float())
            indices += batch
        return restore_order(parts, indices)

    def replace_vocabulary(self, vocabulary: Vocabulary, source_ids: Sequence[Sequence[int]]) -> None:
        """Replace the vocabulary, and resize the input embeddings, output embeddings and output bias.

        Args:
            vocabulary: The new vocabulary.
            source_ids: For each new token id, the old ids whose weights are averaged. A single id is copied
                exactly. An empty entry selects all non-special tokens.

        Raises:
            VocabkitError: The padding token would move in a family whose positions depend on its id.
        """
        config = self.model.config
        token_ids = {
            key: map_config_token_id(self.vocabulary, vocabulary, key, getattr(config, key))
            for key in TOKEN_ID_KEYS
            if isinstance(getattr(config, key, None), int)
        }
        if self.family.offsets_positions and token_ids.get("pad_token_id") != config.pad_token_id:
            raise VocabkitError(
                f"{self.name}: counts positions from its padding token, so the new vocabulary must keep that "
                f"at id {config.pad_token_id}; `vocabkit inject` extends a model's own vocabulary"
            )
        regular_ids = sorted(set(range(len(self.vocabulary))) - self.vocabulary.special_ids)
        resize = partial(average_rows, source_ids=source_ids, default_ids=regular_ids)
        if self.checkpoint_format:
            self.checkpoint_format.resize_unused_weights(len(self.embeddings), resize)
        embedding_module = self.model.get_input_embeddings()
        head_weights = self._masked_lm_head.get_token_weights() if self._masked_lm_head else []
        resize_parameters(self.model, [embedding_module.weight, *head_weights], resize)
        config.update(token_ids | {"vocab_size": len(vocabulary)})
        embedding_module.padding_idx = token_ids.get("pad_token_id")
        self.vocabulary = vocabulary
        self._tokenizers.clear()

    def save(self, directory: Path) -> None:
        """Write an encoder from `load_encoder` to the existing `directory`, in its original format if any."""
        if self.checkpoint_format is None or self.files is None:
            save_model(self.model, self.vocabulary, directory)
            return
        self.checkpoint_format.write(directory, self.untrained)
        save_vocabulary(self.vocabulary, directory)
        self.files.copy_inherited_files(directory)
        copy_config_permissions(directory)

    def _run_sentence_model(self, batch: Batch) -> tuple[Tensor, Tensor]:
        features = self.sentence_model(dict(batch))
        vectors = features["sentence_embedding"][:, : self.sentence_model.truncate_dim]
        return features["token_embeddings"], vectors

    def _run_task_head(self, batch: Batch) -> tuple[Tensor, Tensor]:
        base_outputs: list[Any] = []
        with self.model.base_model.register_forward_hook(lambda _, __, output: base_outputs.append(output)):
            output = self.model(**select_model_inputs(batch))
        if self.output_type == "spans":
            return base_outputs[0][0], torch.stack([output.start_logits, output.end_logits], -1)
        return base_outputs[0][0], output.logits

    def _get_embedder_files(self) -> SentenceFiles | None:
        """Return `files` if they configure vectors. sentence-transformers ignores them otherwise."""
        return self.files if self.output_type == "sentence_vector" else None

    def _create_tokenizer(self, role: Role) -> TextTokenizer:
        backend, prompt, max_length = self.vocabulary.tokenizer(), "", self.max_length
        if files := self._get_embedder_files():
            prompt_name = files.settings.default_prompt_name if role == "text" else role
            prompt = files.get_prompts().get(prompt_name or "", "")
            if role_length := getattr(files.text, f"{role}_length", None):
                max_length = min(role_length, get_max_positions(self.model.config.to_dict()))
        if self.files and self.files.text.do_lower_case:
            other_normalizers = [] if backend.normalizer is None else [backend.normalizer]
            backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *other_normalizers])
        backend.enable_truncation(
            max_length, direction=self.vocabulary.config.get("truncation_side", "right")
        )
        return TextTokenizer(
            backend, prompt, max_length, self.vocabulary.get_special_id("pad"), self.has_token_types
        )


def load_encoder(name: StrPath, *, head: Head | None = None, **overrides: Any) -> Encoder:
    """Load a transformer that can be resized, trained and saved, on the CPU and in float32.

    Args:
        name: A model directory or a Hub name.
        head: The head to train. With one, any family that `transformers` has this head for is accepted.
            Without one, the model is frozen and has its stored head and pooling.
        **overrides: Values that override those of the model's config.

    Raises:
        VocabkitError: The model does not load, is incomplete, or has an unsupported family or module.
    """
    if head is not None:
        family = FAMILIES.get((read_config(name) | overrides)["model_type"])
        return _load_with_head(name, get_model_class(head, family), overrides)

    files = SentenceFiles(name)
    files.validate_adaptable()
    files.download_inherited_files()
    config = read_config(name) | overrides
    family = get_family(config, name)
    if config.get("is_decoder"):
        raise VocabkitError(f"{name}: is set up as a decoder (is_decoder), and only encoders are supported")
    stored_weights = read_weights(name)
    head = detect_head(config, family, stored_weights)
    with seed_torch(0):  # missing weights are initialized randomly, although they are never run or saved
        encoder = _load_with_head(name, get_model_class(head, family), overrides)
    encoder.checkpoint_format = CheckpointFormat(encoder.model, config, stored_weights)
    encoder.files = files
    if files.has_pooling:
        encoder.pooling.extend(load_pooling_modules(files))
    if head != "encoder" and encoder.output_type == "encoder":
        example = min(encoder.untrained)
        log_message(f"{name}: its head was never trained ({example}), so it is used as a bare encoder")
    return encoder.eval().requires_grad_(False)


def load_embedder(
    name: StrPath,
    device_config: DeviceConfig | None = None,
    *,
    max_length: int | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
) -> Encoder:
    """Load, frozen, any model that sentence-transformers runs without remote code, in order to `encode`.

    A model without pooling gets mean pooling. Router, sparse and static models are accepted.

    Args:
        name: A model directory or a Hub name.
        device_config: Defaults to the fastest device, in fp32.
        max_length: An upper bound on the model's maximum sequence length.
        query_prompt: Overrides the model's prompt for queries.
        document_prompt: Overrides the model's prompt for documents.

    Raises:
        VocabkitError: The model does not load, needs remote code, is incomplete, or has no single vector.
    """
    device_config = device_config or create_device_config("fp32")
    pipeline = load_sentence_model(name, device_config.device, max_length)
    for role, prompt in (("query", query_prompt), ("document", document_prompt)):
        if prompt is not None:
            pipeline.prompts[role] = prompt
    encoder = Encoder(pipeline.transformers_model, name, pipeline)
    encoder.precision = device_config.precision
    return encoder.eval()


def restore_order(parts: list[Tensor], indices: list[int]) -> Tensor:
    """Concatenate `parts`, whose rows belong at `indices`, and return the rows in index order."""
    return torch.cat(parts).index_select(0, torch.tensor(indices, device=parts[0].device).argsort())


def _load_with_head(name: StrPath, model_class: Any, overrides: dict[str, Any]) -> Encoder:
    model, missing_names = load_model(model_class, name, **overrides)
    encoder = Encoder(model, name)
    encoder.vocabulary = load_vocabulary(name)
    if encoder._head in ("masked_lm", "pretraining"):
        encoder._masked_lm_head = MaskedLMHead(model, encoder.family)
        if encoder._masked_lm_head.is_untrained():
            missing_names |= dict(model.named_parameters()).keys() & encoder._masked_lm_head.weight_names
    encoder.untrained = frozenset(missing_names)
    if len(encoder.embeddings) < len(encoder.vocabulary):
        raise VocabkitError(
            f"{name}: has {len(encoder.vocabulary):,} tokens but {len(encoder.embeddings):,} embeddings; "
            "`vocabkit adapt` gives a model another vocabulary"
        )
    return encoder
