"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file (TOML).", show_default=False)]
StoreOption = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="Where results are kept: a folder or `s3://...`. Default: `.recsys/NAME` beside the study."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
VariantOption = Annotated[str | None, typer.Option(help="Default: `serving.variant`, or else the leader.")]
