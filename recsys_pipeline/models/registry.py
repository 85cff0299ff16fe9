"""Every family by name. A family's module is imported only when a study uses it."""

from pkgutil import resolve_name
from typing import Any

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.models.base import Model

FAMILIES = {
    "recommender": {
        "random": "random:Random",
        "popular": "popular:Popular",
        "item_knn": "item_knn:ItemKnn",
        "ease": "ease:Ease",
        "pure_svd": "pure_svd:PureSvd",
        "als": "als:Als",
        "bpr": "bpr:Bpr",
    },
    "ranker": {},
}


def family_class(kind: str, family: str) -> type[Model[Any]]:
    if family not in FAMILIES[kind]:
        raise UserError(f"unknown family '{family}'. {suggest(family, FAMILIES[kind])}")
    return resolve_name(f"{__package__}.{FAMILIES[kind][family]}")
