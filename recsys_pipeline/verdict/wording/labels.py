"""Short names for people. They are applied when a sentence is shown, so every table keeps the ids."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from recsys_pipeline.hashing.fingerprint import fingerprint

LONGEST = 30
TAG_LENGTH = 3


class Labels:
    """`variants` are rows of that table. A name that the user gave stays as it is.

    >>> ids = ["popular", "ease-regularization=25", "als-alpha=2-factors=8", "als-alpha=9-factors=8", "als-alpha=3"]
    >>> labels = Labels({"variant": name, "family": name.split("-")[0]} for name in ids)
    >>> labels.short("Test ease-regularization=25 and als-alpha=3, but not als-alpha=30.")
    'Test ease and als (alpha 3), but not als-alpha=30.'
    """

    def __init__(self, variants: Iterable[Mapping[str, Any]]) -> None:
        stems = {row["variant"]: _stem(row) for row in variants}
        sizes = Counter(stems.values())
        wanted = {name: stem if sizes[stem] == 1 else _among_others(name, stem) for name, stem in stems.items()}
        taken = Counter([*wanted.values(), *(name for name, label in wanted.items() if label != name)])
        self._by_id = {name: label for name, label in wanted.items() if label != name and taken[label] == 1}
        self._by_id |= {
            name: _tagged(name, stems[name], 2 * TAG_LENGTH)
            for name, label in wanted.items()
            if label != name and taken[label] > 1
        }
        # Names that stay are matched too, since one of them may hold another's id.
        ids = "|".join(map(re.escape, sorted(stems, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(rf"(?<![\w=+-])(?:{ids})(?![\w=+-]|\.\w)")

    def pieces(self, text: str) -> Iterator[tuple[str, str]]:
        """The text to show in pieces, each with the id that it stands for, or with none."""
        done = 0
        for found in self._pattern.finditer(text) if "=" in text else ():
            if found[0] in self._by_id:
                yield from [(text[done : found.start()], ""), (self._by_id[found[0]], found[0])]
                done = found.end()
        yield text[done:], ""

    def short(self, text: str) -> str:
        return "".join(piece for piece, _ in self.pieces(text))

    def legend(self, text: str) -> str:
        """What each label in the shortened text stands for."""
        return "; ".join(dict.fromkeys(f"{label} is {name}" for label, name in self.pieces(text) if name))


def _stem(row: Mapping[str, Any]) -> str:
    """What is left of an id without its parameters."""
    spelled = re.match(rf"({re.escape(row['family'])}(?:_ranker)?)-\w+=", row["variant"])
    if not spelled or isinstance(row.get("unnamed_id"), str):
        return str(row["variant"])
    in_file = re.search(r"-variant=(.+)", row["variant"]) if row["family"] == "lists" else None
    return (in_file or spelled)[1]


def _among_others(name: str, stem: str) -> str:
    if name == stem:
        return name
    spelled = f"{stem} ({name.removeprefix(stem + '-').replace('=', ' ')})"
    return spelled if name.count("=") == 1 and len(spelled) <= LONGEST else _tagged(name, stem, TAG_LENGTH)


def _tagged(name: str, stem: str, length: int) -> str:
    """The tag comes from the id, and not from a rank, so that it means the same next week."""
    return f"{stem} #{fingerprint(name)[:length]}"
