"""Business rules on lists. They apply after the model and the fallback, wherever a list is made."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.models.core.scored_block import ScoredBlock
from recsys_pipeline.models.kernels.capped import Caps, arrange, keep_descending
from recsys_pipeline.splits.training import Training
from recsys_pipeline.study.rules import Rules

NO_CAP = np.iinfo(np.int32).max


class ListRules:
    """The rules, with what they need to know of a catalogue."""

    def __init__(self, rules: Rules, train: Training) -> None:
        self._rules, self._train = rules, train
        self._newest = train.newest(rules.new_for_days) if rules.new_items else np.zeros(0, np.int32)
        # Category 0 is that of the items without one.
        category = np.zeros(train.n_items, np.int32)
        if rules.max_per_category:
            category += pc.add(train.items["category"].combine_chunks().dictionary_encode().indices, 1).fill_null(0)
        self._caps = Caps(category, np.array([NO_CAP, *[rules.max_per_category] * category.max()], np.int32))

    def best(self, block: ScoredBlock, top: int, depth: int) -> tuple[Ints, Floats, Mask]:
        """As `ScoredBlock.best`, where the `top` places obey the rules. What they pass over may come below them."""
        main, reserved = block.best_within(self._caps, top), min(self._rules.new_items, top)
        new = rest = main[0][:, :0].copy(), main[1][:, :0].copy()
        if reserved:
            new = block.best_within(self._caps, top, only=self._newest)
        if depth > top:
            items, scores, is_fallback = block.best(depth)
            rest = items, np.where(is_fallback, np.float32(-np.inf), scores)
        shape = len(main[0]), depth
        items, scores = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)
        arrange(main, new, reserved, rest, self._caps, (items, scores))
        is_fallback = np.isneginf(scores)
        keep_descending(items, scores)
        return items, scores, is_fallback

    def warnings(self, top: int, cut_short: int, lists: int) -> list[str]:
        """Of a rule that has no effect, and of the lists that the rules have `cut_short`."""
        found = list(self._without_effect(top))
        if cut_short:
            found.append(
                f"{cut_short:,} of {lists:,} lists ({cut_short / lists:.0%}) have under {top} items, "
                f"as the rules cannot be met. {' '.join(self._supply())}"
            )
        return found

    def _without_effect(self, top: int) -> Iterator[str]:
        rules, train = self._rules, self._train
        if rules.max_per_category >= top:
            yield f"max_per_category = {rules.max_per_category} has no effect on a list of {top}."
        elif rules.max_per_category and 2 * (lacking := int((self._caps.category == 0).sum())) > train.n_items:
            yield f"max_per_category does not apply to the {lacking:,} of {train.n_items:,} items without a category."
        if rules.new_items >= top:
            yield f"new_items = {rules.new_items} leaves no place for other items in a list of {top}."
        if rules.new_items and np.isin(np.flatnonzero(train.popularity), self._newest).all():
            yield f"new_items has no effect, as every item is new by new_for_days = {rules.new_for_days:g}. Lower that."

    def _supply(self) -> Iterator[str]:
        rules, train = self._rules, self._train
        if rules.max_per_category:
            count = np.count_nonzero(np.unique(self._caps.category[train.eligible]))
            yield f"Categories: {count:,}, with at most {rules.max_per_category} items each."
        if rules.new_items:
            count = np.count_nonzero(train.eligible[self._newest])
            yield f"Items from the last {rules.new_for_days:g} days: {count:,}, for {rules.new_items} places."
            if undated := train.n_items - len(train.newest(np.inf)):
                yield f"{undated:,} items have no event yet, and count as new only with items.columns.available_from."
