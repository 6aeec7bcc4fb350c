"""Byte-level BPE (RoBERTa, ModernBERT, DeBERTa): a word includes its leading space, as in `Ġword`.

A new token needs merges that produce it. Each added merge yields a new token, and no original merge takes one
as input. So a word in which an added merge applies contains a new token, and any other word keeps its ids.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from math import inf

from tokenizers import pre_tokenizers

from vocabkit.tokenization.family import Merge, ModelData, NewTokens, TokenizerFamily
from vocabkit.tokenization.pipelines import (
    Json,
    create_metaspace,
    create_phrase_splitter,
    create_sequence,
    list_steps,
)
from vocabkit.tokenization.tokens import from_spaced_text, to_spaced_text

SPACE = "Ġ"

# GPT-2's alphabet: a printable byte represents itself, and the others take the code points from U+0100 on.
_UNPRINTABLE_BYTES = [*range(33), *range(127, 161), 173]
_CODE_POINT_BY_BYTE = {byte: 256 + index for index, byte in enumerate(_UNPRINTABLE_BYTES)}
_BYTE_BY_CODE_POINT = {code_point: byte for byte, code_point in _CODE_POINT_BY_BYTE.items()}
_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_PHRASE_END = r"(?:(?<=[\p{L}\p{N}])(?![\p{L}\p{N}\p{M}])|(?<![\p{L}\p{N}])(?![^\s\p{L}\p{N}]))"
_pre_tokenize = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str


class ByteLevelBpe(TokenizerFamily):
    """The family whose tokens are UTF-8 bytes in GPT-2's alphabet.

    >>> ByteLevelBpe().to_token("nephro"), ByteLevelBpe().to_piece("Î²")
    ('Ġnephro', '##β')
    """

    word_prefix = " "

    def to_piece(self, token: str) -> str:
        """A byte that is only part of a character is written as an escape, such as `\\xce`."""
        content = token.translate(_BYTE_BY_CODE_POINT).encode("latin-1", "replace")
        return from_spaced_text(content.decode(errors="backslashreplace"))

    def to_token(self, piece: str) -> str:
        return to_spaced_text(piece).encode().decode("latin-1").translate(_CODE_POINT_BY_BYTE)

    def spans_words(self, piece: str) -> bool:
        return not piece.isalpha() and len(_pre_tokenize(to_spaced_text(piece))) > 1

    def serialize_model(self, data: ModelData, added: Collection[str], phrases: Collection[str]) -> Json:
        ids = {token: token_id for token_id, token in enumerate(data.tokens)}
        model: Json = {"vocab": ids, "merges": data.merges}
        if phrases:
            # A word that is a token is then taken whole, so a phrase needs no merges.
            model["ignore_merges"] = True
        return model

    def extend_model(self, data: ModelData, new: NewTokens) -> ModelData:
        merger = Merger(data.tokens, data.merges)
        if new.eager:
            merger.add_eagerly([token for token in new.tokens if token not in new.phrases])
        tokens = []
        for token in new.tokens:
            tokens += [token] if token in new.phrases else merger.append_merges(token)
        unique_tokens = dict.fromkeys([*tokens, *merger.new_tokens])
        merges = sorted(merger.ranks, key=merger.ranks.__getitem__)
        return ModelData((*data.tokens, *unique_tokens), merges=tuple(merges))

    def add_phrase_splitter(self, pipeline: Json, phrases: Collection[str]) -> Json:
        """Whitespace is part of these models' input, so a phrase matches only with single spaces."""
        original_steps = list_steps(pipeline["pre_tokenizer"])
        texts = [to_spaced_text(self.to_piece(phrase)) for phrase in phrases]
        steps = [
            create_phrase_splitter(texts, _PHRASE_END, _WORD),
            original_steps[-1] | {"add_prefix_space": False, "use_regex": False},
        ]
        # ByteLevel would add its prefix space to every word from the splitter, so Metaspace adds it first.
        if any(step.get("add_prefix_space") or step["type"] == "Metaspace" for step in original_steps):
            steps.insert(0, create_metaspace(" "))
        return pipeline | {"pre_tokenizer": create_sequence(*steps)}


class Merger:
    """The ranked merges of a BPE model, to which merges for new tokens can be added.

    Attributes:
        old_tokens: The model's original tokens.
        new_tokens: The tokens that added merges produce, as an ordered set.
        ranks: The rank of each merge; the lowest applies first.
    """

    def __init__(self, tokens: Iterable[str], merges: Sequence[Merge]) -> None:
        self.old_tokens = frozenset(tokens)
        self.new_tokens: dict[str, None] = {}
        self.ranks: dict[Merge, float] = {merge: rank for rank, merge in enumerate(merges)}
        self._old_merges = merges
        self._last_rank = len(merges)

    def copy_original(self) -> "Merger":
        """Return a merger without the added merges, which shares this one's cache."""
        original = Merger(self.old_tokens, self._old_merges)
        original._last_adjacent_ranks = self._last_adjacent_ranks
        return original

    def tokenize(self, word: str) -> list[str]:
        """Return the tokens of `word`, which is written in the byte alphabet."""
        return apply_merges(list(word), self.ranks.get)

    def append_merges(self, token: str) -> list[str]:
        """Add merges that join the current tokenization of `token`, and return the tokens that they produce.

        They rank after all other merges, so they only join tokens, and every reachable token stays reachable.
        """
        merged_tokens: list[str] = []
        while True:
            pairs = [pair for pair in pairwise(self.tokenize(token)) if "".join(pair) not in self.old_tokens]
            if not pairs:
                return merged_tokens
            # Prefer a pair whose result is already a new token, since it takes no further id.
            pair = max(pairs, key=lambda pair: "".join(pair) in self.new_tokens)
            self._last_rank += 1
            self.ranks[pair] = self._last_rank
            self.new_tokens["".join(pair)] = None
            merged_tokens.append("".join(pair))

    def add_eagerly(self, tokens: Collection[str]) -> None:
        """Merge any two tokens that form one of `tokens`, at the earliest rank that splits no old token."""
        self.new_tokens |= dict.fromkeys(tokens)
        all_tokens = self.old_tokens.union(self.new_tokens)
        pairs = [
            (token[:index], token[index:])
            for token in sorted(tokens, key=lambda token: (-len(token), token))
            for index in range(1, len(token))
            if token[:index] in all_tokens and token[index:] in all_tokens
        ]
        last_adjacent_ranks = self._last_adjacent_ranks
        for position, pair in enumerate(pairs, 1):
            self.ranks[pair] = last_adjacent_ranks.get(pair, -1) + position / (len(pairs) + 1)

    @cached_property
    def _last_adjacent_ranks(self) -> dict[Merge, float]:
        """For each pair, the highest rank at which it is still adjacent while an old token is formed."""
        last_ranks: dict[Merge, float] = {}
        old_ranks = {merge: float(rank) for rank, merge in enumerate(self._old_merges)}

        def record_pairs(parts: Sequence[str], rank: float) -> None:
            for pair in pairwise(parts):
                if last_ranks.get(pair, -1) < rank:
                    last_ranks[pair] = rank

        for token in self.old_tokens:
            apply_merges(list(token), old_ranks.get, record_pairs)
        return last_ranks


def apply_merges(
    parts: list[str],
    get_rank: Callable[[Merge, float], float],
    before_merge: Callable[[Sequence[str], float], None] | None = None,
) -> list[str]:
    """Merge the pair with the lowest rank, the leftmost on a tie, until no pair has a rank.

    Args:
        parts: The symbols of one word. The list is modified and returned.
        get_rank: Returns the rank of a pair, or the default that it is given, like `dict.get`.
        before_merge: Called with `parts` and the rank before each merge.
    """
    ranks = [get_rank(pair, inf) for pair in pairwise(parts)]
    while ranks and (lowest_rank := min(ranks)) < inf:
        if before_merge:
            before_merge(parts, lowest_rank)
        index = ranks.index(lowest_rank)
        parts[index : index + 2] = [parts[index] + parts[index + 1]]
        del ranks[index]
        if index > 0:
            ranks[index - 1] = get_rank((parts[index - 1], parts[index]), inf)
        if index < len(ranks):
            ranks[index] = get_rank((parts[index], parts[index + 1]), inf)
    return parts
