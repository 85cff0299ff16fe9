"""The sections that say what leaves a study: its lists, and its record in MLflow."""

from pydantic import Field

from recsys_pipeline.study.evaluation import MAX_K
from recsys_pipeline.study.section import Names, Section


class Export(Section):
    """With this section, every run keeps the table `export` up to date."""

    variants: Names = ()  # default: the shortlist
    k: int = Field(20, ge=1, le=MAX_K)
    similar: bool = False  # whether to keep the table `similar_items` too


class Mlflow(Section):
    """With this section, a run whose results have changed is logged to MLflow."""

    tracking_uri: str | None = None  # default: MLflow's own, which reads MLFLOW_TRACKING_URI
    experiment: str | None = Field(None, min_length=1)  # default: the study's title
