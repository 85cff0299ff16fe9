"""The commands by name, and how their errors reach the user."""

import sys
from importlib import import_module

import typer

from recsys_pipeline.errors import UserError

app = typer.Typer(
    help="Offline evaluation of recommenders that says what to A/B test, and how sure that is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for name in ("demo", "init", "run", "ui", "query", "evaluate", "align", "freeze", "serve", "replay", "clean"):
    app.command(name)(getattr(import_module(f"{__package__}.{name}"), name))


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        if not (cause := _system_failure(error)):
            raise
        print(f"error: {cause}. Nothing is half-written: mend that, and run again to carry on.", file=sys.stderr)
        sys.exit(2 if isinstance(error, FileNotFoundError | PermissionError) else 1)


def _system_failure(error: BaseException | None) -> str | None:
    """A full disk or a missing permission, which Arrow, DuckDB and SQLite each report in their own way."""
    while error:
        if isinstance(error, OSError) or type(error).__name__ in ("IOException", "OperationalError"):
            return str(error).splitlines()[0]
        error = error.__cause__
    return None
