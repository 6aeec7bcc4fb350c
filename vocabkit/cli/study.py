"""The `study` command."""

from collections import Counter
from pathlib import Path

import click

import vocabkit.study as stage
from vocabkit.cli.common import (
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
)
from vocabkit.errors import VocabkitError
from vocabkit.report.table import Table
from vocabkit.settings import apply_overrides, parse_overrides
from vocabkit.study.summary import MAX_USEFUL_MARGIN, build_summary_table, describe_problems, format_duration


@click.command(
    epilog=format_examples(
        "vocabkit study demo -o runs/demo",
        "vocabkit study short --corpus runs/pmc --data matching=lay_terms --data ner=NCBI -o runs/short",
        "vocabkit study laptop --corpus runs/pmc --corpus general=wiki.txt --data MEDIQA2019 -o runs/laptop",
        "vocabkit study paper --corpus pmc --launcher 'torchrun --nproc-per-node 8' -o runs/paper --dry-run",
    )
)
@click.argument("source", metavar="STUDY")
@output_option
@click.option(
    "--corpus", multiple=True, metavar="[NAME=]CORPUS", help="Replaces the file's corpus; can be repeated."
)
@click.option("--data", multiple=True, metavar="[TASK=]PATH", help="A task's data, matched by content.")
@click.option("--launcher", metavar="COMMAND", help="What starts each pretraining, such as torchrun.")
@set_option
@click.option(
    "--dry-run", is_flag=True, help="Check the arms, and print the plan with its time and sensitivity."
)
@force_option
@json_option
@encoding_option
def study(
    source: str,
    output: str,
    corpus: tuple[str, ...],
    data: tuple[str, ...],
    launcher: str | None,
    overrides: tuple[str, ...],
    dry_run: bool,
    force: bool,
    as_json: bool,
    encoding: str | None,
) -> None:
    """Compare vocabularies on several tasks and seeds, and say which differences are significant.

    STUDY is a TOML file, or one of demo, short, long, laptop and paper. Running it again continues it, and
    reruns only the steps that depend on a changed setting.
    """
    changes = parse_overrides(overrides) | ({"launcher": launcher} if launcher else {})
    settings = apply_overrides(stage.load_study(source, encoding=encoding), changes)
    if dry_run:
        plan = stage.plan_study(settings, output, corpus=corpus, data=data, encoding=encoding)
        print_result(plan, as_json, _print_plan)
        if plan.refusals:
            raise VocabkitError("; ".join(plan.refusals))
        return
    result = stage.study(settings, output, corpus=corpus, data=data, force=force, encoding=encoding)
    print_result(result, as_json, lambda result: _print_study(result, Path(output)))
    if result.failures:
        first = result.failures[0]
        raise VocabkitError(
            f"{len(result.failures)} of the steps failed; the first, {first.step}: {first.cause}"
        )
    print_next_step(output)


def _print_plan(plan: stage.StudyPlan) -> None:
    rows = []
    for step in plan.steps:
        time = format_duration(step.seconds) if step.seconds else "to do"
        arms = [
            f"{arm} (unreachable)" if arm.partition("@")[0] in plan.unreachable else arm for arm in step.arms
        ]
        rows.append([step.kind, "done" if step.finished else time, step.detail, ", ".join(arms)])
    print_table(Table(["step", "time", "what", "for"], rows))
    pending_counts = Counter(step.kind for step in plan.steps if not step.finished)
    print_line()
    print_line(
        f"To do: {', '.join(f'{count} {kind}' for kind, count in pending_counts.items()) or 'nothing'}."
    )
    if plan.seconds:
        print_line(f"That takes roughly {format_duration(plan.seconds)} on this machine, as one process.")
    if plan.smallest_differences:
        rows = []
        for task, margin in plan.smallest_differences.items():
            is_useful = margin < MAX_USEFUL_MARGIN
            rows.append(
                [task, f"{100 * margin:.1f} points" if is_useful else "none: too few examples or seeds"]
            )
        print_line()
        print_table(Table(["task", "smallest difference that it could show"], rows))
    for arm, reason in plan.unreachable.items():
        print_line(f"{arm} is not checked: {reason}")
    for warning in plan.warnings:
        print_line(warning)


def _print_study(result: stage.StudyResult, output: Path) -> None:
    print_table(build_summary_table(result))
    print_line()
    for sentence in (*result.findings, *describe_problems(result)):
        print_line(f"- {sentence}")
    print_line()
    print_line(
        f"The results are in {output / 'report.html'}, with results.md, .json, .tex and charts/ beside it."
    )
    for line in result.note.strip().splitlines():
        print_line(line)
