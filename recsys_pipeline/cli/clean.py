"""`recsys clean`."""

from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument
from recsys_pipeline.errors import UserError


def clean(
    study: StudyArgument,
    store: StoreOption = None,
    history: Annotated[bool, typer.Option("--history", help="Also free earlier and backfilled folds.")] = False,
    erase: Annotated[
        list[str] | None,
        typer.Option(metavar="USER", help="Erase a user who has left the study's files. Implies --history."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say how much would be freed.")] = False,
) -> None:
    """Free the files and cached trials that the study's last run no longer refers to."""
    from recsys_pipeline.cli.output import out
    from recsys_pipeline.pipeline.cleaning import clean_store
    from recsys_pipeline.pipeline.engine.project import Project
    from recsys_pipeline.pipeline.erasure import erase_users

    project = Project(study, store)
    if not project.windows():
        raise UserError(f"{project.store.location} holds no results. Run `recsys run` first, with the same --store.")
    if erase and not dry_run:
        files, size = erase_users(project, erase)
    else:
        files, size = clean_store(project, history or bool(erase), dry_run)
    out.print(f"{'Would free' if dry_run else 'Freed'} {files:,} files, {size / 1e6:,.1f} MB.")
