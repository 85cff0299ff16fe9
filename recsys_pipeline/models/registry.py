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
        "content": "content:Content",
        "recent_items": "recent_items:RecentItems",
        "item_graph": "item_graph:ItemGraph",
        "two_stage": "two_stage:TwoStage",
        "two_tower": "two_tower:TwoTower",
        "sasrec": "sasrec:SasRec",
        "semantic_id": "semantic_id:SemanticId",
    },
    "ranker": {
        "click_rate": "rankers.click_rate:ClickRate",
        "logistic": "rankers.logistic:Logistic",
        "lightgbm": "rankers.lightgbm:LightGbm",
        "two_tower": "rankers.two_tower:TwoTowerRanker",
        "dcn_v2": "rankers.dcn_v2:DcnV2",
        "din": "rankers.din:Din",
        "mmoe": "rankers.mmoe:Mmoe",
    },
}


def family_class(kind: str, family: str) -> type[Model[Any]]:
    if family not in FAMILIES[kind]:
        raise UserError(f"unknown family '{family}'. {suggest(family, FAMILIES[kind])}")
    return resolve_name(f"{__package__}.{FAMILIES[kind][family]}")
