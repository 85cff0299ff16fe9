"""Which folds were ever scored. A holdout that was cannot be sealed in good faith."""

from recsys_pipeline.pipeline.context import Context

SCORED = "_scored"


def note_scored(context: Context, fold: str) -> None:
    context.update_record(SCORED, fold, lambda record: record)
