"""The stock model's pretraining loss, computed from its own modules with no unused work.

Only the masked positions and the first token reach a head, so only they pass through the last layer, where
the family allows it, and are projected onto the vocabulary. Sequences are full, so there is no padding mask.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from vocabkit.models.config import FAMILIES
from vocabkit.models.device import DeviceConfig
from vocabkit.models.heads import MaskedLMHead
from vocabkit.models.layers import compute_layer_output, install_quick_dropout
from vocabkit.pretrain.data.examples import IGNORE_INDEX
from vocabkit.pretrain.data.rng import Integers, StatelessRng, derive_key

VOCAB_ALIGNMENT = 64  # tensor cores are several times slower on 30,522 tokens than on 30,528
# Flattens the frequencies, since a model may also favor tokens that are rare in the corpus.
FREQUENCY_POWER = 0.5


class PretrainingLoss(nn.Module):
    """Computes the losses of a stock model that has a masked-LM head.

    Checkpoints store parameters by name, so the attributes `model` and `new_rows` cannot be renamed.

    Args:
        model: The `transformers` model.
        device_config: The precision of the forward pass.
        next_sentence: Whether to compute the next-sentence loss.
        fused: Whether to use the kernels that suit a GPU and `torch.compile`. They also run on a CPU.
        new_token_ids: The tokens whose embeddings become separate parameters.
        new_token_lr_ratio: The factor by which the engine multiplies their learning rate.
    """

    def __init__(
        self,
        model: Any,
        device_config: DeviceConfig,
        *,
        next_sentence: bool,
        fused: bool,
        new_token_ids: Sequence[int] = (),
        new_token_lr_ratio: float = 1.0,
    ) -> None:
        super().__init__()
        self.model = model
        self.device_config = device_config
        self.next_sentence = next_sentence
        self.fused = fused
        self.family = FAMILIES[model.config.model_type]
        self.head = MaskedLMHead(model, self.family)
        self.compute_states = _STATE_FUNCTIONS.get(self.family.name, _compute_stock_states)
        if not fused:
            install_quick_dropout(model)
        if self.family.next_sentence:
            model.bert.pooler.requires_grad_(next_sentence)
            model.cls.seq_relationship.requires_grad_(next_sentence)
        self.new_rows = NewEmbeddings(*self._get_output_layer(), new_token_ids) if new_token_ids else None
        self.new_token_lr_ratio = new_token_lr_ratio

    def forward(
        self,
        input_ids: Tensor,
        token_type_ids: Tensor,
        positions: Tensor,
        labels: Tensor,
        next_sentence_label: Tensor,
        candidates: Tensor | None = None,
        log_inclusion: Tensor | None = None,
    ) -> Tensor:
        """Return the masked-LM and next-sentence losses, each summed so that the caller can normalize it.

        The first five arguments are a `MaskedBatch`. The last two come from `CandidateSampler`, and select a
        sampled softmax.
        """
        table, bias = self._get_output_layer()
        if self.new_rows:
            table, bias = self.new_rows(table, bias)
        base_model = self.model.base_model
        labels = labels.flatten()
        targets = labels.clamp_min(0)

        # One lookup serves all uses, since each lookup allocates a gradient of the whole table's size.
        id_groups = [input_ids.flatten()] + ([] if candidates is None else [targets, candidates])
        padding_id = self.model.get_input_embeddings().padding_idx
        vectors = functional.embedding(torch.cat(id_groups), table, padding_id)
        input_vectors, *output_vectors = vectors.split([len(ids) for ids in id_groups])

        with self.device_config.autocast():
            head_positions = functional.pad(positions, (1, 0))  # the first token, then the masked positions
            embeddings = input_vectors.unflatten(0, input_ids.shape)
            hidden = self.compute_states(base_model, embeddings, token_type_ids, head_positions, self.fused)
            features = self.head.transform(hidden[:, 1:]).flatten(0, 1)
            if candidates is None or log_inclusion is None:
                mlm_loss = self._compute_cross_entropy(features, table, bias, labels)
            else:
                target_vectors, candidate_vectors = output_vectors
                target_logits = (features * target_vectors).sum(dim=1) + bias.index_select(0, targets)
                candidate_bias = bias.index_select(0, candidates) - log_inclusion
                candidate_logits = functional.linear(features, candidate_vectors, candidate_bias)
                # A candidate that equals the target is excluded, so that the target counts once.
                is_target = targets[:, None] == candidates
                negatives = candidate_logits.float().masked_fill(is_target, -torch.inf).logsumexp(dim=1)
                losses = functional.softplus(negatives - target_logits.float())
                mlm_loss = (losses * (labels != IGNORE_INDEX)).sum()
            nsp_loss = torch.zeros_like(mlm_loss)
            if self.next_sentence:
                logits = self.model.cls.seq_relationship(base_model.pooler(hidden)).float()
                nsp_loss = functional.cross_entropy(logits, next_sentence_label, reduction="sum")
        return torch.stack([mlm_loss, nsp_loss])

    @torch.no_grad()
    def set_output_bias(self, frequencies: Tensor) -> None:
        """Make a new head predict the token `frequencies`, which it would otherwise have to learn first."""
        _, bias = self._get_output_layer()
        bias.copy_(frequencies.log() - frequencies.log().mean())
        if self.new_rows:
            self.new_rows.bias.copy_(bias[self.new_rows.ids])

    def get_hidden_matrices(self) -> set[Tensor]:
        """Return the weights that map one hidden state to another, which Muon trains."""
        parts = self.model.base_model.get_submodule(self.family.layers), self.head.transform
        return {module.weight for part in parts for module in part.modules() if isinstance(module, nn.Linear)}

    @torch.no_grad()
    def merge_new_embeddings(self) -> None:
        """Copy the new tokens' parameters into `model`, so that it can be saved."""
        if self.new_rows:
            table, bias = self._get_output_layer()
            table[self.new_rows.ids] = self.new_rows.weight
            bias[self.new_rows.ids] = self.new_rows.bias

    def _get_output_layer(self) -> tuple[Tensor, Tensor]:
        table, bias = self.head.embeddings, self.head.bias
        return table, table.new_zeros(len(table)) if bias is None else bias

    def _compute_cross_entropy(self, hidden: Tensor, table: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
        if not self.fused and self.device_config.precision == "fp32":
            loss: Tensor = LinearCrossEntropy.apply(hidden, table, bias, labels)
            return loss
        padding = -len(table) % VOCAB_ALIGNMENT
        logits = functional.linear(
            hidden, functional.pad(table, (0, 0, 0, padding)), functional.pad(bias, (0, padding), value=-1e4)
        )
        return functional.cross_entropy(logits.float(), labels, ignore_index=IGNORE_INDEX, reduction="sum")


class NewEmbeddings(nn.Module):
    """The new tokens' embeddings and biases as separate parameters, which can have their own rate."""

    ids: Tensor

    def __init__(self, table: Tensor, bias: Tensor, ids: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("ids", torch.tensor(ids, device=table.device), persistent=False)
        self.weight = nn.Parameter(table.detach()[self.ids])
        self.bias = nn.Parameter(bias.detach()[self.ids])

    def forward(self, table: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return copies of `table` and `bias` with the new tokens' rows replaced."""
        return table.index_copy(0, self.ids, self.weight), bias.index_copy(0, self.ids, self.bias)


class CandidateSampler:
    """Samples the `size` distinct candidates of a sampled softmax, from `seed` and the step alone.

    In a small model, the projection onto the vocabulary dominates a step. Each step therefore samples
    candidates, frequent tokens more often, and weights each by its inverse inclusion probability (the
    Horvitz-Thompson estimator). The estimate of the softmax's denominator is then unbiased.

    Attributes:
        inclusion: Each token's probability of being a candidate.

    >>> sampler = CandidateSampler(np.array([0.9, 0.05, 0.05]), size=2, seed=0)
    >>> sampler.inclusion.tolist()
    [1.0, 0.5, 0.5]
    """

    def __init__(self, frequencies: NDArray[np.float64], size: int, seed: int) -> None:
        self.size = size
        self.key = derive_key(seed, "candidates")
        weights = frequencies**FREQUENCY_POWER
        # If the k heaviest tokens are always included, the rest fill `size - k` in proportion to weight.
        tail_weights = np.cumsum(np.sort(weights))[::-1][:size]
        scales = (size - np.arange(size)) / tail_weights
        self.inclusion = np.minimum(1, weights * scales.max())

    def sample_candidates(self, step: int) -> tuple[Integers, NDArray[np.float32]]:
        """Return the candidates' ids and the logarithms of their inclusion probabilities."""
        rng = StatelessRng(self.key, [step])
        order = np.argsort(rng.draw_uniform("order", len(self.inclusion))[0])
        # Systematic sampling: points at unit intervals on the cumulative probabilities.
        points = rng.draw_uniform("offset", 1)[0] + np.arange(self.size)
        indices = np.searchsorted(np.cumsum(self.inclusion[order]), points, side="right")
        candidates = order[indices.clip(max=len(order) - 1)]
        return candidates, np.log(self.inclusion[candidates]).astype(np.float32)


class LinearCrossEntropy(torch.autograd.Function):
    """The summed cross-entropy of `hidden @ weight.T + bias`, in one buffer where autograd allocates four.

    It is for a CPU. On a GPU, `torch.compile` fuses the same operations.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
        has_label = labels != IGNORE_INDEX
        targets = (torch.arange(len(labels)), labels.clamp_min(0))
        buffer = torch.addmm(bias, hidden, weight.T)
        torch.softmax(buffer, dim=1, out=buffer)
        # The clamp caps one token's reported loss at 87, and leaves its gradient exact.
        losses = -buffer[targets].clamp_min(torch.finfo(buffer.dtype).tiny).log()
        buffer[targets] -= 1  # the buffer now holds the gradient of the logits
        ctx.save_for_backward(hidden, weight, buffer, has_label)
        return losses[has_label].sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        hidden, weight, logit_gradient, has_label = ctx.saved_tensors
        scale = (gradients[0] * has_label)[:, None]
        hidden_gradient = logit_gradient @ weight * scale
        weight_gradient = logit_gradient.T @ (hidden * scale)
        return hidden_gradient, weight_gradient, (scale.T @ logit_gradient)[0], None


def _compute_stock_states(
    base_model: Any, embeddings: Tensor, token_type_ids: Tensor, positions: Tensor, fused: bool
) -> Tensor:
    return _gather_positions(base_model(inputs_embeds=embeddings)[0], positions)


def _compute_bert_states(
    base_model: Any, embeddings: Tensor, token_type_ids: Tensor, positions: Tensor, fused: bool
) -> Tensor:
    hidden = base_model.embeddings(inputs_embeds=embeddings, token_type_ids=token_type_ids)
    if hasattr(base_model, "embeddings_project"):  # ELECTRA's embeddings may be narrower than its layers
        hidden = base_model.embeddings_project(hidden)
    *layers, last_layer = base_model.encoder.layer
    for layer in layers:
        hidden = compute_layer_output(layer, hidden, hidden, fused=fused)
    return compute_layer_output(last_layer, _gather_positions(hidden, positions), hidden, fused=fused)


def _compute_modernbert_states(
    base_model: Any, embeddings: Tensor, token_type_ids: Tensor, positions: Tensor, fused: bool
) -> Tensor:
    hidden = base_model.embeddings(inputs_embeds=embeddings)
    position_ids = torch.arange(embeddings.shape[1], device=embeddings.device)
    window, window_mask = base_model.config.sliding_window, None
    if len(position_ids) > window + 1:
        window_mask = ((position_ids[:, None] - position_ids).abs() <= window)[None, None]
    rotary = base_model.rotary_emb
    rotations = {kind: rotary(hidden, position_ids[None], kind) for kind in rotary.layer_types}
    for number, layer in enumerate(base_model.layers, 1):
        mask = window_mask if layer.attention_type == "sliding_attention" else None
        hidden = hidden + layer.attn(layer.attn_norm(hidden), rotations[layer.attention_type], mask)[0]
        if number == len(base_model.layers):
            hidden = _gather_positions(hidden, positions)
        hidden = hidden + layer.mlp(layer.mlp_norm(hidden))
    states: Tensor = base_model.final_norm(hidden)
    return states


def _gather_positions(states: Tensor, positions: Tensor) -> Tensor:
    return states.gather(1, positions[..., None].expand(-1, -1, states.shape[-1]))


# Each returns the last layer's states at `positions`. Other families use `_compute_stock_states`.
_STATE_FUNCTIONS: Mapping[str, Callable[[Any, Tensor, Tensor, Tensor, bool], Tensor]] = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "electra"), _compute_bert_states),
    "modernbert": _compute_modernbert_states,
}
