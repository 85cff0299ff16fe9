"""Putting the sections together as one file."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from uuid import uuid4

from jinja2 import Environment, PackageLoader, StrictUndefined
from platformdirs import user_cache_path

from recsys_pipeline.report.blocks import Block
from recsys_pipeline.report.naming import Naming
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.sections import (
    debiasing,
    decision,
    experiments,
    exposure,
    forecast,
    glossary,
    health,
    history,
    inspector,
    leaderboard,
    online,
    scatter,
    sessions,
)
from recsys_pipeline.verdict.wording.labels import Labels

SECTIONS = {
    "Verdict": decision.decision,
    "Past tests": experiments.past_tests,
    "Next test": forecast.next_test,
    "Earlier verdicts": decision.changes,
    "The statistics": decision.statistics,
    "Segments": decision.segments,
    "Other metrics": decision.guardrails,
    "Leaderboard": leaderboard.leaderboard,
    "Week by week": history.history,
    "Trade-offs": scatter.scatter,
    "Debiasing": debiasing.debiasing,
    "Online agreement": online.agreement,
    "Exposure": exposure.exposure,
    "Sessions": sessions.sessions,
    "Relevance threshold": health.thresholds,
    "Data health": health.health,
    "Glossary": glossary.glossary,
}
UNFOLDED = ("Verdict", "Past tests", "Next test", "Inspect a user")  # the others are for specialists


def build_page(results: Results) -> str:
    with ThreadPoolExecutor(1) as aside:
        vega = aside.submit(_vega_script)
        sections = {title: blocks for title, section in SECTIONS.items() if (blocks := list(section(results)))}
    return _render(results, sections, vega.result())


def build_inspector(results: Results) -> str:
    """It shows users' ids and histories, so it is a page of its own, which stays in the store."""
    return _render(results, {"Inspect a user": list(inspector.inspector(results))}, vega="")


def _render(results: Results, sections: Mapping[str, Sequence[Block]], vega: str) -> str:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    return environment.get_template("report.html").render(
        study=results.title,
        sections=[(title.lower().replace(" ", "-"), title, blocks) for title, blocks in sections.items()],
        unfolded=UNFOLDED,
        naming=Naming(Labels(results["variants"].to_dict("records")), results.roles),
        vega=vega,
        linked=glossary.linked if "Glossary" in sections else lambda text: [(text, "")],
        **{
            kind: files(__package__).joinpath("templates", f"report.{kind}").read_text("utf-8")
            for kind in ("css", "js")
        },
    )


def _vega_script() -> str:
    """The chart library as one script. It is bundled once for each release, and kept in the user's cache folder."""
    kept = user_cache_path("recsys-pipeline") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text("utf-8")
    # Bundling holds the interpreter for seconds, so it gets a process of its own.
    code = "import vl_convert; print(vl_convert.javascript_bundle())"
    script = subprocess.check_output([sys.executable, "-P", "-X", "utf8", "-c", code], encoding="utf-8")
    with suppress(OSError):  # a cache that cannot be written only costs time
        kept.parent.mkdir(parents=True, exist_ok=True)
        partial = kept.with_suffix(f".{uuid4().hex}")
        partial.write_text(script, "utf-8")
        partial.replace(kept)
    return script
