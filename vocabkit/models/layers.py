"""Faster replacements for parts of a BERT layer, shared by pretraining and fine-tuning."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_UINT16_RANGE = 2**16


def compute_layer_output(
    layer: Any, queries: Tensor, context: Tensor, *, padding: Tensor | None = None, fused: bool = False
) -> Tensor:
    """Run a `BertLayer` for a subset of positions.

    Args:
        layer: The `BertLayer`.
        queries: The hidden states of the positions to compute.
        context: The hidden states of all positions, which `queries` attend to.
        padding: An additive attention mask.
        fused: Whether to use the fused attention kernel even with dropout. Only GPUs support that.

    Returns:
        The layer's output, with the shape of `queries`.
    """
    attention = layer.attention.self

    def split_heads(states: Tensor) -> Tensor:
        return torch.unflatten(states, -1, (attention.num_attention_heads, -1)).transpose(1, 2)

    query = split_heads(attention.query(queries))
    key = split_heads(attention.key(context))
    value = split_heads(attention.value(context))
    dropout_rate = attention.dropout.p if layer.training else 0.0
    if fused or not dropout_rate:
        attended = functional.scaled_dot_product_attention(query, key, value, padding, dropout_p=dropout_rate)
    else:
        scores = (query * attention.attention_head_size**-0.5) @ key.mT
        if padding is not None:
            scores.add_(padding)
        attended = attention.dropout(scores.softmax(dim=-1)) @ value
    attention_output = layer.attention.output(attended.transpose(1, 2).flatten(2), queries)
    output: Tensor = layer.output(layer.intermediate(attention_output), attention_output)
    return output


class QuickDropout(nn.Dropout):
    """Dropout with 16 random bits per element. On a CPU, torch's costs more than a small model's layers."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # it fuses torch's dropout, and would recompile for each new seed
            return super().forward(input)
        threshold = round(self.p * _UINT16_RANGE)
        if not self.training or not input.is_cpu or not 0 < threshold < _UINT16_RANGE:
            return super().forward(input)
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        samples = generator.random_raw(input.numel() // 4 + 1).view(np.uint16)[: input.numel()]
        mask = torch.from_numpy((samples >= threshold).view(np.uint8)).view(input.shape)
        return input * mask.to(input.dtype).mul_(_UINT16_RANGE / (_UINT16_RANGE - threshold))


def install_quick_dropout(model: nn.Module) -> None:
    """Replace the `dropout` of each submodule of `model` with a `QuickDropout`."""
    for module in list(model.modules()):
        dropout = getattr(module, "dropout", None)
        if isinstance(dropout, nn.Dropout):
            module.dropout = QuickDropout(dropout.p).train(dropout.training)
