"""The gains that users' own metrics give on each fold. Later stages read these, and run none of that code."""

from collections.abc import Collection

import safetensors.numpy
from pydantic import BaseModel

from recsys_pipeline.hashing.opened import Opened
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.own.definitions import OwnMetrics
from recsys_pipeline.metrics.own.gains import Gains
from recsys_pipeline.metrics.own.loading import Description
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.splits.fold import Fold


class GainFacts(BaseModel):
    described: list[Description]
    versions: dict[str, str]  # of each metric's code
    failures: dict[str, str]  # why each that has no gains failed
    opened: dict[str, Opened] = {}  # by each metric


own_metrics = Asset("own_metrics", "fold", GainFacts, applies=lambda study: bool(study.evaluation.metrics))


def gains_to_bytes(by_test: dict[str, Gains]) -> bytes:
    arrays = {f"{test}/{part}": array for test, gains in by_test.items() for part, array in gains._asdict().items()}
    return safetensors.numpy.save(arrays)


def load_own_metrics(context: Context, fold: str, test: str, only: Collection[str] | None = None) -> OwnMetrics:
    """All that can be measured on this test, or `only` some."""
    if not (stored := context.find(own_metrics, fold)):
        return OwnMetrics()
    facts, gains = stored.facts, {}
    for name, blob in stored.blobs.items():
        if only is None or name in only:
            arrays = safetensors.numpy.load_file(context.path(blob))
            gains[name] = Gains(*(arrays[f"{test}/{part}"] for part in Gains._fields))
    return OwnMetrics(facts.described, gains, facts.failures)


def load_test(context: Context, fold: Fold, name: str) -> FoldTest:
    """With every metric of the study."""
    return FoldTest(fold, name, context.study.evaluation, load_own_metrics(context, fold.window.fold, name))


def described_metrics(context: Context) -> OwnMetrics:
    """Without their gains."""
    keys = context.folds_with(own_metrics) if own_metrics.applies(context.study) else []
    return OwnMetrics(context.read(own_metrics, keys[-1]).facts.described) if keys else OwnMetrics()


def is_measured_as_now(context: Context, fold: str, metric: str) -> bool:
    """No run rebuilds an earlier fold, whose gains may be missing or those of older code."""
    if metric not in context.study.evaluation.own_metrics:
        return True
    then = context.find(own_metrics, fold)
    if not (then and metric in then.blobs and then.facts.versions[metric] == context.metric_versions()[metric]):
        return False
    now = context.read(own_metrics, context.folds_with(own_metrics)[-1]).facts.opened[metric]
    return all(now.get(path, digest) == digest for path, digest in then.facts.opened[metric].items())
