"""Guessing from a sample of a log what each of its rows cost."""

from typing import NamedTuple

from recsys_pipeline.logs.reader import TextTable
from recsys_pipeline.sql import Connection, identifier, scalar

# An order's total is often repeated on each of its lines, so `total` and `amount` are not among these.
LINE_TOTALS = "revenue linetotal linerevenue itemrevenue productrevenue salesvalue"
PRICES = "price unitprice itemprice productprice lineitemprice saleprice"
QUANTITIES = "quantity qty units orderqty lineitemquantity productquantity"
DERIVED = "line_total"


class Prices(NamedTuple):
    column: str
    words: str
    sql: str | None = None  # for `derive`, where the file has no such column


def guess_prices(db: Connection, table: TextTable) -> Prices | None:
    """Reads the table `sample`. A column with any text is passed over, since a run would reject those rows."""

    def of_numbers(names: str) -> str | None:
        if not (name := table.find(names.split())):
            return None
        text = table.column(name)
        return (
            name if scalar(db, f"SELECT count({table.number(text)}) = nullif(count({text}), 0) FROM sample") else None
        )

    total, price, quantity = map(of_numbers, (LINE_TOTALS, PRICES, QUANTITIES))
    if price and quantity and not total:
        factors = [_number_sql(db, table, name) for name in (quantity, price)]
        return Prices(DERIVED, f"{quantity} times {price}", " * ".join(factors))
    column = total or price
    return Prices(column, column) if column else None


def _number_sql(db: Connection, table: TextTable, name: str) -> str:
    has_commas = scalar(db, f"SELECT bool_or(contains({table.column(name)}, ',')) FROM sample")
    text = f"replace({identifier(name)}, ',', '.')" if has_commas else identifier(name)
    return f"TRY_CAST({text} AS DOUBLE)"
