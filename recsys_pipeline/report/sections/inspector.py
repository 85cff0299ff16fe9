"""A few queries up close."""

from collections.abc import Iterable, Iterator

import numpy as np

from recsys_pipeline.report.blocks import Block, Columns, Switch, Text
from recsys_pipeline.report.results import Results

SAMPLED = 20
SHOWN = 10
LONGEST_TITLE = 100


def inspector(results: Results) -> Iterator[Block]:
    if not results.latest:
        return
    test, k = results.latest.test, min(results.objective.k, 2 * SHOWN)
    targets, titles = test.targets, test.fold.train.items["title"]
    known = np.unique(targets.query)
    sample = known[np.argsort(test.queries.hashes[known])[:SAMPLED]]
    history = test.queries.take(sample).history
    lists = {variant: results.latest.lists_of(variant)[sample, :k] for variant in results.featured}

    def entries(items: Iterable[int], marked: Iterable[int] = ()) -> list[tuple[str, bool]]:
        hits = set(marked)
        return [(name(item)[:LONGEST_TITLE], item in hits) for item in items if item >= 0]

    def name(item: int) -> str:
        title = titles[item].as_py() if item < len(titles) else None
        return f"{title} ({targets.item_ids[item]})" if title else f"item {targets.item_ids[item]}"

    panels = {}
    for row, query in enumerate(sample):
        wanted = targets.item[targets.query == query]
        past = history.column("item")[history.offsets[row] : history.offsets[row + 1]]
        listed = {item for own in lists.values() for item in own[row]}
        columns = [
            (f"History: {len(past):,} events, latest first", entries(list(dict.fromkeys(past[::-1]))[:SHOWN])),
            (f"Targets: {len(wanted):,}", entries(sorted(wanted, key=lambda item: item not in listed)[:SHOWN], listed)),
            *((variant, entries(own[row], wanted)) for variant, own in lists.items()),
        ]
        panels[targets.query_ids[query].as_py()] = [Columns(columns)]
    yield Text(f"A sample of the known queries of {results.latest_name}. A tick marks a hit.")
    yield Switch("Query", panels)
