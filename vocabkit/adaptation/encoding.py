"""Encode training texts. A model with prompts gets them alternately as queries and as documents."""

from collections.abc import Sequence

from torch import Tensor

from vocabkit.models.encoder import Encoder, restore_order
from vocabkit.models.tokenizer import Role
from vocabkit.progress import track_progress


def get_training_roles(encoder: Encoder) -> tuple[Role, ...]:
    """Return the roles in which `encoder` is used. The text at index `i` gets `roles[i % len(roles)]`."""
    has_prompts = encoder.get_tokenizer("query").prompt or encoder.get_tokenizer("document").prompt
    return ("query", "document") if has_prompts else ("text",)


def encode_texts(encoder: Encoder, texts: Sequence[str], label: str = "encoding") -> Tensor:
    """Return the vector of each text, without gradients. `label` names the progress bar."""
    roles = get_training_roles(encoder)
    parts: list[Tensor] = []
    indices: list[int] = []
    with track_progress(label, len(texts)) as advance:
        for offset, role in enumerate(roles[: len(texts)]):
            role_texts = texts[offset :: len(roles)]
            rows = {text: row for row, text in enumerate(dict.fromkeys(role_texts))}
            parts.append(encoder.encode(list(rows), role, advance)[[rows[text] for text in role_texts]])
            indices += range(offset, len(texts), len(roles))
    return restore_order(parts, indices)


class TokenizedTexts:
    """Texts that are tokenized once, and encoded with gradients in many steps.

    Attributes:
        encodings: The tokens of each text.
        lengths: The token count of each text.
    """

    def __init__(self, encoder: Encoder, texts: Sequence[str]) -> None:
        self._encoder = encoder
        self._roles = get_training_roles(encoder)
        role_count = len(self._roles)
        by_role = [
            encoder.get_tokenizer(role).tokenize(texts[offset::role_count])
            for offset, role in enumerate(self._roles)
        ]
        self.encodings = [by_role[index % role_count][index // role_count] for index in range(len(texts))]
        self.lengths = [len(encoding) for encoding in self.encodings]

    def encode(self, indices: Sequence[int]) -> Tensor:
        """Return the vectors of the texts at `indices`, with gradients."""
        parts, all_rows = [], []
        for offset, role in enumerate(self._roles):
            rows = [row for row, index in enumerate(indices) if index % len(self._roles) == offset]
            if rows:
                parts.append(
                    self._encoder.encode_tokens([self.encodings[indices[row]] for row in rows], role)
                )
                all_rows += rows
        return restore_order(parts, all_rows)
