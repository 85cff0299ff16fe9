"""Lists for all users, from variants that are fitted on the whole log."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.latest import Latest
from recsys_pipeline.pipeline.results.tested import note_export
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.pipeline.results.verdict import verdict
from recsys_pipeline.serving.fitted import schema_of
from recsys_pipeline.sweep.variants import Variant, variant_id

export = Asset("export", "study", NoFacts)


MADE_ELSEWHERE = "lists"  # the family that has nothing to fit


def variants_to_launch(context: Context, names: Sequence[str]) -> tuple[list[Variant], list[str]]:
    """The named variants or else the shortlist's, and a warning for each of those that cannot be fitted here."""
    known = load_variants(context, "recommender")
    if not known:
        raise UserError(f"{context.study_path}: only recommenders make lists, and it has none. Add [[models]].")
    decided = None if names else context.find(verdict)
    if not (wanted := names or (decided and decided.table("shortlist")["variant"].to_pylist())):
        raise UserError(f"{context.store_location} holds no shortlist. Run `recsys run` first, or name a --variant.")
    by_id = {variant.id: variant for variant in known}
    chosen = [by_id[found] for found in dict.fromkeys(variant_id(name, known) for name in wanted)]
    fittable = [variant for variant in chosen if variant.family != MADE_ELSEWHERE]
    warnings = [
        f"{variant.id} is a file of lists that were made elsewhere, so it cannot be fitted on the whole log."
        for variant in chosen
        if variant not in fittable
    ]
    if warnings and (names or not fittable):
        raise UserError(f"{warnings[0]} Name another --variant.")
    return fittable, warnings


def exported_rows(
    context: Context, latest: Latest, variants: Sequence[Variant], k: int, similar: bool, warnings: list[str]
) -> Iterator[pa.Table]:
    """One variant after another, a few users or items at a time. What it finds amiss is added to `warnings`."""
    total, owners = (latest.fold.train.n_items, "items") if similar else (len(latest.user_ids), "users")
    has_fallback = "fallback" in schema_of(context.study.split, similar).names
    for variant in variants:
        listed = personal = 0
        for rows in latest.exported(variant, k, similar, warnings):
            is_first = rows["rank"].to_numpy() == 1
            listed += int(is_first.sum())
            personal += int((is_first & ~(rows["fallback"].to_numpy() if has_fallback else np.False_)).sum())
            context.progress(f"Writing {variant.id}", listed, total)
            yield rows
        context.progress(f"Writing {variant.id}", total, total)
        if listed < total:
            cause = "no item is left that may be listed" if has_fallback else "the model knows too little of them"
            warnings.append(f"{variant.id}: {total - listed:,} of {total:,} {owners} have no list, since {cause}.")
        if 2 * personal < listed:
            warnings.append(
                f"{variant.id}: {listed - personal:,} of {total:,} {owners} get only the popularity fallback."
            )
    if similar == context.study.split.is_item_page:  # these are the lists that were evaluated
        note_export(context, variants)
