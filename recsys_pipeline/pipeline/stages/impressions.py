"""Impressions: their files, and the views that judge lists by them."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.off_policy import Sums, estimate, estimate_rows, trust_warnings
from recsys_pipeline.metrics.reward import RewardModel
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.parsing import LogFacts, add_row_counts, check_rejected, parse_log
from recsys_pipeline.pipeline.stage import Output, stage
from recsys_pipeline.pipeline.stages.folds import folds, load_fold
from recsys_pipeline.pipeline.stages.recommenders import load_lists, recommendations, trained_variants
from recsys_pipeline.pipeline.stages.sources import REJECTED_CHECK
from recsys_pipeline.pipeline.stages.weeks import raw_events, sessions
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.relevance import weight_sql
from recsys_pipeline.splits.shown import cut_shown
from recsys_pipeline.sql import Connection, connect, identifier, parquet, scalar
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.study.impressions import Impressions
from recsys_pipeline.study.sources import EventColumns, Log, Source
from recsys_pipeline.sweep.variants import has_ranges

CHECKS = {"impressions_kept_apart": "Neither the fold nor any recommender has read an impression file."}


class EstimateFacts(BaseModel):
    variants: list[str] = []  # in the order of the sums' rows. None where the window has no usable impressions.
    k: int = 0  # of the stored sums
    positives: int = 0  # that the reward model learnt from
    has_propensities: bool = False


@stage("study", "logs", checks=REJECTED_CHECK, applies=lambda study: study.impressions.is_located)
def impression_files(context: Context, key: str) -> Output[LogFacts]:
    """What the old system showed, parsed and cut into weeks. No fold and no model lies downstream of it."""
    facts, tables, counts = parse_log(context, _as_log(context.study.impressions, context.study.log))
    files = [file for week in facts.weeks for file in tables[f"_{week}"]]
    output = Output({**tables, "impressions": files}, facts)
    add_row_counts(output, "impressions", counts)
    check_rejected(context, output, tables["rejected"], sum(file.rows for file in files))
    return output


def _as_log(impressions: Impressions, log: Log) -> Log:
    """They are read as a log is, in its time zone and between its dates."""
    assert impressions.columns
    roles = impressions.columns.model_dump()
    numbers = [column for role in ("position", "propensity") if (column := roles.pop(role))]
    keys = {name: getattr(impressions, name) for name in Source.model_fields}
    keys |= {"columns": EventColumns(**roles), "extra": tuple(dict.fromkeys([*impressions.extra, *numbers]))}
    return log.model_copy(update=keys | {"events": {}, "time_format": impressions.time_format or log.time_format})


@stage("fold", "evaluation", checks=CHECKS, applies=lambda study: study.impressions.are_given)
def impression_metrics(context: Context, key: str) -> Output[EstimateFacts]:
    """Each variant's rate of positives had its top k been shown: the views ips, snips, direct and dr of `metrics`."""
    study, fold = context.study, load_fold(context, key)
    lists, evaluation = load_lists(context, fold), study.evaluation
    output = Output(facts=EstimateFacts(), checks=[_check_kept_apart(context, key)])
    if not lists.variants:
        return output
    with connect() as db:
        shown = cut_shown(db, fold) if define_shown(db, context, fold.window) else None
    if shown is None or not (shown.query >= 0).any():
        output.warnings.append("No impression of the test window belongs to a query. Check their times and user ids.")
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
    model = RewardModel(shown, evaluation.sample_seed)
    found = estimate(shown, tops, evaluation.all_k, model, study.impressions.min_propensity)
    k = evaluation.stated_objective.k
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


def load_sums(context: Context, fold: str, variants: list[str]) -> Sums:
    """Of these variants, at the k of the study's stated objective."""
    stored = context.find(impression_metrics, fold)
    if not (stored and stored.facts.variants):
        raise UserError(
            f"{context.study_path}: the objective's view needs impressions in the fold {fold}, which has none to use. "
            "Give impressions for that week, or choose other folds or another view."
        )
    arrays = safetensors.numpy.load_file(context.path(stored.blobs["sums"]))
    rows = pd.Index(stored.facts.variants).get_indexer(variants)
    return Sums(**{name: (part[rows] if part.ndim == 2 else part).astype(float) for name, part in arrays.items()})


def define_shown(db: Connection, context: Context, window: Window) -> bool:
    """The view that `cut_shown` reads. False where no impression precedes the window's end."""
    assert window.end
    study, end = context.study, window.end.date().isoformat()
    weeks = context.partitions_before(end, None)
    events = parquet([path for week in weeks for path in context.read(sessions, week).paths("events")])
    db.execute(f"CREATE VIEW log AS SELECT *, {weight_sql(study.relevance)} > 0 AS is_positive FROM {events}")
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
        return True
    # A positive soon after is credited to the last impression before it.
    db.execute(f"""
        CREATE VIEW clicked AS
        SELECT given.user_id, given.item_id, given.time, count(*) AS clicks FROM (FROM log WHERE is_positive) liked
        ASOF JOIN given ON liked.user_id = given.user_id AND liked.item_id = given.item_id AND liked.time >= given.time
        WHERE liked.time <= given.time + to_microseconds({study.log.session_gap // timedelta(microseconds=1)})
        GROUP BY ALL;
        CREATE VIEW shown AS SELECT * EXCLUDE (value, clicks),
            coalesce(clicks, 0) >= row_number() OVER (PARTITION BY user_id, item_id, time ORDER BY position, propensity)
                AS reward
        FROM given LEFT JOIN clicked USING (user_id, item_id, time)""")
    return True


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
