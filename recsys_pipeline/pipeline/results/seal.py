"""The seal on a holdout: what was frozen before it was scored."""

from datetime import UTC, datetime
from typing import Any

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import source_version
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.folds import folds, holdout_of
from recsys_pipeline.pipeline.results.online import online_source
from recsys_pipeline.pipeline.results.own_metrics import own_metrics
from recsys_pipeline.pipeline.results.trials import trained_rankers, trained_variants

SEALS = "_seals"
SCORED = "_scored"  # the folds that were ever scored. A holdout that was cannot be sealed in good faith.
# With what they import, the code that turns a holdout's lists into figures. The report only shows those.
JUDGES = [
    f"recsys_pipeline.pipeline.stages.{module}"
    for module in (
        "own_metrics",
        "metrics",
        "impressions",
        "rankers",
        "alignment",
        "comparison",
        "leaderboard",
        "lifts",
    )
]
# Variants are frozen one by one. Where files lie is no part of the protocol; what they hold shows in the data.
NOT_PROTOCOL: dict[str, Any] = {
    **dict.fromkeys(["title", "models", "rankers", "compute", "automation", "serving", "online", "experiments"], True),
    **{section: {"path"} for section in ("log", "items", "users", "impressions")},
    "rules": True,  # they are part of each variant
    "verdict": {"unchanged"},
    "tests": {"__all__": {"path"}},
}


seal = Asset("seal", "fold", NoFacts, applies=lambda study: study.split.sealed)


def note_scored(context: Context, fold: str) -> None:
    context.update_record(SCORED, fold, lambda record: record)


def freeze_holdout(project: Project) -> dict[str, Any]:
    """Record the hashes. Until the holdout is opened, they may be recorded again."""
    context = Context(project)
    holdout = holdout_of(context)
    assert holdout
    log = context.record(SEALS, holdout.fold, "log") or []
    if opened := next((entry for entry in log if entry["event"] == "opened"), None):
        raise UserError(f"the holdout {holdout.fold} was opened at {opened['time']}, so it cannot be frozen again.")
    hashes = protocol_hashes(context, holdout.fold)
    hypotheses = [f"Hypothesis: {hypothesis}" for hypothesis in project.study.hypotheses]
    entry = log_entry("frozen", " ".join([f"{len(hashes['variants'])} variants.", *hypotheses]))
    seen = project.store.manifest(SCORED, holdout.fold) is not None
    frozen = {"hashes": hashes, "seen_before": seen, "log": [*log, entry]}
    return context.update_record(SEALS, holdout.fold, lambda earlier: frozen)


def protocol_hashes(context: Context, key: str) -> dict[str, Any]:
    study, fold, variants = context.study, context.read(folds, key), {}
    for fitting, table in ((trained_variants, "_recommendations"), (trained_rankers, "_predictions")):
        if trained := context.find(fitting, key):
            for (name, trial), output in zip(trained.facts.trials.items(), trained.files(table), strict=True):
                variants[name] = fingerprint(trial, output, trained.blobs.get(name))
    online = None
    if study.evaluation.objective == "aligned":
        source = online_source(context)
        online = (study.online, source and context.content(source))
    own = context.find(own_metrics, key)
    return {
        "protocol": fingerprint(study.model_dump(exclude=NOT_PROTOCOL), online),
        "code": source_version(*JUDGES),
        "test data": fingerprint(fold.files("targets"), fold.files("_labels") or None),
        "own metrics": own and fingerprint(context.metric_versions(), own.blobs),
        "variants": variants,
    }


def log_entry(event: str, detail: str) -> dict[str, str]:
    return {"time": datetime.now(UTC).isoformat(timespec="seconds"), "event": event, "detail": detail}
