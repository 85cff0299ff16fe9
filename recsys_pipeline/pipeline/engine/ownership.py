"""Whether a store's answers are this study's, whole and up to date. Whoever reads without a run asks here first."""

from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import file_digest
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.manifest import Manifest

OWNER = "_study"


class Owner(BaseModel):
    """The study that last ran on a store. One that has moved keeps its content, and one that is edited its path."""

    path: str
    digest: str


def other_owner(project: Project) -> str | None:
    """The path of the study whose results the store holds, if that is another."""
    if not (record := project.store.manifest(OWNER, ALL)):
        return None
    owner = Owner.model_validate(record.details)
    is_same = owner.path == str(project.study_path) or owner.digest == file_digest(project.study_path)
    return None if is_same else owner.path


def claim_store(project: Project) -> None:
    owner = Owner(path=str(project.study_path), digest=file_digest(project.study_path)).model_dump()
    if (project.store.manifest(OWNER, ALL) or Manifest()).details != owner:
        project.store.publish(OWNER, ALL, Manifest(details=owner))


def require_own_store(project: Project) -> None:
    if other := other_owner(project):
        raise UserError(
            f"{project.store.location} holds the results of {other}, not of {project.study_path}. "
            "Name that study or another --store, or `recsys run` this one to replace them."
        )
