"""Every family by name. A family's module is imported only when a study uses it."""

from pkgutil import resolve_name
from typing import Any

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.models.core.base import Model
from recsys_pipeline.models.core.user_models import is_users_family, user_class

FAMILIES = {
    "recommender": {
        "random": "families.random:Random",
        "popular": "families.popular:Popular",
        "item_knn": "families.item_knn:ItemKnn",
        "user_knn": "families.user_knn:UserKnn",
        "rp3beta": "families.rp3beta:Rp3Beta",
        "slim": "families.slim:Slim",
        "ease": "families.ease:Ease",
        "sparse_ease": "families.sparse_ease:SparseEase",
        "pure_svd": "families.pure_svd:PureSvd",
        "als": "families.als:Als",
        "bpr": "families.bpr:Bpr",
        "content": "families.content:Content",
        "recent_items": "families.recent_items:RecentItems",
        "habit": "families.habit:Habit",
        "tifu_knn": "families.tifu_knn:TifuKnn",
        "session_knn": "families.session_knn:SessionKnn",
        "item_graph": "families.item_graph:ItemGraph",
        "two_stage": "families.two_stage.model:TwoStage",
        "two_tower": "families.two_tower:TwoTower",
        "sasrec": "families.sasrec:SasRec",
        "bert4rec": "families.bert4rec:Bert4Rec",
        "hstu": "families.hstu:Hstu",
        "semantic_id": "families.semantic_id:SemanticId",
        "blend": "families.blend:Blend",
        "lists": "families.outside_lists:OutsideLists",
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


def family_modules() -> list[str]:
    return [f"{__package__}.{place.partition(':')[0]}" for places in FAMILIES.values() for place in places.values()]
