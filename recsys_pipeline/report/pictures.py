"""Small pictures for the Dagster UI. They are plain SVG, since drawing the page's charts takes a JavaScript engine."""

import base64
from collections.abc import Iterator
from html import escape

import numpy as np
import pandas as pd
import vl_convert

from recsys_pipeline.report.charts import BLUE, GREY, ORANGE, PALETTE, ROW
from recsys_pipeline.report.results import Results

WIDTH, HEIGHT, MARGIN = 480, 240, 24
LEADERS = 15


def pictures(results: Results) -> dict[str, str]:
    """Markdown images, by name."""
    drawn = {f"{results.facts.kind} leaders": _leaders(results.board.head(LEADERS))}
    if results.has_lists and len(rankers := results["ranker_leaderboard"]):
        drawn["ranker leaders"] = _leaders(rankers.head(LEADERS))
    if len(curves := results["bias_curves"]):
        rows = curves[(curves.metric == results.objective.metric) & (curves.k == results.objective.k)]
        drawn["bias curves"] = _svg(HEIGHT, _curves(rows.sort_values("test_share")))
    if len(history := results["history"]) and history.fold.nunique() > 1:
        drawn["objective by week"] = _svg(HEIGHT, _weeks(history))
    pngs = {name: base64.b64encode(vl_convert.svg_to_png(svg)).decode() for name, svg in drawn.items()}
    return {name: f"![{name}](data:image/png;base64,{png})" for name, png in pngs.items()}


def _leaders(board: pd.DataFrame) -> str:
    shapes, span = [], [board.low.min(), board.high.max()]
    for place, row in enumerate(board.itertuples(), 1):
        low, value, high = np.interp([row.low, row.value, row.high], span, [MARGIN, WIDTH - MARGIN])
        y, colour = place * ROW, GREY if row.distinguishable else BLUE
        shapes += [
            _text(MARGIN, y - 10, f"{row.variant}: {row.value:.4g}"),
            f'<path d="M{low} {y}H{high}" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{value}" cy="{y}" r="4" fill="{colour}"/>',
        ]
    return _svg(len(board) * ROW + MARGIN, iter(shapes))


def _curves(rows: pd.DataFrame) -> Iterator[str]:
    yield _text(MARGIN, HEIGHT - 6, "Correlation (-1 to 1) against the share of targets kept (0 to 100%)")
    yield f'<path d="M{MARGIN} {MARGIN}V{HEIGHT - MARGIN}M{MARGIN} {HEIGHT / 2}H{WIDTH - MARGIN}" stroke="{GREY}"/>'
    for left, name, colour in ((MARGIN, "popularity", BLUE), (WIDTH // 4, "serendipity", ORANGE)):
        known = rows.dropna(subset=name)
        yield _line(known.test_share, (known[name] + 1) / 2, colour)
        yield _text(left, 14, name, colour)


def _weeks(history: pd.DataFrame) -> Iterator[str]:
    top, weeks = history.value.max() or 1, history.fold.rank(method="dense") - 1
    yield _text(
        MARGIN, HEIGHT - 6, f"The objective (0 to {top:.3g}), from {history.fold.min()} to {history.fold.max()}"
    )
    for at, (variant, rows) in enumerate(history[~history.outdated].groupby("variant")):
        yield _line(weeks[rows.index] / weeks.max(), rows.value / top, PALETTE[at % len(PALETTE)])
        yield _text(MARGIN, HEIGHT - MARGIN - 14 * at, str(variant), PALETTE[at % len(PALETTE)])


def _line(across: pd.Series, up: pd.Series, colour: str) -> str:
    """Both run from 0 to 1."""
    x, y = np.interp(across, [0, 1], [MARGIN, WIDTH - MARGIN]), np.interp(up, [0, 1], [HEIGHT - MARGIN, MARGIN])
    points = " ".join(f"{left},{top}" for left, top in zip(x, y, strict=True))
    return f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'


def _text(x: float, y: float, text: str, colour: str = "black") -> str:
    printable = "".join(filter(str.isprintable, text))  # XML has no way to write a control character
    return f'<text x="{x}" y="{y}" fill="{colour}">{escape(printable)}</text>'


def _svg(height: int, shapes: Iterator[str]) -> str:
    size = f'width="{WIDTH}" height="{height}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Liberation Sans" font-size="12">'
    return f'{start}<rect {size} fill="white"/>{"".join(shapes)}</svg>'
