"""Map token ids, and the weights that they index, from one vocabulary to another."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import Tensor, nn

from vocabkit.tokenization.vocabulary import Vocabulary

NEW_TOKEN = -1


def map_token_ids(old: Vocabulary, new: Vocabulary) -> list[int]:
    """Return, for each token of `new`, its id in `old` or `NEW_TOKEN`. The families may differ.

    >>> map_token_ids(Vocabulary(("[UNK]", "gas", "##itis")), Vocabulary(("[UNK]", "##itis", "gastr")))
    [0, 2, -1]
    """
    special_ids = {new.special[role]: old.special[role] for role in new.special.keys() & old.special.keys()}
    old_ids = []
    for token_id, (token, piece) in enumerate(zip(new.tokens, new.pieces, strict=True)):
        # The same id has priority, so that a token that is listed twice keeps both of its embeddings.
        if old.tokens[token_id : token_id + 1] == (token,) and old.pieces[token_id] == piece:
            old_ids.append(token_id)
        elif piece:
            old_ids.append(old.piece_ids.get(piece, NEW_TOKEN))
        else:
            old_ids.append(special_ids.get(token_id, old.ids.get(token, NEW_TOKEN)))
    return old_ids


def map_config_token_id(old: Vocabulary, new: Vocabulary, key: str, old_id: int) -> int | None:
    """Return the new value of a config `key` such as `pad_token_id`: the same token, or the same role."""
    if not 0 <= old_id < len(old) or new.tokens[old_id : old_id + 1] == (old.tokens[old_id],):
        return old_id
    role = next((role for role, token_id in old.special.items() if token_id == old_id), None)
    return new.ids.get(old.tokens[old_id], new.special.get(role or key.removesuffix("_token_id")))


def average_rows(weight: Tensor, source_ids: Sequence[Sequence[int]], default_ids: list[int]) -> Tensor:
    """Average the rows of `weight` for each entry of `source_ids`. An empty entry means `default_ids`."""
    result = weight[[ids[0] if len(ids) else 0 for ids in source_ids]]
    default_row = weight[default_ids].mean(0)
    for token_id, ids in enumerate(source_ids):
        if len(ids) != 1:
            result[token_id] = weight[list(ids)].mean(0) if len(ids) else default_row
    return result


def resize_parameters(model: Any, weights: Iterable[Tensor], resize: Callable[[Tensor], Tensor]) -> None:
    """Replace each of `weights` with `resize(weight)` in every submodule of `model`, preserving ties."""
    resized = {weight: nn.Parameter(resize(weight.data), weight.requires_grad) for weight in set(weights)}
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight in resized:
                setattr(module, name, resized[weight])
                if isinstance(module, nn.Linear):
                    module.out_features = len(resized[weight])
                elif isinstance(module, nn.Embedding):
                    module.num_embeddings = len(resized[weight])
