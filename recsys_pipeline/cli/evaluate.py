"""`recsys evaluate`."""

from typing import Annotated, Any

import typer

from recsys_pipeline.cli import file_options as files
from recsys_pipeline.errors import UserError


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text, show_default=False)


def _metric_at_k(flag: str, text: str) -> tuple[str, int]:
    metric, _, cutoff = text.partition("@")
    if not cutoff.isdecimal():
        raise UserError(f"{flag} takes a metric and a k, such as ndcg@10, not '{text}'.")
    return metric, int(cutoff)


def _limit(text: str) -> tuple[str, float]:
    metric, _, limit = text.partition("=")
    try:
        return metric, float(limit)
    except ValueError:
        raise UserError(f"--guardrail takes a metric and a limit, such as coverage=-0.1, not '{text}'.") from None


def evaluate(
    recommendations: Annotated[str, _file("user_id (or query_id), item_id, rank or score, and optionally variant.")],
    test: Annotated[str, _file("user_id (or query_id) and item_id. Every row is a target.")],
    train: Annotated[str | None, _file("The same columns. Adds popularity, novelty, coverage, serendipity.")] = None,
    items: Annotated[str | None, _file("item_id and categories, as in a|b. Adds diversity.")] = None,
    k: Annotated[list[int] | None, typer.Option("--k", help="May be repeated. Default: 3, 5, 10.")] = None,
    iqr_coef: Annotated[list[float] | None, typer.Option(help="May be repeated. Default: 15, from -1 to 50.")] = None,
    min_value: Annotated[list[float] | None, typer.Option(help="Also count only targets of this value.")] = None,
    stratify: Annotated[bool, typer.Option("--stratify", help="Debias within each set of categories.")] = False,
    sample_seed: Annotated[int, typer.Option(help="The seed of the iqr_sampled view.")] = 0,
    own_metric: Annotated[
        list[str] | None,
        typer.Option("--metric", metavar="MODULE:CLASS", help="A metric of your own. May be repeated."),
    ] = None,
    per_query: Annotated[
        str | None, typer.Option(metavar="METRIC@K", help="Print each query's value instead, such as ndcg@10.")
    ] = None,
    debiased_test: Annotated[
        bool, typer.Option("--debiased-test", help="Print the debiased test instead (default coefficient: 1.5).")
    ] = False,
    baseline: Annotated[
        str | None, typer.Option(metavar="VARIANT", help="Print the leaderboard instead, with lifts over this variant.")
    ] = None,
    objective: Annotated[
        str | None,
        typer.Option(metavar="METRIC@K", help="What --baseline and --report rank by, on the full test."),
    ] = None,
    guardrail: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=LIMIT", help="The worst change from the baseline that is accepted, as -0.1."),
    ] = None,
    report: Annotated[str | None, _file("Also write the report to this .html file.")] = None,
    column: files.ColumnOption = None,
    header: files.HeaderOption = None,
    file_format: files.FormatOption = None,
    sheet: files.SheetOption = None,
    delimiter: files.DelimiterOption = None,
    encoding: files.EncodingOption = None,
    quote: files.QuoteOption = None,
    escape: files.EscapeOption = None,
    multiline: files.MultilineOption = None,
    unnest: files.UnnestOption = None,
    separator: files.SeparatorOption = None,
    missing: files.MissingOption = None,
    where: files.WhereOption = None,
) -> None:
    """Score lists that were made anywhere. Prints the metrics table, as CSV when piped.

    A flag for reading files holds for every table, unless its value starts with one's name: `--column test:item=sku`.
    """
    import pyarrow as pa

    from recsys_pipeline.api.evaluate import evaluate as score
    from recsys_pipeline.api.file_options import TABLES
    from recsys_pipeline.cli.output import err, print_rows, warn
    from recsys_pipeline.study.evaluation import DEFAULT_IQR_COEFS, DEFAULT_K

    metric, cutoff = _metric_at_k("--per-query", per_query) if per_query else ("", 0)
    if (objective or guardrail) and not (baseline or report):
        raise UserError("--objective and --guardrail have no effect without a verdict. Add --baseline or --report.")
    stated = dict(zip(("metric", "k"), _metric_at_k("--objective", objective), strict=True)) if objective else None
    limits = dict(map(_limit, guardrail or []))
    if (per_query or debiased_test) and len(iqr_coef or []) > 1:
        raise UserError("--per-query and --debiased-test take at most one --iqr-coef.")
    if (per_query or debiased_test) and baseline and not report:
        raise UserError("--per-query, --debiased-test and --baseline each print another table. Pass one of them.")
    result = score(
        recommendations,
        test,
        train,
        items,
        k=[cutoff] if per_query else k or DEFAULT_K,
        iqr_coefs=iqr_coef or DEFAULT_IQR_COEFS,
        min_values=min_value or (),
        stratify=stratify,
        sample_seed=sample_seed,
        metrics=own_metric or (),
        options=files.file_keys(
            {"column": column, "header": header, "format": file_format, "delimiter": delimiter, "encoding": encoding}
            | {"quote": quote, "escape": escape, "multiline": multiline, "unnest": unnest, "separator": separator}
            | {"missing": missing, "where": where, "sheet": sheet},
            TABLES,
        ),
    )
    frame = result.metrics
    if per_query:
        frame = result.per_query(metric, cutoff, iqr_coef[0] if iqr_coef else None)
    elif debiased_test:
        frame = result.debiased_test(*(iqr_coef or []))
    elif baseline:
        frame = result.leaderboard(baseline, stated, guardrails=limits)
    err.print(f"{result.known_queries:,} known and {result.unknown_queries:,} unknown queries.")
    for warning in result.warnings:
        warn(warning)
    if baseline or report:
        err.print("\n".join(result.verdict(baseline, stated, guardrails=limits)))
    if report:
        err.print(f"Report: {result.report(report, baseline, stated, guardrails=limits)}")
    print_rows(pa.Table.from_pandas(frame).to_reader())
