"""Download series into files that the other commands read."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from nextbar.data.fetch import fred, yahoo
from nextbar.data.fetch.downloads import FetchOptions, Symbol, Unavailable, with_retries
from nextbar.data.parse.table import unescape
from nextbar.data.selection import moment_of
from nextbar.support.errors import InputError
from nextbar.support.options import validate
from nextbar.support.ownership import ANY_FILE, tidy_table
from nextbar.support.phrases import count, some
from nextbar.support.progress import track
from nextbar.support.serialise import write_csv
from nextbar.support.writing import check_file, write_file

_SOURCES = {"yahoo": yahoo.download, "fred": fred.download}
_EARLIEST = pd.Timestamp("1700-01-01")
_MAX_WITHDRAWN = 0.01  # the share of its past bars that a source may drop as corrections
_RESERVED_NAMES = r"(?i)^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))"  # on Windows, whatever follows the dot


class Downloads(NamedTuple):
    tables: dict[str, pd.DataFrame]  # by series
    files: dict[str, Path]  # of those that were saved
    failures: dict[str, InputError]

    def check(self) -> None:
        """Raise one error for all that failed."""
        if not self.failures:
            return
        lines = list(dict.fromkeys(map(str, self.failures.values())))[:5]
        if self.tables or len(self.failures) > 1:
            saved = f"Saved: {some(list(self.files), most=10)}." if self.files else "Nothing was saved."
            lines.append(f"Failed: {some(list(self.failures), most=50)}. {saved}")
        raise InputError("\n".join(lines))


def fetch(symbols: str | Iterable[str], out: str | Path | None = None, **options: Any) -> pd.DataFrame:
    """Download from Yahoo, or from FRED as in `"fred:DGS10"`, into the tidy table that `read` gives.

    `out` is a folder for a file per symbol, or one `.csv` file for them all. `options` are `source`,
    `since`, `until`, `interval` and `overwrite`. If a symbol fails, a folder still gets the others, and
    then `InputError` is raised. Yahoo's currency for each series is in `attrs["currency"]`, and in the files.
    """
    downloads = download_all(symbols, None if out is None else Path(out), validate(FetchOptions, options))
    downloads.check()
    tables = downloads.tables
    prices = pd.concat(tables.values(), ignore_index=True).drop(columns="currency", errors="ignore")
    prices.attrs["currency"] = {
        name: bars["currency"][0] for name, bars in tables.items() if "currency" in bars
    }
    return prices


def download_all(texts: str | Iterable[str], out: Path | None, options: FetchOptions) -> Downloads:
    symbols, span = _symbols(texts, options), _span(options)
    single_file = out is not None and out.suffix.lower() == ".csv"
    paths = {} if out is None or single_file else _paths(symbols, out)
    if out and single_file:
        check_file(out, ANY_FILE)
    done, advance = Downloads({}, {}, {}), track("Downloading", len(symbols))
    outages: dict[str, InputError] = {}
    for symbol in symbols:
        try:
            if symbol.source in outages:
                raise outages[symbol.source]
            if paths:
                check_file(paths[symbol], ANY_FILE)
            table = _table(symbol, options, span)
            if paths:
                _save(table, paths[symbol], options.overwrite)
                done.files[symbol.name] = paths[symbol]
            done.tables[symbol.name] = table
        except InputError as error:
            done.failures[symbol.name] = error
            if isinstance(error, Unavailable):
                outages[symbol.source] = error
        advance(1)
    if out and single_file and not done.failures:
        _save(pd.concat(done.tables.values(), ignore_index=True), out, options.overwrite)
        done.files.update(dict.fromkeys(done.tables, out))
    return done


def _symbols(texts: str | Iterable[str], options: FetchOptions) -> list[Symbol]:
    symbols: dict[str, Symbol] = {}
    for text in texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]:
        for part in filter(str.strip, str(text).split(",")):
            symbol = Symbol.of(part, options.source)
            if symbols.setdefault(symbol.name.casefold(), symbol).source != symbol.source:
                raise InputError(
                    f"{symbol.name} is asked of both sources.\nFetch them into separate folders."
                )
            if symbol.source == "fred" and options.intraday:
                raise InputError(
                    f"FRED has no {options.interval} bars.\nFetch {symbol.name} without --interval."
                )
    if not symbols:
        raise InputError("no symbols were given.\nWrite them as AAPL, ^GSPC or fred:DGS10.")
    return list(symbols.values())


def _span(options: FetchOptions) -> tuple[pd.Timestamp, pd.Timestamp]:
    # No exchange's date is further ahead than this, and FRED's projections are not history.
    latest = yahoo.now().tz_localize(None) + pd.Timedelta(hours=14)
    since, until = _EARLIEST, latest
    if options.since:
        since = pd.Timestamp(moment_of(str(options.since), "--since", None))
    if options.until:
        until = pd.Timestamp(moment_of(str(options.until), "--until", None, end=True))
    if since > min(until, latest):
        end = f"--until {options.until}" if until < latest else "today"
        raise InputError(f"--since {options.since or since.year} is after {end}.\nChoose an earlier start.")
    return max(since, _EARLIEST), min(until, latest)


def _table(symbol: Symbol, options: FetchOptions, span: tuple[pd.Timestamp, pd.Timestamp]) -> pd.DataFrame:
    bars = with_retries(partial(_SOURCES[symbol.source], symbol.name, options, *span))
    if bars.empty:
        raise InputError(
            f"there are no finished bars of {symbol.name} on these dates.\nChoose a longer span."
        )
    table = bars.rename_axis("time").reset_index()
    table["time"] = table["time"].dt.as_unit("us")
    table.insert(0, "series", symbol.name)
    return table


def _paths(symbols: list[Symbol], folder: Path) -> dict[Symbol, Path]:
    """The series is named inside its file, so the file's name need only be harmless."""
    if folder.is_file():
        raise InputError(f"--out {folder} is a file.\nGive a folder, or a name that ends in .csv.")
    paths: dict[Symbol, Path] = {}
    owners: dict[str, Symbol] = {}
    for symbol in symbols:
        stem = re.sub(_RESERVED_NAMES, "_", re.sub(r"[^\w.-]|^[.-]+|\.\.+", "_", symbol.name))
        if (owner := owners.setdefault(stem.casefold(), symbol)) != symbol:
            raise InputError(f"{owner.name} and {symbol.name} would share {stem}.csv.\nUse --out FILE.csv.")
        paths[symbol] = folder / f"{stem}.csv"
    return paths


def _save(table: pd.DataFrame, path: Path, overwrite: bool) -> None:
    filled = path.is_file() and path.stat().st_size
    if filled and not overwrite and (loss := _lost_by_replacing(path, table)):
        raise InputError(f"{path} is left as it was: {loss}.\nChoose another --out, or pass --overwrite.")
    expected = ANY_FILE if overwrite else tidy_table(table, table["series"].unique())
    write_file(path, partial(write_csv, table), expected)


def _lost_by_replacing(path: Path, table: pd.DataFrame) -> str | None:
    """Old and new bars are never spliced, since each split or dividend restates all earlier prices."""
    try:
        old = pd.read_csv(path, dtype=str, keep_default_na=False)
        names, times = old["series"].map(unescape), pd.to_datetime(old["time"], utc=True, format="ISO8601")
    except (OSError, ValueError, KeyError):
        return "it is not an earlier download"
    if columns := [name for name in old if name not in table]:
        return f"the download lacks its {some(columns)}"
    new = dict(list(pd.to_datetime(table["time"], utc=True).groupby(table["series"].str.casefold())))
    for name, old_times in times.groupby(names):
        if (fresh := new.get(name.casefold())) is None:
            return f"it holds {name}"
        lost = old_times[~old_times.isin(fresh)]
        if len(lost) > _MAX_WITHDRAWN * len(old_times) or not lost.between(fresh.min(), fresh.max()).all():
            return f"it has {count(len(lost), 'bar')} of {name} that the download lacks"
    return None
