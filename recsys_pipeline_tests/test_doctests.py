import doctest
from importlib import import_module

import pytest

from recsys_pipeline_tests.support import ROOT

# Only these are imported, since loading `definitions` would write the demo.
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "recsys_pipeline").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings_hold(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted and not failed
