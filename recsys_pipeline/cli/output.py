"""Results go to stdout, and all else to stderr."""

import csv
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

    from recsys_pipeline.pipeline.engine import project

SCREEN_ROWS = 100
LINE_SECONDS = 15

out = Console(markup=False, highlight=False, emoji=False)
_piped = Console(markup=False, highlight=False, emoji=False, width=1000)  # a log file should not fold a variant's name
err = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def warn(message: str) -> None:
    err.print(f"warning: {message}", style="yellow")


def print_rows(rows: "pa.RecordBatchReader") -> None:
    """A table on a terminal, and CSV when piped."""
    if sys.stdout.isatty():
        table = rows.read_all()
        show_table(table.slice(0, SCREEN_ROWS))
        if table.num_rows > SCREEN_ROWS:
            err.print(f"The first {SCREEN_ROWS} of {table.num_rows:,} rows. Pipe the command to get them all as CSV.")
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(rows.schema.names)
    for batch in rows:
        writer.writerows(zip(*(column.to_pylist() for column in batch.columns), strict=True))


def show_table(rows: "pa.Table", title: str | None = None) -> None:
    if title:
        out.print(title, style="bold", soft_wrap=True)
    table = Table(box=None, header_style="dim", pad_edge=False)
    for name in rows.column_names:
        table.add_column(name, overflow="fold")
    for values in zip(*(column.to_pylist() for column in rows.columns), strict=True):
        table.add_row(*("" if v is None else f"{v:.5g}" if isinstance(v, float) else str(v) for v in values))
    (out if out.is_terminal else _piped).print(table)


@contextmanager
def progress_bars() -> Iterator["project.Progress"]:
    """Bars on a terminal, and otherwise lines, so that a scheduled run's log shows that it is alive."""
    if not err.is_terminal:
        yield _progress_lines()
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=err, refresh_per_second=4, redirect_stdout=False) as bars:

        def advance(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label, total=total)
            bars.update(tasks[label], completed=done, total=total)

        yield advance


def _progress_lines() -> "project.Progress":
    printed: dict[str, tuple[float, int]] = {}  # by label, when its last line was, and how much was done

    def advance(label: str, done: int, total: int) -> None:
        when, shown = printed.get(label, (-math.inf, -1))
        if done != shown and (done == total or time.monotonic() - when >= LINE_SECONDS):
            printed[label] = time.monotonic(), done
            err.print(f"{time.strftime('%H:%M:%S')} {label}: {done} of {total}")

    return advance
