"""Where a study's own Python modules are found."""

import importlib
import sys

_added: list[str] = []


def look_beside(folder: str) -> None:
    """Find modules in this study's folder, and no longer in another's, which may have modules of the same names."""
    if _added and (earlier := _added.pop()) in sys.path:
        sys.path.remove(earlier)
    if folder not in sys.path:
        sys.path.append(folder)
        _added.append(folder)
    importlib.invalidate_caches()
