"""Whether the logged test misleads, and the sealed holdout that answers that fairly."""

import pandas as pd
import pyarrow as pa

from recsys_pipeline.analysis.leaderboard import Entrants, standings
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.orchestration.stages.leaderboard import verdict_settings
from recsys_pipeline.project.comparing import comparisons
from recsys_pipeline.project.judging import FITTED_BY, Judge, chosen_objective
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sealing import SEALS, current_hashes, holdout_of, open_holdout, why_sealed
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.store.manifest import Check, Manifest

SEAL = pa.schema({"fold": pa.string(), "variant": pa.string(), "exploratory": pa.bool_(), "reason": pa.string()})


@stage("study", "verdict", deps=["metrics", "ranker_metrics", "alignment", "variants"], settings=verdict_settings)
def test_comparison(project: Project, key: str) -> Manifest:
    """The same models and users under two tests: which gaps change, and which reverse."""
    tables: dict[str, list[pd.DataFrame]] = {}
    for kind in FITTED_BY:
        judge = Judge(project, kind)
        for role in ("validation", "holdout"):
            folds = {test: judge.folds(role, test) for test in TESTS}
            for labels, found in comparisons(judge, chosen_objective(project), folds):
                own = (pd.DataFrame([found.summary]), found.changes, found.places)
                for name, rows in zip(("test_comparison", "gap_changes", "test_places"), own, strict=True):
                    tables.setdefault(name, []).append(rows.assign(role=role, **labels)[["role", *labels, *rows]])
    return project.store.manifest_of({name: pd.concat(rows) for name, rows in tables.items()})


def _seal_settings(project: Project, key: str) -> object:
    record = project.store.manifest(SEALS, key)
    known = record and project.store.manifest("folds", key)
    return project.window(key), record and record.details["hashes"], known and current_hashes(project, key)


@stage(
    "fold",
    "evaluation",
    deps=["recommendations", "trained_rankers"],
    checks={"seal_intact": "The protocol, the code and the fitted variants are those that were frozen."},
    applies=lambda study: study.split.sealed,
    withheld=why_sealed,
    settings=_seal_settings,
)
def seal(project: Project, key: str) -> Manifest:
    """The gate before scoring. The holdout passes only after `recsys freeze`, and each opening is logged."""
    if project.window(key).role != "holdout":
        return Manifest(checks=[Check(name="seal_intact", passed=True, message="This fold is not sealed.")])
    reasons, log = open_holdout(project, key)
    rows = [{"fold": key, "variant": name, "exploratory": bool(why), "reason": why} for name, why in reasons.items()]
    manifest = project.store.manifest_of({"seal": pa.Table.from_pylist(rows, SEAL), "seal_log": pd.DataFrame(log)})
    message = f"Results are labelled exploratory: {reasons[None]}." if reasons[None] else "All hashes match."
    manifest.checks.append(Check(name="seal_intact", passed=not reasons[None], blocking=False, message=message))
    return manifest


@stage(
    "study",
    "verdict",
    deps=["recommendations", "trained_rankers", "folds", "alignment"],
    applies=lambda study: study.split.sealed,
    settings=verdict_settings,
)
def power(project: Project, key: str) -> Manifest:
    """What the sealed holdout could detect: standard errors and smallest detectable gaps, and no value or order."""
    holdout, objective, rows = holdout_of(project), chosen_objective(project), []
    for kind, asset in FITTED_BY.items():
        judge = Judge(project, kind)
        if not (
            holdout and project.store.manifest(asset, holdout.fold) and (variants := judge.variants([holdout.fold]))
        ):
            continue
        tests = [
            test
            for test in project.require("folds", holdout.fold).details["tests"]
            if (kind, test) != ("ranker", "dense")
        ]
        for test in tests if len(Entrants.of(variants).names) > 1 else ():
            values = judge.estimates([judge.part(holdout.fold, test, variants, objective)])
            detectable = standings(Entrants.of(variants), values).detectable[1:].median()
            rows.append((kind, f"gap on the {test} test", values.users, pd.Series(values.error).median(), detectable))
        for labels, found in comparisons(judge, objective, {test: [holdout.fold] * (test in tests) for test in TESTS}):
            what = "change of a gap from {first_test} to {second_test}".format(**labels)
            rows.append((kind, what, found.summary["users"], found.changes.error.median(), found.summary["detectable"]))
    columns = ["kind", "quantity", "users", "standard_error", "detectable"]
    return project.store.manifest_of({"power": pd.DataFrame(rows, columns=columns)} if rows else {})
