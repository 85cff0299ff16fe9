"""The checks on ids: whether those of two tables join, and whether some are no real ids."""

import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.arrays import Ids, Ints, positions

POOR = 0.5
NEVER = -1.0  # for tables that may well share no id
WORDS_FOR_NOTHING = {
    *("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "nil", "undefined", "unknown", "(null)", "(none)"),
    *("(not set)", "anonymous", "guest", "[deleted]", "-", "?", "00000000-0000-0000-0000-000000000000"),
    *("[pad]", "<pad>"),
}
NUMBERS_FOR_NOTHING = {"0", "-1", "0.0", "-1.0"}  # often real ids too, so only their share gives them away
ROUNDED = r"\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)"  # as a spreadsheet writes a number of twelve digits or more
ROUNDED_FAULT = (
    " is an id that a spreadsheet has rounded, so that different ids have become one. "
    "Export the file again without opening it there, or import that column as text"
)
OUTSIZED_SHARE = 0.05
OUTSIZED_TIMES_MEDIAN = 8
OUTSIZED_TIMES_NEXT = 5
OUTSIZED_EVENTS = 20


@dataclass(frozen=True)
class Join:
    """How many of one table's distinct ids another has."""

    role: str
    source: str
    other: str
    ids: int
    share: float
    warning: str | None


def check_join(role: str, source: str, ids: Ids, other: str, other_ids: Ids, poor: float = POOR) -> Join:
    """Warns where ids differ only in spelling, and where no more than the share `poor` joins. Ids stay as they are."""
    missing = ids.filter(positions(ids, other_ids) < 0)
    share, warning = 1 - len(missing) / max(len(ids), 1), None
    if len(missing) and len(other_ids):
        joined = f"{min(share, 0.99):.0%} of the {role} ids of {source} are in {other}"
        twin = positions(plain_spelling(missing), plain_spelling(other_ids))
        if len(respelled := np.flatnonzero(twin >= 0)):
            spellings = f"{missing[respelled[0]].as_py()!a} and {other_ids[twin[respelled[0]]].as_py()!a}"
            warning = (
                f"{joined}. {len(respelled):,} {role} ids do not match, because they are spelled as {spellings}. "
                "Ids are compared as text, so spell them alike."
            )
        elif share <= poor:
            examples = f"The first has {missing[0].as_py()!r}, and the second {other_ids[0].as_py()!r}"
            warning = f"{joined}. {examples}. Check that both columns hold the same kind of id."
    return Join(role, source, other, len(ids), share, warning)


def rival_spellings(role: str, source: str, ids: Ids) -> str | None:
    """A warning where one table spells an id in two ways."""
    plain = plain_spelling(ids)
    first = positions(plain, plain)
    if not len(rivals := np.flatnonzero(first != np.arange(len(ids)))):
        return None
    return (
        f"{len(rivals):,} {role} ids of {source} differ from another only in spelling, as "
        f"{ids[first[rivals[0]]].as_py()!a} and {ids[rivals[0]].as_py()!a}. They count as different {role}s. "
        "If they are the same, spell them alike with `derive`."
    )


def rival_words(words: Iterable[str]) -> tuple[str, str] | None:
    """Two names, of event types or of variants, that differ only in case, Unicode form or a final period."""
    first: dict[str, str] = {}
    for word in words:
        if (earlier := first.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)) != word:
            return earlier, word
    return None


def plain_spelling(ids: Ids) -> Ids:
    """Without case, leading zeros, a trailing `.0` or the choice of Unicode form."""
    odd = pc.or_(pc.invert(pc.ascii_is_decimal(ids)), pc.starts_with(ids, "0"))
    lower = pc.utf8_lower(pc.utf8_normalize(ids.filter(odd), "NFKD"))
    return pc.replace_with_mask(ids, odd, pc.replace_substring_regex(lower, r"^\s*0*(\S.*?)(\.0+)?\s*$", r"\1"))


def suspect_ids(ids: Ids, events: Ints, is_owner: bool) -> dict[str, float]:
    """Each id that probably stands for "unknown", with its share of the events. A popular item is no suspect."""
    suspect = pc.is_in(pc.utf8_lower(ids), pa.array(WORDS_FOR_NOTHING)).to_numpy(zero_copy_only=False)
    if is_owner and len(ids):
        others = np.sort(events)[:-1] if len(ids) > 1 else np.zeros(1)
        least = max(OUTSIZED_SHARE * events.sum(), OUTSIZED_TIMES_MEDIAN * np.median(others), OUTSIZED_EVENTS)
        suspect = suspect | (events >= least)
    elif len(ids) > 1:  # the filler of padded lists
        is_outsized = events >= max(OUTSIZED_TIMES_NEXT * np.sort(events)[-2], OUTSIZED_EVENTS)
        is_zero, is_negative = (pc.equal(ids, filler).to_numpy(zero_copy_only=False) for filler in ("0", "-1"))
        suspect = suspect | is_negative | (is_zero & is_outsized)
    return dict(zip(ids.filter(suspect).to_pylist(), (events[suspect] / events.sum()).tolist(), strict=True))


def is_placeholder(suspect: str) -> bool:
    """Whether a suspect id is one that programs write for "unknown", and not perhaps a bot or a wholesaler."""
    return suspect.lower() in WORDS_FOR_NOTHING | NUMBERS_FOR_NOTHING


def suspect_warning(role: str, suspect: str, share: float) -> str:
    return (
        f'The {role} {suspect!r} has {share:.1%} of the log\'s events. If that id stands for "unknown" or for a bot, '
        f"add missing = {{ {role} = [{json.dumps(suspect, ensure_ascii=False)}] }} to [log]."
    )
