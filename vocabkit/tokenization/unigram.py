"""Unigram models, which choose the segmentation with the highest total score, for three kinds of words."""

from collections.abc import Collection, Mapping, Sequence
from math import inf
from typing import Any

from vocabkit.tokenization.bpe import ByteLevelBpe
from vocabkit.tokenization.family import ModelData, NewTokens, TokenizerFamily
from vocabkit.tokenization.pipelines import (
    NEVER_MATCHES,
    Json,
    add_whitespace_collapse,
    create_metaspace,
    create_phrase_splitter,
    create_regex_splitter,
    create_sequence,
    create_trie_pattern,
    has_whitespace_collapse,
    list_steps,
)
from vocabkit.tokenization.tokens import (
    CONTINUATION,
    UNK,
    WORD_START,
    from_spaced_text,
    get_surface_form,
    is_continuation,
    is_reserved,
    to_spaced_text,
)
from vocabkit.tokenization.wordpiece import WordPiece

MARGIN = 0.01
"""The amount by which a new token must outscore its parts."""

# Words contain no spaces, so a model token that starts with one keeps its id and never matches.
_ESCAPE = " "
_PHRASE_END = r"(?:(?<!\w)|(?!\w))"
# Metaspace's decoder drops every marker of the first token, which would join the words of a phrase.
_PHRASE_DECODER = {
    "type": "Sequence",
    "decoders": [
        {"type": "Replace", "pattern": {"String": WORD_START}, "content": " "},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ],
}


class Unigram(TokenizerFamily):
    """The unigram model. A subclass defines the words and how tokens are written."""

    def serialize_model(self, data: ModelData, added: Collection[str], phrases: Collection[str]) -> Json:
        return {"vocab": list(zip(data.tokens, data.scores or (), strict=True))}

    def extend_model(self, data: ModelData, new: NewTokens) -> ModelData:
        """A new token gets its given score, or more if it needs that to outscore its own parts.

        Old scores stay, so a segmentation without a new token is the old segmentation.
        """
        old_scores = data.scores or ()
        scores = {
            self.to_model_token(token): score
            for token, score in zip(data.tokens, old_scores, strict=True)
            if not is_reserved(token)
        }
        lowest_score = min(scores.values(), default=0.0)
        model_tokens = {token: self.to_model_token(token) for token in new.tokens}
        for token, model_token in sorted(model_tokens.items(), key=lambda item: len(item[1])):
            split_score = _compute_best_score(model_token, scores)
            required_score = split_score + MARGIN if split_score > -inf else lowest_score
            scores[model_token] = round(max(required_score, new.scores.get(token, -inf)), 4)
        new_scores = [scores[model_token] for model_token in model_tokens.values()]
        return ModelData((*data.tokens, *model_tokens), (*old_scores, *new_scores))


class SentencePieceUnigram(Unigram):
    """XLM-R and DeBERTa-v3: a word is the text between spaces, and starts with `▁`."""

    def to_piece(self, token: str) -> str:
        return from_spaced_text(token.replace(WORD_START, " "))

    def to_token(self, piece: str) -> str:
        return to_spaced_text(piece).replace(" ", WORD_START)

    def spans_words(self, piece: str) -> bool:
        return " " in piece.strip()

    def serialize_model(self, data: ModelData, added: Collection[str], phrases: Collection[str]) -> Json:
        model = super().serialize_model(data, added, phrases)
        vocab = model["vocab"]
        # Trailing added tokens get their ids without the model, which could match them inside words.
        while len(vocab) > 1 and vocab[-1][0] in added and not _is_bracketed(vocab[-1][0]):
            vocab.pop()
        return model

    def add_phrase_splitter(self, pipeline: Json, phrases: Collection[str]) -> Json:
        steps_by_type = {step["type"]: step for step in list_steps(pipeline["pre_tokenizer"])}
        metaspace = create_metaspace(WORD_START, steps_by_type["Metaspace"]["prepend_scheme"])
        # A word ends at the next space, or at a phrase that starts with punctuation.
        continuations = create_trie_pattern(phrase for phrase in phrases if not phrase.startswith(WORD_START))
        word = rf"▁?[^▁](?:\w+|(?!{continuations}{_PHRASE_END})[^▁])*" if continuations else "▁?[^▁]+"
        normalizer = pipeline["normalizer"]
        if "WhitespaceSplit" in steps_by_type or has_whitespace_collapse(normalizer):
            normalizer = add_whitespace_collapse(normalizer)
            splitter = create_phrase_splitter(phrases, _PHRASE_END, word)
            pre_tokenizer = create_sequence(_create_whitespace_splitter(phrases), metaspace, splitter)
        else:
            splitter = create_phrase_splitter(phrases, _PHRASE_END, word + "|▁")
            pre_tokenizer = create_sequence(metaspace, splitter)
        changes = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "decoder": _PHRASE_DECODER}
        return pipeline | changes


class ByteLevelUnigram(Unigram, ByteLevelBpe):
    """The words and tokens of byte-level BPE, with a unigram model."""

    is_converted = True


class BertUnigram(Unigram, WordPiece):
    """The words and tokens of WordPiece, with a unigram model that stores `foo` as `▁foo`."""

    is_converted = True

    def to_model_token(self, token: str) -> str:
        return to_spaced_text(token).replace(" ", WORD_START)

    def encode_continuation(self, text: str, model: Any, ids: Mapping[str, int]) -> list[int]:
        return [token.id for token in model.tokenize(text)]

    def serialize_model(self, data: ModelData, added: Collection[str], phrases: Collection[str]) -> Json:
        model_tokens = [
            self.to_model_token(token) if token in phrases else model_token
            for token, model_token in zip(data.tokens, to_unigram_tokens(data.tokens, added), strict=True)
        ]
        model = super().serialize_model(ModelData(tuple(model_tokens), data.scores), added, phrases)
        if UNK in model_tokens:
            model["unk_id"] = model_tokens.index(UNK)
        return model

    def add_phrase_splitter(self, pipeline: Json, phrases: Collection[str]) -> Json:
        pipeline = super().add_phrase_splitter(pipeline, phrases)
        pre_tokenizer = create_sequence(pipeline["pre_tokenizer"], create_metaspace(WORD_START))
        return pipeline | {"pre_tokenizer": pre_tokenizer, "decoder": _PHRASE_DECODER}


def to_unigram_tokens(tokens: Sequence[str], verbatim: Collection[str]) -> list[str]:
    """Write `foo` as `▁foo` and `##foo` as `foo`, except `verbatim` and reserved tokens.

    A token is escaped if it is repeated later, or if `from_unigram_token` would not restore it.
    """
    last_ids = {token: token_id for token_id, token in enumerate(tokens)}
    model_tokens = []
    for token_id, token in enumerate(tokens):
        if token in verbatim or is_reserved(token):
            model_token = token
        elif is_continuation(token):
            model_token = get_surface_form(token)
        else:
            model_token = WORD_START + token
        is_reversible = model_token != WORD_START and from_unigram_token(model_token, verbatim) == token
        model_tokens.append(model_token if is_reversible and last_ids[token] == token_id else _ESCAPE + token)
    return model_tokens


def from_unigram_token(model_token: str, verbatim: Collection[str]) -> str:
    """Invert `to_unigram_tokens` for one token."""
    if model_token in verbatim or is_reserved(model_token):
        return model_token
    if model_token.startswith((_ESCAPE, WORD_START)):
        return model_token[1:]
    return CONTINUATION + model_token


def _create_whitespace_splitter(phrases: Collection[str]) -> Json:
    """Drop whitespace outside phrases. XLM-R drops it before marking words, so that no offset includes it."""
    texts = [phrase.replace(WORD_START, " ") for phrase in phrases]
    word_initial = create_trie_pattern(text[1:] for text in texts if text[0] == " ") or NEVER_MATCHES
    word_internal = create_trie_pattern(text for text in texts if text[0] != " ") or NEVER_MATCHES
    return create_regex_splitter(
        rf"(?=\S)(?:{word_initial}{_PHRASE_END}|\S)(?:\w+|{word_internal}{_PHRASE_END}|\S)*"
    )


def _is_bracketed(token: str) -> bool:
    return token[:1] + token[-1:] in ("<>", "[]")


def _compute_best_score(text: str, scores: Mapping[str, float]) -> float:
    """Return the highest total score of a segmentation of `text`, or `-inf` if there is none."""
    best_scores = [0.0]
    for end in range(1, len(text) + 1):
        candidates = (best_scores[start] + scores.get(text[start:end], -inf) for start in range(end))
        best_scores.append(max(candidates))
    return best_scores[-1]
