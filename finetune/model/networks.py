"""The networks that are trained: an encoder with a `transformers` head, and CompAggr on a frozen one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from vocabkit.batching import batch_by_length
from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.finetune.data.examples import Examples
from vocabkit.finetune.data.labels import get_canonical_name
from vocabkit.finetune.model.tokenization import (
    EncodedExample,
    ExampleTokenizer,
    TokenSequence,
    TruncationCounts,
)
from vocabkit.finetune.prediction import ModelOutput
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks.base import Task
from vocabkit.io.outputs import translate_write_errors
from vocabkit.io.text import StrPath
from vocabkit.models.config import Head, locate_model_directory
from vocabkit.models.device import create_device_config
from vocabkit.models.encoder import Encoder, load_encoder, restore_order
from vocabkit.models.layers import compute_layer_output, install_quick_dropout
from vocabkit.progress import log_message, track_progress
from vocabkit.tokenization.editing import disable_phrases

_MAX_POSITIVE_WEIGHT = 100
_MAX_RETAINED_BATCHES = 2  # the activations of further batches of windows are recomputed in the backward pass

# CompAggr
WEIGHTS_FILE = "compaggr.safetensors"
PROJECTION_SIZE = 100
KERNEL_SIZES = (1, 2, 3, 4, 5)
FILTER_COUNT = 100


class TaskNetwork(nn.Module):
    """A network whose `forward` maps encoded examples to a row of logits for each example or word."""

    def __init__(self, task: Task, name: StrPath, settings: FinetuneSettings, head: Head) -> None:
        super().__init__()
        self.encoder = load_task_encoder(name, head, settings.max_length)
        self.model = self.encoder.model
        self.task, self.settings = task, settings
        self.is_tagger = task.head == "token_logits"
        self.device_config = create_device_config(settings.precision)
        self.positive_weights: Tensor | None = None  # `pos_weight` of the multi-label loss

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for _, label in sorted(self.model.config.id2label.items()))

    def set_labels(self, labels: Sequence[str]) -> None:
        """Record the names of the outputs in the model's config."""
        is_default_problem = self.task.problem_type == "single_label_classification"
        config = self.model.config
        config.id2label = dict(enumerate(labels))
        config.label2id = {label: index for index, label in enumerate(labels)}
        config.problem_type = None if is_default_problem else self.task.problem_type

    def encode_examples(self, examples: Examples) -> tuple[list[EncodedExample], TruncationCounts]:
        """Tokenize `examples`, and count those that were too long."""
        tokenizer = ExampleTokenizer(
            self.encoder.vocabulary, self.settings, self.labels, self.task.problem_type
        )
        if self.settings.architecture == "compaggr":
            encoded = tokenizer.encode_separately(examples)
        elif self.is_tagger:
            encoded = tokenizer.encode_sentences(examples)
        elif self.task.supports_windows and self.settings.truncation == "auto":
            encoded = tokenizer.encode_windows(examples)
        else:
            encoded = tokenizer.encode_joined(examples)
        return encoded, tokenizer.truncated

    def compute_logits(self, batch: Sequence[EncodedExample]) -> Tensor:
        """Run `forward` in the configured precision, and return float32."""
        with self.device_config.autocast():
            logits: Tensor = self(batch)
        return logits.float()

    def compute_loss(self, logits: Tensor, batch: Sequence[EncodedExample]) -> Tensor:
        """Return the loss of the task's problem type."""
        targets = _concatenate_targets(batch).to(logits.device)
        if self.task.problem_type == "single_label_classification":
            return functional.cross_entropy(logits, targets)
        if self.task.problem_type == "regression":
            return functional.mse_loss(logits.flatten(), targets)
        multi_hot = torch.zeros_like(logits)
        multi_hot[[row for row, example in enumerate(batch) for _ in example.targets], targets.long()] = 1
        weights = None if self.positive_weights is None else self.positive_weights.to(logits.device)
        return functional.binary_cross_entropy_with_logits(logits, multi_hot, pos_weight=weights)

    @contextmanager
    def prepare_training(self, examples: Sequence[EncodedExample]) -> Iterator[None]:
        """Adapt the network to the statistics of `examples` while the block trains it."""
        yield

    @torch.no_grad()
    def predict_logits(self, examples: Sequence[EncodedExample], label: str = "predicting") -> Tensor:
        """Return the logits in the order of `examples`. The batches are independent of that order."""
        self.eval()
        order = sorted(
            range(len(examples)), key=lambda index: (examples[index].length, examples[index].sequences)
        )
        lengths = [examples[index].length for index in order]
        logits: dict[int, Tensor] = {}
        with track_progress(label, len(examples)) as advance:
            for positions in batch_by_length(lengths, tokens=self.device_config.batch_tokens):
                indices = [order[position] for position in positions]
                batch = [examples[index] for index in indices]
                row_counts = [
                    len(example.sequences[0].word_starts) if self.is_tagger else 1 for example in batch
                ]
                logits.update(zip(indices, self.compute_logits(batch).cpu().split(row_counts), strict=True))
                advance(len(batch))
        return torch.cat([logits[index] for index in range(len(examples))])

    def predict(self, examples: Examples) -> ModelOutput:
        encoded, truncated = self.encode_examples(examples)
        outputs = self.predict_logits(encoded).double()
        if self.task.problem_type == "single_label_classification":
            outputs = outputs.softmax(-1)
        elif self.task.problem_type == "multi_label_classification":
            outputs = outputs.sigmoid()
        return ModelOutput(outputs.numpy(), truncated.total, truncated.by_max_length)

    def save(self, directory: Path) -> None:
        self.encoder.save(directory)


class EncoderWithHead(TaskNetwork):
    """The `transformers` head on a text or a pair, or on the first token of each word.

    If `labels` is empty, the saved head is kept.
    """

    def __init__(self, task: Task, name: StrPath, settings: FinetuneSettings, labels: Sequence[str]) -> None:
        super().__init__(task, name, settings, task.head)
        self.has_new_head = set(labels).isdisjoint(self.labels)
        self.output_scale, self.output_shift = 1.0, 0.0  # undo the standardization of ratings in training
        if labels:
            self._replace_head(labels)
        if self.is_tagger and self.encoder.vocabulary.phrases:
            log_message(
                f"{name}: a tagger labels single words, so its phrases are not used, here or in the result"
            )
            self.encoder.vocabulary = disable_phrases(self.encoder.vocabulary)
        if settings.dropout is not None:
            for module in self.modules():
                if isinstance(module, nn.Dropout):
                    module.p = settings.dropout
        if _is_standard_bert(self.model.config):
            install_quick_dropout(self.model)

    def forward(self, examples: Sequence[EncodedExample]) -> Tensor:
        """For a long text, each label's logit is the maximum over its windows."""
        windows = [window for example in examples for window in example.sequences]
        if len(windows) == len(examples):
            return self._run_sequences(windows)
        token_budget = self.settings.batch_size * self.settings.max_length
        batches = list(batch_by_length([len(window.ids) for window in windows], tokens=token_budget))
        parts = []
        for number, indices in enumerate(batches):
            batch = [windows[index] for index in indices]
            if self.training and number < len(batches) - _MAX_RETAINED_BATCHES:
                parts.append(checkpoint(self._run_sequences, batch, use_reentrant=False))
            else:
                parts.append(self._run_sequences(batch))
        window_logits = restore_order(parts, [index for indices in batches for index in indices])
        example_logits = window_logits.split([len(example.sequences) for example in examples])
        return torch.stack([logits.amax(0) for logits in example_logits])

    @contextmanager
    def prepare_training(self, examples: Sequence[EncodedExample]) -> Iterator[None]:
        """Balance rare labels against their absence, and learn ratings as standard scores.

        Otherwise, with few examples the model predicts no label or the mean rating. A new head with a higher
        learning rate starts from the label frequencies, so the encoder learns neither those nor its noise.
        """
        weight, bias = (parameter.data for parameter in self._find_output_layer()[1].parameters())
        targets = _concatenate_targets(examples)
        if self.task.problem_type == "multi_label_classification":
            counts = targets.long().bincount(minlength=len(bias))
            negative_ratios = (len(examples) - counts) / counts.clamp(min=1)
            self.positive_weights = negative_ratios.clamp(1, _MAX_POSITIVE_WEIGHT)
        elif self.task.problem_type == "regression":
            self.output_scale = targets.std(correction=0).item() or 1.0
            self.output_shift = targets.mean().item()
            if not self.has_new_head:
                weight.div_(self.output_scale)
                bias.sub_(self.output_shift).div_(self.output_scale)
        elif self.has_new_head and (self.settings.head_rate_factor or 1) > 1:
            counts = targets.bincount(minlength=len(bias)) + 0.5
            bias.copy_((counts / counts.sum()).log())
            weight.zero_()
        yield
        # The saved layer outputs ratings on their original scale.
        weight.mul_(self.output_scale)
        bias.mul_(self.output_scale).add_(self.output_shift)
        self.output_scale, self.output_shift = 1.0, 0.0

    def _run_sequences(self, sequences: Sequence[TokenSequence]) -> Tensor:
        batch, model = collate_sequences(self.encoder, sequences), self.model
        logits: Tensor
        if model.device.type == "cpu" and _is_standard_bert(model.config):
            hidden = compute_bert_hidden_states(model.bert, batch, first_token_only=not self.is_tagger)
            logits = model.classifier(model.dropout(hidden if self.is_tagger else model.bert.pooler(hidden)))
        else:
            logits = model(**batch).logits
        if self.task.problem_type == "regression":
            logits = logits.float() * self.output_scale + self.output_shift
        return _select_word_starts(logits, sequences) if self.is_tagger else logits

    def _find_output_layer(self) -> tuple[str, nn.Linear]:
        base_modules = set(self.model.base_model.modules())
        head_layers = [
            (name, module)
            for name, module in self.model.named_modules()
            if isinstance(module, nn.Linear) and module not in base_modules
        ]
        return head_layers[-1]

    def _replace_head(self, labels: Sequence[str]) -> None:
        name, old_layer = self._find_output_layer()
        layer = nn.Linear(old_layer.in_features, len(labels))
        nn.init.normal_(layer.weight, std=getattr(self.model.config, "initializer_range", 0.02))
        nn.init.zeros_(layer.bias)
        _copy_label_weights(old_layer, self.labels, layer, labels)
        self.model.set_submodule(name, layer)
        self.model.num_labels = len(labels)
        self.set_labels(labels)


def load_task_encoder(name: StrPath, head: Head, max_length: int) -> Encoder:
    """Load an encoder with `head`, and check that it supports `max_length` tokens."""
    encoder = load_encoder(name, head=head)
    limit = encoder.max_length
    if max_length > limit:
        raise VocabkitError(f"{name}: reads at most {limit} tokens; use --set max_length={limit} or less")
    if head == "encoder" and any(key.startswith("pooler") for key in encoder.untrained):
        encoder.model.pooler = None  # nothing trains it, so it must not be saved as if it were trained
    return encoder


def collate_sequences(encoder: Encoder, sequences: Sequence[TokenSequence]) -> dict[str, Tensor]:
    """Pad `sequences` into the arguments of the `transformers` forward pass."""
    lengths = torch.tensor([len(sequence.ids) for sequence in sequences])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    pad_token_id = encoder.model.config.pad_token_id or 0
    batch = {"input_ids": torch.full(mask.shape, pad_token_id), "attention_mask": mask.long()}
    batch["input_ids"][mask] = torch.tensor([token_id for sequence in sequences for token_id in sequence.ids])
    if encoder.has_token_types:
        type_ids = [type_id for sequence in sequences for type_id in sequence.type_ids]
        batch["token_type_ids"] = torch.zeros(mask.shape, dtype=torch.long)
        batch["token_type_ids"][mask] = torch.tensor(type_ids)
    return {name: values.to(encoder.device) for name, values in batch.items()}


def _select_word_starts(values: Tensor, sequences: Sequence[TokenSequence]) -> Tensor:
    """Reduce `values` from (sequences, tokens, size) to (all their words, size)."""
    length = values.shape[1]
    indices = [
        row * length + start for row, sequence in enumerate(sequences) for start in sequence.word_starts
    ]
    return values.flatten(0, 1).index_select(0, torch.tensor(indices, device=values.device))


@torch.no_grad()
def _copy_label_weights(
    old: nn.Linear, old_labels: Sequence[str], new: nn.Linear, labels: Sequence[str]
) -> None:
    """Copy the rows of an output layer to a new one, matching labels by name and never by position."""
    rows_by_label = {label: row for row, label in enumerate(old_labels)}
    rows_by_canonical_name = {get_canonical_name(label): row for label, row in rows_by_label.items()}
    for row, label in enumerate(labels):
        old_row = rows_by_label.get(label, rows_by_canonical_name.get(get_canonical_name(label)))
        if old_row is not None:
            new.weight[row] = old.weight[old_row]
            if old.bias is not None:
                new.bias[row] = old.bias[old_row]


def compute_bert_hidden_states(bert: Any, batch: dict[str, Tensor], *, first_token_only: bool) -> Tensor:
    """Run BERT. A classifier reads only `[CLS]`, so `first_token_only` saves nearly a layer's work."""
    hidden = bert.embeddings(input_ids=batch["input_ids"], token_type_ids=batch.get("token_type_ids"))
    padding = torch.where(batch["attention_mask"] > 0, 0.0, -torch.inf)[:, None, None, :]
    *layers, last_layer = bert.encoder.layer
    for layer in layers:
        hidden = compute_layer_output(layer, hidden, hidden, padding=padding)
    queries = hidden[:, :1] if first_token_only else hidden
    return compute_layer_output(last_layer, queries, hidden, padding=padding)


def _concatenate_targets(examples: Sequence[EncodedExample]) -> Tensor:
    return torch.tensor([target for example in examples for target in example.targets])


def _is_standard_bert(config: Any) -> bool:
    has_absolute_positions = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type == "bert" and has_absolute_positions and not getattr(config, "is_decoder", False)


class CompAggrHead(nn.Module):
    """Aligns the premise to each word of the hypothesis, multiplies them, and pools with convolutions."""

    def __init__(self, hidden_size: int, label_count: int, dropout: float) -> None:
        super().__init__()
        self.projection = nn.Linear(hidden_size, PROJECTION_SIZE)
        self.alignment = nn.Linear(PROJECTION_SIZE, PROJECTION_SIZE, bias=False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(PROJECTION_SIZE, FILTER_COUNT, size) for size in KERNEL_SIZES
        )
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(len(KERNEL_SIZES) * FILTER_COUNT, label_count)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
            else:
                nn.init.zeros_(parameter)

    def forward(
        self, premise: Tensor, premise_mask: Tensor, hypothesis: Tensor, hypothesis_mask: Tensor
    ) -> Tensor:
        premise, hypothesis = self.projection(premise).tanh(), self.projection(hypothesis).tanh()
        scores = hypothesis @ self.alignment(premise).transpose(1, 2)
        aligned = scores.masked_fill(~premise_mask[:, None, :], -torch.inf).softmax(-1) @ premise
        compared = (aligned * hypothesis * hypothesis_mask[:, :, None]).transpose(1, 2)
        pooled = []
        for convolution, size in zip(self.convolutions, KERNEL_SIZES, strict=True):
            # Windows start at words and never at padding, so a pair's result is independent of its batch.
            activations = convolution(functional.pad(compared, (0, size - 1))).relu()
            pooled.append((activations * hypothesis_mask[:, None, :]).amax(-1))
        logits: Tensor = self.output(self.dropout(torch.cat(pooled, 1)))
        return logits


class CompAggr(TaskNetwork):
    """The compare-aggregate baseline (Wang and Jiang, 2016, as used by Nam et al., 2019).

    Nam et al. took their word representations from PubMed ELMo. Here they come from any frozen encoder, which
    reads each text separately, and a word is represented by its first token. A saved head is loaded, and is
    required without `labels`.
    """

    def __init__(self, task: Task, name: StrPath, settings: FinetuneSettings, labels: Sequence[str]) -> None:
        super().__init__(task, name, settings, "encoder")
        self.encoder.requires_grad_(False)
        old_labels, path = self.labels, locate_model_directory(name) / WEIGHTS_FILE
        should_load = path.exists() or not labels
        self.head = self._create_head(old_labels if should_load else labels)
        if should_load:
            try:
                self.head.load_state_dict(load_file(path))
            except Exception as error:  # a missing file, a corrupt one and a wrong shape share no base class
                raise VocabkitError(f"{path}: does not load ({summarize_error(error)})") from None
            if labels:
                old_layer, self.head.output = self.head.output, self._create_head(labels).output
                _copy_label_weights(old_layer, old_labels, self.head.output, labels)
        self.set_labels(labels or old_labels)

    def forward(self, examples: Sequence[EncodedExample]) -> Tensor:
        premises, hypotheses = zip(*(example.sequences for example in examples), strict=True)
        logits: Tensor = self.head(*self._embed_words(premises), *self._embed_words(hypotheses))
        return logits

    def save(self, directory: Path) -> None:
        super().save(directory)
        with translate_write_errors(directory):
            save_file(self.head.state_dict(), directory / WEIGHTS_FILE, metadata={"format_version": "1"})

    def _create_head(self, labels: Sequence[str]) -> CompAggrHead:
        return CompAggrHead(self.model.config.hidden_size, len(labels), self.settings.dropout or 0.0)

    @torch.no_grad()
    def _embed_words(self, sequences: Sequence[TokenSequence]) -> tuple[Tensor, Tensor]:
        """Return a padded vector for each word, and the mask of the real words."""
        self.model.eval()  # frozen, so without dropout
        hidden = self.model(**collate_sequences(self.encoder, sequences)).last_hidden_state
        counts = [len(sequence.word_starts) for sequence in sequences]
        words = pad_sequence(list(_select_word_starts(hidden, sequences).split(counts)), batch_first=True)
        return words, (torch.arange(max(counts)) < torch.tensor(counts)[:, None]).to(words.device)
