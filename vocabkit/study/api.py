"""`study` and `plan_study`: resolve the settings into steps, run these, and write the report."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from vocabkit.arguments import resolve_settings
from vocabkit.errors import VocabkitError, has_extra, require_extra
from vocabkit.io.jobs import get_working_directory, open_job
from vocabkit.io.manifests import OutputLayout
from vocabkit.io.outputs import remove_partial_files
from vocabkit.io.paths import as_list, as_path
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.progress import log_message
from vocabkit.study.dry_run import DryRunEstimator
from vocabkit.study.inputs import assign_inputs, is_corpus_missing, select_runnable
from vocabkit.study.plan import ResolvedStudy
from vocabkit.study.results import PlannedStep, StudyPlan, StudyResult
from vocabkit.study.runner import StepRunner
from vocabkit.study.settings import Study, load_study
from vocabkit.study.step_cache import STEPS_DIRECTORY, StepCache

LAYOUT = OutputLayout(
    "study",
    files=r"results\.(json|md|tex)|report\.html|steps/(seconds|commits|pretrain-\w+\.recipe)\.json",
    nested_outputs=r"steps/([a-z-]+-|chain-links/)[0-9a-f]{16}",
    resumable_files="steps/.*",
)


def study(
    settings: Study | Mapping[str, Any] | StrPath,
    output: StrPath,
    *,
    corpus: StrPath | Sequence[StrPath] = (),
    data: StrPath | Sequence[StrPath] = (),
    force: bool = False,
    encoding: str | None = None,
) -> StudyResult:
    """Run the steps of a study that `output` does not contain yet, and write the report.

    Args:
        settings: A `Study`, a dict, the path of a study file, or the name of a built-in study.
        output: The output directory. A changed study continues in it, and reuses the unchanged steps.
        corpus: Paths that replace the study's corpus. `NAME=PATH` replaces one of `other_corpora`.
        data: Paths of task data, matched to the tasks by content. `TASK=PATH` names the task or its kind.
        force: Whether to run all steps again. The earlier study is replaced once all have succeeded.
        encoding: The encoding of input files that are not Unicode. None detects it.

    Returns:
        The content of `results.json`. A failed step raises no error, and is listed in `failures`.

    Raises:
        VocabkitError: The settings or inputs are invalid, the `train` extra is missing, or `output` is
            locked, is not a study, or contains an input that `force` would delete.
    """
    encoding = normalize_encoding(encoding)
    settings_path = settings if isinstance(settings, str | os.PathLike) else None
    settings = _load_settings(settings, corpus, data, encoding)
    output = as_path(output, "output")
    if is_corpus_missing(settings):
        raise VocabkitError("the study names no corpus; pass --corpus PATH")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise VocabkitError("a study is one process that launches its own pretraining; pass --launcher")
    require_extra("train")
    from vocabkit.study.collect import collect_results
    from vocabkit.study.publish import write_report

    settings, warnings = select_runnable(settings)
    cache = StepCache(get_working_directory(output.resolve(), force), encoding=encoding, ignore_stored=force)
    plan = ResolvedStudy(settings, cache, has_corpus=bool(settings.corpus))
    estimator = DryRunEstimator(plan)
    for reason in (*estimator.errors, *estimator.unreachable.values()):
        log_message(f"will fail: {reason}")

    # The job has no settings or inputs of its own, since those of each step are hashed into its name.
    input_paths = {"settings": settings_path, "steps": plan.input_paths}
    with open_job(output, LAYOUT, {}, {}, input_paths=input_paths, force=force, reopen=True) as job:
        remove_partial_files(cache.directory)
        runner = StepRunner(cache, step_count=sum(not step.is_finished for step in plan.list_all_steps()))
        for step in plan.steps:
            runner.run_step(step)
        probe_step = plan.add_probe_step(plan.get_ready_variants())
        if probe_step:
            runner.run_step(probe_step)
        failures = runner.failures

        is_replacement_pending = bool(failures) and job.directory != output
        if is_replacement_pending:
            warnings.append(
                f"The earlier study stays until all steps succeed. This one is in {job.directory}."
            )
        final_directory = (job.directory if is_replacement_pending else output).resolve()
        result = collect_results(plan, probe_step, final_directory / STEPS_DIRECTORY, warnings, failures)
        write_report(result, job)
        if not is_replacement_pending:
            inputs = {"corpus": plan.corpus and plan.corpus.key}
            job.finish({"failures": len(failures)}, settings=settings, inputs=inputs)
    return result


def plan_study(
    settings: Study | Mapping[str, Any] | StrPath,
    output: StrPath,
    *,
    corpus: StrPath | Sequence[StrPath] = (),
    data: StrPath | Sequence[StrPath] = (),
    encoding: str | None = None,
) -> StudyPlan:
    """Validate a study and estimate its run time, without writing anything.

    Of a Hub model, only the config and the tokenizer are downloaded.

    Args:
        settings: As for `study`.
        output: The output directory, in which finished steps are looked up.
        corpus: As for `study`. If a required corpus is missing, raw articles are assumed.
        data: As for `study`.
        encoding: As for `study`.

    Returns:
        The steps in order. The arms and tasks that cannot run are listed in `refusals`.

    Raises:
        VocabkitError: The settings are invalid, or an input cannot be fingerprinted.
    """
    encoding = normalize_encoding(encoding)
    settings = _load_settings(settings, corpus, data, encoding)
    assumes_corpus = is_corpus_missing(settings)
    if assumes_corpus:
        warnings = [
            "No corpus is named, so this is the plan for raw articles, with data for every task that trains."
        ]
    else:
        settings, warnings = select_runnable(settings)
    cache = StepCache(
        get_working_directory(as_path(output, "output").resolve(), force=False), encoding=encoding
    )
    plan = ResolvedStudy(settings, cache, has_corpus=assumes_corpus or bool(settings.corpus))
    estimator = DryRunEstimator(plan)
    can_estimate = has_extra("train") and not estimator.errors
    steps = tuple(
        PlannedStep(
            kind=step.kind,
            detail=step.detail,
            arms=tuple(step.variants),
            folder=str(step.directory),
            finished=step.is_finished,
            seconds=estimator.estimate_seconds(step) if can_estimate else None,
        )
        for step in plan.list_all_steps()
    )
    return StudyPlan(
        steps=steps,
        warnings=(*warnings, *estimator.warnings),
        refusals=tuple(estimator.errors),
        unreachable=estimator.unreachable,
        seconds=sum(step.seconds or 0 for step in steps) if can_estimate else None,
        smallest_differences=estimator.estimate_margins() if can_estimate else {},
    )


def _load_settings(
    source: Study | Mapping[str, Any] | StrPath,
    corpus: StrPath | Sequence[StrPath],
    data: StrPath | Sequence[StrPath],
    encoding: str | None,
) -> Study:
    settings = resolve_settings(source, Study, load=partial(load_study, encoding=encoding))
    return assign_inputs(settings, _list_paths(corpus, "corpus"), _list_paths(data, "data"), encoding)


def _list_paths(value: StrPath | Sequence[StrPath], parameter: str) -> list[StrPath]:
    """A study takes only paths, since its steps may run in other processes."""
    is_collection = isinstance(value, Iterable) and not (
        isinstance(value, Mapping) or hasattr(value, "shape")
    )
    paths: list[Any] = as_list(value) if is_collection else [value]
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise VocabkitError(f"{parameter}: expected a path or a list of paths; got {type(path).__name__}")
    return paths
