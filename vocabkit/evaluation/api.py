"""The public functions `evaluate` and `probe`. Importing this module does not load torch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocabkit.arguments import ModelInput, open_models, resolve_settings
from vocabkit.corpus import CorpusInput
from vocabkit.errors import VocabkitError, require_extra
from vocabkit.evaluation.memory import EvaluationData, open_data_paths, replace_temporary_paths
from vocabkit.evaluation.results import EvaluateResult, ProbeResult
from vocabkit.evaluation.settings import EvaluateSettings, ProbeSettings
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.terminology import Glossary


def evaluate(
    models: ModelInput | Sequence[ModelInput],
    data: EvaluationData,
    settings: EvaluateSettings | Mapping[str, Any] | None = None,
    *,
    glossary: Glossary | None = None,
    encoding: str | None = None,
) -> EvaluateResult:
    """Score models and indexes without training, each against the first, and beside lexical baselines.

    Args:
        models: Model directories, Hub names, loaded models or linking indexes.
        data: Datasets for matching, similarity or retrieval, or directories that contain them. In memory,
            a table is a DataFrame, a `datasets` object, a list of rows or a dict of columns. A dict of tables
            is read as a directory: `queries` and `concepts`, or `corpus`, `queries` and `qrels`, or splits.
        settings: Applied to every model. None selects the defaults.
        glossary: The concepts for PubTator files, and for queries without a `concepts` file. Defaults to
            the terminology of the first index.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        The metrics of each model on each dataset, with paired differences and per-example outcomes.

    Raises:
        VocabkitError: A dataset or a setting is invalid, a model does not load, or an index is combined
            with a dataset that is not for matching.
    """
    settings = resolve_settings(settings, EvaluateSettings)
    require_extra("train")
    from vocabkit.evaluation.discovery import load_datasets
    from vocabkit.linking import Linker, is_index

    with _open_nonempty_models(models) as model_paths, open_data_paths(data) as (data_paths, root):
        linkers = {
            path: Linker.load(path, precision=settings.precision) for path in model_paths if is_index(path)
        }
        # The datasets are read before torch is imported, so that an error in them is reported at once.
        linker = next(iter(linkers.values()), None)
        datasets = [
            replace(
                dataset,
                name=replace_temporary_paths(dataset.name, root),
                files=tuple(Path(replace_temporary_paths(str(path), root)) for path in dataset.files),
            )
            for dataset in load_datasets(data_paths, glossary, linker=linker, encoding=encoding)
        ]
        from vocabkit.evaluation.evaluator import evaluate_models

        return evaluate_models(model_paths, linkers, datasets, settings)


def probe(
    models: ModelInput | Sequence[ModelInput],
    corpus: CorpusInput,
    settings: ProbeSettings | Mapping[str, Any] | None = None,
    *,
    encoding: str | None = None,
) -> ProbeResult:
    """Measure the bits per character that each masked language model needs for the same masked words.

    Args:
        models: Model directories, Hub names or loaded models. Each is compared with the first.
        corpus: A corpus from `split`, or raw text in files or in memory.
        settings: The size and seed of the sample. None selects the defaults.
        encoding: The encoding of input files that are not UTF-8. None detects it.

    Returns:
        Each model's bits per character, and its difference and drift from the first model.

    Raises:
        VocabkitError: A model has no trained masked-LM head, or the corpus has no words to mask.
    """
    settings = resolve_settings(settings, ProbeSettings)
    require_extra("train")
    with _open_nonempty_models(models) as model_paths:
        from vocabkit.evaluation.probe import probe_models

        return probe_models(model_paths, corpus, settings, normalize_encoding(encoding))


@contextmanager
def _open_nonempty_models(models: ModelInput | Sequence[ModelInput]) -> Iterator[list[StrPath]]:
    with open_models(models, "models") as model_paths:
        if not model_paths:
            raise VocabkitError("models is empty; name at least one model")
        yield model_paths
