"""Lists for all users, from variants that are fitted on the whole log."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from recsys_pipeline.models.user_models import users_code
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.latest import Latest, variants_to_launch
from recsys_pipeline.serving.fitted import LISTS, SIMILAR
from recsys_pipeline.study.launch import Export
from recsys_pipeline.sweep.variants import Variant


@stage("study", "serving", on_request=lambda study: study.export is None)
def export(context: Context, key: str) -> Output[NoFacts]:
    """The shortlist, fitted on every event up to the log's end, with a list for every user."""
    settings = context.study.export or Export()
    variants, warnings = variants_to_launch(context, settings.variants)
    latest, output = Latest(context), Output[NoFacts](warnings=warnings)
    for name, similar in [("export", False), *([("similar_items", True)] if settings.similar else [])]:
        tables = exported_rows(context, latest, variants, settings.k, similar, output.warnings)
        batches = (batch for table in tables for batch in table.to_batches())
        rows = pa.RecordBatchReader.from_batches(SIMILAR if similar else LISTS, batches)
        output.tables[name] = [context.write(name, rows)]
    return output


def exported_rows(
    context: Context, latest: Latest, variants: Sequence[Variant], k: int, similar: bool, warnings: list[str]
) -> Iterator[pa.Table]:
    """One variant after another, a few users or items at a time. What it finds amiss is added to `warnings`."""
    user_ids, items = latest.user_ids, np.arange(latest.fold.train.n_items)
    total, owners = (len(items), "items") if similar else (len(user_ids), "users")
    for variant in variants:
        fitted, listed, personal = latest.fitted(variant), 0, 0
        with users_code(variant.id):
            for rows in fitted.similar(items, k) if similar else fitted.lists(user_ids, k):
                is_first = rows["rank"].to_numpy() == 1
                listed += int(is_first.sum())
                personal += int(is_first.sum() if similar else (is_first & ~rows["fallback"].to_numpy()).sum())
                context.progress(f"Listing {variant.id}", listed, total)
                yield rows
        context.progress(f"Listing {variant.id}", total, total)
        if listed < total:
            cause = "the model knows too little of them" if similar else "no item is left that they may be shown"
            warnings.append(f"{variant.id}: {total - listed:,} of {total:,} {owners} have no list, since {cause}.")
        if 2 * personal < listed:
            warnings.append(f"{variant.id}: {listed - personal:,} of {total:,} users get only the popularity fallback.")
