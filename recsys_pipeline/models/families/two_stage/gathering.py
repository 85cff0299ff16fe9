"""Gathering each query's candidates from their sources, with their features, compiled."""

from typing import TypeAlias

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.kernels.selection import plain_select_best, select_best

Rows: TypeAlias = tuple[Ints, Ints, Floats]  # each query's offsets, its items, and their values
# For each kind of edge (content last) the neighbours and their similarity; the weights of the graph's kinds; each
# item's statistics; and the items by popularity.
Learnt: TypeAlias = tuple[Ints, Floats, Floats, Floats, Ints]
Found: TypeAlias = tuple[Ints, Ints, Floats]  # items, sources and features, to be filled


def plain_gather(
    starts: Rows, visited: Rows, seen: Rows, barred: bool, learnt: Learnt, quotas: Ints, found: Found
) -> None:
    """Each source adds up to its quota of items that are not there yet, and popular ones fill what is left."""
    neighbours, similarity, weights, statistics, popular = learnt
    for query, (items, sources, features) in enumerate(zip(*found, strict=True)):
        start_rows, visited_rows, seen_rows = (slice(*rows[0][query : query + 2]) for rows in (starts, visited, seen))
        votes = np.zeros((len(neighbours), len(popular)))
        for item, weight in zip(starts[1][start_rows], starts[2][start_rows], strict=True):
            for kind, others in enumerate(neighbours[:, item]):
                votes[kind, others[others >= 0]] += weight * similarity[kind, item][others >= 0]
        graph, everything = weights @ votes[:-1], np.ones(len(popular), bool)
        visits = dict(zip(visited[1][visited_rows], visited[2][visited_rows], strict=True))
        offers = [visits, *(plain_select_best(row, everything, 0.0, len(row)) for row in (graph, votes[-1])), popular]
        excluded = set(seen[1][seen_rows]) if barred else set()
        source_of: dict[int, int] = {}
        for source, offered in enumerate(offers):
            room = quotas[source] if offered is not popular else len(items) - len(source_of)
            new = [item for item in offered if item not in excluded and item not in source_of]
            source_of |= dict.fromkeys(new[:room], source)
        best = graph[list(source_of)].max(initial=1e-12)
        for place, (item, source) in enumerate(source_of.items()):
            visit = visits.get(item, np.full(visited[2].shape[1], np.nan))
            items[place], sources[place] = item, source
            features[place] = [
                *votes[:, item],
                graph[item],
                graph[item] / best,
                place,
                *visit,
                *statistics[item],
                len(visits),
            ]


@kernel()
def gather(starts: Rows, visited: Rows, seen: Rows, barred: bool, learnt: Learnt, quotas: Ints, found: Found) -> None:
    """As `plain_gather`. The work arrays serve all queries, so each query clears what it has written."""
    neighbours, similarity, weights, statistics, popular = learnt
    visited_offsets, visited_items, visits = visited
    n_items, kinds = len(popular), len(neighbours)
    votes = np.zeros((kinds + 1, n_items), np.float32)  # the last row is the graph's edges together
    allowed, visit_of = np.ones(n_items, np.bool_), np.full(n_items, -1)
    for query in range(len(found[0])):
        items, source, features = found[0][query], found[1][query], found[2][query]
        excluded = seen[1][seen[0][query] : seen[0][query + 1] if barred else seen[0][query]]
        allowed[excluded] = False
        for entry in range(starts[0][query], starts[0][query + 1]):
            for kind in range(kinds):
                for place, other in enumerate(neighbours[kind, starts[1][entry]]):
                    if other < 0:
                        break
                    given = starts[2][entry] * similarity[kind, starts[1][entry], place]
                    votes[kind, other] += given
                    votes[kinds, other] += given * weights[kind] if kind < len(weights) else 0.0
        size = 0
        for row in range(visited_offsets[query], visited_offsets[query + 1]):
            visit_of[visited_items[row]] = row
            if size < quotas[0] and allowed[visited_items[row]]:
                items[size], allowed[visited_items[row]] = visited_items[row], False
                size += 1
        for number, kind in ((1, kinds), (2, kinds - 1)):
            added = select_best(votes[kind], allowed, 0.0, items[size : size + quotas[number]]) if quotas[number] else 0
            source[size : size + added] = number
            allowed[items[size : size + added]] = False
            size += added
        for item in popular:
            if size == len(items):
                break
            if allowed[item]:
                items[size], source[size] = item, 3
                size += 1
        best = 1e-12
        for item in items[:size]:
            best = max(best, votes[kinds, item])
        for place, item in enumerate(items[:size]):
            row = features[place]
            for kind in range(kinds + 1):
                row[kind] = votes[kind, item]
            at = kinds + 3
            row[at - 2], row[at - 1] = votes[kinds, item] / best, place
            for column in range(visits.shape[1]):
                row[at + column] = visits[visit_of[item], column] if visit_of[item] >= 0 else np.nan
            for column in range(statistics.shape[1]):
                row[at + visits.shape[1] + column] = statistics[item, column]
            row[-1] = visited_offsets[query + 1] - visited_offsets[query]
        allowed[excluded] = True
        allowed[items[:size]] = True
        visit_of[visited_items[visited_offsets[query] : visited_offsets[query + 1]]] = -1
        for entry in range(starts[0][query], starts[0][query + 1]):
            for kind in range(kinds):
                for other in neighbours[kind, starts[1][entry]]:
                    votes[kind, other] = votes[kinds, other] = 0.0
