"""Options and printing that the commands share."""

import os
import shlex
from collections.abc import Callable, Iterable
from enum import Enum
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any

import click
import msgspec

from vocabkit.io.paths import as_path, iter_existing_paths, protect_inputs
from vocabkit.io.text import StrPath
from vocabkit.progress import escape_control_characters
from vocabkit.report.table import Table

output_option = click.option("-o", "--output", required=True, metavar="DIR", help="The directory to write.")
output_file_option = click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    help="Encoding of input files that are not UTF-8.  [default: detected]",
)
set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a setting; can be repeated."
)


def force_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add --force, which never replaces a file that another argument names, such as a settings file."""

    @wraps(command)
    def run_command(**options: Any) -> None:
        if options["force"] and options["output"]:
            values = [value for name, value in options.items() if name != "output"]
            arguments = [
                item for value in values for item in (value if isinstance(value, tuple) else [value])
            ]
            paths = iter_existing_paths(argument for argument in arguments if isinstance(argument, str))
            protect_inputs(as_path(options["output"]), [path for path in paths if path.is_file()])
        command(**options)

    return click.option("--force", is_flag=True, help="Replace an existing output.")(run_command)


def format_examples(*commands: str) -> str:
    """Return a command's epilog. `vocabkit --help` shows the first example too."""
    return "\b\nExample:\n" + "\n".join(f"  {command}" for command in commands)


def print_result[Result](result: Result, as_json: bool, print_summary: Callable[[Result], None]) -> None:
    """Print `result` as JSON, or else through `print_summary`."""
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(result, enc_hook=os.fspath)))
    else:
        print_summary(result)


class Placeholder(Enum):
    """An argument of a suggested command that the user must supply. The value describes it."""

    MODEL = "an encoder's directory or Hub name"
    CORPUS = "your text"
    DATA = "your labeled data"
    INPUT = "your new data"
    INDEX = "an output of `vocabkit index`"


type Argument = StrPath | Placeholder


def print_next_step(output: StrPath, *command: Argument) -> None:
    """Print the output's path and the command that usually follows, except under --json.

    Under a launcher, only the main rank must call it.

    Args:
        output: The file or directory that was written.
        command: The arguments of `vocabkit`, if a command follows. Pass paths as `Path`: a `str` that
            starts with a hyphen is an option.
    """
    if click.get_current_context().params["as_json"]:
        return
    print_line()
    print_line(f"Output: {output}")
    if command:
        legend = [f"{item.name} is {item.value}" for item in command if isinstance(item, Placeholder)]
        print_line(f"Next, where {' and '.join(legend)}:" if legend else "Next:")
        print_line("  " + shlex.join(["vocabkit", *map(_format_argument, command)]))


def _format_argument(argument: Argument) -> str:
    if isinstance(argument, Placeholder):
        return argument.name
    text = os.fspath(argument)
    return f"./{text}" if isinstance(argument, Path) and text.startswith("-") else text


def suggest_output(output: StrPath, label: str, extension: str = "") -> list[Argument]:
    """Return the next command's `-o` and an unused path beside `output`, such as `runs/pmc-adapted`."""
    path = as_path(output)
    if path.name in ("", ".."):
        path = path.resolve()
    stem = path.name if path.is_dir() else path.stem
    names = (f"{stem}-{label}{f'-{number}' if number > 1 else ''}{extension}" for number in count(1))
    return ["-o", next(path.parent / name for name in names if not os.path.lexists(path.parent / name))]


def format_corpus_options(corpus: Iterable[Argument], encoding: str | None) -> list[Argument]:
    """Return the options with which the next command reads the same `corpus`."""
    options: list[Argument] = [argument for source in corpus for argument in ("--corpus", source)]
    return [*options, "--encoding", encoding] if options and encoding else options


def print_line(text: str = "") -> None:
    """Print one line to stdout."""
    click.echo(escape_control_characters(text))


def print_table(table: Table) -> None:
    """Print `table` to stdout, with a bold header on a terminal."""
    header, *rows = table.to_text().split("\n")
    click.secho(header, bold=True)
    for row in rows:
        click.echo(row)
