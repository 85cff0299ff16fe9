"""Fitted recommenders, and their lists."""

from functools import partial
from pathlib import PurePath

from recsys_pipeline.metrics.engine import in_threads
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.fitting import fit_sizes, list_task
from recsys_pipeline.pipeline.results.folds import folds, load_fold
from recsys_pipeline.pipeline.results.lists import ListFacts, recommendations
from recsys_pipeline.pipeline.results.trials import (
    FITTING_CHECKS,
    TrialFacts,
    trained_variants,
    trials_output,
    undeclared_files,
)
from recsys_pipeline.pipeline.results.variants import kept_variants, search, variants
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.sweep.tasks import read_lists
from recsys_pipeline.sweep.validity import list_faults
from recsys_pipeline.verdict.wording.phrases import listing

CHECKS = {"valid_lists": "Lists hold catalogue items, each once, with no gap and none that the rules exclude."}


@stage(
    trained_variants,
    "models",
    inputs=[folds, variants, search],
    checks=FITTING_CHECKS,
    only_warns=True,
    fits=partial(fit_sizes, "recommender", list_task),
)
def build_trained_variants(context: Context, key: str) -> Output[TrialFacts]:
    """Every recommender, fitted on the fold's training events. Trials run in parallel and are cached one by one.

    A variant that fails, or would not fit in memory, is listed with its reason in `trials`, and the rest go on.
    """
    trials = context.sweep(list_task(context, key), kept_variants(context), f"Training {key}")
    output = trials_output(key, trials)
    if (undeclared := undeclared_files(trials)) and (context.study.experiments or context.study.online):
        output.warnings.append(
            f"A model of yours reads {listing([PurePath(path).name for path in undeclared], 3)}. A change there refits "
            "it, but an online result would still count as that model's. Add it to the entry's `files`."
        )
    return output


@stage(recommendations, "models", inputs=[trained_variants], checks=CHECKS)
def build_recommendations(context: Context, key: str) -> Output[ListFacts]:
    """Each variant's ranked list for every query, known or not."""
    fold, trained = load_fold(context, key), context.read(trained_variants, key)
    files = dict(zip(trained.facts.trials, trained.files("_recommendations"), strict=True))
    pools, item_ids = fold.queries, fold.train.item_ids

    def faults_of(variant: str) -> list[str]:
        path = context.path(files[variant])
        return [
            f"{variant}: {count:,} {fault}"
            for pool, queries in pools.items()
            for fault, count in list_faults(read_lists(path, pool, queries.ids, item_ids), queries).items()
        ]

    faults = [fault for found in in_threads(faults_of, files) for fault in found]
    message = "; ".join(faults[:5]) or f"The lists of all {len(files)} variants are valid."
    return Output(
        {"recommendations": list(files.values())},
        ListFacts(lists={variant: file.name for variant, file in files.items()}),
        checks=[Check(name="valid_lists", passed=not faults, message=message, figures={"faults": len(faults)})],
    )
