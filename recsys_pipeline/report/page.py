"""Putting the sections together as one file."""

import base64
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files

import altair as alt
import vl_convert
from altair.utils.schemapi import debug_mode
from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys_pipeline.report.blocks import Block, Chart
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.sections import (
    choice,
    debiasing,
    exposure,
    glossary,
    health,
    inspector,
    online,
    scatter,
    sessions,
)

SECTIONS = {
    "Verdict": choice.verdict,
    "Leaderboard": choice.leaderboard,
    "Trade-offs": scatter.scatter,
    "Debiasing": debiasing.debiasing,
    "Online agreement": online.agreement,
    "Exposure": exposure.exposure,
    "Sessions": sessions.sessions,
    "Inspect a user": inspector.inspector,
    "Relevance threshold": health.thresholds,
    "Data health": health.health,
    "Glossary": glossary.glossary,
}
VEGA_LITE = "_".join(alt.SCHEMA_VERSION.split(".")[:2])


@dataclass(frozen=True)
class Page:
    html: str
    pictures: dict[str, str]  # Markdown, by name


def build_page(results: Results) -> Page:
    # Validating every piece of a chart would take most of the time. A browser test checks them instead.
    with ThreadPoolExecutor(1) as aside, debug_mode(False), alt.data_transformers.disable_max_rows():
        vega = aside.submit(_vega_script)
        sections = {title: blocks for title, section in SECTIONS.items() if (blocks := list(section(results)))}
        pictures = dict(_pictures([block for blocks in sections.values() for block in blocks]))
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    html = environment.get_template("report.html").render(
        study=results.title,
        sections=[(title.lower().replace(" ", "-"), title, blocks) for title, blocks in sections.items()],
        vega=vega.result(),
        **{own: files(__package__).joinpath("templates", f"report.{own}").read_text() for own in ("css", "js")},
    )
    return Page(html, pictures)


def _vega_script() -> str:
    """Bundling holds the interpreter for seconds, so it gets a process of its own."""
    code = f"import vl_convert; print(vl_convert.javascript_bundle(vl_version={VEGA_LITE!r}))"
    return subprocess.check_output([sys.executable, "-P", "-X", "utf8", "-c", code], encoding="utf-8")


def _pictures(blocks: Sequence[Block]) -> Iterator[tuple[str, str]]:
    for block in blocks:
        if isinstance(block, Chart) and block.picture:
            config = {"range": block.spec["config"]["range"]}  # the rest asks the browser's window for its size
            png = vl_convert.vegalite_to_png(block.spec | {"width": 480, "config": config}, VEGA_LITE)
            yield block.picture, f"![{block.picture}](data:image/png;base64,{base64.b64encode(png).decode()})"
