"""`vocabkit glossary`, and the options of every command that takes a glossary."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

import click

from vocabkit.cli.common import (
    Placeholder,
    encoding_option,
    force_option,
    format_examples,
    json_option,
    print_line,
    print_next_step,
    print_result,
    print_table,
    suggest_output,
)
from vocabkit.io.outputs import atomic_write
from vocabkit.io.paths import as_path, protect_inputs
from vocabkit.io.tables import validate_table_path
from vocabkit.progress import log_message
from vocabkit.report.table import Table
from vocabkit.terminology import read_terminology, write_glossary
from vocabkit.terminology.concepts import format_counts

Command = Callable[..., None]

_EXAMPLE_COUNT = 5
# The flag, metavar and help text of each filter, by its parameter of `read_terminology`.
_FILTER_OPTIONS = {
    "languages": ("--language", "CODE", "Keep glossary names in this language, or `all`.  [default: en]"),
    "sources": ("--source", "NAME", "Keep this source vocabulary of the glossary, such as MSH."),
    "types": ("--semantic-type", "TYPE", "Keep concepts of this type, such as T047 or disorder."),
    "branches": ("--branch", "ID", "Keep this concept and all its descendants."),
    "columns": ("--column", "NAME=ROLE", "The role of a glossary column: id, term, synonym, ignore..."),
}


def glossary_options(help_text: str, *, required: bool = False) -> Callable[[Command], Command]:
    """Return a decorator that adds `--glossary` and its filters to a command.

    The command receives `glossary`: a `Terminology` that was read with the command's `--encoding`, or None.

    Args:
        help_text: The help text of `--glossary`.
        required: Whether `--glossary` must be given.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run_with_terminology(**options: Any) -> None:
            paths, filters = options.pop("glossary"), _pop_filters(options)
            terminology = None
            if paths:
                terminology = read_terminology(paths, **filters, encoding=options["encoding"])
                log_message(terminology.format_summary())
            elif flags := [_FILTER_OPTIONS[name][0] for name, values in filters.items() if values]:
                raise click.UsageError(f"{flags[0]} applies to a glossary; name one with --glossary")
            command(glossary=terminology, **options)

        option = click.option("--glossary", multiple=True, required=required, metavar="FILE", help=help_text)
        return option(_add_filter_options(run_with_terminology))

    return decorate


def _add_filter_options(command: Command) -> Command:
    for name, (flag, metavar, help_text) in reversed(_FILTER_OPTIONS.items()):
        command = click.option(flag, name, multiple=True, metavar=metavar, help=help_text)(command)
    return command


def _pop_filters(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the filters from `options`, and return them as arguments of `read_terminology`."""
    filters = {name: options.pop(name) for name in _FILTER_OPTIONS}
    if not all("=" in pair for pair in filters["columns"]):
        raise click.UsageError("--column takes a column's name and its role, as in --column 'Dx=term'")
    return filters | {"columns": dict(pair.rsplit("=", 1) for pair in filters["columns"])}


@click.command(
    epilog=format_examples(
        "vocabkit glossary hp.obo",
        "vocabkit glossary umls-2025AA.zip --source MSH --semantic-type T047 -o diseases.tsv",
    )
)
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", metavar="FILE", help="Write a row for each name: .tsv, .csv or .jsonl.")
@_add_filter_options
@json_option
@force_option
@encoding_option
def glossary(
    files: tuple[str, ...],
    output: str | None,
    as_json: bool,
    force: bool,
    encoding: str | None,
    **options: Any,
) -> None:
    """Show what is read from a terminology, or write it as a table.

    FILE is a list of terms, a table, or a published terminology: its file, directory or zip. Each filter can
    be repeated.
    """
    if output:
        validate_table_path(output)
    # The output is checked first, because reading a large release takes minutes.
    with atomic_write(output, force=force, input_paths=files) if output else nullcontext() as temporary_path:
        terminology = read_terminology(files, **_pop_filters(options), encoding=encoding)
        if output and temporary_path:
            protect_inputs(as_path(output), terminology.files)  # these include the side files
            write_glossary(terminology, temporary_path)
    stride = max(1, len(terminology.concepts) // _EXAMPLE_COUNT)
    examples = terminology.concepts[::stride][:_EXAMPLE_COUNT]
    result = {
        "formats": terminology.formats,
        "files": terminology.files,
        "columns": terminology.columns,
        "counts": terminology.count_contents(),
        "left_out": terminology.left_out,
        "examples": [{"id": concept.id, "names": concept.names} for concept in examples],
    }
    print_result(result, as_json, _print_summary)
    if output:
        arguments = ("--glossary", Path(output), *suggest_output(output, "index"))
        print_next_step(output, "index", Placeholder.MODEL, *arguments)


def _print_summary(result: dict[str, Any]) -> None:
    fields = {
        "format": result["formats"],
        "files": map(str, result["files"]),
        "columns": (f"{name}={role}" for name, role in result["columns"].items()),
        "read": format_counts(result["counts"]),
        "left out": format_counts(result["left_out"]),
    }
    for label, values in fields.items():
        if text := ", ".join(values):
            print_line(f"{label:10}{text}")
    print_line()
    rows = [[example["id"][:60], " | ".join(example["names"])[:100]] for example in result["examples"]]
    print_table(Table(["id", "names"], rows))
