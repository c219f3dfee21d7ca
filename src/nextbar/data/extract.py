"""From a table to the bars of each series in it, accounting for every row that is left out."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from nextbar.data import limits, naming
from nextbar.data.bars import Bars, join
from nextbar.data.cells import NumberReader, read_times
from nextbar.data.columns import Quote, find_quotes
from nextbar.data.findings import Findings
from nextbar.data.grid import as_text
from nextbar.data.numbers import is_missing
from nextbar.data.options import ReadOptions
from nextbar.data.table import Column, Table
from nextbar.data.times import Times
from nextbar.data.vocabulary import MONTHS, ROLES, fold
from nextbar.errors import InputError

Mask = NDArray[np.bool_]
_HOUR = np.timedelta64(1, "h")


@dataclass
class Extract:
    series: list[Bars] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    remarks: list[str] = field(default_factory=list)
    fallback_name: str = ""  # the file's, where a lone series took its name from a heading instead


def extract(table: Table, options: ReadOptions) -> Extract:
    label, result = table.grid.label, Extract()
    times, dating = read_times(table, options)
    kind, wanted = naming.row_filter(table) or (None, np.ones(len(times.wall), bool))
    columns = [column for column in table.others if column not in dating and column is not kind]
    keys = naming.name_columns(columns, times.wall, wanted, table.is_tidy)
    columns = [column for column in columns if column not in keys]
    parse = NumberReader(table, columns, options.decimal)
    dated = times.wall[~np.isnat(times.wall)]
    direction = -1 if len(dated) and dated[0] > dated[-1] else 1
    quotes = find_quotes(
        table, columns, bool(keys), options.column, lambda column: parse(column)[::direction]
    )
    if not options.series:
        limits.enforce("series", len(quotes), label)

    priced = np.logical_or.reduce([np.isfinite(parse(quote.fields["close"])) for quote in quotes])
    usable = _usable_rows(table, times, priced, wanted, result.findings)
    groups = naming.rows_by_name(keys, np.flatnonzero(usable)[::direction])
    if not options.series:
        limits.enforce("series", len(groups), label)
    shared = {"time": " + ".join(column.title for column in dating)}
    shared |= {"series": " / ".join(column.title for column in keys)} if keys else {}
    for quote in quotes:
        values = {name: parse(column) for name, column in quote.fields.items()}
        mapping = shared | {name: column.title for name, column in quote.fields.items()}
        _check_numbers(table, quote, values, usable, result.findings)
        for key, rows in groups.items():
            name = " / ".join(filter(None, (key, quote.name if len(quotes) > 1 or not key else "")))
            taken = _as_slice(rows)
            time, zone = _settle_clock(times.take(taken))
            bars = Bars(
                name or table.grid.name, time, {k: v[taken] for k, v in values.items()}, zone, label, mapping
            )
            if len(bars := _with_prices(bars, len(quotes) > 1, result.findings)):
                result.series.append(bars)
    if not result.series:
        raise InputError(f"{label} has no row with both a date and a price.")
    result.remarks = [f"{label}: {quote.remark}" for quote in quotes[:1] if quote.remark]
    if keys and not table.is_tidy:
        result.series = naming.join_renamed(result.series, result.findings)
    elif len(quotes) > 1:
        result.series = _months_across(result.series, table)
    elif not keys and quotes[0].name and not quotes[0].fields["close"].owner:
        result.fallback_name = table.grid.name
    return result


def _usable_rows(table: Table, times: Times, priced: Mask, wanted: Mask, findings: Findings) -> Mask:
    label, usable = table.grid.label, ~np.isnat(times.wall)
    undated = np.flatnonzero(priced & ~usable)
    _refuse_many(table, table.time, undated, priced.sum(), "a date", "--date-order may help.")
    findings.add(label, "dropped", "a number but no valid date", undated + table.first_row)
    rest = np.flatnonzero(~priced & ~usable)
    text = rest[~is_missing(table.time.cells.take(rest))]
    findings.add(label, "dropped", "neither a date nor a price", text + table.first_row, routine=True)
    if times.span is not None and (usable & priced).any():
        counts = np.bincount(times.span[usable & priced])
        other = usable & (times.span != np.argmax(counts >= 0.1 * counts.sum()))
        rows = np.flatnonzero(other) + table.first_row
        findings.add(label, "dropped", "a figure for a longer period than the rest", rows)
        usable &= ~other
    rows = np.flatnonzero(usable & ~wanted) + table.first_row
    findings.add(label, "dropped", "another field or market segment than the shares' close", rows)
    return usable & wanted


def _check_numbers(
    table: Table, quote: Quote, values: dict[str, NDArray[np.float64]], usable: Mask, findings: Findings
) -> None:
    for role, column in quote.fields.items():
        if role in ROLES and len(gaps := np.flatnonzero(usable & np.isnan(values[role]))):
            bad = gaps[~is_missing(column.cells.take(gaps))]
            if role == "close":
                _refuse_many(table, column, bad, usable.sum(), "a number", "--decimal or --column may help.")
            reason = f"a value under {column.title!r} that is not a number"
            findings.add(table.grid.label, "ignored", reason, bad + table.first_row)


def _refuse_many(
    table: Table, column: Column, bad: NDArray[np.intp], total: int, what: str, fix: str
) -> None:
    """A few bad cells are slips or footers. More mean that the column has been misunderstood."""
    if len(bad) > max(3, 0.02 * total) or 0 < total == len(bad):
        raise InputError(
            f"{as_text(column.cells[int(bad[0])].as_py())[:40]!r} in row {bad[0] + table.first_row} of "
            f"{table.grid.label} is not {what}; {len(bad):,} cells of {column.title} are like that.\n"
            f"Write them all the same way. {fix}"
        )


def _as_slice(rows: NDArray[np.intp]) -> NDArray[np.intp] | slice:
    """Consecutive rows need no copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] == len(rows) - 1 else rows


def _with_prices(bars: Bars, wide: bool, findings: Findings) -> Bars:
    missing = np.isnan(bars["close"])
    blank = bars.time[missing]
    if wide and not missing.all():  # blanks outside a series' life only pad the table
        alive = bars.time[~missing]
        blank = blank[(blank > alive.min()) & (blank < alive.max())]
    findings.add(bars.name, "dropped", "no price", blank)
    return bars.without(missing)


def _settle_clock(times: Times) -> tuple[NDArray[np.datetime64], str | None]:
    """Bars a day or more apart keep only their local date. Faster ones are in UTC if the offset is known."""
    gaps = np.diff(np.sort(times.wall[-100_000:], kind="stable"))
    if (gaps < 12 * _HOUR).sum() - (gaps == np.timedelta64(0)).sum() > 0.1 * len(gaps):
        return (times.wall, None) if times.offset is None else (times.wall - times.offset, times.zone)
    days = times.wall.astype("datetime64[D]")
    if times.offset is not None:
        # Midnight in Tokyo is the afternoon before in UTC. A week of Sunday to Thursday gives that away.
        clock = times.wall - days
        late = (clock >= 11 * _HOUR) & (clock % np.timedelta64(30, "m") == 0) & (times.offset <= 0 * _HOUR)
        sundays, fridays = (np.is_busday(days[late], weekmask=day).sum() for day in ("Sun", "Fri"))
        if sundays > 4 * fridays + 1 or (sundays and not fridays):
            days = days + late
    return days.astype("datetime64[us]"), None


def _months_across(series: list[Bars], table: Table) -> list[Bars]:
    """A row for each year and a column for each month make one monthly series."""
    months = [bars for bars in series if fold(bars.name) in MONTHS]
    if len(months) < 12 or any((bars.time != bars.time.astype("datetime64[Y]")).any() for bars in months):
        return series
    dated = [
        replace(
            bars,
            time=(bars.time.astype("datetime64[M]") + MONTHS[fold(bars.name)] - 1).astype(bars.time.dtype),
        )
        for bars in months
    ]
    mapping = {"time": table.time.title, "close": f"{months[0].name} to {months[-1].name}"}
    return [replace(join(dated), name=table.grid.name, mapping=mapping)]
