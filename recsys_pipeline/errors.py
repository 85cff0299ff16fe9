"""Errors that are shown to the user as one message, with no traceback."""

import difflib
from collections.abc import Iterable

MOST_CHOICES = 30


class UserError(ValueError):
    """A mistake that the user can mend. The message names the file, the cause and the cure."""


def suggest(given: str, choices: Iterable[str]) -> str:
    """One sentence that offers the closest choice, or else all of them."""
    known = sorted(choices)
    close = difflib.get_close_matches(given, known, n=1)
    more = f", and {len(known) - MOST_CHOICES} more" if known[MOST_CHOICES:] else ""
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known[:MOST_CHOICES])}{more}."
