"""The look that all charts share."""

import json
from functools import cache
from typing import Any

import altair as alt
import pandas as pd

from recsys_pipeline.report.blocks import Chart

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#8a8f98"
PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, "#000000", GREY]
ROW, BAR = 34, 11  # pixels for each row of a chart with names, and for its bar
PERCENT = alt.Axis(format="%", tickCount=5)
LINE, MOST_LINES = 14, 4  # pixels for each line of a name, and the lines that are shown
ONE_LINE = ".{1,40}$|.{1,39}[- ]|.{40}"  # as much as fits a phone, ending between words where it can
WRAPPED = f"slice(split(trim(replace(datum.label, regexp('{ONE_LINE}', 'g'), '$&\\n')), '\\n'), 0, {MOST_LINES})"
FINDINGS = {"ahead": "clearly ahead", "none": "no difference detected", "behind": "clearly behind"}
FREE = alt.Scale(zero=False, padding=12)
STYLE = {
    "font": "system-ui, sans-serif",
    "range": {"category": PALETTE},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": 500, "gridColor": "#eceef1"},
    "legend": {
        "orient": "bottom",
        "labelFontSize": 12,
        "titleFontSize": 12,
        "labelLimit": 320,
        "columns": {"expr": "windowSize()[0] < 600 ? 2 : 0"},
    },
    "view": {"continuousWidth": 300, "continuousHeight": 300, "stroke": None},
}


def chart(drawing: Any, caption: str, height: int = 280) -> Chart:
    # Added as plain values, since Altair copies the whole chart for each setting.
    return Chart(drawing.to_dict(validate=False) | {"width": "container", "height": height, "config": STYLE}, caption)


def base(frame: pd.DataFrame) -> alt.Chart:
    return alt.Chart(frame.round(6))


def names(field: str = "variant", above: bool = True) -> alt.Y:
    """Names in the order of the rows. Long ones stand above their marks, where a phone has room for them."""
    y = alt.Y(f"{field}:N", sort=None, title=None)
    if not above:
        return y
    lifted = alt.ExprRef(f"1 - {LINE} * length({WRAPPED})")
    return y.axis(
        labelAlign="left",
        labelPadding=-2,
        labelOffset=lifted,
        labelExpr=WRAPPED,
        labelLineHeight=LINE,
        labelLimit=0,
        ticks=False,
        domain=False,
    )


def rows_height(labels: pd.Series) -> int:
    """Of a chart that has a row for each of these `names`."""
    further_lines = min(MOST_LINES, labels.str.count(ONE_LINE).max()) - 1
    return int(labels.nunique() * (ROW + LINE * further_lines) + 10)


def by_variant() -> alt.Color:
    return alt.Color("variant:N", title=None).legend(columns=1, labelExpr=WRAPPED)


def zero_line() -> alt.Chart:
    return base(pd.DataFrame({"zero": [0]})).mark_rule(color=GREY).encode(x="zero:Q")


def coefficient_label(coef: float) -> str:
    return "full" if pd.isna(coef) else f"{coef:g}"


def intervals(
    frame: pd.DataFrame, value: str, title: str, flag: str, labels: tuple[str, str], name: str = "variant"
) -> Any:
    """A point with its interval for each row. `labels` say what it means where `flag` is true, and where it is not."""
    rows = frame[[name, value, "low", "high"]].assign(
        status=frame[flag].map(dict(zip((True, False), labels, strict=True)))
    )
    colour = alt.Color("status:N", title=None, scale=alt.Scale(domain=list(labels), range=[BLUE, GREY])).legend(
        columns=1
    )
    shared = base(rows).encode(y=names(name), color=colour, tooltip=[f"{name}:N", f"{value}:Q", "low:Q", "high:Q"])
    bars = shared.mark_rule(size=2).encode(x=alt.X("low:Q", title=title, scale=FREE).axis(tickCount=5), x2="high:Q")
    return bars + shared.mark_point(filled=True, size=70, opacity=1).encode(x=f"{value}:Q")


def bars(frame: pd.DataFrame, name: str, value: str, title: str, caption: str, percent: bool = False) -> Chart:
    x = alt.X(f"{value}:Q", title=title, axis=PERCENT if percent else alt.Axis(tickCount=5))
    drawing = (
        base(frame[[name, value]])
        .mark_bar(color=BLUE, height=BAR)
        .encode(x=x, y=names(name), tooltip=[f"{name}:N", f"{value}:Q"])
    )
    return chart(drawing, caption, rows_height(frame[name]))


def lift_chart(lifts: pd.DataFrame, name: str, caption: str) -> Chart:
    """Rows of the table `lifts`, around the baseline at 0."""
    rows = lifts[[name, "lift", "low", "high"]].assign(status=lifts.finding.map(FINDINGS))
    values = json.loads(
        rows.fillna({"low": rows.lift, "high": rows.lift}).to_json(orient="records", double_precision=6)
    )
    spec = _lift_spec(name)
    return Chart(spec | {"height": rows_height(rows[name]), "datasets": spec["datasets"] | {"lifts": values}}, caption)


@cache
def _lift_spec(name: str) -> dict[str, Any]:
    """A page has a dozen of these charts, which differ only in their rows."""
    colours = alt.Scale(domain=list(FINDINGS.values()), range=[BLUE, GREY, RED])
    shared = alt.Chart(alt.NamedData("lifts")).encode(
        y=names(name),
        color=alt.Color("status:N", title=None, scale=colours),
        tooltip=[f"{name}:N", *(alt.Tooltip(f"{field}:Q", format="+.1%") for field in ("lift", "low", "high"))],
    )
    x = alt.X("low:Q", title="lift over the baseline", scale=FREE).axis(format="+%", tickCount=5)
    points = shared.mark_point(filled=True, size=70, opacity=1).encode(x="lift:Q")
    return chart(zero_line() + shared.mark_rule(size=2).encode(x=x, x2="high:Q") + points, "").spec
