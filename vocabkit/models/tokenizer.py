"""Turn texts into model inputs, with a model's prompt and maximum length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, Literal

import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor

Role = Literal["query", "document", "text"]
"""Selects a prompt and a maximum length, as `encode_query`, `encode_document` and `encode` do."""
Passage = str | tuple[str, str]
"""A text, or a pair of a query and a text."""
Batch = dict[str, Any]
"""Padded model inputs: `input_ids`, `attention_mask`, and optionally `token_type_ids` and `prompt_length`."""

_AVERAGE_TOKEN_CHARACTERS = 4
_MAX_TOKEN_CHARACTERS = 400  # including the preceding whitespace
_MAX_SPECIAL_TOKENS = 4
_COUNT_BATCH_SIZE = 1000


@dataclass(frozen=True)
class TextTokenizer:
    """A model's tokenizer for one role.

    Attributes:
        backend: Truncates and does not pad. None if the model has only a word list.
        prompt: The prefix of each text.
        max_length: The maximum token count, including the prompt and special tokens. None is unlimited.
        pad_token_id: The id that `collate` pads with.
        has_token_types: Whether the model takes `token_type_ids`.
    """

    backend: Tokenizer | None
    prompt: str
    max_length: int | None
    pad_token_id: int = 0
    has_token_types: bool = False

    def add_prompt(self, passages: Sequence[Passage]) -> list[Passage]:
        """Prefix each text with the prompt. Pairs get no prompt."""
        return [self.prompt + passage if isinstance(passage, str) else passage for passage in passages]

    def tokenize(self, passages: Sequence[Passage]) -> list[Encoding]:
        """Return the truncated encoding of each passage, including the prompt and special tokens."""
        assert self.backend is not None
        encodings: list[Encoding] = self.backend.encode_batch(self.add_prompt(passages))
        return encodings

    def collate(self, encodings: Sequence[Encoding], device: torch.device) -> Batch:
        """Pad `encodings` on the right, and return them as tensors on `device`."""
        width = max(map(len, encodings))

        def pad_field(field: str, value: int) -> Tensor:
            rows = [getattr(encoding, field) + [value] * (width - len(encoding)) for encoding in encodings]
            return torch.tensor(rows, device=device)

        batch: Batch = {
            "input_ids": pad_field("ids", self.pad_token_id),
            "attention_mask": pad_field("attention_mask", 0),
        }
        if self.has_token_types:
            batch["token_type_ids"] = pad_field("type_ids", 0)
        if self.prompt:  # a Pooling module with `include_prompt=False` skips these tokens
            batch["prompt_length"] = len(self.tokenize([""])[0]) - 1
        return batch

    def split_text(self, text: str) -> list[str]:
        """Return the tokens of `text`, without the prompt and special tokens."""
        if self.backend is None:
            return text.split()
        return list(self.backend.encode(self.clip_text(text), add_special_tokens=False).tokens)

    def clip_text(self, text: str) -> str:
        """Drop characters far beyond `max_length`: a tokenizer processes the whole text before truncating."""
        return text[: self.max_length * _MAX_TOKEN_CHARACTERS] if self.max_length else text

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Return the length of the encoding of each text. Without a backend, it is an estimate."""
        if self.backend is None:
            return [len(text) // _AVERAGE_TOKEN_CHARACTERS + 2 for text in texts]
        counts: list[int] = []
        for batch in batched(texts, _COUNT_BATCH_SIZE):
            counts += map(len, self.backend.encode_batch_fast(self.add_prompt(batch)))
        return counts

    def count_truncated_characters(self, text: str) -> int:
        """Return the number of characters of `text` that truncation to `max_length` removes."""
        prompted_text = self.prompt + text
        max_token_count = len(prompted_text.encode(errors="replace")) + _MAX_SPECIAL_TOKENS
        if not self.max_length or max_token_count <= self.max_length:
            return 0
        clipped_text = self.clip_text(text)
        (encoding,) = self.tokenize([clipped_text])
        if not encoding.overflowing and len(clipped_text) == len(text):
            return 0
        spans = [span for span in encoding.offsets if span[1]] or [(0, 0)]
        return len(prompted_text) - int(spans[-1][1] - spans[0][0])
