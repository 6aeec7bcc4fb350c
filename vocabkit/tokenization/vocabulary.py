"""The `Vocabulary` type: tokens by id, and everything else that determines how a text is tokenized.

>>> Vocabulary((*SPECIAL_TOKENS, "gastr", "##itis")).cut("Gastritis")
['gastr', '##itis']
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, overload

import msgspec
from tokenizers import Tokenizer, models, processors

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.text import StrPath
from vocabkit.tokenization.bpe import ByteLevelBpe
from vocabkit.tokenization.config import DEFAULT_MAX_LENGTH, get_max_length, get_special_tokens
from vocabkit.tokenization.family import Merge, ModelData, TokenizerFamily
from vocabkit.tokenization.loading import TokenizerFiles, read_tokenizer_files
from vocabkit.tokenization.pipelines import (
    Json,
    Normalizer,
    build_preprocessor,
    configure_pipeline,
    is_bert_pipeline,
    is_phrase_splitter,
    list_step_types,
    list_steps,
)
from vocabkit.tokenization.tokens import (
    CONTINUATION,
    SPECIAL_TOKENS,
    WORD_START,
    AddedToken,
    create_special_token,
    get_surface_form,
    is_continuation,
    is_reserved,
)
from vocabkit.tokenization.unigram import (
    BertUnigram,
    ByteLevelUnigram,
    SentencePieceUnigram,
    from_unigram_token,
)
from vocabkit.tokenization.wordpiece import WordPiece

Segmenter = Literal["wordpiece", "unigram", "bpe"]

_SEGMENTER_BY_MODEL_TYPE: dict[str, Segmenter] = {
    "WordPiece": "wordpiece",
    "Unigram": "unigram",
    "BPE": "bpe",
}
_BERT_UNIGRAM_STEPS = (["BertPreTokenizer", "Metaspace"], ["Split", "Metaspace"])


@dataclass(frozen=True)
class Vocabulary:
    """An encoder's tokenizer, immutable. With only `tokens` given, it is an uncased BERT tokenizer.

    Attributes:
        tokens: The tokens by id, as the family writes them. BERT's use `##` with either segmenter.
        cased: Whether capitals are kept.
        segmenter: The algorithm that splits a word into tokens.
        scores: The score of each token, for the unigram segmenter.
        strip_accents: Whether accents are removed. None removes them unless `cased`, as BERT does.
        split_chinese: Whether each Chinese character is a word.
        added: Those of `tokens` that are matched before the text is split into words.
        max_length: The model's maximum number of tokens in a sequence.
        merges: The BPE merges, by rank.
        phrases: Those of `tokens` that span words and that the pre-tokenizer keeps whole.
        pipeline: The loaded `tokenizer.json` without its tokens. None is BERT's pipeline.
        config: The loaded `tokenizer_config.json`.
    """

    tokens: tuple[str, ...]
    cased: bool = False
    segmenter: Segmenter = "wordpiece"
    scores: tuple[float, ...] | None = None
    strip_accents: bool | None = None
    split_chinese: bool = True
    added: tuple[AddedToken, ...] = ()
    max_length: int = DEFAULT_MAX_LENGTH
    merges: tuple[Merge, ...] = field(default=(), repr=False)
    phrases: frozenset[str] = frozenset()
    pipeline: Json | None = field(default=None, compare=False, repr=False)
    config: Json = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.segmenter == "unigram" and len(self.scores or ()) != len(self.tokens):
            raise ValueError("scores must have one value for each token if segmenter is 'unigram'")

    def __len__(self) -> int:
        return len(self.tokens)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields without the cached properties."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def ids(self) -> Mapping[str, int]:
        """The id of each token. A repeated token has its last id, as in `transformers`."""
        return {token: token_id for token_id, token in enumerate(self.tokens)}

    @cached_property
    def family(self) -> TokenizerFamily:
        """The rules of this kind of tokenizer."""
        return _select_family(self.pipeline, self.segmenter)

    @property
    def normalizer(self) -> Normalizer:
        """The options with which `count_words` finds this vocabulary's words."""
        return Normalizer(self.cased, self.strip_accents, self.split_chinese)

    @cached_property
    def special_tokens(self) -> Mapping[str, str]:
        """The token of each role (`pad`, `unk`, `cls`, `sep`, `mask`), even if `tokens` lacks it."""
        return get_special_tokens(self.config, self.ids)

    @cached_property
    def special(self) -> Mapping[str, int]:
        """The id of each role whose token is in `tokens`."""
        return {role: self.ids[token] for role, token in self.special_tokens.items() if token in self.ids}

    @cached_property
    def special_ids(self) -> frozenset[int]:
        """The ids that represent no text: special tokens and unused slots."""
        reserved_ids = [
            token_id for token_id, token in enumerate(self.tokens) if token[:1] in "[<" and is_reserved(token)
        ]
        added_ids = [self.ids[token.content] for token in self.added if token.special]
        return frozenset([*self.special.values(), *reserved_ids, *added_ids])

    @cached_property
    def pieces(self) -> tuple[str, ...]:
        """The piece of each id, such as `nephro`, `##itis` or `of the`. Empty for `special_ids`."""
        pieces = list(map(self.family.to_piece, self.tokens))
        for token in self.added:
            pieces[self.ids[token.content]] = token.content
        for token_id in self.special_ids:
            pieces[token_id] = ""
        return tuple(pieces)

    @cached_property
    def piece_ids(self) -> Mapping[str, int]:
        """The id of each nonempty piece."""
        return {piece: token_id for token_id, piece in enumerate(self.pieces) if piece}

    @property
    def has_phrases(self) -> bool:
        """Whether any token spans words, so that a text cannot be tokenized word by word."""
        return bool(self._multiword_tokens)

    @cached_property
    def resolved_pipeline(self) -> Json:
        """`pipeline` with the normalizer options, `segmenter` and `phrases` applied."""
        pipeline = configure_pipeline(self.pipeline, self.segmenter, self.normalizer)
        return self.family.add_phrase_splitter(pipeline, self.phrases) if self.phrases else pipeline

    @cached_property
    def fingerprint(self) -> str:
        """A short hash. Vocabularies with the same fingerprint encode every text identically."""
        options = [self.cased, self.normalizer.strips_accents, self.split_chinese]
        # Rounded, because saving and loading may change the last bit of a score.
        scores = [f"{score:.6g}" for score in self.scores or () if self.segmenter == "unigram"]
        added = [token for token in self.added if not (token.special and token.content in SPECIAL_TOKENS)]
        content: list[Any] = [self.tokens, options, scores, [asdict(token) for token in added]]
        if self.phrases or not is_bert_pipeline(self.pipeline):
            pipeline = self.resolved_pipeline
            content += [self.merges, pipeline["normalizer"], pipeline["pre_tokenizer"]]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    def get_special_id(self, role: str) -> int:
        """Return the id of `role`, such as `mask`, or raise `VocabkitError` if its token is missing."""
        if role not in self.special:
            raise VocabkitError(
                f"the vocabulary lacks {self.special_tokens[role]}, which an encoder needs; "
                "`vocabkit check` lists everything that is missing"
            )
        return self.special[role]

    def text(self, token_id: int) -> str:
        """Return the text of the token `token_id`, without a leading space or `##`."""
        return get_surface_form(self.pieces[token_id]).strip(" ")

    def is_phrase(self, token_id: int) -> bool:
        """Return whether the token `token_id` is one of `phrases`, or an added token that spans words."""
        return self.tokens[token_id] in self._multiword_tokens

    def normalize(self, text: str) -> str:
        """Return `text` after the tokenizer's normalizer."""
        normalizer = self._backend_normalizer
        return text if normalizer is None else str(normalizer.normalize_str(text))

    @overload
    def encode(self, texts: str) -> list[int]: ...  # type: ignore[overload-overlap]
    @overload
    def encode(self, texts: Iterable[str]) -> list[list[int]]: ...
    def encode(self, texts: Iterable[str]) -> list[int] | list[list[int]]:
        """Encode text as it is inside a sentence: after a space, and without `[CLS]` or `[SEP]`.

        Args:
            texts: One text, or several.

        Returns:
            The token ids of one text, or a list of them for each of several.

        Raises:
            VocabkitError: As for `tokenizer`.
        """
        if isinstance(texts, str):
            return self.encode([texts])[0]
        tokenizer, prefix = self._backend, self.family.word_prefix
        prefixed_texts = (prefix + text if text[:1].strip() else text for text in texts)
        return [tokenizer.encode(text, add_special_tokens=False).ids for text in prefixed_texts]

    @overload
    def cut(self, texts: str) -> list[str]: ...  # type: ignore[overload-overlap]
    @overload
    def cut(self, texts: Iterable[str]) -> list[list[str]]: ...
    def cut(self, texts: Iterable[str]) -> list[str] | list[list[str]]:
        """Tokenize one text, or each of several: like `encode`, but return tokens instead of ids."""
        if isinstance(texts, str):
            return self.cut([texts])[0]
        return [[self.tokens[token_id] for token_id in ids] for ids in self.encode(texts)]

    def split(self, texts: Iterable[str]) -> list[list[str]]:
        """Return the pieces of each of `texts`, for display. `[UNK]` is included, and a lone space is not."""
        verbatim = {*self.special_tokens.values(), *(token.content for token in self.added)}
        pieces_by_text = []
        for tokens in self.cut(texts):
            pieces = (token if token in verbatim else self.family.to_piece(token) for token in tokens)
            pieces_by_text.append([piece for piece in pieces if piece != " "])
        return pieces_by_text

    def encode_pieces(self, pieces: Iterable[str]) -> list[list[int]]:
        """Return the ids that represent each of `pieces`. `##itis` is encoded as the rest of a word."""
        return [
            self._encode_continuation(piece) if is_continuation(piece) else self.encode(piece)
            for piece in pieces
        ]

    def tokenizer(self) -> Tokenizer:
        """Return a new `tokenizers.Tokenizer` without padding or truncation, which the caller may modify.

        Raises:
            VocabkitError: The tokenizer is invalid, or it has BERT's words and no `[UNK]`.
        """
        return build_tokenizer(self, self.resolved_pipeline | {"padding": None, "truncation": None})

    def _encode_continuation(self, piece: str) -> list[int]:
        token, text = self.family.to_token(piece), get_surface_form(piece)
        if token in self.phrases:
            return [self.ids[token]]
        first_word, _, other_words = text.partition(" ")
        if not self.family.can_produce(CONTINUATION + first_word):
            return self.encode(text)
        first_ids = self.family.encode_continuation(first_word, self._backend.model, self.ids)
        return first_ids + self.encode(other_words)

    @cached_property
    def _multiword_tokens(self) -> frozenset[str]:
        return self.phrases.union(token.content for token in self.added if " " in token.content.strip())

    @cached_property
    def _backend(self) -> Tokenizer:
        return self.tokenizer()

    @cached_property
    def _backend_normalizer(self) -> Any:
        return build_preprocessor(self.resolved_pipeline).normalizer


def load_vocabulary(source: StrPath, *, encoding: str | None = None) -> Vocabulary:
    """Load a tokenizer as `transformers` would.

    Args:
        source: A tokenizer or model directory, a `vocab.txt`, a `tokenizer.json`, or a Hub name.
        encoding: The encoding of a token list that is not UTF-8. None detects it.

    Returns:
        The vocabulary.

    Raises:
        VocabkitError: `source` is missing, unfinished or invalid, or belongs to an unsupported model.
    """
    return create_vocabulary(read_tokenizer_files(source, encoding=encoding))


def create_vocabulary(files: TokenizerFiles) -> Vocabulary:
    """Return the vocabulary that `transformers` makes of `files`."""
    # The class is made explicit, so that the saved tokenizer loads without the model's config.
    config = files.config | {"tokenizer_class": files.tokenizer_class}
    pipeline, normalizer = files.resolve_pipeline()
    segmenter = _SEGMENTER_BY_MODEL_TYPE[files.model_type]
    tokens, phrases = _restore_tokens(files, _select_family(pipeline, segmenter))
    role_tokens = {create_special_token(token) for token in get_special_tokens(config, tokens).values()}
    return Vocabulary(
        tokens=tokens,
        segmenter=segmenter,
        scores=files.data.scores,
        added=tuple(token for token in files.added if token not in role_tokens),
        max_length=get_max_length(config),
        merges=files.data.merges,
        phrases=phrases,
        pipeline=pipeline,
        config=config,
        **asdict(normalizer),
    )


def build_tokenizer(vocabulary: Vocabulary, pipeline: Json) -> Tokenizer:
    """Return the tokenizer that combines `pipeline` with the tokens of `vocabulary`."""
    family, ids = vocabulary.family, vocabulary.ids
    role_tokens = {role: vocabulary.special_tokens[role] for role in vocabulary.special}
    added = {token: create_special_token(token) for token in role_tokens.values()}
    added |= {token.content: token for token in vocabulary.added}
    data = ModelData(vocabulary.tokens, vocabulary.scores, vocabulary.merges)
    model = pipeline["model"] | family.serialize_model(data, added, vocabulary.phrases)
    if not family.marks_spaces:
        unknown_token = vocabulary.tokens[vocabulary.get_special_id("unk")]
        if model["type"] == "WordPiece":
            model.setdefault("unk_token", unknown_token)
    added_tokens = [
        {"id": ids[token], **asdict(added[token])} for token in sorted(added, key=ids.__getitem__)
    ]
    content = pipeline | {"model": model, "added_tokens": added_tokens}
    try:
        tokenizer = Tokenizer.from_buffer(msgspec.json.encode(content))
        if tokenizer.post_processor is None and "cls" in role_tokens and "sep" in role_tokens:
            tokenizer.post_processor = _create_post_processor(role_tokens["cls"], role_tokens["sep"], ids)
    except Exception as error:  # `tokenizers` raises no more specific type
        raise VocabkitError(f"the tokenizer is invalid: {summarize_error(error)}") from error
    if isinstance(family, SentencePieceUnigram):
        # Its JSON parser may change the last bit of a score, which decides between `0 00` and `00 0`.
        tokenizer.model = models.Unigram(model["vocab"], model["unk_id"], bool(model.get("byte_fallback")))
    return tokenizer


def _create_post_processor(cls: str, sep: str, ids: Mapping[str, int]) -> Any:
    cls_entry, sep_entry = (cls, ids[cls]), (sep, ids[sep])
    if cls == "<s>":
        return processors.RobertaProcessing(sep_entry, cls_entry, add_prefix_space=False)
    single = f"{cls} $A {sep}"
    return processors.TemplateProcessing(single, f"{single} $B:1 {sep}:1", [cls_entry, sep_entry])


def _select_family(pipeline: Json | None, segmenter: Segmenter) -> TokenizerFamily:
    """The pipeline determines the words and tokens, and `segmenter` the model."""
    if pipeline and pipeline["model"]["type"] != "WordPiece":
        step_types = list_step_types(pipeline["pre_tokenizer"])
        if step_types[-1:] == ["ByteLevel"]:
            return ByteLevelUnigram() if segmenter == "unigram" else ByteLevelBpe()
        if step_types not in _BERT_UNIGRAM_STEPS:
            return SentencePieceUnigram()
    return BertUnigram() if segmenter == "unigram" else WordPiece()


def _restore_tokens(files: TokenizerFiles, family: TokenizerFamily) -> tuple[tuple[str, ...], frozenset[str]]:
    """Invert `serialize_model`: return the tokens, and the phrases that the pre-tokenizer keeps whole."""
    tokens, added = files.data.tokens, {token.content for token in files.added}
    is_bert_unigram = isinstance(family, BertUnigram)
    if is_bert_unigram:
        tokens = tuple(from_unigram_token(token, added) for token in tokens)
    if not files.pipeline or not any(map(is_phrase_splitter, list_steps(files.pipeline["pre_tokenizer"]))):
        return tokens, frozenset()
    pre_tokenize = build_preprocessor(files.pipeline).pre_tokenizer.pre_tokenize_str
    phrases = {}
    for token in tokens:
        phrase = token.replace(WORD_START, " ") if is_bert_unigram else token
        piece = family.to_piece(phrase)
        if token in added or not family.spans_words(piece):
            continue
        context = "a" if is_continuation(piece) else family.word_prefix
        last_word, _ = pre_tokenize(context + get_surface_form(piece))[-1]
        if last_word == family.to_model_token(phrase):
            phrases[token] = phrase
    return tuple(phrases.get(token, token) for token in tokens), frozenset(phrases.values())
