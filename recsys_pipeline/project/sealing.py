"""The seal on a holdout: what was frozen before it was scored, and what has changed since."""

from datetime import UTC, datetime
from typing import Any

from recsys_pipeline.errors import UserError
from recsys_pipeline.project.aligning import online_settings
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.store.fingerprint import code_version, fingerprint
from recsys_pipeline.store.manifest import Manifest

SEALS, SCORED = "_seals", "_scored"
NOT_PROTOCOL = {
    "title",
    "models",
    "rankers",
    "compute",
    "automation",
    "serving",
    "online",
}  # variants are frozen one by one
FITTED = {"trained_variants": "_recommendations", "trained_rankers": "_predictions"}


def holdout_of(project: Project) -> Window | None:
    return next((window for window in project.windows() if window.role == "holdout"), None)


def why_sealed(project: Project, key: str) -> str | None:
    """A backfilled fold that reaches into the holdout is sealed with it."""
    holdout, end = holdout_of(project), project.window(key).end
    if holdout and holdout.start and end and end > holdout.start and not project.store.manifest(SEALS, holdout.fold):
        return f"the holdout {holdout.fold} is sealed. `recsys freeze` records the protocol and opens it."
    return None


def note_scored(project: Project, key: str) -> None:
    project.store.publish(SCORED, key, Manifest())


def current_hashes(project: Project, key: str) -> dict[str, Any]:
    """Where files lie is no part of the protocol; what they hold shows in the data and the variants."""
    study, variants = project.study, {}
    for asset, table in FITTED.items():
        if manifest := project.store.manifest(asset, key):
            for (name, trial), output in zip(
                manifest.details["trials"].items(), manifest.tables.get(table, []), strict=True
            ):
                variants[name] = fingerprint(trial, output, manifest.blobs.get(name))
    paths = {"log": {"path"}, "items": {"path"}, "users": {"path"}, "tests": {"__all__": {"path"}}}
    protocol = study.model_dump(exclude=dict.fromkeys(NOT_PROTOCOL, True) | paths)  # type: ignore[arg-type]
    online = online_settings(project) if study.evaluation.objective == "aligned" else None
    tables = project.require("folds", key).tables
    return {
        "protocol": fingerprint(protocol, online),
        "code": code_version(),
        "test data": fingerprint(tables["targets"], tables.get("_labels")),
        "variants": variants,
    }


def freeze_holdout(project: Project) -> dict[str, Any]:
    """Record the hashes. Until the holdout is opened, they may be recorded again."""
    holdout = holdout_of(project)
    assert holdout
    earlier = project.store.manifest(SEALS, holdout.fold)
    log = earlier.details["log"] if earlier else []
    if opened := next((entry for entry in log if entry["event"] == "opened"), None):
        raise UserError(f"the holdout {holdout.fold} was opened at {opened['time']}, so it cannot be frozen again.")
    hashes = current_hashes(project, holdout.fold)
    detail = f"{len(hashes['variants'])} variants. " + " ".join(f"Hypothesis: {h}" for h in project.study.hypotheses)
    seen = project.store.manifest(SCORED, holdout.fold) is not None
    details = {"hashes": hashes, "seen_before": seen, "log": [*log, _entry("frozen", detail.strip())]}
    project.store.publish(SEALS, holdout.fold, Manifest(details=details))
    return details


def open_holdout(project: Project, key: str) -> tuple[dict[str | None, str | None], list[dict[str, str]]]:
    """Verify the seal and log that. Returns why each variant (and None: the study) is exploratory, and the log."""
    seal, now = project.require(SEALS, key), current_hashes(project, key)
    frozen = seal.details["hashes"]
    causes = [f"the {part} changed after freezing" for part in now if part != "variants" and now[part] != frozen[part]]
    causes += ["the holdout was scored before it was frozen"] * seal.details["seen_before"]
    shared = "; ".join(causes) or None
    reasons: dict[str | None, str | None] = {
        name: shared
        or (
            None
            if frozen["variants"].get(name) == own
            else f"{'changed' if name in frozen['variants'] else 'added'} after freezing"
        )
        for name, own in now["variants"].items()
    }
    differences = [f"{name} was {reason}" for name, reason in reasons.items() if reason]
    differences += [f"{name} was removed after freezing" for name in frozen["variants"] if name not in reasons]
    reasons[None] = shared or "; ".join(differences) or None
    entry, log = _entry("opened", reasons[None] or "All hashes match."), seal.details["log"]
    if (log[-1]["event"], log[-1]["detail"]) != (entry["event"], entry["detail"]):
        log.append(entry)
        project.store.publish(SEALS, key, seal)
    return reasons, log


def _entry(event: str, detail: str) -> dict[str, str]:
    return {"time": datetime.now(UTC).isoformat(timespec="seconds"), "event": event, "detail": detail}
