"""Inspect and create the steps of a *pipeline*: the content of `tokenizer.json` apart from its tokens.

Phrases need a pre-tokenizer that passes each one to the model as a single word. Added tokens cannot do this:
they need exact spacing, lose their leading space when byte-level BPE decodes them, and make SentencePiece
start a new word after each.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any

from tokenizers import Tokenizer, normalizers, pre_tokenizers

from vocabkit.errors import VocabkitError
from vocabkit.tokenization.tokens import CONTINUATION, MAX_WORD_LENGTH, WORD_START

Json = dict[str, Any]

BERT_PIPELINE: Json = {
    "normalizer": {"type": "BertNormalizer", "clean_text": True},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": None,
    "decoder": {"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True},
    "model": {
        "type": "WordPiece",
        "continuing_subword_prefix": CONTINUATION,
        "max_input_chars_per_word": MAX_WORD_LENGTH,
    },
}

NEVER_MATCHES = "(?!)"
_ANY_WHITESPACE = r"\s{2,}|[^\S ]"
_REPEATED_SPACES = "  +"
_MAX_BRANCHES = 6
_BERT_OR_XLMR_STEPS = (
    ["BertPreTokenizer"],
    ["BertPreTokenizer", "Metaspace"],
    ["WhitespaceSplit", "Metaspace"],
)


@dataclass(frozen=True)
class Normalizer:
    """The options of BERT's normalizer.

    Attributes:
        cased: Whether capitals are kept.
        strip_accents: Whether accents are removed. None removes them unless `cased`.
        split_chinese: Whether each Chinese character is a word.
    """

    cased: bool = False
    strip_accents: bool | None = None
    split_chinese: bool = True

    @property
    def strips_accents(self) -> bool:
        """`strip_accents` with its default resolved."""
        return not self.cased if self.strip_accents is None else self.strip_accents

    def get_options(self) -> Json:
        """Return the options under the names of `tokenizers`."""
        return {
            "lowercase": not self.cased,
            "strip_accents": self.strip_accents,
            "handle_chinese_chars": self.split_chinese,
        }

    def build(self) -> normalizers.Normalizer:
        """Return the normalizer of `tokenizers`."""
        return normalizers.BertNormalizer(clean_text=True, **self.get_options())

    def create_word_splitter(self) -> Callable[[str], list[str]]:
        """Return a function from a text to BERT's words: `IL-1β` gives `il`, `-` and `1β` if uncased."""
        normalize = self.build().normalize_str
        pre_tokenize = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
        return lambda text: [word for word, _ in pre_tokenize(normalize(text))]


def list_steps(component: Json | None) -> list[Json]:
    """Return the steps of a normalizer or pre-tokenizer, with nested sequences flattened."""
    if not component:
        return []
    if component["type"] != "Sequence":
        return [component]
    children = component.get("normalizers") or component.get("pretokenizers", ())
    return [step for child in children for step in list_steps(child)]


def list_step_types(component: Json | None) -> list[str]:
    """Return the type of each step of a normalizer or pre-tokenizer."""
    return [step["type"] for step in list_steps(component)]


def create_sequence(*steps: Json) -> Json:
    """Return a pre-tokenizer that applies `steps` in order."""
    return {"type": "Sequence", "pretokenizers": list(steps)}


def create_metaspace(marker: str, prepend_scheme: str = "always") -> Json:
    """Return a step that writes `marker` for each space and before the text, and does not split."""
    return {"type": "Metaspace", "replacement": marker, "prepend_scheme": prepend_scheme, "split": False}


def is_bert_pipeline(pipeline: Json | None) -> bool:
    """Return whether `pipeline` normalizes and splits words as BERT does. None is BERT's pipeline."""
    pipeline = pipeline or BERT_PIPELINE
    has_bert_normalizer = list_step_types(pipeline["normalizer"]) == ["BertNormalizer"]
    return has_bert_normalizer and list_step_types(pipeline["pre_tokenizer"])[:1] == ["BertPreTokenizer"]


def configure_pipeline(pipeline: Json | None, segmenter: str, normalizer: Normalizer) -> Json:
    """Return `pipeline` with the options of `normalizer`, and with its model converted to `segmenter`."""
    pipeline = dict(pipeline or BERT_PIPELINE)
    steps = list_steps(pipeline["normalizer"])
    if steps and steps[0]["type"] == "BertNormalizer":
        steps[0] = steps[0] | normalizer.get_options()
        pipeline["normalizer"] = {"type": "Sequence", "normalizers": steps} if len(steps) > 1 else steps[0]

    model_type = pipeline["model"]["type"]
    if segmenter == "unigram" and model_type != "Unigram":
        pipeline["model"] = {"type": "Unigram"}
        if model_type == "WordPiece":
            metaspace = create_metaspace(WORD_START)
            pipeline["pre_tokenizer"] = create_sequence(*list_steps(pipeline["pre_tokenizer"]), metaspace)
            pipeline["decoder"] = metaspace
    elif segmenter == "wordpiece" and model_type == "Unigram":
        pipeline |= {key: BERT_PIPELINE[key] for key in ("model", "pre_tokenizer", "decoder")}
    return pipeline


def build_preprocessor(pipeline: Json) -> Tokenizer:
    """Return a tokenizer with the normalizer and pre-tokenizer of `pipeline`, and an empty model."""
    components = {key: pipeline[key] for key in ("normalizer", "pre_tokenizer")}
    return Tokenizer.from_str(json.dumps(components | {"model": {"type": "BPE", "vocab": {}, "merges": []}}))


def create_trie_pattern(texts: Iterable[str]) -> str:
    """Return a regex for the longest of `texts`, nested so that matching hardly slows with their number.

    >>> create_trie_pattern(["of the", "of them", "on a"])
    'o(?:f the(?:m)?|n a)'
    """
    sorted_texts = sorted(texts)
    shared_columns = takewhile(lambda column: len(set(column)) == 1, zip(*sorted_texts, strict=False))
    prefix = "".join(column[0] for column in shared_columns)
    suffixes = [text[len(prefix) :] for text in sorted_texts]
    groups = groupby(filter(None, suffixes), key=lambda suffix: suffix[0])
    branches = [(character, create_trie_pattern(group)) for character, group in groups]
    if not branches:
        return escape_pattern(prefix)
    quantifier = "?" if "" in suffixes else ""
    return f"{escape_pattern(prefix)}(?:{_join_branches(branches)}){quantifier}"


def _join_branches(branches: Sequence[tuple[str, str]]) -> str:
    """Join `(first character, pattern)` pairs. The engine tries each in turn, so a lookahead bisects them."""
    if len(branches) <= _MAX_BRANCHES:
        return "|".join(pattern for _, pattern in branches)
    middle = len(branches) // 2
    first = escape_character_class(branches[0][0])
    last = escape_character_class(branches[middle - 1][0])
    return f"(?=[{first}-{last}])(?:{_join_branches(branches[:middle])})|{_join_branches(branches[middle:])}"


def escape_pattern(text: str) -> str:
    """Escape `text` for a regex. `re.escape` also escapes spaces, which not every engine allows."""
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text)


def escape_character_class(characters: str) -> str:
    """Escape `characters` for use between the square brackets of a regex."""
    return escape_pattern(characters).replace("-", r"\-")


def create_regex_splitter(pattern: str) -> Json:
    """Return a pre-tokenizer whose words are the matches of `pattern`."""
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Removed", "invert": True}


def create_phrase_splitter(phrases: Iterable[str], end: str, word: str, start: str = "") -> Json:
    """Return a pre-tokenizer that matches the longest of `phrases`, or else one word.

    Args:
        phrases: The texts to keep whole.
        end: A zero-width regex that must match after a phrase.
        word: The regex of a word.
        start: A zero-width regex that must match before a phrase or word.
    """
    return create_regex_splitter(f"{start}(?:{create_trie_pattern(phrases) or NEVER_MATCHES}{end}|{word})")


def is_phrase_splitter(step: Json) -> bool:
    """Return whether a pre-tokenizer step comes from `create_phrase_splitter`."""
    return step["type"] == "Split" and "(?<" in step["pattern"].get("Regex", "") and step["invert"]


def validate_phrase_support(pipeline: Json | None) -> None:
    """Raise `VocabkitError` unless a phrase splitter can reproduce the pre-tokenizer that it replaces."""
    pre_tokenizer = (pipeline or BERT_PIPELINE)["pre_tokenizer"]
    step_types = list_step_types(pre_tokenizer)
    if step_types in (["Metaspace"], ["ByteLevel"]):
        [step] = list_steps(pre_tokenizer)
        is_supported = step.get("split", step.get("use_regex"))
    else:
        is_supported = step_types in _BERT_OR_XLMR_STEPS
    if not is_supported:
        description = " + ".join(step_types) or "none"
        raise VocabkitError(f"cannot add phrases to a tokenizer with this pre_tokenizer: {description}")


def add_whitespace_collapse(normalizer: Json | None) -> Json:
    """Return `normalizer` with a last step that replaces each run of whitespace with one space."""
    if normalizer and has_whitespace_collapse(normalizer):
        return normalizer
    old_steps = list_steps(normalizer)
    # BERT's `clean_text` leaves no whitespace but spaces, and that regex is faster.
    pattern = _REPEATED_SPACES if old_steps and old_steps[-1].get("clean_text") else _ANY_WHITESPACE
    collapse = {"type": "Replace", "pattern": {"Regex": pattern}, "content": " "}
    return {"type": "Sequence", "normalizers": [*old_steps, collapse]}


def has_whitespace_collapse(normalizer: Json | None) -> bool:
    """Return whether `normalizer` has the step of `add_whitespace_collapse`."""
    patterns = (step.get("pattern", {}).get("Regex") for step in list_steps(normalizer))
    return any(pattern in (_ANY_WHITESPACE, _REPEATED_SPACES) for pattern in patterns)
