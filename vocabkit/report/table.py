"""The table type of all reports, with renderers for the terminal, Markdown, HTML and LaTeX."""

import html
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from vocabkit.progress import escape_control_characters

MISSING = "–"

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's \\, LaTeX would parse a bracket as a length
        "]": "{]}",
        MISSING: "--",
    }
)


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. Each renderer escapes the cells, so they may hold users' text.

    Attributes:
        header: The column names.
        rows: The cells. None is shown as `MISSING`, and any other value through `str`.
        title: The heading in Markdown and HTML, and the start of the caption in LaTeX.
        caption: A note on how to read the table.
        numeric: Whether the columns after the first are right-aligned in Markdown, HTML and LaTeX.
        bold_cells: The `(row index, column index)` of the cells that HTML emphasizes.
        highlighted_rows: The indices of the rows that HTML shades, such as a baseline.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    caption: str = ""
    numeric: bool = True
    bold_cells: Collection[tuple[int, int]] = ()
    highlighted_rows: Collection[int] = ()

    @classmethod
    def from_columns(cls, columns: Mapping[str, Iterable[object]], **options: Any) -> Self:
        """Build a table from the cells of each column name. `options` are the other attributes."""
        return cls(list(columns), list(zip(*columns.values(), strict=True)), **options)

    def drop_empty_columns(self) -> Self:
        """Return a copy without the columns, other than the first, whose cells are all None."""
        indices = [
            index
            for index in range(len(self.header))
            if index == 0 or any(row[index] is not None for row in self.rows)
        ]
        return replace(
            self,
            header=[self.header[index] for index in indices],
            rows=[[row[index] for index in indices] for row in self.rows],
            bold_cells={(row, indices.index(column)) for row, column in self.bold_cells if column in indices},
        )

    def to_text(self) -> str:
        """Render aligned columns for a terminal, never wrapped or truncated, without title or caption."""
        lines = self._format_cells()
        widths = [max(map(_get_display_width, column)) for column in zip(*lines, strict=True)]
        padded_lines = (
            [
                cell + " " * (width - _get_display_width(cell))
                for cell, width in zip(line, widths, strict=True)
            ]
            for line in lines
        )
        return "\n".join("  ".join(line).rstrip() for line in padded_lines)

    def to_markdown(self) -> str:
        """Render a GitHub-flavoured Markdown table between its title and its caption."""
        lines = [[escape_markdown(cell) for cell in line] for line in self._format_cells()]
        lines.insert(1, ["---"] + ["---:" if self.numeric else "---"] * (len(self.header) - 1))
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        heading = self.title and f"## {escape_markdown(self.title)}"
        return "\n\n".join(filter(None, [heading, body, escape_markdown(self.caption)]))

    def to_html(self) -> str:
        """Render an HTML fragment that uses the CSS classes of `templates/base.html`."""
        header, *rows = ([html.escape(cell) for cell in line] for line in self._format_cells())
        title, alignment = html.escape(self.title), "number" if self.numeric else "text"
        lines = [f"<h2>{title}</h2>"] if title else []
        lines.append(f'<div class="scroll"><table aria-label="{title}"><thead><tr><th>{header[0]}</th>')
        lines += [f'<th class="{alignment}">{name}</th>' for name in header[1:]]
        lines.append("</tr></thead><tbody>")
        for row_index, row in enumerate(rows):
            lines.append('<tr class="baseline">' if row_index in self.highlighted_rows else "<tr>")
            lines.append(f"<th>{row[0]}</th>")
            for column_index, cell in enumerate(row[1:], 1):
                emphasis = " best" if (row_index, column_index) in self.bold_cells else ""
                lines.append(f'<td class="{alignment}{emphasis}">{cell}</td>')
            lines.append("</tr>")
        lines.append("</tbody></table></div>")
        if self.caption:
            lines.append(f'<p class="note">{html.escape(self.caption)}</p>')
        return "\n".join(lines)

    def __html__(self) -> str:
        """Let a Jinja template insert the table as `{{ table }}`."""
        return self.to_html()

    def to_latex(self, label: str) -> str:
        """Render a `table*` environment with the cross-reference `label`. It needs `booktabs`."""
        header, *rows = (" & ".join(map(_escape_latex, line)) + r" \\" for line in self._format_cells())
        alignments = "l" + ("r" if self.numeric else "l") * (len(self.header) - 1)
        caption = _escape_latex(f"{self.title}. {self.caption}")
        return "\n".join(
            [
                r"\begin{table*}\centering\small",
                rf"\begin{{tabular}}{{{alignments}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}",
                rf"\caption{{{caption}}}",
                rf"\label{{{label}}}",
                r"\end{table*}",
            ]
        )

    def _format_cells(self) -> list[list[str]]:
        return [
            [MISSING if cell is None else escape_control_characters(str(cell)) for cell in line]
            for line in (self.header, *self.rows)
        ]


def escape_markdown(text: str) -> str:
    """Return `text` as one line that Markdown renders literally."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", escape_control_characters(text))


def _escape_latex(text: str) -> str:
    return escape_control_characters(text).translate(_LATEX_ESCAPES)


def _get_display_width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
