"""The names that a study may use. The registries lie above `study`, so they are handed to it when it is read."""

from recsys_pipeline.metrics.registry import HIT_METRICS, LIST_METRICS, METRICS
from recsys_pipeline.splits.protocols import PROTOCOLS
from recsys_pipeline.study.own_metrics import TAKEN
from recsys_pipeline.study.section import Choices

CHOICES: Choices = {
    "hit metric": HIT_METRICS,
    "metric": HIT_METRICS | LIST_METRICS,
    "protocol": PROTOCOLS,
    TAKEN: [*METRICS, "slot_share"],
}
