"""Every family by name. A family's module is imported only when a study uses it."""

from pkgutil import resolve_name
from typing import Any

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.models.base import Model
from recsys_pipeline.models.user_models import is_users_family, user_class

FAMILIES = {
    "recommender": {
        "random": "random:Random",
        "popular": "popular:Popular",
        "item_knn": "item_knn:ItemKnn",
        "user_knn": "user_knn:UserKnn",
        "rp3beta": "rp3beta:Rp3Beta",
        "slim": "slim:Slim",
        "ease": "ease:Ease",
        "sparse_ease": "sparse_ease:SparseEase",
        "pure_svd": "pure_svd:PureSvd",
        "als": "als:Als",
        "bpr": "bpr:Bpr",
        "content": "content:Content",
        "recent_items": "recent_items:RecentItems",
        "habit": "habit:Habit",
        "tifu_knn": "tifu_knn:TifuKnn",
        "session_knn": "session_knn:SessionKnn",
        "item_graph": "item_graph:ItemGraph",
        "two_stage": "two_stage.model:TwoStage",
        "two_tower": "two_tower:TwoTower",
        "sasrec": "sasrec:SasRec",
        "bert4rec": "bert4rec:Bert4Rec",
        "hstu": "hstu:Hstu",
        "semantic_id": "semantic_id:SemanticId",
        "blend": "blend:Blend",
        "lists": "outside_lists:OutsideLists",
    },
    "ranker": {
        "click_rate": "rankers.click_rate:ClickRate",
        "logistic": "rankers.logistic:Logistic",
        "lightgbm": "rankers.lightgbm:LightGbm",
        "two_tower": "rankers.neural:TwoTowerRanker",
        "dcn_v2": "rankers.neural:DcnV2",
        "din": "rankers.neural:Din",
        "mmoe": "rankers.neural:Mmoe",
    },
}


def family_class(kind: str, family: str) -> type[Model[Any]]:
    if kind == "recommender" and is_users_family(family):
        return user_class(family)
    if family not in FAMILIES[kind]:
        raise UserError(f"unknown family '{family}'. {suggest(family, FAMILIES[kind])}")
    return resolve_name(f"{__package__}.{FAMILIES[kind][family]}")
