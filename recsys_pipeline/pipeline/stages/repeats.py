"""What the rule against repeats removes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from recsys_pipeline.models.families.outside_lists import OutsideLists
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import folds, load_fold
from recsys_pipeline.pipeline.results.lists import recommendations
from recsys_pipeline.pipeline.results.trials import trained_variants
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.pipeline.results.verdict import RepeatFacts, repeats
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.wording.sentences import repeats_sentence

LARGE = 0.2


@stage(repeats, "verdict", inputs=[recommendations])
def build_repeats(context: Context, key: str) -> Output[RepeatFacts]:
    """How many targets of the validation folds, and items of outside lists, are left out as had before."""
    keys = context.folds_with(trained_variants, "validation")
    variants = load_variants(context, "recommender")
    if not keys or not variants:
        return Output(facts=RepeatFacts())
    counts = pd.concat([context.read(folds, fold).table("folds").to_pandas() for fold in keys])
    removed, kept = int(np.sum(counts.get("repeat_targets", 0))), int(counts.targets.sum())
    outside = _lost(context, [one for one in variants if one.family == "lists" and not one.is_derived], keys)
    shares = [lost / max(given, 1) for lost, given in [(removed, removed + kept), *outside.values()]]
    if not any(shares):
        return Output(facts=RepeatFacts())
    sentence = repeats_sentence(removed, kept, outside)
    cure = "If your recommender may show such items again, set split.repeats = true: it can change the winner."
    return Output(facts=RepeatFacts(sentence=sentence), warnings=[f"{sentence} {cure}"] if max(shares) > LARGE else [])


def _lost(context: Context, outside: Sequence[Variant], keys: Sequence[str]) -> dict[str, tuple[int, int]]:
    """How many of the catalogue items that each lists for the folds' queries were had before, and of how many."""
    lost, given = Counter[str](), Counter[str]()
    for key in keys if outside else ():
        fold, fitted = load_fold(context, key), context.read(trained_variants, key).facts.trials
        queries = next(iter(fold.queries.values()))
        seen = queries.seen.copy()
        seen.data[:] = 1
        for variant in outside:
            if variant.id in fitted:
                model = variant.model()
                assert isinstance(model, OutsideLists)
                model.fit(fold.train)
                listed = model.score(queries)
                lost[variant.id] += int(listed.multiply(seen).count_nonzero())
                given[variant.id] += listed.nnz
    return {variant.id: (lost[variant.id], given[variant.id]) for variant in outside}
