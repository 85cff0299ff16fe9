"""What a log's event types mean, going by their names, and which of them a study should aim at."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from recsys_pipeline.logs.names import plain_name

# The first that matches decides, so `remove_from_cart` and `add_to_wishlist` are no carts.
MEANINGS = {
    "opposite": "remov|delet|dislik|^un(lik|fav|follow|sub|sav|star)|^hid|hide$|skip|return|refund|cancel|reject|"
    "abandon|fail|dismiss|block|^report|notinterest|thumbs?down|downvot|hate$|negative",
    "shown": "impression|^shown?$|expos|^display|viewitemlist|viewpromotion|listview",
    "look": "view|click|^pv$|detail|select|visit|^(play|watch|listen|read|open|stream|start)(ed)?$",
    "like": "fav|wish|like|save|collect|bookmark|share|follow|thumbs?up|upvot|watchlist",
    "cart": "cart|basket|bag$|^atc$|^add|added$|checkout(?!complet)|(begin|start|init).*(order|pay|purchas)",
    "purchase": "purchas|buy|bought|order|transaction|paid|^pay|^sale|sold|checkout|conver|booking|booked|subscri",
}
STEPS = ("look", "like", "cart", "purchase")  # from shallow to deep


def meaning(name: str) -> str | None:
    """
    >>> [meaning(name) for name in ("addToCart", "remove_from_cart", "Order Completed", "view_cart", "4")]
    ['cart', 'opposite', 'purchase', 'look', None]
    """
    return next((found for found, pattern in MEANINGS.items() if re.search(pattern, plain_name(name))), None)


@dataclass(frozen=True)
class EventTypes:
    counts: Mapping[str, int]  # the most frequent first

    def meaning(self, *wanted: str | None) -> list[str]:
        return [name for name in self.counts if meaning(name) in wanted]

    @property
    def positives(self) -> list[str]:
        """All of them, where none would be left."""
        return self.meaning(*STEPS, None) or list(self.counts)

    @property
    def left_out(self) -> list[str]:
        return [name for name in self.counts if name not in self.positives]

    def aims(self) -> Iterator[list[str]]:
        """The types that could be the targets, the deepest first. Each step has those beyond it, and the last all."""
        for depth in range(len(STEPS) - 1, 0, -1):
            if self.meaning(STEPS[depth]) and (aim := self.meaning(*STEPS[depth:])) != self.positives:
                yield aim
        yield self.positives
