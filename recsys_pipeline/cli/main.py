"""The commands by name, and how their errors reach the user."""

import atexit
import gc
import io
import sys
from importlib import import_module

import typer

from recsys_pipeline.errors import UserError

INTERRUPTED = 130  # as a shell reports it

app = typer.Typer(
    help="Offline evaluation of recommenders that says what to A/B test, and how sure that is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for name in ("demo", "init", "run", "ui", "query", "evaluate", "align", "freeze", "export", "serve", "replay", "clean"):
    app.command(name)(getattr(import_module(f"{__package__}.{name}"), name))


def main() -> None:
    # The libraries make a million objects that live to the end, and looking through them took a sixth of a small run.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Piped results are files, which must hold every id whatever the locale. A terminal gets what it can show.
        sys.stdout.reconfigure(encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except BaseException as error:
        if _is_interrupt(error):
            print("Interrupted. Nothing is half-written: run again to carry on.", file=sys.stderr)
            sys.exit(INTERRUPTED)
        if not (cause := _system_failure(error)):
            raise
        print(f"error: {cause}. Nothing is half-written: mend that, and run again to carry on.", file=sys.stderr)
        sys.exit(2 if isinstance(error, FileNotFoundError | PermissionError) else 1)


def _chain(error: BaseException | None, with_context: bool = False) -> list[BaseException]:
    """The error and its causes, once each: Dagster raises a step's error again, which makes it its own cause."""
    chain: list[BaseException] = []
    while error and error not in chain:
        chain.append(error)
        error = error.__cause__ or (error.__context__ if with_context else None)
    return chain


def _is_interrupt(error: BaseException) -> bool:
    """Ctrl-C, which Typer, Dagster and DuckDB each turn into an error of their own."""
    return any(
        isinstance(cause, KeyboardInterrupt) or type(cause).__name__ == "DagsterExecutionInterruptedError"
        for cause in _chain(error, with_context=True)
    )


def _system_failure(error: BaseException) -> str | None:
    """A full disk or a missing permission, which Arrow, DuckDB and SQLite each report in their own way."""
    for cause in _chain(error):
        if isinstance(cause, OSError) or type(cause).__name__ in ("IOException", "OperationalError"):
            return str(cause).splitlines()[0]
    return None
