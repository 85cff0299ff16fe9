"""How offline metrics agree with online results."""

from collections.abc import Iterator

import altair as alt

from recsys_pipeline.report.blocks import Block, Switch, Text, table
from recsys_pipeline.report.charts import base, chart, coefficient_label, names
from recsys_pipeline.report.results import Results
from recsys_pipeline.verdict.sentences import alignment_sentences


def agreement(results: Results) -> Iterator[Block]:
    if not results.alignment:
        return
    rows = results["alignment_configurations"]
    yield from map(Text, alignment_sentences(results.alignment))
    rows = rows.assign(name=rows.metric + "@" + rows.k.astype(str), coefficient=rows.iqr_coef.map(coefficient_label))
    columns = list(rows.sort_values("iqr_coef").coefficient.unique())
    panels = {}
    for kind in ("spearman", "pearson"):
        cells = base(rows[["name", "coefficient", kind, "chosen"]]).encode(
            x=alt.X("coefficient:N", sort=columns, title="coefficient, and the full test").axis(orient="top"),
            y=names("name", above=False),
        )
        colour = alt.Color(f"{kind}:Q", title=kind.title()).scale(scheme="blueorange", domain=[-1, 1], reverse=True)
        heat = cells.mark_rect().encode(color=colour, tooltip=["name:N", "coefficient:N", f"{kind}:Q"])
        mark = cells.transform_filter("datum.chosen").mark_point(color="black", fill="white", size=70, opacity=1)
        caption = "Each objective's correlation with the online results. Blue agrees, and the dot is the choice."
        panels[kind.title()] = [chart(heat + mark, caption, 15 * rows.name.nunique())]
    yield Switch("Correlation", panels)
    yield Text("Stability", "heading")
    yield Text("At how many coefficients each metric reaches the best Spearman. One alone is more likely luck.")
    best = rows[rows.best].sort_values("iqr_coef").groupby("name")
    stable = best.agg(stability=("best", "size"), pearson=("pearson", "max"), coefficients=("coefficient", ", ".join))
    yield table(stable.sort_values("stability", ascending=False).reset_index(), name="metric", pearson="best Pearson")
