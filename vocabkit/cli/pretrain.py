"""The `pretrain` command."""

from datetime import timedelta

import click

import vocabkit.pretrain as stage
from vocabkit.cli.common import (
    Placeholder,
    encoding_option,
    force_option,
    format_examples,
    json_option,
    output_option,
    print_line,
    print_next_step,
    print_result,
    print_table,
    set_option,
    suggest_output,
)
from vocabkit.pretrain.results import PretrainPlan
from vocabkit.report.table import Table
from vocabkit.settings import apply_overrides, parse_overrides


@click.command(
    epilog=format_examples(
        "vocabkit pretrain continued-fast-tiny --model runs/adapted --corpus runs/pmc -o runs/continued",
        "vocabkit pretrain scratch --vocab runs/sp --corpus runs/pmc -o runs/scratch --dry-run",
        "torchrun --nproc-per-node 8 -m vocabkit pretrain large-batch --vocab runs/sp --corpus pmc -o big",
    )
)
@click.argument("recipe")
@click.option(
    "--corpus",
    "corpora",
    required=True,
    multiple=True,
    metavar="CORPUS",
    help="Text to train on. Several are joined, or mixed by --set corpus_weights=3,1.",
)
@click.option("--model", metavar="MODEL", help="The encoder to continue.")
@click.option("--vocab", metavar="VOCAB", help="The vocabulary to train a new encoder for.")
@output_option
@click.option(
    "--steps",
    type=click.IntRange(1, 10**9),
    help="Scale the phases, warmup and exported checkpoints to this many steps.",
)
@set_option
@click.option("--dry-run", is_flag=True, help="Print steps, tokens, passes and batch layout; write nothing.")
@encoding_option
@force_option
@json_option
@click.option("--local_rank", "--local-rank", hidden=True, expose_value=False)  # duplicates LOCAL_RANK
def pretrain(
    recipe: str,
    corpora: tuple[str, ...],
    model: str | None,
    vocab: str | None,
    output: str,
    steps: int | None,
    overrides: tuple[str, ...],
    dry_run: bool,
    encoding: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Pretrain an encoder with masked LM, and BERT with next-sentence prediction too.

    RECIPE is a TOML file, or one of continued, scratch, continued-fast, scratch-fast (each also with
    -tiny, for a laptop) and large-batch.
    The same command resumes an interrupted run, on any number of ranks.
    """
    settings = apply_overrides(stage.load_recipe(recipe, encoding=encoding), parse_overrides(overrides))
    result = stage.pretrain(
        settings,
        corpora,
        output,
        model=model,
        vocab=vocab,
        steps=steps,
        force=force,
        dry_run=dry_run,
        encoding=encoding,
    )
    from vocabkit.pretrain.distributed import get_launcher_variable

    if get_launcher_variable("RANK", 0) != 0:
        return
    print_result(result, as_json, _print_plan if dry_run else _print_summary)
    if not dry_run:
        options = ("--model", result.final, "--data", Placeholder.DATA, *suggest_output(output, "finetuned"))
        print_next_step(output, "finetune", "classify", *options)


def _print_plan(result: stage.PretrainResult) -> None:
    plan = result.plan
    hardware = f"{plan.device}, {plan.precision}, {plan.engine}"
    print_line(f"{result.steps:,} steps ({plan.warmup_steps:,} of warmup), {result.tokens:,} tokens")
    print_line(f"{plan.parameters:,} parameters; ranks: {plan.ranks} ({hardware})")
    for table in _build_phase_table(plan), _build_corpus_table(plan):
        print_line()
        print_table(table)
    print_line()
    _print_model_directories(result)


def _build_phase_table(plan: PretrainPlan) -> Table:
    header = ("phase", "steps", "length", "tokens", "batch", "micro-batch", "accumulation", "learning rate")
    rows = [
        (
            phase.number,
            f"{phase.steps:,}",
            phase.seq_len,
            f"{phase.steps * phase.step_tokens:,}",
            phase.batch_size,
            phase.micro_batch_size,
            phase.accumulation,
            f"{phase.learning_rate:g}{' (new tokens only)' if phase.new_tokens_only else ''}",
        )
        for phase in plan.phases
    ]
    return Table(header, rows)


def _build_corpus_table(plan: PretrainPlan) -> Table:
    rows = [
        (
            corpus.name,
            f"{'about ' if corpus.estimated else ''}{corpus.tokens:,}",
            f"{corpus.share:.0%}",
            f"{corpus.passes:,.2f}",
        )
        for corpus in plan.corpora
    ]
    return Table(("corpus", "tokens", "share", "passes"), rows)


def _print_summary(result: stage.PretrainResult) -> None:
    validation = "" if result.validation_loss is None else f", validation loss {result.validation_loss:.3f}"
    duration = timedelta(seconds=round(result.seconds))
    print_line(
        f"{result.steps:,} steps, {result.tokens:,} tokens in {duration}: loss {result.loss:.3f}{validation}"
    )
    _print_model_directories(result)


def _print_model_directories(result: stage.PretrainResult) -> None:
    for directory in dict.fromkeys(result.kept.values()):
        print_line(f"exported checkpoint: {directory}")
    print_line(f"final model: {result.final}")
