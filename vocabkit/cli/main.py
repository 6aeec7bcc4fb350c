"""The `vocabkit` command: loads and lists subcommands, and prints errors as one line."""

import io
import os
import sys
from functools import cache
from importlib import import_module
from typing import Any

import click

from vocabkit import __version__
from vocabkit.errors import VocabkitError
from vocabkit.io.tempdirs import remove_stale_directories
from vocabkit.progress import escape_control_characters

# Stage -> command -> its module in this package, imported only when the command is called.
STAGES = {
    "Corpus": {"split": "corpus"},
    "Vocabulary": {
        "glossary": "glossary",
        "segment": "inject",
        "inject": "inject",
        "build-vocab": "vocab",
        "convert": "vocab",
        "overlap": "vocab",
        "check": "vocab",
        "report": "vocab",
    },
    "Model": {"adapt": "embeddings", "evaluate": "evaluate", "probe": "embeddings", "pretrain": "pretrain"},
    "Linking": {"index": "linking", "link": "linking"},
    "Benchmark": {"finetune": "finetune", "predict": "finetune", "score": "finetune", "compare": "finetune"},
    "Everything at once": {"study": "study"},
}
_MODULES = {name: module for commands in STAGES.values() for name, module in commands.items()}


class StagedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load_command(cmd_name) if cmd_name in _MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for stage, names in STAGES.items():
            with formatter.section(stage):
                for name in names:
                    command = _load_command(name)
                    first_example = str(command.epilog).splitlines()[2].strip()
                    formatter.write(f"  {name:<13}{command.get_short_help_str(100)}\n")
                    formatter.write(f"  {'':<13}$ {first_example}\n")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when `| head` closes the pipe
        except VocabkitError as error:
            raise click.ClickException(escape_control_characters(str(error))) from None
        except ModuleNotFoundError as error:  # an environment that predates a dependency
            raise click.ClickException(f"{error}; install vocabkit and its extras again") from None
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(
                escape_control_characters(f"{prefix}{error.strerror or error}")
            ) from None


@cache
def _load_command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"vocabkit.cli.{_MODULES[name]}"), name.replace("-", "_"))
    return command


@click.group(
    cls=StagedGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="vocabkit")
def cli() -> None:
    """Give BERT a medical vocabulary, pretrain it, and prove whether it helped."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe or a Latin-1 locale cannot encode β
        sys.stdout.reconfigure(errors="backslashreplace")
    # DeepSpeed's launcher puts --local_rank before the subcommand; LOCAL_RANK says the same.
    is_launched = "LOCAL_RANK" in os.environ
    arguments = [
        argument for argument in sys.argv[1:] if not (is_launched and argument.startswith("--local_rank="))
    ]
    remove_stale_directories()
    cli(arguments, prog_name="vocabkit")
