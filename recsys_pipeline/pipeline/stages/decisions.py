"""Each change of the verdict, with its cause."""

from datetime import UTC, datetime
from typing import Any

import pandas as pd

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.experiments import every_variant, experiment_results
from recsys_pipeline.pipeline.results.online import online_source
from recsys_pipeline.pipeline.results.own_metrics import own_metrics
from recsys_pipeline.pipeline.results.tested import versions_of
from recsys_pipeline.pipeline.results.trials import trained_variants
from recsys_pipeline.pipeline.results.verdict import DecisionsFacts, decisions, verdict
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.study.sources import Source
from recsys_pipeline.study.study import Study
from recsys_pipeline.verdict.changes import Diary, Inputs, change_sentence

DIARY = "_decisions"  # no run can rebuild it
OF_EXPERIMENTS = ("online", "experiments")
WITHOUT_BEARING = ("title", "hypotheses", "serving", "export", "mlflow", "compute", "automation")


@stage(decisions, "verdict", inputs=[verdict])
def build_decisions(context: Context, key: str) -> Output[DecisionsFacts]:
    """A row each time the verdict changes, with what moved it: new data, the study, users' code or an experiment."""
    decided, inputs = context.read(verdict).facts, _inputs(context)

    def update(earlier: dict[str, Any]) -> dict[str, Any]:
        assert decided.decision and decided.brief
        now = datetime.now(UTC).isoformat(timespec="seconds")
        diary = Diary.model_validate(earlier).after(decided.decision, decided.brief.action, inputs, now)
        return diary.model_dump(mode="json")

    diary = Diary.model_validate(context.update_record(DIARY, ALL, update))
    rows = pd.DataFrame([entry.model_dump() for entry in diary.entries]).astype({"lift": float, "baseline": "string"})
    return Output(
        {"decisions": rows.assign(time=pd.to_datetime(rows.time))}, DecisionsFacts(sentence=change_sentence(diary))
    )


def _inputs(context: Context) -> Inputs:
    study, online, live = context.study, online_source(context), context.find(experiment_results)
    sources: dict[str, Source | None] = {"log": study.log, "items": study.item_source, "users": study.users}
    sources |= {f"test {place}": test for place, test in enumerate(study.tests)}
    sources |= {"impressions": study.impressions if study.impressions.is_located else None}
    data = {name: fingerprint(sorted(context.content(source).values())) for name, source in sources.items() if source}
    variants = every_variant(context)
    versions, models = versions_of(context, variants), dict[str, str]()
    for variant in variants:  # outside lists have no code of their own, so a new version of them is new data
        (data if variant.family == "lists" else models)[fingerprint(variant.id, variant.params)] = versions[variant.id]
    metrics = {study.evaluation.own_metrics[name]: code for name, code in context.metric_versions().items()}
    for fold in context.folds_with(trained_variants):
        models |= {path: str(digest) for path, digest in context.read(trained_variants, fold).facts.opened.items()}
    for fold in context.folds_with(own_metrics):
        for opened in context.read(own_metrics, fold).facts.opened.values():
            metrics |= {path: str(digest) for path, digest in opened.items()}
    sections = [name for name in Study.model_fields if name not in (*OF_EXPERIMENTS, *WITHOUT_BEARING)]
    results = online and sorted(context.content(online).values()), live and live.facts
    return Inputs(
        data=data,
        study=fingerprint([context.section(name) for name in sections]),
        models=models,
        metrics=metrics,
        experiments=fingerprint([context.section(name) for name in OF_EXPERIMENTS], results),
        release=context.code(),
    )
