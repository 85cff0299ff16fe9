"""What a reader should know before trusting a store's tables."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.ownership import require_own_store
from recsys_pipeline.pipeline.engine.planner import INCOMPLETE, Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import is_known_to_be_current
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.splits.calendar import ALL


def caveats(project: Project, history: bool = False) -> list[str]:
    """Why an answer may be partial or stale. Another study's store, and a damaged manifest, are errors."""
    require_own_store(project)
    planner, store, missing = Planner(project, GRAPH), project.store, []
    for stage in planner.stages.values():
        stored = store.keys(stage.name)
        damaged = [key for key in stored if not store.manifest(stage.name, key)]
        if needed := [key for key in damaged if history or key in project.keys(stage.scope)]:
            path = f"{store.location}/manifests/{stage.name}/{needed[0]}.json"
            cure = "`recsys run` rebuilds it" if needed[0] in project.keys(stage.scope) else "Backfill it, or delete it"
            raise UserError(f"{path} is damaged, so tables would lack rows. {cure}.")
        if not stage.on_request(project.study):
            absent = [
                key for key in project.keys(stage.scope) if key not in stored and not planner.withheld(stage, key)
            ]
            missing += [stage.name if key == ALL else f"{stage.name} for {key}" for key in absent]
    if missing:
        more = f" and {len(missing) - 1} more results" if missing[1:] else ""
        return [
            f"The tables are partial: the store lacks {missing[0]}{more}. `recsys run` builds them, or says why not."
        ]
    try:
        if is_known_to_be_current(project):
            return []
        stale = [
            step for step in planner.plan() if step.reason != INCOMPLETE and not step.reason.endswith("may change")
        ]
    except UserError as error:
        return [f"The tables may be out of date, and that cannot be checked: {error}"]
    return [
        f"The tables are out of date, because {step.reason.rstrip('.')}. `recsys run` updates them."
        for step in stale[:1]
    ]
