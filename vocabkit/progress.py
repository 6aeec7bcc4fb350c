"""Progress and messages on stderr: a bar on a terminal, and plain lines in a log file."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

LOG_EVERY_SECONDS = 15.0

# Control characters and direction overrides, which could redraw or reorder a terminal's text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Advance(Protocol):
    def __call__(self, amount: float = 1, note: str = "") -> None:
        """Add `amount` to the completed count, and show `note`, such as a loss, beside it."""


def escape_control_characters(text: str) -> str:
    """Return `text` as one line that cannot act on a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def log_message(text: str) -> None:
    """Write one line to stderr."""
    print(escape_control_characters(text), file=sys.stderr, flush=True)


@contextmanager
def track_progress(label: str, total: float | None = None, *, done: float = 0) -> Iterator[Advance]:
    """Yield a function that advances a progress display from `done` towards `total`.

    `done` is the amount that an earlier run completed, and is excluded from the speed estimate.
    """
    if not sys.stderr.isatty():
        yield _ProgressLogger(label, total, done)
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}"),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(escape_control_characters(label), total=total, completed=int(done), note="")

        def advance(amount: float = 1, note: str = "") -> None:
            bar.advance(task, amount)
            if note:
                bar.update(task, note=escape_control_characters(note))

        yield advance


class _ProgressLogger:
    def __init__(self, label: str, total: float | None, done: float) -> None:
        self.label, self.total, self.note = label, total, ""
        self.done = self.initial_done = done
        self.start_time = self.last_log_time = time.monotonic()

    def __call__(self, amount: float = 1, note: str = "") -> None:
        self.done += amount
        self.note = note or self.note
        now = time.monotonic()
        if now - self.last_log_time < LOG_EVERY_SECONDS:
            return
        self.last_log_time = now
        state = f"{self.done:,.0f}"
        if self.total and self.done > self.initial_done:
            seconds_per_unit = (now - self.start_time) / (self.done - self.initial_done)
            time_left = timedelta(seconds=round(seconds_per_unit * max(self.total - self.done, 0)))
            state += f"/{self.total:,.0f} ({self.done / self.total:.0%}), {time_left} left"
        log_message(f"{self.label}: {state}  {self.note}".rstrip())
