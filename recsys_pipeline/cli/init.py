"""`recsys init`."""

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from recsys_pipeline.cli import file_options as files
from recsys_pipeline.errors import UserError, suggest

PURPOSES = ("user", "item-page")


def init(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A file, folder or glob.", show_default=False)],
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="coveo, kuairand, kuairec, movielens, rectools or retailrocket.")
    ] = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The study to write.")] = Path("study.toml"),
    purpose: Annotated[
        str, typer.Option("--for", metavar="PLACE", help="user, or item-page: similar items and bought together.")
    ] = "user",
    time_format: Annotated[str | None, typer.Option(help="As strptime has it, such as %d/%m/%Y.")] = None,
    column: files.ColumnOption = None,
    header: files.HeaderOption = None,
    file_format: files.FormatOption = None,
    sheet: files.SheetOption = None,
    delimiter: files.DelimiterOption = None,
    encoding: files.EncodingOption = None,
    quote: files.QuoteOption = None,
    escape: files.EscapeOption = None,
    multiline: files.MultilineOption = None,
    unnest: files.UnnestOption = None,
    separator: files.SeparatorOption = None,
    missing: files.MissingOption = None,
    where: files.WhereOption = None,
) -> None:
    """Look at a log, write a commented study for it, and say what was guessed."""
    from recsys_pipeline.api.drafting import draft_study
    from recsys_pipeline.cli.output import err, out
    from recsys_pipeline.store.store import Store
    from recsys_pipeline.study.sources import EventColumns

    if output.exists():
        raise UserError(f"{output} exists, and is left as it is. Pass --output with another name.")
    if purpose not in PURPOSES:
        raise UserError(f"--for takes {' or '.join(PURPOSES)}, and not '{purpose}'.")
    stated = {key: value for key, value in (("preset", preset), ("time_format", time_format)) if value}
    stated |= files.file_keys(
        {"column": column, "header": header, "format": file_format, "delimiter": delimiter, "encoding": encoding}
        | {"quote": quote, "escape": escape, "multiline": multiline, "unnest": unnest, "separator": separator}
        | {"missing": missing, "where": where, "sheet": sheet}
    )
    roles = EventColumns.model_fields
    if unknown := sorted(set(stated.get("columns", ())) - set(roles)):
        raise UserError(f"--column takes ROLE=NAME, and '{unknown[0]}' is no role. {suggest(unknown[0], roles)}")
    with tempfile.TemporaryDirectory() as scratch:
        draft = draft_study(log, output, stated, Store(Path(scratch)), for_item_pages=purpose == "item-page")
    output.write_text(draft.text(), encoding="utf-8")
    for guess in draft.guesses.values():
        err.print(f"- {guess}")
    out.print(f"Wrote {output}. Next: {shlex.join(['recsys', 'run', str(output)])}", soft_wrap=True)
