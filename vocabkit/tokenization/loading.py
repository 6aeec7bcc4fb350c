"""Read a tokenizer's files with the result that `AutoTokenizer` has, but without importing `transformers`.

`tokenizers` validates the pipeline. The tokens are decoded here, because its loader silently renumbers
added tokens and drops tokens that share an id, and building its model is the slowest part of loading.
"""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Tokenizer

from vocabkit.errors import VocabkitError, require_extra, summarize_error
from vocabkit.io.hub import resolve_model_path
from vocabkit.io.manifests import raise_if_unfinished
from vocabkit.io.text import StrPath, read_text
from vocabkit.tokenization.config import (
    CLASS_BY_MODEL_TYPE,
    GENERIC_CLASS,
    GENERIC_CLASSES,
    SUPPORTED_MODELS,
    get_token_content,
    is_supported_class,
)
from vocabkit.tokenization.family import ModelData
from vocabkit.tokenization.pipelines import (
    BERT_PIPELINE,
    Json,
    Normalizer,
    build_preprocessor,
    is_bert_pipeline,
    list_step_types,
    list_steps,
)
from vocabkit.tokenization.tokens import (
    CONTINUATION,
    WORD_START,
    AddedToken,
    create_special_token,
    is_reserved,
)

MAX_CHARACTERS = 50_000_000
MAX_TOKENS = 2_000_000
TOKENIZER_FILES = (
    "tokenizer.json",
    "vocab.txt",
    "tokenizer_config.json",
    "config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
LEGACY_FILES = ("merges.txt", "vocab.json", "sentencepiece.bpe.model", "spm.model")
"""The predecessors of `tokenizer.json` outside WordPiece. `transformers` converts them."""

_SENTENCEPIECE_MODEL = re.compile(rb"\A\n.\n.{2,64}?\x15.{4}\x18[\x02-\x04]", re.DOTALL)
_SENTENCEPIECE_LINE = re.compile(r"\S+\t-?\d[\d.e+-]*")
_NEEDS_CONVERSION = "is a SentencePiece file; convert it to a BERT tokenizer with `vocabkit convert`"


class NotATokenListError(VocabkitError):
    """Most lines of a text file contain more than one token."""


@dataclass(frozen=True)
class TokenizerFiles:
    """The content of a tokenizer's files, which may disagree with each other.

    Attributes:
        data: The tokens as `tokenizer.json` writes them, including added ones, with scores and merges.
        added: The added tokens.
        pipeline: `tokenizer.json` without its tokens, or None if there is only a token list.
        config: `tokenizer_config.json`, merged with `special_tokens_map.json`.
        model_config: The model's `config.json`.
        directory: The directory of the files, or None if a single file was named.
        vocab_lines: The lines of the directory's `vocab.txt`.
    """

    data: ModelData
    added: tuple[AddedToken, ...] = ()
    pipeline: Json | None = None
    config: Json = field(default_factory=dict)
    model_config: Json = field(default_factory=dict)
    directory: Path | None = None
    vocab_lines: tuple[str, ...] | None = None

    @property
    def model_type(self) -> str:
        """`WordPiece`, `BPE` or `Unigram`."""
        return str((self.pipeline or BERT_PIPELINE)["model"]["type"])

    @property
    def tokenizer_class(self) -> str:
        """The class that `config` names, or else the one that the model or the pipeline implies."""
        is_bert = self.model_type == "WordPiece" and is_bert_pipeline(self.pipeline)
        default = "BertTokenizer" if is_bert else GENERIC_CLASS
        implied_class = CLASS_BY_MODEL_TYPE.get(str(self.model_config.get("model_type")), default)
        return self.config.get("tokenizer_class") or implied_class

    def infer_normalizer(self) -> Normalizer:
        """Return the options of `pipeline`. A token list is cased if over 5% of its words have a capital."""
        if self.pipeline is None:
            words = [word for word in self.data.tokens if word.upper() != word.lower()]
            has_capital = [word != word.lower() for word in words if not is_reserved(word)]
            return Normalizer(cased=20 * sum(has_capital) > len(has_capital))
        steps = list_steps(self.pipeline["normalizer"])
        if steps and steps[0]["type"] == "BertNormalizer":
            step = steps[0]
            return Normalizer(not step["lowercase"], step["strip_accents"], step["handle_chinese_chars"])
        normalizer = build_preprocessor(self.pipeline).normalizer
        probe = normalizer.normalize_str("Aé") if normalizer else "Aé"
        return Normalizer(cased="A" in probe, strip_accents=probe.endswith("e"), split_chinese=False)

    def resolve_pipeline(self) -> tuple[Json | None, Normalizer]:
        """Return the pipeline and normalizer options after `tokenizer_class` rebuilds them from `config`."""
        pipeline, normalizer, config = self.pipeline, self.infer_normalizer(), self.config
        if self.tokenizer_class in GENERIC_CLASSES or self.model_type == "Unigram":
            return pipeline, normalizer
        if pipeline and self.model_type == "BPE":
            if list_step_types(pipeline["pre_tokenizer"]) == ["ByteLevel"]:
                [step] = list_steps(pipeline["pre_tokenizer"])
                prefix_option = {"add_prefix_space": bool(config.get("add_prefix_space"))}
                pipeline = pipeline | {"pre_tokenizer": step | prefix_option}
            return pipeline, normalizer
        # If the config names neither a class nor the casing, the files decide, though BERT would lower-case.
        do_lower_case = config.get("do_lower_case")
        defaults = Normalizer() if config.get("tokenizer_class") or do_lower_case is not None else normalizer
        normalizer = Normalizer(
            cased=defaults.cased if do_lower_case is None else not do_lower_case,
            strip_accents=config.get("strip_accents", defaults.strip_accents),
            split_chinese=bool(config.get("tokenize_chinese_chars", defaults.split_chinese)),
        )
        batch_options = {key: pipeline.get(key) for key in ("padding", "truncation")} if pipeline else {}
        return BERT_PIPELINE | batch_options, normalizer


class _ModelSchema(msgspec.Struct):
    """The keys of `model` in `tokenizer.json` that hold tokens."""

    vocab: dict[str, int] | list[tuple[str, float]]
    merges: list[str | tuple[str, str]] | None = None


class _ConfigSchema(msgspec.Struct):
    """The keys of `tokenizer_config.json` whose types this package relies on."""

    tokenizer_class: str | None = None
    do_lower_case: bool | None = None
    strip_accents: bool | None = None
    model_max_length: float | None = None
    added_tokens_decoder: dict[int, AddedToken] = {}
    additional_special_tokens: list[Any] | None = None
    extra_special_tokens: list[Any] | Json | None = None


def read_tokenizer_files(source: StrPath, *, encoding: str | None = None) -> TokenizerFiles:
    """Read the files of a tokenizer. The parameters and errors are those of `load_vocabulary`."""
    path = resolve_model_path(source, TOKENIZER_FILES)
    if path.is_dir():
        raise_if_unfinished(path)
        files = _apply_config(_read_directory(source, path, encoding), path)
    else:
        text = _read_file(path, encoding)
        if re.match(r'\s*\{\s*"', text):
            files = _parse_tokenizer_json(path, text)
        else:
            files = TokenizerFiles(ModelData(_parse_token_list(path, text)))
        if path.name in TOKENIZER_FILES:
            files = _apply_config(files, path.parent)
    _validate_family(files, source)
    return files


def is_sentencepiece_model(path: Path) -> bool:
    """Return whether the file starts like a SentencePiece `.model`."""
    with path.open("rb") as file:
        return _SENTENCEPIECE_MODEL.match(file.read(128)) is not None


def _read_directory(source: StrPath, directory: Path, encoding: str | None) -> TokenizerFiles:
    json_path, list_path = directory / "tokenizer.json", directory / "vocab.txt"
    lines = _parse_token_list(list_path, _read_file(list_path, encoding)) if list_path.is_file() else None
    if json_path.is_file():
        files = _parse_tokenizer_json(json_path, _read_file(json_path, encoding), lines or ())
    elif lines is not None:
        files = TokenizerFiles(ModelData(lines))
    else:
        files = _parse_tokenizer_json(directory, _convert_legacy_files(source))
    return replace(files, directory=directory, vocab_lines=lines)


def _convert_legacy_files(source: StrPath) -> str:
    """Return the `tokenizer.json` that `transformers` makes of the `LEGACY_FILES` in `source`."""
    directory = resolve_model_path(source, (*TOKENIZER_FILES, *LEGACY_FILES))
    if not any((directory / name).is_file() for name in LEGACY_FILES):
        model_directories = [directory / name for name in ("final", "model") if (directory / name).is_dir()]
        hint = f"; did you mean {model_directories[0]}?" if model_directories else ""
        raise VocabkitError(f"{source}: contains neither tokenizer.json nor vocab.txt{hint}")
    require_extra("train")
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
        return str(tokenizer.backend_tokenizer.to_str())
    except Exception as error:  # its converters raise many different types
        raise VocabkitError(f"{source}: transformers cannot load it: {summarize_error(error)}") from error


def _read_file(path: Path, encoding: str | None = None) -> str:
    if is_sentencepiece_model(path):
        raise VocabkitError(f"{path}: {_NEEDS_CONVERSION}")
    return read_text(path, MAX_CHARACTERS, encoding=encoding)


def _decode_json[T](path: Path, text: str, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=schema)
    except (msgspec.DecodeError, RecursionError) as error:
        raise VocabkitError(f"{path}: invalid JSON for a tokenizer or model: {error}") from error


def _read_optional_json[T](path: Path, schema: type[T]) -> T:
    return _decode_json(path, _read_file(path) if path.is_file() else "{}", schema)


def _parse_token_list(path: Path, text: str) -> tuple[str, ...]:
    """A line's index is its id, so empty lines count, and U+2028 is a token instead of a line ending."""
    lines = text.rstrip(" \t\r\n").split("\n")
    if lines == [""]:
        raise VocabkitError(f"{path}: the file is empty")
    if "\0" in text:
        raise VocabkitError(f"{path}: not a text file")
    if len(lines) > MAX_TOKENS:
        raise VocabkitError(f"{path}: exceeds the limit of {MAX_TOKENS:,} lines for a vocabulary")
    if not any(whitespace in text for whitespace in " \t\r"):
        return tuple(lines)
    lines = [line.rstrip(" \t\r") for line in lines]
    multiword_indices = [index for index, line in enumerate(lines) if " " in line or "\t" in line]
    if 2 * len(multiword_indices) > len(lines) - lines.count(""):
        index = multiword_indices[0]
        if _SENTENCEPIECE_LINE.fullmatch(lines[index]):
            raise VocabkitError(f"{path}: {_NEEDS_CONVERSION}")
        raise NotATokenListError(f"{path}, line {index + 1}: expected one token per line")
    return tuple(lines)


def _parse_tokenizer_json(path: Path, text: str, vocab_lines: tuple[str, ...] = ()) -> TokenizerFiles:
    content = _decode_json(path, text, dict[str, Any])
    try:
        model = msgspec.convert(content.get("model"), _ModelSchema)
        entries_by_id = {entry["id"]: entry for entry in content.get("added_tokens", ())}
        added = msgspec.convert(entries_by_id, dict[int, AddedToken])
        pipeline = _extract_pipeline(content, model)
    except Exception as error:  # `tokenizers` raises no more specific type
        raise VocabkitError(f"{path}: invalid JSON for a tokenizer: {summarize_error(error)}") from error
    if isinstance(model.vocab, list):
        data = ModelData(tuple(token for token, _ in model.vocab), tuple(score for _, score in model.vocab))
    else:
        # Older files write a merge as one string, "left right".
        merges = (pair.partition(" ")[::2] if isinstance(pair, str) else pair for pair in model.merges or ())
        data = ModelData(_sort_by_id(path, model.vocab, vocab_lines), merges=tuple(merges))
    return _register_added_tokens(TokenizerFiles(data, pipeline=pipeline), added, path)


def _extract_pipeline(content: Json, model: _ModelSchema) -> Json:
    """Round-trip `content` without its tokens through `tokenizers`, which validates and upgrades it."""
    is_unigram = isinstance(model.vocab, list)
    empty_model = content["model"] | {"vocab": {}}
    if is_unigram:
        empty_model |= {"vocab": [["", 0.0]], "unk_id": None}
    if model.merges is not None:
        empty_model["merges"] = []
    tokenizer = Tokenizer.from_str(json.dumps(content | {"model": empty_model, "added_tokens": []}))
    pipeline: Json = json.loads(tokenizer.to_str())
    if is_unigram:
        pipeline["model"]["unk_id"] = content["model"].get("unk_id")
    return pipeline


def _sort_by_id(path: Path, ids: dict[str, int], vocab_lines: tuple[str, ...]) -> tuple[str, ...]:
    tokens = {token_id: token for token, token_id in ids.items()}
    if not tokens or len(tokens) < len(ids) or min(tokens) < 0 or max(tokens) >= MAX_TOKENS:
        raise VocabkitError(f"{path}: model.vocab must have distinct ids from 0 to {MAX_TOKENS - 1:,}")
    if max(tokens) < len(tokens):
        return tuple(map(tokens.__getitem__, range(len(tokens))))
    # A token that vocab.txt lists twice leaves a gap at its earlier id.
    for token_id, token in enumerate(vocab_lines):
        if ids.get(token, -1) > token_id:
            tokens.setdefault(token_id, token)
    return tuple(tokens.get(token_id, "") for token_id in range(max(tokens) + 1))


def _register_added_tokens(files: TokenizerFiles, added: dict[int, AddedToken], path: Path) -> TokenizerFiles:
    """Append the tokens with new ids, and ignore one whose id belongs to another token."""
    tokens = list(files.data.tokens)
    added_by_content = {token.content: token for token in files.added}
    for token_id, token in sorted(added.items()):
        if token_id == len(tokens):
            tokens.append(token.content)
        elif not 0 <= token_id < len(tokens):
            raise VocabkitError(
                f"{path}: added token {token.content!r} has id {token_id}, which leaves a gap"
            )
        if tokens[token_id] == token.content:
            added_by_content.setdefault(token.content, token)
    scores = files.data.scores
    if scores:
        scores += (0.0,) * (len(tokens) - len(scores))
    data = ModelData(tuple(tokens), scores, files.data.merges)
    return replace(files, data=data, added=tuple(added_by_content.values()))


def _apply_config(files: TokenizerFiles, directory: Path) -> TokenizerFiles:
    """Add `tokenizer_config.json` to `files`, or the two files that its `added_tokens_decoder` replaced."""
    path = directory / "tokenizer_config.json"
    config = _read_optional_json(path, dict[str, Any])
    legacy_ids: dict[str, int] = {}
    if not config.get("added_tokens_decoder"):
        special_tokens_map = _read_optional_json(directory / "special_tokens_map.json", dict[str, Any])
        for key, value in special_tokens_map.items():
            config[key] = (
                list(map(_tag_added_token, value)) if isinstance(value, list) else _tag_added_token(value)
            )
        legacy_ids = _read_optional_json(directory / "added_tokens.json", dict[str, int])
    options = _decode_json(path, json.dumps(config), _ConfigSchema)
    config.pop("added_tokens_decoder", None)

    extra_tokens = options.extra_special_tokens or []
    if isinstance(extra_tokens, dict):
        extra_tokens = list(extra_tokens.values())
    special_names = list(map(get_token_content, [*(options.additional_special_tokens or ()), *extra_tokens]))
    legacy_tokens = {
        token_id: create_special_token(name) if name in special_names else AddedToken(name)
        for name, token_id in legacy_ids.items()
        if not is_reserved(name)
    }
    files = _register_added_tokens(files, options.added_tokens_decoder or legacy_tokens, path)
    for name in special_names:
        tokens = files.data.tokens
        token_id = tokens.index(name) if name in tokens else len(tokens)
        files = _register_added_tokens(files, {token_id: create_special_token(name)}, path)
    model_config = _read_optional_json(directory / "config.json", dict[str, Any])
    return replace(files, config=config, model_config=model_config)


def _tag_added_token(value: Any) -> Any:
    """Add the type tag that `tokenizer_config.json` requires of a token with flags."""
    return value | {"__type": "AddedToken"} if isinstance(value, dict) and "content" in value else value


def _validate_family(files: TokenizerFiles, source: StrPath) -> None:
    """Accept any WordPiece with `##`. BPE and Unigram also serve decoders, so their model must be known."""
    if files.pipeline is None:
        return
    model = files.pipeline["model"]
    if files.model_type == "WordPiece" and model["continuing_subword_prefix"] == CONTINUATION:
        return
    steps = list_steps(files.pipeline["pre_tokenizer"])
    is_byte_level = bool(steps) and steps[-1]["type"] == "ByteLevel"
    has_affixes = model.get("end_of_word_suffix") or model.get("continuing_subword_prefix")
    is_supported_by_type = {
        "Unigram": is_byte_level or any(step.get("replacement") == WORD_START for step in steps),
        "BPE": is_byte_level and not has_affixes,
    }
    architecture = str(files.model_config.get("model_type", "bert"))
    if architecture not in CLASS_BY_MODEL_TYPE:
        reason = f"model_type {architecture}"
    elif not is_supported_class(files.tokenizer_class):
        reason = f"tokenizer_class {files.tokenizer_class}"
    elif not is_supported_by_type.get(files.model_type):
        reason = f"{files.model_type} tokenizer (not WordPiece with ##, byte-level BPE or SentencePiece)"
    else:
        return
    raise VocabkitError(f"{source}: unsupported {reason}; vocabkit reads those of {SUPPORTED_MODELS}")
