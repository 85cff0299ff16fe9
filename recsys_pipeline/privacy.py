"""Messages quote cells of the user's files, so that those can be mended. What is mailed or kept for good must not."""

import os
import re
import traceback

from recsys_pipeline.errors import UserError

HIDDEN = "[hidden]"
WHERE_TO_LOOK = "`recsys run` shows what is hidden."
# A faulty row's cell follows its place, and a file without a header has cells for the names of its columns.
BEFORE_CELLS = r"\b(?:line|row) \d+: |\bno column '[^\n]*?(?:Choose from: |, only )|\bIts columns are "
BEFORE_NAMES = r"(?:\b(?:column|variant|experiment|key|family|outcome|named|blend|partition|sweep|you mean)| =) "
QUOTED = r"""(?<!\w)(?:'.*?'|".*?")(?!\w)"""
_ROW = re.compile(rf"({BEFORE_CELLS}).*", re.DOTALL)
_QUOTATION = re.compile(rf"({BEFORE_NAMES})?{QUOTED}", re.DOTALL)


def without_cells(message: str) -> str:
    """Whatever is quoted goes, unless it is known to be a name. So a new message is safe before anyone thinks of it.

    >>> without_cells("The log's user 'ann' is not in column 'uid'.")
    "The log's user [hidden] is not in column 'uid'. `recsys run` shows what is hidden."
    >>> without_cells("log.csv line 7: ann@example.org is no time")
    'log.csv line 7: [hidden] `recsys run` shows what is hidden.'
    """
    safe = _QUOTATION.sub(lambda found: found[0] if found[1] else HIDDEN, _ROW.sub(rf"\1{HIDDEN}", message))
    return message if safe == message else f"{safe} {WHERE_TO_LOOK}"


class RedactedError(UserError):
    """Stands in for a mistake where errors are recorded. Raise it outside `except`, or it brings the original along."""

    def __init__(self, original: UserError) -> None:
        super().__init__(without_cells(str(original)))
        self.original = original


class RedactedFaultError(Exception):
    """Likewise for any other error. Its text may hold anything, so only its type and the lines of code are kept."""

    def __init__(self, original: Exception) -> None:
        number = original.errno if isinstance(original, OSError) else None
        cause = os.strerror(number) if isinstance(number, int) else HIDDEN  # such as a full disk
        lines = "".join(traceback.format_tb(original.__traceback__))
        super().__init__(f"{type(original).__name__}: {cause}. {WHERE_TO_LOOK}\n{lines}")
        self.original = original
