"""`recsys init`."""

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from recsys_pipeline.errors import UserError, suggest


def init(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A file, folder or glob.", show_default=False)],
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="coveo, kuairand, kuairec, movielens, rectools or retailrocket.")
    ] = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The study to write.")] = Path("study.toml"),
    column: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=NAME", help="State a column, as in item=sku. May be repeated.")
    ] = None,
    header: Annotated[str | None, typer.Option(metavar="A,B,C", help="Names for a file without a header.")] = None,
    time_format: Annotated[str | None, typer.Option(help="As strptime has it, such as %d/%m/%Y.")] = None,
) -> None:
    """Look at a log, write a commented study for it, and say what was guessed."""
    from recsys_pipeline.api.drafting import draft_study
    from recsys_pipeline.cli.output import err, out
    from recsys_pipeline.logs.guessing import NAMES
    from recsys_pipeline.store.store import Store

    if output.exists():
        raise UserError(f"{output} exists, and is left as it is. Pass --output with another name.")
    columns = {role: name for role, _, name in (own.partition("=") for own in column or [])}
    for role in set(columns) - set(NAMES):
        raise UserError(f"--column takes ROLE=NAME, and '{role}' is no role. {suggest(role, NAMES)}")
    stated = {"preset": preset, "header": header and header.split(","), "columns": columns, "time_format": time_format}
    with tempfile.TemporaryDirectory() as scratch:
        draft = draft_study(log, output, {key: own for key, own in stated.items() if own}, Store(Path(scratch)))
    output.write_text(draft.text(), encoding="utf-8")
    for guess in draft.guesses.values():
        err.print(f"- {guess}")
    out.print(f"Wrote {output}. Next: {shlex.join(['recsys', 'run', str(output)])}", soft_wrap=True)
