"""Lists for all users, from variants that are fitted on the whole log."""

import pyarrow as pa

from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.export import export, exported_rows, variants_to_launch
from recsys_pipeline.pipeline.results.latest import Latest
from recsys_pipeline.pipeline.results.verdict import verdict
from recsys_pipeline.serving.fitted import schema_of
from recsys_pipeline.study.launch import Export


@stage(export, "serving", inputs=[verdict], on_request=lambda study: study.export is None)
def build_export(context: Context, key: str) -> Output[NoFacts]:
    """The shortlist, fitted on every event up to the log's end, with a list for every user or item page."""
    settings = context.study.export or Export()
    variants, warnings = variants_to_launch(context, settings.variants)
    latest, output = Latest(context), Output[NoFacts](warnings=warnings)
    split = context.study.split
    wanted = {"export": not split.is_item_page, "similar_items": settings.similar or split.is_item_page}
    for name in filter(wanted.get, wanted):
        similar = name == "similar_items"
        tables = exported_rows(context, latest, variants, settings.k, similar, output.warnings)
        batches = (batch for table in tables for batch in table.to_batches())
        rows = pa.RecordBatchReader.from_batches(schema_of(split, similar), batches)
        output.tables[name] = [context.write(name, rows)]
    return output
