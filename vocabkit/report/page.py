"""Render and write self-contained HTML pages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from vocabkit.errors import VocabkitError
from vocabkit.io.outputs import atomic_write
from vocabkit.io.paths import InputPaths, as_path
from vocabkit.io.text import StrPath

_DOCTYPE = b"<!doctype html"


@contextmanager
def atomic_write_page(output: StrPath, *, force: bool, input_paths: InputPaths) -> Iterator[Path]:
    """Like `atomic_write`, but replace only an HTML file.

    A report also reads files that no argument names, such as the model of an index. None of them is HTML.
    """
    path = as_path(output, "output")
    if force and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(len(_DOCTYPE)).lower() != _DOCTYPE:
                raise VocabkitError(f"{output}: exists and is not an HTML page; choose another name")
    with atomic_write(output, force=force, input_paths=input_paths) as partial_path:
        yield partial_path


def render_page(template_name: str, **context: object) -> str:
    """Return the HTML of a page.

    Args:
        template_name: A file in `templates/`. It can use the filters `thousands` and `percent`.
        **context: The template's variables. They are escaped, except for `Markup` and `Table` objects.
    """
    environment = Environment(
        loader=PackageLoader("vocabkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["percent"] = lambda fraction, digits=1: f"{fraction:.{digits}%}"
    return environment.get_template(template_name).render(context)
