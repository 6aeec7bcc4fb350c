"""The study file: corpora, tasks, seeds and arms."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from vocabkit.corpus import SplitSettings
from vocabkit.embeddings import AdaptSettings, EvaluateSettings, ProbeSettings
from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings
from vocabkit.finetune.tasks import TASKS
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath
from vocabkit.settings import Settings, decode_settings, find_settings, load_settings, to_builtins
from vocabkit.vocab import BuildSettings, InjectSettings

MAIN_CORPUS = "main"  # the name of `Study.corpus` in `Study.corpora`
ZERO_SHOT_KINDS = ("matching", "retrieval", "evaluate")  # the last accepts any dataset of `evaluate`
MAX_TASKS = 200

# Long pairs are truncated by words, so that all arms read the same text, even the one with the most tokens.
_TRUNCATION_DEFAULTS = {"max_words": 128, "max_length": 512}
_UNTRUNCATED_KINDS = ("classify", "multilabel")
_BUILTIN_DIRECTORY = Path(__file__).parent / "studies"
_PATH_SETTINGS = {
    *("corpus", "other_corpora", "data", "model", "vocab", "recipe", "affixes", "exclude"),
    *("deepspeed_config", "train", "dev", "test", "test_labels", "chain", "abbreviations", "glossary"),
}

Paths = str | tuple[str, ...]
Steps = Annotated[int, Meta(ge=1, le=1_000_000_000)]


class Arm(Settings, frozen=True, kw_only=True):
    """One way to produce a model: an initial model, a vocabulary, and pretraining.

    Attributes:
        model: The initial model's directory or Hub name. Without it or `after`, the arm starts from scratch.
        after: An earlier arm, whose final model is the initial model.
        vocab: An existing vocabulary. Without it, `build` and `inject`, the model's vocabulary is used.
        build: The settings of `build_vocab`, to build a vocabulary instead of `vocab`.
        inject: The settings of `inject`, to extend `vocab`, the built vocabulary or the model's.
        adapt: The settings of `adapt`. It selects the tokens itself if the arm has no vocabulary.
        glossary: The glossary files for `adapt`.
        use_corpus: Whether `inject` and `adapt` read the arm's corpora.
        recipe: The pretraining recipe's name or file. Without it, there is no pretraining.
        steps: The number of pretraining steps. The default is `Study.steps`.
        pretrain: Overrides of the recipe, applied after `Study.pretrain`.
        corpora: The weight of each corpus, by name. The default is the main corpus.
        keep: The recipe steps whose exported checkpoints are scored, each as `name@step`.
    """

    model: str | None = None
    after: str | None = None

    vocab: str | None = None
    build: BuildSettings | None = None
    inject: InjectSettings | None = None
    adapt: AdaptSettings = AdaptSettings()
    glossary: Paths = ()
    use_corpus: bool = True

    recipe: str | None = None
    steps: Steps | None = None
    pretrain: dict[str, Any] = {}
    corpora: dict[str, Annotated[float, Meta(gt=0)]] = {}
    keep: tuple[Steps, ...] = ()

    def __post_init__(self) -> None:
        has_model = bool(self.model or self.after)
        for is_invalid, message in (
            (self.model and self.after, "give model or after, not both"),
            (self.vocab and self.build, "give vocab or build, not both"),
            (not has_model and not self.recipe, "needs a model, or a vocabulary and a recipe"),
            (not has_model and not (self.vocab or self.build), "needs a model, a vocab, or build = {}"),
            (not self.recipe and (self.steps or self.pretrain or self.keep), "needs a recipe to pretrain"),
            (self.has_adapt_settings and not has_model, "adapt needs a model"),
            (self.learns_from_corpus and not self.use_corpus, "needs a corpus, but use_corpus is false"),
        ):
            if is_invalid:
                raise ValueError(message)  # msgspec adds the location

    @property
    def has_vocabulary(self) -> bool:
        """Whether the arm replaces or extends the model's vocabulary."""
        return bool(self.vocab or self.build or self.inject)

    @property
    def has_adapt_settings(self) -> bool:
        """Whether the arm has a glossary or a non-default `adapt` setting."""
        return self.adapt != AdaptSettings() or bool(self.glossary)

    @property
    def learns_from_corpus(self) -> bool:
        """Whether the arm's vocabulary or embeddings can only be derived from a corpus."""
        selects_terms = self.inject and (self.inject.terms or self.inject.phrases)
        distills = self.has_vocabulary and self.adapt.init == "distill"
        return bool(self.build or selects_terms or self.adapt.shorten or distills)


class Study(Settings, frozen=True, kw_only=True):
    """The arms to compare, and the tasks to compare them on.

    Attributes:
        title: The report's title.
        note: Text to show with the results.
        corpus: The main corpus: raw articles, or directories from `split`.
        other_corpora: Further corpora by name, for `Arm.corpora`.
        split: The settings of `split`, for raw corpora.
        arms: The arms, by name.
        baseline: The arm that the others are compared with. The default is the first.
        steps: The number of steps to which every recipe is scaled, as by `pretrain --steps`.
        pretrain: Overrides of every recipe.
        launcher: The command that starts pretraining, such as `torchrun --nproc-per-node 8`.
        tasks: By name, each task's `data`, its `kind` unless the name is one, and its settings for
            `finetune` or `evaluate`.
        finetune: The settings of `finetune` for all tasks.
        seeds: The fine-tuning seeds: at least two, and a multiple of `replicates` in number.
        replicates: How often each arm is adapted and pretrained, each time with the next seed. `seeds` are
            assigned to these models round-robin.
        probe: The settings of `probe`, for bits per character.
    """

    title: str = "Did the vocabulary help?"
    note: str = ""

    corpus: Paths = ()
    other_corpora: dict[str, Paths] = {}
    split: SplitSettings = SplitSettings()
    arms: Annotated[dict[str, Arm], Meta(min_length=1, max_length=200)]
    baseline: str | None = None

    steps: Steps | None = None
    pretrain: dict[str, Any] = {}
    launcher: str | None = None

    tasks: Annotated[dict[str, dict[str, Any]], Meta(max_length=MAX_TASKS)] = {}
    finetune: dict[str, Any] = {}
    seeds: Annotated[tuple[Annotated[int, Meta(ge=0, lt=2**32)], ...], Meta(max_length=100)] = (1, 2, 3)
    replicates: Annotated[int, Meta(ge=1, le=100)] = 1
    probe: ProbeSettings = ProbeSettings()

    def __post_init__(self) -> None:
        if len(set(self.seeds)) != len(self.seeds) or len(self.seeds) < 2:
            raise VocabkitError("seeds: give two or more, all different, so that variance can be estimated")
        if len(self.seeds) % self.replicates:
            raise VocabkitError(f"seeds: {len(self.seeds)} is not a multiple of replicates={self.replicates}")
        if self.launcher:
            parse_launcher(self.launcher)
        if MAIN_CORPUS in self.other_corpora:
            raise VocabkitError(f"other_corpora: the name '{MAIN_CORPUS}' is reserved for corpus")
        self._validate_arms()
        self._validate_tasks()

    @property
    def corpora(self) -> dict[str, tuple[str, ...]]:
        """The paths of every corpus, by name. That of `corpus` is `main`."""
        corpora = {MAIN_CORPUS: self.corpus, **self.other_corpora}
        return {name: (paths,) if isinstance(paths, str) else paths for name, paths in corpora.items()}

    @property
    def baseline_variant(self) -> str:
        """`baseline`, or else the last of the first arm's `rows`."""
        return self.baseline or list(self.rows(next(iter(self.arms))))[-1]

    def rows(self, name: str) -> dict[str, int | None]:
        """Return the rows of the arm `name`, each with its recipe step, or None for the final model."""
        return {f"{name}@{step}": step for step in sorted(self.arms[name].keep)} or {name: None}

    def kind(self, task: str) -> str:
        """Return the kind of the task named `task`: a task of `finetune`, or one of `ZERO_SHOT_KINDS`."""
        kind, kinds = str(self.tasks[task].get("kind", task)), (*TASKS, *ZERO_SHOT_KINDS)
        if kind not in kinds:
            raise VocabkitError(f"tasks.{task}: unknown kind '{kind}'; set kind to one of {', '.join(kinds)}")
        return kind

    def get_finetune_settings(self, task: str, *, as_version_1: bool = False) -> FinetuneSettings:
        """Return the settings of the fine-tuning task `task`, with format version 1's defaults if asked."""
        defaults: dict[str, Any] = dict(_TRUNCATION_DEFAULTS)
        if as_version_1:
            defaults |= FinetuneSettings.VERSION_1_DEFAULTS
        elif self.kind(task) in _UNTRUNCATED_KINDS:
            del defaults["max_words"]
        values = defaults | self.finetune | self._get_task_settings(task)
        if "seed" in values:
            raise VocabkitError(f"tasks.{task}: seed cannot be set; use the study's seeds")
        settings = decode_settings(FinetuneSettings, values, f"finetune or tasks.{task}")
        TASKS[self.kind(task)].validate_settings(settings)
        return settings

    def get_evaluate_settings(self, task: str) -> EvaluateSettings:
        """Return the settings of the zero-shot task `task`."""
        values = self._get_task_settings(task)
        glossary = values.pop("glossary", [])
        paths = glossary if isinstance(glossary, list) else [glossary]
        if not all(isinstance(path, str) for path in paths):
            raise VocabkitError(f"tasks.{task}: glossary must be one path or several")
        return decode_settings(EvaluateSettings, values, f"tasks.{task}")

    def _get_task_settings(self, task: str) -> dict[str, Any]:
        return {name: value for name, value in self.tasks[task].items() if name not in ("data", "kind")}

    def _validate_arms(self) -> None:
        earlier_arms: set[str] = set()
        for name, arm in self.arms.items():
            if not re.fullmatch(r"[^@]{1,60}", name):
                raise VocabkitError(f"arms.{name[:60]}: a name has 1 to 60 characters, and no @")
            if arm.after and arm.after not in earlier_arms:
                raise VocabkitError(f"arms.{name}: after names '{arm.after}', which is not an earlier arm")
            if unknown := arm.corpora.keys() - self.corpora.keys():
                raise VocabkitError(f"arms.{name}: no corpus '{min(unknown)}'; add it to [other_corpora]")
            earlier_arms.add(name)
        variants = [variant for name in self.arms for variant in self.rows(name)]
        if self.baseline and self.baseline not in variants:
            raise VocabkitError(f"baseline: no arm '{self.baseline}'; choose from {', '.join(variants)}")

    def _validate_tasks(self) -> None:
        for name, task in self.tasks.items():
            if not re.fullmatch(r"[^=]{1,60}", name):
                raise VocabkitError(f"tasks.{name[:60]}: a name has 1 to 60 characters, and no =")
            if not isinstance(task.get("data", ""), str):
                raise VocabkitError(f"tasks.{name}: data must be one path")
            if self.kind(name) in ZERO_SHOT_KINDS:
                self.get_evaluate_settings(name)
            else:
                self.get_finetune_settings(name)


def load_study(source: StrPath, *, encoding: str | None = None) -> Study:
    """Read a study file.

    Args:
        source: A TOML or JSON file, or the name of a built-in study.
        encoding: The file's encoding if it is not Unicode. None detects it.

    Returns:
        The settings, with relative paths resolved against the file's directory.

    Raises:
        VocabkitError: The file is missing or malformed, or a setting is invalid.
    """
    values = to_builtins(load_settings(Study, source, _BUILTIN_DIRECTORY, encoding=encoding))
    directory = find_settings(source, _BUILTIN_DIRECTORY).parent
    return decode_settings(Study, _resolve_paths(values, directory), str(source))


def parse_launcher(launcher: str) -> list[str]:
    """Return the arguments of `launcher` that precede the module name. No shell is involved.

    Raises:
        VocabkitError: `launcher` is empty or has an unclosed quote.
    """
    try:
        arguments = shlex.split(launcher)
    except ValueError as error:
        raise VocabkitError(f"launcher: {str(error).lower()}") from None
    if not arguments:
        raise VocabkitError("launcher: is empty; an example is 'torchrun --nproc-per-node 8'")
    if arguments[-1] in ("-m", "--module"):
        return arguments
    return [*arguments, "--module" if Path(arguments[0]).name == "deepspeed" else "-m"]


def _resolve_paths(value: Any, directory: Path, key: str = "") -> Any:
    """Resolve the paths in `value`, which is the setting `key`, against `directory`."""
    if isinstance(value, dict):
        has_user_keys = key in ("other_corpora", "label_names")  # their keys are not setting names
        return {
            name: _resolve_paths(item, directory, key if has_user_keys else name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_resolve_paths(item, directory, key) for item in value]
    if key not in _PATH_SETTINGS or not isinstance(value, str) or not value:
        return value
    kind, separator, stage_path = value.partition(":")
    if key == "chain" and separator and kind in TASKS:
        # The path as written is hashed into a stored step's name, so it changes only if it must.
        is_unchanged = (directory / as_path(stage_path)).resolve() == as_path(stage_path).resolve()
        return value if is_unchanged else f"{kind}:{_resolve_paths(stage_path, directory, 'data')}"
    path = directory / as_path(value)
    # Any other value is a Hub model or a built-in name, or its stage reports it as missing.
    return str(path.resolve()) if path.is_file() or (path.is_dir() and key != "recipe") else value
