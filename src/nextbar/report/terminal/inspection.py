"""How a file was read, for a terminal and for scripts."""

from collections import defaultdict
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table

from nextbar.data.prices import Prices
from nextbar.report.terminal.text import plain
from nextbar.support.phrases import count, format_times, some

_PLACES_SHOWN = 8


def describe(prices: Prices) -> dict[str, Any]:
    """Everything that `inspect` knows, as plain values."""
    findings = [
        {"subject": f.subject, "action": f.action, "reason": f.reason, "detail": f.detail, "at": f.where()}
        for f in prices.findings
    ]
    series = [_describe_series(prices, name) for name in prices.bars]
    return {"series": series, "timezone": prices.timezone, "findings": findings, "notes": prices.notes}


def _describe_series(prices: Prices, name: str) -> dict[str, Any]:
    bars, calendar = prices.bars[name], prices.calendar(name)
    first, last = (time + ("+00:00" if bars.zone else "") for time in format_times(bars.time[[0, -1]]))
    return {
        "name": name,
        "source": bars.source,
        "bars": len(bars),
        "first": first,
        "last": last,
        "first_close": float(bars["close"][0]),
        "last_close": float(bars["close"][-1]),
        "frequency": prices.frequencies[name].label,
        "calendar": calendar.label if calendar else None,
        "columns": bars.mapping,
    }


def render(prices: Prices, everything: bool) -> RenderableType:
    series = [_describe_series(prices, name) for name in prices.bars]
    clock = [plain("Times are in UTC.")] if prices.timezone else []
    return Group(_overview(series), *clock, *_mappings(series), *_findings(prices, everything))


def _overview(series: list[dict[str, Any]]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("series", "bars", "first", "last", "last close", "frequency", "calendar"):
        side: Any = "right" if heading in ("bars", "last close") else "left"
        table.add_column(heading, justify=side, overflow="fold")
    for one in series:
        span = (one[end][:16].replace("T", " ") for end in ("first", "last"))
        cells = (one["name"], f"{one['bars']:,}", *span, f"{one['last_close']:,.7g}", one["frequency"])
        table.add_row(*map(plain, (*cells, one["calendar"] or "")))
    return table


def _mappings(series: list[dict[str, Any]]) -> list[RenderableType]:
    """Series that were read the same way share an entry."""
    groups = defaultdict(list)
    for one in series:
        headings = {k: "its own column" if v == one["name"] else v for k, v in one["columns"].items()}
        groups["; ".join(f"{field} = {heading}" for field, heading in headings.items())].append(one["name"])
    return [plain(f"\nColumns of {some(names)}\n", "bold") + plain(text) for text, names in groups.items()]


def _findings(prices: Prices, everything: bool) -> list[RenderableType]:
    groups = defaultdict(list)
    for finding in prices.findings:
        groups[finding.action, finding.reason].append(finding)
    most, lines, cut = None if everything else _PLACES_SHOWN, [], False
    for (action, reason), group in groups.items():
        total = sum(len(finding.places) for finding in group)
        lines.append(plain(f"\n{action.capitalize()} {count(total, 'row')} with {reason}", "bold"))
        for finding in group[:most]:
            places = finding.where(most)
            detail = f" ({finding.detail})" if finding.detail else ""
            listed = some(places, len(finding.places), len(places))
            lines.append(plain(f"  {finding.subject}: {listed}{detail}"))
            total -= len(finding.places)
            cut |= len(places) < len(finding.places)
        if total:
            lines.append(plain(f"  and {total:,} more"))
            cut = True
    if cut:
        lines.append(plain("\n--all lists every row."))
    return list(lines) or [plain("\nNothing was dropped or adjusted.")]
