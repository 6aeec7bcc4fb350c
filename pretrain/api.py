"""The public function of the stage."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from vocabkit.arguments import ModelInput, open_model, resolve_settings
from vocabkit.corpus import CorpusInput
from vocabkit.errors import VocabkitError, require_extra
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.pretrain.results import PretrainResult
from vocabkit.pretrain.schedule import make_schedule
from vocabkit.pretrain.settings import Recipe, load_recipe

_VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json")
_MODEL_FILES = ("config.json", "bert_config.json", "modules.json", "model.safetensors", "pytorch_model.bin")


def pretrain(
    recipe: Recipe | Mapping[str, Any] | StrPath,
    corpus: CorpusInput,
    output: StrPath,
    *,
    model: ModelInput | None = None,
    vocab: ModelInput | None = None,
    steps: int | None = None,
    force: bool = False,
    dry_run: bool = False,
    encoding: str | None = None,
) -> PretrainResult:
    """Pretrain an encoder with masked LM, and a BERT with next-sentence prediction too.

    The same call resumes an interrupted run, or returns the result of a finished one. Under a launcher,
    every rank makes the call.

    Args:
        recipe: A `Recipe`, a dict, the path of a TOML or JSON file, or the name of a built-in recipe.
        corpus: Paths, or text in memory. With `corpus_weights`, a list of one corpus for each weight.
        output: The directory for models, checkpoints and metrics.
        model: The encoder to continue training: a directory, a Hub name or a loaded model.
        vocab: The vocabulary of a new encoder: a path, a Hub name or a loaded tokenizer. If `model` is
            given too, it must be that model's.
        steps: Scales the recipe's phases, `warmup_steps` and `keep_models` to this total.
        force: Whether to replace an existing run in `output`.
        dry_run: Whether to return the plan without training or writing.
        encoding: The encoding of input files that are not UTF-8. By default it is detected.

    Returns:
        The directories of the exported models, the plan, and the last losses.

    Raises:
        VocabkitError: An input or setting is invalid, `output` holds another run, training diverged, memory
            ran out, or another rank failed.
        SystemExit: SIGTERM or Ctrl-C stopped the run, after a checkpoint was saved.
    """
    require_extra("train")
    encoding = normalize_encoding(encoding)
    recipe_path = recipe if isinstance(recipe, str | os.PathLike) else None
    recipe = resolve_settings(recipe, Recipe, "recipe", load=partial(load_recipe, encoding=encoding))
    corpora = _list_corpora(corpus, recipe)
    output_directory = as_path(output, "output")

    with open_model(model, "model") as model_path, open_model(vocab, "vocab") as vocab_path:
        if model_path is not None:
            _raise_if_vocabulary(model_path)
        from vocabkit.pretrain.distributed import open_environment
        from vocabkit.pretrain.runner import PretrainingRun

        with open_environment(recipe, encoding) as environment:
            world_size = environment.distributed.world_size
            return PretrainingRun(
                environment=environment,
                schedule=make_schedule(environment.recipe, steps, world_size, environment.micro_batch_tokens),
                corpora=corpora,
                output_directory=output_directory,
                recipe_path=recipe_path,
                model=model_path,
                vocab=vocab_path,
                force=force,
                dry_run=dry_run,
                encoding=encoding,
            ).run()


def _raise_if_vocabulary(model: StrPath) -> None:
    """Reject a tokenizer that is passed as `model`, before the slow import of torch."""
    path = as_path(model)
    if path.is_file():
        is_vocabulary = path.name in _VOCABULARY_FILES
    else:
        has_tokenizer = any((path / filename).is_file() for filename in _VOCABULARY_FILES)
        is_vocabulary = has_tokenizer and not any((path / filename).is_file() for filename in _MODEL_FILES)
    if is_vocabulary:
        raise VocabkitError(
            f"{model}: is a vocabulary, not a model; run `vocabkit adapt MODEL --vocab {model}` first and "
            "pass its output as --model, or pass the vocabulary as --vocab to train from scratch"
        )


def _list_corpora(corpus: CorpusInput, recipe: Recipe) -> list[CorpusInput]:
    """Return one corpus for each of `corpus_weights`, or all the text as one corpus."""
    if isinstance(corpus, list | tuple) and not corpus:
        raise VocabkitError("corpus is empty; name at least one corpus")
    if not recipe.corpus_weights:
        return [corpus]
    corpora: list[CorpusInput] = list(corpus) if isinstance(corpus, list | tuple) else [corpus]
    if len(recipe.corpus_weights) != len(corpora):
        raise VocabkitError(
            f"corpus_weights has {len(recipe.corpus_weights)} weights for {len(corpora)} corpora; "
            "give one for each --corpus, in the same order"
        )
    return corpora
