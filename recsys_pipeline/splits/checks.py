"""The checks that a fold must pass before anything trains on it. They read the tables of `cut_fold`."""

from collections.abc import Sequence
from statistics import median

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.next_purchase import PURCHASE
from recsys_pipeline.splits.rules import rule_warnings
from recsys_pipeline.sql import Connection, literal, row, scalar
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.study.split import FOR_ORDERS, Split

WINDOWS_COMPARED = 4
THIN_SHARE = 0.5
NAME_THE_EVENTS = "Event types must be named `view` and `purchase`; log.events renames them."


def check_leakage(db: Connection, split: Split, window: Window) -> Check:
    tests = "true" if window.start else "test = 'logged'"
    early_targets = f"FROM targets t JOIN queries q USING (query_id) WHERE t.time < q.time AND {tests}"
    leaks = {"targets precede their query": early_targets}
    if window.start:
        leaks["training events are not before the cutoff"] = f"FROM coded WHERE time >= {literal(window.start)}"
    if split.protocol == "leave-last-out":
        leaks["training events are not before their user's target"] = (
            "FROM train t JOIN queries q USING (user_id) WHERE t.time >= q.time"
        )
    if split.protocol == "next-purchase":
        leaks["targets share their query's moment"] = "FROM targets JOIN queries USING (query_id, time)"
    if split.is_item_page:
        leaks["targets are their query's anchor"] = "FROM targets JOIN queries USING (query_id) WHERE item_id = anchor"
    if split.asks_by_session:
        leaks |= {
            "context events follow their query": "FROM context c JOIN queries q USING (query_id) WHERE c.time > q.time",
            "queries' sessions have training events": "FROM queries SEMI JOIN train ON query_id = session_id",
        }
    counts = {what: _count(db, rows) for what, rows in leaks.items()}
    found = [f"{count:,} {what}" for what, count in counts.items() if count]
    figures: dict[str, float] = {"leaks": sum(counts.values())}
    if found:
        return Check(
            name="leakage_free", passed=False, message=f"The split leaks: {'; '.join(found)}.", figures=figures
        )
    if window.start is None:
        return Check(name="leakage_free", passed=False, blocking=False, message=_unavoidable_leak(db, split))
    crossing = _count(db, "FROM (SELECT DISTINCT session_id FROM outcomes) SEMI JOIN train USING (session_id)")
    message = f"All training precedes {window.fold}, and every target follows its query. "
    message += f"{crossing:,} sessions cross the cutoff."
    return Check(name="leakage_free", passed=True, message=message, figures=figures | {"crossing sessions": crossing})


def _unavoidable_leak(db: Connection, split: Split) -> str:
    if split.protocol == "untimed":
        return "The untimed protocol cannot show that training precedes the test, so figures may flatter."
    later = _count(db, "FROM train WHERE time >= (SELECT min(time) FROM queries)")
    return f"leave-last-out leaks the future: {later:,} training events are no earlier than another user's target."


def check_known_targets(db: Connection, split: Split, counts: dict[str, int]) -> Check:
    queries, known, unknown = counts["queries"], counts["known_queries"], counts["unknown_queries"]
    message = f"{known:,} known + {unknown:,} unknown = {queries:,} queries, with {counts['targets']:,} targets."
    figures: dict[str, float] = {"known queries": known, "unknown queries": unknown, "targets": counts["targets"]}
    unasked = [counts.get(f"{kind}_sessions", 0) for kind in ("no_view", "already_purchased", "unsampled")]
    if "sessions" in counts:
        kinds = "{:,} have no product view, {:,} purchased before it and {:,} are not sampled".format(*unasked)
        message = f"Of {counts['sessions']:,} sessions, {kinds}. {message}"
    if counts.get("sessions", 0) > sum(unasked) + queries:
        problem = "These counts do not add up to the sessions."
    elif known + unknown != queries or known != scalar(db, "SELECT count(DISTINCT query_id) FROM targets"):
        problem = "These counts disagree with the targets."
    elif not _count(db, "FROM pairs WHERE weight > 0"):
        problem = "No positive event precedes the test. Use fewer split.folds, a longer log, or a wider [relevance]."
    elif known < split.min_known_queries:
        problem = (
            f"That is under split.min_known_queries = {split.min_known_queries}. Lower it, widen [relevance] or "
            "split.window_weeks, or set log.end if stray dates lie in the future."
        )
        problem += "".join(f" {warning}" for warning in rule_warnings(counts))
        if split.is_item_page:
            problem += " A session needs two items to be known: raise log.session_gap, or name log.columns.session."
        elif split.protocol == "next-purchase":
            problem = _without_order(db) or f"{problem} {NAME_THE_EVENTS}"
    else:
        return Check(name="known_target_counts", passed=True, message=message, figures=figures)
    return Check(name="known_target_counts", passed=False, message=f"{message} {problem}", figures=figures)


def _without_order(db: Connection) -> str | None:
    """The cause and the cure, where no session can have a purchase after a view."""
    if not _count(db, "FROM visits"):
        return None
    if not _count(db, "FROM (SELECT 1 FROM visits GROUP BY session_id HAVING min(time) < max(time))"):
        cause = "All events of each session have one time, as in a log with dates only, so no purchase follows a view."
    elif not _count(db, f"FROM visits WHERE event IS DISTINCT FROM '{PURCHASE}'"):
        cause = "The window holds purchases alone, so none follows a view."
    else:
        return None
    return f"{cause} {FOR_ORDERS}"


def is_thin(events: int, earlier: Sequence[int]) -> bool:
    """Whether a window holds far fewer events than those before it."""
    filled = [count for count in earlier if count]
    return bool(filled) and events < THIN_SHARE * median(filled)


def thin_window_warnings(db: Connection, window: Window) -> list[str]:
    """One stray row with a late date is enough to make a week that has barely begun count as whole."""
    if not (window.start and window.end):
        return []
    length = window.end - window.start
    starts = [window.start - back * length for back in range(WINDOWS_COMPARED + 1)]
    counts = ", ".join(f"count(*) FILTER (time >= {literal(at)} AND time < {literal(at + length)})" for at in starts)
    events, *earlier = row(db, f"SELECT {counts} FROM log WHERE time >= {literal(starts[-1])}")
    if not is_thin(events, earlier):
        return []
    return [
        f"The window holds {events:,} events, where those before it hold about {median(filter(None, earlier)):,.0f}. "
        "If the log ends inside it, and only stray rows come later, set log.end or split.last_window."
    ]


def _count(db: Connection, rows: str) -> int:
    return scalar(db, f"SELECT count(*) {rows}")
