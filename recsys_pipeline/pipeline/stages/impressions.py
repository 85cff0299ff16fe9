"""The views that judge lists by impressions."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import safetensors.numpy

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.off_policy import confuses_items_with_positions, estimate, estimate_rows, trust_warnings
from recsys_pipeline.metrics.reward import RewardModel
from recsys_pipeline.metrics.visibility import Visibility
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import folds, load_fold
from recsys_pipeline.pipeline.results.impressions import EstimateFacts, impression_metrics
from recsys_pipeline.pipeline.results.lists import load_lists, recommendations
from recsys_pipeline.pipeline.results.seal import seal
from recsys_pipeline.pipeline.results.sources import (
    exposure_files,
    exposures_sql,
    impression_files,
    raw_events,
    sessions,
)
from recsys_pipeline.pipeline.results.trials import trained_variants
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.relevance import weight_sql
from recsys_pipeline.splits.shown import cut_shown
from recsys_pipeline.sql import Connection, connect, identifier, parquet, scalar
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.study.impressions import Impressions
from recsys_pipeline.sweep.grids import has_ranges

CHECKS = {"impressions_kept_apart": "Neither the fold nor any recommender has read an impression file."}


@stage(
    impression_metrics, "evaluation", inputs=[recommendations, seal, impression_files, exposure_files], checks=CHECKS
)
def build_impression_metrics(context: Context, key: str) -> Output[EstimateFacts]:
    """Each variant's rate of positives had its top k been shown: the views ips, snips, direct and dr of `metrics`."""
    study, fold = context.study, load_fold(context, key)
    lists, evaluation = load_lists(context, fold), study.evaluation
    output = Output(facts=EstimateFacts(), checks=[_check_kept_apart(context, key)])
    if not lists.variants:
        return output
    with connect() as db:
        shown = cut_shown(db, fold) if define_shown(db, context, fold.window) else None
    if shown is None or not (shown.query >= 0).any():
        if study.impressions.are_given:  # an experiment covers only some weeks
            output.warnings.append(
                "No impression of the test window belongs to a query. Check their times and user ids."
            )
        return output
    if shown.reward.all() or not shown.reward.any():
        output.warnings.append(
            f"{'All' if shown.reward.any() else 'None'} of the impressions are positives, so they can judge no list. "
            "They must hold both what was clicked and what was ignored: check impressions.columns.value."
        )
        return output
    tops = np.full((len(lists.variants), len(shown.query_user), max(evaluation.all_k)), -1, np.int32)
    for top, variant in zip(tops, lists.variants, strict=True):
        listed = lists.read(variant, "logged")[:, : top.shape[1]]
        top[:, : listed.shape[1]] = listed
    visibility = Visibility.fit(shown)
    model = RewardModel(shown, visibility.of_impression, evaluation.sample_seed)
    found = estimate(shown, tops, evaluation.all_k, model, visibility, study.impressions.min_propensity)
    k = evaluation.stated_objective.k
    if confuses_items_with_positions(found, k):
        output.warnings.append(
            "The impressions can judge no list: items keep to their own positions, so a good item cannot be told from "
            "a good position. Shuffle the positions for some visitors. If all positions are seen alike, remove "
            "impressions.columns.position."
        )
        return output
    output.tables["metrics"] = estimate_rows(found, lists.variants, key)
    output.tables["impression_support"] = pd.concat(
        pd.DataFrame({"fold": key, "variant": lists.variants, "k": cutoff, **support._asdict()})
        for cutoff, support in found.support.items()
    )
    sums = safetensors.numpy.save({name: part.astype(np.float32) for name, part in found.sums[k]._asdict().items()})
    output.blobs["sums"] = context.write_bytes("estimates", sums, ".safetensors")
    has_propensities = not np.isnan(shown.propensity).all()
    output.facts = EstimateFacts(
        variants=lists.variants, k=k, positives=int(shown.reward.sum()), has_propensities=has_propensities
    )
    output.warnings += [*trust_warnings(found, k, has_propensities), *_unheeded(context)]
    return output


def define_shown(db: Connection, context: Context, window: Window) -> bool:
    """The view that `cut_shown` reads. False where no impression precedes the window's end."""
    assert window.end
    study, end = context.study, window.end.date().isoformat()
    weeks = context.partitions_before(end, None)
    events = parquet([path for week in weeks for path in context.read(sessions, week).paths("events")])
    db.execute(f"CREATE VIEW log AS SELECT *, {weight_sql(study.relevance)} > 0 AS is_positive FROM {events}")
    if experiments := study.shown_in_experiments:
        if not (tables := [found for experiment in experiments if (found := exposures_sql(context, experiment))]):
            return False
        rows = " UNION ALL ".join(f"SELECT time, user_id, item_id, position FROM {table}" for table in tables)
        db.execute(f"CREATE VIEW given AS SELECT *, NULL::DOUBLE AS value, NULL::DOUBLE AS propensity FROM ({rows})")
        _credit_clicks(db, study.log.session_gap)
        return True
    if not (columns := study.impressions.columns):
        unlogged = "NULL::DOUBLE AS position, NULL::DOUBLE AS propensity"
        db.execute(f"CREATE VIEW shown AS SELECT time, user_id, item_id, is_positive AS reward, {unlogged} FROM log")
        return True
    stored = context.read(impression_files)
    if not (paths := [path for week in stored.facts.weeks if week < end for path in stored.paths(f"_{week}")]):
        return False
    owners = "SELECT NULL::TEXT AS session_id, NULL::TEXT AS owner"
    if not columns.user and study.log.columns.user and study.log.columns.session:
        raw = parquet([path for week in weeks for path in context.read(raw_events, week).paths("raw_events")])
        owners = f"SELECT session_id, min(user_id) AS owner FROM {raw} GROUP BY session_id"
    position, propensity = (
        identifier(f"extra_{name}") if name else "NULL" for name in (columns.position, columns.propensity)
    )
    db.execute(f"""
        CREATE VIEW given AS
        SELECT time, coalesce(user_id, owner, session_id) AS user_id, item_id, value,
            TRY_CAST({position} AS DOUBLE) AS position, TRY_CAST({propensity} AS DOUBLE) AS propensity
        FROM {parquet(paths)} LEFT JOIN ({owners}) USING (session_id)""")
    _check_numbers(db, study.impressions)
    if columns.value:
        db.execute("CREATE VIEW shown AS SELECT * EXCLUDE (value), coalesce(value > 0, false) AS reward FROM given")
    else:
        _credit_clicks(db, study.log.session_gap)
    return True


def _credit_clicks(db: Connection, within: timedelta) -> None:
    """The view `shown`, from `given`. A positive soon after is credited to the last impression before it."""
    db.execute(f"""
        CREATE VIEW clicked AS
        SELECT given.user_id, given.item_id, given.time, count(*) AS clicks FROM (FROM log WHERE is_positive) liked
        ASOF JOIN given ON liked.user_id = given.user_id AND liked.item_id = given.item_id AND liked.time >= given.time
        WHERE liked.time <= given.time + to_microseconds({within // timedelta(microseconds=1)})
        GROUP BY ALL;
        CREATE VIEW shown AS SELECT * EXCLUDE (value, clicks),
            coalesce(clicks, 0) >= row_number() OVER (PARTITION BY user_id, item_id, time ORDER BY position, propensity)
                AS reward
        FROM given LEFT JOIN clicked USING (user_id, item_id, time)""")


def _check_numbers(db: Connection, impressions: Impressions) -> None:
    assert impressions.columns
    rules = {
        "propensity": ("propensity > 0 AND propensity <= 1", "a chance above 0 and at most 1"),
        "position": ("isfinite(position)", "a number"),
    }
    for role, (condition, wanted) in rules.items():
        column = getattr(impressions.columns, role)
        if column and (wrong := scalar(db, f"SELECT count(*) FROM given WHERE NOT coalesce({condition}, false)")):
            raise UserError(
                f"{(*impressions.path, '[impressions]')[0]}: in {wrong:,} rows the {role} '{column}' is not {wanted}. "
                "Mend them, leave "
                f"them out with `where`, or remove impressions.columns.{role}."
            )


def _check_kept_apart(context: Context, fold: str) -> Check:
    """A stage can read nothing but through its context, and its manifest lists all that it has read."""
    sources = [json.dumps(list(context.study.impressions.path)), f'"stored_part", "{impression_files.name}"']
    sources = sources if context.study.impressions.path else sources[1:]
    sources.append(f'"stored_part", "{exposure_files.name}"')
    readers = [
        reader.name
        for reader in (folds, trained_variants, recommendations)
        for question in context.stored_part(reader.name, fold, "reads", None)
        if any(source in question for source in sources)
    ]
    message = f"{readers[0]} has read impressions." if readers else "Impressions have reached the reward model alone."
    return Check(name="impressions_kept_apart", passed=not readers, message=message)


def _unheeded(context: Context) -> list[str]:
    study, warnings = context.study, []
    if study.evaluation.stated_objective.is_of_impressions and any(map(has_ranges, study.models)):
        warnings.append("A search cannot use the objective's view, so it maximised precision on the full test.")
    if study.impressions.from_log and study.rankers:
        warnings.append("Rankers train on the rows that were shown and ignored, so those still count as seen items.")
    return warnings
