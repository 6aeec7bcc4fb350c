"""The steps of `adapt`: select tokens, initialize, train, calibrate, check and save."""

from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from vocabkit.adaptation.calibration import calibrate_mlm_head, calibrate_pooling_weight
from vocabkit.adaptation.check import check_adapted_model, measure_glossary_gain
from vocabkit.adaptation.context import (
    AdaptationContext,
    AdaptationData,
    Recipe,
    create_recipe,
    describe_new_tokens,
    load_adaptation_data,
)
from vocabkit.adaptation.data.glossary import has_positives
from vocabkit.adaptation.initializers import create_student, initialize_weights
from vocabkit.adaptation.objectives import create_objectives
from vocabkit.adaptation.results import AdaptResult
from vocabkit.adaptation.sampling import sample_windows
from vocabkit.adaptation.search.pipeline import add_word_vectors
from vocabkit.adaptation.selection import select_tokens
from vocabkit.adaptation.settings import AdaptSettings
from vocabkit.adaptation.training import set_precision, train_student
from vocabkit.corpus import CorpusInput, input_paths, open_corpus
from vocabkit.errors import VocabkitError
from vocabkit.io.jobs import open_job
from vocabkit.io.manifests import OutputLayout
from vocabkit.io.outputs import create_output_directory, validate_output_directory, write_json
from vocabkit.io.paths import InputPaths, remove_path
from vocabkit.io.tables import write_table
from vocabkit.io.text import StrPath
from vocabkit.models.card import REENCODE_WARNING, write_model_card
from vocabkit.models.config import compute_model_fingerprint
from vocabkit.models.device import DeviceConfig, create_device_config
from vocabkit.models.encoder import Encoder, load_encoder
from vocabkit.models.resizing import map_token_ids
from vocabkit.privacy.contamination import write_training_hashes
from vocabkit.progress import log_message
from vocabkit.settings import to_builtins
from vocabkit.terminology import Terminology
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary
from vocabkit.training.checkpoints import CheckpointManager, FileStore

_CHECKPOINT_FILE = "training.pt"
_VOCABULARY_DIRECTORY = "chosen-vocabulary"
_LAYOUT = OutputLayout(
    "model", working_files=r"training\.pt|chosen-vocabulary/.*", resumable_files=r"training\.pt"
)
# Multiplies pretraining's learning rate for embeddings from `context`. At the full rate, gradient noise
# erases the initial embedding of a rare term.
_CONTEXT_RATE_FACTOR = 0.1
_SEARCH_RUNTIME_NOTE = (
    "**The gain in search needs all the modules in `modules.json`.** `SentenceTransformer` runs "
    "them, and so does an ONNX export of the whole `SentenceTransformer`. Plain `transformers`, and "
    "servers that run only an encoder and its pooling, give the vectors of the model before this step. "
    "Never mix the two kinds of vector in one index."
)


def run_adaptation(
    model: StrPath,
    vocab: StrPath | None,
    output: StrPath,
    settings: AdaptSettings,
    corpus_input: CorpusInput | None,
    glossary: Terminology | None,
    *,
    force: bool,
    encoding: str | None,
) -> AdaptResult:
    """Run or resume the job of `adapt`, which documents the arguments."""
    teacher = load_encoder(model)
    vocabulary = None if vocab is None else load_vocabulary(vocab, encoding=encoding)
    recipe = create_recipe(
        settings,
        teacher,
        has_corpus=corpus_input is not None,
        has_vocab=vocab is not None,
        has_glossary=bool(glossary),
    )
    if vocabulary is not None:
        _validate_vocabulary(vocabulary, str(vocab), teacher, recipe)

    with ExitStack() as stack:
        corpus = None
        if corpus_input is not None:
            corpus = stack.enter_context(open_corpus(corpus_input, encoding=encoding))
        fingerprints = {
            "model": compute_model_fingerprint(model),
            "vocabulary": vocabulary and vocabulary.fingerprint,
            "corpus": corpus and corpus.fingerprint,
            "glossary": glossary and glossary.fingerprint,
        }
        paths: dict[str, InputPaths] = {
            "model": model,
            "vocabulary": vocab,
            "corpus": input_paths(corpus_input),
            "glossary": glossary.files if glossary else None,
        }
        job = stack.enter_context(
            open_job(
                output,
                _LAYOUT,
                recipe.settings,
                fingerprints,
                input_paths=paths,
                encoding=encoding,
                force=force,
                min_resumable_version=2,
            )
        )
        if job.finished:
            validate_output_directory(Path(output), force=False)
        precision = "fastest" if settings.precision == "auto" else settings.precision
        device_config = create_device_config(precision)
        device_config.log_device()
        with device_config.configure_runtime("use a smaller model, or the CPU with VOCABKIT_DEVICE=cpu"):
            teacher.to(device_config.device)
            data = load_adaptation_data(recipe, corpus, glossary)
            if vocabulary is None:
                vocabulary = _load_or_select_tokens(recipe, teacher, data, device_config, job.directory)
            student, new_ids = create_student(teacher, vocabulary, recipe.init, settings.seed)
            new_tokens = describe_new_tokens(vocabulary, new_ids, data)
            context = AdaptationContext(recipe, data, teacher, student, new_tokens)
            window_count, is_calibrated = _fit_student(context, device_config.precision, job.directory)
            result = _create_result(context, Path(output), window_count, is_calibrated)
            with job.add_files() as directory:
                _save_student(context, directory, list_tokens=vocab is None)
                if settings.search and corpus:
                    search = add_word_vectors(
                        directory, corpus, device_config, seed=settings.seed, effort=settings.effort
                    )
                    result = replace(result, search=search)
                _write_card(directory, model, result, recipe)
        remove_path(job.directory / _CHECKPOINT_FILE)
        remove_path(job.directory / _VOCABULARY_DIRECTORY)
        job.finish({key: value for key, value in to_builtins(result).items() if key != "output"})

    if result.check and result.check.harmful:
        log_message(
            f"warning: the adapted model differs much from the original ({result.check.measure} "
            f"{result.check.agreement:.3f}); give it a --corpus like its own text, more effort, "
            "or fewer tokens"
        )
    if teacher.output_type in ("sentence_vector", "encoder"):
        log_message(REENCODE_WARNING)
    return result


def _validate_vocabulary(vocabulary: Vocabulary, name: str, teacher: Encoder, recipe: Recipe) -> None:
    missing_roles = teacher.vocabulary.special.keys() - vocabulary.special.keys()
    if missing_roles:
        token = teacher.vocabulary.special_tokens[min(missing_roles)]
        raise VocabkitError(f"{name}: the vocabulary lacks {token}, which {teacher.name} needs")
    if vocabulary.cased and not teacher.vocabulary.cased:
        raise VocabkitError(
            f"{name}: is a cased vocabulary, but {teacher.name} is an uncased model and has never seen a "
            "capital; use an uncased vocabulary or a cased model"
        )
    if vocabulary.has_phrases and not recipe.allows_phrases:
        raise VocabkitError(
            f"{name}: has phrases, which would hide the boundaries of the words or spans that {teacher.name} "
            "labels; inject it again without --phrases"
        )


def _load_or_select_tokens(
    recipe: Recipe, teacher: Encoder, data: AdaptationData, device_config: DeviceConfig, job_directory: Path
) -> Vocabulary:
    """Select the tokens once and store them, since a checkpoint is valid only for the same vocabulary."""
    path = job_directory / _VOCABULARY_DIRECTORY
    if not path.exists():
        with set_precision(teacher, device_config.precision, frozen=True):
            vocabulary = select_tokens(recipe, teacher, data)
        with create_output_directory(path) as directory:
            save_vocabulary(vocabulary, directory)
    return load_vocabulary(path)


def _fit_student(context: AdaptationContext, precision: str, job_directory: Path) -> tuple[int, bool]:
    """Fit the student in place. Return the window count, and whether the masked-LM head was calibrated."""
    recipe, student = context.recipe, context.student
    checkpoints = CheckpointManager(
        FileStore(job_directory / _CHECKPOINT_FILE), interval_seconds=recipe.settings.checkpoint_seconds
    )
    with (
        set_precision(context.teacher, precision, frozen=True),
        set_precision(student, precision, frozen=not recipe.trains_layers),
    ):
        initialize_weights(context)
        windows = sample_windows(context)
        sensitivity = train_student(context, create_objectives(context, windows), checkpoints)
    if recipe.trains_only_vectors:
        calibrate_pooling_weight(context)
    is_calibrated = recipe.init != "keep" and calibrate_mlm_head(context, sensitivity)
    if student.checkpoint_format:
        student.checkpoint_format.round_weights()  # so that the check measures the model as it is saved
    return len(windows), is_calibrated


def _create_result(
    context: AdaptationContext, output: Path, window_count: int, is_calibrated: bool
) -> AdaptResult:
    old, new = context.teacher.vocabulary, context.student.vocabulary
    new_tokens = context.new_tokens
    dropped_ids = set(range(len(old))).difference(map_token_ids(old, new))
    fallback_ids = new_tokens.unseen_ids if window_count else []
    return AdaptResult(
        output=output,
        init=context.recipe.init,
        vocab_size=len(new),
        shared_tokens=len(new) - len(new_tokens.ids),
        new_tokens=len(new_tokens.ids),
        dropped_tokens=sum(1 for token_id in dropped_ids if old.pieces[token_id]),
        examples=window_count,
        calibrated=is_calibrated,
        fallback_tokens=tuple(new.tokens[token_id] for token_id in fallback_ids),
        check=check_adapted_model(context) if new_tokens.ids or not context.recipe.settings.search else None,
        glossary=measure_glossary_gain(context),
    )


def _save_student(context: AdaptationContext, directory: Path, *, list_tokens: bool) -> None:
    student, new_ids = context.student, context.new_tokens.ids
    student.save(directory)
    rate_factor = _CONTEXT_RATE_FACTOR if context.recipe.init == "context" else 1.0
    write_json(
        directory / "new_tokens.json", {"format_version": 1, "ids": new_ids, "rate_share": rate_factor}
    )
    concepts = [concept for concept in context.data.glossary.train if has_positives(concept)]
    write_training_hashes(directory, concepts=concepts)
    if list_tokens:
        rows = [(student.vocabulary.pieces[token_id], token_id) for token_id in new_ids]
        write_table(directory / "added.tsv", rows, ("token", "id"))


def _write_card(directory: Path, base: StrPath, result: AdaptResult, recipe: Recipe) -> None:
    if result.search and not result.new_tokens:
        step = "`vocabkit adapt --search` " + ("added word vectors." if result.search.kept else "left it.")
    else:
        layers = "Its layers were trained too." if recipe.trains_layers else "No other weight changed."
        step = f"`vocabkit adapt` gave it {result.new_tokens:,} new tokens (init: {result.init}). {layers}"

    details: dict[str, str | int | float] = {}
    if check := result.check:
        details = {
            "held-out text": check.text,
            "tokens before": check.tokens_before,
            "tokens after": check.tokens_after,
        }
        if check.agreement is not None:
            details[f"agreement with the original ({check.measure})"] = check.agreement
        if gain := result.glossary:
            details["held-out glossary concepts, top-1"] = (
                f"{gain.top1_before:.1%} before, {gain.top1_after:.1%} after"
            )

    notes = []
    if result.search:
        notes.append(" ".join(result.search.format_summary()))
        if result.search.kept:
            notes.append(_SEARCH_RUNTIME_NOTE)
    write_model_card(directory, base, step, details=details, notes=notes)
