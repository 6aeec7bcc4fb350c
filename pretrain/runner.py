"""A pretraining run from start to finish. Rank 0 prepares the data and writes files; every rank trains."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import torch

from vocabkit.corpus import Corpus, CorpusInput, input_paths, open_corpus
from vocabkit.corpus.inputs import list_hub_urls
from vocabkit.io.jobs import Job, open_job
from vocabkit.io.manifests import OutputLayout
from vocabkit.io.outputs import remove_partial_files
from vocabkit.io.text import StrPath
from vocabkit.pretrain.data import tokens
from vocabkit.pretrain.data.examples import open_example_sampler
from vocabkit.pretrain.data.tokens import TokenizedCorpus
from vocabkit.pretrain.distributed import TrainingEnvironment
from vocabkit.pretrain.export import ModelExporter
from vocabkit.pretrain.loss import CandidateSampler
from vocabkit.pretrain.model import SIZES, InitialModel, load_initial_model
from vocabkit.pretrain.results import CorpusPlan, PretrainPlan, PretrainResult
from vocabkit.pretrain.schedule import FINAL, Schedule, get_export_directory
from vocabkit.pretrain.settings import Recipe
from vocabkit.pretrain.training import BatchLoader, PretrainingTask
from vocabkit.progress import log_message
from vocabkit.training.metrics import read_latest_losses
from vocabkit.training.trackers import require_tracker

LAYOUT = OutputLayout(
    "pretraining",
    files=r"metrics\.jsonl|tracker\.json|tensorboard/events\.out\.tfevents\.[^/]+"
    r"|checkpoints/step-\d+(\.damaged(-\d+)?)?/(manifest\.json|(weights|optimizer)\.safetensors)",
    nested_outputs=r"final|kept/step-\d+|tokens/[0-9a-f]{16}",
    resumable_files=r"(checkpoints|kept)/step-.*|tokens/[^/]+/manifest\.json",
)
_TOKEN_DIRECTORY = "tokens"
_MAX_NAMED_PATHS = 4


class _Outcome(msgspec.Struct, frozen=True, tag="outcome"):
    """The results in the manifest of a finished run."""

    plan: PretrainPlan
    seconds: float = 0.0
    loss: float | None = None
    validation_loss: float | None = None


class _PreparedData(msgspec.Struct, frozen=True, tag="prepared"):
    """What rank 0 sends to the other ranks before training."""

    directory: str  # the job's working directory
    inputs: dict[str, Any]  # the fingerprints of the inputs
    corpora: list[TokenizedCorpus]


@dataclass(kw_only=True)
class PretrainingRun:
    """One call of `pretrain`, whose arguments are the attributes."""

    environment: TrainingEnvironment
    schedule: Schedule
    corpora: Sequence[CorpusInput]
    output_directory: Path
    recipe_path: StrPath | None
    model: StrPath | None
    vocab: StrPath | None
    force: bool
    dry_run: bool
    encoding: str | None
    job: Job = field(init=False)  # set on rank 0 only

    @property
    def recipe(self) -> Recipe:
        return self.schedule.recipe

    @cached_property
    def initial_model(self) -> InitialModel:
        """Loaded on first use, so that rank 0 downloads and validates it before the other ranks."""
        return load_initial_model(self.recipe, self.model, self.vocab, encoding=self.encoding)

    def run(self) -> PretrainResult:
        """Run, resume or plan the pretraining."""
        schedule, output_directory = self.schedule, self.output_directory
        with ExitStack() as job_stack:
            outcome = self.environment.distributed.run_on_main_process(
                lambda: self._prepare_data(job_stack), _Outcome | _PreparedData
            )
            if isinstance(outcome, _PreparedData):
                with self.environment.configure_process(schedule):
                    outcome = self._train_model(outcome)
        return PretrainResult(
            final=output_directory / FINAL,
            kept={
                key: get_export_directory(output_directory, step)
                for key, step in schedule.export_steps.items()
            },
            steps=schedule.steps,
            tokens=schedule.total_tokens,
            dry_run=self.dry_run,
            **msgspec.structs.asdict(outcome),
        )

    def _prepare_data(self, job_stack: ExitStack) -> _Outcome | _PreparedData:
        """Open the job on `job_stack` and tokenize. Return an `_Outcome` if there is nothing to train."""
        require_tracker(self.recipe.report_to)
        recipe, vocabulary = self.recipe, self.initial_model.vocabulary
        with ExitStack() as corpus_stack:
            corpora = [
                corpus_stack.enter_context(open_corpus(source, encoding=self.encoding))
                for source in self.corpora
            ]
            named_corpora = list(zip(map(_get_corpus_name, self.corpora), corpora, strict=True))
            if self.dry_run:
                estimates = [
                    tokens.estimate_token_count(name, corpus, vocabulary, recipe.workers)
                    for name, corpus in named_corpora
                ]
                return _Outcome(self._create_plan(estimates))

            inputs = self._open_job(corpora, job_stack)
            if self.job.finished:
                log_message(f"{self.output_directory}: already finished; --force trains it again")
                return msgspec.convert(self.job.finished.results, _Outcome)
            for subdirectory in self.job.directory.iterdir():
                remove_partial_files(subdirectory)
            cache_directory = Path(recipe.token_cache or self.job.directory / _TOKEN_DIRECTORY).expanduser()
            tokenized = [
                tokens.tokenize_corpus(name, corpus, vocabulary, cache_directory, recipe.workers)
                for name, corpus in named_corpora
            ]
        self.environment.device_config.log_device()
        for warning in self.initial_model.warnings:
            log_message(warning)
        if not any(corpus.token_counts["validation"] for corpus in tokenized):
            log_message("the corpus has no held-out document, so there is no validation loss")
        return _PreparedData(str(self.job.directory), inputs, tokenized)

    def _train_model(self, data: _PreparedData) -> _Outcome:
        """Train to the last step, and finish the job."""
        environment, initial_model = self.environment, self.initial_model
        recipe = msgspec.structs.replace(self.recipe, next_sentence=initial_model.next_sentence)
        train_examples = open_example_sampler(data.corpora, "train", initial_model.vocabulary, recipe)
        held_out = open_example_sampler(data.corpora, "validation", initial_model.vocabulary, recipe)
        assert train_examples is not None  # `tokenize_corpus` rejects an empty corpus

        loss_module = environment.create_loss_module(initial_model)
        vocab_size = len(loss_module.head.embeddings)
        candidates = None
        if recipe.sampled_softmax and recipe.sampled_softmax < vocab_size:
            frequencies = train_examples.estimate_frequencies(vocab_size)
            candidates = CandidateSampler(frequencies, recipe.sampled_softmax, recipe.seed)
        if recipe.frequency_bias and initial_model.has_new_head:
            loss_module.set_output_bias(torch.from_numpy(train_examples.estimate_frequencies(vocab_size)))

        loader = BatchLoader(self.schedule, environment, train_examples, held_out, candidates)
        plan = self._create_plan(data.corpora)
        exporter = ModelExporter(
            Path(data.directory), loss_module, initial_model, self.schedule, plan, data.inputs
        )
        with closing(environment.create_engine(loss_module, self.schedule)) as engine:
            seconds = PretrainingTask(engine, loader, exporter).run()
            return environment.distributed.run_on_main_process(
                lambda: self._finish_job(exporter, seconds), _Outcome
            )

    def _open_job(self, corpora: Sequence[Corpus], job_stack: ExitStack) -> dict[str, Any]:
        """Set `self.job`, and return the fingerprints of its inputs."""
        recipe = self.recipe
        inputs = {
            "corpus": [corpus.fingerprint for corpus in corpora],
            "corpus_shards": [tokens.fingerprint_shards(corpus) for corpus in corpora],
            "vocabulary": self.initial_model.vocabulary.fingerprint,
            "model": self.initial_model.fingerprint,
        }
        corpus_paths = [input_paths(source) for source in self.corpora]
        size_path = None if recipe.size in SIZES else recipe.size
        job = open_job(
            self.output_directory,
            LAYOUT,
            recipe,
            inputs,
            extra_settings={"steps": self.schedule.steps},
            input_paths={
                "corpus": corpus_paths,
                "corpus_shards": corpus_paths,
                "vocabulary": self.vocab or self.model,
                "model": self.model,
                "recipe": [self.recipe_path, recipe.deepspeed_config, size_path],
            },
            encoding=self.encoding,
            force=self.force,
        )
        self.job = job_stack.enter_context(job)
        return inputs

    def _finish_job(self, exporter: ModelExporter, seconds: float) -> _Outcome:
        directory = self.job.directory
        exporter.export_model(directory / FINAL, self.schedule.steps)
        outcome = _Outcome(exporter.plan, seconds, **read_latest_losses(directory))
        if not self.recipe.token_cache:
            # The tokens decode to the whole corpus, which must not be distributed with a finished run.
            # NFS may refuse to delete a file that is still mapped.
            shutil.rmtree(directory / _TOKEN_DIRECTORY, ignore_errors=True)
        self.job.finish(outcome)
        return outcome

    def _create_plan(self, corpora: Sequence[TokenizedCorpus]) -> PretrainPlan:
        weights = self.recipe.corpus_weights or (1.0,)
        corpus_plans = []
        for corpus, weight in zip(corpora, weights, strict=True):
            ratio, token_count = weight / sum(weights), corpus.token_counts["train"]
            passes = ratio * self.schedule.total_tokens / token_count
            corpus_plans.append(CorpusPlan(corpus.name, token_count, corpus.is_estimate, ratio, passes))
        return PretrainPlan(
            parameters=sum(parameter.numel() for parameter in self.initial_model.model.parameters()),
            ranks=self.environment.distributed.world_size,
            device=self.environment.device.type,
            engine=self.environment.engine_name,
            precision=self.environment.device_config.precision,
            warmup_steps=self.schedule.warmup_steps,
            phases=self.schedule.phases,
            corpora=tuple(corpus_plans),
        )


def _get_corpus_name(source: CorpusInput) -> str:
    """Return the base names of the paths of `source`. Parents are omitted, since model cards are public."""
    base_names = [path.resolve().name for path in input_paths(source)]
    names = [*base_names, *list_hub_urls(source)] or ["text in memory"]
    if len(names) > _MAX_NAMED_PATHS:
        omitted_count = len(names) - (_MAX_NAMED_PATHS - 1)
        names[-omitted_count:] = [f"{omitted_count} more"]
    return " + ".join(names)
