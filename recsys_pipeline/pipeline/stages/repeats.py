"""What the rule against repeats removes."""

import numpy as np
import pandas as pd

from recsys_pipeline.models.core.lists import block_size
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import folds, load_fold
from recsys_pipeline.pipeline.results.lists import recommendations
from recsys_pipeline.pipeline.results.trials import load_model, trained_variants
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.pipeline.results.verdict import RepeatFacts, repeats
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
    outside = {variant.id: _lost(context, variant.id, keys) for variant in variants if variant.family == "lists"}
    shares = [lost / max(given, 1) for lost, given in [(removed, removed + kept), *outside.values()]]
    if not any(shares):
        return Output(facts=RepeatFacts())
    sentence = repeats_sentence(removed, kept, outside)
    cure = "If your recommender may show such items again, set split.repeats = true: it can change the winner."
    return Output(facts=RepeatFacts(sentence=sentence), warnings=[f"{sentence} {cure}"] if max(shares) > LARGE else [])


def _lost(context: Context, variant: str, keys: list[str]) -> tuple[int, int]:
    """How many of the catalogue items that a file lists for the folds' queries were had before, and of how many."""
    lost = given = 0
    for key in keys:
        if variant not in context.read(trained_variants, key).facts.trials:
            continue
        fold = load_fold(context, key)
        model = load_model(context, fold, variant)
        for block in next(iter(fold.queries.values())).blocks(block_size(fold.train.n_items)):
            is_listed, seen = np.isfinite(model.score(block)), block.seen.tocoo()
            lost, given = lost + int(is_listed[seen.row, seen.col].sum()), given + int(is_listed.sum())
    return lost, given
