"""Running users' own metrics."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.own.definitions import refuse_as_objective
from recsys_pipeline.metrics.own.gains import MetricError, failure_sentence, gains_of, idle_sentence
from recsys_pipeline.metrics.own.loading import OwnMetric, own_metric
from recsys_pipeline.metrics.own.tables import item_frame
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import folds, load_fold
from recsys_pipeline.pipeline.results.own_metrics import GainFacts, gains_to_bytes, own_metrics
from recsys_pipeline.pipeline.results.trials import failure_check
from recsys_pipeline.user_code import files_opened_by

CHECK = "all_metrics_computed"
CHECKS = {CHECK: "Each of the study's own metrics gave finite gains. One that fails has no values, and the rest go on."}


@stage(own_metrics, "evaluation", inputs=[folds], checks=CHECKS, only_warns=True)
def build_own_metrics(context: Context, key: str) -> Output[GainFacts]:
    """The gain that each metric in `evaluation.metrics` gives to the fold's targets or items."""
    versions, study, fold = context.metric_versions(), context.study, load_fold(context, key)
    loaded, evaluation = _load(context), study.evaluation
    items = item_frame(fold.train.items, fold.train.popularity)
    tests = {name: FoldTest(fold, name, evaluation).targets for name in fold.targets}
    cure = "Name it in items.extra." if study.items else "Add [items], and name it in items.extra."
    facts = GainFacts(described=[metric.description for metric in loaded.values()], versions=versions, failures={})
    output = Output(facts=facts)
    for name, metric in loaded.items():
        try:
            with files_opened_by([evaluation.own_metrics[name]]) as facts.opened[name]:
                by_test = {test: gains_of(metric, items, tests[test], evaluation.all_k[-1], cure) for test in tests}
        except MetricError as error:
            facts.failures[name] = str(error)
            continue
        finally:
            context.note_opened(facts.opened[name])
        output.blobs[name] = context.write_bytes("gains", gains_to_bytes(by_test), ".safetensors")
        if not any(gains.gain.any() for gains in by_test.values()):
            output.warnings.append(idle_sentence(name))
    failed = [failure_sentence(name, reason) for name, reason in facts.failures.items()]
    output.checks.append(failure_check(CHECK, failed, f"All {len(loaded):,} metrics gave their gains."))
    output.warnings += failed
    output.complete = not failed
    if study.rankers and not study.models:
        output.warnings.append("evaluation.metrics has no effect, as they judge lists and rankers make none.")
    return output


def _load(context: Context) -> dict[str, OwnMetric]:
    """A mistake here is one in the study, and is reported before anything is fitted."""
    study = context.study
    try:
        loaded = {name: own_metric(name, place) for name, place in study.evaluation.own_metrics.items()}
        for name in (study.evaluation.stated_objective.metric, *(study.online.metrics if study.online else ())):
            if name in loaded:
                refuse_as_objective(loaded[name].description)
    except UserError as error:
        raise UserError(f"{context.study_path}: evaluation.metrics: {error}") from None
    return loaded
