"""The variants that need no model. The best of them is the baseline of a study that names none."""

from collections.abc import Sequence

from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.variants import Variant

OWN_ITEMS = ("habit", "recent_items")


def is_simple_rule(variant: Variant) -> bool:
    return variant.family in ("popular", *OWN_ITEMS) and not (variant.is_derived or variant.own_rules)


def untried_rules(variants: Sequence[Variant], study: Study) -> list[str]:
    """In words, those that the study allows and lacks. Over all-time popularity alone, any lift looks huge."""
    rules = list(filter(is_simple_rule, variants))
    has_recent = any(rule.family == "popular" and rule.model().needs_times for rule in rules)
    lacks = {
        "recent bestsellers": study.log.columns.time and not has_recent,
        "what each user has had before": study.split.allows_repeats and all(rule.family == "popular" for rule in rules),
    }
    return [words for words, is_lacking in lacks.items() if is_lacking]
