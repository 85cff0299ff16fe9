"""Fitted recommenders, and their lists."""

from typing import Any

import safetensors.numpy
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.metrics.engine import in_threads
from recsys_pipeline.models.base import Recommender
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.stage import Output, stage
from recsys_pipeline.pipeline.stages.fold_tasks import list_task
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.search import kept_variants, load_variants
from recsys_pipeline.pipeline.stored_lists import StoredLists
from recsys_pipeline.pipeline.tasks import TrialFacts, trials_output
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.sweep.tasks import read_lists
from recsys_pipeline.sweep.validity import list_faults

CHECKS = {"valid_lists": "Lists hold catalogue items, each once, with no gap and none that the rules exclude."}


class ListFacts(BaseModel):
    lists: dict[str, str]  # each variant's file


@stage("fold", "models")
def trained_variants(context: Context, key: str) -> Output[TrialFacts]:
    """Every recommender, fitted on the fold's training events. Trials run in parallel and are cached one by one.

    A variant that fails, or would not fit in memory, is listed with its reason in `trials`, and the rest go on.
    """
    trials = context.sweep(list_task(context, key), kept_variants(context), f"Training {key}")
    return trials_output(key, trials)


@stage("fold", "models", checks=CHECKS)
def recommendations(context: Context, key: str) -> Output[ListFacts]:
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


def load_lists(context: Context, fold: Fold) -> StoredLists:
    """A fold's checked lists."""
    return StoredLists(context, fold, context.read(recommendations, fold.window.fold).facts.lists)


def load_model(context: Context, fold: Fold, variant: str) -> Recommender[Any]:
    """A fitted recommender: loaded where its family stores arrays, and otherwise rebuilt from the fold."""
    trained = context.read(trained_variants, fold.window.fold)
    if variant not in (fitted := trained.facts.trials):
        raise UserError(f"no variant '{variant}' was fitted on {trained.key}. {suggest(variant, fitted)}")
    blob = trained.blobs.get(variant)
    model = next(known for known in load_variants(context, "recommender") if known.id == variant).model()
    assert isinstance(model, Recommender)
    with threadpool_limits(model.threads):
        model.restore(fold.train, safetensors.numpy.load_file(context.path(blob)) if blob else {})
    return model
