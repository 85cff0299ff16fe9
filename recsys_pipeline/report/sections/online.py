"""How offline metrics agree with online results."""

from collections.abc import Iterator

from recsys_pipeline.report.blocks import Block, Switch, Text, table
from recsys_pipeline.report.charts import chart, coefficient_label, names
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import draw, field, mark, only
from recsys_pipeline.verdict.wording.sentences import alignment_sentences


def agreement(results: Results) -> Iterator[Block]:
    if not results.alignment:
        return
    rows = results["alignment_configurations"]
    yield from map(Text, alignment_sentences(results.alignment))
    rows = rows.assign(name=rows.metric + "@" + rows.k.astype(str), coefficient=rows.iqr_coef.map(coefficient_label))
    columns = list(rows.sort_values("iqr_coef").coefficient.unique())
    panels = {}
    x = field("coefficient:N", sort=columns, title="coefficient, and the full test", axis={"orient": "top"})
    y, scale = names("name", above=False), {"scheme": "blueorange", "domain": [-1, 1], "reverse": True}
    choice = only(
        "datum.chosen", mark("point", {"color": "black", "fill": "white", "size": 70, "opacity": 1}, x=x, y=y)
    )
    for kind in ("spearman", "pearson"):
        colour = field(f"{kind}:Q", title=kind.title(), scale=scale)
        heat = mark("rect", x=x, y=y, color=colour, tooltip=["name:N", "coefficient:N", f"{kind}:Q"])
        drawing = draw(rows[["name", "coefficient", kind, "chosen"]], heat, choice)
        caption = "Each objective's correlation with the online results. Blue agrees, and the dot is the choice."
        panels[kind.title()] = [chart(drawing, caption, 15 * rows.name.nunique())]
    yield Switch("Correlation", panels)
    yield Text("Stability", "heading")
    yield Text("At how many coefficients each metric reaches the best Spearman. One alone is more likely luck.")
    best = rows[rows.best].sort_values("iqr_coef").groupby("name")
    stable = best.agg(stability=("best", "size"), pearson=("pearson", "max"), coefficients=("coefficient", ", ".join))
    yield table(stable.sort_values("stability", ascending=False).reset_index(), name="metric", pearson="best Pearson")
