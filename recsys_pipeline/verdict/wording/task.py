"""What the lists are meant to predict, for a reader who has not seen the study."""

from typing import NamedTuple

from recsys_pipeline.study.sources import EventColumns
from recsys_pipeline.study.split import Relevance, Split
from recsys_pipeline.verdict.wording.phrases import listing

VERBS = {
    **dict.fromkeys(["purchase", "buy", "order", "transaction"], "buy"),
    **dict.fromkeys(["cart", "add_to_cart", "addtocart"], "add to the cart"),
    **dict.fromkeys(["fav", "favorite", "favourite"], "favourite"),
    **{verb: verb for verb in ("click", "view", "like", "play", "watch", "read", "save", "share")},
}


class Task(NamedTuple):
    predicted: str = "which items each user has in the test"
    verb: str = "pick"  # what users do with a target


def task_of(columns: EventColumns, relevance: Relevance, split: Split) -> Task:
    """
    >>> task_of(EventColumns(user="u", item="i"), Relevance(targets=("purchase",)), Split(repeats=True)).predicted
    'which items each user will buy in the next week'
    """
    verb = _verb(columns, relevance)
    items = "items" if split.allows_repeats else "items, new to them,"
    weeks = "week" if split.window_weeks == 1 else f"{split.window_weeks} weeks"
    by_protocol = {
        "window": f"which {items} each user will {verb} in the next {weeks}",
        "leave-last-out": f"the next item that each user will {verb}",
        "next-purchase": f"which items a visitor will {verb} after their first view of a visit",
        "item-page": f"which other items a visitor will {verb} in a visit, knowing only its first item",
    }
    return Task(by_protocol.get(split.protocol, f"which other items each user would {verb}"), verb)


def _verb(columns: EventColumns, relevance: Relevance) -> str:
    verb = "buy" if columns.revenue else "interact with"
    if events := relevance.targets or relevance.events:
        verbs = [VERBS.get(event.lower(), f"have a {event} event for") for event in events]
        verb = listing(list(dict.fromkeys(verbs))).replace(" and ", " or ")
    if relevance.min_value is None:
        return verb
    least = f"a {columns.value} of {relevance.min_value:g} or more"
    return f"{verb} with {least}" if events else f"give {least}"
