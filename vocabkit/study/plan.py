"""Resolve a study's settings into its graph of steps."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from vocabkit.corpus import SplitSettings, split
from vocabkit.embeddings import AdaptSettings, adapt
from vocabkit.errors import VocabkitError
from vocabkit.io.paths import InputPaths, as_list
from vocabkit.pretrain import Recipe, load_recipe, pretrain
from vocabkit.pretrain.schedule import FINAL, Schedule, get_export_directory, make_schedule
from vocabkit.settings import apply_overrides
from vocabkit.study.inputs import (
    fingerprint_corpus,
    fingerprint_input,
    fingerprint_resources,
    is_split_corpus,
)
from vocabkit.study.lm_metrics import compute_lm_metrics
from vocabkit.study.runner import launch_pretraining
from vocabkit.study.settings import MAIN_CORPUS, Arm, Study, parse_launcher
from vocabkit.study.step_cache import Artifact, Step, StepCache
from vocabkit.study.tasks import open_tasks
from vocabkit.terminology import read_terminology
from vocabkit.vocab import BuildSettings, InjectSettings, build_vocab, inject

# An arm's models, by the recipe step at which each is exported. None is the final model.
_Exports = dict[int | None, Artifact]


class ModelOrigin(NamedTuple):
    """The initial model and the latest recipe of an arm, following `after`."""

    model: str | None
    recipe: Recipe | None


class ResolvedStudy:
    """The steps of a study. Creating it reads the inputs to fingerprint them, and writes nothing.

    A variant is a row of the results: an arm, or one of its exported checkpoints, named `arm@step`.

    Args:
        study: The settings.
        cache: Receives the steps.
        has_corpus: Whether there is a main corpus. A dry run may assume one.

    Attributes:
        input_paths: Every path that a step reads, other than the outputs of steps. `force` protects these.
        corpora: The corpora in use, by name.
        corpus: The main corpus, or None.
        tasks: The tasks, by name.
        origins: The origin of each arm.
        replicates: The models of each variant. There is only one if no seeded step produces it.
        models: The first replicate of each variant.
        task_steps: By variant and task, the step of each seed.
        steps: All steps but the probe, each after its dependencies.
    """

    def __init__(self, study: Study, cache: StepCache, *, has_corpus: bool) -> None:
        self.study, self.cache, self.encoding = study, cache, cache.encoding
        self.input_paths: list[InputPaths] = [study.corpora]
        if study.launcher:
            self.input_paths.append(parse_launcher(study.launcher))  # such as a hostfile

        used_corpora = {name for arm in study.arms.values() for name in arm.corpora}
        if has_corpus:
            used_corpora.add(MAIN_CORPUS)
        self.corpora = {name: self._add_corpus(name) for name in study.corpora if name in used_corpora}
        self.corpus = self.corpora.get(MAIN_CORPUS)
        self.tasks = {task.name: task for task in open_tasks(study, cache)}
        self.input_paths += [task.input_paths for task in self.tasks.values()]

        self.origins: dict[str, ModelOrigin] = {}
        self.replicates: dict[str, list[Artifact]] = {}
        self.task_steps: dict[tuple[str, str], list[Step]] = {}
        self._final_models: dict[tuple[str, int], Artifact] = {}  # by arm and replicate
        for name, arm in study.arms.items():
            try:
                replicates = [self._add_arm(name, arm, replicate) for replicate in range(study.replicates)]
            except VocabkitError as error:
                raise VocabkitError(f"arms.{name}: {error}") from None
            for variant, export_step in study.rows(name).items():
                self._add_variant(
                    variant, list(dict.fromkeys(exports[export_step] for exports in replicates))
                )
        self.models = {variant: models[0] for variant, models in self.replicates.items()}
        self.steps = list(cache.steps.values())

    def list_all_steps(self) -> list[Step]:
        """Return `steps`, followed by the probe step that runs if none of them fails."""
        probe_step = self.add_probe_step(list(self.models))
        return [*self.steps, probe_step] if probe_step else self.steps

    def get_ready_variants(self) -> list[str]:
        """Return the variants whose replicates all exist."""
        return [
            variant for variant, models in self.replicates.items() if all(model.is_ready for model in models)
        ]

    def get_finished_steps(self, task: str) -> dict[str, list[Step]]:
        """Return the steps of `task` by variant, if all its seeds finished. That avoids survivorship bias."""
        all_steps = {variant: self.task_steps[variant, task] for variant in self.models}
        return {
            variant: steps for variant, steps in all_steps.items() if all(step.is_finished for step in steps)
        }

    def add_probe_step(self, variants: Sequence[str]) -> Step | None:
        """Return the one step that probes all `variants`, or None if there is no model or no corpus.

        It is added last, because its identity depends on which variants succeeded.
        """
        if not variants or not self.corpus:
            return None
        variants = sorted(variants, key=lambda variant: variant != self.study.baseline_variant)
        models = [model for variant in variants for model in self.replicates[variant]]
        step = self.cache.add_step(
            "probe",
            self.study.probe,
            [self.corpus, *models],
            partial(compute_lm_metrics, models, self.corpus.paths, self.study.probe, encoding=self.encoding),
            detail=f"{len(models)} models",
            description="Measuring tokens per word and bits per character",
        )
        step.variants = variants
        return step

    def _add_variant(self, variant: str, models: list[Artifact]) -> None:
        self.replicates[variant] = models
        steps = [step for artifact in (*models, self.corpus) if artifact for step in artifact.get_lineage()]
        for task in self.tasks.values():
            self.task_steps[variant, task.name] = list(task.add_steps(models))
            steps += self.task_steps[variant, task.name]
        for step in dict.fromkeys(steps):
            step.variants.append(variant)

    def _add_corpus(self, name: str) -> Artifact:
        paths, settings = self.study.corpora[name], self.study.split
        source = Artifact(paths, fingerprint_corpus(paths))
        if is_split_corpus(paths):
            return source
        if name != MAIN_CORPUS:  # a sample size, a license filter or a format applies only to the main corpus
            settings = SplitSettings(splitter=settings.splitter)
        sample = settings.sample and f"{settings.sample:,} sentences"
        return self.cache.add_step(
            "split",
            settings,
            [source],
            partial(split, paths, settings=settings, encoding=self.encoding),
            detail=_join_details(f"{name} corpus", settings.splitter, sample),
            description=f"Splitting the {name} corpus into sentences",
            extra_keys={"files": self._add_input_files(settings.exclude or ())},
        ).output

    def _add_arm(self, name: str, arm: Arm, replicate: int) -> _Exports:
        self.input_paths += [arm.model, arm.vocab]
        corpora = [self.corpora[corpus] for corpus in arm.corpora or self.corpora.keys() & {MAIN_CORPUS}]
        adaptation_corpora = corpora if arm.use_corpus else []
        model = self.cache.add_input(arm.model) if arm.model else None
        if arm.after:
            model = self._final_models[arm.after, replicate]
        vocab = self.cache.add_input(arm.vocab) if arm.vocab else None
        if arm.build:
            vocab = self._add_build_step(arm.build, adaptation_corpora)
        if arm.inject and (base := vocab or model):
            vocab = self._add_inject_step(arm.inject, base, adaptation_corpora)
        if model and (vocab or arm.has_adapt_settings):
            model = self._add_adapt_step(arm, model, vocab, adaptation_corpora, replicate)

        initial = model or vocab
        assert initial, "Arm.__post_init__ rejects an arm without a model and a vocabulary"
        exports: _Exports = {None: initial}
        origin = self.origins[arm.after] if arm.after else ModelOrigin(arm.model, None)
        if arm.recipe:
            recipe = _offset_seed(self._load_recipe(arm), replicate)
            exports = self._add_pretrain_step(arm, recipe, initial, corpora, is_continued=model is not None)
            origin = origin._replace(recipe=recipe)
        self.origins[name] = origin
        self._final_models[name, replicate] = exports[None]
        return exports

    # In the `extra_keys` below, the falsy results of `and` are hashed too. Keep their types.

    def _add_build_step(self, settings: BuildSettings, corpora: list[Artifact]) -> Artifact:
        detail = f"{settings.size:,} {settings.algorithm} pieces"
        uses_builtin = settings.morphemes and "builtin" in settings.affixes
        return self.cache.add_step(
            "build-vocab",
            settings,
            corpora,
            partial(build_vocab, _get_paths(corpora), settings=settings, encoding=self.encoding),
            detail=detail,
            description=f"Building a vocabulary of {detail}",
            extra_keys={
                "files": self._add_input_files(settings.affixes),
                "lexicon": uses_builtin and fingerprint_resources("affixes"),
            },
        ).output

    def _add_inject_step(self, settings: InjectSettings, base: Artifact, corpora: list[Artifact]) -> Artifact:
        additions = _join_details(
            "morphemes" if settings.morphemes is None else f"{settings.morphemes:,} morphemes",
            settings.terms and f"{settings.terms:,} terms",
            settings.phrases and f"{settings.phrases:,} phrases",
        )
        corpus = _get_paths(corpora) or None
        return self.cache.add_step(
            "inject",
            settings,
            [base, *corpora],
            partial(inject, base.path, settings=settings, corpus=corpus, encoding=self.encoding),
            detail=_join_details(additions, settings.segmenter),
            description=f"Extending the vocabulary with {additions}",
            extra_keys={
                "files": self._add_input_files(settings.affixes),
                "lexicon": "builtin" in settings.affixes and fingerprint_resources("affixes"),
            },
        ).output

    def _add_adapt_step(
        self, arm: Arm, model: Artifact, vocab: Artifact | None, corpora: list[Artifact], replicate: int
    ) -> Artifact:
        """Without `vocab`, `adapt` selects the tokens. A model that is then pretrained is a masked LM."""
        settings = _offset_seed(arm.adapt, replicate).resolve_init(
            has_corpus=bool(corpora),
            has_vocab=bool(vocab),
            has_glossary=bool(arm.glossary),
            is_masked_lm=bool(arm.recipe) and not self.cache.version_1,
        )
        glossary = tuple(map(str, as_list(arm.glossary or ())))
        concepts: str | tuple[()] = ()
        if glossary:
            terminology = read_terminology(glossary, encoding=self.encoding)
            concepts = terminology.fingerprint  # it covers the side files too
            self.input_paths.append(terminology.files)

        def run_adapt(output: Path) -> None:
            vocab_path, corpus = vocab.path if vocab else None, _get_paths(corpora) or None
            adapt(
                model.path,
                vocab_path,
                output,
                settings,
                corpus=corpus,
                glossary=glossary or None,
                encoding=self.encoding,
            )

        shortening = settings.shorten and f"{settings.shorten:g}% shorter"
        detail = _join_details(settings.init, shortening, glossary and "glossary")
        uses_builtin = not vocab or settings.init == "meaning"
        step = self.cache.add_step(
            "adapt",
            settings,
            [model, vocab, *corpora] if vocab else [model, *corpora],
            run_adapt,
            detail=detail,
            description=f"Adapting the model's embeddings to the new vocabulary, with init={detail}",
            extra_keys={
                "files": self._add_input_files(glossary),
                "concepts": concepts,
                "lexicon": uses_builtin and fingerprint_resources("affixes", "adaptation"),
            },
        )
        return step.output._replace(glossary=(*model.glossary, *glossary))

    def _add_pretrain_step(
        self, arm: Arm, recipe: Recipe, initial: Artifact, corpora: list[Artifact], *, is_continued: bool
    ) -> _Exports:
        steps, launcher = arm.steps or self.study.steps, self.study.launcher
        schedule = make_schedule(recipe, steps, ranks=1, micro_batch_tokens=1)
        model, vocab = (initial.path, None) if is_continued else (None, initial.path)
        run = partial(launch_pretraining, launcher) if launcher else pretrain
        output = self.cache.add_step(
            "pretrain",
            recipe,
            [initial, *corpora],
            partial(
                run,
                recipe,
                _get_paths(corpora),
                model=model,
                vocab=vocab,
                steps=steps,
                encoding=self.encoding,
            ),
            detail=f"{Path(str(arm.recipe)).stem}, {schedule.steps:,} steps",
            description=_describe_pretraining(schedule, is_continued),
            extra_keys={
                "steps": steps,
                "continued": is_continued,
                "size": is_continued or recipe.size.isalpha() or fingerprint_input(recipe.size),
            },
        ).output

        scaled_steps = schedule.export_steps
        subdirectories: dict[int | None, Path] = {None: Path(FINAL)}
        for step in arm.keep:
            if step == recipe.steps:
                subdirectories[step] = Path(FINAL)
            elif step in scaled_steps:
                subdirectories[step] = get_export_directory(Path(), scaled_steps[step])
            else:
                raise VocabkitError(
                    f"keep has step {step}, but the recipe's keep_models is {recipe.keep_models}"
                )
        return {
            step: Artifact((str(output.path / path),), f"{output.key}/{path}", output.step, initial.glossary)
            for step, path in subdirectories.items()
        }

    def _load_recipe(self, arm: Arm) -> Recipe:
        overrides = self.study.pretrain | arm.pretrain
        if len(arm.corpora) > 1:
            if any(len(self.corpora[name].paths) > 1 for name in arm.corpora):
                raise VocabkitError("each of corpora must be one directory from split, or raw input")
            overrides["corpus_weights"] = list(arm.corpora.values())
        recipe = apply_overrides(load_recipe(str(arm.recipe), encoding=self.encoding), overrides, "pretrain")
        self.input_paths += [arm.recipe, recipe.deepspeed_config, recipe.size]
        return recipe

    def _add_input_files(self, names: str | Sequence[str]) -> list[str]:
        """Add the files that a setting names to `input_paths`, and return their fingerprints."""
        self.input_paths.append(names)
        return [fingerprint_input(name) for name in as_list(names)]


def _describe_pretraining(schedule: Schedule, is_continued: bool) -> str:
    phases = ", then ".join(
        f"{phase.last_step - phase.first_step + 1:,} steps at length {phase.seq_len}"
        for phase in schedule.phases
    )
    return f"{'Continuing pretraining' if is_continued else 'Pretraining from scratch'}: {phases}"


def _offset_seed[Seeded: (AdaptSettings, Recipe)](settings: Seeded, replicate: int) -> Seeded:
    return replace(settings, seed=(settings.seed + replicate) % 2**32)


def _get_paths(corpora: Sequence[Artifact]) -> list[str]:
    return [path for corpus in corpora for path in corpus.paths]


def _join_details(*details: object) -> str:
    return ", ".join(str(detail) for detail in details if detail)
