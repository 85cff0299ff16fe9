"""The commands by name, and how their errors reach the user."""

import sys
from importlib import import_module
from importlib.util import find_spec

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
    if find_spec(f"{__package__}.{name}"):
        app.command(name)(getattr(import_module(f"{__package__}.{name}"), name))


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
