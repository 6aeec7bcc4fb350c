"""The `probe` step: bits per character and tokens per word of all models of a study."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from vocabkit.corpus import open_corpus
from vocabkit.embeddings import ProbeSettings, probe
from vocabkit.errors import VocabkitError
from vocabkit.io.outputs import create_output_directory, write_manifest
from vocabkit.study.step_cache import Artifact
from vocabkit.vocab import load_vocabulary
from vocabkit.vocab.held_out import select_held_out
from vocabkit.vocab.measures import measure_documents

_TRIAL_WORDS = 100


class ModelMetrics(Struct, frozen=True):
    """The metrics of one model. Either `document_sums` or `probe_error` is None."""

    tokens_per_word: float | None
    document_sums: tuple[tuple[float, int], ...] | None  # the bits and the characters of each document
    probe_error: str | None = field(name="unprobed_because")


class LmMetrics(Struct, frozen=True):
    """The stored result of the step."""

    is_held_out: bool = field(name="held_out")
    models: list[ModelMetrics]


def compute_lm_metrics(
    models: Sequence[Artifact],
    sources: Sequence[str],
    settings: ProbeSettings,
    output: Path,
    *,
    encoding: str | None,
) -> None:
    """Write the `LmMetrics` of `models` on the corpus `sources` to `output`. The first model is the baseline.

    One call of `probe` measures all models, so that the same words are masked for each.
    """
    paths = [model.path for model in models]
    with create_output_directory(output) as directory, open_corpus(sources, encoding=encoding) as corpus:
        held_out = select_held_out(corpus, paths)
        if settings.part == "auto":  # the training part would favor the arms that were built from it
            needs_validation = any(model.step for model in models) or not held_out.is_whole_corpus
            has_validation = corpus.document_count("validation") > 0
            settings = replace(settings, part="validation" if needs_validation and has_validation else "all")
        if settings.part != "all":
            held_out = select_held_out(corpus, paths, "validation")

        errors = _find_probe_errors(paths, sources, settings, encoding)
        valid_paths = [path for path in paths if path not in errors]
        results = probe(valid_paths, sources, settings, encoding=encoding).models if valid_paths else ()
        sums = {path: result.document_sums for path, result in zip(valid_paths, results, strict=True)}

        count_words = cache(held_out.count_words)
        tokens_per_word = {}
        for path in paths if held_out.document_count else ():
            with suppress(VocabkitError):  # an unsupported tokenizer family, which `errors` reports
                vocabulary = load_vocabulary(path)
                word_counts = count_words(vocabulary.normalizer)
                statistics = measure_documents(vocabulary, word_counts, held_out.read_documents())
                tokens_per_word[path] = statistics.tokens_per_word
        metrics = [
            ModelMetrics(tokens_per_word.get(path), sums.get(path), errors.get(path)) for path in paths
        ]
        write_manifest(directory, "probe", settings, {}, LmMetrics(settings.part != "all", metrics))


def _find_probe_errors(
    models: Sequence[str], sources: Sequence[str], settings: ProbeSettings, encoding: str | None
) -> dict[str, str]:
    """Return the reason for each model that cannot be probed, or whose casing differs from the first."""
    trial_settings = replace(settings, words=_TRIAL_WORDS, corpus_words=100 * _TRIAL_WORDS)
    errors: dict[str, str] = {}
    expected_casing = None
    for model in models:
        try:
            probe([model], sources, trial_settings, encoding=encoding)
            is_cased = load_vocabulary(model).cased
        except VocabkitError as error:
            errors[model] = str(error)
            continue
        if expected_casing is None:
            expected_casing = is_cased
        elif is_cased != expected_casing:
            errors[model] = "cased and uncased models predict different text"
    return errors
