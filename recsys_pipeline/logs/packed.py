"""Finding cells that hold several ids with no brackets around them, as in `N12 N7 N31`."""

import re
from typing import NamedTuple

import pyarrow.compute as pc

from recsys_pipeline.arrays import Ids

SEPARATORS = (",", "|", ";", " ")
CELLS_EXAMINED = 2000
LEAST_SHARE = 0.2  # of the distinct cells
SHARED = 0.3  # of the parts, those that stand first in one cell and later in another
LONG_LIST = 5
LABELLED = r"^(.+)-([01])$"  # as news impression logs write whether an item was clicked


class Packed(NamedTuple):
    separator: str
    example: str
    has_labels: bool


def packed_ids(cells: Ids) -> Packed | None:
    """How these distinct cells are parted, if they are lists.

    A title or a part number has spaces too. But lists differ in length, or have the same ids in other places.
    """
    cells = cells[:: max(1, len(cells) // CELLS_EXAMINED)]
    for separator in SEPARATORS:
        parted = cells.filter(pc.match_substring(cells, separator)).to_pylist()
        lists = {cell: [part for part in map(str.strip, cell.split(separator)) if part] for cell in parted}
        coded = {cell: parts for cell, parts in lists.items() if all(map(_is_code, parts))}
        # Words that spaces part are a name.
        lists = {cell: parts for cell, parts in (coded if separator == " " else lists).items() if len(parts) > 1}
        if not lists or len(lists) < LEAST_SHARE * len(cells):
            continue
        lengths = {len(parts) for parts in coded.values()}
        if (len(lengths) > 2 and max(lengths) >= LONG_LIST) or _change_places(list(lists.values()), cells):
            labels = {
                found and found[2] for parts in lists.values() for found in map(re.compile(LABELLED).match, parts)
            }
            return Packed(separator, next(iter(lists)), labels == {"0", "1"})
    return None


def _is_code(part: str) -> bool:
    return " " not in part and any(map(str.isdigit, part))


def _change_places(lists: list[list[str]], cells: Ids) -> bool:
    first, later = [parts[0] for parts in lists], [part for parts in lists for part in parts[1:]]
    as_first, as_later = set(first), set(later)
    # Two parts alone may be a key such as shop|item, unless they also stand alone.
    if len(later) == len(first) and not as_later.intersection(cells.to_pylist()):
        return False
    shares = sum(part in as_later for part in first) / len(first), sum(part in as_first for part in later) / len(later)
    return min(shares) >= SHARED
