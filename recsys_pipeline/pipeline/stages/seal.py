"""The seal on a holdout: what was frozen before it was scored, and what has changed since."""

from datetime import UTC, datetime
from typing import Any

import pandas as pd
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.online import online_source
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.scored import SCORED
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.folds import folds
from recsys_pipeline.pipeline.stages.rankers import trained_rankers
from recsys_pipeline.pipeline.stages.recommenders import trained_variants
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.store.fingerprint import code_version, fingerprint
from recsys_pipeline.store.manifest import Check

SEALS = "_seals"
SEAL = pa.schema({"fold": pa.string(), "variant": pa.string(), "exploratory": pa.bool_(), "reason": pa.string()})
CHECKS = {"seal_intact": "The protocol, the code and the fitted variants are those that were frozen."}
# Variants are frozen one by one. Where files lie is no part of the protocol; what they hold shows in the data.
NOT_PROTOCOL: dict[str, Any] = {
    **dict.fromkeys(["title", "models", "rankers", "compute", "automation", "serving", "online"], True),
    **{section: {"path"} for section in ("log", "items", "users", "impressions")},
    "tests": {"__all__": {"path"}},
}


def holdout_of(context: Context) -> Window | None:
    return next((window for window in context.windows() if window.role == "holdout"), None)


def why_sealed(context: Context, key: str) -> str | None:
    """A backfilled fold that reaches into the holdout is sealed with it."""
    holdout, end = holdout_of(context), context.window(key).end
    if holdout and holdout.start and end and end > holdout.start and not context.record(SEALS, holdout.fold, "hashes"):
        return f"the holdout {holdout.fold} is sealed. `recsys freeze` records the protocol and opens it."
    return None


@stage(
    "fold", "evaluation", checks=CHECKS, only_warns=True, applies=lambda study: study.split.sealed, withheld=why_sealed
)
def seal(context: Context, key: str) -> Output[NoFacts]:
    """The gate before scoring. The holdout passes only after `recsys freeze`, and each opening is logged."""
    if context.window(key).role != "holdout":
        return Output(checks=[Check(name="seal_intact", passed=True, message="This fold is not sealed.")])
    by_variant, for_study = _why_exploratory(context, key)
    entry = _log_entry("opened", for_study or "All hashes match.")

    def log_opening(record: dict[str, Any]) -> dict[str, Any]:
        is_repeated = record["log"][-1] | {"time": entry["time"]} == entry
        return record if is_repeated else record | {"log": [*record["log"], entry]}

    log = context.update_record(SEALS, key, log_opening)["log"]
    reasons = [*by_variant.items(), (None, for_study)]
    rows = [{"fold": key, "variant": name, "exploratory": bool(why), "reason": why} for name, why in reasons]
    message = f"Results are labelled exploratory: {for_study}." if for_study else "All hashes match."
    return Output(
        {"seal": pa.Table.from_pylist(rows, SEAL), "seal_log": pd.DataFrame(log)},
        checks=[Check(name="seal_intact", passed=not for_study, blocking=False, message=message)],
    )


def freeze_holdout(project: Project) -> dict[str, Any]:
    """Record the hashes. Until the holdout is opened, they may be recorded again."""
    context = Context(project)
    holdout = holdout_of(context)
    assert holdout
    log = context.record(SEALS, holdout.fold, "log") or []
    if opened := next((entry for entry in log if entry["event"] == "opened"), None):
        raise UserError(f"the holdout {holdout.fold} was opened at {opened['time']}, so it cannot be frozen again.")
    hashes = _hashes(context, holdout.fold)
    hypotheses = [f"Hypothesis: {hypothesis}" for hypothesis in project.study.hypotheses]
    entry = _log_entry("frozen", " ".join([f"{len(hashes['variants'])} variants.", *hypotheses]))
    seen = project.store.manifest(SCORED, holdout.fold) is not None
    frozen = {"hashes": hashes, "seen_before": seen, "log": [*log, entry]}
    return context.update_record(SEALS, holdout.fold, lambda earlier: frozen)


def _hashes(context: Context, key: str) -> dict[str, Any]:
    study, fold, variants = context.study, context.read(folds, key), {}
    for fitting, table in ((trained_variants, "_recommendations"), (trained_rankers, "_predictions")):
        if trained := context.find(fitting, key):
            for (name, trial), output in zip(trained.facts.trials.items(), trained.files(table), strict=True):
                variants[name] = fingerprint(trial, output, trained.blobs.get(name))
    online = None
    if study.evaluation.objective == "aligned":
        source = online_source(context)
        online = (study.online, source and context.content(source))
    return {
        "protocol": fingerprint(study.model_dump(exclude=NOT_PROTOCOL), online),
        "code": code_version(),
        "test data": fingerprint(fold.files("targets"), fold.files("_labels") or None),
        "variants": variants,
    }


def _why_exploratory(context: Context, key: str) -> tuple[dict[str, str | None], str | None]:
    """Why each variant's results are exploratory, if they are, and why the study's are."""
    frozen, now = context.record(SEALS, key, "hashes"), _hashes(context, key)
    causes = [f"the {part} changed after freezing" for part in now if part != "variants" and now[part] != frozen[part]]
    if context.record(SEALS, key, "seen_before"):
        causes.append("the holdout was scored before it was frozen")
    if causes:
        return dict.fromkeys(now["variants"], "; ".join(causes)), "; ".join(causes)
    reasons: dict[str, str | None] = dict.fromkeys(now["variants"])
    for name, current in now["variants"].items():
        if name not in frozen["variants"]:
            reasons[name] = "added after freezing"
        elif frozen["variants"][name] != current:
            reasons[name] = "changed after freezing"
    differences = [f"{name} was {reason}" for name, reason in reasons.items() if reason]
    differences += [f"{name} was removed after freezing" for name in frozen["variants"] if name not in reasons]
    return reasons, "; ".join(differences) or None


def _log_entry(event: str, detail: str) -> dict[str, str]:
    return {"time": datetime.now(UTC).isoformat(timespec="seconds"), "event": event, "detail": detail}
