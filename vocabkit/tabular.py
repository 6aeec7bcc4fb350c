"""Base classes of results: those that are tables, and those with state beside their fields."""

from html import escape
from typing import TYPE_CHECKING, Any, Self

import msgspec

from vocabkit.errors import VocabkitError

if TYPE_CHECKING:
    import pandas

MAX_DISPLAYED_ROWS = 60


class StatefulResult(msgspec.Struct, frozen=True, dict=True):
    """A result with attached state, which is pickled, but not compared or stored in JSON and manifests."""

    def attach_state(self, **state: object) -> Self:
        """Store `state` in this result, and return the result."""
        vars(self).update(state)
        return self

    def get_state(self, name: str) -> Any:
        """Return the attached value `name`, or raise `VocabkitError` if the result was rebuilt without it."""
        if name not in vars(self):
            raise VocabkitError(f"this {type(self).__name__} was rebuilt from its fields, and has no {name}")
        return vars(self)[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return (*super().__reduce__(), vars(self))


class TabularResult:
    """A mixin for msgspec structs. A subclass implements `to_records`; a notebook shows it as a table."""

    __slots__ = ()

    def to_records(self) -> list[dict[str, Any]]:
        """Return one dict for each row. Numbers are not formatted, and a missing value is None."""
        raise NotImplementedError

    def to_pandas(self) -> "pandas.DataFrame":
        """Return `to_records()` as a DataFrame.

        Raises:
            VocabkitError: pandas is not installed.
        """
        try:
            import pandas
        except ModuleNotFoundError:
            raise VocabkitError("to_pandas needs pandas: pip install pandas") from None
        return pandas.DataFrame(self.to_records())

    def _repr_html_(self) -> str:
        records = self.to_records()
        displayed = records[:MAX_DISPLAYED_ROWS]
        columns = list(dict.fromkeys(column for record in displayed for column in record))
        header = "".join(f"<th>{_format_cell(column)}</th>" for column in columns)
        body = "".join(
            "<tr>" + "".join(f"<td>{_format_cell(record.get(column))}</td>" for column in columns) + "</tr>"
            for record in displayed
        )
        footer = (
            f"<p>{len(displayed):,} of {len(records):,} rows</p>" if len(displayed) < len(records) else ""
        )
        return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>{footer}"


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return str(round(value, 4)) if isinstance(value, float) else escape(str(value))
