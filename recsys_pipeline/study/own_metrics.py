"""The names of users' own metrics. They follow from the study's text, so reading a study runs none of their code."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from recsys_pipeline.study.section import Choices, as_list

PLACE = re.compile(r"\w+(\.\w+)*:\w+")
NAME = re.compile(r"[a-z][a-z0-9_]*")  # it goes into SQL, charts and links
TAKEN = "built-in metric"  # among the `Choices`


def metric_name(place: str) -> str:
    """
    >>> [metric_name(place) for place in ("shop.metrics:NetMargin", "mine:GMVAtRisk", "mine:eu_margin", "Top3")]
    ['net_margin', 'gmv_at_risk', 'eu_margin', 'top3']
    """
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", place.rpartition(":")[2]).lower()


def check_places(places: Sequence[str], taken: Collection[str]) -> None:
    for place in places:
        if not PLACE.fullmatch(place):
            built_in = " Built-in metrics are always computed, and need no entry." if place in taken else ""
            raise ValueError(f"'{place}' is no module:Class, such as \"my_metrics:Margin\".{built_in}")
    check_names([metric_name(place) for place in places], taken)


def check_names(names: Sequence[str], taken: Collection[str]) -> None:
    for name in names:
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise ValueError(f"a metric cannot be named {name!r}. Use a to z, digits and _, and begin with a letter.")
        if name in taken:
            raise ValueError(f"a built-in metric is named '{name}' already. Give your class another name.")
        if names.count(name) > 1:
            raise ValueError(f"two metrics are named '{name}'. Remove one, or give it another name.")


def with_own(choices: Choices, names: Collection[str]) -> Choices:
    """Which of them count hits is checked once their classes are loaded."""
    return {**choices, **{kind: [*choices[kind], *names] for kind in ("metric", "hit metric") if kind in choices}}


def names_in(content: dict[str, Any]) -> list[str]:
    """In a study that has not been checked yet."""
    section = content.get("evaluation")
    places = as_list(section.get("metrics", [])) if isinstance(section, dict) else []
    return [metric_name(place) for place in places if isinstance(place, str)]
