"""One variant's part of an export. It runs in a worker, under the limits of any other trial."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy

from recsys_pipeline.models.core.base import Recommender
from recsys_pipeline.serving.fitted import Fitted, schema_of
from recsys_pipeline.sweep.tasks import ListTask, Product
from recsys_pipeline.sweep.variants import Variant

STATE = "state"  # among the task's tables, the arrays of an earlier fit


@dataclass(frozen=True)
class ExportTask(ListTask):
    """Lists for all users may not fit in memory, so they go to the Arrow file `output` as they are made."""

    similar: bool
    output: str

    def members_of(self, variant: Variant) -> tuple[Variant, ...]:
        return ()  # no member has stored lists for the whole log, so a blend fits its own

    def run(self, variant: Variant) -> Product:
        model, train, is_stored = variant.model(), self.fold.train, STATE in self.tables
        assert isinstance(model, Recommender)
        if is_stored:
            model.restore(train, safetensors.numpy.load(self.tables.content(STATE)))
        else:
            model.fit(train)
        fitted = Fitted(variant.id, model, self.fold, variant.rules)
        if self.similar:
            tables = fitted.similar(np.arange(train.n_items), self.depth)
        else:
            tables = fitted.lists(self.tables["_everyone"]["user_id"].combine_chunks(), self.depth)
        schema = schema_of(self.split, self.similar)
        with pa.ipc.new_stream(self.output, schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as file:
            for rows in tables:
                file.write_table(rows)
        warnings = [*model.fit_warnings, *fitted.doubts(), *fitted.rule_warnings(self.depth)]
        return Product({}, {} if is_stored else model.state(), {"warnings": warnings})
