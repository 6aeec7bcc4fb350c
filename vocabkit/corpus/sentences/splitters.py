"""Load a sentence splitter by name."""

import re
import warnings
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from vocabkit.corpus.sentences.languages import LANGUAGES
from vocabkit.corpus.sentences.rules import Splitter, split_sentences
from vocabkit.errors import VocabkitError, has_extra, require_extra, summarize_error
from vocabkit.progress import log_message

# spaCy's tokenizer is quadratic in the length of a token, and its parser's memory grows with the text.
_LONG_TOKEN = re.compile(r"(?<![^ ])[^ ]{100,}")
_PIPELINE_CHARACTERS = 10_000
_WORDS_BEFORE_RELOAD = 200_000


def get_default_splitter() -> str:
    """Return `scispacy` if that extra is installed, and otherwise `fast`."""
    if has_extra("scispacy"):
        return "scispacy"
    log_message(
        "using the fast splitter; `scispacy` adds only its tokenizer's abbreviations, and needs that extra"
    )
    return "fast"


def get_library_versions(name: str) -> dict[str, str]:
    """Return the versions of the libraries that the splitter `name` needs, without importing them."""
    if name == "fast":
        return {}
    from importlib.metadata import version

    return {library: version(library) for library in ("spacy", "scispacy")} if has_extra("scispacy") else {}


@lru_cache(maxsize=1)
def load_splitter(name: str, language: str = "en") -> Splitter:
    """Return a function from a paragraph to its sentences. A spaCy pipeline ignores `language`."""
    if name != "fast":
        require_extra("scispacy")
    if name == "fast" or (name == "scispacy" and language != "en"):  # its tokenizer knows only English
        return partial(split_sentences, language=LANGUAGES[language])
    if name == "scispacy":
        return partial(split_sentences, is_abbreviation=_ScispacyTokenizer().is_abbreviation)
    return partial(_split_with_pipeline, _load_pipeline(name))


class _ScispacyTokenizer:
    """Ask scispaCy's rule-based tokenizer which periods belong to their word. `rules` decides the rest.

    It tokenizes each whitespace-separated word independently, so it is given only those that end in a period.
    """

    def __init__(self) -> None:
        self._load()

    def _load(self) -> None:
        import spacy
        from scispacy.custom_tokenizer import combined_rule_tokenizer

        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about its own patterns
            self._tokenizer = combined_rule_tokenizer(spacy.blank("en"))

    def is_abbreviation(self, word: str) -> bool:
        if len(self._tokenizer.vocab) > _WORDS_BEFORE_RELOAD:  # spaCy's vocabulary only grows
            self._load()
        return bool(self._tokenizer(word)[-1].text.strip("."))


def _load_pipeline(name: str) -> Any:
    import spacy

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=FutureWarning)  # about its tokenizer's patterns
            pipeline = spacy.load(name, exclude=["ner", "lemmatizer"], config=_get_boolean_overrides(name))
    except (OSError, ValueError, ImportError, AttributeError) as error:
        advice = ""
        if "_sci_" in name:
            advice = "; install scispaCy's with pip install --no-deps, as docs/corpus.md shows"
        raise VocabkitError(
            f"splitter '{name}': choose scispacy, fast, or an installed spaCy pipeline "
            f"({summarize_error(error)}){advice}"
        ) from None
    if not any("token.is_sent_start" in pipeline.get_pipe_meta(pipe).assigns for pipe in pipeline.pipe_names):
        pipeline.add_pipe("sentencizer")
    return pipeline


def _get_boolean_overrides(name: str) -> dict[str, bool]:
    """Return overrides for a config with `include_static_vectors = "False"`, as scispaCy's models have.

    spaCy 3.7 converted the string to a boolean, and 3.8 rejects it.
    """
    from spacy import util

    directory = util.get_package_path(name) if util.is_package(name) else Path(name)
    paths = [*directory.glob("config.cfg"), *directory.glob("*/config.cfg")]
    settings = util.dict_to_dot(util.load_config(paths[0])) if paths else {}
    quoted = {key: value for key, value in settings.items() if str(value).lower() in ("true", "false")}
    return {key: value.lower() == "true" for key, value in quoted.items() if isinstance(value, str)}


def _split_with_pipeline(pipeline: Any, paragraph: str) -> list[str]:
    sentences, start = [], 0
    while start < len(paragraph):
        text = paragraph[start : start + _PIPELINE_CHARACTERS]
        masked = _LONG_TOKEN.sub(lambda token: "x" * (len(token[0]) - 1) + token[0][-1], text)
        with pipeline.memory_zone():
            starts = [sentence.start_char for sentence in pipeline(masked).sents]
        # A pipeline may begin a sentence inside a word, where a line break would change the text.
        starts = [0, *(offset for offset in starts if offset and text[offset - 1] == " ")]
        if start + len(text) == len(paragraph):
            starts.append(len(text))
        elif len(starts) == 1:
            starts.append(text.rfind(" ") + 1 or len(text))
        sentences += [text[first:last].strip() for first, last in pairwise(starts)]
        start += starts[-1]  # the window's last sentence may be unfinished, so it is read again
    return sentences
