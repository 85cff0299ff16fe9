"""`recsys align`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from recsys_pipeline.cli.options import JsonOption
from recsys_pipeline.errors import UserError


class Method(StrEnum):
    RANKS = "ranks"
    PREDICTED = "predicted"


def align(
    offline: Annotated[str, typer.Option(metavar="FILE", help="A metrics table: variant, metric, k, iqr_coef, value.")],
    online: Annotated[
        str, typer.Option(metavar="FILE", help="A/B results, with the usual columns of a study's online file.")
    ],
    method: Annotated[Method, typer.Option(help="How the choice is made.")] = Method.RANKS,
    converged_share: Annotated[
        float, typer.Option(min=0, max=1, help="Leave out variants under this share of the best precision.")
    ] = 0.5,
    metric: Annotated[
        list[str] | None, typer.Option(help="Try this metric of a study's table too, such as f1. Repeat it for more.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Choose the offline objective that agrees best with online results, and say whether that could be luck."""
    from recsys_pipeline.api.readout import experiments_in_file
    from recsys_pipeline.cli.output import out, warn
    from recsys_pipeline.verdict import alignment
    from recsys_pipeline.verdict.offline_file import read_offline
    from recsys_pipeline.verdict.wording.sentences import alignment_sentences

    values, results = read_offline(offline, metric or ()), experiments_in_file(online)
    for note in results.notes:
        warn(note)
    try:
        found = alignment.align(values, results.experiments, method.value, converged_share).summary
    except UserError as error:
        raise UserError(f"{online}: {error}") from None
    out.print(json.dumps(found.model_dump()) if as_json else "\n".join(alignment_sentences(found)), soft_wrap=True)
