"""A few queries up close."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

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
    known = known[np.argsort(test.queries.hashes[known])]
    tops = {variant: results.latest.lists_of(variant)[:, :k] for variant in results.featured}
    # Hits can be so rare that a plain sample has none to look at.
    has_hit = np.isin(known, targets.hits(tops[results.featured[0]]).query)
    with_hits = known[has_hit][: max(SAMPLED // 2, SAMPLED - np.count_nonzero(~has_hit))]
    sample = np.concatenate([with_hits, known[~has_hit]])[:SAMPLED]
    sampled = test.queries.take(sample)
    history = replace(sampled, train=sampled.train.with_events_of(sampled.user)).history
    lists = {variant: top[sample] for variant, top in tops.items()}

    def entries(items: Iterable[int], marked: Iterable[int] = ()) -> list[tuple[str, bool]]:
        hits = set(marked)
        return [(name(item)[:LONGEST_TITLE], item in hits) for item in items if item >= 0]

    def name(item: int) -> str:
        title = titles[item].as_py() if item < len(titles) else None
        return f"{title} ({targets.item_ids[item]})" if title else f"item {targets.item_ids[item]}"

    panels = {}
    for row, query in enumerate(sample):
        wanted = targets.item[targets.query == query]
        events = slice(history.offsets[row], history.offsets[row + 1])
        past, is_positive = history.column("item")[events][::-1], history.column("weight")[events][::-1] > 0
        liked = list(dict.fromkeys(past[is_positive]))
        others = list(dict.fromkeys(past[~np.isin(past, liked) & (past >= 0)]))
        listed = {item for top in lists.values() for item in top[row]}
        columns = [
            (f"Liked before: {len(liked):,}, latest first", entries(liked[:SHOWN]))
            if sampled.anchors is None
            else ("The page's item", entries(liked) or [(f"item {sampled.anchors[row]}", False)]),
            *([(f"Seen but not liked: {len(others):,}", entries(others[:SHOWN]))] if others else []),
            (f"Targets: {len(wanted):,}", entries(sorted(wanted, key=lambda item: item not in listed)[:SHOWN], listed)),
            *((variant, entries(top[row], wanted)) for variant, top in lists.items()),
        ]
        panels[targets.query_ids[query].as_py()] = [Columns(columns)]
    yield Text("This page shows users' ids and histories. Forward report.html, which has none.", "warning")
    yield Text(
        f"Known queries of {results.latest_name}: first {len(with_hits)} for which {results.featured[0]} has a hit, "
        f"and then {len(sample) - len(with_hits)} for which it has none. In all, it has one for {has_hit.mean():.0%}. "
        "A tick marks a hit."
    )
    yield Switch("Query", panels)
