"""A study as a Dagster component."""

import dagster as dg

from recsys_pipeline.locations import resolve
from recsys_pipeline.orchestration.definitions import study_definitions


class StudyComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets of one recsys-pipeline study. Paths are relative to the folder of `defs.yaml`.

    ```yaml
    type: recsys_pipeline.StudyComponent
    attributes:
      study: study.toml
      key_prefix: shop
      upstream: [warehouse/orders]
    ```
    """

    study: str
    store: str | None = None
    key_prefix: str | None = None
    upstream: list[str] = []

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        study, store = resolve(self.study, str(context.path)), self.store and resolve(self.store, str(context.path))
        return study_definitions(study, store=store, key_prefix=self.key_prefix, upstream=self.upstream)
