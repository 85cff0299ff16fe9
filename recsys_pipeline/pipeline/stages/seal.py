"""Opening a sealed holdout, and saying what has changed since it was frozen."""

from typing import Any

import pandas as pd
import pyarrow as pa

from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import holdout_of
from recsys_pipeline.pipeline.results.lists import recommendations
from recsys_pipeline.pipeline.results.own_metrics import own_metrics
from recsys_pipeline.pipeline.results.seal import SEALS, log_entry, protocol_hashes, seal
from recsys_pipeline.pipeline.results.trials import trained_rankers
from recsys_pipeline.store.manifest import Check

SEAL = pa.schema({"fold": pa.string(), "variant": pa.string(), "exploratory": pa.bool_(), "reason": pa.string()})
CHECKS = {"seal_intact": "The protocol, the code and the fitted variants are those that were frozen."}


def why_sealed(context: Context, key: str) -> str | None:
    """A backfilled fold that reaches into the holdout is sealed with it."""
    holdout, end = holdout_of(context), context.window(key).end
    if holdout and holdout.start and end and end > holdout.start and not context.record(SEALS, holdout.fold, "hashes"):
        return f"the holdout {holdout.fold} is sealed. `recsys freeze` records the protocol and opens it."
    return None


@stage(
    seal,
    "evaluation",
    inputs=[recommendations, trained_rankers, own_metrics],
    checks=CHECKS,
    only_warns=True,
    withheld=why_sealed,
)
def build_seal(context: Context, key: str) -> Output[NoFacts]:
    """The gate before scoring. The holdout passes only after `recsys freeze`, and each opening is logged."""
    if context.window(key).role != "holdout":
        return Output(checks=[Check(name="seal_intact", passed=True, message="This fold is not sealed.")])
    by_variant, for_study = _why_exploratory(context, key)
    entry = log_entry("opened", for_study or "All hashes match.")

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


def _why_exploratory(context: Context, key: str) -> tuple[dict[str, str | None], str | None]:
    """Why each variant's results are exploratory, if they are, and why the study's are."""
    frozen, now = context.record(SEALS, key, "hashes"), protocol_hashes(context, key)
    parts = [part for part in now if part != "variants"]
    causes = [f"the {part} changed after freezing" for part in parts if now[part] != frozen.get(part)]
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
