"""The look that all charts share."""

from collections.abc import Iterable, Mapping

import pandas as pd

from recsys_pipeline.report.blocks import Chart
from recsys_pipeline.report.vega_lite import Channel, Spec, draw, field, layered, mark

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#8a8f98"
PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, "#000000", GREY]
ROW, BAR = 34, 11  # pixels for each row of a chart with names, and for its bar
PERCENT = {"format": "%", "tickCount": 5}
FEW_TICKS = {"tickCount": 5}
DOT = {"filled": True, "size": 70, "opacity": 1}
LINE, MOST_LINES = 14, 4  # pixels for each line of a name, and the lines that are shown
ONE_LINE = ".{1,40}$|.{1,39}[- ]|.{40}"  # as much as fits a phone, ending between words where it can
WRAPPED = f"slice(split(trim(replace(datum.label, regexp('{ONE_LINE}', 'g'), '$&\\n')), '\\n'), 0, {MOST_LINES})"
FINDINGS = {"ahead": "clearly ahead", "none": "no difference detected", "behind": "clearly behind"}
FREE = {"zero": False, "padding": 12}
STYLE = {
    "font": "system-ui, sans-serif",
    "range": {"category": PALETTE},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": 500, "gridColor": "#eceef1"},
    "legend": {
        "orient": "bottom",
        "labelFontSize": 12,
        "titleFontSize": 12,
        "labelLimit": 320,
        "symbolOpacity": 1,  # and not that of a faint band
        "columns": {"expr": "windowSize()[0] < 600 ? 2 : 0"},
    },
    "view": {"continuousWidth": 300, "continuousHeight": 300, "stroke": None},
}


def chart(drawing: Spec, caption: str, height: int = 280, rows: Iterable[str] = ()) -> Chart:
    return Chart(drawing | {"width": "container", "height": height, "config": STYLE}, caption, list(rows))


def names(column: str = "variant", above: bool = True) -> Spec:
    """Names in the order of the rows. Long ones stand above their marks, where a phone has room for them."""
    y = field(f"{column}:N", sort=None, title=None)
    if above:
        y["axis"] = {
            "labelAlign": "left",
            "labelPadding": -2,
            "labelOffset": {"expr": f"1 - {LINE} * length({WRAPPED})"},
            "labelExpr": WRAPPED,
            "labelLineHeight": LINE,
            "labelLimit": 0,
            "ticks": False,
            "domain": False,
        }
    return y


def rows_height(labels: pd.Series) -> int:
    """Of a chart that has a row for each of these `names`."""
    further_lines = min(MOST_LINES, labels.str.count(ONE_LINE).max()) - 1
    return int(labels.nunique() * (ROW + LINE * further_lines) + 10)


def by_variant() -> Spec:
    return field("variant:N", title=None, legend={"columns": 1, "labelExpr": WRAPPED})


def coloured(column: str, colours: Mapping[str, str]) -> Spec:
    """A fixed colour for each of a column's values."""
    return field(f"{column}:N", title=None, scale={"domain": list(colours), "range": list(colours.values())})


def zero_line() -> Spec:
    return draw(pd.DataFrame({"zero": [0]}), mark("rule", {"color": GREY}, x="zero:Q"))


def coefficient_label(coef: float) -> str:
    return "full" if pd.isna(coef) else f"{coef:g}"


def intervals(
    frame: pd.DataFrame, value: str, title: str, flag: str, labels: tuple[str, str], name: str = "variant"
) -> Spec:
    """A point with its interval for each row. `labels` say what it means where `flag` is true, and where it is not."""
    rows = frame[[name, value, "low", "high"]].assign(
        status=frame[flag].map(dict(zip((True, False), labels, strict=True)))
    )
    colour = coloured("status", dict(zip(labels, (BLUE, GREY), strict=True))) | {"legend": {"columns": 1}}
    tooltip: Channel = [f"{name}:N", f"{value}:Q", "low:Q", "high:Q"]
    x = field("low:Q", title=title, scale=FREE, axis=FEW_TICKS)
    shared: dict[str, Channel] = {"y": names(name), "color": colour, "tooltip": tooltip}
    return draw(rows, mark("rule", {"size": 2}, x=x, x2="high", **shared), mark("point", DOT, x=f"{value}:Q", **shared))


def bars(frame: pd.DataFrame, name: str, value: str, title: str, caption: str, percent: bool = False) -> Chart:
    x = field(f"{value}:Q", title=title, axis=PERCENT if percent else FEW_TICKS)
    lengths = mark("bar", {"color": BLUE, "height": BAR}, x=x, y=names(name), tooltip=[f"{name}:N", f"{value}:Q"])
    return chart(draw(frame[[name, value]], lengths), caption, rows=frame[name])


def lift_chart(lifts: pd.DataFrame, name: str, caption: str) -> Chart:
    """Rows of the table `lifts`, around the baseline at 0. An interval without an upper end runs out in an arrow."""
    rows = lifts[[name, "lift", "low", "high"]].assign(status=lifts.finding.map(FINDINGS))
    ends = rows[["lift", "low", "high"]]
    most, least = max(ends.max().max(), 0), min(ends.min().min(), 0)
    rows["endless"] = rows.low.notna() & rows.high.isna()
    rows["start"] = rows.low.fillna(rows.lift)
    rows["end"] = rows.high.fillna(rows.lift).mask(rows.endless, most + (most - least) / 10)
    title = f"offline lift over {lifts.baseline.iloc[0]} (baseline)"
    start = field("start:Q", title=title, scale=FREE, axis=FEW_TICKS | {"format": "+%"})
    shared: dict[str, Channel] = {
        "y": names(name),
        "color": coloured("status", dict(zip(FINDINGS.values(), (BLUE, GREY, RED), strict=True))),
        "tooltip": [f"{name}:N", *(field(f"{column}:Q", format="+.1%") for column in ("lift", "low", "high"))],
    }
    # It is hidden and not filtered out, since layers with other rows would lose their order.
    arrow = DOT | {"shape": "triangle-right", "opacity": {"expr": "datum.endless ? 1 : 0"}}
    ranges = draw(
        rows,
        mark("rule", {"size": 2}, x=start, x2="end", **shared),
        mark("point", arrow, x="end:Q", **shared),
        mark("point", DOT, x="lift:Q", **shared),
    )
    caption += " An arrow means that the interval has no upper end." if rows.endless.any() else ""
    return chart(layered(zero_line(), ranges), caption, rows=rows[name])
