"""The public function of `adapt`."""

from collections.abc import Mapping
from typing import Any

from vocabkit.adaptation.results import AdaptResult
from vocabkit.adaptation.settings import AdaptSettings
from vocabkit.arguments import ModelInput, open_model, resolve_settings
from vocabkit.corpus import CorpusInput
from vocabkit.errors import VocabkitError, require_extra
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.terminology import Glossary, read_terminology


def adapt(
    model: ModelInput,
    vocab: ModelInput | None,
    output: StrPath,
    settings: AdaptSettings | Mapping[str, Any] | None = None,
    *,
    corpus: CorpusInput | None = None,
    force: bool = False,
    glossary: Glossary | None = None,
    encoding: str | None = None,
) -> AdaptResult:
    """Add tokens to an encoder, train their embeddings, and write the model with its head and other files.

    An interrupted run resumes when it is called again with the same arguments.

    Args:
        model: A model directory, a Hub name, a loaded model, or a `(model, tokenizer)` pair.
        vocab: The new vocabulary: a directory, a tokenizer file, a Hub name or a loaded tokenizer. If None,
            the tokens are selected from the lexicon, `corpus` and `glossary`.
        output: The directory of the adapted model.
        settings: `AdaptSettings`, or a dict of them. None selects the defaults.
        corpus: Text to train and check on: the output of `split`, raw files, or texts in memory.
        force: Whether to replace an existing `output`.
        glossary: A terminology, or its files, whose names, synonyms and definitions are trained on.
        encoding: The encoding of input files that are not UTF-8. If None, it is detected.

    Returns:
        The token counts, and a comparison of the adapted model with the original.

    Raises:
        VocabkitError: An input or a setting is invalid, the model is unsupported, `output` exists, or
            training diverges.
    """
    if isinstance(corpus, str | list | tuple) and not corpus:
        corpus = None
    if isinstance(glossary, str | list | tuple) and not glossary:
        glossary = None
    if model is None:
        raise VocabkitError("model: expected a path, a Hub name or a loaded model; got None")
    encoding = normalize_encoding(encoding)
    settings = resolve_settings(settings, AdaptSettings)
    settings.validate_inputs(has_corpus=corpus is not None, has_vocab=vocab is not None)
    require_extra("train")
    terminology = None if glossary is None else read_terminology(glossary, encoding=encoding)
    with open_model(model, "model") as model_path, open_model(vocab, "vocab") as vocab_path:
        from vocabkit.adaptation.pipeline import run_adaptation

        return run_adaptation(
            model_path, vocab_path, output, settings, corpus, terminology, force=force, encoding=encoding
        )
