"""Write a study's result as JSON, Markdown, LaTeX, SVG charts and an HTML page."""

import io
import math
import re
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vocabkit.io.jobs import Job
from vocabkit.io.outputs import atomic_write, write_json
from vocabkit.progress import escape_control_characters
from vocabkit.report.page import render_page
from vocabkit.report.table import escape_markdown
from vocabkit.study.results import Difference, StudyResult
from vocabkit.study.summary import (
    build_result_tables,
    build_setup_tables,
    describe_problems,
    format_task_title,
)

_MAX_CURVE_POINTS = 120
_MAX_LABEL_CHARACTERS = 28
# The Okabe-Ito palette, as in report/templates/base.html.
_COLORS = ("#7a8594", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288")


class _Chart(NamedTuple):
    file_name: str
    svg: str

    @property
    def inline_svg(self) -> Markup:
        return Markup(self.svg[self.svg.index("<svg") :])  # matplotlib has escaped the text

    @property
    def data_url(self) -> str:
        """A link that still works if the page is sent without the `charts` directory."""
        return f"data:image/svg+xml;base64,{b64encode(self.svg.encode()).decode()}"


def write_report(result: StudyResult, job: Job) -> None:
    """Write all report files of `result` into the directory of `job`, replacing earlier ones."""
    write_json(job.directory / "results.json", result)
    difference_charts = list(_plot_difference_charts(result))
    # The exported checkpoints of one pretraining run share its curve.
    curves = {arm.name.partition("@")[0]: arm.losses for arm in result.arms if arm.losses}
    loss_charts = [_Chart("pretraining-loss.svg", _plot_losses(curves))] if curves else []
    with job.replace_subdirectory("charts") as directory:
        for chart in (*difference_charts, *loss_charts):
            (directory / chart.file_name).write_text(chart.svg, encoding="utf-8")
    page = render_page(
        "study.html",
        result=result,
        problems=describe_problems(result),
        tables=build_result_tables(result) + build_setup_tables(result),
        difference_charts=difference_charts,
        loss_charts=loss_charts,
    )
    texts = {"results.md": render_markdown(result), "results.tex": render_latex(result), "report.html": page}
    for name, text in texts.items():
        with atomic_write(job.directory / name, force=True) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")


def render_markdown(result: StudyResult) -> str:
    """Return the findings, the problems and all tables as a Markdown document."""
    blocks = [
        f"# {escape_markdown(result.title)}",
        escape_markdown(result.note),
        _format_bullets(result.findings),
    ]
    if problems := describe_problems(result):
        blocks += ["## Problems", _format_bullets(problems)]
    blocks += [table.to_markdown() for table in build_result_tables(result) + build_setup_tables(result)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_latex(result: StudyResult) -> str:
    """Return the result tables as LaTeX."""
    tables = [
        table.to_latex(f"tab:study-{number}") for number, table in enumerate(build_result_tables(result), 1)
    ]
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(tables) + "\n"


def _format_bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(sentence)}" for sentence in sentences)


def _plot_difference_charts(result: StudyResult) -> Iterator[_Chart]:
    for number, task in enumerate(result.tasks, 1):
        differences = {arm.name: arm.tasks[task].difference for arm in result.arms if task in arm.tasks}
        if svg := _plot_differences(format_task_title(result, task), differences, "points", scale=100):
            yield _Chart(f"{number}-{re.sub('[^A-Za-z0-9]+', '-', task)[:60]}.svg", svg)
    differences = {arm.name: arm.bits_difference for arm in result.arms}
    if svg := _plot_differences("Bits per character (fewer is better)", differences, "bits", scale=1):
        yield _Chart("bits-per-character.svg", svg)


def _plot_differences(
    title: str, differences: Mapping[str, Difference | None], unit: str, scale: int
) -> str | None:
    """Return a forest plot of the `differences` that have an interval, or None if none has."""
    intervals = {
        name: (scale * difference.mean, scale * difference.low, scale * difference.high, difference.real)
        for name, difference in differences.items()
        if difference and difference.low is not None and difference.high is not None
    }
    if not intervals:
        return None
    with _create_figure(title, 4.4, 1.15 + 0.28 * len(intervals)) as (axes, svg):
        axes.axvline(0, color="#1c2430", linewidth=0.8)
        for index, (mean, low, high, is_significant) in enumerate(intervals.values()):
            color = _COLORS[is_significant]
            axes.hlines(index, low, high, color=color, linewidth=2)
            fill = color if is_significant else "white"
            axes.plot(mean, index, "o", color=color, markerfacecolor=fill, gid=f"difference-{index}")
        axes.set_yticks(range(len(intervals)), list(map(_truncate_label, intervals)))
        axes.set_ylim(len(intervals) - 0.5, -0.5)
        axes.set(xlabel=f"Difference from the baseline ({unit})", ylabel="Arm")
        axes.grid(axis="y", visible=False)
    return svg.getvalue()


def _plot_losses(curves: Mapping[str, Sequence[tuple[int, float]]]) -> str:
    """Return a line plot of the `(step, loss)` points of each arm in `curves`."""
    with _create_figure("Pretraining loss", 8, 3.4) as (axes, svg):
        lines = []
        for index, points in enumerate(curves.values()):
            steps, losses = zip(*_downsample_curve(points), strict=True)
            lines += axes.plot(steps, losses, color=_COLORS[index % len(_COLORS)], gid=f"loss-{index}")
        axes.legend(
            lines, map(_truncate_label, curves), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        axes.set(xlabel="Step", ylabel="Training loss (nats per masked token)")
        axes.locator_params(axis="x", integer=True)
    return svg.getvalue()


@contextmanager
def _create_figure(title: str, width: float, height: float) -> Iterator[tuple[Axes, io.StringIO]]:
    """Yield the axes of a new figure, and the buffer that receives its SVG after the block."""
    style: Any = {
        "svg.fonttype": "none",  # text stays text, in the reader's font
        "svg.hashsalt": title,  # ids are reproducible, and differ between the charts of a page
        "text.parse_math": False,
        "text.usetex": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, svg = Figure((width, height), layout="constrained"), io.StringIO()
        axes = figure.subplots()
        figure.suptitle(escape_control_characters(title), fontweight="bold", fontsize=10)
        axes.grid(color="#dde2e8")
        axes.set_axisbelow(True)
        yield axes, svg
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def _truncate_label(text: str) -> str:
    text = escape_control_characters(text)
    return text if len(text) <= _MAX_LABEL_CHARACTERS else text[: _MAX_LABEL_CHARACTERS - 1] + "…"


def _downsample_curve(points: Sequence[tuple[int, float]]) -> list[tuple[int, float]]:
    chunk_size = math.ceil(len(points) / _MAX_CURVE_POINTS)
    chunks = (points[start : start + chunk_size] for start in range(0, len(points), chunk_size))
    return [(chunk[-1][0], fmean(loss for _, loss in chunk)) for chunk in chunks]
