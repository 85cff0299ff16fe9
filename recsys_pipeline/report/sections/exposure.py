"""Whether what the old recommender showed decides the result."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS
from recsys_pipeline.report.blocks import Block, Switch, Text, table
from recsys_pipeline.report.charts import (
    BAR,
    BLUE,
    FREE,
    PERCENT,
    by_variant,
    chart,
    intervals,
    names,
    zero_line,
)
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import draw, field, layered, mark
from recsys_pipeline.verdict.wording.sentences import comparison_sentence, plain_winners_sentence, winners_sentence

KEYS = ["role", "kind", "first_test", "second_test"]
CHARTED = 15


def exposure(results: Results) -> Iterator[Block]:
    if len(summaries := results["test_comparison"]):
        places, changes = results["test_places"].groupby(KEYS), results["gap_changes"].groupby(KEYS)
        panels = {
            "{kind}s: {first_test} and {second_test} ({role})".format(**row): list(
                _comparison(row, *(rows.get_group(tuple(row[key] for key in KEYS)) for rows in (places, changes)))
            )
            for row in summaries.to_dict("records")
        }
        yield Switch("Compare", panels)
    if len(support := results["impression_support"]):
        yield from _impressions(results, support)
    if results.has_lists:
        yield from _groups(results)
    if len(calibration := results["calibration"]):
        yield from _calibration(calibration)
    if len(mixing := results["mixing"]):
        yield Text("Mixing random rows into training", "heading")
        yield Text("The control adds as many logged rows of the same days. Low and high bound the gain over it.")
        yield table(mixing)
    if len(beam := results["beam"]):
        yield Text("What beam search loses", "heading")
        yield Text("Each beam width against exact scoring of the whole catalogue, on a sample of known queries.")
        yield table(beam.assign(width=beam.width.astype("Int64").astype("string").fillna("exact")))


def _comparison(row: dict[str, Any], places: pd.DataFrame, changes: pd.DataFrame) -> Iterator[Block]:
    yield Text(f"{comparison_sentence(row)} This rests on the {row['users']:,} users who count in both.")
    tests = [row["first_test"], row["second_test"]]
    if winners := winners_sentence(row):
        yield Text(f"{winners} {plain_winners_sentence(row)}")
    points = places.rename(columns={"first_value": tests[0], "second_value": tests[1]})
    points = points.melt("variant", tests, "test", "result")
    few = len(places) <= 8
    lines = mark(
        "line",
        {"point": True, "opacity": 1 if few else 0.3, "color": BLUE},
        x=field("test:N", sort=tests, title=None, axis={"labelAngle": 0}, scale={"padding": 0.25}),
        y=field("result:Q", title=str(row["measure"]), scale=FREE),
        tooltip=["variant:N", "test:N", "result:Q"],
        **({"color": by_variant()} if few else {"detail": field("variant:N")}),
    )
    yield chart(draw(points, lines), "Each line is a model on both tests. Lines that cross change places.")
    top = changes.assign(pair=changes.variant + " over " + changes.other).sort_values("p_value", kind="stable")
    drawing = intervals(
        top.head(CHARTED), "change", "change in the gap", "significant", ("changed", "no change detected"), "pair"
    )
    caption = f"How a model's lead over another changes from the {tests[0]} to the {tests[1]} test; the clearest first."
    yield chart(layered(zero_line(), drawing), caption, rows=top.pair[:CHARTED])
    columns = ("variant", "other", "first_gap", "second_gap", "change", "p_value", "significant", "reversal")
    yield table(top, *columns, first_gap=f"{tests[0]} gap", second_gap=f"{tests[1]} gap")
    yield Text("Places under each test", "heading")
    yield table(places, "variant", "first_place", "second_place", first_place=tests[0], second_place=tests[1])


def _impressions(results: Results, support: pd.DataFrame) -> Iterator[Block]:
    support = support[support.fold.isin(results.folds) & (support.k == results.objective.k)]
    rows = pd.DataFrame({view: results.view(view, "precision").set_index("variant").value for view in IMPRESSION_VIEWS})
    rows = rows.join(support.groupby("variant").agg({"support": "mean", "effective_sample_size": "sum"}))
    yield Text("By what was shown", "heading")
    yield Text(
        f"The rate of positives that each top {results.objective.k} would have had if it had been shown, by four "
        "estimates. Support is the share of listed items that the old system showed to anyone."
    )
    yield table(rows.sort_values("direct", ascending=False).rename_axis("variant").reset_index())


def _groups(results: Results) -> Iterator[Block]:
    slots, values = results.view("popularity_group", "slot_share"), results.view("popularity_group")
    if not len(slots):
        return
    targets = values.drop_duplicates("level").assign(variant="(the targets)", value=values.test_share)
    rows = pd.concat([targets, slots[slots.variant.isin(results.featured)]])[["variant", "level", "value"]]
    stacked = mark(
        "bar",
        {"stroke": "white", "height": BAR},
        x=field("value:Q", title="share of targets, or of list places", axis=PERCENT, stack="normalize"),
        y=names(),
        color=field("level:O", title="1 least shown, 5 most", scale={"scheme": "viridis"}, legend={"columns": 5}),
        order="level:O",
        tooltip=["variant:N", "level:O", "value:Q"],
    )
    yield Text("Popularity groups", "heading")
    caption = "Items in five equal groups by how often training shows them: where the targets are, and where lists go."
    yield chart(draw(rows, stacked), caption, rows=rows.variant)
    if len(new := results.view("new_items", "recall")):
        yield Text(f"{new.test_share[0]:.1%} of the targets are items with no training events. Recall on those alone:")
        yield table(
            new[(new.index < 3) | new.variant.isin(results.featured)],
            "variant",
            "value",
            "queries",
            value=f"recall@{results.objective.k}",
            queries="known queries",
        )


def _calibration(calibration: pd.DataFrame) -> Iterator[Block]:
    rows = calibration[calibration.fold == calibration.fold.max()]
    overall = rows[rows.popularity_group.isna()]
    best = overall.variant[overall.log_loss.idxmin()]
    grouped = rows[(rows.variant == best) & rows.popularity_group.notna()]
    rates = mark(
        "line",
        {"point": True},
        x=field("popularity_group:O", title="popularity group (5 is most shown)", axis={"labelAngle": 0}),
        y=field("predicted_over_observed:Q", title="predicted / observed rate"),
        color=field("method:N", title=None),
    )
    lines = draw(grouped[["method", "popularity_group", "predicted_over_observed"]], rates)
    yield Text("Calibration", "heading")
    yield chart(lines, f"{best} on the random test of {rows.fold.max()}. A calibrated model stays at 1.", 240)
    yield table(overall, "variant", "method", "log_loss", "constant_log_loss", "predicted_over_observed", "impressions")
