"""The commands by name, and how their errors reach the user."""

import sys

import typer

from recsys_pipeline.cli import demo, query, run, ui
from recsys_pipeline.errors import UserError

app = typer.Typer(
    help="Offline evaluation of recommenders that says what to A/B test, and how sure that is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
app.command()(demo.demo)
app.command()(run.run)
app.command()(query.query)
app.command()(ui.ui)


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
