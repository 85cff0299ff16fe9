"""Whether what the old recommender showed decides the result."""

from collections.abc import Iterator
from typing import Any

import altair as alt
import pandas as pd

from recsys_pipeline.report.blocks import Block, Switch, Text, table
from recsys_pipeline.report.charts import BAR, BLUE, FREE, GREY, PERCENT, ROW, base, chart, intervals, names
from recsys_pipeline.report.results import Results
from recsys_pipeline.verdict.sentences import comparison_sentence

KEYS = ["role", "kind", "first_test", "second_test"]
CHARTED = 15


def exposure(results: Results) -> Iterator[Block]:
    if len(summaries := results["test_comparison"]):
        places, changes = results["test_places"].groupby(KEYS), results["gap_changes"].groupby(KEYS)
        panels = {
            "{kind}s: {first_test} and {second_test} ({role})".format(**row): list(
                _comparison(row, *(own.get_group(tuple(row[key] for key in KEYS)) for own in (places, changes)))
            )
            for row in summaries.to_dict("records")
        }
        yield Switch("Compare", panels)
        yield from _places(results["test_places"])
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
    points = places.set_axis(
        [dict(zip(("first_value", "second_value"), tests, strict=True)).get(own, own) for own in places], axis=1
    )
    points = points.melt("variant", tests, "test", "result")
    few = len(places) <= 8
    lines = (
        base(points)
        .mark_line(point=True, opacity=1 if few else 0.3, color=BLUE)
        .encode(
            x=alt.X("test:N", sort=tests, title=None).axis(labelAngle=0).scale(padding=0.25),
            y=alt.Y("result:Q", title=str(row["measure"]), scale=FREE),
            tooltip=["variant:N", "test:N", "result:Q"],
            **({"color": alt.Color("variant:N", title=None).legend(columns=1)} if few else {"detail": "variant:N"}),
        )
    )
    yield chart(lines, "Each line is a model on both tests. Lines that cross change places.")
    top = changes.assign(pair=changes.variant + " over " + changes.other).sort_values("p_value", kind="stable")
    drawing = intervals(
        top.head(CHARTED), "change", "change in the gap", "significant", ("changed", "no change detected"), "pair"
    )
    zero = base(pd.DataFrame({"zero": [0]})).mark_rule(color=GREY).encode(x="zero:Q")
    caption = f"How a model's lead over another changes from the {tests[0]} to the {tests[1]} test; the clearest first."
    yield chart(zero + drawing, caption, ROW * min(len(top), CHARTED) + 10)
    columns = ("variant", "other", "first_gap", "second_gap", "change", "p_value", "significant", "reversal")
    yield table(top, *columns, download=False, first_gap=f"{tests[0]} gap", second_gap=f"{tests[1]} gap")


def _places(places: pd.DataFrame) -> Iterator[Block]:
    places = places[places.role == "validation"]
    both = [places.assign(test=places[f"{own}_test"], place=places[f"{own}_place"]) for own in ("first", "second")]
    if len(rows := pd.concat(both)):
        index = [own for own in ("variant", "exploratory") if own in rows]
        wide = rows.pivot_table("place", index, "test", aggfunc="first", sort=False).astype("Int64")
        yield Text("Places under each test", "heading")
        yield table(wide.reset_index())


def _groups(results: Results) -> Iterator[Block]:
    slots, values = results.view("popularity_group", "slot_share"), results.view("popularity_group")
    targets = values.drop_duplicates("level").assign(variant="(the targets)", value=values.test_share)
    rows = pd.concat([targets, slots[slots.variant.isin(results.featured)]])[["variant", "level", "value"]]
    stacked = (
        base(rows)
        .mark_bar(stroke="white", height=BAR)
        .encode(
            x=alt.X("value:Q", title="share of targets, or of list places", axis=PERCENT, stack="normalize"),
            y=names(),
            color=alt.Color("level:O", title="1 least shown, 5 most").scale(scheme="viridis").legend(columns=5),
            order="level:O",
            tooltip=["variant:N", "level:O", "value:Q"],
        )
    )
    yield Text("Popularity groups", "heading")
    caption = "Items in five equal groups by how often training shows them: where the targets are, and where lists go."
    yield chart(stacked, caption, ROW * rows.variant.nunique() + 10)
    if len(new := results.view("new_items", "recall")):
        yield Text(f"{new.test_share[0]:.1%} of the targets are items with no training events. Recall on those alone:")
        yield table(
            new[(new.index < 3) | new.variant.isin(results.featured)],
            "variant",
            "value",
            "queries",
            download=False,
            value=f"recall@{results.objective.k}",
            queries="known queries",
        )


def _calibration(calibration: pd.DataFrame) -> Iterator[Block]:
    rows = calibration[calibration.fold == calibration.fold.max()]
    overall = rows[rows.popularity_group.isna()]
    best = overall.variant[overall.log_loss.idxmin()]
    grouped = rows[(rows.variant == best) & rows.popularity_group.notna()]
    lines = (
        base(grouped[["method", "popularity_group", "predicted_over_observed"]])
        .mark_line(point=True)
        .encode(
            x=alt.X("popularity_group:O", title="popularity group (5 is most shown)").axis(labelAngle=0),
            y=alt.Y("predicted_over_observed:Q", title="predicted / observed rate"),
            color=alt.Color("method:N", title=None),
        )
    )
    yield Text("Calibration", "heading")
    yield chart(lines, f"{best} on the random test of {rows.fold.max()}. A calibrated model stays at 1.", 240)
    yield table(overall, "variant", "method", "log_loss", "constant_log_loss", "predicted_over_observed", "impressions")
