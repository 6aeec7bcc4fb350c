"""Masked-LM features at selected positions, for the probe and for calibrating the masked-LM head."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from vocabkit.batching import batch_by_length
from vocabkit.models.encoder import Encoder
from vocabkit.progress import track_progress

Array = NDArray[Any]

MASK_RATE = 0.15
LOGITS_CHUNK_SIZE = 128
"""The number of positions whose logits are in memory at once."""


class MaskedSequence(NamedTuple):
    """The input of a masked LM.

    Attributes:
        ids: Token ids, including mask tokens but without `[CLS]` and `[SEP]`.
        target_positions: The indices in `ids` to predict.
    """

    ids: list[int]
    target_positions: list[int]


@torch.no_grad()
def compute_masked_features(encoder: Encoder, sequences: Sequence[MaskedSequence], label: str) -> Tensor:
    """Return the masked-LM head's features, with a row for each target position of `sequences`, in order.

    `label` names the progress bar.
    """
    cls_id, sep_id, pad_id = map(encoder.vocabulary.get_special_id, ("cls", "sep", "pad"))
    row_offsets = [0, *accumulate(len(sequence.target_positions) for sequence in sequences)]
    features = encoder.embeddings.new_empty(row_offsets[-1], encoder.output_embeddings.shape[1])
    indices = [index for index, sequence in enumerate(sequences) if sequence.target_positions]
    lengths = [len(sequences[index].ids) + 2 for index in indices]
    with track_progress(label, len(indices)) as advance:
        for batch in batch_by_length(lengths, tokens=encoder.device_config.batch_tokens):
            width = lengths[batch[0]]
            input_ids, flat_positions = [], []
            feature_rows: list[int] = []
            for row, member in enumerate(batch):
                index = indices[member]
                ids, target_positions = sequences[index]
                input_ids.append([cls_id, *ids, sep_id] + [pad_id] * (width - lengths[member]))
                flat_positions += [row * width + 1 + position for position in target_positions]
                feature_rows += range(row_offsets[index], row_offsets[index + 1])
            mask = torch.arange(width) < torch.tensor([[lengths[member]] for member in batch])
            inputs = {"input_ids": torch.tensor(input_ids), "attention_mask": mask.long()}
            states = encoder.compute_hidden_states({key: inputs[key].to(encoder.device) for key in inputs})
            features[feature_rows] = encoder.masked_lm_head.transform(states.flatten(0, 1)[flat_positions])
            advance(len(batch))
    return features
